"""The symbolic part of a scope: its indeterminates, and what is assumed of them."""

import math
from collections import Counter
from fractions import Fraction

from ..arithmetic import ZERO, Number, product
from ..formulas import Scope
from ..limits import expect, require, spend
from .ratios import Poly, Ratio, Unknown, as_poly, cancel, collect, split
from .signs import ANY_SIGN, possible_signs


class Symbols:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.facts: dict[Poly, frozenset[int]] = {}  # the signs that a polynomial may have

    def parameter(self, name: str) -> Number:
        return Ratio(as_poly(Unknown(name)))

    def assume(self, text: str, allowed: frozenset[int]) -> None:
        """Record that a formula has one of these signs, unless that is evident already."""
        top, bottom = split(self.scope.number(text))
        expect(top and not bottom, "an assumption must be a non-zero polynomial")
        if not possible_signs(top, self.facts) <= allowed:
            self.facts[top] = self.facts.get(top, ANY_SIGN) & allowed

    def settle(self, poly: Poly, needs_sign: bool) -> int:
        """Show that a polynomial is never 0 and, if `needs_sign`, that it has the sign returned."""
        signs = possible_signs(poly, self.facts)
        complaint = "the assumptions do not settle the sign of a weight, probability or divisor"
        require(0 not in signs and (len(signs) == 1 or not needs_sign), complaint)
        return max(signs)

    def sign(self, value: Ratio) -> int:
        """The bottom is never 0, so its even powers are positive."""
        odd_factors = [value.top, *(poly for poly, power in value.bottom if power % 2)]
        return math.prod(self.settle(poly, needs_sign=True) for poly in odd_factors)

    def real_power(self, base: Number, exponent: Number) -> Number:
        """For an exponent that is not a whole number.

        Primes below 1,000 are split off a fraction, so that √8 and 2√2 have the same form.
        """
        if base == 0 and isinstance(exponent, Fraction) and exponent > 0:
            return ZERO
        require(self.scope.sign(base) > 0, "a root or power has a base that is not positive")
        if isinstance(base, Ratio):
            expect(not base.bottom, "a root of a quotient is not supported")
            return self.exponential(exponent, base.top)
        powers: Counter[int] = Counter()
        for rest, side in ((base.numerator, 1), (base.denominator, -1)):
            for prime in range(2, min(rest, 1000)):
                while rest % prime == 0:
                    spend(1 + (rest.bit_length() >> 10))
                    rest, powers[prime] = rest // prime, powers[prime] + side
            powers[rest] += side if rest > 1 else 0
        return product(self.exponential(exponent * Fraction(powers[p]), (((), p),)) for p in powers)

    def exponential(self, exponent: Number, base: Poly = ()) -> Number:
        """A positive base, or e, to the power of a polynomial in the parameters.

        Each term c·m of the exponent gives the unknown base**m, to the power c. The whole part of
        the constant term is multiplied out, which leaves a root with an exponent in (0, 1).
        """
        top, bottom = split(exponent)
        is_polynomial = not bottom and all(u.name for monomial, _ in top for u, _ in monomial)
        expect(is_polynomial, "an exponent must be a polynomial in the parameters")
        whole = math.floor(dict(top).get((), 0)) if base else 0
        monomial = collect((Unknown("", base, m), c if m else c - whole) for m, c in top)
        whole_power = self.scope.power(cancel(base, Counter()), Fraction(whole))
        return cancel(((monomial, 1),), Counter()) * whole_power

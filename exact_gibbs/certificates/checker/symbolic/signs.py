"""The signs that a polynomial can take where some assumptions hold.

Three rules are used, and each can only rule out a sign that is impossible:

1. A constant lies in an interval that is computed with outward rounding.
2. Exponentials and roots are positive, and a sum of terms that are all ≥ 0 is ≥ 0. It is > 0 if
   one of them is. The same holds for ≤ 0.
3. If the polynomial is an assumed one times a quotient, its sign is the product of their signs.
"""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any

from ..arithmetic import ONE, ZERO, bits
from ..limits import expect, require, spend
from .ratios import Monomial, Poly, Unknown, as_poly, poly_quotient

ANY_SIGN = frozenset({-1, 0, 1})


def possible_signs(poly: Poly, facts: dict[Poly, frozenset[int]]) -> frozenset[int]:
    """Signs that include all those which a polynomial takes where the facts hold."""
    for digits in (30, 300, 1500) if is_constant(poly) else ():  # more would be past the budget
        low, high = enclose(poly, digits)
        if low > 0 or high < 0 or low == high:
            return frozenset({(low > 0) - (high < 0)})
    of_terms = []
    for monomial, coefficient in poly:
        signs = {1 if coefficient > 0 else -1}
        for unknown, power in monomial:
            if unknown.name:
                signs = {a * b**power for a in signs for b in facts.get(as_poly(unknown), ANY_SIGN)}
        of_terms.append(signs)
    possible = frozenset({0}).union(*of_terms)
    if possible != ANY_SIGN and ({1} in of_terms or {-1} in of_terms):
        possible -= {0}
    for assumed, allowed in facts.items():
        if len(possible) > 1 and (quotient := poly_quotient(poly, assumed)):
            possible &= {a * b for b in possible_signs(quotient, facts) for a in allowed}
    return possible


def is_constant(poly: Poly) -> bool:
    """Whether no parameter occurs in it."""
    return all(not u.name and not u.times and is_constant(u.base) for m, _ in poly for u, _ in m)


def enclose(poly: Poly, digits: int) -> list[Fraction]:
    """A lower bound (side 0) and an upper bound (side 1) on a constant.

    Each monomial is exp(Σ exponent·ln(base)). A negative multiplier needs the other side's bound.
    """

    def bound(function: Any, argument: Fraction, side: int) -> Fraction:
        """On exp or ln. Both increase, and `decimal` rounds them correctly.

        So the argument is rounded outward, and the result is widened by more than its last digit.
        """
        spend(digits**2 // 10 + bits(argument))
        expect(function is Context.ln or abs(argument) < 1e5, "exp overflows")
        context = Context(digits, (ROUND_FLOOR, ROUND_CEILING)[side])
        value = Fraction(function(context, context.divide(*argument.as_integer_ratio())))
        return value + abs(value) * Fraction(2 * side - 1, 10 ** (digits - 2))

    def logarithm(unknown: Unknown, side: int) -> Fraction:
        if not unknown.base:
            return ONE
        require((base := enclose(unknown.base, digits)[side]) > 0, "a root is too close to 0")
        return bound(Context.ln, base, side)

    def term(monomial: Monomial, side: int) -> Fraction:
        exponent = sum((e * logarithm(u, 1 - side if e < 0 else side) for u, e in monomial), ZERO)
        return bound(Context.exp, exponent, side) if monomial else ONE

    return [sum((c * term(m, 1 - s if c < 0 else s) for m, c in poly), ZERO) for s in (0, 1)]

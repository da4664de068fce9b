"""The real roots of an irreducible rational polynomial, as exact numbers.

`real_roots` is the one way to find them, and `balls.enclose` gives their digits.

FLINT finds real roots only along with all the complex ones. At degree 126 that takes seven times as
long as the method here, which rests on Descartes' rule: if p has degree n, the number of sign
changes in the coefficients of (x + 1)ⁿ·p(1/(x + 1)) is at least the number of roots of p in (0, 1),
and equals it if it is 0 or 1. For a square-free p, bisection reaches such intervals (Vincent).
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import mpmath
import sympy as sp
from flint import arb, arb_poly, ctx, fmpq, fmpq_poly, fmpz_poly

from exact_gibbs.algebra.library_internals import RootOfInDisguise
from exact_gibbs.algebra.scalars.numbers import sympy_rational

_FLINT_DEGREE = 16  # up to this degree FLINT is the faster
_X_PLUS_ONE = fmpz_poly([1, 1])


class ComplexRootOf(RootOfInDisguise):
    """A real `CRootOf` that takes its digits from this module.

    SymPy's own isolation does not rescale, so it can take minutes if another root is very large.
    The class has the name of SymPy's, which enters the hash.
    """

    is_real = is_extended_real = True

    def _eval_evalf(self, prec: int, **options: object) -> sp.Expr:
        with ctx.workprec(prec + 20):  # spare bits, so that all `prec` of the midpoint are right
            return sp.Float(to_mpf(root_ball(self)), precision=prec)


def real_roots(poly: fmpq_poly) -> list[sp.Expr]:
    """The real roots of an irreducible polynomial, in increasing order; radicals up to degree 2.

    >>> real_roots(fmpq_poly([-2, 0, 1])), real_roots(fmpq_poly([-2, 0, 0, 1]))
    ([-sqrt(2), sqrt(2)], [CRootOf(x**3 - 2, 0)])
    """
    monic = poly / poly.leading_coefficient()
    if poly.degree() == 1:
        return [sympy_rational(-monic[0])]
    if poly.degree() == 2:
        middle = -monic[1] / 2
        if middle**2 < monic[0]:
            return []
        spread = sp.sqrt(sympy_rational(middle**2 - monic[0]))
        return [sympy_rational(middle) - spread, sympy_rational(middle) + spread]
    coefficients = tuple(map(int, monic.numer().coeffs()))
    pure = sp.PurePoly(coefficients[::-1], sp.Symbol("x"))
    count = len(_balls(coefficients, ctx.prec))
    return [ComplexRootOf.of_irreducible(pure, index) for index in range(count)]


def root_ball(root: sp.CRootOf) -> arb:
    """A ball around a root, at the working precision; NaN if the root is not real.

    SymPy numbers the real roots first, in increasing order.
    """
    balls = _balls(tuple(map(int, reversed(root.poly.all_coeffs()))), ctx.prec)
    return balls[root.index] if root.index < len(balls) else arb.nan()


def to_mpf(ball: arb) -> mpmath.mpf:
    """The midpoint of a ball, with all its bits."""
    return mpmath.ldexp(*map(int, ball.mid().man_exp()))


@lru_cache(maxsize=256)
def _balls(coefficients: tuple[int, ...], bits: int) -> list[arb]:
    """Disjoint balls around the real roots, in increasing order. `bits` is `ctx.prec`."""
    poly = fmpz_poly(list(coefficients))
    if poly.degree() > _FLINT_DEGREE:
        return [_narrowed(poly, low, high, bits) for low, high in _intervals(coefficients)]
    roots = [root.real for root, _ in poly.complex_roots() if root.imag.is_zero()]
    return sorted(roots, key=arb.mid)


@lru_cache(maxsize=256)
def _intervals(coefficients: tuple[int, ...]) -> list[tuple[fmpq, fmpq]]:
    """Intervals that hold one real root each, in increasing order. No root may be rational.

    The maps x → −x and x → 1/x bring every root into (0, 1). The second reverses the coefficients.
    """
    intervals = []
    for side in (1, -1):
        mirrored = [c * side**k for k, c in enumerate(coefficients)]
        positive = list(_in_unit_interval(fmpz_poly(mirrored)))
        positive += [(1 / b, 1 / a) for a, b in _in_unit_interval(fmpz_poly(mirrored[::-1]))]
        intervals += [(a, b) if side > 0 else (-b, -a) for a, b in positive]
    return sorted(intervals)


def _in_unit_interval(poly: fmpz_poly) -> Iterator[tuple[fmpq, fmpq]]:
    """An interval for each root in (0, 1). None starts at 0, so that each can be inverted."""
    pending = [(poly, fmpq(0), fmpq(1))]  # each polynomial is rescaled from its interval to (0, 1)
    while pending:
        poly, low, high = pending.pop()
        reverse = poly.coeffs()[::-1]
        signs = [c > 0 for c in fmpz_poly(reverse)(_X_PLUS_ONE).coeffs() if c]
        changes = sum(a != b for a, b in pairwise(signs))
        if changes == 1 and low:  # one root, by Descartes' rule; with no change there is none
            yield low, high
        elif changes:
            left = fmpz_poly([c << k for k, c in enumerate(reverse)][::-1])  # 2ⁿ·p(x/2)
            middle = (low + high) / 2
            pending += [(left, low, middle), (left(_X_PLUS_ONE), middle, high)]


def _narrowed(poly: fmpz_poly, low: fmpq, high: fmpq, bits: int) -> arb:
    """A ball of at least `bits` bits around the one root between `low` and `high`.

    Newton's iteration proposes it. It is right if it lies in the interval and the polynomial has
    opposite signs at its ends. Until then the interval is bisected, which brings the start nearer,
    and more bits are spared for the cancellation in the polynomial's values.

    The counts of steps and of spare bits affect only the speed, since the ball is checked.
    """
    is_rising, spare = poly(high) > 0, 64 + poly.degree()
    while True:
        for _ in range(8):
            middle = (low + high) / 2
            low, high = (low, middle) if (poly(middle) > 0) == is_rising else (middle, high)
        # The ball must fit well inside the interval, which is very short if another root is near.
        bits = max(bits, abs(high / (high - low)).floor().bit_length() + 32)
        with ctx.workprec(bits + spare):
            value, x = arb_poly(poly), arb((low + high) / 2)
            slope = value.derivative()
            for _ in range(bits.bit_length() + 6):  # each step doubles the digits that are right
                x = (x - value(x) / slope(x)).mid()
            below, above = (x - abs(x) / 2**bits).lower(), (x + abs(x) / 2**bits).upper()
            ball = below.union(above)
            if low < ball < high and value(below) * value(above) < 0:
                return ball
        spare = spare * 5 // 4

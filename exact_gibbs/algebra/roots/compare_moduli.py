"""Comparing the moduli of algebraic numbers exactly.

Balls show that two numbers differ. They are shown equal by a polynomial that has both as roots and
whose derivative stays away from zero between them.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import gcd as integer_gcd
from math import lcm
from typing import Any, NamedTuple

from flint import acb, acb_poly, arb, arb_poly, ctx, fmpq

from exact_gibbs.algebra.scalars.balls import PRECISIONS, enclose
from exact_gibbs.algebra.scalars.conversion import Point, Scalar
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.polynomials import Poly, Z, divide, gcd, monic, polynomial
from exact_gibbs.errors import UndecidedError

_POWER_SUMS = 6000  # the most that a proof of a tie may take
_SQUARINGS = 60


class Located(NamedTuple):
    """A root of a monic polynomial, with a ball around it at the working precision."""

    poly: Poly
    ball: Callable[[], acb]


def power_sums(poly: Poly, count: int) -> list[Scalar]:
    """Σ λ^k over the roots, for k = 0, …, count: the series of p′/p."""
    series = divide(poly.derivative() * Z ** (count + 1), poly)[0]
    return [series[count - k] for k in range(count + 1)]


def from_power_sums(sums: Sequence[Any]) -> Poly:
    """The monic polynomial whose roots have these power sums 1, 2, …, by Newton's identities."""
    found = [ONE]
    for k in range(1, len(sums) + 1):
        found.append(-sum((c * s for c, s in zip(reversed(found), sums)), ZERO) / k)
    return polynomial(found[::-1])


def powered(poly: Poly, exponent: int) -> Poly:
    """The monic polynomial whose roots are the λ^exponent."""
    if poly.degree() == 1:
        return polynomial([-((-poly[0]) ** exponent), ONE])
    while exponent % 2 == 0:
        even, odd = (polynomial(poly.coeffs()[start::2]) for start in (0, 1))
        poly, exponent = monic(even * even - odd * odd * Z), exponent // 2
    if exponent == 1:
        return poly
    return from_power_sums(power_sums(poly, exponent * poly.degree())[exponent::exponent])


def pair_products(poly: Poly) -> Poly:
    """The monic polynomial whose roots are the λ_i·λ_j for i < j. Complex roots give their |λ|²."""
    count = poly.degree() * (poly.degree() - 1) // 2
    sums = power_sums(poly, 2 * count)
    return from_power_sums([(sums[k] ** 2 - sums[2 * k]) / 2 for k in range(1, count + 1)])


def square_free(poly: Poly) -> Poly:
    """The monic polynomial with the same roots, each once."""
    return monic(divide(poly, gcd(poly, poly.derivative()))[0])


def _symmetry(poly: Poly) -> int:
    """The largest d for which the polynomial is one in z^d."""
    return integer_gcd(*(k for k, c in enumerate(poly.coeffs()) if c))


def _same_root(poly: Poly, first: acb, second: acb) -> bool:
    """Whether two roots of the polynomial are shown to be one."""
    if not first.overlaps(second):
        return False
    slope = acb_poly([enclose(c) for c in poly.derivative().coeffs()])
    return bool(slope(first.union(second)).abs_lower() > 0)


def compare_moduli(first: Located, second: Located, power: Scalar = ONE) -> int:
    """The sign of |first| − |second|^power, for a positive power."""
    p, q = first.poly, second.poly
    if Z in (p, q):
        return int(p != Z) - int(q != Z)
    if power != 1 and not compare_moduli(second, Located(Z - 1, lambda: acb(1))):
        power = ONE
    a, b = (int(power.q), int(power.p)) if isinstance(power, fmpq) else (_POWER_SUMS,) * 2
    turn = lcm(2, _symmetry(p), _symmetry(q))

    @cache
    def of_powers() -> Poly:
        return square_free(powered(p, turn * a) * powered(q, turn * b))

    @cache
    def of_squared_moduli() -> Poly:
        one, other = (square_free(powered(r, 2) * pair_products(r)) for r in (p, q))
        return square_free(powered(one, a) * powered(other, b))

    for attempt, bits in enumerate((*PRECISIONS[:2], 800, *PRECISIONS[2:], 4 * PRECISIONS[-1])):
        with ctx.workprec(bits):
            x, y = first.ball(), second.ball()
            difference = abs(x) - abs(y) ** enclose(power)
            if difference > 0 or difference < 0:
                return 1 if difference > 0 else -1
            if attempt and a * p.degree() + b * q.degree() < _POWER_SUMS:
                u, v = x ** (turn * a), y ** (turn * b)
                if any(_same_root(of_powers(), u, w) for w in (v, v.conjugate())):
                    return 0
            if attempt > 1 and a * p.degree() ** 2 + b * q.degree() ** 2 < _POWER_SUMS:
                u, v = acb(abs(x) ** (2 * a)), acb(abs(y) ** (2 * b))
                if _same_root(of_squared_moduli(), u, v):
                    return 0
    raise UndecidedError(
        "two rates agree to thousands of digits, but could not be proved equal; "
        "use rational weights and costs, or a smaller model"
    )


def radius_ball(poly: Poly, point: Point) -> arb:
    """A ball around the largest modulus of a root of a monic polynomial, repeated roots or not.

    Each of Graeffe's steps squares the roots, and the coefficients bound the radius within a factor
    that does not grow.
    """
    degree = poly.degree()
    with ctx.workprec(128 + 2 * _SQUARINGS * min(degree, 8)):
        balls = [enclose(c, point) for c in poly.coeffs()]
        if degree == 1 or not all(ball.is_finite() for ball in balls):
            return abs(sum(balls[:-1]))
        for _ in range(_SQUARINGS):
            even, odd = arb_poly(balls[::2]), arb_poly(balls[1::2])
            balls = (even * even - (odd * odd).left_shift(1)).coeffs()

        def root(size: arb, k: int) -> arb:
            return (size.log() / (k << _SQUARINGS)).exp() if size > 0 else arb(0)

        lower = [root(c.abs_lower() / degree**k, k) for k, c in enumerate(balls[::-1]) if k]
        upper = [root(c.abs_upper() * 2**k, k) for k, c in enumerate(balls[::-1]) if k]
        return max(b.lower() for b in lower).union(max(b.upper() for b in upper))

"""Comparing the moduli of algebraic numbers exactly.

Balls show that two numbers differ, but never that they are equal. For that we find a polynomial
that has both as roots. If its derivative stays within a box that excludes 0, on a box around both
numbers, then it is one-to-one there, and the two roots are the same.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import gcd as integer_gcd
from math import lcm
from typing import Any, NamedTuple

from flint import acb, arb, arb_poly, ctx, fmpq

from exact_gibbs.algebra.roots.complex_roots import enclosed
from exact_gibbs.algebra.scalars.balls import PRECISIONS, enclose, refine, sign_of_ball
from exact_gibbs.algebra.scalars.conversion import Point
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.polynomials import Poly, Z, divide, gcd, monic, polynomial
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.errors import UndecidedError

_POWER_SUMS = 6000  # the most that a proof of a tie may take; more would cost minutes
_SQUARINGS = 60  # of the roots, which gives the largest modulus to about as many bits
# A proof of a tie costs far more than a ball, so it is tried only once so many bits agree.
_BITS_FOR_POWERS, _BITS_FOR_MODULI = 256, 800
_PRECISIONS = sorted({*PRECISIONS, _BITS_FOR_POWERS, _BITS_FOR_MODULI, 4 * PRECISIONS[-1]})


class Located(NamedTuple):
    """A root of a monic polynomial, with a ball around it at the working precision."""

    poly: Poly
    ball: Callable[[], acb]


def _power_sums(poly: Poly, count: int) -> list[Scalar]:
    """Σ λ^k over the roots, for k = 0, …, count. They are the series of p′/p in powers of 1/z."""
    series = divide(poly.derivative() * Z ** (count + 1), poly)[0]
    return [series[count - k] for k in range(count + 1)]


def from_power_sums(sums: Sequence[Any]) -> Poly:
    """The monic polynomial whose roots have these power sums 1, 2, …, by Newton's identities."""
    coefficients = [ONE]  # from the highest power down
    for k in range(1, len(sums) + 1):
        coefficients.append(-sum((c * s for c, s in zip(reversed(coefficients), sums)), ZERO) / k)
    return polynomial(coefficients[::-1])


def powered(poly: Poly, exponent: int) -> Poly:
    """The monic polynomial whose roots are the λ^exponent, for the roots λ of a monic one.

    If p(z) = e(z²) + z·o(z²), then e² − z·o² has the roots λ² (Graeffe). For an odd exponent k,
    every k-th power sum of the λ is a power sum of the λ^k.
    """
    if poly.degree() == 1:
        return polynomial([-((-poly[0]) ** exponent), ONE])
    while exponent % 2 == 0:
        even, odd = (polynomial(poly.coeffs()[start::2]) for start in (0, 1))
        poly, exponent = monic(even * even - odd * odd * Z), exponent // 2
    if exponent == 1:
        return poly
    return from_power_sums(_power_sums(poly, exponent * poly.degree())[exponent::exponent])


def pair_products(poly: Poly) -> Poly:
    """The monic polynomial whose roots are the λ_i·λ_j for i < j. Complex roots give their |λ|².

    Its k-th power sum is (s_k² − s_2k)/2, where the s are those of the λ.
    """
    count = poly.degree() * (poly.degree() - 1) // 2
    sums = _power_sums(poly, 2 * count)
    return from_power_sums([(sums[k] ** 2 - sums[2 * k]) / 2 for k in range(1, count + 1)])


def square_free(poly: Poly) -> Poly:
    """The monic polynomial with the same roots, each once."""
    return monic(divide(poly, gcd(poly, poly.derivative()))[0])


def _rotations(poly: Poly) -> int:
    """The largest d for which the polynomial is one in z^d. Its roots have d-fold symmetry."""
    return integer_gcd(*(k for k, c in enumerate(poly.coeffs()) if c))


def _same_root(poly: Poly, first: acb, second: acb) -> bool:
    """Whether two roots of the polynomial are shown to be one.

    They are if the derivative has no zero on a box around both (see the top of this file).
    """
    if not first.overlaps(second):
        return False
    return bool(enclosed(poly.derivative())(first.union(second)).abs_lower() > 0)


def compare_moduli(first: Located, second: Located, power: Scalar = ONE) -> int:
    """The sign of |first| − |second|^power, for a positive power.

    With power = b/a, the roots x and y tie if |x|^a = |y|^b. Usually that is because x^a and y^b,
    or their conjugates, differ by a root of unity that the symmetry of the polynomials suggests, so
    that a small power of them is equal. The general proof is that |x|^2a and |y|^2b are the same
    root of a polynomial, whose degree is quadratic in theirs.
    """
    p, q = first.poly, second.poly
    # The root of z is 0. What callers compare it with is the largest root of a square-free
    # polynomial, or a root of an irreducible one, and so is 0 only if that polynomial is z too.
    if Z in (p, q):
        return int(p != Z) - int(q != Z)
    if power != 1 and not compare_moduli(second, Located(Z - 1, lambda: acb(1))):
        power = ONE  # |second| is 1, so the power does not matter
    # With a power that is not rational, no proof of a tie is tried.
    a, b = (int(power.q), int(power.p)) if isinstance(power, fmpq) else (_POWER_SUMS, _POWER_SUMS)
    turn = lcm(2, _rotations(p), _rotations(q))  # this power removes signs and those symmetries

    @cache
    def of_powers() -> Poly:
        """A square-free polynomial with the roots x^(turn·a) and y^(turn·b)."""
        return square_free(powered(p, turn * a) * powered(q, turn * b))

    @cache
    def of_squared_moduli() -> Poly:
        """A square-free polynomial with the roots |x|^2a and |y|^2b, since |x|² = x·x̄."""
        one, other = (square_free(powered(r, 2) * pair_products(r)) for r in (p, q))
        return square_free(powered(one, a) * powered(other, b))

    def is_tie(x: acb, y: acb) -> bool:
        """Whether |x|^a = |y|^b is proved. False may only mean that more bits are needed."""
        if ctx.prec >= _BITS_FOR_POWERS and a * p.degree() + b * q.degree() < _POWER_SUMS:
            u, v = x ** (turn * a), y ** (turn * b)
            if any(_same_root(of_powers(), u, w) for w in (v, v.conjugate())):
                return True
        if ctx.prec >= _BITS_FOR_MODULI and a * p.degree() ** 2 + b * q.degree() ** 2 < _POWER_SUMS:
            return _same_root(of_squared_moduli(), acb(abs(x) ** (2 * a)), acb(abs(y) ** (2 * b)))
        return False

    def attempt() -> int | None:
        """The sign at the working precision; None if neither it nor a tie is shown."""
        x, y = first.ball(), second.ball()
        sign = sign_of_ball(abs(x) - abs(y) ** enclose(power))
        return 0 if sign is None and is_tie(x, y) else sign

    if (result := refine(attempt, _PRECISIONS)) is None:
        raise UndecidedError(
            "two rates agree to thousands of digits, but could not be proved equal; "
            "use rational weights and costs, or a smaller model"
        )
    return result


def radius_ball(poly: Poly, point: Point, bits: int = _SQUARINGS) -> arb:
    """A ball around the largest modulus of a root of a monic polynomial, repeated roots or not."""
    # Each squaring can cancel bits. Too few would only widen the ball.
    with ctx.workprec(max(ctx.prec, 128) + 2 * bits * min(poly.degree(), 8)):
        return graeffe_radius([enclose(c, point) for c in poly.coeffs()], bits)


def graeffe_radius(balls: Sequence[arb], squarings: int) -> arb:
    """The same from rising coefficients in balls, to about as many bits as there are squarings.

    If c_k is the coefficient of z^(n−k), that modulus lies between max |c_k|^(1/k) / n (Vieta) and
    2·max |c_k|^(1/k) (Fujiwara). Each of Graeffe's steps squares the roots, and so takes the square
    root of the factor 2n between these bounds.
    """
    degree = len(balls) - 1
    if degree == 1 or not all(ball.is_finite() for ball in balls):
        return abs(sum(balls[:-1]))  # |c| for z + c; else not finite, as nothing is known
    for _ in range(squarings):
        even, odd = arb_poly(balls[::2]), arb_poly(balls[1::2])
        balls = (even * even - (odd * odd).left_shift(1)).coeffs()

    def root(size: arb, k: int) -> arb:
        """The k-th root, with the squarings undone."""
        return (size.log() / (k << squarings)).exp() if size > 0 else arb(0)

    lower = [root(c.abs_lower() / degree**k, k) for k, c in enumerate(balls[::-1]) if k]
    upper = [root(c.abs_upper() * 2**k, k) for k, c in enumerate(balls[::-1]) if k]
    return max(b.lower() for b in lower).union(max(b.upper() for b in upper))

"""Disjoint balls around the roots of a square-free polynomial.

FLINT isolates the roots of any polynomial, but slowly where many lie close together, as eigenvalues
do. So Aberth's iteration proposes them first. If p has degree n, the disc of radius n·|p(x)/p′(x)|
around any x holds a root, so n such discs that are disjoint hold one each.
"""

from itertools import pairwise

import numpy as np
from flint import acb, acb_poly, arb, ctx, fmpq_poly

from exact_gibbs.algebra.scalars.balls import PRECISIONS, enclose, refine
from exact_gibbs.algebra.scalars.polynomials import Poly
from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.errors import UndecidedError

_FLINT_DEGREE = 20  # up to this degree FLINT is the faster
_GOLDEN_ANGLE = 2.399963  # spreads any number of points around a circle, with no symmetry


def isolate(poly: Poly, near: list[acb] | None = None) -> list[acb]:
    """The roots at the working precision. Those that are real have an imaginary part of exactly 0.

    `near` may give the result at a lower precision, whose order is then kept.

    A high degree tries Newton's iteration first, which must leave each root in its old ball.
    Otherwise FLINT finds the roots, and each old ball takes the nearest.
    """
    balls = _polished(poly, near or _proposed(poly)) if poly.degree() > _FLINT_DEGREE else None
    if balls and all(ball.overlaps(old) for ball, old in zip(balls, near or ())):
        return balls
    balls = _by_flint(poly)
    return [min(balls, key=lambda b: abs(b - old).mid()) for old in near] if near else balls


def enclosed(poly: Poly) -> acb_poly:
    """The polynomial with a ball for each coefficient."""
    return acb_poly([enclose(c) for c in poly.coeffs()])


def _by_flint(poly: Poly) -> list[acb]:
    """The roots by FLINT. Coefficients that are not rational may need many more bits than they."""
    if isinstance(poly, fmpq_poly):
        return [root for root, _ in poly.numer().complex_roots()]
    wanted = ctx.prec

    def attempt() -> list[acb] | None:
        """FLINT's balls, or None if the coefficients are too wide to separate the roots."""
        try:
            return _with_real_roots(enclosed(poly).roots(tol=arb(2) ** -wanted))
        except ValueError:
            return None

    balls = refine(attempt, (2 * wanted + spare for spare in PRECISIONS))
    balls = balls or _polished(poly, _proposed(poly))  # FLINT's iteration can stall on a close pair
    if not balls:
        raise UndecidedError("cannot separate the roots of a polynomial; use rational numbers")
    return balls


def _with_real_roots(balls: list[acb]) -> list[acb] | None:
    """Balls around all the roots, with those of real roots put on the axis; None if too wide.

    The conjugate of a root is a root. So if a ball meets the axis, and its mirror image meets no
    other ball, then its root is its own conjugate.
    """
    for ball in balls:
        if any(sum(map(b.overlaps, balls)) != 1 for b in (ball, ball.conjugate(exact=True))):
            return None
    return [acb(ball.real) if ball.imag.contains(0) else ball for ball in balls]


def _starts(poly: acb_poly) -> Array:
    """Starting points for the iteration, on circles about 0 or about the mean of the roots.

    Take the upper convex hull of the points (k, log|c_k|), which is Newton's polygon. An edge from
    i to j of slope −s means that about j − i roots have a modulus near exp(s).
    """
    degree = poly.degree()
    mean = -poly[degree - 1] / poly[degree] / degree
    # The smaller value of the polynomial shows which of the two is nearer the roots.
    centre = complex(mean) if abs(poly(mean)).mid() < abs(poly[0]).mid() else 0j
    shifted = poly(acb_poly([centre, 1])).coeffs()
    hull: list[tuple[int, float]] = []
    for k, height in ((k, float(abs(c).log())) for k, c in enumerate(shifted) if abs(c) > 0):
        while len(hull) > 1:
            (i, a), (j, b) = hull[-2:]
            if (b - a) * (k - i) > (height - a) * (j - i):
                break
            hull.pop()
        hull.append((k, height))
    logs = [(a - b) / (j - i) for (i, a), (j, b) in pairwise(hull) for _ in range(i, j)]
    # Roots at the centre itself start very near it, and exp(700) is about the largest float.
    radii = np.exp(np.clip([-40.0] * (degree - len(logs)) + logs, -700, 700))
    # The offset keeps the first point off the real axis.
    return np.asarray(centre + radii * np.exp(1j * (0.7 + _GOLDEN_ANGLE * np.arange(degree))))


def _proposed(poly: Poly) -> list[acb]:
    """Approximate roots by Aberth's iteration: Newton's, with the points repelling each other.

    The points are floats; only the polynomial's values need more bits. Nothing here is trusted,
    so the bits, the number of rounds and the tolerances (near a float's) affect only the speed.
    """
    degree = poly.degree()
    with ctx.workprec(128 + 4 * degree), np.errstate(all="ignore"):
        value = enclosed(poly)
        slope = value.derivative()
        points, moving = _starts(value), np.arange(degree)
        for _ in range(50 + degree):
            newton = np.array(
                [complex(value(x).mid() / slope(x).mid()) for x in map(acb, points[moving])]
            )
            spans = points[moving, None] - points
            spans[np.arange(len(moving)), moving] = np.inf
            steps = newton / (1 - newton * (1 / spans).sum(axis=1))
            points[moving] -= steps
            moving = moving[np.abs(steps) > 1e-13 * np.abs(points[moving])]
            if not len(moving):
                break
    is_real = np.abs(points.imag) < 1e-14 * np.abs(points.real)
    return list(map(acb, np.where(is_real, points.real, points)))


def _polished(poly: Poly, points: list[acb]) -> list[acb] | None:
    """Newton's iteration from each point, until its disc is as small as the precision asks.

    None unless that gives disjoint discs, which then hold one root each.
    """
    wanted, degree, balls = ctx.prec, poly.degree(), []
    with ctx.workprec(wanted + 128 + 4 * degree):
        value = enclosed(poly)
        slope = value.derivative()
        for point in points:
            for _ in range(wanted.bit_length() + 8):  # each step doubles the digits that are right
                point = point.mid()
                step = value(point) / slope(point)
                if abs(step) * degree * 2**wanted < abs(point):
                    # The disc of radius n·|p/p′| around the point holds a root.
                    radius = arb(0, (abs(step) * degree).upper())
                    balls.append(point + acb(radius, radius))
                    break
                point -= step
            else:
                return None
        return _with_real_roots(balls)

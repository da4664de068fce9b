"""Disjoint balls around the roots of a square-free polynomial.

FLINT isolates the roots of any polynomial, but slowly where many lie close together, as eigenvalues
do. So Aberth's iteration proposes them first. A disc of radius n·|p/p′| holds a root, so n such
discs that are disjoint hold one each.
"""

from itertools import pairwise

import numpy as np
from flint import acb, acb_poly, arb, ctx, fmpq_poly

from exact_gibbs.algebra.scalars.balls import PRECISIONS, enclose
from exact_gibbs.algebra.scalars.polynomials import Poly
from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.errors import UndecidedError

_SMALL = 20  # up to this degree FLINT is faster


def isolate(poly: Poly, near: list[acb] | None = None) -> list[acb]:
    """The roots at the working precision, real ones marked as such; in the order of `near`."""
    balls = _polished(poly, near or _proposed(poly)) if poly.degree() > _SMALL else None
    if balls and all(ball.overlaps(old) for ball, old in zip(balls, near or ())):
        return balls
    balls = _by_flint(poly)
    return [min(balls, key=lambda b: abs(b - old).mid()) for old in near] if near else balls


def _enclosed(poly: Poly) -> acb_poly:
    return acb_poly([enclose(c) for c in poly.coeffs()])


def _by_flint(poly: Poly) -> list[acb]:
    if isinstance(poly, fmpq_poly):
        return [root for root, _ in poly.numer().complex_roots()]
    wanted = ctx.prec
    for extra in PRECISIONS:
        with ctx.workprec(2 * wanted + extra):
            try:
                balls = _enclosed(poly).roots(tol=arb(2) ** -wanted)
            except ValueError:
                continue
            if marked := _marked(balls):
                return marked
    if polished := _polished(poly, _proposed(poly)):  # FLINT's iteration can stall on a close pair
        return polished
    raise UndecidedError("cannot separate the roots of a polynomial; use rational numbers")


def _marked(balls: list[acb]) -> list[acb] | None:
    """A root whose mirror image meets no other ball is real. None if the balls are too wide."""
    for ball in balls:
        if any(sum(map(own.overlaps, balls)) != 1 for own in (ball, ball.conjugate(exact=True))):
            return None
    return [acb(ball.real) if ball.imag.contains(0) else ball for ball in balls]


def _starts(poly: acb_poly) -> Array:
    """Points on the circles that Newton's polygon gives, about 0 or the mean of the roots."""
    degree = poly.degree()
    mean = -poly[degree - 1] / poly[degree] / degree
    centre = complex(mean) if abs(poly(mean)).mid() < abs(poly[0]).mid() else 0j
    shifted = poly(acb_poly([centre, 1])).coeffs()
    hull: list[tuple[int, float]] = []
    for k, height in ((k, float(abs(c).log())) for k, c in enumerate(shifted) if abs(c) > 0):
        while len(hull) > 1 and (hull[-1][1] - hull[-2][1]) * (k - hull[-2][0]) <= (
            height - hull[-2][1]
        ) * (hull[-1][0] - hull[-2][0]):
            hull.pop()
        hull.append((k, height))
    logs = [(a - b) / (j - i) for (i, a), (j, b) in pairwise(hull) for _ in range(i, j)]
    radii = np.exp(np.clip([-40.0] * (degree - len(logs)) + logs, -700, 700))
    return np.asarray(centre + radii * np.exp(1j * (0.7 + 2.399963 * np.arange(degree))))


def _proposed(poly: Poly) -> list[acb]:
    """Aberth's iteration on floats; only the polynomial's values need more bits."""
    degree = poly.degree()
    with ctx.workprec(128 + 4 * degree), np.errstate(all="ignore"):
        slope = (value := _enclosed(poly)).derivative()
        points, moving = _starts(value), np.arange(degree)
        for _ in range(50 + degree):
            newton = np.array(
                [complex(value(x).mid() / slope(x).mid()) for x in map(acb, points[moving])]
            )
            spans = points[moving, None] - points
            spans[np.arange(len(moving)), moving] = np.inf
            steps = newton / (1 - newton * (1 / spans).sum(axis=1))
            points[moving] -= steps
            if not len(moving := moving[np.abs(steps) > 1e-13 * np.abs(points[moving])]):
                break
    real = np.abs(points.imag) < 1e-14 * np.abs(points.real)
    return list(map(acb, np.where(real, points.real, points)))


def _polished(poly: Poly, points: list[acb]) -> list[acb] | None:
    """Newton's iteration from each point, until its disc is as small as the precision asks."""
    wanted, degree, balls = ctx.prec, poly.degree(), []
    with ctx.workprec(wanted + 128 + 4 * degree):
        slope = (value := _enclosed(poly)).derivative()
        for point in points:
            for _ in range(wanted.bit_length() + 8):
                step = value(point := point.mid()) / slope(point)
                if abs(step) * degree * 2**wanted < abs(point):
                    radius = arb(0, (abs(step) * degree).upper())
                    balls.append(point + acb(radius, radius))
                    break
                point -= step
            else:
                return None
        return _marked(balls)

"""The least value of a profile over a closed interval of its parameter.

A profile is cut into cells (points and open intervals). On each it is the radius of one polynomial,
which is the largest modulus of its roots; the polynomial None stands for infinity.

On an open cell, the square of the radius is a root y(t) of a polynomial P(y, t). Where that root is
simple, y′ = −P_t/P_y. So a local minimum lies where two roots meet, or at a root of P and P_t.
These points and the ends of the cells are finitely many candidates, which are compared exactly.
"""

from functools import cmp_to_key

import sympy as sp

from exact_gibbs.algebra.assumptions.sign_intervals import Cell
from exact_gibbs.algebra.roots.compare_moduli import radius_ball, square_free
from exact_gibbs.algebra.roots.crossings import (
    collisions,
    cut,
    resultant,
    specialised,
    squared_moduli,
)
from exact_gibbs.algebra.roots.expressions import compare_radii, largest_modulus
from exact_gibbs.algebra.roots.piecewise_radius import Profile
from exact_gibbs.algebra.scalars.conversion import parameters, to_sympy
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.polynomials import Poly, factorise, polynomial
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, ratio


def _derivative(value: Scalar, name: str) -> Scalar:
    """The derivative of a rational function of its one parameter."""
    if not parameters(value):
        return ZERO
    assert isinstance(value, Ratio)
    i = value.field.plain_exprs.index(sp.Symbol(name))
    top, bottom = value.numerator, value.denominator
    return ratio(value.field, top.derivative(i) * bottom - top * bottom.derivative(i), bottom**2)


def _turning_points(poly: Poly, cell: Cell, name: str) -> list[Cell]:
    """Points of an open cell, among which the radius has each of its local minima.

    They are the zeros of the resultants of P with P_y, with P_t and with the other candidates for
    P. A P that is free of t has constant roots, and needs no P_t.
    """
    moduli = squared_moduli(poly, cell, name)
    slopes = [polynomial(_derivative(c, name) for c in p.coeffs()) for p in moduli]
    values = [*collisions(moduli), *(resultant(p, q) for p, q in zip(moduli, slopes) if q != 0)]
    return [part for part in cut([cell], values, name) if part.is_point]


def least(profile: Profile) -> tuple[sp.Expr, sp.Expr]:
    """Where the profile is least, and its value there. Its coefficients are rational functions.

    Among equal values, a simple point inside a cell is preferred to an end. Each open cell
    also gives one sample, which finds the minimum if the profile is constant there.
    """
    name, inside, ends = profile.name, [], []
    for cell, poly, _ in profile.pieces:
        if cell.is_point:
            ends.append((cell.low, poly))
        else:
            inside.append((next(cell.samples()), poly))
            if poly is not None:
                inside += [(point.low, poly) for point in _turning_points(poly, cell, name)]
    candidates = [(place, poly) for place, poly in inside + ends if poly is not None]
    if not candidates:  # infinite everywhere, so any place will do
        return (inside + ends)[0][0], sp.oo
    # Exact values at algebraic points are costly, so balls first drop those that are surely larger.
    balls = [radius_ball(poly, {name: place}) for place, poly in candidates]
    candidates = [c for c, ball in zip(candidates, balls) if not any(b < ball for b in balls)]

    def fixed(place: sp.Expr, poly: Poly) -> Poly:
        """The polynomial at that value of the parameter, with each root once."""
        return square_free(specialised(poly, {name: place}))

    def by_radius(first: tuple[sp.Expr, Poly], second: tuple[sp.Expr, Poly]) -> int:
        return compare_radii(fixed(*first), fixed(*second))

    place, poly = min(candidates, key=cmp_to_key(by_radius))  # the first of those that tie
    if poly.degree() == 1 and place.has(sp.CRootOf):  # reads better than its expanded form
        return place, abs(to_sympy(poly[0]).xreplace({sp.Symbol(name): place}))
    parts = [part for part, _ in factorise(fixed(place, poly))]
    return place, largest_modulus(parts, profile.domain)

"""The least value of a profile over a closed interval of its parameter."""

import sympy as sp

from exact_gibbs.algebra.assumptions.sign_intervals import Cell
from exact_gibbs.algebra.roots.compare_moduli import radius_ball, square_free
from exact_gibbs.algebra.roots.crossings import (
    collisions,
    compare_at,
    cut,
    extremes,
    resultant,
    specialised,
    squared_moduli,
)
from exact_gibbs.algebra.roots.expressions import largest_modulus
from exact_gibbs.algebra.roots.piecewise_radius import Piece, Profile
from exact_gibbs.algebra.scalars.conversion import parameters, to_sympy
from exact_gibbs.algebra.scalars.polynomials import Poly, factorise, polynomial
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, ratio


def _derivative(value: Scalar, name: str) -> Scalar:
    if not parameters(value):
        return 0 * value
    assert isinstance(value, Ratio)
    i = value.field.plain_exprs.index(sp.Symbol(name))
    top, bottom = value.numerator, value.denominator
    return ratio(value.field, top.derivative(i) * bottom - top * bottom.derivative(i), bottom**2)


def _turning_points(poly: Poly, cell: Cell, name: str) -> list[Cell]:
    """Points of an open cell, among which the radius has each of its local minima."""
    moduli = squared_moduli(poly, cell, name)
    slopes = [polynomial(_derivative(c, name) for c in own.coeffs()) for own in moduli]
    values = [*collisions(moduli), *(resultant(p, q) for p, q in zip(moduli, slopes) if q != 0)]
    return [part for part in cut([cell], values, name) if part.is_point]


def least(profile: Profile) -> tuple[sp.Expr, sp.Expr]:
    """Where the profile is least, and its value there. The parameter occurs only in fractions."""
    name, inside, ends = profile.name, [], []
    for piece in profile.pieces:
        if piece.cell.is_point:
            ends.append(piece)
        else:
            simple = next(piece.cell.samples())
            turns = [] if piece.poly is None else _turning_points(piece.poly, piece.cell, name)
            inside += [Piece(cell, piece.poly) for cell in (Cell(simple, simple), *turns)]
    candidates = [(cell.low, poly) for cell, poly, _ in inside + ends]
    if finite := [(place, poly) for place, poly in candidates if poly is not None]:
        balls = [radius_ball(poly, {name: place}) for place, poly in finite]
        candidates = [own for own, ball in zip(finite, balls) if not any(b < ball for b in balls)]

    def fixed(place: sp.Expr, poly: Poly | None) -> Poly | None:
        return None if poly is None else square_free(specialised(poly, {name: place}))

    def order(i: int, j: int) -> int:
        return compare_at(fixed(*candidates[i]), fixed(*candidates[j]), {})

    place, poly = candidates[min(extremes(len(candidates), order))]
    if poly is None:
        return place, sp.oo
    if poly.degree() == 1 and place.has(sp.CRootOf):
        return place, abs(to_sympy(poly[0]).xreplace({sp.Symbol(name): place}))
    parts = [part for part, _ in factorise(fixed(place, poly))]
    return place, largest_modulus(parts, profile.domain)

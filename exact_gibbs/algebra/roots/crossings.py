"""Which of several polynomials has the largest or smallest root radius, along one parameter.

The radius ρ of a monic polynomial is continuous in its coefficients, and ρ² is a root of the
polynomial of the λ_i·λ_j. So two radii meet only at zeros of resultants. Those cut the line into
cells, and one sample decides each.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cmp_to_key
from itertools import combinations, product
from typing import TypeAlias

import sympy as sp
from flint import ctx, fmpq

from exact_gibbs.algebra.assumptions.sign_intervals import Cell, refine
from exact_gibbs.algebra.roots.compare_moduli import (
    pair_products,
    powered,
    radius_ball,
    square_free,
)
from exact_gibbs.algebra.roots.complex_roots import isolate
from exact_gibbs.algebra.roots.expressions import compare_radii
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.conversion import Point, exact, parameters, substitute
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.polynomials import Poly, Polynomial, factorise, polynomial
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, ratio, unify
from exact_gibbs.budget import spend
from exact_gibbs.errors import UndecidedError

Leaders: TypeAlias = list[tuple[Cell, frozenset[int]]]

_UNKNOWN = sp.Symbol("#")  # no formula can spell it


def is_symbolic(*polys: Poly) -> bool:
    return any(parameters(c) for poly in polys for c in poly.coeffs())


def specialised(poly: Poly, point: Point) -> Poly:
    return polynomial(substitute(c, point) for c in poly.coeffs())


def compare_at(p: Poly | None, q: Poly | None, point: Point, power: Scalar = ONE) -> int:
    """The sign of ρ(p) − ρ(q)^power at a point. None has an infinite radius."""
    if p is None or q is None:
        return int(p is None) - int(q is None)
    if is_symbolic(p, q):
        with ctx.workprec(128):
            low, high = radius_ball(p, point), radius_ball(q, point)
            if power != 1:
                ends = high.abs_lower(), high.abs_upper()
                first, second = (end ** enclose(power) if end > 0 else end for end in ends)
                high = first.union(second)
            if high.is_finite() and low.is_finite() and not low.overlaps(high):
                return 1 if low > high else -1
        p, q = (square_free(specialised(poly, point)) for poly in (p, q))
    return compare_radii(p, q, power)


def _degree(poly: Poly) -> int:
    """In the parameters, once the denominators are cleared."""
    parts = [(c.numerator, c.denominator) for c in poly.coeffs() if isinstance(c, Ratio)]
    return max((int(part.total_degree()) for pair in parts for part in pair), default=0)


def _spend_on_degree(degree: int) -> None:
    """Count a resultant of this degree in the parameter. Degree 1,200 takes about a minute."""
    spend(
        degree**4 / 35,
        f"finding where the rates cross, from a polynomial of degree {degree:,},",
        "compare at given values of the parameter",
    )


def resultant(p: Poly, q: Poly) -> Scalar:
    """A scalar that is zero wherever a monic p shares a root with q."""
    if not is_symbolic(p, q):
        return ONE
    if q.degree() < 1:
        return q[0]
    _spend_on_degree(p.degree() * _degree(q) + q.degree() * _degree(p))
    unknown = exact(_UNKNOWN)
    first, second = unify(Polynomial(poly.coeffs())(unknown) for poly in (p, q))
    home = first.field
    found = first.numerator.resultant(second.numerator, home.plain_exprs.index(_UNKNOWN))
    return ratio(home, home.reduce(found))


def cut(cells: Iterable[Cell], values: Iterable[Scalar], name: str) -> list[Cell]:
    """The cells, cut at the zeros and poles of the values."""
    cells = list(cells)
    for value in values:
        if not value:
            raise UndecidedError("cannot separate the rates; use rational numbers in the weights")
        if parameters(value):
            cells = [cell for cell, _ in refine(cells, value, name)]
    return cells


def sample(cell: Cell, name: str) -> Point:
    return {name: next(cell.samples())}


def squared_moduli(poly: Poly, cell: Cell, name: str) -> list[Poly]:
    """Irreducible polynomials, one of which has ρ² as a root at each point of an open cell."""

    def real_rooted(part: Cell) -> bool:
        with ctx.workprec(64):
            return all(r.imag.is_zero() for r in isolate(specialised(poly, sample(part, name))))

    polys = [powered(poly, 2)]
    if poly.degree() > 1:
        parts = cut([cell], [resultant(poly, poly.derivative())], name)
        if not all(real_rooted(part) for part in parts if not part.is_point):
            _spend_on_degree(poly.degree() ** 2 * max(_degree(poly), 1) // 2)
            polys.append(pair_products(poly))
    return _distinct_factors(polys)


def _distinct_factors(polys: Iterable[Poly]) -> list[Poly]:
    found: list[Poly] = []
    for poly in polys:
        found += [part for part, _ in factorise(poly) if part not in found]
    return found


def collisions(polys: Sequence[Poly]) -> Iterator[Scalar]:
    """Scalars that are zero wherever two roots of distinct irreducible polynomials meet."""
    yield from (resultant(poly, poly.derivative()) for poly in polys)
    yield from (resultant(p, q) for p, q in combinations(polys, 2))


def _crossings(first: list[Poly], second: list[Poly], power: Scalar) -> list[Scalar]:
    """Between their zeros, ρ(p) − ρ(q)^power keeps its sign. Takes the `squared_moduli`."""
    if not is_symbolic(*first, *second):
        return []
    if not isinstance(power, fmpq):
        raise UndecidedError("the rates cross at no algebraic value, as the costs are not rational")
    sides = []
    for polys, exponent in ((first, int(power.q)), (second, int(power.p))):
        _spend_on_degree(exponent * max(1, *map(_degree, polys)))
        sides.append(_distinct_factors(powered(poly, exponent) for poly in polys))
    if any(poly in sides[1] for poly in sides[0]):  # they may be equal on a whole interval
        return list(collisions(_distinct_factors(sides[0] + sides[1])))
    return [resultant(p, q) for p, q in product(*sides)]


def extremes(count: int, order: Callable[[int, int], int]) -> frozenset[int]:
    """The indices that come first in an order."""
    first = min(range(count), key=cmp_to_key(order))
    return frozenset(i for i in range(count) if i == first or not order(i, first))


def leaders_at(
    polys: Sequence[Poly | None], costs: Sequence[Scalar], side: int, point: Point
) -> frozenset[int]:
    """Where ρ^(1/cost) is least (side 1) or greatest (side −1)."""

    @cache
    def order(i: int, j: int) -> int:
        return side * compare_at(polys[i], polys[j], point, costs[i] / costs[j])

    return extremes(len(polys), order)


def leaders(
    polys: Sequence[Poly | None], costs: Sequence[Scalar], side: int, cell: Cell, name: str
) -> Leaders:
    """An open cell, cut so that each open part has the same leaders throughout.

    The points between the parts are listed with no leaders.
    """

    @cache
    def moduli(i: int) -> list[Poly]:
        return squared_moduli(polys[i], cell, name)

    @cache
    def crossings(i: int, j: int) -> list[Scalar]:
        p, q = polys[i], polys[j]
        if p is None or q is None or not is_symbolic(p, q) or (p == q and costs[i] == costs[j]):
            return []
        return _crossings(moduli(i), moduli(j), costs[i] / costs[j])

    def within(part: Cell, settled: frozenset[int]) -> Leaders:
        """`settled` have met every rival, and cross none inside this part."""
        if part.is_point:
            return [(part, frozenset())]
        found = leaders_at(polys, costs, side, sample(part, name))
        if found & settled:
            return [(part, found)]
        first = min(found)
        rivals = (j for j in range(len(polys)) if j != first and j not in settled)
        values = (value for j in rivals for value in crossings(*sorted((first, j))))
        parts = cut([part], values, name)
        return [piece for own in parts for piece in within(own, settled | {first})]

    return within(cell, frozenset())

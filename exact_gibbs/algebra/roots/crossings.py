"""Which of several polynomials has the largest or smallest root radius, along one parameter.

The radius ρ of a monic polynomial is the largest modulus of its roots λ. It is continuous in the
coefficients, and ρ² = λ·λ̄ is a root of the polynomial whose roots are the products λ_i·λ_j. So two
radii meet only where two such polynomials share a root, which is at a zero of their resultant.
Those zeros cut the line into cells, and one sample decides each.

Throughout, `name` is the parameter, and the polynomial None has an infinite radius.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cmp_to_key
from itertools import combinations, product
from typing import TypeAlias

from flint import ctx, fmpq

from exact_gibbs.algebra.assumptions.sign_intervals import Cell, signs_along
from exact_gibbs.algebra.roots.compare_moduli import (
    pair_products,
    powered,
    radius_ball,
    square_free,
)
from exact_gibbs.algebra.roots.complex_roots import isolate
from exact_gibbs.algebra.roots.expressions import compare_radii
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.conversion import Point, parameters, substitute
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.polynomials import (
    Poly,
    as_ratios,
    factorise,
    is_symbolic,
    polynomial,
)
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, ratio
from exact_gibbs.budget import spend
from exact_gibbs.errors import UndecidedError

Leaders: TypeAlias = list[tuple[Cell, frozenset[int]]]
"""Cells in increasing order, each with the indices of those that come first on it."""


def specialised(poly: Poly, point: Point) -> Poly:
    """The polynomial at given values of its parameters."""
    return polynomial(substitute(c, point) for c in poly.coeffs())


def compare_at(p: Poly | None, q: Poly | None, point: Point, power: Scalar = ONE) -> int:
    """The sign of ρ(p) − ρ(q)^power at a point. Balls come first, as they need no exact values."""
    if p is None or q is None:
        return int(p is None) - int(q is None)
    if is_symbolic(p, q):
        with ctx.workprec(128):
            left, right = radius_ball(p, point), radius_ball(q, point)
            if power != 1:  # end by end, since the power of a ball that holds 0 is NaN
                ends = right.abs_lower(), right.abs_upper()
                low, high = (end ** enclose(power) if end > 0 else end for end in ends)
                right = low.union(high)
            if left.is_finite() and right.is_finite() and not left.overlaps(right):
                return 1 if left > right else -1
        # The balls did not decide, so the exact comparison gets polynomials without parameters.
        p, q = (square_free(specialised(poly, point)) for poly in (p, q))
    return compare_radii(p, q, power)


def _degree(poly: Poly) -> int:
    """The highest degree in the parameters of a coefficient's numerator or denominator."""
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
    """A scalar that is zero wherever a monic p shares a root with q; 1 without parameters.

    A constant q shares a root only where it is 0. Otherwise this is the resultant of the
    numerators, as polynomials in the variable.
    """
    if not is_symbolic(p, q):
        return ONE
    if q.degree() < 1:
        return q[0]
    _spend_on_degree(p.degree() * _degree(q) + q.degree() * _degree(p))
    # Each polynomial becomes one fraction, in a ring whose variable number `place` is its own.
    (first, second), place = as_ratios(p, q)
    eliminated = first.numerator.resultant(second.numerator, place)
    # FLINT takes a radical for an unknown. Reducing by its minimal polynomial keeps the value.
    return ratio(first.field, first.field.reduce(eliminated))


def cut(cells: list[Cell], values: Iterable[Scalar], name: str) -> list[Cell]:
    """The cells, cut at the zeros and poles of the values."""
    for value in values:
        if not value:  # 0 everywhere, so its zeros cut nothing into finitely many cells
            raise UndecidedError("cannot separate the rates; use rational numbers in the weights")
        if parameters(value):
            cells = [cell for cell, _ in signs_along(cells, value, name)]
    return cells


def sample(cell: Cell, name: str) -> Point:
    """The simplest value of the parameter in a cell."""
    return {name: next(cell.samples())}


def squared_moduli(poly: Poly, cell: Cell, name: str) -> list[Poly]:
    """Irreducible polynomials, one of which has ρ² as a root at each point of an open cell.

    Where all the roots are real, their squares suffice, which spares the far higher degree of the
    products of pairs. The number of real roots changes only where two roots meet.
    """

    def has_real_roots_only(part: Cell) -> bool:
        """One sample decides, since no two roots meet within the part."""
        with ctx.workprec(64):
            return all(r.imag.is_zero() for r in isolate(specialised(poly, sample(part, name))))

    polys = [powered(poly, 2)]
    if poly.degree() > 1:
        parts = cut([cell], collisions([poly]), name)
        if not all(has_real_roots_only(part) for part in parts if not part.is_point):
            _spend_on_degree(poly.degree() ** 2 * max(_degree(poly), 1) // 2)
            polys.append(pair_products(poly))
    return _distinct_factors(polys)


def _distinct_factors(polys: Iterable[Poly]) -> list[Poly]:
    """The irreducible factors of some polynomials, each once."""
    parts: list[Poly] = []
    for poly in polys:
        parts += [part for part, _ in factorise(poly) if part not in parts]
    return parts


def collisions(polys: Sequence[Poly]) -> Iterator[Scalar]:
    """Scalars that are zero wherever two roots of distinct irreducible polynomials meet."""
    yield from (resultant(poly, poly.derivative()) for poly in polys)
    yield from (resultant(p, q) for p, q in combinations(polys, 2))


def _crossings(first: list[Poly], second: list[Poly], power: Scalar) -> list[Scalar]:
    """Scalars between whose zeros ρ(p) − ρ(q)^power keeps its sign.

    `first` and `second` are the `squared_moduli` of p and q. With power = b/a, the difference is 0
    only where the a-th power of a root of the first is the b-th power of a root of the second.
    """
    if not isinstance(power, fmpq):
        raise UndecidedError("the rates cross at no algebraic value, as the costs are not rational")
    sides = []
    for polys, exponent in ((first, int(power.q)), (second, int(power.p))):
        _spend_on_degree(exponent * max(1, *map(_degree, polys)))
        sides.append(_distinct_factors(powered(poly, exponent) for poly in polys))
    if any(poly in sides[1] for poly in sides[0]):  # they may be equal on a whole interval
        return list(collisions(_distinct_factors(sides[0] + sides[1])))
    return [resultant(p, q) for p, q in product(*sides)]


def leaders_at(
    polys: Sequence[Poly | None], costs: Sequence[Scalar], side: int, point: Point
) -> frozenset[int]:
    """The indices for which ρ^(1/cost) is least (side 1) or greatest (side −1) at a point."""

    @cache
    def order(i: int, j: int) -> int:
        """Negative if i leads j. Raising both sides to the cost of i keeps their order."""
        return side * compare_at(polys[i], polys[j], point, costs[i] / costs[j])

    first = min(range(len(polys)), key=cmp_to_key(order))
    return frozenset(i for i in range(len(polys)) if i == first or not order(i, first))


def leaders_along(
    polys: Sequence[Poly | None], costs: Sequence[Scalar], side: int, cell: Cell, name: str
) -> Leaders:
    """An open cell, cut so that each open part has the same leaders throughout.

    Only the crossings of a leader with its rivals matter, and not those of every pair. So we find a
    leader at one sample, cut the cell wherever it may cross a rival, and go on in each part. The
    points between the parts are listed with no leaders.
    """

    @cache
    def moduli(i: int) -> list[Poly]:
        """Polynomials that have the square of radius i among their roots."""
        return squared_moduli(polys[i], cell, name)

    @cache
    def crossings(i: int, j: int) -> list[Scalar]:
        """Scalars whose zeros hold all crossings of i and j; none if their order is fixed."""
        p, q = polys[i], polys[j]
        if p is None or q is None or not is_symbolic(p, q) or (p == q and costs[i] == costs[j]):
            return []
        return _crossings(moduli(i), moduli(j), costs[i] / costs[j])

    def within(part: Cell, compared: frozenset[int]) -> Leaders:
        """The cuts so far include all the crossings of those in `compared`, with every rival.

        So if one of them leads at a sample of the part, it leads throughout, with the same ties.
        """
        if part.is_point:
            return [(part, frozenset())]
        leading = leaders_at(polys, costs, side, sample(part, name))
        if leading & compared:
            return [(part, leading)]
        leader = min(leading)
        rivals = (j for j in range(len(polys)) if j != leader and j not in compared)
        values = (value for j in rivals for value in crossings(*sorted((leader, j))))
        smaller = cut([part], values, name)
        return [piece for each in smaller for piece in within(each, compared | {leader})]

    return within(cell, frozenset())

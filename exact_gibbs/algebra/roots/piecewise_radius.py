"""A quantity that is the largest modulus of a root, as a function of the parameters.

Rates are such quantities, and so is any v ≥ 0, as the root of z − v. Along one parameter, the line
is cut into cells on each of which one polynomial has the largest root (see `crossings`). That gives
the quantity a piecewise formula, and lets several quantities be ranked exactly.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, cmp_to_key
from typing import Any, NamedTuple

import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.sign_intervals import LINE, Cell, touch
from exact_gibbs.algebra.roots.crossings import (
    Leaders,
    compare_at,
    cut,
    leaders_along,
    leaders_at,
    sample,
)
from exact_gibbs.algebra.roots.expressions import largest_modulus, radius
from exact_gibbs.algebra.scalars.balls import signs_at
from exact_gibbs.algebra.scalars.conversion import Point, substitute, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.polynomials import Poly, Z, is_symbolic, polynomial
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, factors, key, ratio
from exact_gibbs.errors import FormulaError, TooLargeError, UndecidedError


class Piece(NamedTuple):
    """On this cell the quantity is the radius of `poly`; infinite if that is None."""

    cell: Cell
    poly: Poly | None
    jumps: bool = False
    """Whether this is a point at which the quantity may not be continuous."""


@dataclass(frozen=True, eq=False)
class Profile:
    """The largest modulus among the roots of monic irreducible `polys`; infinite for None.

    `special` lists the values of the parameters at which it is something else.
    """

    polys: Sequence[Poly] | None
    domain: Domain
    special: Sequence[tuple[Point, "Profile"]] = ()
    doubt: str = ""
    """Why `special` may lack some values, if it may."""

    @staticmethod
    def of(value: Scalar | None, domain: Domain) -> "Profile":
        """The profile of a value that is not negative."""
        return Profile(None if value is None else [polynomial([-value, ONE])], domain)

    def scaled(self, factor: Scalar) -> "Profile":
        """A multiple of a profile that `of` made.

        Its polynomials are z − v, so scaling the constant term scales the root.
        """
        special = [(at, case.scaled(substitute(factor, at))) for at, case in self.special]
        polys = self.polys and [polynomial([poly[0] * factor, ONE]) for poly in self.polys]
        return replace(self, polys=polys, special=special)

    @cached_property
    def name(self) -> str:
        """The one parameter; empty if there is none."""
        if len(self.domain.symbols) > 1:
            names = ", ".join(self.domain.symbols)
            raise UndecidedError(f"there are several parameters ({names}); fix all but one")
        return next(iter(self.domain.symbols), "")

    @cached_property
    def _rivals(self) -> Sequence[Poly | None]:
        """At least one polynomial: with no roots at all the quantity is 0, the root of z."""
        return [None] if self.polys is None else self.polys or [Z]

    def _leader(self, point: Point) -> Poly | None:
        """The polynomial with the largest root at a point."""
        return max(self._rivals, key=cmp_to_key(lambda p, q: compare_at(p, q, point)))

    def _differs(self, point: Point, case: "Profile") -> bool:
        """Whether a special case has another value than the general polynomials give there.

        At a pole the general polynomials give no value, so the special case always counts.
        """
        try:
            for value in self._poles:
                substitute(1 / value, point)  # raises at a pole
            return bool(compare_at(self._leader(point), case._leader({}), point))
        except FormulaError:
            return True

    @cached_property
    def _poles(self) -> list[Scalar]:
        """The distinct denominators of the coefficients."""
        values = (c for poly in self.polys or () for c in poly.coeffs() if isinstance(c, Ratio))
        bottoms = (ratio(c.field, c.denominator) for c in values)
        return list({key(bottom): bottom for bottom in bottoms}.values())

    @cached_property
    def _outcome(self) -> list[Piece] | UndecidedError | TooLargeError:
        """The pieces, or why they were not found. A failure is slow too, so it is remembered."""
        try:
            return _joined(self._pieces())
        except (UndecidedError, TooLargeError) as error:
            return error

    @property
    def pieces(self) -> list[Piece]:
        """In increasing order. Raises `UndecidedError` or `TooLargeError` if they are not found."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def _pieces(self) -> Iterator[Piece]:
        """The domain, cut at the special values, at the poles, and where the leader changes."""
        name = self.name
        if not name:  # without a parameter the quantity is constant
            yield Piece(LINE, self._leader({}))
            return
        if self.doubt:
            raise UndecidedError(self.doubt)
        jumps = [(at[name], case) for at, case in self.special if self._differs(at, case)]
        cells = split(_solved_cells(self.domain, name), (place for place, _ in jumps))
        ones = [ONE] * len(self._rivals)  # with equal costs and side −1, the largest radius leads
        for cell in cut(cells, self._poles, name):
            if not cell.is_point:
                poly = None
                for part, leading in leaders_along(self._rivals, ones, -1, cell, name):
                    if leading:  # at a point the leader before it still leads, by continuity
                        poly = self._rivals[min(leading)]
                    yield Piece(part, poly)
            elif cases := [case for place, case in jumps if cell.holds(place)]:
                yield Piece(cell, cases[0]._leader({}), jumps=True)
            else:
                yield Piece(cell, self._leader({name: cell.low}))

    def expr(self, exponent: Scalar = ONE) -> sp.Expr:
        """The quantity to a positive power; piecewise where the leading root changes.

        If the pieces are not found, it is the maximum over all the polynomials, with the special
        values as cases before it. That is as true, only harder to read.
        """
        if self.polys is None:
            general = sp.oo
        else:
            with suppress(UndecidedError, TooLargeError):
                if self.name:
                    return _piecewise(self.pieces, self.domain.symbols[self.name], exponent)
            general = largest_modulus(self.polys, self.domain) ** to_sympy(exponent)
        cases = [
            (case.expr(substitute(exponent, at)), holds(at, self.domain))
            for at, case in self.special
        ]
        return _otherwise(cases, general)


def _otherwise(cases: Sequence[tuple[sp.Expr, Any]], last: sp.Expr) -> sp.Expr:
    """The first of the cases whose condition holds, and otherwise `last`."""
    return sp.Piecewise(*cases, (last, True), evaluate=False) if cases else last


def holds(point: Point, domain: Domain) -> Any:
    """The condition that the parameters have these values."""
    return sp.And(*(sp.Eq(domain.symbols[name], value) for name, value in point.items()))


def _solved_cells(domain: Domain, name: str) -> list[Cell]:
    """The values of the one parameter. Raises `UndecidedError` if they are not known exactly.

    The domain's cells may be too wide, as they ignore a constraint that cannot be solved. Cutting
    at every constraint raises in just that case.
    """
    return cut(domain.region.cells(name), (v for v, _ in domain.region.constraints), name)


def split(cells: Iterable[Cell], places: Iterable[sp.Expr]) -> list[Cell]:
    """The cells, cut at some numbers."""
    distinct = list(dict.fromkeys(places))
    return [part for cell in cells for part in cell.cut_at(distinct)]


def _joined(pieces: Iterable[Piece]) -> list[Piece]:
    """The pieces, with two intervals made one if they have one polynomial and no jump between."""
    kept: list[Piece] = []
    for piece in pieces:
        if len(kept) > 1 and not piece.cell.is_point and piece.poly == kept[-2].poly:
            before, middle = kept[-2:]
            touching = touch(before.cell, middle.cell) and touch(middle.cell, piece.cell)
            if touching and not middle.jumps:
                kept[-2:] = []
                piece = Piece(Cell(before.cell.low, piece.cell.high), piece.poly)
        kept.append(piece)
    return kept


@dataclass(frozen=True, eq=False)
class _Near(Domain):
    """Stands for a cell on which all the signs that will be asked for are those at one `place`."""

    place: Point = field(default_factory=dict)

    def signs(self, value: Scalar) -> frozenset[int]:
        return signs_at(value, self.place)


def _formula(poly: Poly | None, point: Point, exponent: Scalar) -> sp.Expr:
    """The radius to a power, as a formula that holds in the cell around a point.

    The caller has cut the cell wherever a sign that the formula rests on can change, so the signs
    at the point hold throughout.
    """
    if poly is None:
        return sp.oo
    near = _Near(place=point)
    if poly.degree() == 1 and exponent != 1 and isinstance(exponent, fmpq) and is_symbolic(poly):
        constant, parts = factors(poly[0])
        if all((power * exponent).q == 1 for _, power in parts):  # |r|, not sqrt(r**2)
            value = ONE
            for part, power in parts:
                size = -part if near.signs(part) == {-1} else part
                value *= size ** int(power * exponent)
            return to_sympy(abs(constant)) ** to_sympy(exponent) * to_sympy(value)
    return radius(poly, near) ** to_sympy(exponent)


def _piecewise(pieces: Sequence[Piece], symbol: sp.Symbol, exponent: Scalar) -> sp.Expr:
    """One formula for all the pieces, to a power.

    A point needs a case of its own only if the quantity jumps there or no interval touches it.
    Otherwise the formula beside it holds there too, by continuity.
    """
    name, points = symbol.name, []
    runs: list[tuple[sp.Expr, sp.Expr]] = []  # each formula, and the value up to which it holds
    for i, (cell, poly, jumps) in enumerate(pieces):
        if cell.is_point:
            if jumps or not _touching([piece.cell for piece in pieces], i):
                at = sample(cell, name)
                value = _formula(poly, at, substitute(exponent, at))
                points.append((value, sp.Eq(symbol, cell.low)))
            continue
        switches = []  # the formula for the radius changes where one of these changes sign
        if poly is not None and poly.degree() <= 2:
            switches = [poly[0]] if poly.degree() == 1 else [poly[1], poly[1] ** 2 - 4 * poly[0]]
        for part in cut([cell], filter(None, switches), name):
            if not part.is_point:
                value = _formula(poly, sample(part, name), exponent)
                if runs and runs[-1][0] == value:
                    runs.pop()
                runs.append((value, part.high))
    if len(runs) == 2 and runs[0][1] == 0:  # an even function reads better with |r|
        (left, _), (right, end) = runs
        if sp.expand(right.xreplace({symbol: -symbol}) - left) == 0:
            runs = [(right.xreplace({symbol: sp.Abs(symbol)}), end)]
    intervals = [(value, sp.LessThan(symbol, end, evaluate=False)) for value, end in runs]
    *cases, (last, _) = points + intervals
    return _otherwise(cases, last)


def _touching(cells: Sequence[Cell], i: int) -> list[int]:
    """The indices of the neighbours that touch cell i, among cells in increasing order."""
    neighbours = (k for k in (i - 1, i + 1) if 0 <= k < len(cells))
    return [k for k in neighbours if touch(cells[min(i, k)], cells[max(i, k)])]


def ranking(profiles: Sequence[Profile], costs: Sequence[Scalar], side: int = 1) -> Leaders:
    """On each cell, those for which value^(1/cost) is least (side 1) or greatest (side −1).

    The profiles share a domain. Where none of them jumps, whoever leads beside a point leads at it
    too, by continuity, and only the ties with that leader remain to be found.
    """
    name, all_pieces = profiles[0].name, [profile.pieces for profile in profiles]
    ends = (end for pieces in all_pieces for piece in pieces for end in piece.cell)

    def pieces_on(cell: Cell) -> list[Piece]:
        """Each profile's piece on a cell. One sample decides, as no piece ends inside it."""
        place = next(cell.samples())
        return [next(p for p in pieces if p.cell.holds(place)) for pieces in all_pieces]

    ranked: Leaders = []
    for cell in split((piece.cell for piece in all_pieces[0]), ends):
        if cell.is_point:
            ranked.append((cell, frozenset()))
        else:
            ranked += leaders_along([p.poly for p in pieces_on(cell)], costs, side, cell, name)
    cells = [cell for cell, _ in ranked]
    for i, cell in enumerate(cells):
        if cell.is_point:
            pieces, point = pieces_on(cell), sample(cell, name)
            polys = [piece.poly for piece in pieces]
            best = frozenset[int]().union(*(ranked[k][1] for k in _touching(cells, i)))
            if not best or any(piece.jumps for piece in pieces):
                best = leaders_at(polys, costs, side, point)
            else:
                leader = min(best)
                for j in set(range(len(polys))) - best:
                    if not compare_at(polys[j], polys[leader], point, costs[j] / costs[leader]):
                        best |= {j}
            ranked[i] = cell, best
    return ranked


def as_set(cells: Iterable[Cell]) -> sp.Set:
    """The union of cells that come in increasing order."""
    runs: list[tuple[Cell, Cell]] = []  # the first and last of cells that touch one another
    for cell in cells:
        first = runs.pop()[0] if runs and touch(runs[-1][1], cell) else cell
        runs.append((first, cell))
    # SymPy makes a closed interval of no length a point.
    return sp.Union(*(sp.Interval(a.low, b.high, not a.is_point, not b.is_point) for a, b in runs))

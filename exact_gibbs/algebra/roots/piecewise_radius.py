"""A quantity that is the largest modulus of a root, as a function of the parameters.

Rates are such quantities, and so is any v ≥ 0, as the root of z − v. Along one parameter a profile
knows its leading polynomial on each cell, so it has a piecewise formula and can be ranked exactly.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, cmp_to_key
from itertools import pairwise
from typing import Any, NamedTuple

import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.sign_intervals import LINE, Cell, order
from exact_gibbs.algebra.roots.crossings import (
    Leaders,
    compare_at,
    cut,
    is_symbolic,
    leaders,
    leaders_at,
    sample,
)
from exact_gibbs.algebra.roots.expressions import largest_modulus, radius
from exact_gibbs.algebra.scalars.balls import sign_at
from exact_gibbs.algebra.scalars.conversion import Point, substitute, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.polynomials import Poly, Z, polynomial
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, factors, ratio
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
        """A multiple of a profile that `of` made."""
        special = [(at, own.scaled(substitute(factor, at))) for at, own in self.special]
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
        return [None] if self.polys is None else self.polys or [Z]

    def _leader(self, point: Point) -> Poly | None:
        return max(self._rivals, key=cmp_to_key(lambda p, q: compare_at(p, q, point)))

    def _differs(self, point: Point, own: "Profile") -> bool:
        try:
            for value in self._poles:
                substitute(1 / value, point)
            return bool(compare_at(self._leader(point), own._leader({}), point))
        except FormulaError:
            return True

    @cached_property
    def _poles(self) -> list[Scalar]:
        values = (c for poly in self.polys or () for c in poly.coeffs() if isinstance(c, Ratio))
        bottoms = {str(c.denominator): ratio(c.field, c.denominator) for c in values}
        return list(bottoms.values())

    @cached_property
    def _outcome(self) -> list[Piece] | UndecidedError | TooLargeError:
        try:
            return list(_joined(self._pieces()))
        except (UndecidedError, TooLargeError) as error:
            return error

    @property
    def pieces(self) -> list[Piece]:
        """In increasing order. Raises `UndecidedError` or `TooLargeError` if they are not found."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def _pieces(self) -> Iterator[Piece]:
        if not (name := self.name):
            yield Piece(LINE[0], self._leader({}))
            return
        if self.doubt:
            raise UndecidedError(self.doubt)
        jumps = [(at[name], own) for at, own in self.special if self._differs(at, own)]
        cells = split(solved_cells(self.domain, name), (place for place, _ in jumps))
        ones = [ONE] * len(self._rivals)
        for cell in cut(cells, self._poles, name):
            if not cell.is_point:
                poly = None
                for part, found in leaders(self._rivals, ones, -1, cell, name):
                    poly = self._rivals[min(found)] if found else poly  # by continuity
                    yield Piece(part, poly)
            elif own := next((own for place, own in jumps if cell.holds(place)), None):
                yield Piece(cell, own._leader({}), True)
            else:
                yield Piece(cell, self._leader({name: cell.low}))

    def expr(self, exponent: Scalar = ONE) -> sp.Expr:
        """The quantity to a positive power; piecewise where the leading root changes."""
        if self.polys is None:
            whole = sp.oo
        else:
            with suppress(UndecidedError, TooLargeError):
                if self.name:
                    return _piecewise(self.pieces, self.domain.symbols[self.name], exponent)
            whole = largest_modulus(self.polys, self.domain) ** to_sympy(exponent)
        cases = [
            (own.expr(substitute(exponent, at)), holds(at, self.domain)) for at, own in self.special
        ]
        return sp.Piecewise(*cases, (whole, True), evaluate=False) if cases else whole


def holds(point: Point, domain: Domain) -> Any:
    """The condition that the parameters have these values."""
    return sp.And(*(sp.Eq(domain.symbols[name], value) for name, value in point.items()))


def solved_cells(domain: Domain, name: str) -> list[Cell]:
    """The values of the one parameter. Raises `UndecidedError` if they are not known exactly."""
    return cut(domain.region.cells(name), (v for v, _ in domain.region.constraints), name)


def split(cells: Iterable[Cell], places: Iterable[sp.Expr]) -> list[Cell]:
    """The cells, cut at some numbers."""
    ordered = sorted(set(places), key=cmp_to_key(order))
    ordered = ordered[:1] + [b for a, b in pairwise(ordered) if order(a, b)]
    parts = []
    for cell in cells:
        inside = [] if cell.is_point else list(filter(cell.holds, ordered))
        for low, high in pairwise([cell.low, *inside, cell.high]):
            parts += [Cell(low, high), *[Cell(high, high)] * (high in inside)]
    return parts


def touch(first: Cell, second: Cell) -> bool:
    """Whether the second cell begins where the first ends, and one of them is that point."""
    return first.is_point != second.is_point and not order(first.high, second.low)


def _joined(pieces: Iterable[Piece]) -> list[Piece]:
    """With no cut between open cells that have one polynomial."""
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
    """A cell on which the signs in question are those at one point."""

    place: Point = field(default_factory=dict)

    def signs(self, value: Scalar) -> frozenset[int]:
        found = sign_at(value, self.place)
        return frozenset({-1, 0, 1} if found is None else {found})


def _formula(poly: Poly | None, point: Point, exponent: Scalar) -> sp.Expr:
    if poly is None:
        return sp.oo
    near = _Near(place=point)
    if poly.degree() == 1 and exponent != 1 and isinstance(exponent, fmpq) and is_symbolic(poly):
        constant, parts = factors(poly[0])
        if all((power * exponent).q == 1 for _, power in parts):  # |r|, not sqrt(r**2)
            value = ONE
            for part, power in parts:
                value *= (-part if near.signs(part) == {-1} else part) ** int(power * exponent)
            return to_sympy(abs(constant)) ** to_sympy(exponent) * to_sympy(value)
    return radius(poly, near) ** to_sympy(exponent)


def _piecewise(pieces: Sequence[Piece], symbol: sp.Symbol, exponent: Scalar) -> sp.Expr:
    name, points = symbol.name, []
    runs: list[tuple[sp.Expr, sp.Expr]] = []
    for i, (cell, poly, jumps) in enumerate(pieces):
        if cell.is_point:
            cells = [piece.cell for piece in pieces[max(i - 1, 0) : i + 2]]
            if jumps or not any(touch(a, b) for a, b in pairwise(cells) if cell in (a, b)):
                at = sample(cell, name)
                points.append(
                    (_formula(poly, at, substitute(exponent, at)), sp.Eq(symbol, cell.low))
                )
            continue
        turns = []
        if poly is not None and poly.degree() <= 2:
            turns = [poly[0]] if poly.degree() == 1 else [poly[1], poly[1] ** 2 - 4 * poly[0]]
        for part in cut([cell], filter(None, turns), name):
            if not part.is_point:
                value = _formula(poly, sample(part, name), exponent)
                if runs and runs[-1][0] == value:
                    runs.pop()
                runs.append((value, part.high))
    if len(runs) == 2 and runs[0][1] == 0:
        (left, _), (right, end) = runs
        if sp.expand(right.xreplace({symbol: -symbol}) - left) == 0:
            runs = [(right.xreplace({symbol: sp.Abs(symbol)}), end)]
    *cases, (last, _) = points + [
        (value, sp.LessThan(symbol, end, evaluate=False)) for value, end in runs
    ]
    return sp.Piecewise(*cases, (last, True), evaluate=False) if cases else last


def ranking(profiles: Sequence[Profile], costs: Sequence[Scalar], side: int = 1) -> Leaders:
    """On each cell, those for which value^(1/cost) is least (side 1) or greatest (side −1).

    The profiles share a domain.
    """
    name, every = profiles[0].name, [profile.pieces for profile in profiles]
    ends = (end for pieces in every for piece in pieces for end in piece.cell)

    def on(cell: Cell) -> list[Piece]:
        place = next(cell.samples())
        return [next(p for p in pieces if p.cell.holds(place)) for pieces in every]

    found: Leaders = []
    for cell in split((piece.cell for piece in every[0]), ends):
        if cell.is_point:
            found.append((cell, frozenset()))
        else:
            found += leaders([piece.poly for piece in on(cell)], costs, side, cell, name)
    for i, (cell, _) in enumerate(found):
        if cell.is_point:
            pieces = on(cell)
            beside = [*(own for c, own in found[i - 1 : i] if touch(c, cell))]
            beside += [own for c, own in found[i + 1 : i + 2] if touch(cell, c)]
            best = frozenset().union(*beside)  # whoever leads beside a point leads at it
            polys, point = [piece.poly for piece in pieces], sample(cell, name)
            if not best or any(piece.jumps for piece in pieces):
                best = leaders_at(polys, costs, side, point)
            else:
                k, others = min(best), set(range(len(polys))) - best
                best |= {
                    j
                    for j in others
                    if not compare_at(polys[j], polys[k], point, costs[j] / costs[k])
                }
            found[i] = cell, best
    return found


def as_set(cells: Iterable[Cell]) -> sp.Set:
    """The union of cells that come in increasing order."""
    runs: list[list[Cell]] = []
    for cell in cells:
        if runs and touch(runs[-1][-1], cell):
            runs[-1].append(cell)
        else:
            runs.append([cell])
    parts = [
        first.set
        if first == last
        else sp.Interval(first.low, last.high, not first.is_point, not last.is_point)
        for first, last in ((run[0], run[-1]) for run in runs)
    ]
    return sp.Union(*parts)

"""What a set of inequalities implies about signs, and points that satisfy them.

Exact along one parameter. With several, signs are a sound superset, and a point that is returned
is always checked, but one may exist where none is found.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from math import lcm
from typing import Any, NamedTuple

import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.assumptions.branches import (
    branches,
    branching_terms,
    innermost_first,
    logarithm,
)
from exact_gibbs.algebra.assumptions.inequalities import (
    ANY,
    Positive,
    Range,
    consequences,
    signs_on_box,
)
from exact_gibbs.algebra.assumptions.sign_intervals import LINE, Cell, refine
from exact_gibbs.algebra.scalars.balls import bounds, sign_at
from exact_gibbs.algebra.scalars.conversion import Point, exact, parameters, substitute, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO, rational
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import (
    Ratio,
    Scalar,
    coefficients_in,
    factors,
    key,
    ratio,
    used_variables,
)
from exact_gibbs.errors import FormulaError, UndecidedError

_SEARCH_STEPS = 600
_MOST_BRANCHINGS = 8
_RANGES = {
    sp.sin: Range(-ONE, ONE, True, True),
    sp.cos: Range(-ONE, ONE, True, True),
    sp.Abs: Range(ZERO, None, True),
}


class Constraint(NamedTuple):
    """The sign of `value` is among `signs`."""

    value: Scalar
    signs: frozenset[int]


class Region:
    """The points at which all the constraints hold."""

    def __init__(self, constraints: Iterable[Constraint]) -> None:
        self.constraints = tuple(constraints)
        self._signs: dict[Any, frozenset[int]] = {}
        self._cells: dict[str, list[Cell]] = {}

    @cached_property
    def _coupled(self) -> list[Constraint]:
        return [c for c in self.constraints if len(parameters(c.value)) > 1]

    @cached_property
    def _polynomials(self) -> list[Positive]:
        """The constraints that are plain polynomial inequalities."""
        return [
            Positive(side * value, 0 not in signs)
            for value, signs in self.constraints
            for side in (1, -1)
            if -side not in signs and isinstance(value, Ratio) and value.denominator.is_one()
        ]

    def cells(self, name: str) -> list[Cell]:
        """Cells that cover the values which one parameter takes."""
        if name not in self._cells:
            known = list(self.constraints)
            if any(name in parameters(c.value) for c in self._coupled):
                implied = consequences(self._polynomials, name) or []
                known += [Constraint(v, SIGNS[">" if strict else ">="]) for v, strict in implied]
            self._cells[name] = _narrow(LINE, known, name)
        return self._cells[name]

    def is_empty(self) -> bool:
        """True only if the constraints are shown to be contradictory."""
        names = {name for value, _ in self.constraints for name in parameters(value)}
        others = Region(c for c in self.constraints if len(parameters(c.value)) == 1)
        return (
            any(not others.cells(name) for name in names)
            or any(not others.signs(value) & signs for value, signs in self.constraints)
            or (bool(self._coupled) and consequences(self._polynomials) is None)
        )

    def signs(self, value: Scalar) -> frozenset[int]:
        """The signs that a value may take where it is defined."""
        if not parameters(value):
            return ANY if (found := sign_at(value)) is None else frozenset({found})
        if (known := key(value)) not in self._signs:
            possible = ANY
            direct = (self._by_box, self._by_line, self._by_logarithm)
            for test in (*direct, self._by_factors, self._by_constraints, self._by_cases):
                if len(possible) > 1:
                    possible &= test(value)
            self._signs[known] = possible
        return self._signs[known]

    def _by_box(self, value: Ratio) -> frozenset[int]:
        box = {i: self._range(value, i) for i in used_variables(value)}
        top, bottom = (
            signs_on_box(poly, {i: box[i] for i in box if poly.degrees()[i] > 0})
            for poly in (value.numerator, value.denominator)
        )
        return frozenset(a * b for a in top for b in bottom if b)

    def _by_line(self, value: Ratio) -> frozenset[int]:
        name, *others = parameters(value)
        with suppress(UndecidedError):
            if not others:
                pieces = refine(self.cells(name), value, name)
                return frozenset(found for _, found in pieces if found is not None)
        return ANY

    def _by_logarithm(self, value: Ratio) -> frozenset[int]:
        if (exponent := logarithm(value)) is None:
            return ANY
        bottom = self.signs(ratio(value.field, value.denominator))
        return frozenset(a * b for a in self.signs(exponent) for b in bottom if b)

    def _by_factors(self, value: Ratio) -> frozenset[int]:
        constant, parts = factors(value)
        if len(parts) == 1 and parts[0][1] == 1:
            return ANY
        possible = self.signs(constant)
        for factor, power in parts:
            own = {s ** abs(power) for s in self.signs(factor) if s or power > 0}
            possible = frozenset(a * b for a in possible for b in own)
        return possible

    def _by_constraints(self, value: Ratio) -> frozenset[int]:
        possible = ANY
        for known, signs in self.constraints:
            if parameters(known) == parameters(value) and not parameters(multiple := value / known):
                possible &= {a * b for a in signs for b in self.signs(multiple)}
        if len(possible) > 1 and self._coupled and value.denominator.is_one():
            for side in (1, -1):
                for strict, excluded in ((True, {side}), (False, {side, 0})):
                    if consequences([*self._polynomials, Positive(side * value, strict)]) is None:
                        possible -= excluded
        return possible

    def has_cases(self, value: Scalar) -> bool:
        """Whether the value branches or an equation binds it, so it may be 0 but not in form."""
        return bool(branching_terms(value) or self._equations(value))

    def _equations(self, value: Scalar) -> list[Constraint]:
        names = parameters(value)
        return [c for c in self.constraints if c.signs == {0} and names & parameters(c.value)]

    def _cases(self, value: Scalar) -> Iterator[tuple["Region", Scalar]]:
        """Regions that cover this one, each with a simpler form of the value."""
        if terms := branching_terms(value):
            if len(terms) > _MOST_BRANCHINGS:
                raise UndecidedError(f"{to_sympy(value)!s:.200} has too many branches")
            for branch in branches(innermost_first(terms)[0]):
                taken = [(branch.taken(v), signs) for v, signs in self.constraints]
                if (region := _plain_region([*taken, *branch.conditions])) is not None:
                    yield region, branch.taken(value)
            return
        equation = self._equations(value)[0]
        others = [c for c in self.constraints if c is not equation]
        for point in Region(others).zeros(equation.value):
            fixed = [(substitute(v, point), signs) for v, signs in others]
            if (region := _plain_region(fixed)) is not None:
                yield region, substitute(value, point)

    def _by_cases(self, value: Ratio) -> frozenset[int]:
        with suppress(FormulaError, UndecidedError):
            if self.has_cases(value):
                return frozenset().union(*(own.signs(v) for own, v in self._cases(value)))
        return ANY

    def _range(self, value: Ratio, variable: int) -> Range:
        """An interval that holds one generator of the value's field."""
        home = value.field
        if not home.names[variable]:
            with suppress(UndecidedError):
                return Range(*bounds(home.plain_exprs[variable]), True, True)
            return Range()
        base, monomial, unit = home.generators[variable - 1]
        if base.is_Symbol and monomial == unit == 1:
            return _hull(self.cells(base.name))
        if base.is_positive and base.is_number:
            signs = self.signs(exact(monomial * sp.log(base)))
            low, high = (ZERO if -1 in signs else ONE), (None if 1 in signs else ONE)
            return Range(low, high, low == 1 and 0 in signs, high == 1 and 0 in signs)
        if monomial == unit == 1:
            return _RANGES.get(base.func, Range())
        signs = self.signs(exact(base))
        return Range() if -1 in signs else Range(ZERO, None, 0 in signs)

    def example(
        self, symbols: Mapping[str, sp.Symbol], extra: Sequence[Constraint] = ()
    ) -> Point | None:
        """Simple values that satisfy all constraints, `extra`, and what the symbols declare."""
        first = sorted({name for value, _ in extra for name in parameters(value)})
        pending = [*self.constraints, *extra]
        rest = {name for value, _ in pending for name in parameters(value)}.union(symbols)
        ordered = first + sorted(rest.difference(first))
        narrowed = Region(pending) if any(len(c.signs & {-1, 1}) < 2 for c in extra) else self
        search = narrowed._search(ordered, pending, {}, symbols)
        steps = islice(search, _SEARCH_STEPS + len(ordered))
        point = next((point for point in steps if point is not None), None)
        return None if point is None else dict(sorted(point.items()))

    def _search(
        self,
        names: list[str],
        pending: list[Constraint],
        point: Point,
        symbols: Mapping[str, sp.Symbol],
    ) -> Iterator[Point | None]:
        """Depth first, one parameter at a time. Yields None at each dead end."""
        if any(not parameters(v) and sign_at(v) not in signs for v, signs in pending):
            yield None
            return
        if not names:
            yield point
            return
        name, pending = names[0], [c for c in pending if parameters(c.value)]
        sided = [c for c in pending if c.signs != SIGNS["!="]]
        cells = _narrow(self.cells(name), sided, name) if point else self.cells(name)
        if not cells:
            yield None
        cells = sorted(cells, key=lambda cell: (cell.is_point, not cell.holds(sp.S.Half)))
        symbol = symbols.get(name, sp.Symbol(name))
        for sample in chain.from_iterable(cell.samples(bool(symbol.is_integer)) for cell in cells):
            if not admits(symbol, sample):
                yield None
                continue
            try:
                fixed = [Constraint(substitute(v, {name: sample}), s) for v, s in pending]
            except FormulaError:
                yield None
                continue
            yield from self._search(names[1:], fixed, {**point, name: sample}, symbols)

    def zeros(self, value: Scalar) -> list[Point]:
        """Substitutions that together cover every zero and pole of a value in the region.

        One may express a parameter by others. Raises `UndecidedError` if none can be found.
        """
        if not parameters(value):
            return []
        assert isinstance(value, Ratio)
        found: list[Point] = []
        for poly in (value.numerator, value.denominator):
            if 0 in self.signs(part := ratio(value.field, poly)):
                for factor, _ in factors(part)[1]:
                    if 0 in self.signs(factor):
                        found += self._factor_zeros(factor)
        return found

    def _factor_zeros(self, factor: Ratio) -> list[Point]:
        if branching_terms(factor):
            with suppress(FormulaError):
                cases = list(self._cases(factor))
                if all(value for _, value in cases):
                    return [point for region, value in cases for point in region.zeros(value)]
            raise UndecidedError(f"cannot list the values at which {to_sympy(factor)} is zero")
        home, used, names = factor.field, used_variables(factor), parameters(factor)
        if len(used) + len(names) > 2 and (exponent := logarithm(factor)):
            return self.zeros(exponent)
        if len(names) == 1:
            (name,) = names
            pieces = refine(self.cells(name), factor, name)
            return [{name: cell.low} for cell, found in pieces if found == 0]
        for i in used:
            alone = sum(bool(home.names[j] & home.names[i]) for j in used) == 1
            if home.plain_exprs[i].is_Symbol and alone and factor.numerator.degrees()[i] == 1:
                constant, slope = coefficients_in(factor, i)
                if 0 not in self.signs(slope) or 0 not in self.signs(constant):
                    return [{home.plain_exprs[i].name: to_sympy(-constant / slope)}]
        raise UndecidedError(f"cannot find where {to_sympy(factor)} is zero")


def _plain_region(constraints: Iterable[tuple[Scalar, frozenset[int]]]) -> Region | None:
    """The region of those constraints that do not branch; None if it is shown to be empty."""
    kept = []
    for value, signs in constraints:
        if parameters(value):
            kept += [Constraint(value, signs)] * (not branching_terms(value))
        elif sign_at(value) not in (None, *signs):
            return None
    return None if (region := Region(kept)).is_empty() else region


def admits(symbol: sp.Symbol, value: sp.Expr) -> bool:
    """False if the value breaks what the symbol declares, such as being an integer."""
    if symbol.is_integer and _is_never_whole(value):
        return False
    return sp.check_assumptions(value, symbol) is not False


def _is_never_whole(value: sp.Expr) -> bool:
    """Whether a number, or a polynomial in integers such as b/2 + 1/4, is shown to be no integer.

    If L is a common denominator of the coefficients of its varying terms, their sum is a multiple
    of 1/L. So the whole can be an integer only if the constant term is such a multiple too.
    """
    unknowns = value.free_symbols
    if not unknowns:  # SymPy does not know that log(3)/log(2) is none
        with suppress(UndecidedError):
            low, high = bounds(value)
            return bool(low.ceil() > high)
        return False
    if not (all(x.is_integer for x in unknowns) and value.is_polynomial()):
        return False
    terms = sp.Poly(value, *unknowns).as_dict()
    if not all(coefficient.is_Rational for coefficient in terms.values()):
        return False
    constant = terms.pop((0,) * len(unknowns), sp.S.Zero)
    return not (constant * lcm(*(coefficient.q for coefficient in terms.values()))).is_Integer


def _narrow(cells: Iterable[Cell], constraints: Iterable[Constraint], name: str) -> list[Cell]:
    """The cells that are left by those constraints on one parameter which can be solved."""
    cells = list(cells)
    for value, signs in constraints:
        if parameters(value) == {name}:
            with suppress(UndecidedError):
                cells = [cell for cell, found in refine(cells, value, name) if found in signs]
    return cells


def _hull(cells: list[Cell]) -> Range:
    if not cells:
        return Range()

    def end(cell: Cell, side: int) -> tuple[fmpq | None, bool]:
        place = cell[side]
        if place.is_infinite:
            return None, False
        return (
            (rational(place), cell.is_point) if place.is_Rational else (bounds(place)[side], True)
        )

    (low, low_closed), (high, high_closed) = end(cells[0], 0), end(cells[-1], 1)
    return Range(low, high, low_closed, high_closed)

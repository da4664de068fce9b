"""Functions of the state (weights and observables), in every form that users give them."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.parser import (
    Holds,
    Label,
    apply,
    read_expression,
    same_label,
)
from exact_gibbs.algebra.scalars.vectors import Array, Table, distinct, objects
from exact_gibbs.errors import ExactGibbsError, FormulaError, ModelError, suggestion
from exact_gibbs.targets.space import Space, States, as_expr


def is_formula(function: object) -> bool:
    """Whether a function is given as text, a SymPy expression or a constant."""
    if isinstance(function, str | sp.Basic | sp.MatrixBase):
        return not isinstance(function, sp.MatrixBase | sp.Lambda | sp.Tuple)
    return not (callable(function) or isinstance(function, Iterable))


def read_formula(space: Space, formula: object) -> tuple[sp.Expr, fmpq]:
    """A formula and its rounding, with each label that it compares checked against the space."""
    if isinstance(formula, str) and formula in space.positions:
        return sp.Symbol(formula), ZERO
    expr, rounding = read_expression(formula)
    if expr.has(sp.Sum, sp.Product) and (expr := expr.doit()).has(sp.Sum, sp.Product):
        raise FormulaError(f"{expr!s:.80} has a sum or product with no closed form; write it out")
    for test in expr.atoms(Holds):
        for side, other in (test.args[1:], test.args[:0:-1]):
            if scope(space, side) and side.is_Symbol and (other.is_number or type(other) is Label):
                values = [as_expr(value) for value in space.values[space.variable(side.name)]]
                labelled = any(isinstance(value, Label) for value in (other, *values))
                if labelled and not any(same_label(value, other) for value in values):
                    raise ModelError(
                        f"{str(other)!r} is not a value of {side}; {suggestion(other, values)}"
                    )
    return expr, rounding


def names_in(expr: sp.Expr) -> set[str]:
    """The names of variables and parameters in a formula."""
    return {symbol.name for symbol in expr.free_symbols if not isinstance(symbol, Label)}


def scope(space: Space, expr: sp.Expr) -> tuple[int, ...]:
    """The variables in a formula."""
    return tuple(sorted(space.positions[name] for name in names_in(expr) & space.positions.keys()))


def summands(space: Space, expr: sp.Expr) -> list[sp.Expr]:
    """The terms of a sum, with factors that hold no variable distributed over it."""
    if expr.is_Add:
        return [term for argument in expr.args for term in summands(space, argument)]
    if expr.is_Mul:
        moving = [argument for argument in expr.args if scope(space, argument)]
        if len(moving) == 1:
            rest = sp.Mul(*(argument for argument in expr.args if argument is not moving[0]))
            return [rest * term for term in summands(space, moving[0])]
    return [expr]


def tabulate(function: Any, states: States, what: str) -> tuple[Table, fmpq]:
    """The values of a function at some states, and their rounding. `what` names it in errors."""
    space = states.space

    def describe(i: int) -> str:
        return f"{what} at {space.show(states[i])}" if space.names else what

    if is_formula(function):
        expr, rounding = read_formula(space, function)
        exprs, which = _evaluate(expr, states, describe)
        table, _ = Table.read(exprs, lambda i: describe(int(np.argmax(which == i))))
        return table.take(which), rounding
    if isinstance(function, Mapping):
        cells, table, rounding = read_mapping(function, space, what)
        return Table(
            [*table.values, ZERO],
            np.append(table.which, len(table.values))[cells.find(states.codes)],
        ), rounding
    if callable(function):
        return Table.read([call(function, s, what, space.show) for s in states.tuples()], describe)
    entries = _flatten(function, space, what)
    if len(entries) == space.size:
        entries = entries[states.codes]
    elif len(entries) != len(states):
        raise ModelError(
            f"{what} lists {len(entries):,} values for {space.size:,} states; give one for each "
            "state, last variable fastest"
        )
    return Table.read(entries, describe)


def pinned(function: Any, space: Space, states: Callable[[], States], what: str) -> Any:
    """The function as it is now, whatever happens later to the user's object or to the `states`."""
    if is_formula(function):
        return function
    if isinstance(function, Mapping):
        return dict(function)
    if callable(function):
        return cache(function)
    entries = _flatten(function, space, what).copy()
    if len(entries) == space.size or len(entries) != len(listed := states()):
        return entries
    return dict(zip(listed.tuples(), entries))


def _flatten(entries: Any, space: Space, what: str) -> Array:
    if isinstance(entries, set | frozenset):
        raise ModelError(f"{what} is a set, which has no order; give a list or a dict by state")
    if isinstance(entries, sp.MatrixBase):
        entries = list(entries) if 1 in entries.shape else entries.tolist()
    if not hasattr(entries, "dtype"):
        listed = list(entries)
        nested = any(isinstance(entry, list | tuple | np.ndarray) for entry in listed[:1])
        if nested and (len(listed),) == space.sizes[:1]:
            rest = space.sub(range(1, len(space.names)))
            rows: list[Any] = [
                _flatten(row, rest, what) if isinstance(row, Iterable) else [] for row in listed
            ]
            if all(len(row) == rest.size for row in rows):
                return objects(entry for row in rows for entry in row)
        if nested:
            raise ModelError(f"{what} is nested, so it must have the shape {space.sizes}")
        return objects(listed)
    array = np.asarray(entries)
    if array.ndim > 1 and array.shape != space.sizes:
        raise ModelError(f"{what} has the shape {array.shape}; it must be flat or {space.sizes}")
    return array.ravel()


def read_mapping(mapping: Mapping[Any, Any], space: Space, what: str) -> tuple[States, Table, fmpq]:
    """The states of a dict, its values and their rounding."""
    cells = space.listed([space.code(state) for state in mapping])
    codes, place = distinct(cells.codes)
    if len(codes) < len(cells):
        twice = space.state(codes[np.argmax(np.bincount(place))])
        raise ModelError(f"{what} lists the state {space.show(twice)} twice; keep one")
    return cells, *Table.read(mapping.values(), lambda i: f"{what} at {space.show(cells[i])}")


def call(function: Callable[[Any], Any], state: Any, what: str, show: Callable[[Any], str]) -> Any:
    """Call the user's function, and say where it failed if it does."""
    try:
        return function(state)
    except ExactGibbsError:
        raise
    except Exception as error:
        hint = "; it gets the state as its one argument" if "argument" in str(error) else ""
        if "tuple indices" in str(error):
            hint = "; it gets a tuple of values in variable order"
        raise ModelError(f"{what} raised {error!r} at {show(state)}{hint}") from error


def _evaluate(
    expr: sp.Basic, states: States, describe: Callable[[int], str]
) -> tuple[list[sp.Basic], Array]:
    """Distinct values and each state's place among them. SymPy sees each distinct case once."""
    space = states.space
    if not scope(space, expr):
        return [expr], np.zeros(len(states), dtype=np.intp)
    if expr.is_Symbol:
        variable = space.positions[expr.name]
        ranks, which = distinct(states.column(variable).astype(np.intp))
        return [as_expr(space.values[variable][rank]) for rank in ranks], which
    if not (expr.is_Add or expr.is_Mul):
        groups = [list(expr.args)]
    else:
        groups = [[argument] for argument in expr.args]
    values: list[Any] = []
    which = np.zeros(len(states), dtype=np.intp)
    for group in groups:
        cases: list[tuple[Any, ...]] = [(value,) for value in values] or [()]
        for argument in group:
            own, place = _evaluate(argument, states, describe)
            pairs, which = distinct(which * len(own) + place)
            cases = [(*cases[pair // len(own)], own[pair % len(own)]) for pair in pairs.tolist()]
        places: dict[sp.Basic, int] = {}
        merged = []
        for i, case in enumerate(cases):
            try:
                merged.append(places.setdefault(apply(expr.func, *case), len(places)))
            except (TypeError, ValueError, ArithmeticError) as error:
                raise FormulaError(f"{describe(int(np.argmax(which == i)))}: {error}") from None
        values, which = list(places), np.array(merged, dtype=np.intp)[which]
    return values, which

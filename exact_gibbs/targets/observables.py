"""Observables: functions of the state whose expectation is asked for."""

from typing import Any, NamedTuple

import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.conversion import Point, substitute
from exact_gibbs.algebra.scalars.vectors import Table, Vector
from exact_gibbs.errors import ModelError, suggestion
from exact_gibbs.targets.functions import is_formula, names_in, read_formula, scope, tabulate
from exact_gibbs.targets.space import Space, States


class Fixed(NamedTuple):
    """An observable with values put in for parameters."""

    observable: Any
    point: Point


def read_observable(observable: Any, space: Space, domain: Domain) -> Any:
    """The observable, as an expression if it is a formula. A name in text must be known."""
    point: dict[str, sp.Expr] = {}
    inner = observable
    while isinstance(inner, Fixed):
        point = {**point, **{name: _put(value, point) for name, value in inner.point.items()}}
        inner = inner.observable
    if inner is None:
        raise ModelError(f"give an observable, such as {space.names[0]!r}")
    if not is_formula(inner):
        return Fixed(inner, point) if point else inner
    expr, _ = read_formula(space, inner)
    unknown = names_in(expr) - space.positions.keys() - domain.symbols.keys() - point.keys()
    if unknown and (isinstance(inner, str) or not scope(space, expr)):
        name = min(unknown)
        is_label = any(name in values for values in space.values)
        hint = suggestion(name, [*space.names, *domain.symbols])
        raise ModelError(
            f"the observable uses {name!r}, which is no variable or parameter; "
            + (f"write a label in quotes, as in x == {name!r}" if is_label else hint)
        )
    return _put(expr, point)


def _put(expr: sp.Expr, point: Point) -> sp.Expr:
    named = (s for s in expr.free_symbols if type(s) is sp.Symbol and s.name in point)
    return expr.xreplace({symbol: point[symbol.name] for symbol in named})


def observed(observable: Any, states: States, domain: Domain) -> Table:
    """The values of an observable at some states."""
    function = read_observable(observable, states.space, domain)
    if isinstance(function, Fixed):
        table = tabulate(function.observable, states, "the observable")[0]
        return table.map(lambda value: substitute(value, function.point))
    return tabulate(function, states, "the observable")[0]


def observe(observable: Any, states: States, domain: Domain) -> Vector:
    """The same over a common denominator."""
    return observed(observable, states, domain).vector()

"""Observables: functions of the state whose expectation is asked for.

They take the same forms as weights. But a new name in a weight is a parameter, and in an observable
it is most likely a slip, so it is refused.
"""

from typing import Any, NamedTuple

import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.conversion import Point, substitute
from exact_gibbs.algebra.scalars.vectors import Table, Vector
from exact_gibbs.errors import ModelError, suggestion
from exact_gibbs.targets.functions import (
    is_formula,
    names_in,
    read_formula,
    replace_names,
    scope,
    tabulate,
)
from exact_gibbs.targets.space import Space, States


class Fixed(NamedTuple):
    """An observable, and values to put in for its parameters once it has been evaluated."""

    observable: Any
    point: Point


def read_observable(observable: Any, space: Space, domain: Domain) -> Any:
    """A formula as a checked expression; any other observable as it is, in at most one `Fixed`."""
    point: dict[str, sp.Expr] = {}
    while isinstance(observable, Fixed):
        # The inner substitution is made first, so the outer ones apply to its values.
        point |= {name: replace_names(value, point) for name, value in observable.point.items()}
        observable = observable.observable
    if observable is None:
        raise ModelError(f"give an observable, such as {space.names[0]!r}")
    if not is_formula(observable):
        return Fixed(observable, point) if point else observable
    expr, _ = read_formula(space, observable)
    unknown = names_in(expr) - space.positions.keys() - domain.symbols.keys() - point.keys()
    # A SymPy expression in the variables may hold symbols of the user's own, as coefficients.
    if unknown and (isinstance(observable, str) or not scope(space, expr)):
        name = min(unknown)
        if any(name in values for values in space.values):
            mend = f"write a label in quotes, as in x == {name!r}"
        else:
            mend = suggestion(name, [*space.names, *domain.symbols])
        raise ModelError(f"the observable uses {name!r}, which is no variable or parameter; {mend}")
    return replace_names(expr, point)


def observed(observable: Any, states: States, domain: Domain) -> Table:
    """The values of an observable at some states."""
    function = read_observable(observable, states.space, domain)
    if isinstance(function, Fixed):
        table, _ = tabulate(function.observable, states, "the observable")
        return table.map(lambda value: substitute(value, function.point))
    return tabulate(function, states, "the observable")[0]


def observe(observable: Any, states: States, domain: Domain) -> Vector:
    """The values of an observable at some states, over a common denominator."""
    return observed(observable, states, domain).vector()

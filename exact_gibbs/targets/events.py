"""Events: sets of states, in every form that users give them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.parser import Holds, Label
from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.errors import ModelError
from exact_gibbs.targets.observables import Fixed, observed
from exact_gibbs.targets.space import Space, States, as_expr
from exact_gibbs.text.digits import abridged


def read_event(event: Any, space: Space) -> Any:
    """The indicator of an event, as an observable.

    An event is a condition such as "x == y", a function of the state, a dict of some variables'
    values, one state, or a list or set of states.
    """
    if event is None:
        raise ModelError('give an event: a state, a list of states, or a condition like "x == 1"')
    if isinstance(event, Mapping):
        return sp.Mul(*(_has_value(space, name, value) for name, value in event.items()))
    if _is_condition(event, space):
        return event
    is_list = isinstance(event, Iterable) and not isinstance(event, str | tuple)
    states = list(event) if is_list else [event]
    if is_list and len(space.names) != 1 and states and all(map(np.isscalar, states)):
        states = [event]  # the values of one state, as a list
    return {space.state(space.code(state)): 1 for state in states}


def _has_value(space: Space, name: object, value: object) -> sp.Expr:
    """The formula `name == value`, with the value spelled as the space spells it."""
    variable = space.variable(name)
    value = space.values[variable][space.rank(variable, value)]
    return Holds(Label("=="), sp.Symbol(space.names[variable]), as_expr(value))


def _is_condition(event: object, space: Space) -> bool:
    """Whether an event is a formula or a function. Text that labels a whole state is neither."""
    if isinstance(event, str):
        return len(space.names) != 1 or event not in space.values[0]
    if isinstance(event, sp.Basic):
        return not event.is_number
    return isinstance(event, Fixed) or callable(event)


def holds_at(indicator: Any, states: States, domain: Domain) -> Array:
    """Which of the states lie in an event that `read_event` has read.

    Each value that the indicator takes there must be 0 or 1.
    """
    table = observed(indicator, states, domain)
    for place in np.unique(table.which).tolist():
        if table.values[place] not in (0, 1):
            raise ModelError(
                "an event is true or false, "
                f"but this is {abridged(to_sympy(table.values[place]))} at "
                f'{states.space.show(states[table.first(place)])}; compare, as in "x == 1"'
            )
    return table.nonzero

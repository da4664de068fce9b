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


def read_event(event: Any, space: Space) -> Any:
    """An observable that is 1 on the event.

    An event is a condition such as "x == y", a function of the state, a dict of some variables'
    values, one state, or a list or set of states.
    """
    single = len(space.names) == 1
    if event is None:
        raise ModelError('give an event: a state, a list of states, or a condition like "x == 1"')
    if isinstance(event, Mapping):
        places = ((space.variable(name), value) for name, value in event.items())
        values = {space.names[i]: space.values[i][space.rank(i, value)] for i, value in places}
        return sp.Mul(*(Holds(Label("=="), sp.Symbol(n), as_expr(v)) for n, v in values.items()))
    if isinstance(event, sp.Basic):
        is_condition = not event.is_number
    else:
        is_condition = isinstance(event, str | Fixed) or callable(event)
    if is_condition and not (single and isinstance(event, str) and event in space.values[0]):
        return event
    several = isinstance(event, Iterable) and not isinstance(event, str | tuple)
    states = list(event) if several else [event]
    if several and not single and states and all(map(np.isscalar, states)):  # one, as a list
        states = [event]
    return {space.state(space.code(state)): 1 for state in states}


def holds_at(indicator: Any, states: States, domain: Domain) -> Array:
    """Which of the states lie in an event that `read_event` has read."""
    table = observed(indicator, states, domain)
    for place in np.unique(table.which).tolist():
        if table.values[place] not in (0, 1):
            raise ModelError(
                f"an event is true or false, but this is {to_sympy(table.values[place])} at "
                f'{states.space.show(states[table.first(place)])}; compare, as in "x == 1"'
            )
    return table.nonzero

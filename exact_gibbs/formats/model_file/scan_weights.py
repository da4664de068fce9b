"""The scan weights of a model file: by name, by state, and after evidence."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import sympy as sp

from exact_gibbs.algebra.scalars.conversion import Scalar, read
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.parser import put
from exact_gibbs.errors import FileError, KernelError, suggestion
from exact_gibbs.kernels.supplied import distribution
from exact_gibbs.targets.functions import scope
from exact_gibbs.targets.space import Space, State, as_expr


def in_order(given: Any, updates: Sequence[Any]) -> list[Any] | None:
    """One weight for each update, from a list or a table by name. Those left out are 0."""
    if isinstance(given, dict):
        names = [", ".join(own) if isinstance(own, list) else str(own) for own in updates]
        if len(set(names)) < len(names) or any(isinstance(own, dict) for own in updates):
            raise FileError("updates that repeat or have no name need their weights as a list")
        if unknown := given.keys() - set(names):
            raise FileError(f"{min(unknown)!r} is not an update; {suggestion(min(unknown), names)}")
        return [given.get(name, 0) for name in names]
    if given is not None and len(given) != len(updates):
        raise FileError(f"there are {len(given)} for {len(updates)} updates; give one each")
    return None if given is None else list(given)


def of_state(space: Space, weights: Sequence[Any]) -> Callable[[State], list[Any]]:
    """Formulas in the variables as a function of the state."""
    scopes = [scope(space, own) if isinstance(own, sp.Expr) else () for own in weights]

    @cache
    def weight(j: int, *values: Any) -> Any:
        names = (space.names[i] for i in scopes[j])
        return put(weights[j], dict(zip(names, map(as_expr, values)))) if values else weights[j]

    return lambda state: [weight(j, *(state[i] for i in own)) for j, own in enumerate(scopes)]


def of_the_rest(weights: Sequence[Any], parts: Sequence[object]) -> list[Scalar]:
    """The weights of the parts that are not None, given that one of them is chosen."""
    values, roundings = zip(*map(read, weights))
    shares = distribution(values, max(roundings), "the scan weights")
    kept = [share for share, part in zip(shares, parts) if part]
    if not (total := sum(kept, ZERO)):
        raise KernelError("only updates of observed variables have weight; give some to the others")
    return [share / total for share in kept]

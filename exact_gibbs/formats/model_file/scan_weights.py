"""The scan weights of a model file: by name, by state, and after evidence."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress
from typing import Any

import sympy as sp

from exact_gibbs.algebra.scalars.conversion import read
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.parser import put
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.errors import FileError, KernelError, suggestion
from exact_gibbs.kernels.row_sums import distribution
from exact_gibbs.targets.functions import scope
from exact_gibbs.targets.space import Space, State, as_expr


def in_order(written: Any, updates: Sequence[Any]) -> list[Any] | None:
    """One weight for each update, from a list or a table by name. Those left out are 0.

    None, which asks for equal weights, stays None.
    """
    if isinstance(written, dict):
        names = [", ".join(item) if isinstance(item, list) else str(item) for item in updates]
        if len(set(names)) < len(names) or any(isinstance(update, dict) for update in updates):
            raise FileError("updates that repeat or have no name need their weights as a list")
        if unknown := written.keys() - set(names):
            raise FileError(f"{min(unknown)!r} is not an update; {suggestion(min(unknown), names)}")
        return [written.get(name, 0) for name in names]
    if written is not None and len(written) != len(updates):
        raise FileError(f"there are {len(written)} for {len(updates)} updates; give one each")
    return None if written is None else list(written)


def of_state(space: Space, weights: Sequence[Any]) -> Callable[[State], list[Any]]:
    """Weights that are formulas in the variables, as a function of the state.

    Each is evaluated once for each value of the variables that it mentions.
    """
    scopes = [scope(space, weight) if isinstance(weight, sp.Expr) else () for weight in weights]

    @cache
    def evaluated(j: int, *values: Any) -> Any:
        """Weight j, where the variables that it mentions have these values."""
        names = (space.names[i] for i in scopes[j])
        return put(weights[j], dict(zip(names, map(as_expr, values)))) if values else weights[j]

    return lambda state: [evaluated(j, *(state[i] for i in scopes[j])) for j in range(len(weights))]


def of_the_rest(weights: Sequence[Any], parts: Sequence[object]) -> list[Scalar]:
    """The weights of the parts that are not None, conditional on one of those being chosen.

    All the weights are first checked to sum to 1, since rescaling would hide it if they did not.
    """
    values, roundings = zip(*map(read, weights))
    kept = list(compress(distribution(values, max(roundings), "the scan weights"), parts))
    if not (total := sum(kept, ZERO)):
        raise KernelError("only updates of observed variables have weight; give some to the others")
    return [weight / total for weight in kept]

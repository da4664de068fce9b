"""The stand-in for a state, which notes the cells that a step reads or writes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from exact_gibbs.sampler.calling.caller import Caller
from exact_gibbs.sampler.run import give_up
from exact_gibbs.sampler.sharing.indexing import FORM, subscripts_in_a_row

_NUMBERS = {int, float, bool}


class _Watched:
    """Passes each subscript on to `held`: a state, a copy of it, or a row of either.

    `variables` has the shape of `held`, and says which variable each cell holds. `subscripts` is
    how many the step is known to apply in a row.
    """

    def __init__(
        self, held: Any, variables: Any, subscripts: int, touch: Callable[[int], None]
    ) -> None:
        self.held, self.variables, self.subscripts, self.touch = held, variables, subscripts, touch

    def __len__(self) -> int:
        return len(self.held)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.held, name) if name in FORM else give_up(f"`{name}` is not watched")

    def copy(self) -> "_Watched":
        return _Watched(self.held.copy(), self.variables, self.subscripts, self.touch)

    def __getitem__(self, index: Any) -> Any:
        item = self.held[_plain(index)]  # first, so that an error is the real one
        variables = self._variables_at(index)
        is_row = variables.ndim and (type(item) is list or np.may_share_memory(item, self.held))
        if not is_row:
            self._touch_all(variables)
            return item
        if self.subscripts < 2:
            give_up("a row could be used unwatched")
        return _Watched(item, variables, self.subscripts - 1, self.touch)

    def __setitem__(self, index: Any, value: Any) -> None:
        variables = self._variables_at(_plain(index))
        if variables.ndim and type(self.held) is list:
            give_up("a row could come to be in two places")
        self._touch_all(variables)
        self.held[index] = value

    def _touch_all(self, variables: Any) -> None:
        for variable in variables.ravel().tolist():
            self.touch(variable)

    def _variables_at(self, index: Any) -> Any:
        try:
            return self.variables[index]
        except (IndexError, ValueError, OverflowError):
            give_up("an index names no cell")


def _plain(index: Any) -> Any:
    """Give up unless an index is made of integers and arrays, and so can be used a second time."""
    if type(index) in (tuple, list):
        for part in index:
            _plain(part)
    elif type(index) not in (int, np.ndarray) and not isinstance(index, np.integer):
        give_up("an index is a slice, or may run code")
    return index


@dataclass(frozen=True, kw_only=True)
class WatchingCaller(Caller):
    """Gives the step the stand-in. It gives up unless the new state is behind a stand-in too.

    In any other result, the cells that were not touched need not be those of the start.
    """

    variables: Any
    subscripts: int
    touch: Callable[[int], None]
    """Gets the variable of each cell, before that is read or written."""

    def invoke(self, given: Any, rng: Any, parameters: Mapping[str, Any]) -> Any:
        stand_in = _Watched(given, self.variables, self.subscripts, self.touch)
        result = super().invoke(stand_in, rng, parameters)
        if type(result) is _Watched:
            return result.held
        if not self.leaves_argument(result):
            give_up("the new state is not the argument or a copy of it")
        return result


def watching(caller: Caller, touch: Callable[[int], None]) -> WatchingCaller | None:
    """A caller like this one that reports each cell; None if some could go unnoticed."""
    if caller.encode or caller.decode or caller.session or not (shape := _shape_of_states(caller)):
        return None
    position, functions = int(caller.place == 0), list(caller.graph().functions)
    if not (subscripts := subscripts_in_a_row(caller.step, position, functions)):
        return None
    variables = np.arange(len(caller.space.names)).reshape(shape)
    fields = caller.__getstate__()
    return WatchingCaller(**fields, variables=variables, subscripts=subscripts, touch=touch)


def _shape_of_states(caller: Caller) -> tuple[int, ...]:
    """Empty unless a state is an array of numbers, or a list or a table of one type of number.

    With several types, that of a list would depend on the cells which a path leaves alone.
    """
    example = caller.fresh(caller.space.state(0))
    if type(example) is np.ndarray:
        return example.shape if example.dtype.kind in "biuf" else ()
    if type(example) is not list or len({*map(type, chain(*caller.space.values))}) > 1:
        return ()
    is_table = all(type(row) is list and len(row) == len(example[0]) for row in example)
    cells = chain(*example) if is_table else example
    if not all(type(cell) in _NUMBERS or isinstance(cell, np.number) for cell in cells):
        return ()
    return (len(example), len(example[0])) if is_table else (len(example),)

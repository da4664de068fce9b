"""Finite product spaces, and lists of their states as integer codes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from math import prod
from operator import getitem, mul
from typing import Any, TypeAlias

import numpy as np
import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.scalars.parser import label, read_expression
from exact_gibbs.algebra.scalars.vectors import Array, objects
from exact_gibbs.errors import FormulaError, ModelError, TooLargeError, suggestion

State: TypeAlias = Any
"""A tuple of values in variable order; for a bare matrix, the value of its one variable."""


@dataclass(frozen=True)
class Space:
    """Named variables and their values. A state's code is its rank, last variable fastest."""

    names: tuple[str, ...]
    values: tuple[tuple[Any, ...], ...]
    bare: bool = field(default=False, compare=False)

    @staticmethod
    def of(variables: Mapping[Any, Iterable[Any]]) -> "Space":
        if not isinstance(variables, Mapping):
            raise ModelError('variables must map names to values, as in {"x": [1, -1]}')
        names = tuple(map(str, variables))
        if len(set(names)) < len(names):
            raise ModelError("two variables have the same name; rename one")
        return Space(names, tuple(map(_read_values, names, variables.values())))

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.values))

    @cached_property
    def size(self) -> int:
        return prod(self.sizes)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        return tuple(accumulate(reversed(self.sizes), mul, initial=1))[-2::-1]

    @cached_property
    def dtype(self) -> Any:
        return np.int64 if self.size < 2**62 else object

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    @cached_property
    def _ranks(self) -> list[dict[Any, int]]:
        return [{value: i for i, value in enumerate(values)} for values in self.values]

    def variable(self, name: object) -> int:
        if str(name) not in self.positions:
            raise ModelError(f"{str(name)!r} is not a variable; {suggestion(name, self.names)}")
        return self.positions[str(name)]

    def variables(self, names: Any) -> tuple[int, ...]:
        """The positions of one name, or of several different ones."""
        names = (
            [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
        )
        found = tuple(map(self.variable, names))
        if len(set(found)) < len(found):
            raise ModelError(f"a variable is named twice in {names}; name each once")
        return found

    def sub(self, variables: Sequence[int]) -> "Space":
        names, values = self.names, self.values
        return Space(tuple(names[i] for i in variables), tuple(values[i] for i in variables))

    def rank(self, variable: int, value: object) -> int:
        """The position of a value. Text stands for the value that it spells, and the reverse."""
        try:
            return self._ranks[variable][value]
        except (KeyError, TypeError):
            values = self.values[variable]
        for spelling in (str, as_expr):
            matches = [i for i, known in enumerate(values) if spelling(known) == spelling(value)]
            if len(matches) == 1:
                return matches[0]
        raise ModelError(
            f"{value!r} is not a value of {self.names[variable]}; {suggestion(value, values)}"
        )

    def ranks(self, state: object) -> tuple[int, ...]:
        """The positions of a state's values, from a tuple or a mapping by name."""
        if isinstance(state, Mapping):
            by_place = {self.variable(name): value for name, value in state.items()}
            if missing := [name for i, name in enumerate(self.names) if i not in by_place]:
                raise ModelError(f"the state gives no value for {', '.join(missing[:8])}")
            values = [by_place[i] for i in range(len(self.names))]
        elif isinstance(state, tuple | list | np.ndarray):
            is_value = len(self.names) == 1 and isinstance(state, tuple) and state in self._ranks[0]
            values = [state] if is_value else list(state)
        else:
            values = [state]
        if len(values) != len(self.names):
            raise ModelError(
                f"the state {state!r:.80} has {len(values)} values; give one for each of the "
                f"{len(self.names)} variables ({', '.join(self.names[:8])})"
            )
        return tuple(map(self.rank, range(len(values)), values))

    def pack(self, ranks: Iterable[int]) -> int:
        return sum(map(mul, ranks, self.strides))

    def code(self, state: object) -> int:
        if type(state) is tuple and len(state) == len(self.names) > 1:
            try:
                return self.pack(map(getitem, self._ranks, state))
            except (KeyError, TypeError):
                pass  # another spelling of a value, or an error
        return self.pack(self.ranks(state))

    def state(self, code: int) -> State:
        return self.listed([code]).tuples()[0]

    def show(self, state: State) -> str:
        """A state as text, such as `x=1, y=-1`."""
        if self.bare:
            return str(state)
        return ", ".join(f"{name}={value}" for name, value in zip(self.names, state))

    def listed(self, codes: Any) -> "States":
        return States(self, np.asarray(codes, dtype=self.dtype))

    def everything(self) -> "States":
        check_states(self.size)
        return States(self, np.arange(self.size))


def check_states(count: int) -> None:
    if count > limits.STATES:
        raise TooLargeError(
            f"this needs a list of more than {limits.STATES:,} states; use a smaller model, fix "
            "variables with evidence, or give the weight as factors of few variables each"
        )


def _read_values(name: str, values: Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise ModelError(f"the values of {name} must be a list such as [0, 1], not {values!r:.60}")
    if isinstance(values, range):
        check_states((values.stop - values.start) // values.step)
    read = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
    try:
        different = len(set(read))
    except TypeError:
        raise ModelError(f"the values of {name} must be numbers or labels") from None
    if not read or different < len(read):
        raise ModelError(
            f"{name} needs at least one value, and each only once; it has {read!r:.80}"
        )
    return read


def as_expr(value: object) -> sp.Expr:
    """What a variable's value is in a formula: a number, or a label."""
    if not isinstance(value, str):
        with suppress(FormulaError):
            return read_expression(value)[0]
    return label(str(value))


class States:
    """An ordered list of different states of a space."""

    def __init__(self, space: Space, codes: Array) -> None:
        self.space, self.codes = space, codes
        self._columns: dict[int, Array] = {}

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: int) -> State:
        return self.space.state(self.codes[index])

    def take(self, chosen: Array) -> "States":
        return States(self.space, self.codes[chosen])

    def column(self, variable: int) -> Array:
        """The rank of one variable's value in each state."""
        if variable not in self._columns:
            size = self.space.sizes[variable]
            ranks = self.codes // self.space.strides[variable] % size
            self._columns[variable] = ranks.astype(np.uint8 if size < 256 else np.int32)
        return self._columns[variable]

    def project(self, variables: Sequence[int]) -> Array:
        """The codes of the states in the space of some of the variables."""
        if tuple(variables) == tuple(range(len(self.space.names))):
            return self.codes
        sizes = [self.space.sizes[i] for i in variables]
        codes = np.zeros(len(self), dtype=np.int64 if prod(sizes) < 2**62 else object)
        for variable, size in zip(variables, sizes):
            codes *= size
            codes += self.column(variable)
        return codes

    def place(self, variables: Iterable[int], places: Iterable[int], space: Space) -> Array:
        """Codes in another space: the values of `variables` at `places`, and rank 0 elsewhere."""
        codes = np.zeros(len(self), dtype=space.dtype)
        for variable, place in zip(variables, places):
            codes += self.column(variable).astype(space.dtype) * space.strides[place]
        return codes

    @cached_property
    def _order(self) -> Array | None:
        """What sorts the codes; None if they are 0, 1, 2, … over the whole space."""
        if len(self) == self.space.size and (self.codes == np.arange(len(self))).all():
            return None
        return np.argsort(self.codes, kind="stable")

    def find(self, codes: Array) -> Array:
        """The position of each code in this list, or −1."""
        if self._order is None:
            return codes
        if not len(self):
            return np.full(len(codes), -1)
        ranks = np.searchsorted(self.codes, codes, sorter=self._order).clip(max=len(self) - 1)
        return np.where(self.codes[self._order[ranks]] == codes, self._order[ranks], -1)

    def index(self, state: object) -> int:
        """The position of a state in this list, or −1."""
        return int(self.find(self.space.listed([self.space.code(state)]).codes)[0])

    def plus(self, codes: Array) -> "States":
        """This list, followed by those of the codes that it lacks."""
        new = np.unique(codes[self.find(codes) < 0])
        check_states(len(self) + len(new))
        return States(self.space, np.concatenate((self.codes, new))) if len(new) else self

    def ranks(self) -> list[tuple[int, ...]]:
        columns = [self.column(i).tolist() for i in range(len(self.space.names))]
        return list(zip(*columns)) if columns else [()] * len(self)

    def tuples(self) -> list[State]:
        columns = [objects(v)[self.column(i)].tolist() for i, v in enumerate(self.space.values)]
        if self.space.bare:
            return list(columns[0])
        return list(zip(*columns)) if columns else [()] * len(self)

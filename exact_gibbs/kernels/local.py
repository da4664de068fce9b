"""A local update: it reads some variables, and redraws a block from a law that depends on them."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.dense import matrix
from exact_gibbs.algebra.linalg.operators import Product, Sparse, check_entries
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.vectors import Array, Table, distinct, expand
from exact_gibbs.errors import KernelError
from exact_gibbs.kernels.kernel import Kernel, Step
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target, block_names


class Laws(NamedTuple):
    """Row i is entries `starts[i]` to `starts[i + 1]`: codes of the block, and probabilities."""

    starts: Array
    choices: Array
    table: Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Update(Kernel):
    block: tuple[int, ...]
    reads: tuple[int, ...]
    needs_weight: bool = False
    """Whether a state stays when no value of the block would give it positive weight (0/0)."""

    @abstractmethod
    def laws(self, contexts: States) -> tuple[Laws, Array]:
        """Laws of the block, and the row for each configuration of `reads` (−1: it stays)."""

    @abstractmethod
    def within(self, variables: Sequence[int]) -> "Update":
        """The same update on a space of fewer variables, which hold `scope`."""

    @cached_property
    def scope(self) -> tuple[int, ...]:
        """The block, its Markov blanket, and what the update reads."""
        return tuple(sorted(self.base.blanket(self.block).union(self.block, self.reads)))

    @cached_property
    def writes(self) -> tuple[int, ...]:
        return self.block

    @property
    def rule(self) -> Hashable | None:
        """Equal for updates that do the same given the same factors; None if that is not known."""
        return None

    @cached_property
    def signature(self) -> Hashable:
        """Equal for updates that are the same but for the names of their variables."""
        if self.rule is None:
            return self
        place = {variable: i for i, variable in enumerate(self.scope)}
        return (
            self.rule,
            self.domain,
            tuple(self.space.sizes[i] for i in self.scope),
            tuple(place[i] for i in self.block),
            tuple(place[i] for i in self.reads),
            tuple(
                (factor.potential, *(place[i] for i in factor.variables))
                for factor in self.base.touching(self.block)
            ),
        )

    def surroundings(self, states: States) -> Array:
        """The codes of the states with the block cleared."""
        return np.asarray(states.codes - states.place(self.block, self.block, self.space))

    def step(self, states: States) -> Step:
        space = self.space
        around = self.surroundings(states)
        seen, context = distinct(states.project(self.reads))
        laws, rows = self.laws(space.sub(self.reads).listed(seen))
        rows = rows[context]
        if self.needs_weight and self.base.has_zeros:
            rows = np.where(self._has_weight(states), rows, -1)

        # States that differ only within the block, and get the same law, share one row.
        stays = rows < 0
        fibres, fibre = distinct(around)
        futures = np.where(stays, len(fibres) * len(laws.starts) + np.arange(len(states)), fibre)
        if not set(self.block).isdisjoint(self.reads):
            futures = np.where(stays, futures, fibre * len(laws.starts) + rows)
        kinds, group = distinct(futures)
        if len(kinds) == len(states):
            group = np.arange(len(states))
        first = np.empty(len(kinds), dtype=np.intp)
        first[group] = np.arange(len(states))

        moving, still = np.flatnonzero(~stays[first]), np.flatnonzero(stays[first])
        check_entries(int(np.diff(laws.starts)[rows[first[moving]]].sum()), limits.TRANSITIONS // 4)
        owner, entry = expand(laws.starts, rows[first[moving]])
        chosen = space.sub(self.block).listed(laws.choices)
        offsets = chosen.place(range(len(self.block)), self.block, space)
        sources, ends = moving[owner], around[first[moving]][owner] + offsets[entry]
        table = laws.table.take(entry)
        if len(still):
            order = np.argsort(sources := np.append(sources, still), kind="stable")
            sources, ends = sources[order], np.append(ends, states.codes[first[still]])[order]
            which = np.append(table.which, np.full(len(still), len(table.values)))
            table = Table([*table.values, ONE], which[order])
        reached, columns = _reached(states, ends)
        spread = matrix((len(first), len(reached)), sources, columns, table)
        if len(first) == len(states):
            return Step(spread, reached)
        return Step(Product([Sparse.sending(group, len(first)), spread]), reached)

    def _has_weight(self, states: States) -> Array:
        """Where no factor away from the block is zero."""
        alive = np.ones(len(states), dtype=bool)
        if not self.base.is_support(states):
            for factor in self.base.factors:
                if factor.potential.has_zeros and set(self.block).isdisjoint(factor.variables):
                    alive &= factor.potential.cells.find(states.project(factor.variables)) >= 0
        return alive

    def moved(self, variables: Sequence[int]) -> dict[str, object]:
        """The fields that change when the update moves to a space of fewer variables."""
        place = {variable: i for i, variable in enumerate(variables)}
        return {
            "base": self.base.part(variables, self.base.touching(self.block)),
            "block": tuple(place[i] for i in self.block),
            "reads": tuple(place[i] for i in self.reads),
        }


def _reached(states: States, ends: Array) -> tuple[States, Array]:
    """The states that occur (the same list, if they are all of it), and their places."""
    columns = states.find(ends)
    if columns.min() >= 0 and np.bincount(columns, minlength=len(states)).all():
        return states, columns
    codes, columns = distinct(ends)
    return states.space.listed(codes), columns


def read_block(target: Target, names: Sequence[object]) -> tuple[int, ...]:
    """The variables that an update redraws."""
    if not (block := target.space.variables(block_names(names))):
        raise KernelError(f"name a variable to update, such as {target.space.names[0]!r}")
    return block


def show_block(target: Target, block: Sequence[int]) -> str:
    return ", ".join(target.space.names[i] for i in block)

"""Random runs of a kernel, to watch beside the exact curve. No list of states is needed.

Each draw compares one uniform double with the update's probabilities, rounded to doubles.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, cycle, repeat
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.quantity import needs_values
from exact_gibbs.algebra.scalars.conversion import Scalar, names_of
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import Array, Table, objects
from exact_gibbs.analysis.laws import read_steps
from exact_gibbs.analysis.phases import observed_on, recorded
from exact_gibbs.errors import KernelError, ModelError, TooLargeError
from exact_gibbs.kernels.kernel import Composition, Kernel, check_same_space
from exact_gibbs.kernels.local import Update
from exact_gibbs.kernels.reference import require_kernel
from exact_gibbs.kernels.scans import Adaptive, Mixture
from exact_gibbs.targets.functions import is_formula, scope, summands
from exact_gibbs.targets.observables import observed, read_observable
from exact_gibbs.targets.space import State, States
from exact_gibbs.targets.target import Target

Move: TypeAlias = Callable[[list[int]], None]
"""Changes the ranks of a state in place."""

_FEW = 64  # states, up to which at least so many runs move together
_ROW_WORK = 100  # draws that cost as much as one exact entry of a row


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """`ranks[run, time, variable]` is the position of the variable's value. Time 0 is the start."""

    kernel: Kernel
    ranks: Array

    def _distinct(self, variables: Sequence[int], ranks: Array) -> tuple[States, Array]:
        whole = self.kernel.space
        space = whole.sub(variables) if len(variables) < len(whole.names) else whole
        strides = np.array(space.strides, space.dtype)
        codes = ranks[..., list(variables)].astype(space.dtype).dot(strides)
        if space.size <= codes.size:  # then counting beats sorting
            occurs = np.bincount(codes.ravel()) > 0
            seen, which = np.flatnonzero(occurs), (occurs.cumsum() - 1)[codes]
        else:
            seen, which = np.unique(codes, return_inverse=True)
        return space.listed(seen), which.reshape(ranks.shape[:-1])

    def _states(self, ranks: Array) -> tuple[States, Array]:
        return self._distinct(range(ranks.shape[-1]), ranks)

    def _place(self, what: str, axis: int, given: Any) -> int:
        count = self.ranks.shape[axis]
        if not hasattr(given, "__index__") or not -count <= given < count:
            raise KernelError(f"{what} must be a whole number from 0 to {count - 1}, not {given!r}")
        return int(given)

    def path(self, run: int = 0) -> list[State]:
        """The states of one run."""
        seen, which = self._states(self.ranks[self._place("run", 0, run)])
        return list(objects(seen.tuples())[which])

    def law(self, time: int = -1) -> dict[State, float]:
        """The share of the runs in each state that occurs at some time, by default the last."""
        seen, which = self._states(self.ranks[:, self._place("time", 1, time)])
        return dict(zip(seen.tuples(), (np.bincount(which) / len(which)).tolist()))

    def values(self, observable: Any) -> Array:
        """An observable in floats, with a row for each run and a column for each time."""
        space, domain = self.kernel.space, self.kernel.domain
        function = read_observable(observable, space, domain)
        if not is_formula(function):
            seen, which = self._states(self.ranks)
            if callable(function) or hasattr(function, "keys"):
                return np.asarray(_floats(observed(function, seen, domain))[which])
            return np.asarray(_floats(observed_on(function, self.kernel, [seen])[0])[which])
        total = np.zeros(self.ranks.shape[:2])
        for summand in summands(space, function):
            seen, which = self._distinct(scope(space, summand), self.ranks)
            total += _floats(observed(summand, seen, domain))[which]
        return total

    def mean(self, observable: Any) -> Array:
        """The average over the runs at each time, which estimates the exact mean."""
        return np.asarray(self.values(observable).mean(axis=0))

    def standard_error(self, observable: Any) -> Array:
        """The estimated standard deviation of `mean` at each time."""
        if len(self.ranks) < 2:
            raise KernelError("a standard error needs at least two runs; simulate with runs=100")
        return np.asarray(self.values(observable).std(axis=0, ddof=1) / np.sqrt(len(self.ranks)))

    def __repr__(self) -> str:
        runs, times, _ = self.ranks.shape
        return f"<Simulation of {self.kernel.name}: {runs:,} × {times - 1:,} records>"


def _numbers(values: Iterable[Scalar]) -> Array:
    values = list(values)
    if names := names_of(values):
        raise needs_values("a simulation", names)
    return to_floats(values)


def _floats(table: Table) -> Array:
    return np.asarray(_numbers(table.values)[table.which])


def _thresholds(probabilities: Iterable[Scalar]) -> list[float]:
    """A uniform number's place among these is a draw; an outcome of probability 0 has none."""
    sums = np.cumsum(_numbers(probabilities))
    return list((sums[:-1] / sums[-1]).tolist())


class _Compiler:
    """Turns a kernel into a move. A law is worked out when a run first needs it."""

    def __init__(self, uniform: Callable[[], float], stays_inside: bool) -> None:
        self.uniform, self.stays_inside = uniform, stays_inside
        self._laws: dict[Hashable, dict[Any, Any]] = {}
        self.move = cache(self._move)

    def _move(self, kernel: Kernel) -> Move:
        uniform, space = self.uniform, kernel.space
        if isinstance(kernel, Update) and (
            self.stays_inside or not (kernel.needs_weight and kernel.base.has_zeros)
        ):
            return self._redraw(kernel, kernel.reads, kernel.block, kernel.signature, _local_law)
        if not isinstance(kernel, Composition | Mixture | Adaptive):
            every = tuple(range(len(space.names)))
            return self._redraw(kernel, every, every, kernel, _whole_law)
        moves = [self.move(part) for part in kernel.parts]
        if isinstance(kernel, Mixture):
            fixed = _thresholds(kernel.weights)
            return lambda ranks: moves[bisect_right(fixed, uniform())](ranks)
        if isinstance(kernel, Adaptive):
            weights_at = kernel.weights_at
            at = cache(lambda ranks: _thresholds(weights_at(space.state(space.pack(ranks)))))
            return lambda ranks: moves[bisect_right(at(tuple(ranks)), uniform())](ranks)

        def in_order(ranks: list[int]) -> None:
            for move in moves:
                move(ranks)

        return in_order

    def _redraw(
        self, kernel: Any, reads: Sequence[int], block: Sequence[int], kind: Hashable, law: Any
    ) -> Move:
        known, uniform = self._laws.setdefault(kind, {}), self.uniform
        context: Callable[[list[int]], Any] = itemgetter(*reads) if reads else lambda _: ()

        def move(ranks: list[int]) -> None:
            if (seen := context(ranks)) not in known:
                known[seen] = law(kernel, ranks)
            thresholds, outcomes = known[seen]
            for variable, rank in zip(block, outcomes[bisect_right(thresholds, uniform())]):
                ranks[variable] = rank

        return move


def _local_law(update: Update, ranks: list[int]) -> tuple[list[float], list[tuple[int, ...]]]:
    contexts = update.space.sub(update.reads)
    code = contexts.pack(ranks[i] for i in update.reads)
    (starts, choices, table), (row,) = update.laws(contexts.listed([code]))
    if row < 0:
        return [], [()]
    entries = range(starts[row], starts[row + 1])
    outcomes = update.space.sub(update.block).listed(choices[entries]).ranks()
    return _thresholds(table[k] for k in entries), outcomes


def _whole_law(kernel: Kernel, ranks: list[int]) -> tuple[list[float], list[tuple[int, ...]]]:
    space = kernel.space
    row = kernel.moves(space.state(space.pack(ranks)))
    return _thresholds(row.values()), space.listed(list(row)).ranks()


def _draw_starts(start: Target, runs: int, generator: np.random.Generator) -> Array:
    """From the listed law, or variable by variable if the weight is a product of such factors."""
    every = range(len(start.space.names))
    groups = [[i] for i in every] if all(len(f.variables) < 2 for f in start.factors) else [every]
    columns = []
    for group in groups:
        own = start.part(group, start.touching(group)) if len(groups) > 1 else start
        drawn = np.searchsorted(
            _thresholds(own.law_vector.scalars()), generator.random(runs), "right"
        )
        columns += [own.support.column(i)[drawn] for i in range(len(group))]
    return np.stack(columns, axis=1)


def _run_each(
    kernel: Kernel, parts: Sequence[Kernel], ranks: Array, generator: np.random.Generator
) -> None:
    """Fills in the runs from their starts, one update at a time."""
    # Gibbs and Metropolis updates never leave the support, so need not look at distant zeros.
    stays_inside = all(
        isinstance(leaf, Update) and leaf.needs_weight and leaf.base is kernel.base
        for leaf in kernel.leaves
    )
    if stays_inside and kernel.base.has_zeros:
        stays_inside = all(map(kernel.base.weight_at, {*map(tuple, ranks[:, 0].tolist())}))
    uniforms: Iterator[float] = chain.from_iterable(
        generator.random(1024).tolist() for _ in repeat(None)
    )
    moves = list(map(_Compiler(uniforms.__next__, stays_inside).move, parts))
    for run in ranks:
        state = run[0].tolist()
        for time in range(1, len(run)):
            moves[(time - 1) % len(moves)](state)
            run[time] = state


def _run_together(
    kernel: Kernel, parts: Sequence[Kernel], ranks: Array, generator: np.random.Generator
) -> None:
    """The same for all runs at once, by whole rows. A row is worked out when a run gets there."""
    space, size = kernel.space, kernel.space.size
    every = np.array(space.everything().ranks(), dtype=ranks.dtype)
    tables = [(part, np.full((size, size), np.nan)) for part in parts]
    codes = np.empty(ranks.shape[1::-1], dtype=np.uint8)
    codes[0] = ranks[:, 0].dot(space.strides)
    for time, (part, thresholds) in zip(range(1, len(codes)), cycle(tables)):
        here = codes[time - 1]
        for code in np.unique(here[np.isnan(thresholds[0, here])]).tolist():
            row = part.moves(space.state(code))
            thresholds[:-1, code] = _thresholds(row.get(end, ZERO) for end in range(size))
            thresholds[-1, code] = 1
        codes[time] = (thresholds.take(here, axis=1) <= generator.random(len(here))).sum(axis=0)
    ranks[:] = every.take(codes.T, axis=0)


def simulate(
    kernel: Kernel, start: Any, steps: int, *, runs: int = 1, seed: Any = None, record: str = "step"
) -> Simulation:
    """Independent runs from a state, or from draws of a `Target`.

    `seed` is a number or a NumPy `Generator`. `record="update"` records after every phase.

    >>> import exact_gibbs as eg
    >>> scan = eg.random_scan(eg.models.two_spins("1/2"))
    >>> simulate(scan, (1, 1), 2, runs=10**6, seed=0).mean("x").round(2)  # (3/4)**n
    array([1.  , 0.75, 0.56])
    """
    space, parts = require_kernel(kernel).space, recorded(kernel, record)
    if isinstance(runs, bool) or not hasattr(runs, "__index__") or runs < 1:
        raise KernelError(f"runs must be 1, 2, 3, …, not {runs!r}")
    shape = int(runs), read_steps(steps) * len(parts) + 1, len(space.names)
    if shape[0] * shape[1] * shape[2] > limits.SIMULATED_VALUES:
        raise TooLargeError(
            f"{shape[0]:,} runs of {shape[1]:,} records of {shape[2]:,} variables are past the "
            f"limit of {limits.SIMULATED_VALUES:,} values; record less often, with kernel**k"
        )
    try:
        generator = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise KernelError(f"seed must be 0, 1, 2, … or a NumPy Generator, not {seed!r}") from None
    ranks = np.empty(shape, dtype=np.min_scalar_type(max(space.sizes)))
    if start is None:
        raise ModelError("give a start: a state, or a Target to draw it from")
    if isinstance(start, Target):
        check_same_space(space, start.space)
    ranks[:, 0] = (
        _draw_starts(start, runs, generator) if isinstance(start, Target) else space.ranks(start)
    )
    if space.size <= _FEW <= runs and _ROW_WORK * space.size**2 * len(parts) < runs * shape[1]:
        _run_together(kernel, parts, ranks, generator)
    else:
        _run_each(kernel, parts, ranks, generator)
    return Simulation(kernel, ranks)

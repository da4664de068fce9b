"""Kernels that are given entry by entry."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise, repeat
from operator import ne
from typing import Any

import numpy as np
from flint import fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.operators import check_entries
from exact_gibbs.algebra.scalars.conversion import Scalar, exact, quotient
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import (
    Array,
    Table,
    Vector,
    distinct,
    row_numbers,
    row_starts,
    sum_by,
)
from exact_gibbs.errors import KernelError, UndecidedError
from exact_gibbs.kernels.code import Code
from exact_gibbs.kernels.kernel import Fixing, Kernel, Step, require_target
from exact_gibbs.kernels.local import Laws, Update
from exact_gibbs.kernels.supplied import RESCALED, check_total, clamped, printing_error
from exact_gibbs.targets.space import Space, State, States
from exact_gibbs.targets.target import Target


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explicit(Update):
    """An update of all variables at once, with one stored row for each of `sources`."""

    sources: States
    stored: Laws
    rebuild: Callable[[Fixing], Kernel] | None = None
    """Gives the kernel at values of its parameters, where putting them in would not do."""
    code: Code | None = None
    critical: Sequence[Scalar] = ()
    """Further scalars at whose zeros `rebuild` may give other transitions."""

    def laws(self, contexts: States) -> tuple[Laws, Array]:
        rows = self.sources.find(contexts.codes)
        if (rows < 0).any():
            state = self.space.show(contexts[int(np.argmin(rows))])
            raise KernelError(
                f"{self.name} has no row for {state}, which has weight 0; "
                "apply it only to states of the support"
            )
        return self.stored, self._first_equal[rows]

    @cached_property
    def _first_equal(self) -> Array:
        """For each row, the first that is the same. A sweep's matrix has many, and so low rank."""
        starts, ends, table = self.stored
        if ends.dtype == object:
            return np.arange(len(self.sources))
        marks = ((ends[a:b].tobytes(), table.which[a:b].tobytes()) for a, b in pairwise(starts))
        firsts: dict[tuple[bytes, bytes], int] = {}
        return np.array([firsts.setdefault(mark, row) for row, mark in enumerate(marks)])

    def step(self, states: States) -> Step:
        return self._from_sources if states is self.sources else super().step(states)

    @cached_property
    def _from_sources(self) -> Step:
        return super().step(self.sources)

    def row_sums(self) -> Table:
        if not np.diff(self.stored.starts).all():
            return Table.of(
                np.diff(self.stored.starts).clip(max=1).tolist()
            )  # an empty row is wrong
        operator, ends = self._from_sources
        sums = operator.pull(Vector(np.ones(len(ends), dtype=object)))
        return Table.of(sums.numerators).map(lambda total: quotient(total, sums.denominator))

    def within(self, variables: Sequence[int]) -> Update:
        return self

    def probabilities(self) -> Sequence[Scalar]:
        return self.stored.table.values

    def switches(self) -> Sequence[Scalar]:
        return self.critical

    def choices(self, start: State, end: State) -> Sequence[str]:
        return self.code.choices(start, end) if self.code else ()

    def _at(self, fixing: Fixing) -> Kernel:
        if self.rebuild:
            return self.rebuild(fixing)
        starts, ends, table = self.stored
        rows = row_numbers(starts)
        stored = _nonzero(len(self.sources), rows, ends, table.map(fixing.scalar))
        return fixing.copy(self, stored=stored)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Unknown(Kernel):
    """A step whose kernel could not be found. It is `wrong` if `reason` alone refutes it."""

    reason: str
    wrong: bool = False
    witness: tuple[Any, ...] = ()
    """The state at which it happened, and what the step returned there."""

    def step(self, states: States) -> Step:
        raise (KernelError if self.wrong else UndecidedError)(self.reason)

    def _at(self, fixing: Fixing) -> Kernel:
        return fixing.copy(self)


def _nonzero(count: int, rows: Array, ends: Array, table: Table) -> Laws:
    if (kept := table.nonzero).all():
        return Laws(row_starts(rows, count), ends, table)
    return Laws(row_starts(rows[kept], count), ends[kept], table.used(kept))


def explicit(
    base: Target,
    sources: States,
    rows: Array,
    ends: Array,
    table: Table,
    *,
    domain: Domain | None = None,
    rounding: fmpq = ZERO,
    notes: Sequence[str] = (),
    cost: Any = None,
    name: str = "matrix",
    signed: bool = False,
    **hooks: Any,
) -> Explicit:
    """A checked kernel: entry k leads from `sources[rows[k]]` to the state with code `ends[k]`.

    Entries come in order of row, each pair once. Rows must sum to 1; rounded ones that nearly do
    are rescaled, with a note. `signed` says that the entries are products and quotients of
    checked ones, so need no test of sign. `hooks` are further fields of `Explicit`.
    """
    space = base.space
    if rounding:
        table = Table(clamped(table.values, rounding), table.which)

    def describe(place: int) -> str:
        k = table.first(place)
        start, end = space.show(sources[rows[k]]), space.show(space.state(ends[k]))
        return f"the probability from ({start}) to ({end})"

    domain = (domain or base.domain).requiring(() if signed else table.values, describe)
    if clash := domain.symbols.keys() & space.positions.keys():
        raise KernelError(f"an entry uses {min(clash)}, which is a variable; rename the parameter")
    table = table.map(domain.settled) if domain.assumed else table
    every = tuple(range(len(space.names)))
    work = read_cost(cost)
    kernel = Explicit(
        base=base,
        domain=domain if work is None else domain.requiring([work], lambda _: "the cost"),
        name=name,
        work=work,
        rounding=rounding,
        notes=tuple(notes),
        block=every,
        reads=every,
        sources=sources,
        stored=_nonzero(len(sources), rows, ends, table),
        **hooks,
    )
    totals = kernel.row_sums()
    if not (wrong := [place for place, total in enumerate(totals.values) if total != 1]):
        return kernel
    allowed = rounding * int(np.bincount(rows, minlength=1).max())
    hint = _transposition_hint(sources, ends, table, allowed)
    for place in wrong:
        row = totals.first(place)
        named = f" ({space.show(sources[row])})" * (sources[row] != row)
        check_total(totals.values[place], allowed, f"the entries of row {row}{named}", hint)
    count = len(table.values)
    pairs, which = distinct(totals.which[rows] * count + table.which)
    scaled = [table.values[p % count] / totals.values[p // count] for p in pairs.tolist()]
    stored = _nonzero(len(sources), rows, ends, Table(scaled, which))
    return replace(kernel, stored=stored, notes=(*notes, RESCALED))


def read_cost(cost: Any) -> Scalar | None:
    """The number of updates that a step stands for."""
    work = None if cost is None else exact(cost)
    if isinstance(work, fmpq) and work <= 0:
        raise KernelError(f"the cost of a step must be positive, not {cost}")
    return work


def _transposition_hint(sources: States, ends: Array, table: Table, allowed: fmpq) -> str:
    columns, entries = sources.find(ends), table.vector()
    if (columns >= 0).all() and len(columns):
        sums = sum_by(columns, entries.numerators, len(sources))
        misses = [quotient(total, entries.denominator) - 1 for total in sums]
        if all(isinstance(miss, fmpq) and abs(miss) <= allowed for miss in misses):
            return "the columns do, so the matrix looks transposed: row x is the law after x"
    return "each row is the law of the next state, and nothing is renormalised"


def bare_target(labels: Iterable[Any]) -> Target:
    """The stand-in for the target of a matrix that has none."""
    return Target.of(Space(("state",), Space.of({"state": labels}).values, bare=True))


def from_matrix(
    rows: Any, target: Target | None = None, *, cost: Any = None, assume: Any = ()
) -> Kernel:
    """A kernel from its matrix: lists, rows as dicts by column, SymPy, NumPy or SciPy sparse.

    Rows and columns are in the order of `target.states`. With no target, the states are 0, 1, …
    and the one variable is called `state`.

    >>> from_matrix([["1 - p", "p"], ["1/2", "1/2"]]).probability(0, 1)
    p
    """
    size, row, column, entries, which = _read_matrix(rows)
    base = bare_target(range(size)) if target is None else require_target(target)
    states = base.support
    if size != len(states):
        if size != base.space.size:
            raise KernelError(
                f"the matrix has {size:,} rows, but the target has {len(states):,} states; "
                "give a row for each of target.states"
            )
        states = base.space.everything()

    def describe(place: int) -> str:
        k = np.argmax(which == place)
        return f"row {row[k]}, column {column[k]}"

    table, rounding = Table.read(entries, describe)
    table, rounding = table.take(which), rounding or printing_error(entries)
    domain = base.domain.assuming(assume)
    ends = states.codes[column]
    return explicit(base, states, row, ends, table, domain=domain, rounding=rounding, cost=cost)


def _read_matrix(matrix: Any) -> tuple[int, Array, Array, Any, Array]:
    """The size; the row and column of each cell that may be non-zero; entries, and each cell's."""
    if hasattr(matrix, "tocsr") or getattr(getattr(matrix, "dtype", None), "kind", "O") in "biuf":
        if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
            raise KernelError(f"a transition matrix must be square, not of shape {matrix.shape}")
        if hasattr(matrix, "tocsr"):
            cells = matrix.tocsr().sorted_indices()
            cells.sum_duplicates()
            row, column, data = row_numbers(cells.indptr), cells.indices.astype(np.intp), cells.data
        else:
            row, column = np.nonzero(matrix := np.asarray(matrix))
            data = matrix[row, column]
        return matrix.shape[0], row, column, data, np.arange(len(row))
    rows = matrix.tolist() if hasattr(matrix, "tolist") else matrix
    if not isinstance(rows, Sequence) or isinstance(rows, str) or not rows:
        raise KernelError(f"expected the rows of a square matrix, not {matrix!r:.60}")
    entries: list[Any] = []
    columns, places = [], []
    earlier: dict[str, tuple[list[Any], int]] = {}
    for i, own in enumerate(rows):
        column, values = _read_row(own, i, len(rows))
        # A long row that repeats an earlier one is read once.
        mark = str(values[:: len(values) // 4]) if len(values) > 32 else ""
        twin, start = earlier.get(mark, ([], 0))
        if not (mark and twin == values and [*map(type, twin)] == [*map(type, values)]):
            earlier[mark] = values, (start := len(entries))
            entries += values
        columns.append(column)
        places.append(np.arange(start, start + len(values)))
        check_entries(len(entries), 8 * limits.MATRIX_ENTRIES)
    row = np.repeat(np.arange(len(rows)), list(map(len, columns)))
    return len(rows), row, np.concatenate(columns), entries, np.concatenate(places)


def _read_row(row: Any, number: int, size: int) -> tuple[Array, list[Any]]:
    if isinstance(row, Mapping) and all(hasattr(kind, "__index__") for kind in {*map(type, row)}):
        columns = np.array(list(row) or [0])
        if columns.min() >= 0 and columns.max() < size:
            return columns[: len(row)].astype(np.intp), list(row.values())
    elif isinstance(row, list | tuple | np.ndarray) and len(row) == size:
        present = list(map(ne, row, repeat(0)))
        if np.ndarray not in map(type, present):
            return np.flatnonzero(present), list(compress(row, present))
    raise KernelError(
        f"row {number} must list {size} probabilities, one for each row, but is {row!r:.60}"
    )

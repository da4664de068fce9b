"""Exact linear operators: sparse matrices, their sums and their products, never multiplied out.

`push` is v ↦ vK on distributions and `pull` is f ↦ Kf on functions. Both run on numerators, and
each operator has one denominator.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import count
from math import prod
from typing import Any, NamedTuple

import numpy as np
from flint import fmpz, fmpz_mat

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.work import CALL_WORK, product_work
from exact_gibbs.algebra.scalars.conversion import Scalar, quotient
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.rational_functions import Ratio
from exact_gibbs.algebra.scalars.vectors import (
    Array,
    Table,
    Vector,
    boxed,
    distinct,
    expand,
    long_integers,
    objects,
    row_starts,
    sum_by,
)
from exact_gibbs.budget import spend
from exact_gibbs.errors import TooLargeError

_SHORT_BITS = 3000  # past this length, FLINT's integers are faster than Python's
_LONG_ENTRY = 300  # bits, past which products cost more than the work around them
_FEW_STATES = 600  # up to here, FLINT's dense product beats a sparse one in NumPy
_STEP = "applying the kernel"
_ENTRY_WORK = 100  # sorting one product into its place in a matrix


class Entries(NamedTuple):
    """The non-zero entries of a matrix, in order of row and then column."""

    rows: Array
    columns: Array
    values: Vector

    def find(self, rows: Array, columns: Array, width: int) -> Array | None:
        """The places of these cells among the entries; None if one of them is zero."""
        cells, wanted = self.rows * width + self.columns, rows * width + columns
        places = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
        return places if (cells[places] == wanted).all() else None


class Operator(ABC):
    """A matrix of non-negative scalars, known through its action."""

    shape: tuple[int, int]

    @property
    @abstractmethod
    def denominator(self) -> Any:
        """What `act` leaves undivided."""

    @abstractmethod
    def act(self, numerators: Array, forward: bool, factor: Any = 1) -> Array:
        """factor * denominator * (vK if forward, else Kv), along the first axis."""

    @abstractmethod
    def _after(self, left: Entries) -> Entries:
        """left @ self."""

    @abstractmethod
    def fold(
        self,
        leaf: Callable[["Sparse"], Any],
        mix: Callable[[Sequence[Scalar], list[Any]], Any],
        chain: Callable[[list[Any]], Any],
    ) -> Any:
        """The same tree in another algebra, such as floats or residues."""

    @abstractmethod
    def arrows(self, source: int, end: int, nodes: list[int]) -> Iterator[tuple[Array, Array]]:
        """Edges of a layered graph with a path from source + i to end + j where K[i, j] > 0.

        `nodes[0]` is the next free node, and is advanced.
        """

    def push(self, law: Vector) -> Vector:
        return Vector(self.act(law.numerators, True), law.denominator * self.denominator)

    def pull(self, function: Vector) -> Vector:
        return Vector(self.act(function.numerators, False), function.denominator * self.denominator)

    def powers(self, numerators: Array, forward: bool) -> Iterator[Array]:
        """The numerators of v, vK, vK², … (if forward, else of v, Kv, …)."""
        scale = self.denominator
        short = _SHORT_BITS // scale.bit_length() if isinstance(scale, int) else None
        for step in count():
            yield numerators
            whole = step == 2 and {*map(type, [scale, *numerators])} <= {int, fmpz}
            if whole and (matrix := self._flint_matrix) is not None:
                yield from _dense_powers(matrix.transpose() if forward else matrix, numerators)
            numerators = long_integers(numerators) if step == short else numerators
            numerators = self.act(numerators, forward)

    @cached_property
    def _flint_matrix(self) -> fmpz_mat | None:
        """The dense integer matrix, if it is small, short and not filled in by a product."""
        if self.shape[0] > _FEW_STATES or isinstance(self, Product):
            return None
        if self.denominator.bit_length() > 4 * _LONG_ENTRY:
            return None
        cells = self.dense()[0].ravel().tolist()
        return fmpz_mat(*self.shape, cells) if {*map(type, cells)} == {int} else None

    def entries(self, rows: Array | None = None) -> Entries:
        """The chosen rows (by default all), multiplied out."""
        rows = np.arange(self.shape[0]) if rows is None else rows
        return self._after(Entries(rows, rows, Vector(np.ones(len(rows), dtype=object))))

    def dense(self) -> tuple[Array, Any]:
        """The matrix as a two-dimensional array of numerators, and their denominator."""
        check_entries(self.shape[0] * self.shape[1])
        rows, columns, values = self.entries()
        matrix = np.zeros(self.shape, dtype=object)
        matrix[rows, columns] = values.numerators
        return matrix, values.denominator


def _dense_powers(matrix: fmpz_mat, numerators: Array) -> Iterator[Array]:
    """Mv, M²v, … without end."""
    column = fmpz_mat(len(numerators), 1, numerators.tolist())
    while True:
        longest = max(column[0, 0], column[len(numerators) - 1, 0], key=abs)
        spend(CALL_WORK + len(numerators) ** 2 * product_work(longest) // 20, _STEP)
        column = matrix * column
        yield objects(column.entries())


def check_entries(count: int, limit: int = limits.MATRIX_ENTRIES) -> None:
    if count > limit:
        raise TooLargeError(
            f"the matrix would have {count:,} entries, past the limit of {limit:,}; use a smaller "
            "model, or `probability`, `law`, `mean` and `verify`, which need no matrix"
        )


@dataclass(frozen=True, eq=False)
class Sparse(Operator):
    """Non-zero entries in order of row, each position at most once."""

    shape: tuple[int, int]
    rows: Array
    columns: Array
    table: Table

    @staticmethod
    def sending(columns: Array, width: int) -> "Sparse":
        """The map of state i to `columns[i]`."""
        ones = Table([ONE], np.zeros(len(columns), dtype=np.intp))
        return Sparse((len(columns), width), np.arange(len(columns)), columns, ones)

    @property
    def denominator(self) -> Any:
        return self.table.cleared.denominator

    @cached_property
    def _by_column(self) -> tuple[Array, ...]:
        narrow = self.columns.astype(np.min_scalar_type(self.shape[1]))  # for a radix sort
        order = np.argsort(narrow, kind="stable")
        return self.rows[order], self.table.which[order], *_runs(self.columns[order])

    @cached_property
    def _by_row(self) -> tuple[Array, ...]:
        return self.columns, self.table.which, *_runs(self.rows)

    @cached_property
    def _contents(self) -> tuple[Array, "Sparse"] | None:
        """Each row's gcd and the rest, where that leaves one long product for a row, not many."""
        values = self._numerators(slice(None))
        if {*map(type, values)} != {int} or max(values).bit_length() < _LONG_ENTRY:
            return None
        entries = values[self.table.which]
        contents = np.zeros(self.shape[0], dtype=object)
        np.gcd.at(contents, self.rows, entries)
        if max(map(abs, rest := entries // contents[self.rows])).bit_length() > _LONG_ENTRY // 2:
            return None
        return long_integers(contents), Sparse(self.shape, self.rows, self.columns, Table.of(rest))

    @cached_property
    def _multiples(self) -> dict[tuple[int, bool], tuple[Any, Array]]:
        return {}

    def _times(self, factor: Any, long: bool) -> Array:
        """The distinct numerators times a factor, which is the same object at every step."""
        if (mark := (id(factor), long)) not in self._multiples:
            values = self._numerators(slice(None))
            values = values if _is_one(boxed(factor)) else values * boxed(factor)
            if len(self._multiples) > 8:
                self._multiples.clear()
            self._multiples[mark] = factor, long_integers(values) if long else values
        return self._multiples[mark][1]

    def act(self, numerators: Array, forward: bool, factor: Any = 1) -> Array:
        long = type(numerators.flat[0]) is fmpz
        if long and numerators.ndim == 1 and self._contents is not None:
            contents, rest = self._contents
            scales = contents * boxed(factor)
            return (
                rest.act(numerators * scales, True)
                if forward
                else rest.act(numerators, False) * scales
            )
        values = self._times(factor, long)
        sources, which, starts, ends = self._by_column if forward else self._by_row
        terms = numerators[sources]
        _spend_on_products(terms, values, _STEP)
        if not _is_one(values):
            terms *= values[which].reshape(-1, *[1] * (terms.ndim - 1))
        if len(starts) < len(terms):
            terms = np.add.reduceat(terms, starts, axis=0)
        if len(ends) == self.shape[forward]:
            return terms
        result = np.zeros((self.shape[forward], *terms.shape[1:]), dtype=object)
        result[ends] = terms
        return result

    @cached_property
    def starts(self) -> Array:
        return row_starts(self.rows, self.shape[0])

    def _numerators(self, places: Any) -> Array:
        """Some of the distinct values, times `denominator`."""
        return np.asarray(self.table.cleared.numerators[places])

    def _after(self, left: Entries) -> Entries:
        starts = self.starts
        check_entries(int(np.diff(starts)[left.columns].sum()), 8 * limits.MATRIX_ENTRIES)
        owner, entry = expand(starts, left.columns)
        terms = left.values.numerators[owner]
        factors = self._numerators(slice(1))
        _spend_on_products(terms, factors, "multiplying out the kernel", _ENTRY_WORK)
        if not _is_one(self.table.values):
            terms *= self._numerators(self.table.which[entry])
        denominator = left.values.denominator * self.denominator
        return _merged(left.rows[owner], self.columns[entry], terms, denominator, self.shape[1])

    def fold(self, leaf: Any, mix: Any, chain: Any) -> Any:
        return leaf(self)

    def arrows(self, source: int, end: int, nodes: list[int]) -> Iterator[tuple[Array, Array]]:
        yield self.rows + source, self.columns + end


def _spend_on_products(terms: Array, factors: Array, what: str, extra: int = 0) -> None:
    """Count the work of multiplying each term by one of the factors, judging by a sample.

    A few short integers take microseconds, and are let through uncounted.
    """
    if not terms.size or (terms.size < 500 and type(terms.item(0)) is type(factors[0]) is int):
        return
    sample = terms.item(terms.size // 2) or terms.item(0) or terms.item(-1)
    spend(CALL_WORK + terms.size * (product_work(sample, factors[0]) + extra), what)


def _is_one(values: Any) -> bool:
    return len(values) == 1 and bool(values[0] == 1)


def _runs(ordered: Array) -> tuple[Array, Array]:
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    return starts, ordered[starts]


def _merged(rows: Array, columns: Array, terms: Array, denominator: Any, width: int) -> Entries:
    cells, place = distinct(rows * width + columns)
    if len(cells) == len(terms):
        sums = np.empty_like(terms)
        sums[place] = terms
    else:
        sums = sum_by(place, terms, len(cells))
    return Entries(cells // width, cells % width, Vector(sums, denominator))


class Sum(Operator):
    """Σ weights[j] * parts[j], with no weight identically zero."""

    def __init__(self, weights: Sequence[Scalar], parts: Sequence[Operator]) -> None:
        self.weights, self.parts, self.shape = weights, parts, parts[0].shape

    @cached_property
    def _scales(self) -> Vector:
        return Vector.of(quotient(w, p.denominator) for w, p in zip(self.weights, self.parts))

    @property
    def denominator(self) -> Any:
        return self._scales.denominator

    def act(self, numerators: Array, forward: bool, factor: Any = 1) -> Array:
        scales = self._scales.numerators
        pairs = zip(self.parts, scales if _is_one(boxed(factor)) else scales * boxed(factor))
        return reduce(np.add, (part.act(numerators, forward, scale) for part, scale in pairs))

    def _after(self, left: Entries) -> Entries:
        parts = [part._after(left) for part in self.parts]
        check_entries(sum(len(part.rows) for part in parts), 8 * limits.MATRIX_ENTRIES)
        terms = [p.values.numerators * boxed(s) for p, s in zip(parts, self._scales.numerators)]
        return _merged(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.columns for part in parts]),
            np.concatenate(terms),
            left.values.denominator * self.denominator,
            self.shape[1],
        )

    def fold(self, leaf: Any, mix: Any, chain: Any) -> Any:
        return mix(self.weights, [part.fold(leaf, mix, chain) for part in self.parts])

    def arrows(self, source: int, end: int, nodes: list[int]) -> Iterator[tuple[Array, Array]]:
        for part in self.parts:
            yield from part.arrows(source, end, nodes)


class Product(Operator):
    """parts[0] @ parts[1] @ …. The parts may be rectangular, which bounds the rank."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        self.parts: list[Operator] = [
            inner
            for part in parts
            for inner in (part.parts if isinstance(part, Product) else [part])
        ]
        self.shape = parts[0].shape[0], parts[-1].shape[1]

    @cached_property
    def denominator(self) -> Any:
        return prod(part.denominator for part in self.parts)

    def act(self, numerators: Array, forward: bool, factor: Any = 1) -> Array:
        last = len(self.parts) - 1
        for i in range(last + 1) if forward else range(last, -1, -1):
            numerators = self.parts[i].act(numerators, forward, factor if i == last else 1)
        return numerators

    def _after(self, left: Entries) -> Entries:
        for part in self.parts:
            left = part._after(left)
        return left

    def fold(self, leaf: Any, mix: Any, chain: Any) -> Any:
        return chain([part.fold(leaf, mix, chain) for part in self.parts])

    def arrows(self, source: int, end: int, nodes: list[int]) -> Iterator[tuple[Array, Array]]:
        for part in self.parts[:-1]:
            layer = nodes[0]
            nodes[0] += part.shape[1]
            yield from part.arrows(source, layer, nodes)
            source = layer
        yield from self.parts[-1].arrows(source, end, nodes)


def is_rational(operator: Operator) -> bool:
    """Whether every entry is a rational number."""
    return bool(
        operator.fold(
            lambda part: Ratio not in map(type, part.table.values),
            lambda weights, parts: all(parts) and Ratio not in map(type, weights),
            all,
        )
    )


def scalars_of(operator: Operator) -> list[Scalar]:
    """The entries and weights of all the operator's parts."""

    def joined(parts: Iterable[Iterable[Scalar]]) -> list[Scalar]:
        return [value for part in parts for value in part]

    return list(operator.fold(lambda p: p.table.values, lambda w, ps: joined([w, *ps]), joined))

"""Exact linear operators: sparse matrices, and their weighted sums and products.

A sweep over many variables is a product of sparse matrices, but its own matrix is dense. So an
operator is kept as a tree of `Sum` and `Product` with `Sparse` leaves, and is multiplied out only
on demand. It acts *forward* on laws, v ↦ vK, and backward on functions, f ↦ Kf.

An operator has one denominator for all its entries. It acts on the numerators of a vector and
leaves the division undone, so that many steps can be taken without a gcd.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
from flint import fmpz

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.work import CALL_WORK, product_work
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.deferred import Deferred
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar
from exact_gibbs.algebra.scalars.vectors import (
    Array,
    Table,
    Vector,
    boxed,
    expand,
    formula_products,
    long_integers,
    row_starts,
)
from exact_gibbs.budget import spend
from exact_gibbs.errors import TooLargeError
from exact_gibbs.memo import Memo

T = TypeVar("T")

STEP = "applying the kernel"
"""What a refusal calls the work of one step."""
LONG_ENTRY = 300
"""The bits of an entry past which products cost more than the work around them."""

_FEW_PRODUCTS = 500  # of short integers, which take so little time that counting them would show
_SORTING_WORK = 100  # of putting one product into its place in a matrix
_CACHED_FACTORS = 8  # more than the sums that usually share one leaf
# The products that add up to the entries of a matrix are held together, but only for a moment.
_UNMERGED_ENTRIES = 8 * limits.MATRIX_ENTRIES


class Entries(NamedTuple):
    """The non-zero entries of a matrix, in order of row and then column."""

    rows: Array
    columns: Array
    values: Vector

    def find(self, rows: Array, columns: Array, width: int) -> Array | None:
        """The places of some cells of a matrix with `width` columns; None if one cell is zero."""
        cells, wanted = self.rows * width + self.columns, rows * width + columns
        places = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
        return places if (cells[places] == wanted).all() else None


class Operator(ABC):
    """A matrix K of non-negative scalars, known through its action."""

    shape: tuple[int, int]

    @property
    @abstractmethod
    def denominator(self) -> Any:
        """What `act` leaves undivided."""

    @abstractmethod
    def act(self, numerators: Array, forward: bool, factor: Any = 1) -> Array:
        """factor · denominator · vK if forward, else the same of Kv, for each column v.

        A `Sum` hands its weights down as `factor`. A leaf then scales its few distinct entries,
        which is cheaper than scaling the result.
        """

    @abstractmethod
    def _after(self, left: Entries) -> Entries:
        """The matrix product left · K."""

    @cached_property
    def memo(self) -> Memo:
        """For callers: results about this operator that are worth keeping as long as it is."""
        return Memo()

    def fold(
        self,
        on_leaf: Callable[["Sparse"], T],
        on_sum: Callable[[Sequence[Scalar], list[T]], T],
        on_product: Callable[[list[T]], T],
    ) -> T:
        """Evaluate the tree from its leaves up in another algebra, such as floats or residues."""
        if isinstance(self, Sparse):
            return on_leaf(self)
        assert isinstance(self, Sum | Product)
        parts = [part.fold(on_leaf, on_sum, on_product) for part in self.parts]
        return on_sum(self.weights, parts) if isinstance(self, Sum) else on_product(parts)

    def push(self, law: Vector) -> Vector:
        """The law one step later: vK."""
        return Vector(self.act(law.numerators, True), law.denominator * self.denominator)

    def pull(self, function: Vector) -> Vector:
        """The mean of a function one step later, from each state: Kf."""
        return Vector(self.act(function.numerators, False), function.denominator * self.denominator)

    def entries(self, rows: Array | None = None) -> Entries:
        """The chosen rows (by default all), multiplied out."""
        rows = np.arange(self.shape[0]) if rows is None else rows
        identity = Entries(rows, rows, Vector(np.ones(len(rows), dtype=object)))
        return self._after(identity)

    def dense(self) -> tuple[Array, Any]:
        """The matrix as a two-dimensional array of numerators, and their denominator."""
        check_entries(self.shape[0] * self.shape[1])
        rows, columns, values = self.entries()
        matrix = np.zeros(self.shape, dtype=object)
        matrix[rows, columns] = values.numerators
        return matrix, values.denominator


def check_entries(count: int, limit: int = limits.MATRIX_ENTRIES) -> None:
    """Refuse a matrix with too many entries to hold in memory."""
    if count > limit:
        raise TooLargeError(
            f"the matrix would have {count:,} entries, past the limit of {limit:,}; use a smaller "
            "model, or `probability`, `law`, `mean` and `verify`, which need no matrix"
        )


@dataclass(frozen=True, eq=False)
class Sparse(Operator):
    """Entry i is `table[i]`, at `rows[i]` and `columns[i]`.

    The entries are not zero, come in order of row, and lie in different cells.
    """

    shape: tuple[int, int]
    rows: Array
    columns: Array
    table: Table

    @staticmethod
    def sending(columns: Array, width: int) -> "Sparse":
        """The matrix of zeros and ones that sends state i to `columns[i]`."""
        ones = Table([ONE], np.broadcast_to(np.intp(0), len(columns)))  # which takes no memory
        return Sparse((len(columns), width), np.arange(len(columns)), columns, ones)

    @property
    def denominator(self) -> Any:
        return self.table.cleared.denominator

    @cached_property
    def starts(self) -> Array:
        """Where each row begins among the entries, and where the last one ends."""
        return row_starts(self.rows, self.shape[0])

    @property
    def has_negative_entry(self) -> bool:
        """For rational entries that a user gave. It reads the form that `act` needs anyway."""
        return bool(min(self._numerators(slice(None))) < 0)

    def _numerators(self, places: Any) -> Array:
        """Some of the table's distinct values, times `denominator`."""
        return np.asarray(self.table.cleared.numerators[places])

    def act(self, numerators: Array, forward: bool, factor: Any = 1) -> Array:
        """Each entry gives one term, and the terms with the same destination are added up."""
        is_long = type(numerators.flat[0]) is fmpz  # long numbers are held as FLINT's
        if is_long and numerators.ndim == 1 and self._row_factors is not None:
            row_gcds, short_part = self._row_factors
            scales = row_gcds * boxed(factor)
            _spend_on_products(numerators, max(scales), STEP)
            if forward:
                return short_part.act(numerators * scales, True)
            return np.asarray(short_part.act(numerators, False) * scales)
        values = self._scaled_values(factor, is_long)
        sources, which, run_starts, destinations = self._by_column if forward else self._by_row
        terms = numerators[sources]
        _spend_on_products(terms, values[0], STEP)
        if not _is_one(values):
            if terms.ndim == 1 and not self.table.is_rational:
                terms = formula_products(terms, values[which])
            else:
                terms *= values[which].reshape(-1, *[1] * (terms.ndim - 1))
        if len(run_starts) < len(terms):
            terms = np.add.reduceat(terms, run_starts, axis=0)
        length = self.shape[1 if forward else 0]
        if len(destinations) == length:  # they are in order, so the sums are in place
            return terms
        result = np.zeros((length, *terms.shape[1:]), dtype=object)
        result[destinations] = terms
        return result

    @cached_property
    def _by_row(self) -> tuple[Array, ...]:
        """The plan for Kv: what each term reads of v and of the table, and the runs to add up."""
        return self.columns, self.table.which, *_runs(self.rows)

    @cached_property
    def _by_column(self) -> tuple[Array, ...]:
        """The same plan for vK."""
        narrow = self.columns.astype(np.min_scalar_type(self.shape[1]))  # for a radix sort
        order = np.argsort(narrow, kind="stable")
        return self.rows[order], self.table.which[order], *_runs(self.columns[order])

    @cached_property
    def _row_factors(self) -> tuple[Array, "Sparse"] | None:
        """The numerators as diag(g)·S, where g holds the rows' gcds; None unless S is much shorter.

        The rows of a Gibbs update have different short denominators, and over the common one all
        entries are long. In this form a row needs one long multiplication, and not one an entry.
        """
        values = self._numerators(slice(None))
        if {*map(type, values)} != {int} or max(values).bit_length() < LONG_ENTRY:
            return None
        entries = values[self.table.which]
        row_gcds = np.zeros(self.shape[0], dtype=object)
        np.gcd.at(row_gcds, self.rows, entries)
        reduced = entries // row_gcds[self.rows]
        if 2 * max(map(abs, reduced)).bit_length() > max(values).bit_length():
            return None
        short_part = Sparse(self.shape, self.rows, self.columns, Table.of(reduced))
        return long_integers(row_gcds), short_part

    @cached_property
    def _scaled_cache(self) -> dict[tuple[int, bool], tuple[Any, Array]]:
        """A `Memo` is pickled empty. In a copy, these ids could be those of other factors."""
        return Memo()

    def _scaled_values(self, factor: Any, is_long: bool) -> Array:
        """The distinct numerators times a factor, as FLINT's integers if `is_long`.

        A `Sum` passes the same object at every step, so results are cached under its id, which is
        quicker than a hash. The cache holds the factor too, so that its id cannot be reused.
        """
        key = id(factor), is_long
        if key not in self._scaled_cache:
            values = _times(self._numerators(slice(None)), factor)
            if len(self._scaled_cache) > _CACHED_FACTORS:
                self._scaled_cache.clear()
            self._scaled_cache[key] = factor, long_integers(values) if is_long else values
        return self._scaled_cache[key][1]

    def _after(self, left: Entries) -> Entries:
        # Each entry (i, j) of `left` meets every entry (j, k) of this matrix.
        check_entries(int(np.diff(self.starts)[left.columns].sum()), _UNMERGED_ENTRIES)
        in_left, in_self = expand(self.starts, left.columns)
        terms = left.values.numerators[in_left]
        _spend_on_products(terms, self.denominator, "multiplying out the kernel", _SORTING_WORK)
        if not _is_one(self.table.values):
            terms *= self._numerators(self.table.which[in_self])
        denominator = left.values.denominator * self.denominator
        return _merged(left.rows[in_left], self.columns[in_self], terms, denominator, self.shape[1])


def _spend_on_products(terms: Array, factor: Any, what: str, extra: int = 0) -> None:
    """Count the work of multiplying each term by a number like `factor`, judging by a sample."""
    size = terms.size
    if size and not (size < _FEW_PRODUCTS and type(terms.item(0)) is type(factor) is int):
        sample = terms.item(size // 2) or terms.item(0) or terms.item(-1)
        spend(CALL_WORK + size * (product_work(sample, factor) + extra), what)


def _is_one(values: Any) -> bool:
    """Whether the only value is 1, so that multiplying can be skipped."""
    return len(values) == 1 and bool(values[0] == 1)


def _times(values: Array, factor: Any) -> Array:
    """The values times a factor. For the factor 1 they stay the very same objects."""
    return values if factor == 1 else values * boxed(factor)


def _runs(ordered: Array) -> tuple[Array, Array]:
    """Where each run of equal values starts, and its value."""
    is_first = np.ones(len(ordered), dtype=bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    (starts,) = is_first.nonzero()
    return starts, ordered[starts]


def _merged(rows: Array, columns: Array, terms: Array, denominator: Any, width: int) -> Entries:
    """The entries of the matrix in which each term is added to its cell."""
    cells = rows * width + columns
    order = np.argsort(cells, kind="stable")  # it is quick on runs that are sorted already
    starts, cells = _runs(cells[order])
    # A mere reordering needs no arithmetic.
    sums = terms[order] if len(cells) == len(terms) else np.add.reduceat(terms[order], starts)
    return Entries(*np.divmod(cells, width), Vector(sums, denominator))


class Sum(Operator):
    """Σ weights[j] · parts[j], with no weight identically zero."""

    def __init__(self, weights: Sequence[Scalar], parts: Sequence[Operator]) -> None:
        self.weights, self.parts, self.shape = weights, parts, parts[0].shape

    @cached_property
    def _scales(self) -> Vector:
        """What the numerators of each part are multiplied by: its weight over its denominator."""
        return Vector.of(quotient(w, p.denominator) for w, p in zip(self.weights, self.parts))

    @property
    def denominator(self) -> Any:
        return self._scales.denominator

    def act(self, numerators: Array, forward: bool, factor: Any = 1) -> Array:
        pairs = zip(self.parts, _times(self._scales.numerators, factor))
        return reduce(np.add, (part.act(numerators, forward, scale) for part, scale in pairs))

    def _after(self, left: Entries) -> Entries:
        """left · Σ wⱼKⱼ = Σ wⱼ·(left · Kⱼ), where `_scales` gives the terms one denominator."""
        rows, columns, values = zip(*(part._after(left) for part in self.parts))
        check_entries(sum(map(len, rows)), _UNMERGED_ENTRIES)
        terms = [v.numerators * boxed(scale) for v, scale in zip(values, self._scales.numerators)]
        return _merged(
            np.concatenate(rows),
            np.concatenate(columns),
            np.concatenate(terms),
            left.values.denominator * self.denominator,
            self.shape[1],
        )


class Product(Operator):
    """parts[0] · parts[1] · …, so that a chain takes the step of parts[0] first.

    The parts may be rectangular: a Gibbs update forgets some variables, and then draws them anew.
    The spaces between the parts are called layers, and the narrowest one bounds the rank.
    """

    def __init__(self, parts: Sequence[Operator]) -> None:
        self.parts: list[Operator] = []
        for part in parts:
            self.parts += part.parts if isinstance(part, Product) else [part]
        self.shape = parts[0].shape[0], parts[-1].shape[1]

    @cached_property
    def denominator(self) -> Any:
        return prod(part.denominator for part in self.parts)

    def act(self, numerators: Array, forward: bool, factor: Any = 1) -> Array:
        # The last part takes the factor: in a Gibbs update it is the one whose entries are not 1.
        last = len(self.parts) - 1
        for i in range(last + 1) if forward else range(last, -1, -1):
            numerators = self.parts[i].act(numerators, forward, factor if i == last else 1)
        return numerators

    def _after(self, left: Entries) -> Entries:
        for part in self.parts:
            left = part._after(left)
        return left


def scalars_of(operator: Operator, may_sample: bool = False) -> list[Scalar]:
    """The distinct entries of each leaf, and the weights of each sum.

    With `may_sample`, a few entries stand for all those of a leaf that are `Deferred`. That hides
    no parameter and no negative entry.
    """

    def on_leaf(leaf: Sparse) -> Iterator[Scalar]:
        values = leaf.table.values
        return iter(values.sample() if may_sample and isinstance(values, Deferred) else values)

    lazily: Iterator[Scalar] = operator.fold(
        on_leaf, lambda weights, parts: chain(weights, *parts), chain.from_iterable
    )
    return list(lazily)


def is_rational(operator: Operator) -> bool:
    """Whether all those entries and weights are rational numbers."""
    return operator.fold(
        lambda leaf: leaf.table.is_rational,
        lambda weights, parts: all(parts) and Ratio not in map(type, weights),
        all,
    )


def leaves(operator: Operator) -> list[Sparse]:
    """The sparse matrices that one step applies, each as often as it is applied."""

    def joined(parts: list[list[Sparse]]) -> list[Sparse]:
        return list(chain(*parts))

    return operator.fold(lambda leaf: [leaf], lambda _, parts: joined(parts), joined)

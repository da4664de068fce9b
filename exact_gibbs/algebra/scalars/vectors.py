"""Arrays of exact values.

A `Vector` holds numerators over one denominator, so that iterating a kernel needs no gcd. A `Table`
holds each distinct value once, so that work on values does not grow with the number of states.

Python's integers are the quickest entries of a NumPy array of objects, and hashing a FLINT rational
is slow. Most of the special cases below follow from these two facts.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import sympy as sp
from flint import arb, fmpq, fmpq_mat, fmpz
from numpy.typing import NDArray

from exact_gibbs.algebra.library_internals import coprime_rational
from exact_gibbs.algebra.scalars.conversion import quotient, read, to_sympy
from exact_gibbs.algebra.scalars.costs import is_sparse
from exact_gibbs.algebra.scalars.deferred import Deferred
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, quick_key, ratio, unify
from exact_gibbs.errors import FormulaError

Array: TypeAlias = NDArray[Any]

# A common denominator is used while it is at most four times as long as the longest single one,
# plus this much. Beyond that, the longer numerators cost more than the gcds that they spare.
_SPARE_BITS = 4096
_SPARE_TERMS = 2000


def objects(values: Iterable[Any]) -> Array:
    """A one-dimensional array of Python objects."""
    return np.fromiter(values, dtype=object)


@dataclass(frozen=True, eq=False)
class Vector:
    """numerators / denominator.

    The numerators are integers or polynomials where a common denominator is small, and any scalars
    where it is not. Divide them with `quotient`, never with `/`. A vector of a `BallChain` holds
    balls, but for the integers 0 and 1 where those are known exactly.
    """

    numerators: Array
    denominator: Any = 1

    @staticmethod
    def of(values: Iterable[Scalar]) -> "Vector":
        """The values over their least common denominator, unless that is very long."""
        values = list(values)
        if arb in map(type, values):  # balls have no denominators
            return Vector(objects(values))
        if Ratio not in map(type, values):
            return _over_integers(values)
        values = unify(values)
        common = _common_polynomial(values)
        scaled = (value * common for value in values)
        whole = (int(v.p) if isinstance(v, fmpq) and v.q == 1 else v for v in scaled)
        return Vector(objects(whole), common)

    def __len__(self) -> int:
        return len(self.numerators)

    def __getitem__(self, index: int) -> Scalar:
        return quotient(self.numerators[index], self.denominator)

    def scalars(self) -> list[Scalar]:
        inverse = quotient(ONE, self.denominator)
        return [inverse * numerator for numerator in self.numerators]

    def exprs(self) -> list[sp.Expr]:
        """The entries in SymPy. Each distinct one is converted once."""
        if self.is_in_integers:
            tops, which = _merged(*[objects(map(int, self.numerators.flat))] * 2)
            return list(objects(_in_lowest_terms(tops, self.denominator))[which])
        table = self.table()
        return list(objects(map(to_sympy, table.values))[table.which])

    @property
    def is_in_integers(self) -> bool:
        return {type(self.denominator), *map(type, self.numerators.flat)} <= {int, fmpz}

    def table(self) -> "Table":
        """The entries, flattened. Each distinct numerator is divided once."""
        return Table.of(self.numerators.ravel()).map(lambda top: quotient(top, self.denominator))

    def take(self, chosen: Array) -> "Vector":
        """The entries that a mask, or an array of indices, picks."""
        return Vector(self.numerators[chosen], self.denominator)

    def total(self) -> Scalar:
        return quotient(self.numerators.sum(), self.denominator)

    def dot(self, other: "Vector") -> Scalar:
        return quotient(self.numerators.dot(other.numerators), self.denominator * other.denominator)

    def normalised(self) -> "Vector":
        """The multiple whose entries sum to 1.

        The old denominator cancels, so the sum of the numerators takes its place.
        """
        return Vector(self.numerators, self.numerators.sum())

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(
            self.numerators * boxed(other.denominator) - other.numerators * boxed(self.denominator),
            self.denominator * other.denominator,
        )


def _in_lowest_terms(tops: Array, bottom: Any) -> Iterator[sp.Rational]:
    """Each integer over one denominator, with a single long gcd for all.

    What one numerator shares with the denominator, their product shares too. That is usually short.
    """
    if not bottom:
        raise ZeroDivisionError("a vector has the denominator 0")
    modulus, product = abs(fmpz(bottom)), fmpz(1)
    long_tops = long_integers(tops if bottom > 0 else -tops)
    for top in filter(None, long_tops):
        product = product * top % modulus
    shared = product.gcd(modulus)
    for top in long_tops:
        common = top.gcd(shared) if top else modulus
        yield coprime_rational(int(top // common), int(modulus // common))


def long_integers(values: Array) -> Array:
    """The same values, with Python's integers as FLINT's, which multiply faster when long."""
    return objects(fmpz(value) if type(value) is int else value for value in values)


def boxed(value: Any) -> Array:
    """A value that NumPy broadcasts as it is, without a cast to a machine number."""
    return objects([value])


def _common_polynomial(values: Sequence[Scalar]) -> Any:
    """The least common denominator, or 1 if that is slow to find or much larger than each one."""
    ratios = [value for value in values if isinstance(value, Ratio)]
    if not ratios or ratios[0].field.is_wide:  # its denominators do not show their common factors
        return 1
    poly = ratios[0].field.one
    longest = max(len(value.denominator) for value in ratios)
    for value in ratios:
        if is_sparse(poly):
            return 1
        poly *= value.denominator / poly.gcd(value.denominator)
        if len(poly) > _SPARE_TERMS + 4 * longest:
            return 1
    return 1 if poly.is_one() else ratio(ratios[0].field, poly)


def _over_integers(values: list[Any]) -> Vector:
    """`Vector.of` for rationals.

    FLINT finds the common denominator of a whole matrix in one call. It is given runs that double
    in length, so that a denominator which grows too long is noticed early.
    """
    runs, common, start = [], fmpz(1), 0
    while run := values[start : 2 * start + 256]:  # most vectors fit in the first run
        runs.append(fmpq_mat(1, len(run), run).numer_denom())
        common, start = common.lcm(runs[-1][1]), start + len(run)
        excess = common.bit_length() - _SPARE_BITS
        if excess > 0 and excess > 4 * max(v.denominator.bit_length() for v in values[:start]):
            return Vector(objects(values))  # too long: each value keeps its own denominator
    scaled = (top if bottom == common else top * (common // bottom) for top, bottom in runs)
    numerators = itertools.chain.from_iterable(matrix.entries() for matrix in scaled)
    return Vector(objects(map(int, numerators)), int(common))


@dataclass(frozen=True, eq=False)
class Table:
    """Entry i is `values[which[i]]`."""

    values: Sequence[Scalar]
    which: Array

    @staticmethod
    def of(entries: Iterable[Scalar]) -> "Table":
        """The table of these entries, with equal ones merged."""
        entries = objects(entries)
        if {*map(type, entries)} == {int}:
            integers, which = _merged(entries, entries)
            return Table(list(map(fmpq, integers)), which)
        entries, places = _merged(entries, map(id, entries))  # at a tenth of the cost of a key
        values, which = _merged(entries, (e if type(e) is int else quick_key(e) for e in entries))
        return Table(unify(v if isinstance(v, Ratio) else fmpq(v) for v in values), which[places])

    @staticmethod
    def read(entries: Any, describe: Callable[[int], str]) -> tuple["Table", fmpq]:
        """Users' numbers or formulas, and their rounding. `describe(i)` names entry i.

        Each distinct entry is read once. Plain numbers and text are told apart by type and value,
        and anything else by identity.
        """
        if isinstance(entries, np.ndarray) and entries.dtype.kind in "biuf":
            unread, which = np.unique(entries, return_inverse=True)
        else:
            entries = list(entries)
            as_given = Table(entries, np.arange(len(entries)))
            if (kinds := as_given.kinds) == {fmpq}:
                return as_given, ZERO  # nothing needs reading, so equal entries are left unmerged
            entries = objects(entries)
            keys: Iterable[Any] = map(id, entries)  # hashing a fraction costs more than reading it
            if kinds == {int}:
                keys = entries
            elif not kinds.isdisjoint((int, float, str)):
                keys = ((type(e), e) if type(e) in (int, float, str) else id(e) for e in entries)
            unread, which = _merged(entries, keys)
            if kinds <= {Fraction, int}:
                return Table([fmpq(*e.as_integer_ratio()) for e in unread], which), ZERO
        values, rounding = [], ZERO
        for place, entry in enumerate(unread):
            try:
                value, error = read(entry)
            except FormulaError as cause:
                raise FormulaError(f"{describe(int(np.argmax(which == place)))}: {cause}") from None
            values.append(value)
            if error:
                rounding = max(rounding, error)
        return Table(unify(values), which), rounding

    def __len__(self) -> int:
        return len(self.which)

    def __getitem__(self, index: int) -> Scalar:
        return self.values[self.which[index]]

    def take(self, indices: Array) -> "Table":
        """The entries at these indices. The values are shared, and so is what is known of them."""
        taken = Table(self.values, self.which[indices])
        for name in vars(self).keys() & {"cleared", "kinds"}:
            vars(taken)[name] = vars(self)[name]
        return taken

    def map(self, function: Callable[[Scalar], Scalar]) -> "Table":
        """The function of each entry, computed once for each distinct value."""
        return Table(unify(map(function, self.values)), self.which)

    def first(self, place: int) -> int:
        """The first entry that holds `values[place]`."""
        return int(np.argmax(self.which == place))

    @cached_property
    def kinds(self) -> set[type]:
        """The types of the values."""
        return {Ratio} if isinstance(self.values, Deferred) else {*map(type, self.values)}

    @property
    def is_rational(self) -> bool:
        return Ratio not in self.kinds

    @cached_property
    def cleared(self) -> Vector:
        """The distinct values over a common denominator."""
        return Vector.of(self.values)

    @cached_property
    def nonzero(self) -> Array:
        """For each entry, whether it is not identically zero."""
        if all(self.values):  # the usual case, and six times as quick
            return np.ones(len(self), dtype=bool)
        mask: Array = np.fromiter(map(bool, self.values), bool)[self.which]
        return mask

    def used(self, chosen: Array) -> "Table":
        """The chosen entries, without the values that none of them holds."""
        places, which = distinct(self.which[chosen])
        if len(places) == len(self.values):  # none is dropped, so `cleared` can be shared
            return self.take(chosen)
        return Table(objects(self.values)[places].tolist(), which)

    def vector(self) -> Vector:
        """All the entries over a common denominator."""
        return Vector(self.cleared.numerators[self.which], self.cleared.denominator)


def _merged(entries: Array, keys: Iterable[Any]) -> tuple[Array, Array]:
    """One entry for each distinct key, in order of appearance, and each entry's place in them."""
    places: dict[Any, int] = defaultdict(
        itertools.count().__next__
    )  # a new key gets the next number
    which = np.fromiter(map(places.__getitem__, keys), np.intp)
    merged = np.empty(len(places), dtype=object)
    merged[which] = entries
    return merged, which


def formula_products(first: Array, second: Array) -> Array:
    """Entry by entry, for two vectors. The same two objects are multiplied only once.

    A symmetric model has few distinct weights and probabilities, and a product of formulas takes
    tens of times as long as looking it up.
    """
    first, second = np.asarray(first, object), np.asarray(second, object)  # which keeps ids apart
    places, which = _merged(np.arange(len(first)), zip(map(id, first), map(id, second)))
    chosen = places.astype(np.intp)
    return np.asarray((first[chosen] * second[chosen])[which])


def distinct(codes: Array) -> tuple[Array, Array]:
    """The distinct values of non-negative integers in order, and each entry's place among them.

    Where the integers are small, marking them in an array is quicker than `np.unique`'s sort.

    Small means at most 8 times their count, which keeps the work on that array linear.
    """
    if codes.dtype != object and len(codes) and (top := int(codes.max())) <= 8 * len(codes):
        present = np.zeros(top + 1, dtype=bool)
        present[codes] = True
        (values,), places = present.nonzero(), np.empty(top + 1, dtype=np.intp)
        places[values] = np.arange(len(values))
        return values, places[codes]
    return np.unique(codes, return_inverse=True)


def sum_by(groups: Array, entries: Array, count: int) -> Array:
    """The sum of the entries in each of `count` groups."""
    sums = np.zeros(count, dtype=entries.dtype)
    np.add.at(sums, groups, entries)
    return sums


def expand(starts: Array, rows: Array) -> tuple[Array, Array]:
    """All entries of some rows of a table whose row r has the entries starts[r] to starts[r + 1].

    For each, the position of its row in `rows`, and its own index.

    >>> [part.tolist() for part in expand(np.array([0, 2, 3]), np.array([1, 0]))]
    [[0, 1, 1], [2, 0, 1]]
    """
    counts = starts[rows + 1] - starts[rows]
    owner = np.arange(len(rows)).repeat(counts)
    return owner, np.arange(len(owner)) + (starts[rows + 1] - counts.cumsum())[owner]


def row_starts(rows: Array, count: int) -> Array:
    """Where each row begins, for entries that are sorted by row."""
    return np.concatenate(([0], np.bincount(rows, minlength=count).cumsum()))


def row_numbers(starts: Array) -> Array:
    """The row of each entry: the inverse of `row_starts`."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))

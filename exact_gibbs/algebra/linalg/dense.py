"""Rational matrices that are mostly full, with mostly distinct entries.

A matrix of counts divided by their row sums has a short denominator in each row, but the common
denominator of all rows is about as many times longer as there are rows. So such a matrix is held
as a FLINT integer matrix with a denominator for each row.
"""

from contextlib import suppress
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from exact_gibbs.algebra.linalg.operators import STEP, Sparse
from exact_gibbs.algebra.linalg.work import product_work
from exact_gibbs.algebra.scalars.vectors import Array, Table, objects
from exact_gibbs.budget import spend
from exact_gibbs.errors import TooLargeError

_LEAST_ENTRIES = 2500  # with fewer, either form is quick
_MOST_BITS = 2**34  # 2 GB, for the entries over their common denominator


def matrix(shape: tuple[int, int], rows: Array, columns: Array, table: Table) -> Sparse:
    """The operator with these entries, as `Dense` if that suits them and otherwise as `Sparse`."""
    # At least a third of the cells are filled, and a value fills fewer than 8 on average.
    mostly_full = len(rows) >= max(_LEAST_ENTRIES, shape[0] * shape[1] // 3)
    mostly_distinct = 8 * len(table.values) > len(rows)
    if mostly_full and mostly_distinct and {*map(type, table.values)} == {fmpq}:
        return Dense(shape, rows, columns, table)
    return Sparse(shape, rows, columns, table)


class Rowwise(NamedTuple):
    """Entry (i, j) is integers[i, j] / denominators[i]."""

    integers: fmpz_mat
    denominators: list[fmpz]
    floats: Array | None
    """The entries, rounded; None if the integers are too long for floats."""


class Dense(Sparse):
    """It acts as `Sparse` does, but avoids putting every entry over the common denominator."""

    @cached_property
    def rowwise(self) -> Rowwise:
        """The matrix with each row over its own least common denominator."""
        values, width = objects(self.table.values), self.shape[1]
        cells, denominators = [], []
        for start, end in pairwise(self.starts.tolist()):
            row = np.zeros(width, dtype=object)
            row[self.columns[start:end]] = values[self.table.which[start:end]]
            numerators, denominator = fmpq_mat(1, width, row.tolist()).numer_denom()
            cells += numerators.entries()
            denominators.append(denominator)
        floats = None
        with suppress(OverflowError):
            scales = np.array(list(map(float, denominators)))
            floats = np.fromiter(map(float, cells), float).reshape(self.shape) / scales[:, None]
        return Rowwise(fmpz_mat(*self.shape, cells), denominators, floats)

    @cached_property
    def denominator(self) -> int:
        return int(reduce(fmpz.lcm, self.rowwise.denominators))

    def _numerators(self, places: Any) -> Array:
        """As in `Sparse`, but computed only for the values that are asked for."""
        values, common = self.table.values, fmpq(self.denominator)
        chosen = np.arange(len(values))[places].tolist()
        if len(chosen) * self.denominator.bit_length() > _MOST_BITS:
            raise TooLargeError(
                "the entries of this matrix are too long over a common denominator; "
                "use a smaller matrix, or fewer digits"
            )
        return objects(int(values[place] * common) for place in chosen)

    def act(self, numerators: Array, forward: bool, factor: Any = 1) -> Array:
        """K = D⁻¹N for a diagonal D, so scale the vector before N if forward, and else after it.

        FLINT's product serves for one vector of integers. Anything else goes the way of `Sparse`.
        """
        if numerators.ndim > 1 or not {*map(type, numerators), type(factor)} <= {int, fmpz}:
            return super().act(numerators, forward, factor)
        # No product here costs a call from Python.
        spend(len(self.rows) * product_work(max(numerators)) // 10, STEP)
        integers, denominators, _ = self.rowwise
        scales = objects(self.denominator * factor // bottom for bottom in denominators)
        if forward:
            product = fmpz_mat(1, len(scales), (numerators * scales).tolist()) * integers
            return objects(map(int, product.entries()))
        product = integers * fmpz_mat(len(numerators), 1, numerators.tolist())
        return objects(map(int, objects(product.entries()) * scales))

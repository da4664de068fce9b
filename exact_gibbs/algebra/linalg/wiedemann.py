"""The characteristic polynomial χ of a sparse rational matrix K, modulo many primes (Wiedemann).

By Cayley–Hamilton the sequence u·Kᵏ·v satisfies χ, so its shortest recurrence, which 2n terms
determine, divides χ. For random u and v it is usually χ itself. Where it falls short by d degrees,
because of repeated eigenvalues, the traces of K, …, Kᵈ give the d + 1 leading coefficients of χ,
and those determine the missing factor. So chance affects the time, and never the result.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np
from flint import fmpq, fmpz_mod_poly_ctx, nmod, nmod_poly

from exact_gibbs.algebra.linalg.operators import Entries, Operator, Product
from exact_gibbs.algebra.scalars.vectors import Array, Vector, row_starts

_MOST_MISSING = 6  # degrees; higher powers of K are dense, so their traces cost too much
_CACHED_ENTRIES = 40_000  # a batch of primes should stay in the processor's cache


def prime_bits(entries: Entries) -> int:
    """For primes of this many bits, a row's sum of products fits a machine word."""
    return (64 - int(np.bincount(entries.rows).max()).bit_length()) // 2


def residues(operator: Operator, entries: Entries, primes: Iterator[int]) -> Iterator[nmod_poly]:
    """det(z − K) modulo each prime in turn. Stops if too many eigenvalues are repeated."""
    size, table = operator.shape[0], entries.values.table()

    @cache
    def trace(power: int) -> fmpq:
        """tr K^power, exactly, so that it serves for every prime."""
        rows, columns, cells = Product([operator] * power).entries() if power > 1 else entries
        return Vector(cells.numerators[rows == columns], cells.denominator).total()

    batch_size = 1  # at first, since one prime shows whether the method applies
    while batch := list(islice(primes, batch_size)):
        data = np.array([[int(nmod(v, p)) for v in table.values] for p in batch], dtype=np.uint64)
        for prime, terms in zip(batch, _sequences(entries, data[:, table.which], batch, size)):
            recurrence = fmpz_mod_poly_ctx(prime).minpoly(terms)
            divisor = nmod_poly(list(map(int, recurrence.coeffs())), prime)
            missing = size - divisor.degree()
            if missing > _MOST_MISSING:
                return
            leading = [nmod(1, prime)]  # the coefficients from the top, by Newton's identities
            for k in range(1, missing + 1):
                total = sum(leading[k - j] * nmod(trace(j), prime) for j in range(1, k + 1))
                leading.append(-total / k)
            # The quotient of χ by the divisor depends on no lower coefficient of χ.
            truncated = nmod_poly(leading[::-1], prime).left_shift(size - missing)
            yield divisor * (truncated // divisor)
        batch_size = 1 + _CACHED_ENTRIES // len(entries.rows)


def _sequences(entries: Entries, data: Array, primes: list[int], size: int) -> list[list[int]]:
    """For each prime, 2n integers that are u·Kᵏ·v modulo it. Row i of `data` is K modulo prime i.

    The copies of K form one block-diagonal matrix, so that one call to SciPy steps them all.
    """
    from scipy.sparse import csr_array

    offsets = size * np.arange(len(primes))[:, None]
    columns, total = (entries.columns + offsets).astype(np.int32), size * len(primes)
    starts = row_starts((entries.rows + offsets).ravel(), total).astype(np.int32)
    matrix = csr_array((data.ravel(), columns.ravel(), starts), shape=(total, total))
    moduli = np.repeat(np.array(primes, dtype=np.uint64), size)
    vector = np.random.default_rng(0).integers(2**32, size=total, dtype=np.uint64) % moduli
    # With 16 bits here and 32 in the vector, a sum of up to 2¹⁶ products fits a word.
    probe = np.random.default_rng(1).integers(2**16, size=size, dtype=np.uint64)
    terms = []
    for _ in range(2 * size):
        terms.append(vector.reshape(-1, size) @ probe)
        vector = matrix @ vector % moduli
    return list(np.transpose(terms).tolist())

"""The characteristic polynomial of a sparse rational matrix modulo many primes (Wiedemann).

The shortest recurrence of 2n terms of u·Kᵏ·v divides it. Where that falls short by a few degrees,
because of repeated eigenvalues, the traces of the first powers of K give the rest.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np
from flint import fmpq, fmpz_mod_poly_ctx, nmod, nmod_poly

from exact_gibbs.algebra.linalg.operators import Entries, Operator, Product
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, row_starts

_SHORTFALL = 6
_CACHED_ENTRIES = 40_000  # a batch of primes should stay in the processor's cache


def prime_bits(entries: Entries) -> int:
    """Below this many bits, a row's sum of products fits a machine word."""
    return (64 - int(np.bincount(entries.rows).max()).bit_length()) // 2


def residues(operator: Operator, entries: Entries, primes: Iterator[int]) -> Iterator[nmod_poly]:
    """det(z − K) modulo each prime in turn. Stops if too many eigenvalues are repeated."""
    size, table = operator.shape[0], Table.of(entries.values.numerators)
    values = [value / entries.values.denominator for value in table.values]

    @cache
    def trace(power: int) -> fmpq:
        rows, columns, own = Product([operator] * power).entries() if power > 1 else entries
        return Vector(own.numerators[rows == columns], own.denominator).total()

    width = 1
    while batch := list(islice(primes, width)):
        data = np.array([[int(nmod(v, p)) for v in values] for p in batch], dtype=np.uint64)
        for prime, terms in zip(batch, _sequences(entries, data[:, table.which], batch, size)):
            found = nmod_poly(
                list(map(int, fmpz_mod_poly_ctx(prime).minpoly(terms).coeffs())), prime
            )
            if (short := size - found.degree()) > _SHORTFALL:
                return
            top = [nmod(1, prime)]  # the leading coefficients, by Newton's identities
            for k in range(1, short + 1):
                top.append(-sum(top[k - j] * nmod(trace(j), prime) for j in range(1, k + 1)) / k)
            leading = nmod_poly(top[::-1], prime).left_shift(size - short)
            yield found * (leading // found)
        width = 1 + _CACHED_ENTRIES // len(entries.rows)


def _sequences(entries: Entries, data: Array, primes: list[int], size: int) -> list[list[int]]:
    """One block of a block-diagonal matrix for each prime."""
    from scipy.sparse import csr_array

    offsets = size * np.arange(len(primes))[:, None]
    columns, total = (entries.columns + offsets).astype(np.int32), size * len(primes)
    starts = row_starts((entries.rows + offsets).ravel(), total).astype(np.int32)
    matrix = csr_array((data.ravel(), columns.ravel(), starts), shape=(total, total))
    moduli = np.repeat(np.array(primes, dtype=np.uint64), size)
    vector = np.random.default_rng(0).integers(2**32, size=total, dtype=np.uint64) % moduli
    probe = np.random.default_rng(1).integers(2**16, size=size, dtype=np.uint64)
    terms = []
    for _ in range(2 * size):
        terms.append(vector.reshape(-1, size) @ probe)
        vector = matrix @ vector % moduli
    found: list[list[int]] = np.transpose(terms).tolist()
    return found

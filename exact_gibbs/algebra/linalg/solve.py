"""Exact linear systems, and the reconstruction of fractions from approximations."""

from collections.abc import Sequence

import numpy as np
from flint import fmpq, fmpq_mat, fmpz_mat

from exact_gibbs.algebra.linalg.work import length, product_work, require
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, unify
from exact_gibbs.algebra.scalars.vectors import Array, objects
from exact_gibbs.budget import spend


def solve(matrix: Array, right: Array) -> Array:
    """X with matrix @ X = right, for two-dimensional arrays of scalars or integers.

    Raises `ZeroDivisionError` if the matrix is singular.
    """
    size, width = right.shape
    left_entries, right_entries = matrix.ravel().tolist(), right.ravel().tolist()
    if Ratio not in (kinds := {*map(type, left_entries), *map(type, right_entries)}):
        kind = fmpq_mat if fmpq in kinds else fmpz_mat
        bits = max(map(length, matrix.diagonal()), default=0)
        spend(size**3 * width**0.5 * (1 + bits / 60), f"a system in {size:,} unknowns")
        found = kind(size, size, left_entries).solve(kind(size, width, right_entries))
        return objects(found.entries()).reshape(size, width)
    require(220 * size**4, *symbolic_system(size))
    entries = unify(ZERO + entry for entry in np.hstack((matrix, right)).ravel())
    rows = [dict(enumerate(row)) for row in objects(entries).reshape(size, -1)]
    return _eliminate([{j: entry for j, entry in row.items() if entry} for row in rows], width)


def symbolic_system(size: int) -> tuple[str, str]:
    """What a refusal calls the system, and its advice."""
    return (
        f"a system in {size:,} unknowns with symbolic entries",
        "give the parameters rational values and use rational weights",
    )


def _eliminate(rows: list[dict[int, Scalar]], width: int) -> Array:
    """Gaussian elimination on sparse rows, with the shortest row as pivot."""
    size, pivots = len(rows), []
    for column in range(size):
        holding = [i for i, row in enumerate(rows) if column in row]
        if not holding:
            raise ZeroDivisionError("singular matrix")
        pivot = rows.pop(min(holding, key=lambda i: len(rows[i])))
        inverse = 1 / pivot.pop(column)
        pivots.append(pivot := {j: entry * inverse for j, entry in pivot.items()})
        for row in rows:
            if multiple := row.pop(column, None):
                spend(sum(product_work(e, multiple) for e in pivot.values()), "an elimination")
                for j, entry in pivot.items():
                    if updated := row.pop(j, ZERO) - multiple * entry:
                        row[j] = updated
    solution = np.full((size, width), ZERO, dtype=object)
    for column, pivot in reversed(list(enumerate(pivots))):
        for k in range(width):
            known = sum((entry * solution[j, k] for j, entry in pivot.items() if j < size), ZERO)
            solution[column, k] = pivot.get(size + k, ZERO) - known
    return solution


def reconstruct(residues: Sequence[int], modulus: int) -> list[fmpq] | None:
    """Small fractions with these residues, if there are any. They are a guess, to be checked."""
    values, common = [], 1
    for residue in residues:
        top = residue * common % modulus
        top -= modulus * (2 * top > modulus)
        if top.bit_length() + 32 > modulus.bit_length():
            if (found := small_multiple(top, modulus)) is None:
                return None
            top, common = found[0], common * found[1]
        values.append(fmpq(top, common))
    return values


def small_multiple(value: int, modulus: int) -> tuple[int, int] | None:
    """(r, q) with q·value ≡ r, and q·|r| far below the modulus: Euclid, up to a large quotient."""
    a, b, p, q = modulus, value % modulus, 0, 1
    while b and a.bit_length() - b.bit_length() < 32:
        whole, rest = divmod(a, b)
        a, b, p, q = b, rest, q, p - whole * q
    if not b and a.bit_length() < 32:
        return None
    return (b, q) if q > 0 else (-b, -q)

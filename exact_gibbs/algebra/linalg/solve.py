"""Exact linear systems. `solve` is the one entry, and the entries of the system choose its method.

1. Rational entries go to FLINT, which lifts a solution modulo a prime and so avoids long
   intermediate numbers.

Other entries would need a gcd of polynomials at every step of an elimination. Two kinds can be
turned into rational ones:

2. With radicals alone, each unknown in a number field of degree d becomes d rational unknowns.
3. With one parameter or exponential, a huge integer stands in for it (see `kronecker`).
4. All else, and a system so small that setting up 2 or 3 does not pay, goes by sparse elimination.
   Its answers swell with each further parameter, so it reaches only a few dozen unknowns.

A stationary law can often be guessed without building its system: see `markov.stationary`.
"""

from operator import mul

import numpy as np
from flint import fmpq, fmpq_mat, fmpz_mat

from exact_gibbs import limits
from exact_gibbs.algebra.linalg import kronecker
from exact_gibbs.algebra.linalg.work import length, product_work, term_count
from exact_gibbs.algebra.scalars.fields import Field, RootField
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.rational_functions import (
    Ratio,
    Scalar,
    free_of_roots,
    ratio,
    summands,
    unify,
    used_variables,
)
from exact_gibbs.algebra.scalars.vectors import Array, Table, objects
from exact_gibbs.budget import require, spend

_SMALL = 6  # unknowns, up to which elimination is as fast as the other methods
_COORDINATES = 1024  # rational unknowns, up to which they stand for unknowns with radicals


def solve(matrix: Array, right: Array) -> Array:
    """X with matrix·X = right, for two-dimensional arrays of scalars or integers.

    Raises `ZeroDivisionError` if the matrix is singular.
    """
    size, width = right.shape
    augmented = np.hstack((matrix, right))
    kinds = set(map(type, augmented.flat))
    if Ratio not in kinds:
        # One factorisation, and lifting to about size·bits bits. Right sides share some work.
        bits = max(map(length, matrix.diagonal()), default=0)
        spend(size**3 * width**0.5 * (1 + bits / 60), f"a system in {size:,} unknowns")
        kind = fmpq_mat if fmpq in kinds else fmpz_mat
        solution = kind(matrix.tolist()).solve(kind(right.tolist()))
        return objects(solution.entries()).reshape(size, width)

    # size³ operations on entries whose degree grows with size. The default budget reaches 128.
    require(100 * size**4, *symbolic_system(size))
    entries = unify(ZERO + entry for entry in augmented.flat)
    rows = objects(entries).reshape(size, -1)
    ratios = [entry for entry in entries if isinstance(entry, Ratio)]
    if not ratios:  # they were rationals in disguise
        return solve(rows[:, :size], rows[:, size:])
    field = ratios[0].field.home
    if isinstance(field, RootField) and field.has_only_roots:
        return _solve_with_roots(rows, field)
    if size <= _SMALL:
        return _eliminate(rows)
    variables = {i for entry in ratios for i in used_variables(entry)}  # 0 stands for the radicals
    if len(variables) > 1:
        # Each further variable multiplies the terms of the answer by about `size`.
        work = 60_000 * size ** (1 + len(variables)) * max(map(term_count, ratios))
        require(work, *symbolic_system(size))
    elif variables != {0} and not field.is_wide:  # one parameter or exponential, and no radical
        return kronecker.solve(rows, field, variables.pop(), *symbolic_system(size))
    elif field.modulus and size * field.modulus.degrees()[0] <= _COORDINATES:
        return _solve_by_coordinates(rows, field)
    return _eliminate(rows)


def symbolic_system(size: int) -> tuple[str, str]:
    """What a refusal calls a system whose entries are not rational, and the advice it gives."""
    return (
        f"a system in {size:,} unknowns with symbolic entries",
        "give the parameters rational values and use rational weights",
    )


def _solve_with_roots(rows: Array, field: RootField) -> Array:
    """Solve an augmented system whose entries are numbers with many roots.

    Elimination cancels few common factors there, so each unknown doubles the length of the numbers,
    and their terms grow until they fill the field's basis.
    """
    size = len(rows)
    if size * field.degree <= _COORDINATES:
        return _solve_by_coordinates(rows, field)
    longest = max(sum(map(term_count, summands(entry))) for entry in rows.flat)
    terms = min(field.degree, longest ** min(size, 64), limits.TERMS)
    require(100 * size**2 * 2 ** min(2 * size, 64) * terms**2, *symbolic_system(size))
    return _eliminate(rows)


def _solve_by_coordinates(rows: Array, field: Field) -> Array:
    """Solve an augmented system over a number field, as a rational one in its basis of monomials.

    Multiplying by an entry is a linear map of the field, so each entry becomes a square block. The
    first column of a block is the entry times 1: its coordinates, as the right side needs them.
    """
    basis = field.basis()
    size, degree = len(rows), len(basis)
    place = {monomial.monomial(0): k for k, monomial in enumerate(basis)}
    table = Table.of(rows.ravel()).map(free_of_roots)
    blocks = np.full((len(table.values), degree, degree), ZERO, dtype=object)
    for block, value in zip(blocks, table.values):
        for k, power in enumerate(basis):
            product = power * (value.numerator if isinstance(value, Ratio) else value)
            for exponents, coefficient in field.reduce(product).terms():
                block[place[exponents], k] = coefficient
    cells = blocks[table.which.reshape(rows.shape)].swapaxes(1, 2)
    left, right = cells[:, :, :size], cells[:, :, size:, 0]
    solution = solve(left.reshape(size * degree, -1), right.reshape(size * degree, -1))
    by_entry = solution.reshape(size, degree, -1).swapaxes(1, 2).reshape(-1, degree)
    values = (ratio(field, sum(map(mul, basis, coordinates))) for coordinates in by_entry)
    return objects(values).reshape(size, -1)


def _eliminate(augmented: Array) -> Array:
    """Gaussian elimination on sparse rows. The shortest row is the pivot, which limits fill-in."""
    size = len(augmented)
    rows = [{j: entry for j, entry in enumerate(row) if entry} for row in augmented]
    pivots: list[dict[int, Scalar]] = []  # row k of the triangular system, less its leading 1
    for column in range(size):
        candidates = [i for i, row in enumerate(rows) if column in row]
        if not candidates:
            raise ZeroDivisionError("singular matrix")
        pivot = rows.pop(min(candidates, key=lambda i: len(rows[i])))
        inverse = 1 / pivot.pop(column)
        pivot = {j: entry * inverse for j, entry in pivot.items()}
        pivots.append(pivot)
        for row in rows:
            if multiple := row.pop(column, None):
                work = sum(product_work(entry, multiple) for entry in pivot.values())
                spend(work, *symbolic_system(size))
                for j, entry in pivot.items():
                    if updated := row.pop(j, ZERO) - multiple * entry:
                        row[j] = updated
    # Back substitution, from the last unknown. Column size + k is the k-th right side.
    solution = np.full(augmented[:, size:].shape, ZERO, dtype=object)
    for i, k in reversed(list(np.ndindex(solution.shape))):
        later = sum((entry * solution[j, k] for j, entry in pivots[i].items() if j < size), ZERO)
        solution[i, k] = pivots[i].get(size + k, ZERO) - later
    return solution

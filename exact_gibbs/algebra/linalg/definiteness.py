"""Whether a quadratic form is ever negative."""

from collections.abc import Iterator

import numpy as np
from flint import ctx

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.balls import enclose, sign_at
from exact_gibbs.algebra.scalars.conversion import Scalar, parameters
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import Array, objects


def is_positive_definite(matrix: Array) -> bool | None:
    """For a symmetric matrix of balls. False if it is not even semidefinite; None if unsure."""
    while len(matrix):
        if not (pivot := matrix[0, 0]) > 0:
            return False if pivot < 0 else None
        matrix = matrix[1:, 1:] - np.outer(matrix[1:, 0] / pivot, matrix[0, 1:])
    return True


def _simple_directions(matrix: Array) -> Iterator[Array]:
    """Guesses in small integers: one coordinate, then the lowest eigenvector ever more finely."""
    floats = to_floats(matrix.ravel()).reshape(matrix.shape)
    if np.isfinite(floats).all():
        lowest = np.linalg.eigh(floats)[1][:, 0]
        lowest /= lowest[np.abs(lowest).argmax()]
        for guess in (*np.eye(len(matrix)), *(np.rint(lowest * 2**k) for k in range(0, 24, 2))):
            if guess @ floats @ guess < -1e-12 * np.abs(guess) @ np.abs(floats) @ np.abs(guess):
                yield objects(map(int, guess))


def negative_directions(matrix: Array, domain: Domain) -> Iterator[tuple[Array, Scalar]]:
    """Vectors f whose f·M·f may be negative, with that value. M is a symmetric matrix of scalars.

    If there are none, M is semidefinite wherever the pivots of an elimination are not zero.
    """
    if len(matrix) and not any(map(parameters, matrix.flat)):
        for guess in _simple_directions(matrix):
            if sign_at(value := ZERO + guess @ matrix @ guess) == -1:
                yield guess, value
        with ctx.workprec(128 + 2 * len(matrix)):
            if is_positive_definite(np.frompyfunc(enclose, 1, 1)(matrix)):
                return
    basis = np.eye(len(matrix), dtype=object)
    while (nonzero := matrix.astype(bool)).any():
        if not nonzero.diagonal().any():
            i, j = np.argwhere(nonzero)[0]
            yield basis[i] - basis[j] * matrix[i, j : j + 1], -2 * matrix[i, j] ** 2
            return
        i = nonzero.diagonal().argmax()
        if -1 in domain.signs(matrix[i, i]):
            yield basis[i], matrix[i, i]
        rest = np.arange(len(matrix)) != i
        multiples = matrix[rest, i] / matrix[i, i : i + 1]
        basis = basis[rest] - np.outer(multiples, basis[i])
        matrix = matrix[rest][:, rest] - np.outer(multiples, matrix[i, rest])

"""The stationary law of an irreducible operator: guess fast, then check exactly."""

from collections.abc import Iterator
from math import gcd

import numpy as np
from flint import fmpq, fmpz, fmpz_poly

from exact_gibbs.algebra.linalg.dense import Dense
from exact_gibbs.algebra.linalg.numerical import anchored_solver, to_floats
from exact_gibbs.algebra.linalg.operators import Operator, Product, Sparse, is_rational
from exact_gibbs.algebra.linalg.packing import solve_within_limits
from exact_gibbs.algebra.linalg.solve import small_multiple
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, boxed, objects
from exact_gibbs.errors import TooLargeError
from exact_gibbs.markov.classes import digraph

_SMALL = 40  # states, up to which a direct solution is as fast as any guess
_GAIN = 44  # bits for each round of refinement


def keeps(operator: Operator, law: Vector) -> bool:
    """Whether law K = law, exactly."""
    pushed = operator.act(law.numerators, True)
    return bool((pushed == law.numerators * boxed(operator.denominator)).all())


def restricted(operator: Operator, states: Array) -> Operator:
    """The rows and columns of some states, given in increasing order."""
    size, count = operator.shape[0], len(states)
    if count == size:
        return operator
    ones = Table([ONE], np.zeros(count, dtype=np.intp))
    back = Sparse((size, count), states, np.arange(count), ones)
    return Product([Sparse.sending(states, size), operator, back])


def stationary(operator: Operator) -> Vector:
    """The one law that an irreducible stochastic operator keeps."""
    for guess in _guesses(operator):
        if any(guess.numerators) and keeps(operator, guess):
            return guess.normalised()
    matrix, denominators = _by_rows(operator)
    matrix[np.diag_indices_from(matrix)] -= denominators
    matrix[:, 0] = 0
    matrix[0, 0] = 1
    first = np.zeros((len(matrix), 1), dtype=object)
    first[0, 0] = 1
    return Vector(
        Vector.of(solve_within_limits(matrix.T, first)[:, 0]).numerators * denominators
    ).normalised()


def _by_rows(operator: Operator) -> tuple[Array, Array]:
    """The numerators of the matrix, and a denominator for each row."""
    if isinstance(operator, Dense):
        whole, own, _ = operator.rowwise
        return objects(whole.entries()).reshape(operator.shape), objects(map(int, own))
    matrix, denominator = operator.dense()
    if {*map(type, matrix.flat)} != {int}:
        return matrix, boxed(denominator)
    contents = objects(gcd(denominator, *row) for row in matrix)
    return matrix // contents[:, None], boxed(denominator) // contents


def _guesses(operator: Operator) -> Iterator[Vector]:
    rational = is_rational(operator)
    if operator.shape[0] > _SMALL or not rational:
        if (balanced := _along_tree(operator)) is not None:
            yield balanced
        if rational:
            yield from _refined(operator)
        if isinstance(operator, Dense):
            yield from _lifted(operator)


def _first_triangle_balances(operator: Operator) -> bool:
    """Kolmogorov's criterion on the first three states, which most sweeps fail at once."""
    rows, columns, values = operator.entries(np.arange(min(operator.shape[0], 3)))
    corner, near = np.zeros((3, 3), dtype=object), columns < 3
    corner[rows[near], columns[near]] = values.numerators[near]
    return bool(corner[[0, 1, 2], [1, 2, 0]].prod() == corner[[1, 2, 0], [0, 1, 2]].prod())


def _along_tree(operator: Operator) -> Vector | None:
    """The law that balances the edges of a spanning tree, which is right if K is reversible."""
    from scipy.sparse.csgraph import breadth_first_order

    size = operator.shape[0]
    if not _first_triangle_balances(operator):
        return None
    try:
        rows, columns, values = entries = operator.entries()
    except TooLargeError:
        return None
    order, parent = breadth_first_order(digraph(rows, columns, size), 0)
    children = order[1:].astype(np.int64)
    parents = parent[children].astype(np.int64)
    down, up = entries.find(parents, children, size), entries.find(children, parents, size)
    if down is None or up is None:
        return None
    weights = [ONE] * size
    for child, above, there, back in zip(
        children.tolist(), parents.tolist(), values.numerators[down], values.numerators[up]
    ):
        weights[child] = weights[above] * quotient(there, back)
    return Vector.of(weights)


def _refined(operator: Operator) -> Iterator[Vector]:
    """Fractions near a float solution that exact residuals make ever more accurate."""
    size, denominator = operator.shape[0], boxed(operator.denominator)
    work = operator.fold(lambda part: len(part.rows), lambda _, parts: sum(parts), sum)
    rounds = min(size**3 // (300 * work), 4 * size)  # while cheaper than a direct solution
    if rounds < 2:
        return
    correct = anchored_solver(operator, 0, True)
    digits = np.zeros(size, dtype=object)
    digits[0] = 1  # x / x[0], times 2**bits
    _, columns, first_row = operator.entries(np.arange(1))
    residual = np.zeros(size, dtype=object)
    residual[columns] = first_row.numerators
    bits, attempt, limit = 0, 0, np.inf
    for _ in range(rounds):
        residual[0] = 0
        if not residual.any():
            yield Vector(digits)
            return
        error = correct(to_floats(fmpq(1, denominator[0]) * r for r in residual))
        if not (largest := np.abs(error).max()) < limit:  # too ill-conditioned for floats
            return
        shift = max(0, _GAIN - max(int(np.frexp(largest)[1]), 0))
        step = objects(map(int, np.rint(np.ldexp(error, shift))))
        limit = max(np.ldexp(largest, shift - 8), 64.0)
        digits, bits = (digits << shift) + step, bits + shift
        if bits >= attempt:
            attempt = bits * 5 // 4
            if (guess := _fractions(digits, bits)) is not None:
                yield guess
        residual = residual * (1 << shift) + operator.act(step, True) - step * denominator


def _lifted(operator: Dense) -> Iterator[Vector]:
    """The same refinement for short integers, whose residuals are exact in floats.

    A round then costs two products in BLAS, so it can run to the length of the determinant.
    """
    _, denominators, floats = operator.rowwise
    if floats is None or max(denominators).bit_length() > 30:
        return
    scales = np.array(list(map(float, denominators)))
    system = (np.rint(floats * scales[:, None]) - np.diag(scales)).T
    system[0] = residual = np.eye(1, len(system))[0]
    regular, size = np.linalg.slogdet(system)
    if not regular:
        return
    inverse, gain = np.linalg.inv(system), 32 if np.abs(system).sum(axis=1).max() < 2**19 else 16
    steps = []
    for shift in [0] + [gain] * (int(2 * size / np.log(2) + 100) // gain):
        steps.append(step := np.rint(np.ldexp(inverse @ residual, shift)))
        residual = np.ldexp(residual, shift) - system @ step
    if not np.abs(steps).max() < 2.0**52:
        return
    columns = np.array(steps[::-1], dtype=np.int64).T.tolist()
    digits = objects(fmpz_poly(column)(fmpz(1) << gain) for column in columns)
    if (guess := _fractions(digits, gain * (len(steps) - 1))) is not None:
        yield Vector(objects(map(int, guess.numerators * objects(denominators))))


def _fractions(digits: Array, bits: int) -> Vector | None:
    """Integers in the proportions of digits / 2**bits, if simple fractions fit."""
    unit, common = fmpz(1) << bits, fmpz(1)
    for digit in digits:
        rest = digit * common % unit
        if min(rest, unit - rest).bit_length() > bits - 24:
            found = small_multiple(int(rest), 1 << bits)
            if found is None or (common := common * found[1]).bit_length() > bits - 24:
                return None
    return Vector(objects(int((digit * common + unit // 2) >> bits) for digit in digits))

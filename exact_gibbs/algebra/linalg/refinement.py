"""Guesses at the exact solution of a rational system, by iterative refinement in floats.

Solve Ax = b in floats, and round 2ˢ·x to integers y. The rest, 2ˢ·x − y, solves the same system
with the right side 2ˢ·b − Ay, which is computed exactly and is again short. So each round gives s
more bits of x for the price of two products of a matrix and a vector. Once there are twice as many
bits as the denominator of x has, the fractions can be recognised.

Nothing here is proved. Callers check each guess exactly.
"""

from collections.abc import Iterator

import numpy as np
from flint import fmpq, fmpz, fmpz_poly

from exact_gibbs.algebra.linalg.numerical import anchored_solver, to_floats
from exact_gibbs.algebra.linalg.operators import Operator, leaves
from exact_gibbs.algebra.linalg.reconstruction import small_multiples
from exact_gibbs.algebra.scalars.vectors import Array, Vector, boxed, objects

_GAIN = 44  # bits for each round: a float's 53, less some for the condition of the system
_LEAST_GAIN = 8  # with fewer good bits in a round, the system is too ill-conditioned for floats
_SPARE_BITS = 100  # beyond twice the determinant's, so that the fractions stand out
_PYTHON_SLOWDOWN = 300  # of a product of NumPy objects, against one in FLINT's elimination


def guess_solutions(matrix: Array, right: Array) -> Iterator[Vector]:
    """Guesses at x with matrix·x = right, for integers that are given as floats.

    They must be so short that the residuals are exact in floats. A round then runs wholly in BLAS,
    and is cheap enough to go on to the length of the determinant, which every denominator divides.
    """
    sign, log_determinant = np.linalg.slogdet(matrix)
    if not sign:
        return
    inverse = np.linalg.inv(matrix)
    # The bits of a round and those of a row's sum must fit a float together.
    gain = 32 if np.abs(matrix).sum(axis=1).max() < 2**19 else 16
    rounds = int(2 * log_determinant / np.log(2) + _SPARE_BITS) // gain
    corrections, residual = [], right
    for done in range(rounds + 1):
        correction = np.rint(inverse @ residual)
        if not np.abs(correction).max() < 2.0**52:
            return
        corrections.append(correction)
        residual = np.ldexp(residual - matrix @ correction, gain)
        if done in (rounds // 16, rounds):  # a solution with structure is far shorter
            digits = np.array(corrections[::-1], dtype=np.int64).T.tolist()
            scaled = objects(fmpz_poly(row)(fmpz(1) << gain) for row in digits)
            yield from _fractions(scaled, gain * done)


def guess_fixed_vectors(operator: Operator) -> Iterator[Vector]:
    """Guesses at x with xK = x and x[0] = 1, for an irreducible, rational, stochastic K.

    The residuals come from the operator's action, so its exact matrix is never built. The rounds
    go on only while they cost less than a direct solution would.
    """
    size, denominator = operator.shape[0], operator.denominator
    products = sum(len(leaf.rows) for leaf in leaves(operator))
    rounds = min(size**3 // (_PYTHON_SLOWDOWN * products), 4 * size)
    if rounds < 2:
        return
    solve_in_floats = anchored_solver(operator, 0, True)
    # `scaled` is 2^bits times the estimate of x, and `residual` the numerators of scaled·(K − I).
    scaled, residual = np.zeros((2, size), dtype=object)
    scaled[0] = 1
    _, columns, first_row = operator.entries(np.arange(1))
    residual[columns] = first_row.numerators
    bits, next_guess, expected_error = 0, 0, np.inf
    for _ in range(rounds):
        residual[0] = 0  # the equation at state 0 follows from the others
        if not residual.any():
            yield Vector(scaled, scaled[0])
            return
        error = solve_in_floats(to_floats(fmpq(1, denominator) * r for r in residual))
        largest = np.abs(error).max()
        if not largest < expected_error:
            return
        shift = max(0, _GAIN - max(int(np.frexp(largest)[1]), 0))
        correction = objects(map(int, np.rint(np.ldexp(error, shift))))
        # Rounding to integers leaves an error of a few units, however good the solver is.
        expected_error = max(np.ldexp(largest, shift - _LEAST_GAIN), 64.0)
        scaled, bits = (scaled << shift) + correction, bits + shift
        if bits >= next_guess:
            next_guess = bits * 5 // 4
            yield from _fractions(scaled, bits)
        pushed = operator.act(correction, True)
        residual = residual * (1 << shift) + pushed - correction * boxed(denominator)


def _fractions(scaled: Array, bits: int) -> Iterator[Vector]:
    """The fractions with a short common denominator that are near scaled / 2^bits, if any."""
    unit = fmpz(1) << bits
    if pairs := small_multiples(scaled, unit):
        denominator = pairs[-1][1]
        nearest = (int((value * denominator + unit // 2) >> bits) for value in scaled)
        yield Vector(objects(nearest), denominator)

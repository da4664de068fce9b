"""Guesses at a vector x = xK, for an irreducible rational chain, by refinement in floats.

With one entry of x fixed, that is a linear system Ax = b. Solve it in floats, and round 2ˢ·x to
integers y. The rest, 2ˢ·x − y, solves the same system with the right side 2ˢ·b − Ay, which is
computed exactly and is again short. So each round gives s more bits of x, for two products of a
matrix and a vector. Once there are twice as many bits as the denominator of x has, the fractions
can be recognised.

Nothing here is proved. Callers check each guess exactly.
"""

from collections.abc import Iterator

import numpy as np
from flint import fmpq, fmpz, fmpz_poly

from exact_gibbs.algebra.linalg.dense import Dense
from exact_gibbs.algebra.linalg.float_solvers import anchored_solver
from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.linalg.operators import Operator, leaves
from exact_gibbs.algebra.linalg.reconstruction import small_multiples
from exact_gibbs.algebra.scalars.vectors import Array, Vector, boxed, objects

_GAIN = 44  # bits for each round: a float's 53, less some for the condition of the system
_LEAST_GAIN = 8  # with fewer good bits in a round, the system is too ill-conditioned for floats
_SHORT_BITS = 30  # of an integer that leaves room in a float for a round of 16 bits
_SPARE_BITS = 100  # beyond twice the determinant's, so that the fractions stand out
_PYTHON_SLOWDOWN = 300  # of a product of NumPy objects, against one in FLINT's elimination


def guess_fixed_vectors(operator: Operator) -> Iterator[Vector]:
    """Guesses at a multiple of the stationary law, the cheapest first."""
    yield from _by_action(operator)
    if isinstance(operator, Dense):
        yield from _in_floats_alone(operator)


def _by_action(operator: Operator) -> Iterator[Vector]:
    """With x[0] = 1, and residuals from the operator's action, so that no exact matrix is built.

    This finds a short law quickly. It stops where a direct solution would have been cheaper.
    """
    size, denominator = operator.shape[0], operator.denominator
    products = sum(len(leaf.rows) for leaf in leaves(operator))
    rounds = min(size**3 // (_PYTHON_SLOWDOWN * products), 4 * size)
    if rounds < 2:  # a direct solution costs less than two rounds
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
        if not residual.any():  # the estimate is exact
            yield Vector(scaled)
            return
        error = solve_in_floats(to_floats(fmpq(1, denominator) * r for r in residual))
        largest = np.abs(error).max()
        if not largest < expected_error:  # the last round gained too little, or gave NaN
            return
        # Scale the error up to _GAIN bits, so that rounding it to integers keeps its good digits.
        shift = max(0, _GAIN - max(int(np.frexp(largest)[1]), 0))
        correction = objects(map(int, np.rint(np.ldexp(error, shift))))
        # Rounding to integers leaves an error of a few units, however good the solver is.
        expected_error = max(np.ldexp(largest, shift - _LEAST_GAIN), 64.0)
        scaled, bits = (scaled << shift) + correction, bits + shift
        if bits >= next_guess:
            next_guess = bits * 5 // 4  # so that all guesses cost a few times the last
            yield from map(Vector, _numerators(scaled, bits))
        pushed = operator.act(correction, True)
        residual = residual * (1 << shift) + pushed - correction * boxed(denominator)


def _in_floats_alone(operator: Dense) -> Iterator[Vector]:
    """For K = D⁻¹N with short integers: y(N − D) = 0 with y[0] = 1, and then x = yD.

    The residuals are exact in floats, so a round runs wholly in BLAS. That is cheap enough to go
    on to the length of the determinant, which every denominator divides.
    """
    _, denominators, floats = operator.rowwise
    if floats is None or max(denominators).bit_length() > _SHORT_BITS:
        return
    scales = np.array(list(map(float, denominators)))
    system = (np.rint(floats * scales[:, None]) - np.diag(scales)).T
    # The first equation follows from the others, and y[0] = 1 takes its place.
    system[0] = residual = np.eye(1, len(system))[0]
    sign, log_determinant = np.linalg.slogdet(system)
    if not sign:  # singular, as far as floats can tell
        return
    inverse = np.linalg.inv(system)
    # The bits of a round and those of a row's sum must fit a float together.
    gain = 32 if np.abs(system).sum(axis=1).max() < 2**19 else 16
    rounds = int(2 * log_determinant / np.log(2) + _SPARE_BITS) // gain
    corrections = []
    for _ in range(rounds + 1):
        corrections.append(np.rint(inverse @ residual))
        residual = np.ldexp(residual - system @ corrections[-1], gain)
    if np.abs(corrections).max() < 2.0**52:  # else the rounds diverged, past exact floats
        digits = np.array(corrections[::-1], dtype=np.int64).T.tolist()
        scaled = objects(fmpz_poly(row)(fmpz(1) << gain) for row in digits)
        for y in _numerators(scaled, gain * rounds):
            yield Vector(y * objects(map(int, denominators)))


def _numerators(scaled: Array, bits: int) -> Iterator[Array]:
    """Of the fractions near scaled / 2^bits that have a short common denominator, if any."""
    unit = fmpz(1) << bits
    if pairs := small_multiples(scaled, unit):
        denominator = pairs[-1][1]  # a multiple of all the earlier ones
        yield objects(int((value * denominator + unit // 2) >> bits) for value in scaled)

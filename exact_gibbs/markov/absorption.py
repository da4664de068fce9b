"""What a chain does in the long run: where it is absorbed, and sums over all its steps."""

from collections.abc import Sequence
from contextlib import suppress
from math import lcm
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat

from exact_gibbs.algebra.linalg.numerical import ball_copy
from exact_gibbs.algebra.linalg.operators import Operator, Product, is_rational
from exact_gibbs.algebra.linalg.packing import solve_within_limits
from exact_gibbs.algebra.linalg.solve import symbolic_system
from exact_gibbs.algebra.linalg.work import require
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar
from exact_gibbs.algebra.scalars.vectors import Array, Vector, boxed, objects
from exact_gibbs.algebra.sequences.recurrences import Recurrent, orbit
from exact_gibbs.budget import spend
from exact_gibbs.errors import TooLargeError
from exact_gibbs.markov.classes import Components, components
from exact_gibbs.markov.powers import step_bits, step_cost
from exact_gibbs.markov.stationary import restricted

_DIRECT = 128  # rational unknowns, up to which solving beats looking for a short recurrence
_GLANCE = {True: 96, False: 12}  # terms spent on that look, by whether the entries are rational
_GLANCE_BITS = 20_000  # of a symbolic step, past which even that look is slow


def divided(numerators: Array, denominator: Any) -> Array:
    """An array of numerators as an array of scalars."""
    return np.asarray(numerators * boxed(quotient(ONE, denominator)))


def until_exit(operator: Operator, inside: Array, rewards: Array) -> Array:
    """(I − Q)⁻¹ rewards, for the block Q of states that the chain is sure to leave.

    That is the mean sum of each column of rewards, from each state, until it leaves.
    """
    if not len(inside):
        return rewards
    if not is_rational(operator):
        require(15_000 * len(inside) * step_bits(operator), *symbolic_system(len(inside)))
    matrix, denominator = restricted(operator, inside).dense()
    matrix[np.diag_indices_from(matrix)] -= boxed(denominator)
    return solve_within_limits(-matrix, rewards * boxed(denominator))


def exit_chances(operator: Operator, inside: Array, goals: Sequence[Array]) -> Array:
    """For every state and goal, the chance that the first state not inside lies in the goal."""
    chances = np.zeros((operator.shape[0], len(goals)), dtype=object)
    for k, goal in enumerate(goals):
        chances[goal, k] = 1
    if len(inside):
        at_once = divided(operator.act(chances, False)[inside], operator.denominator)
        chances[inside] = until_exit(operator, inside, at_once)
    return chances


def common_period(parts: Components) -> int:
    return lcm(*parts.periods[parts.closed].tolist())


class Settled(NamedTuple):
    """The closed classes of a power of a chain, and each start's chance to end in each."""

    operator: Operator
    classes: list[Array]
    chances: Array
    """A row for each class, and a column for each start."""


def settled(operator: Operator, stride: int, laws: Vector) -> Settled:
    """Where the columns of `laws` end up under K^stride, for a multiple of every period."""
    # The layers of the power are followed many times over.
    require(50 * stride * step_cost(operator, 1, 100), f"following a period of {stride:,} steps")
    power = Product([operator] * stride)
    parts = components(power)
    classes, passing = parts.closed_members, parts.transient
    chances = np.array([laws.numerators[own].sum(axis=0) for own in classes], dtype=object)
    if len(classes) == 1:
        chances[0] = laws.numerators.sum(axis=0)
    elif laws.numerators[passing].any():
        chances = exit_chances(power, passing, classes).T.dot(laws.numerators)
    return Settled(power, classes, divided(chances, laws.denominator))


def abel_sum(sequence: Recurrent) -> Scalar:
    """The limit of Σ a_n sⁿ as s rises to 1, which must not be a root of the recurrence."""
    return sum(sequence.top.coeffs(), ZERO) / sequence.polynomial(ONE)


def summed_orbit(
    weights: Vector, operator: Operator, function: Vector, classes: Sequence[Array]
) -> Scalar:
    """Σ weights·Kⁿ·function over n ≥ 0, in Abel's sense if the chain is periodic.

    All states lie in the closed classes, and on each the weights have sum 0 and the function has
    stationary mean 0. So any solution of Poisson's equation g − Kg = function will do.
    """
    size = operator.shape[0]
    rational = is_rational(operator) and Ratio not in map(type, function.numerators)
    if size > (_DIRECT if rational else 8) and (rational or step_bits(operator) < _GLANCE_BITS):
        with suppress(TooLargeError):
            return abel_sum(orbit(weights, operator, function, _GLANCE[rational]))
    inside = np.delete(np.arange(size), [own[0] for own in classes])
    solution = until_exit(operator, inside, function.numerators[inside, None])[:, 0]
    return Vector(weights.numerators[inside], weights.denominator).dot(
        Vector(objects(solution), function.denominator)
    )


def enclosed_until_exit(operator: Operator, inside: Array, rewards: Vector) -> list[arb]:
    """Balls around `until_exit` of one reward at the working precision; NaN if that is too low."""
    spend(55 * len(inside) ** 3, f"a system in {len(inside):,} unknowns")
    if not len(inside):
        return []
    matrix = -ball_copy(restricted(operator, inside)).dense()[0]
    matrix[np.diag_indices_from(matrix)] += 1
    right = arb_mat([[enclose(value)] for value in rewards.scalars()])
    return list(arb_mat(matrix.tolist()).solve(right, nonstop=True).entries())


def enclosed_sum(
    weights: Vector, operator: Operator, function: Vector, classes: Sequence[Array]
) -> arb:
    """The same for `summed_orbit`."""
    inside = np.delete(np.arange(operator.shape[0]), [own[0] for own in classes])
    left, right = (Vector(own.numerators[inside], own.denominator) for own in (weights, function))
    solution = enclosed_until_exit(operator, inside, right)
    return sum((enclose(a) * b for a, b in zip(left.scalars(), solution)), arb(0))

"""What a chain gathers until it first leaves a set of states, and where it leaves to.

Let Q be the block of K on a set that the chain is sure to leave. Then Qⁿ tends to 0, and the mean
sum of a reward r over the states visited before leaving is Σ Qⁿr = (I − Q)⁻¹r. Hitting times and
chances of absorption are the cases r = 1, and r = the chance to step into a goal.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exact_gibbs.algebra.linalg.numerical import holds_balls
from exact_gibbs.algebra.linalg.operators import Operator, is_rational
from exact_gibbs.algebra.linalg.solve import solve, symbolic_system
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.vectors import Array, boxed
from exact_gibbs.budget import require
from exact_gibbs.markov.exit_balls import enclosed_until_exit
from exact_gibbs.markov.powers import step_bits
from exact_gibbs.markov.stationary import restricted

# The least work for each unknown and each bit of a symbolic entry. Building the matrix of a
# hopeless system takes long, so this is required before `solve` can give its own estimate.
_SYMBOLIC_WORK = 15_000


def divided(numerators: Array, denominator: Any) -> Array:
    """An array of numerators as an array of scalars."""
    return np.asarray(numerators * boxed(quotient(ONE, denominator)))


def until_exit(operator: Operator, inside: Array, rewards: Array) -> Array:
    """From each state inside, the mean sum of each column of rewards until the chain leaves.

    With Q = N/d, the system (I − Q)x = r is solved as (d·I − N)x = d·r, which needs no division.
    For a ball copy of an operator, the result is in balls.
    """
    if not len(inside):
        return rewards
    if holds_balls(operator):
        return enclosed_until_exit(operator, inside, rewards)
    if not is_rational(operator):
        require(_SYMBOLIC_WORK * len(inside) * step_bits(operator), *symbolic_system(len(inside)))
    matrix, denominator = restricted(operator, inside).dense()
    matrix[np.diag_indices_from(matrix)] -= boxed(denominator)
    return solve(-matrix, rewards * boxed(denominator))


def exit_chances(operator: Operator, inside: Array, goals: Sequence[Array]) -> Array:
    """For every state and goal, the chance that the first state not inside lies in the goal.

    No goal may hold a state that is inside. From outside, the chance is then 1 or 0.
    """
    chances = np.zeros((operator.shape[0], len(goals)), dtype=object)
    for k, goal in enumerate(goals):
        chances[goal, k] = 1
    if len(inside):
        in_one_step = divided(operator.act(chances, False)[inside], operator.denominator)
        chances[inside] = until_exit(operator, inside, in_one_step)
    return chances

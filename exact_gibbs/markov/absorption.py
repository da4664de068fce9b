"""Where a chain ends up.

A finite chain is sure to enter a closed class. If d is a multiple of the period of every closed
class, those of K^d are aperiodic. So the law after n·d steps converges: to the mixture of their
stationary laws, weighted by the chances of entering each.
"""

from math import lcm
from typing import NamedTuple

import numpy as np

from exact_gibbs.algebra.linalg.operators import Operator, Product
from exact_gibbs.algebra.scalars.vectors import Array, Vector
from exact_gibbs.budget import require
from exact_gibbs.markov.classes import Components, components
from exact_gibbs.markov.first_exit import divided, exit_chances
from exact_gibbs.markov.powers import step_cost

_PASSES = 50  # about how often the callers of `settled` apply the power
_SHORT_PRODUCT_WORK = 100  # of two short integers


def common_period(classes: Components) -> int:
    """The least common multiple of the periods of the closed classes."""
    return lcm(*classes.periods[classes.closed].tolist())


class Settled(NamedTuple):
    """A power of a chain, its closed classes, and each start's chance to end in each."""

    operator: Operator
    classes: list[Array]
    chances: Array
    """A row for each class, and a column for each start."""


def settled(operator: Operator, stride: int, laws: Vector) -> Settled:
    """Where the columns of `laws` end up under K^stride, for a multiple of every period."""
    work = _PASSES * stride * step_cost(operator, 1, _SHORT_PRODUCT_WORK)
    require(work, f"following a period of {stride:,} steps")
    power = Product([operator] * stride)
    classes = components(power)
    closed, masses = classes.closed_members, laws.numerators
    if len(closed) == 1:  # all the mass ends there
        chances = masses.sum(axis=0, keepdims=True)
    elif masses[classes.transient].any():
        chances = exit_chances(power, classes.transient, closed).T.dot(masses)
    else:  # all the mass starts in closed classes, and stays in them
        chances = np.array([masses[states].sum(axis=0) for states in closed], dtype=object)
    return Settled(power, closed, divided(chances, laws.denominator))

"""Balls around the stationary law of a closed class.

Theorem. Fix a state a of the class. Then π(y)/π(a) is the mean number of visits to y before the
chain returns to a. That is K(a, ·)(I − Q)⁻¹, for the block Q of K on the rest of the class.
"""

import numpy as np

from exact_gibbs.algebra.linalg.numerical import float_operator
from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.scalars.vectors import Array, Vector
from exact_gibbs.markov.exit_balls import enclosed_until_exit

_GUESSING_STEPS = 50  # enough to drift towards a likely state; any choice gives the right law


def enclosed_stationary(operator: Operator, places: Array) -> Vector:
    """The law on the class at these places, for a ball copy of an operator."""
    visits = np.zeros(operator.shape[0], dtype=object)
    anchor = _likely_state(operator, places)
    visits[anchor] = 1
    if len(others := places[places != anchor]):
        first_step = operator.act(visits, True)[others, None]
        visits[others] = enclosed_until_exit(operator, others, first_step, forward=True)[:, 0]
    return Vector(visits[places]).normalised()


def _likely_state(operator: Operator, places: Array) -> int:
    """Returns to a rare state take so long that floats could not solve the system."""
    law = np.zeros(operator.shape[0])
    law[places] = 1
    for _ in range(_GUESSING_STEPS):
        law = (law + float_operator(operator).act(law, True)) / 2  # lazy, in case of a period
    return int(places[np.argmax(law[places])])

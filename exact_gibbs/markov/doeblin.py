"""A geometric bound on how soon a chain forgets its start, proved in floats.

Theorem (Doeblin). Let θ = 1 − Σ_y min_x Kᵀ(x, y), where the sum may leave out any states. Then T
steps shrink the L¹ norm of every vector with sum 0 by the factor θ, and no step enlarges it.
"""

from typing import Any, NamedTuple

import numpy as np
from flint import arb

from exact_gibbs.algebra.linalg.numerical import UNIT, float_operator
from exact_gibbs.budget import Meter, limit
from exact_gibbs.errors import TooLargeError
from exact_gibbs.markov.chain import Chain
from exact_gibbs.markov.powers import FloatWalk

_DENSE = 1024  # states, up to which a square of the whole matrix takes a moment
_COLUMNS = 8  # of a larger matrix that are followed: those of the likeliest states
_DOUBLINGS = 36  # after more steps than this allows, the rounding of floats is near 1
_SMALL, _LEAST = 0.1, 0.01  # a θ below the first gains little more; 1/θ is a factor of the bound
_SHARE = 1 / 4  # of the budget; what asks for the bound has its own work to do
_LOST = 1e-100  # far more than underflow can add to a sum of entries


class Forgetting(NamedTuple):
    """‖vKⁿ‖ ≤ factor·baseⁿ·‖v‖ in L¹, for every v with sum 0."""

    factor: arb
    base: arb


def forgetting(chain: Chain[Any]) -> Forgetting:
    """For a chain without parameters. Both numbers are 1 if nothing better is proved."""

    def find() -> Forgetting:
        if chain.never_forgets:
            return Forgetting(arb(1), arb(1))
        try:
            with Meter(_SHARE * limit()):
                steps, shared = (_by_squares if len(chain) <= _DENSE else _by_columns)(chain)
        except TooLargeError:
            return Forgetting(arb(1), arb(1))
        contraction = 1 - arb(min(max(shared - _LOST, 0), 1 - _LEAST))
        return Forgetting((1 / contraction).upper(), (contraction.log() / steps).exp().upper())

    return chain.operator.memo.once(("forgetting", limit()), find)


def _by_squares(chain: Chain[Any]) -> tuple[int, float]:
    """A number of steps T, and a lower bound on 1 − θ."""
    walk = FloatWalk(chain.operator, np.arange(len(chain)))
    for steps in (2**k for k in range(_DOUBLINGS)):
        rounding = min(2 * walk.error(steps) + (len(chain) + 4) * UNIT, 1)
        shared = float(walk.at(steps).min(axis=1).sum()) * (1 - rounding)
        if shared > 1 - _SMALL:
            break
    return steps, shared


def _by_columns(chain: Chain[Any]) -> tuple[int, float]:
    """The same from a few columns, which are followed until they are nearly constant."""
    floats, steps = float_operator(chain.operator), 0
    ((places, law),) = chain.enclosed().closed_laws
    likeliest = places[np.argsort(law.numerators.astype(float))[-_COLUMNS:]]
    columns = np.equal.outer(np.arange(len(chain)), likeliest).astype(float)
    while not 2 * columns.min(axis=0).sum() > columns.max(axis=0).sum():
        columns, steps = floats.act(columns, False), steps + 1
    rounding = 2 * (steps * floats.roundings + 2 * _COLUMNS) * UNIT
    return steps, float(columns.min(axis=0).sum()) * (1 - rounding)

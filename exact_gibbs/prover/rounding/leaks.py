"""Moves out of the support that are rarer than a generator can resolve.

Code often gives a forbidden state a log-weight such as −50 or −700 in place of −∞. A real uniform
then accepts the move only when it is 0, whichever number was written. Such a leak is counted as
rounding. That makes a claim approximate and no more: the kernel is correct only if the bias of a
real run, with the leak that it has on the grid, is bounded within the tolerance.
"""

import numpy as np
from flint import arb, fmpq

from exact_gibbs.algebra.linalg.numerical import ball_copy
from exact_gibbs.algebra.scalars.vectors import objects
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.markov.chain import Chain
from exact_gibbs.prover.rounding.allowance import RESOLUTION, has_code
from exact_gibbs.targets.space import States

_STEPS_BACK = 1000
"""Enough for a random walk among forbidden states to find the support again, and so few that the
share of time outside it stays under 10⁻¹²."""


def leaks_below_resolution(kernel: Kernel, chain: Chain[States]) -> bool:
    """Whether code in floats, with no parameters, leaves the support only rarely and briefly.

    From each state of the support, however light, a step must leave it with probability at most
    `RESOLUTION`. From each other state, the chain must be back within n steps with probability over
    1/2. By the Markov property, a stay outside then lasts at most 2n steps on average.
    """
    if not (kernel.rounding and has_code(kernel)):
        return False
    in_support, balls = chain.law.numerators.astype(bool), ball_copy(chain.operator)
    # By start, the probability of having been outside the support after every step so far.
    stays_outside = balls.act(objects(arb(int(not inside)) for inside in in_support), False)
    if not all(leak <= arb(RESOLUTION) for leak in stays_outside[in_support]):
        return False
    for _ in range(_STEPS_BACK):
        if all(chance < arb(fmpq(1, 2)) for chance in stays_outside):
            return True
        stays_outside = balls.act(np.where(in_support, objects([arb(0)]), stays_outside), False)
    return False

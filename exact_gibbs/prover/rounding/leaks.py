"""Moves out of the support that are rarer than a generator can resolve.

Code often gives a forbidden state a log-weight such as −50 or −700 in place of −∞. A real uniform
then accepts the move only when it is 0, whichever number was written. Such a leak is counted as
rounding. That makes a claim approximate and no more: the kernel is correct only if the bias of a
real run, with the leak that code has on the grid, is bounded within the tolerance.
"""

from flint import arb

from exact_gibbs.algebra.linalg.numerical import ball_copy
from exact_gibbs.algebra.scalars.vectors import objects
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.markov.chain import Chain
from exact_gibbs.prover.rounding.allowance import RESOLUTION
from exact_gibbs.targets.space import States


def leaks_below_resolution(kernel: Kernel, chain: Chain[States]) -> bool:
    """Whether a kernel in floats, with no parameters, leaves the support only that rarely.

    From each state of the support, however light, a step must leave it with probability at most
    `RESOLUTION`. How long the chain then stays outside is not asked here: that shows in the bias.
    """
    if not kernel.rounding:
        return False
    in_support, balls = chain.law.numerators.astype(bool), ball_copy(chain.operator)
    leaks = balls.act(objects(arb(int(not inside)) for inside in in_support), False)
    return all(leak <= arb(RESOLUTION) for leak in leaks[in_support])

"""The kernel that code has with a real generator, whose uniforms lie on a grid.

The grid turns a probability p into a multiple of 2⁻⁵³ or 2⁻²⁴. Mostly that changes nothing that
matters, which a bound shows. Otherwise the step is enumerated again, on the grid.
"""

from math import inf
from typing import NamedTuple

from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.explicit import Unknown
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.prover.rounding.allowance import per_step, tree_bound, with_code_replaced
from exact_gibbs.prover.rounding.bias import longest_hitting_time
from exact_gibbs.targets.target import Target

_NEGLIGIBLE = 1e-3  # of the tolerance; so small a margin is not worth a closer look


class RealRun(NamedTuple):
    """The law of a real run is within `margin` of the stationary law of `kernel`.

    The margin is a total variation, so one of 1 or more says nothing.
    """

    kernel: Kernel
    margin: float = 0.0
    fault: str = ""
    """What makes a real run wrong, whatever its law."""
    doubt: str = ""
    """Why the law of a real run is not known."""


def real_run(kernel: Kernel, target: Target, tolerance: float) -> RealRun:
    """For an ergodic kernel that holds code, and has no free parameter."""
    if (margin := _by_tree_theorem(kernel, target)) <= tolerance * _NEGLIGIBLE:
        return RealRun(kernel, margin)
    real = with_code_replaced(kernel, lambda _, code: code.on_grid())
    for node in real.nodes:
        if isinstance(node, Unknown):  # on the grid, the step could not be enumerated
            fault, doubt = (node.reason, "") if node.wrong else ("", node.reason)
            return RealRun(kernel, inf, fault, doubt)
    chain = chain_of(real, target)
    classes = chain.classes
    if (closed := int(classes.closed.sum())) > 1:
        return RealRun(real, fault=f"With a real generator, it has {closed:,} closed classes.")
    if (period := int(classes.periods[classes.closed][0])) > 1:
        return RealRun(real, fault=f"With a real generator, it has period {period}.")
    if (margin := _by_tree_theorem(real, target)) > tolerance * _NEGLIGIBLE:
        # If μ′K′ = μ′, then ‖μ′K − μ′‖₁ is at most the largest change in a row. That times the
        # longest mean time to hit one state bounds the distance from μ′ to the law of K.
        row_change = per_step(real, lambda code: code.grid_error.absolute)
        margin = min(margin, row_change * longest_hitting_time(chain))
    return RealRun(real, margin)


def _by_tree_theorem(kernel: Kernel, target: Target) -> float:
    """How far the grid can move the law, from the largest relative change in any move."""
    relative = per_step(kernel, lambda code: code.grid_error.relative)
    return tree_bound([relative] * len(chain_of(kernel, target)))

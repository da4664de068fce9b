"""Whether a kernel is reversible, found update by update where that is enough."""

from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.gibbs import Gibbs
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.local import Update
from exact_gibbs.kernels.scans import Mixture
from exact_gibbs.markov.reversibility import balanced_entries
from exact_gibbs.targets.target import Target


def is_plain_gibbs(update: Kernel, target: Target) -> bool:
    """Whether it draws from a full conditional of this target, and assumes no more than it."""
    is_full_conditional = isinstance(update, Gibbs) and not update.collapsed
    return is_full_conditional and update.base is target and update.domain is target.domain


def is_reversible_by_parts(kernel: Kernel, target: Target) -> bool:
    """Whether it is a mixture of reversible updates, and so reversible. False claims nothing.

    A Gibbs update is an orthogonal projection in L²(π), and so needs no check.
    """
    if isinstance(kernel, Update):
        if is_plain_gibbs(kernel, target):
            return True
        return kernel.base is target and kernel.holds_locally(balanced_entries)
    if isinstance(kernel, Mixture) or (kernel.phases != (kernel,) and len(kernel.phases) <= 1):
        return all(is_reversible_by_parts(part, target) for part in kernel.children)
    return False


def is_reversible(kernel: Kernel, target: Target) -> bool:
    """Whether its formulas satisfy detailed balance. Failing the parts, all states are checked."""
    if is_reversible_by_parts(kernel, target):
        return True
    chain = chain_of(kernel, target)
    return balanced_entries(chain.operator, chain.law) is not None

"""Claim: K is not ergodic, in the sense of ergodic.py.

Theorem. Take a state r of the support. K is not ergodic if r leads out of the support, if r does
not lead to some state of the support, if one of those does not lead to r, or if the class of r has
a period above 1. Without a target, r must be in a closed class, and only the last two count.

The claim names r. The checker searches the graph from it, and prints the reason that it finds.
"""

from ..graph import why_not_ergodic
from ..limits import require
from ..model import Model, Record


def check(model: Model, claim: Record) -> str:
    has_target = claim.target is not model.uniform
    reason = why_not_ergodic(claim.kernel, claim.target, claim.state, has_target)
    require(reason, "the kernel is ergodic")
    where = f" on the support of {claim.target.name}" if has_target else ""
    return f"{claim.kernel.name} is not ergodic{where}: {reason}."

"""Claim: K does not leave the target invariant.

Theorem. If (wK)(y) ≠ w(y) at one state y, then wK ≠ w.

The claim names y and both numbers, and the checker computes them. In (wK)(y) = Σ w(x)K(x, y), a
state x counts only if it agrees with y outside the variables that K writes. A mixture is summed
part by part, so a random scan of a large model needs only the neighbours of y.
"""

from ..arithmetic import ZERO, Number, Vector, total
from ..kernels import Kernel, Mixture
from ..model import Model, Record
from ..weights import State, Target, put, weight
from ..witnesses import require_different
from ..wording import show


def check(model: Model, claim: Record) -> str:
    kernel, target, y = claim.kernel, claim.target, claim.state
    where = require_different(model, claim, inflow(kernel, target, y), weight(target.factors, y))
    evidence = f"the state {show(y)} has weight {claim.right}, but after a step it has {claim.left}"
    return f"{kernel.name} does not leave {target.name} invariant{where}: {evidence}."


def inflow(kernel: Kernel, target: Target, y: State) -> Number:
    """(wK)(y)."""

    def sources(part: Kernel) -> Vector:
        """w, on the states from which this part might lead to y."""
        block = sorted(part.writes)
        states = (put(y, block, old) for old in target.space.states(block, target.with_zeros))
        return {x: value for x in states if (value := weight(target.factors, x))}

    if isinstance(kernel, Mixture):
        images = [part.apply(kernel.portion(sources(part), share)) for part, share in kernel.shares]
    else:
        images = [kernel.apply(sources(kernel))]
    return total(image.get(y, ZERO) for image in images)

"""Claim: a sweep is not the average of its parts.

Theorem. If (K₁⋯Kₘ)(x, y) ≠ (K₁(x, y) + ⋯ + Kₘ(x, y))/m for one pair of states, then the systematic
scan and the uniform random scan of these parts are different kernels.

The claim names the pair and both probabilities, and the checker computes them.
"""

from ..arithmetic import ONE, total
from ..limits import require
from ..model import Model, Record
from ..witnesses import entry, require_different
from ..wording import show


def check(model: Model, claim: Record) -> str:
    sweep, start, end = claim.kernel, claim.start, claim.end
    require(sweep.kind == "sequence" and sweep.parts, "the kernel is no sweep")
    average = total(entry(part, start, end) for part in sweep.parts) * (ONE / len(sweep.parts))
    where = require_different(model, claim, entry(sweep, start, end), average)
    sides = f"{claim.left} under {sweep.name} and {claim.right} under the average of its parts"
    return f"The step {show(start)} -> {show(end)} has probability {sides}, which differ{where}."

"""Claim: K fails detailed balance.

Theorem. If w(x)K(x, y) ≠ w(y)K(y, x) for one pair of states, then K is not reversible for w.

The claim names the pair and both flows, and the checker computes them. The flow from a state of
weight 0 is 0, so the kernel need not be defined there.
"""

from ..arithmetic import ZERO
from ..model import Model, Record
from ..weights import weight
from ..witnesses import entry, require_different
from ..wording import show


def check(model: Model, claim: Record) -> str:
    kernel, target, start, end = claim.kernel, claim.target, claim.start, claim.end
    forth, back = (
        weight(target.factors, x) * entry(kernel, x, y) if weight(target.factors, x) else ZERO
        for x, y in [(start, end), (end, start)]
    )
    where = require_different(model, claim, forth, back)
    failure = f"{kernel.name} fails detailed balance for {target.name}{where}"
    flows = f"weight times probability is {claim.left}, but back it is {claim.right}"
    return f"{failure}: from {show(start)} to {show(end)}, {flows}."

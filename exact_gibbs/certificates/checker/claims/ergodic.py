"""Claim: K is ergodic. The support is a closed class with period 1.

Without a target, the claim is that there is just one closed class, and that it has period 1.

Theorem. Take a state r of the support. The support is a closed class if and only if r leads to
just the states of the support, and they all lead to r. Without a target, take r in a closed class.
That is the only one if and only if every state leads to r.

By enumeration, the checker searches the graph from the claim's state r, forward and backward.

Theorem, for the local method. Suppose that each update can give its block every value of positive
weight and no other, and that every variable is in a block. Suppose also that a state s is safe: in
a cell where a factor is positive, any variable can take its value in s and the factor stays
positive. Then compositions of those updates, and mixtures with fixed positive weights, are ergodic.

Proof. No update leaves the support. Each can leave the state as it is, so the period is 1, and any
move of one update is a possible step of K. Giving the variables their values in s one at a time
stays in the support, and each such move can be undone. So every state leads to s, and s to it.
"""

from collections import defaultdict

from ..arithmetic import Vector
from ..graph import why_not_ergodic
from ..kernels import Kernel
from ..limits import require, spend
from ..model import Model, Record
from ..weights import State, put
from .invariant import confirm


def check(model: Model, claim: Record) -> str:
    kernel, target, has_target = claim.kernel, claim.target, claim.target is not model.uniform
    if claim.method == "local":
        varying = {i for i, values in enumerate(model.values) if len(values) > 1}
        require(varying <= kernel.writes, "a variable is never updated")
        for variables, cells, _ in target.with_zeros:  # the other factors are always positive
            for k, i in enumerate(variables):
                spend(len(cells) * len(variables))
                is_safe = all(put(cell, [k], (claim.state[i],)) in cells for cell in cells)
                require(is_safe, "a value is unsafe")
        how = confirm(moves_freely, claim)
    else:
        reason = why_not_ergodic(kernel, target, claim.state, has_target)
        require(not reason, reason)
        how = "on the graph of its transitions"
    closed = f"the support of {target.name} is a closed class"
    closed = closed if has_target else "it has one closed class,"
    return f"{kernel.name} is ergodic: {closed} with period 1 (checked {how})."


def moves_freely(update: Kernel, weights: Vector) -> bool:
    """Whether the block can take each value of positive weight, and no other.

    A fibre is a set of states of positive weight that agree outside the block.
    """
    fibres: dict[State, set[State]] = defaultdict(set)
    for x in weights:
        fibres[tuple(value for i, value in enumerate(x) if i not in update.writes)].add(x)
    return all(update.apply({x: None}).keys() == fibre for fibre in fibres.values() for x in fibre)

"""Claim: these are the stationary laws of all the closed classes that the support leads to.

Theorem (Perron and Frobenius). On a closed class, just one vector with sum 1 is stationary, and it
is positive.

So the checker confirms that each vector has sum 1, is stationary, and lists just the states of one
closed class. It need not find the sign of any entry. The classes must be different, and within
reach of the support. Last, every state within reach must lead to one of them. Then none is missing,
since a state of another closed class could never leave that class.
"""

from ..arithmetic import ONE, equal, total
from ..graph import reach
from ..limits import require
from ..model import Model, Record
from ..wording import listing
from .invariant import is_invariant


def check(model: Model, claim: Record) -> str:
    kernel, target = claim.kernel, claim.target
    laws = [model.table(model.variables, rows, signed=True) for rows in claim.laws]
    for _, law, _ in laws:
        require(equal(total(law.values()), ONE), "a law's sum is not 1")
        require(is_invariant(kernel, law), "a law is not stationary")
        ahead = reach(kernel, root := list(law)[:1])
        is_closed_class = law.keys() == ahead.keys() == reach(kernel, root, ahead).keys()
        require(is_closed_class, "a law is not on one closed class")
    reached, recurrent = reach(kernel, target.weights), [x for law in laws for x in law.cells]
    require(laws and len(reached.keys() & recurrent) == len(recurrent), "a class is out of place")
    require(len(reach(kernel, recurrent, reached)) == len(reached), "a closed class is missing")
    where = "" if target is model.uniform else f" within reach of the support of {target.name}"
    count = "one closed class" if len(laws) == 1 else f"{len(laws):,} closed classes"
    lines = listing([law.text for law in laws], "\n    ")
    return f"{kernel.name} has exactly {count}{where}. The stationary law on each:\n    {lines}"

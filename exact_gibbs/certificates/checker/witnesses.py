"""What the claims that two numbers differ have in common."""

from .arithmetic import ONE, ZERO, Number, equal
from .kernels import Kernel
from .limits import require
from .model import Model, Record
from .weights import State, pick


def require_different(model: Model, claim: Record, left: Number, right: Number) -> str:
    """Check that two numbers are as stated throughout the scope, and differ at its example.

    Returns where they differ, in words, which is nothing if the scope is a single point.
    """
    stated = [claim.left, claim.right]
    require(all(map(equal, model.scope.numbers(stated), [left, right])), "a stated value is wrong")
    left, right = model.example.numbers(stated)
    model.example.nonzero(left - right, "the two values are equal")
    return "" if model.scope.parameters == model.example.parameters else " at the example"


def entry(kernel: Kernel, start: State, end: State) -> Number:
    """K(start, end).

    In a sequence, a variable keeps its value after the last part that writes it. So a path on which
    it then differs from `end` is dropped, and a sweep of a large model follows only one path.
    """
    phases = kernel.parts if kernel.kind == "sequence" else [kernel]
    last_writer = {i: k for k, phase in enumerate(phases) for i in phase.writes}
    law: dict[State, Number] = {start: ONE}
    for k, phase in enumerate(phases):
        final = [i for i in phase.writes if last_writer[i] == k]
        goal = pick(end, final)
        law = {x: chance for x, chance in phase.apply(law).items() if pick(x, final) == goal}
    return law.get(end, ZERO)

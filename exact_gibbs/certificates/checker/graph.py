"""The graph of a kernel, which has an edge from x to y where K(x, y) > 0.

A closed class is a set of states that all lead to each other, and to no other state. Its period is
the greatest common divisor of the lengths of its cycles.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable

from .arithmetic import Vector
from .kernels import Kernel
from .limits import MOST_STATES, expect, require
from .weights import State, Target
from .wording import show


def reach(kernel: Kernel, starts: Iterable[State], back_within: Collection[State] = ()) -> Vector:
    """The states that the starts lead to, with their distances, by breadth-first search.

    With `back_within`, a set that a forward search returned: its states that lead to the starts.
    """
    distances, backward = dict.fromkeys(starts, 0), bool(back_within)
    frontier, distance = list(distances), 0
    while frontier:
        ends, distance = kernel.apply(dict.fromkeys(frontier), backward), distance + 1
        frontier = [x for x in ends if x not in distances and (not backward or x in back_within)]
        distances |= dict.fromkeys(frontier, distance)
        expect(len(distances) <= MOST_STATES, "it needs too many states")
    return distances


def period(kernel: Kernel, distances: Vector) -> int:
    """The period of a closed class, from the distances d of its states from one of them.

    It is the gcd of d(x) + 1 − d(y) over the edges x → y. These numbers add up to the length of any
    cycle, and each is the difference of the lengths of two closed walks.
    """
    levels: dict[int, Vector] = defaultdict(dict)
    for state, distance in distances.items():
        levels[distance][state] = None
    return math.gcd(*(d + 1 - distances[end] for d in levels for end in kernel.apply(levels[d])))


def why_not_ergodic(kernel: Kernel, target: Target, root: State, has_target: bool) -> str:
    """Why a kernel is not ergodic, in words; empty if it is. claims/ergodic.py has the theorem."""
    support = target.weights
    require(root in support, "the state has weight 0")
    ahead, behind = reach(kernel, [root]), reach(kernel, [root], reach(kernel, support))
    require(has_target or ahead.keys() <= behind.keys(), "the state is not in a closed class")
    for x in ahead:
        if x not in support:
            return f"{show(root)} leads to {show(x)}, which has weight 0"
    for x in support:
        if has_target and x not in ahead:
            return f"{show(root)} never leads to {show(x)}, which has positive weight"
        if x not in behind:
            return f"{show(x)} never leads to {show(root)}{'' if has_target else ', which recurs'}"
    return f"it has period {steps}" if (steps := period(kernel, ahead)) > 1 else ""

"""Redraw loops, and when they may be summed exactly.

If a step comes back to the head of a `while` loop in exactly the condition that it was in before,
its future is the same as it was then, and the rounds form a geometric series. The condition is all
that the rest of the step can read: the live variables of the frame and whatever they or its globals
reach. A loop that counts its tries never comes back to the same condition, and is not summed.
"""

import dis
import inspect
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from itertools import count, pairwise
from types import CodeType, FrameType
from typing import Any, TypeVar

from exact_gibbs.sampler.audit.object_graph import ObjectGraph, Slot, UserCode, entries
from exact_gibbs.sampler.instructions import looks_at_itself, may_change_sets, names_in
from exact_gibbs.sampler.run import ACTIVE, Run

T = TypeVar("T")

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NO_NEXT = {
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
    "JUMP_BACKWARD_NO_INTERRUPT",
    "RERAISE",
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE_VARARGS",
}
"""The instructions after which the next one in the code does not run."""


@cache
def loop_heads(code: CodeType) -> dict[int, frozenset[str]]:
    """By the offset of the head of each `while` loop, the local variables that are live there.

    A head is the target of a backward jump, other than that of a `for`. Code that can be suspended,
    or that may read variables without naming them, is taken to have none.
    """
    if code.co_flags & _RESUMABLE or looks_at_itself(code):
        return {}
    program = dis.Bytecode(code)
    instructions = {instruction.offset: instruction for instruction in program}
    jumps = {at: jump.argval for at, jump in instructions.items() if jump.opcode in dis.hasjrel}
    following = dict(pairwise(instructions))
    heads = set()
    for at, target in jumps.items():
        first = target
        while instructions[first].opname == "EXTENDED_ARG":
            first = following[first]
        if target <= at and instructions[first].opname != "FOR_ITER":
            heads.add(target)

    # A variable is live if some way onward reads it before it stores it. The sets are carried
    # backwards along jumps and exception handlers, until they no longer change.
    handlers = program.exception_entries  # type: ignore[attr-defined]
    live: dict[int, frozenset[str]] = dict.fromkeys(instructions, frozenset())
    before = None
    while heads and live != before:
        before = dict(live)
        for at, instruction in reversed(instructions.items()):
            onward = [jumps.get(at), None if instruction.opname in _NO_NEXT else following.get(at)]
            names = frozenset[str]().union(*(live[to] for to in onward if to is not None))
            if "FAST" in instruction.opname:  # from Python 3.13, it may name two variables
                argument = instruction.argval
                named = [argument] if isinstance(argument, str) else argument
                for verb, name in reversed(list(zip(instruction.opname.split("_FAST"), named))):
                    names = names - {name} if verb.endswith("STORE") else names | {name}
            live[at] = names.union(*(live[h.target] for h in handlers if h.start <= at < h.end))
    return {at: live[at].union(code.co_cellvars, code.co_freevars) for at in heads}


class _Condition:
    """All that a loop's future depends on. Equal if the same objects hold the same values.

    It keeps the objects alive, so that no other object can take the `id` of one.
    """

    def __init__(self, loop: object, graph: ObjectGraph) -> None:
        self.objects = graph.objects
        identities = [id(slot.value) for slot in graph.slots if id(slot.value) in graph.objects]
        self.key = loop, tuple(graph.contents), tuple(identities)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Condition) and self.key == other.key


def _is_complete(graph: ObjectGraph, code: CodeType) -> bool:
    """Whether the graph holds all that the loop could depend on.

    It does not hold the order in which a set would give up its items after further changes.
    """
    codes = [code, *(function.__code__ for function in graph.functions)]
    return graph.is_complete and not (graph.has_set and any(map(may_change_sets, codes)))


def tracer(run: Run, user_code: UserCode) -> Callable[[FrameType, str, Any], Any]:
    """A function for `sys.settrace` that tells the run each time a loop is at its head."""
    serials: Iterator[int] = count()

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        """The function that traces this frame's lines; None if it has no loop of the user's."""
        code = frame.f_code
        if not user_code.has_file(code.co_filename) or not (live := loop_heads(code)):
            return None
        # An entry into a loop ends when the frame runs anything above its head. That is how an
        # enclosing `for` advances, whose iterator is out of sight on the interpreter's stack.
        entered: dict[int, Hashable] = {}

        def on_line(frame: FrameType, event: str, argument: Any) -> Any:
            """At the head of a loop, describe all that the frame can still read."""
            at = frame.f_lasti
            for head in [head for head in entered if at < head]:
                del entered[head]
            if event == "line" and at in live:
                variables = [
                    Slot(name, value) for name, value in frame.f_locals.items() if name in live[at]
                ]
                graph = ObjectGraph(
                    user_code, [*variables, *entries(frame.f_globals, names_in(code))]
                )
                if _is_complete(graph, code):
                    run.revisit(_Condition(entered.setdefault(at, next(serials)), graph))
            return on_line

        return on_line

    return on_call


def redraw(draw: Callable[[], T], until: Callable[[T], Any]) -> T:
    """Call `draw()` until `until` accepts its result, and return that result.

    In production this is a plain loop. Under `from_sampler` it is summed exactly, on the promise
    that a rejected try leaves nothing behind. One that visibly does is followed like any loop.

    >>> import random
    >>> redraw(lambda: random.randrange(3), until=lambda j: j > 1)
    2
    """
    run, loop = ACTIVE.run, object()
    while True:
        if run is not None and run.sums_loops:
            graph = ObjectGraph(UserCode.of(draw), [Slot("draw", draw), Slot("until", until)])
            if not graph.has_iterator:  # which may have advanced without showing it
                run.revisit(_Condition(loop, graph))
        if until(value := draw()):
            return value

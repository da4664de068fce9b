"""What a function can still read, at the head of each loop and at each call.

That is its live variables, and the values that wait on the interpreter's stack: the iterator of
each open `for`, or the left side of `total + f(x)`. Python does not show a running frame's stack,
so it is worked out from the bytecode. A value of unknown origin is marked, and never ignored.
"""

import dis
import inspect
from dataclasses import dataclass
from functools import cache
from types import CodeType
from typing import Literal, NamedTuple, TypeAlias

from exact_gibbs.sampler.flow import Flow
from exact_gibbs.sampler.instructions import looks_at_itself, variable_uses

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_ADDING = (
    "POP_ STORE_ DELETE_ JUMP_ END_FOR FOR_ITER NOP KW_NAMES PRECALL RESUME MAKE_CELL COPY LOAD_"
)
"""The instructions that may add or drop values, but replace none that stays on the stack."""
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")


class Origin(NamedTuple):
    """Where a value on the stack came from."""

    kind: Literal["constant", "local", "shared", "global", "attribute", "iterator", "exit"]
    """A shared variable is one of a closure. An exit is the method that ends a `with` block."""
    names: tuple[str, ...] = ()
    """A variable, and for a global its attributes. An iterator or an exit is named by `hooks`."""


Stack: TypeAlias = tuple[Origin | None, ...]
"""From the bottom up. None is a value of unknown origin."""


@dataclass(frozen=True, eq=False)
class Site:
    """The head of a loop, or a call."""

    live: tuple[str, ...]
    """The local variables that some way onward reads before it stores them."""
    stack: Stack
    """For a call, what lies beneath the function and its arguments."""
    callee: Origin | None = None
    lines: frozenset[int] = frozenset()
    """Those of the loop; empty for a call."""
    is_for: bool = False
    only_counts: bool = False
    """Whether it is a `for` that never reads its variable."""


def held_name(offset: int) -> str:
    """For the iterator or the exit that this instruction makes, a name that no variable has."""
    return f".{offset}"


def _live_variables(flow: Flow) -> dict[int, frozenset[str]]:
    """Before each instruction. The sets are carried backwards until they no longer change.

    A variable that an inner function shares counts as read where that function is made. If the
    function is still held, the variable is reached through it.
    """
    live: dict[int, frozenset[str]] = dict.fromkeys(flow.instructions, frozenset())
    before = None
    while live != before:
        before = dict(live)
        for at, instruction in reversed(flow.instructions.items()):
            names = frozenset[str]().union(*(live[to] for to, _ in flow.onward(at)))
            for stores, name in reversed(variable_uses(instruction)):
                names = names - {name} if stores else names | {name}
            live[at] = names.union(*(live[to] for to, _, _ in flow.catching(at)))
    return live


def _stack_after(flow: Flow, at: int, stack: Stack, jumps: bool) -> Stack:
    """The stack that an instruction leaves. All that it may have written is unknown by default."""
    instruction = flow.instructions[at]
    name, uses = instruction.opname, variable_uses(instruction)
    depth = len(stack) + dis.stack_effect(instruction.opcode, instruction.arg, jump=jumps)
    stored = [Origin("local", (variable,)) for stores, variable in uses if stores]
    stack = tuple(None if origin in stored else origin for origin in stack)
    loaded = tuple(Origin("local", (variable,)) for stores, variable in uses if not stores)
    if loaded and instruction.opcode in dis.haslocal and "CLEAR" not in name:
        return stack[: depth - len(loaded)] + loaded if "LOAD" in name else stack
    if name in ("LOAD_CONST", "PUSH_NULL"):
        return (*stack, Origin("constant"))
    if name == "LOAD_GLOBAL":
        return stack + (Origin("global", (instruction.argval,)),) * (depth - len(stack))
    if name == "LOAD_DEREF":
        return (*stack, Origin("shared", (instruction.argval,)))
    if name in ("LOAD_ATTR", "LOAD_METHOD"):
        owner = stack[-1]
        path = owner.names if owner and owner.kind == "global" else ()
        origin = Origin("global" if path else "attribute", (*path, instruction.argval))
        return stack[:-1] + (origin,) * (depth - len(stack) + 1)
    if name == "SWAP":
        below = len(stack) - instruction.argval
        return (*stack[:below], stack[-1], *stack[below + 1 : -1], stack[below])
    if name == "GET_ITER" and flow.instructions[flow.following[at]].opname == "FOR_ITER":
        return (*stack[:-1], Origin("iterator", (held_name(at),)))
    if name == "BEFORE_WITH":
        return (*stack[:-1], Origin("exit", (held_name(at),)), None)
    only_adds = name.startswith(tuple(_ADDING.split())) and name != "LOAD_SUPER_ATTR"
    kept = min(depth, len(stack)) - (0 if only_adds else 1)
    return stack[: max(kept, 0)] + (None,) * (depth - max(kept, 0))


def _stacks(flow: Flow) -> dict[int, Stack]:
    """Before each instruction that can run. Where ways meet, only what they agree on is known."""
    first = next(iter(flow.instructions))
    stacks: dict[int, Stack] = {first: ()}
    pending = [first]
    while pending:
        stack = stacks[at := pending.pop()]
        reached = [(to, _stack_after(flow, at, stack, jumps)) for to, jumps in flow.onward(at)]
        reached += [(to, stack[:kept] + (None,) * added) for to, kept, added in flow.catching(at)]
        for to, new in reached:
            joined = tuple(a if a == b else None for a, b in zip(stacks.get(to, new), new))
            if stacks.get(to) != joined:
                stacks[to] = joined
                pending.append(to)
    return stacks


def _loop_lines(flow: Flow) -> dict[int, frozenset[int]]:
    """By its head, which is the target of a backward jump, the lines of each loop."""
    ends = {
        head: at
        for at, head in flow.jumps.items()
        if head <= at and "NO_INTERRUPT" not in flow.instructions[at].opname
    }
    lines = {at: each.positions and each.positions.lineno for at, each in flow.instructions.items()}
    return {
        head: frozenset(line for at, line in lines.items() if head <= at <= end and line)
        for head, end in ends.items()
    }


def can_be_read(code: CodeType) -> bool:
    """Not so for code that can be suspended, or that may read variables without naming them."""
    return not (code.co_flags & _RESUMABLE or looks_at_itself(code))


@cache
def lines_in_loops(code: CodeType) -> frozenset[int]:
    """The lines of a function at which a choice may be worth merging."""
    return frozenset().union(*_loop_lines(Flow(code)).values() if can_be_read(code) else ())


def sites_of(code: CodeType) -> tuple[dict[int, Site], dict[int, Site]]:
    """The heads and the calls of a function, each by the offset of its instruction.

    A head with a value of unknown origin beneath it is left out. That may be the list which a
    comprehension is filling.
    """
    flow = Flow(code)
    live, stacks = _live_variables(flow), _stacks(flow)

    def names(variables: frozenset[str], stack: Stack) -> tuple[str, ...]:
        """With the outer variables, and those whose values wait on the stack."""
        waiting = (each.names for each in stack if each and each.kind in ("local", "iterator"))
        return tuple(sorted(variables.union(code.co_freevars, *waiting)))

    heads, calls = {}, {}
    for at, lines in _loop_lines(flow).items():
        if at in stacks and all(each and each.kind in ("iterator", "exit") for each in stacks[at]):
            is_for = flow.instructions[at].opname == "FOR_ITER"
            heads[at] = Site(
                names(live[at], stacks[at]),
                stacks[at],
                lines=lines,
                is_for=is_for,
                only_counts=is_for and _stores_in_vain(flow, live, flow.following[at]),
            )
    for at, stack in stacks.items():
        if flow.instructions[at].opname in _CALLS:
            # The result will take the lower of the two places that hold the function.
            place = len(_stack_after(flow, at, stack, False)) - 1
            named = (each for each in stack[place : place + 2] if each and each.names)
            calls[at] = Site(names(live[at], stack[:place]), stack[:place], next(named, None))
    return heads, calls


def _stores_in_vain(flow: Flow, live: dict[int, frozenset[str]], at: int) -> bool:
    """Whether an instruction begins by storing a variable that nothing reads afterwards."""
    if not flow.instructions[at].opname.startswith("STORE_FAST"):
        return False
    (_, name), *others = variable_uses(flow.instructions[at])
    return name not in live[flow.following[at]].union(other for _, other in others)

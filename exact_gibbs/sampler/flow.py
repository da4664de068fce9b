"""The control flow of a function's bytecode, and where a value on its stack goes."""

import dis
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType

from exact_gibbs.sampler.instructions import variable_uses

_NO_NEXT = ("JUMP_FORWARD", "JUMP_BACKWARD", "RERAISE", "RETURN_VALUE", "RETURN_CONST", "RAISE_")
"""The instructions after which the next one in the code does not run."""
_ONLY_PUSHING = {"LOAD_CONST", "LOAD_GLOBAL", "PUSH_NULL", "NOP", "KW_NAMES", "JUMP_FORWARD"}
_ONLY_POPPING = ("POP_", "STORE_", "PRECALL")


def instructions_of(code: CodeType) -> list[dis.Instruction]:
    """Without the prefixes that widen an argument."""
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


class Flow:
    """The control flow of a function. An instruction is known by its offset."""

    def __init__(self, code: CodeType) -> None:
        self.instructions = {each.offset: each for each in instructions_of(code)}
        self.following = dict(pairwise(self.instructions))
        self.jumps = {
            at: self.landing(each.argval)
            for at, each in self.instructions.items()
            if each.opcode in dis.hasjrel
        }
        self.handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]

    def landing(self, offset: int) -> int:
        """The instruction that a jump to this offset runs."""
        while offset not in self.instructions:
            offset += 2
        return offset

    def onward(self, at: int) -> Iterator[tuple[int, bool]]:
        """The instructions that may run next if this one does not raise, and whether by a jump."""
        if at in self.jumps:
            yield self.jumps[at], True
        if at in self.following and not self.instructions[at].opname.startswith(_NO_NEXT):
            yield self.following[at], False

    def catching(self, at: int) -> Iterator[tuple[int, int, int]]:
        """The handler of this instruction, with the values that it keeps and those that it adds."""
        for handler in self.handlers:
            if handler.start <= at < handler.end:
                yield self.landing(handler.target), handler.depth, 1 + handler.lasti

    def takers(self, at: int, above: int = 0) -> Iterator[tuple[dis.Instruction, int]]:
        """The instructions that may use a value which this one has pushed, beneath `above` others.

        Each comes with the number of values that then lie above it. Copies are followed too. A
        handler that may keep the value counts as using it.
        """
        pending, seen = [(self.following[at], above)], set()
        beneath = max((kept for _, kept, _ in self.catching(at)), default=0)
        while pending:
            if (place := pending.pop()) in seen:
                continue
            seen.add(place)
            at, above = place
            instruction = self.instructions[at]
            name, other = instruction.opname, (instruction.arg or 0) - 1
            for handler, kept, _ in self.catching(at):
                yield from [(self.instructions[handler], 0)] if kept > beneath else ()
            if name == "SWAP":
                pending.append((self.following[at], {0: other, other: 0}.get(above, above)))
            elif name == "COPY":
                pending.append((self.following[at], above + 1))
                pending += [(self.following[at], 0)] if above == other else []
            elif above < _operands(instruction):
                yield instruction, above
            else:
                pending += [
                    (to, above + dis.stack_effect(instruction.opcode, instruction.arg, jump=jumps))
                    for to, jumps in self.onward(at)
                ]


def _operands(instruction: dis.Instruction) -> int:
    """How many values on the stack it may use. Any instruction is taken to replace them by one."""
    name, effect = instruction.opname, dis.stack_effect(instruction.opcode, instruction.arg)
    if name in _ONLY_PUSHING:
        return 0
    if "FAST" in name or name in ("LOAD_DEREF", "LOAD_CLOSURE"):
        return sum(stores for stores, _ in variable_uses(instruction))
    return -effect if name.startswith(_ONLY_POPPING) else max(1 - effect, 1)

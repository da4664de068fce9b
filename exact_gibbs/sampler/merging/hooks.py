"""Makes each of the user's loops report to the run, and keeps in sight what the stack would hide.

A hooked function has a few more local variables: its arguments as they were given, the call that
it is making, and each iterator and `with` exit that is on its stack.
"""

import dis
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations, islice, permutations, product, repeat
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from exact_gibbs.sampler.flow import instructions_of
from exact_gibbs.sampler.instructions import nested
from exact_gibbs.sampler.merging.sites import Site, can_be_read, held_name, sites_of
from exact_gibbs.sampler.rewriting import Rewrite, passed_to, rewritten, running
from exact_gibbs.sampler.run import ACTIVE, LONGEST_PATH, CannotMerge

ARGUMENTS, CALL = ".arguments", ".call"
"""The names of the added variables."""

_FIXED_WHEN_MADE = (product, permutations, combinations, np.ndindex)
"""These iterators show no position, but their items can as well be listed beforehand."""


class Rounds(repeat):  # type: ignore[type-arg]
    """Takes the place of a `range` whose numbers are never read."""


@dataclass(eq=False)
class Head:
    """The hook of one loop. `~head` runs each time that the loop is at its head."""

    site: Site
    is_counted: bool
    """Whether its rounds differ in nothing but how many are left."""
    has_choices: bool = False
    """Whether a random choice was seen inside it."""
    nodes: int = 0
    meetings: int = 0
    """The paths that have come to it in a new condition, and in one that was searched before."""

    def __invert__(self) -> None:
        if (run := ACTIVE.run) is not None and run.is_in_step:
            run.heads += 1
            if run.heads >= run.first_reported_head:
                run.at_head(self, sys._getframe(1))

    def __rmatmul__(self, operands: tuple[Any]) -> Any:
        """`(items,) @ head` is what the `for` iterates over in place of its items."""
        is_unshared = sys.getrefcount(operands[0]) == 2  # the tuple's, and that of this call
        (items,) = operands
        if type(items) is range and self.is_counted:
            return Rounds(None, len(items[: sys.maxsize]))
        if type(items) in _FIXED_WHEN_MADE and is_unshared:
            first = tuple(islice(items, LONGEST_PATH))
            return first if len(first) < LONGEST_PATH else chain(first, items)
        return items


@dataclass(eq=False)
class _Tripwire:
    """The hook of a method that no code names. What it reads is not in the conditions."""

    name: str

    def __invert__(self) -> None:
        if (run := ACTIVE.run) is not None and run.is_in_step and run.is_merging:
            run.end_with(CannotMerge(f"a library calls `{self.name}`, which the step never names"))


class Hooks:
    """The hooked code of some functions, and tripwires in those that are taken to be `unused`."""

    def __init__(self, functions: Iterable[FunctionType], unused: Iterable[FunctionType]) -> None:
        self._codes = {each: rewritten(each.__code__, _rewrite_for) for each in functions}
        codes = [part for code in self._codes.values() for part in nested(code)]
        self.known = {id(code) for code in codes}
        self.heads = {
            id(code): [each for each in code.co_consts if type(each) is Head]
            for code in codes
            if ARGUMENTS in code.co_varnames
        }
        """By the `id` of each code that has hooks, those of its loops."""
        self._codes |= {each: rewritten(each.__code__, _tripwire_for) for each in unused}

    def in_place(self) -> AbstractContextManager[None]:
        """Inside, the functions run with their hooks."""
        return running(self._codes)


def _tripwire_for(code: CodeType) -> Rewrite:
    from bytecode.instr import Instr

    def rewrite(instruction: Any, _: str) -> list[Any]:
        if instruction.name != "RESUME" or instruction.arg:  # 0 is the start of the function
            return [instruction]
        make, hook = partial(Instr, location=instruction.location), _Tripwire(code.co_qualname)
        return [instruction, make("LOAD_CONST", hook), make("UNARY_INVERT"), make("POP_TOP")]

    return rewrite


def _rewrite_for(code: CodeType) -> Rewrite:
    """The rewrite of one function, which must be given its instructions in order."""
    from bytecode.instr import CellVar, Instr

    if not can_be_read(code):
        return lambda instruction, _: [instruction]
    head_sites, calls = sites_of(code)
    heads = {at: Head(site, site.only_counts) for at, site in head_sites.items()}
    originals = instructions_of(code)
    places = iter(range(len(originals)))

    def rewrite(instruction: Any, previous: str) -> list[Any]:
        place, make = next(places), partial(Instr, location=instruction.location)
        name, at = instruction.name, originals[place].offset
        assert name == originals[place].opname
        before, after = [], []
        if at in heads:
            before += [make("LOAD_CONST", heads[at]), make("UNARY_INVERT"), make("POP_TOP")]
        if name == "RESUME":
            for argument in (arguments := _arguments(code)):
                is_shared = argument in code.co_cellvars
                after.append(
                    make("LOAD_DEREF", CellVar(argument))
                    if is_shared
                    else make("LOAD_FAST", argument)
                )
            after += [make("BUILD_TUPLE", len(arguments)), make("STORE_FAST", ARGUMENTS)]
        elif name == "GET_ITER" and originals[place + 1].opname == "FOR_ITER":
            if head := heads.get(originals[place + 1].offset):
                before += passed_to(head, 1, instruction)
            after += [make("COPY", 1), make("STORE_FAST", held_name(at))]
        elif name == "BEFORE_WITH":
            after += [make("COPY", 2), make("STORE_FAST", held_name(at))]
        if previous not in _BEFORE_CALL and (site := calls.get(next(_call_from(originals, place)))):
            before += [make("LOAD_CONST", site), make("STORE_FAST", CALL)]
        if at in calls:
            after += [make("LOAD_CONST", None), make("STORE_FAST", CALL)]
        return [*before, instruction, *after]

    return rewrite


_BEFORE_CALL = ("KW_NAMES", "PRECALL")
"""Nothing may come between these and their call."""


def _call_from(instructions: list[dis.Instruction], place: int) -> Iterator[int]:
    """The offsets from a place on, but for those of instructions that only prepare a call."""
    return (
        each.offset for each in instructions[place : place + 3] if each.opname not in _BEFORE_CALL
    )


def _arguments(code: CodeType) -> tuple[str, ...]:
    """The names of all of a function's arguments."""
    starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(
        code.co_flags & inspect.CO_VARKEYWORDS
    )
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]

"""What the bytecode of a function shows: the names that it uses, and how it uses them."""

import dis
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import Any

_REFLECTION = frozenset({"globals", "locals", "vars", "eval", "exec", "_getframe", "currentframe"})


_SET_CHANGES = {"add", "pop", "remove", "discard", "clear", "-=", "|=", "&=", "^="}
_TALLYING = {"append", "extend", "add"}


def nested(code: CodeType) -> Iterator[CodeType]:
    """A code object, and those of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@cache
def names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that a function mentions."""
    return tuple(dict.fromkeys(name for part in nested(code) for name in part.co_names))


@cache
def may_change_sets(code: CodeType) -> bool:
    """Whether code could. A set's next `pop`, and its later order, depend on its history."""
    words = (step.argrepr for part in nested(code) for step in dis.get_instructions(part))
    return any(
        word in _SET_CHANGES or word.endswith("update") for word in (*words, *names_in(code))
    )


def looks_at_itself(code: CodeType) -> bool:
    """Whether code may use variables that it does not name."""
    return not _REFLECTION.isdisjoint(names_in(code))


def _tally_spans(code: CodeType) -> Iterator[dis.Positions]:
    """Where code names what it only adds to, as in `self.calls += 1` or `log.append(x)`.

    The instructions of such a chain of names all start at one place. They serve in place of the
    source, which a step that was typed at a prompt does not have.
    """
    chains: dict[Any, list[dis.Instruction]] = {}
    for step, following in pairwise(dis.get_instructions(code)):
        if not (at := step.positions) or at.col_offset is None:
            continue
        chain = chains.setdefault((at.lineno, at.col_offset), [])
        is_update = step.opname.startswith("STORE") and any(s.positions == at for s in chain)
        is_log = step.opname == "CALL" and following.opname == "POP_TOP"
        names = [s for s in chain if s.opname.startswith("LOAD") and isinstance(s.argval, str)]
        is_tally = is_update or (is_log and names and names[-1].argval in _TALLYING)
        if is_tally and not any(s.opname.startswith("CALL") for s in chain):
            yield from (s.positions for s in names if s.positions)
        chain.append(step)


def never_read(codes: Iterable[CodeType]) -> set[str]:
    """The names that this code only stores or adds to. They cannot affect what it does."""
    written, read = set[str](), set[str]()
    for code in codes:
        tallies = set(_tally_spans(code))
        for step in dis.get_instructions(code):
            if isinstance(step.argval, tuple):
                read.update(name for name in step.argval if isinstance(name, str))
            elif isinstance(step.argval, str):
                is_write = step.opname.startswith("STORE") or step.positions in tallies
                (written if is_write else read).add(step.argval)
    return written - read

"""What the bytecode of a function shows: the names that it uses, and how it uses them."""

import dis
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import Any

_REFLECTION = frozenset({"globals", "locals", "vars", "eval", "exec", "_getframe", "currentframe"})
"""The functions through which code can use a variable without naming it."""


_READING_ALL = {"__dict__", "vars", "asdict", "astuple", "getmembers", "__getstate__"}
"""The names through which code reads every attribute of an object."""
_READING_BUFFERS = {"buffers", "named_buffers", "_buffers", "get_buffer", "state_dict"}
"""And those through which it reads a PyTorch module's buffers without naming them."""
_BY_NAME = {"getattr", "setattr", "attrgetter", "methodcaller", "__getattribute__", "__setattr__"}
"""The names through which code uses an attribute whose name is a value."""
_FIELD_IN_FORMAT = re.compile(r"\.(\w+)(?=[^{}]*\})")  # as in "{0.count}"
_SET_MAKERS = {"set", "frozenset", "keys"}  # the keys of a dict give a set under `-` or `&`
_TALLYING = {"append", "extend", "add", "write"}
"""The methods that add to a log."""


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
def _named_by(code: CodeType, verbs: tuple[str, ...]) -> tuple[str, ...]:
    instructions = (each for part in nested(code) for each in dis.get_instructions(part))
    return tuple(dict.fromkeys(each.argval for each in instructions if each.opname.endswith(verbs)))


def globals_in(code: CodeType) -> tuple[str, ...]:
    """The globals that a function mentions. If it can look at itself, also any attribute."""
    is_open = looks_at_itself(code) or not {*_BY_NAME, "modules"}.isdisjoint(names_in(code))
    return names_in(code) if is_open else _named_by(code, ("_GLOBAL", "_NAME", "_GLOBALS"))


def imports_in(code: CodeType) -> list[str]:
    """The modules that a function imports, with their packages."""
    modules = _named_by(code, ("IMPORT_NAME",))
    return [*modules, *(name.partition(".")[0] for name in modules)]


def compares_identities(code: CodeType) -> bool:
    """Whether code may tell equal values apart, by `id` or by an `is` that has no constant."""
    return "id" in code.co_names or any(
        second.opname == "IS_OP" and first.opname != "LOAD_CONST"
        for first, second in pairwise(dis.get_instructions(code))
    )


def stored_names(code: CodeType) -> set[str]:
    """The globals and attributes that a function may assign or delete."""
    return {*_named_by(code, ("STORE_GLOBAL", "STORE_ATTR", "DELETE_GLOBAL", "DELETE_ATTR"))}


def uses_any_attribute(code: CodeType) -> bool:
    """Whether code may read or write an attribute that it does not name."""
    return not (_READING_ALL | _BY_NAME).isdisjoint(code.co_names)


def may_make_sets(code: CodeType) -> bool:
    """Whether code writes out a set, or names a way to make one."""
    return not _SET_MAKERS.isdisjoint(names_in(code)) or any(
        instruction.opname == "BUILD_SET" or isinstance(instruction.argval, frozenset)
        for part in nested(code)
        for instruction in dis.get_instructions(part)
    )


def looks_at_itself(code: CodeType) -> bool:
    """Whether code may use variables that it does not name."""
    return not _REFLECTION.isdisjoint(names_in(code))


def variable_uses(instruction: dis.Instruction) -> list[tuple[bool, str]]:
    """The variables that it names, and whether it stores each. From Python 3.13 on, up to two."""
    if instruction.opcode not in (*dis.haslocal, *dis.hasfree):
        return []
    names = [instruction.argval] if isinstance(instruction.argval, str) else instruction.argval
    return [
        (verb.lstrip("_").startswith("STORE"), name)
        for verb, name in zip(instruction.opname.split("_FAST"), names)
    ]


def _start(instruction: dis.Instruction) -> Any:
    """The line and the column at which an instruction's source begins."""
    return instruction.positions and (
        instruction.positions.lineno,
        instruction.positions.col_offset,
    )


def _path(chain: Iterable[dis.Instruction]) -> list[Any]:
    """The steps of a chain such as `a.b[i]`, alike for loading and storing, without arithmetic."""
    return [
        (part.opname.partition("_")[2], part.argval) for part in chain if part.opname != "BINARY_OP"
    ]


def _tally_spans(code: CodeType) -> Iterator[dis.Positions]:
    """The places in the source at which code names something only to add to it.

    That is `self.calls += 1`, `self.calls = self.calls + 1`, or `log.append(x)` with its result
    dropped. The instructions of such a chain of names all start at one column. They serve in place
    of the source, which a step that was typed at a prompt does not have.
    """
    chains: dict[Any, list[dis.Instruction]] = {}
    # By the start of a chain that comes straight after an operator, that operator's operands.
    operands: dict[Any, list[list[dis.Instruction]]] = {}
    chain: list[dis.Instruction] = []
    for instruction, following in pairwise(dis.get_instructions(code)):
        if not (span := instruction.positions) or span.col_offset is None:
            continue
        last_chain, chain = chain, chains.setdefault(start := _start(instruction), [])
        if instruction.opname == "BINARY_OP":
            operands[_start(following)] = [chain[:], last_chain[:]]
        if instruction.opname.startswith("STORE"):
            for operand in operands.get(start, ()):
                if _path(operand) == _path([*chain, instruction]):
                    yield from (part.positions for part in operand + chain if part.positions)
        # `x += 1` loads and stores x at the same place in the source; `x = x + 1` does not.
        is_update = instruction.opname.startswith("STORE") and any(
            earlier.positions == span for earlier in chain
        )
        is_log = instruction.opname == "CALL" and following.opname == "POP_TOP"
        loads = [
            earlier
            for earlier in chain
            if earlier.opname.startswith("LOAD") and isinstance(earlier.argval, str)
        ]
        is_tally = is_update or (is_log and loads and loads[-1].argval in _TALLYING)
        # A call earlier in the chain, as in `f(x).append(y)`, may read what it is given.
        if is_tally and not any(earlier.opname.startswith("CALL") for earlier in chain):
            yield from (earlier.positions for earlier in loads if earlier.positions)
        chain.append(instruction)


def _declares_buffer(code: CodeType, method: dis.Instruction, name: dis.Instruction) -> bool:
    """Whether a constructor names a PyTorch buffer here, as in `register_buffer("moves", …)`."""
    is_call = method.opname in ("LOAD_METHOD", "LOAD_ATTR") and method.argval == "register_buffer"
    return is_call and name.opname == "LOAD_CONST" and code.co_name == "__init__"


def never_read(codes: Iterable[CodeType], *, of_locals: bool = False) -> set[str]:
    """The names that this code only stores or adds to. They cannot affect what it does.

    They are those of all that can outlive a call; or with `of_locals`, those of all else. Code that
    looks at all of an object's attributes may read any.
    """
    written, read = set[str](), set[str]()
    for code in codes:
        written_here, read_here = _written_and_read(code, of_locals)
        written |= written_here
        read |= read_here
    return set() if read & (_READING_ALL | _READING_BUFFERS) else written - read


@cache
def _written_and_read(code: CodeType, of_locals: bool) -> tuple[frozenset[str], frozenset[str]]:
    """The names that some code stores or adds to, and those that it uses in any other way."""
    written, read = set[str](), set[str]()
    texts = (each for each in code.co_consts if isinstance(each, str))
    read.update(name for text in texts for name in _FIELD_IN_FORMAT.findall(text))
    tallies = set(_tally_spans(code))
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    lasting = {*arguments, *code.co_cellvars, *code.co_freevars}  # an argument has a default
    instructions = list(dis.get_instructions(code))
    for previous, instruction, following in zip(
        [None, *instructions], instructions, [*instructions[1:], None]
    ):
        if previous and _declares_buffer(code, previous, instruction):
            continue
        if instruction.opname == "KW_NAMES" or (following and following.opname == "CALL_KW"):
            continue  # the keywords of a call, which read nothing
        is_variable = instruction.opcode in (*dis.haslocal, *dis.hasfree)
        if type(names := instruction.argval) is not tuple:
            is_write = instruction.opname.startswith("STORE") or instruction.positions in tallies
            uses = [(is_write, names)]
        else:
            uses = variable_uses(instruction) or [(False, name) for name in names]
        for is_write, name in uses:
            is_asked = is_variable if of_locals else not is_variable or name in lasting
            if is_asked and isinstance(name, str):
                (written if is_write else read).add(name)
    return frozenset(written), frozenset(read)


@cache
def callee(code: CodeType, offset: int) -> tuple[str, bool]:
    """The last name in what the call at an offset calls, and whether that is an attribute.

    A call's text begins where that of its callee does, and no argument's begins there.
    """
    earlier = [each for each in dis.get_instructions(code) if each.offset <= offset]
    *_, start = starts = [(i.positions or dis.Positions())[::2] for i in earlier]
    loads = [
        each
        for each, own in zip(earlier, starts)
        if own == start and each.opname.startswith("LOAD") and isinstance(each.argval, str)
    ]
    if not loads or None in start:
        return "", True
    return loads[-1].argval, loads[-1].opname in ("LOAD_ATTR", "LOAD_METHOD")

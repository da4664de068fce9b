"""Whether a step does nothing to its state but index it.

Each value that may be the state is followed through the bytecode to the instruction that uses it.
It may be indexed, measured, copied by `.copy()`, named, returned, or passed to a Python function
that does the same. Any other use, such as `np.sum(s)` or `type(s)`, is not understood.
"""

import builtins
import dis
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from exact_gibbs.sampler.audit.surroundings import in_cell
from exact_gibbs.sampler.flow import Flow
from exact_gibbs.sampler.instructions import (
    looks_at_itself,
    nested,
    stored_names,
    uses_any_attribute,
    variable_uses,
)
from exact_gibbs.sampler.merging.sites import Origin, can_be_read, sites_of

FORM = ("shape", "size", "ndim", "dtype")
"""The attributes that are the same for all states."""
_CALLS = ("PRECALL", "CALL", "CALL_KW")
_SUBSCRIPTS = ("BINARY_SUBSCR", "STORE_SUBSCR")


class _NotUnderstood(Exception):
    """The state may be used in a way that a stand-in would not notice, or would not imitate."""


def subscripts_in_a_row(step: Any, position: int, reached: Sequence[FunctionType] = ()) -> int:
    """The fewest subscripts by which the step reads its argument at this position.

    That is 1 for `s[i]` or `s[i, j]`, and 2 for `s[i][j]`. It is 0 if the argument has other uses.
    `reached` has all the user's functions that the step may call, which could replace one another.

    >>> subscripts_in_a_row(lambda s: s[0][1] + len(s), 0)
    2
    >>> subscripts_in_a_row(lambda s: s[0] + sum(s), 0)
    0
    """
    codes = [code for function in reached for code in nested(function.__code__)]
    if any(looks_at_itself(code) or uses_any_attribute(code) for code in codes):
        return 0
    uses = _Uses({name for code in codes for name in (*stored_names(code), *_nonlocals(code))})
    try:
        uses.of_argument(step, position)
    except _NotUnderstood:
        return 0
    return uses.subscripts


def _nonlocals(code: CodeType) -> set[str]:
    """The outer variables that some code assigns."""
    uses = (use for each in dis.get_instructions(code) for use in variable_uses(each))
    return {name for stores, name in uses if stores and name in code.co_freevars}


@dataclass(eq=False)
class _Scope:
    """A function that gets the state."""

    function: FunctionType
    names: list[str]
    """The variables that may hold the state. The list grows as more are found."""
    assigned: set[str]
    """The globals, attributes and outer variables that the step may give another value."""
    returns_state: bool = False


class _Uses:
    """Follows the state from function to function. Its methods raise `_NotUnderstood`."""

    def __init__(self, assigned: set[str]) -> None:
        self.assigned, self.subscripts = assigned, 2
        self._returns: dict[tuple[FunctionType, str], bool] = {}
        """By a function and its parameter that gets the state, whether it may return that."""

    def of_argument(self, callee: Any, argument: int | str) -> bool:
        """Follow an argument, given by position or keyword. Says whether it may be returned."""
        while type(callee) in (partial, MethodType):
            is_partial = type(callee) is partial
            if isinstance(argument, int):
                argument += len(callee.args) if is_partial else 1
            callee = callee.func if is_partial else callee.__func__
        if type(callee) is not FunctionType or not can_be_read(code := callee.__code__):
            raise _NotUnderstood
        if isinstance(argument, int):
            names = code.co_varnames[argument : code.co_argcount][:1]
        else:
            by_keyword = slice(code.co_posonlyargcount, code.co_argcount + code.co_kwonlyargcount)
            names = (argument,) if argument in code.co_varnames[by_keyword] else ()
        if not names:  # it goes into *args or **kwargs
            raise _NotUnderstood
        if (entry := (callee, names[0])) not in self._returns:
            self._returns[entry] = True  # for a recursive call
            scope = _Scope(callee, list(names), self.assigned)
            for name in scope.names:
                for part in nested(code):
                    self._of_variable(scope, part, name)
            self._returns[entry] = scope.returns_state
        return self._returns[entry]

    def _of_variable(self, scope: _Scope, code: CodeType, name: str) -> None:
        """Follow each load of a variable, in the function's code or in one that it defines."""
        flow, is_cell = Flow(code), name in (*code.co_cellvars, *code.co_freevars)
        for at, instruction in flow.instructions.items():
            # Any other load of a cell only hands it to an inner function.
            if "LOAD" in instruction.opname and ("DEREF" in instruction.opname or not is_cell):
                loaded = [each for stores, each in variable_uses(instruction) if not stores]
                for above, each in enumerate(reversed(loaded)):
                    if each == name:
                        self._of_value(scope, code, flow, at, above)

    def _of_value(self, scope: _Scope, code: CodeType, flow: Flow, at: int, above: int = 0) -> None:
        """Follow the state from the instruction that has pushed it."""
        for taker, depth in flow.takers(at, above):
            name, onward = taker.opname, flow.following.get(taker.offset, taker.offset)
            is_attribute = name in ("LOAD_ATTR", "LOAD_METHOD")
            if name in _SUBSCRIPTS and depth == 1:
                if name == "BINARY_SUBSCR" and not _is_indexed(scope, code, flow, taker.offset):
                    self.subscripts = 1
            elif name.startswith(("STORE_FAST", "STORE_DEREF")):
                variable = variable_uses(taker)[depth][1]
                if variable in scope.function.__code__.co_freevars:  # which outlives the call
                    raise _NotUnderstood
                scope.names += {variable}.difference(scope.names)
            elif name == "RETURN_VALUE" and code is scope.function.__code__:
                scope.returns_state = True
            elif is_attribute and taker.argval == "copy" and _is_bare_call(flow, onward):
                self._of_value(scope, code, flow, _end_of_call(flow, onward))
            elif name in _CALLS:
                callee = _callee(scope, code, flow, taker)
                argument = _argument(code, flow, taker, depth)
                if callee is not len and self.of_argument(callee, argument):
                    self._of_value(scope, code, flow, _end_of_call(flow, taker.offset))
            elif name != "POP_TOP" and not (is_attribute and taker.argval in FORM):
                raise _NotUnderstood


def _is_indexed(scope: _Scope, code: CodeType, flow: Flow, at: int) -> bool:
    """Whether what an instruction pushes is only indexed or measured, as a row may be."""
    return all(
        (taker.opname in _SUBSCRIPTS and depth == 1)
        or (taker.opname in _CALLS and _callee(scope, code, flow, taker) is len)
        for taker, depth in flow.takers(at)
    )


def _is_bare_call(flow: Flow, at: int) -> bool:
    """Whether a call without arguments begins here."""
    return flow.instructions[at].opname in _CALLS and not flow.instructions[at].arg


def _end_of_call(flow: Flow, at: int) -> int:
    """The instruction that pushes the result. Up to Python 3.11 a call takes two."""
    return flow.following[at] if flow.instructions[at].opname == "PRECALL" else at


def _argument(code: CodeType, flow: Flow, call: dis.Instruction, depth: int) -> int | str:
    """The position or the keyword of the argument that lies beneath so many values."""
    previous = flow.instructions[max(at for at in flow.instructions if at < call.offset)]
    has_keywords = previous.opname == "KW_NAMES" or call.opname == "CALL_KW"
    keywords = code.co_consts[previous.arg or 0] if has_keywords else ()
    arguments: list[int | str] = [*range(call.argval - len(keywords)), *keywords]
    depth -= call.opname == "CALL_KW"  # whose keywords lie on top
    if not 0 <= depth < len(arguments):  # it is what is called
        raise _NotUnderstood
    return arguments[-1 - depth]


@cache
def _callees_in(code: CodeType) -> dict[int, Origin | None]:
    """By the offset of each call that can be reached, where its function comes from."""
    return {at: site.callee for at, site in sites_of(code)[1].items()}


def _callee(scope: _Scope, code: CodeType, flow: Flow, call: dis.Instruction) -> Any:
    """What a call calls, if that is fixed: an outer variable, a global, or in a module."""
    function, own_code = scope.function, scope.function.__code__
    origin = _callees_in(code).get(_end_of_call(flow, call.offset))
    if origin is None or origin.kind not in ("global", "shared"):
        return None
    if not scope.assigned.isdisjoint(origin.names):
        return None
    first, *attributes = origin.names
    if origin.kind == "shared":
        is_outer = all(first not in part.co_cellvars for part in nested(own_code))
        cells = dict(zip(own_code.co_freevars, function.__closure__ or ()))
        return in_cell(cells, first, None) if is_outer else None
    callee = function.__globals__.get(first, vars(builtins).get(first))
    for attribute in attributes:
        callee = vars(callee).get(attribute) if type(callee) is ModuleType else None
    return callee

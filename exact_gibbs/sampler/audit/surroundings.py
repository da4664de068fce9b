"""The objects that outlive a call of the step: its globals, closures, classes and all they hold.

Most never change, so they are only checked against what they held at first, which is quick enough
to do on every path. The audit learns so that a step has memory. And when paths are merged, what was
found to change is described in full from then on.
"""

import array
import io
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from operator import call, is_
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from exact_gibbs.algebra.library_internals import set_layout
from exact_gibbs.sampler.audit.object_graph import (
    ObjectGraph,
    Slot,
    UserCode,
    contents_of,
    entries,
    fields_of,
    is_plain_value,
)
from exact_gibbs.sampler.instructions import (
    compares_identities,
    globals_in,
    imports_in,
    nested,
    never_read,
    stored_names,
    uses_any_attribute,
)
from exact_gibbs.sampler.providers import PROVIDERS

_UNSET = object()
_UNSETS = repeat(_UNSET)
_BUFFERS = (np.ndarray, bytearray, array.array)
_CALLED_BY_PYTHON = {"write", "flush", "read", "readline", "keys", "items", "send", "close"}
"""The methods that are looked up on any object that serves as a file, a mapping or a generator."""


class Fields:
    """Some variables or attributes, seen as a collection of their present values."""

    def __init__(self, get: Callable[[str, Any], Any], names: Iterable[str]) -> None:
        self.get, self.names = get, tuple(names)

    def __iter__(self) -> Iterator[Any]:
        return map(self.get, self.names, _UNSETS)

    def items(self) -> Iterator[tuple[str, Any]]:
        """Those that are set."""
        return ((name, value) for name, value in zip(self.names, self) if value is not _UNSET)


def _codes(graph: ObjectGraph) -> list[CodeType]:
    return [code for function in graph.functions for code in nested(function.__code__)]


def may_be_tally(value: Any) -> bool:
    """Whether adding to this value does nothing else. It may, to a view or a user's object."""
    if type(value) is np.ndarray:
        return value.base is None
    is_container = type(value) in (list, set, deque, dict, Counter, defaultdict, tuple)
    if is_container or is_plain_value(value) or isinstance(value, io.IOBase):
        return True
    return any(provider.may_be_tally(value) for provider in PROVIDERS)


def _is_named_in_code(name: str) -> bool:
    """Whether code must name a slot to use it, unlike a special method or a library's field."""
    return name.isidentifier() and not name.startswith("__") and name not in _CALLED_BY_PYTHON


def _usable(user_code: UserCode, roots: Sequence[Slot]) -> tuple[ObjectGraph, set[str] | None]:
    """The graph without the methods and attributes that no code in it names, and the names used.

    A sampler's class may have a method that plots, which has no part in the step. The names are
    None if the code may use an attribute without naming it.
    """
    whole = ObjectGraph(user_code, roots)
    named = {slot.name for slot in roots}
    while True:
        unnamed = {
            name for name, _, _ in whole.slots if name not in named and _is_named_in_code(name)
        }
        graph = ObjectGraph(user_code, roots, unused=unnamed)
        codes = _codes(graph)
        if any(map(uses_any_attribute, codes)):
            return whole, None
        named.update(n for c in codes for n in (*c.co_names, *c.co_freevars, *c.co_varnames))
        if unnamed.isdisjoint(named):
            return graph, named


def attributes(value: Any) -> list[tuple[Callable[[str, Any], Any], Collection[str]]]:
    """For an object's dict and for its slots, a function like `dict.get`, and the names."""
    fields = getattr(value, "__dict__", {})
    members = (each for base in type(value).__mro__ for each in vars(base).items())
    slots = [name for name, each in members if type(each) is MemberDescriptorType]
    return [(fields.get, fields), (partial(getattr, value), [n for n in slots if n[:2] != "__"])]


class Surroundings:
    """What some roots reach, as far as the user's code can read it."""

    def __init__(self, user_code: UserCode, roots: Sequence[Slot]) -> None:
        self.user_code = user_code
        graph, self._named = _usable(user_code, roots)
        self.functions = graph.functions
        codes = _codes(graph)
        self.tallies = set() if self._named is None else never_read(codes)
        """The names that are only stored or added to, and so cannot affect a path."""
        self.tallies -= {slot.name for slot in roots}
        self.local_tallies = never_read(codes, of_locals=True)
        self.stored = {name for code in codes for name in stored_names(code)}
        self.compares_identities = any(map(compares_identities, codes))
        whole = ObjectGraph(user_code, roots)
        self.unused_functions = {*whole.functions} - {*self.functions}
        slots = whole.slots
        self.tallies -= {name for name, value, _ in slots if not may_be_tally(value)}
        self._ignored = {name for name, _, _ in slots if not self.matters(name)}
        self.tally_fields: list[Fields] = []
        """Where the tallies are. One that is given another value may come to be an alias."""
        graph = self._graph(roots)
        self.objects, self.is_cut_off = graph.objects, graph.is_cut_off
        self.varying = [each for each in self.objects.values() if contents_of(each) is not None]
        """The containers and `Fields` that were seen to change, and all tensors."""
        holders = (holder for value in self.objects.values() for holder in self._holders(value))
        self._fixed = [(holder, _Watch([holder])) for holder in holders]
        self._all_fixed = _Watch([holder for holder, _ in self._fixed])
        self._verdicts: dict[int, tuple[bool, Any]] = {}
        """By `id`, whether a value or a code is closed. It is kept alive."""

    def matters(self, name: str) -> bool:
        """Whether the code may read a global or an attribute of this name."""
        is_named = self._named is None or name in self._named or not _is_named_in_code(name)
        return is_named and name not in self.tallies

    def is_users(self, value: Any) -> bool:
        """Whether it is one of the user's modules or classes, or an object of such a class."""
        if isinstance(value, ModuleType):
            return self.user_code.has_module(value)
        return self.user_code.has_class(value if isinstance(value, type) else type(value))

    def _holders(self, value: Any) -> Iterator[Any]:
        """The parts of an object that can change."""
        if isinstance(value, (list, dict, deque, set, *_BUFFERS)):
            yield value
        if type(value) is partial:
            yield Fields(partial(getattr, value), ("func", "args"))
        for name, holder, item in fields_of(value):
            if self.matters(name):
                yield Fields(holder.get, [item])
            elif name in self.tallies and name in self.stored:
                self.tally_fields.append(Fields(holder.get, [item]))
        is_function = type(value) is FunctionType and value in self.functions
        if is_function:
            cells = dict(zip(value.__code__.co_freevars, value.__closure__ or ()))
            yield from self._fields(value.__globals__.get, globals_in(value.__code__))
            if value.__defaults__:  # which a float buffer may replace for the length of a call
                yield Fields(partial(getattr, value), ["__defaults__"])
            if value.__kwdefaults__:
                yield value.__kwdefaults__
            yield from self._fields(partial(in_cell, cells), cells)
        if is_function or type(value) is SimpleNamespace or self.is_users(value):
            (in_dict, names), (in_slot, slots) = attributes(value)
            yield from self._fields(in_slot, slots)
            if self._named is None and type(names) is dict:
                yield names
            else:
                yield from self._fields(in_dict, {*names, *self.stored})

    def _fields(self, get: Callable[[str, Any], Any], names: Iterable[str]) -> Iterator[Fields]:
        names = sorted(name for name in names if name[:2] != "__")
        if tallies := [name for name in names if name in self.tallies and name in self.stored]:
            self.tally_fields.append(Fields(get, tallies))
        if kept := list(filter(self.matters, names)):
            yield Fields(get, kept)

    @property
    def size(self) -> int:
        """The work of `notice_changes`, in items compared."""
        return self._all_fixed.size

    def notice_changes(self) -> bool:
        """Add to `varying` what no longer holds what it held at first. Says if there was any."""
        if not self._all_fixed.has_changed():
            return False
        unchanged = []
        for holder, watch in self._fixed:
            if watch.has_changed():
                self.varying.append(holder)
            else:
                unchanged.append((holder, watch))
        self._fixed, self._all_fixed = unchanged, _Watch([holder for holder, _ in unchanged])
        return True

    def is_closed(self, value: Any) -> bool:
        """Whether one of `objects` reaches nothing that could change out of sight."""
        if id(value) not in self._verdicts:
            self._verdicts[id(value)] = self._graph([Slot("", value)]).is_complete, value
        return self._verdicts[id(value)][0]

    def is_code_closed(self, code: CodeType, namespace: dict[str, Any]) -> bool:
        """The same for the globals that some code names."""
        if id(code) not in self._verdicts:
            graph = self._graph(
                [*entries(namespace, globals_in(code)), *entries(sys.modules, imports_in(code))]
            )
            self._verdicts[id(code)] = graph.is_complete, code
        return self._verdicts[id(code)][0]

    def is_inert(self, value: Any) -> bool:
        """Whether it is a library's function, module or generator with nothing to describe."""
        if id(value) not in self._verdicts:
            graph = self._graph([Slot("", value)])
            objects = graph.objects.values()
            holds_data = any(
                self.is_users(x) or any(True for _ in self._holders(x)) for x in objects
            )
            is_inert = graph.is_complete and not (graph.functions or holds_data)
            self._verdicts[id(value)] = is_inert, value
        return self._verdicts[id(value)][0]

    def _graph(self, roots: Iterable[Slot]) -> ObjectGraph:
        return ObjectGraph(self.user_code, roots, unused=self._ignored)


def in_cell(cells: dict[str, Any], name: str, default: Any) -> Any:
    """The value of an outer variable, from the cells of a closure by name."""
    try:
        return cells[name].cell_contents
    except ValueError:  # it is empty
        return default


class _Watch:
    """Tells whether some holders still hold the very same objects, and the same bytes."""

    def __init__(self, holders: Sequence[Any]) -> None:
        self.views: list[Any] = []
        self.buffers: list[Any] = []
        self.getters: list[Callable[[str, Any], Any]] = []
        self.names: list[str] = []
        """Those of all `Fields`, each with its getter, so that one `map` reads them all."""
        for holder in holders:
            if isinstance(holder, (set, *_BUFFERS)):
                self.buffers.append(holder)
            if isinstance(holder, dict):
                self.views += [holder.keys(), holder.values()]
            elif type(holder) is Fields:
                self.getters += [holder.get] * len(holder.names)
                self.names += holder.names
            elif not isinstance(holder, _BUFFERS):
                self.views.append(holder)
        self.values = [*map(call, self.getters, self.names, _UNSETS)]
        self.lengths = [*map(len, self.views)]
        self.items = [*chain.from_iterable(self.views)]
        self.bytes = [*map(_bytes_of, self.buffers)]
        cells = sum(getattr(each, "size", 0) for each in self.buffers)
        self.size = len(self.values) + len(self.items) + cells // 8

    def has_changed(self) -> bool:
        if not all(map(is_, map(call, self.getters, self.names, _UNSETS), self.values)):
            return True
        if self.views and not (
            self.lengths == [*map(len, self.views)]
            and all(map(is_, chain.from_iterable(self.views), self.items))
        ):
            return True
        return bool(self.buffers) and self.bytes != [*map(_bytes_of, self.buffers)]


def _bytes_of(buffer: Any) -> Any:
    if isinstance(buffer, set):
        return set_layout(buffer)
    return (buffer.shape, buffer.tobytes()) if isinstance(buffer, np.ndarray) else bytes(buffer)

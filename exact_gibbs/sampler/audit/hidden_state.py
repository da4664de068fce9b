"""What a step keeps between calls, and the ways to tell harmless memory from hidden state.

A tally is never read. A scratch variable is written before it is read, so a tripwire in its place
is never touched. A cache gives the same answers whether it is empty or full. All else is hidden
state: the step is then no function of its state and its draws.
"""

import array
import io
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import copy
from functools import partial
from itertools import chain, repeat
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from exact_gibbs.errors import UndecidedError
from exact_gibbs.sampler.audit.object_graph import (
    ObjectGraph,
    Slot,
    UserCode,
    is_foreign_array,
    is_plain_value,
    summary,
    view_of,
)
from exact_gibbs.sampler.audit.sealed import tripwire

_CONTAINERS = (dict, list, set, deque, np.ndarray, bytearray, array.array)
_DATA = (int, float, complex, str, np.generic, np.ndarray)
"""The values that NumPy can compare."""
_LARGEST_BYTE = 127  # fits every integer dtype, and is seldom a value or an index
_RELATIVE_DRIFT, _ABSOLUTE_DRIFT = 1e-9, 1e-12
"""Far more than a stored weight differs by when it is updated in floats and not computed afresh."""


def order_matters(name: str) -> str:
    """The reason to give up on a step whose cache changes its answers."""
    return (
        f"the step has hidden state: what it keeps in `{name}` depends on the calls that came "
        "before, as in a cache whose key leaves something out; mend the key, or drop the cache"
    )


def rebound(graphs: Iterable[ObjectGraph]) -> list[Slot]:
    """The variables, attributes and items that hold different values in different graphs.

    A slot's `assign` is a `partial` of its holder and its key, which identify the place across
    graphs. Objects are compared by identity, and numbers and text by value.
    """
    first_seen: dict[Any, tuple[Slot, Any]] = {}  # the slot keeps alive the objects behind the ids
    varying = {}
    for graph in graphs:
        for slot, (_, description) in zip(graph.slots, graph.contents):
            if isinstance(slot.assign, partial):
                holder, item = slot.assign.args
                value = id(slot.value) if id(slot.value) in graph.objects else description
                if first_seen.setdefault(place := (id(holder), item), (slot, value))[1] != value:
                    varying[place] = slot
    return list(varying.values())


@contextmanager
def tripwires(slots: Sequence[Slot]) -> Iterator[Callable[[], None]]:
    """Gives a function that sets a tripwire in each slot. The values are put back at the end."""
    wires = [(slot.assign, slot.value, tripwire(slot.name)) for slot in slots if slot.assign]

    def arm() -> None:
        for assign, _, wire in wires:
            assign(wire)

    with ExitStack() as undo:
        for assign, value, _ in wires:
            undo.callback(assign, value)
        yield arm


def held_values(graph: ObjectGraph) -> dict[str, list[Any]]:
    """By name, the data in a graph, as it is now."""
    values = defaultdict(list)
    for slot, value in _data(graph):
        values[slot.name].append(copy(value))
    return values


def _is_data(value: Any) -> bool:
    return isinstance(value, _DATA) or is_plain_value(value)


def _data(graph: ObjectGraph) -> Iterator[tuple[Slot, Any]]:
    """The numbers, texts and arrays in a graph, and the length of each container."""
    for slot in graph.slots:
        if _is_data(slot.value):
            yield slot, slot.value
        elif isinstance(slot.value, _CONTAINERS):
            yield slot, len(slot.value)


def float_sizes(graphs: Iterable[ObjectGraph]) -> dict[str, float]:
    """By name, the largest size of a float in these graphs."""
    sizes = defaultdict[str, float](float)
    for slot, value in chain.from_iterable(map(_data, graphs)):
        if isinstance(value, _DATA) and (cells := np.asarray(value)).dtype.kind in "fc":
            sizes[slot.name] = max(sizes[slot.name], float(np.abs(cells).max(initial=0)))
    return sizes


def unlike_places(
    graph: ObjectGraph, expected: Mapping[str, list[Any]], sizes: Mapping[str, float]
) -> Iterator[tuple[int, Slot]]:
    """The data in a graph that is not as expected, but for rounding, each with its position.

    `expected` is what `held_values` gave. The values under one name are matched in their order.
    `sizes` is what `float_sizes` gave for fresh states. A number that is tiny or 0 in all of those,
    such as a likelihood or a clock, is not what cancellation has left of a larger one.
    """
    remaining = {name: iter(values) for name, values in expected.items()}
    for place, (slot, held) in enumerate(_data(graph)):
        wanted = next(remaining.get(slot.name, iter(())), None)
        if not _is_alike(held, wanted, sizes.get(slot.name, 1)):
            yield place, slot


def unlike(
    graph: ObjectGraph, expected: Mapping[str, list[Any]], sizes: Mapping[str, float]
) -> list[Slot]:
    """For each of `unlike_places`, the nearest slot that can be given a tripwire."""
    slots = (graph.assignable(slot) for _, slot in unlike_places(graph, expected, sizes))
    return [slot for slot in slots if slot]  # the rest is left to `with_tripwires`


def _is_alike(held: Any, wanted: Any, size: float = 1) -> bool:
    """Whether two values or arrays are equal but for the rounding of numbers of this size."""
    if np.isscalar(held) and np.isscalar(wanted) and held == wanted:  # `allclose` is slow
        return True
    if not isinstance(held, _DATA):
        return type(held) is type(wanted) and bool(held == wanted)
    value, other = np.asarray(held), np.asarray(wanted)
    if value.dtype == object and value.ndim:  # its cells are slots of their own
        return True
    if value.shape == other.shape and {value.dtype.kind, other.dtype.kind} <= {*"biufc"}:
        return np.array_equal(value, other) or np.allclose(
            value, other, _RELATIVE_DRIFT, _ABSOLUTE_DRIFT * min(size, 1)
        )
    return np.array_equal(value, other)


def with_tripwires(state: Any, fresh: Any, sealed: Mapping[int, Any], name: str = "state") -> Any:
    """A state in which nothing can be assigned, with a tripwire for what differs from a fresh one.

    That is a tuple, which is made anew, or a bare value or an array, which is replaced whole.
    `sealed` holds, by `id`, what is to replace some arrays and lists instead.
    """
    if id(state) in sealed:
        return sealed[id(state)]
    if isinstance(state, tuple) and isinstance(fresh, tuple | list):
        names = getattr(state, "_fields", repeat(name))
        items = map(with_tripwires, state, chain(fresh, repeat(None)), repeat(sealed), names)
        return getattr(type(state), "_make", tuple)(items)  # a named tuple has `_make`
    if _is_data(state) and _is_data(fresh):
        is_alike = _is_alike(np.asarray(state).ravel(), np.asarray(fresh).ravel())
        return state if is_alike else tripwire(name)
    return state


def iterators(graph: ObjectGraph) -> list[Slot]:
    """The places through which the step reaches an iterator, whose position cannot be compared."""

    def is_iterator(value: Any) -> bool:
        if isinstance(value, io.IOBase):  # a log that is only written to is harmless
            return not value.closed and value.readable() and not value.writable()
        return isinstance(value, Iterator) and not graph.user_code.has_class(type(value))

    holders = (slot for slot in graph.slots if is_iterator(slot.value))
    return [assignable for slot in holders if (assignable := graph.assignable(slot))]


class Saved(NamedTuple):
    """What a container or a variable held at one time."""

    name: str
    contents: Any
    put: Callable[[Any], None]

    def restore(self) -> None:
        self.put(self.contents)


def snapshot(graph: ObjectGraph) -> dict[Any, Saved]:
    """Shallow copies of all that the step reaches and could change.

    A container is saved whole under its `id`. A variable outside any saved container is saved under
    the `id` of its holder and its name.
    """
    saved: dict[Any, Saved] = {}
    for slot in graph.slots:
        container = slot.value
        if is_foreign_array(container) and (view := view_of(container)) is not None:
            saved[id(container)] = Saved(slot.name, view.copy(), partial(_refill_tensor, container))
        if graph.user_code.has_class(type(container)) and not isinstance(container, dict | list):
            container = getattr(container, "__dict__", None)  # so that a new attribute is seen too
        if isinstance(container, np.ndarray) and not container.flags.writeable:
            continue
        if isinstance(container, _CONTAINERS) and id(container) not in saved:
            contents = list(container.items()) if isinstance(container, dict) else copy(container)
            saved[id(container)] = Saved(slot.name, contents, partial(refill, container))
    for slot in graph.slots:
        if isinstance(slot.assign, partial) and id(slot.assign.args[0]) not in saved:
            holder, item = slot.assign.args
            saved[id(holder), item] = Saved(slot.name, (slot.value,), partial(_reassign, slot))
    return saved


@contextmanager
def preserved(graph: ObjectGraph) -> Iterator[None]:
    """At the end, all that is in the graph is put back as it is now."""
    before = snapshot(graph)
    try:
        yield
    finally:
        now = snapshot(graph)
        for place, saved in before.items():
            if not isinstance(place, int) or not _is_same(saved.contents, now[place].contents):
                saved.restore()


def _reassign(slot: Slot, contents: tuple[Any]) -> None:
    assert slot.assign is not None
    slot.assign(*contents)


def _refill_tensor(tensor: Any, contents: Any) -> None:
    """The step may have resized it, as `out=` does an empty one."""
    if (view := view_of(tensor)).shape == contents.shape:
        view[...] = contents


def refill(container: Any, contents: Any) -> None:
    """Give a container its saved contents in place, so that all who hold it see them.

    A dict is filled by the methods of its base class, which a user's subclass cannot intercept.
    """
    if isinstance(container, np.ndarray):
        container[...] = contents
    elif isinstance(container, dict):
        base: Any = OrderedDict if isinstance(container, OrderedDict) else dict
        base.clear(container)
        for key, value in contents:
            base.__setitem__(container, key, value)
    elif isinstance(container, set | deque):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(contents)
    else:
        container[:] = contents


def changed(before: dict[Any, Saved], after: dict[Any, Saved]) -> list[Any]:
    """The places that hold something else in the second snapshot."""
    return [
        place
        for place, saved in before.items()
        if place in after and not _is_same(saved.contents, after[place].contents)
    ]


def _is_same(first: Any, second: Any) -> bool:
    """Whether two saved contents have the same bytes, or the very same objects."""
    if isinstance(first, np.ndarray | bytearray | array.array):
        return np.asarray(first).tobytes() == np.asarray(second).tobytes()
    return len(first) == len(second) and all(map(_is_same_item, first, second))


def _is_same_item(first: Any, second: Any) -> bool:
    """Whether they are one object. A dict's (key, value) pairs are made anew, so go by parts."""
    if type(first) is tuple is type(second):
        return len(first) == len(second) and all(map(is_, first, second))
    return first is second


def scratch_cells(snapshots: Sequence[dict[Any, Saved]]) -> list[tuple[Saved, Saved]]:
    """Each array that differs between snapshots: as it was, and with nonsense where it differs.

    A step that writes those cells before it reads them acts the same on both.
    """
    first, *others = snapshots
    spoiled = []
    for place, saved in first.items():
        if isinstance(cells := saved.contents, np.ndarray) and cells.dtype.kind in "biuf":
            later = [other[place].contents for other in others if place in other]
            # `cells == cells` leaves out NaN, which differs even from itself.
            varies = np.any(
                [(cells != other_cells) & (cells == cells) for other_cells in later], axis=0
            )
            if np.any(varies):
                nonsense = {"f": np.nan, "b": cells == 0}.get(cells.dtype.kind, _LARGEST_BYTE)
                spoiled.append((saved, saved._replace(contents=np.where(varies, nonsense, cells))))
    return spoiled


def filled_dicts(graph: ObjectGraph) -> list[Slot]:
    """The dicts that may be caches which an earlier run has filled."""
    # Not a `defaultdict`, which fills itself when emptied even if it was a table of data.
    slots = (slot for slot in graph.slots if type(slot.value) in (dict, OrderedDict) and slot.value)
    return list({id(slot.value): slot for slot in slots}.values())


def memoised(graph: ObjectGraph) -> list[Slot]:
    """The user's functions, and any classes, wrapped in `functools.cache` or `lru_cache`."""
    return [
        slot
        for slot in graph.slots
        if type(slot.value).__name__ == "_lru_cache_wrapper"
        and (slot.value.__wrapped__ in graph.functions or isinstance(slot.value.__wrapped__, type))
    ]


def _fingerprint(value: Any) -> Any:
    """What cannot be put back of a library's array."""
    return summary(value) if (view := view_of(value)) is None else (view.shape, view.dtype)


class FrozenObjects:
    """What a step reached when its kernel was found. The user may change it before a later run."""

    def __init__(self, user_code: UserCode, roots: Sequence[Slot] = ()) -> None:
        self._make_graph = partial(ObjectGraph, user_code, roots)
        graph = self._make_graph()
        self._then = snapshot(graph)
        self._fingerprints = [
            (name, value, _fingerprint(value))
            for name, value, _ in graph.slots
            if is_foreign_array(value)
        ]

    @property
    def places(self) -> Set[Any]:
        """The keys of the snapshot. Two steps that share none cannot disturb each other."""
        return self._then.keys()

    def switch_from(
        self, others: Iterable["FrozenObjects"], skipped: Set[str]
    ) -> Callable[[], AbstractContextManager[None]]:
        """While the others are restored in turn, a quick way to put back what differs here.

        Steps that were made in a loop share its variable, and each needs its own value of that.
        """
        now = {place: saved for other in others for place, saved in other._then.items()}
        places = [p for p in changed(self._then, now) if self._then[p].name not in skipped]

        @contextmanager
        def switch() -> Iterator[None]:
            with ExitStack() as undo:
                for place in places:
                    undo.callback(now[place].restore)
                    self._then[place].restore()
                yield

        return switch

    def __reduce__(self) -> Any:
        """Pickled, it holds nothing: a worker gets the step by value, and nobody changes that."""
        return FrozenObjects, (UserCode(""),)

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Put it all back for a while. A data frame can only be found changed."""
        for name, value, then in self._fingerprints:
            if _fingerprint(value) != then:
                raise UndecidedError(
                    f"`{name}` has changed since the step's kernel was found, and the step must "
                    "be run again; call from_sampler again"
                )
        now = snapshot(self._make_graph())
        places = changed(self._then, now)
        with ExitStack() as undo:
            for place in places:
                undo.callback(now[place].restore)
                self._then[place].restore()
            yield

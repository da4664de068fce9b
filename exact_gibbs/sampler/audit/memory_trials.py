"""Experiments that tell a step's harmless memory from hidden state.

Each trial tampers with something that the step keeps between calls, and replays known paths. If the
step is a function of its state and its draws, no tampering changes an outcome.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle, islice, product
from typing import Any

import numpy as np

from exact_gibbs.sampler.audit.hidden_state import (
    Saved,
    changed,
    filled_dicts,
    held_values,
    hidden_state,
    iterators,
    memoised,
    order_matters,
    rebound,
    scratch_cells,
    snapshot,
    tripwires,
    unlike,
)
from exact_gibbs.sampler.audit.object_graph import Slot
from exact_gibbs.sampler.audit.replays import Cases, Replayer
from exact_gibbs.sampler.calling.state_types import describe_type, type_key
from exact_gibbs.sampler.enumeration.choice_tree import Crash, Path
from exact_gibbs.sampler.run import CannotFollow, Habit
from exact_gibbs.targets.space import State

_COMPARED_CALLS = 16
"""The calls after which the memory is compared, to see what varies. Each costs a whole graph."""
_MOST_DICTS = 16
"""The dicts, nearest to the step first, that are tried from empty. Each costs a replay of all."""
_MOST_CARRIED = 500
"""The pairs of paths in a batch that are tried, of each kind. Each costs two runs."""
_CARRIES_MORE = (
    "the step acts differently on the object that its last call left than on a fresh state with "
    "the same values{}; keep the type of its numbers, round floats in the step, copy any buffer "
    "or shared row, keep a stored weight up to date, and make anything else that is stored a "
    "variable of the target"
)


class MemoryTrials:
    """Made before the step has run. Each trial raises `CannotFollow` if it finds hidden state."""

    def __init__(self, replayer: Replayer) -> None:
        self.replayer, self.detector = replayer, replayer.detector
        self._at_start = snapshot(self.detector.graph)

    def forget(self) -> None:
        """Put the step's memory back as it was before it ran."""
        now = snapshot(self.detector.caller.graph())
        for place in changed(self._at_start, now):
            self._at_start[place].restore()

    def try_scratch(self, cases: Cases) -> None:
        """What differs from call to call must be written before it is read.

        So before each replay such a variable gets a tripwire, and such cells of an array get
        nonsense.
        """
        make_graph, graphs, snapshots = self.detector.graph_maker(), [], []
        for case in cases[:_COMPARED_CALLS]:
            self.replayer.replay([case])
            graphs.append(make_graph())
            snapshots.append(snapshot(graphs[-1]))
        with tripwires(rebound(graphs)) as arm:
            self._each_after(arm, cases)
        for intact, spoiled in scratch_cells(snapshots) if cases else ():
            with self._blaming([spoiled.name], hidden_state), np.errstate(all="ignore"):
                try:
                    self._each_after(spoiled.restore, cases)
                finally:
                    intact.restore()

    def try_carrying(self, cases: Cases) -> None:
        """A real run hands each call the object that the last one left, and not a fresh state.

        That makes a difference if the object is the step's own buffer, or holds a stale weight or a
        counter. So each path is replayed on the objects from paths that end at its start: those
        that move there and those that stay, in turns.
        """
        if all(self._leaves_fresh_list(*case) for case in cases):
            return
        space, unread = self.replayer.plan.caller.space, self.detector.unread()
        ways_in: dict[Hashable, deque[tuple[State, Path]]] = defaultdict(deque)
        for state, path in cases:
            ways_in[path.outcome, path.outcome == space.code(state)].append((state, path))
        turns = max(_MOST_CARRIED // max(len(cases), 1), 1)
        for (state, path), stays in product(cases[:_MOST_CARRIED], (False, True)):
            arrivals = ways_in[space.code(state), stays]
            for _ in range(min(turns, len(arrivals))):
                arrivals.rotate()
                self._try_after(arrivals[0], state, path, unread)
        self._try_walk(cases)

    def _leaves_fresh_list(self, state: State, path: Path) -> bool:
        """Whether a path leaves its argument as a flat list that is just like a fresh state.

        Such a list carries nothing. Another list may, even if it is equal: it may be a buffer.
        """
        caller = self.replayer.plan.caller
        if caller.encode or Habit.RETURNS_OTHER_OBJECT in self.replayer.search.habits:
            return False
        outcome, left = self._outcome(state, path)
        if type(left) is not list or not isinstance(outcome, int):
            return False
        fresh = caller.fresh(caller.space.state(outcome))
        # The items are compared as text, which also shows the sign of a zero.
        is_alike = type_key(left) == type_key(fresh) and repr(left) == repr(fresh)
        return is_alike and all(map(np.isscalar, left))

    def _try_walk(self, cases: Cases) -> None:
        """Follow paths one after another on one object, which may change only over many calls.

        Each state takes its paths in turn, so the walk soon uses all that it can reach. It starts
        afresh where it leaves these cases.
        """
        space = self.replayer.plan.caller.space
        ways_out: dict[Hashable, deque[tuple[State, Path]]] = defaultdict(deque)
        for state, path in cases:
            ways_out[space.code(state)].append((state, path))
        place: Hashable = None
        carried = None
        for restart, _ in islice(cycle(cases), _MOST_CARRIED):
            if place not in ways_out:
                place, carried = space.code(restart), None
            ways_out[place].rotate()
            state, path = ways_out[place][0]
            given = carried
            place, carried = self._outcome(state, path, given)
            if place != path.outcome:
                raise self._carries_more(state, given, " (after several calls)")

    def _try_after(
        self, arrival: tuple[State, Path], state: State, path: Path, unread: set[str]
    ) -> None:
        """Replay a path on the object that another left, with a tripwire wherever that object
        differs from a fresh state: the step must not read there before it writes."""
        caller = self.replayer.plan.caller
        fresh = held_values(caller.state_graph(caller.fresh(state), unread))
        carried = self.replayer.run(*arrival)[1].new_state
        if carried is None:  # it left another type of object, which no call would get as it is
            return
        extras = unlike(caller.state_graph(carried, unread), fresh)
        with tripwires(extras) as arm:
            arm()
            outcome, _ = self._outcome(state, path, carried)
        if outcome != path.outcome:
            stored = f" (it differs in `{extras[0].name}`)" if extras else ""
            raise self._carries_more(state, carried, stored)

    def _carries_more(self, state: State, carried: Any, detail: str) -> CannotFollow:
        """The reason to give up on a carried object. A change of type is the best detail."""
        fresh = self.replayer.plan.caller.fresh(state)
        if carried is not None and describe_type(carried) != describe_type(fresh):
            detail = f" (it takes {describe_type(fresh)} and leaves {describe_type(carried)})"
        return CannotFollow(_CARRIES_MORE.format(detail))

    def try_iterators(self, cases: Cases) -> None:
        """An iterator that outlives a call must not be used by the next one."""
        if slots := iterators(self.detector.graph_maker()()):
            with tripwires(slots) as arm:
                self._each_after(arm, cases)

    def try_caches(self, cases: Cases) -> None:
        """Each path must be the same from empty caches as from those that all paths have filled."""
        graph = self.detector.graph_maker()()
        now = snapshot(graph)
        places, functions = changed(self._at_start, now), memoised(graph)

        def empty() -> None:
            """Put back what the step has changed, and clear its memoised functions."""
            for place in places:
                self._at_start[place].restore()
            for function in functions:
                function.value.cache_clear()

        if names := [now[place].name for place in places] + [slot.name for slot in functions]:
            with self._blaming(names, order_matters):
                self._each_after(empty, cases)
        for place in places:
            now[place].restore()
        for slot in filled_dicts(graph)[:_MOST_DICTS]:
            self._try_from_empty(slot, now[id(slot.value)], cases)

    def _try_from_empty(self, slot: Slot, saved: Saved, cases: Cases) -> None:
        """A dict that was full before the step ran is a cache if the step fills it again.

        A cache that changes an outcome when it is emptied is hidden state. A table of data changes
        outcomes too, but the step then raises or leaves it empty.
        """
        try:
            for state, path in cases:
                slot.value.clear()
                if (outcome := self._outcome(state, path)[0]) != path.outcome:
                    if slot.value and not isinstance(outcome, Crash):
                        raise self.detector.located(order_matters(slot.name), slot.name)
                    return  # it is a table of data
        finally:
            saved.restore()

    def _outcome(self, state: State, path: Path, carried: Any = None) -> tuple[Hashable, Any]:
        """That of a replay, and the object that it leaves; both are None if it leaves the path."""
        self.replayer.state = state
        with suppress(CannotFollow):
            outcome, run = self.replayer.run(state, path, carried)
            return outcome, run.new_state
        return None, None

    def _each_after(self, prepare: Callable[[], None], cases: Cases) -> None:
        """Replay each path, with `prepare` before it."""
        for case in cases:
            prepare()
            self.replayer.replay([case])

    @contextmanager
    def _blaming(self, names: Sequence[str], reason: Callable[[str], str]) -> Iterator[None]:
        """If a replay inside comes out differently, blame what one of these names holds.

        A name that is read and was seen to change, or is memoised, is preferred. The choice affects
        only the message.
        """
        try:
            yield
        except CannotFollow:
            suspects = self.detector.suspects()
            suspects += [slot.name for slot in memoised(self.detector.graph)]
            culprits = [name for name in names if name in suspects] or suspects or names
            raise self.detector.located(reason(culprits[-1]), culprits[-1]) from None

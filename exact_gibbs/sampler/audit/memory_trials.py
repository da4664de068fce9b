"""Experiments that tell a step's harmless memory from hidden state.

Each trial tampers with something that the step keeps between calls, and replays known paths. If the
step is a function of its state and its draws, no tampering changes an outcome.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from exact_gibbs.sampler.audit.hidden_state import (
    Saved,
    changed,
    filled_dicts,
    hidden_state,
    iterators,
    memoised,
    order_matters,
    rebound,
    scratch_cells,
    snapshot,
    tripwires,
)
from exact_gibbs.sampler.audit.object_graph import ObjectGraph, Slot
from exact_gibbs.sampler.audit.replays import Cases, Replayer
from exact_gibbs.sampler.enumeration.choice_tree import Crash, Path
from exact_gibbs.sampler.run import CannotFollow
from exact_gibbs.targets.space import State

_COMPARED_CALLS = 16
"""The calls after which the memory is compared, to see what varies. Each costs a whole graph."""
_MOST_DICTS = 16
"""The dicts, nearest to the step first, that are tried from empty. Each costs a replay of all."""
_TOO_LARGE = (
    "the step reaches too many objects for all of them to be watched for hidden state; hold large "
    "tables in NumPy arrays"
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

    def try_iterators(self, cases: Cases) -> None:
        """An iterator that outlives a call must not be used by the next one."""
        if slots := iterators(self._whole_graph()):
            with tripwires(slots) as arm:
                self._each_after(arm, cases)

    def _whole_graph(self) -> ObjectGraph:
        """All that the step may read. Raises if that is too much to list."""
        graph = self.detector.graph_maker()()
        if graph.is_cut_off:
            raise CannotFollow(_TOO_LARGE)
        return graph

    def try_caches(self, cases: Cases) -> None:
        """Each path must be the same from empty caches as from those that all paths have filled."""
        graph = self._whole_graph()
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
                if (outcome := self._outcome(state, path)) != path.outcome:
                    if slot.value and not isinstance(outcome, Crash):
                        raise self.detector.located(order_matters(slot.name), slot.name)
                    return  # it is a table of data
        finally:
            saved.restore()

    def _outcome(self, state: State, path: Path) -> Hashable:
        """That of a replay; None if it leaves the path."""
        self.replayer.state = state
        with suppress(CannotFollow):
            return self.replayer.run(state, path)[0]
        return None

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

"""Experiments that tell a step's harmless memory from hidden state.

Each trial tampers with something that the step keeps between calls, and replays known paths. If the
step is a function of its state and its draws, no tampering changes an outcome.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy

import numpy as np

from exact_gibbs.sampler.audit.buffers import Buffer, buffers, contents
from exact_gibbs.sampler.audit.hidden_state import (
    Saved,
    changed,
    filled_dicts,
    iterators,
    memoised,
    order_matters,
    preserved,
    rebound,
    scratch_cells,
    snapshot,
    tripwires,
)
from exact_gibbs.sampler.audit.object_graph import ObjectGraph, Slot
from exact_gibbs.sampler.audit.replays import Cases, Replayer
from exact_gibbs.sampler.audit.sealed import hidden_state
from exact_gibbs.sampler.enumeration.choice_tree import Crash, Path
from exact_gibbs.sampler.providers.orders import have_same_items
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
        nonsense. Neither suits a swapped buffer or a shuffled order, which are first tried sealed.
        """
        make_graph, graphs, snapshots, held = self.detector.graph_maker(), [], [], []
        for case in cases[:_COMPARED_CALLS]:
            self.replayer.replay([case])
            graphs.append(make_graph())
            snapshots.append(snapshot(graphs[-1]))
            held.append(contents(graphs[-1]))
        if not cases:
            return
        varying = rebound(graphs)
        sealable = [
            buffer
            for buffer in buffers(graphs[-1], held)
            if buffer.is_order or any(map(buffer.covers, varying))
        ]
        if sealable and self._passes_sealed(graphs[-1], sealable, varying, cases):
            for buffer in sealable:
                snapshots[0].pop(id(buffer.items), None)
        else:
            with tripwires(varying) as arm:
                self._each_after(arm, cases)
        for intact, spoiled in scratch_cells(snapshots):
            with self._blaming([spoiled.name], hidden_state), np.errstate(all="ignore"):
                try:
                    self._each_after(spoiled.restore, cases)
                finally:
                    intact.restore()

    def _passes_sealed(
        self, graph: ObjectGraph, sealable: list[Buffer], varying: list[Slot], cases: Cases
    ) -> bool:
        """Whether each path replays with these buffers sealed, and leaves each order its items."""
        others = [slot for slot in varying if not any(each.covers(slot) for each in sealable)]
        orders = [(each.items, copy(each.items)) for each in sealable if each.is_order]
        with suppress(CannotFollow), preserved(graph), tripwires(others) as arm:
            for case in cases:
                arm()
                for buffer in sealable:
                    buffer.seal()
                self.replayer.replay([case])
                if not all(have_same_items(*pair) for pair in orders):
                    return False
            return True
        return False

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

    def try_caches(self, cases: Cases) -> bool:
        """Each path must be the same from empty caches as from those that all paths have filled.

        Says whether the step has any.
        """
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
        dicts = filled_dicts(graph)[:_MOST_DICTS]
        refilled = [slot for slot in dicts if self._is_cache(slot, now[id(slot.value)], cases)]
        return bool(names or refilled)

    def _is_cache(self, slot: Slot, saved: Saved, cases: Cases) -> bool:
        """A dict that was full before the step ran is a cache if the step fills it again.

        A cache that changes an outcome when it is emptied is hidden state. A table of data changes
        outcomes too, but the step then raises or leaves it empty.
        """
        is_refilled = False
        try:
            for state, path in cases:
                slot.value.clear()
                outcome = self._outcome(state, path)
                is_refilled |= bool(slot.value)
                if outcome != path.outcome:
                    if slot.value and not isinstance(outcome, Crash):
                        raise self.detector.located(order_matters(slot.name), slot.name)
                    break  # it is a table of data
        finally:
            saved.restore()
        return is_refilled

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

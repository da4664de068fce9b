"""Experiments that tell whether a step acts on what its last call left as on a fresh state.

Rows are found from fresh states, but a real run hands each call the object that the last one left.
That makes a difference if the object is the step's own buffer, or holds a stale weight or a
counter. So known paths are replayed on such objects, and must have the same outcomes. In a
scan, the last call may be that of another step.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import chain, cycle, islice, product
from sys import getrefcount
from typing import Any, TypeAlias
from weakref import ref

import numpy as np

from exact_gibbs.sampler.audit.buffers import Buffer, buffers, contents
from exact_gibbs.sampler.audit.count_tables import copied, tables_in, take_forms
from exact_gibbs.sampler.audit.drift import DriftingRun
from exact_gibbs.sampler.audit.hidden_state import (
    changed,
    float_sizes,
    held_values,
    preserved,
    snapshot,
    tripwires,
    unlike,
    with_tripwires,
)
from exact_gibbs.sampler.audit.leftovers import Leftovers
from exact_gibbs.sampler.audit.object_graph import ObjectGraph, Slot
from exact_gibbs.sampler.audit.replays import Cases, Replayer, shuffled
from exact_gibbs.sampler.calling.caller import Carried
from exact_gibbs.sampler.calling.next_call import (
    UNKNOWN_HAND_OVER,
    HandOver,
    from_argument,
    from_result,
    is_same_container,
    state_parts,
    through_encode,
)
from exact_gibbs.sampler.calling.state_types import are_indistinguishable, describe_type
from exact_gibbs.sampler.enumeration.choice_tree import ChoiceTree, Crash, Path, execute
from exact_gibbs.sampler.proxies.races import STALE
from exact_gibbs.sampler.run import UNREPEATABLE, CannotFollow, Habit, Left, Run
from exact_gibbs.targets.space import State

Switch: TypeAlias = Callable[[], AbstractContextManager[None]]
"""Gives the variables that two steps share the values which one of them needs, for a while."""

_UNSHARED = Left(None, object())
"""Its result has the reference count of an object that nothing else holds."""
_MOST_CARRIED = 500
"""The pairs of paths in a batch that are tried, of each kind. Each costs two or three runs."""
_MOST_RESETS = 32
"""The pairs around which all that `encode` resets is watched. Each costs three whole graphs."""
_MOST_SIZED = 32
"""The fresh states that show how large each stored float is. Each costs a graph."""
_MOST_ONWARD = 8
"""The states outside a batch that its paths are followed to, and the paths from each."""
_RAISED = Crash("", "")
"""The outcome of a replay that raised before it had made all its draws."""
_OTHER_CONTAINER = (
    "the step acts differently on what its last call returned than on a fresh state{}; pass one "
    "real state of your program as like=state (--like), and return a new one of that type"
)
_CARRIES_MORE = (
    "the step acts differently on the object that its last call left than on a fresh state with "
    "the same values{}; keep the type of its numbers, round floats in the step, copy any buffer "
    "or shared row, keep a stored weight up to date, and make anything else that is stored a "
    "variable of the target"
)
_READS_FORM = (
    "the step depends on the order of the keys of a table, or on its entries that are 0, and those "
    "differ between calls; look counts up by key, sort the keys, or delete an entry that is empty"
)


class CarryTrials:
    """The trials on one batch of paths."""

    def __init__(self, replayer: Replayer, cases: Cases) -> None:
        self.replayer, self.detector, self.cases = replayer, replayer.detector, cases
        self.caller, self.space = replayer.plan.caller, replayer.plan.caller.space
        self._unread = self.detector.unread()
        self._works_in_place = False
        """Whether the step moves its argument, and returns something that could not replace it."""
        self._earlier = self
        """The trials of the step whose calls come before those of this one."""
        self._switch: Switch = nullcontext

    def run(self) -> bool:
        """Raise `CannotFollow` unless every way in which a real run may go on is harmless.

        Says whether that needed any trial.
        """
        # A step with memory may know its argument again, by `is`, and skip some work for it.
        if not self.detector.suspects() and all(self.leaves_fresh(*case) for case in self.cases):
            return False
        self.cases = [*self._onward_cases(), *self.cases]
        for hand_over in self._hand_overs():
            self._try_pairs(hand_over)
            self._try_walk({self: hand_over})
            if self.caller.encode and hand_over is not through_encode:
                self._try_leftovers(hand_over)
        return True

    def try_after_step(self, earlier: "CarryTrials", switch: Switch) -> None:
        """Raise `CannotFollow` unless these paths replay on what those of another step leave.

        That step runs inside `switch()`.
        """
        self._earlier, self._switch = earlier, switch
        with switch():
            hand_overs = earlier._hand_overs()
        for hand_over in hand_overs:
            self._try_pairs(hand_over)

    def _hand_overs(self) -> list[HandOver]:
        """The ways in which a real run may go on from what this step leaves."""
        if self.caller.encode and Habit.RETURNS_OTHER_OBJECT in self.replayer.search.habits:
            cases = self.cases[:_MOST_CARRIED]
            self._works_in_place = any(self._moves_argument(*case) for case in cases)
            if self._works_in_place:
                return [from_result, from_argument]
            if not self.caller.decode:
                return [from_result, through_encode]
        return [from_result]

    def leaves_fresh(self, state: State, path: Path) -> bool:
        """Whether a path leaves an object that is just like a fresh state, and so carries nothing.

        One that can be changed must also be the argument, or be held by nothing else. Otherwise it
        may be the step's own buffer, or a view of that.
        """
        if self.caller.encode or self.caller.decode:
            return False
        outcome, left = self._replay(state, path)
        if left is None or not isinstance(outcome, int):
            return False
        if not are_indistinguishable(left.result, self.caller.fresh(self.space.state(outcome))):
            return False
        if hasattr(left.result, "untyped_storage"):  # a tensor, whose views all hold its storage
            storage = ref(left.result.untyped_storage())
            self.replayer.context.new_states.clear()
            del left
            return storage() is None
        if left.result is left.argument or not isinstance(left.result, list | np.ndarray):
            return True
        self.replayer.context.new_states.clear()  # which may hold the result as an example
        is_unshared = getrefcount(left.result) == getrefcount(_UNSHARED.result)
        return is_unshared and getattr(left.result, "base", None) is None

    def _onward_cases(self) -> Cases:
        """Some paths from the states that the batch leads to, in case all its moves leave it."""
        starts = {self.space.code(state) for state, _ in self.cases}
        ends = dict.fromkeys(path.outcome for _, path in self.cases if path.outcome not in starts)
        states = [self.space.state(end) for end in ends if isinstance(end, int)][:_MOST_ONWARD]
        return [case for state in states for case in self._cases_from(state, _MOST_ONWARD)]

    def _cases_from(self, state: State, most: int) -> Cases:
        """The first paths from a state, without those that give no state."""
        replayer, cases = self.replayer, []
        tree = ChoiceTree(replayer.context, replayer.plan.max_paths)
        try:
            for path in islice(tree.search(replayer.call(state)), most):
                if isinstance(path.outcome, int):
                    cases.append((state, path))
        except CannotFollow as cause:  # which that state's own row will report
            if cause.reason == STALE:  # unless it was found before the draw was kept
                replayer.state = state
                raise
        return cases

    def _moves_argument(self, state: State, path: Path) -> bool:
        """Whether a path changes what `encode` made or loaded, and returns nothing like it."""
        outcome, left = self._replay(state, path)
        if left is None or not isinstance(outcome, int) or outcome == self.space.code(state):
            return False
        if left.result is left.argument:
            return True
        if state_parts(self.caller, left, self.space.state(outcome)):
            return False
        if left.argument is None:  # all is kept where `encode` has put it
            return True
        contents = self.caller.state_graph(left.argument, self._unread).contents
        return contents != self.caller.state_graph(self.caller.fresh(state), self._unread).contents

    @cached_property
    def _float_sizes(self) -> dict[str, float]:
        """As `float_sizes`, for fresh states from all over the batch."""
        states = list(dict.fromkeys(state for state, _ in self.cases))
        fresh = map(self.caller.fresh, states[:: len(states) // _MOST_SIZED + 1])
        return float_sizes(self.caller.state_graph(each, self._unread) for each in fresh)

    def _try_pairs(self, hand_over: HandOver) -> None:
        """Replay each path after those that end at its start: moves and stays, in turns."""
        ways_in: dict[Hashable, deque[tuple[State, Path]]] = defaultdict(deque)
        for state, path in self._earlier.cases:
            ways_in[path.outcome, path.outcome == self.space.code(state)].append((state, path))
        turns = max(_MOST_CARRIED // max(len(self.cases), 1), 1)
        has_memory = self.detector.changed or self._earlier.detector.changed
        resets = _MOST_RESETS if self.caller.encode and has_memory else 0
        for (state, path), stays in product(self.cases[:_MOST_CARRIED], (False, True)):
            arrivals = ways_in[self.space.code(state), stays]
            for turn in range(min(turns, len(arrivals))):
                arrivals.rotate()
                self._try_after(hand_over, arrivals[0], state, path)
                if resets and not turn:
                    resets -= 1
                    self._try_without_reset(hand_over, arrivals[0], state, path)

    def _try_leftovers(self, hand_over: HandOver) -> None:
        """Try the paths after one path for each way in which a call may leave its object."""
        cases = [case for case in self.cases if isinstance(case[1].outcome, int)]
        ends = [self.space.state(end) for _, path in cases if isinstance(end := path.outcome, int)]
        leftovers = Leftovers(self.caller, self._unread, list(dict.fromkeys(ends)))
        examples, sizes = {}, self._float_sizes
        for arrival, end in zip(cases, ends):
            leftovers.expect(end)
            if carried := self._arrive(hand_over, arrival, end):
                examples[leftovers.difference(carried.argument, end, sizes)] = arrival, end
        for arrival, end in examples.values():
            for state, path in self._cases_from(end, _MOST_CARRIED if len(examples) > 1 else 1):
                self._try_after(hand_over, arrival, state, path)
                if leftovers.loaded:
                    self._try_without_reset(hand_over, arrival, state, path)
        for (state, path), is_reversed in product(cases if leftovers.forms else (), (False, True)):
            with leftovers.in_other_form(state, is_reversed=is_reversed) as given:
                if self._replay(state, path, Carried(given))[0] != path.outcome:
                    raise CannotFollow(_READS_FORM)

    @staticmethod
    def try_in_turns(steps: Sequence[tuple["CarryTrials", Switch]]) -> None:
        """Raise `CannotFollow` unless the paths of a scan's steps replay in turns on one object.

        Each step runs inside its `switch()`.
        """
        hand_overs = {}
        for trials, switch in steps:
            trials._switch = switch
            with switch():
                hand_overs[trials] = trials._hand_overs()
        for way in range(max(map(len, hand_overs.values()))):
            CarryTrials._try_walk(
                {each: ways[way % len(ways)] for each, ways in hand_overs.items()}
            )

    @staticmethod
    def _try_walk(steps: Mapping["CarryTrials", HandOver]) -> None:
        """Follow paths one after another on one object, which may change only over many calls.

        Each state takes its paths in turn, so the walk soon uses all that it can reach. It starts
        afresh where it leaves these cases. Several steps take turns, in a changing order.
        """
        ways_out: dict[Hashable, deque[tuple[State, Path]]] = defaultdict(deque)
        for trials in steps:
            for state, path in trials.cases:
                ways_out[trials, trials.space.code(state)].append((state, path))
        restarts = {trials: cycle(trials.cases) for trials in steps if trials.cases}
        rounds = (shuffled([*restarts], seed) for seed in range(_MOST_CARRIED))
        place: Hashable = None
        left, earlier = None, next(iter(steps))
        for trials in islice(chain.from_iterable(rounds), _MOST_CARRIED):
            restart, _ = next(restarts[trials])
            if (trials, place) not in ways_out:
                place, left = trials.space.code(restart), None
            ways_out[trials, place].rotate()
            state, path = ways_out[trials, place][0]
            with earlier._switch():
                carried = steps[earlier](earlier.caller, left, state) if left else None
            with trials._switch():
                place, left = trials._replay(state, path, carried)
                if place != path.outcome:
                    trials._judge(state, carried, place, " (after several calls)")
            earlier = trials

    def _arrive(
        self, hand_over: HandOver, arrival: tuple[State, Path], state: State
    ) -> Carried | None:
        """Replay a path that ends at this state. Gives what the next call would get."""
        with self._switch():
            outcome, run = self._earlier.replayer.run(*arrival)
            if outcome != arrival[1].outcome or (left := run.left) is None:
                raise CannotFollow(UNREPEATABLE)
            return hand_over(self._earlier.caller, left, state)

    def _try_after(
        self, hand_over: HandOver, arrival: tuple[State, Path], state: State, path: Path
    ) -> None:
        """Replay a path on the object that another left, with a tripwire wherever that object
        differs from a fresh state: the step must not read there before it writes."""
        caller, sizes = self.caller, self._float_sizes  # first, since `encode` may reset things
        if not (carried := self._arrive(hand_over, arrival, state)):
            return
        left = caller.state_graph(carried.argument, self._unread) if caller.encode else None
        forms = list(map(copied, tables_in(left))) if left else []
        fresh = _arranged_like(caller.fresh(state), carried.argument)
        graph = caller.state_graph(fresh, self._unread)
        if take_forms(tables_in(graph), forms):
            graph = caller.state_graph(fresh, self._unread)
        expected, fresh_contents = held_values(graph), contents(graph)
        if caller.encode:  # which may have refreshed the very object that was left
            fresh = fresh.copy() if isinstance(fresh, np.ndarray) else fresh
            carried = self._arrive(hand_over, arrival, state) or carried
        extras: list[Slot] = []
        sealable: list[Buffer] = []
        is_comparable = is_same_container(carried.argument, fresh)
        # A result in another container holds just the variables, unless it needs both functions.
        if is_comparable or (caller.encode and caller.decode):
            graph = caller.state_graph(carried.argument, self._unread)
            extras = unlike(graph, expected, sizes)
            sealable = buffers(graph, [fresh_contents]) if is_comparable and caller.encode else []
        model = fresh if is_comparable and (caller.encode or caller.decode) else None
        self._try_with_tripwires(extras, sealable, (state, path), carried, model)

    def _with_memory(self, carried: Carried | None) -> ObjectGraph:
        """The graph of an argument, and of all else that the step reaches."""
        roots = [Slot("state", carried and carried.argument), *self.caller.roots]
        return ObjectGraph(self.caller.user_code, roots)

    def _try_without_reset(
        self, hand_over: HandOver, arrival: tuple[State, Path], state: State, path: Path
    ) -> None:
        """As `_try_after`, with tripwires on what `encode` would reset outside the state."""
        if hand_over is through_encode:  # such a run does reset it
            return
        carried = self._arrive(hand_over, arrival, state)
        left = self.caller.graph(self._unread)
        kept, forms = snapshot(left), list(map(copied, tables_in(left)))
        self.caller.fresh(state)
        reset = self.caller.graph(self._unread)
        if take_forms(tables_in(reset), forms):
            reset = self.caller.graph(self._unread)
        expected, reset_contents = held_values(reset), contents(reset)
        for place in changed(kept, snapshot(reset)):
            kept[place].restore()
        left = self.caller.graph(self._unread)
        stale, sealable = unlike(left, expected, {}), buffers(left, [reset_contents])
        self._try_with_tripwires(stale, sealable, (state, path), carried)

    def _try_with_tripwires(
        self,
        slots: list[Slot],
        sealable: list[Buffer],
        case: tuple[State, Path],
        carried: Carried | None,
        fresh: Any = None,
    ) -> None:
        """Replay a path with a tripwire or a seal in each slot, and judge it if it differs.

        With a `fresh` state, what cannot be assigned in the carried one gets them too, in a copy.
        """
        (state, path), given = case, carried
        wired = [slot for slot in slots if not any(each.covers(slot) for each in sealable)]
        # The step may move a seal to another place in an object that outlasts this call.
        restored = preserved(self._with_memory(carried)) if sealable else nullcontext()
        with restored, tripwires(wired) as arm:
            sealed = {id(each.items): each.seal() for each in sealable}
            if carried and fresh is not None:
                given = Carried(with_tripwires(carried.argument, fresh, sealed))
            arm()
            outcome, _ = self._replay(state, path, given)
        if outcome != path.outcome:
            detail = f" (it differs in `{slots[0].name}`)" if slots else ""
            self._judge(state, carried, outcome, detail)

    def _replay(
        self, state: State, path: Path, carried: Carried | None = None
    ) -> tuple[Hashable, Left | None]:
        """The outcome of a replay and what it leaves; both are None if it takes another path."""
        self.replayer.state = state
        may_drift = carried and self.caller.encode
        run = (DriftingRun if may_drift else Run)(self.replayer.context, path.picks)
        try:
            outcome, _ = execute(run, self.replayer.call(state, carried))
        except CannotFollow as cause:
            return (_RAISED if cause.__cause__ else None), None
        self.detector.has_drifted |= isinstance(run, DriftingRun) and run.drift > 0
        return outcome, run.left

    def _judge(self, state: State, carried: Carried | None, outcome: Hashable, detail: str) -> None:
        """Raise for a replay that came out differently, unless no real run makes that call.

        None does if the step raises on a result in another container than it takes. The program
        then converts the result, which is harmless if only the variables can get through.
        """
        caller, fresh = self.caller, self.caller.fresh(state)
        if carried and describe_type(carried.argument) != describe_type(fresh):
            left = describe_type(carried.argument)
            detail = f" (it takes {describe_type(fresh)} and leaves {left})"
        is_converted = carried and not is_same_container(carried.argument, fresh)
        if is_converted and not isinstance(outcome, Crash) and not caller.encode:
            raise CannotFollow(_OTHER_CONTAINER.format(detail))
        if not (is_converted and isinstance(outcome, Crash)):
            raise CannotFollow(_CARRIES_MORE.format(detail))
        if caller.encode and caller.decode and not self._works_in_place:
            raise CannotFollow(UNKNOWN_HAND_OVER)


def _arranged_like(fresh: Any, carried: Any) -> Any:
    """A fresh state in the order of keys or the kind of sequence that a carried one has."""
    if type(fresh) is type(carried) is dict:
        return {key: fresh[key] for key in carried if key in fresh} | fresh
    is_sequence = type(carried) in (list, tuple) and isinstance(fresh, list | tuple)
    return type(carried)(fresh) if is_sequence and len(fresh) == len(carried) else fresh

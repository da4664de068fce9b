"""The audit of a step: the order in which its paths are replayed, watched and tampered with.

Enumeration gives the step's kernel only if the step is a function of its state and the intercepted
draws. That cannot be proved of arbitrary code, so it is tested, and any sign against it makes the
verdict undecided.
"""

from contextlib import suppress
from itertools import chain

import numpy as np

from exact_gibbs.sampler.audit.carry_trials import CarryTrials
from exact_gibbs.sampler.audit.hidden_state import iterators
from exact_gibbs.sampler.audit.memory_trials import MemoryTrials
from exact_gibbs.sampler.audit.replays import UNLIKE_FLOATS, Cases, Replayer, shuffled
from exact_gibbs.sampler.audit.sealed import hidden_state
from exact_gibbs.sampler.audit.surroundings import Surroundings
from exact_gibbs.sampler.calling.state_types import is_list_of_integers
from exact_gibbs.sampler.enumeration.choice_tree import ChoiceTree
from exact_gibbs.sampler.providers.compiled import reaches_numba
from exact_gibbs.sampler.run import UNREPEATABLE, CannotFollow, Habit
from exact_gibbs.targets.space import State

_FEWEST_RUNS = 500
"""A small kernel is replayed over and over, so that an unseen draw has many chances to show."""
_FEWEST_RUNS_WITH_MEMORY = 4000
"""More for a step that changes what it reaches, since it may act only on every n-th call."""
_GLANCE_WORK = 1000
"""The items that may be compared after each call. A step with more is looked at less often."""
_MOST_KEPT = 40_000
"""The paths that are kept for a last check, which then takes a few seconds."""


class Auditor:
    """Made when the patches are in place, and before the step runs."""

    def __init__(self, replayer: Replayer) -> None:
        self.replayer, self.detector = replayer, replayer.detector
        self.detector.has_changed()
        self.detector.changed.clear()  # so far, only the patches have changed anything
        self.memory = MemoryTrials(replayer)
        caller = replayer.plan.caller
        self._surroundings = Surroundings(caller.user_code, caller.roots)
        self._glances, self._stride = 0, self._surroundings.size // _GLANCE_WORK + 1
        self._batches: list[Cases] = []
        """Those that were checked, thinned out once they are many."""
        self.has_seen_keeping = False
        """Whether a call was seen to leave more than a fresh state for the next one to read."""

    def glance(self) -> None:
        """Note what the call that has just ended has changed, which a later one may change back."""
        self._glances += 1
        if not self._glances % self._stride and self._surroundings.notice_changes():
            self.detector.has_changed()

    def check_together(self) -> None:
        """If the step has memory, check the paths of all batches once more, as one.

        A call from a state in one batch may leave what only a call from another reads.
        """
        if len(self._batches) > 1 and self.detector.suspects():
            self.check([case for batch in self._batches for case in batch])

    def check(self, cases: Cases) -> None:
        """Raise at any sign of a leak, of hidden state, or of code that tests a float's type.

        Each path is first replayed under the listener, in floats where that can be done. What the
        step keeps between calls is then tampered with. Last come plain replays, in changing order
        and in turns with floats, until there have been enough for a rare fault to show.
        """
        replayer, detector, memory = self.replayer, self.detector, self.memory
        replayer.choose_point()
        order = self._shuffled(cases)
        self._batches += [order] if cases else []
        if sum(map(len, self._batches)) > _MOST_KEPT:
            self._batches = [batch[: len(batch) // 2 + 1] for batch in self._batches]
        runs = replayer.float_runs(order)  # beforehand, since all is slow while listening
        with detector.listening():
            replayer.replay(order, runs)
        for end in (0, 1) if reaches_numba(detector.graph) else ():  # its thresholds may differ
            replayer.replay(order, replayer.float_runs(order, end))
        detector.check_randomness()
        if has_memory := detector.has_changed() or bool(detector.suspects()):
            order = self._shuffled(cases)
            replayer.replay(order)  # after which a repeat must leave all as it finds it
            with detector.expecting_rest():
                replayer.replay(order)
            memory.try_scratch(order)
        memory.try_iterators(order)
        has_caches = memory.try_caches(order)
        is_carrying = self._may_carry_more() and CarryTrials(replayer, order).run()
        self.has_seen_keeping |= has_caches or is_carrying or bool(detector.suspects())
        fewest_runs = _FEWEST_RUNS_WITH_MEMORY if has_memory else _FEWEST_RUNS
        uses_floats = False
        while cases and replayer.runs_made < fewest_runs:
            order = self._shuffled(cases)
            replayer.replay(order, replayer.float_runs(order) if uses_floats else ())
            uses_floats = not uses_floats
        if has_memory:
            detector.has_changed()  # which also finds the generators that the step has made
            detector.check_randomness()

    def _may_carry_more(self) -> bool:
        """Whether the object that a call leaves may hold more than the values read from it.

        Only a plain array that is changed in place cannot, if each value has one form in it. A
        float zero has two, and an array of objects may hold 1 or True. Rows of a list may come to
        be one object, a dict may gain keys, and `decode` may round away a drift. Even that
        array may be known again by a step that remembers it.

        Nor can a list of Python's integers that is changed in place, if every path of the search
        has left it one. That implies `CarryTrials.leaves_fresh`, which would run each path again.
        """
        caller, habits = self.replayer.plan.caller, self.replayer.search.habits
        if caller.encode or caller.decode or self.detector.suspects():
            return True
        if Habit.RETURNS_OTHER_OBJECT in habits:
            return True
        fresh = caller.fresh(caller.space.state(0))
        if is_list_of_integers(fresh) and is_list_of_integers([*chain(*caller.space.values)]):
            return Habit.LEAVES_OTHER_THAN_INTEGER_LIST in habits
        if type(fresh) is not np.ndarray or fresh.dtype.kind in "cO":
            return True
        return fresh.dtype.kind == "f" and any(0 in ranks for ranks in caller.space.rank_by_value)

    def explain(self, state: State, failure: CannotFollow) -> CannotFollow:
        """If the step did not repeat itself, the leak or the hidden state that is to blame.

        Gives the failure as it is if it is of another kind, or if no cause can be named.
        """
        if failure.reason not in (UNREPEATABLE, UNLIKE_FLOATS):
            return failure
        try:
            self.detector.has_changed()  # asked only so that it records what has changed so far
            with self.detector.listening():
                self._run_once(state)
            self.detector.check_randomness()
            self.detector.has_changed()
            with self.detector.expecting_rest():
                self._run_once(state)
        except CannotFollow as cause:
            return cause
        suspects = self.detector.suspects() or [
            slot.name for slot in iterators(self.detector.graph)
        ]
        if suspects:
            return self.detector.located(hidden_state("`, `".join(suspects)), suspects[0])
        return failure

    def _run_once(self, state: State) -> None:
        """Run the step once, by its first option at every choice."""
        replayer, plan = self.replayer, self.replayer.plan
        tree = ChoiceTree(replayer.context, plan.max_paths)
        with suppress(CannotFollow):
            next(tree.search(replayer.call(state)), None)

    def _shuffled(self, cases: Cases) -> Cases:
        """In an order that differs from pass to pass."""
        return shuffled(cases, self.replayer.runs_made)

"""Replays, which check that the paths that were found can be trusted.

A replay runs a path again, out of order, with real floats in place of the stand-ins. It shows up
randomness that was not intercepted, memory between calls, and code that treats a stand-in
differently from a float.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import count, zip_longest
from typing import Any, TypeAlias

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.conversion import Point, substitute, to_sympy
from exact_gibbs.algebra.scalars.numbers import ROUNDING
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import Scalar, key
from exact_gibbs.errors import TooLargeError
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
from exact_gibbs.sampler.audit.leaks import LeakDetector
from exact_gibbs.sampler.audit.object_graph import ObjectGraph, Slot, UserCode
from exact_gibbs.sampler.enumeration.choice_tree import ChoiceTree, Crash, Path, execute
from exact_gibbs.sampler.enumeration.findings import RunPlan
from exact_gibbs.sampler.proxies.float_patches import with_real_float
from exact_gibbs.sampler.proxies.symbolic import Symbolic
from exact_gibbs.sampler.run import UNREPEATABLE, CannotFollow, Habit, Run, RunContext
from exact_gibbs.targets.space import State

Cases: TypeAlias = Sequence[tuple[State, Path]]

_LEAST = 500  # a small kernel is replayed over and over, up to this many runs
_LEAST_WITH_MEMORY = 4000
_WALKS = 16
_MOST_DICTS = 16  # the nearest to the step, that are tried from empty
_GOLDEN = 0.6180339887498949  # its multiples spread evenly, and need no generator

_MOST_CARRIED = 1000

_CARRIES_MORE = (
    "the step acts differently on the object that its last call left than on a fresh state with "
    "the same values; return a copy of any buffer, and keep all that is stored with the state, "
    "such as its weight, up to date"
)
_TOO_FINE = (
    "a parameter meets a long float in an exponent, which exact arithmetic cannot follow; write "
    "that number as a Fraction, or give the parameters values"
)
UNLIKE_FLOATS = (
    "the step acts differently on a real float than on the stand-in for a uniform or a parameter "
    "(as after a test of its type), or it has randomness that was not intercepted"
)


class CrashInFloats(Exception):
    """A replay with real floats raised where the stand-ins did not. It carries that path."""


class Replays:
    """Replays batches of paths, and raises `CannotFollow` at any sign of trouble."""

    def __init__(self, plan: RunPlan, found: RunContext, user_code: UserCode) -> None:
        self.plan, self.found, self.user_code = plan, found, user_code
        self.context = RunContext(
            plan.domain,
            is_symbolic=found.is_symbolic,
            defers=found.defers,
            is_on_grid=found.is_on_grid,
        )
        self.context.memo = found.memo
        self.stand_ins = {
            name: Symbolic(value) for name, value in plan.values.items()
        } | plan.floats
        self.done = 0
        self.state: State = None
        """The start of the path that was replayed last."""
        self._fractions = (k * _GOLDEN % 1 for k in count(1))
        self._point: Point | None = None
        self._floats: dict[Any, float] = {}
        self._fresh: dict[Any, Saved] = {}

    @cached_property
    def detector(self) -> LeakDetector:
        return LeakDetector(self.user_code, self.plan.caller.roots)

    def begin(self) -> None:
        """Take note of the step's memory, before it has run."""
        self.detector.has_changed()
        self.detector.changed.clear()  # by the patches
        self._fresh = snapshot(self.detector.graph)

    def forget(self) -> None:
        """Put the step's memory back as it was before it ran."""
        now = snapshot(ObjectGraph(self.user_code, self.plan.caller.roots))
        for place in changed(self._fresh, now):
            self._fresh[place].restore()

    def in_floats(self, cases: Cases) -> None:
        """Only check that real floats take the same paths."""
        self._choose_point()
        self._pass(cases, self._in_floats(cases))

    def check(self, cases: Cases) -> None:
        """Audit the step: for leaks, for memory, and for code that tells stand-ins from floats."""
        self._choose_point()
        runs = self._in_floats(order := self._shuffled(cases))  # first, for listening is slow
        with self.detector.listening():
            self._pass(order, runs)
        self.detector.check_randomness()
        if has_memory := self.detector.has_changed():
            self._pass(order := self._shuffled(cases))
            with self.detector.expecting_rest():
                self._pass(order)
            self._try_scratch(order)
        self._try_iterators(order)
        self._try_caches(order)
        if self.plan.caller.encode or Habit.RETURNS_OTHER_STATE in self.found.habits:
            self._try_carrying(order)
        for turn in count():
            if self.done >= (_LEAST_WITH_MEMORY if has_memory else _LEAST) or not cases:
                break
            order = self._shuffled(cases)
            self._pass(order, self._in_floats(order) if turn % 2 else ())
        if has_memory:
            self.detector.has_changed()
            self.detector.check_randomness()

    def _try_scratch(self, cases: Cases) -> None:
        """What differs from call to call must be written before it is read."""
        walk, walks, snapshots = self.detector.walker(), [], []
        for case in cases[:_WALKS]:
            self._pass([case])
            walks.append(walk())
            snapshots.append(snapshot(walks[-1]))
        with tripwires(rebound(walks)) as arm:
            self._each_after(arm, cases)
        for intact, spoiled in scratch_cells(snapshots) if cases else ():
            with self._blaming([spoiled.name], hidden_state), np.errstate(all="ignore"):
                try:
                    self._each_after(spoiled.restore, cases)
                finally:
                    intact.restore()

    def _try_carrying(self, cases: Cases) -> None:
        """A real run hands each call the object that the last one left, and not a fresh state.

        That makes a difference if the object is the step's own buffer, or holds a stale weight.
        """
        caller = self.plan.caller
        ways_in: dict[Hashable, deque[tuple[State, Path]]] = defaultdict(deque)
        for state, path in cases:
            if path.outcome != caller.space.code(state):
                ways_in[path.outcome].append((state, path))
        for state, path in cases[:_MOST_CARRIED]:
            if not (earlier := ways_in[caller.space.code(state)]):
                continue
            earlier.rotate()
            first = Run(self.context, earlier[0][1].picks)
            execute(first, partial(caller, earlier[0][0], self.stand_ins))
            if first.new_state is not None:
                self.state, outcome = state, None
                with suppress(CannotFollow):
                    call = partial(caller, state, self.stand_ins, first.new_state)
                    outcome = execute(Run(self.context, path.picks), call)[0]
                if outcome != path.outcome:
                    raise CannotFollow(_CARRIES_MORE, "")

    def _try_iterators(self, cases: Cases) -> None:
        """An iterator that outlives a call must not be used by the next one."""
        if wired := iterators(self.detector.walker()()):
            with tripwires(wired) as arm:
                self._each_after(arm, cases)

    def _try_caches(self, cases: Cases) -> None:
        """Each path must be the same from empty caches as from those that all paths have filled."""
        graph = self.detector.walker()()
        now = snapshot(graph)
        places, functions = changed(self._fresh, now), memoised(graph)

        def empty() -> None:
            for place in places:
                self._fresh[place].restore()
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
        """A dict that was full before the step ran is a cache if the step fills it again."""
        try:
            for state, path in cases:
                slot.value.clear()
                self.state, outcome = state, None
                with suppress(CannotFollow):
                    outcome = self._outcome(state, path)
                if outcome != path.outcome:
                    if slot.value and not isinstance(outcome, Crash):
                        raise CannotFollow(
                            order_matters(slot.name), self.detector.line_of(slot.name)
                        )
                    return  # it is a table of data
        finally:
            saved.restore()

    def _each_after(self, prepare: Callable[[], None], cases: Cases) -> None:
        for case in cases:
            prepare()
            self._pass([case])

    @contextmanager
    def _blaming(self, names: Sequence[str], reason: Callable[[str], str]) -> Iterator[None]:
        """If a replay comes out differently, the cause is in what these names hold."""
        try:
            yield
        except CannotFollow:
            suspects = [
                *self.detector.suspects(),
                *(slot.name for slot in memoised(self.detector.graph)),
            ]
            known = [name for name in names if name in suspects] or suspects or names
            raise CannotFollow(reason(known[-1]), self.detector.line_of(known[-1])) from None

    def explain(self, state: State, why: CannotFollow) -> CannotFollow:
        """A leak or hidden state at a known line, if one is behind a failure; else the failure."""
        if why.args[0] not in (UNREPEATABLE, UNLIKE_FLOATS):
            return why
        try:
            self.detector.has_changed()
            with self.detector.listening():
                self._wander(state)
            self.detector.check_randomness()
            self.detector.has_changed()
            with self.detector.expecting_rest():
                self._wander(state)
        except CannotFollow as cause:
            return cause
        suspects = self.detector.suspects() or [
            slot.name for slot in iterators(self.detector.graph)
        ]
        if suspects:
            return CannotFollow(
                hidden_state("`, `".join(suspects)), self.detector.line_of(suspects[0])
            )
        return why

    def _wander(self, state: State) -> None:
        """Run the step once, by its first option at every choice."""
        tree = ChoiceTree(self.context, self.detector.user_code, self.plan.max_paths)
        with suppress(CannotFollow):
            next(tree.search(partial(self.plan.caller, state, self.stand_ins), lambda _: 0), None)

    def _shuffled(self, cases: Cases) -> Cases:
        ranks = [hash((k, self.done)) for k in range(len(cases))]
        return [cases[k] for k in sorted(range(len(cases)), key=ranks.__getitem__)]

    def _choose_point(self) -> None:
        """Values of the parameters at which the paths that were found are the step's paths."""
        generic = [Constraint(edge, SIGNS["!="]) for edge in self.found.critical.values()]
        point = self.plan.domain.example(*generic) if self.plan.values else None
        if point != self._point:
            self._point, self._floats = point, {}

    def _float(self, value: Scalar) -> float:
        if isinstance(value, fmpq):
            return float(value)
        if (known := key(value)) not in self._floats:
            try:
                self._floats[known] = float(
                    to_sympy(substitute(value, self._point or {})).evalf(30)
                )
            except TooLargeError:
                raise CannotFollow(_TOO_FINE, "") from None
        return self._floats[known]

    def _points(self, path: Path) -> list[float] | None:
        """A float in each interval, often at an end; None if rounding could change the path."""
        if self.plan.values and (self._point is None or not self._float(path.mass) > 1e-12):
            return None
        rounding = self.found.rounding
        margin = 20 * float(rounding) if rounding > ROUNDING[64] else 1e-9
        margin = max(margin, 1e-14 * self.found.largest_shift)
        points = []
        for interval in path.intervals:
            low, high = map(self._float, interval)
            if (room := high - low - 2 * margin) <= 0:
                return None
            points.append(low + margin + room * min(max(3 * next(self._fractions) - 1, 0), 1))
        return points

    def _in_floats(self, cases: Cases) -> list[Run | None]:
        """For each path, a run that takes it with real floats, if one can."""
        return [
            None
            if (points := self._points(path)) is None
            else Run(self.context, [pick for pick in path.picks if not pick.is_split], points)
            for _, path in cases
        ]

    def _outcome(self, state: State, path: Path) -> Hashable:
        call = partial(self.plan.caller, state, self.stand_ins)
        return execute(Run(self.context, path.picks), call)[0]

    def _pass(self, cases: Cases, in_floats: Sequence[Run | None] = ()) -> None:
        """A path that has no run in floats is replayed with the stand-ins."""
        values = {} if self._point is None else self.plan.values
        floats = {name: self.plan.number(name, self._float(v)) for name, v in values.items()}
        floats |= self.plan.floats
        for (state, path), run in zip_longest(cases, in_floats):
            if not self.plan.is_audited and self.detector.heard:  # at once, to name the right state
                raise self.detector.heard
            self.state, self.done = state, self.done + 1
            outcome = error = None
            if run:
                try:
                    outcome, error = execute(
                        run, partial(with_real_float, self.plan.caller, state, floats)
                    )
                    if outcome == path.outcome:
                        continue
                except CannotFollow:  # not `suppress`, whose calls the listener would hear
                    pass
            if self._outcome(state, path) != path.outcome:
                raise CannotFollow(UNREPEATABLE, "")
            # At extreme values floats overflow and take other paths, which the grid then shows.
            is_extreme = self.plan.was_checked_in_floats and (
                not error or isinstance(error, OverflowError)
            )
            if not run or is_extreme:
                continue
            if error and (run.points or floats):
                raise CrashInFloats(path._replace(outcome=outcome, error=error))
            raise CannotFollow(UNLIKE_FLOATS if run.points or floats else UNREPEATABLE, "")

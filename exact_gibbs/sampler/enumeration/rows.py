"""The rows of a step's kernel: each is enumerated, judged, and then replayed."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from flint import fmpq

from exact_gibbs.algebra.scalars.numbers import ROUNDING, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.errors import ModelError
from exact_gibbs.kernels.code import GridError
from exact_gibbs.sampler.audit.leaks import library_in_the_way
from exact_gibbs.sampler.audit.object_graph import ObjectGraph, UserCode
from exact_gibbs.sampler.audit.replays import UNLIKE_FLOATS, CrashInFloats, Replays
from exact_gibbs.sampler.calling.caller import Outside
from exact_gibbs.sampler.calling.state_types import other_types
from exact_gibbs.sampler.enumeration.choice_tree import MISSING, ChoiceTree, Crash, Path, execute
from exact_gibbs.sampler.enumeration.findings import Failure, Findings, RunPlan
from exact_gibbs.sampler.enumeration.traces import show_probability, tell
from exact_gibbs.sampler.providers import DEFAULT_GENERATOR, STAND_INS
from exact_gibbs.sampler.providers.patches import patched
from exact_gibbs.sampler.run import (
    UNREPEATABLE,
    CannotFollow,
    NeedsRealFloat,
    Pick,
    Run,
    RunContext,
)
from exact_gibbs.targets.space import State

_BATCH = 4000  # paths that wait for their replay
_MOST_STORIES = 3
_NEVER = ROUNDING[64] / 50
"""Some twenty points of the grid. At a billion steps a second, that is met once a week."""

_SLIVER = (
    "Rounded probabilities add up to just under 1, and a uniform above their sum gives no state; "
    "this was counted as rounding."
)
_LEAVES = object()
"""On the grid, the outcome of the paths that give no state and are not negligible."""


class _Failed(Exception):
    """Carries a `Failure` out of the search."""


def _size(mass: Scalar) -> fmpq:
    """Orders probabilities, as far as they are numbers."""
    return mass if isinstance(mass, fmpq) else ZERO


def _is_weighted(pick: Pick) -> bool:
    return not (pick.is_split or isinstance(pick.law, int))


class RowFinder:
    """Finds rows, inside `with`: the patches are in place for that long."""

    def __init__(self, plan: RunPlan) -> None:
        self.plan, self.user_code = plan, UserCode.of(plan.caller.step)
        self.context = RunContext(
            plan.domain,
            is_symbolic=bool(plan.values),
            defers=not plan.patches_floats,
            is_on_grid=plan.is_on_grid,
        )
        self.replays = Replays(plan, self.context, self.user_code)
        self._undo = ExitStack()
        self._waiting: list[tuple[State, Path]] = []
        self._leaving: Failure | None = None

    def __enter__(self) -> "RowFinder":
        self._undo.enter_context(
            patched(self.user_code, self.plan.caller.roots, self.plan.patches_floats)
        )
        if not self.plan.is_audited:
            self.replays.begin()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    @property
    def graph(self) -> ObjectGraph:
        return ObjectGraph(self.user_code, self.plan.caller.roots)

    def rows(self, states: Sequence[State], tick: Callable[[], Any] = lambda: None) -> Findings:
        """The rows of some states, or the first failure among them. `tick` counts each row."""
        context = self.context
        found = Findings(critical=context.critical, notes=context.notes, habits=context.habits)
        self.replays.state, self._waiting, self._leaving = states[0], [], None
        try:
            if not self.plan.is_audited:
                self.replays.detector.check_objects()
            for state in states:
                found.rows[state] = self._row(state, found)
                tick()
            self._replay()
        except (CannotFollow, _Failed, CrashInFloats) as why:
            failure = self._failure(why)
            if not self.plan.is_audited:  # or a cache that this run has filled would hide the fault
                self.replays.forget()
            needs_floats = isinstance(why, NeedsRealFloat) or why.args[0] == UNLIKE_FLOATS
            is_sure = failure.kind == "crash" and self.plan.is_audited  # it was replayed in floats
            if (needs_floats or (failure.error and not is_sure)) and not self.plan.patches_floats:
                self._undo.close()
                self.plan = replace(self.plan, patches_floats=True)
                context.defers = self.replays.context.defers = False
                return self.__enter__().rows(states)
            found.failure = self._naming_library(failure, needs_floats)
        caller = self.plan.caller
        if not (caller.encode or found.failure):
            examples = context.new_states.values()
            found.returned_types = other_types(examples, caller.state_type, caller.space)
        if not self.plan.is_audited:
            found.written, found.named = (
                self.replays.detector.changed,
                self.replays.detector.named(),
            )
        found.unit = context.rounding
        if context.rounding > ROUNDING[64] and not self.plan.is_on_grid:
            found.grid_error = GridError(inf, inf)  # narrow floats round the uniform itself
        return found

    def law(self, state: State) -> dict[Any, Any] | None:
        """The row of a state, without the paths that give no state; None if it is not found."""
        tree = self._tree()
        try:
            deque(tree.search(self._call(state), lambda path: path.outcome), maxlen=0)
        except CannotFollow:
            return None
        return {end: mass for end, mass in tree.law.items() if isinstance(end, int)}

    def stories(self, start: State, end: int) -> list[str]:
        """The likeliest ways from a state to the one with this code."""
        paths: list[Path] = []
        with suppress(CannotFollow):
            search = self._tree().search(self._call(start), lambda path: path.outcome)
            paths = [path for path in search if path.outcome == end]
            paths.sort(key=lambda path: -_size(path.mass))
            told = [self._story(start, path) for path in paths[:_MOST_STORIES]]
            return told + [f"and {len(paths) - len(told):,} more"] * (len(paths) > len(told))
        return []

    def _story(self, state: State, path: Path) -> str:
        run = Run(self.context, path.picks)
        run.log = []
        execute(run, self._call(state))
        return f"{tell(run.log)} (probability {show_probability(path.mass)})"

    def _failure(self, why: BaseException) -> Failure:
        state = self.replays.state
        if isinstance(why, CrashInFloats):
            return _raised(state, why.args[0])
        if isinstance(why, CannotFollow):
            cause = why if self.plan.is_audited else self.replays.explain(state, why)
            return Failure("undecided", state, str(cause))
        failure: Failure = why.args[0]
        return failure

    def _naming_library(self, failure: Failure, needs_floats: bool) -> Failure:
        """Make a failure undecided if it may come from a library that refuses our stand-ins."""
        if not (needs_floats or failure.error) or not (library := library_in_the_way(self.graph)):
            return failure
        rng_class = type(STAND_INS[DEFAULT_GENERATOR]).__name__
        refuses_rng = isinstance(failure.error, TypeError) and rng_class in str(failure.error)
        if failure.kind == "crash" and not refuses_rng:
            return failure
        return replace(failure, kind="undecided", reason=f"{library}: {failure.reason}")

    def _tree(self) -> ChoiceTree:
        return ChoiceTree(self.context, self.user_code, self.plan.max_paths)

    def _call(self, state: State) -> Callable[[], Hashable]:
        return partial(self.plan.caller, state, self.replays.stand_ins)

    def _replay(self) -> None:
        state, cases, self._waiting = self.replays.state, self._waiting, []
        if not self.plan.is_audited:
            self.replays.check(cases)
        self.replays.state = state

    def _row(self, state: State, found: Findings) -> dict[Any, Scalar]:
        self.replays.state, tree, most = state, self._tree(), 1
        judge = partial(self._judge, state, found)
        for path in tree.search(self._call(state), judge):
            self._waiting.append((state, path))
            most = max(most, len(path.intervals) + sum(map(_is_weighted, path.picks)))
        if self._leaving:
            chance = show_probability(tree.law[_LEAVES], 2)
            reason = f"a real generator leads out of the space with probability {chance} a step"
            raise _Failed(replace(self._leaving, reason=f"{reason}: {self._leaving.reason}"))
        if tree.is_traced and not self.plan.is_audited:
            again = replace(self._tree(), is_traced=True)
            with self.replays.detector.listening():  # a rejected round is part of no replayed path
                deque(again.search(self._call(state), judge), maxlen=0)
            if again.law != tree.law:
                raise CannotFollow(UNREPEATABLE, "")
        if len(self._waiting) >= _BATCH:
            self._replay()
        found.spread, row = max(found.spread, most * tree.gain), tree.law
        stay = self.plan.caller.space.code(state)
        found.grid_error = found.grid_error.covering(tree.grid_error(stay))
        if tree.cut_at:
            note = f"The draws at {tree.cut_at} were followed until the rest was negligible."
            found.notes[note] = None
        if missing := row.pop(MISSING, ZERO):
            allowed = max(self._widest_sliver(), ROUNDING[64]) * most
            if not row or not isinstance(missing, fmpq) or missing > allowed:
                raise CannotFollow(
                    "the paths that could not be followed are not negligible", tree.cut_at
                )
            found.missing = max(found.missing, missing)
            # To an end that the step does reach, so that no transition is invented.
            row[max(row, key=lambda end: _size(row[end]))] += missing
        return row

    def _judge(self, state: State, found: Findings, path: Path) -> Hashable:
        """The outcome that a path counts as. Raises if it shows that there is no kernel."""
        if not isinstance(outcome := path.outcome, Crash | Outside):
            return outcome
        if self.plan.is_on_grid:
            if any(_size(high - low) <= _NEVER for low, high in path.intervals):
                return MISSING
            if self._leaving is None:
                is_crash = isinstance(outcome, Crash)
                self._leaving = _raised(state, path) if is_crash else self._outside(state, path)
            return _LEAVES
        gaps = [1 - low for low, high in path.intervals if high == 1 and isinstance(low, fmpq)]
        if gaps and min(gaps) <= self._widest_sliver():
            if min(gaps) <= _NEVER:
                found.notes[_SLIVER] = None
            else:  # only the grid can tell whether a real uniform gets there
                found.grid_error = GridError(inf, inf)
            return MISSING
        if isinstance(outcome, Crash):
            raise _Failed(self._crash(state, path))
        self._replay()
        failure = self._outside(state, path)
        is_sure = Findings(critical=found.critical).exceeds_rounding(path.mass, self.plan.domain)
        raise _Failed(failure if is_sure else replace(failure, kind="undecided"))

    def _outside(self, state: State, path: Path) -> Failure:
        """For a path on which the step gave a variable a value that it does not have."""
        assert isinstance(path.outcome, Outside)
        values, variable = path.outcome
        name = self.plan.caller.space.names[variable]
        reason = (
            f"the step gives {name} the value {values[variable]}, "
            f"which is outside the space: {self._story(state, path)}"
        )
        return Failure("outside", state, reason, values)

    def _crash(self, state: State, path: Path) -> Failure:
        """The step's own fault if it fails on real floats too; otherwise that of a stand-in."""
        failure = _raised(state, path)
        if failure.error is None:
            return failure
        try:
            if self.plan.is_audited:
                self.replays.in_floats([(state, path)])
            self._replay()
        except CannotFollow as why:
            if why.args[0] != UNLIKE_FLOATS:
                raise
            blame = "this happens only on the stand-in for a uniform or a parameter"
            return replace(failure, kind="undecided", reason=f"{failure.reason}; {blame}")
        return failure

    def _widest_sliver(self) -> fmpq:
        """The widest gap that rounding may leave between a running sum of probabilities and 1."""
        if not self.context.rounding:
            return ZERO
        return _NEVER if self.plan.domain.symbols else max(self.context.rounding, ROUNDING[32])


def _raised(state: State, path: Path) -> Failure:
    """For a path on which the step raised, or gave something that is no state."""
    crash = path.outcome
    assert isinstance(crash, Crash)
    if isinstance(path.error, ModelError) and not crash.line:
        return Failure("crash", state, str(path.error))
    place = f"at {crash.line}, " if crash.line else ""
    reason = f"{place}the step raised {crash.kind}: {path.error!s:.300}".removesuffix(": ")
    return Failure("crash", state, reason, error=path.error)

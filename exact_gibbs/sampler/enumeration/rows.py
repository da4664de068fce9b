"""The rows of a step's kernel.

The row of a state x is K(x, y) = Σ P(path) over the paths from x that end in y. The choice tree
gives the paths. This module decides what a path that gives no state means, and hands all paths to
the audit.

A *sliver* is the gap between 1 and a running sum of float probabilities that should have reached 1.
A uniform in it selects nothing. That is no fault of the ideal algorithm, so its mass counts as
rounding, and whether a real generator gets there is left to the enumeration on the grid.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, NamedTuple

from flint import fmpq

from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.numbers import ROUNDING, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.errors import ModelError
from exact_gibbs.kernels.code import GridError
from exact_gibbs.sampler.audit.auditor import Auditor
from exact_gibbs.sampler.audit.drift import DRIFT_NOTE, MOST_DRIFT
from exact_gibbs.sampler.audit.leaks import library_in_the_way
from exact_gibbs.sampler.audit.replays import UNLIKE_FLOATS, CrashInFloats
from exact_gibbs.sampler.audit.unseen_arithmetic import narrow_widths
from exact_gibbs.sampler.calling.caller import Outside
from exact_gibbs.sampler.calling.state_types import other_types
from exact_gibbs.sampler.enumeration.choice_tree import (
    MISSING,
    Crash,
    Path,
    WorthMerging,
)
from exact_gibbs.sampler.enumeration.explorer import BATCH, Explorer, size_of
from exact_gibbs.sampler.enumeration.findings import Failure, Findings, RunPlan, generic_point
from exact_gibbs.sampler.providers import DEFAULT_GENERATOR, STAND_INS
from exact_gibbs.sampler.run import (
    UNREPEATABLE,
    CannotFollow,
    CannotMerge,
    Habit,
    NeedsRealFloat,
)
from exact_gibbs.sampler.sharing.search import SharedPaths, shared_paths
from exact_gibbs.targets.space import State
from exact_gibbs.text.shown import Shown

_NEVER = ROUNDING[64] / 50
"""A chance that is let pass: some twenty points of the grid, met once a week at 10⁹ steps a
second."""

_SLIVER = (
    "Rounded probabilities add up to just under 1, and a uniform above their sum gives no state; "
    "this was counted as rounding."
)
_GUARD = (
    "A tiny guard on draws that are compared with each other, as in log(u + 1e-20), was left out; "
    "this was counted as rounding."
)
_DRIFT = GridError(MOST_DRIFT, MOST_DRIFT)
_LEAVES = object()
"""On the grid, the outcome of the paths that give no state and are not negligible."""


class _Failed(Exception):
    """Carries a `Failure` out of the search."""


class _Row(NamedTuple):
    """The law of the outcome from one state, and what qualifies it."""

    law: dict[Hashable, Scalar]
    thresholds: int
    """How many rounded numbers may add up their errors in one probability."""
    grid_error: GridError
    cut_at: str


class RowFinder(Explorer):
    """Finds rows, and has their paths audited."""

    def __init__(self, plan: RunPlan) -> None:
        super().__init__(plan)
        self.auditor: Auditor | None = None
        """None if the step has passed its audit already."""
        self._waiting: list[tuple[State, Path]] = []
        """The paths that have not been audited yet."""
        self._leaving: Failure | None = None
        """On the grid, the first path that gave no state."""
        self._may_share = True
        """Whether sharing paths among states has yet to be tried under this plan."""

    def _begin(self) -> None:
        self._may_share = True
        self.auditor = None if self.plan.is_audited else Auditor(self.replayer)
        super()._begin()

    def rows(
        self,
        states: Sequence[State],
        tick: Callable[[], Any] = lambda: None,
        others: Sequence[State] = (),
    ) -> Findings:
        """The rows of some states, or the first failure among them. `tick` counts each row.

        `others` are the states that will be asked for next. If paths are merged or shared, their
        rows are found too. The plan is changed as the step turns out to need.
        """
        while True:
            findings = Findings(critical=self.context.critical, habits=self.context.habits)
            if not (changes := self._attempt(states, others, findings, tick)):
                self._qualify(findings, states[0])
                return findings
            self._undo.close()
            self.replayer.plan = replace(self.plan, **changes)
            self.context.defers = self.replayer.context.defers = not self.plan.patches_floats
            self.__enter__()

    def _attempt(
        self,
        states: Sequence[State],
        others: Sequence[State],
        findings: Findings,
        tick: Callable[[], Any],
    ) -> dict[str, Any]:
        """Fill the findings, or give the changes to the plan with which to try again."""
        self.replayer.state, self._waiting, self._leaving = states[0], [], None
        try:
            if self.auditor:
                self.auditor.detector.check_objects()
            if self.plan.merges:
                found = self._merged_rows([*states, *others], findings, tick)
            else:
                found = self._unmerged_rows(states, others, findings, tick)
            for state, row in found:
                findings.rows[state] = self._completed(state, row, findings)
            self._audit_waiting()
            if self.auditor and (self.plan.merges or not others):
                self.auditor.check_together()
        except (WorthMerging, CannotMerge) as cause:
            if self.auditor:
                self.auditor.memory.forget()
            return {"merges": isinstance(cause, WorthMerging), "obstacle": str(cause)}
        except (CannotFollow, _Failed, CrashInFloats) as cause:
            return self._after_failure(cause, findings)
        if (buffers := self.replayer.buffers) and buffers.stale_cells() != self.plan.stale_cells:
            return {"stale_cells": buffers.stale_cells()}
        return {}

    def _after_failure(self, cause: BaseException, findings: Findings) -> dict[str, Any]:
        """More patches, if a stand-in may be to blame. Otherwise the failure is recorded.

        It may be if it was asked for its value, if real floats act differently, or if the step
        raised. In an audited plan, `_crash` has tried floats.
        """
        failure, plan = self._failure(cause), self.plan
        if self.auditor:  # or a cache that this run has filled would hide the fault
            self.auditor.memory.forget()
        needs_floats = isinstance(cause, NeedsRealFloat) or cause.args[0] == UNLIKE_FLOATS
        crashed_in_floats = failure.kind == "crash" and plan.is_audited
        if not plan.patches_floats and (needs_floats or (failure.error and not crashed_in_floats)):
            return {"patches_floats": True}
        is_refused = failure.kind == "undecided" and isinstance(failure.error, TypeError)
        if not plan.has_buffers and (is_refused or isinstance(cause, NeedsRealFloat)):
            return {"has_buffers": True}
        if plan.merges and UNREPEATABLE in failure.reason:  # and the audit has found no cause
            return {"merges": False, "obstacle": "some that seemed alike did not go on alike"}
        findings.failure = self._naming_library(failure, needs_floats)
        return {}

    def _qualify(self, findings: Findings, example: State) -> None:
        """Add what the runs and the audit have shown of the step as a whole."""
        context, caller = self.context, self.plan.caller
        findings.stale_cells = {self.plan.stale_cells}
        if not (caller.encode or findings.failure):  # with `encode`, the user has fixed the type
            examples = context.new_states.values()
            findings.returned_types = other_types(examples, caller.state_type, caller.space)
        if self.auditor:
            detector = self.auditor.detector
            findings.written, findings.named = detector.changed, detector.named()
            findings.has_memory = bool(detector.suspects())
            if detector.has_drifted:
                findings.notes[DRIFT_NOTE] = None
                findings.grid_error = findings.grid_error.covering(_DRIFT)
        if Habit.HAS_SATURATED_THRESHOLD in context.habits and not findings.failure:
            given = caller.state_graph(caller.state_type.build(example), ())
            for width in narrow_widths(caller.graph(), given):
                context.note_float(width)
        if context.largest_guard and not self.plan.is_on_grid:
            findings.missing += context.largest_guard * findings.rounding_count
            findings.notes[_GUARD] = None
        findings.threshold_rounding = context.rounding
        if context.rounding > ROUNDING[64] and not self.plan.is_on_grid:
            findings.grid_error = GridError(inf, inf)  # narrow floats round the uniform itself

    def _failure(self, cause: BaseException) -> Failure:
        """What an exception out of the search or the audit stands for."""
        state = self.replayer.state
        if isinstance(cause, CrashInFloats):
            return _raised(state, cause.args[0])
        if isinstance(cause, CannotFollow):
            explained = self.auditor.explain(state, cause) if self.auditor else cause
            return Failure("undecided", state, str(explained))
        failure: Failure = cause.args[0]
        return failure

    def _naming_library(self, failure: Failure, needs_floats: bool) -> Failure:
        """Make a failure undecided if it may come from a library that refuses our stand-ins.

        A crash stays the step's own, unless its message names the class of the generator's
        stand-in.
        """
        if not (needs_floats or failure.error) or not (
            library := library_in_the_way(self.plan.caller.graph())
        ):
            return failure
        rng_class = type(STAND_INS[DEFAULT_GENERATOR]).__name__
        refuses_rng = isinstance(failure.error, TypeError) and rng_class in str(failure.error)
        if failure.kind == "crash" and not refuses_rng:
            return failure
        return replace(failure, kind="undecided", reason=f"{library}: {failure.reason}")

    def _wait(self, state: State, path: Path) -> None:
        """Keep a path that has just been run for the audit, if there is one."""
        if self.auditor:
            self._waiting.append((state, path))
            self.auditor.glance()

    def _audit_waiting(self) -> None:
        """Audit the paths that wait. If that raises, `replayer.state` is the state to blame."""
        state, cases, self._waiting = self.replayer.state, self._waiting, []
        if self.auditor:
            self.auditor.check(cases)
        self.replayer.state = state

    def _unmerged_rows(
        self,
        states: Sequence[State],
        others: Sequence[State],
        findings: Findings,
        tick: Callable[[], Any],
    ) -> Iterator[tuple[State, _Row]]:
        """The first state has a tree of its own, since most faults and needs show there."""
        yield from self._plain_rows(states[:1], findings, tick)
        if shared := self._audited_shared_paths([*states[1:], *others]):
            thresholds, grid_error = shared.thresholds(), shared.grid_error()
            for state, law in zip(shared.states, shared.laws()):
                yield state, _Row(law, thresholds, grid_error, "")
                tick()
        else:
            yield from self._plain_rows(states[1:], findings, tick)

    def _audited_shared_paths(self, states: Sequence[State]) -> SharedPaths | None:
        """Only a sample of them is audited. A step that keeps anything needs more than that."""
        if not self._may_share:
            return None
        self._may_share, auditor = False, self.auditor
        glance = auditor.glance if auditor else lambda: None
        shared = shared_paths(self.plan, self.context, states, glance)
        if shared and auditor:
            self._waiting += shared.sample()
            self._audit_waiting()
        return None if auditor and auditor.has_seen_keeping else shared

    def _plain_rows(
        self, states: Sequence[State], findings: Findings, tick: Callable[[], Any]
    ) -> Iterator[tuple[State, _Row]]:
        """From one tree for each state. All its paths are audited."""
        for state in states:
            self.replayer.state, tree = state, self._tree(may_merge=self.plan.merges is None)
            thresholds = 1  # the most on any one path
            for path in tree.search(
                self.replayer.call(state), partial(self._judge, state, findings)
            ):
                self._wait(state, path)
                thresholds = max(thresholds, path.thresholds)
            stay = self.plan.caller.space.code(state)
            yield state, _Row(tree.law, thresholds, tree.grid_error(stay), tree.cut_at)
            if len(self._waiting) >= BATCH:
                self._audit_waiting()
            tick()

    def _merged_rows(
        self, states: Sequence[State], findings: Findings, tick: Callable[[], Any]
    ) -> Iterator[tuple[State, _Row]]:
        """From one graph for all the states. Walks that cover it are audited."""

        def judge(state: State, path: Path) -> Hashable:
            self.replayer.state = state
            self._wait(state, path)
            return self._judge(state, findings, path)

        graph, first_runs = self._graph(judge), 0
        for state in states:
            self.replayer.state = state
            graph.add(state)
            first_runs = first_runs or graph.tree.paths
            tick()
        findings.first_row_is_most = len(states) > 1 and 2 * first_runs > graph.tree.paths
        for case in self._walks(graph) if self.auditor else ():
            self._wait(*case)
            if len(self._waiting) >= BATCH:
                self._audit_waiting()
        self._audit_waiting()
        laws, thresholds, grid_error = self._absorption(graph, states)
        for self.replayer.state, law in zip(states, laws):
            yield self.replayer.state, _Row(law, thresholds, grid_error, graph.tree.cut_at)

    def _completed(self, state: State, found: _Row, findings: Findings) -> dict[Any, Scalar]:
        """The law of the next state's code. What qualifies it goes into `findings`."""
        row, most_thresholds, grid_error, cut_at = found
        if self._leaving and _LEAVES in row:
            chance = Shown(to_sympy(row[_LEAVES])).decimal(2)
            reason = f"a real generator leads out of the space with probability {chance} a step"
            raise _Failed(replace(self._leaving, reason=f"{reason}: {self._leaving.reason}"))
        findings.rounding_count = max(findings.rounding_count, most_thresholds)
        findings.grid_error = findings.grid_error.covering(grid_error)
        if cut_at:
            note = f"The draws at {cut_at} were followed until the rest was negligible."
            findings.notes[note] = None
        if missing := row.pop(MISSING, ZERO):
            # Each threshold on a path may leave a sliver. Paths that were cut off weigh less.
            allowed = max(self._widest_sliver(), ROUNDING[64]) * most_thresholds
            if not row or not isinstance(missing, fmpq) or missing > allowed:
                reason = "the paths that could not be followed are not negligible"
                raise CannotFollow(reason, cut_at)
            findings.missing = max(findings.missing, missing)
            # It goes to the likeliest next state, so that no transition is invented.
            row[max(row, key=lambda end: size_of(row[end]))] += missing
        return row

    def _judge(self, state: State, findings: Findings, path: Path) -> Hashable:
        """The outcome that a path counts as. Raises if the path shows that there is no kernel.

        A path that gives no state is excused, as `MISSING`, only if one of its uniforms lies in a
        sliver, or on the grid in an interval that is as good as never met.
        """
        if not isinstance(outcome := path.outcome, Crash | Outside):
            return outcome
        if self.plan.is_on_grid:
            if any(size_of(high - low) <= _NEVER for low, high in path.intervals):
                return MISSING
            if self._leaving is None:
                is_crash = isinstance(outcome, Crash)
                self._leaving = _raised(state, path) if is_crash else self._outside(state, path)
            return _LEAVES
        # A sliver is an interval (low, 1), where `low` is a rounded sum just under 1.
        gaps = [1 - low for low, high in path.intervals if high == 1 and isinstance(low, fmpq)]
        if gaps and min(gaps) <= self._widest_sliver():
            if min(gaps) <= _NEVER:
                findings.notes[_SLIVER] = None
            else:  # only the grid can tell whether a real uniform gets there
                findings.grid_error = GridError(inf, inf)
            return MISSING
        if isinstance(outcome, Crash):
            raise _Failed(self._crash(state, path))
        self._audit_waiting()  # a step with a leak or with hidden state is undecided, not refuted
        failure = self._outside(state, path)
        can_happen = generic_point(self.plan.domain, findings.critical, path.mass) is not None
        raise _Failed(failure if can_happen else replace(failure, kind="undecided"))

    def _outside(self, state: State, path: Path) -> Failure:
        """For a path on which the step gave a variable a value that it does not have."""
        assert isinstance(path.outcome, Outside)
        values, variable = path.outcome
        name = self.plan.caller.space.names[variable]
        reason = (
            f"the step gives {name} the value {values[variable]}, "
            f"which is outside the space: {self._describe_path(state, path)}"
        )
        return Failure("outside", state, reason, values)

    def _crash(self, state: State, path: Path) -> Failure:
        """For a path that raised: the step's fault if floats raise too, and else a stand-in's."""
        failure = _raised(state, path)
        if failure.error is None:  # it did not raise, but gave something that is no state
            return failure
        try:
            if self.plan.is_audited:
                self.replayer.check_floats([(state, path)])
            self._audit_waiting()
        except CannotFollow as cause:
            if cause.reason != UNLIKE_FLOATS:
                raise
            blame = "this happens only on the stand-in for a uniform or a parameter"
            return replace(failure, kind="undecided", reason=f"{failure.reason}; {blame}")
        return failure

    def _widest_sliver(self) -> fmpq:
        """The widest gap that rounding may leave between a running sum of probabilities and 1.

        There is none if no float entered a probability. Otherwise the sum is allowed the rounding
        of a float32, whose width may have been lost on the way. With free parameters no run on the
        grid can follow, so only a gap that is as good as never met is allowed.
        """
        if not self.context.rounding:
            return ZERO
        return _NEVER if self.plan.domain.symbols else max(self.context.rounding, ROUNDING[32])


def _raised(state: State, path: Path) -> Failure:
    """For a path on which the step raised, or gave something that is no state."""
    crash = path.outcome
    assert isinstance(crash, Crash)
    if isinstance(path.error, ModelError) and not crash.line:
        return Failure("crash", state, str(path.error))
    location = f"at {crash.line}, " if crash.line else ""
    reason = f"{location}the step raised {crash.kind}: {path.error!s:.300}".removesuffix(": ")
    return Failure("crash", state, reason, error=path.error)

"""The tree of a step's random choices from one state, searched depth first.

Each node is a draw, each branch one of its options, and each leaf an outcome. The probability of a
leaf is the product of those of its branches. A Python function cannot be forked, so each leaf costs
one run from the start, which repeats the picks of the last run up to the branch that changes.

A loop that redraws makes the tree infinite. If it comes back to a condition that it was in, it is
summed as a geometric series (see `loops.py`). Otherwise it is cut off where the mass is negligible.
"""

import sys
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

from flint import fmpq

from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.kernels.code import GridError
from exact_gibbs.sampler.audit.object_graph import UserCode
from exact_gibbs.sampler.enumeration.loops import loop_heads, tracer
from exact_gibbs.sampler.frames import enter, here, raised_at, step_frames
from exact_gibbs.sampler.run import (
    ACTIVE,
    UNREPEATABLE,
    CannotFollow,
    EndOfRun,
    Law,
    Pick,
    Run,
    RunContext,
    give_up,
)

_LOOP_DEPTH = 12  # a path this long inside a `while` is worth the cost of tracing
_SHORTEST_CUT = 40  # a shorter path is followed however unlikely it is
_LONGEST_SYMBOLIC = 120
"""Choices on a path whose mass has parameters, and so can never be called negligible."""
_NEGLIGIBLE = fmpq(1, 2**70)
"""Thousands of such paths together still weigh less than the rounding of one float64."""
_DRAWS_PER_PATH = 20  # on average, so that few but very long paths meet the limit too
_MOST_CUTS = 500  # more shows a loop with several ways back, whose paths double at each round
_PATHS_PER_CUT = 200  # so that more cuts are allowed once `max_paths` is above its default
_FEWEST_DRAWS = 200_000  # however low `max_paths` is: ten paths of the greatest length
_PROBES = 15  # odd, so that their vote has no tie
_FORECAST_AFTER = 1000
"""The paths after which the size of the tree is estimated, at the cost of `_PROBES` more."""
_HEAD: Law = ()  # the law of a pick that stands for the head of a loop
_OWN_OUTCOME = attrgetter("outcome")

MISSING = object()
"""The outcome of a path that was not followed to its end."""

_TOO_MANY_PATHS_ADVICE = (
    "verify one update instead of a sweep, write a redraw loop with `redraw`, or raise `max_paths`"
)


class Crash(NamedTuple):
    """The outcome of a path on which the step raised."""

    kind: str
    line: str


class Back(NamedTuple):
    """The outcome of a path that came back to the head of a loop, at this depth."""

    depth: int


class Path(NamedTuple):
    """One way through the step: its choices, the interval of each uniform, and its probability."""

    picks: tuple[Pick, ...]
    intervals: list[list[Scalar]]
    mass: Scalar
    outcome: Hashable
    """The code of the new state, or `Outside`, or `Crash`."""
    error: BaseException | None


class _EndsWith(EndOfRun):
    """The path has this outcome, though the step did not return."""


class _RestartTraced(EndOfRun):
    """The search must start again, and watch for loops."""


def execute(run: Run, call: Callable[[], Hashable]) -> tuple[Hashable, BaseException | None]:
    """Run the step once. Gives its outcome, and the exception if it raised one.

    The reason for which a run was ended counts even if the step caught it. A run that leaves some
    of its picks unused has not repeated the path, unless it raised on real floats.
    """
    outer, ACTIVE.run = ACTIVE.run, run
    outcome: Any = None
    error = None
    try:
        outcome = enter(call)
    except EndOfRun as ending:
        run.ended = run.ended or ending
    except (Exception, SystemExit) as raised:
        outcome, error = Crash(type(raised).__name__, raised_at(raised)), raised
    finally:
        ACTIVE.run = outer
    if isinstance(run.ended, _EndsWith):
        return run.ended.args[0], None
    if run.ended:
        raise run.ended
    if run.depth < len(run.picks) and not (error and run.points is not None):
        raise CannotFollow(UNREPEATABLE) from error
    return outcome, error


def _next_option(law: Law, after: int) -> int | None:
    """The first option beyond `after` whose probability is not 0; None if there is none."""
    if isinstance(law, int):
        return after + 1 if after + 1 < law else None
    return next((i for i in range(after + 1, len(law)) if law[i]), None)


class _SearchRun(Run):
    """Follows the picks of the tree, then takes the first option of each new choice."""

    picks: list[Pick]
    sums_loops = True

    def __init__(self, tree: "ChoiceTree") -> None:
        super().__init__(tree.context, tree.picks)
        self.tree = tree
        self.loop_conditions: dict[Hashable, int] = {}

    def extend(self, law: Law, is_split: bool) -> int:
        """Take the first possible option of a new choice, and leave the others to `_advance`.

        The head of a loop is a choice with one option, under which outcomes are summed apart.
        """
        tree = self.tree
        if law == _HEAD:
            self.picks.append(Pick(law, 0, tree.mass))
            tree.sums.append({})
            return 0
        if self.depth >= _LOOP_DEPTH:
            self._check_depth(tree.mass)
        if (option := _next_option(law, -1)) is None:
            raise ValueError("there is nothing to draw from")
        if isinstance(law, int) and law > tree.max_paths:
            give_up(f"a draw has {law:,} values, past the budget of {tree.max_paths:,} paths")
        tree.descend(law, option, is_split)
        return option

    def _check_depth(self, mass: Scalar) -> None:
        """On a long path: start to look for loops, or else cut it off if it is negligible."""
        if not self.tree.is_traced and any(loop_heads(frame.f_code) for frame in step_frames()):
            self.end_with(_RestartTraced())
        if isinstance(mass, fmpq):
            if self.depth > _SHORTEST_CUT and mass < _NEGLIGIBLE:
                self.tree.cut_at = self.tree.cut_at or here()
                self.end_with(_EndsWith(MISSING))
        elif self.depth > _LONGEST_SYMBOLIC:
            give_up(
                "a loop goes on with a probability that depends on a parameter, so it cannot be "
                "cut off; write it with `redraw`, or give the parameters values"
            )

    def revisit(self, condition: Hashable) -> None:
        """End the path if it was in this condition before; otherwise open a loop head here."""
        if (depth := self.loop_conditions.setdefault(condition, self.depth)) != self.depth:
            self.end_with(_EndsWith(Back(depth)))
        self.choose(_HEAD)


class _ProbeRun(Run):
    """One random descent of the tree, to estimate its size.

    It ends with `MISSING` once the product of the numbers of options on its way passes `limit`.
    """

    sums_loops = True

    def __init__(self, context: RunContext, seed: int, limit: int) -> None:
        super().__init__(context, ())
        self.seed, self.room = seed, float(limit)
        self.loop_conditions: set[Hashable] = set()

    def extend(self, law: Law, is_split: bool) -> int:
        """Take a possible option at random. `room` is the limit over the product so far."""
        options = range(law) if isinstance(law, int) else [i for i, p in enumerate(law) if p]
        self.room /= len(options)
        if self.room < 1:
            self.end_with(_EndsWith(MISSING))
        # A hash serves as the generator, since the real ones are patched or watched. Its low bits,
        # which are the least mixed, are dropped.
        return options[hash((self.seed, self.depth, 0)) // 2**20 % len(options)]

    def revisit(self, condition: Hashable) -> None:
        """Coming back to a condition ends a path, as it does in the search."""
        if condition in self.loop_conditions:
            self.end_with(_EndsWith(None))
        self.loop_conditions.add(condition)


@dataclass
class ChoiceTree:
    """The paths from one state. After `search`, `law` is the probability of each outcome."""

    context: RunContext
    user_code: UserCode
    max_paths: int
    is_traced: bool = False
    """Whether the runs are watched for loops, which is slow."""
    paths: int = 0
    cut_at: str = ""
    """The line at which the first negligible path was dropped."""
    gain: int = 1
    """The largest factor by which summing a loop has multiplied a probability."""
    picks: list[Pick] = field(default_factory=list)
    """The path that the search is on."""
    sums: list[dict[Hashable, Scalar]] = field(default_factory=lambda: [{}])
    """The mass of each outcome so far: in the whole tree, then under each open loop head."""

    grid_sums: dict[Hashable, list[float]] = field(default_factory=dict)
    """For each outcome, the mass of its paths and the error that a real generator may make."""
    deepest_loops: int = 0
    """The largest number of loop heads on one path."""

    def grid_error(self, stay: Hashable) -> GridError:
        """How far a real generator may move this row. `stay` is the code of its own state.

        Staying takes whatever the moves leave, so the row changes by at most twice their errors.
        Summing a loop divides by the mass of its ways out, which adds twice the relative error for
        each loop.
        """
        moves = [sums for outcome, sums in self.grid_sums.items() if outcome not in (stay, MISSING)]
        relative = max((error / mass if mass else inf for mass, error in moves), default=0.0)
        if self.deepest_loops:
            stays = self.grid_sums.get(stay, [1.0, 0.0])
            relative = max(relative, stays[1] / stays[0]) * (1 + 2 * self.deepest_loops)
            return GridError(relative, relative)
        return GridError(relative, 2 * sum(error for _, error in moves))

    @property
    def law(self) -> dict[Hashable, Scalar]:
        return self.sums[0]

    @property
    def mass(self) -> Scalar:
        """The probability of the path that the search is on, as far as it has come."""
        return self.picks[-1].mass if self.picks else ONE

    def descend(self, law: Law, option: int, is_split: bool) -> None:
        """Lengthen that path by one option of a law."""
        mass = self.mass / law if isinstance(law, int) else self.mass * law[option]
        self.picks.append(Pick(law, option, mass, is_split))

    def search(
        self, call: Callable[[], Hashable], judge: Callable[[Path], Hashable] = _OWN_OUTCOME
    ) -> Iterator[Path]:
        """Yield each path on which the step returns or raises. `judge` says what it counts as."""
        draws_made = cuts = 0
        while True:
            run = _SearchRun(self)
            try:
                outcome, error = self._execute(run, call)
            except _RestartTraced:  # the paths so far have no loop heads, so their sums are dropped
                self.is_traced, self.picks, self.sums, self.grid_sums = True, [], [{}], {}
                continue
            self.paths, draws_made = self.paths + 1, draws_made + run.draws
            if outcome is MISSING:
                cuts += 1
            if (
                self.paths > self.max_paths
                or cuts > max(_MOST_CUTS, self.max_paths // _PATHS_PER_CUT)
                or draws_made > max(_DRAWS_PER_PATH * self.max_paths, _FEWEST_DRAWS)
                or (self.paths == _FORECAST_AFTER and self._is_hopeless(call))
            ):
                reason = f"the step needs more than the budget of {self.max_paths:,} paths"
                raise CannotFollow(f"{reason}; {_TOO_MANY_PATHS_ADVICE}", self.cut_at)
            mass = self.mass
            if not run.ended:  # neither cut off nor back at a loop's head
                picks = tuple(pick for pick in self.picks if pick.law is not _HEAD)
                path = Path(picks, run.intervals, mass, outcome, error)
                yield path
                outcome = judge(path)
            self.sums[-1][outcome] = self.sums[-1].get(outcome, ZERO) + mass
            if isinstance(mass, fmpq):
                sums, share = self.grid_sums.setdefault(outcome, [0.0, 0.0]), float(mass)
                sums[0] += share
                sums[1] += share * run.grid_error
                self.deepest_loops = max(self.deepest_loops, len(run.loop_conditions))
            if not self._advance():
                return

    def _is_hopeless(self, call: Callable[[], Hashable]) -> bool:
        """Whether most random descents estimate the paths at 100 times `max_paths`.

        Knuth's estimate: for a descent that takes each option with equal chance, the product of the
        numbers of options has the number of leaves as its mean. A vote is used, since the mean has
        a heavy tail.
        """
        probes = [_ProbeRun(self.context, seed, 100 * self.max_paths) for seed in range(_PROBES)]
        return sum(self._execute(probe, call)[0] is MISSING for probe in probes) > len(probes) / 2

    def _execute(
        self, run: Run, call: Callable[[], Hashable]
    ) -> tuple[Hashable, BaseException | None]:
        """As `execute`, under the tracer if loops are being looked for."""
        if not self.is_traced:
            return execute(run, call)
        outer = sys.gettrace()
        sys.settrace(tracer(run, self.user_code))
        try:
            return execute(run, call)
        finally:
            sys.settrace(outer)

    def _advance(self) -> bool:
        """Move to the next branch; False if there is none."""
        while self.picks:
            law, option, mass, is_split = self.picks.pop()
            if law is _HEAD:
                self._close_loop(mass)
            elif (following := _next_option(law, option)) is not None:
                self.descend(law, following, is_split)
                return True
        return False

    def _close_loop(self, mass: Scalar) -> None:
        """Sum a loop whose head was reached with probability `mass`, and is now fully searched.

        If a round comes back to the same condition with probability q, each way out of probability
        p is taken in the end with probability p(1 + q + q² + …) = p/(1 − q). Here q =
        returning/mass.
        """
        inside = self.sums.pop()
        factor = ONE
        # The head has just been popped, so its depth is the number of picks that are left.
        if returning := inside.pop(Back(len(self.picks)), ZERO):
            if not self.context.nonzero(mass - returning):
                raise CannotFollow("the step may enter a loop that it can never leave")
            factor = mass / (mass - returning)
            if isinstance(factor, fmpq):
                self.gain = max(self.gain, int(factor.ceil()))
        outside = self.sums[-1]
        for outcome, outcome_mass in inside.items():
            outside[outcome] = outside.get(outcome, ZERO) + outcome_mass * factor

"""The tree of a step's random choices from one state, searched depth first.

Each node is a draw, each branch one of its options, and each leaf an outcome. The probability of a
leaf is the product of those of its branches. A Python function cannot be forked, so each leaf costs
one run from the start, which repeats the picks of an earlier run up to the branch that changes.

Draws in a loop make the tree huge or infinite. Its paths are then merged (see `merging/`). Where
that cannot be done, an endless path is cut off once its mass is negligible.
"""

from bisect import bisect
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

from flint import fmpq

from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.kernels.code import GridError
from exact_gibbs.sampler.frames import enter, here, raised_at, step_frames
from exact_gibbs.sampler.merging.sites import lines_in_loops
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
    weighted_draws,
)

_LONG_PATH, _MANY_PATHS = 12, 128
"""From these numbers of choices and of paths, a draw in a loop is worth the cost of merging."""
_SHORTEST_CUT = 40  # a shorter path is followed however unlikely it is
LONGEST_SYMBOLIC = 120
"""Choices on a path whose mass has parameters, and so can never be called negligible."""
NEGLIGIBLE = fmpq(1, 2**70)
"""Thousands of such paths together still weigh less than the rounding of one float64."""
_DRAWS_PER_PATH = 20  # on average, so that few but very long paths meet the limit too
_MOST_CUTS = 500  # more shows a loop with several ways back, whose paths double at each round
_PATHS_PER_CUT = 200  # so that more cuts are allowed once `max_paths` is above its default
_FEWEST_DRAWS = 200_000  # however low `max_paths` is: ten paths of the greatest length
_PROBES = 15  # odd, so that their vote has no tie
_FORECAST_AFTER = 1000
"""The paths after which the size of the tree is estimated, at the cost of `_PROBES` more."""
_KNOWN_LAWS = 10_000  # most steps split by a few over and over, and others never repeat one
_FINENESS = 2**30  # of the uniform behind a choice at random
_OWN_OUTCOME = attrgetter("outcome")

MISSING = object()
"""The outcome of a path that was not followed to its end."""

ENDLESS_WITH_PARAMETERS = (
    "a loop goes on with a probability that depends on a parameter, so it cannot be cut off; write "
    "it with `redraw`, or give the parameters values"
)
_TOO_MANY_PATHS_ADVICE = (
    "verify one update instead of a sweep, write a redraw loop with `redraw`, or raise `max_paths`"
)


class Crash(NamedTuple):
    """The outcome of a path on which the step raised."""

    kind: str
    line: str


class Path(NamedTuple):
    """One way through the step: its choices, the interval of each uniform, and its probability."""

    picks: tuple[Pick, ...]
    intervals: list[Any]
    mass: Scalar
    outcome: Hashable
    """The code of the new state, or `Outside`, or `Crash`."""
    error: BaseException | None

    @property
    def thresholds(self) -> int:
        """How many rounded numbers may have entered its probability."""
        return len(self.intervals) + weighted_draws(self.picks)


class EndsWith(EndOfRun):
    """The path has this outcome, though the step did not return."""


class WorthMerging(EndOfRun):
    """The step draws in a loop, and its tree is growing large."""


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
    if run.ended:
        if not isinstance(run.ended, EndsWith):
            raise run.ended
        run.ended.__traceback__ = None  # which holds the run, and would wait for the collector
        return run.ended.args[0], None
    if run.depth < len(run.picks) and not (error and run.points is not None):
        raise CannotFollow(UNREPEATABLE) from error
    return outcome, error


@lru_cache(maxsize=64)
def _equally_likely(count: int) -> list[Pick]:
    """The picks of a law, the last first."""
    return [Pick(count, option) for option in reversed(range(count))]


class SearchRun(Run):
    """Follows some picks, then takes the first option of each new choice.

    Each other option becomes a *fork*, a run that is left for later: its picks, their probability,
    and whatever `origin` was.
    """

    picks: tuple[Pick, ...]
    first_choice = 0
    """The number of picks that came before those which `mass` is the probability of."""
    last_word: EndOfRun | None = None
    """Set by `wind_down`."""

    def __init__(self, tree: "ChoiceTree", picks: tuple[Pick, ...], mass: Scalar, origin: Any):
        Run.__init__(self, tree.context, picks)
        self.tree, self.mass, self.origin = tree, mass, origin

    def extend(self, law: Law, is_split: bool) -> int:
        tree, picks, mass, origin = self.tree, self.picks, self.mass, self.origin
        is_wide = tree.may_merge and tree.paths >= _MANY_PATHS
        if not self.last_word and (is_wide or self.depth - self.first_choice >= _LONG_PATH):
            self._check_growth()
        if self.last_word:
            return _at_random(law, scattered(tree.paths, self.depth))
        if isinstance(law, int):
            if law > tree.max_paths:
                give_up(f"a draw has {law:,} values, past the budget of {tree.max_paths:,} paths")
            mass = mass / max(law, 1)
            forks = [((*picks, pick), mass, origin) for pick in _equally_likely(law)]
        else:
            forks = [
                ((*picks, pick), mass * law[pick.option], origin)
                for pick in tree.picks_of(law, is_split)
            ]
        if not forks:
            raise ValueError("there is nothing to draw from")
        self.picks, self.mass, _ = forks.pop()
        tree.forks += forks
        return self.picks[-1].option

    def wind_down(self, cause: EndOfRun) -> None:
        """End the run for this cause, but let the step finish first, on choices made at random.

        A step that was stopped halfway may not have put back what it borrows, such as marks on the
        sites of a cluster.
        """
        self.last_word, self.first_reported_head = cause, inf

    def _check_growth(self) -> None:
        """In a large tree, ask for merging. Cut off a long path if it is negligible."""
        tree, choices = self.tree, self.depth - self.first_choice
        if tree.may_merge and (
            self.heads
            or any(each.f_lineno in lines_in_loops(each.f_code) for each in step_frames())
        ):
            self.wind_down(WorthMerging())
        elif isinstance(self.mass, fmpq):
            if choices > _SHORTEST_CUT and self.mass < NEGLIGIBLE:
                tree.cut_at = tree.cut_at or here()
                self.end_with(EndsWith(MISSING))
        elif choices > LONGEST_SYMBOLIC:
            give_up(ENDLESS_WITH_PARAMETERS)


def _at_random(law: Law, seed: int) -> int:
    """An option with its probability. Those with parameters count as equally likely."""
    if isinstance(law, int):
        return seed % law
    chances = [float(p) if isinstance(p, fmpq) else 1 / len(law) for p in law]
    sums = list(accumulate(chances))
    return bisect(sums, seed % _FINENESS / _FINENESS * sums[-1])


class _ProbeRun(Run):
    """One random descent of the tree, to estimate its size.

    It ends with `MISSING` once the product of the numbers of options on its way passes `limit`.
    """

    def __init__(self, context: RunContext, seed: int, limit: int) -> None:
        super().__init__(context, ())
        self.seed, self.room = seed, float(limit)

    def extend(self, law: Law, is_split: bool) -> int:
        """Take a possible option at random. `room` is the limit over the product so far."""
        options = range(law) if isinstance(law, int) else [i for i, p in enumerate(law) if p]
        self.room /= len(options)
        if self.room < 1:
            self.end_with(EndsWith(MISSING))
        return options[scattered(self.seed, self.depth) % len(options)]


def scattered(*numbers: int) -> int:
    """A hash that serves as a generator, since the real ones are patched or watched.

    Its low bits, which are the least mixed, are dropped.
    """
    return hash((*numbers, 0)) // 2**20


@dataclass
class ChoiceTree:
    """The paths from one state. After `search`, `law` is the probability of each outcome."""

    context: RunContext
    max_paths: int
    may_merge: bool = False
    """Whether to raise `WorthMerging` when it is."""
    obstacle: str = ""
    """As a clause, what has kept the paths from being merged, if that is known."""
    paths: int = 0
    draws: int = 0
    cuts: int = 0
    cut_at: str = ""
    """The line at which the first negligible path was dropped."""
    forks: list[tuple[tuple[Pick, ...], Scalar, Any]] = field(default_factory=list)
    """The runs that are yet to be made; see `SearchRun`."""
    law: dict[Hashable, Scalar] = field(default_factory=dict)
    grid_errors: dict[Hashable, float] = field(default_factory=dict)
    """For each outcome, the error that a real generator may make in its probability."""

    def picks_of(self, law: tuple[Scalar, ...], is_split: bool) -> list[Pick]:
        """The possible picks of a law, the last first. Most splits of a uniform come again."""
        known = self.context.split_picks
        if is_split and id(law) in known:
            return known[id(law)]
        picks = [Pick(law, option, is_split) for option in reversed(range(len(law))) if law[option]]
        if is_split and picks and len(known) < _KNOWN_LAWS:
            known[id(law)] = picks
        return picks

    def grid_error(self, stay: Hashable) -> GridError:
        """How far a real generator may move this row. `stay` is the code of its own state.

        Staying takes whatever the moves leave, so the row changes by at most twice their errors.
        """
        relative = absolute = 0.0
        for outcome, error in self.grid_errors.items():
            if outcome not in (stay, MISSING) and isinstance(exact := self.law[outcome], fmpq):
                mass = float(exact)
                relative = max(relative, error / mass if mass else inf)
                absolute += 2 * error
        return GridError(relative, absolute)

    def search(
        self, call: Callable[[], Hashable], judge: Callable[[Path], Hashable] = _OWN_OUTCOME
    ) -> Iterator[Path]:
        """Yield each path on which the step returns or raises. `judge` says what it counts as."""
        law, grid_errors = self.law, self.grid_errors
        self.forks.append(((), ONE, None))
        while self.forks:
            run = SearchRun(self, *self.forks.pop())
            outcome, error = self.follow(run, call)
            if self.paths == _FORECAST_AFTER and self._is_hopeless(call):
                raise self.over_budget(self.max_paths)
            mass = run.mass
            if not run.ended:  # it was not cut off
                path = Path(run.picks, run.intervals, mass, outcome, error)
                yield path
                outcome = judge(path)
            law[outcome] = law.get(outcome, ZERO) + mass
            if run.grid_error and isinstance(mass, fmpq):
                grid_errors[outcome] = grid_errors.get(outcome, 0) + float(mass) * run.grid_error

    def follow(
        self, run: SearchRun, call: Callable[[], Hashable]
    ) -> tuple[Hashable, BaseException | None]:
        """As `execute`, within the budget."""
        try:
            outcome, error = execute(run, call)
        except CannotFollow:
            if not run.last_word or isinstance(run.last_word, EndsWith):
                raise
        if isinstance(run.last_word, EndsWith):
            outcome, error = run.last_word.args[0], None
        elif run.last_word:
            raise run.last_word
        self.paths += 1
        self.draws += run.draws
        if outcome is MISSING:
            self.cuts += 1
            if self.cuts > max(_MOST_CUTS, self.max_paths // _PATHS_PER_CUT):
                raise self.over_budget(self.max_paths)
        if self.paths > self.max_paths or (
            self.draws > _FEWEST_DRAWS and self.draws > _DRAWS_PER_PATH * self.max_paths
        ):
            raise self.over_budget(self.max_paths)
        return outcome, error

    def over_budget(self, paths: int) -> CannotFollow:
        """The reason to give up on a step that needs more than so many paths."""
        reason = f"the step needs more than the budget of {paths:,} paths"
        reason += f", which could not be merged, since {self.obstacle}" if self.obstacle else ""
        return CannotFollow(f"{reason}; {_TOO_MANY_PATHS_ADVICE}", self.cut_at)

    def _is_hopeless(self, call: Callable[[], Hashable]) -> bool:
        """Whether most random descents estimate the paths at 100 times `max_paths`.

        Knuth's estimate: for a descent that takes each option with equal chance, the product of the
        numbers of options has the number of leaves as its mean. A vote is used, since the mean has
        a heavy tail.
        """
        probes = [_ProbeRun(self.context, seed, 100 * self.max_paths) for seed in range(_PROBES)]
        return sum(execute(probe, call)[0] is MISSING for probe in probes) > len(probes) / 2

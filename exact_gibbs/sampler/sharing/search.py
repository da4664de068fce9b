"""The paths from many states at once, and the rows that they add up to.

A run starts from one state, and stands for a set of them. When it first touches a cell, the states
with another value there are left to a fork, just as the other options of a draw are. So each path
of each state belongs to exactly one shared path.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, product
from typing import Any, NamedTuple, cast

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.kernels.code import GridError
from exact_gibbs.sampler.audit.replays import CrashInFloats, Replayer
from exact_gibbs.sampler.enumeration.choice_tree import (
    ChoiceTree,
    Path,
    SearchRun,
    WorthMerging,
    scattered,
)
from exact_gibbs.sampler.enumeration.findings import RunPlan
from exact_gibbs.sampler.run import (
    UNREPEATABLE,
    CannotFollow,
    Pick,
    RunContext,
    current,
    give_up,
)
from exact_gibbs.sampler.sharing.watching import WatchingCaller, watching
from exact_gibbs.targets.space import State, States

_FEWEST_STATES = 100
"""From fewer, the sample that is audited would hold most of the paths anyway."""
_MOST_PATHS_PER_STATE = 1000  # a larger tree may be hopeless, which a search from one state sees
_TRIAL_PATHS, _FEWEST_STARTS = 64, 4
"""After so many paths, each must have stood for so many states on average. A run on the stand-in
costs about twice as much as a plain one."""
_AUDITED_PATHS, _FEWEST_AUDITS = 1000, 4
"""The size of the sample for the audit, unless each shared path then has fewer starts in it."""


class _Shared(NamedTuple):
    """One way through the step, for all the states that take it."""

    path: Path
    """With the outcome from one of them."""
    starts: Array
    """Their places in the list of states."""
    touched: frozenset[int]
    """The variables that it reads or writes, on which they all agree."""
    shift: int
    """What it adds to the code of each."""
    grid_error: float


class _Starts(NamedTuple):
    """The places of the states that a run stands for, and the variables on which all agree."""

    places: Array
    touched: frozenset[int]


class _SharingRun(SearchRun):
    """Runs from the first of its starts."""

    origin: _Starts

    def __init__(
        self, tree: ChoiceTree, states: States, picks: tuple[Pick, ...], mass: Scalar, origin: Any
    ) -> None:
        SearchRun.__init__(self, tree, picks, mass, origin)
        self.states = states

    def touch(self, variable: int) -> None:
        """Go on for those starts only that agree with the first on this variable."""
        places, touched = self.origin
        if variable in touched:
            return
        if self.depth < len(self.picks):  # an earlier run came this way, and did not touch it
            give_up(UNREPEATABLE)
        ranks = self.states.take(places).column(variable)
        if not (agrees := ranks == ranks[0]).all():
            self.tree.forks.append((self.picks, self.mass, _Starts(places[~agrees], touched)))
        self.origin = _Starts(places[agrees], touched | {variable})


class SharedPaths:
    """All the paths from some states. Each ends in a state."""

    def __init__(self, states: Sequence[State], codes: Array, shared: list[_Shared]) -> None:
        self.states, self._codes, self._shared = states, codes, shared

    def laws(self) -> list[dict[Hashable, Scalar]]:
        """For each state, the law of the next state's code."""
        laws: list[dict[Hashable, Scalar]] = [{} for _ in self.states]
        for path, starts, _, shift, _ in self._shared:
            mass = path.mass
            for start, end in zip(starts.tolist(), (self._codes[starts] + shift).tolist()):
                law = laws[start]
                law[end] = law[end] + mass if end in law else mass
        return laws

    def thresholds(self) -> int:
        """The most rounded numbers on any one path."""
        return max(1, *(each.path.thresholds for each in self._shared))

    def grid_error(self) -> GridError:
        """As `ChoiceTree.grid_error`, for all the rows. No move is worse than its worst path."""
        relative, absolute = 0.0, np.zeros(len(self.states))
        for path, starts, _, shift, error in self._shared:
            if shift and error and isinstance(path.mass, fmpq):
                relative = max(relative, error)
                absolute[starts] += 2 * float(path.mass) * error
        return GridError(relative, float(absolute.max()))

    def sample(self) -> Iterator[tuple[State, Path]]:
        """Each shared path from several of its starts: one at random from each stretch of them."""
        count = max(_AUDITED_PATHS // len(self._shared), _FEWEST_AUDITS)
        for number, (path, starts, _, shift, _) in enumerate(self._shared):
            ends = np.linspace(0, len(starts), min(count, len(starts)) + 1).astype(int).tolist()
            drawn = [low + scattered(number, low) % (high - low) for low, high in pairwise(ends)]
            for start in starts[drawn].tolist():
                yield self.states[start], path._replace(outcome=int(self._codes[start]) + shift)


def shared_paths(
    plan: RunPlan, context: RunContext, states: Sequence[State], after_run: Callable[[], None]
) -> SharedPaths | None:
    """None if the paths cannot be shared, if that saves little, or if any gives no state.

    They are then to be followed from each state in turn, which says what is wrong with them.
    """
    if len(states) < _FEWEST_STATES or plan.has_buffers:
        return None
    caller = watching(plan.caller, lambda variable: cast(_SharingRun, current()).touch(variable))
    if caller is None:
        return None
    listed = caller.space.listed([*map(caller.space.code, states)])
    plan = replace(plan, caller=caller)
    with suppress(CannotFollow, WorthMerging, CrashInFloats):
        shared = _search(plan, context, listed, after_run)
        if shared and (plan.is_audited or _floats_touch_no_more(plan, context, listed, shared)):
            return SharedPaths(states, listed.codes, shared)
    return None


def _search(
    plan: RunPlan, context: RunContext, states: States, after_run: Callable[[], None]
) -> list[_Shared] | None:
    """The plan's caller reports each cell to the run."""
    call, shared = Replayer(plan, context).call, list[_Shared]()
    most_paths = min(plan.max_paths, _MOST_PATHS_PER_STATE)
    tree = ChoiceTree(context, most_paths, may_merge=plan.merges is None)
    paths_from, total = np.zeros(len(states), int), 0
    tree.forks.append(((), ONE, _Starts(np.arange(len(states)), frozenset())))
    while tree.forks:
        run = _SharingRun(tree, states, *tree.forks.pop())
        first = run.origin.places[0]
        tree.paths = int(paths_from[first])  # its limits are those of the tree of one state
        try:
            outcome, _ = tree.follow(run, call(states[first]))
        finally:
            after_run()
        if not isinstance(outcome, int):
            return None
        path = Path(run.picks, run.intervals, run.mass, outcome, None)
        shift = outcome - int(states.codes[first])
        shared.append(_Shared(path, *run.origin, shift, run.grid_error))
        paths_from[run.origin.places] += 1
        total += len(run.origin.places)
        if len(shared) > _TRIAL_PATHS and total < _FEWEST_STARTS * len(shared):
            return None
    return shared if paths_from.max() <= most_paths else None


def _floats_touch_no_more(
    plan: RunPlan, context: RunContext, states: States, shared: list[_Shared]
) -> bool:
    """Whether real floats, at both ends of their intervals, take each path from all its starts.

    They do if they take it from one, and touch no further cell. Raises if they leave it.
    """
    touched: set[int] = set()
    caller = replace(cast(WatchingCaller, plan.caller), touch=touched.add)
    replayer = Replayer(replace(plan, caller=caller, is_audited=True), context)
    replayer.choose_point()
    for each, end in product(shared, (0, 1)):
        touched.clear()
        cases = [(states[each.starts[0]], each.path)]
        replayer.replay(cases, replayer.float_runs(cases, end))
        if not touched <= each.touched:
            return False
    return True

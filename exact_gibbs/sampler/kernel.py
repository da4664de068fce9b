"""The exact kernel of a Python function."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.scalars.conversion import Scalar, exact
from exact_gibbs.algebra.scalars.vectors import Table
from exact_gibbs.errors import KernelError, UndecidedError
from exact_gibbs.kernels.code import Code, GridError
from exact_gibbs.kernels.explicit import Unknown, explicit, read_cost
from exact_gibbs.kernels.kernel import Fixing, Kernel, require_target
from exact_gibbs.sampler.audit.hidden_state import FrozenObjects
from exact_gibbs.sampler.audit.object_graph import ObjectGraph, UserCode
from exact_gibbs.sampler.audit.rounding_errors import measure_row, table_rounding
from exact_gibbs.sampler.calling.caller import GENERATOR_NAMES, Caller
from exact_gibbs.sampler.enumeration.closure import Enumeration, enumerate_rows
from exact_gibbs.sampler.enumeration.findings import Failure, Findings, RunPlan
from exact_gibbs.sampler.enumeration.readings import Readings, enumerate_readings, readings_of
from exact_gibbs.sampler.enumeration.rows import RowFinder
from exact_gibbs.sampler.providers import DEFAULT_GENERATOR, PROVIDER_OF
from exact_gibbs.sampler.run import Habit
from exact_gibbs.targets.space import State
from exact_gibbs.targets.target import Target

PATHS_PER_STATE = 100_000
PATHS = 20_000_000
"""By default each state gets its share of these, and at most `PATHS_PER_STATE`."""

_ASSUMED = "This assumes that the step depends only on its state and the intercepted draws."
_IDEAL_UNIFORMS = (
    '"Proved" is about the ideal algorithm, whose uniforms are real numbers in (0, 1). '
    '"Correct" and the bias are about a real generator, whose uniforms are k/2^53 or k/2^24.'
)
_IDEAL_ARITHMETIC = (
    '"Proved" is about the ideal algorithm: its uniforms are real numbers in (0, 1), and its '
    "arithmetic on parameters is exact and never overflows."
)


def from_sampler(
    step: Callable[..., Any],
    target: Target,
    *,
    like: Any = None,
    parameters: Iterable[Any] = (),
    encode: Callable[[Any], Any] | None = None,
    decode: Callable[[Any], Any] | None = None,
    cost: Any = None,
    assume: Any = (),
    generator: type | None = None,
    max_paths: int | None = None,
    jobs: int = 1,
) -> Kernel:
    """The exact kernel of `step`, found by running it on every path of its random choices.

    `step(state)` or `step(state, rng)` returns the new state, or None after changing it in place.
    `like` is one real state of your program: the step gets that container, dtype and shape.
    Without it the step runs on a list, an integer array and a float array, and those on which it
    does not raise must agree. `generator` is the class of `rng`, and is treated in the same way.

    `encode` turns a state into what the step takes, and `decode` turns what it gives into a state.
    Each name in `parameters` is passed as a keyword argument, an exact symbolic number; `assume`
    restricts it. `max_paths` is the budget for each state, and `jobs` the number of joblib workers.

    A step that cannot be followed gives a kernel whose verdicts are undecided, and say why.

    >>> def step(x, rng, beta):
    ...     if rng.random() < np.exp(-2 * beta * x[0]):
    ...         x[0] = -x[0]
    >>> spin = Target({"x": [1, -1]}, "exp(beta*x)", assume="beta > 0")
    >>> from_sampler(step, spin, like=[1], parameters=["beta"]).probability(1, -1)
    exp(-2*beta)
    """
    target = require_target(target)
    given = [parameters] if isinstance(parameters, str | sp.Symbol) else list(parameters)
    domain = target.domain.assuming(assume)
    values = {}
    for item in given:
        if (name := str(item)) in target.space.positions or not name.isidentifier():
            raise KernelError(f"{name!r} cannot be a parameter; give the name of an argument")
        symbol = item if isinstance(item, sp.Symbol) else domain.symbols.get(name, sp.Symbol(name))
        values[name] = exact(symbol)
    if not isinstance(jobs, int | np.integer) or jobs == 0:
        raise KernelError(f"jobs must be a number of workers, or -1 for all cores, not {jobs!r}")
    if max_paths is None:
        max_paths = max(min(PATHS_PER_STATE, PATHS // len(target.support)), 64)
    elif not isinstance(max_paths, int | np.integer) or max_paths < 1:
        raise KernelError(f"max_paths must be a whole number, at least 1, not {max_paths!r}")
    readings = readings_of(
        step, target, list(values), like=like, encode=encode, decode=decode, generator=generator
    )
    domain = domain.knowing(values.values())
    integers = frozenset(name for name in values if domain.symbols[name].is_integer)
    plan = RunPlan(readings.caller, values, domain, int(max_paths), integers=integers)
    return _Request(readings, plan, target, read_cost(cost), int(jobs)).kernel()


@dataclass(frozen=True)
class _Request:
    """The checked arguments of `from_sampler`."""

    readings: Readings
    plan: RunPlan
    target: Target
    cost: Scalar | None
    workers: int
    frozen: FrozenObjects | None = None
    """What the step reached at its first run. After that, a crash is a finding and no error."""

    def kernel(self) -> Kernel:
        enumeration, readings = enumerate_readings(
            self.readings, self.plan, self.target, self.workers
        )
        failure = enumeration.failure
        if failure and enumeration.crashed and not self.frozen:
            is_misuse = isinstance(failure.error, TypeError | AttributeError)
            advice = _guesses(self.plan.caller) if is_misuse else []
            if is_misuse and len(self.readings.state_types) > 1:
                advice.append("If the state is no list or flat array, pass a real one as `like`.")
            raise KernelError(" ".join([failure.reason, *advice])) from failure.error
        plan = replace(
            enumeration.plan, was_checked_in_floats=self.plan.was_checked_in_floats or not failure
        )
        frozen = self.frozen or FrozenObjects(UserCode.of(plan.caller.step), plan.caller.roots)
        return replace(self, readings=readings, plan=plan, frozen=frozen).kernel_of(enumeration)

    def as_first_run(self) -> AbstractContextManager[None]:
        assert self.frozen is not None
        return self.frozen.restored()

    def kernel_of(self, enumeration: Enumeration) -> Kernel:
        plan, findings, sources = enumeration
        name = getattr(getattr(plan.caller.step, "func", plan.caller.step), "__name__", "<step>")
        shared: dict[str, Any] = {
            "domain": plan.domain,
            "name": name.replace("<lambda>", "step").strip("<>"),
            "rebuild": self.rebuild,
        }
        if failure := findings.failure:
            is_wrong = failure.kind == "outside" or (failure.kind == "crash" and plan.is_on_grid)
            return _NotFound(
                base=self.target,
                **shared,
                work=self.cost,
                notes=(_holds_for(self.readings, findings.habits),) if is_wrong else (),
                reason=failure.reason,
                wrong=is_wrong,
                witness=(failure.state, failure.returned),
            )
        rows = [sorted(findings.rows[state].items()) for state in sources.tuples()]
        return explicit(
            self.target,
            sources,
            np.repeat(np.arange(len(rows)), [len(row) for row in rows]),
            self.target.space.listed([end for row in rows for end, _ in row]).codes,
            Table.of(value for row in rows for _, value in row),
            **shared,
            rounding=findings.rounding,
            notes=[*self._notes(findings.habits), *findings.notes],
            cost=self.cost,
            code=_Step(self, enumeration),
            critical=list(findings.critical.values()),
            truncated=bool(findings.missing),
        )

    def rebuild(self, fixing: Fixing) -> Kernel:
        """The kernel at values of its parameters, by running the step again."""
        values = {name: fixing.scalar(value) for name, value in self.plan.values.items()}
        domain = fixing.domain(self.plan.domain)
        plan = replace(self.plan, values=values, domain=domain, is_audited=False)
        cost = None if self.cost is None else fixing.scalar(self.cost)
        target = fixing.target(self.target)
        with self.as_first_run():
            return replace(self, plan=plan, target=target, cost=cost).kernel()

    def _notes(self, habits: set[Habit]) -> list[str]:
        plan = self.plan
        notes = [_holds_for(self.readings, habits), _ASSUMED]
        if plan.values:
            notes.append(_IDEAL_ARITHMETIC)
        elif Habit.USES_UNIFORMS in habits:
            notes.append(_IDEAL_UNIFORMS)
        notes += _guesses(plan.caller)
        if unused := [name for name in self.target.domain.symbols if name not in plan.values]:
            notes.append(
                f"The step was not given {', '.join(unused)}, and is held to every value of the "
                "target's: pass `parameters`, or fix the target with `subs` (`--set` in a shell)."
            )
        return notes


def _holds_for(readings: Readings, habits: set[Habit]) -> str:
    """The types of the state, and the class of the generator where the other class would raise."""
    *others, last = (state_type.name for state_type in readings.state_types)
    types = f"{', '.join(others)} or {last}" if others else last
    state = "the state that `encode` makes of" if readings.caller.encode else "a state that is"
    generator = ""
    if len(readings.generators) == 1:
        provider = PROVIDER_OF[readings.generators[0]]
        if Habit.DRAWS_FROM_RNG in habits or DEFAULT_GENERATOR not in provider.stand_ins:
            generator = f", with {provider.library}'s generator"
    return f"This holds for {state} {types}{generator}."


def _guesses(caller: Caller) -> list[str]:
    """What the step was given for want of a sign, though it may expect something else."""
    if not caller.keyword or caller.keyword in GENERATOR_NAMES:
        return []
    return [
        f"The argument `{caller.keyword}` was given the random generator; if it is something "
        "else, fix it with functools.partial or list it in `parameters`."
    ]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _NotFound(Unknown):
    """What went wrong for some values of the parameters may not go wrong for others."""

    rebuild: Callable[[Fixing], Kernel]

    def _at(self, fixing: Fixing) -> Kernel:
        return self.rebuild(fixing)


@dataclass(frozen=True)
class _Step:
    """The `Code` behind a kernel that was found."""

    request: _Request
    enumeration: Enumeration
    _errors: dict[State, Mapping[int, fmpq]] = field(default_factory=dict)

    @property
    def grid_error(self) -> GridError:
        plan, findings, _ = self.enumeration
        # Exact parameters become floats in a real run, whose effect only that run can show.
        return GridError(inf, inf) if plan.values else findings.grid_error

    @property
    def float_rounding(self) -> fmpq:
        findings = self.enumeration.findings
        return findings.rounding - findings.missing

    @cached_property
    def table_rounding(self) -> fmpq:
        caller = self.enumeration.plan.caller
        return table_rounding(ObjectGraph(UserCode.of(caller.step), caller.roots))

    def choices(self, start: State, end: State) -> Sequence[str]:
        plan = self.enumeration.plan
        space = plan.caller.space
        with (
            suppress(UndecidedError),
            self.request.as_first_run(),
            RowFinder(replace(plan, is_audited=True)) as finder,
        ):
            return finder.stories(space.state(space.code(start)), space.code(end))
        return ()

    def disturbs(self, other: Code) -> str | None:
        if not isinstance(other, _Step) or not (self.request.frozen and other.request.frozen):
            return None
        if self.request.frozen.places.isdisjoint(other.request.frozen.places):
            return None
        mine, theirs = self.enumeration.findings, other.enumeration.findings
        return min((mine.written - theirs.written) & theirs.named, default=None)

    def rounding_errors(self, start: State) -> Mapping[int, fmpq]:
        if start not in self._errors:
            plan, findings, _ = self.enumeration
            with self.request.as_first_run():
                is_known = start in findings.rows
                self._errors[start] = measure_row(plan.in_floats(), start) if is_known else {}
        return self._errors[start]

    def on_grid(self) -> Kernel:
        return self._on_grid

    @cached_property
    def _on_grid(self) -> Kernel:
        request = self.request
        plan = replace(self.enumeration.plan.in_floats(), is_on_grid=True)
        try:
            with request.as_first_run():
                enumeration = enumerate_rows(plan, request.target, request.workers)
        except UndecidedError as error:
            failure = Failure("undecided", request.target.states[0], f"{error}.")
            enumeration = self.enumeration._replace(findings=Findings(failure=failure))
        return replace(request, plan=plan).kernel_of(enumeration)

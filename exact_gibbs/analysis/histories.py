"""A chain seen after every single update: a sweep is then the chain P_1, …, P_m, P_1, …

Exact laws grow longer with every update. They are followed while they are short fractions, and
otherwise the laws are followed in balls, where every update takes the same work.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import ctx

from exact_gibbs.algebra.assumptions.extremes import as_sympy, half_norm
from exact_gibbs.algebra.linalg.numerical import ball_copy, enclosed_vector
from exact_gibbs.algebra.linalg.operators import Operator, is_rational
from exact_gibbs.algebra.quantity import CHEAP_WORK, Quantity
from exact_gibbs.algebra.scalars.conversion import names_of
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.rational_functions import Ratio
from exact_gibbs.algebra.scalars.vectors import Vector, sum_by
from exact_gibbs.analysis.memo import remembered
from exact_gibbs.analysis.phases import stages
from exact_gibbs.analysis.questions import read_start, read_steps
from exact_gibbs.budget import Meter
from exact_gibbs.errors import KernelError, TooLargeError, suggestion
from exact_gibbs.kernels.kernel import Kernel, require_kernel
from exact_gibbs.markov.powers import step_bits, step_cost
from exact_gibbs.targets.observables import observe
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

CLOCKS = ("step", "update")
_SHORT_BITS = 2048  # up to this length, a step in integers is as quick as one in balls
_PRODUCT_WORK = 400  # of a product and a sum, in such integers or in balls
_PASSES = 4  # over a law, to find its distance and a mean
_KEPT_ENTRIES = 2**19  # of the laws that one walk remembers; about 50 MB


class Moment(NamedTuple):
    """A point on a curve: the phases done, and the time that they took."""

    phases: int
    time: Any
    ends_step: bool


class _Laws:
    """The laws after each phase, in one kind of number. Each is computed when first asked for."""

    def __init__(self, operators: Sequence[Operator], first: Vector) -> None:
        self._operators, self._by_phase = operators, {0: first}
        self._latest = 0, first

    def after(self, phases: int) -> Vector:
        """The first laws are all remembered, and of the later ones the last that was asked for."""
        kept = min(phases, len(self._by_phase) - 1)
        done, law = (
            self._latest if kept < self._latest[0] <= phases else (kept, self._by_phase[kept])
        )
        while done < phases:
            law = self._operators[done % len(self._operators)].push(law)
            done += 1
            if done == len(self._by_phase) and done * len(law) <= _KEPT_ENTRIES:
                self._by_phase[done] = law
        self._latest = done, law
        return law


class History:
    """The laws from one start, over `states`, and what is read from them. It has no parameters."""

    def __init__(self, kernel: Kernel, start: Any) -> None:
        self._chain, self._initial = read_start(kernel, start)
        self.kernel, self.states = kernel, self._chain.states
        self._stages = stages(kernel, self.states, "update")
        for stage in self._stages:  # within a sweep, the chain may pass through other states
            self.states = self.states.plus(stage.states.codes)
        self._operators = [stage.operator for stage in self._stages]
        # By working precision, with None for exact numbers.
        self._laws: dict[int | None, _Laws] = {None: _Laws(self._operators, self._initial)}
        self._goals: dict[int | None, Vector] = {}
        self._distances: dict[int, sp.Expr] = {}

    def law(self, phases: int | None, in_balls: bool = False) -> Vector:
        """The law after so many phases; for None the target, or a bare matrix's stationary law.

        A law is stored on the states that its last phase leads to. The last stage leads back to the
        chain's states, so index −1 is right for the start too.
        """
        bits = int(ctx.prec) if in_balls else None
        if phases is None:
            if bits not in self._goals:
                goal = _enclosed(self._chain.enclosed().law) if in_balls else self._chain.law
                self._goals[bits] = self._padded(goal, self._chain.states)
            return self._goals[bits]
        if bits not in self._laws:
            copies = {operator: ball_copy(operator) for operator in dict.fromkeys(self._operators)}
            self._laws[bits] = _Laws([copies[o] for o in self._operators], _enclosed(self._initial))
        states = self._stages[(phases - 1) % len(self._stages)].states
        return self._padded(self._laws[bits].after(phases), states)

    def _padded(self, law: Vector, states: States) -> Vector:
        """A law on some of the states, as one on all of them."""
        if states is self.states:
            return law
        numerators = np.zeros(len(self.states), dtype=object)
        numerators[self.states.find(states.codes)] = law.numerators
        return Vector(numerators, law.denominator)

    def work(self, phases: int) -> int:
        """An estimate of the operations that it takes to follow so many phases, and read them."""
        a_step = sum(step_cost(operator, 1, _PRODUCT_WORK) for operator in self._operators)
        reading = _PASSES * _PRODUCT_WORK * len(self.states)
        return phases * (a_step // len(self._operators) + reading)

    @cached_property
    def _short_phases(self) -> int:
        """The last phase after which the law is in short fractions; −1 if not even the start is."""
        if not (_is_rational(self._initial) and all(map(is_rational, self._operators))):
            return -1
        return _SHORT_BITS * len(self._operators) // sum(map(step_bits, self._operators))

    @cached_property
    def _is_goal_short(self) -> bool:
        with suppress(TooLargeError), Meter(CHEAP_WORK):
            return self._chain.is_rational and _is_rational(self.law(None))
        return False

    def _is_short(self, phases: int | None) -> bool:
        return self._is_goal_short if phases is None else phases <= self._short_phases

    def read(self, phases: int | None, function: Callable[[Vector], list[Any]]) -> list[sp.Expr]:
        """Some numbers that a function finds from `law(phases)`, which is exact or in balls."""
        quantity = Quantity(
            "a law",
            lambda: dict(enumerate(map(as_sympy, function(self.law(phases))))),
            lambda: dict(enumerate(function(self.law(phases, True)))),
            self._is_short(phases),
        )
        return list(quantity.value().values())

    def distance(self, phases: int) -> sp.Expr:
        """The total variation from the target after so many phases."""

        def measure(in_balls: bool) -> Any:
            difference = self.law(phases, in_balls) - self.law(None, in_balls)
            return half_norm(difference, self.kernel.domain)

        if phases not in self._distances:
            self._distances[phases] = Quantity(
                "a distance",
                lambda: as_sympy(measure(False)),
                lambda: measure(True),
                self._is_short(phases) and self._is_goal_short,
            ).value()
        return self._distances[phases]

    def means(self, observable: Any, phases: Sequence[int]) -> list[sp.Expr]:
        """The expectation of an observable after each of these numbers of phases."""
        function = observe(observable, self.states, self.kernel.domain)
        if names := names_of([*function.numerators, function.denominator]):
            raise KernelError(f"a figure needs a value for {names[0]} in the observable")
        balls_at = cache(lambda _bits: _enclosed(function))

        def mean(done: int) -> Quantity:
            return Quantity(
                "a mean",
                lambda: as_sympy(self.law(done).dot(function)),
                lambda: self.law(done, True).dot(balls_at(ctx.prec)),
                self._is_short(done),
            )

        return [mean(done).value() for done in phases]

    def moments(self, per: str, length: int) -> list[Moment]:
        """The ends of `length` steps, or of every phase within the cost of `length` updates."""
        period, length = len(self._stages), read_steps(length)
        if per not in CLOCKS:
            raise KernelError(f"time cannot be counted per {per!r}; {suggestion(per, CLOCKS)}")
        if per == "step":
            return [Moment(k * period, k, True) for k in range(length + 1)]
        # A cost of 0 would never reach `length`, and a formula cannot be compared with it.
        if not self.kernel.work or not self.kernel.cost.is_Rational:  # type: ignore[union-attr]
            raise KernelError(
                f"{self.kernel.name} has no fixed cost in updates; state one, or count per step"
            )
        moments: list[Moment] = []
        time, phases = ZERO, self.kernel.phases
        while time <= length:
            done = len(moments)
            moments.append(Moment(done, time, done % len(phases) == 0))
            time += phases[done % len(phases)].work
        return moments


def _enclosed(vector: Vector) -> Vector:
    return Vector(enclosed_vector(vector))


def _is_rational(law: Vector) -> bool:
    return Ratio not in map(type, [law.denominator, *law.numerators])


def history(kernel: Kernel, start: Any) -> History:
    """The laws of a chain after each phase, from a state or a `Target`.

    >>> import exact_gibbs as eg
    >>> history(eg.systematic_scan(eg.models.two_spins("1/2")), (1, 1)).law(1).exprs()
    [3/4, 0, 1/4, 0]
    """
    space = require_kernel(kernel).space
    key = ("history", start if isinstance(start, Target | None) else space.code(start))
    return remembered(kernel, key, lambda: History(kernel, start))


def marginal(law: Vector, states: States, variable: int) -> Vector:
    """The probability of each value of one variable."""
    sums = sum_by(states.column(variable), law.numerators, states.space.sizes[variable])
    return Vector(sums, law.denominator)

"""A chain seen after every single update: a sweep is then the chain P_1, …, P_m, P_1, …"""

from collections.abc import Iterator
from functools import cached_property
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.assumptions.extremes import Value, half_norm
from exact_gibbs.algebra.scalars.conversion import Scalar
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.rational_functions import Ratio
from exact_gibbs.algebra.scalars.vectors import Vector, sum_by
from exact_gibbs.analysis.laws import read_start, read_steps
from exact_gibbs.analysis.phases import stages
from exact_gibbs.errors import KernelError, suggestion
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.reference import reference, require_kernel
from exact_gibbs.targets.observables import observe
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

CLOCKS = ("step", "update")


class Moment(NamedTuple):
    """A point on a curve: the phases done, and the time that they took."""

    phases: int
    time: Any
    ends_step: bool


class History:
    """The exact laws from one start, over `states`. Each is computed when first asked for."""

    def __init__(self, kernel: Kernel, start: Any) -> None:
        chain, first = read_start(kernel, start)
        self.kernel, self.states = kernel, chain.states
        self._steps = stages(kernel, chain.states, "update")
        for step in self._steps:  # within a sweep, the chain may pass through other states
            self.states = self.states.plus(step.states.codes)
        self._laws = [first]
        self._distances: dict[int, Value] = {}

    def law(self, phases: int) -> Vector:
        """The law after so many phases."""
        period = len(self._steps)
        while len(self._laws) <= phases:
            operator = self._steps[(len(self._laws) - 1) % period].operator
            self._laws.append(operator.push(self._laws[-1]))
        own, states = self._laws[phases], self._steps[(phases - 1) % period].states
        if states is self.states:
            return own
        numerators = np.zeros(len(self.states), dtype=object)
        numerators[self.states.find(states.codes)] = own.numerators
        return Vector(numerators, own.denominator)

    def work(self, phases: int) -> int:
        """Rough nanoseconds to take the law one phase on, from the length of its numbers."""
        numerators = self.law(phases).numerators
        sample = numerators[np.flatnonzero(numerators)]
        entry = max(_entry_cost(value, phases) for value in sample[:: 1 + len(sample) // 8])
        phase = self.kernel.phases[phases % len(self._steps)] if self.kernel.phases else self.kernel
        return len(numerators) * (2 + len(phase.leaves)) * entry

    @cached_property
    def goal(self) -> Vector:
        """The target; for a bare matrix, its stationary law."""
        return reference(self.kernel).law_on(self.states)

    def distance(self, phases: int) -> Value:
        """The total variation from `goal` after so many phases."""
        if phases not in self._distances:
            self._distances[phases] = half_norm(self.law(phases) - self.goal, self.kernel.domain)
        return self._distances[phases]

    def means(self, observable: Any, moments: list[Moment]) -> list[Scalar]:
        """The expectation of an observable at each moment."""
        function = observe(observable, self.states, self.kernel.domain)
        return [self.law(moment.phases).dot(function) for moment in moments]

    def moments(self, per: str, length: int) -> list[Moment]:
        """The ends of `length` steps, or of every phase within the cost of `length` updates."""
        period, length = len(self._steps), read_steps(length)
        if per not in CLOCKS:
            raise KernelError(f"time cannot be counted per {per!r}; {suggestion(per, CLOCKS)}")
        if per == "step":
            return [Moment(k * period, k, True) for k in range(length + 1)]
        if not self.kernel.work or not self.kernel.cost.is_Rational:  # type: ignore[union-attr]
            raise KernelError(
                f"{self.kernel.name} has no fixed cost in updates; state one, or count per step"
            )
        return list(takewhile(lambda moment: moment.time <= length, self._updates()))

    def _updates(self) -> Iterator[Moment]:
        time, phases = ZERO, self.kernel.phases
        for k in count():
            yield Moment(k, time, k % len(phases) == 0)
            time += phases[k % len(phases)].work


def _entry_cost(value: Any, phases: int) -> int:
    if isinstance(value, Ratio):
        return 10_000 + 1000 * len(value.numerator) * len(value.denominator).bit_length()
    if isinstance(value, fmpq):  # no common denominator, so each sum needs a gcd
        return 1000 + 20 * int(value.height_bits())
    bits = int(value.bit_length())
    return 150 + bits * (128 + bits // (phases + 1)) // 600


def history(kernel: Kernel, start: Any) -> History:
    """The laws of a chain after each phase, from a state or a `Target`.

    >>> import exact_gibbs as eg
    >>> history(eg.systematic_scan(eg.models.two_spins("1/2")), (1, 1)).law(1).exprs()
    [3/4, 0, 1/4, 0]
    """
    space = require_kernel(kernel).space
    mark = ("history", start if start is None or isinstance(start, Target) else space.code(start))
    if mark not in kernel.memo:
        kernel.memo[mark] = History(kernel, start)
    found: History = kernel.memo[mark]
    return found


def marginal(law: Vector, states: States, variable: int) -> Vector:
    """The probability of each value of one variable."""
    sums = sum_by(states.column(variable), law.numerators, states.space.sizes[variable])
    return Vector(sums, law.denominator)

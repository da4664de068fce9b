"""A chain seen after every single update: a sweep is then the chain P_1, …, P_m, P_1, …"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.assumptions.extremes import Value, half_norm
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar
from exact_gibbs.algebra.scalars.vectors import Vector, sum_by
from exact_gibbs.analysis.memo import remembered
from exact_gibbs.analysis.phases import stages
from exact_gibbs.analysis.questions import read_start, read_steps
from exact_gibbs.errors import KernelError, suggestion
from exact_gibbs.kernels.kernel import Kernel, require_kernel
from exact_gibbs.targets.observables import observe
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

CLOCKS = ("step", "update")
_SAMPLED = 8  # entries of a law that are measured; they are all of about one length


class Moment(NamedTuple):
    """A point on a curve: the phases done, and the time that they took."""

    phases: int
    time: Any
    ends_step: bool


class History:
    """The exact laws from one start, over `states`. Each is computed when first asked for."""

    def __init__(self, kernel: Kernel, start: Any) -> None:
        self._chain, initial = read_start(kernel, start)
        self.kernel, self.states = kernel, self._chain.states
        self._stages = stages(kernel, self.states, "update")
        for stage in self._stages:  # within a sweep, the chain may pass through other states
            self.states = self.states.plus(stage.states.codes)
        self._laws = [initial]
        self._distances: dict[int, Value] = {}

    def law(self, phases: int) -> Vector:
        """The law after so many phases. It is stored on the states that its last phase leads to.

        The last stage leads back to the chain's states, so index −1 is right for the start too.
        """
        period = len(self._stages)
        while len(self._laws) <= phases:
            operator = self._stages[(len(self._laws) - 1) % period].operator
            self._laws.append(operator.push(self._laws[-1]))
        return self._padded(self._laws[phases], self._stages[(phases - 1) % period].states)

    def _padded(self, law: Vector, states: States) -> Vector:
        """A law on some of the states, as one on all of them."""
        if states is self.states:
            return law
        numerators = np.zeros(len(self.states), dtype=object)
        numerators[self.states.find(states.codes)] = law.numerators
        return Vector(numerators, law.denominator)

    def work(self, phases: int) -> int:
        """The operations needed to take the law one phase on, from the length of its numbers.

        It is an estimate: a pass over the law for each update of the phase, and two more passes.
        """
        numerators = self.law(phases).numerators
        nonzero = numerators[np.flatnonzero(numerators)]
        entry = max(
            _entry_work(value, phases) for value in nonzero[:: 1 + len(nonzero) // _SAMPLED]
        )
        phase = (
            self.kernel.phases[phases % len(self._stages)] if self.kernel.phases else self.kernel
        )
        return len(numerators) * (2 + len(phase.leaves)) * entry

    @cached_property
    def goal(self) -> Vector:
        """The target; for a bare matrix, its stationary law."""
        return self._padded(self._chain.law, self._chain.states)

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


def _entry_work(value: Any, phases: int) -> int:
    """The operations of one product and sum with an entry of a law. The constants fit timings."""
    if isinstance(value, Ratio):
        return 10_000 + 1000 * len(value.numerator) * len(value.denominator).bit_length()
    if isinstance(value, fmpq):  # no common denominator, so each sum needs a gcd
        return 1000 + 20 * int(value.height_bits())
    bits = int(value.bit_length())
    factor_bits = bits // (phases + 1)  # each phase so far has added about this many
    return 150 + bits * (128 + factor_bits) // 600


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

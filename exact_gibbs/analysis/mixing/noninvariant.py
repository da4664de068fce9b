"""The mixing time of a kernel that does not keep its target.

Its distance d may dip and rise again. But the distance δ(t) between the laws at t and t + q never
rises, so d(t + kq) ≥ d(t) − k·δ(t), and those steps can be skipped.
"""

from functools import cache
from heapq import heappop, heappush
from typing import Any

import numpy as np

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.extremes import half_norm
from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.scalars.balls import enclose, sign
from exact_gibbs.algebra.scalars.conversion import Scalar, quotient
from exact_gibbs.algebra.scalars.vectors import Array, Vector, boxed
from exact_gibbs.algebra.sequences.eventual_sign import positive_from
from exact_gibbs.algebra.sequences.recurrences import orbit
from exact_gibbs.analysis.laws import advance
from exact_gibbs.analysis.mixing.threshold import Gauge, indicator
from exact_gibbs.errors import UndecidedError
from exact_gibbs.markov.absorption import common_period, settled
from exact_gibbs.markov.chain import Chain
from exact_gibbs.markov.powers import ExactWalk
from exact_gibbs.markov.stationary import restricted, stationary

_PATIENCE = 100  # jumps, after which another stride is tried


class _Fate:
    """The limit of the laws along the steps t ≡ phase, modulo a multiple of every period."""

    def __init__(self, gauge: Gauge, period: int, phase: int, law_on: Any) -> None:
        approach = gauge.approach
        self.gauge, self.period, self.phase = gauge, period, phase
        self.first = ExactWalk(approach.operator, approach.starts).at(phase)
        self.power, classes, chances = settled(approach.operator, period, self.first)
        self.limits = np.zeros(self.first.numerators.shape, dtype=object)
        for own, chance in zip(classes, chances):
            if chance.any():
                self.limits[own] = np.outer(law_on(self.power, tuple(own.tolist())), chance)
        seen = [half_norm(Vector(own) - approach.law, approach.domain) for own in self.limits.T]
        self.margins = [distance - gauge.level for distance in seen]
        self.sides = list(map(sign, self.margins))
        self._limits = cache(lambda walk: walk.convert(Vector(self.limits)))
        ends = (self._above_from(k) for k, side in enumerate(self.sides) if side == 0)
        self.end = None if 1 in self.sides else next((t for t in ends if t is not None), None)

    def stays_above(self, steps: int) -> bool:
        """Whether the distance is above the level at all these steps from here on."""
        if self.end is not None:
            return steps >= self.end
        for walk in self.gauge.walks(steps) if 1 in self.sides else ():
            left = walk.apart(walk.at(steps), self._limits(walk), steps)  # which never rises
            pairs = [
                (own, enclose(m)) for own, m, s in zip(left, self.margins, self.sides) if s > 0
            ]
            if any(own < margin for own, margin in pairs):
                return True
            if all(own > margin for own, margin in pairs):
                break
        return False

    def _above_from(self, k: int) -> int | None:
        """For a limit exactly at the level: from when one event keeps the distance above it."""
        approach, limit = self.gauge.approach, Vector(self.limits[:, k])
        sides = np.array([sign(gap) for gap in (limit - approach.law).scalars()])
        gap = Vector(self.first.numerators[:, k], self.first.denominator) - limit
        late = gap
        for _ in range(len(gap) if 0 in sides else 0):
            late = self.power.push(late)
        ahead = np.array([sign(value) > 0 for value in late.scalars()])
        for event in ((sides > 0) | (sides == 0) & ahead, sides > 0, sides >= 0):
            if (found := positive_from(orbit(gap, self.power, indicator(event)))) is not None:
                return self.phase + found * self.period
        return None


def _some_start_stays_above(approach: Chain[Any], level: Scalar) -> bool:
    """Whether a stationary law ν shows that the worst start never gets within the level.

    The laws from its states average to ν, so one is at least as far from π as ν is. None is farther
    only if all agree on the event where ν exceeds π, and on each state where ν equals π.
    """
    size = len(approach.law)
    for own, law in () if isinstance(approach.starts, Vector) else approach.closed_laws:
        numerators = np.zeros(size, dtype=object)
        numerators[own] = law.numerators
        gaps = Vector(numerators, law.denominator) - approach.law
        if (side := sign(half_norm(gaps, approach.domain) - level)) > 0:
            return True
        if side == 0:
            sides = np.array(list(map(sign, gaps.scalars())))
            marks = np.where(sides == 0, np.arange(size) + 2, sides > 0).astype(object)
            means = advance(approach.operator, Vector(marks), len(own), forward=False).numerators
            if (means[own] != means[own[:1]]).any():  # then they differ after any number of steps
                return True
    return False


def first_dip(gauge: Gauge) -> int | None:
    """The first step within the level, where the distance may also rise."""
    stride = period = 2 * common_period(gauge.approach.classes)  # 2 makes negative roots positive
    known: dict[tuple[int, ...], Array] = {}

    def law_on(power: Operator, states: tuple[int, ...]) -> Array:
        if states not in known:
            law = stationary(restricted(power, np.array(states)))
            known[states] = law.numerators * boxed(quotient(1, law.denominator))
        return known[states]

    fate = cache(lambda phase: _Fate(gauge, period, phase, law_on))
    hopeless = cache(lambda: _some_start_stays_above(gauge.approach, gauge.level))
    pending, review = list(range(min(stride, limits.MIXING_JUMPS + 1))), _PATIENCE * stride
    for count in range(limits.MIXING_JUMPS):
        if count == review:
            review, stride = 2 * review, gauge.stride(pending[0], period)
            alive = {steps % period for steps in pending}
            pending = [t for t in range(pending[0], pending[0] + stride) if t % period in alive]
        steps = heappop(pending)
        if not (jump := gauge.jump(steps, stride)) and gauge.within(steps):
            return steps
        stalled = jump > 16 * (steps // stride + 4) or count > _PATIENCE * period // 4
        if stalled and hopeless():
            return None
        if not (stalled and fate(steps % period).stays_above(steps)):
            heappush(pending, steps + stride * max(1, min(jump, steps // stride + 4)))
        elif not pending:
            return None
    raise UndecidedError(
        f"the kernel does not keep its target, and its distance is above ε for the first "
        f"{pending[0]:,} steps but may dip later; choose another epsilon"
    )

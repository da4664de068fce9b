"""Total variation against a level: in floats with a proved error, then in balls, then exactly."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from flint import arb, ctx

from exact_gibbs.algebra.assumptions.extremes import half_norm, largest
from exact_gibbs.algebra.scalars.balls import bounds, enclose, sign
from exact_gibbs.algebra.scalars.conversion import Scalar, exact, quotient
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import Array, Vector
from exact_gibbs.algebra.sequences.eventual_sign import term
from exact_gibbs.algebra.sequences.recurrences import orbit
from exact_gibbs.errors import TooLargeError
from exact_gibbs.markov.chain import Chain
from exact_gibbs.markov.powers import BallWalk, Enclosed, FloatWalk, columns

_EARLY = 32  # steps, up to which exact arithmetic is cheaper than balls
_LATE = 1000  # and past which recurrences are cheaper than exact laws
_STRIDES = 30


def mass_of(law: Vector, states: Array) -> Scalar:
    return quotient(law.numerators[states].sum(), law.denominator)


def indicator(mask: Array) -> Vector:
    return Vector(mask.astype(int).astype(object))


class Gauge:
    """Compares distances with the level."""

    def __init__(self, approach: Chain[Any], level: Scalar) -> None:
        self.approach, self.level = approach, level
        self.floats = FloatWalk(approach.operator, approach.starts)
        self._walk = cache(lambda bits: BallWalk(approach.operator, approach.starts, bits))
        self._goal = cache(lambda walk: walk.convert(columns(approach.law, len(approach))))
        near = bounds(level)[1]
        self._depth = max(0, near.q.bit_length() - near.p.bit_length())

    def walks(self, steps: int) -> Iterator[Enclosed]:
        """Ever finer walks that can go so far."""
        if self.floats.error(steps) < 1e-3:
            yield self.floats
        bits = 1 << (64 + self._depth + 2 * steps.bit_length()).bit_length()
        yield self._walk(bits)
        yield self._walk(8 * bits)

    def excess(self, walk: Enclosed, steps: int) -> list[arb]:
        """The distance from each start, less the level."""
        distances = walk.apart(walk.at(steps), self._goal(walk), steps)
        with ctx.workprec(walk.bits):
            return [distance - enclose(self.level) for distance in distances]

    def within(self, steps: int) -> bool:
        for walk in self.walks(steps):
            excess = self.excess(walk, steps)
            if any(ball > 0 for ball in excess):
                return False
            if not (unsure := [k for k, ball in enumerate(excess) if not ball <= 0]):
                return True
            if steps <= _EARLY:
                break
        approach = self.approach
        if steps > _LATE:
            with suppress(TooLargeError):
                return all(sign(self._far(walk, steps, k) - self.level) <= 0 for k in unsure)
        laws = approach.among(unsure).laws(steps)
        worst = largest(
            (half_norm(w - approach.law, approach.domain) for w in laws), approach.domain
        )
        return sign(exact(worst) - self.level) <= 0

    def _far(self, walk: Enclosed, steps: int, k: int) -> Scalar:
        """An exact distance from recurrences, which serves where it has stopped changing."""
        approach, pi = self.approach, self.approach.law
        (start,) = approach.among([k]).laws(0)
        laws, goal = walk.at(steps)[:, k], self._goal(walk)[:, 0]
        short = np.array([own < due for own, due in zip(laws, goal)])
        unsure = np.flatnonzero(~short & ~np.array([own >= due for own, due in zip(laws, goal)]))
        total = ZERO
        for mask in (short, *(np.arange(len(pi)) == place for place in unsure)):
            own = term(orbit(start, approach.operator, indicator(mask)), steps)
            if sign(lack := mass_of(pi, mask) - own) > 0:
                total += lack
        return total

    def jump(self, steps: int, stride: int) -> int:
        """How many strides from here, this one included, are sure to be above the level."""
        enough, best = 32 * (steps // stride + 4), 0
        for walk in self.walks(steps + stride):
            excess = self.excess(walk, steps)
            drifts = walk.apart(walk.at(steps), walk.at(steps + stride), steps + stride)
            sharp = False
            for over, drift in zip(excess, drifts):
                if over > 0:
                    reach = (over.lower() / drift.upper()).lower()
                    far = drift.is_zero() or reach > enough
                    if (count := enough if far else int(reach.ceil().unique_fmpz())) > best:
                        best = count
                        sharp = far or min(b.rel_accuracy_bits() for b in (over, drift)) > 2
            if sharp or not any(ball > 0 for ball in excess):
                break
        return best

    def stride(self, steps: int, period: int) -> int:
        """The multiple of the period that moves the laws least, as in a nearly periodic chain."""
        walk = next(self.walks(steps + _STRIDES * period))
        here = walk.at(steps)
        strides = range(period, _STRIDES * period + 1, period)
        drifts = [
            max(b.upper() for b in walk.apart(here, walk.at(steps + q), steps)) for q in strides
        ]
        return min(zip(strides, drifts), key=lambda pair: (pair[1] * pair[0] ** 2).mid())[0]

"""Uniform draws that take a value only as far as the step asks for one.

A uniform starts as the interval (0, 1). Comparing it with a threshold inside the interval is a
random choice between the two parts. A monotone function of a uniform passes the threshold back
through its inverse. Ties have probability 0, so `<` and `<=` are the same question.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.parser import exponential, power
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.sampler.proxies.grid import GridUniform
from exact_gibbs.sampler.proxies.standins import StandIn, plain
from exact_gibbs.sampler.proxies.symbolic import (
    Symbolic,
    at_value,
    holds_against_infinite,
    is_finite,
    transcendental,
)
from exact_gibbs.sampler.run import GRID, UNREPEATABLE, Run, current, give_up

Below: TypeAlias = Callable[[Scalar], bool]
"""Says whether a number is below a threshold, and splits its uniform if need be."""

_LARGEST_EXPONENT = 709  # exp of more overflows
_LONGEST_DENOMINATOR = 10**6  # of a fraction that was typed; a float's is as a rule far longer

_END_ERROR = 8  # grid points, by which a few float operations may move each end of an interval
_FLOAT32_GRID = 2**24


def fresh_uniform(
    run: Run, *, is_float32: bool = False, kind: Callable[[float], Any] = float
) -> Any:
    """A fresh draw from (0, 1). `kind` is the type that the real generator would give it.

    In a replay it is the next of the run's `points`, and on the grid a `GridUniform`. Either way it
    gets an interval, which the path keeps.
    """
    run.count_draw()
    run.intervals.append(interval := [ZERO, ONE])
    if run.points is not None:
        if len(run.intervals) > len(run.points):
            give_up(UNREPEATABLE)
        return run.points[len(run.intervals) - 1]
    if run.context.is_on_grid:
        size = _FLOAT32_GRID if is_float32 else GRID
        draw: StandIn = GridUniform(run, interval, size, lambda k: kind(k / size))
    else:
        draw = Uniform(interval, partial(_split, run, interval))
    draw.is_numpy = kind is not float
    return draw


def _split(run: Run, interval: list[Scalar], threshold: Scalar) -> bool:
    """Whether the uniform is below a threshold. One inside its interval makes that a choice.

    Given all earlier answers, u is uniform on (low, high). So it is below t with probability (t −
    low)/(high − low), and is then uniform on the part that was chosen.
    """
    if run is not current():
        give_up("the step uses a uniform that an earlier call drew, so it has hidden state")
    low, high = interval
    if run.context.weak_sign(threshold - high) >= 0:
        return True
    if run.context.weak_sign(above := threshold - low) <= 0:
        return False
    share = above / (high - low)
    is_below = not run.choose((share, 1 - share), True)
    interval[1 if is_below else 0] = threshold
    run.add_grid_error(interval[1] - interval[0], 2 * _END_ERROR)
    return is_below


def _inverse(exactly: Callable[..., sp.Expr], floats: Callable[..., float], *values: Any) -> Any:
    """A threshold passed back through exp, log or a power.

    That is done exactly in a run with parameters, unless a value is a long fraction that came from
    a float. Otherwise it is done in floats, and the kernel is rounded.
    """
    is_simple = all(
        not isinstance(v, fmpq) or v.denominator <= _LONGEST_DENOMINATOR for v in values
    )
    if any(not isinstance(v, fmpq) for v in values) or (
        current().context.is_symbolic and is_simple
    ):
        return transcendental(exactly, *values)
    current().context.note_float()
    return fmpq(*floats(*map(float, values)).as_integer_ratio())


def _bounded_exp(x: float) -> float:
    """exp, without overflow or underflow.

    A threshold that large is above every value of a uniform anyway. One that small must stay
    positive, since log u < −1000 does happen: for an ideal uniform, and for a real one that is 0.
    """
    return max(math.exp(min(x, _LARGEST_EXPONENT)), math.ulp(0.0))


class Uniform(StandIn):
    """A monotone function f(u) of one uniform draw, known by the test `below`: is f(u) < t?

    Each operation gives a new test in terms of the old: f(u) + c < t exactly if f(u) < t − c.
    """

    __slots__ = ("below", "interval")
    description = "a uniform draw"

    def __init__(self, interval: list[Scalar], below: Below) -> None:
        self.interval, self.below, self.is_numpy = interval, below, False

    def handles(self, other: Any) -> bool:
        return super().handles(other) or isinstance(other, Symbolic)

    def _with(self, below: Below) -> "Uniform":
        """Another function of the same draw."""
        return Uniform(self.interval, below)

    def _other(self, other: Any) -> Any:
        """The other operand, which must not be random too."""
        if isinstance(other, Uniform):
            give_up(
                "two continuous values are combined or compared, and only a comparison of one "
                "uniform with a threshold can be followed exactly; draw with `choice` or "
                "`permutation`"
            )
        return plain(other)

    def plus(self, other: Any) -> Any:
        if not is_finite(other := self._other(other)):
            return other
        shift = at_value(other)
        if isinstance(shift, fmpq):  # a float sum keeps fewer of the uniform's bits
            run = current()
            run.grid_error += abs(float(shift)) * _END_ERROR / GRID
            run.context.largest_shift = max(run.context.largest_shift, abs(float(shift)))
        return self._with(lambda t: self.below(t - shift))

    def _scaled(self, factor: Scalar) -> Any:
        """c·x < t means x < t/c for c > 0, and the opposite for c < 0."""
        if not (sign := current().context.sign(factor)):
            return 0.0
        return self._with(lambda t: self.below(t / factor) == (sign > 0))

    def times(self, other: Any) -> Any:
        """Times an infinity, only the sign of this value matters: it is 0 with probability 0."""
        if not is_finite(other := self._other(other)):
            return -other if self.below(ZERO) else other
        return self._scaled(at_value(other))

    def over(self, other: Any) -> Any:
        """A finite number over an infinity is 0, and over NaN is NaN, just as 1 is."""
        if not is_finite(other := self._other(other)):
            return 1 / other
        if not current().context.nonzero(divisor := at_value(other)):
            give_up("a uniform draw is divided by zero")
        return self._scaled(1 / divisor)

    def power(self, other: Any) -> Any:
        """A power is monotone on each side of 0, so the side is settled first."""
        if not is_finite(other := self._other(other)):
            give_up(f"a uniform draw is raised to the power {other}")
        context, exponent = current().context, at_value(other)
        if not (sign := context.sign(exponent)):
            return 1.0
        if self.below(ZERO):
            if not isinstance(exponent, fmpq) or exponent.denominator != 1:
                give_up("a negative number is raised to a fractional power")
            return (-self).power(other) * (-1) ** (int(exponent) % 2)

        def below(t: Scalar) -> bool:
            """For x, t > 0, xᵃ < t means x < t^(1/a) if a > 0, and the opposite if a < 0."""
            if context.sign(t) <= 0:
                return False
            if exponent == sign:  # 1 or −1, which needs no root and so no rounding
                return self.below(t**sign) == (sign > 0)
            return self.below(_inverse(power, math.pow, t, 1 / exponent)) == (sign > 0)

        return self._with(below)

    def exponent_of(self, base: Any) -> Any:
        """bˣ = exp(x log b). For b = 1 the product is a plain 0."""
        scaled = self * (base.log() if isinstance(base, StandIn) else math.log(base))
        return scaled.exp() if isinstance(scaled, StandIn) else 1.0

    def exp(self) -> Any:
        """exp(x) < t exactly if t > 0 and x < log t."""
        sign = current().context.sign
        return self._with(lambda t: sign(t) > 0 and self.below(_inverse(sp.log, math.log, t)))

    def log(self) -> Any:
        """For x > 0, log x < t exactly if x < exp(t)."""
        if self.below(ZERO):
            give_up("the step takes the logarithm of a negative number")
        return self._with(lambda t: self.below(_inverse(exponential, _bounded_exp, t)))

    def holds(self, signs: tuple[int, ...], other: Any) -> bool:
        """As `StandIn.holds`. A value equals itself, and any other number with probability 0."""
        if isinstance(other, Uniform) and other.below is self.below:
            return 0 in signs
        if not is_finite(other := self._other(other)):
            current().context.note_float()  # an infinity may be a float that overflowed
            return holds_against_infinite(signs, other)
        return signs != (0,) and (-1 if self.below(at_value(other)) else 1) in signs

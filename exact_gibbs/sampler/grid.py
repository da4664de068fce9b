"""Uniforms as a real generator makes them: k/2⁵³, or k/2²⁴ for a float32, with k = 0 included.

Such a uniform is known by an interval of the grid, and a monotone function of it by the real float
operations that the step made. A comparison finds by bisection the grid point at which its answer
changes. So it counts exactly the values that take each branch, with the step's own rounding.
"""

import operator
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
from flint import fmpq

from exact_gibbs.arithmetic.ratio import Scalar
from exact_gibbs.sampler.run import Run
from exact_gibbs.sampler.standins import COMPARISONS, StandIn

_MONOTONE = {"exp", "exp2", "expm1", "log", "log1p", "sqrt", "sinh", "tanh", "expit", "log_expit"}
_MONOTONE |= {"logit"}


class GridUniform(StandIn):
    """A monotone function of one uniform on a grid of `size` points."""

    __slots__ = ("interval", "run", "size", "value_at")
    what = "a uniform draw"

    def __init__(
        self, run: Run, interval: list[Scalar], size: int, value_at: Callable[[int], Any]
    ) -> None:
        self.run, self.size = run, size
        self.interval = interval
        """The uniform is at least the first, and below the second."""
        self.value_at = value_at
        """The float that the step would hold, had the generator given k/size."""

    def then(self, function: Callable[[Any], Any]) -> "GridUniform":
        return GridUniform(self.run, self.interval, self.size, lambda k: function(self.value_at(k)))

    def plus(self, other: Any) -> Any:
        return self.then(lambda x: x + other)

    def __sub__(self, other: Any) -> Any:
        return self.then(lambda x: x - other) if self.meets(other) else NotImplemented

    def times(self, other: Any) -> Any:
        return self.then(lambda x: x * other)

    def over(self, other: Any) -> Any:
        return self.then(lambda x: x / other)

    def __rtruediv__(self, other: Any) -> Any:
        if not self.meets(other):
            return NotImplemented
        self.holds((-1,), 0)  # a reciprocal is monotone on each side of 0
        return self.then(lambda x: other / x if x else np.divide(other, x))

    def power(self, other: Any) -> Any:
        self.holds((-1,), 0)  # and so is a power
        return self.then(lambda x: x**other if x else np.power(x, float(other)))

    def exponent_of(self, base: Any) -> Any:
        return self.then(lambda x: base**x)

    def exp(self) -> Any:
        return self.then(np.exp)

    def log(self) -> Any:
        return self.then(np.log)

    def narrowed(self, dtype: Any) -> Any:
        return self.then(np.dtype(dtype).type)

    def through(self, ufunc: Any, values: tuple[Any, ...]) -> Any:
        if ufunc.__name__ in _MONOTONE:
            return self.then(ufunc)
        return super().through(ufunc, values)

    @staticmethod
    def operand(value: Any) -> Any:
        return value  # its dtype decides the precision in which NumPy computes

    def holds(self, signs: tuple[int, ...], other: Any) -> bool:
        if other is self:
            return 0 in signs
        if signs == (0,):
            return self._answer(operator.le, other) and not self._answer(operator.lt, other)
        return self._answer(COMPARISONS[signs], other)

    def _answer(self, compare: Callable[[Any, Any], Any], other: Any) -> bool:
        """A choice between the grid points that give each answer, if both occur."""
        low, high = (int(end * self.size) for end in self.interval)  # type: ignore[arg-type]
        with np.errstate(all="ignore"):
            first, last = (bool(compare(self.value_at(k), other)) for k in (low, high - 1))
            if first == last:
                return first
            cut = bisect_left(
                range(high), True, low, key=lambda k: bool(compare(self.value_at(k), other)) == last
            )
        share = fmpq(cut - low, high - low)
        is_below = not self.run.choose((share, 1 - share), True)
        self.interval[is_below] = fmpq(cut, self.size)
        return first if is_below else last


def snapped(threshold: Scalar, size: int) -> fmpq:
    """The probability that a uniform on a grid of this size is below a threshold in [0, 1]."""
    assert isinstance(threshold, fmpq)
    return fmpq((threshold * size).ceil(), size)

"""The laws of a chain after any number of steps, from several starts at once.

A walk takes single steps or multiplies by K, K², K⁴, …, whichever costs less. It runs in floats
with a proved error bound, in balls, or exactly. Laws are the columns of an array. Costs are rough
nanoseconds, estimated from sizes alone, so that the same input is always answered or refused.
"""

from abc import ABC, abstractmethod
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np
from flint import arb, arb_mat, ctx, fmpq, fmpq_mat, fmpz

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.numerical import ball_copy, float_matrix, float_operator, to_floats
from exact_gibbs.algebra.linalg.operators import Operator, Sparse, is_rational
from exact_gibbs.algebra.linalg.work import length, require
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.rational_functions import Ratio
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, objects
from exact_gibbs.budget import DEFAULT_WORK, Meter, spend
from exact_gibbs.errors import TooLargeError

Starts: TypeAlias = Vector | Array
"""One law, or the places of several states."""


def step_bits(operator: Operator) -> int:
    """Roughly the bits that exact values gain in a step."""

    def own(values: Vector) -> int:
        return max(map(length, [values.denominator, *values.numerators]))

    if (bits := length(operator.denominator)) > 1:
        return bits
    return int(operator.fold(lambda part: own(part.table.cleared), lambda _, ps: max(ps), sum))


def step_cost(operator: Operator, width: int, entry: float) -> int:
    """The cost of a step of `width` laws, at a cost of `entry` for each multiplication."""
    each = int(8 * entry)
    return int(
        operator.fold(
            lambda p: 15_000 + len(p.rows) * width * each // 8, lambda _, ps: sum(ps), sum
        )
    )


def columns(starts: Starts, size: int) -> Vector:
    """The starts as the columns of an array of numerators."""
    if isinstance(starts, Vector):
        return Vector(starts.numerators[:, None], starts.denominator)
    points = np.zeros((size, len(starts)), dtype=object)
    points[starts, np.arange(len(starts))] = 1
    return Vector(points)


def split(laws: Vector) -> list[Vector]:
    """The columns, each as a law of its own."""
    return [Vector(column, laws.denominator) for column in laws.numerators.T]


class Walk(ABC):
    """Remembers the last laws that it found and those that it set out from, as a search needs."""

    def __init__(self, operator: Operator, starts: Starts) -> None:
        self.operator, self.starts, self.size = operator, starts, operator.shape[0]
        self.width = 1 if isinstance(starts, Vector) else len(starts)
        self._known: dict[int, Any] = {}
        self._squares: list[Any] = []
        self._meter = Meter()

    @abstractmethod
    def _first(self) -> Any: ...

    @abstractmethod
    def _step(self, laws: Any) -> Any: ...

    @abstractmethod
    def _transposed(self) -> Any: ...

    @abstractmethod
    def _product(self, left: Any, right: Any) -> Any: ...

    @abstractmethod
    def step_cost(self, steps: int) -> int:
        """The mean cost of a step on the way to `steps`."""

    @abstractmethod
    def _product_cost(self, width: int, steps: int) -> int: ...

    def _check_square(self, steps: int) -> None:
        """Refuses to square again on the way to `steps`, if the numbers would be too long."""
        return

    def at(self, steps: int) -> Any:
        if 0 not in self._known:
            self._known[0] = self._first()
        base = max(known for known in self._known if known <= steps)
        laws, left = self._known[base], steps - base
        if not left:
            return laws
        stepping = left * self.step_cost(steps)
        missing = max(0, left.bit_length() - len(self._squares))
        squaring = missing * self._product_cost(self.size, steps)
        squaring += left.bit_count() * self._product_cost(self.width, steps)
        leaps = self.size**2 <= limits.MATRIX_ENTRIES and squaring < min(stepping, 10**400)
        what = f"following {self.size:,} states for {_count(steps)} steps"
        advice = "use a smaller model, give a start" if self.width > 1 else "use a smaller model"
        with self._meter:
            if leaps or isinstance(self, FloatWalk):
                spend(squaring if leaps else stepping, what, advice)
            else:
                require(stepping, what, advice)
        for k in range(left.bit_length() if leaps else 0):
            if k == len(self._squares):
                self._check_square(steps)
                last = self._squares[-1:]
                self._squares.append(self._product(*last, *last) if last else self._transposed())
        for k in range(left.bit_length() if leaps else left):
            if not leaps:
                with self._meter:
                    laws = self._step(laws)
            elif left >> k & 1:
                laws = self._product(self._squares[k], laws)
        self._known = {0: self._known[0], base: self._known[base], steps: laws}
        return laws


def _count(steps: int) -> str:
    return f"{steps:,}" if steps < 10**18 else f"about 2^{steps.bit_length()}"


class Enclosed(Walk):
    """A walk without parameters, whose results are rigorous balls."""

    bits = 53

    @abstractmethod
    def convert(self, laws: Vector) -> Array:
        """Exact values in this walk's numbers."""

    @abstractmethod
    def apart(self, laws: Array, others: Array, steps: int) -> list[arb]:
        """The total variation between columns that each took at most so many steps."""


class FloatWalk(Enclosed):
    """Nothing is subtracted on the way, so each rounding costs a factor of at most 1 + 2⁻⁵²."""

    @cached_property
    def _roundings(self) -> int:
        def leaf(part: Sparse) -> int:
            fans = (np.bincount(side, minlength=1).max() for side in (part.rows, part.columns))
            return 4 + int(max(fans))

        own = self.operator.fold(leaf, lambda weights, parts: 4 + len(parts) + max(parts), sum)
        return int(own) + self.size + 8

    def error(self, steps: int) -> float:
        """A bound on the L¹ error of a law, with room for underflow and for one sum over it."""
        roundings = (steps + 3) * self._roundings
        return roundings * 2.0**-51 if roundings < 2**44 else np.inf

    def convert(self, laws: Vector) -> Array:
        table = Table.of(laws.numerators.ravel())
        values = to_floats(quotient(value, laws.denominator) for value in table.values)
        return np.reshape(values[table.which], laws.numerators.shape)

    def apart(self, laws: Array, others: Array, steps: int) -> list[arb]:
        error = self.error(steps)
        return [arb(value, error) for value in (np.abs(laws - others).sum(axis=0) / 2).tolist()]

    @cached_property
    def _forward(self) -> Any:
        return float_operator(self.operator).T

    def _first(self) -> Array:
        first = columns(self.starts, self.size)
        is_law = isinstance(self.starts, Vector)
        return self.convert(first) if is_law else first.numerators.astype(float)

    def _step(self, laws: Array) -> Array:
        return np.asarray(self._forward.matmat(laws))

    def _transposed(self) -> Array:
        return float_matrix(self.operator).T

    def _product(self, left: Array, right: Array) -> Array:
        product: Array = left @ right
        product[product < 1e-150] = 0  # subnormal numbers are very slow
        return product

    def step_cost(self, steps: int) -> int:
        return 2 * step_cost(self.operator, self.width, 1.5)

    def _product_cost(self, width: int, steps: int) -> int:
        return 10_000 + self.size**2 * (10 + width) // 12


class BallWalk(Enclosed):
    def __init__(self, operator: Operator, starts: Starts, bits: int) -> None:
        super().__init__(operator, starts)
        self.bits = bits
        self._balls = ball_copy(operator)  # enclosed on first use, at the precision of `at`

    def at(self, steps: int) -> Array:
        with ctx.workprec(self.bits):
            laws: Array = super().at(steps)
        return laws

    def convert(self, laws: Vector) -> Array:
        table = Table.of(laws.numerators.ravel())
        with ctx.workprec(self.bits):
            values = objects(enclose(quotient(value, laws.denominator)) for value in table.values)
        return np.reshape(values[table.which], laws.numerators.shape)

    def apart(self, laws: Array, others: Array, steps: int) -> list[arb]:
        with ctx.workprec(self.bits):
            return [arb(value) / 2 for value in np.abs(laws - others).sum(axis=0)]

    def _first(self) -> Array:
        return self.convert(columns(self.starts, self.size))

    def _step(self, laws: Array) -> Array:
        return self._balls.act(laws, True)

    def _transposed(self) -> Array:
        return self._balls.dense()[0].T

    def _product(self, left: Array, right: Array) -> Array:
        product = arb_mat(left.tolist()) * arb_mat(right.tolist())
        return objects(product.entries()).reshape(right.shape)

    def step_cost(self, steps: int) -> int:
        return step_cost(self.operator, self.width, 400 + self.bits // 4)

    def _product_cost(self, width: int, steps: int) -> int:
        return 10_000 + self.size**2 * (600 + width * self.bits // 10)


class ExactWalk(Walk):
    """Its laws are a `Vector` whose numerators have one column for each start."""

    @cached_property
    def _rational(self) -> bool:
        first = self.starts
        own = [first.denominator, *first.numerators] if isinstance(first, Vector) else []
        return is_rational(self.operator) and Ratio not in map(type, own)

    @cached_property
    def _bits(self) -> int:
        return step_bits(self.operator)

    def _first(self) -> Vector:
        first = columns(self.starts, self.size)
        return Vector(first.numerators * objects([fmpz(1)]), first.denominator)

    def _step(self, laws: Vector) -> Vector:
        return self.operator.push(laws)

    def _transposed(self) -> Vector:
        matrix, denominator = self.operator.dense()
        return Vector(matrix.T, denominator)

    def _product(self, left: Vector, right: Vector) -> Vector:
        (a, below), (b, under) = (
            fmpq_mat(side.numerators.tolist()).numer_denom() for side in (left, right)
        )
        scale = fmpq(below * under) * left.denominator * right.denominator
        entries = (a * b * scale.q).entries()
        common = reduce(fmpz.gcd, entries, scale.p)  # keeps the powers of a settled chain short
        reduced = objects(entry // common for entry in entries)
        return Vector(reduced.reshape(right.numerators.shape), scale.p // common)

    def _check_square(self, steps: int) -> None:
        if self._squares:
            bits = length(self._squares[-1].denominator)
            final = bits * steps >> len(self._squares) - 1
            growing = bits > 2**14 or bits * self.size**2 > 2**24
            if growing and (final > limits.NUMBER_BITS or final * self.size**2 > 2**28):
                raise TooLargeError(f"after {_count(steps)} steps the exact values are too long")

    def step_cost(self, steps: int) -> int:
        bits = steps * self._bits
        entry = 100 + bits // 50 if self._rational else 3000 + bits * (20 + steps // 8)
        return step_cost(self.operator, self.width, entry)

    def _product_cost(self, width: int, steps: int) -> int:
        if not self._rational:
            return 10**400
        # Where stepping is hopeless the powers may yet stay short, which `_check_square` watches.
        bits = steps * self._bits if steps * self.step_cost(steps) <= DEFAULT_WORK else 0
        return 20_000 + self.size**2 * (2000 + 400 * width + 3 * bits)

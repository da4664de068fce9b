"""The laws of a chain after any number of steps, from several starts at once.

A *walk* reaches step n either by single steps, or by multiplying with the squares K, K², K⁴, …
that the binary digits of n pick, whichever costs less. It runs in floats with a proved bound on
the error, in balls, or exactly. The laws are the columns of an array, one for each start.

Costs are in the operations that `budget` counts. They are estimated from sizes alone, so that the
same input always takes the same route.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np
from flint import arb, ctx, fmpq, fmpq_mat, fmpz

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.numerical import (
    ball_copy,
    ball_product,
    float_matrix,
    float_operator,
    to_floats,
)
from exact_gibbs.algebra.linalg.operators import (
    STEP,
    Operator,
    Sparse,
    as_table,
    is_rational,
    leaves,
)
from exact_gibbs.algebra.linalg.work import CALL_WORK, length
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar
from exact_gibbs.algebra.scalars.vectors import Array, Vector, boxed, objects
from exact_gibbs.budget import DEFAULT_WORK, Meter, require, spend
from exact_gibbs.errors import TooLargeError

Starts: TypeAlias = Vector | Array
"""One law, or the places of several states."""

# An exact square with so many bits in one entry, or in all, is taken to go on growing.
_GROWING_ENTRY_BITS, _GROWING_MATRIX_BITS = 2**14, 2**24
_MOST_MATRIX_BITS = 2**28  # 32 MB for one exact power, of which a walk holds several


def step_bits(operator: Operator) -> int:
    """Roughly the bits that exact values gain in a step."""

    def on_leaf(leaf: Sparse) -> int:
        values = leaf.table.cleared
        return max(map(length, [values.denominator, *values.numerators]))

    if (bits := length(operator.denominator)) > 1:
        return bits
    # There is no common denominator to go by, so the entries carry their own.
    return operator.fold(on_leaf, lambda _, parts: max(parts), _total)


def _total(parts: list[int]) -> int:
    """`sum`, with a type from which that of a fold can be inferred."""
    return sum(parts)


def step_cost(operator: Operator, width: int, product_cost: int) -> int:
    """The cost of a step of `width` laws, given that of multiplying two numbers."""
    return sum(CALL_WORK + len(leaf.rows) * width * product_cost for leaf in leaves(operator))


def columns(starts: Starts, size: int) -> Vector:
    """The starts as laws on `size` states, whose numerators are the columns of an array."""
    if isinstance(starts, Vector):
        return Vector(starts.numerators[:, None], starts.denominator)
    point_masses = np.zeros((size, len(starts)), dtype=object)
    point_masses[starts, np.arange(len(starts))] = 1
    return Vector(point_masses)


def split(laws: Vector) -> list[Vector]:
    """The columns, each as a law of its own."""
    return [Vector(column, laws.denominator) for column in laws.numerators.T]


class Walk(ABC):
    """The laws at any step. All the work of one walk counts against one budget."""

    def __init__(self, operator: Operator, starts: Starts) -> None:
        self.operator, self.starts, self.size = operator, starts, operator.shape[0]
        self.width = 1 if isinstance(starts, Vector) else len(starts)
        self._laws_by_step: dict[int, Any] = {}
        self._squares: list[Any] = []  # the transposes of K, K², K⁴, …, which act on columns
        self._meter = Meter()

    @abstractmethod
    def _first(self) -> Any:
        """The laws at step 0."""

    @abstractmethod
    def _step(self, laws: Any) -> Any:
        """The laws one step later. It spends its own work."""

    @abstractmethod
    def _transposed(self) -> Any:
        """The dense transpose of K."""

    @abstractmethod
    def _product(self, left: Any, right: Any) -> Any:
        """The product of two dense matrices."""

    @abstractmethod
    def step_cost(self, steps: int) -> int:
        """The mean cost of a step on the way to `steps`."""

    @abstractmethod
    def _product_cost(self, width: int, steps: int) -> int:
        """The cost of a square times `width` columns, on the way to `steps`."""

    def _can_square(self) -> bool:
        """Whether this walk may go by squares, which are dense matrices."""
        return self.size**2 <= limits.MATRIX_ENTRIES

    def _next_square(self, steps: int) -> Any:
        """The first square that is not yet held, on the way to `steps`."""
        if not self._squares:
            return self._transposed()
        return self._product(self._squares[-1], self._squares[-1])

    def at(self, steps: int) -> Any:
        """The laws after so many steps.

        The walk remembers them and the laws that it set out from, so that a search by doubling or
        bisection never goes back to step 0.
        """
        if not self._laws_by_step:
            self._laws_by_step[0] = self._first()
        base = max(step for step in self._laws_by_step if step <= steps)
        laws = self._laws_by_step[base]
        if base < steps:
            with self._meter:
                laws = self._advance(laws, steps - base, steps)
            self._laws_by_step = {step: self._laws_by_step[step] for step in (0, base)}
            self._laws_by_step[steps] = laws
        return laws

    def _advance(self, laws: Any, ahead: int, steps: int) -> Any:
        """The laws `ahead` steps later, which is at step `steps`."""
        what = f"following {self.size:,} states for {_written(steps)} steps"
        advice = "use a smaller model, give a start" if self.width > 1 else "use a smaller model"
        new_squares = max(0, ahead.bit_length() - len(self._squares))
        stepping = ahead * self.step_cost(steps)
        squaring = new_squares * self._product_cost(self.size, steps)
        squaring += ahead.bit_count() * self._product_cost(self.width, steps)
        if squaring < stepping and self._can_square():
            spend(squaring, what, advice)
            for _ in range(new_squares):
                self._squares.append(self._next_square(steps))
            for k, square in enumerate(self._squares):
                if (ahead >> k) & 1:
                    laws = self._product(square, laws)
        else:
            require(stepping, what, advice)
            for _ in range(ahead):
                laws = self._step(laws)
        return laws


def _written(steps: int) -> str:
    """A number of steps, for a message."""
    return f"{steps:,}" if steps < 10**18 else f"about 2^{steps.bit_length()}"


class EnclosedWalk(Walk):
    """A walk without parameters, in inexact numbers, whose distances are rigorous balls."""

    bits = 53
    """The precision of its numbers."""

    @abstractmethod
    def _numbers(self, values: Iterable[Scalar]) -> Array:
        """Exact values as this walk's numbers."""

    @abstractmethod
    def apart(self, laws: Array, others: Array, steps: int) -> list[arb]:
        """The total variation between matching columns, which each took at most so many steps."""

    def convert(self, laws: Vector) -> Array:
        """Exact laws in this walk's numbers. Each distinct value is converted once."""
        table = as_table(laws)
        return np.reshape(self._numbers(table.values)[table.which], laws.numerators.shape)

    def _first(self) -> Array:
        return self.convert(columns(self.starts, self.size))


class FloatWalk(EnclosedWalk):
    """A walk in floats.

    Only non-negative numbers are added and multiplied, so nothing cancels. A value that has been
    through r roundings therefore has a relative error of at most (1 + 2⁻⁵²)^r − 1.
    """

    @cached_property
    def _roundings(self) -> int:
        """A bound on the roundings that a value goes through in one step.

        A sum of m products takes m, and 4 more cover the conversion of an entry or weight. A dense
        product or a sum over a law takes `size`, and there is at most one for each step.
        """

        def on_leaf(leaf: Sparse) -> int:
            longest = (np.bincount(side, minlength=1).max() for side in (leaf.rows, leaf.columns))
            return 4 + int(max(longest))

        # A value goes through every part of a product, but through only one part of a sum.
        in_tree = self.operator.fold(on_leaf, lambda _, parts: 4 + len(parts) + max(parts), _total)
        return in_tree + self.size + 8

    def error(self, steps: int) -> float:
        """A bound on the L¹ error of a law, with room for underflow and for one sum over it.

        While r is below 2⁴⁴, (1 + 2⁻⁵²)^r − 1 is little more than half of r·2⁻⁵¹.
        """
        roundings = (steps + 3) * self._roundings
        return roundings * 2.0**-51 if roundings < 2**44 else np.inf

    def _numbers(self, values: Iterable[Scalar]) -> Array:
        return to_floats(values)

    def apart(self, laws: Array, others: Array, steps: int) -> list[arb]:
        """Each law is within `error` in L¹, so half the L¹ distance of two is within it too."""
        error = self.error(steps)
        return [arb(value, error) for value in (np.abs(laws - others).sum(axis=0) / 2).tolist()]

    @cached_property
    def _forward(self) -> Any:
        return float_operator(self.operator).T

    @cached_property
    def _cost(self) -> int:
        """Of one step. SciPy's lazy sums and products double the cost of calling a leaf."""
        return step_cost(self.operator, self.width, 3) + step_cost(self.operator, 0, 0)

    def _first(self) -> Array:
        if isinstance(self.starts, Vector):
            return super()._first()
        return columns(self.starts, self.size).numerators.astype(float)  # quicker, for 0 and 1

    def _step(self, laws: Array) -> Array:
        spend(self._cost, STEP)
        return np.asarray(self._forward.matmat(laws))

    def _transposed(self) -> Array:
        return float_matrix(self.operator).T

    def _product(self, left: Array, right: Array) -> Array:
        product: Array = left @ right
        product[product < 1e-150] = 0  # or the next product has subnormal numbers, which are slow
        return product

    def step_cost(self, steps: int) -> int:
        return self._cost

    def _product_cost(self, width: int, steps: int) -> int:
        return 10_000 + self.size**2 * (10 + width) // 12  # BLAS does 12 products an operation


class BallWalk(EnclosedWalk):
    """A walk in balls of so many bits."""

    def __init__(self, operator: Operator, starts: Starts, bits: int) -> None:
        super().__init__(operator, starts)
        self.bits = bits
        self._balls = ball_copy(operator)  # enclosed on first use, at the precision of `at`

    def at(self, steps: int) -> Array:
        with ctx.workprec(self.bits):
            laws: Array = super().at(steps)
        return laws

    def _numbers(self, values: Iterable[Scalar]) -> Array:
        with ctx.workprec(self.bits):
            return objects(map(enclose, values))

    def apart(self, laws: Array, others: Array, steps: int) -> list[arb]:
        with ctx.workprec(self.bits):
            return [arb(value) / 2 for value in np.abs(laws - others).sum(axis=0)]

    def _step(self, laws: Array) -> Array:
        return self._balls.act(laws, True)

    def _transposed(self) -> Array:
        return self._balls.dense()[0].T

    def _product(self, left: Array, right: Array) -> Array:
        return ball_product(left, right)

    def step_cost(self, steps: int) -> int:
        return step_cost(self.operator, self.width, 400 + self.bits // 4)

    def _product_cost(self, width: int, steps: int) -> int:
        # Each cell is passed to FLINT, which then needs no call from Python for a product.
        return 10_000 + self.size**2 * (600 + width * self.bits // 10)


class ExactWalk(Walk):
    """Its laws are a `Vector` whose numerators have one column for each start."""

    @cached_property
    def _is_rational(self) -> bool:
        """Whether the operator and the start are both rational."""
        law = self.starts
        in_start = [law.denominator, *law.numerators] if isinstance(law, Vector) else []
        return is_rational(self.operator) and Ratio not in map(type, in_start)

    @cached_property
    def _step_bits(self) -> int:
        return step_bits(self.operator)

    def _first(self) -> Vector:
        first = columns(self.starts, self.size)
        # As FLINT's integers, which are the quicker ones once the numbers are long.
        return Vector(first.numerators * boxed(fmpz(1)), first.denominator)

    def _step(self, laws: Vector) -> Vector:
        return self.operator.push(laws)

    def _transposed(self) -> Vector:
        matrix, denominator = self.operator.dense()
        return Vector(matrix.T, denominator)

    def _product(self, left: Vector, right: Vector) -> Vector:
        """In lowest terms, so that the powers of a chain that settles exactly stay short."""
        a, a_denominator = fmpq_mat(left.numerators.tolist()).numer_denom()
        b, b_denominator = fmpq_mat(right.numerators.tolist()).numer_denom()
        denominator = fmpq(a_denominator * b_denominator) * left.denominator * right.denominator
        entries = (a * b * denominator.q).entries()
        common = reduce(fmpz.gcd, entries, denominator.p)
        reduced = objects(entry // common for entry in entries)
        return Vector(reduced.reshape(right.numerators.shape), denominator.p // common)

    def _can_square(self) -> bool:
        """Only rational matrices are squared, since `_product` goes through FLINT's."""
        return self._is_rational and super()._can_square()

    def _next_square(self, steps: int) -> Any:
        """Refuses if the squares keep growing, at a rate that would not fit in memory."""
        if self._squares:
            bits, cells = length(self._squares[-1].denominator), self.size**2
            # The last square is K to the power 2^(len − 1), and lengths grow as the power does.
            final_bits = (bits * steps) >> (len(self._squares) - 1)
            growing = bits > _GROWING_ENTRY_BITS or bits * cells > _GROWING_MATRIX_BITS
            too_long = final_bits > limits.NUMBER_BITS or final_bits * cells > _MOST_MATRIX_BITS
            if growing and too_long:
                raise TooLargeError(f"after {_written(steps)} steps the exact values are too long")
        return super()._next_square(steps)

    def step_cost(self, steps: int) -> int:
        # A polynomial gains terms with each step, and each term gains digits.
        bits = steps * self._step_bits
        product = 100 + bits // 50 if self._is_rational else 3000 + bits * (20 + steps // 8)
        return step_cost(self.operator, self.width, product)

    def _product_cost(self, width: int, steps: int) -> int:
        # Where stepping is hopeless, the one hope is that the squares stay short. So they are
        # taken to, and `_next_square` watches them. The route must not depend on the user's budget.
        hopeless = steps * self.step_cost(steps) > DEFAULT_WORK
        bits = 0 if hopeless else steps * self._step_bits
        return 20_000 + self.size**2 * (2000 + 400 * width + 3 * bits)

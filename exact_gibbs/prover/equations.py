"""Judging a list of equations between exact values."""

from collections.abc import Callable
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.conversion import Point, Scalar, parameters, quotient, to_sympy
from exact_gibbs.algebra.scalars.numbers import ZERO, sympy_rational
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import key
from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.errors import UndecidedError
from exact_gibbs.prover.boundaries import Question
from exact_gibbs.prover.rounding.allowance import (
    RELATIVE,
    UNDERFLOW,
    data_rounding,
    explained_by_data,
    has_code,
)
from exact_gibbs.targets.target import Target

_ATTEMPTS = 20  # formally different sides that are tried for a point at which they differ


class Equations(NamedTuple):
    """left[i] = right[i], over one denominator.

    Rounding of ε in each probability explains a miss of ε·mass[i]/denominator; by default of ε.
    """

    left: Array
    right: Array
    denominator: Any
    mass: Callable[[Array], Array] | None = None
    is_code_rounding: Callable[[int, fmpq], bool] | None = None
    """Whether the rounding that is measured in code explains a miss, over the denominator."""

    def sides(self, index: int) -> tuple[sp.Expr, sp.Expr]:
        left, right = (to_sympy(quotient(side[index], self.denominator)) for side in self[:2])
        return left, right


class Finding(NamedTuple):
    """The first equation that fails, and where; or else the largest miss, relative to its mass."""

    failure: int | None = None
    values: Point = MappingProxyType({})
    residual: fmpq = ZERO
    nearest_failure: int = 0
    """The equation whose sides differ by the largest factor."""

    @property
    def shown_residual(self) -> sp.Expr | None:
        return sympy_rational(self.residual) if self.residual else None


def allowance(question: Question, target: Target) -> fmpq:
    """The miss that the rounding of the kernel and of the targets explains."""
    return question.kernel.rounding + 4 * max(target.rounding, question.kernel.base.rounding)


def judge(equations: Equations, question: Question, allowed: fmpq) -> Finding:
    """Raises `UndecidedError` if sides differ in form, but at no point that is found."""
    left, right, denominator = equations[:3]
    different = np.flatnonzero(left != right)
    if allowed:
        return _judge_rounded(equations, different, question, allowed)
    region, unsettled = question.domain.region, []
    for index in different.tolist():
        miss = quotient(left[index] - right[index], 1)
        if region.has_cases(miss) and region.signs(quotient(miss, denominator)) == {0}:
            continue
        if (point := question.example(Constraint(miss, SIGNS["!="]))) is not None:
            return Finding(index, point)
        unsettled.append(miss)
        if len(unsettled) == _ATTEMPTS:
            break
    if unsettled:
        raise UndecidedError(
            f"the difference {to_sympy(quotient(unsettled[0], denominator))!s:.200} "
            "should be zero; it is not so in form, yet no admissible values show otherwise. "
            "Simplify the weights, or give the parameters values"
        )
    return Finding()


def _judge_rounded(
    equations: Equations, different: Array, question: Question, allowed: fmpq
) -> Finding:
    """With parameters, each miss is held against the fixed allowance, and else against its own."""
    left, right, denominator, mass, is_code_rounding = equations
    masses = mass(different) if mass else [denominator] * len(different)
    if question.domain.symbols or not has_code(question.kernel):
        is_code_rounding = None
    of_data = data_rounding(question.kernel, allowed) if is_code_rounding else allowed
    largest, worst, is_unsure = ZERO, (ZERO, 0), False
    sizes: dict[Any, tuple[fmpq, fmpq]] = {}
    harmless = set()

    def size(value: Scalar) -> tuple[fmpq, fmpq]:
        if (known := key(value)) not in sizes:
            low, high = bounds(quotient(value, 1), 20)
            sizes[known] = max(low, -high, ZERO), max(high, -low)
        return sizes[known]

    for index, scale in zip(different.tolist(), masses):
        miss = left[index] - right[index]
        if (case := (key(miss), key(scale), key(right[index]))) in harmless:
            continue
        if parameters(miss) or parameters(scale) or parameters(right[index]):
            excess = quotient(miss, scale) ** 2 - allowed**2
            if 1 in question.domain.signs(excess):
                if (point := question.example(Constraint(excess, SIGNS[">"]))) is not None:
                    return Finding(index, point)
                is_unsure = True
            largest = allowed
            harmless.add(case)
            continue
        least, most = size(miss)
        side = size(right[index])[1] + most
        rest = least - RELATIVE * side - explained_by_data(of_data, side, size(scale)[1])
        if rest <= UNDERFLOW * size(scale)[1]:
            harmless.add(case)
        elif not (is_code_rounding and is_code_rounding(index, rest / size(denominator)[1])):
            return Finding(index, question.example() or {})
        largest, worst = max(largest, most / size(scale)[0]), max(worst, (most / side, index))
    if is_unsure:
        raise UndecidedError(
            "the input mixes rounded numbers with parameters, and the miss could not be bounded; "
            "write the numbers exactly, or give the parameters values"
        )
    return Finding(residual=largest, nearest_failure=worst[1])

"""Judging a kernel in balls where its formulas would be too long.

With a different exponential on each edge, π has as many terms as there are states, and an entry of
a sweep has more. Balls that do not overlap refute an equation just as surely, and they bound a miss
that rounding may explain. Only a proof needs the formulas, and it mostly goes update by update.
"""

from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Any, TypeVar

import sympy as sp
from flint import ctx

from exact_gibbs.algebra.linalg.work import term_count
from exact_gibbs.algebra.quantity import Quantity
from exact_gibbs.algebra.real import LONGEST_FORMULA
from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.rational_functions import Ratio, expected_terms
from exact_gibbs.errors import TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.targets.factors import potentials_of
from exact_gibbs.targets.target import Target

T = TypeVar("T")

BITS = 256
"""Sides that agree to so many bits are almost surely equal, which only formulas can prove."""

_FEW_STATES = 8  # a sum over so few is short whatever the weights
# The states times the terms of π, up to which the formulas at all states take ...
_QUICK = 500  # ... about as long as balls,
_AFFORDABLE = 10_000  # ... or a few tenths of a second.
_FEW_WEIGHTS = 64  # irrational ones; more are not put into one field just to count their terms
_FEW_TERMS = 16  # of a sum of single weights, as in one conditional


class OverlapError(UndecidedError):
    """The balls around some equations neither refute them nor show a miss."""


def _terms(kernel: Kernel, target: Target, factors: int) -> float:
    """Those of a sum of products of so many weights, of the target or of any update's own."""
    key = "irrational weights", target
    if key not in kernel.memo:
        targets = dict.fromkeys([target, *(node.base for node in kernel.nodes)])
        tables = (potential.table for t in targets for potential in potentials_of(t.factors))
        kernel.memo[key] = [w for table in tables for w in table.values if isinstance(w, Ratio)]
    weights = kernel.memo[key]
    return inf if len(weights) > _FEW_WEIGHTS else expected_terms(weights, factors)


def has_long_formulas(kernel: Kernel, target: Target) -> bool:
    """Whether there is no parameter, and irrational weights make formulas on all states slow."""
    if kernel.parameters or target.parameters or kernel.space.size <= _FEW_STATES:
        return False
    terms = _terms(kernel, target, len(target.factors))
    return terms > 1 and terms > _QUICK // kernel.space.size


def has_unrelated_weights(kernel: Kernel, target: Target) -> bool:
    """Whether the weights are no small powers of a few numbers, so that products never collect."""
    return _terms(kernel, target, 1) > _FEW_TERMS


def affords_formulas(kernel: Kernel, target: Target) -> bool:
    """Whether one number that follows from π is worth a try as a formula."""
    if not has_long_formulas(kernel, target):
        return True
    if not target.is_listable:  # π is not normalised, so there is no sum over the states
        return not has_unrelated_weights(kernel, target)
    return _terms(kernel, target, len(target.factors)) <= _AFFORDABLE / len(target.support)


def balls_first(kernel: Kernel, target: Target, attempt: Callable[[bool], T]) -> T:
    """`attempt(in_balls)`: in balls if the formulas are long, and exactly if balls cannot tell."""
    if has_long_formulas(kernel, target):
        with suppress(OverlapError), ctx.workprec(BITS):
            return attempt(True)
    return attempt(False)


def witness_sides(
    kernel: Kernel, target: Target, sides: Callable[[bool], tuple[Any, Any]]
) -> tuple[sp.Expr, sp.Expr]:
    """The two numbers that `sides(in_balls)` gives: formulas if short and cheap, else `Real`s."""

    def formulas() -> dict[int, sp.Expr]:
        """SymPy is slow to write a long one, and its digits would be shown anyway."""
        scalars = sides(False)
        if max(map(term_count, scalars)) > LONGEST_FORMULA // 4:  # a term takes four characters
            raise TooLargeError("the sides of an equation are too long to write out")
        return dict(enumerate(map(to_sympy, scalars)))

    numbers = Quantity(
        "the sides of an equation",
        formulas,
        lambda: dict(enumerate(sides(True))),
        affords_formulas(kernel, target),
    ).value()
    return numbers[0], numbers[1]

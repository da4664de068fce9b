"""Absolute values and maxima of scalars, settled by signs where the domain allows."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.conversion import quotient, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, factors
from exact_gibbs.algebra.scalars.vectors import Table, Vector, objects, sum_by

Value: TypeAlias = Any
"""A scalar; a SymPy expression where it holds an absolute value or a maximum that is unsettled."""

_RIVALS = 24  # past this many unsettled rivals, comparing each pair costs more than it tidies


def as_sympy(value: Value) -> sp.Expr:
    return value if isinstance(value, sp.Basic) else to_sympy(value)


def total(values: Iterable[Value]) -> Value:
    """The sum, which stays a scalar if all the terms are."""
    values = list(values)
    settled = sum((value for value in values if not isinstance(value, sp.Basic)), ZERO)
    unsettled = [value for value in values if isinstance(value, sp.Basic)]
    return sp.Add(to_sympy(settled), *unsettled) if unsettled else settled


def _split(value: Scalar, domain: Domain) -> tuple[Scalar, Scalar]:
    """(a, b) with |value| = a·|b|, where b holds the factors that may change sign."""
    wavering = ONE
    if domain.signs(value) >= {-1, 1}:
        for factor, power in factors(value)[1]:
            if power % 2 and domain.signs(factor) >= {-1, 1}:
                wavering *= factor
    if (signs := domain.signs(rest := value / wavering)) >= {-1, 1}:
        return ONE, value
    return -rest if -1 in signs else rest, wavering


def absolute_sum(values: Iterable[Scalar], domain: Domain) -> Value:
    """Σ |value|, with equal absolute values gathered."""
    pairs = [_split(value, domain) for value in values]
    bars = Table.of(wavering for _, wavering in pairs)
    sizes = sum_by(bars.which, objects(size for size, _ in pairs), len(bars.values))
    return total(
        size if bar == 1 else to_sympy(size) * sp.Abs(to_sympy(bar), evaluate=False)
        for size, bar in zip(sizes, bars.values)
    )


def half_norm(gaps: Vector, domain: Domain) -> Value:
    """Half the sum of the absolute values: the total variation, if `gaps` is μ − ν."""
    if Ratio not in {type(gaps.denominator), *map(type, gaps.numerators)}:
        return quotient(np.abs(gaps.numerators).sum(), 2 * abs(gaps.denominator))
    table = Table.of(gaps.numerators)
    counted = zip(table.values, np.bincount(table.which).tolist())
    return absolute_sum((quotient(v * count, 2 * gaps.denominator) for v, count in counted), domain)


def leaders(values: Iterable[Value], domain: Domain) -> list[Scalar]:
    """Those of the values that are not shown to be at most another."""
    values = list(values)
    if Ratio not in map(type, values):
        return [max(values)] if values else []
    kept: list[Scalar] = []
    for value in Table.of(values).values:
        signs = [domain.signs(value - rival) for rival in kept[:_RIVALS]]
        if all(1 in own for own in signs):
            kept = [*(r for r, own in zip(kept, signs) if -1 in own), *kept[_RIVALS:], value]
    return kept


def largest(values: Iterable[Value], domain: Domain) -> Value:
    """The maximum of at least one value."""
    values = list(values)
    rivals = leaders((value for value in values if not isinstance(value, sp.Basic)), domain)
    rivals += dict.fromkeys(value for value in values if isinstance(value, sp.Basic))
    return rivals[0] if len(rivals) == 1 else sp.Max(*map(as_sympy, rivals), evaluate=False)


def smallest(values: Iterable[Value], domain: Domain) -> Value:
    """The minimum of at least one value."""
    values = list(values)
    settled = leaders((-value for value in values if not isinstance(value, sp.Basic)), domain)
    rivals = [-value for value in settled]
    rivals += dict.fromkeys(value for value in values if isinstance(value, sp.Basic))
    return rivals[0] if len(rivals) == 1 else sp.Min(*map(as_sympy, rivals), evaluate=False)

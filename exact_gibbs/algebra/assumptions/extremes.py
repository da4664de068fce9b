"""Absolute values and maxima of scalars, settled by signs where the domain allows.

|a| and max(a, b) are no rational functions. Where the domain fixes the sign of a, or of a − b, they
reduce to scalars. Elsewhere they stay as unevaluated SymPy expressions, which are right everywhere.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import sympy as sp
from flint import arb

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.conversion import quotient, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, factors
from exact_gibbs.algebra.scalars.vectors import Table, Vector, objects, sum_by

Value: TypeAlias = Any
"""A scalar; a SymPy expression where it holds an absolute value or a maximum that is unsettled."""

_RIVALS = 24  # past this many unsettled rivals, comparing each pair costs more than it tidies


def as_sympy(value: Value) -> sp.Expr:
    """A value of either kind as a SymPy expression."""
    return value if isinstance(value, sp.Basic) else to_sympy(value)


def _by_kind(values: Iterable[Value]) -> tuple[list[Scalar], list[sp.Expr]]:
    """The scalars, and the unsettled expressions."""
    values = list(values)
    scalars = [value for value in values if not isinstance(value, sp.Basic)]
    return scalars, [value for value in values if isinstance(value, sp.Basic)]


def total(values: Iterable[Value]) -> Value:
    """The sum, which stays a scalar if all the terms are."""
    scalars, unsettled = _by_kind(values)
    settled = sum(scalars, ZERO)
    return sp.Add(to_sympy(settled), *unsettled) if unsettled else settled


def _outside_and_inside(value: Scalar, domain: Domain) -> tuple[Scalar, Scalar]:
    """(a, b) with |value| = a·|b|, where b holds the factors that may change sign.

    What is left outside must be shown to keep one sign. If that fails, the whole value stays
    between the bars.
    """
    inside = ONE
    if domain.signs(value) >= {-1, 1}:
        for factor, power in factors(value)[1]:
            if power % 2 and domain.signs(factor) >= {-1, 1}:
                inside *= factor
    outside = value / inside
    signs = domain.signs(outside)
    if signs >= {-1, 1}:
        return ONE, value
    return -outside if -1 in signs else outside, inside


def half_norm(gaps: Vector, domain: Domain) -> Value:
    """Half the sum of the absolute values: the total variation, if `gaps` is μ − ν."""
    if Ratio not in {type(gaps.denominator), *map(type, gaps.numerators)}:
        return quotient(np.abs(gaps.numerators).sum(), 2 * abs(gaps.denominator))
    table = Table.of(gaps.numerators)
    pairs = [
        _outside_and_inside(quotient(gap * count, 2 * gaps.denominator), domain)
        for gap, count in zip(table.values, np.bincount(table.which).tolist())
    ]
    # Terms with the same factor between the bars are gathered.
    insides = Table.of(inside for _, inside in pairs)
    weights = sum_by(insides.which, objects(outside for outside, _ in pairs), len(insides.values))
    return total(
        weight if inside == 1 else to_sympy(weight) * sp.Abs(to_sympy(inside), evaluate=False)
        for weight, inside in zip(weights, insides.values)
    )


def possible_maxima(values: Iterable[Value], domain: Domain) -> list[Scalar]:
    """Those of some scalars that may be the largest: each of the rest is at most one of these.

    A value is dropped if it never exceeds a rival that is kept. Otherwise it is kept, and drops the
    rivals that never exceed it. Skipping a comparison only keeps more.
    """
    values = list(values)
    if Ratio not in map(type, values):
        return [max(values)] if values else []
    kept: list[Scalar] = []
    for value in Table.of(values).values:
        leads = [domain.signs(value - rival) for rival in kept[:_RIVALS]]
        if all(1 in signs for signs in leads):
            unbeaten = [rival for rival, signs in zip(kept, leads) if -1 in signs]
            kept = [*unbeaten, *kept[_RIVALS:], value]
    return kept


def largest(values: Iterable[Value], domain: Domain) -> Value:
    """The maximum of at least one value; a ball around it, if some are balls."""
    scalars, unsettled = _by_kind(values)
    if arb in map(type, scalars):
        return reduce(arb.max, map(arb, scalars))
    rivals = [*possible_maxima(scalars, domain), *dict.fromkeys(unsettled)]
    return rivals[0] if len(rivals) == 1 else sp.Max(*map(as_sympy, rivals), evaluate=False)


def smallest(values: Iterable[Value], domain: Domain) -> Value:
    """The minimum of at least one value; a ball around it, if some are balls."""
    scalars, unsettled = _by_kind(values)
    if arb in map(type, scalars):
        return reduce(arb.min, map(arb, scalars))
    negated = possible_maxima((-value for value in scalars), domain)
    rivals = [*(-value for value in negated), *dict.fromkeys(unsettled)]
    return rivals[0] if len(rivals) == 1 else sp.Min(*map(as_sympy, rivals), evaluate=False)

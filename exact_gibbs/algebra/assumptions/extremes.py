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
from exact_gibbs.algebra.linalg.work import advice_for
from exact_gibbs.algebra.scalars.conversion import parameters, quotient, to_sympy
from exact_gibbs.algebra.scalars.costs import spend_on_sign
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, factors
from exact_gibbs.algebra.scalars.vectors import Table, Vector, objects, sum_by
from exact_gibbs.budget import each_alike

Value: TypeAlias = Any
"""A scalar; a SymPy expression where it holds an absolute value or a maximum that is unsettled."""

_RIVALS = 24  # past this many unsettled rivals, comparing each pair costs more than it tidies
_FACTORED_TERMS = 200  # past which one factorisation may take 0.1 s, and seldom finds much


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


def _is_long(value: Scalar) -> bool:
    """Whether it has parameters, and so many terms that factoring it would be slow."""
    if not (isinstance(value, Ratio) and parameters(value)):
        return False
    return len(value.numerator) + len(value.denominator) > _FACTORED_TERMS


def _signs(value: Scalar, domain: Domain) -> frozenset[int]:
    """`Domain.signs`, counted. A long value gets only the test that needs no factors."""
    if isinstance(value, Ratio) and parameters(value):
        spend_on_sign(value.numerator, value.denominator, value.field.names)
        if _is_long(value):
            return domain.region.signs_by_box(value)
    return domain.signs(value)


def _outside_and_inside(value: Scalar, domain: Domain) -> tuple[Scalar, Scalar]:
    """(a, b) with |value| = a·|b|, where b holds the factors that may change sign.

    What is left outside must be shown to keep one sign. If that fails, the whole value stays
    between the bars.
    """
    inside = ONE
    if _signs(value, domain) >= {-1, 1}:
        if _is_long(value):
            return ONE, value
        for factor, power in factors(value)[1]:
            if power % 2 and _signs(factor, domain) >= {-1, 1}:
                inside *= factor
    outside = value / inside
    signs = _signs(outside, domain)
    if signs >= {-1, 1}:
        return ONE, value
    return -outside if -1 in signs else outside, inside


def half_norm(gaps: Vector, domain: Domain) -> Value:
    """Half the sum of the absolute values: the total variation, if `gaps` is μ − ν."""
    if Ratio not in {type(gaps.denominator), *map(type, gaps.numerators)}:
        return quotient(np.abs(gaps.numerators).sum(), 2 * abs(gaps.denominator))
    table = Table.of(gaps.numerators)
    counts = np.bincount(table.which).tolist()

    long_terms: list[sp.Expr] = []

    def split(place: int) -> tuple[Scalar, Scalar]:
        """A long term is written out at once, so that the first terms foretell all the work."""
        gap = quotient(table.values[place] * counts[place], 2 * gaps.denominator)
        outside, inside = _outside_and_inside(gap, domain)
        if not _is_long(inside):
            return outside, inside
        long_terms.append(to_sympy(outside) * sp.Abs(to_sympy(inside), evaluate=False))
        return ZERO, ONE

    advice = advice_for([gaps.denominator, *table.values])
    pairs = each_alike(split, range(len(counts)), "a sum of long absolute values", advice)
    # Terms with the same factor between the bars are gathered.
    insides = Table.of(inside for _, inside in pairs)
    weights = sum_by(insides.which, objects(outside for outside, _ in pairs), len(insides.values))
    terms = (
        weight if inside == 1 else to_sympy(weight) * sp.Abs(to_sympy(inside), evaluate=False)
        for weight, inside in zip(weights, insides.values)
    )
    return total([*terms, *long_terms])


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
        leads = [_signs(value - rival, domain) for rival in kept[:_RIVALS]]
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

"""Ties between kernels whose figures differ by no more than rounding can cause.

Each figure of a kernel with rounded numbers becomes an interval, and overlapping intervals tie.
Kernels with exact numbers tie only if their figures are equal.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import sympy as sp
from flint import acb_poly, ctx, fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.roots.complex_roots import isolate
from exact_gibbs.algebra.roots.crossings import compare_at
from exact_gibbs.algebra.roots.piecewise_radius import Profile
from exact_gibbs.algebra.scalars.balls import bounds, enclose, sign
from exact_gibbs.algebra.scalars.conversion import Point, to_sympy
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.analysis.closed_forms.closed_form import closed_form
from exact_gibbs.analysis.mixing.mixing_times import mixing_time
from exact_gibbs.analysis.questions import read_epsilon
from exact_gibbs.comparison.measures import Measure, finite
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.targets.observables import observed

TO_ROUNDING = "Figures that differ by no more than rounding can cause count as equal."

_LEAST_ERROR = fmpq(1, 10**9)  # 1 − p and exp(a − b) can lose 7 of a float's 16 digits
_LISTED = 2**12  # states, up to which whole kernels and observables are read entry by entry
_BITS = 256  # enough to part roots that differ by a rounding error, and to weigh their terms


class Entrant(NamedTuple):
    """A kernel that is ranked, its measure per step, and the cost of a step."""

    kernel: Kernel
    profile: Profile
    cost: Scalar
    barred_at: Sequence[Point] = ()
    """The special values of the parameters at which it is not correct."""

    def at(self, measure: Measure, fixing: Fixing) -> "Entrant":
        """At values of all the parameters."""
        kernel = fixing.kernel(self.kernel)
        profile = measure.at(fixing, self.kernel).profile(kernel, Domain())
        return Entrant(kernel, profile, fixing.scalar(self.cost))


def relative_error(kernel: Kernel) -> fmpq:
    """That which each probability of the kernel is taken to have; 0 if no number is rounded."""
    rounding = max(kernel.rounding, *(node.base.rounding for node in kernel.nodes))
    return max(rounding, _LEAST_ERROR) if rounding else ZERO


def tied_with(
    leader: int, entrants: Sequence[Entrant], measure: Measure, side: int
) -> frozenset[int]:
    """The leader, and the entrants that rounding alone may have put behind it.

    The leader is the best (side 1) or the worst (side −1). Its figure is moved towards the others
    as far as rounding explains, and theirs towards it. No kernel has a parameter.
    """

    @cache
    def moved(i: int, direction: int) -> tuple[Profile, Scalar]:
        """An entrant's figure, moved down (−1) or up (1) by its rounding, and put at equal cost."""
        profile = entrants[i].profile
        if relative_error(entrants[i].kernel):
            profile = Profile.of(_furthest(entrants[i], measure, direction), Domain())
        return measure.at_cost(profile, entrants[i].cost)

    def ties(i: int) -> bool:
        """Whether the moved figures meet or cross, or the kernels are the same to rounding."""
        if not (relative_error(entrants[i].kernel) or relative_error(entrants[leader].kernel)):
            return False
        (rival, cost), (leading, leading_cost) = moved(i, -side), moved(leader, side)
        order = compare_at(rival.pieces[0].poly, leading.pieces[0].poly, {}, cost / leading_cost)
        return side * order <= 0 or _same_kernel(entrants[i], entrants[leader], measure)

    return frozenset(i for i in range(len(entrants)) if i == leader or ties(i))


def _furthest(entrant: Entrant, measure: Measure, direction: int) -> Scalar | None:
    """The least (direction −1) or greatest (1) figure per step that rounding explains."""
    kernel = entrant.kernel
    factor = 1 + direction * relative_error(kernel)
    if measure.by == "mixing_time":  # a distance that just meets ε may just miss it
        level = to_sympy(read_epsilon(measure.epsilon) / factor)
        steps = finite(mixing_time(replace(kernel), level, measure.start))
        return None if steps is None else steps * factor
    value = entrant.profile.expr()
    if measure.by == "variance":
        return None if value is sp.oo else bounds(value)[0] * factor
    gap = bounds(1 - value)[0]  # a rate near 1 has the relative error of its gap
    # The slowest term of a mean may itself be a rounding error, so its rate may be far less.
    if direction < 0 and not measure.is_spectral:
        gap = max(gap, _gap_without_traces(kernel, measure))
    return max(1 - gap / factor, ZERO)


def _gap_without_traces(kernel: Kernel, measure: Measure) -> fmpq:
    """1 − the rate of a mean, without the terms that are as small as a rounding error.

    A slow term that cancels by symmetry leaves such a trace once probabilities are rounded. If the
    mean has the generating function N/D, a simple root r of D adds the term rⁿ·N(r)/D′(r).
    """
    form = closed_form(kernel, measure.observable, measure.start, exact=True)
    sequence = form.sequence
    values = list(sequence.first)
    if kernel.space.size <= _LISTED:
        values += observed(measure.observable, kernel.chain.states, kernel.domain).values
    with ctx.workprec(_BITS):
        largest = max((abs(enclose(value)).upper() for value in values), default=0)
        trace = largest * enclose(relative_error(kernel))
        numerator, denominator = (
            acb_poly(list(map(enclose, poly.coeffs())))
            for poly in (sequence.top, sequence.polynomial)
        )
        slope = denominator.derivative()
        roots = (root for factor in form.factors for root in isolate(factor))
        kept = (root for root in roots if not abs(numerator(root) / slope(root)) < trace)
        return 1 - max((abs(root).lower().fmpq() for root in kept), default=ZERO)


def _same_kernel(first: Entrant, second: Entrant, measure: Measure) -> bool:
    """Whether the costs, and the probabilities of all moves, agree to rounding.

    The figures may still differ by more: an error δ moves a root of multiplicity k by δ^(1/k).
    """
    one, other = first.kernel, second.kernel
    # Whole steps are compared row by row, which says nothing of records within a step.
    if one.space != other.space or one.space.size > _LISTED or measure.record != "step":
        return False
    factor = 1 + relative_error(one) + relative_error(other)

    def agree(a: Scalar, b: Scalar) -> bool:
        """Whether each is at most `factor` times the other."""
        return sign(a * factor - b) >= 0 and sign(b * factor - a) >= 0

    def rows_agree(state: object) -> bool:
        """Staying put is left out: it is 1 minus the rest, so its relative error may be large."""
        left, right = one.moves(state), other.moves(state)
        moves = (left.keys() | right.keys()) - {one.space.code(state)}
        return all(agree(left.get(end, ZERO), right.get(end, ZERO)) for end in moves)

    if not agree(first.cost, second.cost) or one.base.states != other.base.states:
        return False
    return all(map(rows_agree, one.base.states))

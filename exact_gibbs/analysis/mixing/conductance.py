"""Conductance, and Cheeger's bounds on the second eigenvalue.

Φ is the least, over sets S with π(S) ≤ 1/2, of the probability that the stationary chain leaves S
in one step when it is in S. For a reversible kernel, Φ²/2 ≤ 1 − λ₂ ≤ 2Φ. For any kernel that keeps
π, the mixing time at 1/4 is at least 1/(4Φ).

The stationary flow out of S equals that into it. So a cut, a set with its complement, has one
ratio: that flow over the mass of its lighter side. A cut is coded by the bits of the side that
leaves out the last state.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs import budget
from exact_gibbs.algebra.assumptions.extremes import (
    Value,
    as_sympy,
    largest,
    possible_maxima,
    smallest,
)
from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.conversion import names_of, quotient
from exact_gibbs.algebra.scalars.numbers import ZERO, sympy_rational
from exact_gibbs.algebra.scalars.rational_functions import Scalar, key
from exact_gibbs.algebra.scalars.vectors import Array, Table, boxed
from exact_gibbs.analysis.laws import show_first
from exact_gibbs.analysis.special_cases import (
    Exceptions,
    show_exceptions,
    with_exceptions,
)
from exact_gibbs.analysis.spectral.spectra import spectral_gap_bounds
from exact_gibbs.errors import KernelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.explicit import explicit
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.markov import cuts
from exact_gibbs.markov.chain import Chain
from exact_gibbs.targets.factors import Factor, Potential
from exact_gibbs.targets.space import State, States
from exact_gibbs.targets.target import Target
from exact_gibbs.text.shown import Shown

_ALL_CUTS_IN_FLOATS = 24  # states, up to which that takes under a second
_ALL_CUTS_EXACTLY = 12  # the same in exact arithmetic, which is needed where floats underflow
_LEAST_FLOW = 1e-280  # below this a float is too near underflow to keep its relative accuracy
_MOST_TIES = 20_000  # cuts that floats cannot tell apart, and that are compared in long integers
_BATCH = 2**16  # cuts that are held in memory at once
_FLOAT_CUT_WORK = 10  # for each cut
_SYMBOLIC_WORK = 900_000  # times 4^states, for pairs of cuts; the default budget then reaches 8
_BOUNDING_WORK = 55.8  # times states³; the default budget then reaches 1,024 states


@dataclass(frozen=True, repr=False)
class Conductance:
    """`lower` ≤ Φ ≤ `upper`, which are equal unless the chain has too many sets to try.

    `bottleneck` attains `upper`; it is None if that depends on a parameter. `cheeger` bounds
    1 − λ₂, and `mixing_time` is a lower bound on the mixing time at 1/4. Either is None where its
    hypothesis fails, and `reason` then says why.
    """

    lower: sp.Expr
    upper: sp.Expr
    bottleneck: tuple[State, ...] | None
    cheeger: tuple[sp.Expr, sp.Expr] | None
    mixing_time: sp.Expr | None
    reason: str
    exceptions: Exceptions = ()
    """The values of the parameters at which these figures are wrong."""

    @property
    def value(self) -> sp.Expr | None:
        """Φ; None if it is only bounded."""
        return self.upper if self.lower == self.upper else None

    def __repr__(self) -> str:
        low, high = Shown(self.lower).text(), Shown(self.upper).text()
        lines = [f"conductance {high}" if low == high else f"conductance between {low} and {high}"]
        if self.bottleneck is not None:
            lines.append(
                f"bottleneck of {len(self.bottleneck):,}: {show_first(self.bottleneck, 8)}"
            )
        if self.cheeger is not None:
            low, high = (Shown(bound).text() for bound in self.cheeger)
            lines.append(f"Cheeger: {low} <= 1 - λ₂ <= {high}")
        return "\n".join([*lines, self.reason]).strip() + show_exceptions(self.exceptions)


class _Flows:
    """The flows π(x)·K(x, y) of a stationary chain, as numerators over scale·(denominator of π)."""

    def __init__(self, chain: Chain[States]) -> None:
        matrix, self.scale = chain.operator.dense()
        self.law, self.domain, self.size = chain.law, chain.domain, len(chain)
        self.flows = matrix * self.law.numerators[:, None]
        self.table = Table.of(self.flows.ravel())
        self.values = [quotient(v, self.scale * self.law.denominator) for v in self.table.values]

    @property
    def fits_int64(self) -> bool:
        """Whether machine integers hold the total of the entries, and so every partial sum."""
        entries = [*self.flows.ravel(), *self.law.numerators]
        return all(type(entry) is int for entry in entries) and sum(entries) < 2**62

    def _distinct_cuts(
        self, batches: Iterable[Array]
    ) -> Iterable[tuple[Array, Scalar, Scalar, Scalar]]:
        """(set, flow out, mass inside, mass outside), once for each distinct triple of numbers."""
        dtype = np.int64 if self.fits_int64 else object
        flows, masses = self.flows.astype(dtype), self.law.numerators.astype(dtype)
        distinct: dict[Any, tuple[Array, Scalar, Scalar, Scalar]] = {}
        for sets in batches:
            triples = np.stack(cuts.measured(sets, flows, masses), axis=1)
            firsts = range(len(sets)) if dtype is object else np.unique(triples, True, axis=0)[1]
            for k in firsts:
                triple = [ZERO + number for number in triples[k].tolist()]  # as exact scalars
                distinct.setdefault(tuple(map(key, triple)), (sets[k].astype(bool), *triple))
        return distinct.values()

    def best(self, batches: Iterable[Array]) -> tuple[Value, Array | None]:
        """The least exact ratio among some batches of sets, and the lighter side of a cut with it.

        With parameters, which side is lighter and which cut is best may depend on their values.
        The ratio then holds Max or Min, and no side is given.
        """
        domain = self.domain
        candidates = []  # for each cut: one or two quotients, whose largest is its ratio; its side
        for inside, flow, mass, other_mass in self._distinct_cuts(batches):
            # A denominator that is a formula may be negative, so the numerators alone do not tell.
            signs = domain.signs((mass - other_mass) / self.law.denominator)
            lighter = None
            if 1 not in signs:
                lighter = inside
            elif -1 not in signs:
                lighter = ~inside
            quotients = [flow / (mass * self.scale), flow / (other_mass * self.scale)]
            candidates.append((possible_maxima(quotients, domain), lighter))
        # A ratio is plain if it is one quotient. `least` holds those that may be the smallest.
        plain = (quotients[0] for quotients, _ in candidates if len(quotients) == 1)
        least = [-value for value in possible_maxima((-ratio for ratio in plain), domain)]
        # A cut with two quotients is out as soon as one of them is never below a plain ratio.
        maxima = [
            largest(quotients, domain)
            for quotients, _ in candidates
            if len(quotients) > 1
            and all(1 in domain.signs(ratio - value) for ratio in least for value in quotients)
        ]
        if maxima or len(least) > 1:
            return smallest([*least, *maxima], domain), None
        return least[0], next(lighter for quotients, lighter in candidates if quotients == least)

    def best_of_codes(self, codes: Array) -> tuple[Value, Array | None]:
        """`best` for cuts that are given by their codes."""
        batches = np.array_split(codes, len(codes) // _BATCH + 1)
        return self.best(cuts.subsets(self.size, batch) for batch in batches)

    def lower_bound(self) -> sp.Expr:
        """A bound from below on Φ, for an irreducible chain.

        L = (2I + K + K*)/4 is reversible, has no negative eigenvalue, and has conductance Φ/2. So
        by Cheeger its gap is at most Φ. If that is out of reach, twice the least flow will do: some
        flow crosses every cut, and its lighter side has mass at most 1/2.
        """
        masses = self.law.numerators * boxed(self.scale)
        lazy_flows = self.flows + self.flows.T + np.diag(2 * masses)
        rows, columns = np.nonzero(lazy_flows)
        entries = Table.of(map(quotient, lazy_flows[rows, columns], 4 * masses[rows]))
        uniform = Target({"state": range(self.size)})
        weights = Potential(uniform.support, Table.of(self.law.numerators))
        pi = Target.of(uniform.space, [Factor((0,), weights)], uniform.domain)  # spares a solve
        with suppress(TooLargeError, UndecidedError):
            lazy = explicit(pi, pi.support, rows, columns, entries, signed=True)
            return spectral_gap_bounds(lazy, 4)[0]
        return as_sympy(2 * smallest(filter(None, self.values), self.domain))


def _search(flows: _Flows, states: States) -> tuple[sp.Expr | None, Value, Array | None]:
    """A lower bound on Φ, or None if the cut found is the best; that cut's ratio; and its side."""
    size = flows.size
    if names := names_of(flows.values):
        what = f"the conductance of {size:,} states with parameters"
        budget.spend(_SYMBOLIC_WORK * 4**size, what, f"give a value with subs({names[0]}=...)")
        return None, *flows.best_of_codes(np.arange(1, 2 ** (size - 1)))
    float_flows = to_floats(flows.values)[flows.table.which].reshape(size, size)
    masses = to_floats(flows.law.scalars())
    are_accurate = float_flows[flows.flows.astype(bool)].min() > _LEAST_FLOW
    if not are_accurate and size <= _ALL_CUTS_EXACTLY:
        return None, *flows.best_of_codes(np.arange(1, 2 ** (size - 1)))
    if are_accurate and size <= _ALL_CUTS_IN_FLOATS:
        budget.spend(_FLOAT_CUT_WORK * 2**size, f"trying every set of {size} states")
        least, codes = cuts.nearly_best(float_flows, masses)
        if len(codes) <= _MOST_TIES or flows.fits_int64:
            return None, *flows.best_of_codes(codes)
        # Too many near ties to compare exactly. The margin exceeds the floats' relative error.
        lower = sympy_rational(fmpq(*(least * (1 - cuts.MARGIN)).as_integer_ratio()))
        return lower, *flows.best_of_codes(codes[:1])
    # Too many cuts to try. Start from those of the form "this variable is at most that value".
    columns = map(states.column, range(len(states.space.names)))
    guesses = np.array([ranks <= rank for ranks in columns for rank in np.unique(ranks)])
    return flows.lower_bound(), *flows.best([cuts.good_set(float_flows, masses, guesses)[None]])


def conductance(kernel: Kernel) -> Conductance:
    """The conductance of one step, its bottleneck, and what Cheeger's inequality makes of it.

    It is exact up to 24 states, and rigorously bounded up to 1,024.

    >>> import exact_gibbs as eg
    >>> conductance(eg.random_scan(eg.models.two_spins("1/2")))
    conductance 3/16 ≈ 0.1875
    bottleneck of 2: (1, 1), (1, -1)
    Cheeger: 9/512 ≈ 0.0175781 <= 1 - λ₂ <= 3/8 ≈ 0.375
    """

    def analyse(fixed: Kernel) -> tuple[Conductance, int]:
        """The result, and the number of states that it is about."""
        return _conductance(fixed), len(fixed.chain.in_equilibrium)

    def numbers_to_compare(analysis: tuple[Conductance, int]) -> dict[Any, sp.Expr]:
        """What must be the same at a special value of the parameters, or it is an exception.

        The bottleneck and the other bounds follow from Φ while the states are the same, and
        1/(4Φ) does not divide by zero.
        """
        result, states = analysis
        values = {"lower": result.lower, "upper": result.upper, "states": sp.Integer(states)}
        return {**values, "is bounded": sp.Integer(result.upper != 0)}

    (general, _), exceptions = with_exceptions(kernel, analyse, numbers_to_compare)
    return replace(general, exceptions=exceptions)


def _conductance(kernel: Kernel) -> Conductance:
    """For general values of the parameters."""
    chain = kernel.chain.in_equilibrium
    size, classes = len(chain), chain.classes.closed_members
    if size == 1:
        raise KernelError("the stationary chain has one state, so there is no set to leave")
    budget.spend(_BOUNDING_WORK * size**3, f"the conductance of {size:,} states")
    flows, lower = _Flows(chain), None
    if len(classes) > 1:  # nothing leaves a closed class
        ratio, side = flows.best([np.isin(np.arange(size), classes[0])[None]])
    else:
        lower, ratio, side = _search(flows, chain.states)
    upper = as_sympy(ratio)
    lower = upper if lower is None else lower

    # Each bound is stated, and then withdrawn if one of its hypotheses fails.
    reasons = []
    mixing_time = sp.oo if upper == 0 else 1 / (4 * upper)
    cheeger: tuple[sp.Expr, sp.Expr] | None = (lower**2 / 2, 2 * upper)
    if kernel.target is not None and not kernel.chain.keeps_target:
        mixing_time = None
        reasons += [
            "The kernel does not keep its target, so this refers to the law that it does keep."
        ]
    if not (flows.flows == flows.flows.T).all():  # detailed balance
        cheeger = None
        reasons += ["Cheeger's bounds need a reversible kernel, and this one is not."]
    if size < len(kernel.chain):
        cheeger = None
        reasons += ["Cheeger's bounds need every state to be recurrent, and some are transient."]
    bottleneck = None if side is None else tuple(chain.states.take(side).tuples())
    return Conductance(lower, upper, bottleneck, cheeger, mixing_time, " ".join(reasons))

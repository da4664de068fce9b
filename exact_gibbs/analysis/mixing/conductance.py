"""Conductance, and Cheeger's bounds on the second eigenvalue.

Φ is the least, over sets S with π(S) ≤ 1/2, of the probability that the stationary chain leaves S
in one step when it is in S. For a reversible kernel, Φ²/2 ≤ 1 − λ₂ ≤ 2Φ.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs import budget, limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.extremes import Value, as_sympy, largest, leaders, smallest
from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.conversion import names_of, quotient
from exact_gibbs.algebra.scalars.numbers import ZERO, sympy_rational
from exact_gibbs.algebra.scalars.rational_functions import key
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, boxed
from exact_gibbs.analysis.special_cases import (
    Exceptions,
    Formulas,
    critical_for_classes,
    exceptions_to,
    show_exceptions,
)
from exact_gibbs.analysis.spectral.spectra import spectral_gap_bounds
from exact_gibbs.errors import KernelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.explicit import explicit
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.reference import chain_of
from exact_gibbs.markov import cuts
from exact_gibbs.markov.stationary import keeps
from exact_gibbs.targets.factors import Factor, Potential
from exact_gibbs.targets.space import State, States
from exact_gibbs.targets.target import Target
from exact_gibbs.text import typeset

_SYMBOLIC = 8  # states, up to which every set is compared with parameters
_EXACT = 12  # and exactly, where floats underflow
_TIES = 20_000  # sets that are compared in long integers
_CHUNK = 2**16
_CUT_WORK = 55.8  # times states³; the default budget then reaches 1,024 states
_SET_WORK = 10  # operations for one set, in floats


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
        low, high = map(typeset.figure, (self.lower, self.upper))
        lines = [f"conductance {high}" if low == high else f"conductance between {low} and {high}"]
        if self.bottleneck is not None:
            shown = ", ".join(map(str, self.bottleneck[:8])) + ", ..." * (len(self.bottleneck) > 8)
            lines.append(f"bottleneck of {len(self.bottleneck):,}: {shown}")
        if self.cheeger is not None:
            lines.append("Cheeger: {} <= 1 - λ₂ <= {}".format(*map(typeset.figure, self.cheeger)))
        return "\n".join([*lines, self.reason]).strip() + show_exceptions(self.exceptions)


class _Flows:
    """π(x)·K(x, y) and π(x), as numerators."""

    def __init__(self, matrix: Array, scale: Any, law: Vector, domain: Domain) -> None:
        self.flows, self.scale = matrix * law.numerators[:, None], scale
        self.law, self.domain, self.size = law, domain, len(law)
        self.table = Table.of(self.flows.ravel())
        self.values = [quotient(v, scale * law.denominator) for v in self.table.values]

    def floats(self) -> tuple[Array, Array]:
        flows = to_floats(self.values)[self.table.which].reshape(self.size, self.size)
        return flows, to_floats(self.law.scalars())

    @property
    def is_short(self) -> bool:
        """Whether machine integers hold every sum."""
        entries = [*self.flows.ravel(), *self.law.numerators]
        return all(type(entry) is int for entry in entries) and sum(entries) < 2**62

    def best(self, sets: Any) -> tuple[Value, Array | None]:
        """The least exact ratio among some batches of sets, and the lighter side of one with it."""
        kind = np.int64 if self.is_short else object
        flows, masses = self.flows.astype(kind), self.law.numerators.astype(kind)
        seen: dict[Any, tuple[Any, ...]] = {}
        for batch in sets:
            found = np.stack(cuts.measured(batch, flows, masses), axis=1)
            rows = range(len(batch))
            for k in rows if kind is object else np.unique(found, True, axis=0)[1]:
                own = [ZERO + entry for entry in found[k].tolist()]
                seen.setdefault(tuple(map(key, own)), (batch[k].astype(bool), *own))
        options = []
        for chosen, cut, inside, outside in seen.values():
            sides = [cut / (mass * self.scale) for mass in (inside, outside)]
            signs = self.domain.signs((inside - outside) / self.law.denominator)
            side = chosen if 1 not in signs else ~chosen if -1 not in signs else None
            options.append((leaders(sides, self.domain), side))
        rivals = [
            -v for v in leaders((-own[0] for own, _ in options if len(own) == 1), self.domain)
        ]
        unsettled = [
            largest(own, self.domain)
            for own, _ in options
            if len(own) > 1
            and all(1 in self.domain.signs(rival - value) for rival in rivals for value in own)
        ]
        if unsettled or len(rivals) > 1:
            return smallest([*rivals, *unsettled], self.domain), None
        return rivals[0], next(side for own, side in options if own == rivals)

    def among_codes(self, codes: Array) -> tuple[Value, Array | None]:
        batches = np.array_split(codes, len(codes) // _CHUNK + 1)
        return self.best(cuts.subsets(self.size, batch) for batch in batches)

    def spectral_bound(self) -> sp.Expr:
        """The gap of the lazy reversible chain with these cuts, which is at most Φ."""
        both = self.flows + self.flows.T + np.diag(2 * self.law.numerators * boxed(self.scale))
        rows, ends = np.nonzero(both)
        totals = 4 * self.law.numerators * boxed(self.scale)
        table = Table.of(map(quotient, both[rows, ends], totals[rows]))
        even = Target({"state": range(self.size)})  # a known law spares solving for it
        law = Potential(even.support, Table.of(self.law.numerators))
        base = Target.of(even.space, [Factor((0,), law)], even.domain)
        with suppress(TooLargeError, UndecidedError):
            lazy = explicit(base, base.support, rows, ends, table, signed=True)
            return spectral_gap_bounds(lazy, 4)[0]
        return as_sympy(2 * smallest(filter(None, self.values), self.domain))


def _search(flows: _Flows, states: States) -> tuple[sp.Expr | None, Value, Array | None]:
    """A lower bound, or None if the set found is the best; its ratio; and the set."""
    size = flows.size
    if names := names_of(flows.values):
        if size > _SYMBOLIC:
            raise TooLargeError(
                f"conductance with parameters is limited to {_SYMBOLIC} states, and this has "
                f"{size:,}; give a value with subs({names[0]}=...)"
            )
        return None, *flows.among_codes(np.arange(1, 2 ** (size - 1)))
    near, masses = flows.floats()
    faithful = near[flows.flows.astype(bool)].min() > 1e-280
    if not faithful and size <= _EXACT:
        return None, *flows.among_codes(np.arange(1, 2 ** (size - 1)))
    if faithful and size <= limits.CONDUCTANCE_STATES:
        budget.spend(_SET_WORK * 2**size, f"trying every set of {size} states")
        least, codes = cuts.nearly_best(near, masses)
        if len(codes) <= _TIES or flows.is_short:
            return None, *flows.among_codes(codes)
        lower = sympy_rational(fmpq(*(least * (1 - cuts.MARGIN)).as_integer_ratio()))
        return lower, *flows.among_codes(codes[:1])
    columns = map(states.column, range(len(states.space.names)))
    guesses = np.array([own <= rank for own in columns for rank in np.unique(own)])
    return flows.spectral_bound(), *flows.best([cuts.good_set(near, masses, guesses)[None]])


def conductance(kernel: Kernel) -> Conductance:
    """The conductance of one step, its bottleneck, and what Cheeger's inequality makes of it.

    It is exact up to 24 states, and rigorously bounded up to 1,024.

    >>> import exact_gibbs as eg
    >>> conductance(eg.random_scan(eg.models.two_spins("1/2")))
    conductance 3/16 ≈ 0.1875
    bottleneck of 2: (1, 1), (1, -1)
    Cheeger: 9/512 ≈ 0.0175781 <= 1 - λ₂ <= 3/8 ≈ 0.375
    """
    general = _conductance(kernel)

    def figures(chain: Kernel, result: Conductance) -> Formulas:
        # The bottleneck and the other bounds follow from these while the states are the same.
        values = {"lower": result.lower, "upper": result.upper}
        values["states"] = sp.Integer(len(chain.chain.in_equilibrium))
        values["is bounded"] = sp.Integer(result.upper != 0)  # or else 1/(4Φ) divides by zero
        return Formulas(values, chain.domain, critical_for_classes(chain))

    def derive(fixing: Fixing) -> Formulas:
        chain = fixing.kernel(kernel)
        return figures(chain, _conductance(chain))

    if not kernel.parameters:
        return general
    return replace(general, exceptions=exceptions_to(figures(kernel, general), derive))


def _conductance(kernel: Kernel) -> Conductance:
    chain = chain_of(kernel).in_equilibrium
    states, law, classes = chain.states, chain.law, chain.classes.closed_members
    if len(states) == 1:
        raise KernelError("the stationary chain has one state, so there is no set to leave")
    budget.spend(_CUT_WORK * len(states) ** 3, f"the conductance of {len(states):,} states")
    flows = _Flows(*kernel.step(states).into(states).dense(), law, kernel.domain)
    if len(classes) > 1:
        lower, (ratio, side) = None, flows.best([np.isin(np.arange(len(law)), classes[0])[None]])
    else:
        lower, ratio, side = _search(flows, states)
    upper = as_sympy(ratio)
    lower = upper if lower is None else lower
    reversible = bool((flows.flows == flows.flows.T).all())
    chain = kernel.chain
    operator, every = chain.operator, chain.states
    invariant = kernel.target is None or keeps(operator, kernel.base.law_on(every))
    reasons = {
        "The kernel does not keep its target, so this refers to the law that it does keep.": (
            not invariant
        ),
        "Cheeger's bounds need a reversible kernel, and this one is not.": not reversible,
        "Cheeger's bounds need every state to be recurrent, and some are transient.": (
            transient := len(states) < len(every)
        ),
    }
    return Conductance(
        lower,
        upper,
        None if side is None else tuple(states.take(side).tuples()),
        (lower**2 / 2, 2 * upper) if reversible and not transient else None,
        (1 / (4 * upper) if upper != 0 else sp.oo) if invariant else None,
        " ".join(reason for reason, applies in reasons.items() if applies),
    )

"""Orders under which one kernel is at least as good as another for every observable.

Both kernels keep one law π. In Peskun's order, K₁(x, y) ≥ K₂(x, y) for all x ≠ y. In the efficiency
order, no observable has a larger asymptotic variance under K₁. That variance is a quadratic form in
the observable, so the order says that a difference of two forms is positive semidefinite.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import sympy as sp

from exact_gibbs import budget
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.linalg.definiteness import negative_directions
from exact_gibbs.algebra.linalg.solve import solve
from exact_gibbs.algebra.scalars.conversion import Point, parameters, show_point, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.scalars.vectors import Array, Table, boxed, objects
from exact_gibbs.comparison.standings import same_target, standing
from exact_gibbs.comparison.ties import relative_error
from exact_gibbs.errors import AssumptionError, KernelError, UndecidedError
from exact_gibbs.kernels.chains import chain_of, reference
from exact_gibbs.kernels.kernel import Kernel, check_same_space, require_kernel
from exact_gibbs.kernels.special_values import all_located, followed
from exact_gibbs.markov.chain import Chain
from exact_gibbs.markov.first_exit import divided
from exact_gibbs.markov.reversibility import balanced_entries
from exact_gibbs.prover import invariance
from exact_gibbs.prover.boundaries import Question
from exact_gibbs.targets.space import State, States
from exact_gibbs.targets.target import Target
from exact_gibbs.text.shown import Shown

_WORK_PER_STEP = 3550  # of the n³ in an exact elimination, on its long numbers; 256 states a minute


@dataclass(frozen=True, repr=False)
class Dominance:
    """Whether the first kernel dominates the second; true only when that is proved.

    A refutation has a witness, `states` or `observable`, with the `left` and `right` values that
    the first and second kernel give it at the parameter `values`.
    """

    status: str
    """"proved", "refuted" or "undecided"."""
    reason: str
    states: tuple[State, ...] = ()
    observable: dict[State, sp.Expr] | None = None
    left: sp.Expr | None = None
    right: sp.Expr | None = None
    values: Point = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.status == "proved"

    def __repr__(self) -> str:
        where = f" (at {show_point(self.values)})" if self.values else ""
        return f"{self.status}: {self.reason}{where}"


class _Pair(NamedTuple):
    """Two kernels that keep one target, and their chains on its support."""

    kernels: tuple[Kernel, Kernel]
    chains: list[Chain[States]]
    target: Target
    domain: Domain

    @staticmethod
    def of(question: Question) -> "_Pair":
        """Refuses kernels that do not both keep one law, at least up to rounding."""
        kernels = first, second = question.kernel, require_kernel(question.rival)
        target, other = reference(first), reference(second)
        check_same_space(first.space, second.space)
        if not same_target(target, other):
            raise KernelError(
                "the kernels have different targets; an order compares two for one law"
            )
        chains = [chain_of(kernel, target) for kernel in kernels]
        for kernel, chain in zip(kernels, chains):
            if not chain.keeps_target and invariance(kernel, target).status != "approximate":
                raise KernelError(f"{kernel.name} does not keep its target; see prover.invariance")
        return _Pair(kernels, chains, target, question.domain)

    @property
    def slack(self) -> Array:
        """The factor by which rounding may have put the first kernel behind; 1 if there is none."""
        return boxed(ONE + sum(map(relative_error, self.kernels)))

    @property
    def matrices(self) -> list[Array]:
        """The two transition matrices, as arrays of scalars."""
        return [divided(*chain.operator.dense()) for chain in self.chains]


_Check = Callable[[_Pair], Iterator[Dominance | Scalar]]
"""Yields refutations, and scalars of unknown sign: the order holds if none of those is negative."""


def _decide(question: Question, check: _Check) -> Dominance:
    """The order on the formulas, and then on the kernels built afresh at each special value.

    Those are the values at which a probability vanishes or a branch switches. A formula that may be
    negative refutes nothing until the order fails at values that make it so. The order stays proved
    unless some case is undecided, and any refutation ends the search.
    """
    domain, result = question.domain, Dominance("proved", question.claim)
    for doubt in check(_Pair.of(question)):
        if isinstance(doubt, Dominance):
            return doubt
        point = domain.example(Constraint(doubt, SIGNS["<"])) if parameters(doubt) else None
        if point and (there := _decide_at(question, check, point)).status == "refuted":
            return there
        result = Dominance(
            "undecided", f"cannot decide the sign of {Shown(to_sympy(doubt)).text()}"
        )
    try:
        points = list(all_located(question.special_values()))
    except UndecidedError as error:
        return Dominance("undecided", str(error))
    # A sign that is shown where the formulas are defined extends by continuity to the limits of
    # such values. An isolated value is no such limit, nor is any if the domain has no interior.
    if len(domain.symbols) == 1:
        (name,) = domain.symbols
        points += [{name: cell.low} for cell in domain.region.cells(name) if cell.is_point]
    elif not _has_interior(domain):
        result = Dominance("undecided", "the assumptions hold an equation; put it in with subs")
    for point in points:
        there = _decide_at(question, check, point)
        if there.status == "refuted":
            return there
        if there.status == "undecided":
            result = there
    return result


def _decide_at(question: Question, check: _Check, point: Point) -> Dominance:
    """The order after a substitution. Outside the domain there is nothing to prove."""
    try:
        there = _decide(question.at(point), check)
    except AssumptionError:
        return Dominance("proved", question.claim)
    except KernelError as error:
        there = Dominance("undecided", str(error))
    return replace(there, values=followed(point, there.values))


def _has_interior(domain: Domain) -> bool:
    """Whether some values are found that meet every assumption strictly."""
    constraints = domain.region.constraints
    strict = (Constraint(value, signs - {0}) for value, signs in constraints if 0 in signs)
    return domain.example(*strict) is not None


def _under_each(left: sp.Expr, right: sp.Expr) -> str:
    return f"{Shown(left).text()} under the first, {Shown(right).text()} under the second"


def _peskun(pair: _Pair) -> Iterator[Dominance | Scalar]:
    """The sign of K₁(x, y) − K₂(x, y) for x ≠ y, found once for each distinct difference."""
    first, second = pair.matrices
    is_move = ~np.eye(len(first), dtype=bool)
    differences = Table.of((first * pair.slack - second)[is_move])
    for index, difference in enumerate(differences.values):
        signs = pair.domain.signs(difference)
        # A witness needs numbers. With parameters, the caller finds values and asks again.
        if signs == {-1} and not pair.domain.symbols:
            i, j = np.argwhere(is_move)[differences.first(index)]
            x, y = pair.target.states[i], pair.target.states[j]
            left, right = to_sympy(first[i, j]), to_sympy(second[i, j])
            reason = f"{x} -> {y} has probability {_under_each(left, right)}"
            yield Dominance("refuted", reason, (x, y), None, left, right)
        elif -1 in signs:
            yield difference


def _variance_form(matrix: Array, pi: Array) -> Array:
    """The symmetric V for which f·V·f is the asymptotic variance of f, for an irreducible K.

    With the fundamental matrix Z = (I − K + 1π)⁻¹ and D = diag(π), V = DZ + (DZ)ᵀ − D − ππᵀ.
    """
    identity = np.eye(len(pi), dtype=object)
    weighted = pi[:, None] * solve(identity - matrix + pi, identity)
    return np.asarray(weighted + weighted.T - np.diag(pi) - np.outer(pi, pi))


def _efficiency(equal_cost: bool, pair: _Pair) -> Iterator[Dominance | Scalar]:
    """Looks for an f with f·(c₂V₂ − c₁V₁)·f < 0, where c is the cost of a step, or 1.

    Adding a constant to f changes no variance, so f is taken to be 0 at the last state.
    """
    law, domain = pair.target.law_vector, pair.domain
    costs = [kernel.work if equal_cost else ONE for kernel in pair.kernels]
    for kernel, chain, cost in zip(pair.kernels, pair.chains, costs):
        # That array has an entry for each class, closed or not.
        if len(chain.classes.closed) > 1:
            raise KernelError(f"{kernel.name} is reducible, so some of its variances are infinite")
        if not cost:
            raise KernelError(f"{kernel.name} states no cost; give one, or leave out equal_cost")
    budget.spend(
        _WORK_PER_STEP * len(law) ** 3,
        f"the efficiency order on {len(law):,} states",
        "try peskun_order, compare by one observable's variance",
    )
    pi, (first, second) = objects(law.scalars()), pair.matrices
    # For reversible kernels it is enough that K₂ − K₁ is positive semidefinite in L²(π) (Tierney's
    # proof of Peskun's theorem), which needs no inverse.
    if costs[0] == costs[1] and all(balanced_entries(chain.operator, law) for chain in pair.chains):
        difference = pi[:, None] * (second - first)
        if not any(negative_directions(difference[:-1, :-1], domain)):
            return
    forms = [
        _variance_form(matrix, pi)[:-1, :-1] * boxed(cost)
        for matrix, cost in zip((first, second), costs)
    ]
    for f, margin in negative_directions(forms[1] * pair.slack - forms[0], domain):
        if domain.symbols or domain.signs(margin) != {-1}:
            yield margin
            continue
        left, right = (to_sympy(f @ form @ f) for form in forms)
        observable = dict(zip(pair.target.states, map(to_sympy, [*f, 0])))
        reason = f"an observable has {_variance(equal_cost)} {_under_each(left, right)}"
        yield Dominance("refuted", reason, (), observable, left, right)


def _variance(equal_cost: bool) -> str:
    return "asymptotic variance per update" if equal_cost else "asymptotic variance"


def _order(first: Kernel, second: Kernel, check: _Check, claim: str) -> Dominance:
    """Decides an order, and words its proof.

    An order can hold though the first kernel is not correct by itself, as a single update is not
    ergodic. The proof then says so, lest it be read as advice to use that kernel.
    """
    if any(relative_error(require_kernel(kernel)) for kernel in (first, second)):
        claim += ", to rounding"
    result = _decide(Question(claim, first, graph=True, rival=second), check)
    if result and not standing(first).competes:
        return replace(result, reason=f"{claim}; but by itself the first {standing(first).fault}")
    return result


def peskun_order(first: Kernel, second: Kernel) -> Dominance:
    """Whether every move between distinct states is at least as likely under `first`.

    For reversible kernels that implies `efficiency_order`.

    >>> import exact_gibbs as eg
    >>> target = eg.Target({"x": [0, 1]}, [1, 2])
    >>> peskun_order(eg.metropolis(target, "x"), eg.gibbs(target, "x")).status
    'proved'
    >>> peskun_order(eg.gibbs(target, "x"), eg.metropolis(target, "x")).states
    ((0,), (1,))
    """
    claim = "every move is at least as likely under the first"
    return _order(first, second, _peskun, claim)


def efficiency_order(first: Kernel, second: Kernel, *, equal_cost: bool = False) -> Dominance:
    """Whether no observable has a larger asymptotic variance under `first`.

    Variances are per step; with `equal_cost`, times the cost of a step.

    >>> import exact_gibbs as eg
    >>> target = eg.Target({"x": [0, 1]}, [1, 2])
    >>> efficiency_order(eg.gibbs(target, "x"), eg.metropolis(target, "x")).observable
    {(0,): 1, (1,): 0}
    """
    claim = f"no observable has a larger {_variance(equal_cost)} under the first"
    return _order(first, second, partial(_efficiency, equal_cost), claim)

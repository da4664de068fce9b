"""Orders under which one kernel is at least as good as another for every observable."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.linalg.definiteness import negative_directions
from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.linalg.packing import solve_within_limits
from exact_gibbs.algebra.scalars.conversion import Point, Scalar, parameters, show_point, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.vectors import Array, Table, objects
from exact_gibbs.comparison.standings import same_target, standing
from exact_gibbs.comparison.ties import relative_error
from exact_gibbs.errors import AssumptionError, KernelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Fixing, Kernel, check_same_space
from exact_gibbs.kernels.reference import chain_of, critical_values, edges, reference
from exact_gibbs.markov.absorption import divided
from exact_gibbs.markov.gap_reversible import balanced_entries
from exact_gibbs.markov.stationary import keeps
from exact_gibbs.prover import invariance
from exact_gibbs.targets.space import State
from exact_gibbs.targets.target import Target
from exact_gibbs.text import typeset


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
    kernels: tuple[Kernel, Kernel]
    operators: list[Operator]
    target: Target
    domain: Domain

    @property
    def slack(self) -> Scalar:
        """The factor by which rounding may have put the first kernel behind; 1 if there is none."""
        return ONE + sum(map(relative_error, self.kernels))


_Check = Callable[[_Pair], Iterator[Dominance | Scalar]]
"""Yields a refutation, or a scalar with parameters where the order fails if that is negative."""


def _pair(first: Kernel, second: Kernel, domain: Domain) -> _Pair:
    target, other = reference(first), reference(second)
    check_same_space(first.space, second.space)
    if not same_target(target, other):
        raise KernelError("the kernels have different targets; an order compares two for one law")
    operators = []
    for kernel in (first, second):
        chain = chain_of(kernel, target)
        operator, states = chain.operator, chain.states
        kept = keeps(operator, target.law_on(states))
        if not kept and invariance(kernel, target).status != "approximate":
            raise KernelError(f"{kernel.name} does not keep its target; see prover.invariance")
        operators.append(operator)
    return _Pair((first, second), operators, target, domain)


def _decide(first: Kernel, second: Kernel, domain: Domain, check: _Check, claim: str) -> Dominance:
    def at(point: Point) -> Dominance:
        fixing = Fixing(point)
        try:
            kernels = fixing.kernel(first), fixing.kernel(second)
            found = _decide(*kernels, domain.at(point), check, claim)
        except AssumptionError:  # a zero in several parameters may lie outside the domain
            return result
        except KernelError as error:
            found = Dominance("undecided", str(error))
        return result if found else replace(found, values={**point, **found.values})

    result = Dominance("proved", claim)
    for doubt in check(_pair(first, second, domain)):
        if isinstance(doubt, Dominance):
            return doubt
        point = domain.example(Constraint(doubt, SIGNS["<"])) if parameters(doubt) else None
        if point and (found := at(point)).status == "refuted":
            return found
        result = Dominance(
            "undecided", f"cannot decide the sign of {typeset.figure(to_sympy(doubt))}"
        )
    try:
        points = edges([v for k in (first, second) for v in critical_values(k, graph=True)], domain)
    except UndecidedError as error:
        return Dominance("undecided", str(error))
    # Signs are shown where the formulas are defined, and continuity reaches only points near those.
    strict = (Constraint(v, signs - {0}) for v, signs in domain.region.constraints if 0 in signs)
    if len(domain.symbols) == 1:
        (name,) = domain.symbols
        points += [{name: cell.low} for cell in domain.region.cells(name) if cell.is_point]
    elif domain.example(*strict) is None:
        result = Dominance("undecided", "the assumptions hold an equation; put it in with subs")
    for point in points:
        if (result := at(point)).status == "refuted":
            break
    return result


def _peskun(pair: _Pair) -> Iterator[Dominance | Scalar]:
    first, second = (divided(*operator.dense()) for operator in pair.operators)
    differences = Table.of(
        (first * objects([pair.slack]) - second)[off := ~np.eye(len(first), dtype=bool)]
    )
    for place, difference in enumerate(differences.values):
        if (signs := pair.domain.signs(difference)) == {-1} and not pair.domain.symbols:
            i, j = np.argwhere(off)[differences.first(place)]
            x, y = pair.target.states[i], pair.target.states[j]
            left, right = to_sympy(first[i, j]), to_sympy(second[i, j])
            shown = (
                f"{typeset.figure(left)} under the first, {typeset.figure(right)} under the second"
            )
            yield Dominance(
                "refuted", f"{x} -> {y} has probability {shown}", (x, y), None, left, right
            )
        elif -1 in signs:
            yield difference


def _variance_form(operator: Operator, pi: Array) -> Array:
    """V with f·V·f the asymptotic variance, from the fundamental matrix."""
    identity = np.eye(len(pi), dtype=object)
    half = pi[:, None] * solve_within_limits(identity - divided(*operator.dense()) + pi, identity)
    return np.asarray(half + half.T - np.diag(pi) - np.outer(pi, pi))


def _efficiency(equal_cost: bool, pair: _Pair) -> Iterator[Dominance | Scalar]:
    law, domain = pair.target.law_vector, pair.domain
    pi, costs = objects(law.scalars()), [k.work if equal_cost else ONE for k in pair.kernels]
    for kernel, cost in zip(pair.kernels, costs):
        if len(chain_of(kernel, pair.target).classes.closed) > 1:
            raise KernelError(f"{kernel.name} is reducible, so some of its variances are infinite")
        if not cost:
            raise KernelError(f"{kernel.name} states no cost; give one, or leave out equal_cost")
    if len(pi) > limits.EFFICIENCY_STATES:
        raise TooLargeError(
            f"the efficiency order on {len(pi):,} states is past the limit of "
            f"{limits.EFFICIENCY_STATES}; try peskun_order, or compare by one observable's variance"
        )
    # Constants change no variance, so f is 0 at the last state.
    if costs[0] == costs[1] and all(balanced_entries(own, law) for own in pair.operators):
        first, second = (divided(*operator.dense()) for operator in pair.operators)
        if not any(negative_directions((pi[:, None] * (second - first))[:-1, :-1], domain)):
            return
    forms = [
        _variance_form(own, pi)[:-1, :-1] * objects([c]) for own, c in zip(pair.operators, costs)
    ]
    for f, excess in negative_directions(forms[1] * objects([pair.slack]) - forms[0], domain):
        if domain.symbols or domain.signs(excess) != {-1}:
            yield excess
            continue
        left, right = (to_sympy(f @ form @ f) for form in forms)
        observable = dict(zip(pair.target.states, map(to_sympy, [*f, 0])))
        reason = (
            f"an observable has asymptotic variance{' per update' * equal_cost} "
            f"{typeset.figure(left)} under the first, {typeset.figure(right)} under the second"
        )
        yield Dominance("refuted", reason, (), observable, left, right)


def _joint(first: Kernel, second: Kernel) -> Domain:
    return (
        reference(first)
        .domain.join(reference(second).domain)
        .join(first.domain)
        .join(second.domain)
    )


def _order(first: Kernel, second: Kernel, check: _Check, claim: str) -> Dominance:
    """The orders hold between single updates too, so a proof says if the first is no sampler."""
    domain = _joint(first, second)
    if relative_error(first) or relative_error(second):
        claim += ", to rounding"
    result = _decide(first, second, domain, check, claim)
    if result and not (judged := standing(first)).competes:
        return replace(result, reason=f"{claim}; but by itself the first {judged.fault}")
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
    unit = " per update" * equal_cost
    claim = f"no observable has a larger asymptotic variance{unit} under the first"
    return _order(first, second, partial(_efficiency, equal_cost), claim)

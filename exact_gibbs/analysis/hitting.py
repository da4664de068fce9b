"""Whether and when a chain gets somewhere. Times are in steps, and all concern the kernel as it is.

With parameters, an answer has a case of its own wherever the general formula is wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, ctx

from exact_gibbs import budget, limits
from exact_gibbs.algebra.linalg.operators import Operator, scalars_of
from exact_gibbs.algebra.quantity import needs_values, read_digits, to_digits
from exact_gibbs.algebra.scalars.conversion import names_of, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.vectors import Array, Vector, objects
from exact_gibbs.analysis.special_cases import (
    Exceptions,
    Formulas,
    by_cases,
    critical_for_classes,
    exceptions_to,
    show_exceptions,
    value_by_cases,
)
from exact_gibbs.errors import KernelError, ModelError, TooLargeError
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.reference import chain_of, require_kernel
from exact_gibbs.markov.absorption import divided, enclosed_until_exit, exit_chances, until_exit
from exact_gibbs.markov.classes import digraph
from exact_gibbs.targets.events import holds_at, read_event
from exact_gibbs.targets.space import State

_INVERSE_WORK = 445  # times states³; the default budget then reaches 512 states


@dataclass(frozen=True, repr=False)
class Absorption:
    """The closed classes, each state's chance to end in each, and its mean time to reach one."""

    classes: tuple[tuple[State, ...], ...]
    probabilities: dict[State, tuple[sp.Expr, ...]]
    times: dict[State, sp.Expr]
    exceptions: Exceptions = ()
    """The values of the parameters at which these are wrong."""

    def __repr__(self) -> str:
        return (
            f"Absorption(classes={self.classes}, probabilities={self.probabilities}, "
            f"times={self.times}){show_exceptions(self.exceptions)}"
        )


class _Paths:
    """The graph of an operator, backwards."""

    def __init__(self, operator: Operator) -> None:
        self.size = operator.shape[0]
        self.rows, self.columns, _ = operator.entries()

    def reaching(self, goal: Array, barred: Array) -> Array:
        """The states with a path to the goal that leaves no barred state."""
        from scipy.sparse.csgraph import breadth_first_order

        free, ends = ~barred[self.rows], np.flatnonzero(goal)
        tails = np.append(self.columns[free], np.full(len(ends), self.size))
        graph = digraph(tails, np.append(self.rows[free], ends), self.size + 1)
        return np.isin(np.arange(self.size), breadth_first_order(graph, self.size)[0])

    def sure(self, goal: Array) -> Array:
        """The states outside the goal from which it is hit with probability 1."""
        return np.asarray(~goal & ~self.reaching(~self.reaching(goal, goal), goal))


def _event(kernel: Kernel, event: Any) -> Callable[[Fixing], Array]:
    """Which of the kernel's states lie in the event, at any values of the parameters."""
    indicator = read_event(event, require_kernel(kernel).space)

    def states(fixing: Fixing) -> Array:
        chain = fixing.kernel(kernel)
        observable = fixing.observable(indicator) if fixing.point else indicator
        return holds_at(observable, chain.chain.states, chain.domain)

    return states


def _formulas(kernel: Kernel, values: dict[Any, sp.Expr]) -> Formulas:
    return Formulas(values, kernel.domain, critical_for_classes(kernel))


def _expr(value: Any) -> sp.Expr:
    return sp.oo if value is None else to_sympy(value)


def _matrix(kernel: Kernel, entries: Callable[[Kernel], Array]) -> sp.ImmutableMatrix:
    """A matrix over the kernel's states, from a function that gives it for any kernel."""

    def derive(fixing: Fixing) -> Formulas:
        chain = fixing.kernel(require_kernel(kernel))
        values = map(_expr, entries(chain).ravel())
        return _formulas(chain, dict(zip(product(chain.states, repeat=2), values)))

    by_pair, size = by_cases(derive), len(kernel.states)
    cells = [by_pair[pair] for pair in product(kernel.states, repeat=2)]
    return sp.ImmutableMatrix(size, size, cells)


def _exit_times(operator: Operator, inside: Array) -> Array:
    return until_exit(operator, inside, np.ones((len(inside), 1), dtype=object))[:, 0]


def hitting_probabilities(kernel: Kernel, event: Any, avoiding: Any = None) -> dict[State, sp.Expr]:
    """From each state, the probability of ever being in an event, before `avoiding` if given.

    An event is a condition, a function of the state, a dict of some variables' values, one state,
    or a list of states.

    >>> import exact_gibbs as eg
    >>> ruin = eg.from_matrix([[1, 0, 0], ["1 - p", 0, "p"], [0, 0, 1]])
    >>> hitting_probabilities(ruin, 2)
    {0: 0, 1: p, 2: 1}
    """
    goal = _event(kernel, event)
    barred = None if avoiding is None else _event(kernel, avoiding)

    def derive(fixing: Fixing) -> Formulas:
        inside = goal(fixing)
        avoided = barred(fixing) if barred else np.zeros_like(inside)
        return _hitting_probabilities(fixing.kernel(kernel), inside, avoided)

    return by_cases(derive)


def _hitting_probabilities(kernel: Kernel, goal: Array, barred: Array) -> Formulas:
    operator = kernel.chain.operator
    if (both := goal & barred).any():
        state = kernel.space.show(kernel.states[int(np.argmax(both))])
        raise ModelError(f"({state}) is both in the event and avoided; remove it from one")
    paths = _Paths(operator)
    hopeful = paths.reaching(goal, barred)
    risky = paths.reaching(~hopeful, goal)
    chances = exit_chances(operator, np.flatnonzero(hopeful & risky), [np.flatnonzero(~risky)])
    return _formulas(kernel, dict(zip(kernel.states, map(to_sympy, chances[:, 0]))))


def hitting_times(kernel: Kernel, event: Any) -> dict[State, sp.Expr]:
    """From each state, the mean steps to an event: 0 within it, and `oo` if it may never happen.

    >>> import exact_gibbs as eg
    >>> hitting_times(eg.random_scan(eg.models.two_spins("1/2")), (-1, -1))
    {(1, 1): 32/3, (1, -1): 20/3, (-1, 1): 20/3, (-1, -1): 0}
    """
    goal = _event(kernel, event)
    return by_cases(lambda fixing: _hitting_times(fixing.kernel(kernel), goal(fixing)))


def _hitting_times(kernel: Kernel, goal: Array) -> Formulas:
    operator = kernel.chain.operator
    inside = np.flatnonzero(_Paths(operator).sure(goal))
    times = objects(0 if own else None for own in goal)
    try:
        times[inside] = _exit_times(operator, inside)
    except TooLargeError as error:
        if kernel.parameters or len(inside) > limits.BALL_UNKNOWNS:
            raise
        raise TooLargeError(f"{error}, or call hitting_time_bounds") from None
    return _formulas(kernel, dict(zip(kernel.states, map(_expr, times))))


def hitting_time_bounds(
    kernel: Kernel, event: Any, digits: int = 10
) -> dict[State, tuple[sp.Expr, sp.Expr]]:
    """Rigorous rational bounds on `hitting_times`, where their exact values are too long.

    >>> import exact_gibbs as eg
    >>> leak = eg.from_matrix([["1 - exp(-1)", "exp(-1)"], [0, 1]])
    >>> [round(float(bound), 6) for bound in hitting_time_bounds(leak, 1)[0]]
    [2.718282, 2.718282]
    """
    operator, goal = require_kernel(kernel).chain.operator, _event(kernel, event)(Fixing({}))
    if names := names_of(scalars_of(operator)):
        raise needs_values("a numerical hitting time", names)
    inside = np.flatnonzero(_Paths(operator).sure(goal))
    steps = Vector(np.ones(len(inside), dtype=object))

    @cache
    def balls(_bits: int) -> Array:
        times = objects(arb(0) if own else arb.pos_inf() for own in goal)
        times[inside] = objects(enclosed_until_exit(operator, inside, steps))
        return times

    def ball(place: int) -> arb:
        return balls(ctx.prec)[place]

    digits = read_digits(digits)
    return {state: to_digits(partial(ball, k), digits) for k, state in enumerate(kernel.states)}


def absorption(kernel: Kernel) -> Absorption:
    """Which closed class the chain ends in, and how soon.

    >>> import exact_gibbs as eg
    >>> found = absorption(eg.from_matrix([[1, 0, 0], ["1/6", "1/2", "1/3"], [0, 0, 1]]))
    >>> found.classes, found.probabilities[1], found.times[1]
    (((0,), (2,)), (1/3, 2/3), 2)
    """
    general = _absorption(require_kernel(kernel))

    def figures(chain: Kernel, ends: Absorption) -> Formulas:
        closed_sets = list(map(frozenset, ends.classes))
        chances = {
            (state, closed): chance
            for state, row in ends.probabilities.items()
            for closed, chance in zip(closed_sets, row)
        }
        return _formulas(chain, {**chances, **ends.times})

    def derive(fixing: Fixing) -> Formulas:
        chain = fixing.kernel(kernel)
        return figures(chain, _absorption(chain))

    if not kernel.parameters:
        return general
    return replace(general, exceptions=exceptions_to(figures(kernel, general), derive))


def _absorption(kernel: Kernel) -> Absorption:
    operator, states = kernel.chain.operator, kernel.states
    parts = chain_of(kernel).classes
    classes = parts.closed_members
    passing, times = parts.transient, np.zeros(len(states), dtype=object)
    times[passing] = _exit_times(operator, passing)
    chances = exit_chances(operator, passing, classes)
    return Absorption(
        tuple(tuple(states[i] for i in own.tolist()) for own in classes),
        {state: tuple(map(to_sympy, row)) for state, row in zip(states, chances)},
        dict(zip(states, map(to_sympy, times))),
    )


class _Visits:
    """The mean visits to each state before the chain is at the first state of a closed class."""

    def __init__(self, kernel: Kernel) -> None:
        self.operator = require_kernel(kernel).chain.operator
        size = self.operator.shape[0]
        budget.spend(
            _INVERSE_WORK * size**3,
            f"an exact inverse on {size:,} states",
            "use hitting_times for one event",
        )
        self.size, self.passing = size, chain_of(kernel).classes.transient
        self.laws = [(own, objects(law.scalars())) for own, law in chain_of(kernel).closed_laws]

    @cached_property
    def counts(self) -> Array:
        inside = np.delete(np.arange(self.size), [own[0] for own, _ in self.laws])
        counts = np.full((self.size, self.size), ZERO, dtype=object)
        identity = np.identity(len(inside), dtype=object)
        counts[np.ix_(inside, inside)] = until_exit(self.operator, inside, identity)
        return counts


def fundamental_matrix(kernel: Kernel) -> sp.ImmutableMatrix:
    """Z = (I − K + Π)⁻¹ over the kernel's states, where row x of Π is the long-run law from x.

    Between transient states this is (I − Q)⁻¹, the mean visits of an absorbing chain.

    >>> import exact_gibbs as eg
    >>> fundamental_matrix(eg.from_matrix([[0, 1], [1, 0]])).tolist()
    [[3/4, 1/4], [1/4, 3/4]]
    """
    return _matrix(kernel, _fundamental_matrix)


def _fundamental_matrix(kernel: Kernel) -> Array:
    visits = _Visits(kernel)
    ends = exit_chances(visits.operator, visits.passing, [own for own, _ in visits.laws])
    centred = visits.counts.copy()  # Z = (I − Π)·counts·(I − Π) + Π
    for (own, law), chances in zip(visits.laws, ends.T):
        centred[:, own] -= np.outer(visits.counts.dot(chances), law)
    for (own, law), chances in zip(visits.laws, ends.T):
        row = law.dot(centred[own])
        row[own] -= law
        some = np.flatnonzero(chances)
        centred[some] -= np.outer(chances[some], row)
    return centred


def passage_times(kernel: Kernel) -> sp.ImmutableMatrix:
    """Mean steps from each state to each other, with return times on the diagonal.

    An entry is `oo` where the chain may never get there.

    >>> import exact_gibbs as eg
    >>> passage_times(eg.from_matrix([["1 - p", "p"], ["q", "1 - q"]])).tolist()
    [[(p + q)/q, 1/p], [1/q, (p + q)/p]]
    """
    return _matrix(kernel, _passage_times)


def _passage_times(kernel: Kernel) -> Array:
    visits = _Visits(kernel)
    operator, size = visits.operator, visits.size
    times = np.full((size, size), None, dtype=object)
    for own, law in visits.laws:
        counts = visits.counts[np.ix_(own, own)]
        home, returns = counts.sum(axis=1), ONE / law
        block = (counts.diagonal() - counts) * returns + home[:, None] - home
        times[np.ix_(own, own)] = block + np.diag(returns)
    paths, passing = _Paths(operator), np.isin(np.arange(size), visits.passing)
    for j in range(size if passing.any() else 0):
        inside = np.flatnonzero(paths.sure(np.arange(size) == j) & passing)
        known = objects(0 if i == j or own is None else own for i, own in enumerate(times[:, j]))
        rewards = 1 + divided(operator.act(known, False)[inside], operator.denominator)
        times[inside, j] = until_exit(operator, inside, rewards[:, None])[:, 0]
    return times


def kemeny_constant(kernel: Kernel) -> sp.Expr:
    """The mean steps to a state drawn from the stationary law, which is the same from every start.

    Being there already counts as 0, so this is Σ 1/(1 − λ) over the eigenvalues but one 1. It is
    `oo` for several closed classes.

    >>> import exact_gibbs as eg
    >>> kemeny_constant(eg.from_matrix([["1 - p", "p"], ["q", "1 - q"]]))
    1/(p + q)
    """

    def derive(fixing: Fixing) -> Formulas:
        chain = fixing.kernel(require_kernel(kernel))
        return _formulas(chain, {None: _kemeny_constant(chain)})

    return value_by_cases(derive)


def _kemeny_constant(kernel: Kernel) -> sp.Expr:
    parts = chain_of(kernel).classes
    if parts.closed.sum() > 1:
        return sp.oo
    if len(passing := parts.transient):
        raise KernelError(
            f"({kernel.space.show(kernel.states[passing[0]])}) is transient, so the time depends "
            "on the start and is no constant; use passage_times"
        )
    visits = _Visits(kernel)
    return to_sympy(visits.counts.trace() - visits.laws[0][1].dot(visits.counts.sum(axis=1)))

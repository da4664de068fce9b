"""Closed forms for probabilities, whole laws, variances and chi-square, and within a sweep.

`phase=j` looks at the chain after n whole steps and then the first j updates of the next.
"""

from functools import partial
from itertools import count
from typing import Any

import numpy as np
import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.operators import Product
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.polynomials import Poly, divide, factorise, polynomial
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.scalars.vectors import Vector, boxed
from exact_gibbs.algebra.sequences.recurrences import Recurrent, orbit
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm, closed_form, form_of
from exact_gibbs.analysis.closed_forms.squares import Summand, SumOfSquares
from exact_gibbs.analysis.phases import observed_on, stages
from exact_gibbs.analysis.questions import fixed_question, pin, read_start
from exact_gibbs.errors import KernelError, TooLargeError
from exact_gibbs.kernels.chains import chain_from
from exact_gibbs.kernels.kernel import Fixing, Kernel, Step, require_kernel
from exact_gibbs.markov.reversibility import balanced_entries
from exact_gibbs.targets.events import holds_at, read_event
from exact_gibbs.targets.functions import is_formula, scope
from exact_gibbs.targets.observables import read_observable
from exact_gibbs.targets.space import State, States


def _first_updates(kernel: Kernel, states: States, phase: Any) -> list[Step]:
    """The first `phase` updates of a step that begins on these states."""
    if not hasattr(phase, "__index__") or not 0 <= phase <= len(kernel.phases):
        raise KernelError(
            f"phase must be a whole number from 0 to {len(kernel.phases)}, the updates in a step "
            f"of {kernel.name}, not {phase!r}"
        )
    return stages(kernel, states, "update")[:phase] if phase else []


def _moment_form(kernel: Kernel, observable: Any, start: Any, phase: int, power: int) -> ClosedForm:
    """E[f^power] after n steps and some updates, which is μKⁿ·(P₁⋯Pⱼ f^power)."""
    observable, start = pin(kernel, observable, start)
    function = read_observable(observable, kernel.space, kernel.domain)
    if phase == 0 and is_formula(function) and (power == 1 or not kernel.base.is_listable):
        # This way may do without a list of states. A square has many more terms than the formula,
        # so it is expanded only if there can be no such list.
        return closed_form(kernel, function if power == 1 else sp.expand(function**power), start)
    chain, initial = read_start(kernel, start)
    updates = _first_updates(kernel, chain.states, phase)
    (table,) = observed_on(observable, kernel, [updates[-1].states if updates else chain.states])
    values = table.map(lambda value: value**power).vector()
    for update in reversed(updates):
        values = update.operator.pull(values)

    def rederive(fixing: Fixing) -> ClosedForm:
        return _moment_form(*fixed_question(fixing, kernel, observable, start), phase, power)

    return form_of(orbit(initial, chain.operator, values), kernel, start, rederive, table.values)


def phase_forms(kernel: Kernel, observable: Any, start: Any) -> tuple[ClosedForm, ...]:
    """The mean after every single update: entry j is for n sweeps and then j more updates.

    >>> import exact_gibbs as eg
    >>> phase_forms(eg.systematic_scan(eg.models.two_spins()), "x*y", (1, 1))
    (r for n >= 1; 1 at n = 0, r)
    """
    phases = range(max(1, len(require_kernel(kernel).phases)))
    return tuple(_moment_form(kernel, observable, start, phase, 1) for phase in phases)


def probability_form(kernel: Kernel, event: Any, start: Any, *, phase: int = 0) -> ClosedForm:
    """The probability of an event after n steps.

    An event is a condition, a function of the state, a dict of some variables' values, one state,
    or a list of states.

    >>> import exact_gibbs as eg
    >>> probability_form(eg.random_scan(eg.models.two_spins("1/2")), "x == 1", (1, 1))
    (1 + (3/4)**n)/2
    """
    space = require_kernel(kernel).space
    indicator = read_observable(read_event(event, space), space, kernel.domain)
    # The event is checked on the states that are observed, or if they cannot be listed, on all the
    # values of its own variables.
    if kernel.base.is_listable or not is_formula(indicator):
        states = chain_from(kernel, start).states
        if updates := _first_updates(kernel, states, phase):
            states = updates[-1].states
    else:
        states = space.sub(scope(space, indicator)).everything()
    holds_at(indicator, states, kernel.domain)  # refuses what is not true or false at each state
    return _moment_form(kernel, indicator, start, phase, 1)


def variance_form(kernel: Kernel, observable: Any, start: Any, *, phase: int = 0) -> ClosedForm:
    """The variance of an observable after n steps.

    >>> import exact_gibbs as eg
    >>> variance_form(eg.random_scan(eg.models.two_spins("1/2")), "x", (1, 1))
    1 - (9/16)**n
    """
    observable, start = pin(kernel, observable, start)
    mean, square = (_moment_form(kernel, observable, start, phase, power) for power in (1, 2))

    def rederive(fixing: Fixing) -> ClosedForm:
        return variance_form(*fixed_question(fixing, kernel, observable, start), phase=phase)

    summands = [Summand(-ONE, mean, 2), Summand(ONE, square, 1)]
    # E[f²] − E[f]² has the roots of E[f²], the products of two roots of E[f], and perhaps 1.
    order = square.order + mean.order * (mean.order + 1) // 2 + 1
    return SumOfSquares(summands, square.order + mean.order + 1, order, rederive).simplest()


def _law_recurrence(kernel: Kernel, start: Any, phase: int) -> tuple[States, Poly, list[Vector]]:
    """The states; the least p with μ·p(K) = 0; and as many first laws as p has degree.

    The mean of a random observable almost always has this recurrence, and never a longer one. So
    that is the guess, and μ·p(K) = 0 is then checked. The laws after `phase` more updates are
    linear in those after whole steps, so they satisfy it too. They are the ones returned.
    """
    chain, initial = read_start(kernel, start)
    states, updates = chain.states, _first_updates(kernel, chain.states, phase)
    if len(states) ** 2 > limits.MATRIX_ENTRIES:
        raise TooLargeError(
            f"closed forms for all of {len(states):,} states are past the limit; "
            "use probability_form for single states or events"
        )
    for seed in count():
        probe = np.random.default_rng(seed).integers(1, 2**16, len(states)).astype(object)
        recurrence, laws = orbit(initial, chain.operator, Vector(probe)).polynomial, [initial]
        for _ in range(recurrence.degree()):
            laws.append(chain.operator.push(laws[-1]))
        scales = Vector.of(
            quotient(c, law.denominator) for c, law in zip(recurrence.coeffs(), laws)
        )
        if not np.any(sum(law.numerators * boxed(c) for c, law in zip(scales.numerators, laws))):
            break
    for update in updates:
        laws, states = list(map(update.operator.push, laws)), update.states
    return states, recurrence, laws[:-1]


def _shortest(recurrence: Poly, factors: list[tuple[Poly, int]], first: list[Scalar]) -> Recurrent:
    """The minimal recurrence of a sequence that satisfies this one, whose factors are given.

    It is the denominator of the generating function in lowest terms.
    """
    numerator = Recurrent(recurrence, tuple(first)).top
    for factor, power in factors:
        for _ in range(power):
            reduced, remainder = divide(numerator, factor)
            if remainder.degree() < 0:
                numerator, recurrence = reduced, divide(recurrence, factor)[0]
    return Recurrent(recurrence, tuple(first[: recurrence.degree()]))


def law_form(kernel: Kernel, start: Any, *, phase: int = 0) -> dict[State, ClosedForm]:
    """The probability of each state after n steps.

    >>> import exact_gibbs as eg
    >>> law_form(eg.from_matrix([["2/3", "1/3"], [0, 1]]), 0)
    {0: (2/3)**n, 1: 1 - (2/3)**n}
    """
    _, start = pin(kernel, 0, start)  # 0 stands in for an observable
    states, recurrence, laws = _law_recurrence(kernel, start, phase)
    factors = factorise(recurrence)

    def rederive(state: State, fixing: Fixing) -> ClosedForm:
        return probability_form(fixing.kernel(kernel), [state], fixing.start(start), phase=phase)

    sequences = dict.fromkeys(kernel.states, Recurrent(polynomial([ONE]), ()))  # always 0
    for i, state in enumerate(states.tuples()):
        sequences[state] = _shortest(recurrence, factors, [law[i] for law in laws])
    return {
        state: form_of(sequence, kernel, start, partial(rederive, state))
        for state, sequence in sequences.items()
    }


def chi_square_form(kernel: Kernel, start: Any) -> ClosedForm:
    """The chi-square distance to the target after n steps from a start.

    >>> import exact_gibbs as eg
    >>> chi_square_form(eg.systematic_scan(eg.models.two_spins("1/2")), (1, 1))
    (1/16)**(n - 1)/4 for n >= 1; 5/3 at n = 0
    """
    _, start = pin(kernel, 0, start)  # 0 stands in for an observable
    chain, initial = read_start(kernel, start)
    masses = chain.law.scalars()

    def rederive(fixing: Fixing) -> ClosedForm:
        return chi_square_form(fixing.kernel(kernel), fixing.start(start))

    if all(masses) and balanced_entries(chain.operator, chain.law) is not None:
        # A reversible K is self-adjoint in L²(π), so ‖Kⁿh‖² = ⟨h, K²ⁿh⟩ for h = μ/π − 1.
        density = Vector.of(p / mass - 1 for p, mass in zip(initial.scalars(), masses))
        two_steps = Product([chain.operator] * 2)
        return form_of(orbit(initial, two_steps, density), kernel, start, rederive)
    _, recurrence, laws = _law_recurrence(kernel, start, 0)
    factors, summands = factorise(recurrence), []
    for i, mass in enumerate(masses):
        errors = [law[i] - mass for law in laws]  # constants satisfy the recurrence too
        if mass:
            form = form_of(_shortest(recurrence, factors, errors), kernel, start, rederive)
            summands.append(Summand(1 / mass, form, 2))
        elif any(errors):
            raise KernelError(
                f"the chain can be at ({kernel.space.show(chain.states[i])}), which has weight 0, "
                "and chi-square is then infinite; use distance for single steps"
            )
    order = recurrence.degree()  # the roots of the squares are products of two of its roots
    return SumOfSquares(summands, order, order * (order + 1) // 2, rederive).simplest()

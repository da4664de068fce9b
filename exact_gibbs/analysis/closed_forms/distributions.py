"""Closed forms for probabilities, whole laws, variances and chi-square, and within a sweep.

`phase=j` looks at the chain after n whole steps and then the first j updates of the next.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.operators import Product
from exact_gibbs.algebra.scalars.conversion import exact, quotient, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.polynomials import Poly, divide, factorise, polynomial
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar
from exact_gibbs.algebra.scalars.vectors import Vector, boxed
from exact_gibbs.algebra.sequences.eventual_sign import term
from exact_gibbs.algebra.sequences.recurrences import Recurrent, minimal, orbit
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm, closed_form, piecewise
from exact_gibbs.analysis.laws import pin, read_start, read_steps
from exact_gibbs.analysis.mixing.distances import chain_for_distance
from exact_gibbs.analysis.phases import form_of, observed_on, stages
from exact_gibbs.analysis.special_cases import Exceptions, show_exceptions
from exact_gibbs.errors import KernelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Fixing, Kernel, Step
from exact_gibbs.kernels.reference import require_kernel
from exact_gibbs.markov.gap_reversible import balanced_entries
from exact_gibbs.targets.events import holds_at, read_event
from exact_gibbs.targets.functions import is_formula, scope
from exact_gibbs.targets.observables import read_observable
from exact_gibbs.targets.space import State, States
from exact_gibbs.text import typeset

_MERGED = {True: 60, False: 16}  # order up to which squares are multiplied out, by rationality


@dataclass(frozen=True, eq=False, repr=False)
class SquaresForm:
    """Σ weight·form(n)^power, for a sequence whose own recurrence would be too long to read.

    It has `expr`, `tail`, `valid_from`, `limit`, `exceptions`, `evalf`, `subs` and calls, like a
    `ClosedForm`.
    """

    terms: Sequence[tuple[Scalar, ClosedForm, int]]
    rederive: Callable[[Fixing], "ClosedForm | SquaresForm"]

    def _sum(self, part: Callable[[ClosedForm], Any]) -> sp.Expr:
        return sp.Add(*(to_sympy(w) * part(form) ** power for w, form, power in self.terms))

    @property
    def valid_from(self) -> int:
        """The first n from which `tail` is known to be right."""
        return max(form.valid_from for _, form, _ in self.terms)

    @cached_property
    def tail(self) -> sp.Expr:
        """The formula for n ≥ `valid_from`."""
        return self._sum(lambda form: form.tail)

    @cached_property
    def expr(self) -> sp.Expr:
        """The formula in `eg.n` for every n ≥ 0."""
        return piecewise(map(self, range(self.valid_from)), self.tail)

    @cached_property
    def limit(self) -> sp.Expr:
        """The limit as n grows."""
        if any(form.limit is None for _, form, _ in self.terms):
            raise UndecidedError("the chain is periodic; take a power of the kernel")
        return to_sympy(exact(self._sum(lambda form: form.limit)))

    @property
    def exceptions(self) -> Exceptions:
        """Where the formula or limit may fail: dicts of values, or expressions zero there."""
        places = [place for _, form, _ in self.terms for place in form.exceptions]
        return tuple(place for k, place in enumerate(places) if place not in places[:k])

    def __call__(self, steps: int) -> sp.Expr:
        """The exact value after some steps."""
        steps = read_steps(steps)
        return to_sympy(sum((w * term(f.sequence, steps) ** k for w, f, k in self.terms), ZERO))

    def evalf(self, steps: int, digits: int = 15) -> mpmath.mpf:
        """The value after any number of steps, with so many correct significant digits.

        Terms that cancel to a thousand digits beyond those asked for give 0.
        """
        for spare in (10, 100, 1000):
            with mpmath.workdps(own := digits + spare):
                parts = [
                    form.evalf(steps, own) ** power * mpmath.mpf(sp.N(to_sympy(weight), own))
                    for weight, form, power in self.terms
                ]
                if abs(total := sum(parts)) * 10 ** (spare - 2) >= sum(map(abs, parts)):
                    return total
        return mpmath.mpf(0)

    def subs(
        self, values: Mapping[Any, object] | None = None, /, **named: object
    ) -> "ClosedForm | SquaresForm":
        """The closed form, derived afresh at values of the parameters."""
        domain = self.terms[0][1].domain
        return self.rederive(Fixing(domain.point({**(values or {}), **named})))

    def __repr__(self) -> str:
        if sum(form.order for _, form, _ in self.terms) > 12:
            return f"a sum of powers of {len(self.terms):,} closed forms (see .expr)"
        text = typeset.text(self.tail) + f" for n >= {self.valid_from}" * bool(self.valid_from)
        return text + show_exceptions(self.exceptions)


def _combined(
    terms: list[tuple[Scalar, ClosedForm, int]], order: int, again: Callable[[Fixing], Any]
) -> ClosedForm | SquaresForm:
    """One closed form where that reads well. The sum has a recurrence of at most this order."""
    forms = [form for _, form, _ in terms]
    rational = not any(isinstance(c, Ratio) for f in forms for c in f.sequence.polynomial.coeffs())
    if order <= _MERGED[rational] and all(
        p.degree() == 1 or p[0] ** 2 == 1 for form in forms for p in form.factors
    ):
        sums = (sum((w * term(f.sequence, t) ** k for w, f, k in terms), ZERO) for t in count())
        with suppress(TooLargeError):
            return ClosedForm(minimal(sums, order), forms[0].domain, again, forms[0].critical)
    return SquaresForm(terms, again)


def _seen(kernel: Kernel, start: Any, phase: Any) -> tuple[Step, Vector, list[Step]]:
    """The chain, the start, and the first updates of a step."""
    chain, law = read_start(kernel, start)
    if not hasattr(phase, "__index__") or not 0 <= phase <= len(kernel.phases):
        raise KernelError(
            f"phase must be a whole number from 0 to {len(kernel.phases)}, the updates in a step "
            f"of {kernel.name}, not {phase!r}"
        )
    return (
        Step(chain.operator, chain.states),
        law,
        stages(kernel, chain.states, "update")[:phase] if phase else [],
    )


def _mean_form(kernel: Kernel, observable: Any, start: Any, phase: int, power: int) -> ClosedForm:
    """E[observable^power]."""
    observable, start = pin(kernel, observable, start)
    function = read_observable(observable, kernel.space, kernel.domain)
    if phase == 0 and is_formula(function) and (power == 1 or not kernel.base.is_listable):
        return closed_form(kernel, function if power == 1 else sp.expand(function**power), start)
    (operator, states), law, head = _seen(kernel, start, phase)
    (table,) = observed_on(observable, kernel, [head[-1].states if head else states])
    values = table.map(lambda value: value**power).vector()
    for step in reversed(head):
        values = step.operator.pull(values)

    def again(fixing: Fixing) -> ClosedForm:
        fixed = fixing.kernel(kernel), fixing.observable(observable), fixing.start(start)
        return _mean_form(*fixed, phase, power)

    return form_of(orbit(law, operator, values), kernel, start, again, table.values)


def phase_forms(kernel: Kernel, observable: Any, start: Any) -> tuple[ClosedForm, ...]:
    """The mean after every single update: entry j is for n sweeps and then j more updates.

    >>> import exact_gibbs as eg
    >>> phase_forms(eg.systematic_scan(eg.models.two_spins()), "x*y", (1, 1))
    (r for n >= 1; 1 at n = 0, r)
    """
    phases = range(max(1, len(require_kernel(kernel).phases)))
    return tuple(_mean_form(kernel, observable, start, phase, 1) for phase in phases)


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
    if kernel.base.is_listable or not is_formula(indicator):
        (_, states), _, head = _seen(kernel, start, phase)
        holds_at(indicator, head[-1].states if head else states, kernel.domain)
    else:
        holds_at(indicator, space.sub(scope(space, indicator)).everything(), kernel.domain)
    return _mean_form(kernel, indicator, start, phase, 1)


def variance_form(
    kernel: Kernel, observable: Any, start: Any, *, phase: int = 0
) -> ClosedForm | SquaresForm:
    """The variance of an observable after n steps.

    >>> import exact_gibbs as eg
    >>> variance_form(eg.random_scan(eg.models.two_spins("1/2")), "x", (1, 1))
    1 - (9/16)**n
    """
    observable, start = pin(kernel, observable, start)
    mean, square = (_mean_form(kernel, observable, start, phase, power) for power in (1, 2))
    return _combined(
        [(-ONE, mean, 2), (ONE, square, 1)],
        square.order + mean.order * (mean.order + 1) // 2 + 1,
        lambda fixing: variance_form(
            fixing.kernel(kernel), fixing.observable(observable), fixing.start(start), phase=phase
        ),
    )


def _all_laws(kernel: Kernel, start: Any, phase: int) -> tuple[States, Poly, list[Vector]]:
    """The least recurrence of the whole law, and as many first laws as it has order."""
    (operator, states), first, head = _seen(kernel, start, phase)
    if len(states) ** 2 > limits.MATRIX_ENTRIES:
        raise TooLargeError(
            f"closed forms for all of {len(states):,} states are past the limit; "
            "use probability_form for single states or events"
        )
    for seed in count():  # one random observable has that recurrence, unless it is unlucky
        probe = np.random.default_rng(seed).integers(1, 2**16, len(states)).astype(object)
        poly, laws = orbit(first, operator, Vector(probe)).polynomial, [first]
        for _ in range(poly.degree()):
            laws.append(operator.push(laws[-1]))
        scales = Vector.of(quotient(c, law.denominator) for c, law in zip(poly.coeffs(), laws))
        if not np.any(sum(law.numerators * boxed(c) for c, law in zip(scales.numerators, laws))):
            break
    for step in head:
        laws, states = list(map(step.operator.push, laws)), step.states
    return states, poly, laws[:-1]


def _shortest(poly: Poly, factors: list[tuple[Poly, int]], first: list[Scalar]) -> Recurrent:
    """The minimal recurrence of a sequence that has this one."""
    top = Recurrent(poly, tuple(first)).top
    for factor, power in factors:
        for _ in range(power):
            whole, rest = divide(top, factor)
            if rest.degree() < 0:
                top, poly = whole, divide(poly, factor)[0]
    return Recurrent(poly, tuple(first[: poly.degree()]))


def law_form(kernel: Kernel, start: Any, *, phase: int = 0) -> dict[State, ClosedForm]:
    """The probability of each state after n steps.

    >>> import exact_gibbs as eg
    >>> law_form(eg.from_matrix([["2/3", "1/3"], [0, 1]]), 0)
    {0: (2/3)**n, 1: 1 - (2/3)**n}
    """
    start = pin(kernel, 0, start)[1]
    states, poly, laws = _all_laws(kernel, start, phase)
    factors = factorise(poly)

    def again(state: State, fixing: Fixing) -> ClosedForm:
        return probability_form(fixing.kernel(kernel), [state], fixing.start(start), phase=phase)

    found = {
        state: _shortest(poly, factors, [law[i] for law in laws])
        for i, state in enumerate(states.tuples())
    }
    nothing = Recurrent(polynomial([ONE]), ())
    return {
        state: form_of(found.get(state, nothing), kernel, start, partial(again, state))
        for state in dict.fromkeys([*kernel.states, *found])
    }


def chi_square_form(kernel: Kernel, start: Any) -> ClosedForm | SquaresForm:
    """The chi-square distance to the target after n steps from a start.

    >>> import exact_gibbs as eg
    >>> chi_square_form(eg.systematic_scan(eg.models.two_spins("1/2")), (1, 1))
    (1/16)**(n - 1)/4 for n >= 1; 5/3 at n = 0
    """
    start = pin(kernel, 0, start)[1]
    started, first = read_start(kernel, start)
    operator, states = started.operator, started.states
    pi = chain_for_distance(kernel, start).law

    def again(fixing: Fixing) -> Any:
        return chi_square_form(fixing.kernel(kernel), fixing.start(start))

    masses = pi.scalars()
    if all(masses) and balanced_entries(operator, pi) is not None:  # then it is μ·K^(2n)·(μ/π − 1)
        density = Vector.of(own / mass - 1 for own, mass in zip(first.scalars(), masses))
        return form_of(orbit(first, Product([operator] * 2), density), kernel, start, again)
    _, poly, laws = _all_laws(kernel, start, 0)
    factors, terms = factorise(poly), []
    for i, mass in enumerate(masses):
        gaps = [law[i] - mass for law in laws]
        if mass:
            terms.append(
                (1 / mass, form_of(_shortest(poly, factors, gaps), kernel, start, again), 2)
            )
        elif any(gaps):
            raise KernelError(
                f"the chain can be at ({kernel.space.show(states[i])}), which has weight 0, and "
                "chi-square is then infinite; use distance for single steps"
            )
    return _combined(terms, poly.degree() * (poly.degree() + 1) // 2, again)

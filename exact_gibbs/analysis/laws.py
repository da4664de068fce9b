"""Where a chain is after some steps, and where it ends up.

From a law μ, the law after n steps is μKⁿ, and the mean of an observable f is μKⁿf. In the long run
the chain lies in one of its closed classes, each of which has exactly one stationary law.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.rational_functions import Ratio
from exact_gibbs.algebra.scalars.vectors import Vector, sum_by
from exact_gibbs.analysis.questions import (
    domain_from,
    fixed_question,
    read_start,
    read_steps,
    read_system,
)
from exact_gibbs.analysis.special_cases import (
    Formulas,
    ListWithExceptions,
    by_cases,
    critical_for_graph,
    value_by_cases,
    with_exceptions,
)
from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.kernel import Fixing, Kernel, require_kernel
from exact_gibbs.kernels.special_values import critical_values
from exact_gibbs.targets.space import State, States
from exact_gibbs.targets.target import Target

_BITS_A_DEGREE = 64  # the size that is assumed for one coefficient of a polynomial


@dataclass(frozen=True)
class CommunicatingClass:
    """States that all reach each other. `period` is 0 for one that never returns to itself.

    `mass` is their probability under the target; None for a matrix without one.
    """

    states: tuple[State, ...]
    closed: bool
    period: int
    mass: sp.Expr | None

    def __repr__(self) -> str:
        kind = "closed" if self.closed else "transient"
        mass = "" if self.mass is None else f", mass {self.mass}"
        states = show_first(self.states, 4)
        return f"<{kind} class of {len(self.states)}: {states}; period {self.period}{mass}>"


def show_first(states: tuple[State, ...], most: int) -> str:
    """Some states, with dots in place of all but the first few."""
    shown = ", ".join(map(str, states[:most]))
    return shown if len(states) <= most else f"{shown}, ..."


def advance(operator: Operator, vector: Vector, steps: int, *, forward: bool) -> Vector:
    """vKⁿ if forward, else Kⁿv. Each step lengthens the numbers by the operator's denominator."""
    scale = operator.denominator
    if isinstance(scale, Ratio):
        bits = _BITS_A_DEGREE * scale.numerator.total_degree()
    else:
        bits = scale.bit_length()
    if steps * max(bits, 1) > limits.NUMBER_BITS:
        raise TooLargeError(
            f"after {steps:,} steps the exact values would pass {limits.NUMBER_BITS:,} bits; "
            "use comparison.closed_form, whose `evalf` takes any number of steps"
        )
    numerators = next(islice(operator.powers(vector.numerators, forward), steps, None))
    return Vector(numerators, vector.denominator * scale**steps)


def by_state(states: States, values: Vector) -> dict[State, sp.Expr]:
    return dict(zip(states.tuples(), values.exprs()))


def law(kernel: Kernel, start: Any, steps: int) -> dict[State, sp.Expr]:
    """The probability of each of the kernel's states after some steps from a state or `Target`.

    >>> import exact_gibbs as eg
    >>> law(eg.random_scan(eg.models.two_spins("1/2")), (1, 1), 1)
    {(1, 1): 3/4, (1, -1): 1/8, (-1, 1): 1/8, (-1, -1): 0}
    """

    def derive(fixing: Fixing) -> Formulas:
        """μKⁿ is a polynomial in the entries, so it stays right where a transition vanishes."""
        fixed = fixing.kernel(require_kernel(kernel))
        chain, initial = read_start(fixed, fixing.start(start))
        final = advance(chain.operator, initial, read_steps(steps), forward=True)
        critical = critical_values(fixed, graph=False)
        return Formulas(by_state(chain.states, final), chain.domain, critical)

    return by_cases(derive, absent=sp.S.Zero)


def mean(kernel: Kernel, observable: Any, start: Any, steps: int) -> sp.Expr:
    """The expectation of an observable after some steps from a state or `Target`.

    >>> import exact_gibbs as eg
    >>> mean(eg.systematic_scan(eg.models.two_spins()), "y", (1, 1), 3)
    r**6
    """
    steps = read_steps(steps)
    half = steps // 2  # meeting in the middle halves the length of the numbers

    def derive(fixing: Fixing) -> Formulas:
        """μKⁿf is a polynomial in the entries, so it stays right where a transition vanishes."""
        fixed, observed, origin = fixed_question(fixing, kernel, observable, start)
        initial, operator, function = read_system(fixed, observed, origin)
        pushed = advance(operator, initial, half, forward=True)
        value = to_sympy(pushed.dot(advance(operator, function, steps - half, forward=False)))
        critical = critical_values(fixed, graph=False)
        return Formulas({None: value}, domain_from(fixed, origin), critical)

    return value_by_cases(derive)


def classes(kernel: Kernel) -> ListWithExceptions[CommunicatingClass]:
    """The communicating classes, in order of their first state.

    The list's `exceptions` are the values of the parameters at which the classes are others.

    >>> import exact_gibbs as eg
    >>> classes(eg.from_matrix([[0, 1], [1, 0]]))
    [<closed class of 2: 0, 1; period 2>]
    """

    def numbers_to_compare(parts: list[CommunicatingClass]) -> dict[Any, sp.Expr]:
        """The masses. All else about a class is in its key, so a change in that shows too."""
        return {(c.states, c.closed, c.period): c.mass or sp.S.Zero for c in parts}

    result = with_exceptions(
        kernel, lambda k: classes_under(k, k.target), numbers_to_compare, critical_for_graph
    )
    return ListWithExceptions(*result)


def classes_under(kernel: Kernel, target: Target | None) -> list[CommunicatingClass]:
    """The classes of the chain on any target, with their masses under it."""
    chain = chain_of(kernel, target)
    parts, states = chain.classes, chain.states.tuples()
    masses: list[Any] = [None] * len(parts.closed)
    if target is not None:
        pi = target.law_on(chain.states)
        masses = Vector(sum_by(parts.labels, pi.numerators, len(masses)), pi.denominator).exprs()
    members = (tuple(states[i] for i in places.tolist()) for places in parts.members)
    return list(
        map(CommunicatingClass, members, parts.closed.tolist(), parts.periods.tolist(), masses)
    )


def stationary_laws(kernel: Kernel) -> ListWithExceptions[dict[State, sp.Expr]]:
    """One law for each closed class, on its states. Every stationary law is a mixture of these.

    The list's `exceptions` are the values of the parameters at which the laws are others.

    >>> import exact_gibbs as eg
    >>> stationary_laws(eg.from_matrix([["1/2", "1/2"], [1, 0]]))
    [{0: 2/3, 1: 1/3}]
    """

    def laws_of(fixed: Kernel) -> list[dict[State, sp.Expr]]:
        chain = fixed.chain
        return [by_state(chain.states.take(places), law) for places, law in chain.closed_laws]

    def numbers_to_compare(laws: list[dict[State, sp.Expr]]) -> dict[Any, sp.Expr]:
        """Each mass. A law stays right if it loses a state to which its formula then gives 0."""
        return {(k, state): p for k, law in enumerate(laws) for state, p in law.items()}

    result = with_exceptions(kernel, laws_of, numbers_to_compare, absent=sp.S.Zero)
    return ListWithExceptions(*result)

"""Where a chain is after some steps, and where it ends up."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.rational_functions import Ratio
from exact_gibbs.algebra.scalars.vectors import Vector, sum_by
from exact_gibbs.analysis.closed_forms.local_terms import local_system
from exact_gibbs.analysis.special_cases import (
    Formulas,
    ListWithExceptions,
    by_cases,
    critical_for_classes,
    exceptions_to,
    value_by_cases,
)
from exact_gibbs.errors import KernelError, TooLargeError
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.reference import chain_from, chain_of, critical_values, require_kernel
from exact_gibbs.markov.chain import Chain
from exact_gibbs.targets.functions import pinned
from exact_gibbs.targets.observables import Fixed, observe
from exact_gibbs.targets.space import State, States
from exact_gibbs.targets.target import Target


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
        shown = ", ".join(map(str, self.states[:4])) + ", ..." * (len(self.states) > 4)
        kind = "closed" if self.closed else "transient"
        mass = "" if self.mass is None else f", mass {self.mass}"
        return f"<{kind} class of {len(self.states)}: {shown}; period {self.period}{mass}>"


def read_start(kernel: Kernel, start: Any) -> tuple[Chain[States], Vector]:
    """The kernel's chain from a start, and the start as a law on it."""
    chain = chain_from(kernel, start)
    assert isinstance(chain.start, Vector)
    return chain, chain.start


def read_system(kernel: Kernel, observable: Any, start: Any) -> tuple[Vector, Operator, Vector]:
    """(μ, M, f) with E[observable after n steps] = μ Mⁿ f, on local terms if they are fewer."""
    if (system := local_system(require_kernel(kernel), observable, start)) is not None:
        return system
    started, law = read_start(kernel, start)
    operator, states = started.operator, started.states
    return law, operator, observe(observable, states, kernel.domain)


def pin(kernel: Kernel, observable: Any, start: Any) -> tuple[Any, Any]:
    """The observable and the start, fit to be read again after `subs`."""
    space = require_kernel(kernel).space
    if not isinstance(start, Target | None):
        start = space.state(space.code(start))
    if not isinstance(observable, Fixed):
        observable = pinned(
            observable, space, lambda: read_start(kernel, start)[0].states, "the observable"
        )
    return observable, start


def fixed_question(
    fixing: Fixing, kernel: Kernel, observable: Any, start: Any
) -> tuple[Kernel, Any, Any]:
    """The kernel, observable and start at values of the parameters."""
    if not fixing.point:
        return require_kernel(kernel), observable, start
    observable, start = pin(kernel, observable, start)
    return fixing.kernel(kernel), fixing.observable(observable), fixing.start(start)


def domain_from(kernel: Kernel, start: Any) -> Domain:
    """The values that a kernel and its start both allow."""
    return kernel.domain.join(start.domain) if isinstance(start, Target) else kernel.domain


def read_steps(steps: Any) -> int:
    if isinstance(steps, bool) or not hasattr(steps, "__index__") or steps < 0:
        raise KernelError(f"the number of steps must be 0, 1, 2, …, not {steps!r}")
    return int(steps)


def advance(operator: Operator, vector: Vector, steps: int, *, forward: bool) -> Vector:
    """vKⁿ if forward, else Kⁿv."""
    scale = operator.denominator
    bits = 64 * scale.numerator.total_degree() if isinstance(scale, Ratio) else scale.bit_length()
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
        chain, origin = fixing.kernel(require_kernel(kernel)), fixing.start(start)
        started, first = read_start(chain, origin)
        operator, states = started.operator, started.states
        masses = by_state(states, advance(operator, first, read_steps(steps), forward=True))
        return Formulas(masses, domain_from(chain, origin), critical_values(chain, graph=False))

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
        chain, observed, origin = fixed_question(fixing, kernel, observable, start)
        first, operator, function = read_system(chain, observed, origin)
        pushed = advance(operator, first, half, forward=True)
        value = to_sympy(pushed.dot(advance(operator, function, steps - half, forward=False)))
        critical = critical_values(chain, graph=False)
        return Formulas({None: value}, domain_from(chain, origin), critical)

    return value_by_cases(derive)


def classes(kernel: Kernel) -> ListWithExceptions[CommunicatingClass]:
    """The communicating classes, in order of their first state.

    The list's `exceptions` are the values of the parameters at which the classes are others.

    >>> import exact_gibbs as eg
    >>> classes(eg.from_matrix([[0, 1], [1, 0]]))
    [<closed class of 2: 0, 1; period 2>]
    """
    general = classes_under(require_kernel(kernel), kernel.target)

    def masses(chain: Kernel, parts: list[CommunicatingClass]) -> Formulas:
        by_class = {(c.states, c.closed, c.period): c.mass or sp.S.Zero for c in parts}
        return Formulas(by_class, chain.domain, critical_values(chain, graph=True))

    def derive(fixing: Fixing) -> Formulas:
        chain = fixing.kernel(kernel)
        return masses(chain, classes_under(chain, chain.target))

    return ListWithExceptions(general, exceptions_to(masses(kernel, general), derive))


def classes_under(kernel: Kernel, target: Target | None) -> list[CommunicatingClass]:
    """The classes of the chain on any target, with their masses under it."""
    parts, states = chain_of(kernel, target).classes, chain_of(kernel, target).states
    masses: list[Any] = [None] * len(parts.closed)
    if target is not None:
        pi = target.law_on(states)
        masses = Vector(sum_by(parts.labels, pi.numerators, len(masses)), pi.denominator).exprs()
    listed = states.tuples()
    return [
        CommunicatingClass(tuple(listed[i] for i in own.tolist()), bool(closed), int(period), mass)
        for own, closed, period, mass in zip(parts.members, parts.closed, parts.periods, masses)
    ]


def stationary_laws(kernel: Kernel) -> ListWithExceptions[dict[State, sp.Expr]]:
    """One law for each closed class, on its states. Every stationary law is a mixture of these.

    The list's `exceptions` are the values of the parameters at which the laws are others.

    >>> import exact_gibbs as eg
    >>> stationary_laws(eg.from_matrix([["1/2", "1/2"], [1, 0]]))
    [{0: 2/3, 1: 1/3}]
    """
    general = _stationary_laws(require_kernel(kernel))

    def masses(chain: Kernel, laws: list[dict[State, sp.Expr]]) -> Formulas:
        by_place = {(k, state): p for k, law in enumerate(laws) for state, p in law.items()}
        return Formulas(by_place, chain.domain, critical_for_classes(chain))

    def derive(fixing: Fixing) -> Formulas:
        chain = fixing.kernel(kernel)
        return masses(chain, _stationary_laws(chain))

    return ListWithExceptions(general, exceptions_to(masses(kernel, general), derive, sp.S.Zero))


def _stationary_laws(kernel: Kernel) -> list[dict[State, sp.Expr]]:
    return [
        by_state(kernel.chain.states.take(own), values)
        for own, values in chain_of(kernel).closed_laws
    ]

"""The law that questions about a kernel refer to, and the values at which a kernel changes form."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.balls import sign
from exact_gibbs.algebra.scalars.conversion import (
    Point,
    Scalar,
    exact,
    parameters,
    substitute,
    to_sympy,
)
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import Ratio, key
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector
from exact_gibbs.errors import AssumptionError, FormulaError, KernelError, UndecidedError
from exact_gibbs.kernels.kernel import Kernel, Step
from exact_gibbs.markov.classes import Components, components
from exact_gibbs.markov.stationary import keeps, restricted, stationary
from exact_gibbs.targets.factors import Factor, Potential
from exact_gibbs.targets.target import Target

T = TypeVar("T")


def require_kernel(kernel: object) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise KernelError(f"expected a kernel such as random_scan(target), not {kernel!r:.60}")
    return kernel


def _remembered(kernel: Kernel, what: str, target: Target | None, make: Callable[[], T]) -> T:
    mark = (what, target or kernel.base)
    if mark not in kernel.memo:
        kernel.memo[mark] = make()
    found: T = kernel.memo[mark]
    return found


def chain_on(kernel: Kernel, target: Target | None) -> Step:
    """The chain over the support of any target, and what the kernel reaches from it."""
    if target is None or target is kernel.base:
        return kernel.chain
    return _remembered(kernel, "chain", target, lambda: kernel.closed_over(target.support))


def components_of(kernel: Kernel, target: Target | None = None) -> Components:
    """The communicating classes of that chain."""
    return _remembered(kernel, "classes", target, lambda: components(chain_on(kernel, target)[0]))


def members(parts: Components) -> list[Array]:
    """The states of each class, in increasing order."""
    order = np.argsort(parts.labels, kind="stable")
    return np.split(order, np.cumsum(np.bincount(parts.labels))[:-1])


def closed_laws(kernel: Kernel, target: Target | None = None) -> list[tuple[Array, Vector]]:
    """For each closed class, its places among the chain's states and its stationary law."""

    def laws() -> Iterator[tuple[Array, Vector]]:
        operator, states = chain_on(kernel, target)
        parts = components_of(kernel, target)
        pi = (target or kernel.base).law_on(states)
        invariant = not kernel.space.bare and keeps(operator, pi)
        for own, closed in zip(members(parts), parts.closed):
            if closed and invariant and pi.numerators[own].any():
                yield own, Vector(pi.numerators[own]).normalised()
            elif closed:
                yield own, stationary(restricted(operator, own))

    return _remembered(kernel, "laws", target, lambda: list(laws()))


def reference(kernel: Kernel) -> Target:
    """The kernel's target; for a bare matrix, its stationary law, which must be unique."""
    if require_kernel(kernel).target is not None:
        return kernel.base
    if (count := int(components_of(kernel).closed.sum())) > 1:
        raise KernelError(
            f"the matrix has {count} closed classes, so its stationary law is not unique; "
            "give a target"
        )
    ((own, law),) = closed_laws(kernel)
    potential = Potential(kernel.chain.states.take(own), Table.of(law.numerators))
    return Target.of(kernel.space, [Factor((0,), potential)], kernel.domain)


def critical_values(kernel: Kernel, target: Target | None = None, *, graph: bool) -> list[Scalar]:
    """Scalars at whose zeros the kernel must be built afresh; with `graph`, or loses a transition.

    Laws that are computed on demand count as far as they have been computed.
    """
    targets = dict.fromkeys([*(node.base for node in kernel.nodes), target or kernel.base])
    values = [weight for own in targets for weight in own.symbolic_weights]
    if kernel.domain.symbols or graph:
        for node in kernel.nodes:
            values += node.switches()
            values += node.probabilities() if graph else ()
    ratios = {id(value): value for value in values if isinstance(value, Ratio)}.values()
    return list({key(value): value for value in ratios}.values())


def example_away(values: Iterable[Scalar], domain: Domain, *extra: Constraint) -> Point | None:
    """An admissible point at which `extra` hold, and none of the values has a zero or a pole."""
    away = [
        Constraint(value, SIGNS["!="])
        for value in values
        if 0 in domain.signs(value) or (isinstance(value, Ratio) and not value.denominator.is_one())
    ]
    return domain.example(*extra, *away)


def edges(values: Iterable[Scalar], domain: Domain) -> list[Point]:
    """Substitutions that cover the zeros and poles of the values. May raise `UndecidedError`."""
    found = {}
    for value in values:
        if not parameters(value):
            sign(value)  # formally non-zero is not enough
        for point in domain.region.zeros(value):
            found[tuple(point.items())] = point
    return list(found.values())


class Unlocated(NamedTuple):
    """A scalar that may vanish at admissible values, and why those could not be listed."""

    value: Scalar
    reason: str


def special_values(values: Iterable[Scalar], domain: Domain) -> Iterator[Point | Unlocated]:
    """The admissible substitutions at which one of the values has a zero or a pole, each once.

    A substitution may express one parameter by others. It also fixes every parameter that it
    leaves a single value. Between them and the `Unlocated` values, no zero or pole is missed.
    """
    seen = set()
    for value in values:
        try:
            candidates = edges([value], domain)
        except UndecidedError as error:
            yield Unlocated(value, str(error))
            continue
        for candidate in candidates:
            if (mark := frozenset(candidate.items())) in seen:
                continue
            seen.add(mark)
            try:
                point = followed(candidate, domain.at(candidate).forced())
            except (AssumptionError, FormulaError):  # a zero may lie outside the domain
                continue
            except UndecidedError as error:
                yield Unlocated(value, str(error))
            else:
                yield point


def followed(first: Point, second: Point) -> Point:
    """One substitution and then another, as one."""
    earlier = {name: to_sympy(substitute(exact(value), second)) for name, value in first.items()}
    return {**earlier, **second}

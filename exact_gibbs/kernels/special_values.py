"""The special values of a kernel's parameters, at which it must be built afresh.

A kernel with parameters is computed once, over rational functions. What is found holds wherever no
weight, probability or switch has a zero or a pole, since putting in values then commutes with every
step. The other values are *special*.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.balls import sign
from exact_gibbs.algebra.scalars.conversion import Point, exact, parameters, substitute, to_sympy
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, key
from exact_gibbs.errors import AssumptionError, FormulaError, UndecidedError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.targets.target import Target


def critical_values(kernel: Kernel, target: Target | None = None, *, graph: bool) -> list[Scalar]:
    """The scalars whose zeros and poles are the special values of a kernel, each once.

    They are the weights of its targets and the switches of its nodes: elsewhere its entries are
    its formulas with the values put in. With `graph`, the nodes' probabilities are added, so that
    it also has the same transitions elsewhere. Rows that are computed on demand count only as far
    as they have been computed, so ask after the chain is built.
    """
    targets = dict.fromkeys([*(node.base for node in kernel.nodes), target or kernel.base])
    values = [weight for each in targets for weight in each.symbolic_weights]
    if kernel.domain.symbols or graph:
        for node in kernel.nodes:
            values += node.switches()
            if graph:
                values += node.probabilities()
    # Most repeats are the same object, and `id` is far cheaper than `key`.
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
            if not parameters(value):
                sign(value)  # raises if a constant such as sin(1)² + cos(1)² − 1 may be zero
            candidates = domain.region.zeros(value)
        except UndecidedError as error:
            yield Unlocated(value, str(error))
            continue
        for candidate in candidates:
            if frozenset(candidate.items()) in seen:
                continue
            seen.add(frozenset(candidate.items()))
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


def all_located(points: Iterable[Point | Unlocated]) -> Iterator[Point]:
    """The special values, for a caller that needs every one. Else raises `UndecidedError`."""
    for point in points:
        if isinstance(point, Unlocated):
            raise UndecidedError(point.reason)
        yield point

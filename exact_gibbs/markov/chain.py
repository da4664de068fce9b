"""A finite Markov chain: a stochastic operator, a label for each state, and a law to approach.

Every analysis works on one. The labels are not looked into, so the states need not be tuples of
variables. What follows from the operator alone is computed once, when it is first asked for.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.operators import Operator, as_table, is_rational, scalars_of
from exact_gibbs.algebra.quantity import Length
from exact_gibbs.algebra.scalars.conversion import names_of
from exact_gibbs.algebra.scalars.vectors import Array, Vector
from exact_gibbs.errors import KernelError
from exact_gibbs.markov.classes import Components, components
from exact_gibbs.markov.powers import ExactWalk, Starts, split
from exact_gibbs.markov.stationary import keeps, restricted, stationary

# States up to which a formula in exponentials or radicals is short, and up to which it is cheap.
_SHORT_IRRATIONAL, _AFFORDABLE_IRRATIONAL = 8, 32


class Labels(Protocol):
    """A list of states, of any kind."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Any: ...

    def take(self, chosen: Array) -> Self:
        """The list of the states at these places."""


L = TypeVar("L", bound=Labels)


@dataclass(eq=False)
class Chain(Generic[L]):
    """State i is `states[i]`. The entries are formulas in the parameters of `domain`."""

    operator: Operator
    states: L
    domain: Domain
    target_law: Callable[[], Vector] | None = None
    """Gives the law that the chain is meant to keep, if there is one."""
    start: Starts | None = None
    """A law to start from, or the places of some states; by default each state in turn."""

    def __len__(self) -> int:
        return len(self.states)

    @property
    def starts(self) -> Starts:
        """`start`, with the default filled in."""
        return np.arange(len(self)) if self.start is None else self.start

    def starting(self, start: Starts, domain: Domain | None = None) -> "Chain[L]":
        """The same chain from another start. What is known of it is kept."""
        chain = copy(self)
        chain.start, chain.domain = start, domain or self.domain
        return chain

    def among(self, chosen: Any) -> "Chain[L]":
        """The same chain from the chosen ones of its starting states. A starting law is kept."""
        starts = self.starts
        return self if isinstance(starts, Vector) else self.starting(starts[chosen])

    def laws(self, steps: int) -> list[Vector]:
        """The exact law after some steps, from each start."""
        return split(ExactWalk(self.operator, self.starts).at(steps))

    @cached_property
    def law(self) -> Vector:
        """π: the target, or without one the stationary law, which must then be unique."""
        if self.target_law is not None:
            return self.target_law()
        if len(self.classes.closed_members) > 1:
            raise KernelError(
                f"the matrix has {len(self.classes.closed_members)} closed classes, so its "
                "stationary law is not unique; give a target"
            )
        ((places, law),) = self.closed_laws
        numerators = np.zeros(len(self), dtype=object)
        numerators[places] = law.numerators
        return Vector(numerators, law.denominator)

    @cached_property
    def keeps_target(self) -> bool:
        """Whether there is a target π, and πK = π."""
        return self.target_law is not None and keeps(self.operator, self.law)

    @cached_property
    def classes(self) -> Components:
        """The communicating classes."""
        return components(self.operator)

    @property
    def never_forgets(self) -> bool:
        """Whether it has two closed classes or a periodic one, so that its gap is 0."""
        return bool(self.classes.periods[self.classes.closed].tolist() != [1])

    @cached_property
    def closed_laws(self) -> list[tuple[Array, Vector]]:
        """For each closed class, the places of its states and its stationary law."""
        return [(places, self._law_of_class(places)) for places in self.classes.closed_members]

    def _law_of_class(self, places: Array) -> Vector:
        """A stationary law is a mixture of those of the closed classes, so it gives them freely.

        So a target that is kept and has mass on the class is restricted to it. Otherwise the
        class's own law is found.
        """
        if self.keeps_target and self.law.numerators[places].any():
            return Vector(self.law.numerators[places]).normalised()
        return stationary(restricted(self.operator, places))

    @cached_property
    def in_equilibrium(self) -> "Chain[L]":
        """The stationary chain, on the states of positive probability.

        Its law is the target if the chain keeps that, and otherwise the one law that it does keep.
        """
        if self.keeps_target:
            return self
        if len(self.closed_laws) > 1:
            cause = "has no target" if self.target_law is None else "does not keep its target"
            raise KernelError(
                f"the kernel {cause} and has {len(self.closed_laws):,} closed classes, so it has "
                "no one stationary law; see stationary_laws"
            )
        ((places, law),) = self.closed_laws
        states = self.states if len(places) == len(self) else self.states.take(places)
        return Chain(restricted(self.operator, places), states, self.domain, lambda: law)

    @cached_property
    def is_rational(self) -> bool:
        """Whether the operator's entries are rational numbers."""
        return is_rational(self.operator)

    @property
    def parameters(self) -> list[str]:
        """The parameters that occur in the operator, the law or the start."""
        if not self.domain.symbols:
            return []
        values = scalars_of(self.operator)
        for law in (self.law, self.start):
            if isinstance(law, Vector):
                values += as_table(law).values
        return names_of(values)

    def formula_length(self, short_if_rational: int) -> Length:
        """How long the exact answer to a question about this chain is expected to be.

        If the entries are rational, the answer is short on up to `short_if_rational` states.
        """
        if self.is_rational:
            return Length.SHORT if len(self) <= short_if_rational else Length.AFFORDABLE
        if len(self) <= _SHORT_IRRATIONAL:
            return Length.SHORT
        return Length.AFFORDABLE if len(self) <= _AFFORDABLE_IRRATIONAL else Length.LONG

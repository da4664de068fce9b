"""The figures of the kernels in one ranking: exact where that is affordable, and otherwise bounds.

Bounds can prove that one kernel is the best, but never that two are equal. So exact figures are
sought even where they are long, if the bounds leave the winner open.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from typing import Any, Protocol, TypeVar

import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.real import DIGITS, Bounds
from exact_gibbs.algebra.roots.piecewise_radius import Profile
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.comparison.grids import spread
from exact_gibbs.comparison.measures import Measure, finite
from exact_gibbs.comparison.standings import Standing
from exact_gibbs.comparison.ties import Entrant
from exact_gibbs.errors import TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.targets.target import Target


class _Ranking(Protocol):
    """What `Figures` needs to know of a comparison, or of a search of orders."""

    @property
    def regions(self) -> Mapping[Any, sp.Set]:
        """Where each kernel wins; empty if that is not decided."""


T = TypeVar("T", bound=_Ranking)


@dataclass
class Figures:
    """The measure of each kernel that competes. All dicts are by name."""

    measure: Measure
    kernels: Mapping[Any, Kernel]
    standings: Mapping[Any, Standing]
    costs: Mapping[Any, Scalar | None]
    domain: Domain
    """The values of the parameters that all the kernels allow."""
    jobs: int | None
    are_orders: bool = False
    """Whether the kernels are the orders of one sweep. Those have formulas of one length, and are
    too many to keep a matrix for each."""

    def ranked(self, rank: Callable[[dict[Any, Entrant]], T], rank_bounds: Callable[[], T]) -> T:
        """The ranking of the exact figures, or else that of the `bounds`.

        Only spectral rates and variances without parameters have bounds. They come first if a
        formula would be long, and serve if they decide who wins, or the formulas are too large.
        """
        if self.domain.symbols or not self.measure.needs_no_start:
            return rank(self._exact())
        rank_bounds = cache(rank_bounds)
        kernels = list(self.kernels.values())
        quantities = map(self.measure.quantity, kernels[:1] if self.are_orders else kernels)
        if not all(quantity.is_cheap for quantity in quantities):
            with suppress(TooLargeError, UndecidedError):
                if rank_bounds().regions:
                    return rank_bounds()
        try:
            return rank(self._exact())
        except TooLargeError:
            return rank_bounds()

    def _each(self, function: Callable[[Standing, Kernel], Any]) -> dict[Any, Any]:
        """The function of each kernel's standing and the kernel, perhaps in other processes.

        An order is copied, so that its matrix is cached on the copy and freed with it.
        """
        are_orders = self.are_orders  # so that `apply` does not take all of `self` to a worker

        def apply(item: tuple[Standing, Kernel]) -> Any:
            standing, kernel = item
            return function(standing, replace(kernel) if are_orders else kernel)

        items = [(self.standings[name], kernel) for name, kernel in self.kernels.items()]
        return dict(zip(self.kernels, spread(apply, items, self.jobs)))

    def _entrant(self, name: Any, profile: Profile) -> Entrant:
        """The named kernel with this figure, ready to be ranked."""
        return Entrant(
            self.kernels[name], profile, self.costs[name], self.standings[name].barred_at
        )

    def _exact(self) -> dict[Any, Entrant]:
        """The exact figures, over one domain. An observable or a start may add parameters to it."""
        measure, domain = self.measure, self.domain
        if isinstance(measure.start, Target):
            domain = domain.join(measure.start.domain)
        profiles = self._each(lambda standing, k: measure.profile(k, domain, standing.barred_at))
        domains = [profile.domain for profile in profiles.values()]
        if any(other.symbols.keys() != domain.symbols.keys() for other in domains):
            domain = reduce(Domain.join, domains)
        return {
            name: self._entrant(name, replace(profile, domain=domain))
            for name, profile in profiles.items()
        }

    @cached_property
    def bounds(self) -> dict[Any, Bounds]:
        """Around each figure, with one digit more than is shown."""
        measure = self.measure
        return self._each(lambda _, kernel: measure.quantity(kernel).bounds(DIGITS + 1))

    def at_bounds(self, upper_for: Sequence[Any] = ()) -> dict[Any, Entrant]:
        """As if each figure were its lower bound; for the kernels that are named, its upper one."""
        return {
            name: self._entrant(
                name, Profile.of(finite(high if name in upper_for else low), Domain())
            )
            for name, (low, high) in self.bounds.items()
        }

    def as_floats(self, values: Mapping[Any, sp.Expr | None]) -> dict[Any, Any]:
        """Values that come from the bounds. A rate of 0.999… gets more digits for its nines."""
        gaps = [1 - high for _, high in self.bounds.values() if self.measure.is_spectral]
        digits = DIGITS + max((len(str(gap.q // max(gap.p, 1))) for gap in gaps), default=0)
        return {
            name: None if value is None else sp.N(value, digits) for name, value in values.items()
        }

    def note(self, *, separated: bool) -> str:
        """What a ranking by bounds says of itself."""
        what, of = ("rates", " of the gap") if self.measure.is_spectral else ("variances", "")
        text = f"The exact {what} are too long; these are proved to {DIGITS} digits{of}."
        return text if separated else f"{text} They do not separate the best."

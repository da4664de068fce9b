"""The measures by which kernels are ranked. For each, less is better."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any, Protocol, TypeVar

import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.operators import is_rational
from exact_gibbs.algebra.roots.piecewise_radius import Profile
from exact_gibbs.algebra.scalars.conversion import Point, Scalar, exact
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.analysis.averages.variances import asymptotic_variance_bounds, general_variance
from exact_gibbs.analysis.closed_forms.closed_form import closed_form
from exact_gibbs.analysis.laws import pin
from exact_gibbs.analysis.mixing.mixing_times import mixing_time, read_epsilon
from exact_gibbs.analysis.phases import recorded
from exact_gibbs.analysis.spectral.rates import afresh, observed_rate, poles, spectral_rate
from exact_gibbs.analysis.spectral.spectra import spectral_gap_bounds
from exact_gibbs.comparison.grids import spread
from exact_gibbs.errors import KernelError, ModelError, TooLargeError, UndecidedError, suggestion
from exact_gibbs.kernels.kernel import Fixing, Kernel, check_same_space
from exact_gibbs.kernels.reference import critical_values, edges
from exact_gibbs.targets.observables import read_observable
from exact_gibbs.targets.target import Target

MEASURES = ("rate", "mixing_time", "variance")
_SPELLINGS = {"gap": "rate", "mixing": "mixing_time", "asymptotic_variance": "variance"}
DIGITS = 10
_SHORT = 32  # states, past which exact figures in exponentials or radicals are too long to read


class _Ranking(Protocol):
    @property
    def regions(self) -> Mapping[Any, sp.Set]: ...


T = TypeVar("T", bound=_Ranking)


@dataclass(frozen=True, eq=False)
class Measure:
    """One of `MEASURES`, with what it needs."""

    by: str
    observable: Any = None
    start: Any = None
    epsilon: Any = "1/4"
    record: str = "step"

    @staticmethod
    def read(by: Any, observable: Any, start: Any, epsilon: Any, record: str) -> "Measure":
        plain = str(by).replace("-", "_").replace(" ", "_")
        if (name := _SPELLINGS.get(plain, plain)) not in MEASURES:
            raise KernelError(f"cannot rank by {by!r}; {suggestion(by, MEASURES)}")
        if record != "step" and name != "variance":
            raise KernelError("record applies to a ranking by variance only")
        if name == "rate" and (observable is None) != (start is None):
            raise ModelError(
                "the rate of a mean needs both an observable and a start; "
                "give neither for the rate of the whole chain"
            )
        if name == "variance" and (observable is None or start is not None):
            raise ModelError("a ranking by variance needs an observable, and takes no start")
        if name == "mixing_time" and observable is not None:
            raise ModelError("a mixing time is that of the whole law; leave out the observable")
        return Measure(name, observable, start, epsilon, record)

    @property
    def is_spectral(self) -> bool:
        return self.by == "rate" and self.observable is None

    def check(self, kernel: Kernel) -> None:
        """Refuses a question that does not fit the kernel, even if that is never measured."""
        if self.observable is not None:
            read_observable(self.observable, kernel.space, kernel.domain)
        if isinstance(self.start, Target):
            check_same_space(kernel.space, self.start.space)
        elif self.start is not None:
            kernel.space.code(self.start)
        if self.by == "mixing_time":
            read_epsilon(self.epsilon)

    def at(self, fixing: Fixing, kernel: Kernel) -> "Measure":
        """The same question about a kernel, at values of the parameters."""
        observable = self.observable
        if observable is not None:
            start = kernel.base if self.start is None else self.start
            observable = fixing.observable(pin(kernel, observable, start)[0])
        return replace(self, observable=observable, start=fixing.start(self.start))

    def profile(self, kernel: Kernel, domain: Domain, barred_at: Sequence[Point] = ()) -> Profile:
        """The measure, with time counted in steps.

        At the values `barred_at` the kernel is not correct, so its figure is the worst there is: a
        rate of 1, or an infinite time or variance. Every correct kernel has a better one.
        """
        profile = self._profile(kernel, domain, barred_at)
        worst = ONE if self.by == "rate" else None
        special = afresh(barred_at, profile.domain, lambda _, left: Profile.of(worst, left))
        special += [case for case in profile.special if case[0] not in barred_at]
        return replace(profile, special=special)

    def _profile(self, kernel: Kernel, domain: Domain, barred_at: Sequence[Point]) -> Profile:
        if self.is_spectral:
            return spectral_rate(kernel, domain)
        if self.by == "rate":
            form = closed_form(kernel, self.observable, self.start)
            return observed_rate(form, domain.join(form.domain))
        if self.by == "mixing_time":
            return Profile.of(finite(mixing_time(kernel, self.epsilon, self.start)), domain)
        value = general_variance(kernel, self.observable, self.record)
        if value is not None and self.record == "update":
            value /= len(recorded(kernel, self.record))
        own = [] if value is None else [value]
        general = Profile.of(value, domain := domain.knowing(own))
        if value is None and domain.symbols:
            return replace(general, doubt="an infinite variance may be finite at some values")
        try:
            points = edges([*critical_values(kernel, graph=True), *poles(own)], domain)
        except UndecidedError as error:
            return replace(general, doubt=str(error))

        def derive(fixing: Fixing, left: Domain) -> Profile:
            return self.at(fixing, kernel).profile(fixing.kernel(kernel), left)

        points = [point for point in points if point not in barred_at]
        return replace(general, special=afresh(points, domain, derive))

    def profiles(
        self,
        kernels: Sequence[Kernel],
        barred_at: Sequence[Sequence[Point]],
        domain: Domain,
        jobs: int | None,
        *,
        keep: bool = True,
    ) -> list[Profile]:
        """Over one domain, which all the kernels allow. Without `keep` they cache no matrices."""
        if isinstance(self.start, Target):
            domain = domain.join(self.start.domain)

        def measured(item: tuple[Kernel, Sequence[Point]]) -> Profile:
            kernel, barred = item
            return self.profile(kernel if keep else replace(kernel), domain, barred)

        found = spread(measured, list(zip(kernels, barred_at)), jobs)
        if any(profile.domain.symbols.keys() != domain.symbols.keys() for profile in found):
            domain = reduce(Domain.join, (profile.domain for profile in found))
        return [replace(profile, domain=domain) for profile in found]

    def bounds(self, kernel: Kernel, digits: int) -> tuple[sp.Expr, sp.Expr]:
        """Below and above a spectral rate or a variance, to digits of the gap or the variance."""
        if self.is_spectral:
            low, high = spectral_gap_bounds(kernel, digits)
            return max(1 - high, sp.S.Zero), 1 - low
        low, high = asymptotic_variance_bounds(kernel, self.observable, self.record, digits)
        records = len(recorded(kernel, self.record))
        return low / records, high / records

    def settle(
        self, kernels: Sequence[Kernel], exactly: Callable[[], T], by_bounds: Callable[[], T]
    ) -> T:
        """The exact ranking, unless it is out of reach, or long and not needed to find the best."""
        if not (self.is_spectral or self.by == "variance") or any(k.parameters for k in kernels):
            return exactly()
        by_bounds = cache(by_bounds)
        if any(len(k.chain.states) > _SHORT and not is_rational(k.chain.operator) for k in kernels):
            with suppress(TooLargeError, UndecidedError):
                if by_bounds().regions:
                    return by_bounds()
        try:
            return exactly()
        except TooLargeError:
            return by_bounds()

    def shown(self, values: Mapping[Any, sp.Expr | None], ends: Sequence[Any]) -> dict[Any, Any]:
        """Figures that come from these bounds, as floats that are long enough to hold a gap."""
        gaps = [1 - high for _, high in ends if self.is_spectral]
        digits = DIGITS + max((len(str(gap.q // max(gap.p, 1))) for gap in gaps), default=0)
        return {name: None if v is None else sp.N(v, digits) for name, v in values.items()}

    def note(self, *, separated: bool) -> str:
        """What a ranking by bounds says of itself."""
        what, of = ("rates", " of the gap") if self.is_spectral else ("variances", "")
        text = f"The exact {what} are too long; these are proved to {DIGITS} digits{of}."
        return text if separated else f"{text} They do not separate the best."

    def at_cost(self, profile: Profile, cost: Scalar) -> tuple[Profile, Scalar]:
        """A profile and a c, such that the measure per unit of cost is the profile's c-th root."""
        return (profile, cost) if self.by == "rate" else (profile.scaled(cost), ONE)


def finite(value: sp.Expr) -> Scalar | None:
    """The scalar; None for `oo`."""
    return None if value is sp.oo else exact(value)

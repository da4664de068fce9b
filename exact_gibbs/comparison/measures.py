"""The measures by which kernels are ranked. For each, less is better.

The rate is the factor by which a step shrinks the error in the long run: of the whole law, which
gives 1 − gap, or of one mean from one start. The mixing time is in total variation. The variance is
lim n·Var(average over n steps). As a function of the parameters, each is held as a `Profile`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.quantity import Quantity
from exact_gibbs.algebra.roots.piecewise_radius import Profile
from exact_gibbs.algebra.scalars.conversion import Point, exact
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.rational_functions import Scalar, poles
from exact_gibbs.analysis.averages.variances import general_variance, variance_of
from exact_gibbs.analysis.closed_forms.closed_form import closed_form
from exact_gibbs.analysis.mixing.mixing_times import mixing_time
from exact_gibbs.analysis.phases import recorded
from exact_gibbs.analysis.questions import pin, read_epsilon
from exact_gibbs.analysis.spectral.rates import afresh, observed_rate, spectral_rate
from exact_gibbs.analysis.spectral.spectra import rate_of
from exact_gibbs.errors import KernelError, ModelError, UndecidedError, suggestion
from exact_gibbs.kernels.kernel import Fixing, Kernel, check_same_space
from exact_gibbs.kernels.special_values import all_located, critical_values, special_values
from exact_gibbs.targets.observables import read_observable
from exact_gibbs.targets.target import Target

MEASURES = ("rate", "mixing_time", "variance")
_SPELLINGS = {"gap": "rate", "mixing": "mixing_time", "asymptotic_variance": "variance"}


@dataclass(frozen=True, eq=False)
class Measure:
    """One of `MEASURES`, with what it needs."""

    by: str
    observable: Any
    start: Any
    epsilon: Any
    record: str

    @staticmethod
    def read(by: Any, observable: Any, start: Any, epsilon: Any, record: str) -> "Measure":
        """From a user's options, which must fit together."""
        spelling = str(by).replace("-", "_").replace(" ", "_")
        name = _SPELLINGS.get(spelling, spelling)
        if name not in MEASURES:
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
        """Whether it is the rate of the whole chain, 1 − gap."""
        return self.by == "rate" and self.observable is None

    @property
    def needs_no_start(self) -> bool:
        """Whether it is a property of the stationary chain. Those measures have a `quantity`."""
        return self.is_spectral or self.by == "variance"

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
        if observable is not None:  # pinned, it can be read again after the substitution
            start = kernel.base if self.start is None else self.start
            observable = fixing.observable(pin(kernel, observable, start)[0])
        return replace(self, observable=observable, start=fixing.start(self.start))

    def profile(self, kernel: Kernel, domain: Domain, barred_at: Sequence[Point] = ()) -> Profile:
        """The measure, with time counted in steps.

        At the values `barred_at` the kernel is not correct, so its figure is the worst there is: a
        rate of 1, or an infinite time or variance. Every correct kernel has a better one.
        """
        if self.is_spectral:
            profile = spectral_rate(kernel, domain)
        elif self.by == "rate":
            form = closed_form(kernel, self.observable, self.start, exact=True)
            profile = observed_rate(form, domain.join(form.domain))
        elif self.by == "mixing_time":
            profile = Profile.of(finite(mixing_time(kernel, self.epsilon, self.start)), domain)
        else:
            profile = self._variance(kernel, domain, barred_at)
        worst = ONE if self.by == "rate" else None
        # The figure at a barred value replaces whatever was found there.
        special = afresh(barred_at, profile.domain, lambda _, rest: Profile.of(worst, rest))
        special += [(point, there) for point, there in profile.special if point not in barred_at]
        return replace(profile, special=special)

    def _variance(self, kernel: Kernel, domain: Domain, barred_at: Sequence[Point]) -> Profile:
        """The general formula, and the variance afresh at its poles and the special values.

        Those are the values at which a probability vanishes or a branch switches. A variance of
        None is infinite. One per record is divided by the records in a step, to give one per step.
        """
        variance = general_variance(kernel, self.observable, self.record)
        if variance is not None and self.record == "update":
            variance /= len(recorded(kernel, self.record))
        formulas = [] if variance is None else [variance]
        domain = domain.knowing(formulas)
        general = Profile.of(variance, domain)
        if variance is None and domain.symbols:
            return replace(general, doubt="an infinite variance may be finite at some values")
        critical = [*critical_values(kernel, graph=True), *poles(formulas)]
        try:
            points = [
                p for p in all_located(special_values(critical, domain)) if p not in barred_at
            ]
        except UndecidedError as error:
            return replace(general, doubt=str(error))

        def derive(fixing: Fixing, rest: Domain) -> Profile:
            return self.at(fixing, kernel).profile(fixing.kernel(kernel), rest)

        return replace(general, special=afresh(points, domain, derive))

    def quantity(self, kernel: Kernel) -> Quantity:
        """The spectral rate or the variance per step. The digits of a rate are those of its gap."""
        if self.is_spectral:
            return rate_of(kernel)
        records = len(recorded(kernel, self.record))
        per_record = variance_of(kernel, self.observable, self.record)
        return per_record.through(
            per_record.name, lambda: per_record.formula() / records, lambda v: v / records, None
        )

    def at_cost(self, profile: Profile, cost: Scalar) -> tuple[Profile, Scalar]:
        """A profile and a c, such that the measure per unit of cost is the profile's c-th root.

        Rates multiply over steps, so they take a root. Times and variances are scaled by the cost.
        """
        return (profile, cost) if self.by == "rate" else (profile.scaled(cost), ONE)


def finite(value: sp.Expr) -> Scalar | None:
    """The scalar; None for `oo`."""
    return None if value is sp.oo else exact(value)

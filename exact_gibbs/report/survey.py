"""Which figures `exact-gibbs rates` computes for a kernel.

A figure that is too costly, or has no meaning for this kernel, is left out with the reason.
"""

import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.operators import is_rational
from exact_gibbs.algebra.scalars.conversion import show_point
from exact_gibbs.analysis.averages import variances
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm, closed_form
from exact_gibbs.analysis.mixing.conductance import conductance
from exact_gibbs.analysis.mixing.coupling import coupon_collector, dobrushin
from exact_gibbs.analysis.mixing.distances import distance, distance_bounds
from exact_gibbs.analysis.mixing.mixing_times import mixing_time
from exact_gibbs.analysis.special_cases import Exceptions, show_exceptions
from exact_gibbs.analysis.spectral import spectra
from exact_gibbs.comparison.standings import Standing, standing
from exact_gibbs.errors import KernelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.reference import reference
from exact_gibbs.markov.powers import step_bits
from exact_gibbs.report.figures import STEPS, Figure, between, bound, exactly, formula
from exact_gibbs.targets.events import read_event
from exact_gibbs.targets.observables import read_observable
from exact_gibbs.targets.space import as_expr
from exact_gibbs.text import typeset

# States up to which FLINT, which no timer can interrupt, is asked, by whether entries are rational.
_SPECTRUM = 64
_POISSON = {True: 256, False: 64}
_SHORT = {True: 24, False: 2}  # past that, the order of a recurrence that spares the system
_SYMBOLIC_BITS = 200_000  # in a step's entries, times the states
_EIGENVALUES = 8

_VARIANCES: dict[str, Callable[[Kernel, Any], sp.Expr]] = {
    "asymptotic_variance": variances.asymptotic_variance,
    "asymptotic_variance_updates": partial(variances.asymptotic_variance, record="update"),
    "autocorrelation_time": variances.autocorrelation_time,
    "effective_sample_size": variances.effective_sample_size,
}
_LOCAL = ("closed_form", "rate", "dobrushin_coefficient", "coupon_bound")  # need no list of states
_MERITS = (  # a wrong kernel can excel in these, so they are not given for one
    "spectral_gap",
    "mixing_time",
    "rate",
    "autocovariance",
    *_VARIANCES,
    "conductance",
    "dobrushin_coefficient",
    "coupon_bound",
)
_AFTER = {  # a figure is not tried if this easier one was left out
    **dict.fromkeys(list(_VARIANCES)[1:], "asymptotic_variance"),
    **{f"distance_{2 * t}": f"distance_{t}" for t in STEPS},
    "autocovariance": "closed_form",
    "rate": "closed_form",
}


class Survey:
    """The figures of one kernel. `limit()` is entered around each, and `most` states are listed.

    With no observable it takes the first variable. With no start, distances are from the worst
    state and means from the first.
    """

    def __init__(
        self,
        kernel: Kernel,
        observable: str | None = None,
        start: Any = None,
        limit: Callable[[], AbstractContextManager[Any]] = nullcontext,
        most: int = limits.STATES,
    ) -> None:
        self.kernel, self.limit, self.most = kernel, limit, most
        space = kernel.space
        self.start = None if start is None else space.state(space.code(start))
        self.first = self.start
        if start is None:
            self.first = space.state(space.pack(kernel.base.extend({}) or ()))
        name, values = space.names[0], space.values[0]
        self.title = self.observable = name if observable is None else observable
        if observable is None and not all(as_expr(value).is_number for value in values):
            self.title = f"{name} == {values[0]!r}"
            self.observable = read_event({name: values[0]}, space)
        read_observable(self.observable, space, kernel.domain)
        self._order: int | None = None
        self._too_costly: dict[str, str] = {}
        self._form: ClosedForm | None = None
        import_module("scipy.sparse.csgraph")  # now, since a timer must not cut an import short

    def _attempt(self, key: str, figures: Callable[[], Iterator[Figure]]) -> list[Figure]:
        if key in _MERITS and self._is_wrong_sampler:
            return [Figure(key, left_out="the kernel is wrong, so its speed is no merit")]
        reason = self._too_costly.get(_AFTER.get(key, ""), "")
        if not (reason := reason or (self._unlisted if key not in _LOCAL else "")):
            try:
                with self.limit():
                    return list(figures())
            except (TooLargeError, UndecidedError, KernelError) as error:
                reason = re.sub(r"subs\((\w+=\.+)\)", r"--set \1", str(error))
        self._too_costly[key] = reason
        return [Figure(key, left_out=reason)]

    @cached_property
    def _unlisted(self) -> str:
        """Why the chain is not listed, if it is not."""
        base = self.kernel.base
        try:
            with self.limit():
                size = len(base.support) if base.has_zeros else base.space.size
                if size <= self.most and self._size <= self.most:
                    return ""
        except TooLargeError as error:
            return str(error)
        mend = "; allow more with --seconds" * (size <= limits.STATES)
        return f"they need a list of the states, and there are more than {self.most:,}{mend}"

    @property
    def _rational(self) -> bool:
        return is_rational(self.kernel.chain.operator)

    @property
    def _is_long(self) -> bool:
        """Whether exact values are long quotients of exponentials, for which bounds are shown."""
        return not (self._rational or self.kernel.parameters) and self._size > _EIGENVALUES

    @property
    def _size(self) -> int:
        return len(self.kernel.chain.states)

    @cached_property
    def standing(self) -> Standing:
        """Whether the kernel is correct; undecided if there is no time to find out."""
        try:
            with self.limit():
                return standing(self.kernel)
        except TooLargeError:
            return Standing(None, "was not checked", "Run verify, or allow more with --seconds.")

    @property
    def _is_wrong_sampler(self) -> bool:
        """A bare matrix claims no target, so its figures only describe it."""
        is_wrong = self.standing.correct is False and not self.standing.competes
        return is_wrong and self.kernel.target is not None

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        judged = self.standing
        if not judged.competes:
            return [f"The kernel {judged.fault}. {judged.evidence}".rstrip()]
        return [
            f"At {show_point(point)} the kernel {there.fault}, so the figures are no merit there. "
            f"{there.evidence}".rstrip()
            for point, there in judged.exceptions
        ]

    @cached_property
    def sections(self) -> dict[str, list[Figure]]:
        """The figures under their headings."""
        first = textwrap.shorten(self.kernel.space.show(self.first), 60, placeholder=" ...")
        origin = "the worst start" if self.start is None else f"({first})"
        steps = STEPS[:2] if self.kernel.parameters else STEPS
        groups: dict[str, list[tuple[str, Callable[[], Iterator[Figure]]]]] = {
            "Spectrum": [("spectral_gap", self._gap), ("eigenvalues", self._eigenvalues)],
            f"Distance from {origin}": [
                ("mixing_time", self._mixing),
                *((f"distance_{t}", partial(self._distance, t)) for t in steps),
            ],
            f"Observable {self.title}, from ({first})": [
                ("closed_form", self._means),
                ("rate", self._rate),
                ("mean", self._target_mean),
                ("autocovariance", self._autocovariance),
                *(
                    (key, partial(self._variance, key))
                    for key in _VARIANCES
                    if key != "asymptotic_variance_updates" or len(self.kernel.phases) > 1
                ),
            ],
            "Bounds": [
                ("conductance", self._cuts),
                ("dobrushin_coefficient", self._coupling),
                ("coupon_bound", self._coupons),
            ],
        }
        return {
            heading: [figure for key, group in own for figure in self._attempt(key, group)]
            for heading, own in groups.items()
        }

    def _gap(self) -> Iterator[Figure]:
        kernel = self.kernel
        if self._size > _SPECTRUM or self._is_long:
            if kernel.parameters:
                raise KernelError(
                    f"on {self._size:,} states it needs values; give them with "
                    f"--set {kernel.parameters[0]}=..."
                )
            low, high = spectra.spectral_gap_bounds(kernel, 8)
            if low != high:
                yield between("spectral_gap", low, high)
                yield between("relaxation_time", 1 / high, 1 / low)
            else:
                yield exactly("spectral_gap", low)
                yield exactly("relaxation_time", 1 / low if low else sp.oo)
            return
        yield exactly("spectral_gap", spectra.spectral_gap(kernel))
        yield exactly("relaxation_time", spectra.relaxation_time(kernel))

    def _eigenvalues(self) -> Iterator[Figure]:
        if self._size <= _EIGENVALUES:
            counts = spectra.spectrum(self.kernel)
            text = ", ".join(typeset.text(z) + f" (×{k})" * (k > 1) for z, k in counts.items())
            figure = Figure("eigenvalues", text, text if len(text) < 100 else "(see --json)")
            yield _but_for(counts.exceptions, figure)

    def _mixing(self) -> Iterator[Figure]:
        yield exactly("mixing_time", steps := mixing_time(self.kernel, start=self.start))
        if self.kernel.cost not in (None, 0, 1):
            yield exactly("mixing_time_updates", steps * self.kernel.cost)

    def _distance(self, steps: int) -> Iterator[Figure]:
        key, kernel = f"distance_{steps}", self.kernel
        if kernel.parameters and self._size > (4 if self.start is None else _EIGENVALUES):
            raise KernelError("with parameters the formula is long; give them values with --set")
        if self._is_long:
            yield between(key, *distance_bounds(kernel, steps, self.start))
        else:
            yield exactly(key, distance(kernel, steps, self.start))

    def _means(self) -> Iterator[Figure]:
        form = self._form = closed_form(self.kernel, self.observable, self.first)
        yield formula("closed_form", form)
        yield bound("limit", form.limit, "the mean oscillates for ever")

    def _rate(self) -> Iterator[Figure]:
        if self._form is not None:
            yield exactly("rate", self._form.rate)

    def _target_mean(self) -> Iterator[Figure]:
        yield exactly("mean", reference(self.kernel).mean(self.observable))

    def _autocovariance(self) -> Iterator[Figure]:
        form = variances.autocovariance(self.kernel, self.observable)
        self._order = form.order
        yield formula("autocovariance", form)

    def _variance(self, key: str) -> Iterator[Figure]:
        kernel, record = self.kernel, "update" if key.endswith("updates") else "step"
        if key == "effective_sample_size" and not kernel.cost:
            raise KernelError("the cost of a step in updates is not stated")
        small = self._size <= _POISSON[self._rational] and (
            self._rational or self._size * step_bits(kernel.chain.operator) < _SYMBOLIC_BITS
        )
        short = self._order is not None and self._order <= _SHORT[self._rational]
        if small or (short and record == "step"):
            yield exactly(key, _VARIANCES[key](kernel, self.observable))
        elif self._is_long and self._size <= _POISSON[True]:
            if key.startswith("asymptotic"):
                found = variances.asymptotic_variance_bounds(kernel, self.observable, record)
            else:
                found = variances.autocorrelation_of(kernel, self.observable).bounds()
            if key == "effective_sample_size":
                low, high = (1 / (end * kernel.cost) if end else sp.oo for end in found[::-1])
                found = low, high
            yield between(key, *found)
        else:
            raise TooLargeError(
                f"it needs an exact system in {self._size:,} unknowns; ask for it from Python"
            )

    def _cuts(self) -> Iterator[Figure]:
        if self._size > _POISSON[True]:
            raise TooLargeError(
                f"on {self._size:,} states it is slow; call conductance from Python"
            )
        found = conductance(self.kernel)
        if found.value is None:
            yield between("conductance", found.lower, found.upper)
        else:
            yield _but_for(found.exceptions, exactly("conductance", found.value))
        if found.cheeger is None:
            yield Figure("cheeger", left_out=found.reason)
        else:
            yield between("cheeger", *found.cheeger)
        yield bound("conductance_bound", found.mixing_time, found.reason)

    def _coupling(self) -> Iterator[Figure]:
        if self.kernel.target is not None:
            found = dobrushin(self.kernel)
            yield _but_for(found.exceptions, exactly("dobrushin_coefficient", found.coefficient))
            yield bound("dobrushin_bound", found.mixing_time, found.reason)

    def _coupons(self) -> Iterator[Figure]:
        if self.kernel.target is not None:
            found = coupon_collector(self.kernel)
            yield _but_for(found.exceptions, bound("coupon_bound", found.mixing_time, found.reason))


def _but_for(exceptions: Exceptions, figure: Figure) -> Figure:
    """The figure, followed by the parameter values at which it does not hold."""
    if not exceptions or figure.left_out:
        return figure
    note = show_exceptions(exceptions).replace("use subs", "use --set")
    return figure._replace(exact=f"{figure.exact}{note}", shown=figure.shown + note)

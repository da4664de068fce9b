"""What a page is about, how much of it is affordable, and what had to be left out."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import sympy as sp

from exact_gibbs.algebra.scalars.rational_functions import Ratio
from exact_gibbs.analysis.histories import History, history
from exact_gibbs.errors import ExactGibbsError
from exact_gibbs.kernels.kernel import Kernel, check_same_space
from exact_gibbs.prover.explanations import label
from exact_gibbs.prover.verification import verify
from exact_gibbs.report.html.markup import Gallery
from exact_gibbs.report.html.slider import Stop, make_slider
from exact_gibbs.report.plots import drawing
from exact_gibbs.targets.observables import Fixed, read_observable
from exact_gibbs.targets.space import as_expr

T = TypeVar("T")

_STOPS = ((4, 7), (32, 5), (1024, 3))  # up to so many states, so many stops


class Study:
    """Kernels on one space, with a start, an observable and the stops of a slider."""

    def __init__(
        self, kernels: Mapping[str, Kernel], observable: Any, start: Any, slider: str | None
    ) -> None:
        base = next(iter(kernels.values())).base
        self.space, self.target = base.space, next(iter(kernels.values())).target
        for kernel in kernels.values():
            check_same_space(self.space, kernel.space)
        self.left_out: dict[str, list[str]] = {}
        self.kernels = dict(list(kernels.items())[: len(drawing.COLOURS)])
        if len(self.kernels) < len(kernels):
            self.omit(
                f"all but the verdicts on the last {len(kernels) - len(self.kernels)} kernels",
                f"figures compare at most {len(self.kernels)}; choose them with --kernel",
            )
        self.size = len(base.support) if base.has_zeros and base.is_listable else self.space.size
        """The states of the support; of the whole space if they cannot be counted."""
        self._few = base.states if self.size <= 16 else ()
        self.start = self.space.state(
            self.space.pack(base.extend({}) or ()) if start is None else self.space.code(start)
        )
        most = next((count for size, count in _STOPS if self.size <= size), 1)
        self.slider = make_slider(self.kernels, slider, most)
        self.gallery = Gallery(self.slider.first)
        self.observable, self.quantity = self._observed(observable)
        self.results = {name: verify(kernel) for name, kernel in kernels.items()}

    def _observed(self, observable: Any) -> tuple[Any, str]:
        """The observable and its description; by default, the first variable that can change."""
        space = self.space
        if observable is not None:
            read_observable(observable, space, next(iter(self.kernels.values())).domain)
            is_text = isinstance(observable, str | sp.Basic)
            return observable, f"mean of {observable if is_text else 'the observable'}"
        if space.bare:
            return (lambda state: int(state == self.start)), f"probability of {self.start}"
        i = next((i for i, size in enumerate(space.sizes) if size > 1), 0)
        name, first = space.names[i], self.start[i]
        if all(as_expr(value).is_number for value in space.values[i]):
            return sp.Symbol(name), f"mean of {name}"
        return (lambda state: int(state[i] == first)), f"probability of {name} = {first}"

    @property
    def stops(self) -> list[Stop]:
        return self.slider.stops

    @cached_property
    def start_label(self) -> str:
        """The start as the figures label it, if that says enough; else by name."""
        short = drawing.labels([self.start, *self._few])[0]
        return short if self.size <= 16 and len(short) <= 8 else label(self.space, self.start)

    @property
    def is_tiny(self) -> bool:
        """Whether formulas can keep all the parameters, and not only the slider's."""
        return self.size <= 4 and len(self.slider.held) <= 2

    def observable_at(self, value: sp.Expr | None = None) -> Any:
        """The observable with the held parameters put in, and the slider's if it is given."""
        name, point = self.slider.name, self.slider.held
        return Fixed(
            self.observable, point if value is None or not name else {**point, name: value}
        )

    def histories(self, stop: Stop) -> dict[str, History]:
        return {name: history(kernel, self.start) for name, kernel in stop.kernels.items()}

    @cached_property
    def has_odd_names(self) -> bool:
        """Whether a name holds signs that prose would typeset."""
        names = [*self.results, *self.space.names, *(v for own in self.space.values for v in own)]
        return any(isinstance(name, str) and set(name) & set("*<>!") for name in names)

    @cached_property
    def is_rational(self) -> bool:
        """Whether the stops are free of constants such as e, which make algebra far slower."""
        kernels = [kernel for stop in self.stops for kernel in stop.kernels.values()]
        nodes = [node for kernel in kernels for node in kernel.nodes]
        tables = {f.potential.table for own in {node.base for node in nodes} for f in own.factors}
        groups = [*(table.values for table in tables), *(node.probabilities() for node in nodes)]
        return not any(Ratio in map(type, values) for values in groups)

    def omit(self, what: str, why: str) -> None:
        listed = self.left_out.setdefault(why, [])
        listed += [] if what in listed else [what]

    def within(self, limit: int, what: str) -> bool:
        """Whether the model has at most so many states. If not, the page says so."""
        if self.size > limit:
            self.omit(what, f"shown for up to {limit:,} states")
        return self.size <= limit

    def attempt(self, what: str, limit: int | None, make: Callable[[], T]) -> T | None:
        """A part of the page; or None, and the reason is recorded."""
        try:
            return make() if limit is None or self.within(limit, what) else None
        except ExactGibbsError as error:
            self.omit(what, str(error))
            return None

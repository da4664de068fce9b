"""The content of each section of the page. A section that is None or empty is left out.

Limits on size keep the page quick to write and to read. They never depend on a clock, so the same
model always gives the same page.
"""

from collections.abc import Callable, Iterable
from functools import partial
from math import prod
from typing import Any

import sympy as sp

from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.vectors import Vector
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm, closed_form
from exact_gibbs.analysis.closed_forms.local_terms import local_system
from exact_gibbs.analysis.spectral import spectra
from exact_gibbs.comparison.rankings import Comparison, compare
from exact_gibbs.comparison.standings import standing
from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.reference import chain_of, reference
from exact_gibbs.kernels.scans import Mixture
from exact_gibbs.markov.powers import step_bits
from exact_gibbs.prover.verification import Verification, verify
from exact_gibbs.report.html.markup import formula_of, is_short
from exact_gibbs.report.html.slider import Stop
from exact_gibbs.report.html.study import Study
from exact_gibbs.report.html.time_sections import FOLLOWED, GROWTH, bars, short_name
from exact_gibbs.report.plots import drawing, graphs, plot
from exact_gibbs.targets.target import Target
from exact_gibbs.text import latex

TABLE = 16
"""States, up to which every probability is written out."""
FORMULAS = 8
"""States, up to which results are given as formulas in a parameter."""
SPECTRUM = 64
HEAT_MAP = 256
_TERMS = 128  # states or local terms behind a closed form
_WIDE = 160  # characters of LaTeX that fit on half a page
_LONG = "too long to read on a page"
_VARIABLES = 64  # up to which local terms are looked for
_BITS = 2 * 10**6  # states squared, times the bits that a step adds
_FACTORS = 6  # updates in the product that is set beside their average


def target(study: Study) -> dict[str, Any]:
    """The target, or the stationary law of a bare matrix: whole, or as marginals."""
    first = next(iter(study.kernels))

    def whole() -> dict[str, Any]:
        laws = [reference(stop.kernels[first]) for stop in study.stops]
        general = reference(study.kernels[first])
        states, name = general.states, "Bar chart of the probability of each state"
        return {
            "states": states,
            "labels": drawing.labels(states),
            "tags": drawing.tags(states, graphs.LABEL),
            "general": _general_law(general) if general.parameters else None,
            "at": [list(map(own.probability, states)) for own in laws],
            "figure": study.gallery.figure(plot.law, laws, name, (4.6, 3)),
        }

    def links() -> Any:
        name = "The variables, linked where they share a factor"
        return study.gallery.figure(plot.variables, [study.target], name, (5, 5))

    def marginals() -> list[Any]:
        laws = [reference(stop.kernels[first]) for stop in study.stops]
        return [bars(own.law_vector, own.support) for own in laws]

    found = study.attempt("the probability of every state", TABLE, whole)
    if found:
        return found
    groups: dict[tuple[Any, ...], list[str]] = {}
    for name, values in zip(study.space.names, study.space.values):
        groups.setdefault(values, []).append(name)
    return {
        "groups": list(groups.items()),
        "marginals": study.attempt("marginal probabilities", FOLLOWED, marginals),
        "figure": study.target and study.attempt("the graph of the variables", None, links),
    }


def _general_law(own: Target) -> tuple[str, list[sp.Expr]] | None:
    """The probabilities as formulas; their numerators, if the denominator is long."""
    weights = Vector(own.weights.numerators).exprs()
    options = ("π", list(own.pi)), ("weight", weights)
    return next((option for option in options if is_short(*option[1])), None)


def checks(study: Study) -> dict[str, list[Verification]]:
    """For a small kernel with parameters, the verdicts at each stop, whose working is numbers."""
    return {
        name: [verify(stop.kernels[name]) for stop in study.stops]
        for name, kernel in study.kernels.items()
        if kernel.parameters and study.size <= SPECTRUM
    }


def faults(study: Study) -> dict[str, Any]:
    """For each kernel that settles on one wrong law, that law beside the target."""

    def figure(name: str) -> Any:
        kernels = [stop.kernels[name] for stop in study.stops]
        if any(len(chain_of(kernel).closed_laws) > 1 for kernel in kernels):
            return None
        description = f"Bar chart of the law that {name} samples, beside the target"
        return study.gallery.figure(plot.bias, kernels, description, (4.6, 3))

    return {
        name: study.attempt("the law that a wrong kernel samples", TABLE, partial(figure, name))
        for name in study.kernels
        if study.results[name].invariance.status == "refuted"
    }


def not_samplers(study: Study) -> dict[str, str]:
    """What is amiss with each kernel that has a target, and whose speed is no merit."""
    standings = {name: standing(k) for name, k in study.kernels.items() if k.target is not None}
    return {name: judged.fault for name, judged in standings.items() if not judged.competes}


def product_and_average(study: Study) -> dict[str, Any] | None:
    """The chance that a step ends at the start, for a sweep and a random scan of the same updates.

    If the sweep redraws no variable twice, it ends there only if each update does.
    """
    for sweep_name, sweep in study.kernels.items():
        written = [variable for phase in sweep.phases for variable in phase.writes]
        names = sorted(phase.name for phase in sweep.phases)
        if not 1 < len(names) <= _FACTORS or len(set(written)) < len(written):
            continue
        for scan_name, scan in study.kernels.items():
            if isinstance(scan, Mixture) and sorted(part.name for part in scan.parts) == names:
                at = [
                    _staying(stop.kernels[sweep_name], stop.kernels[scan_name], study.start)
                    for stop in study.stops
                ]
                general = [own.probability(study.start, study.start) for own in (sweep, scan)]
                return {"names": (sweep_name, scan_name), "at": at, "general": general}
    return None


def _product(factors: Iterable[sp.Expr]) -> str:
    return r" \times ".join(latex.brief(factor, 20) for factor in factors)


def _staying(sweep: Kernel, scan: Any, start: Any) -> dict[str, Any]:
    chances = [phase.probability(start, start) for phase in sweep.phases]
    weights = list(map(to_sympy, scan.weights))
    totals = [own.probability(start, start) for own in (sweep, scan)]
    picked = [part.probability(start, start) for part in scan.parts]
    sums = " + ".join(map(_product, zip(weights, picked)))
    return {
        "totals": totals,
        "sums": [
            f"{left} {latex.equals(total, 20)}"
            for left, total in zip((_product(chances), sums), totals)
        ],
        "sweep": [
            (short_name(phase), chances[k], prod(chances[:k], start=sp.S.One))
            for k, phase in enumerate(sweep.phases)
        ],
        "scan": [
            (short_name(part), picked[k], weights[k], sum(weights[:k]))
            for k, part in enumerate(scan.parts)
        ],
    }


def kernels(study: Study) -> dict[str, Any]:
    """The graph, heat map and exact entries of each kernel."""

    def one(index: int, name: str) -> dict[str, Any]:
        own, general = [stop.kernels[name] for stop in study.stops], study.kernels[name]

        def figure(draw: Callable[..., Any], what: str) -> Any:
            paint = partial(draw, color=drawing.COLOURS[index])
            return study.gallery.figure(paint, own, f"{what} of {name}", (4.2, 3.9))

        def entries() -> dict[str, Any]:
            drawing.check_size(len(general.chain.states), 2 * TABLE, "a table")
            symbolic = general.parameters and study.within(FORMULAS, "entries as formulas")
            if symbolic and not is_short(*general.matrix):
                symbolic = False
                study.omit("entries as formulas", _LONG)
            return {
                "general": general if symbolic else None,
                "at": own,
            }

        return {
            "graph": study.attempt(
                "state graphs", graphs.STATES, lambda: figure(plot.graph, "State graph")
            ),
            "heat_map": study.attempt(
                "heat maps", HEAT_MAP, lambda: figure(plot.heat_map, "Heat map")
            ),
            "entries": study.attempt("exact entries", TABLE, entries),
        }

    found = {name: one(index, name) for index, name in enumerate(study.kernels)}
    return {name: parts for name, parts in found.items() if any(parts.values())}


def _form(study: Study, kernel: Kernel, observable: Any) -> ClosedForm:
    most = _TERMS if study.is_rational and not kernel.parameters else FORMULAS
    is_local = most < study.size and len(study.space.names) <= _VARIABLES
    if system := is_local and local_system(kernel, observable, study.start):
        operator = system[1]
    elif study.size <= most:
        operator = kernel.chain.operator
    else:
        operator = None
    if operator is None or operator.shape[0] > most:
        raise TooLargeError(f"shown for up to {most} states, or as many products of few variables")
    if operator.shape[0] ** 2 * step_bits(operator) > _BITS:
        raise TooLargeError(GROWTH)
    return closed_form(kernel, observable, study.start)


def _general(study: Study) -> tuple[dict[str, Kernel], Any]:
    """The kernels and observable for formulas: in all parameters only on the smallest models."""
    if study.is_tiny:
        return study.kernels, study.observable
    return study.slider.kernels, study.observable_at()


def closed_forms(study: Study) -> dict[str, Any]:
    """The mean after n steps under each kernel: at each stop, and for all values."""
    general, observable = _general(study)

    def at_stops(name: str) -> list[tuple[ClosedForm, sp.Expr]]:
        forms = [
            _form(study, stop.kernels[name], study.observable_at(stop.value))
            for stop in study.stops
        ]
        return [(form, form.rate) for form in forms]

    found = {}
    for name, kernel in general.items():
        if forms := study.attempt("closed forms", None, partial(at_stops, name)):
            form = None
            if kernel.parameters:
                make = partial(_form, study, kernel, observable)
                form = study.attempt("closed forms in the parameters", None, make)
            is_wide = any(
                len(formula_of(own)) > _WIDE for own in [*(f for f, _ in forms), form] if own
            )
            found[name] = {"at": forms, "general": form, "is_wide": is_wide}
    return found


def _solvable(study: Study) -> int:
    """The most states for which eigenvalues are found, at every stop."""
    return SPECTRUM if study.is_rational else FORMULAS


def spectrum(study: Study) -> dict[str, Any] | None:
    """The eigenvalues of each kernel, drawn and listed."""

    def make() -> dict[str, Any]:
        def draw(stop: Stop, *, ax: Any) -> None:
            plot.spectrum(stop.kernels, ax=ax)

        def formulas() -> dict[str, Any]:
            found = {name: spectra.spectrum(k) for name, k in _general(study)[0].items()}
            if not is_short(*(value for own in found.values() for value in own)):
                raise TooLargeError(_LONG)
            return found

        what = "eigenvalues as formulas"
        return {
            "figure": study.gallery.figure(draw, study.stops, "Eigenvalues in the complex plane"),
            "at": [
                {name: spectra.spectrum(kernel) for name, kernel in stop.kernels.items()}
                for stop in study.stops
            ],
            "general": study.slider.name and study.attempt(what, FORMULAS, formulas),
        }

    return study.attempt("the spectrum", _solvable(study), make)


def ranked(result: Comparison) -> list[str]:
    """The names: the winner, the others by their rates, and last those that are not ranked."""
    rates = {name: 2 if rate is None else float(rate) for name, rate in result.per_update.items()}
    return sorted(
        rates, key=lambda name: (name != result.fastest, result.per_step[name] is None, rates[name])
    )


def ranking(study: Study, has_forms: bool) -> dict[str, Any] | None:
    """Rates at equal cost: of the slowest mode, or on a larger model of the observable."""
    by_mean = study.size > _solvable(study) and has_forms

    def at(stop: Stop) -> Comparison:
        if by_mean:
            return compare(stop.kernels, study.observable_at(stop.value), study.start)
        return compare(stop.kernels)

    def make() -> dict[str, Any]:
        what, general = "the ranking for every value", partial(compare, study.slider.kernels)
        return {
            "by_mean": by_mean,
            "at": list(map(at, study.stops)),
            "general": study.slider.name and study.attempt(what, FORMULAS // 2, general),
        }

    return study.attempt("the ranking", None if by_mean else _solvable(study), make)

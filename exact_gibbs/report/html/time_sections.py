"""The sections that follow a distribution in time: the stepper and the curves."""

from functools import partial
from typing import Any, NamedTuple

from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.rational_functions import Ratio
from exact_gibbs.algebra.scalars.vectors import Vector
from exact_gibbs.analysis.histories import CLOCKS, History, marginal
from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.scans import Mixture
from exact_gibbs.report.html.slider import Stop
from exact_gibbs.report.html.study import Study
from exact_gibbs.report.plots import drawing, plot
from exact_gibbs.targets.space import States

FOLLOWED = 4096
"""States, up to which whole laws are followed."""
_BARS = 16
_DIGITS = 13  # characters of a fraction beside a bar
GROWTH = "the exact numbers grow too long"
_WORK = 2 * 10**9  # rough nanoseconds for all the laws on a page
_UPDATES = 24


class Bar(NamedTuple):
    label: str
    text: str
    length: float


def bars(law: Vector, states: States) -> list[Bar]:
    """A few states' probabilities; for many, those of the first variables' values."""
    space, digits = states.space, _DIGITS if len(states) <= _BARS else 7
    if len(states) <= _BARS or space.bare:
        labels = drawing.labels(states.tuples())
        pairs = [(labels[i], law[i]) for i in range(min(_BARS, len(states)))]
    else:
        pairs = []
        for i, (name, values) in enumerate(zip(space.names, space.values)):
            if len(pairs) < _BARS:
                shown = values[:1] if len(values) == 2 else values[: _BARS - len(pairs)]
                own = marginal(law, states, i)
                pairs += [(f"{name} = {value}", own[k]) for k, value in enumerate(shown)]
    return [
        Bar(drawing.shortened(label, 60), _text(p, digits), round(to_floats([p])[0], 4))
        for label, p in pairs
    ]


def _text(value: Any, digits: int = _DIGITS) -> str:
    if isinstance(value, Ratio):  # its enclosure is far quicker than SymPy's `evalf`
        return drawing.number(to_sympy(bounds(value)[0]), 0)
    return drawing.number(to_sympy(value), digits)


def short_name(update: Kernel) -> str:
    """A plain Gibbs update goes by its variables."""
    return update.name[6:-1] if update.name.startswith("gibbs(") else update.name


class Reach(NamedTuple):
    """How far the laws are followed, in steps and in updates."""

    step: int
    update: int


def reach(study: Study) -> Reach:
    """As far as is useful, or as the work allows: exact numbers grow with every update."""
    histories = [own for stop in study.stops for own in study.histories(stop).values()]
    kernels = study.stops[0].kernels
    found, spent, known = None, 0, dict.fromkeys(histories, 0)
    for steps in (1, 2, 3, 6, 12):
        wanted = Reach(steps, min(plot.horizon(kernels, "update", steps), _UPDATES * steps))
        for own in histories:
            while known[own] < max(steps * len(own.kernel.phases), wanted.update):
                spent, known[own] = spent + own.work(known[own]), known[own] + 1
                if spent > _WORK and found is None:
                    raise TooLargeError(GROWTH)
                if spent > _WORK and found is not None:
                    study.omit(f"the steps after step {found.step}", GROWTH)
                    return found
        found = wanted
    return wanted


def _move(kernel: Kernel, done: int) -> str:
    """What the last update did."""
    phases = kernel.phases
    if not done or not phases:
        return "At the start."
    if len(phases) == 1:
        is_scan = isinstance(kernel, Mixture)
        return "Made one update, picked at random." if is_scan else "Made one whole step."
    sweeps, place = divmod(done - 1, len(phases))
    end = "which ends" if place == len(phases) - 1 else "in"
    return f"Updated {drawing.shortened(short_name(phases[place]), 60)}, {end} sweep {sweeps + 1}."


def stepper(study: Study, far: Reach) -> dict[str, Any]:
    """For each stop and kernel, the target and the law after each update."""
    longest = max(len(kernel.phases) for kernel in study.kernels.values())
    count = min(max(8, 2 * longest), _UPDATES, far.update)

    def frames(own: History) -> dict[str, Any]:
        return {
            "goal": bars(own.goal, own.states),
            "laws": [[bar[1:] for bar in bars(own.law(t), own.states)] for t in range(count + 1)],
            "distances": [_text(own.distance(t)) for t in range(count + 1)],
        }

    return {
        "count": count,
        "whole": study.size <= _BARS,
        "moves": [[_move(k, t) for t in range(count + 1)] for k in study.kernels.values()],
        "at": [list(map(frames, study.histories(stop).values())) for stop in study.stops],
    }


def curves(study: Study, far: Reach) -> dict[str, Any]:
    """For each way to count time, the two figures and their first exact values."""

    def make(per: str) -> dict[str, Any]:
        length = getattr(far, per)
        look: dict[str, Any] = {"per": per, "length": length}

        def means(stop: Stop, *, ax: Any) -> None:
            plot.means(stop.kernels, study.observable_at(stop.value), study.start, ax=ax, **look)
            ax.set_ylabel(drawing.plain(study.quantity, 32))

        def distances(stop: Stop, *, ax: Any) -> None:
            plot.distances(stop.kernels, study.start, ax=ax, **look)

        def values(stop: Stop) -> dict[str, Any]:
            found, times = {}, range(0, length + 1, max(1, length // 8))[:7]
            for name, own in study.histories(stop).items():
                moments = [m for m in own.moments(per, length) if m.time in times]
                heights = own.means(study.observable_at(stop.value), moments)
                found[name] = {
                    int(m.time): (_text(y), _text(own.distance(m.phases)))
                    for m, y in zip(moments, heights)
                }
            return {"times": times, "rows": found}

        figure = partial(study.gallery.figure, stops=study.stops)
        return {
            "at": list(map(values, study.stops)),
            "means": figure(means, description=f"The {study.quantity} by {per}"),
            "distances": figure(distances, description=f"Total variation by {per}"),
        }

    found = {per: study.attempt(f"curves per {per}", None, partial(make, per)) for per in CLOCKS}
    return {per: own for per, own in found.items() if own}

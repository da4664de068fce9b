"""The sections that follow a distribution in time: the stepper and the curves."""

from math import ceil
from typing import Any, NamedTuple

from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.rational_functions import Ratio
from exact_gibbs.algebra.scalars.vectors import Vector
from exact_gibbs.analysis.histories import History, marginal
from exact_gibbs.budget import spend
from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.scans import Mixture
from exact_gibbs.report.html.slider import Stop
from exact_gibbs.report.html.study import TABLE, Study
from exact_gibbs.report.plots import drawing, plot
from exact_gibbs.targets.observables import Fixed
from exact_gibbs.targets.space import States
from exact_gibbs.text.shown import Shown

FOLLOWED = 4096
"""States, up to which whole laws are followed; each exact step then takes a moment."""
_FRACTION = 13  # characters of a fraction beside a bar
_FRAMES = 24  # updates that the stepper goes through at most; each is written into the page
_INTERVALS = 6  # between the times of a table, so that its columns of fractions fit the page


class Bar(NamedTuple):
    """A probability, as text and as the share of its track that it fills."""

    label: str
    text: str
    length: float


def bars(law: Vector, states: States) -> list[Bar]:
    """A few states' probabilities; for many, those of the first variables' values."""
    space = states.space
    if len(states) <= TABLE or space.bare:
        labels = drawing.labels(states.tuples())
        rows = [(labels[i], law[i]) for i in range(min(TABLE, len(states)))]
    else:
        rows = []
        for variable, (name, values) in enumerate(zip(space.names, space.values)):
            if len(rows) >= TABLE:
                break
            # Of two values, the first tells all.
            shown = values[:1] if len(values) == 2 else values[: TABLE - len(rows)]
            chances = marginal(law, states, variable)
            rows += [(f"{name} = {value}", chances[k]) for k, value in enumerate(shown)]
    longest = _FRACTION if len(states) <= TABLE else 7  # the labels of marginals need more room
    return [
        Bar(drawing.shortened(label, 60), _text(chance, longest), round(to_floats([chance])[0], 4))
        for label, chance in rows
    ]


def _text(value: Any, longest: int = _FRACTION) -> str:
    """An exact number as a short fraction, or else to three digits."""
    if isinstance(value, Ratio):  # its enclosure is far quicker than SymPy's `evalf`
        # An end of the enclosure is not the value, so no room is left for it as a fraction.
        return Shown(to_sympy(bounds(value)[0])).label(0)
    return Shown(to_sympy(value)).label(longest)


class Horizon(NamedTuple):
    """How far the laws are followed, when time is counted in steps and in updates."""

    step: int
    update: int


def furthest(study: Study) -> Horizon | None:
    """The longest of a few horizons to which all the laws, at all stops, can be afforded.

    Exact numbers grow with every update, and so does the work of the next one. So the work of
    each update is spent before it is made, until the budget refuses. The last horizon that was
    completed is returned, or None. The laws are remembered, so the sections do not pay again.
    """
    histories = [laws for stop in study.stops for laws in study.histories(stop).values()]
    phases_done = dict.fromkeys(histories, 0)
    reached = None
    try:
        with study.limited():
            for steps in (1, 2, 3, 6, 12):
                # All stops have the same updates, so the first tells how many a curve needs.
                updates = plot.default_length(study.stops[0].kernels, "update", steps)
                horizon = Horizon(steps, min(updates, _FRAMES * steps))
                for laws, done in phases_done.items():
                    # Far enough for both ways to count time.
                    phases = max(steps * len(laws.kernel.phases), horizon.update)
                    for phase in range(done, phases):
                        spend(laws.work(phase), "the next law")
                    phases_done[laws] = phases
                reached = horizon
    except TooLargeError:
        what = f"the steps after step {reached.step}" if reached else "stepping and curves"
        study.omit(what, "the exact numbers grow too long; allow more with --seconds")
    return reached


def _caption(kernel: Kernel, done: int) -> str:
    """What the last of so many updates did."""
    phases = kernel.phases
    if not done or not phases:  # a kernel to the power 0 has no phases, and never moves
        return "At the start."
    if len(phases) == 1:
        is_scan = isinstance(kernel, Mixture)
        return "Made one update, picked at random." if is_scan else "Made one whole step."
    sweeps, place = divmod(done - 1, len(phases))
    end = "which ends" if place == len(phases) - 1 else "in"
    return f"Updated {drawing.shortened(phases[place].label, 60)}, {end} sweep {sweeps + 1}."


def stepper(study: Study, horizon: Horizon) -> dict[str, Any]:
    """For each stop and kernel, the target and the law after each update.

    It goes through two of the longest sweeps, and at least 8 updates, if the horizon allows.
    """
    longest_sweep = max(len(kernel.phases) for kernel in study.kernels.values())
    count = min(max(8, 2 * longest_sweep), _FRAMES, horizon.update)
    times = range(count + 1)

    def frames(laws: History) -> dict[str, Any]:
        """One kernel's bars at each time. Their labels are sent only once, with the target."""
        return {
            "goal": bars(laws.goal, laws.states),
            "laws": [[(b.text, b.length) for b in bars(laws.law(t), laws.states)] for t in times],
            "distances": [_text(laws.distance(t)) for t in times],
        }

    return {
        "count": count,
        "whole": study.size <= TABLE,
        "moves": [[_caption(kernel, t) for t in times] for kernel in study.kernels.values()],
        "at": [list(map(frames, study.histories(stop).values())) for stop in study.stops],
    }


def curves(study: Study, horizon: Horizon) -> dict[str, Any]:
    """For each way to count time that the kernels allow, the curves of the mean and distance."""
    cards = {
        per: study.attempt(f"curves per {per}", None, _curves, study, per, length)
        for per, length in horizon._asdict().items()
    }
    return {per: card for per, card in cards.items() if card}


def _curves(study: Study, per: str, length: int) -> dict[str, Any]:
    """The two plots, and a table of their values at a few times from 0 to `length`."""
    times = [*range(0, length, ceil(length / _INTERVALS)), length]

    def means(stop: Stop, *, ax: Any) -> None:
        observable = Fixed(study.observable, stop.point)
        plot.means(stop.kernels, observable, study.start, per=per, length=length, ax=ax)
        ax.set_ylabel(drawing.plain(study.mean_label, 32))

    def distances(stop: Stop, *, ax: Any) -> None:
        plot.distances(stop.kernels, study.start, per=per, length=length, ax=ax)

    def table(stop: Stop) -> dict[str, Any]:
        """By kernel and time, the mean and distance. A time inside an update has no entry."""
        rows = {}
        for name, laws in study.histories(stop).items():
            moments = [moment for moment in laws.moments(per, length) if moment.time in times]
            values = laws.means(Fixed(study.observable, stop.point), moments)
            rows[name] = {
                int(moment.time): (_text(mean), _text(laws.distance(moment.phases)))
                for moment, mean in zip(moments, values)
            }
        return rows

    return {
        "times": times,
        "at": list(map(table, study.stops)),
        "means": study.gallery.figure(means, study.stops, f"The {study.mean_label} by {per}"),
        "distances": study.gallery.figure(distances, study.stops, f"Total variation by {per}"),
    }

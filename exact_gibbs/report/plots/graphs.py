"""Graphs on a circle: the states of a kernel, and the variables of a target."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exact_gibbs.algebra.linalg.numerical import float_matrix
from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.kernel import Kernel, require_target
from exact_gibbs.kernels.reference import require_kernel
from exact_gibbs.report.plots import drawing
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STATES = 16
VARIABLES = 64
LABEL = 5
"""Characters that fit in a node."""
_NUMBERED = 16  # arrows, up to which each carries its probability


def _places(states: States) -> Any:
    """Points on the unit circle in the order of a Gray code: neighbours differ in one variable."""

    def position(ranks: tuple[int, ...]) -> int:
        found = 0
        for rank, size in zip(ranks, states.space.sizes):
            found = found * size + (size - 1 - rank if found % 2 else rank)
        return found

    positions = [position(ranks) for ranks in states.ranks()]
    turns = np.array([sorted(positions).index(own) for own in positions]) - 0.5
    return np.exp(1j * (np.pi / 2 - 2 * np.pi * turns / len(states)))


def _arc(start: complex, end: complex, radius: float) -> list[complex]:
    """The control points of a cubic curve between the rims of two nodes; a loop points outward."""
    if start == end:
        left, right = start * np.exp(0.55j), start * np.exp(-0.55j)
        reach = radius + 0.36
        return [
            start + radius * left,
            start + reach * left,
            start + reach * right,
            start + (radius + 0.02) * right,
        ]
    bend = (start + end) / 2 + 0.15j * (end - start)
    first, last = (own + (radius + 0.02) * (bend - own) / abs(bend - own) for own in (start, end))
    return [first, (first + 2 * bend) / 3, (last + 2 * bend) / 3, last]


def _xy(points: Any) -> Any:
    return np.column_stack([np.real(points), np.imag(points)])


def graph(kernel: Kernel, *, color: Any = drawing.COLOURS[0], ax: "Axes | None" = None) -> "Axes":
    """The state graph. A likelier move has a wider arrow, and a few arrows carry exact values.

    >>> import exact_gibbs as eg
    >>> ax = graph(eg.systematic_scan(eg.models.two_spins("1/2")))
    >>> "9/16" in [label.get_text() for label in ax.texts]
    True
    """
    drawing.check_size(len(drawing.numeric(require_kernel(kernel)).base.support), STATES, "a graph")
    chain = kernel.chain
    operator, states = chain.operator, chain.states
    drawing.check_size(len(states), STATES, "a graph")
    from matplotlib.collections import PathCollection, PolyCollection
    from matplotlib.patches import Circle
    from matplotlib.path import Path

    ax, places, chances = drawing.axes(ax), _places(states), float_matrix(operator)
    radius = min(0.24, 2.5 / len(states))
    moves = sorted(kernel.matrix.todok(), key=lambda move: chances[move])
    lines, heads, widths = [], [], []
    for i, j in moves:
        a, b, c, d = _arc(places[i], places[j], radius)
        widths.append(0.5 + (4 if len(moves) <= _NUMBERED else 3) * chances[i, j])
        back = (c - d) / abs(c - d) * (0.065 + 0.02 * widths[-1])
        lines.append(Path(_xy([a, b, c, d + 0.8 * back]), [Path.MOVETO, *[Path.CURVE4] * 3]))
        heads.append(_xy([d, d + back * (1 + 0.42j), d + back * (1 - 0.42j)]))
        if len(moves) <= _NUMBERED:
            t = 0.22 if abs(places[i] + places[j]) < 0.1 and len(states) > 2 else 0.46
            spot = (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d
            spot = places[i] * (1.42 + radius) if i == j else spot
            box = {"boxstyle": "square,pad=0.1", "facecolor": "white", "linewidth": 0}
            value = drawing.number(kernel.matrix[i, j], 7)
            ax.text(spot.real, spot.imag, value, ha="center", va="center", size="small", bbox=box)
    alpha = [1 if len(moves) <= _NUMBERED else min(1, 0.25 + 2.5 * chances[own]) for own in moves]
    shafts = PathCollection(
        lines, facecolors="none", edgecolors=color, linewidths=widths, alpha=alpha
    )
    shafts.set_transform(ax.transData)
    ax.add_collection(shafts)
    ax.add_collection(PolyCollection(heads, facecolors=color, linewidths=0, alpha=alpha))
    tags = drawing.tags(kernel.states, LABEL)
    size = "xx-small" if len(tags) > 8 else "medium" if max(map(len, tags)) <= 3 else "x-small"
    for place, tag in zip(places, tags):
        centre = place.real, place.imag
        ax.add_patch(Circle(centre, radius, facecolor="#f4f6f9", edgecolor=drawing.INK))
        ax.text(*centre, drawing.plain(tag), ha="center", va="center", size=size)
    reach = (1.42 + radius) * np.abs(_xy(places)).max() + (0.2 if len(moves) <= _NUMBERED else -0.1)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    return ax


def variables(target: Target, *, ax: "Axes | None" = None) -> "Axes":
    """The variables, linked where they share a factor. It needs no list of states.

    >>> import exact_gibbs as eg
    >>> len(variables(eg.models.ising(eg.models.ring(40), 2)).collections[0].get_paths())
    40
    """
    if (count := len(names := require_target(target).space.names)) > VARIABLES:
        raise TooLargeError(f"it shows at most {VARIABLES} variables, and there are {count:,}")
    from matplotlib.collections import PathCollection
    from matplotlib.path import Path

    ax, places = drawing.axes(ax), 1j * np.exp(-2j * np.pi * np.arange(count) / count)
    pairs = [
        (places[i], places[j]) for i in range(count) for j in sorted(target.blanket([i])) if i < j
    ]
    codes = [Path.MOVETO, Path.CURVE3, Path.CURVE3]
    chords = [Path(_xy([a, (a + b) * (0.5 - 0.2 * abs(a - b)), b]), codes) for a, b in pairs]
    links = PathCollection(chords, facecolors="none", edgecolors=drawing.GREY, linewidths=0.9)
    links.set_transform(ax.transData)
    ax.add_collection(links)
    ax.plot(places.real, places.imag, "o", color=drawing.INK, markersize=5)
    labels = [drawing.plain(name, 12) for name in names]
    for place, label in zip(places, labels):
        is_left = place.real < -1e-9
        ax.text(
            1.07 * place.real,
            1.07 * place.imag,
            label,
            rotation=np.angle(-place if is_left else place, deg=True),
            rotation_mode="anchor",
            ha="right" if is_left else "left",
            va="center",
            size="medium" if count <= 16 else "x-small",
        )
    reach = 1.2 + 0.055 * max(map(len, labels))
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    return ax

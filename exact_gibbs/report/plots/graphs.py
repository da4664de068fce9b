"""Graphs on a circle: the states of a kernel, and the variables of a target."""

from typing import TYPE_CHECKING, Any

import numpy as np

from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.kernel import Kernel, require_kernel, require_target
from exact_gibbs.report.plots import drawing, numbers
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target
from exact_gibbs.text.shown import Shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Points of the plane are complex numbers, and the nodes lie on the unit circle.

STATES = 16
"""Past so many, the arrows between states hide each other."""
VARIABLES = 64
"""Past so many, the names around the circle overlap."""
LABEL = 5
"""Characters that fit in a node."""
_NUMBERED = 16  # arrows, up to which there is room for each to carry its probability
_CLEARANCE = 0.02  # between an arrow and the rim of a node
_LOOP_LABEL = 1.42  # from the centre to the label of a loop, less the radius of a node


def _places(states: States) -> Any:
    """Points on the unit circle in the order of a Gray code: neighbours differ in one variable."""

    def gray_index(ranks: tuple[int, ...]) -> int:
        index = 0
        for rank, size in zip(ranks, states.space.sizes):  # after an odd prefix, count backwards
            index = index * size + (size - 1 - rank if index % 2 else rank)
        return index

    indices = [gray_index(ranks) for ranks in states.ranks()]
    # Each state's place in that order, less a half so that the first two stand level at the top.
    turns = np.searchsorted(sorted(indices), indices) - 0.5
    return np.exp(1j * (np.pi / 2 - 2 * np.pi * turns / len(states)))


def _arc(start: complex, end: complex, radius: float) -> list[complex]:
    """The control points of a cubic curve between the rims of two nodes; a loop points outward.

    The curve bends to its left, so that a move and its reverse do not coincide. The angles and
    lengths, here and in `_arrows`, were chosen by eye.
    """
    rim = radius + _CLEARANCE
    if start == end:
        left, right = start * np.exp(0.55j), start * np.exp(-0.55j)
        far = radius + 0.36
        return [start + radius * left, start + far * left, start + far * right, start + rim * right]
    bend = (start + end) / 2 + 0.15j * (end - start)
    first, last = (node + rim * (bend - node) / abs(bend - node) for node in (start, end))
    # The quadratic curve through the control point `bend`, written as a cubic.
    return [first, (first + 2 * bend) / 3, (last + 2 * bend) / 3, last]


def _xy(points: Any) -> Any:
    """Complex points as rows (x, y)."""
    return np.column_stack([np.real(points), np.imag(points)])


def graph(kernel: Kernel, *, color: Any = drawing.COLOURS[0], ax: "Axes | None" = None) -> "Axes":
    """The state graph. A likelier move has a wider arrow, and a few arrows carry their values.

    >>> import exact_gibbs as eg
    >>> ax = graph(eg.systematic_scan(eg.models.two_spins("1/2")))
    >>> "9/16" in [label.get_text() for label in ax.texts]
    True
    """
    drawing.check_size(len(drawing.numeric(require_kernel(kernel)).base.support), STATES, "a graph")
    states = kernel.chain.states
    drawing.check_size(len(states), STATES, "a graph")  # a wrong kernel may leave the support
    from matplotlib.patches import Circle

    ax, places, radius = drawing.axes(ax), _places(states), min(0.24, 2.5 / len(states))
    moves = {move: chance for move, chance in numbers.entries(kernel).items() if chance != 0}
    is_numbered = len(moves) <= _NUMBERED
    _arrows(ax, moves, places, radius, color, is_numbered)
    tags = drawing.tags(kernel.states, LABEL)
    size = "medium" if max(map(len, tags)) <= 3 else "x-small"
    if len(tags) > 8:
        size = "xx-small"
    for place, tag in zip(places, tags):
        centre = place.real, place.imag
        ax.add_patch(Circle(centre, radius, facecolor="#f4f6f9", edgecolor=drawing.INK))
        ax.text(*centre, drawing.plain(tag), ha="center", va="center", size=size)
    # The view reaches the loops, and past their labels if they have any.
    _square(ax, (_LOOP_LABEL + radius) * np.abs(_xy(places)).max() + (0.2 if is_numbered else -0.1))
    return ax


def _arrows(
    ax: "Axes", moves: dict[Any, Any], places: Any, radius: float, color: Any, is_numbered: bool
) -> None:
    """An arrow for each possible move, the likeliest on top. Among many, rare ones are faint."""
    from matplotlib.bezier import BezierSegment
    from matplotlib.collections import PathCollection, PolyCollection
    from matplotlib.path import Path

    chances = {move: float(chance) for move, chance in moves.items()}
    shafts, heads, widths, opacities = [], [], [], []
    for i, j in sorted(moves, key=lambda move: chances[move]):
        a, b, c, tip = _arc(places[i], places[j], radius)
        width = 0.5 + (4 if is_numbered else 3) * chances[i, j]
        back = (c - tip) / abs(c - tip) * (0.065 + 0.02 * width)  # from the tip to the head's base
        shafts.append(Path(_xy([a, b, c, tip + 0.8 * back]), [Path.MOVETO, *[Path.CURVE4] * 3]))
        heads.append(_xy([tip, tip + back * (1 + 0.42j), tip + back * (1 - 0.42j)]))
        widths.append(width)
        opacities.append(1 if is_numbered else min(1, 0.25 + 2.5 * chances[i, j]))
        if not is_numbered:
            continue
        if i == j:
            x, y = _xy(places)[i] * (_LOOP_LABEL + radius)
        else:  # near the middle of the curve; but diameters all cross there
            is_diameter = abs(places[i] + places[j]) < 0.1 and len(places) > 2
            x, y = BezierSegment(_xy([a, b, c, tip]))(0.22 if is_diameter else 0.46)
        box = {"boxstyle": "square,pad=0.1", "facecolor": "white", "linewidth": 0}
        label = Shown(moves[i, j]).label(7)
        ax.text(x, y, label, ha="center", va="center", size="small", bbox=box)
    curves = PathCollection(
        shafts, facecolors="none", edgecolors=color, linewidths=widths, alpha=opacities
    )
    ax.add_collection(curves)
    ax.add_collection(PolyCollection(heads, facecolors=color, linewidths=0, alpha=opacities))


def _square(ax: "Axes", half_width: float) -> None:
    """Show a square around the origin, without axes."""
    ax.set(xlim=(-half_width, half_width), ylim=(-half_width, half_width), aspect="equal")
    ax.set_axis_off()


def variables(target: Target, *, ax: "Axes | None" = None) -> "Axes":
    """The variables, linked where they share a factor. It needs no list of states.

    >>> import exact_gibbs as eg
    >>> len(variables(eg.models.ising(eg.models.ring(40), 2)).collections[0].get_paths())
    40
    """
    names = require_target(target).space.names
    count = len(names)
    if count > VARIABLES:
        raise TooLargeError(f"it shows at most {VARIABLES} variables, and there are {count:,}")
    from matplotlib.collections import PathCollection
    from matplotlib.path import Path

    ax, places = drawing.axes(ax), 1j * np.exp(-2j * np.pi * np.arange(count) / count)
    pairs = [
        (places[i], places[j]) for i in range(count) for j in sorted(target.blanket([i])) if i < j
    ]
    codes = [Path.MOVETO, Path.CURVE3, Path.CURVE3]  # a longer chord bends further inward
    chords = [Path(_xy([a, (a + b) * (0.5 - 0.2 * abs(a - b)), b]), codes) for a, b in pairs]
    links = PathCollection(chords, facecolors="none", edgecolors=drawing.GREY, linewidths=0.9)
    ax.add_collection(links)
    ax.plot(places.real, places.imag, "o", color=drawing.INK, markersize=5)
    labels = [drawing.plain(name, 12) for name in names]
    for place, label in zip(places, labels):
        is_left = place.real < -1e-9  # rounding must not flip a label at the top or bottom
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
    _square(ax, 1.2 + 0.055 * max(map(len, labels)))  # room for the longest name, outward
    return ax

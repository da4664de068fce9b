"""What the figures share: axes, styles that need no colour, and labels that stay text."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import sympy as sp

from exact_gibbs.errors import KernelError, TooLargeError, printable
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.reference import require_kernel
from exact_gibbs.text import typeset

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, GREY, PALE = "#1b2430", "#66707c", "#e3e7ec"
COLOURS = ("#0a63ad", "#c4500a", "#087f5b", "#9c3f8c", "#8a6d00", "#444c56")
MARKERS = "os^DvP"
RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (7, 3)))


def style(index: int) -> dict[str, Any]:
    """The colour, marker and dashes of the kernel at this place in a list."""
    own = index % len(COLOURS)
    return {"color": COLOURS[own], "marker": MARKERS[own], "linestyle": _DASHES[own]}


def axes(ax: "Axes | None") -> "Axes":
    """The given axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(5.2, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def shortened(label: object, longest: int) -> str:
    """A name on one line, cut if it is long."""
    text = printable(label).replace("\n", " ")
    return text if len(text) <= longest else text[: longest - 1] + "…"


def plain(label: object, longest: int = 24) -> str:
    """Users' text, which Matplotlib must neither typeset nor hide from a legend."""
    text = shortened(label, longest).replace("$", r"\$")
    return " " * text.startswith("_") + text


def labels(states: Sequence[Any]) -> list[str]:
    """The labels of states, with true minus signs for spins."""
    found = typeset.state_labels(states)
    return [own.replace("-", "−") for own in found] if set("".join(found)) <= set("+-") else found


def tags(states: Sequence[Any], longest: int) -> list[str]:
    """The labels; if one is too long for a figure, the states' numbers from #1."""
    found = labels(states)
    if max(map(len, found)) > longest or len(set(found)) < len(found):
        return [f"#{i + 1}" for i in range(len(found))]
    return found


def fraction(value: sp.Expr, longest: int) -> str:
    """A rational of at most so many characters; empty for any other value."""
    is_short = value.is_Rational and max(abs(value.p), value.q) < 10**longest
    return str(value).replace("-", "−") if is_short and len(str(value)) <= longest else ""


def number(value: sp.Expr, longest: int = 9) -> str:
    """A short exact fraction, or else a decimal that is marked as one."""
    return fraction(value, longest) or "≈" + typeset.decimal(value, 3).replace("-", "−")


def legend(ax: "Axes") -> None:
    """Each label once, above the axes."""
    handles, names = ax.get_legend_handles_labels()
    found = dict(zip(names, handles))
    ax.legend(
        found.values(),
        found,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=max(1, min(3, 36 // (6 + max(map(len, found))))),
        frameon=False,
        borderpad=0,
        columnspacing=1.2,
        handletextpad=0.5,
    )


def numeric(owner: Any) -> Any:
    """A target or kernel, which must have no parameters left."""
    if names := [symbol.name for symbol in owner.parameters]:
        raise KernelError(
            f"a figure needs a value for {', '.join(names)}; give it with subs({names[0]}=...)"
        )
    return owner


def named(kernels: Any) -> dict[str, Kernel]:
    """One kernel, a list or a dict by name, as a dict."""
    if not isinstance(kernels, Mapping):
        listed = list(
            map(require_kernel, kernels if isinstance(kernels, list | tuple) else [kernels])
        )
        names = [kernel.name for kernel in listed]
        kernels = {
            f"{name} #{i + 1}" if names.count(name) > 1 else name: kernel
            for i, (name, kernel) in enumerate(zip(names, listed))
        }
    if not kernels:
        raise KernelError('give at least one kernel, as in {"sweep": systematic_scan(target)}')
    return {str(name): require_kernel(kernel) for name, kernel in kernels.items()}


def check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(f"{what} shows at most {limit:,} states, and there are {count:,}")

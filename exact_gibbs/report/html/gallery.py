"""Matplotlib's figures as inline SVG, made small and fit to stand together on one page."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any
from xml.etree import ElementTree

from markupsafe import Markup

from exact_gibbs.errors import printable
from exact_gibbs.report.plots import drawing

_STYLE: Any = {
    "font.size": 11,
    "font.sans-serif": ["DejaVu Sans"],
    "svg.fonttype": "none",  # text stays text, and is not turned into outlines
    "image.composite_image": False,  # each stop's heat map must be hidden by itself
    "figure.constrained_layout.w_pad": 0.1,
    "axes.edgecolor": drawing.GREY,
    "text.color": drawing.INK,
}


class Gallery:
    """Draws the figures of one page. At first, only the slider's stop `first` is visible."""

    def __init__(self, first: int) -> None:
        self.first, self.count = first, 0
        self.classes: dict[str, str] = {}
        """For each inline style that has been met, the CSS class that replaces it."""

    def figure(
        self,
        draw: Callable[..., object],
        stops: Sequence[object],
        description: str,
        size: tuple[float, float] = (4.6, 3.7),
    ) -> Markup:
        """Calls `draw(stop, ax=ax)` for each stop, and marks what it drew with the stop's number.

        All stops are drawn on the same axes, which thus stay still as the slider moves.
        """
        from matplotlib import style
        from matplotlib.figure import Figure

        self.count += 1
        # The salt makes the ids in the SVG repeatable, and different from the other figures'.
        styles = ["default", _STYLE | {"svg.hashsalt": str(self.count)}]
        source = io.StringIO()
        with style.context(styles), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
            figure = Figure(size, layout="constrained")
            ax = figure.subplots()
            for index, stop in enumerate(stops):
                draw(stop, ax=ax)
                if len(stops) > 1:  # what earlier stops drew has its mark already, and keeps it
                    for artist in (*ax.lines, *ax.collections, *ax.patches, *ax.texts, *ax.images):
                        artist.set_gid(artist.get_gid() or f"at-{index}")
            figure.savefig(source, format="svg", transparent=True)
        root = ElementTree.fromstring(source.getvalue())
        root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img"}
        root.set("aria-label", printable(description))
        del root[:2]  # the metadata, and a style that would apply to the whole page
        for node in root.iter():
            self._tidy(node)
        return Markup(ElementTree.tostring(root, "unicode"))

    def _tidy(self, node: ElementTree.Element) -> None:
        """Drop namespaces, white space and decimals past the first; turn styles into classes.

        The id that marks a stop becomes `data-at`, by which the page's script shows and hides it.
        """
        node.tag, node.tail = node.tag.rpartition("}")[2], None
        if node.tag not in ("text", "tspan"):
            node.text = None
        node.attrib = {key.rpartition("}")[2]: value for key, value in node.items()}
        for key in {"d", "x", "y"} & node.attrib.keys():
            node.set(key, " ".join(re.sub(r"(\.\d)\d+", r"\1", node.attrib[key]).split()))
        if "style" in node.attrib:
            rule = node.attrib.pop("style")
            node.set("class", self.classes.setdefault(rule, f"s{len(self.classes)}"))
        if node.tag in ("g", "image") and (name := node.attrib.pop("id", "")).startswith("at-"):
            stop = name.removeprefix("at-")
            node.set("data-at", stop)
            if int(stop) != self.first:
                node.set("hidden", "")

    def css(self) -> Markup:
        """The rules of the classes, for the head of the page."""
        return Markup("".join(f".{name}{{{rule}}}" for rule, name in self.classes.items()))

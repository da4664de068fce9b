"""Formulas, prose and figures as HTML. Whatever came from a model is escaped on the way."""

import html
import io
import re
import warnings
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree

import sympy as sp
from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm
from exact_gibbs.errors import printable
from exact_gibbs.report.plots import drawing
from exact_gibbs.text import latex

_LOOK: Any = {
    "font.size": 11,
    "font.sans-serif": ["DejaVu Sans"],
    "svg.fonttype": "none",
    "image.composite_image": False,
    "figure.constrained_layout.w_pad": 0.1,
    "axes.edgecolor": drawing.GREY,
    "text.color": drawing.INK,
}
_READABLE = 700  # characters of LaTeX
_GLANCE = 16  # operations
_SIGNS = {">=": "≥", "<=": "≤", "!=": "≠", "*": "·", "-": "−"}


@lru_cache(maxsize=1024)
def mathml(source: str) -> Markup:
    """LaTeX as MathML, which needs no script."""
    root = convert_to_element(source.replace("[6pt]", ""))
    root.attrib = {"displaystyle": "true"}
    for node in root.iter():
        node.text = html.unescape(node.text or "")
        if node.tag == "mtable":
            node.set("displaystyle", "true")
        if node.get("fence"):
            node.attrib = {"lspace": "0", "rspace": "0", "stretchy": "true"}
    return Markup(ElementTree.tostring(root, "unicode", method="html"))


def value(own: sp.Expr, longest: int = 40) -> Markup:
    """An exact value as MathML; a decimal if it is a long number."""
    return mathml(latex.brief(own, longest))


def formula_of(own: ClosedForm) -> str:
    """A closed form in LaTeX; empty if it is too long to read from a screen."""
    source = own.latex(unicode=True) if own.order <= 6 else ""
    return source if len(source) <= _READABLE else ""


def form(own: ClosedForm) -> Markup:
    """The same as MathML, or a sentence in its place."""
    if source := formula_of(own):
        return mathml(source)
    words = '<span class="words">Too long to show: its recurrence has order {}.</span>'
    return Markup(words).format(own.order)


def setting(own: sp.Expr) -> str:
    """A stop of the slider, on one line."""
    return str(own).replace("-", "−")


def count(size: int) -> str:
    """A whole number; roughly, if it is very large."""
    if size < 10**12:
        return f"{size:,}"
    digits, power = f"{Decimal(size):.1e}".split("e+")
    return f"about {digits} × 10{power.translate(drawing.RAISED)}"


def is_short(*values: sp.Expr) -> bool:
    """Whether each of these formulas can be taken in at a glance."""
    return all(sp.count_ops(own) <= _GLANCE for own in set(values))


def prose(text: str, literal: bool) -> Markup:
    """A sentence with raised powers and true signs; `literal` if a name could pass for either."""
    if literal:
        return escape(printable(text))
    signs = r"[<>!]=|(?<!\*)\*(?!\*)|(?<![^\s(=,])-(?=[\s\d])"
    signed = escape(re.sub(signs, lambda match: _SIGNS[match[0]], printable(text)))
    kept = re.sub(r"\([^()]{,14}\)", lambda match: match[0].replace(" ", "\xa0"), str(signed))
    return Markup(re.sub(r"\*\*(\d+)", r"<sup>\1</sup>", kept))


class Gallery:
    """Draws the figures of one page as inline SVG, with the styles that they share."""

    def __init__(self, first: int) -> None:
        self.first, self.count = first, 0
        self.classes: dict[str, str] = {}

    def figure(
        self,
        draw: Callable[..., object],
        stops: Sequence[object],
        description: str,
        size: tuple[float, float] = (4.6, 3.7),
    ) -> Markup:
        """All stops are drawn on the same axes, which thus stay still as the slider moves."""
        from matplotlib import style
        from matplotlib.figure import Figure

        self.count += 1
        look = ["default", _LOOK | {"svg.hashsalt": str(self.count)}]
        with style.context(look), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
            figure = Figure(size, layout="constrained")
            ax = figure.subplots()
            for index, stop in enumerate(stops):
                draw(stop, ax=ax)
                artists = *ax.lines, *ax.collections, *ax.patches, *ax.texts, *ax.images
                for artist in artists if len(stops) > 1 else ():
                    artist.set_gid(artist.get_gid() or f"at-{index}")
            figure.savefig(source := io.StringIO(), format="svg", transparent=True)
        root = ElementTree.fromstring(source.getvalue())
        root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img"}
        root.set("aria-label", printable(description))
        root[:] = root[2:]  # the metadata, and a style that would apply to the whole page
        for node in root.iter():
            self._tidy(node)
        return Markup(ElementTree.tostring(root, "unicode"))

    def _tidy(self, node: ElementTree.Element) -> None:
        node.tag, node.tail = node.tag.rpartition("}")[2], None
        node.text = node.text if node.tag in ("text", "tspan") else None
        node.attrib = {key.rpartition("}")[2]: own for key, own in node.items()}
        for key in {"d", "x", "y"} & node.attrib.keys():
            node.set(key, " ".join(re.sub(r"(\.\d)\d+", r"\1", node.attrib[key]).split()))
        if "style" in node.attrib:
            own = node.attrib.pop("style")
            node.set("class", self.classes.setdefault(own, f"s{len(self.classes)}"))
        if node.tag in ("g", "image") and (name := node.attrib.pop("id", "")).startswith("at-"):
            node.set("data-at", name[3:])
            node.attrib |= {} if int(name[3:]) == self.first else {"hidden": ""}

    def css(self) -> Markup:
        return Markup("".join(f".{name}{{{rule}}}" for rule, name in self.classes.items()))

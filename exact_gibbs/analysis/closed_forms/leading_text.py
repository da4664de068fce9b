"""The leading terms of a sequence and its remainder, as text and in LaTeX."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from exact_gibbs.text import latex
from exact_gibbs.text.shown import Shown

_LONGEST_CONSTANT = 20  # characters of an exact limit that are shown in place of its digits
_TERMS_A_LINE = 3  # in LaTeX, so that it fits a page

Bounds = Sequence[tuple[sp.Expr, sp.Expr]]
"""Terms size·baseⁿ, in short decimals."""


class Wave(NamedTuple):
    """amplitude·rootⁿ·cos(angle·n + phase). For a real root, the angle and the phase are 0."""

    amplitude: sp.Expr
    root: sp.Expr
    angle: sp.Expr
    phase: sp.Expr

    def at(self, steps: sp.Expr) -> sp.Expr:
        turn = sp.cos(sp.Add(sp.Mul(self.angle, steps), self.phase), evaluate=self.angle == 0)
        return sp.Mul(self.amplitude, sp.Pow(self.root, steps), turn)


def _decimal(value: sp.Expr, mark: str) -> str:
    """Six digits. The mark follows the sign, unless the number is whole."""
    text = Shown(value).decimal()
    sign = "-" if text.startswith("-") else ""
    digits = text.removeprefix("-")
    if " " in digits:  # as in 1 - 2e-30, where it is the second part that is rounded
        whole, operator, gap = digits.split()
        return f"{sign}({whole} {operator} {mark}{gap})"
    return sign + ("" if value.is_Integer else mark) + digits


def _sum(terms: Sequence[str]) -> list[str]:
    """The terms, of which all but the first have their operator in front."""
    first, *rest = terms
    return [first, *(f"- {term[1:]}" if term[0] == "-" else f"+ {term}" for term in rest)]


def _power(base: sp.Expr, mark: str) -> str:
    """*baseⁿ, as the end of a product."""
    text = _decimal(base, mark)
    return "" if base == 1 else f"*({text})**n" if text[0] == "-" else f"*{text}**n"


def _wave(wave: Wave) -> str:
    text = _decimal(wave.amplitude, "~") + _power(wave.root, "~")
    if wave.angle == 0:
        return text
    turn = _sum([_decimal(wave.angle, "~") + "*n", _decimal(wave.phase, "~")])
    return f"{text}*cos({' '.join(turn)})"


def _parts(constant: str | None, waves: Sequence[Wave], bounds: Bounds) -> list[str]:
    terms = [*filter(None, [constant]), *map(_wave, waves)]
    rest = " + ".join(_decimal(size, "") + _power(base, "") for size, base in bounds)
    ending = [f"+/- ({rest})" if len(bounds) > 1 else f"+/- {rest}"] if bounds else []
    return [*_sum(terms or ["0"]), *ending]


def leading_text(constant: sp.Expr, waves: Sequence[Wave], bounds: Bounds) -> str:
    """Such as `~0.12 + ~0.83*~0.98**n +/- 3.1*0.95**n`."""
    shown = Shown(constant).exact(_LONGEST_CONSTANT) or _decimal(constant, "~")
    return " ".join(_parts(None if constant == 0 else shown, waves, bounds))


def leading_latex(constant: sp.Expr, waves: Sequence[Wave], bounds: Bounds) -> str:
    """The same in decimals, after one ≈ that stands for all their marks."""
    parts = _parts(None if constant == 0 else _decimal(constant, "~"), waves, bounds)
    source = ["{}" + _as_latex(part) for part in parts]
    rows = [" ".join(source[k : k + _TERMS_A_LINE]) for k in range(0, len(source), _TERMS_A_LINE)]
    return latex.lines([r"{\approx}\," + rows[0], *rows[1:]])


def _as_latex(text: str) -> str:
    text = re.sub(r"([\d.]+e[-+]?\d+)\*\*n", r"(\1)**n", text.replace("~", ""))
    text = re.sub(r"e\+?(-?\d+)", r" \\times 10^{\1}", text)
    for plain, source in ("**n", "^{n}"), ("*n", r"\,n"), ("*cos", r"\cos"), ("*", r" \cdot "):
        text = text.replace(plain, source)
    return text.replace("+/-", r"\pm")

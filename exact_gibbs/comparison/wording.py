"""Measures, piecewise values and sets of parameter values as text."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.text import typeset
from exact_gibbs.text.digits import abridged
from exact_gibbs.text.shown import Shown

_HEADINGS = {
    "rate": "rate per {one}",
    "mixing_time": "mixing time in {many}",
    "variance": "variance × {many}",
}
UNITS = {"step": "steps", "update": "updates", "unit of cost": "units of cost"}
_WIDTH = 100  # characters of a line in a terminal
_EXACT = 48  # characters, past which a number is shown by its decimal alone
_EXACT_END = 24  # the same for an end of an interval, as a line holds two or more


def heading(by: str, unit: str = "step") -> str:
    """A measure with its unit of time."""
    return _HEADINGS[by].format(one=unit, many=UNITS[unit])


def show_value(value: sp.Expr) -> str:
    """An exact value with its decimal, or its cases one after another."""
    if not isinstance(value, sp.Piecewise):
        return Shown(value).text(_EXACT if value.is_number else typeset.LONGEST)
    cases = []
    for formula, condition in value.args:
        shown = show_value(formula)
        cases.append(
            f"otherwise {shown}"
            if condition is sp.true
            else f"{shown} if {_show_condition(condition)}"
        )
    return "; ".join(cases)


def _show_condition(condition: Any) -> str:
    """A relation between a parameter and a value, or several that all hold."""
    if isinstance(condition, sp.And):
        return " and ".join(map(_show_condition, condition.args))
    if not isinstance(condition, sp.core.relational.Relational):
        return abridged(condition)
    relation = condition.rel_op.replace("==", "=")
    return f"{_show_end(condition.lhs)} {relation} {_show_end(condition.rhs)}"


def show_briefly(value: sp.Expr) -> str:
    """A short formula alone; a long one as `Shown.text` has it."""
    return Shown(value).exact(typeset.LONGEST) or Shown(value).text()


def unproved_rates(rate_bounds: Mapping[Any, sp.Expr]) -> list[str]:
    """What a ranking says of the rates that it only has bounds on."""
    return [
        f"The rate per step of {name} is not proved; a bound above it is {show_value(bound)}."
        for name, bound in rate_bounds.items()
    ]


def _show_end(value: sp.Expr, longest: int = _EXACT_END) -> str:
    """A value inside an inequality, where "a ≈ b" would read as part of the relation."""
    shown = Shown(value)
    if not value.is_number:
        return shown.text()
    if value.is_Rational and (fraction := shown.exact(_WIDTH)):
        return fraction
    formula = shown.exact(longest)
    return f"{formula} (≈ {shown.decimal()})" if formula else f"about {shown.decimal(10)}"


def show_set(region: sp.Set, parameter: sp.Symbol) -> str:
    """A set of values as inequalities, such as `-1/3 < r < 1`, to follow the word "for"."""
    if isinstance(region, sp.Union):
        parts = sorted(region.args, key=lambda part: sp.N(part.args[0], 30))
        return " and for ".join(show_set(part, parameter) for part in parts)
    if isinstance(region, sp.FiniteSet):
        return f"{parameter} = {', '.join(_show_end(value, _WIDTH) for value in region.args)}"
    left, right = ("<" if is_open else "<=" for is_open in (region.left_open, region.right_open))
    if region.end is not sp.oo:
        start = "" if region.start is -sp.oo else f"{_show_end(region.start)} {left} "
        return f"{start}{parameter} {right} {_show_end(region.end)}"
    if region.start is -sp.oo:
        return f"every {parameter}"
    return f"{parameter} {left.replace('<', '>')} {_show_end(region.start)}"


def layout(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table; where that would be too wide, a block for each row and a line for each case."""
    whole = typeset.table(rows, header)
    if max(map(len, whole.splitlines())) <= _WIDTH:
        return whole
    blocks = []
    for name, *cells in rows:
        lines = []
        for title, cell, previous in zip(header[1:], cells, ["", *cells]):
            is_long_repeat = cell == previous and len(cell) > _EXACT
            first, *others = ["the same"] if is_long_repeat else cell.split("; ")
            lines += [["", title, first], *(["", "", case] for case in others)]
        blocks += [name, typeset.table(lines)]
    return "\n".join(blocks)


def show_update(update: Any) -> str:
    """A kernel, a name or a tuple of names, as text."""
    if isinstance(update, Kernel):
        return update.name
    return f"({', '.join(update)})" if isinstance(update, tuple) else str(update)


def show_order(order: Sequence[Any]) -> str:
    return ", ".join(map(show_update, order))

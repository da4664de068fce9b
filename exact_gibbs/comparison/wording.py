"""Measures, piecewise values and sets of parameter values as text."""

from collections.abc import Sequence

import sympy as sp

from exact_gibbs.text import typeset

_HEADINGS = {
    "rate": "rate per {one}",
    "mixing_time": "mixing time in {many}",
    "variance": "variance × {many}",
}
UNITS = {"step": "steps", "update": "updates", "unit of cost": "units of cost"}
_WIDTH = 100
_EXACT = 48  # characters, past which a number is shown by its decimal alone


def heading(by: str, unit: str = "step") -> str:
    """A measure with its unit of time."""
    return _HEADINGS[by].format(one=unit, many=UNITS[unit])


def show_value(value: sp.Expr | None) -> str:
    """An exact value with its decimal, or its cases one after another."""
    if value is None:
        return "unknown"
    if value.is_Float:
        return f"≈ {typeset.decimal(value, 10)}"
    if not isinstance(value, sp.Piecewise):
        return typeset.figure(value, _EXACT if value.is_number else typeset.LONGEST)
    cases = []
    for own, where in value.args:
        if isinstance(where, sp.core.relational.Relational):
            where = f"{where.lhs} {where.rel_op.replace('==', '=')} {_number(where.rhs)}"
        shown = show_value(own)
        cases.append(f"otherwise {shown}" if where is sp.true else f"{shown} if {where}")
    return "; ".join(cases)


def _number(value: sp.Expr, longest: int = 24) -> str:
    if value.is_Rational or not value.is_number:
        return typeset.text(value)
    exact, _, decimal = typeset.figure(value, longest).partition("≈ ")
    return f"{exact}(≈ {decimal})" if exact else f"about {decimal}"


def show_set(region: sp.Set, parameter: sp.Symbol) -> str:
    """A set of values as inequalities, such as `-1/3 < r < 1`."""
    if isinstance(region, sp.Union):
        parts = sorted(region.args, key=lambda part: sp.N(part.args[0], 30))
        return " and for ".join(show_set(part, parameter) for part in parts)
    if isinstance(region, sp.FiniteSet):
        return f"{parameter} = {', '.join(_number(v, _WIDTH) for v in region.args)}"
    below, above = ("<" if is_open else "<=" for is_open in (region.left_open, region.right_open))
    if region.end is not sp.oo:
        start = "" if region.start is -sp.oo else f"{_number(region.start)} {below} "
        return f"{start}{parameter} {above} {_number(region.end)}"
    if region.start is -sp.oo:
        return f"every {parameter}"
    return f"{parameter} {below.replace('<', '>')} {_number(region.start)}"


def layout(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table; where that would be too wide, a block for each row and a line for each case."""
    whole = typeset.table(rows, header)
    if max(map(len, whole.splitlines())) <= _WIDTH:
        return whole
    blocks = []
    for name, *cells in rows:
        cells = [
            "the same" if k and cell == cells[k - 1] and len(cell) > _EXACT else cell
            for k, cell in enumerate(cells)
        ]
        lines = [
            ["", "" if k else title, case]
            for title, cell in zip(header[1:], cells)
            for k, case in enumerate(cell.split("; "))
        ]
        blocks += [name, typeset.table(lines)]
    return "\n".join(blocks)

"""A figure about convergence, as text."""

from typing import Any, NamedTuple

import sympy as sp

from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm
from exact_gibbs.text import typeset

STEPS = (1, 2, 4, 8)
"""After which the distance is shown."""

COLUMN = 44  # characters of an exact value in the table


class Figure(NamedTuple):
    """A value as text, or why there is none. `shown` is `exact`, shortened for a table."""

    key: str
    exact: str | None = None
    shown: str = ""
    decimal: str = ""
    bounds: tuple[str, str] | None = None
    left_out: str = ""


def exactly(key: str, value: Any) -> Figure:
    text = typeset.text(value)
    decimal = "" if value.is_infinite else typeset.decimal(value)
    if value.is_Integer and len(text) < 16:
        decimal = text
    long = len(text) > (COLUMN if value.is_number else 4 * typeset.LONGEST)
    return Figure(key, text, f"({len(text):,} characters; see --json)" if long else text, decimal)


def between(key: str, low: sp.Expr, high: sp.Expr) -> Figure:
    ends = exactly(key, low), exactly(key, high)
    shown = " to ".join(end.shown for end in ends)
    if len(shown) > COLUMN and low.is_number and high.is_number:
        shown = "(rigorous bounds; see --json)"
    decimal = " to ".join(dict.fromkeys(end.decimal for end in ends if end.decimal))
    return Figure(key, None, shown, decimal, (typeset.text(low), typeset.text(high)))


def formula(key: str, form: ClosedForm) -> Figure:
    exact = None if form.is_long else typeset.text(form.expr)
    if len(shown := repr(form)) > typeset.LONGEST or form.is_long:
        shown = f"(a recurrence of order {form.order}{'; see --json' * bool(exact)})"
    return Figure(key, exact, shown)


def bound(key: str, value: sp.Expr | None, reason: str) -> Figure:
    return Figure(key, left_out=reason) if value is None else exactly(key, value)

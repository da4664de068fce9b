"""Totals beside a matrix or under a table, as `pandas.crosstab` and spreadsheets add them.

A margin may have any name, and a state may be called "All", so the numbers decide. The name only
settles cases in which the numbers could well agree by chance.
"""

import re
from collections.abc import Sequence

import numpy as np

from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.errors import FileError
from exact_gibbs.formats.sheets.sheet import Sheet, is_numeric

_TOTAL = re.compile(
    r"\(?((grand|row|column|col)[ _])?(totals?|sums?|all|overall|margins?|marginal|Σ|∑)\)?:?",
    re.IGNORECASE,
)
_START = re.compile(r"start|begin|init|entr", re.IGNORECASE)
_FLOAT_ERROR = 1e-6
"""The relative error allowed in a sum. It covers 32-bit floats, whose unit is 6e-8."""
_MOST_PLACES = 6
"""Numbers with more decimal places than this are rounded by less than `_FLOAT_ERROR`."""


def without_margins(sheet: Sheet, normalize: bool) -> tuple[Sheet, tuple[str, ...]]:
    """A labelled matrix without a last row or column of margins, and a note if it had one."""
    height, width = sheet.cells.shape
    if min(height, width) < 3 or height > 2 * width + 2:
        return sheet, ()
    rows, columns = sheet.spelled(sheet.cells[1:, 0]), sheet.spelled(sheet.cells[0, 1:])
    if not {*map(str.casefold, rows)} & {*map(str.casefold, columns)}:
        return sheet, ()
    if is_numeric(rows[-1]) and is_numeric(columns[-1]):
        return sheet, ()
    if (values := sheet.part(slice(1, None), slice(1, None)).floats()) is None:
        return sheet, ()
    if rows[-1].casefold() == columns[-1].casefold():
        has_row = has_column = _has_both_margins(values, rows[-1], normalize)
    else:
        has_row = _has_lone_margin(values, rows, columns)
        has_column = _has_lone_margin(values.T, columns, rows)
    sides = [f"row {rows[-1]!r}"] if has_row else []
    sides += [f"column {columns[-1]!r}"] if has_column else []
    if not sides:
        return sheet, ()
    note = (
        f"Left out as margins, which sum up the others: the last {' and '.join(sides)}. "
        "A state with such numbers must not come last."
    )
    return sheet.part(slice(height - has_row), slice(width - has_column)), (note,)


def _has_both_margins(values: Array, label: str, normalize: bool) -> bool:
    """Whether the last row and column, which have one label, are margins and not a state."""
    is_named = bool(_TOTAL.fullmatch(label))
    if np.allclose(np.nansum(values, axis=1), 1, atol=1e-3) and len(values) > 2:
        return False  # a transition matrix as it stands
    if min(values.shape) < 3 and not is_named:
        return False  # one row is its own sum, so equal rows prove nothing
    if _ends_in_sums(values) and _ends_in_sums(values.T):
        return bool(normalize or not np.allclose(np.nansum(values, axis=1), 1))
    sides = (values[:, :-1], values.T[:, :-1])
    is_constant = len(np.unique(values[values > 0])) < 2
    if all(map(_ends_in_means, sides)) and (is_named or not is_constant):
        return True
    if is_named and normalize and all(map(_ends_within_range, sides)):
        raise FileError(
            f"{label!r} could be a state, or margins that average the other rows and columns; "
            "leave the margins out, or give the state another name"
        )
    return False


def _has_lone_margin(values: Array, rows: Sequence[str], columns: Sequence[str]) -> bool:
    """Whether the last row is a margin, where the last column has another label."""
    label = rows[-1]
    if label.casefold() in map(str.casefold, columns) or is_numeric(label):
        return False
    is_named = bool(_TOTAL.fullmatch(label))
    if len(rows) < 3 and not is_named:
        return False
    if _ends_in_sums(values):
        return True
    # Under rows that were normalised, the margin is their weighted mean. The row of a state that
    # is never entered can look the same, so the label must tell them apart.
    is_margin = is_named or (_is_appended(rows) and not _START.match(label))
    return is_margin and _ends_within_range(values)


def _is_appended(labels: Sequence[str]) -> bool:
    """Whether all labels but the last are sorted, which is how pandas places a margin."""
    *states, last = labels
    if all(map(is_numeric, states)):
        return not is_numeric(last)
    return states == sorted(states) and last < states[-1]


def _ends_in_sums(values: Array) -> bool:
    """Whether the last row holds the sums of the others."""
    return _agree(np.nansum(values[:-1], axis=0), values, len(values))


def _ends_in_means(values: Array) -> bool:
    """Whether the last row holds the means of the others, whose zeros may stand for no data."""
    others = values[:-1]
    counts = (np.sum(~np.isnan(others), axis=0), np.sum(others > 0, axis=0))
    return any(_agree(np.nansum(others, axis=0) / count.clip(1), values, 2) for count in counts)


def _ends_within_range(values: Array) -> bool:
    """Whether each entry of the last row could be a mean of those above, with positive weights."""
    filled = np.nan_to_num(values)
    least, most, last = filled[:-1].min(axis=0), filled[:-1].max(axis=0), filled[-1]
    is_constant = np.isclose(least, last) & np.isclose(most, last)
    return bool((is_constant | ((least < last) & (last < most))).all())


def _agree(expected: Array, values: Array, terms: int) -> bool:
    """Whether the last row is as expected, but for the rounding of so many printed numbers."""
    filled = np.nan_to_num(values)
    last = filled[-1]
    allowed = _FLOAT_ERROR * np.abs(last)
    for places in range(_MOST_PLACES + 1):
        if np.allclose(filled, filled.round(places), rtol=1e-12, atol=0):
            # Counts are exact, and a margin of one decimal place would fit almost anything.
            allowed = terms * 10.0**-places / 2 if places > 1 else 1e-12 * np.abs(last)
            break
    return bool(last.any() and (np.abs(expected - last) <= allowed).all())


def without_totals(body: Sheet) -> tuple[Sheet, list[str]]:
    """The rows of a table, whose last column holds weights, without those that are totals."""
    labels = body.cells[:, :-1]
    first, *rest = body.spelled(labels[-1])
    if len(labels) < 2 or not first or is_numeric(first):
        return body, []
    is_named = bool(_TOTAL.fullmatch(first))
    is_alone = labels[-1, 0] not in labels[:-1, 0]
    is_stacked = is_named and bool(rest) and {*rest} == {first} and not is_alone
    has_blanks = bool(rest) and not any(rest) and labels[-1, 0] not in labels[:-1]
    is_total = is_alone and (is_named or (has_blanks and len(labels) > 2))
    may_be_total = is_alone and not rest and _is_appended(body.spelled(labels[:, 0]))
    if not (is_stacked or is_total or may_be_total):
        return body, []
    if (weights := body.column(labels.shape[1]).floats()) is None:
        return body, []
    if is_stacked:  # a matrix with margins, after `stack` or `melt`
        is_state = (labels != labels[-1, 0]).all(axis=1)
        if _ends_in_sums(np.vstack((weights[is_state], weights[-1:]))):
            return body.part(is_state), [f"The rows of {first!r} are totals, and were left out."]
    elif is_total:
        is_mean = first == "All" and _ends_in_means(weights)  # `pivot_table`
        if is_mean or _ends_in_sums(weights):
            note = f"The total on {body.place(-1)} is not a state, and was left out."
            return body.part(slice(-1)), [note]
    elif len(labels) > 2 and _ends_in_sums(weights):
        note = f"{first!r} weighs as much as all other states. If it is their sum, call it 'Total'."
        return body, [note]
    return body, []

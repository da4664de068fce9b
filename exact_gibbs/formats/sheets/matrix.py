"""A transition matrix in a sheet of cells. Labels are matched by name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.conversion import Scalar, exact, quotient, to_sympy
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.rational_functions import unify
from exact_gibbs.algebra.scalars.vectors import Array, Table, distinct, row_starts, sum_by
from exact_gibbs.errors import FileError, suggestion
from exact_gibbs.formats.sheets.cells import (
    LARGEST_MISS,
    Weights,
    check_row,
    checked_size,
    is_number,
    is_rounded,
    printing_errors,
    read_labels,
    rescaling_note,
)
from exact_gibbs.formats.sheets.sheet import Sheet, is_numeric
from exact_gibbs.formats.source import Contents, Recipes, Setting, check_limit, located
from exact_gibbs.formats.states import match_states
from exact_gibbs.kernels.explicit import bare_target, explicit
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.supplied import printing_error
from exact_gibbs.targets.target import Target

ROUNDED = "rounded to "
"""With a number after it, the corner cell of a matrix that was written out from rounded data."""

_ARITHMETIC = re.compile(r"\b1\s*[-−]\s*[^\W\d]|[^\W\d]\s*[+*]\s*\w|[\w)]/[0-9(]")

NO_EVIDENCE = "a matrix moves every variable, so it cannot take evidence; leave the evidence out"


def unquoted(label: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking the label for a formula."""
    return label[1:] if re.match(r"'[-+=@'#]", label) else label


class Entries(NamedTuple):
    """Entry k is `texts[which[k]]`, and leads from state `rows[k]` to state `columns[k]`.

    They are sorted by row and then by column. Entries at the same place add up.
    """

    size: int
    texts: Sequence[str]
    which: Array
    rows: Array
    columns: Array
    entry_place: Callable[[int], str]
    row_place: Callable[[int], str]
    transposed_hint: str


def chain_contents(kernel: Kernel, notes: tuple[str, ...], target: Target | None) -> Contents:
    """A file that holds one kernel."""

    def recipes(setting: Setting) -> Recipes:
        if setting.observed:
            raise FileError(NO_EVIDENCE)
        return {"matrix": lambda: Fixing(setting.point).kernel(kernel)}

    return Contents(target, notes, recipes, kernel.domain)


def matrix_kernel(
    sheet: Sheet, target: Target | None, normalize: bool, *more: Any
) -> tuple[Kernel, tuple[str, ...]]:
    """The kernel of a labelled or bare matrix, and what a report says about it.

    `more` are the domain and the cost, as for `checked_entries`.
    """
    height, width = sheet.cells.shape
    check_limit((width - 1) ** 2, limits.MATRIX_ENTRIES, "entries", "use a sparse from_matrix")
    header = [unquoted(label) for label in sheet.spelled(sheet.cells[0])]
    first = [unquoted(label) for label in sheet.spelled(sheet.cells[1:, 0])]
    if height == width and is_bare(header, first):
        return checked_matrix(sheet, target, None, normalize, *more)
    if height == width + 1 and all(is_numeric(cell) or not cell for cell in first):
        body = sheet.part(slice(1, None))  # only the columns are labelled
        return checked_matrix(body, target, header, normalize, *more)
    body, columns = sheet.part(slice(1, None), slice(1, None)), header[1:]
    order = _match_rows(body, first, columns)
    body = replace(body, cells=body.cells[order], lines=body.lines[order])
    kernel, notes = checked_matrix(body, target, columns, normalize, *more)
    if header[0].startswith(ROUNDED):
        with located(sheet.place(0)):
            stated = Weights().read(header[0].removeprefix(ROUNDED))
        kernel = replace(kernel, rounding=max(kernel.rounding, stated))
    return kernel, notes


def is_bare(header: Sequence[str], first: Sequence[str]) -> bool:
    """Whether the first row of a square holds entries, given the rest of its first column."""
    if is_numeric(header[0]):
        return True
    is_labelled = not header[0] or (set(header[1:]) == set(first) and bool(first))
    return not is_labelled and any(map(_ARITHMETIC.search, header))


def _match_rows(body: Sheet, rows: Sequence[str], columns: Sequence[str]) -> list[int]:
    """For each column, the row with the same label, in any letter case if that is unambiguous."""
    spellings = {label.casefold(): label for label in columns}
    if len(spellings) == len(columns):
        rows = [spellings.get(label.casefold(), label) for label in rows]
    places: dict[str, int] = {}
    for i, label in enumerate(rows):
        if not label:
            raise FileError(f"{body.place(i)}: the row has no label; start it with its state")
        if places.setdefault(label, i) != i:
            raise FileError(f"{body.place(i)}: {label!r:.60} has a second row; keep one")
    if len(known := set(columns)) < len(columns) or not columns:
        raise FileError("each column of a matrix needs a label of its own")
    lone = [label for label in rows if label not in known]
    if missing := [label for label in columns if label not in places]:
        also = (
            f", and {lone[0]!r:.60} on {body.place(places[lone[0]])} has no column" if lone else ""
        )
        raise FileError(
            f"{missing[0]!r:.60} has no row{also}; every state of a transition matrix needs both "
            "(in a table of weights, call the last column 'weight')"
        )
    if lone:
        place, hint = body.place(places[lone[0]]), suggestion(lone[0], columns)
        raise FileError(f"{place}: {lone[0]!r:.60} has no column; {hint} (call a margin 'Total')")
    return [places[label] for label in columns]


def checked_matrix(
    body: Sheet, target: Target | None, labels: Sequence[str] | None, normalize: bool, *more: Any
) -> tuple[Kernel, tuple[str, ...]]:
    """The kernel of a square of cells, whose rows and columns both have these labels."""
    size = len(body.cells)
    texts, which = body.numbers()
    rows, columns = np.divmod(np.arange(size * size, dtype=np.int32), size)

    def entry_place(k: int) -> str:
        return f"{body.place(rows[k])}, column {labels[columns[k]] if labels else columns[k] + 1}"

    def row_place(row: int) -> str:
        return body.place(row) + (f", state {labels[row]}" if labels else "")

    hint = "the columns sum to 1, so transpose the matrix: row x is the law after x"
    entries = Entries(size, texts, which.ravel(), rows, columns, entry_place, row_place, hint)
    return checked_entries(entries, target, labels, normalize, *more)


def checked_entries(
    entries: Entries,
    target: Target | None,
    labels: Sequence[str] | None,
    normalize: bool,
    domain: Domain | None = None,
    cost: object = None,
) -> tuple[Kernel, tuple[str, ...]]:
    """The kernel with these entries, whose states have these labels, and notes on it."""
    size, texts, which, notes = entries.size, entries.texts, entries.which, []
    if target is None:
        target = bare_target(range(size) if labels is None else read_labels(labels))
        sources = target.support
    else:
        sources = match_states(target, labels, size)
        if labels is None:
            shown = "; ".join(target.space.show(sources[i]) for i in range(min(size, 3)))
            notes.append(f"The matrix has no labels, so its rows are in state order: {shown}; …")
    weights, values = Weights(), list[Scalar]()
    with located(lambda: entries.entry_place(int(np.argmax(which == len(values))))):
        for text in texts:
            values.append(_read_entry(text, weights))
    every = Table(unify(values), which)
    kept = np.flatnonzero(every.nonzero)
    rows, columns = entries.rows[kept].astype(np.intp), entries.columns[kept].astype(np.intp)
    table = every.take(kept)

    def spelled(cells: Array) -> list[str]:
        return [texts[i] for i in cells.tolist()]

    def cells_by(groups: Array) -> list[Array]:
        return np.split(which[np.argsort(groups, kind="stable")], row_starts(groups, size)[1:-1])

    def transposed_hint() -> str | None:
        totals = zip(_sums(table, columns, size), cells_by(entries.columns))
        fits = all(isinstance(t, fmpq) and is_rounded(t, spelled(cells)) for t, cells in totals)
        return entries.transposed_hint if fits else None

    misses: list[fmpq] = []
    for row, (total, cells) in enumerate(zip(_sums(table, rows, size), cells_by(entries.rows))):
        if total != 1:
            with located(entries.row_place(row)):
                _check_row(total, spelled(cells), normalize, transposed_hint)
            misses.append(total)
    if not np.diff(pairs := rows * size + columns).all():
        pairs, groups = distinct(pairs)
        table = Table.of(_sums(table, groups, len(pairs)))
        rows, columns = np.divmod(pairs, size)
    miss = max((abs(total - 1) for total in misses), default=ZERO)
    kernel = explicit(
        target,
        sources,
        rows,
        sources.codes[columns],
        table,
        domain=domain,
        rounding=miss,
        cost=cost,
    )
    rescaled, rounding = rescaling_note(misses, normalize), weights.rounding
    if misses and not normalize:
        rounding = miss + min(LARGEST_MISS, max(printing_errors(texts)))
    rounding = rounding or printing_error(texts)
    return replace(kernel, rounding=rounding, notes=rescaled), (*rescaled, *notes)


def _sums(table: Table, groups: Array, count: int) -> list[Scalar]:
    vector = table.vector()
    return [quotient(s, vector.denominator) for s in sum_by(groups, vector.numerators, count)]


def _read_entry(text: str, weights: Weights) -> Scalar:
    if not text:
        return ZERO
    return weights.read(text) if is_number(text) or is_numeric(text) else exact(checked_size(text))


def _check_row(
    total: Scalar, texts: Sequence[str], normalize: bool, transposed_hint: Callable[[], str | None]
) -> None:
    if not isinstance(total, fmpq) or not all(is_number(text) or not text for text in texts):
        raise FileError(
            f"the row sums to {to_sympy(total)!s:.200}, not 1; check its formulas, in which "
            "each word is a parameter"
        )
    try:
        check_row(total, texts, normalize)
    except FileError as error:
        if hint := transposed_hint():
            raise FileError(f"{str(error).partition(';')[0]}; {hint}") from None
        raise

"""A CSV or TSV file: a table of weights, or else a chain as a matrix or an edge list."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from exact_gibbs import limits
from exact_gibbs.algebra.scalars.conversion import Scalar
from exact_gibbs.algebra.scalars.vectors import Array, Table
from exact_gibbs.errors import FileError
from exact_gibbs.formats.networks.network import labelled_space, weighted_target
from exact_gibbs.formats.sheets.cells import Weights, near_labels
from exact_gibbs.formats.sheets.chain_or_table import chain_or_table, find_edges
from exact_gibbs.formats.sheets.edges import EdgeList, edge_kernel
from exact_gibbs.formats.sheets.headers import WEIGHT
from exact_gibbs.formats.sheets.margins import without_margins, without_totals
from exact_gibbs.formats.sheets.matrix import chain_contents, is_bare, matrix_kernel, unquoted
from exact_gibbs.formats.sheets.sheet import Sheet, is_numeric, read_sheet
from exact_gibbs.formats.source import Contents, Options, located, read_text
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.targets.factors import Factor, Potential
from exact_gibbs.targets.target import Target

_PROBABILITY = re.compile(
    r"0?[.,][0-9]+|[0-9]+/[0-9]+|[0-9.,]+ ?%|[0-9.,]+[eE]-[0-9]+|[01]([.,]0*)?|"
)


def read(path: Path, options: Options) -> Contents:
    return read_cells(read_sheet(read_text(path, limits.FILE_BYTES)), options)


def read_cells(sheet: Sheet, options: Options) -> Contents:
    """Whichever of the three a sheet holds."""
    target, normalize = options.target, options.normalize
    inner, notes = without_margins(sheet, normalize)
    if not notes:
        reading = chain_or_table(sheet, options)
        if isinstance(reading, EdgeList):
            return chain_contents(*edge_kernel(reading, target, normalize), target)
        is_weighted = WEIGHT.fullmatch(sheet.texts[sheet.cells[0, -1]])
        if not ((target is not None and not is_weighted) or _is_matrix(sheet)):
            return _read_table(sheet, reading)
    kernel, matrix_notes = matrix_kernel(inner, target, normalize)
    return chain_contents(kernel, (*notes, *matrix_notes), target)


def chain_kernel(
    sheet: Sheet, target: Target | None, normalize: bool, *more: Any
) -> tuple[Kernel, tuple[str, ...]]:
    """The kernel of a sheet that is known to hold a chain. The rest is as for `matrix_kernel`."""
    inner, notes = without_margins(sheet, normalize)
    if not notes and (edges := find_edges(sheet, normalize)):
        return edge_kernel(edges, target, normalize, *more)
    kernel, matrix_notes = matrix_kernel(inner, target, normalize, *more)
    return kernel, (*notes, *matrix_notes)


def _is_matrix(sheet: Sheet) -> bool:
    rows, width = sheet.cells.shape
    header = sheet.spelled(sheet.cells[0])
    first = set(sheet.spelled(sheet.cells[1 : 2 * width + 2, 0]))
    if rows == width and is_bare(header, list(first)):
        return True
    shared = len(set(map(unquoted, header[1:])).intersection(map(unquoted, first)))
    if rows == width == shared + 1:
        return True
    if (WEIGHT.fullmatch(header[-1]) and header[-1] not in first) or min(rows, width) < 2:
        return False
    if shared > 1 or (rows == width > 2 and (shared or not (header[0] or is_numeric(min(first))))):
        return True
    body = sheet.cells[1:, int(rows == width) :]
    is_square = body.shape[0] == body.shape[1] > 1
    if is_square and all(map(_PROBABILITY.fullmatch, sheet.spelled(np.unique(body)))):
        return True
    return rows == width and any(map(is_numeric, header)) and not is_numeric(header[-1])


def _read_table(sheet: Sheet, remarks: Sequence[str]) -> Contents:
    sheet = sheet.without_row_numbers()
    header = sheet.spelled(sheet.cells[0])
    named = [j for j, name in enumerate(header) if WEIGHT.fullmatch(name)]
    if len(named) == 1 and not any(map(is_numeric, sheet.spelled(sheet.cells[:100, -1]))):
        moved = sorted(range(len(header)), key=named.__contains__)  # the weights go last
        sheet, header = replace(sheet, cells=sheet.cells[:, moved]), [header[j] for j in moved]
    if len(header) < 2 or len(sheet.cells) < 2 or is_numeric(header[-1]) or "" in header[:-1]:
        raise FileError(
            f"{sheet.place(0)}: expected a header that names each variable and then the weight, "
            f"or a square transition matrix, but found {len(sheet.cells):,} by {len(header):,} "
            f"cells that start with {', '.join(header):.80}"
        )
    body, notes = sheet.part(slice(1, None)), list(remarks)
    if not any(map(is_numeric, body.spelled(body.cells[:, -1][:100]))):
        raise FileError(
            f"{body.place(0)}, column {header[-1]}: expected a number, since the last column "
            "holds the weights; if each row is one observation, count the equal rows first"
        )
    body, totals = without_totals(body)
    notes += totals
    table, weights = _read_weights(body, header[-1])
    if not WEIGHT.fullmatch(header[-1]):
        notes.append(
            f"The last column, {header[-1]!r}, was read as the weight of each row's state."
        )
    if (blank := np.argwhere(body.cells[:, :-1] == 0)).size:
        row, column = blank[0]
        raise FileError(f"{body.place(row)}: {header[column]} has no value; fill it in")
    columns = [_in_order(body.cells[:, j], len(body.texts)) for j in range(len(header) - 1)]
    space = labelled_space([(name, body.spelled(own)) for name, (own, _) in zip(header, columns)])
    codes = np.zeros(len(table), dtype=space.dtype)
    for (_, ranks), stride in zip(columns, space.strides):
        codes += ranks.astype(space.dtype) * stride
    notes += filter(None, map(near_labels, space.names, space.values))
    order = np.argsort(codes, kind="stable")
    if (twice := np.flatnonzero(np.diff(codes[order]) == 0)).size:
        first, second = order[twice[0]], order[twice[0] + 1]
        raise FileError(
            f"{body.place(second)}: the state {space.show(space.state(codes[first]))} is on "
            f"{body.place(first)} too; keep one row, or add up their weights"
        )
    potential = Potential.of(space.listed(codes[order]), table.take(order))
    factor = Factor(tuple(range(len(columns))), potential)
    return Contents(weighted_target(space, [factor], weights.rounding), tuple(notes))


def _read_weights(body: Sheet, name: str) -> tuple[Table, Weights]:
    texts, which = body.part(slice(None), slice(-1, None)).numbers()
    weights, values = Weights(), list[Scalar]()
    with located(lambda: f"{body.place(int(np.argmax(which == len(values))))}, column {name}"):
        for text in texts:
            values.append(weights.read(text))
    return Table(values, which.ravel()), weights


def _in_order(column: Array, count: int) -> tuple[Array, Array]:
    """The distinct cells of a column in order of first use, and each cell's rank among them."""
    used = np.array(list(dict.fromkeys(column.tolist())))
    ranks = np.empty(count, dtype=np.min_scalar_type(len(used)))
    ranks[used] = np.arange(len(used))
    return used, ranks[column]

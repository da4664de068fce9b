"""Which of three things a sheet holds: a table of weights, a matrix, or an edge list.

Margins show a matrix. Without them, `chain_or_table` looks for an edge list. What is left is a
matrix or a table, by its shape and its header.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from exact_gibbs import limits
from exact_gibbs.errors import FileError
from exact_gibbs.formats.sheets.chain_or_table import chain_or_table, find_edges
from exact_gibbs.formats.sheets.csv_text import read_sheet
from exact_gibbs.formats.sheets.edges import EdgeList, edge_entries
from exact_gibbs.formats.sheets.headers import WEIGHT
from exact_gibbs.formats.sheets.margins import without_margins
from exact_gibbs.formats.sheets.matrix import is_bare, matrix_entries
from exact_gibbs.formats.sheets.sheet import Sheet, looks_numeric, unquoted
from exact_gibbs.formats.sheets.table import read_table
from exact_gibbs.formats.sheets.transitions import NO_EVIDENCE, Entries, kernel_of
from exact_gibbs.formats.source import Contents, Options, Recipes, Setting, read_text
from exact_gibbs.kernels.kernel import Fixing

_PROBABILITY = re.compile(
    r"0?[.,][0-9]+|[0-9]+/[0-9]+|[0-9.,]+ ?%|[0-9.,]+[eE]-[0-9]+|[01]([.,]0*)?|"
)
"""A cell that is written as probabilities are, and counts are not; or an empty one."""


def read(path: Path, options: Options) -> Contents:
    return sheet_contents(read_sheet(read_text(path, limits.FILE_BYTES)), options)


def sheet_contents(sheet: Sheet, options: Options) -> Contents:
    """The target of a table; or the one kernel, called "matrix", of a chain."""
    sheet, margin_notes = without_margins(sheet, options.normalize)
    # There is a note just if margins were found. `reading` is an edge list, or notes for a table.
    reading = () if margin_notes else chain_or_table(sheet, options)
    if isinstance(reading, EdgeList):
        entries = edge_entries(reading, options.normalize)
    elif margin_notes or _is_matrix(sheet, has_target=options.target is not None):
        entries = replace(matrix_entries(sheet), notes=margin_notes)
    else:
        return read_table(sheet, notes=reading)
    kernel, notes = kernel_of(entries, options.target, options.normalize)

    def recipes(setting: Setting) -> Recipes:
        """The kernel was built with free parameters, so their values are put in afterwards."""
        if setting.observed:
            raise FileError(NO_EVIDENCE)
        return {"matrix": lambda: Fixing(setting.point).kernel(kernel)}

    return Contents(options.target, notes, recipes, kernel.domain)


def chain_entries(sheet: Sheet, normalize: bool) -> Entries:
    """The entries of a sheet that is known to hold a chain, as a matrix or as an edge list."""
    sheet, margin_notes = without_margins(sheet, normalize)
    if not margin_notes and (edges := find_edges(sheet, normalize)):
        return edge_entries(edges, normalize)
    return replace(matrix_entries(sheet), notes=margin_notes)


def _is_matrix(sheet: Sheet, has_target: bool) -> bool:
    """Whether a sheet is meant as a matrix, and not as a table. The surest signs come first.

    A faulty matrix should count too, so that its error speaks of a matrix.
    """
    height, width = sheet.cells.shape
    header, is_square = sheet.header, height == width
    ends_in_weights = WEIGHT.fullmatch(header[-1])
    if has_target and not ends_in_weights:  # a table would be a second target
        return True
    first_column = sheet.first_column(sheet.most_matrix_rows)
    # A matrix has its states along both sides; the header of a table names variables instead.
    shared_labels = len(set(map(unquoted, header[1:])).intersection(map(unquoted, first_column)))
    if is_square and (is_bare(header, first_column) or shared_labels == width - 1):
        return True
    if (ends_in_weights and header[-1] not in first_column) or min(height, width) < 2:
        return False  # it ends in a column of weights that is no state, or is one row or column
    if shared_labels > 1:  # one may be chance, as when a value is called like a variable
        return True
    # Row numbers also stand under an empty corner. Digits sort before letters, so `min` finds one.
    has_empty_corner = not header[0] and not looks_numeric(min(first_column))
    if is_square and width > 2 and (shared_labels or has_empty_corner):
        return True
    # The labels tell nothing, but those of a matrix frame a square of probabilities.
    inside = sheet.cells[1:, 1:] if is_square else sheet.cells[1:]
    is_square_inside = inside.shape[0] == inside.shape[1] > 1
    if is_square_inside and all(map(_PROBABILITY.fullmatch, sheet.spelled(np.unique(inside)))):
        return True
    # Numbers and then a word: the first row of a bare matrix that ends in a parameter.
    return is_square and any(map(looks_numeric, header)) and not looks_numeric(header[-1])

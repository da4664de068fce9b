"""CSV and TSV text as a rectangle of cells, whatever its separator, title and decimal mark."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice

import numpy as np

from exact_gibbs import limits
from exact_gibbs.algebra.scalars.vectors import Array, distinct
from exact_gibbs.errors import FileError
from exact_gibbs.formats.source import check_limit

_SEPARATORS = "\t;,|"
_SAMPLE = 60
_NUMERIC = re.compile(r"[-+−]?[.,]?[0-9][0-9.,/'’\s]*+(?:[eE][-+−]?[0-9]++)?\s*+%?")
_GROUPS = re.compile(r"(?<=[0-9])['’\s](?=[0-9]{3}(?![0-9]))")
_MARKS = {  # by decimal mark, the numbers that are written with it
    mark: re.compile(
        rf"[-+]?(?:[1-9][0-9]{{0,2}}(?:[{other}][0-9]{{3}})+|[0-9]*+)(?:[{mark}][0-9]*+)?"
        r"(?:[^.,0-9][^.,]*+)?"
    )
    for mark, other in (".,", ",.")
}


def is_numeric(text: str) -> bool:
    """Whether a cell looks like a number, with either decimal mark."""
    return bool(_NUMERIC.fullmatch(text))


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cell in row i and column j is `texts[cells[i, j]]`; `texts[0]` is the empty one."""

    texts: Sequence[str]
    cells: Array
    lines: Array
    unit: str = "line"

    @staticmethod
    def of(rows: Sequence[Sequence[str]]) -> "Sheet":
        """From rows of equal length."""
        texts, cells = _numbered(rows, len(rows[0]))
        return Sheet(texts, cells, np.arange(len(rows)) + 1, "row")

    def spelled(self, cells: Array) -> list[str]:
        return [self.texts[i] for i in cells.tolist()]

    def column(self, j: int) -> "Sheet":
        return self.part(slice(None), slice(j, j + 1))

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def part(self, rows: slice | Array, columns: slice = slice(None)) -> "Sheet":
        return Sheet(self.texts, self.cells[rows, columns], self.lines[rows], self.unit)

    def numbers(self) -> tuple[list[str], Array]:
        """The distinct cells, with numbers in their plain spelling, and each cell's place there."""
        used, which = distinct(self.cells.ravel())
        texts, which = self.spelled(used), which.reshape(self.cells.shape)
        if not re.search(r"[,'’\s−]", "".join(texts)):
            return texts, which
        numeric = [i for i, text in enumerate(texts) if is_numeric(text)]
        for i in numeric:
            texts[i] = _GROUPS.sub("", texts[i]).replace("−", "-")

        def show(i: int) -> str:
            return f"{texts[i]:.40} on {self.place(np.argwhere(which == i)[0, 0])}"

        if commas := [i for i in numeric if "," in texts[i]]:
            point, comma = (
                next((i for i in numeric if not _MARKS[mark].fullmatch(texts[i])), None)
                for mark in ".,"
            )
            if point is None and comma is None:
                raise FileError(
                    f"the comma of {show(commas[0])} may mark decimals or thousands; "
                    "write decimals with a point, and thousands with no mark"
                )
            if point is not None and comma is not None:
                shown = " and ".join(map(show, sorted({point, comma})))
                raise FileError(f"no one decimal mark fits {shown}; use a point throughout")
            plain = str.maketrans({",": ""} if point is None else {".": "", ",": "."})
            for i in numeric:
                texts[i] = texts[i].translate(plain)
        return texts, which

    def floats(self) -> Array | None:
        """The cells as floats, which serve only to recognise a layout. An empty cell is NaN.

        None if some cell is not a number.
        """
        try:
            texts, which = self.numbers()
            values: Array = np.array(list(map(_float, texts)))[which]
        except (FileError, ValueError, ZeroDivisionError):
            return None
        return None if np.isinf(values).any() else values

    def without_row_numbers(self) -> "Sheet":
        """Without the unnamed first column in which pandas and R number the rows."""
        is_unnamed = self.cells.shape[1] > 2 and self.texts[self.cells[0, 0]] in ("", "Unnamed: 0")
        if is_unnamed and all(map(str.isdigit, self.spelled(self.cells[1:, 0]))):
            return self.part(slice(None), slice(1, None))
        return self


def _float(text: str) -> float:
    if text.endswith("%"):
        return float(text[:-1]) / 100
    top, _, bottom = text.partition("/")
    return float(top or "nan") / float(bottom or 1)


def read_sheet(text: str, unit: str = "line") -> Sheet:
    """The cells from the header on, without blank rows and columns."""
    check_limit(text.count("\n"), limits.STATES + _SAMPLE, "lines")
    check_limit(max(map(text.count, _SEPARATORS)), limits.FILE_CELLS, "cells")
    lines = text.split("\n")
    check_limit(max(map(len, lines)), limits.MODEL_BYTES * 4, "characters in a line")
    filled = (i for i, line in enumerate(lines) if line.strip(_SEPARATORS + ' "'))
    sample, comment = list(islice(filled, _SAMPLE)), None
    while sample and re.match(r'\s*"?(#|sep=.\s*$)', lines[sample[0]]):
        comment = sample.pop(0)
    if not sample:
        raise FileError("it holds no rows; expected a table of weights or a transition matrix")
    for i in sample:
        check_limit(max(map(lines[i].count, _SEPARATORS)), limits.FILE_VARIABLES, "columns")
    separator = _separator([lines[i] for i in sample])
    if separator == " ":
        check_limit(text.count(" "), limits.FILE_CELLS, "spaces")
    if comment is not None and _is_header(lines[comment], [lines[i] for i in sample], separator):
        lines[comment : sample[0]] = [
            lines[comment].lstrip("# "),
            *[""] * (sample[0] - comment - 1),
        ]
        sample.insert(0, comment)
    rows = [_trimmed(_split(lines[i], separator)) for i in sample]
    start, width = _header(rows, [len(_split(lines[i], separator)) for i in sample])
    check_limit(width * (len(lines) - lines.count("")), limits.FILE_CELLS, "cells")
    numbers: list[int] = []
    texts, cells = _numbered(_rows(lines, sample[start], separator, width, numbers), width)
    sheet = _tidied(texts, cells, np.array(numbers), unit)
    if start and len(rows[start - 1]) > 1 and all(map(is_numeric, rows[start][-2:])):
        return _with_corner(sheet, rows[start - 1], sample[start - 1] + 1)
    return sheet


def _numbered(rows: Iterable[Sequence[str]], width: int) -> tuple[list[str], Array]:
    places: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
    cells = np.fromiter(map(places.__getitem__, chain.from_iterable(rows)), dtype=np.int32)
    return list(places), cells.reshape(-1, width)


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(_reader([line], separator), [])]
    except csv.Error:
        return [line]


def _trimmed(row: list[str]) -> list[str]:
    while row and not row[-1].strip():
        row.pop()
    return row


def _separator(lines: Sequence[str]) -> str:
    """The first that leaves a number at the end of many rows; else the first that splits many."""
    rows = {mark: [_split(line, mark) for line in lines] for mark in _SEPARATORS}
    split = {mark: [row for row in own if len(row) > 1] for mark, own in rows.items()}
    numeric = {
        mark: [row for row in own if _trimmed(row) and is_numeric(row[-1])]
        for mark, own in split.items()
    }
    for fitting in (numeric, split):
        most = max(map(len, fitting.values()))
        if most and (fitting is numeric or 2 * most > len(lines)):
            return next(mark for mark, own in fitting.items() if 2 * len(own) >= most)
    return " "


def _is_header(comment: str, lines: Sequence[str], separator: str) -> bool:
    """NumPy writes a header as a comment, above numbers alone. A square of them needs none."""
    names, row = _split(comment.lstrip("# "), separator), _split(lines[0], separator)
    is_named = len(names) == len(row) != len(lines) and all(map(str.isidentifier, names))
    return is_named and len(row) < _SAMPLE // 2 and all(map(is_numeric, row))


def _header(rows: Sequence[Sequence[str]], lengths: Sequence[int]) -> tuple[int, int]:
    """The first row that is as wide as most, and that width. Narrower rows above are a title."""
    counts = Counter(lengths)
    usual = max(counts, key=lambda length: (length > 1, counts[length], length))
    width = max(len(row) for row, length in zip(rows, lengths) if length == usual)
    return next(i for i, row in enumerate(rows) if len(row) >= width), max(width, 1)


def _rows(
    lines: Sequence[str], start: int, separator: str, width: int, numbers: list[int]
) -> Iterator[list[str]]:
    """Rows of equal width. The line of each is added to `numbers`."""
    reader = _reader((line + "\n" for line in islice(lines, start, None)), separator)
    try:
        for row in filter(None, reader):
            numbers.append(start + reader.line_num)  # type: ignore[attr-defined]
            if len(row) != width:
                if len(_trimmed(row)) > width:
                    raise FileError(
                        f"line {numbers[-1]}: it has {len(row)} cells, but most rows have {width}; "
                        f"put a cell that holds {separator!r} in double quotes"
                    )
                row += [""] * (width - len(row))
            yield row
    except csv.Error as error:
        line = numbers[-1] + 1 if numbers else start + 1
        raise FileError(f"line {line}: {error}; check its quotes") from None


def _tidied(texts: Sequence[str], cells: Array, lines: Array, unit: str) -> Sheet:
    places: dict[str, int] = {}
    merged = [places.setdefault(" ".join(text.split()), len(places)) for text in texts]
    if len(places) < len(texts):
        cells = np.array(merged, dtype=np.int32)[cells]
    rows, columns = cells.any(axis=1), cells.any(axis=0)
    if not rows.any():
        raise FileError("all its cells are empty")
    if not (rows.all() and columns.all()):
        cells, lines = cells[rows][:, columns], lines[rows]
    return Sheet(list(places), cells, lines, unit)


def _with_corner(sheet: Sheet, above: Sequence[str], line: int) -> Sheet:
    """R leaves out the corner of a header, so that it is one cell short, as a title would be."""
    first, width = sheet.spelled(sheet.cells[:, 0]), sheet.cells.shape[1]
    if len(above) + 1 == width and set(above) == set(first):
        header = [0, *(sheet.cells[first.index(label), 0] for label in above)]
        cells = np.vstack((header, sheet.cells))
        return Sheet(sheet.texts, cells, np.append(line, sheet.lines), sheet.unit)
    if len(sheet.cells) != width and not any(map(is_numeric, above)):
        raise FileError(
            f"line {line}: the header has {len(above)} cells, but the rows have {width}; "
            "name every column, and put a number with a decimal comma in double quotes"
        )
    return sheet

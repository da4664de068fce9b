"""The variables that a file declares: their labels, and limits on them and on their tables.

A few characters can declare a huge table, so sizes are checked before anything is listed.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

from exact_gibbs import limits
from exact_gibbs.errors import FileError
from exact_gibbs.formats.source import check_limit
from exact_gibbs.targets.space import Space
from exact_gibbs.text.digits import in_full

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
"""As Python prints one that fits into 64 bits. A code such as 007 stays a label."""
_LABELS_COMPARED = 1000
"""More labels than this were not typed by hand, so a search for slips would only take time."""


def read_labels(labels: Sequence[str]) -> list[Any]:
    """The values of a variable: integers if all labels spell one, and otherwise text."""
    return list(map(int, labels) if all(map(_INTEGER.fullmatch, labels)) else labels)


def near_labels(name: str, values: Sequence[object]) -> str | None:
    """A note on two labels that may be one, such as `Rain` and `rain`, or `1` and `1.0`.

    Labels of one or two letters are let pass, since `AA` and `Aa` are different genotypes.
    """
    seen: dict[str, object] = {}
    for value in values[:_LABELS_COMPARED]:
        plain = re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", in_full(value)).casefold())
        if (len(plain) > 2 or plain.isdigit()) and seen.setdefault(plain, value) != value:
            return f"{seen[plain]!r} and {value!r} were read as different values of {name}."
    return None


def check_variables(sizes: Sequence[int]) -> None:
    """Refuse too many variables, or too many values. `sizes` counts the values of each."""
    check_limit(len(sizes), limits.FILE_VARIABLES, "variables")
    check_limit(sum(sizes), limits.FILE_VALUES, "values of variables")


def labelled_space(variables: Sequence[tuple[str, Sequence[str]]]) -> Space:
    """The space of variables with these names and labels."""
    if not variables:
        raise FileError("it declares no variables")
    check_variables([len(labels) for _, labels in variables])
    values = {}
    for name, labels in variables:
        if name in values:
            raise FileError(f"the variable {name} is declared twice; keep one")
        values[name] = read_labels(labels)
    return Space.of(values)


def table_size(space: Space, variables: Sequence[int]) -> int:
    """The number of cells in a table of these variables, which must be within the limit."""
    # Sizes of 1 are left out, so that any 64 of the rest multiply to at least 2⁶⁴.
    sizes = [space.sizes[i] for i in variables if space.sizes[i] > 1]
    size = prod(sizes[:64])  # 2⁶⁴ is past the limit already, and longer products are slow
    check_limit(size, limits.STATES, "cells in a table")
    return size


def check_tables(space: Space, scopes: Iterable[Sequence[int]]) -> None:
    """Refuse tables, each given by its variables, that are too large together."""
    cells = sum(table_size(space, scope) for scope in scopes)
    check_limit(cells, limits.STATES, "cells in its tables")

"""BIF, as JavaBayes defines it and as bnlearn, pgmpy and aGrUM write it."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from exact_gibbs import limits
from exact_gibbs.errors import FileError
from exact_gibbs.formats.networks.grammar import parse
from exact_gibbs.formats.networks.network import (
    Printed,
    bayesian_network,
    check_count,
    check_tables,
    labelled_space,
)
from exact_gibbs.formats.source import Contents, Options, check_limit, located, read_text
from exact_gibbs.targets.space import Space

_GRAMMAR = r"""
start: (network | variable | probability)*
network: "network"i NAME* "{" _PROPERTY* "}"
variable: "variable"i NAME "{" _PROPERTY* values _PROPERTY* "}"
values: "type"i "discrete"i "[" COUNT "]" "{" labels "}" ";"
probability: "probability"i "(" family ")" "{" (row | table | default | _PROPERTY)* "}"
family: NAME ("|" | ",")? (NAME ","?)*
row: "(" labels ")" numbers
table: "table"i numbers
default: "default"i numbers
labels: LABELS*
numbers: NUMBERS+ ";"

COUNT: /[0-9]{1,9}/
NAME: /"[^"\n]*+"|(?:[^\s,;{}()|"\/]|\/(?![\/*]))++/
LABELS: /(?!\s)(?:[^;{}()"\/]++|"[^"\n]*+"|\/(?![\/*])|\([^;{}()]*+\))++/
NUMBERS: /[-+.,0-9](?:[-+.,0-9eE%\s]++|\/(?![\/*]))*+/
_PROPERTY: /property\b(?:"[^"\n]*+"|[^;{}])*+;/i
%ignore /(?:\s++|\/\/[^\n]*+|\/\*[\s\S]*?\*\/)++/
"""
_WORD = re.compile(r'"[^"]*"|[^\s,"]+|,')


def read(path: Path, options: Options) -> Contents:
    tree = parse(_GRAMMAR, read_text(path, limits.NETWORK_BYTES))
    variables, tables = (
        [block.children for block in tree.children if block.data == kind]
        for kind in ("variable", "probability")
    )
    space = labelled_space([_variable(*block) for block in variables])
    scopes = []
    for family, *_ in tables:
        with located(place := f"line {family.children[0].line}"):
            child, *given = space.variables([name.strip('"') for name in family.children])
        scopes.append((place, (*given, child)))
    check_tables(space, (scope for _, scope in scopes))
    printed = [_table(space, *scope, entries) for scope, (_, *entries) in zip(scopes, tables)]
    return bayesian_network(space, printed, options.normalize)


def _variable(name: Any, values: Any) -> tuple[str, list[str]]:
    count, labels = values.children
    with located(f"line {count.line}"):
        return name.strip('"'), _labels(labels.children, int(count))


def _labels(tokens: Sequence[str], count: int) -> list[str]:
    """Commas are optional; where they are used, a label may hold spaces."""
    text = " ".join(tokens)
    check_limit(text.count(",") + text.count(" "), 2 * limits.FILE_VALUES, "values in a list")
    runs = groupby(_WORD.findall(text), lambda token: token == ",")
    groups = [[word.strip('"') for word in run] for is_comma, run in runs if not is_comma]
    words = [word for group in groups for word in group]
    for labels in (words, list(map(" ".join, groups))):
        if len(labels) == count:
            return labels
    raise FileError(f"expected {count} values, but found {', '.join(words) or 'none':.80}")


def _table(space: Space, place: str, variables: tuple[int, ...], entries: Sequence[Any]) -> Printed:
    parents, child = space.sub(variables[:-1]), space.names[variables[-1]]
    codes = [
        {str(v): r * s for r, v in enumerate(own)}
        for own, s in zip(parents.values, parents.strides)
    ]
    rows: dict[int | None, list[str]] = {}  # the default row is under None
    places = {}
    for entry in entries:
        tokens = entry.children[-1].children
        numbers = " ".join(tokens).replace(",", " ").split()
        with located(line := f"line {tokens[0].line}"):
            check_count(space, variables if entry.data == "table" else variables[-1:], len(numbers))
            new: dict[int | None, list[str]] = {None: numbers}
            if entry.data == "table":  # the child changes slowest
                new = {row: numbers[row :: parents.size] for row in range(parents.size)}
            elif entry.data == "row":
                labels = _labels(entry.children[0].children, len(codes))
                known = all(map(dict.__contains__, codes, labels))
                row = sum(map(dict.__getitem__, codes, labels)) if known else parents.code(labels)
                new, places[row] = {row: numbers}, line
            if any(row in rows for row in new):
                raise FileError(f"a row of {child} is given twice; keep one")
        rows |= new
    flat = []
    for row in range(parents.size):
        if (own := rows.get(row) or rows.get(None)) is None:
            state = parents.show(parents.state(row)) or "its probabilities"
            raise FileError(f"{place}: {child} has no row for {state}; add one")
        flat += own
    return Printed(place, variables, flat, places)

"""Hugin's NET language, for discrete chance nodes. The rows of its tables are counts."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from exact_gibbs.errors import FileError
from exact_gibbs.formats.networks.grammar import read_blocks
from exact_gibbs.formats.networks.network import (
    PrintedTable,
    bayesian_network,
)
from exact_gibbs.formats.source import Contents, Options, located
from exact_gibbs.formats.variables import check_tables, labelled_space, table_size

# Parentheses in a value only group it, so a value is read as a flat run of strings and words.
_GRAMMAR = r"""
start: (net | node | potential)* | "class" NAME "{" (attribute | node | potential)* "}"
net: "net" attributes
node: KIND* "node" NAME attributes | KIND NAME attributes
potential: "potential" "(" NAME parents ")" attributes
parents: ("|" NAME*)?
attributes: "{" attribute* "}"
attribute: NAME "=" (STRING | WORDS)* ";"

KIND.2: /(discrete|continuous|decision|utility|function|instance)\b/
NAME: /[^\s(){}|;=%"]++/
STRING: /"(?:[^"\\]|\\.)*+"/
WORDS: /[^\s";%{}][^";%{}]*+/
%ignore /(?:\s++|%[^\n]*+)++/
"""


def read(path: Path, options: Options) -> Contents:
    """Hugin rescales every row, so that is done here whatever the options say."""
    nodes, potentials = read_blocks(_GRAMMAR, path, "node", "potential")
    space = labelled_space([_node(kinds, name, body) for *kinds, name, body in nodes])
    scopes = []
    for child, parents, _ in potentials:
        with located(f"line {child.line}"):
            scopes.append(space.variables([*map(str, parents.children), str(child)]))
    check_tables(space, scopes)
    tables, notes = [], []
    for (child, _, body), scope in zip(potentials, scopes):
        attributes = _attributes(body)
        if not attributes:
            notes.append(f"The table of {child} is left out, so it is uniform.")
            attributes["data"] = ["1"] * table_size(space, scope)
        if "data" not in attributes:
            raise FileError(
                f"line {child.line}: the table of {child} has no `data`; "
                "if it is given by expressions, have Hugin generate it, and save again"
            )
        tables.append(PrintedTable(f"line {child.line}", scope, attributes["data"]))
    contents = bayesian_network(space, tables, normalize=True)
    return contents._replace(notes=(*contents.notes, *notes))


def _attributes(body: Any) -> dict[str, list[str]]:
    """The statements `name = value;` of a block, each value as a flat list of words."""
    attributes: dict[str, list[str]] = {}
    for name, *tokens in (attribute.children for attribute in body.children):
        if name in attributes and name in ("data", "states"):
            raise FileError(f"line {name.line}: `{name}` is given twice; keep one")
        items = attributes[str(name)] = []
        for token in tokens:
            if token.type == "STRING":
                items.append(token[1:-1].replace('\\"', '"'))
            else:
                items += token.replace("(", " ").replace(")", " ").split()
    return attributes


def _node(kinds: Sequence[str], name: Any, body: Any) -> tuple[str, Sequence[str]]:
    """The name and the labels of a node, whose `kinds` are words such as `discrete`."""
    attributes = _attributes(body)
    with located(f"line {name.line}"):
        if other := [kind for kind in kinds if kind != "discrete"]:
            raise FileError(f"{name} is a {other[0]} node; only discrete chance nodes are read")
        if not attributes.get("states"):
            raise FileError(f'{name} has no states; list them, as in states = ("yes" "no");')
    return str(name), _labels(attributes)


def _labels(attributes: Mapping[str, Sequence[str]]) -> Sequence[str]:
    """The labels of a node's states.

    Numbered and interval nodes leave them empty. Their `state_values` have a number for each state,
    or the ends of the intervals, which are one more. With neither, states are numbered from 0.
    """
    labels, values = attributes["states"], attributes.get("state_values", ())
    if len(values) == len(labels) + 1:
        values = [f"{low}-{high}" for low, high in pairwise(values)]
    elif len(values) != len(labels):
        values = list(map(str, range(len(labels))))
    return [label or value for label, value in zip(labels, values)]

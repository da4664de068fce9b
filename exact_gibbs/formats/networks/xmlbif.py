"""XMLBIF 0.3 and 0.2. Entities are refused, since a few can expand to gigabytes.

The versions order a table differently. In a <DEFINITION> of 0.3 the child changes fastest. In a
<PROBABILITY> of 0.2 it changes slowest, as in BIF. JavaBayes, which defined both, writes them so.
"""

from pathlib import Path
from typing import Any

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, fromstring

from exact_gibbs import limits
from exact_gibbs.errors import FileError
from exact_gibbs.formats.networks.network import (
    PrintedTable,
    bayesian_network,
    check_count,
)
from exact_gibbs.formats.source import Contents, Options, check_limit, located, read_bytes
from exact_gibbs.formats.variables import labelled_space


def read(path: Path, options: Options) -> Contents:
    data = read_bytes(path, limits.NETWORK_BYTES)
    check_limit(data.count(b"<"), limits.FILE_VALUES, "tags")
    try:
        root = fromstring(data.lstrip())  # XML allows no space before its declaration
    except DefusedXmlException:
        raise FileError("it declares an XML entity, which is not read; write it out") from None
    except (ParseError, LookupError, ValueError) as error:
        raise FileError(f"it is not well-formed XML: {error}") from None
    if len(networks := _children(root, "NETWORK")) != 1:
        raise FileError(f"expected one <NETWORK> inside <BIF>, but found {len(networks)}")
    space = labelled_space(list(map(_variable, _children(networks[0], "VARIABLE"))))
    tables = []
    for definition in _children(networks[0], "DEFINITION", "PROBABILITY"):
        child = _only(definition, "FOR")
        with located(place := f"the definition of {child}"):
            variables = space.variables([*_texts(definition, "GIVEN"), child])
            entries = _only(definition, "TABLE").replace(",", " ").split()
            if _tag(definition) == "PROBABILITY":  # reorder, so that the child changes fastest
                check_count(space, variables, len(entries))
                rows = len(entries) // space.sizes[variables[-1]]
                entries = [entry for row in range(rows) for entry in entries[row::rows]]
        tables.append(PrintedTable(place, variables, entries))
    return bayesian_network(space, tables, options.normalize)


def _variable(element: Any) -> tuple[str, list[str]]:
    """The name and the labels of a <VARIABLE>."""
    name, kind = _only(element, "NAME"), element.get("TYPE", "nature")
    kind = next(iter(_texts(element, "TYPE")), kind)  # version 0.2 has an element for it
    if kind.lower() not in ("nature", "discrete", "chance"):
        raise FileError(f"{name} is a {kind} variable; only chance variables are read")
    return name, _texts(element, "OUTCOME", "VALUE")


def _children(element: Any, *tags: str) -> list[Any]:
    return [child for child in element if _tag(child) in tags]


def _tag(element: Any) -> str:
    """In capitals, and without its namespace."""
    return str(element.tag).rpartition("}")[2].upper()


def _texts(element: Any, *tags: str) -> list[str]:
    return [(child.text or "").strip() for child in _children(element, *tags)]


def _only(element: Any, tag: str) -> str:
    """The text of a child that must occur exactly once."""
    if len(texts := _texts(element, tag)) != 1:
        raise FileError(f"expected one <{tag}> in <{element.tag}>, but found {len(texts)}")
    return texts[0]

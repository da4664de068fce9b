"""Parsing with Lark, and its errors in the user's terms."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from exact_gibbs import limits
from exact_gibbs.errors import FileError
from exact_gibbs.formats.source import check_limit, read_text

_parser = cache(partial(Lark, parser="lalr"))


def read_blocks(grammar: str, path: Path, *rules: str) -> list[list[Any]]:
    """For each of these rules, the file's outermost blocks of that rule, as lists of children."""
    tree = _parse(grammar, read_text(path, limits.NETWORK_BYTES))
    # The name of a class, in Hugin's language, is a bare token and has no `data`.
    return [
        [block.children for block in tree.children if getattr(block, "data", None) == rule]
        for rule in rules
    ]


def _parse(grammar: str, text: str) -> Any:
    """The syntax tree of a text, or an error that says what was expected on which line."""
    check_limit(text.count(";"), limits.FILE_STATEMENTS, "statements")
    parser = _parser(grammar)
    try:
        return parser.parse(text)
    except UnexpectedToken as error:
        line, met, expected = error.line, str(error.token), error.accepts or error.expected
    except UnexpectedCharacters as error:
        line, met, expected = error.line, error.char, error.allowed
    patterns = {terminal.name: terminal.pattern for terminal in parser.terminals}
    # A keyword is shown in quotes, and any other token by its name in the grammar.
    words = sorted(
        f"'{patterns[name].value}'" if patterns[name].type == "str" else name.strip("_").lower()
        for name in expected
        if name in patterns
    )
    cause = f"found {met.split()[0]!r:.40}" if met.strip() else "the file ends"
    raise FileError(f"line {line}: expected {' or '.join(words)}, but {cause}")

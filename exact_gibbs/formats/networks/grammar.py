"""Parsing with Lark, and its errors in the user's terms."""

from functools import cache
from typing import Any

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from exact_gibbs import limits
from exact_gibbs.errors import FileError
from exact_gibbs.formats.source import check_limit


@cache
def _parser(grammar: str) -> Lark:
    return Lark(grammar, parser="lalr")


def parse(grammar: str, text: str) -> Any:
    """The tree of a text."""
    check_limit(text.count(";"), limits.FILE_STATEMENTS, "statements")
    parser = _parser(grammar)
    try:
        return parser.parse(text)
    except UnexpectedToken as error:
        line, found, expected = error.line, str(error.token), error.accepts or error.expected
    except UnexpectedCharacters as error:
        line, found, expected = error.line, error.char, error.allowed
    patterns = {terminal.name: terminal.pattern for terminal in parser.terminals}
    words = sorted(
        f"'{patterns[name].value}'" if patterns[name].type == "str" else name.strip("_").lower()
        for name in expected
        if name in patterns
    )
    cause = f"found {found.split()[0]!r:.40}" if found.strip() else "the file ends"
    raise FileError(f"line {line}: expected {' or '.join(words)}, but {cause}")

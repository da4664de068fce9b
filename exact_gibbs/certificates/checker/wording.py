"""How names and lists are printed. No text from the file can pass for the checker's own words."""

import re
from collections.abc import Sequence

SHOWN = 12  # items of a list that are printed, so that a large model fits on a screen


def quote(text: str) -> str:
    """Text from the file, which can neither start a line nor steer a terminal."""
    return ascii(text).replace("  ", r" \x20")


def listing(items: Sequence[str], separator: str = ", ", most: int = SHOWN) -> str:
    """The first items, and how many more there are."""
    rest = [f"... ({len(items) - most:,} more in the file)"] if len(items) > most else []
    return separator.join([*items[:most], *rest])


def labels(texts: Sequence[str], most: int = 4 * SHOWN) -> str:
    """Names of variables or values, which are quoted unless they are plain."""
    return listing([t if re.fullmatch(r"[\w./+-]+", t) else quote(t) for t in texts], most=most)


def show(state: Sequence[str]) -> str:
    """A state in full, however long it is."""
    return f"({labels(state, len(state))})"

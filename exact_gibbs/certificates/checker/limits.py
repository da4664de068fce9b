"""The two ways to refuse a certificate, and the limits that make every check end.

Work is counted in operations and not in seconds, so a file gets the same answer on every machine.
A limit can only make the checker refuse. It never makes it accept.
"""

from collections.abc import Callable

# What fits in an ordinary machine's memory, and is checked within about a minute for each claim.
MOST_BYTES = 2**25  # of a file
MOST_CLAIMS = 1000
MOST_STATES = 2**16  # that are listed at once
MOST_BITS = 2**19  # of a number
MOST_WORK = 4 * 10**7  # for one claim; a unit is about a microsecond

_work_left = MOST_WORK
CACHE_CLEARERS: list[Callable[[], None]] = []


class Rejected(Exception):
    """A claim is false, or does not follow from its evidence."""


class Malformed(Exception):
    """The file is no certificate, or is past a limit."""


def require(condition: object, complaint: str) -> None:
    """A step of a proof. The claim is rejected if it fails."""
    if not condition:
        raise Rejected(complaint)


def expect(condition: object, complaint: str) -> None:
    """A rule of the format, or a limit. The file is malformed if it fails."""
    if not condition:
        raise Malformed(complaint)


def renew_budget() -> None:
    """Start a claim. Caches are emptied, so that its cost does not depend on earlier claims."""
    global _work_left
    _work_left = MOST_WORK
    for clear in CACHE_CLEARERS:
        clear()


def spend(units: int, bits: int = 0) -> None:
    """Count operations on numbers of so many bits, whose cost grows with the square of that.

    No single step may take more than a sixteenth of the budget, which bounds its memory.
    """
    global _work_left
    units *= 1 + (bits >> 10) + (bits >> 11) ** 2
    _work_left -= units
    if _work_left < 0 or units > MOST_WORK // 16 or bits > MOST_BITS:
        raise Malformed("it is past the limit on work")

"""Integers of any length as text.

Python refuses to read or write an integer of over 4,300 digits. That limit belongs to the user's
process, so it is lifted only while a library that cannot do without needs it.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from threading import Lock

_LOCK = Lock()
_LIMITS_MET: list[int] = []
"""The limit as each open `any_length` found it. Threads may leave in any order, and the last to
leave restores the first."""

_LONG_INTEGER = re.compile(r"(?<![\w.])[0-9]{100,}")  # more than a line of a message


@contextmanager
def any_length() -> Iterator[None]:
    """Inside `with`, or a decorated function, integers of any length are read and written."""
    with _LOCK:
        _LIMITS_MET.append(sys.get_int_max_str_digits())
        sys.set_int_max_str_digits(0)
    try:
        yield
    finally:
        with _LOCK:
            sys.set_int_max_str_digits(_LIMITS_MET.pop())


def in_full(value: object, write: Callable[[object], str] = str) -> str:
    """`str(value)`, or its `repr`, however long its integers are.

    >>> len(in_full(10**5000))
    5001
    """
    try:
        return write(value)
    except ValueError:
        with any_length():
            return write(value)


def abridged(value: object, write: Callable[[object], str] = str) -> str:
    """The same for a message, with each very long integer as a decimal.

    >>> abridged([2, -(3**10000)])
    '[2, -1.63135e+4771]'
    """
    return _LONG_INTEGER.sub(lambda digits: f"{Decimal(digits[0]):.5e}", in_full(value, write))

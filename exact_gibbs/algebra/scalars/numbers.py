"""Reading numbers: which are exact, and which are rounded data.

Whoever writes 0.1 means 1/10, but 0.3333333333333333 is the result of a computation in floats. So
a number is read as a rational together with its rounding, which is 0 if it is meant exactly.
"""

import math
import numbers
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq, fmpz

from exact_gibbs import limits
from exact_gibbs.algebra.library_internals import coprime_rational
from exact_gibbs.errors import FormulaError, TooLargeError

ZERO, ONE = fmpq(0), fmpq(1)

EXACT_DIGITS = 12
"""A decimal of at most so many digits is exact. A computed float, of 16, is rarely so short."""

_PRINTED_PLACES, _PRINTED_DIGITS = 8, 7  # as NumPy prints 1/30
_FLOAT_PLACES = 400  # no float has a digit beyond this place
_MOST_DIGITS = limits.NUMBER_BITS // 4  # a digit takes less than four bits
_TRIAL_DIVISION = 1000  # finding all the primes of a long number could take for ever

ROUNDING = {64: fmpq(1, 10**13), 32: fmpq(1, 10**6), 16: fmpq(1, 10**3)}
"""By width of float, the absolute error that each rounded probability is allowed."""


def decimal_value(text: str | Decimal) -> fmpq:
    """The exact value of a decimal such as `1e-7`, however many digits it has."""
    if len(str(text)) > _MOST_DIGITS:
        raise TooLargeError(f"a number has more than {_MOST_DIGITS:,} digits; round it")
    try:
        sign, digits, exponent = Decimal(text).as_tuple()
    except InvalidOperation:
        raise FormulaError(f"{str(text)[:40]!r} is not a number") from None
    if not isinstance(exponent, int):
        raise FormulaError(f"{text} is not a finite number")
    if abs(exponent) > _MOST_DIGITS:
        raise TooLargeError(
            f"the exponent of {str(text)[:40]} is past the limit of {_MOST_DIGITS:,}; "
            "rescale the numbers"
        )
    return (-1) ** sign * fmpz("".join(map(str, digits))) * fmpq(10) ** exponent


def decimal_rounding(text: str | Decimal) -> fmpq:
    """Zero for a decimal of at most 12 significant digits, which is exact; else its rounding."""
    digits = bytes(Decimal(text).as_tuple().digits).strip(b"\0")
    return ROUNDING[64] if len(digits) > EXACT_DIGITS else ZERO


def last_printed_place(number: float | str) -> fmpq:
    """For a decimal that looks like a printout of a longer one, the value of its last place.

    NumPy prints 8 places, and nobody means 0.33333333 as anything but 1/3. With fewer, a
    decimal is taken to be meant exactly, and the result is 0.

    >>> last_printed_place(0.333333333333), last_printed_place("0.333")
    (1/1000000000000, 0)
    """
    try:
        _, digits, exponent = Decimal(str(number)).normalize().as_tuple()
    except InvalidOperation:  # a fraction or a formula
        return ZERO
    # The exponent of an infinity or NaN is a letter.
    is_long = isinstance(exponent, int) and -_FLOAT_PLACES < exponent <= -_PRINTED_PLACES
    return fmpq(10) ** exponent if is_long and len(digits) >= _PRINTED_DIGITS else ZERO


def read_number(value: object) -> tuple[fmpq, fmpq] | None:
    """The exact value of a Python, NumPy or SymPy number and its rounding; None for all else."""
    if isinstance(value, fmpq):
        return value, ZERO
    if isinstance(value, int | fmpz):
        return fmpq(value), ZERO
    if isinstance(value, float | np.floating | sp.Float):
        return _read_float(value)
    if isinstance(value, np.bool_):
        return fmpq(int(value)), ZERO
    if isinstance(value, numbers.Rational):
        return fmpq(int(value.numerator), int(value.denominator)), ZERO
    if isinstance(value, np.ndarray) and not value.ndim:
        return read_number(value[()])
    if isinstance(value, Decimal):
        return decimal_value(value), decimal_rounding(value)
    return None


def _read_float(value: Any) -> tuple[fmpq, fmpq]:
    """The short decimal that a float stands for; failing that, its binary value and a rounding.

    Only a double can stand for a short decimal: a narrower float has too few digits to tell one
    from the result of a computation. A SymPy float that is no double is judged by its printed
    digits.
    """
    if isinstance(value, sp.Float):
        if value == float(value):
            return _read_float(float(value))
        printed, rounding = decimal_value(str(value)), decimal_rounding(str(value))
        return rational(sp.Rational(value)) if rounding else printed, rounding
    if not math.isfinite(value):
        raise FormulaError(f"{value} is not a finite number")
    width = 8 * value.itemsize if isinstance(value, np.floating) else 64
    text = f"{value:.{EXACT_DIGITS}g}"
    if width == 64 and float(text) == value:
        return decimal_value(text), ZERO
    return fmpq(*value.as_integer_ratio()), ROUNDING[min(width, 64)]


def rational(number: sp.Rational) -> fmpq:
    """A SymPy rational as a FLINT one."""
    return fmpq(int(number.p), int(number.q))


def sympy_rational(number: fmpq | fmpz | int) -> sp.Rational:
    """A FLINT rational as a SymPy one, without a second gcd."""
    return coprime_rational(int(number.numerator), int(number.denominator))


def small_factors(number: sp.Rational) -> dict[int, int]:
    """A rational's small primes and the factors that remain, each with its power."""
    return dict(sp.factorrat(number, limit=_TRIAL_DIVISION))

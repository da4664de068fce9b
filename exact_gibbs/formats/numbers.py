"""Numbers as data files print them: decimals, percentages and fractions.

Each is read as the exact rational that it spells. A decimal of more than `EXACT_DIGITS`
significant digits was printed from a float, so it also carries that float's rounding error, which
later lets a verdict be "approximate" and not "refuted".
"""

import re
import struct
from collections.abc import Iterable
from decimal import Decimal

import sympy as sp
from flint import fmpq, fmpz

from exact_gibbs import limits
from exact_gibbs.algebra.scalars.numbers import EXACT_DIGITS, ROUNDING, ZERO, decimal_value
from exact_gibbs.algebra.scalars.parser import parse
from exact_gibbs.algebra.scalars.parser_limits import check_terms
from exact_gibbs.errors import FileError
from exact_gibbs.formats.source import check_limit

_DECIMAL = re.compile(
    r"(?P<number>[-+]?(?P<digits>[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)"
    r"\s*+(?P<percent>%?)"
)
_SHORT_DECIMAL = re.compile(r"([0-9]{1,40}+)(?:\.([0-9]{1,40}+))?(?:[eE]([-+]?[0-9]{1,2}))?")
"""Nearly every cell of a real file. It is too short to need any check of its size."""
_FRACTION = re.compile(r"([-+]?[0-9]++)\s*+/\s*+(0*+[1-9][0-9]*+)")
_EXPONENT_BITS = 32 * limits.NUMBER_BITS
"""Of all numbers in a file together: 16 MiB."""
_FLOAT32 = struct.Struct("f")
_FINEST_PLACE = -400
"""No float is as small as 10⁻⁴⁰⁰, so a finer decimal place would only make long numbers."""


def is_number(text: str) -> bool:
    """Whether a text is a decimal, a percentage or a fraction."""
    return bool(_DECIMAL.fullmatch(text) or _FRACTION.fullmatch(text))


class WeightReader:
    """Reads the weights or probabilities of one file, and keeps their largest rounding."""

    def __init__(self) -> None:
        self.rounding = ZERO
        self._exponent_bits = 0

    def read(self, text: str) -> fmpq:
        """The exact value of a cell, which must not be negative."""
        if match := _SHORT_DECIMAL.fullmatch(text):
            whole, decimals, exponent = match.groups("")
            digits, number, shift = whole + decimals, text, int(exponent or 0) - len(decimals)
            value = fmpq(int(digits), 10**-shift) if shift < 0 else fmpq(int(digits) * 10**shift)
        elif match := _DECIMAL.fullmatch(text):
            digits, number = match["digits"].replace(".", ""), match["number"]
            value = decimal_value(number) / (100 if match["percent"] else 1)
            # A few characters, as in 1e999999, can fill much memory. So the bits are counted that
            # neither the digits (under 4 each) nor the range of a float (1024) account for.
            self._exponent_bits += max(0, value.height_bits() - 4 * len(text) - 1024)
            check_limit(self._exponent_bits, _EXPONENT_BITS, "bits in exponents", "rescale them")
        elif match := _FRACTION.fullmatch(text):
            value, digits, number = fmpq(fmpz(match[1].lstrip("+")), fmpz(match[2])), "", ""
        else:
            shown = f"{text!r:.40}" if text else "an empty cell"
            raise FileError(f"expected a number such as 0.25, 1/4 or 25%, not {shown}")
        if text[0] == "-" and value:
            raise FileError(f"{text:.40} is negative; a weight or probability is at least 0")
        # Whole numbers and fractions are exact, however long; a fraction has no `digits`.
        if len(digits) > EXACT_DIGITS and not number.isdigit():
            rounding = _float_rounding(number, digits)
            if rounding is not self.rounding:  # `is` spares a slow comparison for every cell
                self.rounding = max(self.rounding, rounding)
        return value


def _float_rounding(number: str, digits: str) -> fmpq:
    """The rounding of the float that a decimal with these digits came from; 0 if it is short.

    A 64-bit float almost never fits into 32 bits by chance, so one that does was held in as few.
    Exceptions are large numbers, which need few bits after the point, and binary fractions that
    are written out in full, with more digits than any float is printed with. The two cut-offs are
    judgements: from 2²⁰ on, 32 bits leave at most three after the point; and a float is printed
    with about 17 significant digits, which stay under 25 with a few leading zeros.
    """
    if len(digits.strip("0")) <= EXACT_DIGITS:
        return ZERO
    value = float(number)
    fits_32_bits = 0 < value < 2**20 and _FLOAT32.unpack(_FLOAT32.pack(value))[0] == value
    return ROUNDING[32 if fits_32_bits and len(digits) < 25 else 64]


def printing_errors(texts: Iterable[str]) -> list[fmpq]:
    """How far each decimal may be from the number that it was printed for.

    All were printed to one number of places, or to one number of significant digits, and trailing
    zeros may have been dropped. So the longest of them tells either number, and each is off by at
    most half a unit in the coarser of the two places that follow. Whole numbers alone are exact.
    """
    decimals = []  # for each: the power of 10 of its last digit, its significant digits, rounding
    for match in filter(None, map(_DECIMAL.fullmatch, texts)):
        _, digits, exponent = Decimal(match["number"]).as_tuple()
        last_place = int(exponent) - (2 if match["percent"] else 0)
        rounding = _float_rounding(match["number"], match["digits"].replace(".", ""))
        decimals.append((last_place, len(digits) if any(digits) else 0, rounding))
    finest = min((last_place for last_place, _, _ in decimals), default=0)
    if finest >= 0:
        return []  # no digit after the point anywhere
    most_digits = max(count for _, count, _ in decimals)
    errors = []
    for last_place, count, rounding in decimals:
        # Its last place, had it been printed with `most_digits` digits. A zero has no such place.
        if_padded = last_place + count - most_digits if count else finest
        errors.append(fmpq(10) ** max(finest, if_padded, _FINEST_PLACE) / 2 + rounding)
    return errors


def checked_formula(text: str) -> sp.Expr:
    """A formula in parameters alone. One that expands to too many terms is refused."""
    check_terms(expr := parse(text))
    return expr

"""Numbers and labels as data files print them, and the rule for rows that miss a sum of 1."""

import re
import struct
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import sympy as sp
from flint import fmpq, fmpz

from exact_gibbs import limits
from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.numbers import EXACT_DIGITS, ROUNDING, ZERO, decimal_value
from exact_gibbs.algebra.scalars.parser import parse
from exact_gibbs.algebra.scalars.parser_limits import check_terms
from exact_gibbs.errors import FileError
from exact_gibbs.formats.source import check_limit
from exact_gibbs.text.shown import Shown

LARGEST_MISS = fmpq(1, 1000)
"""No row that misses 1 by more than this counts as rounded."""

_DIGITS = 20
_DECIMAL = re.compile(
    r"(?P<number>[-+]?(?P<digits>[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)\s*+(?P<part>%?)"
)
_SHORT = re.compile(r"([0-9]{1,40}+)(?:\.([0-9]{1,40}+))?(?:[eE]([-+]?[0-9]{1,2}))?")
_FRACTION = re.compile(r"([-+]?[0-9]++)\s*+/\s*+(0*+[1-9][0-9]*+)")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_SINGLE = struct.Struct("f")


def is_number(text: str) -> bool:
    """Whether a text is a decimal, a percentage or a fraction."""
    return bool(_DECIMAL.fullmatch(text) or _FRACTION.fullmatch(text))


class Weights:
    """Reads the weights or probabilities of one file, and keeps their largest rounding."""

    def __init__(self) -> None:
        self.rounding = ZERO
        self._bits = 0

    def read(self, text: str) -> fmpq:
        if match := _SHORT.fullmatch(text):  # the common case, fast
            whole, part, exponent = match.groups("")
            digits, number, shift = whole + part, text, int(exponent or 0) - len(part)
            value = fmpq(int(digits), 10**-shift) if shift < 0 else fmpq(int(digits) * 10**shift)
        elif match := _DECIMAL.fullmatch(text):
            digits, number = match["digits"].replace(".", ""), match["number"]
            value = decimal_value(number) / (100 if match["part"] else 1)
            self._bits += max(0, value.height_bits() - 4 * len(text) - 1024)
            check_limit(self._bits, 32 * limits.NUMBER_BITS, "bits in exponents", "rescale them")
        elif match := _FRACTION.fullmatch(text):
            value, digits, number = fmpq(fmpz(match[1].lstrip("+")), fmpz(match[2])), "", ""
        else:
            found = f"{text!r:.40}" if text else "an empty cell"
            raise FileError(f"expected a number such as 0.25, 1/4 or 25%, not {found}")
        if text[0] == "-" and value:
            raise FileError(f"{text:.40} is negative; a weight or probability is at least 0")
        if len(digits) > EXACT_DIGITS and not number.isdigit():
            rounding = _float_rounding(number, digits)
            if rounding is not self.rounding:
                self.rounding = max(self.rounding, rounding)
        return value


def _float_rounding(number: str, digits: str) -> fmpq:
    """A long decimal is a float, and one that fits into 32 bits was held in as few."""
    if len(digits.strip("0")) <= EXACT_DIGITS:
        return ZERO
    value = float(number)
    is_single = 0 < value < 2**20 and _SINGLE.unpack(_SINGLE.pack(value))[0] == value
    return ROUNDING[32 if is_single and len(digits) < 25 else 64]


def printing_errors(texts: Iterable[str]) -> list[fmpq]:
    """How far each decimal may be from the number that it was printed for.

    They were printed to a fixed number of places or of significant digits, and trailing zeros may
    have been dropped, so the longest tells which.
    """
    printed = []
    for match in filter(None, map(_DECIMAL.fullmatch, texts)):
        _, digits, exponent = Decimal(match["number"]).as_tuple()
        place = int(exponent) - 2 * len(match["part"])
        rounding = _float_rounding(match["number"], match["digits"].replace(".", ""))
        printed.append((place, len(digits) * any(digits), rounding))
    last = min((place for place, _, _ in printed), default=0)
    most = max((digits for _, digits, _ in printed), default=0)
    return [
        fmpq(10) ** max(last, place + digits - most if digits else last, -400) / 2 + rounding
        for place, digits, rounding in printed
        if last < 0
    ]


def is_rounded(total: fmpq, texts: Iterable[str]) -> bool:
    """Whether the printed digits of a row explain that it has this sum and not 1."""
    miss = abs(total - 1)
    return bool(miss <= LARGEST_MISS and miss <= sum(printing_errors(texts), ZERO))


def check_row(total: fmpq, texts: Iterable[str], normalize: bool) -> None:
    """Refuse a row with this sum, unless it holds counts or is rounded."""
    if not total:
        raise FileError("the row sums to 0; give at least one entry a positive value")
    if not normalize and not is_rounded(total, texts):
        shown = Shown(to_sympy(total)).decimal(_DIGITS, plain=abs(total - 1) * 10**_DIGITS > 1)
        raise FileError(
            f"the row sums to {shown}, not 1, and rounding does not explain that; "
            "mend it, or pass --normalize (normalize=True) if rows are counts"
        )


def rescaling_note(totals: Sequence[fmpq], normalize: bool) -> tuple[str, ...]:
    """What a report says about the rows that had these sums."""
    if not totals:
        return ()
    rows = "1 row was" if len(totals) == 1 else f"{len(totals):,} rows were"
    if normalize:
        return (f"{rows} read as counts and rescaled to sum to 1.",)
    miss = Shown(to_sympy(max(abs(total - 1) for total in totals))).decimal(2)
    return (f"{rows} rescaled to sum to 1; the rounded digits missed it by up to {miss}.",)


def checked_size(text: str) -> sp.Expr:
    """A formula in parameters alone, unless it expands to too many terms."""
    check_terms(expr := parse(text))
    return expr


def read_labels(labels: Sequence[str]) -> list[Any]:
    """The values of a variable: integers if all labels spell one, and otherwise text."""
    return list(map(int, labels) if all(map(_WHOLE.fullmatch, labels)) else labels)


def near_labels(name: str, values: Sequence[object]) -> str | None:
    """A note on two labels that may be one, typed differently."""
    seen: dict[str, object] = {}
    for value in values[:1000]:
        plain = re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", str(value)).casefold())
        if (len(plain) > 2 or plain.isdigit()) and seen.setdefault(plain, value) != value:
            return f"{seen[plain]!r} and {value!r} were read as different values of {name}."
    return None

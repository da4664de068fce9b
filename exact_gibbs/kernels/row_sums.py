"""Probabilities must sum to 1. Rounded ones that nearly do are rescaled."""

from collections.abc import Iterable, Sequence
from typing import Any

from flint import fmpq

from exact_gibbs.algebra.scalars.balls import sign
from exact_gibbs.algebra.scalars.conversion import parameters, to_sympy
from exact_gibbs.algebra.scalars.numbers import ZERO, last_printed_place
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.errors import KernelError
from exact_gibbs.text.shown import Shown

RESCALED = "Rounded probabilities that missed a sum of 1 by their rounding were rescaled."


def clamped(values: Sequence[Scalar], rounding: fmpq) -> Sequence[Scalar]:
    """With 0 for what rounding made negative, as it often does 1 minus the other probabilities."""
    if not rounding:
        return values
    return [ZERO if isinstance(v, fmpq) and v.p < 0 and -v <= rounding else v for v in values]


def printing_error(probabilities: Iterable[Any]) -> fmpq:
    """The rounding of decimals such as 0.333333333333: exact as written, but plainly cut short."""
    decimals = {p for p in probabilities if isinstance(p, float | str)}
    return max(map(last_printed_place, decimals), default=ZERO)


def distribution(values: Sequence[Scalar], rounding: fmpq, what: str) -> list[Scalar]:
    """Probabilities that sum to 1, from values that do so to within `rounding` each."""
    values = clamped(values, rounding)
    total = sum(values, ZERO)
    if total == 1:
        return list(values)
    check_total(total, rounding * len(values), what)
    return [value / total for value in values]


def check_total(
    total: Scalar, allowed: fmpq, what: str, mend: str = "divide each by their sum"
) -> None:
    """Refuse a total other than 1, unless it is a number that misses by at most `allowed`.

    Call it only for a total that is not exactly 1.
    """
    if parameters(total):
        mend = "write the last as 1 minus the others"
    elif allowed and sign((total - 1) ** 2 - allowed**2) <= 0:
        return
    shown = Shown(to_sympy(total), is_rounded=bool(allowed)).brief()
    raise KernelError(f"{what} sum to {shown}, not 1; {mend}")

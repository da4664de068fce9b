"""A real number that has a formula and rigorous bounds, and the choice between the two.

An exact answer can be a quotient of polynomials in e^β that fills pages, or take minutes, where ten
proved digits take milliseconds. The choice is made here alone, before the work, from the size of
the problem.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import sympy as sp
from flint import arb, fmpq

from exact_gibbs.algebra.scalars.balls import refine
from exact_gibbs.algebra.scalars.numbers import sympy_rational
from exact_gibbs.errors import KernelError, TooLargeError, UndecidedError

DIGITS = 10
_MOST_DIGITS = 10_000  # far more than anyone reads; it stops a slip such as digits=10**9
_NEGLIGIBLE = fmpq(1, 10**300)  # a smaller number, which may be 0, gets the bounds 0 and this
_SMALLEST = arb(2) ** -100_000  # written out, a bound such as 2^(−10⁹) would not fit in memory


class Bounds(NamedTuple):
    """Rationals below and above a number; both are `oo` if it is infinite."""

    lower: sp.Expr
    upper: sp.Expr


class Length(IntEnum):
    """How long a formula is expected to be."""

    SHORT = 0
    """It can be read in a report."""
    AFFORDABLE = 1
    """It is too long to read, but quick to find, and exact values can be found equal."""
    LONG = 2


@dataclass(frozen=True)
class Quantity:
    """Nothing is computed until it is asked for."""

    name: str
    """For messages, as in "the gap"."""
    exact: Callable[[], sp.Expr]
    """Gives the formula, or raises `TooLargeError`."""
    enclose: Callable[[int], tuple[sp.Expr, sp.Expr]]
    """Gives bounds that agree to so many significant digits."""
    length: Length
    parameters: Sequence[str] = ()

    def bounds(self, digits: Any = DIGITS) -> tuple[sp.Expr, sp.Expr]:
        """Rationals below and above the number. It must have no parameters."""
        digits = read_digits(digits)
        if self.parameters:
            raise needs_values(f"a bound on {self.name}", self.parameters)
        return self.enclose(digits)

    def value(self, longest: Length = Length.SHORT, digits: int = DIGITS) -> sp.Expr | Bounds:
        """The formula if it has parameters or is short enough, and otherwise bounds."""
        if self.parameters:
            return self.exact()
        if self.length <= longest:
            with suppress(TooLargeError):  # the length was a guess; bounds may still be cheap
                return self.exact()
        lower, upper = self.bounds(digits)
        return lower if lower == upper else Bounds(lower, upper)

    def through(self, function: Callable[[sp.Expr], sp.Expr], name: str) -> "Quantity":
        """A monotone function of this quantity, which takes rationals to rationals."""

        def enclose(digits: int) -> tuple[sp.Expr, sp.Expr]:
            """A monotone function takes bounds to bounds, and swaps them if it decreases."""
            lower, upper = sorted(map(function, self.enclose(digits)))
            return lower, upper

        return Quantity(name, lambda: function(self.exact()), enclose, self.length, self.parameters)


def needs_values(what: str, names: Sequence[str]) -> KernelError:
    """The error for a question that has no answer while these parameters are free."""
    return KernelError(
        f"{what} needs a value for {', '.join(names)}; give it with subs({names[0]}=...)"
    )


def read_digits(digits: Any, most: int = _MOST_DIGITS) -> int:
    """The `digits` that a user passed, checked."""
    if isinstance(digits, bool) or not hasattr(digits, "__index__") or not 0 < digits <= most:
        raise KernelError(f"digits must be a whole number from 1 to {most:,}, not {digits!r}")
    return int(digits)


def to_digits(ball: Callable[[], arb], digits: int, spare: int = 0) -> tuple[sp.Expr, sp.Expr]:
    """Bounds on a number that is not negative, from balls at ever higher working precision.

    `spare` is the number of bits that the computation is expected to lose.
    """
    wanted = 4 * digits + 4  # bits: a digit takes less than four, and one digit is to spare

    def attempt() -> tuple[sp.Expr, sp.Expr] | None:
        """Bounds from one ball; None if it is too wide, and not negligible either."""
        value = ball()
        if value == arb.pos_inf():
            return sp.oo, sp.oo
        if value.is_zero() or (value > _SMALLEST and value.rel_accuracy_bits() >= wanted):
            return sympy_rational(value.lower().fmpq()), sympy_rational(value.upper().fmpq())
        return (sp.S.Zero, sympy_rational(_NEGLIGIBLE)) if value < _NEGLIGIBLE else None

    bounds = refine(attempt, [(wanted + spare + 64) * 4**k for k in range(5)])
    if bounds is None:
        raise UndecidedError(f"cannot reach {digits} digits; ask for the exact value")
    return bounds

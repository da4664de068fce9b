"""Answers that are numbers: they need values for the parameters, and come to so many digits."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy as sp
from flint import arb, ctx, fmpq

from exact_gibbs.algebra.scalars.conversion import Scalar, parameters
from exact_gibbs.algebra.scalars.numbers import sympy_rational
from exact_gibbs.errors import KernelError, UndecidedError

_DIGITS = 10_000
_NEGLIGIBLE = fmpq(1, 10**300)
_SHORTEST = arb(2) ** -100_000


def names_of(values: Iterable[Scalar]) -> list[str]:
    """The parameters of some values, in order."""
    return sorted(frozenset().union(*map(parameters, values)))


def needs_values(what: str, names: Sequence[str]) -> KernelError:
    return KernelError(
        f"{what} needs a value for {', '.join(names)}; give it with subs({names[0]}=...)"
    )


def read_digits(digits: Any, most: int = _DIGITS) -> int:
    if isinstance(digits, bool) or not hasattr(digits, "__index__") or not 0 < digits <= most:
        raise KernelError(f"digits must be a whole number from 1 to {most:,}, not {digits!r}")
    return int(digits)


def to_digits(ball: Callable[[], arb], digits: int, spare: int = 0) -> tuple[sp.Expr, sp.Expr]:
    """Bounds on a number that is not negative, from balls at ever higher working precision."""
    wanted = 4 * read_digits(digits) + 4
    for scale in (1, 4, 16, 64, 256):
        with ctx.workprec(scale * (wanted + spare + 64)):
            if (found := ball()) == arb.pos_inf():
                return sp.oo, sp.oo
            # Written out, a bound such as 2^(−10⁹) would not fit in memory.
            if found.is_zero() or (found > _SHORTEST and found.rel_accuracy_bits() >= wanted):
                return sympy_rational(found.lower().fmpq()), sympy_rational(found.upper().fmpq())
            if found < _NEGLIGIBLE:
                return sp.S.Zero, sympy_rational(_NEGLIGIBLE)
    raise UndecidedError(f"cannot reach {digits} digits; ask for the exact value")

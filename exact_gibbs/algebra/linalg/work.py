"""Estimates of the work of exact arithmetic, in the operations that `budget` counts.

They read only sizes and lengths, and are meant to be right within a factor of about three.
"""

from typing import Any

from flint import ctx, fmpq, fmpz

from exact_gibbs.algebra.scalars.rational_functions import Ratio

CALL_WORK = 15_000
"""The fixed cost of applying one sparse matrix, which takes a handful of calls to NumPy."""


def product_work(value: Any, factor: Any = 1) -> int:
    """The work of multiplying two numbers that NumPy holds as objects, and adding the result.

    Each formula is the cost of the call from Python, plus a term that grows with the lengths.
    """
    kinds = {type(value), type(factor)}
    if kinds <= {int, fmpz}:
        words = 1 + factor.bit_length() // 64
        return int(100 + value.bit_length() * words**0.7 / 50)
    if kinds <= {int, fmpz, fmpq}:  # each result needs a gcd
        return 400 + length(value) + length(factor)
    if Ratio in kinds:
        return 3000 + 30 * _weight(value) * _weight(factor)
    return 400 + int(ctx.prec) // 4  # balls


def _weight(value: Any) -> int:
    """The terms of a scalar, weighted by the square root of the words in a typical coefficient."""
    poly = value.numerator
    typical = poly.coefficient(len(poly) // 2) if isinstance(value, Ratio) else value
    return int(term_count(value) * (1 + length(typical) / 64) ** 0.5)


def term_count(value: Any) -> int:
    """The terms of a rational function's numerator and denominator; 1 for a number."""
    return len(value.numerator) + len(value.denominator) if isinstance(value, Ratio) else 1


def length(value: Any) -> int:
    """Roughly the bits that a power of the value gains with each factor: a word for each degree."""
    if isinstance(value, Ratio):
        return 64 * int(value.numerator.total_degree() + value.denominator.total_degree())
    return int(fmpq(value).height_bits())

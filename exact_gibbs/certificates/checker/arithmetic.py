"""Exact numbers, and sparse vectors of them.

Without free parameters, exponentials and roots, every number is a `Fraction`. Otherwise it may be
a `Ratio` from symbolic/, which has the same operators. Nothing is ever rounded.
"""

from collections.abc import Iterable
from fractions import Fraction
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeAlias

from .limits import spend

if TYPE_CHECKING:
    from .symbolic.ratios import Ratio

Number: TypeAlias = "Fraction | Ratio"
# Numbers by state, and 0 for a state that is not listed. An entry of None stands for a positive
# number whose value is not needed, so one routine follows both probabilities and possible moves.
Vector = dict[Any, Any]

ZERO, ONE = Fraction(0), Fraction(1)


def bits(number: Fraction | int) -> int:
    return number.numerator.bit_length() + number.denominator.bit_length()


def counted(value: Number) -> Number:
    """The value itself, once the work of making it is counted. A `Ratio` counts its own."""
    spend(5, bits(value) if isinstance(value, Fraction) else 0)
    return value


def total(values: Iterable[Number]) -> Number:
    return reduce(lambda a, b: counted(a + b), list(values) or [ZERO])


def product(values: Iterable[Number]) -> Number:
    return reduce(lambda a, b: counted(a * b), list(values) or [ONE])


def equal(a: Number, b: Number) -> bool:
    """True only if the numbers are equal. For a `Ratio`, False does not show that they differ."""
    return a == b or not counted(a - b)


def agree(first: Vector, second: Vector) -> bool:
    """Whether two vectors are equal at every state."""
    return all(equal(first.get(x, ZERO), second.get(x, ZERO)) for x in first | second)


def normalised(weights: Vector) -> Vector:
    """The law that is proportional to weights which are positive or 0; empty if all are 0."""
    scale = 1 / (total(weights.values()) or ONE)
    return {state: counted(weight * scale) for state, weight in weights.items() if weight}


def add_to(vector: Vector, state: Any, amount: "Number | None", factor: Number = ONE) -> None:
    """Add amount·factor to an entry of a vector."""
    spend(2 + len(state) // 16)
    if factor and amount is None:
        vector[state] = None
    elif factor and amount:
        amount = amount if factor is ONE else amount * factor
        vector[state] = counted(vector[state] + amount if state in vector else amount)

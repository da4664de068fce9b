"""Two tests of the sign of a polynomial in several parameters.

Both are sound and incomplete: they may fail to exclude a sign, but never exclude one that occurs.
A complete method, such as cylindrical decomposition, takes doubly exponential time.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from flint import fmpq, fmpq_mpoly

from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, unify

ANY = frozenset({-1, 0, 1})
"""The signs of a value of which nothing is known."""

# Past these sizes a test would take more than a moment, so it gives up and leaves the next to try.
_MOST_ROWS = 400
_MOST_TERMS = 200_000
_MOST_CLOSED_RANGES = 12  # each doubles the corners of the box


class Range(NamedTuple):
    """An interval with rational ends; None is an infinite one."""

    low: fmpq | None = None
    high: fmpq | None = None
    low_closed: bool = False
    high_closed: bool = False


def signs_on_box(poly: fmpq_mpoly, box: Mapping[int, Range]) -> frozenset[int]:
    """The signs that a polynomial may take when each variable lies in its range.

    Each range is mapped onto t > 0, with its ends at t = 0 and t = ∞. If all coefficients then have
    one sign, so has the polynomial inside the box. At t = 0 only the terms free of t survive, and
    at t = ∞ those of the full degree. So it has no zero on the boundary either, if some term
    survives at each combination of closed ends.
    """
    surviving: dict[int, list[int]] = {}  # by variable, the degree that survives at each closed end
    for i, (low, high, low_closed, high_closed) in box.items():
        t, degree = poly.context().gen(i), int(poly.degrees()[i])
        if len(poly) * (degree + 1) > _MOST_TERMS:
            return ANY
        if low is not None and high is not None:  # x = low + (high − low)/(1 + t)
            poly = _replace(poly, i, low + (high - low) * t)
            flipped = {(*k[:i], degree - k[i], *k[i + 1 :]): c for k, c in poly.terms()}
            poly = _replace(poly.context().from_dict(flipped), i, 1 + t)
            degrees = [k for k, closed in ((0, high_closed), (degree, low_closed)) if closed]
        elif low is not None or high is not None:  # a half-line, with its end at t = 0
            poly = _replace(poly, i, low + t if high is None else high - t)
            degrees = [0] if low_closed or high_closed else []
        elif any(powers[i] % 2 for powers in poly.monoms()):
            return ANY
        else:  # it is even in x, so x ≥ 0 stands for the whole line
            degrees = [0]
        if degrees:
            surviving[i] = degrees
    if poly.is_zero():  # a range was a single point, and the polynomial vanishes there
        return frozenset({0})
    signs = frozenset(1 if c > 0 else -1 for c in poly.coeffs())
    if len(signs) > 1:
        return ANY
    if sum(len(degrees) > 1 for degrees in surviving.values()) > _MOST_CLOSED_RANGES:
        return signs | {0}  # too many corners to check, so a zero is not excluded
    present = {tuple(int(powers[i]) for i in surviving) for powers in poly.monoms()}
    return signs if present.issuperset(product(*surviving.values())) else signs | {0}


def _replace(poly: fmpq_mpoly, variable: int, image: fmpq_mpoly) -> fmpq_mpoly:
    """The polynomial with `image` in place of one variable."""
    images = list(poly.context().gens())
    images[variable] = image
    return poly.compose(*images)


class Positive(NamedTuple):
    """A polynomial that is > 0 if strict, and otherwise ≥ 0."""

    value: Scalar
    strict: bool


def consequences(rows: Sequence[Positive], keep: str | None = None) -> list[Positive] | None:
    """Inequalities that follow by Fourier–Motzkin elimination; None if they are contradictory.

    Each monomial counts as an unknown of its own. To eliminate one, each row in which it has a
    positive coefficient is added to each in which it has a negative one, scaled so that it cancels.
    Monomials in the parameter `keep` alone go last, so that inequalities in it alone appear.

    Every row that is derived is a positive combination of the given ones, so it is sound to stop at
    any time. A row without unknowns is either true, and dropped, or the contradiction.
    """
    rows = list(map(Positive, unify(row.value for row in rows), (row.strict for row in rows)))
    derived: list[Positive] = []
    while True:
        for value, strict in rows:
            if not isinstance(value, Ratio) and (value < 0 or (strict and value == 0)):
                return None
        rows = [row for row in rows if isinstance(row.value, Ratio)]
        if not rows or len(rows) > _MOST_ROWS:
            return derived
        names = rows[0].value.field.names
        row_terms = [row.value.numerator.to_dict() for row in rows]
        monomial = max(
            (powers for terms in row_terms for powers in terms if any(powers)),
            key=lambda powers: any(k and used != {keep} for k, used in zip(powers, names)),
        )
        weighted = [(row, terms.get(monomial, 0)) for row, terms in zip(rows, row_terms)]
        above = [(row, weight) for row, weight in weighted if weight > 0]
        below = [(row, weight) for row, weight in weighted if weight < 0]
        if len(above) * len(below) > _MOST_ROWS:
            return derived
        sums = [
            Positive(a.value / x - b.value / y, a.strict or b.strict)
            for (a, x), (b, y) in product(above, below)
        ]
        derived += [row for row in sums if isinstance(row.value, Ratio)]
        rows = [row for row, weight in weighted if not weight] + sums

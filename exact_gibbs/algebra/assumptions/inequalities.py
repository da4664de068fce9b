"""Two sound, incomplete tests of signs in several parameters."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from flint import fmpq, fmpq_mpoly

from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, unify

ANY = frozenset({-1, 0, 1})
_MOST_ROWS = 400
_MOST_TERMS = 20_000


class Range(NamedTuple):
    """An interval with rational ends; None is an infinite one."""

    low: fmpq | None = None
    high: fmpq | None = None
    low_closed: bool = False
    high_closed: bool = False


def signs_on_box(poly: fmpq_mpoly, box: Mapping[int, Range]) -> frozenset[int]:
    """The signs that a polynomial may take, by Descartes' rule.

    Each variable's range is mapped onto t ≥ 0. If all coefficients then have one sign, so has the
    polynomial, except at closed ends where every term vanishes.
    """
    ends: dict[int, list[int]] = {}  # for each closed end, the exponent of the terms that survive
    for i, (low, high, low_closed, high_closed) in box.items():
        if len(poly) * (poly.degrees()[i] + 1) > _MOST_TERMS * 10:
            return ANY
        t, degree = poly.context().gen(i), int(poly.degrees()[i])
        if low is not None and high is not None:
            poly = _replace(poly, i, low + (high - low) * t)
            flipped = {(*k[:i], degree - k[i], *k[i + 1 :]): c for k, c in poly.terms()}
            poly = _replace(poly.context().from_dict(flipped), i, 1 + t)
            ends[i] = [0] * high_closed + [degree] * low_closed
        elif low is not None or high is not None:
            poly = _replace(poly, i, low + t if high is None else high - t)
            ends[i] = [0] * (low_closed or high_closed)
        elif any(powers[i] % 2 for powers in poly.monoms()):
            return ANY
        else:
            ends[i] = [0]
    if poly.is_zero():
        return frozenset({0})
    signs = frozenset(1 if c > 0 else -1 for c in poly.coeffs())
    closed = [i for i in ends if ends[i]]
    if len(signs) > 1:
        return ANY
    if sum(len(ends[i]) > 1 for i in closed) > 12:
        return signs | {0}
    present = {tuple(int(powers[i]) for i in closed) for powers in poly.monoms()}
    return signs if present.issuperset(product(*(ends[i] for i in closed))) else signs | {0}


def _replace(poly: fmpq_mpoly, variable: int, image: fmpq_mpoly) -> fmpq_mpoly:
    images = list(poly.context().gens())
    images[variable] = image
    return poly.compose(*images)


class Positive(NamedTuple):
    """A polynomial that is > 0 if strict, and otherwise ≥ 0."""

    value: Scalar
    strict: bool


def consequences(rows: Sequence[Positive], keep: str | None = None) -> list[Positive] | None:
    """Inequalities that follow by Fourier–Motzkin elimination; None if they are contradictory.

    Each monomial counts as an unknown of its own. Those in the parameter `keep` alone go last.
    """
    rows = list(map(Positive, unify(row.value for row in rows), (row.strict for row in rows)))
    found: list[Positive] = []
    while True:
        for value, strict in rows:
            if not isinstance(value, Ratio) and (value < 0 or (strict and value == 0)):
                return None
        rows = [row for row in rows if isinstance(row.value, Ratio)]
        if not rows or len(rows) > _MOST_ROWS:
            return found
        names = rows[0].value.field.names
        terms = [row.value.numerator.to_dict() for row in rows]
        monomial = max(
            (powers for row in terms for powers in row if any(powers)),
            key=lambda powers: any(k and own != {keep} for k, own in zip(powers, names)),
        )
        weighted = [(row, own.get(monomial, 0)) for row, own in zip(rows, terms)]
        above, below = [p for p in weighted if p[1] > 0], [p for p in weighted if p[1] < 0]
        if len(above) * len(below) > _MOST_ROWS:
            return found
        new = [
            Positive(a.value / x - b.value / y, a.strict or b.strict)
            for (a, x), (b, y) in product(above, below)
        ]
        found += [row for row in new if isinstance(row.value, Ratio)]
        rows = [row for row, weight in weighted if not weight] + new

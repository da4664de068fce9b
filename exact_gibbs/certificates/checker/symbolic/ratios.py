"""Polynomials in the indeterminates, and their quotients.

Monomials and polynomials are sorted tuples without zeros, so the zero polynomial is the empty
tuple. A quotient need not be in lowest terms: cancelling only keeps it short.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from ..arithmetic import ONE, ZERO, Number, bits
from ..limits import CACHE_CLEARERS, spend

Monomial = tuple[tuple["Unknown", Any], ...]  # pairs of an unknown and its rational exponent
Poly = tuple[tuple[Monomial, Any], ...]  # pairs of a monomial and its rational coefficient


class Unknown(NamedTuple):
    """The parameter of this name, or else the positive number base**times; no base means e."""

    name: str = ""
    base: Poly = ()
    times: Monomial = ()

    @property
    def is_exponential(self) -> bool:
        """Whether any exponent is allowed. A parameter has 1, 2, …, and a root one in (0, 1)."""
        return not self.name and bool(self.times or not self.base)


@dataclass(frozen=True)
class Ratio:
    """top / Π poly**power. Each poly of the bottom divides a value that was shown not to be 0."""

    top: Poly
    bottom: tuple[tuple[Poly, int], ...] = ()

    def __add__(self, other: Number) -> Number:
        spend(8 + len(self.top) + len(split(other)[0]))
        return combine(self, other, adding=True) if other else self

    def __mul__(self, other: Number) -> Number:
        spend(8 + len(self.top) + len(split(other)[0]))
        return combine(self, other, adding=False) if other else ZERO

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Number:
        return self * -ONE

    def __sub__(self, other: Number) -> Number:
        return self + -other

    def __rsub__(self, other: Number) -> Number:
        return -self + other

    def __rtruediv__(self, number: int) -> Number:
        """number/self, where the caller has shown that self is not 0.

        The top is written as constant·common·rest, for a monomial `common`. Its exponentials are
        inverted by their exponents. Its parameters and `rest` become the new bottom.
        """
        top, bottom = split(self)
        unknowns = {u for monomial, _ in top for u, _ in monomial if u.name or u.is_exponential}
        spend(len(top) * len(unknowns))
        common = collect((u, min(dict(m).get(u, 0) for m, _ in top)) for u in unknowns)
        inverse = tuple((u, -e) for u, e in common)
        rest = collect((collect(monomial + inverse), c) for monomial, c in top)
        scale = ONE / rest[0][1]
        above: Poly = ((tuple((u, e) for u, e in inverse if not u.name), number * scale),)
        below = Counter([poly_times(rest, (((), scale),))])
        below.update({as_poly(u): e for u, e in common if u.name})
        return cancel(reduce(poly_times, bottom.elements(), above), below)


def as_poly(unknown: Unknown) -> Poly:
    return ((((unknown, 1),), 1),)


def collect(pairs: Iterable[tuple[Any, Any]]) -> tuple[Any, ...]:
    """A monomial or a polynomial, with like items added. Whole numbers are `int`, for speed."""
    sums: dict[Any, Any] = {}
    for key, amount in pairs:
        sums[key] = sums[key] + amount if key in sums else amount
    return tuple(sorted((k, int(a) if a.denominator == 1 else a) for k, a in sums.items() if a))


@lru_cache(maxsize=2**16)
def monomial_times(first: Monomial, second: Monomial) -> Poly:
    """The product. Once the exponent of a root reaches 1, its base is multiplied out."""
    merged = collect(first + second)
    for unknown, exponent in merged:
        if unknown.base and not unknown.times and exponent >= 1:
            return poly_times(((collect((*merged, (unknown, -1))), 1),), unknown.base)
    return ((merged, 1),)


def poly_times(a: Poly, b: Poly) -> Poly:
    width = max(len(monomial) for monomial, _ in a + b)
    spend(len(a) * len(b) * (3 + width), max(bits(coefficient) for _, coefficient in a + b))
    return collect((r, c * d * e) for m, c in a for k, d in b for r, e in monomial_times(m, k))


def poly_quotient(a: Poly, b: Poly) -> Poly | None:
    """a/b by long division, if that ends soon with no remainder. Giving up is always safe."""
    unknowns = sorted({u for monomial, _ in a + b for u, _ in monomial})
    spend(len(a + b) * (1 + len(unknowns)))
    # Here a monomial is the tuple of the exponents of all the unknowns, in lexicographic order.
    rest, divisor = ({tuple(dict(m).get(u, 0) for u in unknowns): c for m, c in p} for p in (a, b))
    leading, lowest_shift = max(divisor), [i - j for i, j in zip(min(rest), min(divisor))]
    terms: list[tuple[Monomial, Fraction]] = []
    while rest:
        top = max(rest)
        shift = [i - j for i, j in zip(top, leading)]
        negative = any(e < 0 and not u.is_exponential for u, e in zip(unknowns, shift))
        if negative or shift < lowest_shift or len(terms) > 2 * len(a) + 20:
            return None
        multiple = rest[top] if divisor[leading] == 1 else Fraction(rest[top], divisor[leading])
        spend(len(b) * (6 + len(unknowns)) + len(rest) // 8, bits(multiple))
        terms.append((collect(zip(unknowns, shift)), multiple))
        for exponents, coefficient in divisor.items():
            shifted = tuple(i + j for i, j in zip(exponents, shift))
            if difference := rest.pop(shifted, 0) - multiple * coefficient:
                rest[shifted] = difference
    return collect(terms)


def split(value: Number) -> tuple[Poly, Counter[Poly]]:
    """The top of any number, and the factors of its bottom with their powers."""
    if isinstance(value, Ratio):
        return value.top, Counter(dict(value.bottom))
    return collect([((), value)]), Counter()


def cancel(top: Poly, bottom: Counter[Poly]) -> Number:
    """top/bottom. A constant becomes a `Fraction`, so no `Ratio` is formally zero."""
    for poly in bottom:
        while top and bottom[poly] and (quotient := poly_quotient(top, poly)):
            top, bottom[poly] = quotient, bottom[poly] - 1
    remaining = +bottom  # without the powers that are 0
    if not top or (len(top) == 1 and not top[0][0] and not remaining):
        return Fraction(top[0][1] if top else 0)
    return Ratio(top, tuple(sorted(remaining.items())))


@lru_cache(maxsize=2**14)
def combine(a: Number, b: Number, adding: bool) -> Number:
    """a + b over a common denominator, or else a·b."""
    (a_top, a_bottom), (b_top, b_bottom) = split(a), split(b)
    if not adding:
        return cancel(poly_times(a_top, b_top), a_bottom + b_bottom)
    a_top = reduce(poly_times, (b_bottom - a_bottom).elements(), a_top)
    b_top = reduce(poly_times, (a_bottom - b_bottom).elements(), b_top)
    return cancel(collect(a_top + b_top), a_bottom | b_bottom)


CACHE_CLEARERS.extend([monomial_times.cache_clear, combine.cache_clear])

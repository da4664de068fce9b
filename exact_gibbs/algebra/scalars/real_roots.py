"""The real roots of an irreducible polynomial of high degree, without its complex ones.

By Descartes' rule, the sign changes in (x + 1)ⁿ·p(1/(x + 1)) bound the roots of p in (0, 1), and
count them if they are 0 or 1. Bisection gets there.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from flint import arb, arb_poly, ctx, fmpq, fmpz, fmpz_poly

_SHIFT = fmpz_poly([1, 1])


def real_root_balls(poly: fmpz_poly) -> list[arb]:
    """Disjoint balls at the working precision, in increasing order. No root may be rational."""
    return _balls(tuple(poly.coeffs()), ctx.prec)


@lru_cache(maxsize=256)
def _balls(coefficients: tuple[fmpz, ...], bits: int) -> list[arb]:
    poly = fmpz_poly(list(coefficients))
    return [_narrowed(poly, low, high, bits) for low, high in _intervals(coefficients)]


@lru_cache(maxsize=256)
def _intervals(coefficients: tuple[fmpz, ...]) -> list[tuple[fmpq, fmpq]]:
    found = []
    for side in (1, -1):
        own = [c * side**k for k, c in enumerate(coefficients)]
        ends = list(_in_unit_interval(fmpz_poly(own)))
        ends += [(1 / b, 1 / a) for a, b in _in_unit_interval(fmpz_poly(own[::-1]))]
        found += [(a, b) if side > 0 else (-b, -a) for a, b in ends]
    return sorted(found)


def _in_unit_interval(poly: fmpz_poly) -> Iterator[tuple[fmpq, fmpq]]:
    """Intervals that hold one root each, and do not start at 0."""
    pending = [(poly, fmpq(0), fmpq(1))]
    while pending:
        poly, low, high = pending.pop()
        reverse = poly.coeffs()[::-1]
        signs = [c > 0 for c in fmpz_poly(reverse)(_SHIFT).coeffs() if c]
        if (changes := sum(a != b for a, b in pairwise(signs))) == 1 and low:
            yield low, high
        elif changes:
            left = fmpz_poly([c << k for k, c in enumerate(reverse)][::-1])
            pending += [(left, low, middle := (low + high) / 2), (left(_SHIFT), middle, high)]


def _narrowed(poly: fmpz_poly, low: fmpq, high: fmpq, bits: int) -> arb:
    """Newton's iteration proposes an interval, and a change of sign confirms it."""
    rising, spare = poly(high) > 0, 64 + poly.degree()
    while True:
        for _ in range(8):
            middle = (low + high) / 2
            low, high = (low, middle) if (poly(middle) > 0) == rising else (middle, high)
        with ctx.workprec(bits + spare):
            slope, x = (value := arb_poly(poly)).derivative(), arb((low + high) / 2)
            for _ in range(bits.bit_length() + 6):
                x = (x - value(x) / slope(x)).mid()
            below, above = (x - abs(x) / 2**bits).lower(), (x + abs(x) / 2**bits).upper()
            if low < (ball := below.union(above)) < high and value(below) * value(above) < 0:
                return ball
        spare, bits = spare * 5 // 4, bits + 8

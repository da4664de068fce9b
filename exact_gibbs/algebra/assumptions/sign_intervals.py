"""Exact signs along one parameter.

A value that is rational in a parameter, or in one exponential of it, has finitely many zeros and
poles. They cut the real line into points and open intervals, on each of which its sign is constant.
"""

from collections.abc import Iterable, Iterator
from functools import cmp_to_key, lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import sympy as sp
from flint import fmpq, fmpq_poly

from exact_gibbs.algebra.scalars.balls import (
    PRECISIONS,
    ball_sign,
    bounds,
    enclose,
    sign,
    sign_at,
)
from exact_gibbs.algebra.scalars.conversion import exact, to_sympy
from exact_gibbs.algebra.scalars.numbers import rational, sympy_rational
from exact_gibbs.algebra.scalars.rational_functions import (
    Ratio,
    Scalar,
    coefficients_in,
    factors,
    ratio,
    used_variables,
)
from exact_gibbs.algebra.scalars.real_roots import real_roots
from exact_gibbs.errors import UndecidedError

_SIMPLE = [sp.Rational(q) for q in ("1/2", "1", "2", "1/3", "3", "-1/2", "-1", "0", "-2")]
_X = sp.Symbol("x")


class Cell(NamedTuple):
    """An open interval, or a point if both ends are the same."""

    low: sp.Expr
    high: sp.Expr

    @property
    def is_point(self) -> bool:
        return bool(self.low == self.high)

    @property
    def set(self) -> sp.Set:
        return sp.FiniteSet(self.low) if self.is_point else sp.Interval.open(self.low, self.high)

    def holds(self, x: sp.Expr) -> bool:
        if self.is_point:
            return order(self.low, x) == 0
        return order(self.low, x) < 0 < order(self.high, x)

    def samples(self, whole: bool = False) -> Iterator[sp.Expr]:
        """A few values inside, simplest first; rational unless the cell is a point.

        With `whole`, they are integers unless it is a point.
        """
        if self.is_point:
            yield self.low
            return
        if whole:
            ends = [int(bounds(end)[0].floor()) for end in self if not end.is_infinite]
            near = (sp.Integer(end + k) for end in (0, *ends) for k in (1, 2, 3, 4, 0, -1, -2, -3))
            yield from filter(self.holds, dict.fromkeys(near))
            return
        yield from filter(self.holds, _SIMPLE)
        middle = between(self.low, self.high)
        yield middle
        below = above = middle
        for _ in range(3):
            below, above = between(self.low, below), between(above, self.high)
            yield from (below, above)


LINE = (Cell(-sp.oo, sp.oo),)


@lru_cache(maxsize=2**14)
def order(a: sp.Expr, b: sp.Expr) -> int:
    """The sign of a − b, for real numbers or infinities."""
    if a == b:
        return 0
    if a is sp.oo or b is -sp.oo or b is sp.oo or a is -sp.oo:
        return 1 if a is sp.oo or b is -sp.oo else -1
    if found := ball_sign(lambda: enclose(a) - enclose(b), PRECISIONS[:2]):
        return found
    if (gap := sign_at(exact(a - b))) is not None:
        return gap
    return sign(exact(sp.exp(a)) - exact(sp.exp(b)))  # logarithms of algebraic numbers


def between(low: sp.Expr, high: sp.Expr) -> sp.Rational:
    """A simple rational strictly between two numbers."""
    if low is -sp.oo:
        return sp.S.Zero if high is sp.oo else -between(-high, sp.oo)
    if high is sp.oo:
        start = bounds(low)[1]
        return sympy_rational(max(2 * start.floor(), start.floor()) + 1)
    for bits in PRECISIONS:
        a = rational(low) if low.is_Rational else bounds(low, bits)[1]
        b = rational(high) if high.is_Rational else bounds(high, bits)[0]
        if a < b:
            return sympy_rational(_simplest(a + (b - a) / 8, b - (b - a) / 8))
    raise UndecidedError(f"cannot tell {low} from {high}")


def _simplest(low: fmpq, high: fmpq) -> fmpq:
    """The fraction of least denominator in a closed interval, by continued fractions."""
    wholes = []
    while low.ceil() > high:
        wholes.append(whole := low.floor())
        low, high = 1 / (high - whole), 1 / (low - whole)
    value = fmpq(low.ceil())
    for whole in reversed(wholes):
        value = whole + 1 / value
    return value


def refine(cells: Iterable[Cell], value: Scalar, name: str) -> list[tuple[Cell, int | None]]:
    """The cells, cut at the zeros and poles of a value, each with its sign (None at a pole).

    Raises `UndecidedError` if the zeros cannot be found exactly.
    """
    cuts: list[tuple[sp.Expr, int | None]] = []
    for factor, power in sorted(factors(value)[1], key=lambda part: part[1]):
        for zero in _zeros(factor, name):
            removable = power < 0 and value.field.radicals
            cuts.append(
                (zero, sign_at(value, {name: zero}) if removable else 0 if power > 0 else None)
            )
    pieces: list[tuple[Cell, int | None]] = []
    for cell in cells:
        inside: dict[sp.Expr, int | None] = {}
        for cut, kind in cuts:
            if cell.holds(cut) and all(order(cut, known) for known in inside):
                inside[cut] = kind
        if cell.is_point and inside:
            pieces.append((cell, next(iter(inside.values()))))
            continue
        for low, high in pairwise([cell.low, *sorted(inside, key=cmp_to_key(order)), cell.high]):
            piece = Cell(low, high)
            if (found := sign_at(value, {name: next(piece.samples())})) is None:
                raise UndecidedError(f"cannot decide the sign of {to_sympy(value)}")
            pieces.append((piece, found))
            if high in inside:
                pieces.append((Cell(high, high), inside[high]))
    return pieces


def _zeros(factor: Scalar, name: str) -> list[sp.Expr]:
    """The values of the parameter at which an irreducible polynomial vanishes."""
    assert isinstance(factor, Ratio)
    home = factor.field
    moving = [i for i in used_variables(factor) if home.names[i]]
    if not moving:
        return []
    base, monomial, unit = home.generators[moving[0] - 1]
    theta = sp.Symbol(name)
    if len(moving) == 1 and (base, monomial) == (theta, 1):
        roots = _roots(factor, moving[0])
        return [y ** (1 / unit) for y in roots if unit == 1 or order(y, sp.S.Zero) >= 0]
    if len(moving) == 1 and base.is_positive and (slope := unit * monomial / theta).is_number:
        roots = [y for y in _roots(factor, moving[0]) if order(y, sp.S.Zero) > 0]
        logs = (sp.log(y, evaluate=not y.has(sp.CRootOf)) for y in roots)  # SymPy would isolate y
        return [log / (slope * sp.log(base)) for log in logs]
    raise UndecidedError(f"cannot find the zeros of {to_sympy(factor)}")


def _roots(factor: Ratio, variable: int) -> list[sp.Expr]:
    coefficients = coefficients_in(factor, variable)
    if len(coefficients) == 2 and sign(coefficients[1]):
        return [to_sympy(-coefficients[0] / coefficients[1])]
    if all(isinstance(c, fmpq) for c in coefficients):
        return real_roots(fmpq_poly(coefficients))
    if used_variables(factor) != [0, variable]:
        raise UndecidedError(f"cannot find the zeros of {to_sympy(factor)}")
    home = factor.field
    others = ratio(home, home.conjugates(factor.numerator))
    norm = factor * others
    poly, rest = (
        sp.Add(*(to_sympy(c) * _X**k for k, c in enumerate(coefficients_in(own, variable))))
        for own in (factor, others)
    )
    return [
        root
        for part, _ in fmpq_poly(coefficients_in(norm, variable)).factor()[1]
        for root in real_roots(part)
        if ball_sign(partial(enclose, rest, {_X.name: root}), PRECISIONS[:2])
        or not (
            ball_sign(partial(enclose, poly, {_X.name: root}), PRECISIONS[:2])
            or order(poly.xreplace({_X: root}), sp.S.Zero)
        )
    ]

"""Exact signs along one parameter.

A value that is rational in a parameter, or in one exponential of it, has finitely many zeros and
poles. They cut the real line into cells, which are points and open intervals. The value is
continuous and not zero on each interval, so one sample gives its sign there.
"""

from collections.abc import Iterable, Iterator
from functools import cmp_to_key, lru_cache
from typing import NamedTuple

import sympy as sp
from flint import ctx, fmpq, fmpq_poly

from exact_gibbs.algebra.scalars.balls import (
    QUICK_PRECISIONS,
    ball_sign,
    bounds,
    enclose,
    refine,
    sign,
    sign_at,
)
from exact_gibbs.algebra.scalars.conversion import exact, to_sympy
from exact_gibbs.algebra.scalars.numbers import rational, sympy_rational
from exact_gibbs.algebra.scalars.polynomials import as_expr, polynomial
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
from exact_gibbs.text.digits import abridged

# Samples become the witnesses in reports, so those that a person would choose are tried first.
_SIMPLE = [sp.Rational(q) for q in ("1/2", "1", "2", "1/3", "3", "-1/2", "-1", "0", "-2")]


class Cell(NamedTuple):
    """An open interval, or a point if both ends are the same."""

    low: sp.Expr
    high: sp.Expr

    @property
    def is_point(self) -> bool:
        return bool(self.low == self.high)

    def holds(self, x: sp.Expr) -> bool:
        """Whether the number lies in the cell."""
        if self.is_point:
            return order(self.low, x) == 0
        return order(self.low, x) < 0 < order(self.high, x)

    def samples(self, whole: bool = False) -> Iterator[sp.Expr]:
        """A few values inside, simplest first. An interval gives rationals, or `whole` numbers.

        Whole numbers are sought near 0 and near the ends. Rationals are the simple ones, and then
        some that approach each end. How many are tried decides only whether a search succeeds.
        """
        if self.is_point:
            yield self.low
        elif whole:
            ends = [int(bounds(end)[0].floor()) for end in self if not end.is_infinite]
            near = (sp.Integer(end + k) for end in (0, *ends) for k in (1, 2, 3, 4, 0, -1, -2, -3))
            yield from filter(self.holds, dict.fromkeys(near))
        else:
            yield from filter(self.holds, _SIMPLE)
            below = above = _between(self.low, self.high)
            yield below
            for _ in range(3):
                below, above = _between(self.low, below), _between(above, self.high)
                yield from (below, above)

    def cut_at(self, places: Iterable[sp.Expr]) -> list["Cell"]:
        """The parts of the cell in increasing order, with each place inside it as a point."""
        if self.is_point:
            return [self]
        parts, low = [], self.low
        for place in sorted(filter(self.holds, places), key=cmp_to_key(order)):
            if order(low, place):  # one number may be listed twice, in different forms
                parts += [Cell(low, place), Cell(place, place)]
                low = place
        return [*parts, Cell(low, self.high)]


LINE = Cell(-sp.oo, sp.oo)


def touch(first: Cell, second: Cell) -> bool:
    """Whether the second cell begins where the first ends, and one of them is that point."""
    return first.is_point != second.is_point and not order(first.high, second.low)


@lru_cache(maxsize=2**14)
def order(a: sp.Expr, b: sp.Expr) -> int:
    """The sign of a − b, for real numbers or infinities."""
    if a == b:
        return 0
    if a is sp.oo or b is -sp.oo:
        return 1
    if a is -sp.oo or b is sp.oo:
        return -1
    result = ball_sign(lambda: enclose(a) - enclose(b), QUICK_PRECISIONS) or sign_at(exact(a - b))
    if result is None:  # they may be equal logarithms of algebraic numbers
        return sign(exact(sp.exp(a)) - exact(sp.exp(b)))
    return result


def _between(low: sp.Expr, high: sp.Expr) -> sp.Rational:
    """A simple rational strictly between two numbers."""
    if low is -sp.oo:
        return sp.S.Zero if high is sp.oo else -_between(-high, sp.oo)
    if high is sp.oo:
        start = bounds(low)[1].floor()
        # Doubling makes repeated samples move away quickly.
        return sympy_rational(max(2 * start, start) + 1)

    def attempt() -> fmpq | None:
        """A fraction clear of the outer eighths of the gap; None while the balls overlap."""
        a = rational(low) if low.is_Rational else bounds(low, ctx.prec)[1]
        b = rational(high) if high.is_Rational else bounds(high, ctx.prec)[0]
        return _simplest(a + (b - a) / 8, b - (b - a) / 8) if a < b else None

    if (middle := refine(attempt)) is None:
        raise UndecidedError(f"cannot tell {abridged(low)} from {abridged(high)}")
    return sympy_rational(middle)


def _simplest(low: fmpq, high: fmpq) -> fmpq:
    """The fraction of least denominator in a closed interval.

    Its continued fraction is the part that the ends share, and then the least whole number between.
    """
    shared = []
    while low.ceil() > high:
        whole = low.floor()
        shared.append(whole)
        low, high = 1 / (high - whole), 1 / (low - whole)
    value = fmpq(low.ceil())
    for whole in reversed(shared):
        value = whole + 1 / value
    return value


def signs_along(cells: Iterable[Cell], value: Scalar, name: str) -> list[tuple[Cell, int | None]]:
    """The cells, cut at the zeros and poles of a value, each with its sign (None at a pole).

    `name` is its only parameter. Raises `UndecidedError` if the zeros are not found exactly.
    """
    cuts: dict[sp.Expr, int | None] = {}
    for factor, power in sorted(factors(value)[1], key=lambda part: part[1]):  # poles come first
        for place in _zeros(factor, name):
            if power < 0 and value.field.radicals:  # clearing them may have added a false pole
                cuts.setdefault(place, sign_at(value, {name: place}))
            else:
                cuts.setdefault(place, 0 if power > 0 else None)

    def sign_on(cell: Cell) -> int | None:
        """The sign recorded at a cut. Any other cell has one sign, which a sample gives."""
        for place in cuts:
            if cell.is_point and cell.holds(place):
                return cuts[place]
        if (result := sign_at(value, {name: next(cell.samples())})) is None:
            raise UndecidedError(f"cannot decide the sign of {abridged(to_sympy(value))}")
        return result

    return [(part, sign_on(part)) for cell in cells for part in cell.cut_at(cuts)]


def _zeros(factor: Ratio, name: str) -> list[sp.Expr]:
    """The values of the parameter θ at which an irreducible polynomial vanishes.

    It must be a polynomial in one generator y, which is θ, a root of θ, or base^(slope·θ). A root
    of θ is never negative and an exponential is positive, so other roots y give no θ.
    """
    varying = [i for i in used_variables(factor) if factor.field.names[i]]
    if not varying:  # a constant
        return []
    base, monomial, unit = factor.field.generators[varying[0] - 1]
    theta = sp.Symbol(name)
    slope = unit * monomial / theta
    if len(varying) == 1 and (base, monomial) == (theta, 1):
        roots = _roots_in(factor, varying[0])
        return [y ** (1 / unit) for y in roots if unit == 1 or order(y, sp.S.Zero) >= 0]
    if len(varying) == 1 and base.is_positive and slope.is_number:
        roots = [y for y in _roots_in(factor, varying[0]) if order(y, sp.S.Zero) > 0]
        logs = (sp.log(y, evaluate=not y.has(sp.CRootOf)) for y in roots)  # slow, and to no end
        return [log / (slope * sp.log(base)) for log in logs]
    raise UndecidedError(f"cannot find the zeros of {abridged(to_sympy(factor))}")


def _roots_in(factor: Ratio, variable: int) -> list[sp.Expr]:
    """The real roots of an irreducible polynomial in one variable of its ring.

    If its coefficients hold radicals, a multiple of it is rational (its norm). Each root of the
    norm is a root of the polynomial or of the cofactor, and balls usually tell which.
    """
    coefficients = coefficients_in(factor, variable)
    if len(coefficients) == 2 and sign(coefficients[1]):
        return [to_sympy(-coefficients[0] / coefficients[1])]
    if all(isinstance(c, fmpq) for c in coefficients):
        return real_roots(fmpq_poly(coefficients))
    if used_variables(factor) != [0, variable]:  # variable 0 stands for the radicals
        raise UndecidedError(f"cannot find the zeros of {abridged(to_sympy(factor))}")
    cofactor = ratio(factor.field, factor.field.conjugates(factor.numerator))
    norm = fmpq_poly(coefficients_in(factor * cofactor, variable))
    x = sp.Symbol("x")
    in_x = as_expr(polynomial(coefficients), x)
    cofactor_in_x = as_expr(polynomial(coefficients_in(cofactor, variable)), x)

    def is_root(root: sp.Expr) -> bool:
        """For a root of the norm: one of the two factors is 0 there, so rule the other out."""
        if ball_sign(lambda: enclose(cofactor_in_x, {x.name: root}), QUICK_PRECISIONS):
            return True
        if ball_sign(lambda: enclose(in_x, {x.name: root}), QUICK_PRECISIONS):
            return False
        return order(in_x.xreplace({x: root}), sp.S.Zero) == 0

    return [root for part, _ in norm.factor()[1] for root in real_roots(part) if is_root(root)]

"""Polynomials in one variable over the scalars.

`polynomial` gives FLINT's own type for rational coefficients, and otherwise a `Polynomial` with the
same interface, so that the algorithms on them are written once.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, TypeAlias

import sympy as sp
from flint import fmpq_poly

from exact_gibbs.algebra.scalars.conversion import exact, parameters, to_sympy
from exact_gibbs.algebra.scalars.costs import irreducible_factors, spend_on_gcd
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import (
    Ratio,
    Scalar,
    coefficients_in,
    ratio,
    unify,
    used_variables,
)

Poly: TypeAlias = Any
"""A `fmpq_poly` or a `Polynomial`."""

_VARIABLE = sp.Symbol("#")  # no formula can spell it


class Polynomial:
    """Has a coefficient that is not rational. The constant term comes first."""

    def __init__(self, coefficients: list[Scalar]) -> None:
        self._coefficients = coefficients

    def coeffs(self) -> list[Scalar]:
        return list(self._coefficients)

    def degree(self) -> int:
        return len(self._coefficients) - 1

    def __getitem__(self, power: int) -> Scalar:
        return self._coefficients[power] if power <= self.degree() else ZERO

    def __call__(self, x: Scalar) -> Scalar:
        value = ZERO
        for coefficient in reversed(self._coefficients):
            value = value * x + coefficient
        return value

    def derivative(self) -> Poly:
        return polynomial([k * c for k, c in enumerate(self._coefficients)][1:])

    def __add__(self, other: Poly) -> Poly:
        pairs = zip_longest(self._coefficients, other.coeffs(), fillvalue=ZERO)
        return polynomial(a + b for a, b in pairs)

    __radd__ = __add__

    def __neg__(self) -> Poly:
        return Polynomial([-c for c in self._coefficients])

    def __sub__(self, other: Poly) -> Poly:
        return self + -other

    def __rsub__(self, other: Poly) -> Poly:
        return -self + other

    def __mul__(self, other: Poly) -> Poly:
        theirs = other.coeffs()
        product = [ZERO] * (len(theirs) + self.degree())
        for i, a in enumerate(self._coefficients):
            for j, b in enumerate(theirs):
                product[i + j] += a * b
        return polynomial(product)

    __rmul__ = __mul__

    def __pow__(self, exponent: int) -> Poly:
        return self * self ** (exponent - 1) if exponent else polynomial([ONE])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self._coefficients == other._coefficients

    __hash__ = None  # type: ignore[assignment]


def polynomial(coefficients: Iterable[Any]) -> Poly:
    """The polynomial with these coefficients, constant term first."""
    values = list(coefficients)
    if Ratio not in map(type, values):
        return fmpq_poly(values)
    while not values[-1]:
        values.pop()
    return Polynomial(unify(ZERO + value for value in values))


Z = fmpq_poly([0, 1])


def monic(poly: Poly) -> Poly:
    return poly * polynomial([1 / poly[poly.degree()]])


def divide(top: Poly, bottom: Poly) -> tuple[Poly, Poly]:
    """Quotient and remainder."""
    if isinstance(top, fmpq_poly) and isinstance(bottom, fmpq_poly):
        whole, rest = divmod(top, bottom)
        return whole, rest
    rest, (*lower, lead) = top.coeffs(), bottom.coeffs()
    whole = []
    while len(rest) > len(lower):
        whole.append(multiple := rest.pop() / lead)
        for i, coefficient in enumerate(lower, len(rest) - len(lower)):
            rest[i] -= multiple * coefficient
    return polynomial(whole[::-1]), polynomial(rest)


def inverse_modulo(poly: Poly, modulus: Poly) -> Poly:
    """The inverse of a polynomial that is coprime to the modulus."""
    a, b, p, q = modulus, divide(poly, modulus)[1], polynomial([]), polynomial([ONE])
    if isinstance(a, fmpq_poly) and isinstance(b, fmpq_poly):
        return b.xgcd(a)[1]
    while b.degree() > 0:
        whole, rest = divide(a, b)
        a, b, p, q = b, rest, q, p - whole * q
    return divide(q, b)[0]


def power_modulo(exponent: int, modulus: Poly) -> Poly:
    """z**exponent, reduced."""
    result = divide(polynomial([ONE]), modulus)[1]
    for bit in bin(exponent)[2:]:
        result = divide(result * result * (Z if bit == "1" else polynomial([ONE])), modulus)[1]
    return result


def factorise(poly: Poly) -> list[tuple[Poly, int]]:
    """The monic irreducible factors and their multiplicities, lowest degree first.

    With radicals and parameters together, a factor may split further.
    """
    if isinstance(poly, fmpq_poly):
        parts = poly.factor()[1]
    else:
        has_radicals = any(isinstance(c, Ratio) and c.field.radicals for c in poly.coeffs())
        parts = _over_radicals(poly) if has_radicals else _formal_factors(poly(exact(_VARIABLE)))
    return sorted(((monic(p), int(k)) for p, k in parts), key=lambda part: part[0].degree())


def _formal_factors(value: Scalar) -> list[tuple[Poly, int]]:
    """The factors of a numerator that hold the variable."""
    if _VARIABLE.name not in parameters(value):
        return []
    home, parts = value.field, []
    place = home.plain_exprs.index(_VARIABLE)
    spend_on_gcd(value.numerator, value.numerator)
    for simple, power in value.numerator.factor_squarefree()[1]:
        if degree := simple.degrees()[place]:
            # FLINT can take minutes to show what one irreducible specialisation shows at once.
            own = coefficients_in(ratio(home, simple), place)
            point = range(101, 101 + len(home.exprs))
            image = fmpq_poly([c.numerator(*point) if isinstance(c, Ratio) else c for c in own])
            whole = [(p.degree(), k) for p, k in image.factor()[1]] == [(degree, 1)]
            for part, _ in [(simple, 1)] if whole else irreducible_factors(simple)[1]:
                if part.degrees()[place]:
                    parts.append((polynomial(coefficients_in(ratio(home, part), place)), power))
    return parts


def _norm_factors(poly: Poly) -> list[Poly]:
    """The irreducible factors of the least multiple that is free of radicals."""
    inverse = 1 / poly(exact(_VARIABLE))
    return [factor for factor, _ in _formal_factors(ratio(inverse.field, inverse.denominator))]


def _over_radicals(poly: Poly) -> list[tuple[Poly, int]]:
    """Factors over a number field; otherwise square-free, coprime ones that each divide one factor
    of the norm, which sets the roots of unity apart.
    """
    if all(not isinstance(c, Ratio) or used_variables(c) == [0] for c in poly.coeffs()):
        whole = sp.Poly(as_expr(poly, _VARIABLE), _VARIABLE, extension=True)
        return [
            (polynomial(map(exact, reversed(part.all_coeffs()))), power)
            for part, power in whole.factor_list()[1]
        ]
    parts, power = [], 1
    repeated = gcd(poly, poly.derivative())
    simple = divide(poly, repeated)[0]
    while simple.degree() > 0:
        later = gcd(simple, repeated)
        own = divide(simple, later)[0]
        groups = sorted(_norm_factors(own), key=lambda p: p.degree()) if own.degree() > 1 else []
        for group in groups[:-1]:
            parts.append((known := gcd(own, group), power))
            own = divide(own, known)[0]
        parts += [(own, power)] * (own.degree() > 0)
        simple, repeated, power = later, divide(repeated, later)[0], power + 1
    return parts


def gcd(a: Poly, b: Poly) -> Poly:
    """The monic greatest common divisor."""
    if isinstance(a, fmpq_poly) and isinstance(b, fmpq_poly):
        return a.gcd(b)
    values = [c for poly in (a, b) for c in poly.coeffs() if isinstance(c, Ratio)]
    if min(a.degree(), b.degree()) > 0 and not any(c.field.radicals for c in values):
        first, second = unify(Polynomial(poly.coeffs())(exact(_VARIABLE)) for poly in (a, b))
        spend_on_gcd(first.numerator, second.numerator)
        common = Ratio(home := first.field, first.numerator.gcd(second.numerator), home.one)
        return monic(polynomial(coefficients_in(common, home.plain_exprs.index(_VARIABLE))))
    while b.degree() >= 0:
        a, b = b, divide(a, b)[1]
    return monic(a)


def as_expr(poly: Poly, variable: sp.Expr) -> sp.Expr:
    return sp.Add(*(to_sympy(c) * variable**k for k, c in enumerate(poly.coeffs())))


def as_tuple(poly: Poly) -> sp.Tuple:
    """The coefficients as a SymPy object, constant term first."""
    return sp.Tuple(*map(to_sympy, poly.coeffs()))

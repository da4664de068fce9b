"""Fractions of a `RootField`, and sums of them that are not brought over one denominator.

With k square roots, freeing one denominator of them takes up to 2^k terms, and so does the common
denominator of a sum. Yet an informed proposal has a short denominator for each state, and its flows
cancel in pairs. So denominators keep their roots, and a sum keeps its fractions apart.

Every test is still exact. A reduced polynomial is 0 only if it has no terms. A sum is not 0 if a
ball around it excludes 0, and otherwise it is multiplied out.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

import sympy as sp
from flint import arb, ctx, fmpq_mpoly, fmpq_mpoly_ctx

from exact_gibbs.algebra.scalars.costs import (
    ROOTS_ADVICE,
    check_terms_with_roots,
    spend_on_gcd,
    work_on_terms,
)
from exact_gibbs.algebra.scalars.fields import Field, Generator, RootField, images_in
from exact_gibbs.budget import require

# Bits of the balls that show a sum not to be 0. The second is for weights such as 1e-300.
_QUICK_BITS, _FINE_BITS = 128, 4096
_GCD_FACTOR = 300  # for a gcd in many variables, and since each row of a kernel has such a sum
_REMEMBERED = 2**13  # polynomials; Barker's rule on 100 values has 5,000 denominators


class Fraction(NamedTuple):
    """top / bottom, both reduced. `lowest_terms` makes one."""

    top: fmpq_mpoly
    bottom: fmpq_mpoly


class _Hashed:
    """A polynomial of a field that can be looked up, which FLINT's own cannot."""

    def __init__(self, field: Field, poly: fmpq_mpoly) -> None:
        self.field, self.poly, self.text = field, poly, poly.str()

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: Any) -> bool:
        return bool(self.field is other.field and self.text == other.text)


@lru_cache(maxsize=_REMEMBERED)
def _standard_form(hashed: _Hashed) -> tuple[fmpq_mpoly, fmpq_mpoly]:
    """A unit, which is a rational times a product of roots, and the polynomial times that unit.

    The result is monic, and its largest term is free of roots. So √2 + √3 and 2 + √6, whose
    quotient is a unit, have the same form. No result depends on that, only the speed.
    """
    field, poly = hashed.field, hashed.poly
    assert isinstance(field, RootField)
    unit = field.inverse_of_largest_term(poly)
    scaled = field.reduce(poly * unit)
    lead = scaled.leading_coefficient()
    return unit / lead, scaled / lead


@lru_cache(maxsize=_REMEMBERED)
def _moved(hashed: _Hashed, wider: Field) -> fmpq_mpoly:
    return wider.reduce(hashed.poly.compose(*images_in(hashed.field, wider), ctx=wider.ring))


def moved(poly: fmpq_mpoly, field: Field, wider: Field) -> fmpq_mpoly:
    """A polynomial in a wider field. It is remembered, as a whole row may share a denominator."""
    return _moved(_Hashed(field, poly), wider)


def _unit_quotient(field: RootField, top: fmpq_mpoly, bottom: fmpq_mpoly) -> fmpq_mpoly | None:
    """top / bottom if that is seen to be a unit, for a denominator in standard form."""
    if len(top) != len(bottom) or bottom.is_one():
        return None
    if top == bottom * (lead := top.leading_coefficient()):  # a rational is never overlooked
        return field.one * lead
    unit, standard = _standard_form(_Hashed(field, top))
    return field.inverse_of_term(unit) if standard == bottom else None


def lowest_terms(field: RootField, top: fmpq_mpoly, bottom: fmpq_mpoly) -> Fraction:
    """top / bottom with the denominator in standard form, and 1 if the value is rational.

    Factors cancel only where they show without the relations between the roots. So one value may
    have several forms.
    """
    top, bottom = field.reduce(top), field.reduce(bottom)
    if bottom.is_zero():
        raise ZeroDivisionError("a denominator with roots is 0")
    if top.is_zero() or bottom.is_one():
        return Fraction(top, field.one)
    if not field.has_only_roots:
        spend_on_gcd(top, bottom, field.names)
        common = top.gcd(bottom)
        top, bottom = top / common, bottom / common
    unit, bottom = _standard_form(_Hashed(field, bottom))
    top = field.reduce(top * unit)
    if (whole := _unit_quotient(field, top, bottom)) is not None:
        return Fraction(whole, field.one)
    return Fraction(top, bottom)


@lru_cache(maxsize=2**8)
def _inverse(hashed: _Hashed) -> Fraction:
    """1 / polynomial, with a denominator that is free of roots."""
    field = hashed.field
    assert isinstance(field, RootField)
    multiplier = field.conjugates(hashed.poly)
    return lowest_terms(field, multiplier, field.product(hashed.poly, multiplier))


def rationalised(field: RootField, top: fmpq_mpoly, bottom: fmpq_mpoly) -> Fraction:
    """The equal fraction whose denominator is free of roots."""
    multiplier, norm = _inverse(_Hashed(field, bottom))
    return lowest_terms(field, field.product(top, multiplier), norm)


def product_of(field: RootField, first: Fraction, second: Fraction) -> Fraction:
    """The product. A numerator cancels the other denominator if their quotient is a unit."""
    (a, b), (c, d) = first, second
    if (unit := _unit_quotient(field, a, d)) is not None:
        a, d = unit, field.one
    if (unit := _unit_quotient(field, c, b)) is not None:
        c, b = unit, field.one
    if b.is_one() or d.is_one():
        top = field.product(a, c)
        if field.has_only_roots and min(len(a), len(c)) == 1 and max(len(a), len(c)) != len(b * d):
            return Fraction(top, b * d)  # most products: a unit, which can cancel nothing here
        return lowest_terms(field, top, b * d)
    if field.prefers_no_denominators:
        (a, b), (c, d) = rationalised(field, a, b), rationalised(field, c, d)
    return lowest_terms(field, field.product(a, c), field.product(b, d))


def _require_common_denominator(field: RootField, fractions: list[Fraction]) -> None:
    """Refuse at once a sum whose common denominator would be too long.

    Only denominators in the roots alone are counted. Others may share a factor that cancels.
    """
    others = slice(1 + len(field.free_generators))
    numbers = {b.str(): len(b) for _, b in fractions if not any(b.degrees()[others])}
    if sum(length > 1 for length in numbers.values()) < 2:
        return
    terms = min(prod(numbers.values()), field.degree) * sorted(numbers.values())[-2]
    check_terms_with_roots(terms)
    # The coefficients, too, grow with each fraction. With parameters each step also takes a gcd.
    work = len(fractions) ** 2 * work_on_terms(terms, field.names) // 4
    work *= 1 if field.has_only_roots else _GCD_FACTOR
    require(work, f"adding {len(fractions):,} fractions with many roots", ROOTS_ADVICE)


def multiplied_out(field: RootField, fractions: list[Fraction]) -> Fraction:
    """The sum over one denominator."""
    if field.prefers_no_denominators and sum(not b.is_one() for _, b in fractions) > 1:
        return Fraction(sum(rationalised(field, *part).top for part in fractions), field.one)
    _require_common_denominator(field, fractions)
    total = fractions[0]
    for top, bottom in fractions[1:]:
        left, right = total.bottom, bottom
        if not field.has_only_roots:
            spend_on_gcd(left, right, field.names)
            common = left.gcd(right)
            left, right = left / common, right / common
        top = field.product(total.top, right) + field.product(top, left)
        total = lowest_terms(field, top, field.product(total.bottom, right))
    return total


@lru_cache(maxsize=_REMEMBERED)
def _quick_ball(hashed: _Hashed) -> arb:
    """A ball around a denominator. It is always asked for at `_QUICK_BITS`."""
    assert isinstance(hashed.field, RootField)
    return hashed.field.ball(hashed.poly)


@lru_cache(maxsize=_REMEMBERED)
def _reciprocal_expr(hashed: _Hashed) -> sp.Expr:
    """1 / polynomial in SymPy, with whole coefficients below the line."""
    content, rest = hashed.field.as_expr(hashed.poly).primitive()
    return 1 / rest / content


_Parts: TypeAlias = dict[str, tuple[Fraction, arb]]
"""Fractions that are not 0, each with a ball around it, by the text of the denominator."""


class FractionSum(Field):
    """The field Q(g), where 1/g is a sum of fractions of the field `home`. The sum is not 0.

    The only `Ratio` of this field is 1/g. Arithmetic opens it and works on the fractions. All other
    code sees one opaque number, and can enclose or print it without multiplying it out. It is 1/g
    and not g, so that nothing takes it for a polynomial of `home`.
    """

    home: RootField
    ring = fmpq_mpoly_ctx.get(("g", 2), "lex")
    one = ring.constant(1)
    alpha, modulus = sp.S.One, None
    names = (frozenset(), frozenset())
    symbols = frozenset()
    is_wide = True
    independent = True  # as far as anything depends on it: a value that is not 0 in form is not 0

    def __init__(self, home: RootField, parts: _Parts) -> None:
        self.home, self.parts, self.radicals, self.declaring = home, parts, home.radicals, {}

    @property
    def fractions(self) -> list[Fraction]:
        return [fraction for fraction, _ in self.parts.values()]

    @cached_property
    def generators(self) -> tuple[Generator, ...]:  # type: ignore[override]
        return (Generator(_Reciprocal(self), sp.S.One, sp.S.One),)

    def as_expr(self, poly: fmpq_mpoly) -> sp.Expr:
        home = self.home
        terms = (home.as_expr(a) * _reciprocal_expr(_Hashed(home, b)) for a, b in self.fractions)
        return super().as_expr(poly).xreplace({self.exprs[1]: 1 / sp.Add(*terms)})

    def ball(self) -> arb:
        """A ball around the sum, at the working precision."""
        if ctx.prec <= _QUICK_BITS:
            return sum((ball for _, ball in self.parts.values()), arb(0))
        return sum((self.home.ball(a) / self.home.ball(b) for a, b in self.fractions), arb(0))

    @cached_property
    def as_fraction(self) -> Fraction:
        return multiplied_out(self.home, self.fractions)


class _Reciprocal(sp.AtomicExpr):  # type: ignore[misc]
    """The generator of a `FractionSum`, for `enclose`. SymPy would take long to write it out."""

    is_number = is_commutative = True

    def __new__(cls, total: FractionSum) -> Any:
        self = super().__new__(cls)
        self.total = total
        return self

    def _hashable_content(self) -> tuple[int]:
        return (id(self.total),)

    def enclosure(self) -> arb:
        return 1 / self.total.ball()


def sum_of(
    field: RootField, fractions: Iterable[Fraction], start: FractionSum | None = None
) -> Fraction | FractionSum:
    """The sum of some fractions and of `start`, as a single fraction if it is 0.

    Balls cannot show that a formula in parameters is not 0, so such a sum is multiplied out.
    """
    if not field.has_only_roots:
        return multiplied_out(field, list(fractions))
    parts: _Parts = dict(start.parts) if start else {}
    changed: dict[_Hashed, Fraction] = {}
    for fraction in fractions:
        # The sum over one denominator may cancel it, and then joins the part that has none.
        while (bottom := _Hashed(field, fraction.bottom)) in changed or bottom.text in parts:
            earlier = changed.pop(bottom, None) or parts.pop(bottom.text)[0]
            fraction = lowest_terms(field, earlier.top + fraction.top, fraction.bottom)
        if fraction.top:
            changed[bottom] = fraction
    if not parts and len(changed) < 2:
        return next(iter(changed.values()), Fraction(field.one * 0, field.one))
    with ctx.workprec(_QUICK_BITS):
        for bottom, fraction in changed.items():
            parts[bottom.text] = fraction, field.ball(fraction.top) / _quick_ball(bottom)
    total = FractionSum(field, parts)
    if len(parts) == 1:
        return total.fractions[0]
    # With more fractions than the field has dimensions, the sum is shorter multiplied out.
    for bits in (_QUICK_BITS, _FINE_BITS) if len(parts) <= field.degree else ():
        with ctx.workprec(bits):
            if not total.ball().contains(0):
                return total
    return total.as_fraction


def require_products(field: RootField, first: list[Fraction], second: list[Fraction]) -> None:
    """Refuse at once to multiply two sums, if the products of their fractions are too much work.

    A sum of n fractions comes from a chain of n states or so, and one step of that takes n² such
    products. Whoever takes the step sees only an opaque number, so all of them are counted here.
    """
    lengths = [sum(len(top) + len(bottom) - 1 for top, bottom in side) for side in (first, second)]
    if min(lengths) > 1:  # else one is a unit, and the product is no longer than the other
        if field.prefers_no_denominators:
            lengths = [len(first) * field.degree, len(second) * field.degree]
        work = max(len(first), len(second)) ** 2 * work_on_terms(prod(lengths), field.names)
        require(work, "multiplying sums of fractions with many roots", ROOTS_ADVICE)

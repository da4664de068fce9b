"""Coefficient fields Q(α)(g_1, …, g_k), on FLINT polynomials.

α is one primitive element for all radicals. Each g_i is a parameter, an exponential, or an opaque
term such as sin(t). Exponentials of the same monomial are powers of one generator, so that
exp(1/3) and exp(1/5), or exp(β) and exp(−2β), keep their relation. A polynomial that is formally
zero is zero. The converse needs independent generators, so a non-zero never refutes anything until
an enclosure at a point confirms it.
"""

from functools import cache, cached_property
from typing import Any, NamedTuple

import sympy as sp
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from exact_gibbs import limits
from exact_gibbs.algebra.scalars.costs import spend_on_product
from exact_gibbs.algebra.scalars.parser_limits import check_radicals
from exact_gibbs.text.digits import in_full

_FINEST_UNIT = 1000  # exponents with three decimal places still share a generator
_LOW_DEGREE = 64  # with a finer unit, as from floats, only exponents that are small multiples do


class Generator(NamedTuple):
    """base ** (unit * monomial), in plain symbols."""

    base: sp.Expr
    monomial: sp.Expr
    unit: sp.Rational


class Field:
    """Made by `field_of`, so that equal fields are one object.

    Variable 0 of `ring` is α = Σ weights·radicals, and `modulus` is its minimal polynomial; None if
    there are no radicals. `radical_polys` has each radical as a polynomial in α. The other
    variables are the `generators`. A parameter is a plain symbol here, and `declaring` maps it to
    the user's own, where that declares something such as being positive.
    """

    def __init__(
        self,
        generators: frozenset[Generator],
        radicals: frozenset[sp.Expr],
        symbols: frozenset[sp.Symbol],
    ) -> None:
        self.generators = tuple(sorted(generators, key=sp.default_sort_key))
        self.radicals = tuple(sorted(radicals, key=sp.default_sort_key))
        self.symbols = symbols
        self.declaring = {sp.Symbol(symbol.name): symbol for symbol in symbols}
        self.ring = fmpq_mpoly_ctx.get(("g", len(generators) + 1), "lex")
        self.one = self.ring.constant(1)
        self.alpha, self.modulus = sp.S.One, None
        self.radical_polys: dict[sp.Expr, fmpq_mpoly] = {}
        if radicals:
            check_radicals(radicals)
            minimal, self.weights, images = sp.primitive_element(self.radicals, ex=True, polys=True)
            self.alpha = sp.Add(*(w * radical for w, radical in zip(self.weights, self.radicals)))
            self.modulus = self._in_alpha(minimal.monic().all_coeffs())
            self.radical_polys = dict(zip(self.radicals, map(self._in_alpha, images)))

    def __reduce__(self) -> tuple[Any, ...]:
        return field_of, (frozenset(self.generators), frozenset(self.radicals), self.symbols)

    def _in_alpha(self, coefficients: list[Any]) -> fmpq_mpoly:
        """The polynomial in α with these coefficients of SymPy's, highest power first."""
        alpha = self.ring.gen(0)
        return sum(fmpq(in_full(c)) * alpha**k for k, c in enumerate(reversed(coefficients)))

    @cached_property
    def plain_exprs(self) -> tuple[sp.Expr, ...]:
        """What each variable of the ring stands for, in plain symbols."""
        powers = (base ** (unit * monomial) for base, monomial, unit in self.generators)
        return (self.alpha, *powers)

    @cached_property
    def exprs(self) -> tuple[sp.Expr, ...]:
        """The same in the user's own symbols."""
        return tuple(expr.xreplace(self.declaring) for expr in self.plain_exprs)

    @cached_property
    def names(self) -> tuple[frozenset[str], ...]:
        """The parameters in each variable of the ring."""
        return tuple(frozenset(s.name for s in expr.free_symbols) for expr in self.plain_exprs)

    @cached_property
    def independent(self) -> bool:
        """Whether the generators are known to be algebraically independent.

        They are if each is a parameter or the exponential of a different monomial. That allows one
        constant exp(q), which is transcendental for rational q ≠ 0 (Lindemann).
        """
        kinds = {(g.base, g.monomial) for g in self.generators}
        return len(kinds) == len(self.generators) and all(
            (base.is_Symbol and monomial == 1)
            or (base is sp.E and all(b.is_Symbol or b == 1 for b in monomial.as_powers_dict()))
            for base, monomial in kinds
        )

    def reduce(self, poly: fmpq_mpoly) -> fmpq_mpoly:
        """The equal polynomial of least degree in α."""
        return poly if self.modulus is None else poly % self.modulus

    def conjugates(self, poly: fmpq_mpoly) -> fmpq_mpoly:
        """A multiplier that makes `poly` free of α.

        Multiplication by `poly` is a linear map on the powers of α. The Faddeev–LeVerrier recursion
        gives its adjugate, whose product with `poly` is the determinant, which is free of α. It
        needs traces. If α has the minimal polynomial p of degree n, then the trace of f is the
        coefficient of α^(n−1) in f·p′ modulo p (Euler).
        """
        assert self.modulus is not None
        degree, slope = self.modulus.degrees()[0], self.modulus.derivative(0)
        multiplier = self.one
        for k in range(1, degree):
            spend_on_product(poly, multiplier, self.names)
            product = self.reduce(poly * multiplier)
            if not product.degrees()[0]:  # free of α already, as when `poly` lies in a subfield
                break
            trace = self.reduce(product * slope) // self.ring.gen(0) ** (degree - 1)
            multiplier = product - trace / k
        return multiplier


@cache
def field_of(
    generators: frozenset[Generator], radicals: frozenset[sp.Expr], symbols: frozenset[sp.Symbol]
) -> Field:
    """The field with these generators. `symbols` are the user's own that carry assumptions."""
    return Field(generators, radicals, symbols)


@cache
def join(fields: frozenset[Field]) -> Field:
    """A field that holds all of these.

    Generators of one base and monomial are merged, the smallest unit first. Of several symbols with
    one name, a fixed order picks one, so that the result does not depend on hashing.
    """
    units: dict[tuple[sp.Expr, sp.Expr], list[sp.Rational]] = {}
    for base, monomial, unit in sorted(
        {g for f in fields for g in f.generators}, key=lambda g: g.unit
    ):
        _merge_unit(units.setdefault((base, monomial), []), unit)
    symbols = sorted({s for f in fields for s in f.symbols}, key=sp.srepr)
    return field_of(
        frozenset(Generator(*kind, unit) for kind in units for unit in units[kind]),
        frozenset(radical for f in fields for radical in f.radicals),
        frozenset({symbol.name: symbol for symbol in symbols}.values()),
    )


def _merge_unit(units: list[sp.Rational], new: sp.Rational) -> None:
    """Make `new` a multiple of one of the units, none of which is larger than it.

    A unit gives way to its gcd with `new`, unless that would need polynomials of very high degree.
    Then `new` gets a generator of its own, and the relation between the two is lost.
    """
    for i, unit in enumerate(units):
        common = sp.gcd(unit, new)
        is_coarse = common.q <= _FINEST_UNIT or common == unit
        if new / common <= (limits.DEGREE if is_coarse else _LOW_DEGREE):
            units[i] = common
            return
    units.append(new)


@cache
def images_in(source: Field, wider: Field) -> tuple[fmpq_mpoly, ...]:
    """Each variable of one field's ring, as a polynomial of a wider field.

    α is the same weighted sum of radicals there. A generator is a power of one whose unit divides
    its own, as `join` ensures; the lowest such power is taken.
    """
    alpha = wider.one
    if source.radicals:
        parts = zip(source.weights, source.radicals)
        alpha = sum(int(weight) * wider.radical_polys[radical] for weight, radical in parts)
    images = [alpha]
    for base, monomial, unit in source.generators:
        power, i = min(
            (unit / g.unit, i)
            for i, g in enumerate(wider.generators, 1)
            if g.base == base and g.monomial == monomial and (unit / g.unit).is_Integer
        )
        images.append(wider.ring.gen(i) ** int(power))
    return tuple(images)

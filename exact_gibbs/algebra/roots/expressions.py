"""Roots of polynomials as SymPy objects: radicals up to degree 2, and named roots beyond.

The roots of a polynomial are numbered by decreasing modulus, since the largest sets the rate of a
chain. A polynomial appears inside a SymPy object as the tuple of its coefficients, constant first.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cmp_to_key, lru_cache, reduce
from itertools import filterfalse
from math import ceil
from typing import Any

import sympy as sp
from flint import acb, arb, ctx, fmpq, fmpq_poly

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.real import is_short, reals, shortened
from exact_gibbs.algebra.roots.compare_moduli import Located, compare_moduli
from exact_gibbs.algebra.roots.complex_roots import isolate
from exact_gibbs.algebra.scalars.balls import sign
from exact_gibbs.algebra.scalars.conversion import exact, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.polynomials import (
    Poly,
    as_tuple,
    divide,
    factorise,
    from_coefficients,
    is_symbolic,
    polynomial,
    power_modulo,
)
from exact_gibbs.algebra.scalars.rational_functions import Scalar, factors
from exact_gibbs.algebra.scalars.real_roots import real_roots, to_mpf

_FIRST_BITS = 300  # 90 digits. Roots are isolated at multiples of it, so that the work is reused.
_CROOTOF_DEGREE = 8  # past this, SymPy's own root objects are too slow to evaluate
# SymPy tests a radicand for primality whenever it is multiplied, which takes seconds past this.
_RADICAND_BITS = 2048
z = sp.Symbol("z")


class Root(sp.Expr):  # type: ignore[misc]
    """`Root(coefficients, k)`: root number k, by decreasing modulus, of a polynomial.

    The coefficients (constant term first) may hold parameters. Once they are numbers, the root
    becomes a rational, a radical or a `CRootOf` where it can, and always evaluates with `evalf`.

    >>> a = sp.Symbol("a")
    >>> Root((-a, 0, 0, 1), 0).subs(a, 8)
    2
    """

    is_commutative = is_finite = True

    def __new__(cls, coefficients: Iterable[Any], index: int) -> sp.Expr:
        poly = sp.Tuple(*coefficients)
        return _named_root(poly, index) if poly.free_symbols else _all_roots(poly)[int(index)]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _named_root, self.args

    @property
    def is_number(self) -> bool:
        """SymPy's default would say no, because an argument is a tuple."""
        return not self.free_symbols

    def polynomial(self, variable: sp.Symbol = z) -> sp.Expr:
        """The polynomial whose root this is."""
        return from_coefficients(self.args[0], variable)

    def enclosure(self) -> acb:
        """A ball around the root, at the working precision."""
        return _by_modulus(self.args[0])[self.args[1]].ball()

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if self.free_symbols:
            return None
        with ctx.workprec(prec + 20):  # spare bits, so that all `prec` of the midpoint are right
            return _float(self.enclosure(), prec)

    def _eval_is_extended_real(self) -> bool | None:
        return True if self.is_number and self.enclosure().imag.is_zero() else None

    def _sympystr(self, printer: Any) -> str:
        return f"Root({printer.doprint(self.polynomial(_unused(self)))}, {self.args[1]})"

    def _latex(self, printer: Any) -> str:
        inside = printer.doprint(self.polynomial(_unused(self)))
        return rf"\operatorname{{root}}_{{{self.args[1]}}}\left({inside}\right)"


def _named_root(coefficients: sp.Tuple, index: int) -> sp.Expr:
    """A `Root` as it stands, with no attempt to factor its polynomial."""
    return sp.Expr.__new__(Root, coefficients, sp.Integer(index))


class SumOverRoots(sp.Function):  # type: ignore[misc]
    """`SumOverRoots(p, q, k)` is Σ q(λ)/p′(λ)·λ^k over the roots λ of a monic p.

    That is the coefficient of z^(deg p − 1) in q·z^k modulo p, so it is exact for whole k, and
    stays right where roots collide.
    """

    is_commutative = True

    @classmethod
    def eval(cls, p: sp.Tuple, q: sp.Tuple, k: sp.Expr) -> sp.Expr | None:
        if not (k.is_Integer and k >= 0):
            return None
        modulus, weight = polynomial(map(exact, p)), polynomial(map(exact, q))
        reduced = divide(weight * power_modulo(int(k), modulus), modulus)[1]
        return to_sympy(reduced[modulus.degree() - 1])

    def _eval_evalf(self, prec: int) -> None:
        """No decimal value. SymPy's default would look for a function of this name in mpmath."""
        return None

    def _parts(self) -> tuple[sp.Symbol, sp.Expr, sp.Expr]:
        """A variable, p, and the term of the sum."""
        x, p, q = self.polynomials()
        return x, p, sp.Mul(q / p.diff(x), x ** self.args[2], evaluate=False)

    def polynomials(self) -> tuple[sp.Symbol, sp.Expr, sp.Expr]:
        """A variable, and p and q in it."""
        x = _unused(self)
        return x, from_coefficients(self.args[0], x), from_coefficients(self.args[1], x)

    def _sympystr(self, printer: Any) -> str:
        x, p, term = map(printer.doprint, self._parts())
        return f"RootSum({p}, Lambda({x}, {term}))"

    def _latex(self, printer: Any, exp: Any = None) -> str:
        _, p, term = map(printer.doprint, self._parts())
        return rf"\left(\sum_{{{p} = 0}} {term}\right)" + (f"^{{{exp}}}" if exp else "")


def _unused(expr: sp.Expr) -> sp.Symbol:
    """A variable to print a polynomial in, which is no parameter of the expression."""
    name = "z"
    while name in map(str, expr.free_symbols):
        name += "_"
    return sp.Symbol(name)


def _float(ball: acb, bits: int) -> sp.Expr:
    """The midpoint as a SymPy number, without a part that may be 0."""
    real, imaginary = (
        sp.S.Zero if part.contains(0) else sp.Float(to_mpf(part), precision=bits)
        for part in (ball.real, ball.imag)
    )
    return real + sp.I * imaginary


@lru_cache(maxsize=256)
def _isolated(coefficients: sp.Tuple, bits: int) -> list[acb]:
    """Balls around the roots, in the same order at every precision."""
    near = _isolated(coefficients, _FIRST_BITS) if bits > _FIRST_BITS else None
    with ctx.workprec(bits):
        return isolate(_from_tuple(coefficients), near)


@lru_cache(maxsize=256)
def _from_tuple(coefficients: sp.Tuple) -> Poly:
    """The polynomial with these coefficients. The cache makes it one object for all its roots."""
    return polynomial(map(exact, coefficients))


def _located(coefficients: sp.Tuple, place: int) -> Located:
    """The root at this place of `_isolated`."""

    def ball() -> acb:
        """From the next multiple of `_FIRST_BITS` at or above the working precision."""
        return _isolated(coefficients, ceil(ctx.prec / _FIRST_BITS) * _FIRST_BITS)[place]

    return Located(_from_tuple(coefficients), ball)


def _ordered(roots: Sequence[Located]) -> list[int]:
    """The places of roots by decreasing modulus; equal moduli by real, then imaginary part.

    The largest are settled exactly. Lesser roots of high degree often share a circle, and count as
    equal if they agree to 90 digits, which only numbers them.
    """

    def before(i: int, j: int) -> int:
        """Negative if root i comes first. Conjugates have equal moduli, which needs no proof."""
        a, b = balls[i], balls[j]
        if not sizes[i].overlaps(sizes[j]):
            return -1 if sizes[i] > sizes[j] else 1
        if roots[i].poly is roots[j].poly and a.conjugate(exact=True).overlaps(b):
            return -1 if a.imag > 0 else 1
        is_largest = sizes[i].overlaps(top) or sizes[j].overlaps(top)
        is_cheap = roots[i].poly.degree() + roots[j].poly.degree() <= _CROOTOF_DEGREE
        if (is_largest or is_cheap) and (order := compare_moduli(roots[j], roots[i])):
            return order
        return -1 if a.real.mid() > b.real.mid() else 1

    with ctx.workprec(_FIRST_BITS):
        balls = [root.ball() for root in roots]
        sizes = list(map(abs, balls))
        top = reduce(arb.max, sizes, arb(0))
        return sorted(range(len(roots)), key=cmp_to_key(before))


@lru_cache(maxsize=256)
def _by_modulus(coefficients: sp.Tuple) -> list[Located]:
    """The roots of a monic square-free polynomial, largest first."""
    roots = [_located(coefficients, place) for place in range(len(coefficients) - 1)]
    return [roots[place] for place in _ordered(roots)]


def root_balls(coefficients: sp.Tuple) -> list[acb]:
    """The roots of a square-free polynomial by decreasing modulus, at the working precision."""
    return [root.ball() for root in _by_modulus(coefficients)]


def compare_radii(p: Poly, q: Poly, power: Scalar = ONE) -> int:
    """The sign of ρ(p) − ρ(q)^power, where ρ is the largest modulus of a root.

    The polynomials are monic and square-free, and have no parameters.
    """
    if p == q and power == 1:
        return 0
    return compare_moduli(_by_modulus(as_tuple(p))[0], _by_modulus(as_tuple(q))[0], power)


@lru_cache(maxsize=256)
def _all_roots(coefficients: sp.Tuple) -> list[sp.Expr]:
    """All roots with multiplicity, by decreasing modulus."""
    roots = roots_by_modulus(factorise(_from_tuple(coefficients)))
    return [root for root, power in roots for _ in range(power)]


def roots_by_modulus(
    parts: Iterable[tuple[Poly, int]], write: Callable[[Poly], list[sp.Expr]] | None = None
) -> list[tuple[sp.Expr, int]]:
    """The roots of irreducible factors without parameters, largest first, with multiplicities.

    `write` gives those of one factor, and is `roots_of` by default.
    """
    roots = [
        (located, (root, power))
        for part, power in parts
        for located, root in zip(_by_modulus(as_tuple(part)), (write or roots_of)(part))
    ]
    return [roots[place][1] for place in _ordered([located for located, _ in roots])]


def _square_part(value: Scalar) -> tuple[Scalar, Scalar]:
    """a and b with value = a²·b, where no polynomial divides b twice."""
    constant, parts = factors(value)
    outside, inside = ONE, constant
    for factor, power in parts:
        outside, inside = outside * factor ** (power // 2), inside * factor ** (power % 2)
    return outside, inside


def _sqrt(value: Scalar) -> sp.Expr:
    """The square root, with the rational factor that all terms share under a root of its own."""
    content, rest = to_sympy(value).primitive()
    return sp.sqrt(content) * sp.sqrt(rest)


def square_root(value: Scalar, domain: Domain) -> sp.Expr:
    """A square root of either sign, with square factors taken out."""
    outside, inside = _square_part(value)
    if 1 not in domain.signs(inside):
        return to_sympy(outside) * sp.I * _sqrt(-inside)
    return to_sympy(outside) * _sqrt(inside)


def _has_radicals(poly: Poly) -> bool:
    """Whether it is a quadratic whose roots are written with a square root."""
    if poly.degree() != 2:
        return False
    square = poly[1] ** 2 / 4 - poly[0]
    return not isinstance(square, fmpq) or square.height_bits() <= _RADICAND_BITS


def roots_of(poly: Poly, domain: Domain | None = None) -> list[sp.Expr]:
    """The roots of a monic irreducible polynomial; by decreasing modulus if they are numbers.

    Up to degree 2 they are radicals, unless very long. Otherwise they are `Root`s, except that the
    real roots of a rational polynomial of low degree become `CRootOf`s, matched by their order.
    """
    if poly.degree() == 1:
        return [to_sympy(-poly[0])]
    if _has_radicals(poly):
        middle, square = -poly[1] / 2, poly[1] ** 2 / 4 - poly[0]
        spread = square_root(square, domain or Domain())
        pair = [to_sympy(middle) + spread, to_sympy(middle) - spread]
        if is_symbolic(poly):
            return pair
        if sign(square) > 0:  # the larger root is on the far side of the middle from 0
            return pair if (sp.N(spread) > 0) == (sign(middle) >= 0) else pair[::-1]
        return pair if sp.N(spread / sp.I) > 0 else pair[::-1]
    coefficients = as_tuple(poly)
    roots = [_named_root(coefficients, k) for k in range(poly.degree())]
    if isinstance(poly, fmpq_poly) and 2 < poly.degree() <= _CROOTOF_DEGREE:
        balls = root_balls(coefficients)
        real = [k for k, ball in enumerate(balls) if ball.imag.is_zero()]
        for k, root in zip(sorted(real, key=lambda k: balls[k].real.mid()), real_roots(poly)):
            roots[k] = root
    return roots


def short_roots_of(poly: Poly) -> list[sp.Expr]:
    """`roots_of` for numbers, with a `Real`, or one plus I times another, for each long root."""
    coefficients = as_tuple(poly)
    if poly.degree() == 1:
        return [shortened(-coefficients[0])]
    if is_short(coefficients) and all(map(is_short, roots := roots_of(poly))):
        return roots

    def parts() -> list[arb]:
        return [part for ball in root_balls(coefficients) for part in (ball.real, ball.imag)]

    numbers = reals("an eigenvalue", parts)
    return [sp.Add(x, sp.Mul(sp.I, y)) for x, y in zip(numbers[::2], numbers[1::2])]


def _absolute(value: Scalar, domain: Domain) -> sp.Expr:
    """|value|, without the bars where the domain settles the sign."""
    signs = domain.signs(value)
    if signs >= {-1, 1}:
        expr = to_sympy(value)  # SymPy takes a plain symbol for complex, and writes exp(re(β))
        return sp.Abs(expr, evaluate=bool(expr.is_rational_function()))
    return to_sympy(-value if -1 in signs else value)


def radius(poly: Poly, domain: Domain) -> sp.Expr:
    """The largest modulus of a root of a monic irreducible polynomial.

    For z² + b·z + c with d = b²/4 − c, it is √c where d ≤ 0, and |b|/2 + √d where d ≥ 0. If d takes
    both signs, the larger of √|c| and |b|/2 + √max(d, 0) is right on both sides.
    """
    if poly.degree() == 1:
        return _absolute(poly[0], domain)
    if _has_radicals(poly):
        square = poly[1] ** 2 / 4 - poly[0]
        if 1 not in domain.signs(square):
            return sp.sqrt(to_sympy(poly[0]))
        if -1 not in domain.signs(square):
            outside, inside = _square_part(square)
            if -1 in domain.signs(inside):  # possible where `outside` is 0: the root must stay real
                outside, inside = ONE, square
            spread = _absolute(outside, domain) * _sqrt(inside)
            return _absolute(poly[1] / 2, domain) + spread
        real = _absolute(poly[1] / 2, domain) + sp.sqrt(sp.Max(to_sympy(square), 0, evaluate=False))
        return sp.Max(sp.sqrt(_absolute(poly[0], domain)), real, evaluate=False)  # no complex terms
    # Root 0 has the largest modulus. The bars are dropped if it is a real number.
    first = roots_of(poly, domain)[0]
    if first.free_symbols or not (ball := root_balls(as_tuple(poly))[0]).imag.is_zero():
        return sp.Abs(first, evaluate=False)
    return first if ball.real > 0 else -first


def largest_modulus(polys: Sequence[Poly], domain: Domain) -> sp.Expr:
    """The largest modulus among the roots of monic irreducible polynomials; 0 if there are none.

    Those without parameters are compared exactly. A rival is then dropped only for one that is
    still kept, so of two that are equal one stays.
    """
    numeric = list(filterfalse(is_symbolic, polys))
    rivals = list(filter(is_symbolic, polys))
    if numeric:
        rivals.append(max(numeric, key=cmp_to_key(compare_radii)))
    for poly in list(rivals):
        others = [other for other in rivals if other is not poly]
        if any(_dominates(other, poly, domain) for other in others):
            rivals = others
    radii = list(dict.fromkeys(radius(poly, domain) for poly in rivals)) or [sp.S.Zero]
    return radii[0] if len(radii) == 1 else sp.Max(*radii, evaluate=False)


def _dominates(linear: Poly, poly: Poly, domain: Domain) -> bool:
    """Whether the root of `linear` is shown to be at least as large as all roots of `poly`.

    Both roots of z² + b·z + c lie in the closed disc of radius r if and only if |c| ≤ r²,
    |b|·r ≤ r² + c and |b| ≤ 2r (Jury's conditions). They are squared here, as only r² is a scalar.
    """
    if linear.degree() > 1 or poly.degree() > 2:
        return False
    square = linear[0] ** 2
    if poly.degree() == 1:
        tests = [square - poly[0] ** 2]
    else:
        tests = [square**2 - poly[0] ** 2, (square + poly[0]) ** 2 - poly[1] ** 2 * square]
        tests.append(4 * square - poly[1] ** 2)
    return all(-1 not in domain.signs(test) for test in tests)

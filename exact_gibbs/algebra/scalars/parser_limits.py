"""Bounds on the size of a formula, found before SymPy or FLINT starts on it.

A few characters, such as 9^9^9 or (a + b + c)^1000, can stand for a number or a polynomial that
fills the memory. These are limits on input, so no budget lifts them.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache
from math import comb, lcm, prod
from typing import Any

import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.scalars.numbers import small_factors
from exact_gibbs.errors import TooLargeError


@lru_cache(maxsize=2**14)
def bits(expr: sp.Basic) -> int:
    """The bits of the longest rational in a formula."""
    if expr.is_Rational:
        return int(max(abs(expr.p), expr.q).bit_length())
    return max(map(bits, expr.args), default=0)


def check_bits(count: Any) -> None:
    """Refuse a number of this many bits. Python's division and gcd take quadratic time."""
    if count > limits.FORMULA_BITS:
        raise TooLargeError(
            f"a number in the formula would have more than {limits.FORMULA_BITS:,} bits; "
            "use a smaller exponent"
        )


def check_growth(base_bits: int, exponent: sp.Expr) -> None:
    """Refuse a huge power of a base of this many bits.

    Any rational in the exponent counts, since 2^(x + 10^9) is expanded to 2^x·2^(10^9). For the
    base e pass 0: its powers stay unexpanded, so the exponent may go up to `NUMBER_BITS`.
    """
    sizes = [abs(q.p) // q.q for q in exponent.atoms(sp.Rational)]
    if exponent.is_number and not exponent.is_Rational:
        estimate = abs(exponent.evalf(5))
        if estimate.is_finite:
            sizes.append(estimate)
    size = int(max(sizes, default=0))
    # The second form rescales the size, so that it is refused past `NUMBER_BITS`.
    check_bits(size * base_bits if base_bits else size * limits.FORMULA_BITS // limits.NUMBER_BITS)


def check_argument(argument: sp.Expr) -> None:
    """Refuse a huge argument of a root or function, which SymPy would factor or round."""
    size = argument.evalf(5) if argument.is_number and not argument.is_Rational else sp.S.One
    if bits(argument) > limits.ARGUMENT_BITS or (
        size.is_Float and abs(size) > 2**limits.ARGUMENT_BITS
    ):
        raise TooLargeError(
            f"a root or function is taken of a number of more than {limits.ARGUMENT_BITS:,} bits; "
            "round or rescale it"
        )


@lru_cache(maxsize=2**14)
def degree(expr: sp.Basic) -> int:
    """The degree of a formula in all its names, with denominators counted as numerators."""
    if not expr.free_symbols:
        return 0
    if expr.is_Pow and expr.exp.is_Rational:
        return degree(expr.base) * int(abs(expr.exp).ceiling())
    if expr.is_Add or expr.is_Mul:
        return max(map(degree, expr.args)) if expr.is_Add else sum(map(degree, expr.args))
    return 1


def check_degree(count: int) -> None:
    """Refuse a power of this degree."""
    if count > limits.FORMULA_DEGREE:
        raise TooLargeError(
            f"a power would have a degree above {limits.FORMULA_DEGREE:,}; "
            "use a smaller exponent, or make the power itself the parameter"
        )


def check_terms(expr: sp.Expr, parameters: Collection[str] | None = None) -> None:
    """Refuse a formula that expands to too many terms in these names, by default all.

    Fractions are added over the product of their denominators, the k-th power of t terms has at
    most C(t + k − 1, k), and degree d in u unknowns allows at most C(d + u, u).
    """
    measured: dict[sp.Basic, tuple[int, int, frozenset[sp.Basic]]] = {}

    def measure(part: sp.Basic) -> tuple[int, int, frozenset[sp.Basic]]:
        """Bounds on the terms of the numerator and the denominator, and the indeterminates."""
        if part in measured:
            return measured[part]
        inner = [measure(argument) for argument in part.args]
        tops, bottoms = [top for top, _, _ in inner], [bottom for _, bottom, _ in inner]
        unknowns = frozenset[sp.Basic]().union(*(names for _, _, names in inner))
        highest = degree(part)
        if part.is_Add and unknowns:
            bottom = prod(bottoms)
            top = sum(above * bottom // below for above, below in zip(tops, bottoms))
            # Over a common denominator, each fraction adds to the degree.
            highest *= max(sum(below > 1 for below in bottoms), 1)
        elif part.is_Mul:
            top, bottom = prod(tops), prod(bottoms)
        elif part.is_Pow and part.exp.is_Integer and unknowns:
            sides = (tops[0], bottoms[0]) if part.exp > 0 else (bottoms[0], tops[0])
            top, bottom = (comb(side + abs(int(part.exp)) - 1, side - 1) for side in sides)
        else:  # a name, a number, or a function that counts as one more unknown
            top = bottom = 1
            if unknowns or (part.is_Symbol and (parameters is None or part.name in parameters)):
                unknowns = frozenset({part})
        if max(top, bottom) > 1:
            most = comb(highest + len(unknowns), len(unknowns))
            top, bottom = min(top, most), min(bottom, most)
        if max(top, bottom) > limits.FORMULA_TERMS:
            raise TooLargeError(
                f"a formula expands to more than {limits.FORMULA_TERMS:,} terms; "
                "split it into factors, or give some parameters values"
            )
        return measured.setdefault(part, (top, bottom, unknowns))

    measure(expr)


def check_radicals(radicals: Collection[sp.Expr]) -> None:
    """Refuse roots for which SymPy would not find a primitive element within seconds.

    It factors the polynomial of each over the field of the others, so two high degrees cost most.
    """
    *_, second, highest = sorted([1, *(_field_degree([radical]) for radical in radicals)])
    if _field_degree(radicals) > limits.RADICAL_DEGREE or second * highest > limits.RADICAL_DEGREE:
        raise TooLargeError(
            f"its nested roots may need a number field of degree above {limits.RADICAL_DEGREE}; "
            "write them as decimals, or use fewer different roots"
        )


def _field_degree(radicals: Iterable[sp.Expr]) -> int:
    """About the degree of the number field that some roots generate.

    The degree is at most the product of the orders of the roots. For roots of rationals the product
    may be taken over their bases or over the primes in those, whichever gives less. Sines and
    cosines of rational angles count through their common denominator. That is an estimate, which
    may be low by a small factor; it decides only what is refused, and no result.
    """
    every = sp.Tuple(*radicals)
    roots = {power for power in every.atoms(sp.Pow) if not power.exp.is_Integer}
    angles = [f.args[0].as_coeff_Mul(rational=True)[0].q for f in every.atoms(sp.sin, sp.cos)]
    plain = [root for root in roots if root.base.is_Rational and root.exp.is_Rational]
    of_bases = product_of_orders(root.args for root in plain)
    of_primes = product_of_orders((p, root.exp) for root in plain for p in small_factors(root.base))
    nested = product_of_orders(r.args for r in roots.difference(plain) if r.exp.is_Rational)
    nested *= max(lcm(*angles) // 2, 1)  # cos(π/q) is a root of a polynomial of degree about q/2
    return min(of_bases, of_primes) * nested


def product_of_orders(roots: Iterable[tuple[Any, sp.Rational]]) -> int:
    """The product, over the bases, of the least order that covers all the roots of that base."""
    by_base: dict[sp.Expr, int] = {}
    for base, exponent in roots:
        by_base[base] = lcm(by_base.get(base, 1), exponent.q)
    return prod(by_base.values())

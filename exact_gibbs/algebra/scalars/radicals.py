"""Roots of positive rationals, written in roots that are independent.

Take integers b_j > 1 that are coprime in pairs and are no perfect powers. A product Π b_j^(e_j/k_j)
is rational only if each k_j divides e_j. Real roots of rationals of which no two have a rational
quotient are linearly independent over Q (Besicovitch for primes, Mordell in general). So the
products with 0 ≤ e_j < k_j are a basis of the field that the roots b_j^(1/k_j) generate.

Coprime integers serve in place of primes, since finding them needs gcds and no factoring.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache
from math import gcd, lcm, prod

import sympy as sp
from flint import fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.scalars.parser_limits import product_of_orders
from exact_gibbs.errors import TooLargeError

_SMALL_PRIMES = tuple(sp.primerange(1000))  # split off first, which spares most of the gcds


def is_plain(radical: sp.Expr) -> bool:
    """Whether it is a root of a positive rational, unlike √(1 + √2) or cos(π/7)."""
    if not radical.is_Pow:
        return False
    return bool(radical.base.is_Rational and radical.base.p > 0 and radical.exp.is_Rational)


def independent_roots(radicals: Collection[sp.Expr]) -> dict[int, int]:
    """The order k_j of each base b_j, such that these plain radicals are products of the roots.

    An order may be 1, where a radicand hides a large square.

    >>> independent_roots([sp.sqrt(6), sp.sqrt(10), sp.cbrt(4)])
    {2: 6, 3: 2, 5: 2}
    """
    factors = {factor for radical in radicals for factor in _factors(radical.base)}
    if len(factors) > limits.ROOTS:
        raise TooLargeError(
            f"the numbers under its roots have more than {limits.ROOTS:,} different factors; "
            "use fewer different roots, or write them as decimals"
        )
    bases, orders = _coprime_bases(factors), dict[int, int]()
    for radical in radicals:
        for base, exponent in exponents_of(radical, bases).items():
            orders[base] = lcm(orders.get(base, 1), int(exponent.q))
    if max(orders.values(), default=1) > limits.DEGREE:
        raise TooLargeError(
            f"its roots need one of an order above {limits.DEGREE:,}; round the exponents, "
            "or write the roots as decimals"
        )
    return dict(sorted(orders.items()))


def degree_bound(radicals: Collection[sp.Expr], orders: dict[int, int]) -> int:
    """At least the degree of the field of some plain radicals, given their `independent_roots`."""
    return min(prod(orders.values()), product_of_orders(radical.args for radical in radicals))


def exponents_of(radical: sp.Expr, bases: Collection[int]) -> dict[int, fmpq]:
    """The exponents e_j with radical = Π b_j^e_j, for coprime bases that make up its radicand."""
    counts: dict[int, int] = {}
    for rest, power in _factors(radical.base).items():
        for base in (rest,) if rest in bases else bases:
            while rest % base == 0:
                rest, counts[base] = rest // base, counts.get(base, 0) + power
        assert rest == 1
    return {base: fmpq(count * radical.exp.p, radical.exp.q) for base, count in counts.items()}


@lru_cache(maxsize=2**14)
def _factors(radicand: sp.Rational) -> dict[int, int]:
    """A rational's small primes and the factors that remain, each with its power.

    Unlike `small_factors` it never splits a large factor by luck, so the bases that it leads to
    lead to themselves again.
    """
    powers: dict[int, int] = {}
    for rest, side in ((int(radicand.p), 1), (int(radicand.q), -1)):
        for prime in _SMALL_PRIMES:
            while rest % prime == 0:
                rest, powers[prime] = rest // prime, powers.get(prime, 0) + side
        if rest > 1:
            powers[rest] = side
    return powers


@lru_cache(maxsize=2**14)
def root(base: int, order: int) -> sp.Expr:
    """base^(1/order), which SymPy must not rewrite."""
    return sp.Pow(base, sp.Rational(1, order), evaluate=False)


def _coprime_bases(numbers: Iterable[int]) -> set[int]:
    """Coprime integers that are no perfect powers, and of which each number is a product.

    Two numbers with the gcd g are replaced by g and their cofactors. That lowers the product of
    all, so it ends.
    """
    waiting, bases, product = sorted(numbers), set[int](), 1
    while waiting:
        if (number := waiting.pop()) == 1:
            continue
        if gcd(number, product) == 1:
            bases.add(number)
            product *= number
            continue
        base = min(base for base in bases if gcd(base, number) > 1)
        common = gcd(base, number)
        bases.remove(base)
        product //= base
        waiting += [base // common, number // common, common]
    return set(map(_least_root, bases))


@lru_cache(maxsize=2**14)
def _least_root(number: int) -> int:
    """The least integer of which the number is a power."""
    power = sp.perfect_power(number)
    return int(power[0]) if power else number

"""What FLINT's operations on polynomials cost, so that they count towards the budget.

The rates were fitted to timings on polynomials in one to six variables, of up to 10⁴ terms and 10⁴
bits. They give the order of magnitude. Each function spends the work of what is about to be done.
"""

from math import prod

from flint import fmpq, fmpq_mpoly

from exact_gibbs.budget import spend

FEW_TERMS = 24
"""Arithmetic on so few terms in all is not counted, as the estimate would slow it noticeably."""

_ADVICE = "give the parameters values"


def _words(poly: fmpq_mpoly) -> int:
    """The machine words of a typical coefficient. The middle one is usually among the longest."""
    return 1 + poly.coefficient(len(poly) // 2).height_bits() // 64 if poly else 1


def spend_on_product(first: fmpq_mpoly, second: fmpq_mpoly) -> None:
    """FLINT multiplies term by term; or, if that is less work, packs both into long integers."""
    by_terms = 2 * len(first) * len(second) * _words(first) * _words(second)
    monomials = prod(int(a + b) + 1 for a, b in zip(first.degrees(), second.degrees()))
    packed = 100 * abs(monomials) * (_words(first) + _words(second))  # 0 has the degree −1
    spend(min(by_terms, packed), "a product of long formulas", _ADVICE)


def spend_on_gcd(first: fmpq_mpoly, second: fmpq_mpoly) -> None:
    """A gcd and the divisions by it. With a monomial, FLINT only reads the exponents."""
    rate = 500 if min(len(first), len(second)) > 1 else 20
    words = len(first) * _words(first) + len(second) * _words(second)
    spend(rate * words, "cancelling a long fraction", _ADVICE)


def irreducible_factors(poly: fmpq_mpoly) -> tuple[fmpq, list[tuple[fmpq_mpoly, int]]]:
    """FLINT's `factor`, counted.

    It factors an image in one variable, at a cost that is quadratic in the degree, and then lifts
    the factors term by term. It first divides out a monomial and writes y for a power x^k.
    """
    if len(poly) > 1:
        strides, lowest = poly.deflation_index()
        spans = zip(poly.degrees(), lowest, strides)
        degree = max(int(high - low) // max(int(stride), 1) for high, low, stride in spans)
        work = 300 * degree**2 + 5000 * len(poly) * _words(poly)
        spend(work, f"factoring a polynomial of degree {degree:,}", _ADVICE)
    constant, parts = poly.factor()
    return constant, parts


def spend_on_lifting(poly: fmpq_mpoly) -> None:
    """Count the further work of factoring a polynomial in several variables that does split.

    Then the lifting runs to the full degree. One that is linear in a variable needs none.
    """
    *_, second, highest = sorted(map(int, poly.degrees()))
    work = highest**4 * max(second - 1, 0) / 100
    spend(work, f"factoring a polynomial of degree {highest:,}", _ADVICE)

"""What FLINT's operations on polynomials cost, so that they count towards the budget.

The rates were fitted to timings on polynomials in one to six variables, of up to 10⁴ terms and 10⁴
bits. They give the order of magnitude. Each function spends the work of what is about to be done.
It takes `names`, the parameters in each variable of the ring, to choose the advice in a refusal.
"""

from collections.abc import Iterator, Sequence
from math import gcd, prod
from typing import TypeAlias

from flint import fmpq, fmpq_mpoly

from exact_gibbs import limits
from exact_gibbs.budget import affords, require, spend
from exact_gibbs.errors import TooLargeError, UndecidedError

Names: TypeAlias = Sequence[frozenset[str]]

FEW_TERMS = 24
"""Arithmetic on so few terms in all is not counted, as the estimate would slow it noticeably."""

_FEW_GCD_TERMS = 64  # of a polynomial, up to which its gcd is counted by its terms alone

_COSTLY_STRIDE = 4  # up to which the cost of factoring in x^k was seen to grow with k

_HIGHEST_DEGREE = 20_000  # past which factoring x^k − 1 takes minutes, and then all the memory

_HIGHEST_DENSE_DEGREE = 10**7  # FLINT fills in the missing terms, which then takes a second

_SPARSE_DEGREE = 2000  # past which a gcd in several variables takes over a hundredth of a second

_CACHED_TERMS = 2000  # past which a sum outgrows SymPy's cache, and is slower to print

VARIABLE_NAME = "#"
"""The variable of a polynomial, while it poses as a parameter. It is none of the user's."""

WRITING = "writing out a long formula"

PARAMETERS_ADVICE = "give the parameters values"
CONSTANTS_ADVICE = "use rational numbers in place of exponentials and roots"
ROOTS_ADVICE = "use fewer different roots, or write them as decimals"


def advice(names: Names, *polys: fmpq_mpoly) -> str:
    """What a user can do to shorten these polynomials, which may hold no parameter at all."""
    used = (held for poly in polys for held, degree in zip(names, poly.degrees()) if degree > 0)
    if any(held - {VARIABLE_NAME} for held in used):
        return PARAMETERS_ADVICE
    return CONSTANTS_ADVICE


def _spend(work: float, what: str, names: Names, *polys: fmpq_mpoly) -> None:
    """`spend`, with advice that is worked out only for a refusal, as this is called very often."""
    spend(work, what, "" if affords(work) else advice(names, *polys))


def _words(poly: fmpq_mpoly) -> int:
    """The machine words of a typical coefficient. The middle one is usually among the longest."""
    return 1 + poly.coefficient(len(poly) // 2).height_bits() // 64 if poly else 1


def spend_on_product(first: fmpq_mpoly, second: fmpq_mpoly, names: Names) -> None:
    """FLINT multiplies term by term; or, if that is less work, packs both into long integers."""
    pairs, first_words, second_words = len(first) * len(second), _words(first), _words(second)
    # The polynomial 0 has the degree −1.
    monomials = abs(prod([int(a + b) + 1 for a, b in zip(first.degrees(), second.degrees())]))
    by_terms = 2 * pairs * first_words * second_words
    if monomials > pairs:  # few products share a monomial, so nearly each becomes a term
        by_terms += 50 * pairs
    packed = 100 * monomials * (first_words + second_words)
    _spend(min(by_terms, packed), "a product of long formulas", names, first, second)


def work_on_terms(count: int, names: Names) -> int:
    """The work of reading or reducing so many terms with roots: a pass for each variable."""
    return 100 * count * len(names)


def check_terms_with_roots(count: int) -> None:
    """Refuse a product with roots that would not fit in memory before it is reduced."""
    if count > limits.TERMS:
        raise TooLargeError(
            f"a formula with many roots would have more than {limits.TERMS:,} terms; {ROOTS_ADVICE}"
        )


def require_norm(poly: fmpq_mpoly, degree: int, names: Names) -> None:
    """Refuse at once to free a polynomial of radicals that generate a field of this degree.

    The result has `degree` terms for each monomial in the other variables, and the coefficients and
    the degrees in those variables are `degree` times as large as they were.
    """
    others = prod(1 + degree * int(k) for k, held in zip(poly.degrees(), names) if held)
    work = 20 * degree**3 * _words(poly) ** 2 * others
    require(work, "freeing a denominator of roots", ROOTS_ADVICE)


def _dense_words(poly: fmpq_mpoly) -> int:
    """FLINT's gcd in one variable fills in the missing terms, and works on each several times."""
    strides, lowest = poly.deflation_index()
    spans = [(d - low) // max(k, 1) for d, low, k in zip(poly.degrees(), lowest, strides) if d > 0]
    return 8 * int(spans[0]) * _words(poly) if len(spans) == 1 else 0


def is_sparse(poly: fmpq_mpoly) -> bool:
    """Whether it has several variables, and a high degree that few terms fill.

    Couplings such as 0.301 and 0.311 beside an unrelated field give those. A gcd then takes as long
    as if all the monomials were there: 0.1 s for 8 terms of the degrees 1,300 and 3,000.
    """
    degree = poly.total_degree()
    if degree <= _SPARSE_DEGREE or not 1 < len(poly) < degree:
        return False
    return sum(power > 0 for power in poly.degrees()) > 1


def spend_on_gcd(first: fmpq_mpoly, second: fmpq_mpoly, names: Names) -> None:
    """A gcd and the divisions by it. With a monomial, FLINT only reads the exponents."""
    rate = 500 if min(len(first), len(second)) > 1 else 20
    words = len(first) * _words(first) + len(second) * _words(second)
    if min(len(first), len(second)) > _FEW_GCD_TERMS:
        words = max(words, _dense_words(first), _dense_words(second))
    work = rate * words
    if is_sparse(first) and is_sparse(second):
        *_, next_highest, highest = sorted(map(max, first.degrees(), second.degrees()))
        work += 30 * int(highest * next_highest)
    _spend(work, "cancelling a long fraction", names, first, second)


def term_work(poly: fmpq_mpoly, longer: float = 1) -> int:
    """To build one term in SymPy and print it: 0.2 ms with one power in it, and 0.4 ms with two.

    Most of that is printing. Few terms have more than three powers, however many variables occur.
    The term is one of a sum like this one, but so many times `longer`.
    """
    powers = min(3, int(poly.total_degree()), sum(degree > 0 for degree in poly.degrees()))
    work = 60_000 + 140_000 * max(0, powers) + 20_000 * _words(poly)
    return work if len(poly) * longer <= _CACHED_TERMS else 3 * work // 2


def spend_on_writing(top: fmpq_mpoly, bottom: fmpq_mpoly, names: Names) -> None:
    work = len(top) * term_work(top) + len(bottom) * term_work(bottom)
    _spend(work, WRITING, names, top, bottom)


def spend_on_sign(top: fmpq_mpoly, bottom: fmpq_mpoly, names: Names) -> None:
    """A sign on a box shifts each variable, and reads the terms several times from Python."""
    work = sum(len(poly) * (8000 + 30 * int(poly.total_degree())) for poly in (top, bottom))
    _spend(work, "finding the sign of a formula", names, top, bottom)


def irreducible_factors(
    poly: fmpq_mpoly, names: Names
) -> tuple[fmpq, list[tuple[fmpq_mpoly, int]]]:
    """FLINT's `factor`, counted.

    It factors an image in one variable, at a cost that is quadratic in the degree, and then lifts
    the factors term by term. It first divides out a monomial and writes y for a power x^k,
    though each factor in y must then be factored again in x.
    """
    if len(poly) > 1:
        deflated, strides, monomial = poly.deflation_monom()
        degree, stride = int(max(deflated.degrees())), min(int(max(strides)), _COSTLY_STRIDE)
        work = 300 * degree**2 * stride + 5000 * len(poly) * _words(poly)
        _spend(work, f"factoring a polynomial of degree {degree:,}", names, poly)
        if max(poly.degrees()) > _HIGHEST_DEGREE:  # at which FLINT would not part the factors in y
            constant, in_powers = deflated.factor()
            parts = [(part.inflate(strides), power) for part, power in in_powers]
            return constant, [*monomial.factor()[1], *_factors_of_powers(parts)]
    constant, parts = poly.factor()
    return constant, parts


def _factors_of_powers(parts: list[tuple[fmpq_mpoly, int]]) -> Iterator[tuple[fmpq_mpoly, int]]:
    """Those of primitive polynomials that are irreducible in some powers x^k of their variables.

    One that is linear in a variable stays irreducible. One in the k-th powers of all its variables
    may split into very many factors, as x^k − 1 does.
    """
    for part, power in parts:
        if 1 in part.degrees():
            yield part, power
            continue
        deflated, strides, _ = part.deflation_monom()
        stride = gcd(*(int(k) for k, degree in zip(strides, part.degrees()) if degree))
        may_shatter = stride > 1 and stride * max(deflated.degrees()) > _HIGHEST_DEGREE
        if (degree := int(max(part.degrees()))) > _HIGHEST_DENSE_DEGREE or may_shatter:
            raise UndecidedError(
                f"cannot factor a polynomial of degree {degree:,}; write the exponents in the "
                "formula with fewer digits"
            )
        yield from ((factor, power * inner) for factor, inner in part.factor()[1])


def spend_on_factoring_with_roots(coefficients: Sequence[fmpq_mpoly], norm_degree: int) -> None:
    """SymPy factors over a number field through the norm, which is a resultant."""
    bits = max(c.height_bits() for poly in coefficients for c in poly.coeffs())
    work = 2 * norm_degree**4 * bits
    spend(work, "factoring a polynomial with roots in its coefficients", ROOTS_ADVICE)


def spend_on_lifting(poly: fmpq_mpoly, names: Names) -> None:
    """Count the further work of factoring a polynomial in several variables that does split.

    Then the lifting runs to the full degree. One that is linear in a variable needs none.

    The rate is fitted to the two highest degrees in single variables.
    """
    *_, second, highest = sorted(map(int, poly.degrees()))
    work = highest**4 * max(second - 1, 0) / 16
    _spend(work, f"factoring a polynomial of degree {highest:,}", names, poly)

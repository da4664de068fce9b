"""The minimal linear recurrence of a sequence, guessed from its first terms and then proved.

A recurrence is its monic characteristic polynomial p: Σ p_i a_(n+i) = 0 for all n ≥ 0. If the
sequence has some recurrence of order D, so has the residual of a guess, which is therefore zero for
ever once D of its terms are.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from itertools import count, islice
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from flint import fmpq_poly, fmpz, fmpz_mod_poly_ctx, nmod_poly

from exact_gibbs import budget
from exact_gibbs.algebra.linalg.operators import Operator, Product, Sparse, scalars_of
from exact_gibbs.algebra.linalg.solve import reconstruct
from exact_gibbs.algebra.linalg.work import length, product_work
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.fields import Field, join
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.polynomials import Poly, Z, polynomial
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, unify
from exact_gibbs.algebra.scalars.vectors import Array, Vector, boxed
from exact_gibbs.budget import DEFAULT_WORK, spend
from exact_gibbs.errors import TooLargeError

_PRIME_BITS = 255
_SMALL_PRIME = 1_048_573
_PROBE = 24


class Recurrent(NamedTuple):
    """A sequence: its minimal recurrence, and as many first terms as that has order."""

    polynomial: Poly
    first: tuple[Scalar, ...]

    @property
    def top(self) -> Poly:
        """The q for which Σ a_n/z^(n+1) is q(z) over the recurrence."""
        poly, first = self
        return polynomial((poly * polynomial(first[::-1])).coeffs()[poly.degree() :])


def rank_bound(operator: Operator) -> int:
    """A bound on the degree of the operator's minimal polynomial."""
    parts = operator.parts if isinstance(operator, Product) else [operator]
    return min(operator.shape[0], 1 + min(part.shape[1] for part in parts))


def orbit(
    law: Vector, operator: Operator, function: Vector, most_terms: int | None = None
) -> Recurrent:
    """The sequence law·Kⁿ·function. Raises `TooLargeError` if it needs more than `most_terms`."""
    bound, growth = rank_bound(operator), operator.denominator
    values = [*law.numerators, *function.numerators, *scalars_of(operator)]
    fields = frozenset(value.field for value in values if isinstance(value, Ratio))
    if bound > (limit := _order_limit(bound, symbolic=bool(fields))):
        order = _order_modulo(law, operator, function, limit, join(fields) if fields else None)
        if order > limit:
            raise _too_large(limit, symbolic=bool(fields))
    used = law.numerators.astype(bool)
    weights = law.numerators[used]

    def kills(poly: Poly, vector: Vector, forward: bool) -> bool:
        return not _applied(poly, operator, vector.numerators, forward).any()

    def tighter(poly: Poly) -> int:
        """A bound on the order of the residual of a guess, from K itself."""
        if kills(poly * (Z - 1), function, False) or kills(poly * (Z - 1), law, True):
            return 1
        # The function alone may stay in a small subspace, which a generic projection reveals.
        probe = np.random.default_rng(0).integers(1, 2**20, len(function)).astype(object)
        terms = [probe.dot(v) for v in islice(operator.powers(function.numerators, False), _PROBE)]
        if 2 * _likely_order(terms) + 2 > len(terms):
            return bound
        found = _fitted(terms, growth)
        return int(found.degree()) if kills(found, function, False) else bound

    numerators = (
        weights.dot(values[used]) for values in operator.powers(function.numerators, False)
    )
    scale = law.denominator * function.denominator
    return minimal(islice(numerators, most_terms), bound, tighter, growth, scale)


def _applied(poly: Poly, operator: Operator, vector: Array, forward: bool) -> Array:
    """A non-zero multiple of p(K) applied to a vector, by Horner's rule."""
    lead, *rest = Vector.of(_stretched(poly, operator.denominator).coeffs()).numerators[::-1]
    result = vector * boxed(lead)
    for coefficient in rest:
        result = operator.act(result, forward) + vector * boxed(coefficient)
    return result


def _stretched(poly: Poly, factor: Any) -> Poly:
    """The monic polynomial whose roots are `factor` times as large."""
    return polynomial(c * factor ** (poly.degree() - k) for k, c in enumerate(poly.coeffs()))


def minimal(
    numerators: Iterator[Any],
    bound: int,
    tighter: Callable[[Poly], int] | None = None,
    growth: Any = 1,
    scale: Any = 1,
) -> Recurrent:
    """The sequence a_n = numerators[n] / (scale·growthⁿ), which has a recurrence of order ≤ bound.

    `tighter` may give a smaller bound for the residual of a guess, which spares terms.
    """
    terms: list[Any] = []
    wanted, tried, needed = min(6, 2 * bound), None, bound
    while True:
        terms += islice(numerators, wanted - len(terms))
        if len(terms) < wanted:
            raise TooLargeError(f"the recurrence needs more than {len(terms):,} terms")
        order = _likely_order(terms)
        _check_size(order, bound, terms)
        settled = 2 * order + 2 <= len(terms)
        needed = needed if order == tried else bound
        if len(terms) >= order + needed or (tighter and settled and order != tried):
            poly = _fitted(terms, growth)
            tried, order, needed = order, poly.degree(), bound
            if tighter and len(terms) < order + bound:
                needed = tighter(poly)
            if len(terms) >= order + needed:
                first = (quotient(terms[n], scale * growth**n) for n in range(order))
                return Recurrent(poly, tuple(first))
        wanted = max(len(terms) + 1, min(2 * len(terms), order + needed if settled else 2 * bound))


def _order_limit(bound: int, *, symbolic: bool) -> int:
    """Each term costs more than the last, so a larger chain gets a lower limit."""
    share = min(budget.limit() / DEFAULT_WORK, 1e30)
    most = max(16, int(share * 2**30 / bound**2))
    return min(most, int(40 * share**0.25)) if symbolic else most


def _small_point(home: Field | None) -> tuple[int, list[fmpz]]:
    """A small prime, and residues for the variables of a field: α is a root of its polynomial."""
    if home is None or home.modulus is None:
        return _SMALL_PRIME, [] if home is None else _arbitrary(home)
    by_power = {int(powers[0]): c for powers, c in home.modulus.terms()}
    whole = fmpq_poly([by_power.get(k, 0) for k in range(max(by_power) + 1)]).numer()
    for prime in range(_SMALL_PRIME, 2, -2):
        if fmpz(prime).is_prime() and (roots := nmod_poly(whole, prime).roots()):
            return prime, [fmpz(int(roots[0][0])), *_arbitrary(home)[1:]]
    raise ValueError


def _order_modulo(
    law: Vector, operator: Operator, function: Vector, limit: int, home: Field | None
) -> int:
    """A lower bound on the order, in machine integers, so that a refusal comes quickly."""
    from scipy.sparse import csr_array

    def residue(value: Any) -> int:
        if not isinstance(value, Ratio) or home is None:
            return int(_residue(value, fmpz(prime)))
        own = value.within(home)
        top, bottom = (residue(poly(*point)) for poly in (own.numerator, own.denominator))
        return top * pow(bottom, -1, prime) % prime

    def residues(values: Any) -> Array:
        return np.array(list(map(residue, values)))

    def leaf(part: Sparse) -> Any:
        cells = residues(part.table.values)[part.table.which], (part.rows, part.columns)
        matrix = csr_array(cells, shape=part.shape)
        return lambda f: matrix @ f % prime

    def mix(weights: Any, parts: list[Any]) -> Any:
        shares = residues(weights)
        return lambda f: sum(w * part(f) for w, part in zip(shares, parts)) % prime

    def chain(parts: list[Any]) -> Any:
        return lambda f: reduce(lambda g, part: part(g), reversed(parts), f)

    try:
        prime, point = _small_point(home)
        pull = operator.fold(leaf, mix, chain)
        start, values = residues(law.numerators), residues(function.numerators)
    except ValueError:  # the prime divides a denominator
        return 0
    terms = []
    for _ in range(2 * limit + 2):
        terms.append(int(start @ values))
        values = pull(values)
    return int(fmpz_mod_poly_ctx(prime).minpoly(terms).degree())


def _check_size(order: int, bound: int, terms: Sequence[Any]) -> None:
    symbolic = isinstance(terms[-1], Ratio)
    limit = _order_limit(bound, symbolic=symbolic)
    if order > limit or len(terms) > 8 * limit or (symbolic and len(terms[-1].numerator) > 50_000):
        raise _too_large(limit, symbolic=symbolic)


def _too_large(limit: int, *, symbolic: bool) -> TooLargeError:
    return TooLargeError(
        f"the recurrence is too large to find and prove (the limit for this chain is order "
        f"{limit:,}); use `mean` for exact values at given steps"
        + ", or give the parameters and weights rational values"
        * symbolic
    )


@cache
def _residues(index: int) -> fmpz_mod_poly_ctx:
    start = 2**_PRIME_BITS + (index << 32) + 1
    return fmpz_mod_poly_ctx(next(p for p in count(start, 2) if fmpz(p).is_probable_prime()))


def _likely_order(terms: Sequence[Any]) -> int:
    """The order modulo a prime, with arbitrary values for the generators."""
    ring = _residues(0)
    prime = ring.modulus()

    try:
        return int(ring.minpoly([_residue(_number(t), prime) for t in unify(terms)]).degree())
    except (ValueError, ZeroDivisionError):
        return int(_berlekamp_massey(terms).degree())


def _number(term: Any) -> Any:
    """A scalar at arbitrary values of its field's generators. A radical cannot be given one."""
    if not isinstance(term, Ratio):
        return term
    if term.field.radicals:
        raise ValueError
    point = _arbitrary(term.field)
    return term.numerator(*point) / term.denominator(*point)


def _arbitrary(home: Field) -> list[fmpz]:
    return [fmpz(1), *(fmpz(1009 + crc32(str(g).encode()) % 9973) for g in home.generators)]


def _residue(value: Any, prime: fmpz) -> fmpz:
    if value.denominator == 1:
        return value.numerator % prime
    return value.numerator * pow(int(value.denominator), -1, int(prime)) % prime


def _fitted(terms: Sequence[Any], growth: Any) -> Poly:
    """The shortest recurrence that holds on all the terms[n] / growthⁿ."""
    if Ratio in map(type, [*terms, growth]):
        return _stretched(_berlekamp_massey(terms), quotient(ONE, growth))
    series = fmpq_poly(list(terms))
    whole = series.numer().coeffs() + [fmpz(0)] * (len(terms) - series.length())
    combined: list[int] = []
    modulus, attempt = 1, 0
    for index in count():
        spend(len(terms) * (20_000 + length(whole[-1]) // 10), "fitting a recurrence")
        ring = _residues(index)
        prime = int(ring.modulus())
        found = [int(c) for c in ring.minpoly([term % prime for term in whole]).coeffs()]
        if len(found) < len(combined) or not growth % prime:  # an unlucky prime
            continue
        if len(found) > len(combined):
            combined, modulus = [0] * len(found), 1
        shrink, lift, power = pow(growth, -1, prime), pow(modulus, -1, prime), 1
        for k in reversed(range(len(found))):
            combined[k] += (found[k] * power - combined[k]) * lift % prime * modulus
            power = power * shrink % prime
        modulus *= prime
        if index >= attempt and (guess := reconstruct(combined[::-1], modulus)) is not None:
            poly = polynomial(guess[::-1])
            reverse = fmpq_poly(_stretched(poly, growth).coeffs()[::-1])
            if reverse.mul_low(series, len(terms)).degree() < poly.degree():
                return poly
        attempt = max(attempt, index * 9 // 8 + 1) if index >= attempt else attempt
    raise AssertionError("unreachable")


def _berlekamp_massey(terms: Sequence[Any]) -> Poly:
    current: list[Scalar] = [ONE]
    previous, last_miss, order, gap = [ONE], ONE, 0, 1
    for n in range(len(terms)):
        spend(2 * sum(product_work(c, terms[n]) for c in current), "fitting a recurrence")
        if miss := sum((c * terms[n - i] for i, c in enumerate(current[: n + 1])), ZERO):
            multiple = miss / last_miss
            mended = current + [ZERO] * (len(previous) + gap - len(current))
            for i, coefficient in enumerate(previous, gap):
                mended[i] -= multiple * coefficient
            if 2 * order <= n:
                previous, last_miss, order, gap = current, miss, n + 1 - order, 0
            current = mended
        gap += 1
    return polynomial((current + [ZERO] * order)[order::-1])

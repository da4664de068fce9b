"""The characteristic polynomial of a stochastic operator.

Rational entries go modulo primes, as many as a proved bound on the coefficients needs. Polynomial
entries are packed into integers where that is compact; all else uses the traces of the powers.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat, fmpq_poly, fmpz, fmpz_mat, fmpz_poly, nmod_mat, nmod_poly

from exact_gibbs import limits
from exact_gibbs.algebra.linalg import wiedemann
from exact_gibbs.algebra.linalg.operators import Entries, Operator, Product, Sparse, is_rational
from exact_gibbs.algebra.linalg.work import require
from exact_gibbs.algebra.roots.compare_moduli import from_power_sums
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.polynomials import Poly, Z, polynomial
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, ratio, unify
from exact_gibbs.algebra.scalars.vectors import Array, Table, objects
from exact_gibbs.budget import spend
from exact_gibbs.errors import TooLargeError

_DIRECT = 24  # up to this order FLINT's own method is as fast
_SPARSE = 100  # from this order on, a sparse matrix is only applied to vectors
_TRACES = 16  # past this order, entries that do not pack are out of reach
_PACKED_BITS = 2**21
_PACKED_WORK = 2**35  # bits of a packed coefficient, times the cube of the order
_ADVICE = "use spectral_gap_bounds, with values for any parameters"


def _task(size: int) -> str:
    return f"the exact spectrum of a matrix of order {size:,}"


def characteristic(operator: Operator) -> Poly:
    """det(z − K), for a K whose eigenvalues lie in the unit disc."""
    core = narrowed(operator)
    rational = is_rational(core)
    size = core.shape[0]
    # Even short entries cost this much. The default budget reaches order 1,024, or 64.
    least_work = 55 * size**3 if rational else 3500 * size**4
    require(least_work, _task(size), _ADVICE)
    poly = _modular(core) if rational else _symbolic(core)
    return poly * Z ** (operator.shape[0] - size)


def narrowed(operator: Operator) -> Operator:
    """A product, turned to start at its narrowest layer. AB and BA differ only in eigenvalues 0."""
    if not isinstance(operator, Product):
        return operator
    first = min(range(len(parts := operator.parts)), key=lambda i: parts[i].shape[0])
    return Product([*parts[first:], *parts[:first]])


def _minor_denominator(operator: Operator, entries: Entries) -> fmpz:
    """An integer that clears the denominator of every minor.

    A minor is linear in each row, and those of a sum or product are sums of products of minors.
    """

    def leaf(part: Sparse) -> tuple[fmpz, int]:
        bottoms = objects(int(value.denominator) for value in part.table.values)
        starts = np.unique(part.starts)[:-1]
        rows = Counter(np.lcm.reduceat(bottoms[part.table.which], starts).tolist())
        return prod((fmpz(d) ** k for d, k in rows.items()), start=fmpz(1)), min(part.shape)

    def mix(weights: Sequence[Scalar], parts: list[tuple[fmpz, int]]) -> tuple[fmpz, int]:
        rank = sum(own for _, own in parts)
        scale = prod(w.denominator**own for w, (_, own) in zip(weights, parts))
        return scale * prod(bound for bound, _ in parts), rank

    def chain(parts: list[tuple[fmpz, int]]) -> tuple[fmpz, int]:
        return prod(bound for bound, _ in parts), min(rank for _, rank in parts)

    common = fmpq_poly(entries.values.numerators.tolist()).denom() * entries.values.denominator
    return operator.fold(leaf, mix, chain)[0].gcd(common ** operator.shape[0])


def _residues(
    operator: Operator, entries: Entries, avoided: fmpz, bits: int
) -> Iterator[nmod_poly]:
    """det(z − K) modulo distinct primes, of which so many bits will be needed."""

    def primes(width: int) -> Iterator[int]:
        return (p for p in range(2**width - 1, 2, -2) if fmpz(p).is_prime() and avoided % p)

    size = operator.shape[0]
    if size > _SPARSE and 12 * len(entries.rows) < size**2:
        spend(bits * size * len(entries.rows) * 7 // 8, _task(size), _ADVICE)
        yield from wiedemann.residues(operator, entries, primes(wiedemann.prime_bits(entries)))
    spend(bits * size**3 // 18, _task(size), _ADVICE)
    matrix, scale = _integer_matrix(entries, size)
    for prime in primes(62):
        if scale % prime:
            yield (nmod_mat(matrix, prime) * pow(int(scale % prime), -1, prime)).charpoly()


def _integer_matrix(entries: Entries, size: int) -> tuple[fmpz_mat, fmpz]:
    numerators = np.zeros((size, size), dtype=object)
    numerators[entries.rows, entries.columns] = entries.values.numerators
    matrix, scale = fmpq_mat(numerators.tolist()).numer_denom()
    return matrix, scale * entries.values.denominator


def _modular(operator: Operator) -> Poly:
    size, entries = operator.shape[0], operator.entries()
    if size <= _DIRECT:
        matrix, scale = _integer_matrix(entries, size)
        return (fmpq_mat(matrix) / scale).charpoly()
    clearing = _minor_denominator(operator, entries)
    needed = clearing << size + 1  # a coefficient is at most a binomial one, with either sign
    found, modulus = fmpz_poly(), fmpz(1)
    for residue in _residues(operator, entries, clearing, needed.bit_length()):
        prime = residue.modulus()
        step = residue * int(clearing % prime) - nmod_poly(found, prime)
        step *= pow(int(modulus % prime), -1, prime)
        found += fmpz_poly(list(map(int, step.coeffs()))) * modulus
        if (modulus := modulus * prime) > needed:
            break
    return fmpq_poly([c - modulus * (2 * c > modulus) for c in found.coeffs()], clearing)


def _symbolic(operator: Operator) -> Poly:
    matrix, denominator = operator.dense()
    table = Table.of(matrix.ravel())
    coefficients = _packed(table, len(matrix)) or _by_traces(operator, matrix)
    inverse = quotient(ONE, denominator)
    return polynomial(c * inverse ** (len(matrix) - k) for k, c in enumerate(coefficients))


def _by_traces(operator: Operator, matrix: Array) -> list[Scalar]:
    traces, power, terms = [matrix.trace()], matrix, 0
    for _ in range(1, len(matrix)):
        power = operator.act(power, False)
        terms += sum(len(v.numerator) for v in power.flat if isinstance(v, Ratio))
        if terms > limits.TERMS or len(matrix) > _TRACES:
            raise TooLargeError(
                "the characteristic polynomial has too many terms to be found; "
                "use rational weights, or spectral_gap_bounds"
            )
        traces.append(power.trace())
    found: list[Scalar] = from_power_sums(traces).coeffs()
    return found


def _packed(table: Table, size: int) -> list[Scalar] | None:
    """Kronecker's substitution: a huge integer stands for each generator. None if too long."""
    ratios = [value for value in unify(table.values) if isinstance(value, Ratio)]
    if not ratios or not all(value.denominator.is_one() for value in ratios):
        return None
    home = ratios[0].field
    polys = [v.numerator if isinstance(v, Ratio) else home.one * v for v in table.values]
    common = int(np.lcm.reduce(objects(int(c.q) for poly in polys for c in poly.coeffs())))
    which = table.which.reshape(size, size)
    norms = objects(int(sum(map(abs, poly.coeffs())) * common) for poly in polys)
    width = (prod(1 + norms[which].sum(axis=1)).bit_length() + 8) // 8  # bytes, with a sign
    strides = (
        np.gcd.reduce([list(map(int, powers)) for poly in polys for powers in poly.monoms()])
        .astype(int)
        .clip(min=1)
    )
    polys = [poly.deflate(strides.tolist()) for poly in polys]
    degrees = np.array([poly.degrees() for poly in polys], dtype=int).clip(min=0)
    shape = (degrees[which].max(axis=1).sum(axis=0) + 1).tolist()
    if (bits := 8 * width * prod(shape)) > _PACKED_BITS or bits * size**3 > _PACKED_WORK:
        return None
    spend(bits * size**3, _task(size), _ADVICE)
    point = [fmpz(1) << 8 * width * prod(shape[i + 1 :]) for i in range(len(shape))]
    packed = objects((poly(*point) * common).p for poly in polys)
    half = 1 << 8 * width - 1
    offset = int.from_bytes(half.to_bytes(width, "little") * prod(shape), "little")

    def unpacked(number: Any) -> Scalar:
        data = (int(number) + offset).to_bytes(bits // 8, "little")
        terms = {
            powers: int.from_bytes(data[width * k : width * (k + 1)], "little") - half
            for k, powers in enumerate(np.ndindex(*shape))
        }
        poly = home.ring.from_dict({powers: c for powers, c in terms.items() if c})
        return ratio(home, home.reduce(poly.inflate(strides.tolist())))

    whole = fmpz_mat(packed[which].tolist()).charpoly().coeffs()
    return [unpacked(c) / fmpq(common) ** (size - k) for k, c in enumerate(whole)]

"""Linear systems in one parameter or exponential, solved at one huge integer.

At x = 2^B the digits of a polynomial's value are its coefficients, if they are short enough
(Kronecker's substitution). So the integer solution suggests the polynomial one, which is checked.
"""

from functools import reduce
from itertools import count
from operator import mul

import numpy as np
from flint import fmpq_mpoly, fmpq_poly, fmpz, fmpz_mat, fmpz_poly

from exact_gibbs.algebra.linalg.solve import small_multiple, solve, symbolic_system
from exact_gibbs.algebra.linalg.work import require
from exact_gibbs.algebra.scalars.fields import Field
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.rational_functions import (
    Ratio,
    Scalar,
    ratio,
    unify,
    used_variables,
)
from exact_gibbs.algebra.scalars.vectors import Array, Table, objects
from exact_gibbs.budget import spend

_SMALL = 6  # unknowns, up to which elimination is as fast
_COORDINATES = 1024  # rational unknowns, up to which they stand for unknowns with radicals


def solve_within_limits(matrix: Array, right: Array) -> Array:
    """As `linear.solve`, but quick in one generator, and quick to refuse in several."""
    size = len(matrix)
    whole = np.hstack((matrix, right))
    if size <= _SMALL or Ratio not in map(type, whole.ravel()):
        return solve(matrix, right)
    require(220 * size**4, *symbolic_system(size))
    entries = unify(ZERO + entry for entry in whole.ravel())
    ratios = [entry for entry in entries if isinstance(entry, Ratio)]
    place, *others = {i for entry in ratios for i in used_variables(entry)}
    home, rows = ratios[0].field, objects(entries).reshape(size, -1)
    if not (others or place) and home.modulus and size * home.modulus.degrees()[0] <= _COORDINATES:
        return _by_coordinates(rows, home)
    if others or not place:
        terms = max(len(entry.numerator) + len(entry.denominator) for entry in ratios)
        if place or others:
            require(60_000 * size ** (2 + len(others)) * terms, *symbolic_system(size))
        return solve(matrix, right)

    def lifted(poly: fmpz_poly) -> Scalar:
        before, after = (0,) * place, (0,) * (len(home.exprs) - place - 1)
        terms = {(*before, k, *after): c for k, c in enumerate(poly.coeffs()) if c}
        return ratio(home, home.ring.from_dict(terms))

    tops, bottom = _solved(np.array([_cleared(row, place) for row in rows]))
    inverse = 1 / lifted(bottom)
    return objects(lifted(top) * inverse for top in tops.ravel()).reshape(tops.shape)


def _by_coordinates(rows: Array, home: Field) -> Array:
    """Solves an augmented system in Q(α), for the coefficient of each power of α."""
    assert home.modulus is not None
    size, degree = len(rows), int(home.modulus.degrees()[0])
    powers = [home.ring.gen(0) ** k for k in range(degree)]
    table = Table.of(rows.ravel())
    blocks = np.full((len(table.values), degree, degree), ZERO, dtype=object)
    for block, value in zip(blocks, table.values):
        for k, power in enumerate(powers):
            product = power * (value.numerator if isinstance(value, Ratio) else value)
            for exponents, coefficient in home.reduce(product).terms():
                block[int(exponents[0]), k] = coefficient
    cells = blocks[table.which.reshape(rows.shape)].swapaxes(1, 2)
    left, right = cells[:, :, :size], cells[:, :, size:, 0]
    found = solve(left.reshape(size * degree, -1), right.reshape(size * degree, -1))
    by_entry = found.reshape(size, degree, -1).swapaxes(1, 2).reshape(-1, degree)
    return objects(ratio(home, sum(map(mul, powers, own))) for own in by_entry).reshape(size, -1)


def _cleared(row: Array, place: int) -> Array:
    """A multiple of a row, as polynomials with whole coefficients and no common factor."""

    def dense(poly: fmpq_mpoly) -> fmpq_poly:
        found = fmpq_poly()
        for powers, coefficient in poly.terms():
            found[int(powers[place])] = coefficient
        return found

    pairs = [
        (dense(v.numerator), dense(v.denominator))
        if isinstance(v, Ratio)
        else (fmpq_poly([v]), fmpq_poly([1]))
        for v in row
    ]
    common = reduce(lambda a, b: a * (b / a.gcd(b)), (bottom for _, bottom in pairs))
    polys = [top * (common / bottom) for top, bottom in pairs]
    scale = reduce(fmpz.lcm, (poly.denom() for poly in polys))
    whole = [(poly * scale).numer() for poly in polys]
    factor = reduce(fmpz_poly.gcd, whole)
    return objects(poly / factor for poly in whole)


def _digits(value: fmpz, base: fmpz, length: int) -> list[fmpz]:
    """So many digits between −base/2 and base/2, lowest first."""
    if length == 1:
        return [value]
    unit = base ** (half := length // 2)
    high, low = divmod(value + unit // 2, unit)
    return _digits(low - unit // 2, base, half) + _digits(high, base, length - half)


def _lost_factor(value: fmpz, base: int) -> int:
    """The denominator of the digits: what the values shared by chance and lost in lowest terms."""
    lost = 1
    while value and (found := small_multiple(int(value % base), base)) is not None:
        if value.bit_length() < base.bit_length() or lost > base:
            break
        value, lost = (value * found[1] - found[0]) // base, lost * found[1]
    return lost


def _solved(rows: Array) -> tuple[Array, fmpz_poly]:
    """Numerators and a denominator that solve an augmented system of polynomials."""
    size, width = len(rows), rows.shape[1] - len(rows)
    degree = sum(max(poly.degree() for poly in row) for row in rows)
    bits = 64 + sum(max(poly.height_bits() for poly in row) for row in rows) // 4
    while True:
        work = size * (size + 8 * width) * width**0.5 * (degree * bits) ** 1.5 / 250
        spend(work, *symbolic_system(size))
        base = next(p for p in map(fmpz, count((1 << bits) + 1, 2)) if p.is_probable_prime())
        values = [[poly(base) for poly in row] for row in rows]
        left, right = (fmpz_mat([row[own] for row in values]) for own in np.s_[:size, size:])
        tops, bottom = left.solve(right).numer_denom()
        numbers = [bottom, *tops.entries()]
        lost = reduce(lambda known, v: known * _lost_factor(v * known, int(base)), numbers, 1)
        found = objects(
            fmpz_poly(_digits(value * lost, base, value.bit_length() // bits + 3))
            for value in numbers
        )
        guess = found[1:].reshape(size, width)
        if (rows[:, :size].dot(guess) == rows[:, size:] * found[:1]).all():
            return guess, found[0]
        bits = 2 * bits + 1

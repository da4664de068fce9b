"""Linear systems in one parameter or exponential x, solved at one huge integer.

Written in base B, the value of an integer polynomial at x = B has the coefficients as its digits,
if they are all below B/2 (Kronecker's substitution). So the solution at x = B suggests the
solution in x. That is checked by multiplying it out, and if it fails, B was too small.
"""

from functools import reduce
from itertools import count
from math import gcd

import numpy as np
from flint import fmpq_mpoly, fmpq_poly, fmpz, fmpz_mat, fmpz_poly

from exact_gibbs.algebra.linalg.reconstruction import small_multiple
from exact_gibbs.algebra.scalars.fields import Field
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, ratio
from exact_gibbs.algebra.scalars.vectors import Array, boxed, objects
from exact_gibbs.budget import spend


def solve(rows: Array, field: Field, variable: int, what: str, advice: str) -> Array:
    """Solve an augmented system whose entries hold only this variable of the field's ring.

    `what` and `advice` are for a refusal.
    """

    def as_scalar(poly: fmpz_poly) -> Scalar:
        """A polynomial in x as a scalar of the field."""
        before, after = (0,) * variable, (0,) * (len(field.exprs) - variable - 1)
        terms = {(*before, stride * k, *after): c for k, c in enumerate(poly.coeffs()) if c}
        return ratio(field, field.ring.from_dict(terms))

    polys = np.array([_cleared(row, variable) for row in rows])
    # Where only powers of xᵏ occur, as of exp(4β) for spins, xᵏ serves as the variable.
    stride = gcd(*(poly.deflation()[1] for poly in polys.flat if poly.degree() > 0)) or 1
    if stride > 1:
        polys = objects(fmpz_poly(p.coeffs()[::stride]) for p in polys.flat).reshape(polys.shape)
    size, width = len(rows), rows.shape[1] - len(rows)
    # By Cramer's rule, a minor has one column of the right side at most. This bounds its degree.
    left, right = polys[:, :size], polys[:, size:]
    degree = sum(max(map(fmpz_poly.degree, row)) for row in left)
    degree += max(map(fmpz_poly.degree, right.flat))
    # The product of the rows' heights roughly bounds the coefficients. Most are much shorter.
    bits = 64 + sum(max(map(fmpz_poly.height_bits, row)) for row in left) // 4
    bits += max(map(fmpz_poly.height_bits, right.flat))
    while True:
        # Fits to FLINT's times, for a solution of degree·bits bits and for finding a prime base.
        work = size * (size + 8 * width) * width**0.7 * (degree * bits) ** 1.5 / 250
        checking = width * size**2 * (1000 + degree * bits / 4)
        spend(work + checking + bits**3 / 30, what, advice)
        numerators, denominator = _guess(polys, bits)
        if (left.dot(numerators) == right * boxed(denominator)).all():
            inverse = 1 / as_scalar(denominator)
            return objects(as_scalar(top) * inverse for top in numerators.flat).reshape(size, width)
        bits = 2 * bits + 1


def univariate(poly: fmpq_mpoly, variable: int) -> fmpq_poly:
    """A polynomial in which only this variable occurs, as a polynomial in one variable."""
    result = fmpq_poly()
    for powers, coefficient in poly.terms():
        result[int(powers[variable])] = coefficient
    return result


def _cleared(row: Array, variable: int) -> Array:
    """A multiple of a row, as polynomials with integer coefficients and no common factor."""

    def as_fraction(value: Scalar) -> tuple[fmpq_poly, fmpq_poly]:
        """The numerator and denominator, as polynomials in x."""
        if isinstance(value, Ratio):
            return univariate(value.numerator, variable), univariate(value.denominator, variable)
        return fmpq_poly([value]), fmpq_poly([1])

    fractions = list(map(as_fraction, row))
    common = reduce(lambda a, b: a * (b / a.gcd(b)), (bottom for _, bottom in fractions))
    polys = [top * (common / bottom) for top, bottom in fractions]
    scale = reduce(fmpz.lcm, (poly.denom() for poly in polys))
    integer_polys = [(poly * scale).numer() for poly in polys]
    factor = reduce(fmpz_poly.gcd, integer_polys)
    return objects(poly / factor for poly in integer_polys)


def _guess(polys: Array, bits: int) -> tuple[Array, fmpz_poly]:
    """The numerators and denominator that the solution at a base of so many bits suggests.

    The base is prime, so that any factor which `_lost_factor` must divide by has an inverse.
    """
    size = len(polys)
    base = next(p for p in map(fmpz, count((1 << bits) + 1, 2)) if p.is_probable_prime())
    values = [[poly(base) for poly in row] for row in polys]
    left, right = fmpz_mat([row[:size] for row in values]), fmpz_mat([row[size:] for row in values])
    numerators, denominator = left.solve(right).numer_denom()
    numbers = [denominator, *numerators.entries()]
    lost = 1
    for number in numbers:
        lost *= _lost_factor(number * lost, int(base))
    guess = objects(  # with spare digits for `lost`; a wrong guess fails the caller's check
        fmpz_poly(_digits(number * lost, base, number.bit_length() // bits + 3))
        for number in numbers
    )
    return guess[1:].reshape(size, -1), guess[0]


def _lost_factor(value: fmpz, base: int) -> int:
    """The least q for which q·value appears to have short digits.

    Coprime polynomials may have values with a small common factor, which FLINT cancels. The digits
    of what is left are fractions modulo the base, so their denominators are read off one by one.
    """
    lost = 1
    while value.bit_length() >= base.bit_length() and lost <= base:
        fraction = small_multiple(int(value % base), base)
        if fraction is None:  # no short digit: the base is too small, as `solve` will find
            break
        digit, denominator = fraction
        value, lost = (value * denominator - digit) // base, lost * denominator
    return lost


def _digits(value: fmpz, base: fmpz, length: int) -> list[fmpz]:
    """So many digits between −base/2 and base/2, lowest first. Halving keeps it subquadratic."""
    if length == 1:
        return [value]
    half = length // 2
    unit = base**half
    high, low = divmod(value + unit // 2, unit)
    return _digits(low - unit // 2, base, half) + _digits(high, base, length - half)

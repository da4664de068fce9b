"""Solving a linear recurrence: one mode for each irreducible factor of its polynomial.

Σ a_n z^(−n−1) = A(z)/χ(z), and partial fractions split that by factor. The mode of a factor p is
Σ_j m^j Σ_λ q_j(λ)/p′(λ)·λ^m over the roots of p, where m counts steps from `valid_from`. Keeping
p′ in the denominator avoids inverting it modulo p, which would swell the numbers.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import sympy as sp
from flint import acb, acb_poly

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.solve import solve
from exact_gibbs.algebra.roots.expressions import SumOverRoots, root_balls, square_root
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.conversion import Scalar, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.polynomials import (
    Poly,
    Z,
    as_tuple,
    divide,
    factorise,
    inverse_modulo,
    polynomial,
)
from exact_gibbs.algebra.scalars.rational_functions import Ratio, ratio
from exact_gibbs.algebra.scalars.vectors import objects
from exact_gibbs.algebra.sequences.recurrences import Recurrent


class Mode(NamedTuple):
    factor: Poly
    weights: tuple[Poly, ...]
    """q_0, q_1, …: as many as the factor's multiplicity."""


def delay(sequence: Recurrent) -> int:
    """The multiplicity of the root 0: the first n from which the modes give the sequence."""
    return next(k for k, coefficient in enumerate(sequence.polynomial.coeffs()) if coefficient)


def modes(sequence: Recurrent) -> list[Mode]:
    """The modes of the sequence from its delay on."""
    skip = delay(sequence)
    whole = polynomial(sequence.polynomial.coeffs()[skip:])
    if not (order := whole.degree()):
        return []
    top = polynomial((whole * polynomial(sequence.first[skip:][::-1])).coeffs()[order:])
    *others, (largest, multiplicity) = factorise(whole)
    found, rest = [], top
    for factor, power in others:
        cofactor = divide(whole, own := factor**power)[0]
        part = divide(divide(top, own)[1] * inverse_modulo(cofactor, own), own)[1]
        found.append(_mode(factor, power, part))
        rest = rest - part * cofactor
    cofactor = prod((factor**power for factor, power in others), start=polynomial([ONE]))
    return [*found, _mode(largest, multiplicity, divide(rest, cofactor)[0])]


def _mode(factor: Poly, power: int, top: Poly) -> Mode:
    if power == 1:
        return Mode(factor, (top,))
    degree, size = factor.degree(), factor.degree() * power
    simple = _series(polynomial([ONE]), factor, size + degree)
    basis = [m**j * simple[m + i] for m in range(size) for j in range(power) for i in range(degree)]
    values = objects(_series(top, factor**power, size)).reshape(size, 1)
    solution = solve(objects(basis).reshape(size, size), values).reshape(power, degree)
    return Mode(factor, tuple(map(polynomial, solution)))


def _series(top: Poly, bottom: Poly, count: int) -> list[Scalar]:
    """The first coefficients of top/bottom in powers of 1/z."""
    whole = divide(top * Z**count, bottom)[0]
    return [whole[count - 1 - m] for m in range(count)]


def formula(mode: Mode, steps: sp.Expr, domain: Domain) -> sp.Expr:
    """The mode after so many steps, as a paper would write it."""
    p, weights = mode

    def growing(values: Sequence[Scalar]) -> sp.Expr:
        return sp.Add(*(to_sympy(value) * steps**j for j, value in enumerate(values)))

    if p.degree() == 1:
        weight, root = growing([q[0] for q in weights]), to_sympy(-p[0])
        if weight.free_symbols.isdisjoint(steps.free_symbols) and root.free_symbols:
            return sp.powsimp(weight * root**steps, combine="exp")
        return weight * root**steps
    if p.degree() == 2:
        middle = -p[1] / 2
        spread = square_root(middle**2 - p[0], domain)
        even = growing([q[1] / 2 for q in weights])
        odd = growing([(q[0] + q[1] * middle) / 2 for q in weights]) / spread
        return sp.Add(
            *((even + s * odd) * (to_sympy(middle) + s * spread) ** steps for s in (1, -1))
        )
    return sp.Add(
        *(
            steps**j * SumOverRoots(as_tuple(p), as_tuple(q), steps)
            for j, q in enumerate(weights)
            if q.degree() >= 0
        )
    )


def divisors(mode: Mode) -> list[Scalar]:
    """The scalars that `formula` divides by."""
    p, weights = mode
    values = [c for poly in (p, *weights) for c in poly.coeffs()]
    poles = [ratio(c.field, c.denominator) for c in values if isinstance(c, Ratio)]
    return poles + [p[1] ** 2 - 4 * p[0]] * (p.degree() == 2)


def enclose_terms(mode: Mode, steps: int) -> list[acb]:
    """Balls around the mode's terms, one for each root, at the working precision."""
    slope, *weights = (
        acb_poly([enclose(c) for c in poly.coeffs()])
        for poly in (mode.factor.derivative(), *mode.weights)
    )
    return [
        sum(q(root) * steps**j for j, q in enumerate(weights)) / slope(root) * root**steps
        for root in root_balls(as_tuple(mode.factor))
    ]

"""All the eigenvalues of a kernel, and its characteristic polynomial det(z − K)."""

from collections import Counter
from functools import partial

import sympy as sp

from exact_gibbs.algebra.roots.expressions import roots_by_modulus, roots_of, z
from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.polynomials import as_expr, is_symbolic
from exact_gibbs.analysis.special_cases import (
    DictWithExceptions,
    Exceptions,
    Formulas,
    by_cases,
    exceptions_to,
)
from exact_gibbs.analysis.spectral.rates import factors_of, polynomial_of
from exact_gibbs.kernels.kernel import Fixing, Kernel, require_kernel
from exact_gibbs.kernels.special_values import critical_values


def _variable(kernel: Kernel) -> sp.Symbol:
    """The z of det(z − K), kept apart from a parameter of that name."""
    return sp.Dummy("z") if "z" in require_kernel(kernel).domain.symbols else z


def _coefficients(kernel: Kernel, fixing: Fixing) -> Formulas:
    """The coefficients of det(z − K), by degree. They change only where the chain loses a state.

    A state of the support is lost where its weight vanishes; any other, where the way to it does.
    """
    fixed = fixing.kernel(require_kernel(kernel))
    by_degree = dict(enumerate(map(to_sympy, polynomial_of(fixed).coeffs())))
    leaves_support = len(fixed.chain) > len(fixed.base.support)
    return Formulas(by_degree, fixed.domain, critical_values(fixed, graph=leaves_support))


def _exceptions(kernel: Kernel) -> Exceptions:
    """The values at which the characteristic polynomial is not its general formula."""
    return exceptions_to(partial(_coefficients, kernel), sp.S.Zero) if kernel.parameters else ()


def characteristic_polynomial(kernel: Kernel) -> sp.Poly:
    """det(z − K) over the kernel's states.

    >>> import exact_gibbs as eg
    >>> characteristic_polynomial(eg.systematic_scan(eg.models.two_spins("1/2")))
    Poly(z**4 - 5/4*z**3 + 1/4*z**2, z, domain='QQ')
    """
    by_degree = by_cases(partial(_coefficients, kernel), absent=sp.S.Zero)
    coefficients = [by_degree[degree] for degree in sorted(by_degree, reverse=True)]
    if any(isinstance(c, sp.Piecewise) for c in coefficients):  # EX takes any expression
        return sp.Poly.from_list(coefficients, _variable(kernel), domain=sp.EX)
    return sp.Poly.from_list(coefficients, _variable(kernel), field=True)


def characteristic_factors(kernel: Kernel) -> DictWithExceptions[sp.Expr, int]:
    """The monic irreducible factors of det(z − K), lowest degree first, with multiplicities.

    >>> import exact_gibbs as eg
    >>> characteristic_factors(eg.from_matrix([[0, 1, 0], [0, 0, 1], [1, 0, 0]]))
    {z - 1: 1, z**2 + z + 1: 1}
    """
    variable = _variable(kernel)
    factors = [(as_expr(part, variable), k) for part, k in factors_of(kernel)]
    return DictWithExceptions(factors, _exceptions(kernel))


def spectrum(kernel: Kernel) -> DictWithExceptions[sp.Expr, int]:
    """The eigenvalues with their algebraic multiplicities; numbers by decreasing modulus.

    The dict's `exceptions` are the values of the parameters at which the eigenvalues are others.

    >>> import exact_gibbs as eg
    >>> spectrum(eg.systematic_scan(eg.models.two_spins()))
    {1: 1, r**2: 1, 0: 2}
    """
    if not is_symbolic(polynomial_of(kernel)):
        return DictWithExceptions(roots_by_modulus(factors_of(kernel)), _exceptions(kernel))
    multiplicities: Counter[sp.Expr] = Counter()
    for factor, power in factors_of(kernel):
        for root in roots_of(factor, kernel.domain):
            multiplicities[root] += power
    # Formulas cannot be ordered by modulus, but 1 goes first and 0 last.
    ordered = sorted(multiplicities.items(), key=lambda item: (item[0] != 1, item[0] == 0))
    return DictWithExceptions(ordered, _exceptions(kernel))

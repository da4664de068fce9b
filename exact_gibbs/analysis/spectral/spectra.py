"""Eigenvalues, and the quantities that are read from them.

The gap is 1 − the largest modulus left after removing one eigenvalue 1, so it is 0 for a chain with
two closed classes or a periodic one. All are per step.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from math import isqrt
from typing import Any

import sympy as sp
from flint import arb, fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.charpoly import narrowed
from exact_gibbs.algebra.linalg.operators import is_rational
from exact_gibbs.algebra.quantity import Quantity
from exact_gibbs.algebra.roots.crossings import is_symbolic
from exact_gibbs.algebra.roots.expressions import Root, roots_by_modulus, roots_of, z
from exact_gibbs.algebra.roots.piecewise_radius import Profile, holds
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.conversion import exact, to_sympy
from exact_gibbs.algebra.scalars.numbers import sympy_rational
from exact_gibbs.algebra.scalars.polynomials import as_expr
from exact_gibbs.analysis.special_cases import (
    DictWithExceptions,
    Exceptions,
    Formulas,
    by_cases,
    exceptions_to,
)
from exact_gibbs.analysis.spectral.rates import factors_of, polynomial_of, spectral_rate
from exact_gibbs.errors import KernelError, ModelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Fixing, Kernel, compose, require_target
from exact_gibbs.kernels.reference import chain_of, critical_values, require_kernel
from exact_gibbs.kernels.reversal import time_reversal
from exact_gibbs.kernels.scans import systematic_scan
from exact_gibbs.markov.gap_general import dominant_gap
from exact_gibbs.markov.gap_reversible import reversible_gap
from exact_gibbs.targets.target import Target

_EXACT_STATES = 16  # up to this size the exact gap is the quickest way to its bounds
_EXACT_RANK = 32  # the same for a chain that is not reversible
_DIGITS = 2000
_SHORT_SPECTRUM = 64  # states, up to which a root of the characteristic polynomial can be shown


def _variable(kernel: Kernel) -> sp.Symbol:
    return sp.Dummy("z") if "z" in require_kernel(kernel).domain.symbols else z


def _coefficients(kernel: Kernel, fixing: Fixing) -> Formulas:
    """Those of det(z − K), by degree. The polynomial changes where the chain loses a state."""
    chain = fixing.kernel(require_kernel(kernel))
    by_degree = dict(enumerate(map(to_sympy, polynomial_of(chain).coeffs())))
    strays = len(chain.chain.states) > len(chain.base.support)
    return Formulas(by_degree, chain.domain, critical_values(chain, graph=strays))


def _exceptions(kernel: Kernel) -> Exceptions:
    """The values at which the characteristic polynomial is not its general formula."""
    if not kernel.parameters:
        return ()
    derive = partial(_coefficients, kernel)
    return exceptions_to(derive(Fixing({})), derive, sp.S.Zero)


def characteristic_polynomial(kernel: Kernel) -> sp.Poly:
    """det(z − K) over the kernel's states.

    >>> import exact_gibbs as eg
    >>> characteristic_polynomial(eg.systematic_scan(eg.models.two_spins("1/2")))
    Poly(z**4 - 5/4*z**3 + 1/4*z**2, z, domain='QQ')
    """
    by_degree = by_cases(partial(_coefficients, kernel), absent=sp.S.Zero)
    coefficients = [by_degree[degree] for degree in sorted(by_degree, reverse=True)]
    if any(isinstance(c, sp.Piecewise) for c in coefficients):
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
    found: Counter[sp.Expr] = Counter()
    for part, power in factors_of(kernel):
        for root in roots_of(part, kernel.domain):
            found[root] += power
    ordered = sorted(found.items(), key=lambda item: (item[0] != 1, item[0] == 0))
    return DictWithExceptions(ordered, _exceptions(kernel))


def _in_each_piece(function: Callable[[sp.Expr], sp.Expr], value: sp.Expr) -> sp.Expr:
    """A function of a value, taken inside each piece if it has pieces."""
    if not isinstance(value, sp.Piecewise):
        return function(value)
    return sp.Piecewise(*((_in_each_piece(function, v), c) for v, c in value.args), evaluate=False)


def gap_of(kernel: Kernel) -> Quantity:
    """The spectral gap."""
    return Quantity(
        "the gap",
        lambda: _in_each_piece(_complement, spectral_rate(kernel).expr()),
        partial(_enclosed_gap, kernel),
        chain_of(kernel).formula_length(_SHORT_SPECTRUM),
        list(kernel.domain.symbols),
    )


def spectral_gap(kernel: Kernel) -> sp.Expr:
    """1 − the largest modulus left after removing one eigenvalue 1.

    With one parameter it is piecewise where the leading eigenvalue changes.

    >>> import exact_gibbs as eg
    >>> spectral_gap(eg.random_scan(eg.models.two_spins()))
    1/2 - Abs(r)/2
    """
    return gap_of(kernel).exact()


def _complement(rate: sp.Expr) -> sp.Expr:
    """1 − rate, as one fraction where it is one."""
    return (
        1 - rate
        if rate.has(sp.Abs, Root) or not rate.is_rational_function() or not rate.free_symbols
        else to_sympy(1 - exact(rate))
    )


def _stuck(rate: Profile) -> Iterator[Any]:
    """Conditions under which the rate is 1, where the formula for 1/gap would divide by 0."""
    for at, own in rate.special:
        for where in [sp.true] if own.expr() == 1 else _stuck(own):
            yield holds(at, rate.domain) & where


def relaxation_time(kernel: Kernel) -> sp.Expr:
    """1/gap, in steps; `oo` if the gap is 0.

    >>> import exact_gibbs as eg
    >>> relaxation_time(eg.random_scan(eg.models.two_spins("1/2")))
    4
    """
    rate = spectral_rate(kernel)
    time = _in_each_piece(lambda own: sp.oo if own == 1 else 1 / _complement(own), rate.expr())
    stuck = [(sp.oo, where) for where in _stuck(rate)]
    rest = time.args if isinstance(time, sp.Piecewise) else [(time, True)]
    return sp.Piecewise(*stuck, *rest, evaluate=False) if stuck and time is not sp.oo else time


def operator_norm(kernel: Kernel) -> sp.Expr:
    """The norm of K on the functions of mean 0 in L²(π). The kernel must keep its target.

    It is the most that one step can leave of a correlation. It equals 1 − gap for a reversible
    kernel, and may be larger for others.

    >>> import exact_gibbs as eg
    >>> operator_norm(eg.systematic_scan(eg.models.two_spins()))
    Abs(r)
    """
    there_and_back = _there_and_back(kernel)
    try:
        return spectral_rate(there_and_back).expr(fmpq(1, 2))
    except TooLargeError as error:
        hinted = str(error).replace("spectral_gap_bounds", "operator_norm_bounds")
        raise TooLargeError(hinted) from None


def _there_and_back(kernel: Kernel) -> Kernel:
    """K·K*, whose rate is the square of the norm."""
    if require_kernel(kernel).target is None and not chain_of(kernel).classes.closed.all():
        raise KernelError(
            "the matrix has transient states, which L²(π) does not see; give the matrix of its "
            "closed class, or use spectral_gap"
        )
    return compose([kernel, time_reversal(kernel)])


def operator_norm_bounds(kernel: Kernel, digits: int = 10) -> tuple[sp.Rational, sp.Rational]:
    """Rationals below and above `operator_norm`, where its exact value is too long.

    1 − norm² is known to so many significant digits.

    >>> import exact_gibbs as eg
    >>> sweep = eg.systematic_scan(eg.models.ising(eg.models.path(2), beta=1))
    >>> [round(float(bound), 6) for bound in operator_norm_bounds(sweep)]  # tanh(1)
    [0.761594, 0.761594]
    """
    low, high = spectral_gap_bounds(_there_and_back(kernel), digits)
    unit = 10 ** (len(str(low.q // max(low.p, 1))) + int(digits) + 1)
    below, above = sp.floor((1 - high) * unit**2), sp.ceiling((1 - low) * unit**2)
    root = isqrt(above)
    return sp.Rational(isqrt(max(below, 0)), unit), sp.Rational(root + (root**2 < int(above)), unit)


def maximal_correlation(target: Target, first: Any = None, second: Any = None) -> sp.Expr:
    """The largest correlation of a function of some variables with a function of others.

    `first` and `second` are names or tuples of names. By default `first` is the first variable,
    and `second` all the others. Its square is the rate of the sweep of the two blocks.

    >>> import exact_gibbs as eg
    >>> maximal_correlation(eg.models.ising(eg.models.path(3), 3), "s0", "s2")
    1/4
    """
    space = require_target(target).space
    one = space.variables(space.names[0] if first is None else first)
    rest = [i for i in range(len(space.names)) if i not in one]
    other = rest if second is None else space.variables(second)
    if not one or not other or set(one) & set(other):
        raise ModelError("a correlation needs two blocks of variables with none in common")
    blocks = [tuple(space.names[i] for i in block) for block in (one, other)]
    joint = target if len(other) == len(rest) else target.marginal(*blocks[0], *blocks[1])
    return spectral_rate(systematic_scan(joint, blocks)).expr(fmpq(1, 2))


def spectral_gap_bounds(kernel: Kernel, digits: int = 10) -> tuple[sp.Rational, sp.Rational]:
    """Rationals below and above the gap that agree to so many significant digits.

    They need no characteristic polynomial, so they reach larger chains than `spectral_gap`.

    >>> import exact_gibbs as eg
    >>> ring = eg.models.ising(eg.models.ring(4), 1000)
    >>> [float(bound) for bound in spectral_gap_bounds(eg.systematic_scan(ring), 3)]
    [3.9999e-06, 4e-06]
    """
    return gap_of(kernel).bounds(digits)


def _enclosed_gap(kernel: Kernel, digits: int) -> tuple[sp.Rational, sp.Rational]:
    if digits > _DIGITS:
        raise TooLargeError(f"{digits:,} digits are past the limit of {_DIGITS:,}")
    if chain_of(kernel).never_forgets:
        return sp.S.Zero, sp.S.Zero
    bits, operator = 10 * int(digits) // 3 + 8, kernel.chain.operator
    size, core, found = operator.shape[0], narrowed(operator), None
    rational = is_rational(core)
    if (_EXACT_STATES if rational else 2) < size <= limits.GAP_STATES and chain_of(
        kernel
    ).classes.closed.all():
        with suppress(TooLargeError):  # the stationary law may be out of reach
            found = reversible_gap(operator, chain_of(kernel).closed_laws[0][1], bits)
    if found is None and core.shape[0] > (_EXACT_RANK if rational else 2):
        found = dominant_gap(core, bits)
    if found is None:
        try:
            gap = spectral_gap(kernel)
        except TooLargeError:
            raise TooLargeError(
                f"the gap of {kernel.name} on {size:,} states is past the limits: "
                f"{limits.GAP_STATES:,} states if it is reversible, else a rank of about 700; "
                "use a smaller model"
            ) from None
        if gap.is_Rational:
            return gap, gap
        found = bounds(gap, bits)
    low, high = found
    if not (high - low) * 2 ** (bits - 2) < low:
        raise UndecidedError(f"cannot reach {digits} digits of so small a gap; use spectral_gap")
    unit = fmpq(10) ** (int(arb(low).log_base(10).lower().floor().fmpz()) - int(digits) - 1)
    return sympy_rational((low / unit).floor() * unit), sympy_rational((high / unit).ceil() * unit)

"""Eigenvalues, and the quantities that are read from them.

The gap is 1 − the largest modulus left after removing one eigenvalue 1, so it is 0 for a chain with
two closed classes or a periodic one. All are per step.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import isqrt
from typing import Any

import sympy as sp
from flint import arb, fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.charpoly import narrowed
from exact_gibbs.algebra.linalg.operators import is_rational
from exact_gibbs.algebra.quantity import Quantity
from exact_gibbs.algebra.roots.expressions import Root, roots_by_modulus, roots_of, z
from exact_gibbs.algebra.roots.piecewise_radius import Profile, holds
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.conversion import exact, to_sympy
from exact_gibbs.algebra.scalars.numbers import sympy_rational
from exact_gibbs.algebra.scalars.polynomials import as_expr, is_symbolic
from exact_gibbs.analysis.special_cases import (
    DictWithExceptions,
    Exceptions,
    Formulas,
    by_cases,
    exceptions_to,
)
from exact_gibbs.analysis.spectral.rates import factors_of, polynomial_of, spectral_rate
from exact_gibbs.errors import KernelError, ModelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.kernel import Fixing, Kernel, compose, require_kernel, require_target
from exact_gibbs.kernels.reversal import time_reversal
from exact_gibbs.kernels.scans import systematic_scan
from exact_gibbs.kernels.special_values import critical_values
from exact_gibbs.markov.chain import Chain
from exact_gibbs.markov.gap_general import general_gap
from exact_gibbs.markov.gap_reversible import reversible_gap
from exact_gibbs.targets.target import Target

# Up to this many states of a rational chain, the exact gap is the quickest way to its bounds.
_EXACT_STATES = 16
_EXACT_RANK = 32  # the same for the rank of one that is not reversible
_EXACT_IRRATIONAL = 2  # the same for both where the entries are not rational: the gap is an entry
_MOST_DIGITS = 2000  # the iterations that bound a gap work with numbers of this length throughout
_SHORT_SPECTRUM = 64  # states, up to which a root of the characteristic polynomial can be shown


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
    """1 − rate, over one denominator if it is a rational function of the parameters."""
    if rate.free_symbols and not rate.has(sp.Abs, Root) and rate.is_rational_function():
        return to_sympy(1 - exact(rate))
    return 1 - rate


def _where_rate_is_one(rate: Profile) -> Iterator[Any]:
    """The special values at which the formula for 1/gap would divide by 0, as conditions."""
    for point, rate_there in rate.special:
        narrower = [sp.true] if rate_there.expr() == 1 else _where_rate_is_one(rate_there)
        for condition in narrower:
            yield holds(point, rate.domain) & condition


def relaxation_time(kernel: Kernel) -> sp.Expr:
    """1/gap, in steps; `oo` if the gap is 0.

    >>> import exact_gibbs as eg
    >>> relaxation_time(eg.random_scan(eg.models.two_spins("1/2")))
    4
    """
    rate = spectral_rate(kernel)
    time = _in_each_piece(
        lambda piece: sp.oo if piece == 1 else 1 / _complement(piece), rate.expr()
    )
    infinite = [(sp.oo, condition) for condition in _where_rate_is_one(rate)]
    # Those cases go first, since SymPy takes the first piece that applies.
    if not infinite or time is sp.oo:
        return time
    elsewhere = time.args if isinstance(time, sp.Piecewise) else [(time, True)]
    return sp.Piecewise(*infinite, *elsewhere, evaluate=False)


def norm_of(kernel: Kernel) -> Quantity:
    """The operator norm. With K* the time reversal, its square is the rate of K·K*."""
    if require_kernel(kernel).target is None and not kernel.chain.classes.closed.all():
        raise KernelError(
            "the matrix has transient states, which L²(π) does not see; give the matrix of its "
            "closed class, or use spectral_gap"
        )
    there_and_back = compose([kernel, time_reversal(kernel)])
    gap = gap_of(there_and_back)

    def formula() -> sp.Expr:
        try:
            return spectral_rate(there_and_back).expr(fmpq(1, 2))
        except TooLargeError as error:
            raise TooLargeError(
                f"the exact norm of {kernel.name} needs a characteristic polynomial that is past "
                "the limits; use operator_norm_bounds"
            ) from error

    def enclose(digits: int) -> tuple[sp.Expr, sp.Expr]:
        """√(1 − gap), rounded outwards at a place that keeps the significant digits of the gap."""
        low, high = gap.enclose(digits)
        leading_zeros = len(str(low.q // max(low.p, 1)))
        unit = 10 ** (leading_zeros + digits + 1)
        # ⌊√m⌋ is isqrt(m), and ⌈√m⌉ is isqrt(m − 1) + 1 for m ≥ 1.
        below, above = sp.floor((1 - high) * unit**2), sp.ceiling((1 - low) * unit**2)
        rounded_up = isqrt(above - 1) + 1 if above else 0
        return sp.Rational(isqrt(max(below, 0)), unit), sp.Rational(rounded_up, unit)

    return replace(gap, name="the operator norm", exact=formula, enclose=enclose)


def operator_norm(kernel: Kernel) -> sp.Expr:
    """The norm of K on the functions of mean 0 in L²(π). The kernel must keep its target.

    It is the most that one step can leave of a correlation. It equals 1 − gap for a reversible
    kernel, and may be larger for others.

    >>> import exact_gibbs as eg
    >>> operator_norm(eg.systematic_scan(eg.models.two_spins()))
    Abs(r)
    """
    return norm_of(kernel).exact()


def operator_norm_bounds(kernel: Kernel, digits: int = 10) -> tuple[sp.Rational, sp.Rational]:
    """Rationals below and above `operator_norm`, where its exact value is too long.

    1 − norm² is known to so many significant digits.

    >>> import exact_gibbs as eg
    >>> sweep = eg.systematic_scan(eg.models.ising(eg.models.path(2), beta=1))
    >>> [round(float(bound), 6) for bound in operator_norm_bounds(sweep)]  # tanh(1)
    [0.761594, 0.761594]
    """
    return norm_of(kernel).bounds(digits)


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
    """Decimals below and above the gap, from proved numerical bounds or else the exact value."""
    if digits > _MOST_DIGITS:
        raise TooLargeError(f"{digits:,} digits are past the limit of {_MOST_DIGITS:,}")
    if kernel.chain.never_forgets:
        return sp.S.Zero, sp.S.Zero
    bits = 10 * digits // 3 + 8  # a digit has less than 10/3 bits
    interval = _numerical_gap(kernel.chain, bits)
    if interval is None:
        try:
            gap = spectral_gap(kernel)
        except TooLargeError as error:
            raise TooLargeError(
                f"the gap of {kernel.name} on {len(kernel.chain):,} states is past the limits: "
                f"{limits.GAP_STATES:,} states if it is reversible, else a rank of about 700; "
                "use a smaller model"
            ) from error
        if gap.is_Rational:
            return gap, gap
        interval = bounds(gap, bits)
    low, high = interval
    if not (high - low) * 2 ** (bits - 2) < low:  # the relative width, with 2 of the 8 spare bits
        raise UndecidedError(f"cannot reach {digits} digits of so small a gap; use spectral_gap")
    # Round outwards, two decimal places after the last digit that was asked for.
    unit = fmpq(10) ** (int(arb(low).log_base(10).lower().floor().fmpz()) - digits - 1)
    return sympy_rational((low / unit).floor() * unit), sympy_rational((high / unit).ceil() * unit)


def _numerical_gap(chain: Chain[Any], bits: int) -> tuple[fmpq, fmpq] | None:
    """Bounds that need no characteristic polynomial; None if that is quicker, or they fail.

    The caller has seen that there is one closed class. The method for reversible chains is tried
    first, and gives None for any other.
    """
    core = narrowed(chain.operator)  # a smaller matrix with the same non-zero eigenvalues
    few_states, low_rank = _EXACT_STATES, _EXACT_RANK
    if not is_rational(core):
        few_states = low_rank = _EXACT_IRRATIONAL
    interval = None
    if few_states < len(chain) <= limits.GAP_STATES and chain.classes.closed.all():
        with suppress(TooLargeError):  # the stationary law may be out of reach
            interval = reversible_gap(chain.operator, chain.closed_laws[0][1], bits)
    if interval is None and core.shape[0] > low_rank:
        return general_gap(core, bits)
    return interval

"""Rates of convergence as functions of the parameters, right at every admissible value.

A rate is the largest modulus among the roots of some polynomials. A `Profile` holds those
polynomials, and a profile of its own for each special value at which they are not the right ones.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from exact_gibbs import budget
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.charpoly import characteristic
from exact_gibbs.algebra.roots.crossings import resultant
from exact_gibbs.algebra.roots.piecewise_radius import Profile
from exact_gibbs.algebra.scalars.conversion import Point, parameters, show_point
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.polynomials import Poly, Z, factorise
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, poles
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm
from exact_gibbs.analysis.memo import remembered
from exact_gibbs.analysis.spectral.rational_rate import rational_rate
from exact_gibbs.analysis.spectral.structure import core_of
from exact_gibbs.errors import AssumptionError, KernelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.kernel import Fixing, Kernel, require_kernel
from exact_gibbs.kernels.special_values import all_located, critical_values, special_values

T = TypeVar("T")

_FACTORING_WORK = 410  # times terms²; the default budget then reaches 12,000 terms
_FACTORING_DEGREE = 16  # past it, the work grows with the degree too


def polynomial_of(kernel: Kernel) -> Poly:
    """det(z − K)."""

    def compute() -> Poly:
        chain = kernel.chain
        core = core_of(kernel).operator if chain.is_rational else chain.operator
        return characteristic(core) * Z ** (len(chain) - core.shape[0])

    return remembered(kernel, "characteristic", compute)


def factors_of(kernel: Kernel) -> list[tuple[Poly, int]]:
    """The monic irreducible factors of det(z − K), with their multiplicities."""
    return remembered(kernel, "factors", lambda: _factored(polynomial_of(kernel)))


def _factored(poly: Poly) -> list[tuple[Poly, int]]:
    """`factorise`, charged by the terms that hold parameters or irrational numbers."""
    terms = sum(len(c.numerator) for c in poly.coeffs() if isinstance(c, Ratio))
    what = f"finding the roots of a characteristic polynomial of {terms:,} terms"
    degree = sum(map(bool, poly.coeffs()))  # without the roots at 0, which cost nothing
    work = _FACTORING_WORK * terms**2 * max(degree / _FACTORING_DEGREE, 1)
    has_parameters = any(map(parameters, poly.coeffs()))
    budget.spend(
        work, what, "give the parameters values" if has_parameters else "use rational weights"
    )
    return factorise(poly)


def _special_points(values: Iterable[Scalar], domain: Domain) -> list[Point]:
    """`special_values` for a profile, which needs them all, or else `UndecidedError`."""
    return list(all_located(special_values(values, domain)))


def afresh(
    points: Iterable[Point], domain: Domain, derive: Callable[[Fixing, Domain], T]
) -> list[tuple[Point, T]]:
    """The special cases of a profile: each admissible point, with the result derived there.

    `derive` gets the substitution, and the domain of the parameters that it leaves free.
    """
    cases = []
    for point in {tuple(point.items()): point for point in points}.values():
        try:
            remaining = domain.at(point)
        except AssumptionError:  # a zero in several parameters may lie outside the domain
            continue
        try:
            cases.append((point, derive(Fixing(point), remaining)))
        except KernelError as error:
            raise KernelError(
                f"at {show_point(point)}, {error}; or leave that value out with `assume`"
            ) from None
    return cases


def spectral_rate(kernel: Kernel, domain: Domain | None = None) -> Profile:
    """The largest modulus that is left after removing one eigenvalue 1.

    `domain` is where it is wanted, by default the kernel's. Where a weight or a transition
    vanishes, the chain may have other states, so it is derived afresh.
    """
    domain = domain or require_kernel(kernel).domain
    if chain_of(kernel).never_forgets:  # the rate is 1, and needs no characteristic polynomial
        factors = [Z - 1]
    elif (rate := rational_rate(kernel)) is not None:
        factors = [Z - rate]
    else:
        factors = [factor for factor, power in factors_of(kernel) if factor != Z - 1 or power > 1]
    points = _special_points(critical_values(kernel, graph=True), domain)
    special = afresh(
        points, domain, lambda fixing, rest: spectral_rate(fixing.kernel(kernel), rest)
    )
    return Profile(factors, domain, special)


def observed_rate(form: ClosedForm, domain: Domain) -> Profile:
    """The rate of a closed form, also where its leading term happens to vanish.

    A root stops counting where it is also a root of the numerator of the generating function, so
    that their resultant is 0, and where it becomes 1 and joins the constant term.
    """
    if not domain.symbols:
        return Profile(form.factors, domain)
    if len(domain.symbols) > 1:  # the zeros of a resultant are then curves, and not a few points
        return Profile(form.factors, domain, doubt="the leading term may vanish at some values")
    recurrence, first_terms = form.sequence
    numerator = form.sequence.top
    try:
        critical = [*form.critical, *poles([*recurrence.coeffs(), *first_terms])]
        points = _special_points(critical, domain)
        for factor in form.factors:
            losses = _special_points([resultant(factor, numerator), factor(ONE)], domain)
            points += [point for point in losses if not form.keeps_rate(factor, point)]
    except (UndecidedError, TooLargeError) as error:
        return Profile(form.factors, domain, doubt=str(error))
    special = afresh(
        points, domain, lambda fixing, rest: observed_rate(form.rederive(fixing), rest)
    )
    return Profile(form.factors, domain, special)

"""Rates of convergence as profiles over the parameters, right at every admissible value."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from exact_gibbs import budget
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.charpoly import characteristic
from exact_gibbs.algebra.roots.crossings import resultant
from exact_gibbs.algebra.roots.piecewise_radius import Profile
from exact_gibbs.algebra.scalars.conversion import Point, show_point
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.polynomials import Poly, Z, factorise
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, ratio
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm
from exact_gibbs.errors import AssumptionError, KernelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.reference import chain_of, critical_values, edges, require_kernel

T = TypeVar("T")

_FACTORING_WORK = 6600  # times terms²; the default budget then reaches 3,000 terms


def polynomial_of(kernel: Kernel) -> Poly:
    """det(z − K)."""
    if "characteristic" not in require_kernel(kernel).memo:
        kernel.memo["characteristic"] = characteristic(kernel.chain.operator)
    return kernel.memo["characteristic"]


def factors_of(kernel: Kernel) -> list[tuple[Poly, int]]:
    """Its monic irreducible factors, with their multiplicities."""
    poly = polynomial_of(kernel)
    if "factors" not in kernel.memo:
        terms = sum(len(c.numerator) for c in poly.coeffs() if isinstance(c, Ratio))
        budget.spend(
            _FACTORING_WORK * terms**2,
            f"finding the roots of a characteristic polynomial of {terms:,} terms",
            "use rational weights or spectral_gap_bounds",
        )
        kernel.memo["factors"] = factorise(poly)
    return list(kernel.memo["factors"])


def poles(values: Iterable[Scalar]) -> list[Scalar]:
    """The denominators."""
    return [ratio(value.field, value.denominator) for value in values if isinstance(value, Ratio)]


def afresh(
    points: Iterable[Point], domain: Domain, derive: Callable[[Fixing, Domain], T]
) -> list[tuple[Point, T]]:
    """The results at values of the parameters that the general formula may not cover."""
    found = []
    for point in {tuple(point.items()): point for point in points}.values():
        try:
            left = domain.at(point)
        except AssumptionError:  # a zero in several parameters may lie outside the domain
            continue
        try:
            found.append((point, derive(Fixing(point), left)))
        except KernelError as error:
            raise KernelError(
                f"at {show_point(point)}, {error}; or leave that value out with `assume`"
            ) from None
    return found


def spectral_rate(kernel: Kernel, domain: Domain | None = None) -> Profile:
    """The largest modulus that is left after removing one eigenvalue 1."""
    domain = domain or require_kernel(kernel).domain
    if chain_of(kernel).never_forgets:
        polys = [Z - 1]
    else:
        polys = [part for part, power in factors_of(kernel) if part != Z - 1 or power > 1]
    points = edges(critical_values(kernel, graph=True), domain)
    special = afresh(points, domain, lambda fix, left: spectral_rate(fix.kernel(kernel), left))
    return Profile(polys, domain, special)


def observed_rate(form: ClosedForm, domain: Domain) -> Profile:
    """The rate of a closed form, also where its leading term happens to vanish."""
    if not domain.symbols:
        return Profile(form.factors, domain)
    if len(domain.symbols) > 1:
        return Profile(form.factors, domain, doubt="the leading term may vanish at some values")
    whole, first = form.sequence
    top = form.sequence.top
    try:
        points = edges([*form.critical, *poles([*whole.coeffs(), *first])], domain)
        for poly in form.factors:
            losses = edges([resultant(poly, top), poly(ONE)], domain)
            points += [point for point in losses if not form.keeps_rate(poly, point)]
    except (UndecidedError, TooLargeError) as error:
        return Profile(form.factors, domain, doubt=str(error))
    special = afresh(points, domain, lambda fix, left: observed_rate(form.rederive(fix), left))
    return Profile(form.factors, domain, special)

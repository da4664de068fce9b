"""What a claim must assume of its parameters.

The checker accepts only signs that are evident from a claim's assumptions, while the model's
domain can decide far more. So the writer runs the checker twice. The first run is a trial, which
asks the domain for each sign that the checker lacks and assumes it. The second is the ordinary
check, with those assumptions stated in the claim's scope.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.conversion import Point, exact, parameters, to_sympy
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import Scalar, factors
from exact_gibbs.certificates.checker.certificate import check_claim
from exact_gibbs.certificates.checker.formulas import Scope
from exact_gibbs.certificates.checker.limits import Rejected
from exact_gibbs.certificates.checker.model import Model
from exact_gibbs.certificates.checker.symbolic.ratios import Poly, Unknown
from exact_gibbs.certificates.checker.symbolic.signs import is_constant
from exact_gibbs.certificates.checker.symbolic.symbols import Symbols
from exact_gibbs.certificates.encoding import Json, formula
from exact_gibbs.errors import UndecidedError


class Checked(NamedTuple):
    """A claim that the checker accepted, the model that it built, and what was assumed."""

    claim: Json
    model: Model
    assumed: Sequence[Constraint]


class _TrialSymbols(Symbols):
    """Assumes each sign that the checker cannot settle, and lists it in `assumed` by its text."""

    def __init__(self, scope: Scope, domain: Domain, assumed: dict[str, Constraint]) -> None:
        super().__init__(scope)
        self.domain, self.assumed = domain, assumed

    def settle(self, poly: Poly, needs_sign: bool) -> int:
        """Show that a polynomial is never 0 and, if `needs_sign`, that it has the sign returned.

        The checker's own test is tried three times, each with more assumed: nothing new, then the
        signs of the factors, since 1 + r > 0 and 1 − r > 0 read best, and then that of the whole.
        """
        if is_constant(poly):  # it has no parameter to assume anything of
            return super().settle(poly, needs_sign)
        with suppress(Rejected):
            return super().settle(poly, needs_sign)
        value = exact(self._expression(poly))
        # An even power is positive unless it is 0, so only odd ones need a sign. If one of those
        # takes both, fixing it would narrow the claim, although the whole may keep its sign.
        parts = [(part, needs_sign and power % 2 == 1) for part, power in factors(value)[1]]
        if not any(signed and self.domain.signs(part) >= {-1, 1} for part, signed in parts):
            for part, signed in parts:
                self._assume_of(part, signed)
        with suppress(Rejected):
            return super().settle(poly, needs_sign)
        self._assume_of(value, needs_sign)
        return super().settle(poly, needs_sign)

    def _assume_of(self, value: Scalar, needs_sign: bool) -> None:
        """Assume that a value is not 0, with the sign that it has in the domain.

        If it has both and one is needed, the claim covers the positive side, unless that is empty.
        """
        signs = self.domain.signs(value) - {0}
        if len(signs) > 1 and needs_sign:
            point = self.domain.example(*self.assumed.values(), Constraint(value, SIGNS[">"]))
            signs = SIGNS["<"] if point is None else SIGNS[">"]
        if signs == SIGNS["<"]:  # the format has only "positive" and "nonzero"
            value, signs = -value, SIGNS[">"]
        text, facts_before = formula(to_sympy(value)), dict(self.facts)
        self.assume(text, signs)
        if self.facts != facts_before:  # what told the checker nothing new is not stated
            self.assumed[text] = Constraint(value, signs)

    def _expression(self, poly: Poly) -> sp.Expr:
        """One of the checker's polynomials, in SymPy."""

        def power(unknown: Unknown, exponent: sp.Rational) -> sp.Expr:
            """An unknown is a named parameter, or else base**times, where no base means e."""
            if unknown.name:
                return self.domain.symbols[unknown.name] ** exponent
            base = self._expression(unknown.base) if unknown.base else sp.E
            return base ** (exponent * self._expression(((unknown.times, 1),)))

        terms = (
            sp.Mul(sp.Rational(coefficient), *(power(u, sp.Rational(e)) for u, e in monomial))
            for monomial, coefficient in poly
        )
        return sp.Add(*terms)


def check_within(
    document: Json,
    claim: Json,
    domain: Domain,
    at: Point,
    nonzero: Sequence[Scalar],
    at_example: Sequence[Constraint],
) -> Checked:
    """The claim with a scope in which it checks. `domain` is that of the parameters left by `at`.

    The values in `nonzero` are assumed not to be 0, whether or not the checker needs that.
    `at_example` are further conditions, which only the scope's example must meet.
    """
    # A product is not 0 if no factor is. Those that the domain keeps from 0 need no mention.
    assumed = {
        formula(to_sympy(part)): Constraint(part, SIGNS["!="])
        for value in nonzero
        for part, _ in factors(value)[1]
        if parameters(part) and 0 in domain.signs(part)
    }

    def with_scope() -> Json:
        """The claim, with what has been assumed so far."""
        example = domain.example(*assumed.values(), *at_example) if domain.symbols else {}
        if example is None:
            raise UndecidedError("no parameter values were found that meet its assumptions")
        scope = {
            "for_all": list(domain.symbols),
            "at": {name: formula(value) for name, value in sorted(at.items())},
            "positive": [text for text, fact in assumed.items() if fact.signs == SIGNS[">"]],
            "nonzero": [text for text, fact in assumed.items() if fact.signs != SIGNS[">"]],
            "example": {name: formula(example[name]) for name in domain.symbols},
        }
        return {"claim": claim["claim"], "scope": scope if example or at else None} | claim

    trial, trial_scope = with_scope(), Scope()
    trial_scope.symbols = _TrialSymbols(trial_scope, domain, assumed)
    model, _ = check_claim(document, trial, trial_scope)
    if (final := with_scope()) != trial:  # otherwise the trial assumed nothing, and was the check
        model, _ = check_claim(document, final)
    return Checked(final, model, list(assumed.values()))

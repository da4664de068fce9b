"""What a claim must assume of its parameters.

The checker accepts only signs that are evident from the assumptions. So the writer runs it once
with a scope that assumes each sign which it lacks, as the model's own domain gives it, and then
again with those assumptions stated.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.conversion import Point, Scalar, exact, parameters, to_sympy
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import factors
from exact_gibbs.certificates import checker
from exact_gibbs.certificates.encoding import Json, formula
from exact_gibbs.errors import UndecidedError


class Checked(NamedTuple):
    """A claim that the checker accepted, the model that it built, and what was assumed."""

    claim: Json
    model: checker.Model
    assumed: Sequence[Constraint]


class _Assuming(checker.Scope):
    def __init__(
        self,
        domain: Domain,
        assumed: dict[str, Constraint],
        free: Mapping[str, checker.Number],
        at: Mapping[str, str],
    ) -> None:
        self.domain, self.assumed = domain, assumed
        super().__init__(free, at)

    def settle(self, poly: checker.Poly, strictly: bool) -> int:
        if not checker.is_constant(poly):
            for whole in (False, True):  # its factors say more plainly what is assumed
                with suppress(checker.Rejected):
                    return super().settle(poly, strictly)
                value = exact(self._expr(poly))
                parts = [(value, 1)] if whole else factors(value)[1]
                signed = [(part, strictly and power % 2 == 1) for part, power in parts]
                if whole or not any(s and self.domain.signs(p) >= {-1, 1} for p, s in signed):
                    for part, needs_sign in signed:
                        self._add(part, needs_sign)
        return super().settle(poly, strictly)

    def _add(self, value: Scalar, needs_sign: bool) -> None:
        sides = self.domain.signs(value) - {0}
        if len(sides) > 1 and needs_sign:
            above = self.domain.example(*self.assumed.values(), Constraint(value, SIGNS[">"]))
            sides = SIGNS["<" if above is None else ">"]
        constraint = Constraint(*((-value, SIGNS[">"]) if sides == {-1} else (value, sides)))
        text, known = formula(to_sympy(constraint.value)), dict(self.facts)
        checker.assume(self, text, constraint.signs)
        if self.facts != known:
            self.assumed[text] = constraint

    def _expr(self, poly: checker.Poly) -> sp.Expr:
        def power(unknown: checker.Unknown, exponent: sp.Rational) -> sp.Expr:
            if unknown.name:
                return self.domain.symbols[unknown.name] ** exponent
            base = self._expr(unknown.base) if unknown.base else sp.E
            return base ** (exponent * self._expr(((unknown.times, 1),)))

        return sp.Add(
            *(sp.Mul(sp.Rational(c), *(power(u, sp.Rational(e)) for u, e in m)) for m, c in poly)
        )


def check_within(
    document: Json,
    claim: Json,
    domain: Domain,
    at: Point,
    nonzero: Sequence[Scalar] = (),
    example: Sequence[Constraint] = (),
) -> Checked:
    """The claim with a scope in which it checks. `domain` is that of the parameters left by `at`.

    `nonzero` are assumed in any case, and `example` are further conditions on the example.
    """
    assumed = {
        formula(to_sympy(part)): Constraint(part, SIGNS["!="])
        for value in nonzero
        for part, _ in factors(value)[1]
        if parameters(part) and 0 in domain.signs(part)
    }

    def scoped() -> Json:
        point = domain.example(*assumed.values(), *example) if domain.symbols else {}
        if point is None:
            raise UndecidedError("no parameter values were found that meet its assumptions")
        scope = {
            "for_all": list(domain.symbols),
            "at": {name: formula(value) for name, value in sorted(at.items())},
            "positive": [text for text, c in assumed.items() if c.signs == SIGNS[">"]],
            "nonzero": [text for text, c in assumed.items() if c.signs != SIGNS[">"]],
            "example": {name: formula(point[name]) for name in domain.symbols},
        }
        return {"claim": claim["claim"], "scope": scope if point or at else None} | claim

    first = scoped()
    model = checker.check_claim(document, first, partial(_Assuming, domain, assumed))[0]
    if (final := scoped()) != first:
        model = checker.check_claim(document, final)[0]
    return Checked(final, model, list(assumed.values()))

"""Simpler values of the same sign: the branches of min, max, abs and sign, and logarithms.

To a coefficient field, min(1, w) is a generator that has nothing to do with w. So a question about
it is split into cases: it is 1 where w ≥ 1, and w elsewhere.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import sympy as sp

from exact_gibbs.algebra.scalars.conversion import exact, plain_symbols, to_sympy
from exact_gibbs.algebra.scalars.fields import Field
from exact_gibbs.algebra.scalars.numbers import ZERO, sympy_rational
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, used_variables
from exact_gibbs.text.digits import in_full

_BRANCHING = (sp.Min, sp.Max, sp.Abs, sp.sign)


class Branch(NamedTuple):
    """`term` equals `value` where each of the `conditions` has one of its signs."""

    term: sp.Expr
    value: sp.Expr
    conditions: list[tuple[Scalar, frozenset[int]]]

    def holds(self, signs: Callable[[Scalar], frozenset[int]]) -> bool:
        """Whether `term` equals `value` throughout a domain, whose `signs` are given.

        At a tie, a min, max or abs equals either choice.
        """
        ties = set() if isinstance(self.term, sp.sign) else {0}
        return all(signs(value) <= allowed | ties for value, allowed in self.conditions)

    def taken(self, scalar: Scalar) -> Scalar:
        """A scalar on this branch. Raises `FormulaError` if it is not defined there."""
        if self.term not in branching_terms(scalar):
            return scalar
        expr = to_sympy(scalar)  # in the user's own symbols, while `term` is in plain ones
        return exact(expr.xreplace(plain_symbols(expr)).xreplace({self.term: self.value}))


@cache
def _terms(field: Field) -> list[set[sp.Expr]]:
    """The branching terms in each variable of the field's ring."""
    return [{t for t in e.atoms(*_BRANCHING) if t.free_symbols} for e in field.plain_exprs]


def branching_terms(value: Scalar) -> set[sp.Expr]:
    """Each min, max, abs and sign of parameters in a value."""
    if not isinstance(value, Ratio) or not any(_terms(value.field)):
        return set()
    return {term for i in used_variables(value) for term in _terms(value.field)[i]}


def innermost_first(terms: set[sp.Expr]) -> list[sp.Expr]:
    """The terms in a fixed order, each after those that it contains."""
    return sorted(terms, key=lambda term: (len(term.atoms(*_BRANCHING)), in_full(term)))


def branches(term: sp.Expr) -> list[Branch]:
    """Branches that cover all values of the parameters, each once. |x| counts as max(x, −x)."""
    first = term.args[0]
    if isinstance(term, sp.sign):
        return [Branch(term, sp.Integer(s), [(exact(first), frozenset({s}))]) for s in (-1, 0, 1)]
    choices = [first, -first] if isinstance(term, sp.Abs) else term.args
    strictly, weakly = ("<", "<=") if isinstance(term, sp.Min) else (">", ">=")
    cases = []
    for i, choice in enumerate(choices):  # the first of equal choices is taken
        conditions = [(exact(choice - earlier), SIGNS[strictly]) for earlier in choices[:i]]
        conditions += [(exact(choice - later), SIGNS[weakly]) for later in choices[i + 1 :]]
        cases.append(Branch(term, choice, conditions))
    return cases


def logarithm(value: Ratio) -> Scalar | None:
    """log(A/B), if the value's numerator is A − B for positive multiples of exponentials.

    It has the sign of A − B, and is simpler: exp(a·b) − exp(c) gives a·b − c.

    Returns None for a numerator of any other form. A radical (variable 0 of the ring) or a base
    that is not a positive number could make A or B negative.
    """
    poly = value.numerator
    if len(poly) != 2 or poly.degrees()[0]:
        return None
    (powers_of_b, minus_b), (powers_of_a, a) = sorted(poly.terms(), key=lambda term: term[1])
    if not minus_b < 0 < a:
        return None
    total: Scalar = ZERO
    generators = zip(value.field.generators, powers_of_a[1:], powers_of_b[1:])
    for (base, monomial, unit), up, down in generators:
        if up or down:
            if not (base.is_number and base.is_positive):
                return None
            total += exact(unit * monomial * sp.log(base)) * int(up - down)
    return total + exact(sp.log(sympy_rational(-a / minus_b)))

"""Simpler values of the same sign: the branches of min, max, abs and sign, and logarithms."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import sympy as sp

from exact_gibbs.algebra.scalars.conversion import exact, to_sympy
from exact_gibbs.algebra.scalars.fields import Field
from exact_gibbs.algebra.scalars.numbers import ZERO, sympy_rational
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, used_variables

_BRANCHING = (sp.Min, sp.Max, sp.Abs, sp.sign)


class Branch(NamedTuple):
    """`term` equals `value` where each of the `conditions` has one of its signs."""

    term: sp.Expr
    value: sp.Expr
    conditions: list[tuple[Scalar, frozenset[int]]]

    def holds(self, signs: Callable[[Scalar], frozenset[int]]) -> bool:
        """Whether `term` equals `value` throughout. At a tie, a min or max is either choice."""
        ties = set() if isinstance(self.term, sp.sign) else {0}
        return all(signs(value) <= allowed | ties for value, allowed in self.conditions)

    def taken(self, scalar: Scalar) -> Scalar:
        """A scalar on this branch. Raises `FormulaError` if it is not defined there."""
        if self.term not in branching_terms(scalar):
            return scalar
        return exact(_plain(to_sympy(scalar)).xreplace({self.term: self.value}))


def _plain(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({symbol: sp.Symbol(symbol.name) for symbol in expr.free_symbols})


@cache
def _terms(home: Field) -> list[set[sp.Expr]]:
    return [{t for t in e.atoms(*_BRANCHING) if t.free_symbols} for e in home.plain_exprs]


def branching_terms(value: Scalar) -> set[sp.Expr]:
    """Each min, max, abs and sign of parameters in a value."""
    if not isinstance(value, Ratio) or not any(terms := _terms(value.field)):
        return set()
    return {term for i in used_variables(value) for term in terms[i]}


def innermost_first(terms: set[sp.Expr]) -> list[sp.Expr]:
    return sorted(terms, key=lambda term: (len(term.atoms(*_BRANCHING)), str(term)))


def branches(term: sp.Expr) -> list[Branch]:
    """Branches that cover all values of the parameters."""
    first = term.args[0]
    if isinstance(term, sp.sign):
        return [Branch(term, sp.Integer(s), [(exact(first), frozenset({s}))]) for s in (-1, 0, 1)]
    choices = [first, -first] if isinstance(term, sp.Abs) else term.args
    side = "<" if isinstance(term, sp.Min) else ">"
    found = []
    for i, own in enumerate(choices):  # the first of equal choices is taken
        others = ((j, other) for j, other in enumerate(choices) if j != i)
        conditions = [(exact(own - other), SIGNS[side + "=" * (j > i)]) for j, other in others]
        found.append(Branch(term, own, conditions))
    return found


def logarithm(value: Ratio) -> Scalar | None:
    """log(A/B), if the value's numerator is A − B for positive multiples of exponentials."""
    home, poly = value.field, value.numerator
    if len(poly) != 2 or poly.degrees()[0]:
        return None
    (below, small), (above, large) = sorted(poly.terms(), key=lambda term: term[1])
    if not small < 0 < large:
        return None
    total: Scalar = ZERO
    for (base, monomial, unit), up, down in zip(home.generators, above[1:], below[1:]):
        if up or down:
            if not (base.is_number and base.is_positive):
                return None
            total += exact(unit * monomial * sp.log(base)) * int(up - down)
    return total + exact(sp.log(sympy_rational(-large / small)))

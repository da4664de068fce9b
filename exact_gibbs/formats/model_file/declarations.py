"""The parameters that a model file declares, and its formulas checked against them.

In a file every parameter must be declared, so that a misspelt variable is an error, and not a new
parameter of another model.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.conversion import exact, parameters, to_sympy
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.parser_limits import check_terms
from exact_gibbs.errors import FileError, suggestion
from exact_gibbs.formats.model_file.schema import show
from exact_gibbs.targets.functions import names_in, read_formula, scope
from exact_gibbs.targets.space import Space

NO_VARIABLES = Space((), ())
_RELATIONS = {signs: relation for relation, signs in SIGNS.items()}


def declare(domain: Domain, names: Iterable[str]) -> Domain:
    """The domain with these parameters too."""
    return domain.knowing(exact(sp.Symbol(name)) for name in names)


def assumptions_on(domain: Domain, names: Iterable[str]) -> list[Any]:
    """The assumptions that bear on some parameters, directly or through others.

    With `a < b` and `b < 1`, both bear on a. So the set of names grows until it is closed.
    """
    linked, size = set(names), 0
    while size < len(linked):
        size = len(linked)
        for value, _ in domain.assumed:
            if not linked.isdisjoint(parameters(value)):
                linked.update(parameters(value))
    return [
        sp.Rel(to_sympy(value), 0, _RELATIONS[signs], evaluate=False)
        for value, signs in domain.assumed
        if not linked.isdisjoint(parameters(value))
    ]


@dataclass(frozen=True)
class FormulaReader:
    """Reads formulas in variables and declared parameters. Those that occur join `used`."""

    declared: Domain
    space: Space = NO_VARIABLES
    used: set[str] = field(default_factory=set)

    def read(self, written: Any, then: Callable[[sp.Expr], sp.Expr] | None = None) -> Any:
        """Text as an expression; a number as it is; a list or table with each item read.

        `then` is applied to each expression.
        """
        if isinstance(written, list):
            return [self.read(item, then) for item in written]
        if isinstance(written, dict):
            return {key: self.read(item, then) for key, item in written.items()}
        if not isinstance(written, str):
            # Every kind of number has this method; a date or a time of TOML has not.
            if written is not None and not hasattr(written, "as_integer_ratio"):
                raise FileError(f"expected a number or a formula, not {show(written)}")
            return written
        expr, _ = read_formula(self.space, written)
        names = names_in(expr) - self.space.positions.keys()
        if unknown := names - self.declared.symbols.keys():
            raise FileError(self._unknown(min(unknown)))
        self.used.update(names)
        if names:
            self._check_size(expr, names)
        return then(expr) if then else expr

    def _check_size(self, expr: sp.Expr, names: set[str]) -> None:
        """Refuse a formula that expands to too many terms in the parameters `names`.

        A product is expanded only within each group of its factors on the same variables.
        """
        by_scope: dict[tuple[int, ...], list[sp.Expr]] = {}
        for factor in sp.Mul.make_args(expr):
            by_scope.setdefault(scope(self.space, factor), []).append(factor)
        for factors in by_scope.values():
            check_terms(sp.Mul(*factors), names)

    def _unknown(self, name: str) -> str:
        """The message on a name that is not declared."""
        hint = suggestion(name, [*self.space.names, *self.declared.symbols])
        if any(name in values for values in self.space.values):
            hint = f"write a label in quotes, as in x == {name!r}"
        elif not hint.startswith("did you mean"):
            hint = "check its spelling"
        return (
            f"{name!r:.60} is neither a variable nor a declared parameter; {hint} "
            f'(to declare it, put parameters = ["{name:.60}"] at the top of the file)'
        )

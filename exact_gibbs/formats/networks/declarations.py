"""The parameters that a model file declares, and its formulas checked against them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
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

_RELATIONS = {signs: relation for relation, signs in SIGNS.items()}


def declare(domain: Domain, names: Iterable[str]) -> Domain:
    """The domain with these parameters too."""
    return domain.knowing(exact(sp.Symbol(name)) for name in names)


def assumptions_on(domain: Domain, names: Iterable[str]) -> list[Any]:
    """The assumptions that bear on some parameters, directly or through others."""
    names, chosen = set(names), dict[int, Any]()
    while new := {
        i: constraint
        for i, constraint in enumerate(domain.assumed)
        if i not in chosen and names & parameters(constraint.value)
    }:
        chosen |= new
        names.update(*(parameters(value) for value, _ in new.values()))
    return [
        sp.Rel(to_sympy(value), 0, _RELATIONS[signs], evaluate=False)
        for _, (value, signs) in sorted(chosen.items())
    ]


@dataclass(frozen=True)
class Formulas:
    """Reads formulas whose names are all known, and collects the parameters that they use."""

    space: Space
    declared: Domain
    used: set[str]

    def read(self, given: Any, then: Callable[[sp.Expr], sp.Expr] | None = None) -> Any:
        """Text as an expression; a number as it is; a list or table with each item read."""
        if isinstance(given, list):
            return [self.read(item, then) for item in given]
        if isinstance(given, dict):
            return {key: self.read(item, then) for key, item in given.items()}
        if not isinstance(given, str):
            if given is not None and not hasattr(given, "as_integer_ratio"):
                raise FileError(f"expected a number or a formula, not {show(given)}")
            return given
        expr, _ = read_formula(self.space, given)
        names = names_in(expr) - self.space.positions.keys()
        if unknown := names - self.declared.symbols.keys():
            raise FileError(self._unknown(min(unknown)))
        self.used.update(names)
        factors: dict[tuple[int, ...], list[sp.Expr]] = {}
        for part in sp.Mul.make_args(expr) if names else ():
            factors.setdefault(scope(self.space, part), []).append(part)
        for parts in factors.values():
            check_terms(sp.Mul(*parts), names)
        return then(expr) if then else expr

    def _unknown(self, name: str) -> str:
        hint = suggestion(name, [*self.space.names, *self.declared.symbols])
        if any(name in values for values in self.space.values):
            hint = f"write a label in quotes, as in x == {name!r}"
        elif not hint.startswith("did you mean"):
            hint = "check its spelling"
        return (
            f"{name!r:.60} is neither a variable nor a declared parameter; {hint} "
            f'(to declare it, put parameters = ["{name:.60}"] at the top of the file)'
        )

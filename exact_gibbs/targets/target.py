"""A target: a distribution on a finite product space, known through unnormalised weights."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.assumptions.domain import Domain, assignments
from exact_gibbs.algebra.scalars.conversion import (
    Point,
    Scalar,
    parameters,
    quotient,
    rounding_of,
    show_point,
    substitute,
    to_sympy,
)
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.vectors import Table, Vector, distinct, sum_by
from exact_gibbs.errors import (
    AssumptionError,
    FormulaError,
    ModelError,
    TooLargeError,
    UndecidedError,
)
from exact_gibbs.public import Public
from exact_gibbs.targets.factors import (
    Factor,
    Potential,
    first_state,
    mapped,
    positive_states,
    product,
    read_factors,
    split,
)
from exact_gibbs.targets.functions import is_formula, read_formula
from exact_gibbs.targets.observables import observe
from exact_gibbs.targets.space import Space, State, States
from exact_gibbs.text import latex, typeset

_WHOLE_TABLE = 2**16  # up to this size, a formula that splits badly is tabulated whole


class Target(latex.Typeset, Public):
    """A distribution π ∝ weight on a product of finite sets.

    `variables` maps names to values. `weight` is formula text, a SymPy expression, a function of
    the state, a dict from state to weight (absent is 0), or a flat list in state order. `factors`
    lists `(names, weight)` pairs to multiply in. `assume` restricts the parameters.

    >>> target = Target({"x": [1, -1], "y": [1, -1]}, "1 + r*x*y", assume="-1 < r < 1")
    >>> target.subs(r="1/2").pi
    Matrix([[3/8, 1/8, 1/8, 3/8]])
    >>> target.mean("x*y")
    r
    """

    _documented = (
        *("variables", "parameters", "domain", "rounding", "states", "pi", "probability"),
        *("mean", "marginal", "given", "subs", "latex"),
    )

    space: Space
    factors: tuple[Factor, ...]
    domain: Domain
    rounding: fmpq
    """A bound on the relative error of a weight, if the input held rounded numbers; else 0."""

    def __init__(
        self,
        variables: Mapping[Any, Iterable[Any]],
        weight: Any = None,
        *,
        factors: Iterable[tuple[Any, Any]] | None = None,
        assume: Any = (),
    ) -> None:
        space = Space.of(variables)
        if not space.names:
            raise ModelError('a target needs a variable, as in {"x": [1, -1]}')
        domain = Domain().assuming(assume)
        check_names(space, domain)
        others = list(factors.items() if isinstance(factors, Mapping) else factors or ())
        if weight is not None and is_formula(weight):
            expr, rounding = read_formula(space, weight)
            try:
                self._read(space, [*split(space, expr), *others], domain, rounding)
                if space.size > _WHOLE_TABLE or not self._has_edges():
                    return
            except (AssumptionError, FormulaError):  # a part may be negative where the whole is not
                if space.size > _WHOLE_TABLE:
                    raise
            self.__dict__.clear()
            self._read(space, [(space.names, expr), *others], domain, rounding)
        else:
            whole = [] if weight is None else [(space.names, weight)]
            self._read(space, whole + others, domain, ZERO)

    def _read(self, space: Space, given: list[Any], domain: Domain, rounding: fmpq) -> None:
        factors, error = read_factors(space, given)
        potentials = dict.fromkeys(factor.potential for factor in factors)
        places = [(p, i) for p in potentials for i in range(len(p.table.values))]

        def describe(index: int) -> str:
            potential, place = places[index]
            cell = potential.cells[potential.table.first(place)]
            return f"the weight at {potential.cells.space.show(cell) or 'every state'}"

        domain = domain.requiring([p.table.values[i] for p, i in places], describe)
        if clash := domain.symbols.keys() & space.positions.keys():
            raise ModelError(f"a listed weight uses the variable {min(clash)}; give a formula")
        factors = mapped(factors, domain.reduced) if domain.assumed else factors
        self._set(space, factors, domain, rounding + error)
        if self.extend({}) is None:
            raise ModelError("every state has weight 0; give at least one a positive weight")

    def _set(self, space: Space, factors: Iterable[Factor], domain: Domain, rounding: fmpq) -> None:
        self.__dict__.update(space=space, factors=tuple(factors), domain=domain, rounding=rounding)

    @staticmethod
    def of(
        space: Space,
        factors: Iterable[Factor] = (),
        domain: Domain | None = None,
        rounding: fmpq = ZERO,
    ) -> "Target":
        """From parts that are checked already."""
        target = object.__new__(Target)
        target._set(space, factors, domain or Domain(), rounding)
        return target

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Target cannot be changed; build another")

    def _has_edges(self) -> bool:
        try:
            return any(map(self.domain.region.zeros, self.symbolic_weights))
        except UndecidedError:
            return True

    @cached_property
    def symbolic_weights(self) -> list[Scalar]:
        """The entries of the factors that depend on a parameter."""
        potentials = dict.fromkeys(factor.potential for factor in self.factors)
        return [value for p in potentials for value in p.table.values if parameters(value)]

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """For callers: results about this target that are worth keeping as long as it is."""
        return {}

    @cached_property
    def has_zeros(self) -> bool:
        return any(factor.potential.has_zeros for factor in self.factors)

    @cached_property
    def _touching(self) -> list[list[Factor]]:
        touching: list[list[Factor]] = [[] for _ in self.space.names]
        for factor in self.factors:
            for variable in factor.variables:
                touching[variable].append(factor)
        return touching

    def touching(self, block: Iterable[int]) -> list[Factor]:
        """The factors that hold a variable of the block."""
        return list(dict.fromkeys(f for variable in block for f in self._touching[variable]))

    def blanket(self, block: Sequence[int]) -> set[int]:
        """The other variables of those factors."""
        return {i for factor in self.touching(block) for i in factor.variables}.difference(block)

    def part(self, variables: Sequence[int], factors: Iterable[Factor]) -> "Target":
        """The target of some factors alone, on some variables."""
        place = {variable: i for i, variable in enumerate(variables)}
        moved = [Factor(tuple(place[i] for i in f.variables), f.potential) for f in factors]
        return Target.of(self.space.sub(variables), moved, self.domain, self.rounding)

    def extend(self, fixed: Mapping[int, int]) -> tuple[int, ...] | None:
        """The ranks of the first state of positive weight with the fixed ranks, if there is one."""
        if not self.has_zeros:
            return tuple(fixed.get(i, 0) for i in range(len(self.space.names)))
        if (ranks := first_state(self.space, self.factors, fixed)) is not None:
            return ranks
        for width in (16, 4096, None):
            states, whole = positive_states(self.space, self.factors, fixed, width)
            if len(states) or whole:
                break
        return states.take(np.arange(1)).ranks()[0] if len(states) else None

    @cached_property
    def _support(self) -> States | str:
        try:
            return positive_states(self.space, self.factors, {})[0]
        except TooLargeError as error:
            return str(error)

    @property
    def is_listable(self) -> bool:
        return not isinstance(self._support, str)

    def is_support(self, states: States) -> bool:
        """Whether this is the very list `support`, which is not built in order to tell."""
        return states is self.__dict__.get("_support")

    @property
    def support(self) -> States:
        if isinstance(self._support, str):
            raise TooLargeError(self._support)
        return self._support

    @cached_property
    def weights(self) -> Vector:
        """The weights of the support."""
        return product(self.factors, self.support)

    @cached_property
    def law_vector(self) -> Vector:
        """The probabilities of the support."""
        return self.weights.normalised()

    def law_on(self, states: States) -> Vector:
        """The probabilities of any states."""
        if states is self.support:
            return self.law_vector
        numerators = np.append(self.law_vector.numerators, np.zeros(1, dtype=object))
        return Vector(numerators[self.support.find(states.codes)], self.law_vector.denominator)

    def weight_at(self, ranks: Sequence[int]) -> Scalar:
        return prod((factor.at(ranks) for factor in self.factors), start=ONE)

    @property
    def variables(self) -> dict[str, tuple[Any, ...]]:
        """The values of each variable, by name."""
        return dict(zip(self.space.names, self.space.values))

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        """The parameters, in order of name."""
        return tuple(self.domain.symbols.values())

    @cached_property
    def states(self) -> tuple[State, ...]:
        """The support: the states whose weight is not identically zero."""
        return tuple(self.support.tuples())

    @cached_property
    def pi(self) -> sp.ImmutableMatrix:
        """The probabilities of `states`, as a row."""
        return sp.ImmutableMatrix([self.law_vector.exprs()])

    def probability(self, state: object) -> sp.Expr:
        """The probability of a state, given as a tuple or a dict by name."""
        return to_sympy(self.weight_at(self.space.ranks(state)) / self.weights.total())

    def mean(self, observable: Any) -> sp.Expr:
        """The expectation of an observable, which takes the forms of a weight."""
        return to_sympy(self.law_vector.dot(observe(observable, self.support, self.domain)))

    def subs(self, values: Mapping[Any, object] | None = None, /, **named: object) -> "Target":
        """The target at values of its parameters, which must lie in its domain."""
        given = assignments(values, named)
        return self.at(self.domain.point(given), rounding_of(given.values()))

    def at(self, point: Point, rounding: fmpq = ZERO) -> "Target":
        if self.domain.symbols.keys().isdisjoint(point):
            return self
        check_names(self.space, domain := self.domain.at(point))
        factors = mapped(self.factors, lambda value: domain.reduced(substitute(value, point)))
        target = Target.of(self.space, factors, domain, self.rounding + rounding * len(factors))
        if target.extend({}) is None:
            raise FormulaError(f"every state has weight 0 at {show_point(point)}")
        return target

    def marginal(self, *names: Any) -> "Target":
        """The law of some variables, with the others summed out."""
        variables = self.space.variables(block_names(names))
        if not variables:
            raise ModelError('name a variable to keep, as in marginal("x")')
        factor = Factor(tuple(range(len(variables))), self.summed_onto(variables))
        return Target.of(self.space.sub(variables), [factor], self.domain, self.rounding)

    def summed_onto(self, variables: Sequence[int]) -> Potential:
        cells, place = distinct(self.support.project(variables))
        sums = Table.of(sum_by(place, self.weights.numerators, len(cells)))
        table = sums.map(lambda value: quotient(value, self.weights.denominator))
        return Potential(self.space.sub(variables).listed(cells), table)

    def given(self, evidence: Mapping[Any, object]) -> "Target":
        """The law of the other variables, given the values of some."""
        if not isinstance(evidence, Mapping):
            raise ModelError(f'evidence maps names to values, as in {{"x": 1}}, not {evidence!r}')
        space = self.space
        fixed = {(i := space.variable(n)): space.rank(i, value) for n, value in evidence.items()}
        if self.extend(fixed) is None:
            raise ModelError(f"the evidence {dict(evidence)} has probability 0; check its values")
        free = [i for i in range(len(space.names)) if i not in fixed]
        if not free:
            raise ModelError("the evidence fixes every variable; leave at least one to sample")
        return self.part(free, (_sliced(factor, fixed) for factor in self.factors))

    @property
    def is_small(self) -> bool:
        """Whether the support is short enough to write out."""
        cheap = self.space.size <= (_WHOLE_TABLE if self.has_zeros else latex.STATES)
        return cheap and len(self.support) <= latex.STATES

    def _typeset(self) -> str:
        if not self.is_small:
            return latex.lines(latex.paragraph(repr(self)))
        head = latex.elided([latex.name(name) for name in self.space.names])
        labels = [latex.state(label) for label in typeset.state_labels(self.states)]
        cells = [latex.brief(p) for p in self.pi]
        if sum(map(len, labels + cells)) <= 160:
            table = latex.table([[r"\pi", *cells]], "l|" + "c" * len(cells), [head, *labels])
        else:
            table = latex.table(zip(labels, cells), "l|c", [head, r"\pi"])
        return latex.lines([table, *latex.scope(self.domain)])

    def __repr__(self) -> str:
        names = self.space.names
        shown = ", ".join(names if len(names) <= 8 else (*names[:3], "...", names[-1]))
        size = self.space.size
        count = f"{size:,} states" if size < 10**15 else f"{len(names):,} variables"
        if self.has_zeros and size <= _WHOLE_TABLE:
            with suppress(TooLargeError):
                count = f"{len(self.support):,} of {count}"
        return f"Target({shown}; {count}{f'; {self.domain}' if self.parameters else ''})"


def check_names(space: Space, domain: Domain) -> None:
    if clash := domain.symbols.keys() & space.positions.keys():
        raise AssumptionError(
            f"{min(clash)} is a variable, and assumptions and `subs` are about parameters; "
            "to restrict it, give its other values weight 0"
        )


def _sliced(factor: Factor, fixed: Mapping[int, int]) -> Factor:
    kept = [k for k, variable in enumerate(factor.variables) if variable not in fixed]
    if len(kept) == len(factor.variables):
        return factor
    cells, table = factor.potential.cells, factor.potential.table
    agrees = np.ones(len(cells), dtype=bool)
    for k, variable in enumerate(factor.variables):
        if variable in fixed:
            agrees &= cells.column(k) == fixed[variable]
    left = cells.space.sub(kept).listed(cells.take(agrees).project(kept))
    potential = Potential(left, table.used(agrees))
    return Factor(tuple(factor.variables[k] for k in kept), potential)


def block_names(names: Sequence[Any]) -> Sequence[Any]:
    """Names given one by one, or as one tuple or list."""
    return names[0] if len(names) == 1 and isinstance(names[0], tuple | list) else names

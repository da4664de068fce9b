"""Factors: weights on a few variables, whose product is the weight of a state."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.scalars.conversion import Scalar
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.parser import power
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector
from exact_gibbs.errors import ModelError
from exact_gibbs.targets.functions import (
    is_formula,
    names_in,
    read_formula,
    read_mapping,
    scope,
    summands,
    tabulate,
)
from exact_gibbs.targets.space import Space, States, check_states

_GREEDY_CELLS = 10_000


@dataclass(frozen=True, eq=False)
class Potential:
    """Weights by code in a small space. Equal factors share one, so work on it is done once.

    `cells` lists the codes with a weight that is not identically zero, and `table` those weights.
    """

    cells: States
    table: Table

    @staticmethod
    def of(cells: States, table: Table) -> "Potential":
        if table.nonzero.all():
            return Potential(cells, table)
        return Potential(cells.take(table.nonzero), table.used(table.nonzero))

    @property
    def has_zeros(self) -> bool:
        return len(self.cells) < self.cells.space.size

    @cached_property
    def by_ranks(self) -> dict[tuple[int, ...], Scalar]:
        return dict(zip(self.cells.ranks(), (self.table.values[i] for i in self.table.which)))


@dataclass(frozen=True, eq=False)
class Factor:
    variables: tuple[int, ...]
    potential: Potential

    def at(self, ranks: Mapping[int, int] | Sequence[int]) -> Scalar:
        """The weight where each variable has the value of the given rank."""
        return self.potential.by_ranks.get(tuple(ranks[i] for i in self.variables), ZERO)


def product(factors: Iterable[Factor], states: States) -> Vector:
    """The product of factors at states where none of them is zero."""
    numerators, denominator = np.ones(len(states), dtype=object), 1
    small, bits = np.ones(len(states), dtype=np.int64), 0  # machine integers while they suffice
    for factor in factors:
        table = factor.potential.table
        which = table.which[factor.potential.cells.find(states.project(factor.variables))]
        values = table.cleared.numerators
        denominator *= table.cleared.denominator
        size = max(v.bit_length() if isinstance(v, int) else 64 for v in values)
        if size > 62:
            numerators *= values[which]
            continue
        if bits + size > 62:
            numerators *= small.astype(object)
            small, bits = np.ones_like(small), 0
        small *= values.astype(np.int64)[which]
        bits += size
    return Vector(numerators * small.astype(object), denominator)


def mapped(factors: Sequence[Factor], function: Callable[[Scalar], Scalar]) -> list[Factor]:
    """With a function applied to each weight. What was shared stays shared."""
    potentials = dict.fromkeys(factor.potential for factor in factors)
    new = {p: Potential.of(p.cells, p.table.map(function)) for p in potentials}
    return [Factor(factor.variables, new[factor.potential]) for factor in factors]


def split(space: Space, expr: sp.Expr) -> list[tuple[list[str], sp.Expr]]:
    """A product, or a power with a sum in its exponent, as one factor for each set of variables."""
    pieces: dict[tuple[int, ...], list[sp.Expr]] = {}
    for part in sp.Mul.make_args(expr):
        base, exponent = part.as_base_exp()
        splits = not scope(space, base) and (base.is_Symbol or base.is_positive)
        for piece in [power(base, t) for t in summands(space, exponent)] if splits else [part]:
            pieces.setdefault(scope(space, piece), []).append(piece)
    return [([space.names[i] for i in own], sp.Mul(*parts)) for own, parts in pieces.items()]


def read_factors(space: Space, given: Iterable[Any]) -> tuple[list[Factor], fmpq]:
    """Factors from `(names, weight)` pairs, and the sum of their roundings."""
    factors, rounding = [], ZERO
    known: dict[Any, tuple[Potential, fmpq, object]] = {}
    for pair in given:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ModelError(f'a factor is a pair such as (("x", "y"), weight), not {pair!r:.60}')
        variables, weight = space.variables(pair[0]), pair[1]
        own = space.sub(variables)
        mark, error = id(weight), ZERO
        if is_formula(weight):
            weight, error = read_formula(own, weight)
            if stray := (names_in(weight) & space.positions.keys()).difference(own.names):
                raise ModelError(
                    f"the factor {weight} uses {min(stray)}, which is not among its variables "
                    f"{own.names}; add it to them"
                )
            places = {name: sp.Symbol(f"#{i}") for i, name in enumerate(own.names)}
            mark = weight.xreplace(
                {
                    s: places[s.name]
                    for s in weight.free_symbols
                    if type(s) is sp.Symbol and s.name in places
                }
            )
        if (key := (own.values, mark)) not in known:
            known[key] = *_read_potential(own, weight), weight  # holding `weight` keeps its id
        factors.append(Factor(variables, known[key][0]))
        rounding += error + known[key][1]
    return factors, rounding


def _read_potential(space: Space, weight: Any) -> tuple[Potential, fmpq]:
    if isinstance(weight, Mapping):
        cells, table, rounding = read_mapping(weight, space, "the weight")
        order = np.argsort(cells.codes)
        return Potential.of(cells.take(order), table.take(order)), rounding
    cells = space.everything()
    table, rounding = tabulate(weight, cells, "the weight")
    return Potential.of(cells, table), rounding


def first_state(
    space: Space, factors: Sequence[Factor], fixed: Mapping[int, int]
) -> tuple[int, ...] | None:
    """The first state of non-zero weight, if choosing each value greedily meets no dead end."""
    completed: dict[int, list[Factor]] = {}
    for factor in factors:
        if factor.potential.has_zeros:
            if len(factor.potential.cells) > _GREEDY_CELLS:
                return None
            completed.setdefault(max(factor.variables, default=0), []).append(factor)
    ranks: dict[int, int] = {}
    for i, size in enumerate(space.sizes):
        for rank in [fixed[i]] if i in fixed else range(size):
            ranks[i] = rank
            if all(factor.at(ranks) for factor in completed.get(i, ())):
                break
        else:
            return None
    return tuple(ranks.values())


def positive_states(
    space: Space, factors: Sequence[Factor], fixed: Mapping[int, int], width: int | None = None
) -> tuple[States, bool]:
    """The states of non-zero weight that agree with `fixed`, and whether none was left out.

    They grow one variable at a time, so the cost follows the support and not the space. With a
    `width`, only that many partial states are kept at each stage.
    """
    tests: dict[int, list[Factor]] = {}
    for factor in factors:
        if factor.potential.has_zeros:
            for variable in factor.variables or [0]:
                tests.setdefault(variable, []).append(factor)
    if not tests and not fixed and width is None:
        return space.everything(), True
    first = sum(rank * space.strides[i] for i, rank in fixed.items())
    states, whole = space.listed([first] * all(len(f.potential.cells) for f in factors)), True
    for i, (size, stride) in enumerate(zip(space.sizes, space.strides)):
        if i not in fixed:
            check_states(len(states) * size // 4)
            steps = np.arange(size).astype(space.dtype) * stride
            states = States(space, (states.codes[:, None] + steps).ravel())
        for factor in tests.get(i, ()):
            states = states.take(_extends(factor, states, lambda j, i=i: j <= i or j in fixed))
        if width is not None and len(states) > width:
            states, whole = states.take(np.arange(width)), False
        check_states(len(states))
        if len(states) * space.size.bit_length() > 256 * limits.STATES:
            check_states(space.size)
    return states, whole


def _extends(factor: Factor, states: States, is_set: Any) -> Array:
    """Which partial states agree with some non-zero cell of the factor."""
    places = [k for k, variable in enumerate(factor.variables) if is_set(variable)]
    allowed = factor.potential.cells.project(places)
    return np.isin(states.project([factor.variables[k] for k in places]), allowed)

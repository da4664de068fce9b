"""The values that the parameters may take: what was assumed, and what had to be added.

Every verdict and formula holds on a `Domain`. Anything at all holds on an empty one, so each way of
adding a constraint ends by finding a point that satisfies them all.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, starmap
from operator import attrgetter
from typing import Any

import sympy as sp

from exact_gibbs.algebra.assumptions.branches import branches, branching_terms, innermost_first
from exact_gibbs.algebra.assumptions.region import Constraint, Region, admits
from exact_gibbs.algebra.assumptions.sign_intervals import touch
from exact_gibbs.algebra.scalars.balls import sign
from exact_gibbs.algebra.scalars.conversion import (
    Point,
    exact,
    parameters,
    show_point,
    substitute,
    symbols,
    to_sympy,
)
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.parser import SIGNS, Holds, parse
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, key, used_variables
from exact_gibbs.errors import AssumptionError, FormulaError, UndecidedError, suggestion
from exact_gibbs.text.digits import abridged, any_length, in_full

_NUMERATOR = attrgetter("p")  # comparing these is far quicker than comparing rationals
_RELATION = {signs: relation for relation, signs in SIGNS.items()}
_SYMPY_SIGNS = {
    "positive": ">",
    "negative": "<",
    "nonnegative": ">=",
    "nonpositive": "<=",
    "nonzero": "!=",
}


@dataclass(frozen=True, eq=False)
class Domain:
    """Real parameters, matched by name, and the constraints on them.

    `assumed` come from the user. `implied` keep weights positive, for parameters that no assumption
    mentions. `hypotheses` are signs that could be neither proved nor refuted.
    """

    symbols: Mapping[str, sp.Symbol] = field(default_factory=dict)
    assumed: tuple[Constraint, ...] = ()
    implied: tuple[Constraint, ...] = ()
    hypotheses: tuple[Constraint, ...] = ()

    @cached_property
    def region(self) -> Region:
        """The points at which the constraints of all three kinds hold."""
        return Region((*self.assumed, *self.implied, *self.hypotheses))

    def signs(self, value: Scalar) -> frozenset[int]:
        """The signs (−1, 0, 1) that a value may take. Exact in one parameter, else a superset."""
        return self.region.signs(value)

    def example(self, *extra: Constraint) -> Point | None:
        """Admissible values of all parameters at which `extra` hold too, if any are found."""
        return self.region.example(self.symbols, extra)

    def settled(self, value: Scalar) -> Scalar:
        """The value, simplified by the assumptions: min(1, w) becomes w if w ≤ 1, and so on.

        A parameter that is left with a single value gets it. A term is replaced alike wherever it
        occurs, so sums that were 1 stay 1.
        """
        if not self.assumed or not parameters(value):
            return value
        for term in innermost_first(branching_terms(value)):
            for branch in branches(term):
                if branch.holds(self.signs):
                    # The replacement changes the terms around it, so they are listed anew.
                    return self.settled(branch.taken(value))
        return substitute(value, self.forced())

    def reduced(self, value: Scalar) -> Scalar:
        """The value; or 0, if the assumptions make it so although its formula is not."""
        return ZERO if self.assumed and parameters(value) and self.signs(value) == {0} else value

    def forced(self) -> Point:
        """The parameters that are left with a single value."""
        cells = {name: self.region.cells(name) for name in self.symbols}
        return {name: c[0].low for name, c in cells.items() if len(c) == 1 and c[0].is_point}

    def assuming(self, assume: object) -> "Domain":
        """With further assumptions: text such as "-1 < r < 1", SymPy relations, or a list."""
        new = tuple(_read_assumptions(assume))
        if not new:
            return self
        narrower = replace(self, assumed=self.assumed + new)
        return narrower.knowing(c.value for c in new)._consistent()

    def knowing(self, values: Iterable[Scalar]) -> "Domain":
        """With the parameters of these values, and the signs that their own symbols declare.

        A symbol such as `Symbol("r", positive=True)` replaces a plain one of its name, but never
        another that declares something.
        """
        new = {
            name: symbol
            for name, symbol in symbols(values).items()
            if self.symbols.get(name, sp.Symbol(name)) == sp.Symbol(name)
            and self.symbols.get(name) != symbol
        }
        if not new:
            return self
        declared = []
        for symbol in new.values():
            facts = [r for fact, r in _SYMPY_SIGNS.items() if getattr(symbol, f"is_{fact}")]
            # The strictest facts are listed first, so the first that holds is enough.
            declared += [Constraint(exact(symbol), SIGNS[relation]) for relation in facts[:1]]
        every = dict(sorted({**self.symbols, **new}.items()))
        domain = replace(self, symbols=every, assumed=(*self.assumed, *declared))
        return domain._consistent() if declared else domain

    def requiring(self, values: Sequence[Scalar], describe: Callable[[int], str]) -> "Domain":
        """The domain on which these weights or probabilities are not negative.

        A value with a parameter that no assumption mentions is taken to be positive. For the others
        the assumptions must suffice. The same goes for whatever is under a root or logarithm.
        `describe(i)` names the i-th value, as in "the weight of (1, -1)".
        """
        if Ratio not in map(type, values) and min(map(_NUMERATOR, values), default=0) >= 0:
            return self  # the usual case: all are rationals, and none is negative
        symbolic = []
        for i, value in enumerate(values):
            if parameters(value):
                symbolic.append((i, value))
            elif sign(value) < 0:
                raise AssumptionError(
                    f"{describe(i)} is {abridged(to_sympy(value))}, which is negative; "
                    "it must be 0 or more"
                )
        if not symbolic:
            return self
        domain = self.knowing(value for _, value in symbolic)
        stated = {name for value, _ in domain.assumed for name in parameters(value)}
        needed = [(i, base) for i, value in symbolic for base in _radicands(value)] + symbolic
        implied = {
            key(value): Constraint(value, SIGNS[">"])
            for _, value in needed
            if not parameters(value) <= stated and domain.signs(value) != {1}
        }
        if implied:
            domain = domain._implying(list(implied.values()))
        for i, value in needed:
            if key(value) not in implied and domain.signs(value) != {1}:
                domain = domain._not_negative(value, describe(i))
        return domain

    def _implying(self, positive: list[Constraint]) -> "Domain":
        """With these values taken to be positive.

        If no point allows that, those that branch may be 0: one of the rejection probabilities
        1 − min(1, w) and 1 − min(1, 1/w) always is.
        """
        strict = replace(self, implied=(*self.implied, *positive))
        if any(branching_terms(value) for value, _ in positive) and strict.example() is None:
            weak = (Constraint(v, SIGNS[">="] if branching_terms(v) else s) for v, s in positive)
            needed = (c for c in weak if not self.signs(c.value) <= c.signs)
            return replace(self, implied=(*self.implied, *needed))._consistent()
        return strict._consistent()

    def _not_negative(self, value: Scalar, what: str) -> "Domain":
        """Refuses a value that can be negative. If that is undecided, it becomes a hypothesis.

        `signs` may list a sign that never occurs, so only a point is ground for refusing. The
        hypothesis is "> 0", unless a point is found at which the value is 0.
        """
        if -1 not in self.signs(value):
            return self
        if (point := self.example(Constraint(value, SIGNS["<"]))) is not None:
            raise AssumptionError(
                f"{what} needs {abridged(to_sympy(value))} >= 0, but the assumptions allow "
                f"{show_point(point)}, where it is {abridged(to_sympy(substitute(value, point)))}; "
                f'narrow them, or add "{abridged(to_sympy(value))} > 0"'
            )
        relation = ">" if self.example(Constraint(value, SIGNS["=="])) is None else ">="
        hypotheses = (*self.hypotheses, Constraint(value, SIGNS[relation]))
        return replace(self, hypotheses=hypotheses)._consistent()

    def _consistent(self) -> "Domain":
        """The domain itself, once a point of it has been found."""
        if self.example() is None:
            stated = ", ".join(map(_show, self.region.constraints[:12]))
            if self.region.is_empty():
                cause = "no value makes every weight positive" if self.implied else "contradictory"
                raise AssumptionError(f"the assumptions are impossible ({cause}): {stated}")
            raise UndecidedError(
                f"found no parameter values that satisfy {stated}; if they are not "
                "contradictory, state a simple range for each parameter"
            )
        return self

    def join(self, other: "Domain") -> "Domain":
        """The values that both domains allow."""
        if other is self or not other.symbols:  # without parameters, nothing is constrained
            return self
        if not self.symbols:
            return other
        groups = [
            tuple({(key(c.value), c.signs): c for c in mine + theirs}.values())
            for mine, theirs in zip(self._groups, other._groups)
        ]
        declaring = {n: s for n, s in self.symbols.items() if s != sp.Symbol(n)}
        every = {**self.symbols, **other.symbols, **declaring}
        joined = Domain(dict(sorted(every.items())), *groups)
        for domain in (self, other):  # these have their signs cached
            if domain.symbols == joined.symbols and domain._groups == joined._groups:
                return domain
        return joined._consistent()

    @property
    def _groups(self) -> list[tuple[Constraint, ...]]:
        """The three kinds of constraint, in the order of the fields."""
        return [self.assumed, self.implied, self.hypotheses]

    def point(self, values: Mapping[Any, object]) -> Point:
        """Read the values that a user passes to `subs`."""
        point = {}
        for name, value in zip(map(str, values), values.values()):
            if name not in self.symbols:
                raise AssumptionError(
                    f"{name!r} is not a parameter; {suggestion(name, self.symbols)}"
                )
            point[name] = to_sympy(exact(value))
        self.check_symbols(point)
        return point

    def check_symbols(self, point: Point) -> None:
        """Refuses values that break what their symbols declare, such as being an integer."""
        for name, value in point.items():
            if name in self.symbols and not admits(self.symbols[name], value):
                raise AssumptionError(
                    f"{name} = {abridged(value)} is outside the assumptions of its symbol"
                )

    def at(self, point: Point) -> "Domain":
        """The domain that is left when some parameters are fixed. Refuses a point outside it.

        A constraint that still has parameters is kept. One that has become a number is checked, and
        dropped.
        """
        if self.symbols.keys().isdisjoint(point):
            return self
        self.check_symbols(point)
        groups: list[list[Constraint]] = [[], [], []]
        for kept, group in zip(groups, self._groups):
            for constraint in group:
                try:
                    value = substitute(constraint.value, point)
                except FormulaError:  # a constraint fails where its value is undefined
                    value = None
                if value is not None and parameters(value):
                    kept.append(Constraint(value, constraint.signs))
                elif value is None or sign(value) not in constraint.signs:
                    raise AssumptionError(
                        f"{show_point(point)} is outside the domain, which needs "
                        f"{_show(constraint)}; choose a value inside, or widen `assume`"
                    )
        left = {name: symbol for name, symbol in self.symbols.items() if name not in point}
        domain = Domain(left, *map(tuple, groups))
        given = (exact(value) for name, value in point.items() if name in self.symbols)
        return domain.knowing(given)._consistent()  # a value may bring parameters of its own

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        """The domain as a person would write it, such as `-1 < r < 1`."""
        constraints = self.region.constraints
        parts = []
        for name in self.symbols:
            on_it_alone = [c for c in constraints if parameters(c.value) == {name}]
            if on_it_alone:
                parts += _show_range(name, on_it_alone)
            elif not any(name in parameters(c.value) for c in constraints):
                parts.append(f"real {name}")
            if self.symbols[name].is_integer:
                parts = [part for part in parts if part != f"real {name}"] + [f"integer {name}"]
        parts += [_show(c) for c in constraints if len(parameters(c.value)) > 1]
        return ", ".join(dict.fromkeys(parts))

    def notes(self) -> tuple[str, ...]:
        """What a report must say about constraints that the user did not state."""
        notes = []
        if self.implied:
            notes.append(f"Where nothing was assumed, weights are kept positive: {self}.")
        if self.hypotheses:
            stated = ", ".join(map(_show, self.hypotheses))
            notes.append(f"Taken as a hypothesis, since it could not be decided: {stated}.")
        return tuple(notes)


def assignments(values: Any, named: Mapping[str, object]) -> dict[Any, object]:
    """The arguments of a `subs`: a dict or a list of pairs, and keywords."""
    try:
        return dict(() if values is None else values) | dict(named)
    except (TypeError, ValueError):
        raise AssumptionError(
            'give values by name, as in subs(r="1/2") or subs({r: 1}), '
            f"not {abridged(values, repr):.60}"
        ) from None


def _radicands(value: Ratio) -> Iterator[Scalar]:
    """What must not be negative for the value to be real.

    These are the arguments of logarithms, and the bases of powers that may not be whole, if they
    hold a parameter.
    """
    for i in used_variables(value):
        for part in value.field.exprs[i].atoms(sp.Pow, sp.log):
            if part.args[0].free_symbols and not (part.is_Pow and part.exp.is_Integer):
                yield exact(part.args[0])


def _read_assumptions(assume: object) -> Iterator[Constraint]:
    """The constraints in text, in SymPy relations, or in a list of either."""
    if assume is None or assume is sp.true or assume is True:
        return
    if isinstance(assume, str):
        depth = 0
        for i, letter in enumerate(assume):  # a comma outside brackets separates assumptions
            depth += (letter == "(") - (letter == ")")
            if letter in ",;" and not depth:
                yield from _read_assumptions([assume[:i], assume[i + 1 :]])
                return
        for part in sp.Mul.make_args(parse(assume)):  # "and" is parsed as a product
            part = part.as_base_exp()[0]  # and a repeated condition as a power
            if isinstance(part, Holds):
                relation, left, right = part.args
                yield Constraint(exact(left - right), SIGNS[relation.name])
            elif part != 1:  # a comparison of numbers has become 1 or 0 already
                raise _unusable(assume, is_false=part == 0)
    elif isinstance(assume, sp.core.relational.Relational):
        yield Constraint(exact(assume.lhs - assume.rhs), SIGNS[assume.rel_op])
    elif isinstance(assume, sp.And | list | tuple | set | frozenset):
        for part in getattr(assume, "args", assume):
            yield from _read_assumptions(part)
    else:
        raise _unusable(assume, is_false=assume is sp.false)


def _unusable(assume: object, is_false: bool) -> AssumptionError:
    """The error for an assumption that gives no constraint."""
    cause = "is false" if is_false else 'is no inequality such as "0 < r < 1"'
    return AssumptionError(f"the assumption {abridged(assume, repr)} {cause}")


def _show(constraint: Constraint) -> str:
    """A constraint as text, such as `1 - r > 0`."""
    return f"{in_full(to_sympy(constraint.value))} {_RELATION[constraint.signs]} 0"


@any_length()
def _show_range(name: str, constraints: list[Constraint]) -> list[str]:
    """One interval where the constraints amount to that; otherwise the constraints themselves.

    The cells ignore a constraint that cannot be solved, so the interval must be shown to imply all.
    An end that is a `CRootOf` is left out of that proof, which can only make it fail.
    """
    cells = Region(constraints).cells(name)
    low, high = cells[0].low, cells[-1].high
    above = ">=" if cells[0].is_point else ">"
    below = "<=" if cells[-1].is_point else "<"
    interval = Region(
        Constraint(exact(sp.Symbol(name) - end), SIGNS[relation])
        for end, relation in ((low, above), (high, below))
        if end.is_finite and not end.has(sp.CRootOf)
    )
    is_connected = all(starmap(touch, pairwise(cells)))
    if not (is_connected and all(interval.signs(value) <= signs for value, signs in constraints)):
        return list(map(_show, constraints))
    if low.is_finite and high.is_finite:
        return [f"{low} {above.replace('>', '<')} {name} {below} {high}"]
    if high.is_finite:
        return [f"{name} {below} {high}"]
    return [f"{name} {above} {low}" if low.is_finite else f"real {name}"]

"""One execution of a function on symbols.

A comparison that the ranges of the variables do not settle is a fork, and so is a discrete draw.
A run takes given options at its first forks and the first option at the rest, so running again with
other options finds every path.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from typing import Any

from flint import fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.inequalities import Range
from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.terms.graph import (
    ONE,
    ZERO,
    Term,
    condition_of,
    replacing,
    subterms,
    symbol,
    term,
)
from exact_gibbs.algebra.terms.intervals import intervals_in
from exact_gibbs.algebra.terms.normal_form import Algebra
from exact_gibbs.errors import ExactGibbsError
from exact_gibbs.kernels.continuous.chances import threshold
from exact_gibbs.kernels.continuous.traces import Fork, Need
from exact_gibbs.sampler.frames import here, step_frames
from exact_gibbs.sampler.run import UNREPEATABLE, Law, Run, RunContext, give_up
from exact_gibbs.targets.continuous.densities import INTERVALS, draw_name, family_of, kinds_of
from exact_gibbs.targets.continuous.target import ContinuousSpace
from exact_gibbs.targets.continuous.wording import shown

_MOST_FORKS = 200
"""On one path. Beyond that it is a loop that may never end."""
_OPAQUE = {"exp", "log", "sqrt", "abs", "max", "lgamma", "ndtr", "inverse", "det"}
_ARGUMENTS = {
    "log": "the argument of log",
    "lgamma": "the argument of lgamma",
    "sqrt": "the argument of a root",
    "power": "a divisor",
    "inverse": "a determinant",
}
"""For each operation that has a `condition_of`, in words what must meet it."""


class Shared:
    """What all runs of one function have in common."""

    def __init__(self, space: ContinuousSpace, domain: Domain, sites: dict[Any, int]) -> None:
        self.domain, self.kind_of = domain, kinds_of(space)
        self.context = RunContext(domain, is_symbolic=True, defers=False)
        self.algebra = Algebra(domain, self.range_of)
        self.shallow = _Shallow(domain, self.range_of)
        self.sites = sites
        """A number for each chain of calls that has led to a draw."""
        self.lines: dict[str, str] = {}
        self.methods: set[str] = set()
        """The names of the generators' methods that were called."""

    def range_of(self, name: str) -> Range | None:
        return INTERVALS.get(self.kind_of(name) or "")

    def is_of_parameters(self, node: Term) -> bool:
        return not any(map(self.kind_of, node.inputs))

    def scalar(self, node: Term) -> Scalar:
        """A term without variables or draws."""
        return self.algebra.scalar(self.algebra.of(node))


class _Shallow(Algebra):
    """Takes each exponential and the like for a variable of its own. That is quick, and is enough
    to put running sums of probabilities in order."""

    def of(self, root: Term) -> Scalar:
        pending = [root]
        while pending:
            if (node := pending.pop()) in self._forms:
                continue
            if node.op not in _OPAQUE or (node.op == "log" and node.args[0].op == "draw"):
                pending += node.args
            else:
                family = "gamma" if node.op in ("exp", "sqrt") else "normal"
                self._forms[node] = self.symbol(draw_name(family, f"{id(node)}"))
        return super().of(root)


class ContinuousRun(Run):
    """What a run on symbols and a run on real floats share. They give a draw the same name."""

    is_continuous = True

    def __init__(self, shared: Shared, points: Sequence[float] | None = None) -> None:
        super().__init__(shared.context, (), points)
        self.shared = shared
        self._calls: Counter[int] = Counter()

    def draw_for(self, generator: Any, name: str, usual: Callable[..., Any]) -> Callable[..., Any]:
        from exact_gibbs.sampler.continuous.draws import draw_for  # which builds on this class

        self.shared.methods.add(name)
        return draw_for(generator, name, usual)

    def label(self) -> str:
        """For a new call of a generator. It is the same on every path that makes that call."""
        self.count_draw()
        sites, frames = self.shared.sites, tuple((f.f_code, f.f_lineno) for f in step_frames())
        site = sites.setdefault(frames, len(sites))
        self._calls[site] += 1
        return f"{site}.{self._calls[site]}"

    def standard(self, family: str, label: str, parameters: Sequence[Any]) -> Any:
        """A draw from one of the laws of `DRAWN`, with scale 1."""
        raise NotImplementedError

    def pick(self, chances: Sequence[Any]) -> int:
        """One of the options 0, 1, …, with probabilities that sum to 1."""
        raise NotImplementedError

    def choose(self, law: Law, is_split: bool = False) -> int:
        return self.pick([fmpq(1, law)] * law if isinstance(law, int) else list(map(to_sympy, law)))


class TracingRun(ContinuousRun):
    def __init__(
        self, shared: Shared, plan: Sequence[tuple[Fork, int]] = (), may_fork: bool = True
    ) -> None:
        super().__init__(shared)
        self._may_fork = may_fork
        self.plan, self.forks = plan, list[tuple[Fork, int]]()
        self.later: list[list[tuple[Fork, int]]] = []
        """The plans for the options that were passed over."""
        self.needs: dict[tuple[Term, str], Need] = {}
        self.operations = 0
        self._intervals = intervals_in(shared.algebra)
        self._orders: dict[tuple[Term, Term], int] = {}
        self._untied: set[Term] = set()
        """The differences that a comparison on this path has shown not to be 0."""
        self._uniforms: dict[str, list[tuple[Term, int]]] = {}
        """In the order of their draws, each with the differences that hold it and their signs."""

    # Draws

    def standard(self, family: str, label: str, parameters: Sequence[Any]) -> Any:
        from exact_gibbs.sampler.continuous.numbers import Traced, term_of  # which builds on this

        if not self._may_fork:
            give_up("it draws a random number")
        name, given = draw_name(family, label), list(map(term_of, parameters))
        if name not in self.shared.lines:
            self.shared.lines[name] = here()
        if family == "uniform":
            self._uniforms[name] = []
        return Traced(term("draw", *given, value=name))

    def pick(self, chances: Sequence[Any]) -> int:
        from exact_gibbs.sampler.continuous.numbers import term_of

        terms = tuple(map(term_of, chances))
        for chance in dict.fromkeys(terms):
            self.need(chance, "not negative", "a probability")
        options = [k for k, chance in enumerate(terms) if chance is not ZERO]
        return 0 if len(terms) == 1 else self._fork(Fork(terms, (), here()), options)

    def _fork(self, fork: Fork, options: Sequence[int]) -> int:
        if self.ended:
            raise self.ended
        if not self._may_fork:
            give_up(
                "it branches on a continuous variable; it must be one formula on all of their "
                'ranges, so declare a variable "positive" or "unit", or transform it'
            )
        if (depth := len(self.forks)) >= _MOST_FORKS:
            give_up(
                f"one path has over {_MOST_FORKS} choices and comparisons, as in a rejection "
                "or slice sampler; those are out of scope"
            )
        if depth < len(self.plan):
            if self.plan[depth][0] != fork:
                give_up(UNREPEATABLE)
            option = self.plan[depth][1]
        else:
            option, *others = options
            self.later += ([*self.forks, (fork, other)] for other in reversed(others))
        self.forks.append((fork, option))
        return option

    # Signs

    def known_sign(self, node: Term) -> int | None:
        """The sign that it has wherever it is not 0, at every value of the parameters."""
        low, high = self._intervals.of(node)
        if not self.shared.is_of_parameters(node):
            return None if low == high == 0 else 1 if low >= 0 else -1 if high <= 0 else None
        if low > 0 or high < 0:
            return 1 if low > 0 else -1
        return self.shared.algebra.signs.of(self.shared.algebra.of(node))

    def _is_untied(self, node: Term) -> bool:
        """Whether its interval, or a strict comparison on this path, keeps it off 0."""
        low, high = self._intervals.of(node)
        return low > 0 or high < 0 or node in self._untied

    def _is_nonzero(self, node: Term) -> bool:
        """Whether it is seen not to be 0 at almost every state, for every value of the parameters.

        As far as can be, that goes by the way in which it was computed, which is quick.
        """
        if self._is_untied(node) or node.op in ("draw", "exp", "ndtr"):
            return True
        if node.op in ("mul", "power", "sqrt", "abs"):
            return all(map(self._is_nonzero, _operands(node)))
        if node.op in ("add", "max"):
            parts = _operands(node)
            if all(self._intervals.of(part)[0] >= 0 for part in parts):
                return any(map(self._is_nonzero, parts))
        algebra, has_corner = self.shared.algebra, any(map(_is_corner, subterms([node])))
        if not has_corner and self._lacks_parameters(node):
            return bool(node.inputs)
        with suppress(ExactGibbsError):
            return not algebra.signs.may_vanish(algebra.of(node))
        return False

    def is_bounded(self, node: Term) -> bool:
        return self.shared.is_of_parameters(node) or inf not in map(abs, self._intervals.of(node))

    def need(self, node: Term, relation: Any, what: str) -> None:
        """Record a `Need`, unless it is plainly met."""
        if relation == "zero":
            is_met = node is ZERO or not self.shared.shallow.of(node)
        else:
            sign = self.known_sign(node)
            if relation == "not negative":
                is_met = sign in (0, 1)
            else:
                is_met = sign == 1 or (relation, sign) == ("not zero", -1)
                is_met = is_met and self._is_nonzero(node)
        if not is_met:
            self._record(node, relation, what)

    def _record(self, node: Term, relation: Any, what: str) -> None:
        if (node, relation) not in self.needs:
            self.needs[node, relation] = Need(node, relation, what, here(), len(self.forks))

    def note(self, node: Term) -> None:
        """Record what an operation needs of its argument."""
        is_later_entry = node.op == "inverse" and node.value  # which is made with the first
        if is_later_entry or not (condition := condition_of(node)):
            return
        argument, relation = condition
        # A random divisor is 0 with probability 0, unless a parameter makes it 0 everywhere.
        is_random = relation == "not zero" and not self.shared.is_of_parameters(argument)
        if not (is_random and (self._lacks_parameters(argument) or self._is_nonzero(argument))):
            self.need(argument, relation, _ARGUMENTS[node.op])

    def _lacks_parameters(self, node: Term) -> bool:
        return all(map(self.shared.kind_of, node.inputs))

    def may_be_negative(self, node: Term) -> bool:
        """Whether it is linear in a draw that may give it either sign, as a proposal is."""
        if self.known_sign(node) is not None:
            return False
        draws = (
            name for name in node.inputs if family_of(name) in ("normal", "uniform", "student")
        )
        return any(_is_linear(node, name) for name in draws)

    def holds(self, left: Term, right: Term, signs: tuple[int, ...]) -> bool:
        """Whether the sign of left − right is one of these. A tie has probability 0."""
        uniforms = [name for name in self._uniforms if name in left.inputs | right.inputs]
        if left is right:
            return 0 in signs
        if not (uniforms and _is_smooth_in(left - right, uniforms[-1])):
            left, right = self._one_piece(left), self._one_piece(right)
        difference = left - right
        if self.shared.is_of_parameters(difference):
            return self._by_assumptions(difference, signs)
        sign = 0 if left is right else self._known_order(left, right, signs)
        if sign is None and signs == (0,):
            self.need(difference, "not zero", "the difference of the two sides")
            return False
        if sign is None and uniforms:
            sign = self._by_earlier_tests(difference, uniforms[-1])
        if sign is not None:
            return sign in signs
        is_true = bool(self._fork(Fork((left, right), signs, here()), (1, 0)))
        sign = 1 if (1 in signs) == is_true else -1
        self._learn(left, right, sign)
        if (0 in signs) != is_true:
            self._untied |= {difference, right - left}
        if uniforms:
            self._uniforms[uniforms[-1]].append((difference, sign))
        return is_true

    def _known_order(self, left: Term, right: Term, signs: tuple[int, ...]) -> int | None:
        """If a tie would give the comparison another answer, it must have probability 0."""
        difference = left - right
        sign = self._orders.get((left, right)) or self.known_sign(difference)
        if sign and (sign in signs) != (0 in signs) and not self._is_untied(difference):
            self._record(difference, "not zero", "the difference of the two sides")
        return sign

    def _learn(self, left: Term, right: Term, sign: int) -> None:
        self._orders[left, right], self._orders[right, left] = sign, -sign
        for node, other, side in ((left, right, sign), (right, left, -sign)):
            if not other.inputs:
                low, high = self._intervals.of(other)
                self._intervals.narrow(node, *((low, inf) if side > 0 else (-inf, high)))

    def _by_assumptions(self, difference: Term, signs: tuple[int, ...]) -> bool:
        shared = self.shared
        answers = {sign in signs for sign in shared.domain.signs(shared.scalar(difference))}
        if len(answers) > 1:
            text = shown(shared.algebra, shared.algebra.of(difference))
            give_up(
                f"the code needs the sign of {text}, which the assumptions leave open; settle it "
                f'with `assume`, as in "{text} > 0"'
            )
        return answers.pop()

    def _by_earlier_tests(self, difference: Term, uniform: str) -> int | None:
        """The sign, if the uniform's earlier comparisons leave it no room on one side."""
        algebra, earlier = self.shared.shallow, self._uniforms[uniform]
        if not earlier:
            return None
        with suppress(ExactGibbsError):
            cut, sign_above = threshold(algebra, algebra.of(difference), uniform)
            for tested, sign in [(symbol(uniform) - ONE, -1), *reversed(earlier)]:
                end, own_above = threshold(algebra, algebra.of(tested), uniform)
                side = sign * own_above  # of the end on which the uniform lies
                if algebra.signs.of(algebra.reduced(end - cut)) in (0, side):
                    return side * sign_above
        return None

    def _one_piece(self, node: Term) -> Term:
        """Without max and abs, with which a tie could have positive probability."""
        while pieces := list(filter(_is_corner, subterms([node]))):
            first, *others = pieces[0].args
            for other in others or [-first]:
                first = first if self.holds(first, other, (0, 1)) else other
            node = replacing({pieces[0]: first})(node)
        return node


def _is_corner(node: Term) -> bool:
    return node.op in ("max", "abs")


def _operands(node: Term) -> list[Term]:
    """Those of its operation, however that is nested: the terms of a sum, for one."""
    pending, seen = [node], {node: None}
    while pending:
        new = [arg for arg in pending.pop().args if arg not in seen]
        seen |= dict.fromkeys(new)
        pending += (arg for arg in new if arg.op == node.op)
    return [each for each in seen if each.op != node.op]


def _is_linear(node: Term, name: str) -> bool:
    """Whether it is built from a draw by sums, and by products with what is free of that draw."""
    pending = [node]
    while pending:
        top = pending.pop()
        holding = [arg for arg in top.args if name in arg.inputs]
        is_step = top.op == "add" or (top.op == "mul" and len(holding) == 1)
        if not (is_step or top.value == name or (top.op == "power" and top.value == -1)):
            return False
        pending += holding
    return True


def _is_smooth_in(node: Term, uniform: str) -> bool:
    """Whether a uniform is outside every max and abs, so that it spreads the term's law."""
    return not any(_is_corner(n) and uniform in n.inputs for n in subterms([node]))

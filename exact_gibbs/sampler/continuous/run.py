"""One execution of a function on symbols.

A comparison that the ranges of the variables do not settle is a fork, and so is a discrete draw.
A run takes given options at its first forks and the first option at the rest, so running again with
other options finds every path.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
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
from exact_gibbs.algebra.terms.normal_form import Algebra
from exact_gibbs.errors import ExactGibbsError
from exact_gibbs.kernels.continuous.chances import threshold
from exact_gibbs.kernels.continuous.traces import Fork, Need
from exact_gibbs.sampler.continuous.path_signs import PathSigns, is_corner
from exact_gibbs.sampler.frames import here, step_frames
from exact_gibbs.sampler.run import UNREPEATABLE, Law, Run, RunContext, give_up
from exact_gibbs.targets.continuous.densities import INTERVALS, draw_name, kinds_of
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
        return self.algebra.are_parameters(node.inputs)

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
        self.signs = PathSigns(shared.algebra)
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

    # Needs and comparisons

    def need(self, node: Term, relation: Any, what: str) -> None:
        """Record a `Need`, unless it is plainly met."""
        if relation == "zero":
            is_met = node is ZERO or not self.shared.shallow.of(node)
        else:
            sign = self.signs.of(node)
            if relation == "not negative":
                is_met = sign in (0, 1)
            else:
                is_met = sign == 1 or (relation, sign) == ("not zero", -1)
                is_met = is_met and self.signs.is_nonzero(node)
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
        if relation == "not zero" and not self.shared.is_of_parameters(argument):
            # A random divisor is 0 with probability 0, unless a parameter makes it 0 everywhere.
            parameters = self.shared.algebra.parameters_among(argument.inputs)
            if not parameters or self.signs.is_nonzero(argument):
                return
        self.need(argument, relation, _ARGUMENTS[node.op])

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
        self.signs.learn(left, right, sign, is_strict=(0 in signs) != is_true)
        if uniforms:
            self._uniforms[uniforms[-1]].append((difference, sign))
        return is_true

    def _known_order(self, left: Term, right: Term, signs: tuple[int, ...]) -> int | None:
        """If a tie would give the comparison another answer, it must have probability 0."""
        difference = left - right
        sign = self.signs.order(left, right)
        if sign and (sign in signs) != (0 in signs) and not self.signs.is_untied(difference):
            self._record(difference, "not zero", "the difference of the two sides")
        return sign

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
        while pieces := list(filter(is_corner, subterms([node]))):
            first, *others = pieces[0].args
            for other in others or [-first]:
                first = first if self.holds(first, other, (0, 1)) else other
            node = replacing({pieces[0]: first})(node)
        return node


def _is_smooth_in(node: Term, uniform: str) -> bool:
    """Whether a uniform is outside every max and abs, so that it spreads the term's law."""
    return not any(is_corner(n) and uniform in n.inputs for n in subterms([node]))

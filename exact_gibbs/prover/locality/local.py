"""Proofs that look at one update at a time, and so need no list of the states.

Write π = w·g, where w is the product of the factors that touch the block. An update leaves g
unchanged, so it keeps π, or is reversible for π, if the same holds for w on the update's scope.
Mixtures and compositions keep invariance, and mixtures keep reversibility.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.scalars.conversion import Point
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import distinct, sum_by
from exact_gibbs.errors import ExactGibbsError
from exact_gibbs.kernels.kernel import Composition, Kernel
from exact_gibbs.kernels.local import Update
from exact_gibbs.kernels.scans import Mixture
from exact_gibbs.markov.chain import Chain
from exact_gibbs.prover.boundaries import Question
from exact_gibbs.prover.equations import Equations, allowance, judge
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

SMALL = 256
"""Up to this many states, the prover works on the whole chain, which makes the plainer proof."""

Check: TypeAlias = Callable[[Chain[States], Target], tuple[Equations, tuple[States, ...]]]
"""The equations of a claim on a chain, and the state or pair of states that each is about."""


class Failure(NamedTuple):
    """A local equation that fails, and the ranks of a state of positive weight around it."""

    update: Update
    variables: tuple[int, ...]
    equations: Equations
    about: tuple[States, ...]
    place: int
    values: Point
    around: tuple[int, ...]

    def ranks(self, side: int = 0) -> tuple[int, ...]:
        """The whole state at one side of the equation."""
        own = dict(zip(self.variables, self.about[side].take(np.array([self.place])).ranks()[0]))
        return tuple(own.get(i, rank) for i, rank in enumerate(self.around))


def applies(kernel: Kernel, target: Target) -> bool:
    """Whether the rules above hold, and save work: the kernel is large and its updates are not."""
    everything = len(kernel.space.names)
    return (
        kernel.space.size > SMALL
        and follows_rules(kernel, target)
        and all(len(update.scope) < everything for update in updates(kernel))
    )


def follows_rules(kernel: Kernel, target: Target) -> bool:
    """Whether the kernel is built from updates by mixtures and compositions."""
    return not kernel.space.bare and all(
        isinstance(node, Composition)
        or (isinstance(node, Mixture) and sum(node.weights, ZERO) == 1)
        or (isinstance(node, Update) and (node.base is target or not node.base.has_zeros))
        for node in kernel.nodes
    )


def updates(kernel: Kernel) -> Iterator[Update]:
    return (node for node in kernel.nodes if isinstance(node, Update))


def neighbourhood(update: Update, target: Target) -> tuple[tuple[int, ...], Update, Target]:
    """The variables that matter to an update, and the update and target on those alone."""
    variables = tuple(sorted(target.blanket(update.block).union(update.scope)))
    small = update.within(variables)
    if target is update.base and update.rule is not None:
        return variables, small, small.base
    return variables, small, target.part(variables, target.touching(update.block))


def examine(update: Update, target: Target, check: Check, question: Question) -> Failure | fmpq:
    """A failure that extends to a state of positive weight; or the residual, 0 if there is none."""
    domain = question.domain if question.domain.symbols else None
    mark = (check, domain, update.signature if target is update.base else update)
    if mark in target.memo:
        return target.memo[mark]
    variables, small, near = neighbourhood(update, target)
    try:
        equations, about = check(small.closed_over(near.support, near), near)
    except ExactGibbsError:  # a law need not be defined where other factors make the weight zero
        if not (target.has_zeros and target.is_listable):
            raise
        variables = tuple(range(len(target.space.names)))
        equations, about = check(update.closed_over(target.support, target), target)
        small = update
    if len(about) == 1:  # g rescales each fibre at will, so rounding must explain each alone
        fibres, fibre = distinct(small.surroundings(about[0]))
        masses = sum_by(fibre, equations.right, len(fibres))[fibre]
        equations = equations._replace(mass=masses.__getitem__)
    allowed, general = allowance(replace(question, kernel=update), target), True
    while (finding := judge(equations, question, allowed)).failure is not None:
        ranks = about[0].take(np.array([finding.failure])).ranks()[0]
        fixed = {i: rank for i, rank in zip(variables, ranks) if i not in update.block}
        if (around := target.extend(fixed)) is not None:
            return Failure(
                update, variables, equations, about, finding.failure, finding.values, around
            )
        surroundings = small.surroundings(about[0])
        irrelevant = surroundings == surroundings[finding.failure]
        equations = equations._replace(left=np.where(irrelevant, equations.right, equations.left))
        general = False
    if general and small is not update:
        target.memo[mark] = finding.residual
    return finding.residual


def accumulated(kernel: Kernel, residuals: Mapping[Update, fmpq]) -> fmpq:
    """A bound on the whole kernel's miss, from the relative miss of each update."""
    if isinstance(kernel, Update):
        return residuals[kernel] * kernel.space.sub(kernel.block).size
    parts = [accumulated(child, residuals) for child in kernel.children]
    return max(parts) if isinstance(kernel, Mixture) else sum(parts, ZERO)


def is_palindrome(sweep: Composition) -> bool:
    """Whether reversing the parts only swaps updates that cannot see each other, which commute."""
    parts = sweep.parts
    if parts == parts[::-1]:
        return True
    if not all(isinstance(part, Update) for part in parts):
        return False
    seen_by: dict[int, list[int]] = {}
    for k, part in enumerate(parts):
        for variable in part.scope:  # type: ignore[attr-defined]
            seen_by.setdefault(variable, []).append(k)
    places: dict[Kernel, list[int]] = {}
    for k, part in enumerate(parts):
        places.setdefault(part, []).append(k)
    for part, own in places.items():
        for other in {parts[k] for variable in part.writes for k in seen_by[variable]} - {part}:
            word = [parts[k] for k in sorted(own + places[other])]
            if word != word[::-1]:
                return False
    return True


def working(kernel: Kernel, claim: str, rule: str) -> Iterator[str]:
    own = list(updates(kernel))
    widest = max((len(update.scope) for update in own), default=0)
    yield "Write π = w·g, where w holds the factors that touch an update's block."
    yield f"The update leaves g unchanged, so it is enough that it {claim} w."
    yield (
        f"That was computed for each of the {len(own):,} updates, on every configuration of its "
        f"block and what it sees (at most {widest} variables)."
    )
    if kernel.children:
        yield rule

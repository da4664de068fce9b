"""Whether an update draws its block from the full conditional."""

from typing import Any

import numpy as np

from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.vectors import boxed, distinct
from exact_gibbs.errors import KernelError
from exact_gibbs.kernels.gibbs import gibbs
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.local import Update, read_block, show_block
from exact_gibbs.kernels.reference import require_kernel
from exact_gibbs.markov.chain import Chain
from exact_gibbs.prover import explanations
from exact_gibbs.prover.boundaries import Question, decide
from exact_gibbs.prover.equations import Equations, allowance, judge
from exact_gibbs.prover.explanations import short
from exact_gibbs.prover.locality import local
from exact_gibbs.prover.verdict import Verdict, Witness
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

CLAIM = "full conditional"


def full_conditional(update: Kernel, *names: Any) -> Verdict:
    """Whether the update is the Gibbs update of its block, from every state of the support.

    For a matrix or code, name the variables that it is meant to redraw.

    >>> import exact_gibbs as eg
    >>> target = eg.Target({"x": [0, 1], "y": [0, 1]}, [1, 2, 3, 4])
    >>> full_conditional(eg.update(target, "x", law={0: "1/4", 1: "3/4"})).witness.right
    1/3
    """
    if require_kernel(update).target is None:
        raise KernelError("a matrix without a target has no conditionals; give it a target")
    if not names and update.children:
        raise KernelError(f"{update.name} is no single update; check each of its parts")
    block = read_block(update.base, names) if names else update.writes
    own = [update.space.names[i] for i in block]

    def equations(chain: Chain[States], target: Target) -> tuple[Equations, tuple[States, ...]]:
        operator, states = chain.operator, chain.states
        size, sources = len(states), states.find(target.support.codes)
        exact = gibbs(target, *own).chain.operator.entries()
        mine = operator.entries(np.sort(sources))
        cells = (
            mine.rows * size + mine.columns,
            sources[exact.rows] * size + sources[exact.columns],
        )
        pairs, place = distinct(np.concatenate(cells))
        left, right = np.zeros((2, len(pairs)), dtype=object)
        left[place[: len(cells[0])]] = mine.values.numerators * boxed(exact.values.denominator)
        right[place[len(cells[0]) :]] = exact.values.numerators * boxed(mine.values.denominator)
        found = Equations(left, right, mine.values.denominator * exact.values.denominator)
        return found, (states.take(pairs // size), states.take(pairs % size))

    def check(question: Question) -> Verdict:
        kernel, target = question.kernel, question.kernel.base
        space, shown = kernel.space, show_block(target, block)
        if isinstance(kernel, Update) and not names and local.applies(kernel, target):
            method, result = "local", local.examine(kernel, target, equations, question)
            if not isinstance(result, local.Failure):
                return _holds(shown, method, result)
            states = tuple(space.state(space.pack(result.ranks(side))) for side in (0, 1))
            (left, right), values = result.equations.sides(result.place), result.values
        else:
            method, (found, about) = "enumeration", equations(kernel.chain, target)
            finding = judge(found, question, allowance(question, target))
            if finding.failure is None:
                return _holds(shown, method, finding.residual)
            states = tuple(side[finding.failure] for side in about)
            (left, right), values = found.sides(finding.failure), finding.values
        start, end = explanations.labels(space, *states)
        reason = (
            f"From ({start}) it moves to ({end}) with probability {short(left)}, but the "
            f"conditional of {shown} gives {short(right)}{explanations.at(left, right, values)}."
        )
        return Verdict(CLAIM, "refuted", method, reason, Witness(states, left, right, values))

    return decide(check, Question(CLAIM, update))


def _holds(block: str, method: str, residual: Any) -> Verdict:
    reason = (
        f"From every state of the support, it draws {block} from the conditional given the rest"
    )
    if residual:
        shown = to_sympy(residual)
        return Verdict(CLAIM, "approximate", method, f"{reason}, up to rounding.", residual=shown)
    return Verdict(CLAIM, "proved", method, f"{reason}.")

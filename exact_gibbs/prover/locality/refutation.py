"""Refuting invariance on a model too large to list, from the updates that fail on their own."""

import numpy as np

from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.balls import sign_at
from exact_gibbs.algebra.scalars.conversion import Point, Scalar, quotient
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.kernels.kernel import Composition
from exact_gibbs.kernels.scans import Mixture
from exact_gibbs.prover import explanations
from exact_gibbs.prover.boundaries import Question
from exact_gibbs.prover.equations import allowance
from exact_gibbs.prover.explanations import short
from exact_gibbs.prover.locality import local
from exact_gibbs.prover.verdict import Verdict, Witness
from exact_gibbs.targets.target import Target


def refuted_by_parts(question: Question, target: Target, failures: list[local.Failure]) -> Verdict:
    """On a model too large to list: whether the failures of parts show in the whole."""
    kernel, first = question.kernel, failures[0]
    space = kernel.space
    method = "local: each update on its Markov blanket"
    state = space.state(space.pack(ranks := first.ranks()))
    near = ", ".join(f"{space.names[i]}={state[i]}" for i in first.variables)
    left, right = first.equations.sides(first.place)
    while isinstance(kernel, Composition) and len(kernel.parts) == 1:
        kernel = kernel.parts[0]
    values: Point | None = first.values
    if isinstance(kernel, Composition):
        values = values if _survives(kernel, first, target) else None
        why = "No later update touches the variables whose law it changes."
    elif isinstance(kernel, Mixture):
        values = _adds_up_at(kernel, failures, ranks, question)
        why = "The other updates do not make up for it at that state."
    else:
        why = "That configuration occurs in a state of positive weight."
    located = (
        f"{first.update.name} does not keep π: among the configurations of its neighbourhood, "
        f"{near} has probability {short(right)} before it and {short(left)} after"
        f"{explanations.at(left, right, values or first.values)}."
    )
    if values is None:
        return question.undecided(
            f"{located} Other updates may or may not mend that; check a smaller model.", method
        )
    note = "The model is too large to normalise, so the sides are relative to that neighbourhood."
    witness = Witness((state,), left, right, values)
    return Verdict(question.claim, "refuted", method, f"{located} {why}", witness, notes=(note,))


def _adds_up_at(
    mixture: Mixture, failures: list[local.Failure], ranks: tuple[int, ...], question: Question
) -> Point | None:
    """Values at which the first failure shows, and Σ w_j (πK_j − π) is not zero at its state.

    Only the failing parts contribute to that sum. None if no such values are found.
    """
    if any(part.children for part in mixture.children):
        return None
    first = failures[0]
    if allowance(question, question.target or mixture.base):
        return first.values if len(failures) == 1 else None

    def weight(failure: local.Failure) -> Scalar:
        shares = zip(mixture.parts, mixture.weights)
        return sum((share for part, share in shares if part is failure.update), ZERO)

    after, before = (side[first.place] for side in first.equations[:2])
    shows = Constraint(weight(first) * quotient(after - before, 1), SIGNS["!="])
    if not before:  # at a state of weight 0, inflows cannot cancel
        return question.example(shows)
    change: Scalar = ZERO
    for failure in failures:
        (states,), (left, right, *_) = failure.about, failure.equations
        code = states.space.pack(ranks[i] for i in failure.variables)
        place = states.find(states.space.listed([code]).codes)[0]
        if place < 0 or not right[place]:
            return None
        change += weight(failure) * (quotient(left[place], right[place]) - ONE)
    return question.example(shows, Constraint(change, SIGNS["!="]))


def _survives(sweep: Composition, failure: local.Failure, target: Target) -> bool:
    """Whether a sweep's first wrong step changes the law of variables that are then left alone.

    It does if, for some values of those variables, its errors all have one sign.
    """
    rounded = sweep.rounding or target.rounding or sweep.base.rounding
    if failure.update not in sweep.parts or rounded or any(p.children for p in sweep.parts):
        return False
    later = {
        i for part in sweep.parts[sweep.parts.index(failure.update) + 1 :] for i in part.writes
    }
    (states,), (left, right, *_) = failure.about, failure.equations
    groups = states.project([k for k, i in enumerate(failure.variables) if i not in later])
    for group in np.unique(groups[left != right]):
        wrong = np.flatnonzero((groups == group) & (left != right))
        signs = {sign_at(quotient(left[k] - right[k], 1), failure.values) for k in wrong}
        if signs in ({1}, {-1}) and (not target.has_zeros or failure.place in wrong):
            return True
    return False

"""Detailed balance: π(x) K(x, y) = π(y) K(y, x) for every pair of states."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.conversion import Point, Scalar, quotient, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.algebra.scalars.vectors import Array, boxed, distinct, objects
from exact_gibbs.errors import KernelError, TooLargeError
from exact_gibbs.kernels.kernel import Composition, Kernel
from exact_gibbs.kernels.reference import chain_of, reference
from exact_gibbs.markov.chain import Chain
from exact_gibbs.prover import explanations
from exact_gibbs.prover.boundaries import Question, decide, sentence
from exact_gibbs.prover.equations import Equations, Finding, allowance, judge
from exact_gibbs.prover.explanations import factor, label, short
from exact_gibbs.prover.locality import local
from exact_gibbs.prover.rounding.allowance import RESOLUTION, per_step, raised
from exact_gibbs.prover.verdict import Verdict, Witness
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target
from exact_gibbs.text import typeset

CLAIM = "detailed balance"
_FIRST_PAIRS = 4  # tried one by one, before any work on the whole chain
_FIRST_ROWS = 4  # tried one by one, before the kernel is multiplied out
_LONGEST_SWEEP = 500
_VISIBLE_RATIO = 1.01


def detailed_balance(kernel: Kernel, target: Target | None = None) -> Verdict:
    """Whether the kernel is reversible for its own target or another.

    That implies invariance, but a correct kernel need not have it.

    >>> import exact_gibbs as eg
    >>> witness = detailed_balance(eg.systematic_scan(eg.models.two_spins("1/2"))).witness
    >>> witness.states, witness.left, witness.right
    (((1, 1), (1, -1)), 9/128, 3/128)
    """
    return decide(_judge, Question(CLAIM, kernel, target))


def equations(chain: Chain[States], target: Target) -> tuple[Equations, tuple[States, ...]]:
    """One for each pair x < y with a transition either way, in order."""
    operator, states = chain.operator, chain.states
    size, pi = len(states), target.law_on(states)
    rows, columns, values = operator.entries()
    moves = rows != columns
    rows, columns = rows[moves], columns[moves]
    flows, upward = pi.numerators[rows] * values.numerators[moves], rows < columns
    pairs, place = distinct(np.minimum(rows, columns) * size + np.maximum(rows, columns))
    left, right = np.zeros((2, len(pairs)), dtype=object)
    left[place[upward]], right[place[~upward]] = flows[upward], flows[~upward]
    return _between(left, right, pairs // size, pairs % size, chain, target)


def _between(
    left: Array, right: Array, first: Array, second: Array, chain: Chain[States], target: Target
) -> tuple[Equations, tuple[States, ...]]:
    operator, states = chain.operator, chain.states
    pi, scale = target.law_on(states), operator.denominator

    def mass(chosen: Array) -> Array:
        both = pi.numerators[first[chosen]] + pi.numerators[second[chosen]]
        return np.asarray(both * boxed(scale))

    found = Equations(left, right, pi.denominator * scale, mass)
    return found, (states.take(first), states.take(second))


def _judge(question: Question) -> Verdict:
    kernel = question.kernel
    try:
        target = question.target or reference(kernel)
    except KernelError as error:
        return question.undecided(sentence(error))
    if local.applies(kernel, target):
        with suppress(TooLargeError):
            if (verdict := _locally(question, target)) is not None:
                return verdict
        if (verdict := _first_pairs(question, target)) is not None:
            return verdict
        if not target.is_listable:
            return question.undecided(
                "The rules for reversible parts do not apply, and the model is too large to "
                "search for a pair of states that does not balance."
            )
    chain = chain_of(kernel, target)
    operator, states = chain.operator, chain.states
    allowed = allowance(question, target)
    for row in range(min(_FIRST_ROWS, len(states)) if len(kernel.phases) > 1 else 0):
        back, forth = explanations.flows_at(operator, target.law_on(states), row)
        others = np.arange(len(states))
        found, about = _between(forth, back, np.full(len(states), row), others, chain, target)
        if (finding := _judge_flows(found, about, question, target)).failure is not None:
            break
    else:
        found, about = equations(chain, target)
        finding = _judge_flows(found, about, question, target)
    if finding.failure is not None:
        x, y = (int(side.codes[finding.failure]) for side in about)
        return _refuted(
            question, target, x, y, finding.values, target.weights.total(), "enumeration"
        )

    def working() -> Iterator[str]:
        yield "The flow π(x)·K(x → y) must equal the flow back."
        for k in range(min(len(found.left), explanations.LINES)):
            x, y = (label(states.space, side[k]) for side in about)
            left, right = (short(side, bool(allowed)) for side in found.sides(k))
            yield f"({x}) → ({y}): {left}, and back: {right}"
        if (rest := len(found.left) - explanations.LINES) > 0:
            yield f"The other {rest:,} pairs with a transition were computed in the same way."

    if residual := finding.shown_residual:
        reason = f"Flows differ by at most {typeset.decimal(residual, 2)}, which rounding explains."
        return Verdict(CLAIM, "approximate", "enumeration", reason, None, residual, working=working)
    reason = f"The flows balance between all {len(found.left):,} pairs of neighbouring states."
    return Verdict(CLAIM, "proved", "enumeration", reason, working=working)


def _judge_flows(
    flows: Equations, pairs: tuple[States, ...], question: Question, target: Target
) -> Finding:
    """The rounding in code explains a miss up to what the two flows gain under K⁺."""

    def is_code_rounding(place: int, miss: fmpq) -> bool:
        x, y = (int(side.codes[place]) for side in pairs)
        sides = flows.left[place], flows.right[place]
        if miss <= RESOLUTION and not all(sides):  # a running sum may have absorbed that move
            return True
        of_tables = per_step(question.kernel, lambda code: code.table_rounding)
        if miss <= of_tables * bounds(quotient(sides[0], flows.denominator), 20)[1]:
            return True
        gain = sum(
            weight * (higher - probability)
            for (weight, probability), (_, higher) in zip(
                _flows(question.kernel, target, x, y), _flows(raised(question.kernel), target, x, y)
            )
        )
        return bool(miss <= bounds(gain / target.weights.total(), 20)[1])

    flows = flows._replace(is_code_rounding=is_code_rounding)
    return judge(flows, question, allowance(question, target))


def _locally(question: Question, target: Target) -> Verdict | None:
    kernel = question.kernel
    if not all(local.is_palindrome(n) for n in kernel.nodes if isinstance(n, Composition)):
        return None
    results = {}
    for update in local.updates(kernel):
        result = local.examine(update, target, equations, question)
        if isinstance(result, local.Failure):
            x, y = (kernel.space.pack(result.ranks(side)) for side in (0, 1))
            return None if target.is_listable else _pair(question, target, x, y)
        results[update] = result
    residual = to_sympy(local.accumulated(kernel, results) if any(results.values()) else 0)
    rule = "A mixture of reversible kernels is reversible, and so is a palindrome of them."
    return Verdict(
        CLAIM,
        "approximate" if residual else "proved",
        "local: each update on its Markov blanket, then the mixture and palindrome rules",
        "Each update is reversible" + " up to rounding" * bool(residual) + ", and so is the whole.",
        residual=residual or None,
        working=lambda: local.working(kernel, "is reversible for", rule),
    )


def _first_pairs(question: Question, target: Target) -> Verdict | None:
    """Most sweeps fail at one of the first pairs, and one entry of a sweep is cheap."""
    space = question.kernel.space
    if not 1 < len(question.kernel.phases) <= _LONGEST_SWEEP:
        return None
    if target.is_listable:
        first, *others = target.support.codes[: _FIRST_PAIRS + 1].tolist()
    else:
        ranks = target.extend({}) or ()
        first = space.pack(ranks)
        near = (
            first + stride
            for stride, rank, size in zip(space.strides[::-1], ranks[::-1], space.sizes[::-1])
            if rank + 1 < size
        )
        others = list(islice(near, _FIRST_PAIRS))
    return next(
        filter(lambda v: v is not None, (_pair(question, target, first, y) for y in others)), None
    )


def _pair(question: Question, target: Target, x: int, y: int) -> Verdict | None:
    """The verdict if the flows between two states differ."""
    (a, forth), (b, back) = _flows(question.kernel, target, x, y)
    if not a + b:
        return None
    finding = judge(
        Equations(objects([a * forth]), objects([b * back]), a + b),
        question,
        allowance(question, target),
    )
    if finding.failure is None:
        return None
    total = target.weights.total() if target.is_listable else None
    return _refuted(question, target, x, y, finding.values, total, "one pair of states")


def _flows(kernel: Kernel, target: Target, x: int, y: int) -> list[tuple[Scalar, Scalar]]:
    """The weight of each of two states, and its probability of moving to the other."""
    if (x, y) not in (known := kernel.memo.setdefault("entries", {})):
        known[x, y] = kernel.entry(x, y), kernel.entry(y, x)
    ranks = kernel.space.listed([x, y]).ranks()
    return list(zip(map(target.weight_at, ranks), known[x, y]))


def _refuted(
    question: Question,
    target: Target,
    x: int,
    y: int,
    values: Point,
    total: Scalar | None,
    how: str,
) -> Verdict:
    kernel, space = question.kernel, target.space
    flows = _flows(kernel, target, x, y)
    notes = ("The model is too large to normalise, so π is scaled to 1 on that pair.",) * (
        not total
    )
    scale = ONE / (total or flows[0][0] + flows[1][0])
    left, right = (to_sympy(weight * scale * probability) for weight, probability in flows)
    states = space.state(x), space.state(y)
    names = explanations.labels(space, *states)
    rounded = bool(allowance(question, target))

    def working() -> Iterator[str]:
        yield f"Let a = ({names[0]}) and b = ({names[1]})."
        for (weight, probability), flow, (a, b) in zip(
            flows, (left, right), (("a", "b"), ("b", "a"))
        ):
            product = "·".join(factor(to_sympy(v), rounded) for v in (weight * scale, probability))
            yield f"π({a})·K({a} → {b}) = {product} = {short(flow, rounded)}"

    reason = (
        f"The flow from ({names[0]}) to ({names[1]}) is {short(left, rounded)}, but "
        f"{short(right, rounded)} flows back{explanations.at(left, right, values, rounded)}."
    )
    if rounded and not values and left != 0 != right:  # long decimals hide their ratio
        ratio = max(sp.N(left / right, 20), sp.N(right / left, 20))
        if ratio > _VISIBLE_RATIO:
            reason += f" The flows differ by a factor of {float(ratio):.4g}."
    witness = Witness(states, left, right, values, explanations.choices(kernel, *states))
    return Verdict(CLAIM, "refuted", how, reason, witness, notes=notes, working=working)

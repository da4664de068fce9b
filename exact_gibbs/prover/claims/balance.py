"""Detailed balance: π(x) K(x, y) = π(y) K(y, x) for every pair of states. Each side is a flow.

A proof needs all pairs, or the rules of `locality.local`. A refutation needs one pair, and most
sweeps fail at one of the first, so those are tried before the sweep is multiplied out.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from flint import ctx, fmpq

from exact_gibbs import progress
from exact_gibbs.algebra.linalg.operators import is_rational
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.conversion import Point, quotient
from exact_gibbs.algebra.scalars.numbers import ZERO, sympy_rational
from exact_gibbs.algebra.scalars.vectors import Array, boxed, distinct, formula_products
from exact_gibbs.errors import KernelError, TooLargeError
from exact_gibbs.kernels.chains import chain_of, reference
from exact_gibbs.kernels.continuous.update import is_continuous
from exact_gibbs.kernels.kernel import Composition, Kernel
from exact_gibbs.kernels.local import Update
from exact_gibbs.markov.chain import Chain
from exact_gibbs.prover import explanations
from exact_gibbs.prover.boundaries import Question, decide, sentence
from exact_gibbs.prover.claims.flows import (
    Pair,
    has_cheap_entries,
    refuted_by_first_pairs,
    refuted_by_pair,
    unbalanced,
)
from exact_gibbs.prover.claims.invariance import equations_of as invariance_equations
from exact_gibbs.prover.equations import Equations, Finding, allowance, judge
from exact_gibbs.prover.explanations import brief, label
from exact_gibbs.prover.locality import factorwise, local
from exact_gibbs.prover.long_formulas import (
    BITS,
    OverlapError,
    balls_first,
)
from exact_gibbs.prover.rounding.allowance import MISS_BITS, lost_move_bound, raised
from exact_gibbs.prover.rounding.unseen import TOLERANCE, UnseenRounding
from exact_gibbs.prover.verdict import Verdict, holding
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target
from exact_gibbs.text.shown import Shown

CLAIM = "detailed balance"
_FIRST_ROWS = 4  # tried one by one, before a sweep is multiplied out


def detailed_balance(kernel: Kernel, target: Target | None = None) -> Verdict:
    """Whether the kernel is reversible for its own target or another.

    That implies invariance, but a correct kernel need not have it.

    >>> import exact_gibbs as eg
    >>> witness = detailed_balance(eg.systematic_scan(eg.models.two_spins("1/2"))).witness
    >>> witness.states, witness.left, witness.right
    (((1, 1), (1, -1)), 9/128, 3/128)
    """
    if is_continuous(kernel):
        from exact_gibbs.prover.continuous import claims as continuous

        return continuous.detailed_balance(kernel, target)
    return decide(_judge, Question(CLAIM, kernel, target))


def equations_of(chain: Chain[States], _target: Target | None = None) -> Equations:
    """One equation for each pair x < y with a transition either way, in order."""
    size, pi = len(chain), chain.law
    rows, columns, values = chain.operator.entries()
    is_move = rows != columns
    rows, columns = rows[is_move], columns[is_move]
    multiply = np.multiply if is_rational(chain.operator) else formula_products
    flows, upward = multiply(pi.numerators[rows], values.numerators[is_move]), rows < columns
    pairs, pair_of = distinct(np.minimum(rows, columns) * size + np.maximum(rows, columns))
    forth, back = np.zeros((2, len(pairs)), dtype=object)
    forth[pair_of[upward]], back[pair_of[~upward]] = flows[upward], flows[~upward]
    return _equate(forth, back, pairs // size, pairs % size, chain)


def _equate(
    forth: Array, back: Array, starts: Array, ends: Array, chain: Chain[States]
) -> Equations:
    """Equations from the numerators of the flows between pairs of places, of mass π(x) + π(y)."""
    pi, scale = chain.law, chain.operator.denominator

    def mass(chosen: Array) -> Array:
        """π(x) + π(y) for the chosen pairs, over the denominator of the equations."""
        both = pi.numerators[starts[chosen]] + pi.numerators[ends[chosen]]
        return np.asarray(both * boxed(scale))

    pairs = chain.states.take(starts), chain.states.take(ends)
    return Equations(forth, back, pi.denominator * scale, pairs, mass)


def _judge(question: Question) -> Verdict:
    """On a large scan: a local proof, or else a refutation by one pair. Otherwise the whole chain.

    A bare matrix is held against its own stationary law, as it can be reversible for no other.
    """
    kernel = question.kernel
    try:
        target = question.target or reference(kernel)
    except KernelError as error:
        return question.undecided(sentence(error))
    if local.applies(kernel, target):
        with suppress(TooLargeError):
            if (verdict := _locally(question, target)) is not None:
                return verdict
        if (verdict := refuted_by_first_pairs(question, target)) is not None:
            return verdict
        if not target.is_listable:
            return question.undecided(
                "The rules for reversible parts do not apply, and the model is too large to "
                "search for a pair of states that does not balance."
            )
    return balls_first(kernel, target, partial(_by_enumeration, question, target))


def _first_rows(kernel: Kernel, chain: Chain[States]) -> Iterator[Equations]:
    """For a sweep, the equations of each of its first states."""
    size = len(chain)
    if len(kernel.phases) > 1:
        for row in range(min(_FIRST_ROWS, size)):
            back, forth = explanations.flows_at(chain, row)
            yield _equate(forth, back, np.full(size, row), np.arange(size), chain)


def _by_enumeration(question: Question, target: Target, in_balls: bool) -> Verdict:
    """The verdict from the flows between all pairs of states."""
    unseen = UnseenRounding(question.kernel, target)
    chain = chain_of(question.kernel, target)
    chain = chain.enclosed() if in_balls else chain

    def refutation(flows: Equations, failure: int, values: Point) -> Verdict:
        x, y = (int(side.codes[failure]) for side in flows.about)
        return unbalanced(Pair(question.kernel, target, x, y), question, values, "enumeration")

    for flows in _first_rows(question.kernel, chain):
        with suppress(OverlapError):
            if (
                finding := _judge_flows(flows, question, target, unseen, in_balls)
            ).failure is not None:
                return refutation(flows, finding.failure, finding.values)
    flows = equations_of(chain)
    if (finding := _judge_flows(flows, question, target, unseen, in_balls)).failure is not None:
        return refutation(flows, finding.failure, finding.values)
    count, is_rounded = len(flows.left), bool(allowance(question, target))

    def working() -> Iterator[str]:
        yield "The flow π(x)·K(x → y) must equal the flow back."
        for index in range(min(count, explanations.LINES)):
            x, y = (label(target.space, side[index]) for side in flows.about)
            with ctx.workprec(BITS):
                forth, back = (brief(side, is_rounded) for side in flows.values(index))
            yield f"({x}) → ({y}): {forth}, and back: {back}"
        if (rest := count - explanations.LINES) > 0:
            yield f"The other {rest:,} pairs with a transition were computed in the same way."

    reason = f"The flows balance between all {count:,} pairs of neighbouring states."
    if finding.residual:
        miss = Shown(sympy_rational(finding.residual)).decimal(2)
        reason = f"Flows differ by at most {miss}, which rounding explains."
        if unseen.source:
            reason = f"Flows differ by at most {miss}. {unseen.sentence}"
    if unseen.share > TOLERANCE:
        return question.undecided(reason, "enumeration")
    return holding(CLAIM, "enumeration", reason, finding.residual, working)


def _judge_flows(
    flows: Equations, question: Question, target: Target, unseen: UnseenRounding, in_balls: bool
) -> Finding:
    """Rounding in code explains a miss up to what the two flows gain under K⁺.

    K⁺ is the kernel with each probability raised by its measured error.
    """
    kernel = question.kernel

    def is_code_rounding(index: int, miss: fmpq) -> bool:
        """Whether a lost move, measured arithmetic or unseen rounding explains the miss."""
        x, y = (int(side.codes[index]) for side in flows.about)
        forth, back = flows.left[index], flows.right[index]
        if 0 in (forth, back) and miss <= lost_move_bound(kernel):
            return True
        both = bounds(quotient(forth + back, flows.denominator), MISS_BITS)[1]
        pair = partial(kernel.space.listed, [x, y])
        if unseen.source and unseen.may_explain(miss, both, pair):  # this spares measuring
            return True
        moves = Pair(kernel, target, x, y)
        higher = moves._replace(kernel=raised(kernel)).flows(in_balls)
        miss -= bounds(sum(higher) - sum(moves.flows(in_balls)), MISS_BITS)[1]
        return miss <= 0 or unseen.may_explain(miss, both, pair)

    flows = flows._replace(is_code_rounding=is_code_rounding)
    return judge(flows, question, allowance(question, target))


def _locally(question: Question, target: Target) -> Verdict | None:
    """The verdict from the single updates; None if they do not settle it.

    A mixture of reversible kernels is reversible. So is a palindrome of them, as the adjoint of a
    product is the product of the adjoints in reverse. Where an update fails, the others may make up
    for it, so that only suggests a pair of states to try.
    """
    kernel = question.kernel
    sweeps = [node for node in kernel.nodes if isinstance(node, Composition)]
    if not all(map(local.is_palindrome, sweeps)):
        return None
    if any(len(s.parts) > 1 for s in sweeps) and not local.has_no_other_zeros(kernel, target):
        return None  # updates that are far apart need not commute
    residuals = {}
    for update in progress.counted([*local.updates(kernel)], "detailed balance of each update"):
        outcome = _examine(update, target, question)
        if isinstance(outcome, local.Failure):
            x, y = (kernel.space.pack(outcome.ranks(side)) for side in (0, 1))
            # If the states can be listed, the caller goes on to search them all.
            if target.has_few_states or not has_cheap_entries(kernel):
                return None
            return refuted_by_pair(question, target, x, y)
        residuals[update] = outcome
    residual = local.accumulated(kernel, residuals) if any(residuals.values()) else ZERO
    qualifier = " up to rounding" if residual else ""
    rule = "A mixture of reversible kernels is reversible, and so is a palindrome of them."
    return holding(
        CLAIM,
        f"{local.method(kernel, target)}, then the mixture and palindrome rules",
        f"Each update is reversible{qualifier}, and so is the whole.",
        residual,
        lambda: local.working(kernel, target, "is reversible for", rule),
    )


def _examine(update: Update, target: Target, question: Question) -> local.Failure | fmpq:
    """`factorwise.examine` for detailed balance, without the pairs of states if they can be spared.

    An update that forgets its block draws y from one law q on each fibre F. If it keeps π, then
    π(F)·q(y) = π(y), so the flow π(x)·q(y) = π(x)·π(y)/π(F) is symmetric.
    """
    if update.forgets_block:
        miss = factorwise.examine(update, target, invariance_equations, question)
        if not isinstance(miss, local.Failure) and miss == 0:
            return ZERO
    return factorwise.examine(update, target, equations_of, question)

"""Ergodicity: one closed class, which is the support, with period 1."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy as sp

from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.vectors import Table, Vector
from exact_gibbs.analysis.laws import CommunicatingClass, classes_under
from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.reference import chain_of
from exact_gibbs.prover.boundaries import Question, decide
from exact_gibbs.prover.explanations import label, labels, short
from exact_gibbs.prover.locality import connectivity, local
from exact_gibbs.prover.rounding.allowance import UNDERFLOW
from exact_gibbs.prover.verdict import Verdict, Witness
from exact_gibbs.targets.target import Target

CLAIM = "ergodicity"
_LISTED = 6
_ROUNDED = "Some weights are so small beside others that a probability may be rounded to 0 or 1."


def ergodicity(kernel: Kernel, target: Target | None = None) -> Verdict:
    """Whether the chain has one closed class, the support, with period 1.

    A matrix without a target may have transient states besides.

    >>> import exact_gibbs as eg
    >>> edge = eg.models.two_spins(assume="0 <= r <= 1")
    >>> ergodicity(eg.random_scan(edge)).witness.values
    {'r': 1}
    """
    return decide(_judge, Question(CLAIM, kernel, target, graph=True))


def _judge(question: Question) -> Verdict:
    kernel = question.kernel
    target = question.target or kernel.target
    ends = None
    if target is not None and (_is_plain(kernel, target) or local.applies(kernel, target)):
        with suppress(TooLargeError):
            free = connectivity.moves_freely(kernel, target)
            if free and (ends := connectivity.separated(kernel, target)) is None:
                return _connected(target)
    try:
        return _on_chain(question, target)
    except TooLargeError:
        if ends is None:
            raise
    states = tuple(kernel.space.state(kernel.space.pack(ranks)) for ranks in ends)
    first, second = labels(kernel.space, *states)
    reason = f"No sequence of updates leads from ({first}) to ({second})."
    return _refuted(question, "local", reason, Witness(states))


def _is_plain(kernel: Kernel, target: Target) -> bool:
    """A small positive target, on which the local argument is the one that a person would give."""
    small = kernel.space.size <= local.SMALL and not target.has_zeros
    return small and local.follows_rules(kernel, target)


def _connected(target: Target) -> Verdict:
    def working() -> Iterator[str]:
        yield "Each update was computed to reach every other value of its block that has weight."
        if target.has_zeros:
            yield "Within each group of variables that zeros tie together, such moves connect all."
        else:
            yield "Every weight is positive and every variable is updated, so all states connect."
        yield "The chain can also stay where it is, so the period is 1."

    reason = "The updates connect the support, and the chain can stay put."
    return Verdict(CLAIM, "proved", "local: the moves of each update", reason, working=working)


def _on_chain(question: Question, target: Target | None) -> Verdict:
    kernel = question.kernel
    space = kernel.space
    states = chain_of(kernel, target or kernel.base).states
    parts = chain_of(kernel, target).classes
    inside = np.ones(len(states), dtype=bool)
    if target is not None:
        inside = target.support.find(states.codes) >= 0
    recurrent = parts.closed[parts.labels]
    closed = np.flatnonzero(parts.closed)
    same = target is None or bool((recurrent == inside).all())
    if len(closed) == 1 and same and parts.periods[closed[0]] == 1:
        reason = f"One closed class of {int(recurrent.sum()):,} states, with period 1."
        lines = ["Each of these states reaches every other, in any large enough number of steps."]
        return Verdict(CLAIM, "proved", "graph of transitions", reason, working=lambda: lines)

    is_one_class = len(closed) == 1 and parts.periods[closed[0]] == 1
    if is_one_class and target is not None and _differs_by_rounding(question, target):
        reason = (
            f"One closed class of {int(recurrent.sum()):,} states, with period 1. It is the "
            "support, but for states whose probability is below the rounding."
        )
        return Verdict(CLAIM, "approximate", "graph of transitions", reason)

    found = classes_under(kernel, target)
    traps = [own for own in found if own.closed]
    if len(traps) > 1:
        sizes = _listing([f"{len(own.states):,}" for own in traps])
        reason = f"There are {len(traps):,} closed classes, of {sizes} states"
        if target is not None:
            reason += f", with masses {_listing([short(own.mass) for own in traps])}"
        reason += "; the chain never leaves the one that it starts in."
        witness = Witness((traps[0].states[0], traps[1].states[0]), traps[0].mass, traps[1].mass)
    elif not same:
        place = int(np.argmax(recurrent != inside))
        name = label(space, states[place])
        reason = (
            f"({name}) has positive weight, but the chain leaves it for good."
            if inside[place]
            else f"The chain leaves the support: it keeps visiting ({name}), which has weight 0."
        )
        witness = Witness((states[place],))
    else:
        period = traps[0].period
        reason = (
            f"The chain has period {period}: it returns only after multiples of {period} steps."
        )
        witness = Witness(traps[0].states[:1], sp.Integer(period), sp.S.One)

    def working() -> Iterator[str]:
        for own in found[:_LISTED]:
            yield _describe(own, kernel)
        if len(found) > _LISTED:
            yield f"… and {len(found) - _LISTED:,} more classes."

    return replace(_refuted(question, "graph of transitions", reason, witness), working=working)


def _refuted(question: Question, method: str, reason: str, witness: Witness) -> Verdict:
    if (point := question.example()) is None:
        return question.undecided(f"{reason} But no admissible values were found that show it.")
    notes = (_ROUNDED,) if _may_have_lost_a_move(question) else ()
    return Verdict(CLAIM, "refuted", method, reason, replace(witness, values=point), notes=notes)


def _differs_by_rounding(question: Question, target: Target) -> bool:
    """Whether the one closed class differs from the support only where floats cannot tell.

    A state that the chain leaves for good must be too light for floats to reach. One of weight 0
    that it visits must be reached by underflow alone.
    """
    kernel = question.kernel
    if not kernel.rounding or question.domain.symbols:
        return False
    chain = chain_of(kernel, target)
    pi = chain.law
    lost = Vector(pi.numerators[chain.classes.transient], pi.denominator).total()
    pushed = chain.operator.push(pi)
    leaked = Vector(pushed.numerators[~pi.numerators.astype(bool)], pushed.denominator).total()
    return bool(bounds(lost)[1] <= kernel.rounding and bounds(leaked)[1] <= UNDERFLOW)


def _may_have_lost_a_move(question: Question) -> bool:
    """Whether rounding can be why the chain is not ergodic.

    Rounding removes only a move whose probability is below it. A sampler has such a move only if
    some state is that much less likely than another.
    """
    kernel = question.kernel
    target = question.target or kernel.base
    if not kernel.rounding or target.parameters or not target.is_listable:
        return False
    weights = to_floats(Table.of(target.law_vector.scalars()).values)
    return bool(weights.min() < float(kernel.rounding) * weights.max())


def _listing(items: list[str]) -> str:
    if len(items) > _LISTED:
        return ", ".join(items[:_LISTED]) + ", …"
    return f"{', '.join(items[:-1])} and {items[-1]}"


def _describe(own: CommunicatingClass, kernel: Kernel) -> str:
    mass = "" if own.mass is None else f", mass {short(own.mass)}"
    kind = f"closed, period {own.period}" if own.closed else "transient"
    count = f"{len(own.states):,} state" + "s" * (len(own.states) > 1)
    return f"{count} ({kind}{mass}), such as ({label(kernel.space, own.states[0])})"

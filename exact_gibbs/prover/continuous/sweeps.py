"""Checks the stages of a sweep in order.

A sweep keeps π if each stage does. It also does if some stages are *collapsed*: they draw from a
conditional of a marginal of π, and every variable that one sums out is redrawn before a later stage
conditions on it. Each such stage is then a Gibbs update of a larger block, with the values left out
that nobody reads (van Dyk and Park, 2008). A block that is drawn in stages is the simplest case.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.terms.graph import ZERO, cholesky, from_sympy, symbol, term
from exact_gibbs.errors import TooLargeError, UndecidedError
from exact_gibbs.kernels.continuous.chances import proposal_of
from exact_gibbs.kernels.continuous.conditional_update import ConditionalUpdate
from exact_gibbs.kernels.continuous.linear import LinearUpdate
from exact_gibbs.kernels.continuous.moves import Move, Part, Stage, Sweep, sweeps_of
from exact_gibbs.kernels.continuous.traces import Need, TracedStep, UntracedStep
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.prover.continuous.move_equations import equations_of, is_draw, reads
from exact_gibbs.prover.continuous.residuals import Branch, Finding, Judge
from exact_gibbs.targets.continuous.densities import Densities, draw_name, weighted_contexts

_FINITE_TRIES = 3  # sets of finite variables that a draw may have summed out


class Checked(NamedTuple):
    stage: Stage
    summed: frozenset[int]
    """The variables that were summed out of the target for it."""
    finding: Finding
    obstacle: str = ""
    """If it is undecided, why, as a clause."""
    collapsed: "Checked | None" = None
    """If it is refuted, and ignores variables that come later: also with those summed out."""


def sweeps_in(update: Kernel) -> list[Sweep]:
    """Raises `UndecidedError` for code that cannot be read as moves."""
    if isinstance(update, UntracedStep):
        raise UndecidedError(update.reason)
    if isinstance(update, TracedStep):
        return update.memo.once("sweeps", lambda: sweeps_of(update))
    if isinstance(update, LinearUpdate):
        return [Sweep((), ((_linear_move(update),),))]
    assert isinstance(update, ConditionalUpdate)
    base = update.base
    starts = weighted_contexts(base)
    source = base, update.summed
    return [Sweep((), (tuple(Move(update.block, c, update.name, source=source) for c in starts),))]


def _linear_move(update: LinearUpdate) -> Move:
    """x_B′ = A·x + b + L·z, where L·Lᵀ is the covariance of the noise."""
    slopes, (shift,), noise = (
        [[from_sympy(to_sympy(cell)) for cell in row] for row in table]
        for table in (update.slopes, [update.shift], update.noise)
    )
    draws = tuple(term("draw", value=draw_name("normal", f"0.{i}")) for i in update.block)
    inputs = [*map(symbol, update.space.names), *draws]
    functions = (
        sum((a * x for a, x in zip([*row, *factor], inputs)), ZERO) + b
        for row, factor, b in zip(slopes, cholesky(noise)[0], shift)
    )
    return Move(update.block, (), update.name, (Part(update.block, tuple(functions), draws),))


def checked_stages(judge: Judge, stages: Sequence[Stage]) -> list[Checked]:
    """After a stage that fails, the next is checked as if all had been right so far."""
    results: list[Checked] = []
    lost = frozenset[int]()  # the variables whose values are out of date
    for k, stage in enumerate(stages):
        later = [i for each in stages[k + 1 :] for i in each[0].block if i not in stage[0].block]
        checked = _checked(judge, stage, lost - {*stage[0].block}, lost)
        if not checked.finding.holds:
            with suppress(UndecidedError, TooLargeError):
                for summed in _collapsings(judge.densities, checked, later):
                    if (other := _checked(judge, stage, summed, lost)).finding.holds:
                        checked = other
                        break
                    if other.finding.status == checked.finding.status == "refuted":
                        checked = checked._replace(collapsed=checked.collapsed or other)
        lost = checked.summed if checked.finding.holds else frozenset()
        results.append(checked)
    return results


def _checked(judge: Judge, stage: Stage, summed: frozenset[int], lost: frozenset[int]) -> Checked:
    try:
        if not lost.isdisjoint(stage[0].block) and not is_draw(judge.densities, stage):
            raise UndecidedError("it starts from a value that an earlier draw has summed out")
        derive = partial(equations_of, stage, summed)
        finding = judge.densities.memo.once((stage, summed), lambda: judge.judged(derive))
    except (UndecidedError, TooLargeError) as error:
        return Checked(stage, summed, Finding("undecided"), str(error))
    if finding.status == "refuted" and any(move.is_in_branch for move in stage):
        obstacle = (
            "it is not right by itself, and an earlier test or draw decides when it is made; a "
            "latent variable must be one of the target's"
        )
        return Checked(stage, summed, Finding("undecided"), obstacle)
    obstacle = "its equation is no identity, and the miss was not told from the rounding of floats"
    if not judge.visited:
        obstacle += " (that takes a real run of code, and `subs` makes none)"
    return Checked(stage, summed, finding, obstacle if finding.status == "undecided" else "")


def _collapsings(
    densities: Densities, checked: Checked, later: Sequence[int]
) -> Iterator[frozenset[int]]:
    """Sets of later variables that a stage may have summed out.

    A continuous one is a candidate if the conditional depends on it and the stage does not. Summing
    it out may bring in others. What the stage reads of finite ones is not known.
    """
    space, stage, known = densities.space, checked.stage, checked.summed
    read = frozenset().union(*(reads(densities, move) for move in stage))
    unread = {i for i in later if i not in space.finite and space.names[i] not in read}
    finite = [i for i in dict.fromkeys(later) if i in space.finite]
    for count in sorted({*range(min(len(finite), _FINITE_TRIES)), len(finite)}):
        summed = known | {*finite[:count]}
        with suppress(UndecidedError):
            while True:
                branches = equations_of(stage, summed, densities).values()
                forms = [b.residual for each in branches for b in each if b.residual is not None]
                inputs = densities.algebra.inputs(*forms)
                if not (more := {i for i in unread - summed if space.names[i] in inputs}):
                    break
                summed |= more
            if summed != known:
                yield summed


def unmet_need(judge: Judge, needs: Sequence[Need], stages: Sequence[Checked]) -> str:
    """As a sentence, something that the stages' laws rest on and that is not proved; else empty.

    Where the target is proper, the parameters of its conditionals are positive. That is used where
    a sign does not show in a form.
    """
    densities = judge.densities
    signs = densities.algebra.signs

    def first_unmet() -> str:
        for need in needs:
            if need.relation == "zero":
                is_met = judge.judged(partial(_vanishing, need)).holds
            elif need.relation == "not zero":
                is_met = judge.is_nonzero(densities.algebra.of(need.term))
            elif need.relation == "not negative":
                is_met = signs.is_never_negative(densities.algebra.of(need.term))
            else:
                is_met = signs.of(densities.algebra.of(need.term)) == 1
            if not is_met:
                return f"At {need.line}, {need.what} is not shown to be {need.relation}."
        for stage, *_ in stages:
            for move in stage:
                law = proposal_of(densities, move)
                if any(signs.of(form) != 1 for form in law.positive):
                    return f"At {move.line}, a factor of the draw is not shown to keep its sign."
                if any(map(signs.may_vanish, law.spreads)):
                    return (
                        f"At {move.line}, the draw's factor may be 0; exclude that with `assume`."
                    )
                if not judge.are_clear_of_zero(partial(_spreads, move)):
                    return (
                        f"At {move.line}, the draw's factor may be 0 or singular but for rounding."
                    )
        return ""

    if not first_unmet():
        return ""
    for stage, summed, *_ in stages:
        for context in {move.context for move in stage}:
            for order in (stage[0].block, stage[0].block[::-1]):
                _suppose_proper(densities, context, summed, order)
    return first_unmet()


def _spreads(move: Move, densities: Densities) -> Sequence[Scalar]:
    return proposal_of(densities, move).spreads


def _vanishing(need: Need, densities: Densities) -> dict[object, list[Branch]]:
    return {need: [Branch((), densities.algebra.of(need.term))]}


def _suppose_proper(
    densities: Densities, context: tuple[int, ...], summed: frozenset[int], order: Sequence[int]
) -> None:
    """For the conditional of each variable, with those before it summed out too."""
    with suppress(UndecidedError):
        for k, i in enumerate(order):
            value = densities.at(context, summed | {*order[:k]})
            law = None if value is None else densities.law_of(value, i)
            for positive in law.positive if law else ():
                densities.algebra.signs.suppose(positive)

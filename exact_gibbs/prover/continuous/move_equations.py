"""The equations under which one stage of a sweep keeps a target with log-density L.

A *draw* does not read the old value of its block. It is the block's conditional if and only if its
log-density less L is free of the new value, on the same support: both are then multiples of one
function, and both integrate to 1.

Any other move, such as a Metropolis step, is held to detailed balance: the flow from x to x′, which
is π(x)·q(x′ | x)·α(x, x′), equals the flow back.
"""

from collections.abc import Callable, Iterator
from functools import partial

from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.terms.graph import Term, replacing, symbol
from exact_gibbs.algebra.terms.inversion import Ends
from exact_gibbs.errors import UndecidedError
from exact_gibbs.kernels.continuous.chances import Case, chance_of, in_each_case, proposal_of
from exact_gibbs.kernels.continuous.moves import Move, Stage
from exact_gibbs.prover.continuous.residuals import Branch, Equation, Equations, Judge
from exact_gibbs.targets.continuous.densities import (
    INTERVALS,
    NEW,
    OLD,
    OTHER,
    UNBOUNDED,
    Context,
    Densities,
    varied,
)

_THERE_AND_BACK = ("{}", NEW), (NEW, "{}")


def is_draw(densities: Densities, stage: Stage) -> bool:
    """Whether its law is the same from every old value of its block."""
    first, space = stage[0], densities.space
    if first.source:
        return True
    if first.parts:
        own = {space.names[i] for i in first.block}
        return not any(move.ways[0].steps or own & reads(densities, move) for move in stage)
    ways: dict[Context, set[object]] = {}
    for move in stage:
        ways.setdefault(move.context, set()).add(move.ways)
    return all(
        ways.get(other, own) == own
        for context, own in ways.items()
        for other in varied(space, context, first.block)
    )


def reads(densities: Densities, move: Move) -> frozenset[str]:
    """The symbols on which the law of a move depends."""
    algebra = densities.algebra
    if move.source:
        return frozenset(n for i, n in enumerate(densities.space.names) if i not in move.source[1])
    law = proposal_of(densities, move)
    ends = [end for image in law.images.values() for end in image if end is not None]
    terms = {term for way in move.ways for fork, _ in way.steps for term in fork.terms}
    return algebra.inputs(law.log_density, *ends, *map(algebra.of, terms))


def equations_of(stage: Stage, summed: frozenset[int], densities: Densities) -> Equations:
    """Against the marginal of the target without the `summed` variables."""
    if is_draw(densities, stage):
        return dict(
            pair
            for move in distinct_draws(densities, stage)
            for pair in _as_draw(densities, move, summed)
        )
    if not summed.isdisjoint(densities.space.finite):
        raise UndecidedError("it is no plain draw, and a finite variable has been summed out")
    returning = {move.context: move for move in stage}
    return dict(pair for move in stage for pair in _balance(densities, move, returning, summed))


def distinct_draws(densities: Densities, stage: Stage) -> list[Move]:
    """One of the draws that differ only in the old value of their finite block."""
    kept = {m._replace(context=densities.outside(m.context, m.block)): m for m in stage}
    return list(kept.values())


def drawn_log_density(
    densities: Densities, move: Move, after: Context, case: Case
) -> Scalar | None:
    """Of a draw's new values; for `gibbs`, up to a constant. None if `after` has no chance."""
    algebra = densities.algebra
    if move.source:
        target, summed = move.source
        value = densities.for_target(target).at(after, summed)
        return None if value is None else _at_new(densities, value, move)
    if move.parts:
        return proposal_of(densities, move).log_density
    chance = _chance(move, after, case, algebra.of)
    return algebra.log(chance) if chance else None


def _at_new(densities: Densities, value: Scalar, move: Move) -> Scalar:
    return densities.renamed(value, move.block, ("{}", NEW))


def _chance(
    move: Move, outcome: Context | bool, case: Case, form: Callable[[Term], Scalar]
) -> Scalar:
    chances = (chance_of(steps, case, form) for steps, end in move.ways if end == outcome)
    return case.algebra.reduced(sum(chances, ZERO))


def _as_draw(
    densities: Densities, move: Move, summed: frozenset[int]
) -> Iterator[tuple[Equation, list[Branch]]]:
    """Each new value is compared with another, in the first context that has weight."""
    algebra, space = densities.algebra, densities.space
    rights = {
        after: densities.at(after, summed) for after in varied(space, move.context, move.block)
    }
    first = next((after for after, right in rights.items() if right is not None), None)
    if first is None:  # an earlier stage has led to a state of weight 0, and is to blame
        return

    def residual(after: Context, case: Case) -> Scalar | None:
        drawn, right = drawn_log_density(densities, move, after, case), rights[after]
        if drawn is None or right is None:
            return ZERO if drawn is right else None
        drawn_first, right_first = drawn_log_density(densities, move, first, case), rights[first]
        if drawn_first is None or right_first is None:
            return None
        other = drawn_first - _at_new(densities, right_first, move)
        other = densities.renamed(algebra.reduced(other), move.block, (NEW, OTHER))
        return algebra.reduced(drawn - _at_new(densities, right, move) - other)

    for i, image in proposal_of(densities, move).images.items():
        for side, (end, goal) in enumerate(zip(image, _ends(densities, i))):
            gap = end - goal if end is not None and goal is not None else None
            yield (
                Equation(move, "support", variable=i, side=side),
                [Branch((), ZERO if end is goal else gap)],
            )
    for after in rights:
        yield Equation(move, "density", after), _branches(densities, partial(residual, after))


def _ends(densities: Densities, variable: int) -> Ends:
    interval = INTERVALS[densities.space.ranges[variable]]
    return interval.low, interval.high


def _branches(densities: Densities, residual: Callable[[Case], Scalar | None]) -> list[Branch]:
    found = in_each_case(densities.algebra, residual)
    return [Branch(case.conditions, value and case.simplified(value)) for case, value in found]


def _form(densities: Densities, move: Move, *pairs: tuple[str, str]) -> Callable[[Term], Scalar]:
    """The normal form of a term, with the block's symbols changed as by `Densities.renamed`."""
    names = [densities.space.names[i] for i in move.block]
    images = {symbol(a.format(name)): symbol(b.format(name)) for name in names for a, b in pairs}
    put = replacing(images)
    return lambda term: densities.algebra.of(put(term))


def _balance(
    densities: Densities, move: Move, returning: dict[Context, Move], summed: frozenset[int]
) -> Iterator[tuple[Equation, list[Branch]]]:
    """The way back is taken by one fixed move for each context, so all must have the same law."""
    space = densities.space
    lost = {*(OLD.format(name) for name in space.names), *(space.names[i] for i in summed)}
    if stale := lost & reads(densities, move):
        raise UndecidedError(
            f"it is no plain draw, and it reads {min(stale)}, which is out of date"
        )

    def flows(after: Context, case: Case) -> tuple[Scalar | None, Scalar | None]:
        there = log_flow(densities, move, after, summed, case)
        if after not in returning:
            return there, None
        return there, log_flow(
            densities, returning[after], move.context, summed, case, is_back=True
        )

    for after in varied(space, move.context, move.block):
        if move.parts or (after != move.context and _are_linked(move, returning.get(after), after)):
            branches = []
            for case, (there, back) in in_each_case(densities.algebra, partial(flows, after)):
                if there is not None and back is not None:
                    residual = case.simplified(densities.algebra.reduced(there - back))
                    branches.append(Branch(case.conditions, residual))
                elif there is not back:
                    branches.append(Branch(case.conditions, None))
            yield Equation(move, "density", after), branches or [Branch((), ZERO)]
    for i, image in proposal_of(densities, move).images.items():
        for side, end, goal in zip((-1, 1), image, _ends(densities, i)):
            if goal is not None and not _is_within(densities, end, goal, side):
                escape = partial(_escape, densities, move, i, goal, side)
                yield Equation(move, "escape", variable=i, side=side), _branches(densities, escape)


def _are_linked(move: Move, back: Move | None, after: Context) -> bool:
    returns = back is not None and any(way.outcome == move.context for way in back.ways)
    return returns or any(way.outcome == after for way in move.ways)


def _is_within(densities: Densities, end: Scalar | None, goal: Scalar, side: int) -> bool:
    """Whether an end does not lie beyond a goal, on the lower (−1) or the upper (1) side."""
    return end is not None and densities.algebra.signs.of(end - goal) in (0, -side)


def log_flow(
    densities: Densities,
    move: Move,
    after: Context,
    summed: frozenset[int],
    case: Case,
    is_back: bool = False,
) -> Scalar | None:
    """From x to x′, or else from x′ to x; None if there is none."""
    algebra, pairs = densities.algebra, _THERE_AND_BACK if is_back and move.parts else ()
    law, start = proposal_of(densities, move), densities.at(move.context, summed)
    if start is None or not _is_proposed(densities, move, case, *pairs):
        return None
    chance = _chance(move, bool(move.parts) or after, case, _form(densities, move, *pairs))
    if not chance:
        return None
    return densities.renamed(start + law.log_density, move.block, *pairs) + algebra.log(chance)


def _is_proposed(densities: Densities, move: Move, case: Case, *pairs: tuple[str, str]) -> bool:
    """Whether the new values lie where the proposal has a density."""
    for i, image in proposal_of(densities, move).images.items():
        new = densities.algebra.symbol(NEW.format(densities.space.names[i]))
        for side, end in zip((-1, 1), image):
            if (
                end is not None
                and case.sign(densities.renamed(end - new, move.block, *pairs)) != side
            ):
                return False
    return True


def _escape(
    densities: Densities, move: Move, variable: int, goal: Scalar, side: int, case: Case
) -> Scalar | None:
    """None if a proposal beyond one end of a variable's range may be accepted; otherwise 0."""
    value = densities.algebra.symbol(UNBOUNDED.format(densities.space.names[variable]))
    if case.sign(value - goal) != side or not _is_proposed(densities, move, case, (NEW, UNBOUNDED)):
        return ZERO
    return None if _chance(move, True, case, _form(densities, move, (NEW, UNBOUNDED))) else ZERO


def is_irreducible(judge: Judge, stage: Stage) -> bool:
    """Whether a stage that keeps a positive density takes its block everywhere, with period 1.

    A draw from the conditional does. So does a move with a positive density on a neighbourhood of
    its start, since a range is connected; and a finite move whose sure steps form such a graph.
    For its period, it is enough that it may stay at some values of the continuous variables.
    """
    densities = judge.densities
    if is_draw(densities, stage):
        return True
    algebra, space, first = densities.algebra, densities.space, stage[0]
    if first.parts:
        return all(_reaches_around(densities, move) for move in stage)
    places = [k for k, i in enumerate(space.finite) if i in first.block]
    sure: dict[Context, set[Context]] = {}
    for move in stage:
        ends = set()
        for after in varied(space, move.context, move.block):
            cases = list(in_each_case(algebra, partial(_chance, move, after, form=algebra.of)))
            possible = [case for case, chance in cases if not algebra.signs.may_vanish(chance)]
            may_stay = after == move.context and any(judge.occurs(c.conditions) for c in possible)
            if may_stay or len(possible) == len(cases):
                ends.add(tuple(after[k] for k in places))
        start = tuple(move.context[k] for k in places)
        sure[start] = sure.get(start, ends) & ends
    import networkx as nx

    graph = nx.DiGraph(sure)
    return bool(nx.is_strongly_connected(graph) and nx.is_aperiodic(graph))


def _reaches_around(densities: Densities, move: Move) -> bool:
    algebra = densities.algebra
    for i, image in proposal_of(densities, move).images.items():
        here = algebra.symbol(densities.space.names[i])
        for side, end in zip((-1, 1), image):
            if end is not None:  # a window that shrinks to nothing at one state may trap the chain
                reach = algebra.reduced(end - here)
                if algebra.signs.of(reach) != side or not algebra.signs.is_never_zero(reach):
                    return False

    def is_sure(case: Case) -> bool:
        is_proposed = _is_proposed(densities, move, case)
        return not (is_proposed and algebra.signs.may_vanish(_chance(move, True, case, algebra.of)))

    return all(result for _, result in in_each_case(algebra, is_sure))

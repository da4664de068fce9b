"""Whether updates connect the support, without listing it, and which block would if they do not."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice
from typing import NamedTuple, cast

import numpy as np

from exact_gibbs.algebra.scalars.vectors import Array, distinct
from exact_gibbs.errors import ExactGibbsError
from exact_gibbs.kernels.kernel import Composition, Kernel
from exact_gibbs.kernels.local import Update
from exact_gibbs.markov.classes import digraph
from exact_gibbs.prover.locality import local
from exact_gibbs.targets.factors import Factor
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

_MOST_BLOCKS = 2000


class Moves(NamedTuple):
    """What an update can do within its block, among the values of positive weight."""

    to_all_others: bool = False
    always_stays: bool = False
    sometimes_stays: bool = False


def moves(update: Update, target: Target) -> Moves:
    mark = (moves, update.signature if target is update.base else update)
    if mark not in target.memo:
        _, small, near = local.neighbourhood(update, target)
        found = Moves()
        with suppress(ExactGibbsError):
            operator, reached = small.step(near.support)
            rows, columns, _ = operator.entries()
            ends = near.support.find(reached.codes)[columns]
            fibres = np.bincount(distinct(small.surroundings(near.support))[1])
            stays = int((rows == ends).sum())
            if ends.min() >= 0 and len(rows) - stays == int((fibres * (fibres - 1)).sum()):
                found = Moves(True, stays == len(near.support), stays > 0)
        target.memo[mark] = found
    return cast(Moves, target.memo[mark])


def moves_freely(kernel: Kernel, target: Target) -> bool:
    """Whether any one update can be applied alone, to any effect, and the chain can stay put.

    In a sweep that needs each other update to be able to stay; in a mixture, one state that can.
    """
    found = [moves(update, target) for update in local.updates(kernel)]
    if not all(own.to_all_others for own in found):
        return False
    is_mixture = not any(isinstance(node, Composition) for node in kernel.nodes)
    return all(own.always_stays for own in found) or (
        is_mixture and not target.has_zeros and any(own.sometimes_stays for own in found)
    )


def separated(kernel: Kernel, target: Target) -> tuple[tuple[int, ...], ...] | None:
    """For a kernel that moves freely: None if it is irreducible, or two states it cannot connect.

    Variables that share no factor with a zero move independently, so each cluster is checked alone.
    """
    blocks = [update.block for update in local.updates(kernel)]
    first = target.extend({}) or ()
    moved = set(kernel.writes)
    if not target.has_zeros and len(moved) == len(first):
        return None
    for variables, factors in _clusters(target):
        if moved.issuperset(variables) and _has_safe_values(factors):
            continue
        support = target.part(variables, factors).support
        place = {variable: k for k, variable in enumerate(variables)}
        own = {tuple(place[i] for i in block if i in place) for block in blocks}
        labels = _joined(np.arange(len(support)), support, [block for block in own if block])
        if labels.any():
            ends = support.take(np.array([0, np.argmax(labels != 0)])).ranks()
            return tuple(
                tuple(end[place[i]] if i in place else rank for i, rank in enumerate(first))
                for end in ends
            )
    return None


def _clusters(target: Target) -> Iterator[tuple[list[int], list[Factor]]]:
    """Groups of variables that factors with zeros tie together, and those factors."""
    seen: set[int] = set()
    for root in range(len(target.space.names)):
        if root not in seen:
            seen.add(root)
            variables, factors = [root], dict[Factor, None]()
            for variable in variables:  # the list grows
                for factor in target.touching([variable]):
                    if factor.potential.has_zeros:
                        factors[factor] = None
                        variables += set(factor.variables) - seen
                        seen.update(factor.variables)
            yield sorted(variables), list(factors)


def _has_safe_values(factors: Sequence[Factor]) -> bool:
    """Whether each variable has a value that it can always take, as 0 in the hard-core model."""
    safe: dict[int, set[int]] = {}
    known: dict[object, list[set[int]]] = {}
    for factor in factors:
        cells = factor.potential.cells
        if cells not in known:
            known[cells] = []
            for k, (size, stride) in enumerate(zip(cells.space.sizes, cells.space.strides)):
                cleared = cells.codes - cells.place([k], [k], cells.space)
                ranks = {r for r in range(size) if (cells.find(cleared + r * stride) >= 0).all()}
                known[cells].append(ranks)
        for variable, ranks in zip(factor.variables, known[cells]):
            safe[variable] = safe.get(variable, ranks) & ranks
    return all(safe.values())


def _joined(labels: Array, states: States, blocks: Sequence[Sequence[int]]) -> Array:
    """The labels, merged where two states differ only within one of the blocks."""
    from scipy.sparse.csgraph import connected_components

    count = int(labels.max()) + 1
    tails, heads = [labels], [labels]
    for block in blocks:
        fibres, fibre = distinct(states.codes - states.place(block, block, states.space))
        tails.append(labels)
        heads.append(count + fibre)
        count += len(fibres)
    graph = digraph(np.concatenate(tails), np.concatenate(heads), count)
    merged = connected_components(graph, directed=False)[1][labels]
    return np.asarray(merged - merged[0])


def connecting_block(target: Target, labels: Array) -> tuple[int, ...]:
    """A small block whose Gibbs update would join the classes of the support, given by `labels`."""
    support = target.support
    varying = [i for i in range(len(target.space.names)) if np.ptp(support.column(i))]
    budget = min(_MOST_BLOCKS, 2**22 // len(support))
    candidates = (b for size in range(1, len(varying)) for b in combinations(varying, size))
    for block in islice(candidates, budget):
        if not _joined(labels, support, [block]).any():
            return block
    for variable in list(varying):  # no small one was found: shrink the whole space instead
        smaller = [i for i in varying if i != variable]
        if not _joined(labels, support, [smaller]).any():
            varying = smaller
    return tuple(varying)

"""The best and the worst order of a sweep.

Orders that are provably equal, in the measure and in their verdict, are evaluated once. Two updates
commute if neither reads or writes what the other writes. AB and BA have one spectrum, and if A and
B each keep the target, both do. A sweep of reversible updates, run backwards, is its own time
reversal, with the same spectrum and variances.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cmp_to_key, partial
from itertools import combinations, count
from math import factorial
from typing import Any

import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.roots.crossings import compare_at
from exact_gibbs.algebra.roots.piecewise_radius import Profile, as_set
from exact_gibbs.algebra.scalars.numbers import ONE
from exact_gibbs.comparison.grids import spread
from exact_gibbs.comparison.measures import DIGITS, Measure, finite
from exact_gibbs.comparison.standings import Standing, keeps_exactly, standing
from exact_gibbs.comparison.ties import Entrant, relative_error
from exact_gibbs.comparison.winners import rounding_notes, winners
from exact_gibbs.comparison.wording import heading, layout, show_set, show_value
from exact_gibbs.errors import TooLargeError, UndecidedError
from exact_gibbs.kernels.gibbs import Gibbs
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.local import Update
from exact_gibbs.kernels.reference import chain_of, edges
from exact_gibbs.kernels.scans import Adaptive, read_updates, systematic_scan
from exact_gibbs.markov.gap_reversible import balanced_entries
from exact_gibbs.prover import Verdict, ergodicity, invariance
from exact_gibbs.targets.target import Target
from exact_gibbs.text import typeset

_Word = tuple[int, ...]
_SHOWN = 10


@dataclass(frozen=True, repr=False)
class OrderSearch:
    """An order is a tuple of updates, as `systematic_scan` takes it.

    `per_step` has one order of each class of equivalent correct ones; best first, if there is no
    parameter. `best` and `worst` are among them.
    """

    by: str
    best: tuple[Any, ...] | None
    """A correct order that none beats; None if there is none, if that depends on the parameter, or
    if it is not decided."""
    worst: tuple[Any, ...] | None
    per_step: dict[tuple[Any, ...], sp.Expr]
    regions: dict[tuple[Any, ...], sp.Set]
    """The values of the parameter at which no order is better than this one."""
    orders: int
    """How many orders there are, equivalent ones included."""
    parameter: sp.Symbol | None
    notes: tuple[str, ...]
    rejected: dict[tuple[Any, ...], str] = field(default_factory=dict)
    """One order of each class that is wrong or undecided, and what is amiss with it."""

    def __repr__(self) -> str:
        rows = [[show_order(order), show_value(value)] for order, value in self.per_step.items()]
        faults = [[show_order(order), fault] for order, fault in self.rejected.items()]
        if len(rows) > _SHOWN:
            rows[_SHOWN // 2 : -_SHOWN // 2] = [["...", ""]]
        if len(faults) > _SHOWN:
            faults[_SHOWN:] = [[f"... and {len(faults) - _SHOWN:,} more", ""]]
        orders = "1 order" if self.orders == 1 else f"{self.orders:,} orders"
        lines = [f"{orders}, of which {len(self.per_step) + len(self.rejected):,} may differ."]
        if rows:
            lines += [layout(["order", heading(self.by)], rows), *self._verdict()]
        else:
            lines.append("No order is proved correct, so none is the best.")
        if faults:
            lines += ["", typeset.table(faults, ["not ranked", "because it"])]
        return "\n".join([*lines, *self.notes])

    def _verdict(self) -> Iterator[str]:
        if self.best is not None:
            tied = sum(region == self.regions[self.best] for region in self.regions.values()) - 1
            if tied > 0 and tied == len(self.per_step) - 1:
                yield f"Best: {show_order(self.best)}, tied with all the others above."
                return
            company = f", tied with {tied:,} more" if tied > 0 else ""
            yield f"Best: {show_order(self.best)}{company}."
        elif self.parameter is not None:
            for order, region in self.regions.items():
                if region is not sp.S.EmptySet:
                    yield f"Best for {show_set(region, self.parameter)}: {show_order(order)}."
        if self.worst is not None and len(self.per_step) > 1:
            yield f"Worst: {show_order(self.worst)}."


def label(part: Kernel, target: Target) -> Any:
    """The name or tuple of names that stands for a Gibbs update; any other kernel itself."""
    if not isinstance(part, Gibbs) or part.collapsed or part.base is not target:
        return part
    if part.domain is not target.domain:
        return part
    names = tuple(part.space.names[i] for i in part.block)
    return names if len(names) > 1 else names[0]


def show_update(item: Any) -> str:
    if isinstance(item, Kernel):
        return item.name
    return f"({', '.join(item)})" if isinstance(item, tuple) else str(item)


def show_order(order: Sequence[Any]) -> str:
    return ", ".join(map(show_update, order))


def _touched(part: Kernel) -> set[int]:
    if any(isinstance(node, Adaptive) for node in part.nodes):
        return set(range(len(part.space.names)))
    return {
        i
        for leaf in part.leaves
        for i in (
            (*leaf.reads, *leaf.block) if isinstance(leaf, Update) else range(len(part.space.names))
        )
    }


def _may_vanish(target: Target) -> bool:
    """Whether the support shrinks at some value of the parameters."""
    try:
        return bool(edges(target.symbolic_weights, target.domain))
    except UndecidedError:
        return True


def _stays_in_support(target: Target, parts: Sequence[Kernel], start: Any) -> bool:
    """Outside the support a Gibbs update may stand still, and so reads every variable."""
    bases = {target, *(node.base for part in parts for node in part.nodes)}
    if not any(base.has_zeros or _may_vanish(base) for base in bases):
        return True
    leaves = [leaf for part in parts for leaf in part.leaves]
    if len(bases) > 1 or not all(isinstance(k, Gibbs) and not k.collapsed for k in leaves):
        return False
    if start is None:
        return True
    return not (isinstance(start, Target) or _may_vanish(target)) and bool(
        target.weight_at(target.space.ranks(start))
    )


def _at_least(clashes: Sequence[set[int]]) -> int:
    """A lower bound on the classes: an update has k + 1 places among k that all clash."""
    total = 1
    for i, own in enumerate(clashes):
        clique: set[int] = set()
        for j in sorted(own):
            clique |= {j} if j < i and clique <= clashes[j] else set()
        total *= len(clique) + 1
    return total


def _normal_forms(clashes: Sequence[set[int]]) -> Iterator[_Word]:
    """The first word of each class of orders that differ by swaps of commuting neighbours."""
    steps = count()
    if len(clashes) > limits.NESTING or _at_least(clashes) > 20 * limits.SCAN_ORDERS:
        raise _too_many(len(clashes))

    def extend(word: _Word, left: set[int], waiting: set[int]) -> Iterator[_Word]:
        """`waiting` were passed over, and may come only after an update that they clash with."""
        if next(steps) > 100 * limits.SCAN_ORDERS:
            raise _too_many(len(clashes))
        if not left:
            yield word
        elif all(clashes[i] & left for i in waiting):
            for i in sorted(left - waiting):
                passed = waiting | {j for j in left if j < i}
                yield from extend((*word, i), left - {i}, passed - clashes[i])

    return extend((), set(range(len(clashes))), set())


def _too_many(updates: int) -> TooLargeError:
    return TooLargeError(
        f"{updates:,} updates have too many orders that may differ (the limit is "
        f"{limits.SCAN_ORDERS:,}); join some updates into blocks, or compare chosen orders"
    )


def _classes(clashes: Sequence[set[int]], *, turn: bool, mirror: bool) -> list[_Word]:
    """One order of each class. An order is known by which of each clashing pair comes first."""
    pairs = [(i, j) for i, j in combinations(range(len(clashes)), 2) if j in clashes[i]]
    flips = [sum(1 << k for k, p in enumerate(pairs) if i in p) for i in range(len(clashes))]
    words = {
        sum(1 << k for k, (i, j) in enumerate(pairs) if word.index(i) > word.index(j)): word
        for word in _normal_forms(clashes)
    }
    found = []
    for first in list(words):
        found += [words[first]] if first in words else []
        pending = [first]
        while pending:
            if (word := words.pop(mark := pending.pop(), None)) is not None:
                leading = (i for k, i in enumerate(word) if clashes[i].isdisjoint(word[:k]))
                pending += [mark ^ flips[i] for i in leading if turn]
                pending += [mark ^ (1 << len(pairs)) - 1] * mirror
    if len(found) > limits.SCAN_ORDERS:
        raise _too_many(len(clashes))
    return found


def _distinct_orders(
    target: Target, parts: Sequence[Kernel], measure: Measure, *, invariant: bool
) -> list[_Word]:
    """One order of each class. Rotations and reversals count only if each update is `invariant`."""
    inside = _stays_in_support(target, parts, measure.start)
    phased = measure.record == "update"  # the states between commuting updates are recorded
    touched = list(map(_touched, parts))
    clashes: list[set[int]] = [set() for _ in parts]
    for i, j in combinations(range(len(parts)), 2):
        apart = touched[i].isdisjoint(parts[j].writes) and touched[j].isdisjoint(parts[i].writes)
        if not inside or phased or not apart:
            clashes[i].add(j)
            clashes[j].add(i)
    reversible = (
        inside
        and invariant
        and (measure.is_spectral or measure.by == "variance")
        and not any(node.switches() for part in parts for node in part.nodes)
        and all(balanced_entries(chain_of(k, target).operator, target.law_vector) for k in parts)
    )
    turn = (inside and invariant and measure.is_spectral) or (reversible and phased)
    mirror = reversible and not (phased and any(len(part.phases) > 1 for part in parts))
    return _classes(clashes, turn=turn, mirror=mirror)


def _standings(
    target: Target,
    sweeps: Sequence[Kernel],
    invariances: Mapping[Kernel, Verdict],
    jobs: int | None,
) -> list[Standing]:
    """The standing of each sweep, with as few proofs as two theorems allow.

    A composition of updates that keep the target keeps it, so only ergodicity is in question. And
    a Gibbs update can always stay put, so a sweep of them can make the move of any one alone: all
    their orders have the same classes, and period 1.
    """
    if not any(isinstance(label(part, target), Kernel) for part in invariances):
        return [standing(sweeps[0])] * len(sweeps)
    unbiased = all(keeps_exactly(part, verdict) for part, verdict in invariances.items())

    def judged(sweep: Kernel) -> Standing:
        sweep = replace(sweep)  # a copy, so that its matrix is not kept
        return Standing() if unbiased and ergodicity(sweep) else standing(sweep)

    return spread(judged, sweeps, jobs)


def best_order(
    target: Target,
    updates: Any = None,
    *,
    by: str = "rate",
    observable: Any = None,
    start: Any = None,
    epsilon: Any = "1/4",
    record: str = "step",
    jobs: int | None = None,
) -> OrderSearch:
    """Rank the correct orders of a sweep's updates by a measure of `compare`.

    With a collapsed update some orders may be wrong, and with Metropolis updates reducible.

    >>> import exact_gibbs as eg
    >>> staircase = {(0, 0, 0): 1, (1, 0, 0): 100, (1, 1, 0): 100**2, (1, 1, 1): 100**3}
    >>> found = best_order(eg.Target(dict.fromkeys("abc", [0, 1]), staircase), by="mixing_time")
    >>> found.best, found.worst, found.per_step[found.worst]
    (('a', 'b', 'c'), ('c', 'b', 'a'), 3)
    """
    parts, measure = (
        read_updates(target, updates),
        Measure.read(by, observable, start, epsilon, record),
    )
    labels = [label(part, target) for part in parts]
    invariances = {part: invariance(part, target) for part in parts}
    invariant = all(verdict.holds for verdict in invariances.values())
    sweeps = {
        tuple(labels[i] for i in word): systematic_scan(target, [parts[i] for i in word])
        for word in _distinct_orders(target, parts, measure, invariant=invariant)
    }
    measure.check(first := next(iter(sweeps.values())))
    standings = dict(zip(sweeps, _standings(target, list(sweeps.values()), invariances, jobs)))
    running = {order: sweep for order, sweep in sweeps.items() if standings[order].competes}
    listed, barred_at = list(running.values()), [standings[order].barred_at for order in running]
    unranked = OrderSearch(
        by=measure.by,
        best=None,
        worst=None,
        per_step={},
        regions={},
        orders=factorial(len(parts)),
        parameter=first.parameters[0] if len(first.parameters) == 1 else None,
        notes=tuple(_exceptions({order: standings[order] for order in running})),
        rejected={order: standings[order].fault for order in sweeps if order not in running},
    )
    if not running:
        order, judged = next(iter(standings.items()))
        return replace(unranked, notes=tuple(judged.sentences(f"The order {show_order(order)}")))

    def searched(profiles: Sequence[Profile]) -> OrderSearch:
        entrants = map(Entrant, listed, profiles, [ONE] * len(listed), barred_at)
        return _search(unranked, dict(zip(running, entrants)), measure)

    def exactly() -> OrderSearch:
        return searched(measure.profiles(listed, barred_at, first.domain, jobs, keep=False))

    def by_bounds() -> OrderSearch:
        ends = spread(lambda k: measure.bounds(replace(k), DIGITS + 1), listed, jobs)
        if not relative_error(first):
            return _search_by_bounds(unranked, dict(zip(running, ends)), measure)
        # The bounds are far closer together than rounding, so either end serves as the figure.
        result = searched([Profile.of(finite(low), Domain()) for low, _ in ends])
        notes = (*result.notes, measure.note(separated=True))
        return replace(result, per_step=measure.shown(result.per_step, ends), notes=notes)

    return measure.settle(listed[:1], exactly, by_bounds)


def _exceptions(standings: Mapping[Any, Standing]) -> list[str]:
    """The special values at which orders are not correct, said once if all share them."""
    first, *others = list(standings.values()) or [Standing()]
    if all(other.sentences("") == first.sentences("") for other in others):
        return first.sentences("the sweep")
    return [
        line
        for order, judged in standings.items()
        for line in judged.sentences(f"the order {show_order(order)}")
    ]


def _search_by_bounds(unranked: OrderSearch, ends: dict[Any, Any], measure: Measure) -> OrderSearch:
    orders = sorted(ends, key=ends.__getitem__)
    lows, highs = zip(*map(ends.__getitem__, orders))
    separated = all(highs[0] < low for low in lows[1:])
    regions = dict.fromkeys(orders, sp.S.EmptySet) | {orders[0]: sp.S.Reals}
    return replace(
        unranked,
        best=orders[0] if separated else None,
        worst=orders[-1] if all(high <= lows[-1] for high in highs[:-1]) else None,
        per_step=measure.shown(dict(zip(orders, lows)), list(ends.values())),
        regions=regions if separated else {},
        notes=(measure.note(separated=separated),),
    )


def _search(unranked: OrderSearch, entrants: dict[Any, Entrant], measure: Measure) -> OrderSearch:
    symbols = list(next(iter(entrants.values())).profile.domain.symbols.values())
    orders = list(entrants)
    if not symbols:
        rank = cmp_to_key(partial(compare_at, point={}))
        orders.sort(key=lambda order: rank(entrants[order].profile.pieces[0].poly))
    listed = [entrants[order] for order in orders]
    best = worst = orders[0] if len(orders) == 1 and not listed[0].barred_at else None
    regions, notes = {}, list(unranked.notes)
    try:
        low, high = (winners(listed, measure, side) for side in (1, -1))
        least, most = (
            frozenset.intersection(*(ahead for _, ahead in side)) for side in (low, high)
        )
        best, worst = orders[min(least)] if least else None, orders[max(most)] if most else None
        regions = {o: as_set(c for c, ahead in low if i in ahead) for i, o in enumerate(orders)}
        notes += rounding_notes(low, listed)
    except (UndecidedError, TooLargeError) as error:
        notes.append(f"The regions are not decided: {error}.")
    return replace(
        unranked,
        best=best,
        worst=worst,
        per_step={order: entrants[order].profile.expr() for order in orders},
        regions=regions,
        parameter=symbols[0] if len(symbols) == 1 else None,
        notes=tuple(notes),
    )

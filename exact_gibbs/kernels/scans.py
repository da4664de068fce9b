"""Ways to schedule updates: in order, at random, by the state, or all at once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
from flint import fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.operators import Operator, Product, Sparse, Sum, check_entries
from exact_gibbs.algebra.scalars.conversion import Scalar, parameters, read
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.vectors import Table, Vector
from exact_gibbs.errors import FormulaError, KernelError, suggestion
from exact_gibbs.kernels.gibbs import gibbs
from exact_gibbs.kernels.kernel import (
    Fixing,
    Kernel,
    Step,
    check_same_space,
    compose,
    require_target,
    shared,
)
from exact_gibbs.kernels.local import Update, show_block
from exact_gibbs.kernels.supplied import RESCALED, Computed, Context, Row, distribution
from exact_gibbs.targets.functions import call
from exact_gibbs.targets.space import State, States
from exact_gibbs.targets.target import Target


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Mixture(Kernel):
    """One of its parts, chosen with fixed weights."""

    parts: tuple[Kernel, ...]
    weights: tuple[Scalar, ...]

    @property
    def children(self) -> Sequence[Kernel]:
        return [part for part, weight in zip(self.parts, self.weights) if weight]

    def probabilities(self) -> Sequence[Scalar]:
        return self.weights

    def step(self, states: States) -> Step:
        steps = [part.step(states) for part in self.children]
        return _summed(states, [weight for weight in self.weights if weight], steps)

    def _at(self, fixing: Fixing) -> Kernel:
        parts, weights = map(fixing.kernel, self.parts), map(fixing.scalar, self.weights)
        return fixing.copy(self, parts=tuple(parts), weights=tuple(weights))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Adaptive(Kernel):
    """One of its parts, chosen with weights that depend on the state."""

    parts: tuple[Kernel, ...]
    weights_at: Callable[[State], Sequence[Scalar]]
    known: dict[State, Sequence[Scalar]]

    @property
    def children(self) -> Sequence[Kernel]:
        return self.parts

    def probabilities(self) -> Sequence[Scalar]:
        return [weight for weights in self.known.values() for weight in weights]

    def step(self, states: States) -> Step:
        listed = states.tuples()
        self.known.update((s, self.weights_at(s)) for s in listed if s not in self.known)
        steps = []
        for j, part in enumerate(self.parts):
            weights = Table.of(self.known[state][j] for state in listed)
            if len(chosen := np.flatnonzero(weights.nonzero)):
                step = part.step(states if len(chosen) == len(states) else states.take(chosen))
                shape = len(states), len(chosen)
                choice = Sparse(shape, chosen, np.arange(len(chosen)), weights.take(chosen))
                steps.append(Step(Product([choice, step.operator]), step.states))
        return _summed(states, [ONE] * len(steps), steps)

    def _at(self, fixing: Fixing) -> Kernel:
        return fixing.copy(
            self,
            parts=tuple(map(fixing.kernel, self.parts)),
            weights_at=lambda state: [fixing.scalar(w) for w in self.weights_at(state)],
            known={},
        )


def _summed(states: States, weights: Sequence[Scalar], steps: Sequence[Step]) -> Step:
    reached = states if any(step.states is states for step in steps) else steps[0].states
    for step in steps:
        if step.states is not reached:
            reached = reached.plus(step.states.codes)
    operators: list[Operator] = [step.into(reached) for step in steps]
    return Step(Sum(weights, operators), reached)


def read_updates(target: Target, updates: Any) -> list[Kernel]:
    """Names, tuples of names and kernels, as kernels. By default, each variable's Gibbs update."""
    space = require_target(target).space
    if updates is None:
        updates = space.names
    elif isinstance(updates, str | Kernel):
        updates = [updates]
    elif isinstance(updates, set | frozenset) or not isinstance(updates, Iterable):
        raise KernelError(
            f"updates must be a list of names, blocks or kernels, not {updates!r:.60}"
        )
    made: dict[tuple[int, ...], Kernel] = {}
    kernels = []
    for item in updates:
        if isinstance(item, Kernel):
            check_same_space(space, item.space)
        elif (block := space.variables(item)) in made:
            item = made[block]
        else:
            item = made[block] = gibbs(target, *(space.names[i] for i in block))
        kernels.append(item)
    if not kernels:
        raise KernelError("a scan needs at least one update")
    return kernels


def _listing(kernels: Sequence[Kernel]) -> str:
    names = [kernel.name for kernel in kernels]
    names = [
        name[6:-1] if name.startswith("gibbs(") and "," not in name else name for name in names
    ]
    return ", ".join(names if len(names) <= 8 else [*names[:3], "...", names[-1]])


def systematic_scan(
    target: Target, updates: Any = None, *, assume: Any = (), weights: None = None
) -> Kernel:
    """Apply the updates in order; one step is one sweep. `.phases` gives the single updates.

    >>> target = Target({"x": [1, -1], "y": [1, -1]}, [3, 1, 1, 3])
    >>> systematic_scan(target).probability((1, 1), (1, 1))
    9/16
    """
    if weights is not None:
        raise KernelError(
            f"a systematic scan takes no weights, but got {weights!r:.60}; "
            "use random_scan, or repeat an update in the list"
        )
    parts = read_updates(target, updates)
    sweep = compose(parts, f"systematic_scan({_listing(parts)})")
    return replace(sweep, base=target, domain=target.domain.join(sweep.domain).assuming(assume))


def random_scan(
    target: Target, updates: Any = None, *, weights: Any = None, assume: Any = ()
) -> Kernel:
    """Apply one of the updates, chosen at random; one step is one update.

    `weights` sum to 1 and are equal by default. They are a list, a dict by name, or a function
    from the state to either, and may be symbolic.

    >>> target = Target({"x": [1, -1], "y": [1, -1]}, [3, 1, 1, 3])
    >>> random_scan(target, weights=["w", "1 - w"]).probability((1, 1), (-1, 1))
    w/4
    """
    parts = read_updates(target, updates)
    return _mix(parts, weights, target, assume, f"random_scan({_listing(parts)})")


def mixture(kernels: Iterable[Kernel], weights: Any = None, *, assume: Any = ()) -> Kernel:
    """Apply one of the kernels, chosen with `weights` as in `random_scan`.

    >>> target = Target({"x": [0, 1]})
    >>> mixture([gibbs(target, "x"), gibbs(target, "x") ** 0]).probability(0, 1)
    1/4
    """
    if not isinstance(kernels, Iterable):
        raise KernelError("give the kernels as a list, as in mixture([A, B])")
    parts = list(kernels)
    return _mix(parts, weights, shared(parts)["base"], assume, f"mixture({_listing(parts)})")


def _mix(parts: list[Kernel], weights: Any, base: Target, assume: Any, name: str) -> Kernel:
    fields: dict[str, Any] = shared(parts) | {"base": base, "name": name}
    domain = base.domain.join(fields["domain"]).assuming(assume)
    roundings = [max(part.rounding for part in parts), ZERO]

    def checked(given: Any, where: str = "") -> list[Scalar]:
        values, rounding = _read_weights(given, parts, where)
        result = distribution(values, rounding, f"the scan weights{where}")
        roundings[1] = max(roundings[1], rounding)
        if result != values and RESCALED not in fields["notes"]:
            fields["notes"] += (RESCALED,)
        return result

    def require(domain: Domain, rows: Sequence[Sequence[Scalar]]) -> Domain:
        table = Table.of(weight for row in rows for weight in row)
        for value in table.values:
            if stray := parameters(value) & base.space.positions.keys():
                raise KernelError(
                    f"a scan weight uses the variable {min(stray)}; give a function of the state"
                )
        return domain.requiring(
            table.values, lambda i: f"the weight of {parts[table.first(i) % len(parts)].name}"
        )

    if not callable(weights):
        fixed = checked([fmpq(1, len(parts))] * len(parts) if weights is None else weights)
        fields |= {"domain": require(domain, [fixed]), "rounding": sum(roundings)}
        return Mixture(**fields, work=_work(parts, fixed), parts=tuple(parts), weights=tuple(fixed))

    def read_at(state: State) -> list[Scalar]:
        given = call(weights, state, "the scan weights", base.space.show)
        return checked(given, f" at {base.space.show(state)}")

    known: dict[State, Sequence[Scalar]] = {state: read_at(state) for state in base.states}
    domain = require(domain, list(known.values()))

    def weights_at(state: State) -> Sequence[Scalar]:
        if state not in known and require(domain, [row := read_at(state)]) is not domain:
            raise KernelError(f"the scan weights at {state} need further assumptions; state them")
        return known.get(state) or row

    shares = [base.law_vector.dot(Vector.of(column)) for column in zip(*known.values())]
    fields |= {"domain": domain, "rounding": sum(roundings), "work": _work(parts, shares)}
    return Adaptive(**fields, parts=tuple(parts), weights_at=weights_at, known=dict(known))


def _work(parts: Sequence[Kernel], weights: Sequence[Scalar]) -> Scalar | None:
    used = [(part.work, weight) for part, weight in zip(parts, weights) if weight]
    return None if any(w is None for w, _ in used) else sum((w * share for w, share in used), ZERO)


def _read_weights(given: Any, parts: Sequence[Kernel], where: str) -> tuple[list[Scalar], fmpq]:
    if isinstance(given, Mapping):
        names = [show_block(p.base, p.block) if isinstance(p, Update) else p.name for p in parts]
        by_name = {", ".join(k) if isinstance(k, tuple) else str(k): w for k, w in given.items()}
        if unknown := by_name.keys() - set(names):
            name = min(unknown)
            raise KernelError(f"a weight is for {name!r}, no update; {suggestion(name, names)}")
        given = [by_name.get(name, 0) for name in names]
    if isinstance(given, str | set) or not isinstance(given, Iterable):
        given = [given]
    if len(given := list(given)) != len(parts):
        raise KernelError(
            f"there are {len(given)} scan weights{where} for {len(parts)} updates; give one each"
        )
    try:
        pairs = [read(weight) for weight in given]
    except FormulaError as cause:
        raise FormulaError(f"the scan weights{where}: {cause}") from None
    return [value for value, _ in pairs], max(rounding for _, rounding in pairs)


def synchronous_scan(target: Target, *, assume: Any = ()) -> Kernel:
    """Redraw every variable at once, each from its conditional given the old state.

    This is a common mistake: in general it does not keep the target.

    >>> target = Target({"x": [0, 1], "y": [0, 1]}, [0, 1, 1, 1])
    >>> synchronous_scan(target).probability((1, 1), (0, 0))
    1/4
    """
    space = require_target(target).space
    every = tuple(range(len(space.names)))
    check_entries(
        len(target.support) * 2 if target.has_zeros else space.size**2, limits.MATRIX_ENTRIES
    )

    def conditional(ranks: Context, i: int) -> dict[int, Scalar]:
        weights = {
            rank: weight
            for rank in range(space.sizes[i])
            if (weight := target.weight_at((*ranks[:i], rank, *ranks[i + 1 :])))
        }
        total = sum(weights.values(), ZERO)
        return {rank: weight / total for rank, weight in weights.items()} or {ranks[i]: ONE}

    def law(ranks: Context) -> Row:
        singles = [conditional(ranks, i) for i in every]
        check_entries(prod(map(len, singles)))
        return {
            space.pack(new): prod((single[rank] for single, rank in zip(singles, new)), start=ONE)
            for new in product(*singles)
        }

    def rebuild(fixing: Fixing) -> Kernel:
        return replace(synchronous_scan(fixing.target(target)), domain=fixing.domain(domain))

    domain = target.domain.assuming(assume)
    return Computed(
        base=target,
        domain=domain,
        name="synchronous_scan",
        work=fmpq(len(every)),
        block=every,
        reads=every,
        law=law,
        rebuild=rebuild,
        recipe="synchronous",
    )

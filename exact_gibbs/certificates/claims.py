"""Claims and their evidence. Each function yields ways to show one claim, the likeliest first."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from random import Random
from typing import Any

import sympy as sp

from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.roots.expressions import square_root
from exact_gibbs.algebra.scalars.conversion import Scalar, exact, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.polynomials import Poly
from exact_gibbs.algebra.scalars.vectors import Vector, objects
from exact_gibbs.algebra.sequences import partial_fractions
from exact_gibbs.algebra.sequences.recurrences import minimal
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm
from exact_gibbs.analysis.closed_forms.local_terms import local_system
from exact_gibbs.analysis.laws import read_start
from exact_gibbs.certificates.checker import MOST_STATES
from exact_gibbs.certificates.encoding import Encoder, Json, formula
from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.local import Update
from exact_gibbs.kernels.reference import chain_on, closed_laws, components_of, members, reference
from exact_gibbs.kernels.scans import Mixture
from exact_gibbs.prover.verdict import Verdict, Witness
from exact_gibbs.targets.functions import is_formula, scope, summands, tabulate
from exact_gibbs.targets.observables import observe, observed, read_observable
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

_SMALL_GRAPH = 256  # states


class Subject:
    """A kernel and its target, at some values of their parameters.

    `kernel` and `target` have the values put in, while the certificate names the general ones.
    A matrix without a target has `target` None.
    """

    def __init__(
        self, encoder: Encoder, name: str, kernel: Kernel, target: Target | None, fixing: Fixing
    ) -> None:
        self.encoder, self.fixing = encoder, fixing
        self.kernel, self.target = fixing.kernel(kernel), target and fixing.target(target)
        self.name = encoder.kernel(kernel, name, fixing)
        self.names = {"kernel": self.name, "target": target and encoder.target(target)}

    def state(self, state: object) -> list[str]:
        return self.encoder.state(self.kernel.space.ranks(state))


def _holds(claim: str, subject: Subject, target: Target, verdict: Verdict) -> Iterator[Json]:
    """The prover's method first. But a small graph is listed, which takes less of the checker."""
    state, methods = subject.encoder.state(_safe_state(target)), ["enumeration", "local"]
    small_graph = claim == "ergodic" and target.space.size <= _SMALL_GRAPH
    if verdict.method.startswith("local") and not small_graph:
        methods.reverse()
    for method in methods:
        yield {"claim": claim, **subject.names, "method": method, "state": state}


def _safe_state(target: Target) -> Sequence[int]:
    """A state of positive weight; if there is one, of values that a variable can always take."""
    safe = [set(range(size)) for size in target.space.sizes]
    for factor in (f for f in target.factors if f.potential.has_zeros):
        cells = factor.potential.by_ranks
        for k, i in enumerate(factor.variables):
            safe[i] = {r for r in safe[i] if all((*c[:k], r, *c[k + 1 :]) in cells for c in cells)}
    return [min(ranks) for ranks in safe] if all(safe) else target.extend({}) or ()


def invariance(subject: Subject, verdict: Verdict) -> Iterator[Json]:
    target = subject.target
    assert target is not None
    if verdict.witness is None:
        yield from _holds("invariant", subject, target, verdict)
        return
    kernel, number, (y,) = subject.kernel, subject.encoder.number, verdict.witness.states
    claim = {"claim": "not invariant", **subject.names, "state": subject.state(y)}
    ranks = kernel.space.ranks(y)
    mixed = zip(kernel.parts, kernel.weights) if isinstance(kernel, Mixture) else [(kernel, 1)]
    parts = [(part, share) for part, share in mixed if share]
    if verdict.method.startswith("local") and all(isinstance(p, Update) for p, _ in parts):
        inflow = sum((share * _inflow(part, target, ranks) for part, share in parts), ZERO)
    else:
        _check_listable(target)
        operator, states = chain_on(kernel, target)
        inflow = operator.push(target.law_on(states))[states.index(y)] * target.weights.total()
    yield claim | {"left": number(inflow), "right": number(target.weight_at(ranks))}


def _inflow(update: Kernel, target: Target, ranks: Sequence[int]) -> Scalar:
    space, inflow = update.space, ZERO
    for values in space.sub(update.writes).everything().ranks():
        moved = dict(enumerate(ranks)) | dict(zip(update.writes, values))
        if weight := target.weight_at(source := list(moved.values())):
            inflow += weight * update.entry(space.pack(source), space.pack(ranks))
    return inflow


def _check_listable(target: Target) -> None:
    if not target.is_listable or len(target.support) > MOST_STATES:
        raise TooLargeError(f"it needs a list of more than {MOST_STATES:,} states")


def detailed_balance(subject: Subject, verdict: Verdict) -> Iterator[Json]:
    kernel, encoder = subject.kernel, subject.encoder
    target, scale = subject.target or reference(kernel), ONE
    if subject.target is None:
        subject.names["target"] = encoder.law(target.support, target.law.scalars())
        scale = target.weights.total()
    if verdict.witness is None:
        yield from _holds("reversible", subject, target, verdict)
        return
    x, y = (kernel.space.ranks(state) for state in verdict.witness.states)
    left, right = (
        weight and weight / scale * kernel.entry(kernel.space.pack(a), kernel.space.pack(b))
        for a, b, weight in ((x, y, target.weight_at(x)), (y, x, target.weight_at(y)))
    )
    yield {"claim": "not reversible", **subject.names} | _pair(encoder, x, y, left, right)


def _pair(
    encoder: Encoder, start: Sequence[int], end: Sequence[int], left: Scalar, right: Scalar
) -> Json:
    states = {"start": encoder.state(start), "end": encoder.state(end)}
    return states | {"left": encoder.number(left), "right": encoder.number(right)}


def ergodicity(subject: Subject, verdict: Verdict) -> Iterator[Json]:
    if subject.target is not None and verdict.witness is None:
        yield from _holds("ergodic", subject, subject.target, verdict)
        return
    if subject.target is None:
        classes = components_of(subject.kernel)
        closed = next(own for own, shut in zip(members(classes), classes.closed) if shut)
        state = subject.state(subject.kernel.chain.states[closed[0]])
    else:
        state = subject.encoder.state(subject.target.extend({}) or ())
    if verdict.witness is None:
        yield {"claim": "ergodic", **subject.names, "method": "enumeration", "state": state}
    else:
        yield {"claim": "not ergodic", **subject.names, "state": state}


def stationary_laws(subject: Subject) -> Iterator[Json]:
    kernel, target = subject.kernel, subject.target
    _check_listable(target or kernel.base)
    states, every = chain_on(kernel, target).states, range(len(kernel.space.names))
    laws = [
        subject.encoder.rows(every, zip(states.take(own).ranks(), law.scalars()))
        for own, law in closed_laws(kernel, target)
    ]
    yield {"claim": "stationary laws", **subject.names, "laws": laws}


def sweep_against_average(subject: Subject, entry: Witness) -> Iterator[Json]:
    start, end = map(subject.kernel.space.ranks, entry.states)
    pair = _pair(subject.encoder, start, end, exact(entry.left), exact(entry.right))
    yield {"claim": "sweep against average", "kernel": subject.name} | pair


def closed_form(subject: Subject, form: ClosedForm, observable: Any, start: Any) -> Iterator[Json]:
    encoder, kernel, fixing = subject.encoder, subject.kernel, subject.fixing
    origin = encoder.target(start) if isinstance(start, Target) else subject.state(start)
    if fixing.point:
        form = form.rederive(fixing)
        observable, start = fixing.observable(observable), fixing.start(start)
    claim = {
        "claim": "closed form",
        "kernel": subject.name,
        "initial": origin,
        "observable": _observable(encoder, kernel, observable, start),
        "recurrence": _recurrence(encoder, form.sequence.polynomial),
        "first": [encoder.number(term) for term in form.sequence.first],
        "formula": [item for mode in form.modes for item in _mode(encoder, form, mode)],
        "valid_from": form.valid_from,
    }
    for method, system in _systems(kernel, observable, start):
        reasons = _annihilators(*system, order=form.order)
        for side, rule in chain(reasons, [("dimension", None)]):
            texts = [] if rule is None else _recurrence(encoder, rule)
            yield claim | {"method": method, "because": side, "vector_recurrence": texts}


def _systems(
    kernel: Kernel, observable: Any, start: Any
) -> Iterator[tuple[str, tuple[Vector, Operator, Vector]]]:
    """(μ, K, f) on local terms, where the checker can follow them, and then on states."""
    positive = not any(node.base.has_zeros for node in kernel.nodes)
    if positive and (system := local_system(kernel, observable, start)) is not None:
        yield "local", system
    _check_listable(kernel.base)
    (operator, states), law = read_start(kernel, start)
    yield "enumeration", (law, operator, observe(observable, states, kernel.domain))


def _recurrence(encoder: Encoder, poly: Poly) -> list[str]:
    return [encoder.number(-coefficient) for coefficient in poly.coeffs()[:-1]]


def _mode(encoder: Encoder, form: ClosedForm, mode: partial_fractions.Mode) -> Iterator[Json]:
    """One item for each power of n, or two where the factor is a quadratic with real roots."""
    p = mode.factor
    real = p.degree() == 2 and form.domain.signs(p[1] ** 2 - 4 * p[0]) == {1}
    for j, q in enumerate(mode.weights):
        if q.degree() >= 0 and real:
            middle = -p[1] / 2
            spread = square_root(middle**2 - p[0], form.domain)
            for step in (spread, -spread):
                residue = to_sympy(q[1] / 2) + to_sympy((q[0] + q[1] * middle) / 2) / step
                root = formula(to_sympy(middle) + step)
                yield {"power": j, "recurrence": [root], "numerator": [formula(residue)]}
        elif q.degree() >= 0:
            numerator = [encoder.number(q[k]) for k in range(p.degree())]
            yield {"power": j, "recurrence": _recurrence(encoder, p), "numerator": numerator}


def _observable(encoder: Encoder, kernel: Kernel, observable: Any, start: Any) -> list[Json]:
    """A formula as a sum of small tables, and anything else as one table on the states reached."""
    space = kernel.space
    function = read_observable(observable, space, kernel.domain)
    if is_formula(function):
        with suppress(ValueError):  # a summand need not be defined where the weight is 0
            groups: dict[tuple[int, ...], sp.Expr] = {}
            for summand in summands(space, function):
                own = scope(space, summand)
                groups[own] = groups.get(own, 0) + summand
            tables = []
            for own, expr in sorted(groups.items()):
                cells = space.sub(own).everything()
                values = tabulate(expr, cells, "the observable")[0]
                tables.append(encoder.table(own, zip(cells.ranks(), values.vector().scalars())))
            return tables
    states: States = read_start(kernel, start)[0].states
    values = observed(observable, states, kernel.domain)
    return [encoder.table(range(len(space.names)), zip(states.ranks(), values.vector().scalars()))]


def _annihilators(
    law: Vector, operator: Operator, function: Vector, order: int
) -> Iterator[tuple[str, Poly]]:
    """Polynomials p that are likely to have p(K)f = 0, or μp(K) = 0."""
    chance = Random(0)
    probe = Vector(objects(chance.randrange(1, 2**20) for _ in range(len(law))))
    sides = [("observable", function, operator.pull), ("start", law, operator.push)]
    for most in (order + 1, 2 * order + 12):
        for side, first, step in sides:
            with suppress(TooLargeError):
                found = minimal(_probed(probe, first, step), min(most + 1, len(law))).polynomial
                if found.degree() <= most:
                    yield side, found


def _probed(probe: Vector, vector: Vector, step: Callable[[Vector], Vector]) -> Iterator[Scalar]:
    while True:
        yield probe.dot(vector)
        vector = step(vector)

"""The best weights of a random scan."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.quantity import read_digits
from exact_gibbs.algebra.roots.minima import least
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.numbers import sympy_rational
from exact_gibbs.algebra.scalars.vectors import Vector
from exact_gibbs.comparison.measures import Measure
from exact_gibbs.comparison.searches.convex import Problem, minimise, roundings
from exact_gibbs.comparison.searches.orders import label, show_order, show_update
from exact_gibbs.comparison.standings import keeps_exactly, standing
from exact_gibbs.comparison.wording import heading, show_value
from exact_gibbs.errors import KernelError, TooLargeError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.reference import chain_of
from exact_gibbs.kernels.scans import random_scan, read_updates
from exact_gibbs.markov.gap_reversible import symmetrised
from exact_gibbs.prover import invariance
from exact_gibbs.targets.observables import observed
from exact_gibbs.targets.target import Target
from exact_gibbs.text import typeset

_DIGITS = 8


@dataclass(frozen=True, repr=False)
class WeightSearch:
    """Weights for `updates`, as `random_scan` takes them. Their scan is correct.

    No weights do better than `bounds[0]`, and these do at least as well as `bounds[1]`. If `exact`,
    they are the best, and both bounds are the `value`.
    """

    by: str
    updates: tuple[Any, ...]
    weights: tuple[sp.Expr, ...]
    bounds: tuple[sp.Expr, sp.Expr]
    exact: bool
    _target: Target = field(compare=False)
    _measure: Measure = field(compare=False)
    notes: tuple[str, ...] = ()

    @cached_property
    def kernel(self) -> Kernel:
        """The random scan with these weights."""
        return random_scan(self._target, self.updates, weights=self.weights)

    @cached_property
    def value(self) -> sp.Expr:
        """The exact rate or variance per step with these weights."""
        if self.exact:
            return self.bounds[0]
        return self._measure.profile(self.kernel, self.kernel.domain).expr()

    def __repr__(self) -> str:
        rows = zip(map(show_update, self.updates), map(show_value, self.weights))
        what, (low, high) = heading(self.by), self.bounds
        lines = [typeset.table(rows, ["update", "weight"])]
        if self.exact:
            lines.append(f"These weights are the best: {what} {show_value(low)}.")
        else:
            low, high = (
                sp.N(end, len(str(end.q)) + len(str(end.p // end.q)) + 16) for end in (low, high)
            )
            low, high = (str(end).rstrip("0").rstrip(".") for end in (low, high))
            lines.append(f"With these weights, {what} is at most {high}; with any, at least {low}.")
        return "\n".join([*lines, *self.notes])


def _of_two(target: Target, parts: Sequence[Kernel], measure: Measure) -> tuple[sp.Expr, sp.Expr]:
    """The best weight of the first update, and the value there."""
    if measure.by == "rate" and not any(isinstance(label(k, target), Kernel) for k in parts):
        # Two projections split into planes, on each of which the rate is least at 1/2 and at least
        # max(w, 1 − w), and lines on which the eigenvalue is 0, 1, w or 1 − w.
        ends = [w for w, k in zip((sp.S.One, sp.S.Zero), parts) if not chain_of(k).never_forgets]
        best = ends[0] if ends else sp.S.Half
        scan = random_scan(target, parts, weights=[best, 1 - best])
        return best, measure.profile(scan, scan.domain).expr()
    w = sp.Symbol("w" + "_" * max(map(len, target.space.names)))
    scan = random_scan(target, parts, weights=[w, 1 - w], assume=[w >= 0, w <= 1])
    return least(measure.profile(scan, scan.domain))


def _certified(
    target: Target, parts: Sequence[Kernel], measure: Measure, digits: int
) -> tuple[list[sp.Rational], tuple[sp.Rational, sp.Rational]]:
    if (size := len(target.support)) > limits.SPECTRUM:
        raise TooLargeError(
            f"a search of weights on {size:,} states is past the limit of {limits.SPECTRUM:,}; "
            "compare chosen weights with spectral_gap_bounds"
        )
    law, operators, floats = target.law_vector, [chain_of(k, target).operator for k in parts], []
    for part, operator in zip(parts, operators):
        if operator.shape[0] != size or (own := symmetrised(operator, law)) is None:
            raise KernelError(
                f"{part.name} is not reversible, and this search needs updates that are; "
                "compare chosen weights instead"
            )
        floats.append(own)
    f, variance = None, fmpq(0)
    if measure.by == "variance":
        table = observed(measure.observable, target.support, target.domain)
        mean = law.dot(table.vector())
        f = table.map(lambda value: value - mean).vector()
        if not (variance := law.dot(Vector(f.numerators**2, f.denominator**2))):
            raise KernelError("the observable is constant; choose one that varies")
    problem, tolerance = Problem(operators, floats, law, f), 10.0**-digits / 4
    found, lower = minimise(problem, tolerance)

    def objective(weights: Any) -> float:
        return float(problem.cuts(weights)[0].slopes @ weights)

    enough = objective(found) + tolerance * abs(objective(found))
    for counts in roundings(found):
        weights = [sp.Rational(int(k), int(counts.sum())) for k in counts]
        if objective(np.maximum(counts / counts.sum(), 1e-10)) <= enough:
            scan = random_scan(target, parts, weights=weights)
            if counts.all() or standing(scan).correct:
                break
    else:
        weights = [sp.Rational(int(k) + 1, int((counts + 1).sum())) for k in counts]
        scan = random_scan(target, parts, weights=weights)
    low = sympy_rational(1 + lower if f is None else bounds(2 * lower - variance)[0])
    high, even = (measure.bounds(k, digits + 3)[1] for k in (scan, random_scan(target, parts)))
    if even < high:  # floats are blind to a gap below their rounding
        weights, high = [sp.Rational(1, len(parts))] * len(parts), even
    return weights, _shortened(low, high, measure, digits)


def _shortened(
    low: sp.Rational, high: sp.Rational, measure: Measure, digits: int
) -> tuple[sp.Rational, sp.Rational]:
    """Bounds rounded outwards, two places past the digits asked of the gap or the variance."""
    size = high if measure.by == "variance" else 1 - high
    unit = sp.Integer(10) ** (len(str(size.p)) - len(str(size.q)) - digits - 2)
    return max(sp.floor(low / unit) * unit, sp.S.Zero), sp.ceiling(high / unit) * unit


def _optimum(
    target: Target, parts: Sequence[Kernel], measure: Measure, digits: int
) -> tuple[list[sp.Expr], tuple[sp.Expr, sp.Expr], bool]:
    """For updates that keep the target: weights, bounds on the best figure, and if it is met."""
    if len(parts) == 1:
        scan = random_scan(target, parts)
        value = measure.profile(scan, scan.domain).expr()
        return [sp.S.One], (value, value), True
    if len(parts) == 2:
        with suppress(TooLargeError):
            w, value = _of_two(target, parts, measure)
            if w not in (0, 1) or standing(random_scan(target, parts, weights=[w, 1 - w])).correct:
                return [w, 1 - w], (value, value), True
            # The best figure is a limit that no correct scan meets, so stop just short of it.
            w = abs(w - sp.Rational(1, 10 ** (digits + 1)))
            high = measure.bounds(random_scan(target, parts, weights=[w, 1 - w]), digits + 3)[1]
            low = sympy_rational(bounds(value)[0])
            return [w, 1 - w], _shortened(low, high, measure, digits), False
    return *_certified(target, parts, measure, digits), False


def _needed_rarely(
    target: Target, parts: Sequence[Kernel], weights: Sequence[sp.Expr], digits: int
) -> list[Kernel]:
    """The updates that have a negligible weight, if the scan is not correct without them."""
    rare = [k for k, w in zip(parts, weights) if w.is_Rational and 0 < w * 10**digits <= 1]
    others = [k for k, w in zip(parts, weights) if w != 0 and k not in rare]
    return rare if rare and others and not standing(random_scan(target, others)).correct else []


def _require_correct(scan: Kernel, subject: str, mend: str) -> None:
    if not (judged := standing(scan)).correct:
        raise KernelError(f"{subject} {judged.fault}; {mend}. {judged.evidence}".rstrip())


def best_weights(
    target: Target,
    updates: Any = None,
    *,
    by: str = "rate",
    observable: Any = None,
    digits: int = 6,
) -> WeightSearch:
    """The weights of a random scan with the least "rate", or "variance" of an observable, per step.

    For two updates the answer is exact. For more, which must be reversible, the bounds are proved,
    and the search aims for them to agree to `digits` digits of the gap or the variance.

    The scan with these weights is correct. An update that does not keep the target gets weight 0.
    One that is needed only for ergodicity keeps a tiny weight, and then the answer is not exact.

    >>> import exact_gibbs as eg
    >>> best_weights(eg.models.two_spins("1/2"), by="variance", observable="x").weights
    (2/3, 1/3)
    """
    parts = read_updates(target, updates)
    if by == "rate" and observable is not None:
        raise KernelError('weights for an observable are found by its variance; give by="variance"')
    if (measure := Measure.read(by, observable, None, "1/4", "step")).by == "mixing_time":
        raise KernelError('weights are found by "rate" or "variance", not by mixing time')
    digits = read_digits(digits, _DIGITS)
    if (even := random_scan(target, parts)).parameters:
        names = ", ".join(even.domain.symbols)
        raise KernelError(f"a search of weights needs a value for {names}; give it with subs")
    measure.check(even)

    def named(updates: Sequence[Kernel]) -> str:
        return show_order([label(part, target) for part in updates])

    invariances = {part: invariance(part, target) for part in parts}
    usable = [part for part in parts if invariances[part].holds]
    faults = [
        f"{named([part])} does not keep the target"
        if verdict.status == "refuted"
        else f"{named([part])} could not be proved to keep the target"
        for part, verdict in invariances.items()
        if not verdict.holds
    ]
    if not usable:
        raise KernelError(f"{', and '.join(faults)}; give updates that do")
    # A mixture of updates that keep the target keeps it, and all positive weights allow the same
    # moves. So if equal weights fail, all do.
    subject = "whatever its weights, the scan"
    if faults:
        subject = f"{', and '.join(faults)}, and the scan of the other updates"
    _require_correct(random_scan(target, usable), subject, "add an update")
    chosen, ends, is_exact = _optimum(target, usable, measure, digits)
    if not all(keeps_exactly(part, invariances[part]) for part in usable):
        scan = random_scan(target, usable, weights=chosen)  # its bias depends on the weights
        _require_correct(scan, "with the best weights, the scan", "compare chosen weights")
    notes = [f"The update {fault}, so it is left out of the search." for fault in faults]
    if rare := _needed_rarely(target, usable, chosen, digits):
        notes.append(
            f"Without {named(rare)} the scan is not ergodic, so a tiny weight is left there. "
            "These weights serve this observable only: the rest of the state mixes very slowly."
        )
    remaining = iter(chosen)
    weights = tuple(next(remaining) if part in usable else sp.S.Zero for part in parts)
    labels = tuple(label(part, target) for part in parts)
    return WeightSearch(measure.by, labels, weights, ends, is_exact, target, measure, tuple(notes))

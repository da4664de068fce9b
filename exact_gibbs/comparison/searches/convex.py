"""The best mixture of reversible kernels, with a proved bound on how good any mixture can be.

Minus the gap and the asymptotic variance are convex in the weights w: each function g of the state
gives a linear bound a(g)·w from below. Floats find good weights and functions. An average of their
bounds, recomputed exactly, then holds for all weights.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.conversion import Scalar
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import Array, Vector
from exact_gibbs.errors import UndecidedError
from exact_gibbs.markov.gap_reversible import Symmetric

_ROUNDS = 400
_LEAST = 1e-10  # a weight of 0 could make the chain reducible
_TOO_SLOW = "the chain is too nearly reducible for a search of its weights; compare chosen weights"


class Cut(NamedTuple):
    """slopes·w is at most the objective. `vector` is g·√π; `side` the sign of its eigenvalue."""

    slopes: Array
    vector: Array
    side: int = 1


class Problem(NamedTuple):
    """Minimise minus the gap; or, for an observable f of mean 0, ⟨f, (I − K)⁻¹f⟩."""

    operators: Sequence[Operator]
    floats: Sequence[Symmetric]
    law: Vector
    observable: Vector | None

    def cuts(self, weights: Array) -> list[Cut]:
        """The first touches the objective at these weights."""
        weights = np.maximum(weights, _LEAST)
        constant = self.floats[0].constant
        mixed: Any = sum(w * own.matrix for w, own in zip(weights / weights.sum(), self.floats))
        matrix = mixed.toarray() - np.outer(constant, constant)

        def energies(vector: Array, side: int = 1) -> Array:
            return np.array(
                [vector @ (vector - side * (own.matrix @ vector)) for own in self.floats]
            )

        if self.observable is not None:
            f = to_floats(self.observable.scalars()) * constant
            try:
                g = np.linalg.solve(np.eye(len(f)) - matrix, f)
            except np.linalg.LinAlgError:
                raise UndecidedError(_TOO_SLOW) from None
            return [Cut(2 * f @ g - energies(g), g)]
        values, vectors = np.linalg.eigh(matrix)
        found = []
        for i in np.argsort(-np.abs(values))[:4]:
            g, side = (
                vectors[:, i] - constant * (constant @ vectors[:, i]),
                1 - 2 * int(values[i] < 0),
            )
            found += [Cut(-energies(g, side) / (g @ g), g, side)] if g @ g > 0.1 else []
        return found or [Cut(-np.ones(len(weights)), constant, 0)]

    def exactly(self, cut: Cut) -> list[Scalar]:
        """The slopes of the cut's function, whatever its accuracy."""
        if not cut.side:  # no gap is more than 1
            return [fmpq(-1)] * len(self.operators)
        values = cut.vector / np.maximum(self.floats[0].constant, 1e-150)
        g = Vector.of(fmpq(*value.as_integer_ratio()) for value in values.tolist())
        weighted = Vector(g.numerators * self.law.numerators, g.denominator * self.law.denominator)
        offset = weighted.total() ** 2
        variance = weighted.dot(g) - offset
        forms = [weighted.dot(operator.pull(g)) - offset for operator in self.operators]
        if self.observable is not None:
            return [2 * weighted.dot(self.observable) - variance + form for form in forms]
        return [cut.side * form / variance - 1 for form in forms]


def minimise(problem: Problem, tolerance: float) -> tuple[Array, fmpq]:
    """Weights that are nearly the best, and a rational that the objective is never below."""
    from scipy.optimize import linprog, minimize

    size = len(problem.operators)
    best = np.full(size, 1 / size)
    cuts = problem.cuts(best)
    if not 0 < (scale := abs(upper := float(cuts[0].slopes @ best))) < np.inf:
        raise UndecidedError(_TOO_SLOW)

    def visit(weights: Array) -> tuple[float, Array]:
        nonlocal best, upper
        weights = np.maximum(weights, _LEAST) / np.maximum(weights, _LEAST).sum()
        own = problem.cuts(weights)
        cuts.extend(cut for cut in own if np.abs(cut.slopes).max() < 1e6 * scale)
        if (value := float(own[0].slopes @ weights)) < upper:
            best, upper = weights, value
        return value / scale, (own[0].slopes - value) / scale

    total = {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}
    options = {"ftol": 1e-15, "maxiter": 100}
    minimize(visit, best, jac=True, bounds=[(0, 1)] * size, constraints=total, options=options)
    shares: Array = np.ones(1)
    for _ in range(_ROUNDS):  # Kelley's cutting planes
        table = np.array([cut.slopes for cut in cuts]) / abs(upper)
        model = linprog(
            [0] * size + [1],
            np.column_stack((table, -np.ones(len(table)))),
            np.zeros(len(table)),
            [[1] * size + [0]],
            [1],
            [(0, 1)] * size + [(None, None)],
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if not model.success:
            break
        shares = -model.ineqlin.marginals
        if upper / abs(upper) - model.fun < tolerance:
            break
        for step in (0.3, 0.01):
            visit(best + step * (model.x[:size] - best))
    used = [(fmpq(*s.as_integer_ratio()), cut) for s, cut in zip(shares.tolist(), cuts) if s > 0]
    rows = [[share * slope for slope in problem.exactly(cut)] for share, cut in used]
    whole = sum(share for share, _ in used)
    return best, min(bounds(sum(column, ZERO) / whole)[0] for column in zip(*rows))


def roundings(weights: Array) -> Iterator[Array]:
    """Whole numbers in about these proportions, simplest first."""
    for total in (*range(1, 61), *(10**k for k in range(2, 13))):
        counts = np.floor(weights * total)
        counts[np.argsort(counts - weights * total)[: total - int(counts.sum())]] += 1
        if np.abs(counts / total - weights).max() < 0.01:
            yield counts.astype(np.int64)

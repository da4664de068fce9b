"""The best mixture of reversible kernels, with a proved bound on how good any mixture can be.

For K = Σ wⱼKⱼ with each Kⱼ reversible, and inner products in L²(π) on functions of mean 0,

    −gap = max over g and the sign ± of −⟨g, (I ∓ K)g⟩/⟨g, g⟩,
    ⟨f, (I − K)⁻¹f⟩ = max over g of 2⟨f, g⟩ − ⟨g, (I − K)g⟩.

So both are convex in the weights, and each function g gives a cut: a linear lower bound a(g)·w.
Floats find good weights and good functions. An average of their cuts, recomputed in balls, holds
for all weights, whatever the errors of the floats; so its least slope bounds every mixture.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import arb, ctx, fmpq

from exact_gibbs.algebra.linalg.numerical import as_balls, enclosed, float_matrix
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector
from exact_gibbs.errors import UndecidedError
from exact_gibbs.markov.chain import Chain

LEAST_WEIGHT = 1e-10
"""In floats, a weight is at least this. One of 0 could make the chain reducible."""
_ROUNDS = 400  # of cutting planes; stopping early only leaves the bounds further apart
_EIGENVECTORS = 4  # the leading eigenvalue is usually multiple at the best weights
_STEEPEST = 1e6  # times the objective; steeper cuts ruin the conditioning of the linear program
_STEPS = 0.3, 0.01  # towards the least point of the cuts, which by itself jumps between corners
_BITS = 256  # a slope is a difference that cancels as many bits as the gap has zeros
_TOO_SLOW = "the chain is too nearly reducible for a search of its weights; compare chosen weights"


class Cut(NamedTuple):
    """slopes·w is at most the objective. `vector` is g·√π; `side` is the sign ±.

    A side of 0 marks the cut that needs no function: no gap is more than 1.
    """

    slopes: Array
    vector: Array
    side: int = 1


class Problem:
    """Minimise minus the gap; or, for an observable f less its mean, ⟨f, (I − K)⁻¹f⟩."""

    def __init__(self, chains: Sequence[Chain[Any]], observable: Table | None) -> None:
        """The chains are reversible for one positive law."""
        from scipy.sparse import csr_array

        # By reversibility √π·K/√π has the entries √(K(x, y)·K(y, x)), with no division by a tiny π.
        roots = (np.sqrt(float_matrix(chain.operator)) for chain in chains)
        self.symmetric = [csr_array(root * root.T) for root in roots]
        with ctx.workprec(_BITS):
            in_balls = [chain.enclosed() for chain in chains]
            self.operators = [chain.operator for chain in in_balls]
            self.law = as_balls(np.array(in_balls[0].law.scalars(), dtype=object))
            self.root: Array = np.sqrt(self.law).astype(float)
            """√π, which stands for the constant function."""
            self.observable: Array | None = None
            if observable is not None:
                values = as_balls(enclosed(observable.values))[observable.which]
                self.observable = values - self.law @ values

    @property
    def most_variance(self) -> fmpq:
        """A bound above the variance of the observable under π."""
        assert self.observable is not None
        with ctx.workprec(_BITS):
            return (self.law @ (self.observable * self.observable)).upper().fmpq()

    def cuts(self, weights: Array) -> list[Cut]:
        """Cuts from the best functions at these weights. The first touches the objective there.

        Multiplied by √π, functions have the plain inner product, and the kernels are symmetric.
        """
        weights = np.maximum(weights, LEAST_WEIGHT)
        root = self.root
        shares = zip(weights / weights.sum(), self.symmetric)
        mixture: Any = sum(weight * kernel for weight, kernel in shares)
        # Taking off √π √πᵀ moves the eigenvalue 1 of the constants to 0, and leaves the others.
        matrix = mixture.toarray() - np.outer(root, root)

        def energies(g: Array, side: int = 1) -> Array:
            """⟨g, (I ∓ Kⱼ)g⟩ for each kernel."""
            return np.array([g @ (g - side * (kernel @ g)) for kernel in self.symmetric])

        if self.observable is not None:
            f = self.observable.astype(float) * root
            try:
                g = np.linalg.solve(np.eye(len(f)) - matrix, f)
            except np.linalg.LinAlgError:
                raise UndecidedError(_TOO_SLOW) from None
            return [Cut(2 * f @ g - energies(g), g)]
        values, vectors = np.linalg.eigh(matrix)
        cuts = []
        for i in np.argsort(-np.abs(values))[:_EIGENVECTORS]:
            g = vectors[:, i] - root * (root @ vectors[:, i])
            side = -1 if values[i] < 0 else 1
            if g @ g > 0.1:  # otherwise the eigenvector was nearly the constant function
                cuts.append(Cut(-energies(g, side) / (g @ g), g, side))
        return cuts or [Cut(-np.ones(len(weights)), root, 0)]

    def proved_slopes(self, cut: Cut) -> list[arb]:
        """Balls around the slopes of the cut's function, whose floats are taken as exact."""
        if not cut.side:  # no gap is more than 1
            return [arb(-1)] * len(self.operators)
        g = as_balls(cut.vector / np.maximum(self.root, 1e-150))  # √π may underflow
        g = g - self.law @ g
        weighted = g * self.law
        variance = weighted @ g
        covariances = [
            weighted @ operator.pull(Vector(g)).numerators for operator in self.operators
        ]
        if self.observable is not None:
            with_f = weighted @ self.observable
            return [2 * with_f - variance + covariance for covariance in covariances]
        return [cut.side * covariance / variance - 1 for covariance in covariances]


def minimise(problem: Problem, tolerance: float) -> tuple[Array, fmpq]:
    """Weights that are nearly the best, and a rational that the objective is never below.

    A smooth method comes close quickly, but stalls where eigenvalues cross. Kelley's cutting planes
    then go on, until the cuts show that no weights are better by the relative `tolerance`.
    """
    from scipy.optimize import minimize

    size = len(problem.operators)
    best = np.full(size, 1 / size)
    cuts = problem.cuts(best)
    best_value = float(cuts[0].slopes @ best)
    scale = abs(best_value)
    if not 0 < scale < np.inf:
        raise UndecidedError(_TOO_SLOW)

    def visit(weights: Array) -> tuple[float, Array]:
        """The scaled objective and its gradient. Keeps the cuts, and the best weights so far."""
        nonlocal best, best_value
        weights = np.maximum(weights, LEAST_WEIGHT)
        weights /= weights.sum()
        new_cuts = problem.cuts(weights)
        cuts.extend(cut for cut in new_cuts if np.abs(cut.slopes).max() < _STEEPEST * scale)
        if (value := float(new_cuts[0].slopes @ weights)) < best_value:
            best, best_value = weights, value
        # The weights were normalised, which takes the value off each slope.
        return value / scale, (new_cuts[0].slopes - value) / scale

    sum_is_one = {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}
    options = {"ftol": 1e-15, "maxiter": 100}
    minimize(visit, best, jac=True, bounds=[(0, 1)] * size, constraints=sum_is_one, options=options)
    # Until a linear program is solved, the average is the first cut alone.
    shares: Array = np.ones(1)
    for _ in range(_ROUNDS):
        lowest = _lowest_point(np.array([cut.slopes for cut in cuts]) / abs(best_value))
        if not lowest.success:  # any average of cuts is a true bound, so the last one serves
            break
        shares = -lowest.ineqlin.marginals  # the dual solution: the best average of the cuts
        if best_value / abs(best_value) - lowest.fun < tolerance:
            break
        for step in _STEPS:
            visit(best + step * (lowest.x[:size] - best))
    # Cuts are only ever appended, so the shares still belong to the first of them.
    used = [(fmpq(*s.as_integer_ratio()), cut) for s, cut in zip(shares.tolist(), cuts) if s > 0]
    total = sum(share for share, _ in used)
    with ctx.workprec(_BITS):
        rows = [[share * slope for slope in problem.proved_slopes(cut)] for share, cut in used]
        slopes = [sum(column, arb(0)) / total for column in zip(*rows)]
        if not all(slope.is_finite() for slope in slopes):
            raise UndecidedError(_TOO_SLOW)
        return best, min(slope.lower().fmpq() for slope in slopes)


def _lowest_point(slopes: Array) -> Any:
    """SciPy's solution of the linear program in (w, t): the least t with slopes·w ≤ t, Σw = 1."""
    from scipy.optimize import linprog

    count, size = slopes.shape
    return linprog(
        c=[0] * size + [1],
        A_ub=np.column_stack((slopes, -np.ones(count))),
        b_ub=np.zeros(count),
        A_eq=[[1] * size + [0]],
        b_eq=[1],
        bounds=[(0, 1)] * size + [(None, None)],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )


def roundings(weights: Array) -> Iterator[Array]:
    """Whole numbers whose proportions are within 0.01 of these, simplest first.

    Each total is shared out by largest remainders: small totals one by one, then powers of ten.
    """
    for total in (*range(1, 61), *(10**k for k in range(2, 13))):
        counts = np.floor(weights * total)
        counts[np.argsort(counts - weights * total)[: total - int(counts.sum())]] += 1
        if np.abs(counts / total - weights).max() < 0.01:
            yield counts.astype(np.int64)

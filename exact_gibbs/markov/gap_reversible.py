"""A rigorous enclosure of the gap of a reversible operator.

If K is reversible for π, then S = √π·K/√π is symmetric, with the eigenvector √π. Let A be S² on the
vectors orthogonal to √π. Its largest eigenvalue is (1 − gap)², which is bounded in three steps.

1. Floats propose m vectors V for the top eigenvalues of A, and a number β just below those.
2. If β − A + VVᵀ is positive definite, at most m eigenvalues lie above β, since VVᵀ has rank m.
   A Cholesky factorisation in floats, with its rounding bounded, proves that.
3. The largest eigenvalue is at least any Rayleigh quotient. And given step 2, it is below μ > β if
   Vᵀ(A − β)(A − μ)V is negative definite, since then m eigenvalues lie between β and μ (Lehmann).
   Both are checked in balls, and V is improved until the two bounds meet.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from flint import acb_mat, arb, arb_mat, ctx, fmpq

from exact_gibbs.algebra.linalg.definiteness import is_positive_definite
from exact_gibbs.algebra.linalg.numerical import ball_copy, ball_product, to_floats
from exact_gibbs.algebra.linalg.operators import Entries, Operator, as_table
from exact_gibbs.algebra.scalars.balls import enclose, refine
from exact_gibbs.algebra.scalars.vectors import Array, Vector, objects
from exact_gibbs.budget import spend
from exact_gibbs.markov.gap_general import EXTRA_BITS

_LANCZOS = 600  # states, above which Lanczos' method is quicker than a dense eigensolver
_CLUSTER = 64  # the most vectors in V; each round in balls costs the square of their number
_ROUNDS = 500  # of improving V; a round gains up to 50 bits, so more would be a failure to converge
_FLOAT_BITS = 50  # about how accurate the first V is

_as_balls = np.frompyfunc(arb, 1, 1)


def balanced_entries(operator: Operator, law: Vector) -> Entries | None:
    """The entries, if π(x)K(x, y) = π(y)K(y, x) holds identically; else None."""
    size, weights = operator.shape[0], law.numerators
    # Reversibility implies π·(Kf) = (π·f)K. One random f refutes most kernels without a matrix.
    probe = np.random.default_rng(0).integers(1, 2**20, size).astype(object)
    if (weights * operator.act(probe, False) != operator.act(weights * probe, True)).any():
        return None
    rows, columns, values = entries = operator.entries()
    mirror = entries.find(columns, rows, size)  # for each move, the place of the reverse one
    flows = weights[rows] * values.numerators
    return entries if mirror is not None and (flows[mirror] == flows).all() else None


class Symmetric(NamedTuple):
    """S = √π·K/√π as a sparse matrix of floats, and its eigenvector √π."""

    matrix: Any
    constant: Array


def symmetrised(operator: Operator, law: Vector) -> Symmetric | None:
    """None if K is not reversible. The law is positive, and has no parameters.

    By reversibility S(x, y) = √(K(x, y)·K(y, x)), which needs no division by a tiny π.
    """
    from scipy.sparse import csr_array

    if (entries := balanced_entries(operator, law)) is None:
        return None
    table = as_table(entries.values)
    with ctx.workprec(64):
        values = to_floats(table.values)
        constant = _square_roots(law).astype(float)
    roots = csr_array((np.sqrt(values)[table.which], entries[:2]), shape=operator.shape)
    return Symmetric(roots.multiply(roots.T).tocsr(), constant)


def reversible_gap(operator: Operator, law: Vector, bits: int) -> tuple[fmpq, fmpq] | None:
    """Bounds on the gap that agree to so many bits; None if K is not reversible, or if unsure."""
    from scipy.linalg.lapack import dpotrf

    if (floats := symmetrised(operator, law)) is None:
        return None
    (symmetric, constant), size = floats, len(law)
    spend(size**3 // 50, f"bounding the gap on {size:,} states")  # n³/3 products in LAPACK
    # Rounding moves the matrix below by less than this, in norm: Cholesky's backward error is at
    # most γ(n + 1) times the trace, and an entry of S² is a sum of n terms of one sign.
    rounding = 4 * (size + 2 * _CLUSTER) ** 2 * 2.0**-53
    for beta, vectors in _clusters(symmetric, constant, 100 * rounding):
        top_vectors = np.column_stack((constant, vectors))
        # With √π among the vectors, this is β − A + VVᵀ, since A is S² less the part along √π.
        shifted = top_vectors @ top_vectors.T
        shifted -= _squared(symmetric)
        shifted[np.diag_indices(size)] += beta
        cholesky, failed = dpotrf(shifted.T, overwrite_a=True)
        if not failed:  # then the exact matrix is definite once β is raised past the rounding
            return _enclose_gap(operator, law, vectors, cholesky, beta + 2 * rounding, bits)
    return None


def _square_roots(law: Vector) -> Array:
    """√π, in balls at the working precision."""
    return objects(enclose(value).sqrt() for value in law.scalars())


def _squared(symmetric: Any) -> Array:
    """The dense square of a sparse matrix. BLAS is quicker once a sixteenth of it is filled."""
    if symmetric.nnz > symmetric.shape[0] ** 2 // 16:
        dense = symmetric.toarray()
        return np.asarray(dense @ dense)
    return np.asarray((symmetric @ symmetric).toarray())


def _clusters(symmetric: Any, constant: Array, margin: float) -> Iterator[tuple[float, Array]]:
    """Step 1: guesses at β and V, with β a margin below the eigenvalues of V.

    V takes the fewest top eigenvalues that lie ten times closer to each other than to the next one,
    so that improving V converges quickly.
    """
    from scipy.linalg import eigh
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    size = len(constant)

    def lanczos() -> Any:
        """The top 8 eigenvalues of A and their vectors, or none if the method fails."""

        def apply(x: Array) -> Any:
            """Ax. Taking away the part along √π turns its eigenvalue 1 into 0."""
            return symmetric @ (symmetric @ x) - constant * (constant @ x)

        start = np.random.default_rng(0).standard_normal(size)
        try:
            return eigsh(LinearOperator((size, size), apply, dtype=float), 8, v0=start, maxiter=300)
        except ArpackError:
            return np.zeros(0), None

    def dense() -> Any:
        """The top eigenvalues of A and their vectors: one more than V may hold."""
        matrix = _squared(symmetric) - np.outer(constant, constant)
        return eigh(matrix, subset_by_index=(max(size - _CLUSTER - 1, 0), size - 1))

    # Lanczos' method may miss a repeated eigenvalue. Then step 2 fails, and asks for another guess.
    for solver in (lanczos, dense) if size > _LANCZOS else (dense,):
        values, vectors = solver()
        for count in range(1, len(values)):
            spread, distance_to_next = (
                values[-1] - values[-count],
                values[-count] - values[-count - 1],
            )
            if distance_to_next > 10 * (spread + margin):
                yield values[-count] - margin, vectors[:, -count:]
                break


def _enclose_gap(
    operator: Operator, law: Vector, guess: Array, cholesky: Array, beta: float, bits: int
) -> tuple[fmpq, fmpq] | None:
    """Step 3, given that no more eigenvalues lie above β than `guess` has columns.

    β is close to the eigenvalues of V, so solving with the Cholesky factor of step 2 turns the
    residual of V into a correction of V, as in Newton's method.
    """
    from scipy.linalg.lapack import dpotrs

    vectors, accuracy, rounds_left = _as_balls(guess), _FLOAT_BITS, _ROUNDS
    spare = bits + 64

    def precisions() -> Iterator[int]:
        """Lehmann's matrix is the square of the residual, so it needs twice the accuracy of V."""
        while rounds_left and 3 * accuracy + spare <= EXTRA_BITS + 8 * bits:
            yield 3 * accuracy + spare

    def improve() -> tuple[fmpq, fmpq] | None:
        """Improve V until it gives the bounds, or outgrows the working precision."""
        nonlocal vectors, accuracy, rounds_left
        constant, step = _square_roots(law)[:, None], ball_copy(operator)
        while rounds_left and 2 * accuracy + spare <= ctx.prec:
            rounds_left -= 1
            # Any V will do, so its radii are dropped. It is then made orthogonal to √π.
            vectors = np.frompyfunc(arb.mid, 1, 1)(vectors)
            vectors = vectors - constant * ball_product(constant.T, vectors)
            images = constant * step.act(step.act(vectors / constant, False), False)  # AV
            gram, form = ball_product(vectors.T, vectors), ball_product(vectors.T, images)
            # A as it acts within the span of V. Its largest eigenvalue is the estimate.
            projected = arb_mat(gram.tolist()).solve(arb_mat(form.tolist())).mid()
            top = max(value.real.mid() for value in acb_mat(projected).eig(algorithm="approx"))
            # 1 − top is between the gap and twice the gap, so this width gives it `bits` bits.
            width = (1 - top) / 2 ** (bits + 3)
            low, high = (top - width).mid(), (top + width).mid()
            shifted = images - vectors * arb(beta)
            # −Vᵀ(A − β)(A − μ)V, for μ = high
            lehmann = (form - gram * arb(beta)) * (high - beta) - ball_product(shifted.T, shifted)
            if (
                0 < low < high < 1
                and high > beta
                and is_positive_definite(gram * low - form) is False  # a quotient exceeds `low`
                and is_positive_definite(lehmann)
            ):
                return (1 - high.sqrt()).lower().fmpq(), (1 - low.sqrt()).upper().fmpq()
            residual = images - vectors @ objects(projected.entries()).reshape(gram.shape)
            # The residual may be too small for floats, so it is scaled to about 1 for the solve.
            scale = max(map(arb.abs_upper, residual.flat)) + arb(2) ** -ctx.prec
            correction = dpotrs(cholesky, (residual / scale).astype(float))[0]
            vectors = vectors + _as_balls(correction) * scale
            accuracy = max(accuracy + 1, -int(float(scale.log_base(2))))
        return None

    return refine(improve, precisions())

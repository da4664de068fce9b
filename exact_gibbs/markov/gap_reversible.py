"""A rigorous enclosure of the spectral radius of a reversible operator, off the constants.

A = K² is symmetric in L²(π). A Cholesky factorisation in floats, with its rounding bounded, shows
that at most m eigenvalues lie above some β. Then, for any m vectors V, the largest is at least
their largest Rayleigh quotient, and it is below μ if Vᵀ(A − β)(A − μ)V is negative definite
(Lehmann). V is refined in balls until the two bounds meet.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from flint import acb_mat, arb, arb_mat, ctx, fmpq

from exact_gibbs.algebra.linalg.definiteness import is_positive_definite
from exact_gibbs.algebra.linalg.numerical import ball_copy, to_floats
from exact_gibbs.algebra.linalg.operators import Entries, Operator
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, objects
from exact_gibbs.budget import spend

_LANCZOS = 600  # states, above which a dense eigensolver is tried second
_CLUSTER = 64
_ROUNDS = 500


def balanced_entries(operator: Operator, law: Vector) -> Entries | None:
    """The entries, if π(x)K(x, y) = π(y)K(y, x) holds identically; else None."""
    size, weights = operator.shape[0], law.numerators
    probe = np.random.default_rng(0).integers(1, 2**20, size).astype(object)
    if (weights * operator.act(probe, False) != operator.act(weights * probe, True)).any():
        return None
    rows, columns, values = entries = operator.entries()
    mirror = np.lexsort((rows, columns))
    flows = weights[rows] * values.numerators
    symmetric = (rows[mirror] == columns).all() and (columns[mirror] == rows).all()
    return entries if symmetric and (flows[mirror] == flows).all() else None


class Symmetric(NamedTuple):
    """√π K / √π as a sparse matrix of floats, and its eigenvector √π."""

    matrix: Any
    constant: Array


def symmetrised(operator: Operator, law: Vector) -> Symmetric | None:
    """None if K is not reversible. The law is positive, and has no parameters."""
    from scipy.sparse import csr_array

    if (entries := balanced_entries(operator, law)) is None:
        return None
    table = Table.of(entries.values.numerators)
    with ctx.workprec(64):
        values = to_floats(quotient(v, entries.values.denominator) for v in table.values)
        constant = _roots(law).astype(float)
    half = csr_array((np.sqrt(values)[table.which], entries[:2]), shape=operator.shape)
    return Symmetric(half.multiply(half.T).tocsr(), constant)


def reversible_gap(operator: Operator, law: Vector, bits: int) -> tuple[fmpq, fmpq] | None:
    """Bounds on the gap that agree to so many bits; None if K is not reversible, or if unsure."""
    from scipy.linalg.lapack import dpotrf

    if (floats := symmetrised(operator, law)) is None:
        return None
    (symmetric, constant), size = floats, len(law)
    spend(size**3 // 50, f"bounding the gap on {size:,} states")
    # Rounding moves the matrix below by less than this, in norm: Cholesky's backward error is at
    # most γ(n + 1) times the trace, and an entry of K² is a sum of n terms of one sign.
    slack = 4 * (size + 2 * _CLUSTER) ** 2 * 2.0**-53
    for low, vectors in _clusters(symmetric, constant, 100 * slack):
        known = np.column_stack((constant, vectors))
        shifted = known @ known.T
        shifted -= _squared(symmetric)
        shifted[np.diag_indices(size)] += low
        factor, failed = dpotrf(shifted.T, overwrite_a=True)
        if not failed:
            return _refined(operator, law, vectors, factor, low + 2 * slack, bits)
    return None


def _roots(law: Vector) -> Array:
    return objects(enclose(value).sqrt() for value in law.scalars())


def _squared(symmetric: Any) -> Array:
    if symmetric.nnz > symmetric.shape[0] ** 2 // 16:
        return np.asarray((dense := symmetric.toarray()) @ dense)
    return np.asarray((symmetric @ symmetric).toarray())


def _clusters(symmetric: Any, constant: Array, margin: float) -> Iterator[tuple[float, Array]]:
    """Guesses at the top eigenvectors of A, and at a number just under their eigenvalues."""
    from scipy.linalg import eigh
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    size = len(constant)

    def lanczos() -> Any:
        def apply(x: Array) -> Any:
            return symmetric @ (symmetric @ x) - constant * (constant @ x)

        start = np.random.default_rng(0).standard_normal(size)
        try:
            return eigsh(LinearOperator((size, size), apply, dtype=float), 8, v0=start, maxiter=300)
        except ArpackError:
            return np.zeros(0), None

    def dense() -> Any:
        matrix = _squared(symmetric) - np.outer(constant, constant)
        return eigh(matrix, subset_by_index=(max(size - _CLUSTER - 1, 0), size - 1))

    for solver in (lanczos, dense)[size <= _LANCZOS :]:
        values, vectors = solver()
        for count in range(1, len(values)):
            if values[-count] - values[-count - 1] > 10 * (values[-1] - values[-count] + margin):
                yield values[-count] - margin, vectors[:, -count:]
                break


def _balls(values: Array) -> Array:
    return objects(map(arb, values.ravel().tolist())).reshape(values.shape)


def _inner(first: Array, second: Array) -> Array:
    product = arb_mat(first.T.tolist()) * arb_mat(second.tolist())
    return objects(product.entries()).reshape(first.shape[1], -1)


def _refined(
    operator: Operator, law: Vector, guess: Array, factor: Array, beta: float, bits: int
) -> tuple[fmpq, fmpq] | None:
    from scipy.linalg.lapack import dpotrs

    vectors, accuracy, precision = _balls(guess), 50, 0
    for _ in range(_ROUNDS):
        if precision < 2 * accuracy + bits + 64:
            with ctx.workprec(precision := 3 * accuracy + bits + 64):
                roots, step = _roots(law)[:, None], ball_copy(operator)
                step.act(roots, False)  # its entries are enclosed on first use
        with ctx.workprec(precision):
            vectors = np.frompyfunc(arb.mid, 1, 1)(vectors)
            vectors = vectors - roots * _inner(roots, vectors)
            images = roots * step.act(step.act(vectors / roots, False), False)
            gram, form = _inner(vectors, vectors), _inner(vectors, images)
            ritz = arb_mat(gram.tolist()).solve(arb_mat(form.tolist())).mid()
            top = max(value.real.mid() for value in acb_mat(ritz).eig(algorithm="approx"))
            width = (1 - top) / 2 ** (bits + 3)
            low, high = (top - width).mid(), (top + width).mid()
            above = images - vectors * arb(beta)
            lehmann = (form - gram * arb(beta)) * (high - beta) - _inner(above, above)
            if (
                0 < low < high < 1
                and high > beta
                and is_positive_definite(gram * low - form) is False
                and is_positive_definite(lehmann)
            ):
                return (1 - high.sqrt()).lower().fmpq(), (1 - low.sqrt()).upper().fmpq()
            residual = images - vectors @ objects(ritz.entries()).reshape(gram.shape)
            scale = max(map(arb.abs_upper, residual.flat)) + arb(2) ** -precision
            correction = dpotrs(factor, (residual / scale).astype(float))[0]
            vectors = vectors + _balls(correction) * scale
            accuracy = max(accuracy + 1, -int(float(scale.log_base(2))))
        if precision > 2**15 + 8 * bits:
            break
    return None

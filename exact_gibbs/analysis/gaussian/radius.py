"""A ball around the spectral radius of a dense real matrix. Three methods, as for a gap:

1. A matrix that is symmetric in the target's geometry, as that of a random scan is, gets discs
   around all its eigenvalues (`eigen_discs`), however often the largest is repeated.
2. Another gets its few largest eigenvalues, real or complex, with a proof that no other is as large
   (`dominant`). The lesser eigenvalues of a sweep are far too ill-conditioned for method 1.
3. High powers in balls (`squaring`) take the rest, such as many eigenvalues on one circle.

Where a Jordan block is the largest, its small matrix goes by its characteristic polynomial. A large
block defeats all balls, so then the exact polynomial is taken. The precision ρ^|i−j| gives a sweep
one of order d − 1.

A sweep's matrix is far from normal. If the couplings decay with distance, its slowest mode decays
geometrically along the variables, and floats get even the first digits of its eigenvalue wrong. So
methods 2 and 3 work on a diagonally similar matrix, in which that mode is level.
"""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
from flint import arb, arb_mat, ctx

from exact_gibbs.algebra.linalg.ball_matrices import (
    BallMatrix,
    product_of_balls_work,
    spend_on_products,
)
from exact_gibbs.algebra.linalg.dominant import Dominant, Eigenvalues, Similar, as_array, dominant
from exact_gibbs.algebra.linalg.eigen_discs import Eigensolver
from exact_gibbs.algebra.linalg.splitting import Splitting
from exact_gibbs.algebra.roots.compare_moduli import graeffe_radius, radius_ball, square_free
from exact_gibbs.algebra.scalars.enclosures import wanted_bits
from exact_gibbs.algebra.scalars.polynomials import Poly
from exact_gibbs.algebra.scalars.vectors import Array, objects
from exact_gibbs.budget import Meter
from exact_gibbs.markov.gaps.gap import best_gap
from exact_gibbs.markov.gaps.squaring import radius_by_squaring

_SMALL_ORDER = 16  # up to which method 3 is as quick as any
_SMALL_GAP_BITS = 16  # discs have an absolute radius, and a gap of 10⁻⁵ should need no second run
_ASYMMETRY = 1e-11  # more than the rounding of a product of matrices whose entries are at most 1
_SQUARINGS = 20  # in floats; `dominant` parts no moduli that a millionth power does not
_NEGLIGIBLE = 1e-150  # smaller floats are dropped, since products near underflow are slow
_FAINT = 1e-100  # a row and a column below this are left alone, as in a part that is independent
_LEAST_GAIN = 10  # in the condition of the largest eigenvalue, that is worth a change of scales
_EXTRA_PRECISION = (2, 8)  # factors: for a Jordan block of order 2, and for a cluster of roots
_STALLED_BITS = 30  # if squaring gives fewer, more precision would gain little
_SQUARING_PRODUCTS = 4  # a squaring and its norms take as long as so many plain products


class Radius:
    """Called at any working precision, it gives a ball. It keeps its work for the next call.

    `whitening` gives an invertible R in floats for which R·matrix·R⁻¹ is thought to be a
    contraction, or None. `polynomial` gives the exact characteristic polynomial.
    """

    def __init__(
        self,
        matrix: BallMatrix,
        whitening: Callable[[], Array | None],
        polynomial: Callable[[], Poly],
    ) -> None:
        self.matrix, self._find_whitening, self._find_polynomial = matrix, whitening, polynomial
        self._distinct_roots: Poly | None = None

    def __call__(self) -> arb:
        bits = wanted_bits()
        with Meter():
            if self.matrix.size <= _SMALL_ORDER:
                return _of_small(self.matrix)
            if self._eigensolver is not None:
                discs = self._eigensolver.discs(bits + _SMALL_GAP_BITS)
                return reduce(arb.max, (abs(box) for box, _ in discs.groups()))
            if self._dominant is not None:
                if (radius := _of_subspace(self._dominant)) is not None:
                    return radius
                self._dominant = None
            if self._levelled.size <= _SMALL_ORDER:
                return _of_small(self._levelled)
            if self._distinct_roots is None:
                radius = _by_squaring(self._levelled)
                if radius.rad() * 2 ** min(bits, _STALLED_BITS) < 1 + radius.mid():
                    return radius
                self._distinct_roots = square_free(self._find_polynomial())
            return radius_ball(self._distinct_roots, {}, bits + _SMALL_GAP_BITS)

    @cached_property
    def _floats(self) -> Array:
        return self.matrix.balls().astype(float)

    @cached_property
    def _whitening(self) -> Array | None:
        return self._find_whitening()

    def _whitened(self, basis: Array) -> BallMatrix:
        matrix = self.matrix

        def balls() -> Array:
            spend_on_products(5, matrix.size)
            change = arb_mat(basis.tolist())
            return as_array(change * arb_mat(matrix.rough().tolist()) * change.inv(nonstop=True))

        return BallMatrix(balls, matrix.size)

    @cached_property
    def _levelled(self) -> BallMatrix:
        """Similar to the matrix, but for variables with a column of zeros, whose eigenvalue is 0.

        A sweep has such a variable: the first that it redraws. No balance would limit its scale.
        """
        is_read = ~(self.matrix.balls() == 0).all(axis=0)
        kept = np.ix_(*[np.flatnonzero(is_read) if is_read.any() else [0]] * 2)
        scales = objects(arb((1, int(power))) for power in levels(self._floats[kept]))
        return self.matrix.rearranged(lambda m: m[kept] * scales / scales[:, None], len(scales))

    @cached_property
    def _eigensolver(self) -> Eigensolver | None:
        """R·M·R⁻¹ is symmetric if RᵀR·M is."""
        if (basis := self._whitening) is None:
            return None
        lengths = np.linalg.norm(basis, axis=0)
        form = (basis / lengths).T @ (basis @ self._floats / lengths)
        if not np.abs(form - form.T).max() < _ASYMMETRY:
            return None
        return Eigensolver(self._whitened(basis).operator(), np.ones(self.matrix.size))

    @cached_property
    def _dominant(self) -> Dominant | None:
        if self._levelled.size <= _SMALL_ORDER or not np.isfinite(self._floats).all():
            return None
        return _proved_subspace(self._levelled)


def _proved_subspace(matrix: BallMatrix) -> Dominant | None:
    """The proof is for a circle of radius at most 1."""
    subspace = dominant(Similar(matrix.operator(), np.ones(matrix.size), is_dense=True), least=1)
    return subspace if subspace is not None and subspace.radius <= 1 else None


def _of_subspace(subspace: Dominant) -> arb | None:
    """From discs; or else, as for a Jordan block, from the small matrix on the subspace."""
    gap = best_gap(map(_largest, subspace.eigenvalues()))
    if gap is not None and gap.rel_accuracy_bits() >= wanted_bits():
        return 1 - gap
    splitting = Splitting(subspace)
    radius = _by_polynomial(lambda: (split := splitting.enclosed()) and split.reduced)
    return radius if radius is not None and radius > subspace.radius else None


def _by_polynomial(small: Callable[[], Array | None]) -> arb | None:
    """The radius of a small matrix, from its characteristic polynomial; None if it is too rough.

    A Jordan block of order k keeps a k-th of the bits this way, and far fewer in high powers.
    """
    bits = wanted_bits()
    for factor in _EXTRA_PRECISION:
        with ctx.workprec(factor * ctx.prec):
            if (matrix := small()) is None:
                return None
            spend_on_products(len(matrix), len(matrix))
            coefficients = arb_mat(matrix.tolist()).charpoly().coeffs()
            radius = graeffe_radius(coefficients, bits + _SMALL_GAP_BITS)
        if radius.rad() < arb((1, -bits)):
            return radius
    return None


def _largest(eigenvalues: Eigenvalues) -> arb:
    return reduce(arb.max, map(abs, eigenvalues.values)) + eigenvalues.error * arb(0, 1)


def _of_small(matrix: BallMatrix) -> arb:
    radius = _by_squaring(matrix)
    if radius.rad() < arb((1, -wanted_bits())):
        return radius
    finer = _by_polynomial(matrix.balls)
    return radius if finer is None else finer


def _by_squaring(matrix: BallMatrix) -> arb:
    work = _SQUARING_PRODUCTS * product_of_balls_work(matrix.size)
    return radius_by_squaring(arb_mat(matrix.balls().tolist()), arb.pos_inf(), work)


def levels(matrix: Array) -> Array:
    """The binary exponents of a diagonal D for which D⁻¹·matrix·D suits floats.

    A high power is nearly x·yᵀ for the right and left eigenvectors of the largest eigenvalue, which
    is best conditioned where |x| = |y|. So each square is scaled to have rows as long as its
    columns. Plain balancing is kept if it does nearly as well. Nothing here is proved.
    """
    from scipy.linalg import matrix_balance

    if not np.isfinite(matrix).all():
        return np.zeros(len(matrix))
    power, (scales, _) = matrix_balance(matrix, permute=False, separate=True)
    exponents = np.zeros(len(matrix))
    for _ in range(_SQUARINGS):
        if not (size := np.abs(power).max()):
            break
        power = np.where(np.abs(power) < _NEGLIGIBLE * size, 0, power / size)
        rows, columns = (np.abs(power).max(axis=axis) + _FAINT for axis in (1, 0))
        step = np.log2(rows / columns) / 2
        exponents += step
        power = power * 2 ** (step - step[:, None])
        power = power @ power
    with np.errstate(over="ignore", invalid="ignore"):
        unlevelled = np.abs(power * 2 ** (exponents[:, None] - exponents)).max()
    is_needed = not unlevelled <= _LEAST_GAIN * np.abs(power).max()
    return np.asarray(np.log2(scales) + (exponents.round() if is_needed else 0))

"""The asymptotic variances of all observables at once, in floats with a proved error.

Let s = √π, S = diag(s)·K·diag(s)⁻¹ and A = I − S + s·sᵀ. For an irreducible K the observable f has
the variance g·W·g, where g = s·f and W = A⁻¹ + A⁻ᵀ − I − s·sᵀ. If X is any matrix for which
ρ = ‖I − AX‖ < 1, then ‖A⁻¹ − X‖ ≤ ‖X‖·ρ/(1 − ρ). Each spectral norm is bounded by Frobenius's.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import ctx
from numpy.linalg import norm

from exact_gibbs import budget
from exact_gibbs.algebra.linalg.numerical import UNIT, as_balls, float_matrix, float_operator
from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.markov.chain import Chain

_WORK_PER_CUBE = 2  # two inverses, five products and an eigenproblem, at the speed of BLAS
_LEAST_ROOT = 1e-100  # of π; ratios of such roots neither overflow nor magnify an underflow
_SPARE = 20  # roundings, for the few operations on each entry besides its sums
_SAFETY = 2  # covers the roundings in computing a bound
_FINEST = 16  # a witness has integers up to 4¹⁵, which is about nine digits


class FormDifference(NamedTuple):
    """c₂W₂ − c₁W₁, on the functions that are 0 at one state. A constant changes no variance."""

    matrix: Array
    error: float
    """A bound on the spectral norm of its error; infinite if there is none."""
    roots: Array
    """√π on the other states."""
    anchor: int
    """The place of that state. It is the likeliest, which keeps the matrix well conditioned."""

    def is_positive(self) -> bool:
        """Whether the true form is proved positive definite.

        L·Lᵀ is semidefinite for any L, so it is enough that M − t·I is nearer to it than t.
        """
        size = len(self.matrix)
        if not self.error < (shift := np.linalg.eigvalsh(self.matrix)[0] / 2):
            return False
        shifted = self.matrix - shift * np.eye(size)
        try:
            factor = np.linalg.cholesky(shifted)
        except np.linalg.LinAlgError:
            return False
        rounding = (size + _SPARE) * UNIT * (norm(factor) ** 2 + norm(shifted))
        return bool(self.error + _SAFETY * (norm(shifted - factor @ factor.T) + rounding) < shift)

    def suspects(self) -> Iterator[list[int]]:
        """Observables of small integers on which the form seems negative, simplest first.

        They are the indicator of one state, and the lowest eigenvector, rounded ever more finely.
        """
        lowest = np.linalg.eigh(self.matrix)[1][:, 0] / self.roots
        lowest /= lowest[np.abs(lowest).argmax()]
        indicator = np.arange(len(lowest)) == self.matrix.diagonal().argmin()
        noise = len(lowest) * UNIT * norm(self.matrix)
        for guess in (indicator, *(np.rint(lowest * 4**k) for k in range(_FINEST))):
            g = guess * self.roots
            if g @ self.matrix @ g < -noise * (g @ g):
                yield np.insert(guess.astype(np.int64), self.anchor, 0).tolist()


def form_difference(chains: Sequence[Chain[Any]], costs: Array) -> FormDifference | None:
    """For two irreducible chains with one law, and their costs as floats. None if floats fail."""
    size = len(chains[0])
    budget.spend(
        _WORK_PER_CUBE * size**3,
        f"the efficiency order on {size:,} states",
        "try peskun_order, compare by one observable's variance",
    )
    with ctx.workprec(128):
        balls = np.sqrt(as_balls(np.array(chains[0].enclosed().law.scalars(), dtype=object)))
        if not all(ball > _LEAST_ROOT and ball.rel_accuracy_bits() > 60 for ball in balls):
            return None
    roots = balls.astype(float)
    try:
        (first, first_error), (second, second_error) = (_form(chain, roots) for chain in chains)
    except np.linalg.LinAlgError:
        return None
    matrix = costs[1] * second - costs[0] * first
    if not np.isfinite(matrix).all():
        return None
    rounding = _SPARE * UNIT * (costs[0] * norm(first) + costs[1] * norm(second))
    error = _SAFETY * (costs[0] * first_error + costs[1] * second_error + rounding)
    anchor = int(roots.argmax())
    others = np.arange(size) != anchor
    return FormDifference(matrix[others][:, others], error, roots[others], anchor)


def _form(chain: Chain[Any], roots: Array) -> tuple[Array, float]:
    """W, and a bound on the norm of its error."""
    size = len(roots)
    identity, constant = np.eye(size), np.outer(roots, roots)
    similar = roots[:, None] * float_matrix(chain.operator) / roots
    system = identity - similar + constant
    inverse = np.linalg.inv(system)
    # The entries of A have had the roundings of K, and those of AX one more for each term.
    roundings = float_operator(chain.operator).roundings + size + _SPARE
    hidden = roundings * UNIT * norm((identity + similar + constant) @ np.abs(inverse) + identity)
    residual = _SAFETY * (norm(identity - system @ inverse) + hidden)
    form = inverse + inverse.T - identity - constant
    if not residual < 1 / 2:
        return form, np.inf
    rounding = _SPARE * UNIT * (2 * norm(inverse) + size)
    return form, float(2 * norm(inverse) * residual / (1 - residual) + rounding)

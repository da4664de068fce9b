"""The asymptotic variances of all observables at once, in floats with a proved error.

Let s = √π, S = diag(s)·K·diag(s)⁻¹ and A = I − S + s·sᵀ. For an irreducible K the observable f has
the variance g·W·g, where g = s·f and W = A⁻¹ + A⁻ᵀ − I − s·sᵀ. If X is any matrix for which
ρ = ‖I − AX‖ < 1, then ‖A⁻¹ − X‖ ≤ ‖X‖·ρ/(1 − ρ). Each spectral norm is bounded by Frobenius's.

Two scans of Gibbs updates never differ strictly. Each update maps a common subspace N to 0, and so
do both scans and their adjoints. So W is the identity on N, and keeps its complement. If the
columns of B lie in N and c₁ ≤ c₂, then c₂W₂ − c₁W₁ is semidefinite if it is with B·Bᵀ added.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import ctx
from numpy.linalg import norm

from exact_gibbs import budget
from exact_gibbs.algebra.linalg.numerical import UNIT, as_balls, float_matrix, float_operator
from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.comparison.reversible import is_plain_gibbs
from exact_gibbs.kernels.kernel import Composition, Kernel
from exact_gibbs.kernels.scans import Mixture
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


def forgotten_measures(kernels: Sequence[Kernel]) -> Array | None:
    """Columns π·f, for functions f that every update of two scans for one target maps to 0.

    None unless each step runs at least one Gibbs update, and nothing else, on a full support. The
    update of a block maps f to 0 if π·f sums to 0 over that block. Take the products of one factor
    for each variable, either 1 or a contrast of two values. They are a basis, and one of them sums
    to 0 over a block if it has a contrast there.
    """
    blocks = set()
    for kernel in kernels:
        for node in kernel.nodes:
            if is_plain_gibbs(node, kernel.base) and not kernel.base.has_zeros:
                blocks.add(frozenset(node.writes))
            elif not (isinstance(node, Mixture | Composition) and node.children):
                return None
    states = kernels[0].chain.states
    columns, contrasted = np.ones((len(states), 1)), [frozenset[int]()]
    for i, size in enumerate(states.space.sizes):
        ranks = states.column(i)[:, None]
        factors = (ranks == np.arange(size)).astype(float) - (ranks == 0)
        factors[:, 0] = 1
        columns = (columns[:, :, None] * factors[:, None, :]).reshape(len(states), -1)
        contrasted = [used | {i} if k else used for used in contrasted for k in range(size)]
    return columns[:, [all(used & block for block in blocks) for used in contrasted]]


def form_difference(
    chains: Sequence[Chain[Any]], costs: Array, forgotten: Array | None
) -> FormDifference | None:
    """For two irreducible chains with one law, and their costs as floats. None if floats fail.

    `forgotten` may hold the `forgotten_measures`, if the first chain costs no more than the second.
    """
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
    if forgotten is not None:
        basis = forgotten / roots[:, None]
        basis /= norm(basis, axis=0)
        matrix += (lift := basis @ basis.T) / 2 + lift.T / 2
        rounding += (size + _SPARE) * UNIT * (norm(basis) ** 2 + norm(matrix))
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

"""Numerical copies of exact operators, which must have no parameters.

A copy keeps the tree of sums and products. A copy in floats proves nothing, unless its user bounds
the rounding. A copy in balls gives rigorous enclosures.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from operator import add, matmul
from typing import Any

import numpy as np
from flint import arb, arb_mat

from exact_gibbs.algebra.linalg.dense import Dense
from exact_gibbs.algebra.linalg.operators import Operator, Product, Sparse, Sum
from exact_gibbs.algebra.scalars.balls import bounds, enclose
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, objects

_DENSE = 2500  # states, up to which an LU factorisation takes under a second and 50 MB


def to_floats(values: Iterable[Any]) -> Array:
    """Scalars without parameters as floats. They go through balls, which cannot overflow."""
    balls = (arb(bounds(v)[0] if isinstance(v, Ratio) else v) for v in values)
    return np.fromiter(map(float, balls), float)


def float_operator(operator: Operator) -> Any:
    """The operator as a SciPy `LinearOperator`."""
    from scipy.sparse.linalg import aslinearoperator

    return operator.fold(
        lambda leaf: aslinearoperator(_float_leaf(leaf)),
        _float_sum,
        lambda parts: _in_pairs(matmul, parts),
    )


def float_matrix(operator: Operator) -> Array:
    """The operator as a dense matrix of floats."""

    def on_product(parts: list[Any]) -> Any:
        """From the right, so that each multiplication is of a sparse matrix and a dense one."""
        return reduce(lambda product, part: part @ _as_array(product), reversed(parts))

    return _as_array(operator.fold(_float_leaf, _float_sum, on_product))


def _as_array(matrix: Any) -> Array:
    """A sparse or dense matrix as a dense one."""
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def _float_leaf(leaf: Sparse) -> Any:
    """A leaf in floats: dense if it already holds such a copy, and otherwise sparse."""
    from scipy.sparse import csr_array

    if isinstance(leaf, Dense) and leaf.rowwise.floats is not None:
        return leaf.rowwise.floats
    values = to_floats(leaf.table.values)[leaf.table.which]
    return csr_array((values, (leaf.rows, leaf.columns)), shape=leaf.shape)


def _float_sum(weights: Sequence[Scalar], parts: list[Any]) -> Any:
    return _in_pairs(add, [part * weight for part, weight in zip(parts, to_floats(weights))])


def _in_pairs(combine: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    """As `reduce`, but as a shallow tree, since SciPy's lazy sums and products recurse."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return combine(_in_pairs(combine, parts[:half]), _in_pairs(combine, parts[half:]))


def anchored_solver(operator: Operator, anchor: int, forward: bool) -> Callable[[Array], Array]:
    """A function from b to the x, in floats, with x − xK = b if forward, else x − Kx = b.

    I − K is singular. So the equation at the state `anchor` is replaced by x = 0 there, which
    leaves one solution if every state can reach the anchor.
    """
    from scipy.linalg.lapack import dgetrf, dgetrs
    from scipy.sparse.linalg import LinearOperator, gmres

    size = operator.shape[0]
    free = np.arange(size) != anchor
    if size <= _DENSE:
        matrix = -float_matrix(operator)
        np.fill_diagonal(matrix, 0)
        np.fill_diagonal(matrix, -matrix.sum(axis=1))  # 1 − K(x, x), without cancellation
        matrix[anchor] = matrix[:, anchor] = ~free  # the row and column of the identity
        # The factors are those of the transpose, which is the forward system.
        factors, pivots, _ = dgetrf(matrix.T, overwrite_a=True)
        return lambda right: dgetrs(factors, pivots, right * free, trans=not forward)[0]
    step = float_operator(operator).T if forward else float_operator(operator)
    system = LinearOperator((size, size), lambda x: x - free * (step @ (x * free)), dtype=float)
    # Callers correct or check the result, so GMRES is cut off after 900 steps.
    return lambda right: gmres(system, right * free, rtol=1e-11, restart=150, maxiter=6)[0] * free


def ball_copy(operator: Operator) -> Operator:
    """The same operator on balls, with denominator 1.

    Its entries are enclosed when it is first used, at the working precision of that moment.
    """

    def on_leaf(leaf: Sparse) -> Operator:
        table = _BallTable(leaf.table.values, leaf.table.which)
        return Sparse(leaf.shape, leaf.rows, leaf.columns, table)

    return operator.fold(on_leaf, _BallSum, Product)


def ball_product(left: Array, right: Array) -> Array:
    """The product of two matrices of balls, which FLINT finds far more quickly than NumPy."""
    product = arb_mat(left.tolist()) * arb_mat(right.tolist())
    return objects(product.entries()).reshape(len(left), -1)


def _enclosed(values: Iterable[Scalar]) -> Vector:
    """Balls around the values. A 1 stays an integer, so that multiplying by it is skipped."""
    return Vector(objects(1 if value == 1 else enclose(value) for value in values))


class _BallTable(Table):
    """A table whose numerators are balls around its values, over the denominator 1."""

    @cached_property
    def cleared(self) -> Vector:
        return _enclosed(self.values)


class _BallSum(Sum):
    """A sum of ball copies. Their denominators are 1, so each is scaled by its weight alone."""

    @cached_property
    def _scales(self) -> Vector:
        return _enclosed(self.weights)

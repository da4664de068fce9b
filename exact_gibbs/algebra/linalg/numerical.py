"""Numerical copies of exact operators: floats, which only ever propose, and rigorous balls."""

from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from operator import add, matmul
from typing import Any

import numpy as np
from flint import arb

from exact_gibbs.algebra.linalg.dense import Dense
from exact_gibbs.algebra.linalg.operators import Operator, Product, Sparse, Sum
from exact_gibbs.algebra.scalars.balls import bounds, enclose
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, objects

_DENSE = 2500


def to_floats(values: Iterable[Any]) -> Array:
    """Scalars without parameters as floats."""
    balls = (arb(bounds(v)[0] if isinstance(v, Ratio) else v) for v in values)
    return np.fromiter(map(float, balls), float)


def float_operator(operator: Operator) -> Any:
    """The same tree as a SciPy `LinearOperator`."""
    from scipy.sparse.linalg import aslinearoperator

    return operator.fold(lambda part: aslinearoperator(_sparse(part)), _mix, _chain)


def float_matrix(operator: Operator) -> Array:
    """The dense matrix."""

    def chain(parts: list[Any]) -> Any:
        return reduce(lambda product, part: part @ _dense(product), reversed(parts))

    return _dense(operator.fold(_sparse, _mix, chain))


def _dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def _sparse(part: Sparse) -> Any:
    from scipy.sparse import csr_array

    if isinstance(part, Dense) and part.rowwise.floats is not None:
        return part.rowwise.floats
    values = to_floats(part.table.values)[part.table.which]
    return csr_array((values, (part.rows, part.columns)), shape=part.shape)


def _mix(weights: Any, parts: list[Any]) -> Any:
    return _balanced(add, [part * weight for part, weight in zip(parts, to_floats(weights))])


def _chain(parts: list[Any]) -> Any:
    return _balanced(matmul, parts)


def _balanced(combine: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    """SciPy's lazy sums and products recurse, so they are kept shallow."""
    half = len(parts) // 2
    return (
        combine(_balanced(combine, parts[:half]), _balanced(combine, parts[half:]))
        if half
        else parts[0]
    )


def anchored_solver(operator: Operator, anchor: int, forward: bool) -> Callable[[Array], Array]:
    """Solves x − xK = b (if forward, else x − Kx = b) off one state, at which x is 0."""
    from scipy.linalg.lapack import dgetrf, dgetrs
    from scipy.sparse.linalg import LinearOperator, gmres

    size = operator.shape[0]
    off = np.arange(size) != anchor
    if size <= _DENSE:
        matrix = -float_matrix(operator)
        np.fill_diagonal(matrix, 0)
        np.fill_diagonal(matrix, -matrix.sum(axis=1))  # 1 − K(x, x), without cancellation
        matrix[anchor] = matrix[:, anchor] = ~off
        factors, pivots, _ = dgetrf(matrix.T, overwrite_a=True)
        return lambda right: dgetrs(factors, pivots, right * off, trans=not forward)[0]
    step = float_operator(operator).T if forward else float_operator(operator)
    system = LinearOperator((size, size), lambda x: x - off * (step @ (x * off)), dtype=float)
    return lambda right: gmres(system, right * off, rtol=1e-11, restart=150, maxiter=6)[0] * off


def ball_copy(operator: Operator) -> Operator:
    """The same operator on rigorous balls at the working precision, with denominator 1."""

    def leaf(part: Sparse) -> Operator:
        return Sparse(
            part.shape, part.rows, part.columns, _Balls(part.table.values, part.table.which)
        )

    copy: Operator = operator.fold(leaf, _BallSum, Product)
    return copy


def _enclosed(values: Iterable[Scalar]) -> Vector:
    return Vector(objects(1 if value == 1 else enclose(value) for value in values))


class _Balls(Table):
    @cached_property
    def cleared(self) -> Vector:
        return _enclosed(self.values)


class _BallSum(Sum):
    @cached_property
    def _scales(self) -> Vector:
        return _enclosed(self.weights)

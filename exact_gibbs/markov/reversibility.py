"""Detailed balance of an operator, π(x)K(x, y) = π(y)K(y, x), and the symmetric matrix it gives."""

from typing import Any, NamedTuple

import numpy as np
from flint import ctx

from exact_gibbs.algebra.linalg.numerical import as_balls, enclosed_vector, to_floats
from exact_gibbs.algebra.linalg.operators import Entries, Operator
from exact_gibbs.algebra.scalars.vectors import Array, Vector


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
    table = entries.values.table()
    with ctx.workprec(64):
        values = to_floats(table.values)
        constant = np.sqrt(as_balls(enclosed_vector(law))).astype(float)
    roots = csr_array((np.sqrt(values)[table.which], entries[:2]), shape=operator.shape)
    return Symmetric(roots.multiply(roots.T).tocsr(), constant)

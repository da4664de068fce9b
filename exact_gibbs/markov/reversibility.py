"""Detailed balance of an operator, π(x)K(x, y) = π(y)K(y, x)."""

import numpy as np

from exact_gibbs.algebra.linalg.operators import Entries, Operator
from exact_gibbs.algebra.scalars.vectors import Vector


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

"""An operator in floats is the same matrix, and about as sparse as its parts."""

import numpy as np

import exact_gibbs as eg
from exact_gibbs.algebra.linalg.numerical import float_operator
from exact_gibbs.algebra.linalg.operators import leaves


def metropolis_sweep(spins):
    ring = eg.models.ising(eg.models.ring(spins), agreement=3)
    return eg.systematic_scan(ring, [eg.metropolis(ring, name) for name in ring.variables])


def test_a_sweep_in_floats_is_its_matrix():
    sweep = metropolis_sweep(5)
    floats = float_operator(sweep.chain.operator).act(np.eye(32), forward=False)
    np.testing.assert_allclose(floats, np.array(sweep.matrix, dtype=float), rtol=1e-14)


def test_multiplying_neighbours_does_not_fill_a_sweep_in():
    operator = metropolis_sweep(12).chain.operator
    apart = sum(len(leaf.rows) for leaf in leaves(operator))
    assert float_operator(operator).entries <= 1.5 * apart

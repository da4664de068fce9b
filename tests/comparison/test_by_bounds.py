"""Weights with exponentials or radicals, and gaps that floats cannot see."""

import numpy as np
import pytest
import sympy as sp

import exact_gibbs as eg
from exact_gibbs import comparison
from exact_gibbs.algebra.sequences import recurrences


def ring(bonds):
    names = [f"s{i}" for i in range(len(bonds))]
    pairs = zip(names, names[1:] + names[:1])
    factors = [(pair, bond.format(*pair)) for pair, bond in zip(pairs, bonds)]
    return eg.Target(dict.fromkeys(names, (1, -1)), factors=factors)


COUPLINGS = [0.3, 0.5, -0.2, 0.7, 0.4, 0.9]
RING = ring([f"exp({j}*{{}}*{{}})" for j in COUPLINGS])
SPINS = np.array(RING.states, dtype=float)
PI = np.exp((SPINS * np.roll(SPINS, -1, axis=1)) @ COUPLINGS)
PI /= PI.sum()


def heat_bath(name):
    others = np.delete(SPINS, int(name[1:]), axis=1)
    rows = (others[:, None] == others).all(axis=2) * PI
    return rows / rows.sum(axis=1, keepdims=True)


def sweep(order=tuple(RING.variables)):
    return np.linalg.multi_dot(list(map(heat_bath, order)))


def variance(matrix):
    f = SPINS[:, 0]
    return 2 * (PI * f) @ np.linalg.solve(np.eye(64) - matrix + PI, f) - 1


def test_a_ranking_by_variance_in_digits():
    scans = {"sweep": eg.systematic_scan(RING), "random": eg.random_scan(RING)}
    found = comparison.compare(scans, "s0", by="variance")
    expected = [6 * variance(sweep()), variance(sum(map(heat_bath, RING.variables)) / 6)]
    assert list(map(float, found.per_update.values())) == pytest.approx(expected, rel=1e-9)
    assert found.fastest == list(scans)[np.argmin(expected)]


def test_the_best_order_in_digits():
    found = comparison.best_order(RING)
    rates = {own: np.abs(np.linalg.eigvals(sweep(own) - PI)).max() for own in found.per_step}
    assert list(map(float, found.per_step.values())) == pytest.approx(list(rates.values()))
    assert (found.best, found.worst) == (min(rates, key=rates.get), max(rates, key=rates.get))


def test_bounds_on_the_norm_and_on_hitting_times():
    kernel, root = eg.systematic_scan(RING), np.sqrt(PI)
    norm = np.linalg.norm(root[:, None] * (sweep() - PI) / root, 2)
    low, high = eg.operator_norm_bounds(kernel)
    assert high - 1e-10 < low <= norm <= high
    times = np.linalg.solve(np.eye(63) - sweep()[1:, 1:], np.ones(63))
    found = np.array(list(eg.hitting_time_bounds(kernel, (1,) * 6).values()), dtype=float)
    assert np.allclose(found.T, [0, *times], rtol=1e-10, atol=0)
    stuck = eg.hitting_time_bounds(eg.from_matrix([[1, 0], [0, 1]]), 1)
    assert stuck == {0: (sp.oo, sp.oo), 1: (0, 0)}


def test_hitting_times_in_radicals_solve_their_equations():
    kernel = eg.systematic_scan(ring([f"sqrt({k}) + {{}}*{{}}" for k in (2, 3, 6)]))
    times = sp.Matrix(list(eg.hitting_times(kernel, (1, 1, 1)).values()))
    assert (times - kernel.matrix * times).expand()[1:] == [1] * 7


def test_weights_of_a_chain_that_floats_take_for_reducible():
    cold = eg.models.ising(eg.models.ring(4), 10**15)
    gap = eg.spectral_gap_bounds(eg.random_scan(cold))[0]
    assert 1 - comparison.best_weights(cold).bounds[1] > gap * 0.999999
    search = comparison.best_weights(cold, by="variance", observable="s0")
    assert search.bounds[0] <= search.value <= search.bounds[1] < search.value * 1.000001


@pytest.mark.parametrize("bond", ["exp({}/10*{{}}*{{}})", "sqrt(2) + {}/10*{{}}*{{}}"])
def test_a_recurrence_past_the_limit_is_refused_before_it_is_sought(bond, monkeypatch):
    monkeypatch.setattr(recurrences, "minimal", None)
    scan = eg.random_scan(ring([bond.format(k) for k in (3, 5, 2, 7, 4, 9)]))
    with pytest.raises(eg.TooLargeError, match="recurrence of order"):
        comparison.law_form(scan, (1,) * 6, exact=True)


def test_close_eigenvalues_in_exponentials_are_separated():
    target = eg.Target({"x": [0, 1], "y": [0, 1]}, [1, 2, "exp(-b)", "exp(b)"])
    scans = {"sweep": eg.systematic_scan(target), "random": eg.random_scan(target)}
    assert comparison.compare(scans).fastest == "sweep"
    near = scans["random"].subs(b="1/3")
    second = np.sort(np.linalg.eigvals(np.array(near.matrix, dtype=float)).real)[-2]
    assert float(eg.spectral_gap(near)) == pytest.approx(1 - second)


def test_a_rate_next_to_1_shows_its_gap():
    flip = eg.from_matrix([["1 - 1e-30", "1e-30"], ["1e-30", "1 - 1e-30"]], cost=1)
    assert "≈ 1 - 2e-30" in repr(comparison.compare({"flip": flip}))

"""Known faults are diagnosed with the right value, and their mended twins pass."""

from itertools import permutations

import numpy as np
import pytest
import sympy as sp

import exact_gibbs as eg
from exact_gibbs import models, prover
from exact_gibbs.testing import assert_correct

R = sp.Rational
BITS = eg.Target({"x": [0, 1], "y": [0, 1]}, [1, 2, 3, 4])


def sampled(kernel, scale):
    result = eg.verify(kernel)
    assert result.correct is False
    (law,) = result.actual
    return [law[state] * scale for state in sorted(law)]


def test_collapsed_step_out_of_order():
    target = eg.Target(dict.fromkeys("xyz", (0, 1)), [4, 2, 1, 2, 2, 1, 2, 4])
    steps = {"A": "x", "B": eg.gibbs(target, "z", given="x"), "C": "y"}
    sweeps = {
        "".join(o): eg.systematic_scan(target, [steps[k] for k in o]) for o in permutations("ABC")
    }
    assert [order for order, sweep in sweeps.items() if prover.invariance(sweep)] == ["ABC", "BCA"]
    valid = eg.verify(sweeps["ABC"])
    assert valid.correct and valid.updates["gibbs(z | x)"].invariance.status == "refuted"
    assert sampled(sweeps["CAB"], 54) == [10, 8, 5, 4, 4, 5, 8, 10]
    assert eg.verify(sweeps["CAB"]).bias == R(4, 27)


def test_state_dependent_scan():
    scan = eg.random_scan(
        BITS, weights=lambda s: ["3/4", "1/4"] if s[0] == s[1] else ["1/4", "3/4"]
    )
    assert sampled(scan, 236) == [27, 66, 51, 92]
    assert eg.verify(scan).bias == R(111, 1180)
    assert "how they are chosen" in str(eg.verify(scan))
    assert_correct(eg.metropolis(BITS, "x", "y", proposal=scan))


def test_all_sites_at_once():
    assert sampled(eg.synchronous_scan(BITS), 50) == [6, 9, 14, 21]
    leaving = eg.synchronous_scan(eg.Target(BITS.variables, [0, 1, 1, 1]))
    assert sampled(leaving, 9) == [1, 2, 2, 4]
    assert "leaves the support" in prover.ergodicity(leaving).reason
    assert_correct(eg.synchronous_scan(eg.Target(BITS.variables, "(1 + x)*(2 + y)")))


@pytest.mark.parametrize(("size", "classes"), [(3, [2, 6]), (4, [8, 8]), (5, [2, 10, 20])])
def test_fixed_order_metropolis(size, classes):
    target = models.ising(models.ring(size), 2)

    def sweep(tie):
        return eg.systematic_scan(
            target, [eg.metropolis(target, v, tie=tie) for v in target.variables]
        )

    result = eg.verify(sweep(1))
    assert result.invariance and result.correct is False
    assert sorted(len(own.states) for own in result.classes) == classes
    assert_correct(sweep("1/2"))


def test_flips_always_accepted():
    fair = eg.Target(BITS.variables)
    flips = eg.metropolis(fair, "x") @ eg.metropolis(fair, "y")
    assert prover.invariance(flips)
    assert [(len(own.states), own.period) for own in eg.classes(flips)] == [(2, 2), (2, 2)]
    assert prover.ergodicity(eg.metropolis(eg.Target({"x": [0, 1]}), "x")).witness.left == 2
    assert_correct(
        eg.metropolis(fair, "x", rule="barker") @ eg.metropolis(fair, "y", rule="barker")
    )


def test_hastings_term_tempered():
    fair = eg.Target({"x": [0, 1]})
    up = R(4, 5) * sp.sqrt(R(1, 4))
    assert sampled(eg.from_matrix([[1 - up, up], ["1/5", "4/5"]], fair), 3) == [1, 2]
    assert_correct(eg.metropolis(fair, "x", proposal={0: "1/5", 1: "4/5"}))


def test_child_ignored():
    factors = [("a", [0.7, 0.3]), (("a", "c"), [0.8, 0.2, 0.2, 0.8])]
    target = eg.Target({"a": [1, 0], "c": [1, 0]}, factors=factors).given({"c": 1})
    witness = prover.full_conditional(eg.update(target, "a", law={1: 0.7, 0: 0.3})).witness
    assert (witness.left, witness.right) == (R(7, 10), R(28, 31))
    assert prover.full_conditional(eg.update(target, "a", law={1: "28/31", 0: "3/31"}))


def test_energy_change_doubled():
    target = models.ising([("x", "y")], 3)

    def scan(odds):
        def law(other):
            return lambda s: {s[other]: R(odds, odds + 1), -s[other]: R(1, odds + 1)}

        return eg.random_scan(target, [eg.update(target, a, law=law(b)) for a, b in ("xy", "yx")])

    assert sampled(scan(9), 20) == [9, 1, 1, 9]
    with pytest.raises(AssertionError, match=r"(?s)wrong.*update\(x\).*really samples.*3/20"):
        assert_correct(scan(9))
    assert_correct(scan(3))


@pytest.mark.parametrize(("size", "classes"), [(3, [1] * 6), (4, [18]), (5, [15, 15])])
def test_a_block_is_proposed_for_frozen_colourings(size, classes):
    target = models.colourings(models.ring(size), 3)
    scan = eg.random_scan(target)
    assert [len(own.states) for own in eg.classes(scan)] == classes
    block = eg.verify(scan).connecting_block
    assert (block is None) == (len(classes) == 1)
    if block:
        assert_correct(eg.random_scan(target, [*target.variables, block]))


def test_against_another_target():
    other = eg.Target(BITS.variables, [1, 2, 2, 4])
    assert prover.invariance(eg.gibbs(BITS, "y"), eg.Target(BITS.variables, [1, 2, 6, 8]))
    result = eg.verify(eg.random_scan(BITS), other)
    assert result.invariance.status == "refuted" and result.bias == R(7, 90)
    assert eg.verify(eg.random_scan(eg.Target(BITS.variables, [0, 1, 1, 1])), BITS).correct is False


def heat_bath(beta, dtype=np.float64, error=0.0):
    target = eg.Target({"x": [1, -1], "y": [1, -1]}, f"exp({beta}*x*y)")

    def law(other):
        def row(state):
            up = dtype(1 / (1 + np.exp(dtype(-2 * beta * state[other]))) - error)
            return {1: up, -1: 1 - up}

        return row

    return eg.random_scan(target, [eg.update(target, a, law=law(b)) for a, b in ("xy", "yx")])


@pytest.mark.parametrize(("beta", "dtype"), [(0.1, np.float64), (10, np.float64), (1, np.float32)])
def test_rounding_alone_never_refutes(beta, dtype):
    result = eg.verify(heat_bath(beta, dtype))
    assert result.invariance.status == "approximate" and not result.invariance
    assert result.correct and 0 < result.invariance.residual < 1e-6


def test_a_small_error_is_not_rounding():
    assert prover.invariance(heat_bath(1, error=1e-9)).status == "refuted"


def test_a_small_residual_is_not_enough():
    result = eg.verify(heat_bath(18.3))
    assert result.invariance.status == "approximate" and result.invariance.residual < 1e-16
    assert result.correct is False and "Rounding is to blame" in str(result)
    assert abs(result.bias - 0.136) < 1e-3
    assert result.bias_bounds[0] <= result.bias.evalf(80) <= result.bias_bounds[1]


def test_rounding_can_destroy_ergodicity():
    result = eg.verify(heat_bath(20))
    assert result.invariance.holds and result.correct is False
    assert "rounded to 0 or 1" in str(result)


def test_a_rounded_target():
    rounded = eg.Target(BITS.variables, [1 / 3, 2 / 3, 1, 4 / 3 + 1e-15])
    assert prover.invariance(eg.random_scan(rounded))
    result = eg.verify(eg.random_scan(BITS), rounded)
    assert result.invariance.status == "approximate" and result.correct


@pytest.mark.parametrize(("spins", "shows_law"), [(6, True), (8, False)])
def test_the_law_on_many_states_gives_way_to_bounds_on_the_bias(spins, shows_law):
    result = eg.verify(eg.synchronous_scan(models.ising(models.ring(spins), beta="2/5")))
    assert ("really samples" in str(result)) is shows_law
    assert float(str(result).split()[-1]) == pytest.approx(float(result.bias), rel=1e-5)


def test_a_temperature_inside_each_well_is_not_one_of_the_whole():
    rare = sp.Rational(1, 10**10)
    within = [[sp.Rational(1, 5), sp.Rational(4, 5)]] * 2
    rows = [[p * (1 - rare) for p in row] + [p * rare for p in row] for row in within]
    rows += [[p * 3 * rare for p in row] + [p * (1 - 3 * rare) for p in row] for row in within]
    result = eg.verify(eg.from_matrix(rows, eg.Target({"x": range(4)}, [1, 2, 1, 2])))
    assert result.correct is False
    assert "log-weights" not in str(result)

"""A finite log-weight for a forbidden state is rounding, and hides no other fault."""

import math
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp

import exact_gibbs as eg

LOG_ZEROS = [-50.0, -100.0, -700.0, -1000.0]


def verify(log_acceptance, weights, **options):
    """Metropolis with a uniform proposal."""

    def step(x, rng):
        y = int(rng.integers(len(weights)))
        return y if np.log(rng.random()) < log_acceptance(x, y) else x

    target = eg.Target({"x": range(len(weights))}, weights)
    return eg.verify(eg.from_sampler(step, target, like=0), **options)


def ratio(*logs):
    return lambda x, y: logs[y] - logs[x]


@pytest.mark.parametrize("log_zero", LOG_ZEROS)
def test_a_leak_below_the_resolution_is_rounding(log_zero):
    report = verify(ratio(0, math.log(2), log_zero), [1, 2, 0])
    assert report.correct is True
    assert {verdict.status for verdict in report.verdicts} == {"approximate"}


@pytest.mark.parametrize("log_zero", LOG_ZEROS)
def test_the_bias_is_that_of_the_leak_on_the_grid(log_zero):
    # The chain enters the forbidden state with probability 2^-53/3, and leaves it with 2/3.
    report = verify(ratio(0, 0, log_zero), [1, 1, 0], tolerance="1e-18")
    assert (report.correct, report.bias) == (False, sp.Rational(1, 2**54 + 1))


def test_the_way_back_may_lead_through_other_forbidden_states():
    logs = [0, math.log(2), -50.0, -50.0, -50.0]

    def step(x, rng):
        y = x + 2 * int(rng.integers(2)) - 1
        return y if 0 <= y < 5 and rng.random() < math.exp(logs[y] - logs[x]) else x

    target = eg.Target({"x": range(5)}, [1, 2, 0, 0, 0])
    assert eg.verify(eg.from_sampler(step, target, like=0)).correct is True


@pytest.mark.parametrize("log_zero", [-10.0, -30.0])
def test_a_leak_that_a_generator_resolves_is_refuted(log_zero):
    report = verify(ratio(0, math.log(2), log_zero), [1, 2, 0])
    assert report.invariance.status == report.ergodicity.status == "refuted"


def test_so_is_a_likely_leak_from_an_unlikely_state():
    report = verify(ratio(0, -60.0, -61.0), [1, sp.exp(-60), 0])
    assert report.invariance.status == report.ergodicity.status == "refuted"


@pytest.mark.parametrize("log_zero", [-50.0, -100.0])
@pytest.mark.parametrize("log_exit", [-10.0, -45.0, -math.inf])
def test_a_leak_into_a_state_that_is_slow_to_leave_is_refuted(log_zero, log_exit):
    right = ratio(0, math.log(2), log_zero)
    report = verify(lambda x, y: log_exit if x == 2 else right(x, y), [1, 2, 0])
    assert (report.invariance.status, report.correct) == ("refuted", False)


@pytest.mark.parametrize("log_zero", LOG_ZEROS)
def test_a_leak_hides_no_error_of_one_in_a_million(log_zero):
    report = verify(ratio(0, math.log(2) + 1e-6, log_zero), [1, 2, 0])
    assert (report.invariance.status, report.correct) == ("refuted", False)


@pytest.mark.parametrize("log_zero", [-100.0, -700.0])
def test_a_leak_hides_no_factor_of_two_in_a_tiny_probability(log_zero):
    weights = [1, sp.exp(-40), 0]
    assert verify(ratio(0, -40.0, log_zero), weights).correct is True
    report = verify(ratio(0, math.log(2) - 40, log_zero), weights)
    assert (report.invariance.status, report.correct) == ("refuted", False)


def test_an_exact_leak_is_no_rounding():
    def step(x, rng):
        return 2 if rng.random() < Fraction(1, 10**22) else int(rng.integers(2))

    kernel = eg.from_sampler(step, eg.Target({"x": range(3)}, [1, 1, 0]), like=0)
    assert eg.verify(kernel).invariance.status == "refuted"

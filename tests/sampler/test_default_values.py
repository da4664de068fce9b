"""A verdict for all values of a parameter must hold for the real step at ordinary float values."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import sympy as sp

import exact_gibbs as eg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BOLTZMANN = eg.Target({"x": range(3)}, "exp(-beta*x)", assume="beta >= 0")
GEOMETRIC = eg.Target({"x": range(3)}, "lam**x", assume="lam >= 1")


def report_on(step, target=BOLTZMANN, like=0):
    return eg.verify(eg.from_sampler(step, target, like=like, parameters=target.domain.symbols))


def ratio_of_weights(x, rng, beta=2.0):
    y = rng.integers(3)
    ratio = np.exp(-beta * (400 + y)) / np.exp(-beta * (400 + x))
    return y if rng.random() < min(1, ratio) else x


def heat_bath(x, rng, beta):
    weights = np.exp(-beta * (1000 + np.arange(3)))
    return rng.choice(3, p=weights / weights.sum())


def power(s, rng, lam=2):
    y = rng.integers(3)
    if rng.random() < lam ** (y - s[0]):
        s[0] = y


def metropolis(x, rng, beta):
    y = rng.integers(3)
    return y if y <= x or rng.random() < np.exp(-beta * (y - x)) else x


def with_tie(x, rng, beta):
    """For y = x the change is 0, but in floats it may be just above, and a uniform is drawn."""
    y = rng.integers(3)
    change = (beta * y + beta + beta + beta) - beta * (x + 3)
    return y if change <= 0 or rng.random() < np.exp(-change) else x


def large_energies(x, rng, beta):
    y = rng.integers(3)
    return y if np.log(rng.random()) < beta * (10**9 + x) - beta * (10**9 + y) else x


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "value", "cause"),
    [
        (ratio_of_weights, "beta=2.0", "with probability 0.3333333 instead of"),
        (partial(ratio_of_weights, beta=3), "beta=3,", "with probability 0.3333333 instead of"),
        (heat_bath, "beta=1.0", "raised ValueError"),
    ],
)
def test_underflow_is_undecided(step, value, cause):
    invariance = report_on(step).invariance
    assert invariance.status == "undecided"
    assert value in invariance.reason
    assert cause in invariance.reason


@pytest.mark.parametrize("lam", [2, np.int64(3), 1])
def test_integer_default_stays_an_integer(lam):
    invariance = report_on(partial(power, lam=lam), GEOMETRIC, np.array([0])).invariance
    assert invariance.status == "undecided"
    assert f"lam={lam!r}," in invariance.reason
    assert "negative integer powers" in invariance.reason


def test_the_same_steps_are_proved_with_harmless_defaults():
    assert report_on(partial(power, lam=2.0), GEOMETRIC, np.array([0])).correct
    warm = eg.Target({"x": range(3)}, "exp(-beta*x)", assume="0 < beta < 1")
    assert report_on(partial(ratio_of_weights, beta=0.25), warm).correct


@pytest.mark.slow
@pytest.mark.parametrize(
    "beta",
    [0, 0.0, -1.0, 2, 40.0, 1e4, 1e-20, 0.4406867935097715, np.float32(0.3), np.inf, None],
)
def test_right_step_is_proved_whatever_its_default(beta):
    assert report_on(partial(metropolis, beta=beta)).invariance.status == "proved"


@pytest.mark.slow
@pytest.mark.parametrize("beta", [0.1, 0.3, 0.7])
@pytest.mark.parametrize("step", [with_tie, large_energies])
def test_rounding_at_the_default_is_no_alarm(step, beta):
    assert report_on(partial(step, beta=beta)).invariance.status == "proved"


@pytest.mark.slow
def test_default_beside_a_parameter_without_one():
    def lazy(x, rng, p, beta=2.0):
        return ratio_of_weights(x, rng, beta) if rng.random() < p else x

    kernel = eg.from_sampler(lazy, BOLTZMANN, like=0, parameters=["p", "beta"], assume="0 < p < 1")
    assert "p=0.5, beta=2.0" in eg.verify(kernel).invariance.reason
    assert eg.verify(kernel.subs(beta=Fraction(1, 4))).correct


def test_wrong_step_is_still_refuted():
    def too_cold(x, rng, beta=0.3):
        return metropolis(x, rng, 2 * beta)

    assert report_on(too_cold).invariance.status == "refuted"


def at_temperature(x, rng, T=1.0, offset=300):
    y = rng.integers(3)
    return y if rng.random() < min(1, np.exp(-(offset + y) / T) / np.exp(-(offset + x) / T)) else x


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "weight", "assume", "value"),
    [
        (at_temperature, "exp(-x/T)", "T > 0", "T=0.1,"),
        (at_temperature, "exp(-x/T)", "0.2 <= T <= 5", "T=0.2,"),
        (partial(ratio_of_weights, beta=0.25), "exp(-beta*x)", "beta > 0", "beta=10.0,"),
        (partial(ratio_of_weights, beta=0.25), "exp(-beta*x)", "0 < beta < 2", "beta=1.998,"),
        (partial(heat_bath, beta=-0.1), "exp(-beta*x)", "beta < 0", "beta=-10.0,"),
    ],
)
def test_underflow_at_an_end_of_the_range_is_undecided(step, weight, assume, value):
    invariance = report_on(step, eg.Target({"x": range(3)}, weight, assume=assume)).invariance
    assert invariance.status == "undecided"
    assert value in invariance.reason


@pytest.mark.parametrize(
    ("offset", "assume", "values"),
    [(50, "T > 0", "T=1.0; T=0.1; T=10.0"), (300, "T > 1/2", "T=1.0; T=0.5005; T=10.5")],
)
def test_a_proof_names_the_values_at_which_floats_were_tried(offset, assume, values):
    target = eg.Target({"x": range(3)}, "exp(-x/T)", assume=assume)
    report = report_on(partial(at_temperature, offset=offset), target)
    assert report.invariance.status == "proved"
    assert f"Floats were tried at {values}." in str(report)


def cold(x, rng, T=1.0, J=1.0):
    y = rng.integers(3)
    return y if rng.random() < min(1, math.exp(J * (x - y) / T)) else x


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weight", "assume", "value"),
    [
        ("exp(-x/T)", "0.001 <= T <= 5", "T=0.001,"),
        ("exp(-x/T)", "T > 0.002", "T=0.002002,"),
        ("exp(-J*x/T)", ["0 < J <= 40", "T >= 0.1"], "J=40.0, T=0.1,"),
    ],
)
def test_the_stated_ends_and_their_corners_are_really_tried(weight, assume, value):
    invariance = report_on(cold, eg.Target({"x": range(3)}, weight, assume=assume)).invariance
    assert invariance.status == "undecided"
    assert value in invariance.reason
    assert "OverflowError" in invariance.reason


def test_a_range_within_which_nothing_overflows_is_proved():
    target = eg.Target({"x": range(3)}, "exp(-J*x/T)", assume=["0 < J <= 30", "T >= 0.1"])
    assert report_on(cold, target).invariance.status == "proved"


def test_an_int_is_tried_unless_the_default_is_a_float():
    def step(x, rng, lam):
        p = np.array([1, lam, lam * lam])
        p /= p.sum()
        return rng.choice(3, p=p)

    assert "Called with lam=2," in report_on(step, GEOMETRIC).invariance.reason
    assert report_on(partial(step, lam=2.0), GEOMETRIC).correct


@pytest.mark.parametrize(
    ("dtype", "assume", "status"),
    [(np.int8, "J > 0", "undecided"), (np.int8, "0 < J < 60", "proved"), (int, "J > 0", "proved")],
)
def test_an_integer_parameter_may_wrap_around_in_an_int8(dtype, assume, status):
    def step(s, rng, J):
        if rng.random() < math.exp(-(2 * J * s[0]) / 50):
            s[0] *= -1

    x, J = sp.Symbol("x"), sp.Symbol("J", integer=True)
    target = eg.Target({"x": [1, -1]}, sp.exp(J * x / 50), assume=assume)
    assert report_on(step, target, like=np.ones(1, dtype)).invariance.status == status


def test_the_one_state_that_overflows_is_found_among_many():
    energies = [-80 if x == 37 else x % 3 for x in range(100)]

    def step(x, rng, beta):
        y = (x + 2 * int(rng.integers(2)) - 1) % 100
        weight, proposed = (math.exp(-beta * energies[each]) for each in (x, y))
        return y if rng.random() < proposed / (weight + proposed) else x

    target = eg.Target({"x": range(100)}, [f"exp({-e}*beta)" for e in energies], assume="beta > 0")
    reason = report_on(step, target).invariance.reason
    assert "beta=10.0," in reason
    assert "OverflowError" in reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "offset", "status"),
    [(np.float16, 0, "undecided"), (np.float32, 10**5, "undecided"), (np.float32, 0, "proved")],
)
@pytest.mark.parametrize("assume", ["beta > 0", "0 < beta < 1"])
def test_a_narrow_cast_must_keep_the_probabilities(dtype, offset, status, assume):
    def step(x, rng, beta):
        energies, y = (beta * (offset + np.arange(3))).astype(dtype), rng.integers(3)
        return y if rng.random() < np.exp(energies[x] - energies[y]) else x

    target = eg.Target({"x": range(3)}, "exp(-beta*x)", assume=assume)
    assert report_on(step, target).invariance.status == status


@pytest.mark.parametrize(("errors", "status"), [("raise", "undecided"), ("ignore", "proved")])
def test_a_float32_uniform_that_is_zero_is_tried_with_parameters_too(errors, status):
    def step(x, rng, beta):
        y = rng.integers(3)
        with np.errstate(divide=errors):
            return y if np.log(rng.random(dtype=np.float32)) < beta * (x - y) else x

    assert report_on(step).invariance.status == status

"""Steps that fail only at one value of a parameter, or are singular but for rounding.

Each is undecided there, and correct once that case is excluded.
"""

import numpy as np
import pytest
from continuous_models import verified
from scipy import stats

import exact_gibbs as eg

QUARTIC_AND_NORMAL = eg.Density({"x": "real", "y": "real"}, "-x**4 - y**2/2")
FLAT = eg.Density({"x": "unit"}, "0*x")
CLOSED_AND_OPEN = pytest.mark.parametrize(
    ("assume", "correct"), [("h >= 0", None), ("h > 0", True)]
)


def walk_with(step_size):
    def step(s, rng, h=1.0):
        x, y = s[0], rng.normal()
        new = x + step_size(y, h) * rng.normal()
        return [new if np.log(rng.random()) < x**4 - new**4 else x, y]

    return step


def with_h(step, target, assume, like=(1.0, 1.0)):
    like = list(like) if len(like) > 1 else like[0]
    return verified(step, target, like=like, parameters=["h"], assume=assume)


@pytest.mark.parametrize(
    ("step_size", "assume", "correct"),
    [
        (lambda y, h: h + h * h * y * y, "h >= 0", None),
        (lambda y, h: h + (1 - h) * h * y * y, "0 < h < 1", True),
        (lambda y, h: h + y * y, "h >= 0", True),
        (lambda y, h: np.exp(h * y * y) - 1, "h >= 0", None),
        (lambda y, h: np.exp(h * y * y) + 1, "h >= 0", True),
        (lambda y, h: np.sqrt(np.exp(2 * y) + h) - np.exp(y), "h >= 0", None),
        (lambda y, h: stats.norm.cdf(y) + stats.norm.cdf(-y) - 1, "h >= 0", None),
        (lambda y, h: stats.norm.cdf(y) + stats.norm.cdf(-y) - 1 + h, "h >= 0", None),
        (lambda y, h: h * np.exp(y / 2) ** 2 - np.sqrt(np.exp(2 * y)), "h >= 0", None),
    ],
)
def test_a_step_size_must_not_vanish_at_every_state(step_size, assume, correct):
    assert with_h(walk_with(step_size), QUARTIC_AND_NORMAL, assume).correct is correct


@pytest.mark.parametrize(("assume", "correct"), [("a >= 0", None), ("a > 0", True)])
def test_a_step_size_of_two_parameters(assume, correct):
    def step(s, rng, a=1.0, b=1.0):
        return walk_with(lambda y, _: a + b * y * y)(s, rng)

    options = {"like": [1.0, 1.0], "parameters": ["a", "b"], "assume": [assume, "b >= 0"]}
    assert verified(step, QUARTIC_AND_NORMAL, **options).correct is correct


def test_a_density_must_not_vanish_at_one_value_of_a_parameter():
    variables = {"y": [0, 1], "z": [0, 1], "x": "real"}
    target = eg.Density(variables, "log(1 - (y - z)**2*exp(-a*x**2)) - x**2", assume="a >= 0")
    assert eg.verify(eg.systematic_scan(target)).correct is None


@CLOSED_AND_OPEN
def test_a_guard_that_fails_at_a_parameter_of_zero(assume, correct):
    def step(s, rng, h=1.0):
        x, y = s[0], rng.normal()
        if h * np.exp(y) > 0:
            new = x + rng.normal()
            x = new if np.log(rng.random()) < x**4 - new**4 else x
        return [x, y]

    assert with_h(step, QUARTIC_AND_NORMAL, assume).correct is correct


@CLOSED_AND_OPEN
def test_a_divisor_that_cancels_must_not_vanish(assume, correct):
    def step(x, rng, h=1.0):
        new = rng.random()
        return new if rng.random() < (h * np.exp(-new)) / (h * np.exp(-x)) else x

    assert with_h(step, eg.Density({"x": "unit"}, "-x"), assume, like=[0.5]).correct is correct


@pytest.mark.parametrize(("assume", "correct"), [("0 <= h <= 1", None), ("0 <= h < 1", True)])
def test_a_matrix_that_is_solved_must_not_be_singular(assume, correct):
    def step_size(y, h):
        matrix = np.array([[1, h], [h, 1]]) * np.exp(y)
        return np.linalg.solve(matrix, matrix @ np.ones(2))[0]

    def step(s, rng, h=0.5):
        return walk_with(step_size)(s, rng, h)

    assert with_h(step, QUARTIC_AND_NORMAL, assume).correct is correct


@CLOSED_AND_OPEN
def test_a_step_that_stays_put_on_a_tie(assume, correct):
    def step(x, rng, h=1.0):
        new = rng.random()
        change = h * (x - new)
        return new if change > 0 or (change < 0 and rng.random() < np.exp(change)) else x

    target = eg.Density({"x": "unit"}, "-h*x", assume=assume)
    assert with_h(step, target, assume, like=[0.5]).correct is correct


@CLOSED_AND_OPEN
def test_a_tie_that_takes_one_branch_both_ways(assume, correct):
    def step(x, rng, h=1.0):
        new = rng.random()
        return new if rng.random() < (x if h * x > h * new else new) else x

    kernel = eg.from_sampler(step, FLAT, like=0.5, parameters=["h"], assume=assume)
    assert eg.verify(kernel).invariance.status == ("proved" if correct else "undecided")


@pytest.mark.parametrize(
    "accepts",
    [
        lambda change, u: change >= 0 or u < np.exp(change),
        lambda change, u: change > 0 or u < np.exp(change),
        lambda change, u: u < min(1, np.exp(change)),
    ],
)
def test_metropolis_is_right_on_a_tie(accepts):
    def step(x, rng, h=1.0):
        new = rng.random()
        return new if accepts(h * (x - new), rng.random()) else x

    target = eg.Density({"x": "unit"}, "-h*x", assume="h >= 0")
    assert with_h(step, target, "h >= 0", like=[0.5]).correct is True


@pytest.mark.parametrize(("shrinkage", "correct"), [(1, None), (0.999, True)])
def test_a_projection_in_floats_is_singular(shrinkage, correct):
    direction = np.ones(2) / np.sqrt(2)
    projection = np.eye(2) - shrinkage * np.outer(direction, direction)

    def step(s, rng):
        new = s + projection @ rng.normal(size=2)
        return new if np.log(rng.random()) < (s**4).sum() - (new**4).sum() else s

    target = eg.Density({"x": "real", "y": "real"}, "-x**4 - y**4")
    assert verified(step, target, like=np.array([0.3, 0.4])).correct is correct


@pytest.mark.parametrize(("size", "correct"), [(np.sqrt(2), None), (np.sqrt(0.5), True)])
def test_leapfrog_at_resonance_only_reflects(size, correct):
    def step(x, rng):
        new, momentum = x, (start := rng.normal())
        for _ in range(2):
            momentum = momentum - size / 2 * new
            new = new + size * momentum
            momentum = momentum - size / 2 * new
        gain = (x * x - new * new + start * start - momentum * momentum) / 2
        return new if np.log(rng.random()) < gain else x

    assert verified(step, eg.Gaussian([[1]]), like=0.5).correct is correct

"""Symbolic arithmetic counts towards the budget."""

from functools import reduce
from operator import mul

import pytest
import sympy as sp

import exact_gibbs as eg
from exact_gibbs.algebra.linalg.charpoly import characteristic
from exact_gibbs.algebra.roots.crossings import resultant
from exact_gibbs.algebra.scalars.conversion import exact, substitute
from exact_gibbs.algebra.scalars.polynomials import factorise, polynomial
from exact_gibbs.algebra.scalars.rational_functions import factors
from exact_gibbs.budget import Budget, Meter
from exact_gibbs.errors import TooLargeError

A, B = exact("a"), exact("b")
LONG, OTHER = (1 + A + B) ** 30, (2 + A - B) ** 30
FRACTION, OTHER_FRACTION = LONG / OTHER, OTHER / (LONG + 1)
QUADRATIC = polynomial([(1 + A) ** 40, (2 + A) ** 40, 1])


@pytest.mark.parametrize(
    "compute",
    [
        lambda: LONG * OTHER,
        lambda: FRACTION * OTHER_FRACTION,
        lambda: FRACTION + OTHER_FRACTION,
        lambda: FRACTION + FRACTION,
        lambda: factors(LONG + OTHER),
        lambda: factorise(polynomial([LONG, OTHER, 1])),
        lambda: resultant(QUADRATIC, QUADRATIC.derivative()),
    ],
)
def test_long_formulas_are_counted(compute):
    assert compute()
    with Budget(1e5), pytest.raises(TooLargeError, match=r"limit on work; (give|compare at)"):
        compute()


@pytest.mark.parametrize(
    "compute",
    [
        lambda long: long * long,
        lambda long: 1 / long + 1 / (long + 1),
        lambda long: factors(long + 1),
        lambda long: factorise(polynomial([long, long + 1, 1])),
        lambda long: long**100_000,
    ],
)
def test_the_advice_mentions_parameters_only_if_there_are_some(compute):
    with_parameter = (exact("exp(1/3)") + A) ** 200
    without = substitute(with_parameter, {"a": sp.Integer(2)})  # its field still lists a
    for long, advice in ((with_parameter, "give the parameters"), (without, "use rational")):
        with Budget(1e4), pytest.raises(TooLargeError, match=advice):
            compute(long)


def test_short_formulas_are_free():
    with Meter(1):
        assert (1 + A) / (1 - B) * (1 - B) + A / (1 + B) - A / (1 + B) == 1 + A


def test_a_meter_stops_a_loop():
    with Meter(1e7), pytest.raises(TooLargeError):
        for _ in range(100):
            LONG * OTHER


def test_a_high_power_of_one_generator_is_cheap_to_factor():
    assert factors(A**19_000 * (1 + A)) in (
        (1, [(A, 19_000), (1 + A, 1)]),
        (1, [(1 + A, 1), (A, 19_000)]),
    )


def test_a_polynomial_of_high_degree_in_a_generator_is_factored():
    """FLINT's own `factor` takes minutes on it."""
    ring = eg.models.ising(eg.models.ring(3), beta=1, coupling=[0.13, -0.13, 0.64])
    poly = characteristic(eg.random_scan(ring).chain.operator)
    parts = factorise(poly)
    assert len(parts) > 2 and reduce(mul, (part**power for part, power in parts)) == poly


def test_a_power_with_a_long_exponent_is_not_factored():
    """FLINT would take all the memory for x^12345678901 − 1, and end the process."""
    for cofactor in ("1", "g + 1", "g*h**1.2345678901 + 2"):
        with pytest.raises(eg.UndecidedError, match="fewer digits"):
            factors(exact(f"(h**1.2345678901 - 1)*({cofactor})"))
    with pytest.raises(eg.UndecidedError, match="fewer digits"):
        factors(exact("g**2*h**1.2345678901 + g + 1"))
    value = exact("-3*g**3*(g*h**1.2345678901 - 1)*(g + 1)**2")
    constant, parts = factors(value)
    assert sorted(power for _, power in parts) == [1, 2, 3]
    assert reduce(mul, (part**power for part, power in parts)) * constant == value
    target = eg.Target({"x": [0, 1]}, "h**(1.2345678901*x)", assume="0 < h < 1")
    with pytest.raises(eg.AssumptionError, match="not settled by the assumptions"):
        eg.verify(eg.metropolis(target, "x"))

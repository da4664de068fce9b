import numpy as np
import oracle
import pytest
import sympy as sp
from hypothesis import assume, given
from sympy import Rational as Q

import exact_gibbs as eg
from exact_gibbs import models
from exact_gibbs.comparison import efficiency_order, peskun_order

LADDER = eg.Target({"i": [1, 2, 3, 4]}, "i")


def check_witness(found, first, second):
    assert found.status == "refuted" and not found
    kernels = [kernel.subs(found.values) for kernel in (first, second)]
    variances = [eg.asymptotic_variance(kernel, found.observable) for kernel in kernels]
    assert variances == [found.left, found.right] and found.left > found.right


def test_metropolised_gibbs_beats_gibbs():
    better, plain = eg.metropolis(LADDER, "i", proposal="gibbs"), eg.gibbs(LADDER, "i")
    assert peskun_order(better, plain) and efficiency_order(better, plain)
    found = peskun_order(plain, better)
    assert found.left == plain.probability(*found.states) < better.probability(*found.states)
    check_witness(efficiency_order(plain, better), plain, better)


def test_efficiency_without_peskun():
    rows = sp.Matrix([[0, 0, 3, 4], [0, 0, 3, 4], [1, 2, 0, 4], [1, 2, 3, 1]]) / 7
    kernel, independent = eg.from_matrix(rows, LADDER), eg.gibbs(LADDER, "i")
    assert efficiency_order(kernel, independent)
    assert peskun_order(kernel, independent).states == ((1,), (2,))
    assert (independent.matrix - kernel.matrix).eigenvals() == {0: 2, Q(3, 7): 2}


def test_for_every_value_of_a_parameter():
    target = models.two_spins()
    sweep, scan = eg.systematic_scan(target), eg.random_scan(target)
    lazy = eg.mixture([scan, scan**0])
    assert peskun_order(scan, lazy) and efficiency_order(scan, lazy)
    assert efficiency_order(sweep, scan) and efficiency_order(sweep, sweep)
    check_witness(efficiency_order(scan, sweep), scan, sweep)
    found = efficiency_order(sweep, scan, equal_cost=True)
    assert found.left == 2 * eg.asymptotic_variance(sweep.subs(found.values), found.observable)
    assert found.left > found.right


def test_a_narrow_failure_is_found():
    def flip(chance):
        return eg.from_matrix(
            [[f"1 - ({chance})", chance], [chance, f"1 - ({chance})"]], assume="0 < t < 1"
        )

    dipping = flip("1/4 + (t - 1/3)**2 - 1e-40")
    for order in (peskun_order, efficiency_order):
        assert abs(order(dipping, flip("1/4")).values["t"] - Q(1, 3)) < Q(1, 10**20)
        assert order(flip("1/4 + (t - 1/3)**2"), flip("1/4"))


def test_a_reducible_edge_is_not_proved():
    target = models.two_spins(assume="-1 <= r <= 1")
    found = efficiency_order(eg.systematic_scan(target), eg.random_scan(target))
    assert found.status == "undecided" and "reducible" in found.reason


@given(oracle.tables(most=2))
def test_against_floats(table):
    target = eg.Target(*table)
    kernels = eg.systematic_scan(target), eg.random_scan(target) ** 2
    assume(len(eg.classes(kernels[0])) == 1)
    pi, forms = np.array(target.pi, dtype=float), []
    for kernel in kernels:
        half = pi.T * np.linalg.inv(np.eye(pi.size) - eg.to_numpy(kernel) + pi)
        forms.append(half + half.T)
    for side, pair in ((1, kernels), (-1, kernels[::-1])):
        found = efficiency_order(*pair)
        assert bool(found) == (np.linalg.eigvalsh(side * (forms[1] - forms[0]))[0] > -1e-10)
        if not found:
            check_witness(found, *pair)


def test_refusals():
    target = eg.Target({"x": [0, 1], "y": [0, 1]}, [1, 2, 3, 4])
    scan = eg.random_scan(target)
    for other, message in [
        (eg.synchronous_scan(target), "does not keep"),
        (eg.random_scan(eg.Target(target.variables)), "different targets"),
        (eg.gibbs(LADDER, "i"), "different spaces"),
        (eg.gibbs(target, "x"), "reducible"),
    ]:
        with pytest.raises(eg.KernelError, match=message):
            efficiency_order(scan, other)

"""Results from the literature on small chains and scans, through the public names alone."""

from math import comb

import pytest
import sympy as sp
from sympy import Rational as R

import exact_gibbs as eg
from exact_gibbs import comparison, prover

colourings, complete = eg.models.colourings, eg.models.complete
ising, ring = eg.models.ising, eg.models.ring


def matrix(text):
    return sp.Matrix([list(map(R, row.split())) for row in text.split(";")])


def one_variable(weights):
    return eg.Target({"i": range(len(weights))}, weights)


def bits(names, weights=None):
    return eg.Target(dict.fromkeys(names, (0, 1)), weights)


def rate(kernel):
    return 1 - eg.spectral_gap(kernel)


def equal(left, right):
    return sp.cancel(sp.expand(left - right)) == 0


def test_land_of_oz():
    oz = eg.from_matrix(matrix("1/2 1/4 1/4; 1/2 0 1/2; 1/4 1/4 1/2"))
    assert eg.stationary_laws(oz) == [{0: R(2, 5), 1: R(1, 5), 2: R(2, 5)}]
    assert eg.passage_times(oz) == matrix("5/2 4 10/3; 8/3 5 8/3; 10/3 4 5/2")
    assert eg.spectrum(oz) == {1: 1, R(1, 4): 1, R(-1, 4): 1}
    assert eg.kemeny_constant(oz) == R(32, 15)
    assert eg.asymptotic_variance(oz, "state == 0") == R(134, 375)


def test_metropolised_gibbs():
    target = one_variable([1, 2, 3, 4])
    (pi,) = target.pi.tolist()
    proposal = [[int(i != j) * pi[j] / (1 - pi[i]) for j in range(4)] for i in range(4)]
    liu, gibbs = eg.metropolis(target, "i", proposal=proposal), eg.gibbs(target, "i")
    rows = "0 2/9 1/3 4/9; 1/9 1/72 3/8 1/2; 1/9 1/4 17/252 4/7; 1/9 1/4 3/7 53/252"
    assert liu.matrix == matrix(rows)
    assert eg.spectrum(liu) == dict.fromkeys([1, R(-1, 9), R(-17, 72), R(-13, 36)], 1)
    assert comparison.peskun_order(liu, gibbs) and not comparison.peskun_order(gibbs, liu)
    assert [eg.asymptotic_variance(k, "i") for k in (liu, gibbs)] == [R(20557, 30527), 1]


def test_efficiency_without_peskun():
    target = one_variable([1, 2, 3, 4])
    neal = eg.from_matrix(matrix("0 0 3 4; 0 0 3 4; 1 2 0 4; 1 2 3 1") / 7, target)
    independent = eg.gibbs(target, "i")
    assert comparison.efficiency_order(neal, independent).status == "proved"
    assert comparison.peskun_order(neal, independent).status == "refuted"
    assert comparison.peskun_order(independent, neal).status == "refuted"
    assert (independent.matrix - neal.matrix).eigenvals() == {0: 2, R(3, 7): 2}


def test_rotation():
    rows = matrix("0 3/4 1/4 0; 1/3 0 0 2/3; 1 0 0 0; 1 0 0 0")
    rotation = eg.from_matrix(rows, one_variable([4, 3, 1, 2]))
    assert prover.invariance(rotation).status == "proved"
    assert prover.detailed_balance(rotation).status == "refuted"
    assert eg.spectrum(rotation) == dict.fromkeys([1, 0, (-1 + sp.I) / 2, (-1 - sp.I) / 2], 1)
    assert eg.time_reversal(rotation).matrix == matrix("0 1/4 1/4 1/2; 1 0 0 0; 1 0 0 0; 0 1 0 0")


@pytest.mark.parametrize("d", [3, 4])
def test_ising_cycle(d):
    x = sp.Symbol("x")
    g, scan = (x**2 - 1) / (x**2 + 1), eg.random_scan(ising(ring(d), x, assume="x >= 1"))
    assert equal(eg.spectral_gap(scan), (1 - g) / d)
    form = comparison.closed_form(scan, "s0", (1,) * d)
    assert form.order == 1 and form(0) == 1 and equal(form(1), 1 - (1 - g) / d)
    if d == 3:
        wanted = {1: 1, (2 + g) / 3: 1, (4 - g) / 6: 2, (1 + g) / 3: 1, (2 - g) / 6: 2, 0: 1}
        found = {sp.cancel(root): k for root, k in eg.spectrum(scan).items()}
        assert found == {sp.cancel(root): k for root, k in wanted.items()}
    else:
        assert eg.mixing_time(scan.subs(x=2)) == 9


def test_dobrushin_bound():
    scan = eg.random_scan(ising(complete(4), "3/2"))
    bound = eg.dobrushin(scan)
    assert bound.influence == (sp.ones(4) - sp.eye(4)) / 5
    assert (bound.coefficient, bound.mixing_time, eg.mixing_time(scan)) == (R(3, 5), 28, 8)
    assert equal(rate(scan), (179 + 5 * sp.sqrt(193)) / 280)


def test_hypercube():
    cube = bits("abcd")
    scan = eg.random_scan(cube)
    assert eg.spectrum(scan) == {1 - R(j, 4): comb(4, j) for j in range(5)}
    distances = [eg.distance(scan, t) for t in range(1, 6)]
    assert distances == list(matrix("11/16 1/2 23/64 133/512 97/512"))
    tails = [eg.coupon_collector(scan).tail.subs(eg.n, t) for t in range(8)]
    assert [eg.distance(scan, t, metric="separation") for t in range(8)] == tails
    assert tails[4] == R(29, 32)
    assert eg.asymptotic_variance(scan, "a + b + c + d") == 7
    assert eg.distance(eg.systematic_scan(cube), 1) == 0


def test_beta_binomial():
    m = 4

    def entry(a, b):
        return R((m + 1) * comb(m, a) * comb(m, b), (2 * m + 1) * comb(2 * m, a + b))

    kernel = eg.from_matrix(sp.Matrix(m + 1, m + 1, entry))
    assert eg.stationary_laws(kernel) == [dict.fromkeys(range(m + 1), R(1, m + 1))]
    assert list(eg.spectrum(kernel)) == list(matrix("1 2/3 2/7 1/14 1/126"))


def test_two_components():
    def predicted(w, rho):
        return (1 + sp.sqrt(1 - 4 * w * (1 - w) * (1 - rho))) / 2

    small, w = bits("xy", [3, 1, 1, 3]), R(1, 3)
    assert rate(eg.systematic_scan(small)) == R(1, 4)
    assert eg.operator_norm(eg.systematic_scan(small)) == R(1, 2)
    scan = eg.random_scan(small, weights=[w, 1 - w])
    assert equal(rate(scan), (3 + sp.sqrt(3)) / 6) and equal(rate(scan), predicted(w, R(1, 4)))

    large = eg.Target({"x": range(3), "y": range(3)}, [4, 1, 1, 1, 3, 2, 1, 1, 5])
    rho, z = rate(eg.systematic_scan(large)), sp.Symbol("z")
    assert equal(rho, max(sp.solve(60480 * z**2 - 24708 * z + 2209)))
    found = rate(eg.random_scan(large, weights=[w, 1 - w]))
    assert abs(found.evalf(50) - predicted(w, rho).evalf(50)) < 1e-45


@pytest.mark.parametrize("f, wanted", [("x", "17/12 5/6 5/12"), ("x*y", "87/64 51/64 27/64")])
def test_variance_by_scan(f, wanted):
    target = bits("xy", [3, 1, 1, 3])
    scan, sweep = eg.random_scan(target), eg.systematic_scan(target)
    ways = [(scan, "step"), (sweep, "update"), (sweep, "step")]
    assert [eg.asymptotic_variance(k, f, record) for k, record in ways] == list(matrix(wanted))


def test_blocking_is_not_always_faster():
    target = bits("xyz", [1, 2, 4, 4, 4, 4, 2, 1])
    assert rate(eg.systematic_scan(target)) == R(1, 5)
    assert rate(eg.systematic_scan(target, ["x", ("y", "z")])) == R(37, 165)
    assert rate(eg.systematic_scan(target.marginal("x", "y"))) == R(25, 121)


@pytest.mark.parametrize("d, random", [(4, 20), (8, 78), (16, 300)])
def test_scan_order(d, random):
    names = [f"x{i}" for i in range(d)]
    target = bits(names, {(1,) * k + (0,) * (d - k): 100**k for k in range(d + 1)})
    assert eg.mixing_time(eg.random_scan(target)) == random
    assert eg.mixing_time(eg.systematic_scan(target)) == 1
    assert eg.mixing_time(eg.systematic_scan(target, names[::-1])) == d


def test_an_extra_update_hurts():
    target = colourings([(1, 2), (2, 3), (1, 3)], 4)
    short = eg.systematic_scan(target, [("s2", "s3"), "s1", "s2", ("s1", "s3")])
    long = eg.systematic_scan(target, [("s2", "s3"), "s1", "s3", "s2", ("s1", "s3")])
    assert {eg.distance(short, 1, start) for start in target.states} == {0}
    assert {eg.distance(long, 1, start) for start in target.states} == {R(1, 8)}


@pytest.mark.parametrize("d, sizes", [(3, [1] * 6), (4, [18]), (5, [15, 15]), (6, [1] * 6 + [60])])
def test_frozen_colourings(d, sizes):
    scan = eg.random_scan(colourings(ring(d), 3))
    assert sorted(len(own.states) for own in eg.classes(scan)) == sizes
    assert (eg.mixing_time(scan) == sp.oo) == (len(sizes) > 1)

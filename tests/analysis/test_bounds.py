from fractions import Fraction
from itertools import combinations, product

import convergence_oracle as brute
import numpy as np
import oracle
import pytest
import sympy as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import exact_gibbs as eg

QUICK = settings(max_examples=50, derandomize=True, deadline=None)
SCANS = [eg.random_scan, eg.systematic_scan]


def leaving(kernel, chosen):
    pi, matrix = brute.fractions(kernel.target.pi)[0], brute.fractions(kernel.matrix)
    inside = np.isin(range(len(pi)), chosen)
    return pi[inside].dot(matrix[inside][:, ~inside]).sum() / pi[inside].sum(), pi[inside].sum()


@QUICK
@given(oracle.tables(most=2), st.sampled_from(SCANS))
def test_conductance_is_the_least_over_all_sets(table, scan):
    kernel = scan(eg.Target(*table))
    assume((size := len(kernel.states)) > 1)
    sets = (own for k in range(1, size) for own in combinations(range(size), k))
    pairs = (leaving(kernel, own) for own in sets)
    found = eg.conductance(kernel)
    assert found.value == min(ratio for ratio, mass in pairs if mass <= Fraction(1, 2))
    ratio, mass = leaving(kernel, [kernel.states.index(state) for state in found.bottleneck])
    assert ratio == found.value and mass <= Fraction(1, 2)
    assert found.mixing_time <= eg.mixing_time(kernel)
    if eg.prover.detailed_balance(kernel):
        second = np.sort(np.linalg.eigvals(np.array(kernel.matrix, dtype=float)).real)[-2]
        assert found.cheeger[0] - 1e-9 <= 1 - second <= found.cheeger[1] + 1e-9
    else:
        assert found.cheeger is None and "reversible" in found.reason


@pytest.mark.parametrize("scan", SCANS)
@pytest.mark.parametrize("agreement", [2, 1000, "exp(1/2)"])
def test_bounds_past_the_limit_hold_the_true_conductance(scan, agreement, monkeypatch):
    kernel = scan(eg.models.ising(eg.models.ring(4), agreement, up=[1, 2, 1, "1/3"]))
    truth = eg.conductance(kernel).value
    monkeypatch.setattr("exact_gibbs.analysis.mixing.conductance._ALL_CUTS_IN_FLOATS", 8)
    found = eg.conductance(kernel)
    assert found.value is None and 0 < found.lower <= truth
    assert 1 - 1e-12 < found.upper / truth < 1.1


def test_conductance_with_many_ties_tiny_flows_and_parameters():
    assert eg.conductance(eg.gibbs(eg.Target({"x": range(18)}), "x")).value == sp.S.Half
    tiny = eg.from_matrix(
        [["1 - 1e-400", "1e-400", 0], ["1e-400", "1/2 - 1e-400", "1/2"], [0, "1/2", "1/2"]]
    )
    assert eg.conductance(tiny).value == Fraction(1, 10**400)
    kernel = eg.random_scan(eg.Target({"x": [0, 1], "y": [0, 1]}, [1, "a", 2, 3]))
    formula = eg.conductance(kernel).value
    for a in map(sp.Rational, ["1/10", 1, 4, 50]):
        assert formula.subs("a", a) == eg.conductance(kernel.subs(a=a)).value


def test_conductance_of_a_wrong_kernel_says_so():
    found = eg.conductance(eg.synchronous_scan(eg.Target({"x": [0, 1], "y": [0, 1]}, [1, 2, 3, 4])))
    assert found.mixing_time is None and "does not keep" in found.reason


@QUICK
@given(oracle.tables(zeros=False), st.sampled_from(SCANS))
def test_influences_match_the_definition_and_bound_the_truth(table, scan):
    variables, weights = table
    kernel = scan(eg.Target(variables, weights))
    found = eg.dobrushin(kernel, "1/10")
    for i, j in product(range(len(variables)), repeat=2):
        rows = oracle.gibbs(weights, [i])
        laws = {x: np.array(list(row.values())) for x, row in rows.items()}
        pairs = [(x, y) for x in weights for y in weights if oracle.changed(x, [j], [y[j]]) == y]
        assert found.influence[i, j] == max(brute.tv(laws[x], laws[y]) for x, y in pairs)
    if found.mixing_time is None:
        assert found.coefficient >= 1 and "sum to 1" in found.reason
    else:
        assert eg.mixing_time(kernel, "1/10") <= found.mixing_time


def test_dobrushin_with_zeros_weights_parameters_and_many_variables():
    hard = eg.random_scan(eg.models.hard_core(eg.models.ring(4), "1/3"), weights=["1/8", "3/8"] * 2)
    found = eg.dobrushin(hard)
    assert found.coefficient == sp.S.Half
    assert eg.mixing_time(hard) <= found.mixing_time == sp.ceiling(16 * sp.log(16))
    large = eg.dobrushin(eg.models.ising(eg.models.ring(500), 2))
    assert large.mixing_time == sp.ceiling(500 * sp.log(2000) / sp.Rational(2, 5))
    bound = eg.dobrushin(eg.models.ising(eg.models.complete(4), "x")).mixing_time
    assert [bound.subs("x", sp.Rational(x)) for x in ("3/2", "2/3", 3)] == [28, 28, sp.oo]


def test_dobrushin_says_when_its_hypothesis_fails():
    target = eg.models.ising(eg.models.ring(3), "11/10")
    for kernel, reason in [
        (eg.random_scan(target, ["s0", "s1"]), "s2 is never updated"),
        (eg.random_scan(target, ["s0", ("s1", "s2")]), "one variable"),
        (eg.synchronous_scan(target), "not the Gibbs update"),
        (eg.models.colourings(eg.models.path(3), 2), "no possible value"),
        (eg.models.ising(eg.models.complete(4), 3), "sum to 1 or more"),
    ]:
        found = eg.dobrushin(kernel)
        assert found.mixing_time is None and reason in found.reason
    with pytest.raises(eg.KernelError, match="give a target"):
        eg.dobrushin(eg.from_matrix([[0, 1], [1, 0]]))


def test_coupon_collecting_is_the_separation_of_independent_variables():
    target = eg.Target({"x": [0, 1], "y": [0, 1, 2], "z": [0, 1]}, "(1 + x)*(2 + y)")
    kernel = eg.random_scan(target, weights=["1/2", "1/3", "1/6"])
    found = eg.coupon_collector(kernel)
    tails = [eg.distance(kernel, t, metric="separation") for t in range(14)]
    assert [found.tail.subs(eg.n, t) for t in range(14)] == tails
    assert found.mixing_time == next(t for t, tail in enumerate(tails) if tail <= 0.25)
    assert eg.coupon_collector(kernel, tails[5]).mixing_time == 5
    many = eg.coupon_collector(eg.Target({f"x{i}": [0, 1] for i in range(200)}))
    assert many.mean == 200 * sp.harmonic(200)


def test_coupon_collecting_says_when_its_hypothesis_fails():
    target = eg.models.two_spins("1/2")
    dependent = eg.coupon_collector(target)
    assert (dependent.mixing_time, dependent.mean) == (None, 3) and "depends" in dependent.reason
    assert "random scan" in eg.coupon_collector(eg.systematic_scan(target)).reason
    assert "never" in eg.coupon_collector(eg.random_scan(target, ["x"])).reason


def test_a_path_coupling_bound_of_two_hundred_digits():
    found = eg.dobrushin(eg.Target({"x": [0, 1], "y": [0, 1]}, [10**200, 1, 1, 10**200]))
    assert found.mixing_time == int(sp.N(sp.log(8) * (10**200 + 1), 250)) + 1

"""Unusual but legitimate input, each with the value that is right for it."""

import numpy as np
import pytest
import sympy as sp

import exact_gibbs as eg
from exact_gibbs import prover
from exact_gibbs.comparison import closed_form, sweep_vs_average
from exact_gibbs.errors import AssumptionError, UndecidedError

BITS = {"x": [0, 1], "y": [0, 1]}
SPINS = {"x": [1, -1], "y": [1, -1]}
MANY = {f"z{i}": [0, 1] for i in range(30)}
HALF = sp.Rational(1, 2)


def metropolis_scan(target):
    return eg.random_scan(target, [eg.metropolis(target, name) for name in target.variables])


def test_errors_that_cancel_inside_a_sweep_of_one_mixture_do_not_refute():
    target = eg.Target(MANY)
    low, high = (eg.update(target, "z0", law={0: p, 1: 1 - p}) for p in (0.25, 0.75))
    assert prover.invariance(eg.mixture([low, high]) ** 1).status != "refuted"
    assert prover.invariance(eg.mixture([low, high], [0.4, 0.6]) ** 1).status == "refuted"


def test_an_integer_parameter_has_integer_edges_and_witnesses():
    k = sp.Symbol("k", integer=True, positive=True)

    def ergodicity(weight):
        return prover.ergodicity(eg.random_scan(eg.Target(BITS, [1, weight, weight, 1])))

    assert ergodicity((2 * k - 1) ** 2).status == "proved"
    assert ergodicity((k - 3) ** 2).witness.values == {"k": 3}
    target = eg.Target(BITS, [k, 1, 1, k], assume=k > 100)
    assert prover.detailed_balance(eg.systematic_scan(target)).witness.values == {"k": 101}


def test_a_witness_on_an_edge_between_own_symbols_is_numeric():
    a, b = sp.symbols("a b", positive=True)
    result = eg.verify(eg.random_scan(eg.Target(BITS, [1, (a - b) ** 2, (a - b) ** 2, 1])))
    assert result.ergodicity.witness.values == {"a": HALF, "b": HALF}
    assert result.bias == HALF


def test_a_witness_avoids_poles_and_zeros_of_the_weights():
    pole = eg.Target({"x": [0, 1]}, [1, "1/(2*r - 1)**2"], assume="0 < r < 1")
    kernel = eg.update(pole, "x", law={0: HALF, 1: HALF})
    assert prover.invariance(kernel.subs(prover.invariance(kernel).witness.values)).witness
    zero = eg.Target(BITS, ["(2*r - 1)**2", 1, 2, 3], assume="0 < r < 1")
    assert sweep_vs_average(zero).values["r"] != HALF


def test_the_updates_of_a_scan_are_judged_under_its_assumptions():
    target = eg.models.two_spins()
    mine = eg.update(target, "x", law={1: "(1 + abs(r)*y)/2", -1: "(1 - abs(r)*y)/2"})
    result = eg.verify(eg.systematic_scan(target, [mine, "y"], assume="r > 0"))
    assert result.correct
    assert result.updates["update(x)"].invariance.status == "proved"
    assert prover.invariance(mine).witness.values == {"r": -HALF}


def test_a_local_proof_under_narrow_assumptions_is_not_reused_under_wide_ones():
    target = eg.Target(MANY, "1 + r*z0", assume="-1 < r < 1")
    mine = eg.update(target, "z0", law={0: "1/(2 + abs(r))", 1: "(1 + abs(r))/(2 + abs(r))"})
    assert prover.invariance(eg.systematic_scan(target, [mine], assume="r > 0"))
    assert prover.invariance(mine).status == "refuted"


@pytest.mark.parametrize(
    ("up", "down", "status"),
    [
        ("min(1, w)", "min(1, 1/w)", "proved"),
        ("w/max(1, w)", "(1 + w - abs(1 - w))/(2*w)", "proved"),
        ("min(1, w)", "min(1, 1/w, 3/w**2)", "refuted"),
        ("min(1, w)", "min(1, 1/w)*sign(w - 7)**2", "refuted"),
    ],
)
def test_identities_with_branches_are_decided_case_by_case(up, down, status):
    rows = [[f"1 - {up}/2", f"{up}/2"], [f"{down}/2", f"1 - {down}/2"]]
    kernel = eg.from_matrix(rows, eg.Target({"x": [0, 1]}, [1, "w"], assume="w > 0"))
    assert prover.invariance(kernel).status == status


@pytest.mark.parametrize(("assume", "status"), [("a + b == 1", "proved"), ("a < b", "refuted")])
def test_an_assumed_equation_enters_the_proof(assume, status):
    target = eg.Target({"x": [0, 1]}, ["a", "b"], assume=["0 < a < 1", "b > 0", assume])
    assert prover.invariance(eg.update(target, "x", law={0: "a", 1: "1 - a"})).status == status


@pytest.mark.parametrize(
    ("weight", "assume", "flip"),
    [
        ("exp(J*x*y + h*x)", "J > h > 0", "exp(2*h - 2*J)"),
        ("exp(b*(J*x*y + h*x))", "J > h > 0, b > 0", "exp(2*b*h - 2*b*J)"),
        ("(4 + x*y + (x + 1)/4)**b", "b > 0", "(7/10)**b"),
    ],
)
def test_a_ratio_of_several_exponentials_is_settled_by_its_logarithm(weight, assume, flip):
    target = eg.Target(SPINS, weight, assume=assume)
    found = eg.metropolis(target, "x").probability((-1, -1), (1, -1))
    point = {"J": 3, "h": 1, "b": 2}
    assert found.subs(point) == sp.sympify(flip).subs(point)
    assert eg.verify(metropolis_scan(target)).correct


def test_edges_that_meet_in_a_corner_are_found():
    target = eg.Target(BITS, [1, "1 - a*b", "1 - a*b", 1], assume="0 <= a <= 1, 0 <= b <= 1")
    assert prover.ergodicity(eg.random_scan(target)).witness.values == {"a": 1, "b": 1}


def test_exponents_with_a_fine_common_unit_keep_their_relation():
    star = [(0, leaf) for leaf in range(1, 6)]
    target = eg.models.ising(star, beta=0.4407, coupling=[2, 2, 2, 3, 3])
    tie = eg.metropolis(target, "s0", tie="1/3")
    assert tie.probability((1, 1, 1, 1, -1, -1), (-1, 1, 1, 1, -1, -1)) == sp.Rational(1, 3)


@pytest.mark.parametrize(
    ("weight", "odds"),
    [("sqrt(exp(2*b*x))", "exp(b)"), ("exp(x*b*log(2))", "2**b"), ("exp(x*log(exp(b)))", "exp(b)")],
)
def test_spellings_of_one_exponential_agree(weight, odds):
    law = {0: f"1/(1 + {odds})", 1: f"{odds}/(1 + {odds})"}
    assert prover.full_conditional(eg.update(eg.Target({"x": [0, 1]}, weight), "x", law=law))


def test_a_rounded_value_of_a_parameter_never_refutes():
    exact, symbolic = eg.models.two_spins("1/3"), eg.models.two_spins()
    ring = eg.models.ring(3)
    for kernel, target in [
        (eg.systematic_scan(exact), symbolic.subs(r=1 / 3)),
        (eg.systematic_scan(symbolic).subs(r=1 / 3), exact),
        (eg.random_scan(eg.models.ising(ring, 2)), eg.models.ising(ring, beta=np.log(2) / 2)),
        (eg.random_scan(eg.models.potts(ring, 2, 2)), eg.models.potts(ring, 2, beta=np.log(2))),
    ]:
        result = eg.verify(kernel, target)
        assert (result.invariance.status, result.correct) == ("approximate", True)
    assert prover.invariance(eg.random_scan(exact), symbolic.subs(r=1 / 3 + 1e-9)).witness


def test_a_proposal_kernel_is_rebuilt_at_values_of_the_parameters():
    target = eg.Target({"x": [0, 1]}, [1, 2])
    proposal = eg.metropolis(eg.Target({"x": [0, 1]}, [1, "w"], assume="w >= 1"), "x", tie=0)
    kernel = eg.metropolis(target, "x", proposal=proposal, rule="barker")
    assert kernel.subs(w=1).matrix == sp.eye(2)
    assert prover.ergodicity(kernel).witness.values == {"w": 1}


def test_a_parameter_cannot_take_the_name_of_a_variable():
    target = eg.models.two_spins()
    for build in (
        lambda: target.subs(r="x/2"),
        lambda: eg.random_scan(target, weights=["w", "1 - w"]).subs(w="y"),
        lambda: eg.gibbs(target, "x", assume="y > 0"),
    ):
        with pytest.raises(AssumptionError, match="is a variable"):
            build()


def test_a_closed_form_keeps_the_observable_and_start_that_it_was_given():
    scan, start, place, values = eg.random_scan(eg.models.two_spins()), [1, -1], [0], [1, 1, -1, -1]
    forms = [closed_form(scan, own, start) for own in (lambda state: state[place[0]], values)]
    start[0], place[0], values[0] = -1, 1, 9
    assert [form.subs(r="1/2")(1) for form in forms] == [sp.Rational(1, 4)] * 2


def test_an_observable_listed_over_the_support_survives_a_smaller_support():
    scan = eg.random_scan(eg.Target(BITS, [0, "r", 1, 1], assume="r >= 0"))
    assert closed_form(scan, [1, 2, 3], (1, 1)).subs(r=0).limit == sp.Rational(5, 2)


@pytest.mark.parametrize("stay", ["p*sqrt(2)/2", "exp(-1)*sqrt(2)/2"])
def test_a_periodic_chain_has_no_limit_with_radicals_and_generators_together(stay):
    kernel = eg.from_matrix([[stay, f"1 - {stay}", 0], [0, 0, 1], [0, 1, 0]])
    form = closed_form(kernel, [0, 1, 0], 0)
    assert (form.limit, form.rate) == (None, 1)


def test_a_mode_that_is_zero_in_disguise_gives_no_rate():
    observable = sp.sympify("1 + x*(sin(t)**2 + cos(t)**2 - 1)")
    with pytest.raises(UndecidedError):
        closed_form(eg.random_scan(eg.models.two_spins("1/2")), observable, (1, 1))


def test_a_symbolic_pair_of_roots_may_have_rational_weights():
    rows = [["1 - p", "p", 0], [0, "1 - p", "p"], ["p", 0, "1 - p"]]
    kernel = eg.from_matrix(rows, assume="0 <= p <= 1")
    for observable in ([1, 0, 0], [0, 1, 0], [0, 0, 1]):
        formula = closed_form(kernel, observable, 0).expr
        for steps in range(4):
            assert sp.expand(formula.subs(eg.n, steps) - eg.mean(kernel, observable, 0, steps)) == 0


def test_a_matrix_without_a_target_can_start_from_a_law():
    start = eg.Target({"state": range(2)}, [1, 3])
    assert eg.law(eg.from_matrix([[0, 1], [1, 0]]), start, 1) == {0: 3 * HALF / 2, 1: HALF / 2}


def test_a_node_that_is_a_pair_is_not_read_backwards():
    with pytest.raises(eg.ExactGibbsError, match=r"\(1, 0\) is not in the graph"):
        eg.models.ising(eg.models.grid(1, 2), field={(1, 0): 1})
    assert eg.models.ising([(0, 1)], {(1, 0): 3}).mean("s0*s1") == HALF


def test_a_probability_that_rounding_made_negative_is_zero():
    target, row = eg.Target({"x": range(3)}, [0, 3, 7]), [-(2.0**-52), 0.1 + 0.2, 0.7]
    for kernel in (
        eg.from_matrix([row] * 3, target),
        eg.update(target, "x", law=dict(enumerate(row))),
    ):
        assert kernel.probability(1, 0) == 0
        assert eg.verify(kernel).correct
    with pytest.raises(AssumptionError, match="negative"):
        eg.from_matrix([[-1e-9 / 3, 1 + 1e-9 / 3]] * 2)


@pytest.mark.parametrize(
    "weight",
    [
        sp.Matrix([[1, 2], [3, 4]]),
        sp.Matrix([1, 2, 3, 4]),
        sp.sympify("1 + y + Sum(x, (i, 1, 2))"),
        lambda state: np.where(state[0], 3 + state[1], 1 + state[1]),
    ],
)
def test_further_forms_of_a_weight(weight):
    assert list(eg.Target(BITS, weight).pi * 10) == [1, 2, 3, 4]


def test_subs_takes_pairs_as_sympy_does():
    assert eg.models.two_spins().subs([(sp.Symbol("r"), HALF)]).mean("x*y") == HALF


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eg.Target({"x": [0, 1], "y": [0, 1, 2]}, sp.ones(3, 2)), "shape"),
        (lambda: eg.models.ising([(0, 1)], coupling=[[1]]), "one number or formula"),
        (lambda: eg.models.two_spins().subs(0.5), "by name"),
        (lambda: closed_form(eg.from_matrix([[1]]), 1, 0).evalf(3, 0), "digits"),
        (lambda: closed_form(eg.random_scan(eg.models.two_spins()), "x", (1, 1))(10**5), "long"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(eg.ExactGibbsError, match=message):
        call()


def test_a_long_witness_is_shown_as_a_decimal():
    target = eg.models.ising(eg.models.complete(4), beta=1, coupling=np.sqrt([2, 3, 5, 7, 11, 13]))
    verdict = prover.detailed_balance(eg.systematic_scan(target))
    shown = float(verdict.reason.split(" is ")[1].split(",")[0])
    assert shown == pytest.approx(float(verdict.witness.left), rel=1e-12)


@pytest.mark.parametrize(
    ("weights", "assume"),
    [(["a - b", "b - a", 1, 2], "a == b"), (["max(0, a)", "a*(a + 1)", 1, 2], "a*(a + 1) == 0")],
)
def test_a_weight_that_the_assumptions_make_zero_leaves_the_support(weights, assume):
    target = eg.Target(BITS, weights, assume=assume)
    assert target.states == ((1, 0), (1, 1))
    assert eg.verify(eg.systematic_scan(target)).correct


def test_a_probability_that_the_assumptions_make_zero_is_no_transition():
    flip = eg.from_matrix([["1 - min(1, w)", "min(1, w)"], [1, 0]], assume="w >= 1")
    assert [own.period for own in eg.classes(flip)] == [2]
    assert closed_form(flip, [0, 1], 0).limit is None
    assert len(eg.classes(eg.from_matrix([["1 - p", "p"], ["p", "1 - p"]], assume="p == 0"))) == 2


def test_metropolis_written_with_min_is_proved():
    law = {1: "min(1, w) if x == 0 else 1 - min(1, 1/w)"}
    law[0] = f"1 - ({law[1]})"
    narrow, wide = (
        eg.update(eg.Target({"x": [0, 1]}, [1, "w"], assume=assume), "x", law=law)
        for assume in ("w > 1", ())
    )
    assert eg.verify(narrow).correct
    verdict = prover.invariance(wide)
    assert (verdict.status, verdict.domain) == ("proved", "w > 0")
    assert "≠" not in verdict.explain()
    assert not prover.ergodicity(wide)  # it has period 2 at w = 1

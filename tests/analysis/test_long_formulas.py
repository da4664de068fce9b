"""A formula that is out of reach is refused before the heavy work, with advice that applies."""

from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import exact_gibbs as eg
from exact_gibbs.algebra.linalg.work import growth
from exact_gibbs.algebra.scalars.conversion import exact, to_sympy
from exact_gibbs.analysis.hitting import Absorption
from exact_gibbs.analysis.laws import CommunicatingClass
from exact_gibbs.budget import Meter

PROMPT_WORK = 4e9
"""What may be counted before a refusal. It includes printing that is then never done."""


def ring(spins, pair="exp(b*{}*{})", single="exp(h*{})", assume=("b > 0", "h > 0")):
    names = [f"s{i}" for i in range(spins)]
    factors = [((a, b), pair.format(a, b)) for a, b in zip(names, names[1:] + names[:1])]
    factors += [((name,), single.format(name)) for name in names if single]
    return eg.Target(dict.fromkeys(names, (1, -1)), factors=factors, assume=list(assume))


QUESTIONS = {
    "law": lambda k, **how: eg.law(k, k.states[0], 30, **how),
    "mean": lambda k, **how: eg.mean(k, "s0", k.states[0], 60, **how),
    "distance": lambda k, **how: eg.distance(k, 30, **how),
    "chi-square": lambda k, **how: eg.distance(k, 60, k.states[0], "chi-square", **how),
    "gap": eg.spectral_gap,
    "norm": eg.operator_norm,
    "hitting": lambda k, **how: eg.hitting_times(k, k.states[0], **how),
    "variance": lambda k, **how: eg.asymptotic_variance(k, "s0", **how),
    "passage": eg.passage_times,
}


@pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)
@pytest.mark.parametrize("scan", [eg.random_scan, eg.systematic_scan])
def test_two_parameters_are_refused_early(question, scan):
    with Meter(6e10) as meter, pytest.raises(eg.TooLargeError, match=r"give the param.*eg\.Budget"):
        question(scan(ring(7)))
    assert 6e10 - meter.left < PROMPT_WORK


@pytest.mark.parametrize("name", ["law", "distance", "gap", "hitting", "variance"])
def test_without_parameters_none_are_asked_for(name):
    kernel = eg.systematic_scan(ring(7, "exp(0.4*{}*{})", "exp(0.04*{})", ()))
    with eg.Budget(1e9), pytest.raises(eg.TooLargeError, match="rational numbers") as refusal:
        QUESTIONS[name](kernel, exact=True)
    assert "parameter" not in str(refusal.value)


def test_the_share_for_parameters_follows_the_budget():
    kernel = eg.random_scan(ring(3))
    with eg.Budget(1e9), pytest.raises(eg.TooLargeError):
        eg.law(kernel, (1, 1, 1), 10)
    with eg.Budget(1e10):
        law = eg.law(kernel, (1, 1, 1), 10)
    point = {sp.Symbol("b"): sp.log(2), sp.Symbol("h"): sp.log(3)}
    there = eg.law(kernel.subs(b="log(2)", h="log(3)"), (1, 1, 1), 10)
    assert {state: mass.xreplace(point) for state, mass in law.items()} == there


def test_an_infinite_budget_refuses_nothing():
    with eg.Budget(float("inf")):
        assert eg.distance(eg.systematic_scan(ring(3, single="", assume=["b > 0"])), 2).free_symbols


@pytest.mark.parametrize("single", ["", "1 + q*{}"])
def test_a_sweep_with_equal_rows_solves_its_equations(single):
    assume = ["-1 < r < 1", "-1 < q < 1"] if single else ["-1 < r < 1"]
    kernel = eg.systematic_scan(ring(4, "1 + r*{}*{}", single, assume))
    point = {sp.Symbol("r"): sp.Rational(2, 7), sp.Symbol("q"): sp.Rational(-1, 3)}
    times = sp.Matrix(list(eg.hitting_times(kernel, kernel.states[5]).values())).xreplace(point)
    surplus = times - kernel.matrix.xreplace(point) * times
    assert times[5] == 0
    assert [value for i, value in enumerate(surplus) if i != 5] == [1] * 15


def test_a_long_distance_is_right_with_its_signs_unsettled():
    kernel = eg.systematic_scan(ring(3, "1 + r*{}*{}", "1 + q*{}", ["-1 < r < 1", "-1 < q < 1"]))
    formula = eg.distance(kernel, 2, (1, 1, -1))
    for r, q in [("1/2", "-1/3"), ("-3/4", "1/5")]:
        point = {sp.Symbol("r"): sp.Rational(r), sp.Symbol("q"): sp.Rational(q)}
        assert formula.xreplace(point) == eg.distance(kernel.subs(r=r, q=q), 2, (1, 1, -1))


def test_a_gap_with_four_roots_is_in_digits():
    weights = [1, 2, 3, 5, 6, 7]

    def proposal(state):
        roots = {y: sp.sqrt(w) for y, w in enumerate(weights) if y != state["x"]}
        return {y: root / sp.Add(*roots.values()) for y, root in roots.items()}

    kernel = eg.metropolis(eg.Target({"x": range(6)}, weights), "x", proposal=proposal)
    moduli = sorted(abs(np.linalg.eigvals(np.array(kernel.matrix.evalf(30), dtype=float))))
    assert float(eg.spectral_gap(kernel)) == pytest.approx(1 - moduli[-2])


@pytest.mark.parametrize("base", ["1 + x", "1 + x*y", "1 + x + y", "1 + exp(4*b) + exp(2*h) + r"])
def test_growth_foretells_the_terms_of_a_power(base):
    early, late = exact(base) ** 3, exact(base) ** 24
    assert 2 / 3 < len(early.numerator) * growth(early, 8) / len(late.numerator) < 3 / 2


ATOMS = ["r", "q", "exp(2*b)", "exp(-h/3)", "exp(1/5)", "exp(b*h)", "sqrt(r)", "sqrt(2)", "2**b"]
MONOMIALS = st.tuples(
    st.sampled_from([1, -1, 3, Fraction(-2, 7)]), st.lists(st.sampled_from(ATOMS), max_size=4)
)


@settings(max_examples=60)
@given(st.lists(MONOMIALS, min_size=1, max_size=6))
def test_a_formula_is_in_the_form_that_sympy_would_give_it(monomials):
    value = exact(" + ".join("*".join([f"({c})", *atoms]) for c, atoms in monomials))

    def rebuilt(expr):
        return expr.func(*map(rebuilt, expr.args)) if expr.args else expr

    if hasattr(value, "field"):
        polynomial = value.field.as_expr(value.numerator)
        assert polynomial == rebuilt(polynomial)
    assert exact(to_sympy(value)) == value


def test_results_with_very_long_integers_are_shown():
    long = sp.Rational(1, 10**5000)
    assert "0" * 5000 in repr(CommunicatingClass(((10**5000,),), True, 1, long))
    assert "0" * 5000 in repr(Absorption((((0,),),), {(0,): (long,)}, {(0,): long}))

import re
import subprocess

import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import exact_gibbs as eg
from exact_gibbs import comparison, prover
from exact_gibbs.text import latex
from exact_gibbs.text.shown import Shown


def results(odd_names):
    spins = eg.models.two_spins(assume="-1 < r < 1")
    bits = eg.Target({"x": [0, 1], "y": [0, 1]}, [1, 2, 3, 4])
    triangle = eg.models.ising(eg.models.ring(3), beta="beta", assume="beta >= 0")
    rough = eg.Target(dict.fromkeys("abc", (0, 1)), [1, 2, 3, 5, 7, 11, 13, 17])
    odd = eg.Target({odd_names[0]: odd_names[2:], odd_names[2]: odd_names[:2]}, range(1, 9))
    large = eg.models.ising(eg.models.ring(100), 2)
    kernels = [
        eg.systematic_scan(spins),
        eg.random_scan(spins, weights=["w_1", "1 - w_1"]),
        eg.synchronous_scan(bits),
        eg.random_scan(triangle),
        eg.synchronous_scan(odd),
        eg.systematic_scan(large),
        eg.from_matrix([[0, 1], [1, 0]]),
        eg.from_matrix([[1 / 3, 2 / 3], [2 / 3, 1 / 3]], eg.Target({"x": [0, 1]})),
    ]
    sweep = kernels[0]
    return [
        *(spins, triangle, odd, large),
        *kernels,
        *map(eg.verify, kernels),
        prover.detailed_balance(sweep),
        prover.full_conditional(eg.update(bits, "x", law=lambda state: {0: 1})),
        comparison.closed_form(sweep, "x", (1, 1)),
        comparison.closed_form(kernels[1], "x", (1, 1)),
        comparison.closed_form(kernels[3], "s0", (1, 1, 1)),
        comparison.closed_form(eg.random_scan(rough), "a", (1, 1, 1)),
        comparison.sweep_vs_average(spins),
        comparison.compare({"sweep": sweep, odd_names[2]: eg.random_scan(spins)}, "x", (1, 1)),
        comparison.compare({"sweep": eg.systematic_scan(rough), "random": eg.random_scan(rough)}),
        comparison.compare({"flip": kernels[6]}, by="mixing_time"),
    ]


def typeset_by_pdflatex(sources, folder, program):
    body = "\n".join(f"\\[{source}\\]" for source in sources)
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    )
    command = [program, "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_every_result_compiles(tool, tmp_path, odd_names):
    sources = [result.latex() for result in results(odd_names)]
    sources += [latex.portable(latex.words(chr(code) * 3)) for code in range(0x400)]
    sources += [
        latex.portable(own(name)) for name in odd_names for own in (latex.name, latex.formula)
    ]
    run = typeset_by_pdflatex(sources, tmp_path, tool("pdflatex"))
    assert run.returncode == 0, run.stdout[-2000:]
    assert "Missing character" not in (tmp_path / "paper.log").read_text(errors="replace")


def test_a_notebook_gets_one_formula(odd_names):
    for result in results(odd_names):
        shown = result._repr_latex_()
        assert re.findall(r"(?<!\\)\$", shown) == ["$", "$"]
        assert shown[0] == shown[-1] == "$"
        assert len(shown) < 20_000


def test_a_kernel_is_labelled_by_its_states():
    source = eg.systematic_scan(eg.models.two_spins("1/2")).latex()
    assert r" & {+}{+} & {+}{-} & {-}{+} & {-}{-} \\" in source
    assert r"{+}{+} & \frac{9}{16} & \frac{3}{16} & \frac{1}{16} & \frac{3}{16}" in source


def test_a_witness_shows_both_sides_and_its_states():
    source = prover.detailed_balance(eg.systematic_scan(eg.models.two_spins("1/2"))).latex()
    assert r"\textbf{refuted}" in source
    assert r"K(a, b) = \frac{9}{128}" in source
    assert r"K(b, a) = \frac{3}{128}" in source
    assert r"a = (1, 1),\ b = (1, -1)" in source


def test_a_closed_form_says_from_where_it_holds():
    source = comparison.closed_form(eg.systematic_scan(eg.models.two_spins()), "x", (1, 1)).latex()
    assert "1 & n = 0" in source
    assert r"r^{2 n - 1} & n \geq 1" in source


r = sp.Symbol("r")


@pytest.mark.parametrize(
    ("value", "source"),
    [
        (((1 + r) / 2) ** eg.n, r"\left(\frac{1 + r}{2}\right)^{n}"),
        (4**-eg.n, r"\left(\frac{1}{4}\right)^{n}"),
        (1 - sp.Integer(9) ** -eg.n / 6, r"1 - \frac{1}{6} \left(\frac{1}{9}\right)^{n}"),
        (-3 * 2**eg.n, r"-3 \cdot 2^{n}"),
        (r - r**eg.n, "r - r^{n}"),
        ((1 - r) * (-r) ** eg.n, r"\left(1 - r\right) \left(- r\right)^{n}"),
        ((r - 1) ** 2 / 4, r"\frac{\left(1 - r\right)^{2}}{4}"),
        (1 - r**2, "1 - r^{2}"),
        (1 - r * (r + 2), r"1 - r \left(2 + r\right)"),
        (r * (1 - sp.sqrt(2) * r), r"r \left(1 - \sqrt{2} r\right)"),
        (sp.Symbol("rate_up") * r, r"r \text{rate}\_\text{up}"),
    ],
)
def test_formulas_are_arranged_as_people_write_them(value, source):
    assert latex.exact(value) == source


def read_back(source):
    """The value of arithmetic in LaTeX, by rewriting it as Python."""
    source = source.replace(r"\left", "").replace(r"\right", "").replace(r"\cdot", "*")
    source = source.replace("}{", "}/{").replace("^", "**")
    tokens, depth, closings = [], 0, []
    for token in re.findall(r"\\frac|\*\*|\d+|\S", source):
        if tokens and re.fullmatch(r"[\w)]+", tokens[-1]) and re.match(r"[\w({\\]", token):
            tokens.append("*")
        depth += (token == "{") - (token == "}")
        tokens.append({"{": "(", "}": ")", r"\frac": "("}.get(token, token))
        if token == r"\frac":
            closings += [(depth, ")"), (depth, "")]
        elif token == "}" and closings and closings[-1][0] == depth:
            tokens += closings.pop()[1]
    return sp.sympify("".join(tokens), {"r": r, "n": eg.n})


formulas = st.recursive(
    st.just(r) | st.builds(sp.Rational, st.integers(-4, 4).filter(bool), st.integers(1, 4)),
    lambda parts: (
        st.builds(sp.Add, parts, parts)
        | st.builds(sp.Mul, parts, parts)
        | st.builds(sp.Pow, parts, st.sampled_from([2, 3, -1, -2, eg.n, -eg.n, 1 - eg.n]))
    ),
    max_leaves=8,
)


@settings(max_examples=200)
@given(formulas.filter(lambda formula: not formula.has(sp.zoo, sp.nan)))
def test_rearranging_keeps_the_value(formula):
    point = {r: sp.Rational(13, 7), eg.n: 3}
    assert read_back(latex.exact(formula)).subs(point) == formula.subs(point)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("10**-7", "1e-7"),
        ("-2 * 10**20", "-2e+20"),
        ("105 * 10**-9", "1.05e-7"),
        ("1 - 5 * 10**-7", "1 - 5e-7"),
        ("I * 10**-7", "1e-7*I"),
        ("20", "20"),
    ],
)
def test_a_decimal_has_no_idle_zero(value, text):
    assert Shown(sp.S(value)).decimal() == text


def test_a_decimal_is_rounded_once():
    assert (
        Shown(3 ** sp.Rational(-2, 3)).latex_with_decimal().endswith(r"\approx 0.4807")
    )  # 0.48074985…


def test_a_sum_over_roots_names_its_polynomials():
    walk = eg.from_matrix([[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], ["1/2", "1/2", 0, 0]])
    source = comparison.closed_form(walk, [1, 0, 0, 0], 0).latex()
    assert r"\frac{1}{7}{}+ \sum_{p_{1}(z) = 0} \frac{q_{1}(z)}{p_{1}'(z)}\,z^{n}" in source
    assert r"p_{1}(z) = z^{3} + z^{2} + z + \frac{1}{2}" in source


def test_a_decimal_is_never_set_equal():
    assert Shown(sp.Rational(1, 3)).latex_equals() == r"= \frac{1}{3}"
    assert (
        Shown(sp.Rational(1, 3) ** 10_000)
        .latex_equals()
        .startswith(r"\approx 6.12989 \cdot 10^{-4772}")
    )


def test_letters_beyond_pdflatex_are_kept_on_request():
    target = eg.Target({"x": ["é", "温"]})
    assert r"\text{\'{e}} & \text{[U+6E29]}" in target.latex()
    assert r"\text{é} & \text{温}" in target.latex(unicode=True)


@given(st.text(st.characters(codec="ascii")))
def test_text_never_becomes_markup(text):
    inside = "".join(re.findall(r"\\text\{([^}]*)\}", latex.words(text)))
    assert not set(inside) & set("\\{$%&#^_~")

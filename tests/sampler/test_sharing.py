"""Local updates, whose paths are shared among the states that agree on the cells they touch."""

import math
import textwrap
from fractions import Fraction
from functools import cache, partial
from types import ModuleType
from unittest import mock

import numpy as np
import pytest
import sympy as sp
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from oracle import tossed_row

import exact_gibbs as eg
from exact_gibbs import models
from exact_gibbs.sampler.enumeration.findings import RunPlan
from exact_gibbs.sampler.enumeration.readings import readings_of
from exact_gibbs.sampler.enumeration.rows import RowFinder
from exact_gibbs.sampler.sharing import search
from exact_gibbs.sampler.sharing.indexing import subscripts_in_a_row
from exact_gibbs.sampler.sharing.search import SharedPaths

N, BETA = 8, 0.4
SYMBOLIC = models.ising(models.ring(N), assume="beta > 0")
RING = SYMBOLIC.subs(beta=BETA)
SPINS = np.ones(N, int)
RARE = (1, -1, -1, 1, 1, -1, 1, -1)


def metropolis(s, rng, beta=BETA):
    i = rng.integers(len(s))
    dE = 2 * s[i] * (s[i - 1] + s[(i + 1) % len(s)])
    if dE <= 0 or rng.random() < math.exp(-beta * dE):
        s[i] = -s[i]


def one_by_one():
    return mock.patch.object(search, "_FEWEST_STATES", math.inf)


def test_the_step_is_called_far_less_often_than_it_has_paths():
    calls, ring = 0, models.ising(models.ring(12), beta=BETA)

    def counted(s, rng):
        nonlocal calls
        calls += 1
        return metropolis(s, rng)

    assert eg.verify(eg.from_sampler(counted, ring, like=np.ones(12, int))).correct
    assert calls < 12 * len(ring.states) / 5


def field_at(s, i):
    return s[i - 1] + s[(i + 1) % N]


def heat_bath(s, rng):
    new, i = s.copy(), rng.integers(N)
    new[i] = 1 if rng.random() < 1 / (1 + np.exp(-2 * BETA * field_at(s, i))) else -1
    return new


NEIGHBOURS = np.array([[i - 1, (i + 1) % N] for i in range(N)])


def by_table(s, rng):
    i = rng.integers(s.size)
    if accepted := rng.random() < np.exp(-2 * BETA * s[i] * s[NEIGHBOURS[i]].sum()):
        s[i] *= -1
    return accepted


def in_rows(s, rng):
    i = rng.integers(N)
    field = sum(s[j // 4][j % 4] for j in ((i - 1) % N, (i + 1) % N))
    if rng.random() < np.exp(-2 * BETA * s[i // 4][i % 4] * field):
        s[i // 4][i % 4] *= -1
    return s


def with_an_end(s, rng):
    i = rng.integers(N)
    try:
        right = s[i + 1]
    except IndexError:
        right = s[0]
    if rng.random() < np.exp(-2 * BETA * s[i] * (s[i - 1] + right)):
        s[i] *= -1


@pytest.mark.parametrize(
    ("step", "like"),
    [
        (metropolis, [1] * N),
        (metropolis, np.ones(2 * N, np.int8)[::2]),
        (heat_bath, SPINS.astype(float)),
        (by_table, SPINS),
        (in_rows, [[1] * 4, [1] * 4]),
        (in_rows, np.ones((2, 4), int, order="F")),
        (with_an_end, [1] * N),
    ],
)
def test_shared_paths_give_the_kernel_of_all_paths(step, like):
    with mock.patch.object(
        SharedPaths, "laws", autospec=True, side_effect=SharedPaths.laws
    ) as sums:
        shared = eg.from_sampler(step, RING, like=like)
        with one_by_one():
            plain = eg.from_sampler(step, RING, like=like)
    sums.assert_called_once()
    assert shared.code.enumeration.findings.rows == plain.code.enumeration.findings.rows
    assert shared.rounding == plain.rounding
    assert shared.code.grid_error == pytest.approx(plain.code.grid_error, rel=1e-9, abs=0)
    assert eg.verify(shared).correct


def test_it_is_proved_for_every_temperature():
    kernel = eg.from_sampler(metropolis, SYMBOLIC, like=SPINS, parameters=["beta"])
    assert eg.verify(kernel).invariance.status == "proved"
    flipped = (*RARE[:2], 1, *RARE[3:])
    assert kernel.probability(RARE, flipped) == sp.Rational(1, N)
    beta = SYMBOLIC.parameters[0]
    assert kernel.probability((-1,) * N, (1, *[-1] * (N - 1))) == sp.exp(-4 * beta) / N


def is_rare(s):
    return all(s[i] == RARE[i] for i in range(N))


def stuck_if(condition):
    return lambda s, rng: None if condition(s) else metropolis(s, rng)


@pytest.mark.parametrize(
    "condition",
    [
        is_rare,
        lambda s: type(s) is np.ndarray and is_rare(s),
        lambda s: isinstance(s, np.ndarray) and is_rare(s),
        lambda s: np.asarray(s).tolist() == list(RARE),
        lambda s: s[:].tolist() == list(RARE),
        lambda s: s[...].tolist() == list(RARE),
        lambda s: s[np.arange(N)].tolist() == list(RARE),
        lambda s: type(s.copy()) is np.ndarray and is_rare(s),
    ],
)
def test_a_fault_at_one_state_is_refuted(condition):
    kernel = eg.from_sampler(stuck_if(condition), RING, like=SPINS)
    assert kernel.probability(RARE, RARE) == 1
    assert eg.verify(kernel).invariance.status == "refuted"


def test_a_result_that_is_not_the_state_keeps_no_cell():
    def reset(s, rng):
        return np.full(N, s[0]) if s[1] < 0 else s

    kernel = eg.from_sampler(reset, RING, like=SPINS)
    assert {kernel.probability(x, (x[0],) * N if x[1] < 0 else x) for x in RING.states} == {1}


def test_a_state_outside_the_space_is_found_as_it_is_one_by_one():
    def overshoots(s, rng):
        s[3] = 2 if is_rare(s) else s[3]

    shared = eg.verify(eg.from_sampler(overshoots, RING, like=SPINS)).invariance
    with one_by_one():
        plain = eg.verify(eg.from_sampler(overshoots, RING, like=SPINS)).invariance
    assert (shared.status, shared.reason) == ("refuted", plain.reason)


def test_a_leak_on_a_rare_path_is_heard():
    def leaks(s, rng):
        if is_rare(s):
            s[0] *= 1 - 2 * (np.random.default_rng(1).random() < 1e-9)

    verdict = eg.verify(eg.from_sampler(leaks, RING, like=SPINS)).invariance
    assert verdict.status == "undecided"
    assert "private generator" in verdict.reason


def test_a_step_that_keeps_something_has_every_path_audited():
    fields = {}

    def caches_too_much(s, rng):
        i = rng.integers(N)
        if i not in fields:
            fields[i] = field_at(s, i)
        if rng.random() < np.exp(-2 * BETA * s[i] * fields[i]):
            s[i] *= -1

    verdict = eg.verify(eg.from_sampler(caches_too_much, RING, like=SPINS)).invariance
    assert verdict.status == "undecided"
    assert "`fields`" in verdict.reason


def chance_to_flip(s, i):
    return 0.0 if i == 0 and is_rare(s) else math.exp(-2 * BETA * s[i] * field_at(s, i))


@pytest.mark.parametrize("kind", ["filled by a real run", "held by a memoised function"])
def test_a_memo_whose_key_misses_a_rare_case_is_noticed(kind):
    filled = {}
    memo = cache(dict) if "memoised" in kind else lambda: filled

    def step(s, rng):
        i = rng.integers(N)
        if (key := (i, s[i - 1], s[i], s[(i + 1) % N])) not in memo():
            memo()[key] = chance_to_flip(s, i)
        if rng.random() < memo()[key]:
            s[i] *= -1

    s, rng = SPINS.copy(), np.random.default_rng(0)
    for _ in range(5000 if "real run" in kind else 0):
        step(s, rng)
    assert eg.verify(eg.from_sampler(step, RING, like=SPINS)).invariance.status == "undecided"


@pytest.mark.parametrize("is_float", [lambda u: isinstance(u, float), lambda u: type(u) is float])
def test_cells_that_only_a_real_float_reads_are_not_missed(is_float):
    def step(s, rng):
        i, u = rng.integers(N), rng.random()
        is_stuck = i == 0 and is_float(u) and is_rare(s)
        if u < math.exp(-2 * BETA * s[i] * field_at(s, i)) and not is_stuck:
            s[i] *= -1

    assert not eg.verify(eg.from_sampler(step, RING, like=SPINS)).correct


def test_a_loop_that_the_first_state_skips_is_merged():
    def step(s, rng):
        for _ in range(20 * (s[2] != s[3])):
            s[0] = 1 if rng.random() < 1 / (1 + math.exp(-2 * BETA * field_at(s, 0))) else -1

    kernel = eg.from_sampler(step, RING, like=SPINS)
    assert kernel.code.enumeration.plan.merges
    assert eg.verify(kernel).invariance.status == "approximate"


def test_a_zero_that_keeps_its_sign_is_noticed():
    def step(s, rng):
        i = rng.integers(5)
        s[i] = 1.0 if s[i] == 0 and math.copysign(1, s[i]) < 0 and s[i - 1] > 0 else -s[i]

    target = eg.Target({f"x{i}": [1, 0, -1] for i in range(5)})
    assert eg.verify(eg.from_sampler(step, target, like=np.ones(5))).correct is None


def test_the_budget_is_for_each_state():
    def more_draws_if_down(s, rng):
        for _ in range(3 * (s[0] < 0)):
            rng.integers(2)

    kernels = [eg.from_sampler(more_draws_if_down, RING, like=SPINS, max_paths=n) for n in (7, 8)]
    assert [eg.verify(each).invariance.status for each in kernels] == ["undecided", "proved"]


def test_workers_give_the_same_kernel():
    kernels = [eg.from_sampler(metropolis, RING, like=SPINS, jobs=jobs) for jobs in (1, 2)]
    assert (eg.to_numpy(kernels[0]) == eg.to_numpy(kernels[1])).all()


HELPERS = ModuleType("helpers")
exec(
    """
def first(t, *, u=None): return t[0]
def same(t): return t
def kind(t): return type(t)
def kind_of_second(t=None, u=None): return type(u)
def gathered(*ts): return ts[0][0]
def down(t, n): return down(t, n - 1) if n else t
def lazily(t): yield t[0]
def past_a_handler(t):
    try: return t
    finally:
        try: return int("x")
        except ValueError: pass
""",
    vars(HELPERS),
)


def subscripts_in(body):
    namespace = {**vars(HELPERS), "helpers": HELPERS, "np": np, "partial": partial}
    namespace["shifted"] = partial(HELPERS.kind_of_second, 0)
    exec(f"def step(s, i):\n{textwrap.indent(body, '    ')}", namespace)
    return subscripts_in_a_row(namespace["step"], 0, [namespace["step"]])


@pytest.mark.parametrize(
    "body",
    [
        "s[i] += s[i - 1 if i else abs(i + 1)]",
        "s[i], s[0] = s[0], s[i]",
        "t = u = s; return t[u[0]] + len(s) + s.shape[0]",
        "t, j = s, i; t[j] = s[0]",
        "t = s.copy(); t[0] = s[1]; return t if i else s",
        "return sum(s[j] for j in range(i)) + max([s[j] for j in range(i)])",
        "return first(s) + helpers.first(t=s) + first(s, u=i) + same(s)[0]",
        "return kind_of_second(s, i), kind_of_second(u=i, t=s), s[0]",
        "return down(s, 3)[0]",
    ],
)
def test_indexing_is_understood(body):
    assert subscripts_in(body) == 1


@pytest.mark.parametrize(
    ("body", "subscripts"),
    [
        ("s[i][0] *= len(s[0])", 2),
        ("row = s[i]; return row[0]", 1),
        ("return s[i][0] + sum(s[0])", 1),
        ("return [0, 1][s[0]]", 1),
    ],
)
def test_a_row_must_be_indexed_at_once(body, subscripts):
    assert subscripts_in(body) == subscripts


@pytest.mark.parametrize(
    "body",
    [
        "return type(s)",
        "return s is i",
        "return s.sum()",
        "return [s]",
        "return i[s]",
        "i[0] = s",
        "i.state = s",
        "global kept; kept = s",
        "return s or i",
        "return 1 if s is None else 0",
        "for x in s: pass",
        "t = s; return type(t)",
        "return type(t := s)",
        "return type(s if i else 0)",
        "return type(s.copy())",
        "f = s.copy; return f",
        "return type(same(s))",
        "return type(down(s, 1))",
        "return kind(s)",
        "return shifted(s)",
        "return kind_of_second(i, s)",
        "return kind_of_second(u=s, t=i)",
        "return gathered(s)",
        "return lazily(s)",
        "return first(*[s])",
        "return i(s)",
        "return s(i)",
        "first = type; return first(s)",
        "first = type; return [first(s) for _ in i]",
        "return (first if i else type)(s)",
        "return type((lambda: s)())",
        "return [type(s) for _ in i]",
        "def inner(t=s): return type(t)",
        "return type(locals()['s'])",
        "return f'{s}'",
        "return type(past_a_handler(s))",
        "global first; first = kind; return first(s)",
        "helpers.first = kind; return helpers.first(s)",
        "setattr(helpers, 'first', kind); return helpers.first(s)",
        "match s:\n    case [*_]: pass",
    ],
)
def test_any_other_use_is_not_understood(body):
    assert subscripts_in(body) == 0


def test_a_call_that_is_never_reached_does_no_harm():
    assert subscripts_in("try:\n    pass\nfinally:\n    kind(s)") == 0


PROGRAM = """
def cell(u, k):
    return u{at_k}

def bump(u, k):
    u{at_k} = (u{at_k} + 1) % 3
    return u

def step(s, rng):
    a, t = 0, s
{body}
    return {result}
"""
FORMS = [
    (list, "[{0}]"),
    (np.array, "[{0}]"),
    (lambda x: np.reshape(x, (2, 2)).copy(), "[{0} // 2, {0} % 2]"),
    (lambda x: np.reshape(x, (2, 2)).copy(), "[{0} // 2][{0} % 2]"),
    (lambda x: [list(x[:2]), list(x[2:])], "[{0} // 2][{0} % 2]"),
]
FOUR = eg.Target({name: range(3) for name in "wxyz"})


@st.composite
def programs(draw):
    build, form = draw(st.sampled_from(FORMS))
    cells = st.builds(
        lambda name, k: name + form.format(k), st.sampled_from("st"), st.sampled_from("013a")
    )
    values = cells | st.sampled_from(["a", "1", "rng.integers(2)", "cell(t, a + 1)"])
    simple = st.builds("{} = int({} + {}) % 3".format, cells | st.just("a"), values, values)
    simple |= st.sampled_from(["t = s", "t = s.copy()", "s = bump(t, a)", "bump(s.copy(), 2)"])
    statements = simple | st.builds("if {}:\n    {}".format, values, simple)
    body = textwrap.indent("\n".join(draw(st.lists(statements, min_size=1, max_size=6))), "    ")
    result = draw(st.sampled_from(["None", "s", "t", "s if a else t"]))
    return build, PROGRAM.format(at_k=form.format("k"), body=body, result=result)


@settings(phases=[Phase.generate, Phase.shrink])
@given(programs())
def test_shared_paths_have_the_rows_of_a_brute_force(program):
    build, text = program
    namespace = {}
    exec(text, namespace)
    step, states = namespace["step"], FOUR.states
    rows = {state: tossed_row(step, build, state) for state in states}
    assume(None not in rows.values())
    caller = readings_of(
        step, FOUR, [], like=build(states[0]), encode=None, decode=None, generator=None
    ).caller
    with (
        mock.patch.multiple(search, _FEWEST_STATES=1, _FEWEST_STARTS=1),
        RowFinder(RunPlan(caller, {}, FOUR.domain, 10**5, is_audited=True)) as finder,
    ):
        findings = finder.rows(states[:1], others=states[1:])  # which only sharing would find
    for state, row in rows.items():
        found = findings.rows[state].items()
        assert {FOUR.space.state(end): Fraction(str(mass)) for end, mass in found} == row

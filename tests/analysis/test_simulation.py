import numpy as np
import pytest

import exact_gibbs as eg
from exact_gibbs.analysis import simulation

RUNS = 4000
TABLE = eg.Target({"x": [0, 1], "y": ["a", "b", "c"]}, [1, 2, 0, 4, 1, 3])
HARD = eg.models.hard_core(eg.models.path(4), 2)
CASES = {
    "random": (eg.random_scan(TABLE, weights=["1/4", "3/4"]), (0, "a")),
    "block": (eg.systematic_scan(TABLE, [("y", "x"), "y"]), (0, "a")),
    "collapsed": (eg.gibbs(TABLE, "y", given=[]) @ eg.gibbs(TABLE, "x"), (0, "a")),
    "metropolis": (eg.metropolis(TABLE, "y") @ eg.metropolis(TABLE, "x"), (1, "c")),
    "adaptive": (eg.random_scan(TABLE, weights=lambda s: [s[0], 1 - s[0]]), (1, "a")),
    "synchronous": (eg.synchronous_scan(TABLE), (1, "b")),
    "outside the support": (eg.random_scan(HARD), (1, 1, 0, 0)),
    "from a law": (eg.random_scan(HARD), eg.Target(HARD.variables, "(1 + s0)*(1 + 3*s2)")),
    "from the target": (eg.systematic_scan(HARD), HARD),
    "matrix": (eg.from_matrix([["1/2", "1/2", 0], [0, 0, 1], ["1/3", 0, "2/3"]]), 0),
    "nothing": (eg.random_scan(TABLE) ** 0, (0, "a")),
}


@pytest.mark.parametrize("row_work", [0, 10**9], ids=["together", "one by one"])
@pytest.mark.parametrize("name", CASES)
def test_runs_follow_the_exact_law(name, row_work, monkeypatch):
    monkeypatch.setattr(simulation, "_ROW_WORK", row_work)
    kernel, start = CASES[name]
    runs = eg.simulate(kernel, start, 3, runs=RUNS, seed=0)
    for time in range(4):
        seen, exact = runs.law(time), eg.law(kernel, start, time)
        assert seen.keys() <= exact.keys()
        for state, p in exact.items():
            assert abs(seen.get(state, 0) - p) <= 4.5 * float(p * (1 - p) / RUNS) ** 0.5


def test_a_seed_fixes_the_runs():
    kernel, start = CASES["random"]
    first, again, other = (
        eg.simulate(kernel, start, 50, seed=seed) for seed in (1, np.random.default_rng(1), 2)
    )
    assert first.path() == again.path() != other.path()
    assert first.path()[0] == start and len(first.path()) == 51


def test_a_model_too_large_to_list_follows_its_closed_form():
    kernel, start = eg.random_scan(eg.models.ising(eg.models.ring(100), 2)), (1,) * 100
    total = "+".join(kernel.target.variables)
    runs = eg.simulate(kernel, start, 200, runs=100, seed=0)
    assert abs(runs.mean(total)[-1] - 100 * 0.996**200) < 4 * runs.standard_error(total)[-1]
    assert (runs.values(total)[0] == [sum(state) for state in runs.path()]).all()
    assert (runs.values(sum) == runs.values(total)).all()


def test_recording_each_update():
    sweep = eg.systematic_scan(eg.models.two_spins("1/2"))
    runs = eg.simulate(sweep, (1, 1), 2, runs=RUNS, seed=0, record="update")
    assert np.allclose(runs.mean("y"), [1, 1, 1 / 4, 1 / 4, 1 / 16], atol=0.06)
    assert (runs.values([1, -1, 1, -1]) == runs.values("y")).all()


def test_refusals():
    kernel, start = CASES["random"]
    for call, message in [
        (lambda: eg.simulate(eg.random_scan(eg.models.two_spins()), (1, 1), 1), "value for r"),
        (lambda: eg.simulate(kernel, start, 10**9), "past the limit"),
        (lambda: eg.simulate(kernel, start, 1, runs=0), "runs"),
        (lambda: eg.simulate(kernel, start, 1, seed="x"), "seed"),
        (lambda: eg.simulate(kernel, start, 1).standard_error("x"), "two runs"),
        (lambda: eg.simulate(kernel, start, 3, runs=2).path(2), "run must be .* 0 to 1"),
        (lambda: eg.simulate(kernel, start, 3).law(4), "time must be .* 0 to 3"),
    ]:
        with pytest.raises(eg.ExactGibbsError, match=message):
            call()

"""A real run hands each call what the last one left, which may differ from a fresh state."""

from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import exact_gibbs as eg

SQUARE = eg.Target({name: [0, 1] for name in "abcd"}, "exp(3*(a+d)*(b+c)/2-a-b-c-d)")
WEIGHTS = [1, 2, 5, 3]
LINE = eg.Target({"x": range(4)}, WEIGHTS)


def verify(step, target, **options):
    return eg.verify(eg.from_sampler(step, target, generator=np.random.Generator, **options))


def heat_bath(convert, cells, rng):
    """Two of NumPy's Booleans add up to True, so the sum is wrong unless `convert` is `int`."""
    i = int(rng.integers(4))
    field = 1.5 * (cells[i ^ 1] + cells[i ^ 2]) - 1
    cells[i] = convert(rng.random() < 1 / (1 + np.exp(-field)))


@pytest.mark.parametrize(("convert", "correct"), [(int, True), (np.bool_, None)])
@pytest.mark.parametrize("like", [deque([0] * 4), dict.fromkeys(range(4), 0)])
def test_booleans_that_gather_in_any_container(like, convert, correct):
    assert verify(lambda s, rng: heat_bath(convert, s, rng), SQUARE, like=like).correct is correct


@pytest.mark.parametrize(("convert", "correct"), [(int, True), (np.bool_, None)])
def test_booleans_that_gather_in_nested_lists(convert, correct):
    def step(s, rng):
        i, j = rng.integers(2), rng.integers(2)
        field = 1.5 * (s[1 - i][j] + s[i][1 - j]) - 1
        s[i][j] = convert(rng.random() < 1 / (1 + np.exp(-field)))

    assert verify(step, SQUARE, like=[[0, 0], [0, 0]]).correct is correct


@pytest.mark.parametrize(("convert", "correct"), [(int, True), (np.bool_, None)])
def test_booleans_that_gather_in_an_object(convert, correct):
    result = verify(
        lambda lattice, rng: heat_bath(convert, lattice.cells, rng),
        SQUARE,
        like=[0] * 4,
        encode=lambda cells: SimpleNamespace(cells=cells),
        decode=lambda lattice: lattice.cells,
    )
    assert result.correct is correct


@pytest.mark.parametrize(("convert", "status"), [(int, "proved"), (np.int64, "undecided")])
def test_a_step_that_raises_on_the_integers_that_it_leaves(convert, status):
    def step(s, rng):
        i, new = rng.integers(3), convert(rng.choice([-1, 1]))
        if new == s[i] or rng.random() < 2 ** (-s[i] * (s[i - 1] + s[i - 2])):
            s[i] = new

    verdict = verify(step, eg.models.ising(eg.models.ring(3), 2), like=[1, 1, 1]).invariance
    assert verdict.status == status
    assert ("numpy.int64" in str(verdict)) == (status == "undecided")


def test_a_single_value_that_turns_into_a_numpy_integer():
    def step(x, rng):
        y = rng.integers(3)
        return y if rng.random() < 2 ** (int(y) - x) else x

    assert verify(step, eg.Target({"x": range(3)}, "2**x"), like=0).correct is None


@pytest.mark.filterwarnings("ignore:overflow")
def test_numpy_integers_that_wrap_around():
    def step(s, rng):
        y = s[0] + rng.choice([-1, 1])
        if 19 <= y < 22 and rng.random() < 10.0 ** int(y) / 10 ** s[0]:
            s[0] = y

    assert verify(step, eg.Target({"n": range(19, 22)}, "10**n"), like=[19]).correct is None


def adaptive(chain, rng, warm_up):
    y = rng.integers(4) if not warm_up or len(chain.history) < warm_up else chain.history[-2]
    if rng.random() < WEIGHTS[y] / WEIGHTS[chain.x]:
        chain.x = int(y)
    chain.history.append(chain.x)


def logging(chain, rng):
    y = rng.integers(4)
    if rng.random() < WEIGHTS[y] / WEIGHTS[chain.x]:
        chain.x = int(y)
    chain.history.append(chain.x)


@pytest.mark.parametrize(
    ("step", "correct"),
    [
        (lambda chain, rng: adaptive(chain, rng, 20), None),
        (lambda chain, rng: adaptive(chain, rng, 10**6), None),
        (logging, True),
    ],
)
def test_a_history_is_hidden_state_if_it_is_read(step, correct):
    def encode(x):
        return SimpleNamespace(x=x, history=[])

    result = verify(step, LINE, like=0, encode=encode, decode=lambda chain: chain.x)
    assert result.correct is correct


@pytest.mark.parametrize(("take", "correct"), [(list, True), (lambda row: row, None)])
def test_rows_that_come_to_be_one_list(take, correct):
    def step(s, rng):
        if rng.random() < 0.5:
            rows = [[0, 0], [0, 1], [1, 0], [1, 1]]
            s[:] = [take(rows[rng.integers(4)]) for _ in s]
        else:
            s[rng.integers(2)][rng.integers(2)] = int(rng.integers(2))

    target = eg.Target({name: [0, 1] for name in "abcd"})
    assert verify(step, target, like=[[0, 0], [0, 0]]).correct is correct


@pytest.mark.parametrize(("row", "correct"), [(list, True), (tuple, None)])
def test_rows_that_turn_into_tuples(row, correct):
    def step(s, rng):
        if rng.random() < 0.25:
            s[:] = map(row, zip(*s))
        else:
            s[rng.integers(2)][rng.integers(2)] = int(rng.integers(2))

    target = eg.Target({name: [0, 1] for name in "abcd"})
    assert verify(step, target, like=[[0, 0], [0, 0]]).correct is correct


@pytest.mark.parametrize(("refreshes", "correct"), [(True, True), (False, None)])
def test_a_weight_that_a_dict_comes_to_store(refreshes, correct):
    def step(s, rng):
        if refreshes:
            s["weight"] = WEIGHTS[s["x"]]
        old, y = s.setdefault("weight", WEIGHTS[s["x"]]), int(rng.integers(4))
        if rng.random() < WEIGHTS[y] / old:
            s["x"] = y

    assert verify(step, LINE, like={"x": 0}).correct is correct


@pytest.mark.parametrize(("rounds", "correct"), [(True, True), (False, None)])
@pytest.mark.parametrize("like", [0.1, np.array([0.1])])
def test_a_drift_that_decode_rounds_away(like, rounds, correct):
    """Unrounded, 0.1 + 0.1 + 0.1 - 0.1 - 0.1 - 0.1 is just above 0, so the walk leaves the grid."""

    def step(x, rng):
        y = x + rng.choice([-0.1, 0.1])
        y = np.round(y, 6) if rounds else y
        return y if 0 < y < 0.45 else x

    def decode(x):
        return round(np.asarray(x).item(), 6)

    grid = eg.Target({"x": [0.1, 0.2, 0.3, 0.4]})
    assert verify(step, grid, like=like, decode=decode).correct is correct


def test_a_flat_list_that_is_changed_in_place_costs_few_further_calls():
    def calls_on(like):
        def step(s, rng):
            calls.append(None)
            heat_bath(int, s, rng)

        calls = []
        assert verify(step, SQUARE, like=like).correct
        return len(calls)

    assert calls_on([0] * 4) < 1.5 * calls_on(np.zeros(4, int))


def test_a_flat_list_that_is_the_steps_own_buffer():
    def step(s, rng):
        buffer[0] = int(rng.integers(4))
        return buffer if rng.random() < WEIGHTS[buffer[0]] / WEIGHTS[s[0]] else s

    buffer = [0]
    assert verify(step, LINE, like=[0]).correct is None


def test_a_list_that_comes_to_hold_a_list():
    def step(s, rng):
        s[0] = [int(rng.integers(4))] if s[0] in range(4) else 0

    assert verify(step, eg.Target({"x": range(4)}), like=[0]).correct is None

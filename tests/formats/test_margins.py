"""Margins are left out by their sums, whatever they are called."""

import pandas as pd
import pytest
import sympy as sp

import exact_gibbs as eg

COUNTS = sp.Matrix([[1, 2, 4], [3, 0, 8], [5, 7, 1]])
CHAIN = sp.diag(7, 11, 13).inv() * COUNTS
NAMES = ["All", "Total", "Gesamt", "Σ"]


def moves(labels="abc"):
    pairs = [
        (x, y)
        for i, x in enumerate(labels)
        for j, y in enumerate(labels)
        for _ in range(COUNTS[i, j])
    ]
    return pd.DataFrame(pairs, columns=["x", "y"]).assign(one=1)


@pytest.fixture(params=["frame", "file"])
def loaded(request, opened):
    def loaded(frame, **options):
        if request.param == "frame":
            return eg.load(frame, **options)
        return opened("a.csv", frame.to_csv(), **options)

    return loaded


def is_the_chain(model, states=("a", "b", "c")):
    kernel = model.kernels["matrix"]
    assert "margins" in model.notes[0] and kernel.states == tuple(states)
    return max(abs(kernel.matrix - CHAIN)) <= float(kernel.rounding)


@pytest.mark.parametrize("name", [*NAMES, "zz", "count"])
@pytest.mark.parametrize("labels", ["abc", (0, 1, 2)])
def test_sums_on_either_side(loaded, name, labels):
    data, margins = moves(labels), {"margins": True, "margins_name": name}
    counts = pd.crosstab(data.x, data.y, **margins)
    pivot = data.pivot_table("one", "x", "y", "sum", **margins)
    shares = pd.crosstab(data.x, data.y, normalize="all", **margins)
    for frame in (counts, pivot, shares, counts.iloc[:-1], counts.iloc[:, :-1]):
        assert is_the_chain(loaded(frame, normalize=True), labels)


@pytest.mark.parametrize("name", NAMES)
def test_normalised_rows_and_means(loaded, name):
    data, margins = moves(), {"margins": True, "margins_name": name}
    rows = pd.crosstab(data.x, data.y, normalize="index", **margins)
    assert is_the_chain(loaded(rows))
    assert loaded(rows.round(4)).kernels["matrix"].probability("a", "a") * 10000 == 1429
    assert is_the_chain(loaded(rows.iloc[:-1].assign(**{name: 1})))
    chances = data.groupby("x").y.value_counts(normalize=True).reset_index()
    for fill in (None, 0):
        means = chances.pivot_table("proportion", "x", "y", fill_value=fill, **margins)
        assert is_the_chain(loaded(means))
    with pytest.raises(eg.FileError, match="transpose"):
        loaded(pd.crosstab(data.x, data.y, normalize="columns", **margins))


def test_margins_in_a_file_that_a_model_file_names(write, opened):
    write("a.csv", pd.crosstab(moves().x, moves().y, margins=True).to_csv())
    model = opened("a.toml", '[kernels.k]\nmatrix = "a.csv"', normalize=True)
    assert model.kernels["k"].matrix == CHAIN


def test_stacked_margins():
    counts = pd.crosstab(moves().x, moves().y, margins=True).stack()
    assert eg.load(counts.rename_axis(["from", "to"])).kernels["matrix"].matrix == CHAIN
    assert eg.load(counts).target.probability(("b", "c")) == sp.Rational(8, 31)


def test_a_state_may_be_called_all(loaded):
    labels = ["None", "Some", "All"]
    counts = pd.DataFrame(COUNTS.tolist(), index=labels, columns=labels).astype(int)
    assert loaded(counts, normalize=True).kernels["matrix"].matrix == CHAIN
    uniform = pd.DataFrame("1/3", index=labels, columns=labels)
    assert loaded(uniform).kernels["matrix"].matrix == sp.ones(3) / 3


@pytest.mark.parametrize("label", ["c", "Start"])
def test_a_state_that_is_never_entered_is_no_margin(refusal, label):
    assert "has no column" in refusal("a.csv", f",a,b\na,.9,.1\nb,.2,.8\n{label},.5,.5\n")


def test_margins_that_cannot_be_checked_are_asked_about(refusal):
    text = ",a,b,All\na,1,9,2\nb,7,3,4\nAll,5,4,4\n"
    assert "could be a state, or margins" in refusal("a.csv", text, normalize=True)


def test_totals_of_a_table(loaded):
    data = pd.DataFrame({"x": ["a", "b"], "y": ["u", "v"], "weight": [0.1, 0.2]})
    for index, function, name in [
        ("x", "sum", "All"),
        ("x", "mean", "All"),
        (["x", "y"], "sum", "Z"),
    ]:
        table = data.pivot_table("weight", index, aggfunc=function, margins=True, margins_name=name)
        assert list(loaded(table).target.pi * 3) == [1, 2]
    levels = pd.Series({"low": 1, "mid": 1, "high": 2}, name="weight").rename_axis("x")
    assert list(loaded(levels).target.pi * 4) == [1, 1, 2]

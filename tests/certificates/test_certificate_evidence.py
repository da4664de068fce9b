"""Each hypothesis of the checker's rules is tested by a certificate that breaks it."""

import json
from pathlib import Path

import pytest

from exact_gibbs.certificates.checker.certificate import check_claim
from exact_gibbs.certificates.checker.limits import Rejected

FROZEN = Path(__file__).with_name("version_1.json").read_bytes()
LEFT, RIGHT = [["0", "a", "1/4"], ["1", "a", "3/4"]], [["0", "b", "1/3"], ["1", "b", "2/3"]]
BOTH = [["0", "a", "1/10"], ["0", "b", "1/5"], ["1", "a", "3/10"], ["1", "b", "2/5"]]
ONLY_0 = {"variables": ["x"], "table": [["0", "1"]]}
ONLY_A = {"variables": ["y"], "table": [["a", "1"]]}
FLIP = {
    "kind": "table",
    "block": ["x"],
    "reads": ["x"],
    "table": [["0", "1", "1"], ["1", "0", "1"]],
}
LOCAL = {"method": "local"}

# A kind of claim, its kernel, changes to it, changes to kernels or targets, and the complaint.
CASES = [
    ("stationary laws", "stuck", {"laws": [LEFT]}, {}, "class is missing"),
    ("stationary laws", "stuck", {"laws": [LEFT, RIGHT, LEFT]}, {}, "out of place"),
    ("stationary laws", "stuck", {"target": "v"}, {"v": [ONLY_A]}, "out of place"),
    ("stationary laws", "stuck", {"laws": [BOTH]}, {}, "not on one closed class"),
    ("stationary laws", "synchronous", {"laws": [BOTH]}, {}, "not stationary"),
    ("stationary laws", "stuck", {"laws": [[["0", "a", "1"], ["1", "a", "3"]]]}, {}, "sum is not"),
    ("not ergodic", "stuck", {"kernel": "random"}, {}, "is ergodic"),
    ("not ergodic", "stuck", {"target": "v", "state": ["1", "a"]}, {"v": [ONLY_0]}, "weight 0"),
    (
        "not ergodic",
        "stuck",
        {"target": None, "kernel": "random", "state": ["1", "a"]},
        {"w #3": [ONLY_0]},
        "not in a closed class",
    ),
    ("ergodic", "metropolis", {"kernel": "stuck"}, {}, "never leads"),
    ("ergodic", "metropolis", {"kernel": "stuck", "target": None}, {}, "never leads"),
    ("ergodic", "metropolis", {"target": "v"}, {"v": [ONLY_0]}, "has weight 0"),
    (
        "ergodic",
        "metropolis",
        {"kernel": "k", "target": "v"},
        {"k": FLIP, "v": [ONLY_A]},
        "period 2",
    ),
    ("ergodic", "metropolis", LOCAL | {"kernel": "stuck"}, {}, "never updated"),
    ("ergodic", "metropolis", LOCAL | {"kernel": "random"}, {"gibbs(x) #3": FLIP}, "fails for"),
    ("invariant", "stuck", LOCAL | {"kernel": "update(y)"}, {}, "fails for"),
    ("invariant", "stuck", LOCAL, {"w #3": [{"variables": [], "table": []}]}, "weight 0"),
    ("invariant", "stuck", LOCAL | {"target": "v"}, {"v": [], "w #3": [ONLY_A]}, "another weight"),
    ("invariant", "stuck", {}, {"stuck": FLIP | {"table": [["0", "0", "1"]]}}, "lacks a row"),
    ("invariant", "stuck", {}, {"stuck": FLIP | {"table": [["0", "0", "2"]]}}, "sum is not"),
    ("reversible", "stuck", LOCAL | {"kernel": "cycle"}, {}, "fails for"),
    ("invariant", "exponential", {}, {"exponential": {"weights": ["1", "1"]}}, "sum is not"),
    ("invariant", "exponential", {}, {"exponential": {"weights": ["2", "-1"]}}, "negative"),
    ("invariant", "metropolis", {}, {"metropolis(x)": {"tie": "2"}}, "no probability"),
    ("ergodic", "choice", {}, {"choice": {"weights": [ONLY_0, ONLY_0 | {"table": []}]}}, "lacks"),
    (
        "not invariant",
        "choice",
        {},
        {"choice": {"weights": [ONLY_0, ONLY_0 | {"table": []}]}},
        "lacks",
    ),
    ("not invariant", "choice", {"kernel": "stuck", "left": "1"}, {}, "are equal"),
    ("sweep against average", "sweep", {"kernel": "random"}, {}, "no sweep"),
    ("closed form", "random", LOCAL | {"kernel": "choice"}, {}, "fixed mixture weights"),
    ("closed form", "random", LOCAL, {"w #3": [ONLY_A]}, "no weight of 0"),
    ("closed form", "random", {"initial": "v"}, {"v": [ONLY_0 | {"table": []}]}, "no weight"),
]


@pytest.mark.parametrize(("kind", "kernel", "change", "model", "complaint"), CASES)
def test_a_broken_hypothesis_is_rejected(kind, kernel, change, model, complaint):
    document = json.loads(FROZEN)
    claim = next(c for c in document["claims"] if (c["claim"], c["kernel"]) == (kind, kernel))
    for name, item in model.items():
        if isinstance(item, list):
            document["targets"][name] = item
        else:
            document["kernels"][name] = item if "kind" in item else document["kernels"][name] | item
    with pytest.raises(Rejected, match=complaint):
        check_claim(document, claim | change)

"""Merged paths against a brute force, on programs that Hypothesis writes."""

import textwrap
from fractions import Fraction
from unittest import mock

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from oracle import tossed_row

import exact_gibbs as eg
from exact_gibbs.sampler.enumeration import choice_tree
from exact_gibbs.sampler.enumeration.findings import RunPlan
from exact_gibbs.sampler.enumeration.readings import readings_of
from exact_gibbs.sampler.enumeration.rows import RowFinder
from exact_gibbs.sampler.merging import graph

PAIR = eg.Target({"x": range(3), "y": range(3)})

PROGRAM = """
import contextlib, itertools
G, BOX = 0, [0]

class Holder:
    value = 0
    def bump(self, rng):
        for _ in range(2):
            self.value = (self.value + rng.integers(2)) % 3
        return self.value

HOLDER = Holder()

def helper(t, rng):
    total = 0
    for _ in range(2):
        if rng.integers(2):
            t[0] = (t[0] + 1) % 3
            total += 1
    for _ in range(1):
        total += rng.integers(2)
    return total

def step(s, rng):
    global G
    G = BOX[0] = HOLDER.value = a = b = 0
    t, bag = [0, 0], set()
    peek = lambda: b
{body}
    {ending}
"""
PLACES = ["a", "b", "G", "BOX[0]", "HOLDER.value", "s[0]", "s[1]", "t[0]"]
VALUES = [*PLACES, "1", "peek()", "len(bag)", "next(iter(bag), 0)", *["rng.integers(2)"] * 5]
VALUES += ["helper(s, rng)", "helper(t, rng)", "HOLDER.bump(rng)", "abs(helper(t, rng))"]
VALUES += ["sum([helper(t, rng) for _ in range(1)])", "sum(map(helper, [t], [rng]))"]
PLAIN = ["t = s", "t = s[:]", "t = [0, 0]", "s = s[:]", "bag.add(8 * a)", "bag.discard(8 * b)"]
HEADERS = [
    *["for _ in range(2):"] * 3,
    "for _ in range(a + 1):",
    "for a in range(2):",
    "for b in s:",
    "for a, b in enumerate(t):",
    "for a, b in itertools.product([0, 1], [2]):",
    "for b in (x for x in t):",
    "for b in sorted(bag | {1}):",
    "if a:",
    "if rng.integers(2):",
    "with contextlib.suppress(KeyError):",
]
ENDINGS = ["return s", "return None", "return [(s[0] + a) % 3, (t[0] + G) % 3]", "s[1] = b % 3"]

values = st.sampled_from(VALUES)
assignments = st.builds("{} = ({} + {}) % 3".format, st.sampled_from(PLACES), values, values)


def blocks(statements):
    return st.lists(statements, min_size=1, max_size=3).map("\n".join)


def compound(statements):
    inner = blocks(statements).map(lambda block: textwrap.indent(block, "    "))
    jumps = st.sampled_from(["break", "continue"])
    return st.one_of(
        st.builds("{}\n{}".format, st.sampled_from(HEADERS), inner),
        st.builds("for _ in range(3):\n    if {}:\n        {}\n{}".format, values, jumps, inner),
        st.builds("n = 2\nwhile n > 0:\n    n -= 1\n    a = {}".format, values),
        st.builds("try:\n    [0][{}]\n{}\nexcept IndexError:\n{}".format, values, inner, inner),
    )


simple = assignments | st.sampled_from(PLAIN)
bodies = blocks(compound(simple | compound(simple)))


@pytest.mark.slow
@settings(phases=[Phase.generate, Phase.shrink])
@given(bodies, st.sampled_from(ENDINGS))
def test_merged_paths_have_the_rows_of_all_paths(body, ending):
    namespace = {}
    exec(PROGRAM.format(body=textwrap.indent(body, "    "), ending=ending), namespace)
    step = namespace["step"]
    rows = {state: tossed_row(step, list, state) for state in PAIR.states}
    assume(None not in rows.values())
    caller = readings_of(
        step, PAIR, [], like=[0, 0], encode=None, decode=None, generator=None
    ).caller
    plan = RunPlan(caller, {}, PAIR.domain, 10**5, is_audited=True)
    with (
        mock.patch.object(choice_tree, "_LONG_PATH", 1),
        mock.patch.object(graph, "_FEWEST_PATHS", 2),
        RowFinder(plan) as finder,
    ):
        findings = finder.rows(PAIR.states)
    assert findings.failure is None
    for state, row in rows.items():
        found = findings.rows[state].items()
        assert {PAIR.space.state(end): Fraction(str(mass)) for end, mass in found} == row

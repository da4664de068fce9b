"""The budget sets how large a comparison may be."""

import pytest

import exact_gibbs as eg
from exact_gibbs import comparison, models, prover
from exact_gibbs.budget import Budget

RING = models.ising(models.ring(4), [2, 3, 4, 5])


@pytest.mark.parametrize(
    ("ask", "work", "words"),
    [
        (lambda: comparison.best_order(RING), 1e6, "too many orders"),
        (lambda: comparison.best_weights(RING), 1e5, "search of weights on 16 states"),
        (
            lambda: comparison.efficiency_order(eg.systematic_scan(RING), eg.random_scan(RING)),
            1e7,
            "efficiency order on 16 states",
        ),
    ],
)
def test_a_small_budget_refuses(ask, work, words):
    with Budget(work), pytest.raises(eg.TooLargeError, match=words):
        ask()


def test_too_many_special_values_leave_a_claim_undecided():
    target = eg.Target({"x": range(3)}, [1, "a", "b"], assume=["a >= 0", "b >= 0"])
    with Budget(4e8):
        verdict = prover.invariance(eg.random_scan(target))
    assert verdict.status == "undecided" and "over 2 ways" in verdict.reason
    assert prover.invariance(eg.random_scan(target))

"""Each method of `solve`, and the recovery of fractions."""

import random

import numpy as np
import pytest
from flint import fmpq

from exact_gibbs.algebra.linalg.reconstruction import small_multiples
from exact_gibbs.algebra.linalg.solve import solve
from exact_gibbs.algebra.scalars.conversion import exact
from exact_gibbs.algebra.scalars.vectors import objects


@pytest.mark.parametrize("size", [3, 7])
@pytest.mark.parametrize(
    "entries",
    [["1/3"], ["sqrt(2)", "sqrt(3)"], ["a", "1/(1 + a)"], ["exp(1/2)"], ["a", "b"]],
    ids=["rational", "radicals", "one parameter", "one exponential", "two parameters"],
)
def test_the_solution_is_the_one_that_made_the_right_side(entries, size):
    generator = random.Random(0)
    values = [exact(text) for text in ["0", "1", "2", "-5", *entries]]
    matrix = objects(generator.choices(values, k=size * size)).reshape(size, size)
    matrix += 100 * np.eye(size, dtype=object)
    solution = objects(generator.choices(values, k=2 * size)).reshape(size, 2)
    assert (solve(matrix, matrix.dot(solution)) == solution).all()


def test_fractions_come_back_from_their_residues():
    prime, fractions = 2**127 - 1, [fmpq(1), fmpq(-3, 7), fmpq(0), fmpq(5, 14), fmpq(10**9, 11)]
    residues = [int(f.p) * pow(int(f.q), -1, prime) % prime for f in fractions]
    assert [fmpq(*pair) for pair in small_multiples(residues, prime)] == fractions
    assert small_multiples([random.Random(0).randrange(prime)], prime) is None

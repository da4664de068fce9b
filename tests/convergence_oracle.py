"""Matrices of `Fraction`s, and what follows from the definitions by brute force."""

from fractions import Fraction

import numpy as np
import sympy as sp
from hypothesis import strategies as st

import exact_gibbs as eg


def law(weights):
    return np.array([Fraction(w, sum(weights)) for w in weights])


@st.composite
def laws(draw, size, entries=(0, 0, 0, 1, 1, 2, 3)):
    return law(draw(st.lists(st.sampled_from(entries), min_size=size, max_size=size).filter(any)))


@st.composite
def matrices(draw, most=5):
    """Often reducible, periodic or not diagonalisable."""
    size = draw(st.integers(2, most))
    sure = st.sampled_from([law([int(i == j) for j in range(size)]) for i in range(size)])
    return np.array([draw(laws(size) | sure) for _ in range(size)])


def against(matrix, weights):
    """A kernel with any target, and its matrix and the target over the kernel's states."""
    target = eg.Target({"x": range(len(matrix))}, list(weights))
    kernel = eg.from_matrix(matrix.tolist(), target)
    places = [x for (x,) in kernel.states]
    return kernel, matrix[np.ix_(places, places)], weights[places]


def fractions(matrix):
    return np.array([[Fraction(int(v.p), int(v.q)) for v in row] for row in matrix.tolist()])


def powers(matrix, count):
    """K⁰, K¹, … up to but not including K^count."""
    power = np.identity(len(matrix), dtype=object)
    for _ in range(count):
        yield power
        power = power.dot(matrix)


def tv(row, pi):
    return sum(abs(row - pi)) / 2


def separation(row, pi):
    return max(1 - p / q for p, q in zip(row, pi) if q)


def chi_square(row, pi):
    if any(p and not q for p, q in zip(row, pi)):
        return sp.oo
    return sum((p - q) ** 2 / q for p, q in zip(row, pi) if q)


def discounted(matrix):
    """s = 1 − 1e-30 and Σ sⁿKⁿ, from which every long-run quantity is a limit."""
    s = 1 - sp.Rational(1, 10**30)
    return s, fractions((sp.eye(len(matrix)) - s * sp.Matrix(matrix.tolist())).inv(method="DM"))


def close(answer, approximation):
    """Whether an answer, which may be infinite, is the limit of a figure from `discounted`."""
    return approximation > 1e15 if answer == sp.oo else abs(answer - approximation) < 1e-15


def disordered_ring():
    """Six spins with no symmetry, so that recurrences are as long as they can be."""
    couplings = [2, 3, "5/2", "7/3", "3/2", "9/5"]
    return eg.models.ising(eg.models.ring(6), couplings, up=[1, "4/3", "6/5", 2, "1/2", "7/6"])

"""Sampler code as people write it, through `from_sampler` and `verify`.

Run it with `python -m benchmarks.samplers`. Times are CPU seconds without start-up.
"""

import itertools
import math
import time
from functools import partial

import numpy as np

import exact_gibbs as eg
from exact_gibbs import models
from exact_gibbs.text import typeset

BETA, SIDE = 0.4, 3
LATTICE = np.ones((SIDE, SIDE), int)


def on_a_ring(s, rng):
    i = rng.integers(12)
    dE = 2 * s[i] * (s[i - 1] + s[(i + 1) % 12])
    if dE <= 0 or rng.random() < np.exp(-BETA * dE):
        s[i] = -s[i]


def on_a_torus(s, rng):
    i, j = rng.integers(4, size=2)
    dE = 2 * s[i, j] * (s[i - 1, j] + s[i - 3, j] + s[i, j - 1] + s[i, j - 3])
    if dE <= 0 or rng.random() < np.exp(-BETA * dE):
        s[i, j] *= -1


def neighbours(i, j):
    return [((i + 1) % SIDE, j), ((i - 1) % SIDE, j), (i, (j + 1) % SIDE), (i, (j - 1) % SIDE)]


def metropolis(s, rng, beta=BETA, moves=1, bond=1):
    for _ in range(moves):
        i, j = rng.integers(SIDE), rng.integers(SIDE)
        dE = 2 * s[i, j] * (s[i - 1, j] + s[i - 2, j] + s[i, j - 1] + bond * s[i, j - 2])
        if dE <= 0 or rng.random() < np.exp(-beta * dE):
            s[i, j] *= -1


def wolff(s, rng):
    seed = rng.integers(SIDE), rng.integers(SIDE)
    spin, stack, join = s[seed], [seed], 1 - np.exp(-2 * BETA)
    s[seed] = -spin
    while stack:
        for site in neighbours(*stack.pop()):
            if s[site] == spin and rng.random() < join:
                s[site] = -spin
                stack.append(site)


def wolff_with_a_set(s, rng):
    seed = rng.integers(SIDE), rng.integers(SIDE)
    spin, cluster, stack, join = s[seed], {seed}, [seed], 1 - np.exp(-2 * BETA)
    while stack:
        for site in neighbours(*stack.pop()):
            if s[site] == spin and site not in cluster and rng.random() < join:
                cluster.add(site)
                stack.append(site)
    for site in cluster:
        s[site] = -spin


def energy(s):
    return -np.sum(s * (np.roll(s, 1, 0) + np.roll(s, 1, 1)))


def kawasaki(s, rng, moves=1):
    for _ in range(moves):
        a, b = tuple(rng.integers(SIDE, size=2)), tuple(rng.integers(SIDE, size=2))
        while s[a] == s[b]:
            a, b = tuple(rng.integers(SIDE, size=2)), tuple(rng.integers(SIDE, size=2))
        before = energy(s)
        s[a], s[b] = s[b], s[a]
        if rng.random() >= np.exp(-BETA * (energy(s) - before)):
            s[a], s[b] = s[b], s[a]


def cases():
    """Each as its name, the step, the target and the options."""
    ring = models.ising(models.ring(12), beta=BETA)
    every_beta = models.ising(models.grid(SIDE, SIDE, torus=True), assume="beta > 0")
    torus = models.ising(models.grid(SIDE, SIDE, torus=True), beta=BETA)
    large = models.ising(models.grid(4, 4, torus=True), beta=BETA)
    states = (s for s in itertools.product([1, -1], repeat=SIDE**2) if sum(s) == 1)
    weights = {s: math.exp(-BETA * energy(np.reshape(s, LATTICE.shape))) for s in states}
    five_up = eg.Target({f"s{i}": [1, -1] for i in range(SIDE**2)}, weights)
    like, sweep = {"like": LATTICE}, partial(metropolis, moves=SIDE**2)
    symbolic = like | {"parameters": ["beta"]}
    return [
        ("one Metropolis move, ring of 12", on_a_ring, ring, {"like": np.ones(12, int)}),
        ("the same without `like`", on_a_ring, ring, {}),
        ("one Metropolis move, 4×4 torus", on_a_torus, large, {"like": np.ones((4, 4), int)}),
        ("one Metropolis move", metropolis, torus, like),
        ("the same for every β > 0", metropolis, every_beta, symbolic),
        ("a sweep of nine moves", sweep, torus, like),
        ("the same for every β > 0", sweep, every_beta, symbolic),
        ("the same at β = 0.4, with one bond too weak", partial(sweep, bond=0.9), torus, like),
        ("Wolff, flipping as the cluster grows", wolff, torus, like),
        ("Wolff, with the cluster in a set", wolff_with_a_set, torus, like),
        ("Kawasaki with a redraw, five spins up", kawasaki, five_up, like),
        ("a sweep of nine such moves", partial(kawasaki, moves=SIDE**2), five_up, like),
    ]


def main():
    coin = eg.Target({"x": [0, 1]}, [1, math.e])
    eg.verify(eg.from_sampler(lambda x, rng: int(rng.random() < 0.7), coin))  # for the imports
    rows = []
    for name, step, target, options in cases():
        start = time.process_time()
        outcome = eg.verify(eg.from_sampler(step, target, **options)).outcome
        rows.append([name, f"{time.process_time() - start:.1f}", outcome])
    print(typeset.table(rows, ["step", "seconds", "result"]))


if __name__ == "__main__":
    main()

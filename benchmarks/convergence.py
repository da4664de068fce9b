"""Processor time of each convergence question on a disordered ring of 6 spins.

Run it with `python -m benchmarks.convergence`.
"""

import time

import exact_gibbs as eg
from exact_gibbs import comparison
from exact_gibbs.text import typeset

AGREEMENT = ["17/7", "31/11", "5/2", "23/13", "37/19", "9/5"]
UP = ["11/10", "4/3", "13/17", "29/23", "1/2", "7/6"]
START = (1,) * 6
QUESTIONS = {
    "distance at step 50": lambda k: eg.distance(k, 50),
    "mixing time at 1e-9": lambda k: eg.mixing_time(k, "1e-9"),
    "closed form": lambda k: comparison.closed_form(k, "s0", START).expr,
    "variance form": lambda k: comparison.variance_form(k, "s0", START).expr,
    "chi-square form": lambda k: comparison.chi_square_form(k, START).expr,
    "law form": lambda k: [f.expr for f in comparison.law_form(k, START, exact=True).values()],
    "phase forms": lambda k: [form.expr for form in comparison.phase_forms(k, "s0", START)],
    "autocovariance": lambda k: eg.autocovariance(k, "s0").expr,
    "asymptotic variance": lambda k: eg.asymptotic_variance(k, "s0", "update"),
    "error of 100 steps": lambda k: eg.average_error(k, "s0", START, 100, 10),
    "passage times": eg.passage_times,
    "fundamental matrix": eg.fundamental_matrix,
    "conductance": eg.conductance,
    "Dobrushin": eg.dobrushin,
    "100 runs of 1,000 steps": lambda k: eg.simulate(k, START, 1000, runs=100, seed=0),
}


def seconds(question, scan):
    kernel = scan(eg.models.ising(eg.models.ring(6), AGREEMENT, up=UP))
    before = time.process_time()
    question(kernel)
    return f"{time.process_time() - before:.2f}"


if __name__ == "__main__":
    scans = eg.random_scan, eg.systematic_scan
    rows = [[name, *(seconds(own, scan) for scan in scans)] for name, own in QUESTIONS.items()]
    print(typeset.table(rows, ["seconds", "random scan", "sweep"]))

"""Ten proved digits on large Ising grids at β = 0.4 with the field 0.1.

Run it with `python -m benchmarks.scale`. Each cell is one process, and includes building the scan.
"""

import resource
import time
from multiprocessing import get_context

import scipy.sparse.linalg  # noqa: F401  (start-up is not timed)

import exact_gibbs as eg
from exact_gibbs.text import typeset

UP, DOWN = (1,) * 16, (-1,) * 16
QUESTIONS = {
    "gap, 4×4": (4, eg.spectral_gap),
    "variance, 4×4": (4, lambda kernel: eg.asymptotic_variance(kernel, "s0_0")),
    "hitting times, 4×4": (4, lambda kernel: eg.hitting_times(kernel, DOWN)[UP]),
    "mixing time from a start, 4×4": (4, lambda kernel: eg.mixing_time(kernel, start=UP)),
    "variance, 4×5": (5, lambda kernel: eg.asymptotic_variance(kernel, "s0_0")),
}


def cell(question, scan):
    columns, ask = QUESTIONS[question]
    before = time.process_time()
    answer = str(ask(scan(eg.models.ising(eg.models.grid(4, columns), beta=0.4, field=0.1))))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return f"{time.process_time() - before:.1f} s, {megabytes} MB: {answer}"


def main():
    scans = eg.random_scan, eg.systematic_scan
    with get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        rows = [[name, *(pool.apply(cell, (name, scan)) for scan in scans)] for name in QUESTIONS]
    print(typeset.table(rows, ["", "random scan", "sweep"]))


if __name__ == "__main__":
    main()

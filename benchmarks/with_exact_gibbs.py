"""Each task through the public names, from the description of the model to the SymPy answer.

In every `with_` module, a task does its untimed preparation and returns the function to time. That
returns a function which gives the answer in a common form.
"""

import scipy.linalg
import scipy.sparse.csgraph
import scipy.sparse.linalg  # noqa: F401 (imports are left out of every tool's time)

import exact_gibbs as eg
from benchmarks import workloads
from exact_gibbs import comparison, prover


def kernel(model, scan):
    target = eg.Target(
        {f"v{i}": range(size) for i, size in enumerate(model.sizes)},
        factors=[([f"v{i}" for i in own], table) for own, table in model.factors],
    )
    blocks = [[f"v{i}" for i in block] for block in model.blocks]
    return (eg.random_scan if scan == "random" else eg.systematic_scan)(target, blocks)


def verify(model, scan):
    def work():
        own = kernel(model, scan)
        statuses = prover.invariance(own).status, prover.detailed_balance(own).status
        return lambda: [{"proved": True, "refuted": False}[status] for status in statuses]

    return work


def law(made, scan):
    rows = workloads.bare_matrix(made, scan)

    def work():
        (found,) = eg.stationary_laws(eg.from_matrix(rows), exact=True)
        return found.values

    return work


def mean(model, scan):
    def work():
        own = kernel(model, scan)
        value = eg.mean(own, "v0 == 0", own.target.states[0], workloads.STEPS, exact=True)
        return lambda: [value]

    return work


def recurrence(model, scan):
    def work():
        form = comparison.closed_form(
            kernel(model, scan), "v0 == 0", [0] * len(model.sizes), exact=True
        )
        form.expr  # noqa: B018 (the peers find only the recurrence)
        return lambda: form.polynomial.all_coeffs()

    return work


def charpoly(model, scan):
    def work():
        poly = eg.characteristic_polynomial(kernel(model, scan), exact=True)
        return lambda: [c.subs(workloads.CHECK_POINT) for c in poly.all_coeffs()]

    return work


def gap(model, scan):
    def work():
        bounds = eg.spectral_gap_bounds(kernel(model, scan), digits=10)
        return lambda: bounds

    return work

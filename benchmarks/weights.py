"""Every analysis, on the weights that people really use.

    python -m benchmarks.weights [--spins 3 4 6 9] [--only gap,law] [--weights floats,field]

Each cell builds a model and a scan, asks one question and prints the answer, in a process of its
own. The table gives the slowest cell of each question in processor seconds, and then every cell
that missed its goal. With free parameters a refusal within 2 s meets the goal too.
"""

import argparse
import contextlib
import io
import multiprocessing
import resource
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
import scipy.sparse.csgraph
import scipy.sparse.linalg  # noqa: F401  (start-up is not timed)

import exact_gibbs as eg
from exact_gibbs import cli, comparison
from exact_gibbs.cli import compare, rates, report, verify  # noqa: F401

matplotlib.use("Agg")
import matplotlib.pyplot

GOAL, SEARCH_GOAL, PARAMETER_GOAL, REFUSAL_GOAL, CAP = 2, 10, 10, 2, 12
RATES_GOAL = 3
LONGEST_NUMBER = 400  # characters

GRAPHS = {3: (1, 3), 4: (2, 2), 6: (2, 3), 9: (3, 3)}


def edges_of(spins):
    """A grid; for three spins, a triangle."""
    rows, columns = GRAPHS[spins]
    across = [(i, i + 1) for i in range(spins) if (i + 1) % columns]
    down = [(i, i + columns) for i in range(spins - columns)]
    return across + down + [(0, 2)] * (rows == 1)


def ising(spins, pair, single=None):
    """The factors of an Ising model, from formulas in a and b for an edge and in a for a spin."""
    factors = [
        ((f"s{i}", f"s{j}"), pair(k).replace("A", f"s{i}").replace("B", f"s{j}"))
        for k, (i, j) in enumerate(edges_of(spins))
    ]
    return factors + [((f"s{i}",), single.replace("A", f"s{i}")) for i in range(spins) if single]


def network(spins):
    """A Bayesian network on the same graph, with four-digit tables."""
    rng, factors = np.random.default_rng(spins), []
    for child in range(spins):
        parents = [i for i, j in edges_of(spins) if j == child]
        ups = rng.integers(500, 9500, 2 ** len(parents)).tolist()
        table = [f"0.{p:04}" for up in ups for p in (up, 10_000 - up)]
        factors.append((tuple(f"s{i}" for i in [*parents, child]), table))
    return factors


def couplings(spins, digits):
    values = np.random.default_rng(spins).normal(size=len(edges_of(spins))).round(digits).tolist()
    return ising(spins, lambda k: f"exp({values[k]!r}*A*B)")


WEIGHTS = {
    "integers": lambda spins: ising(spins, lambda _: "(3 + A*B)/2"),
    "beta": lambda spins: ising(spins, lambda _: "exp(0.4*A*B)"),
    "field": lambda spins: ising(spins, lambda _: "exp(0.4*A*B)", "exp(0.04*A)"),
    "decimals": lambda spins: couplings(spins, 2),
    "floats": lambda spins: couplings(spins, 17),
    "network": network,
    "one-parameter": lambda spins: ising(spins, lambda _: "exp(beta*A*B)"),
    "two-parameters": lambda spins: ising(spins, lambda _: "exp(beta*A*B)", "exp(h*A)"),
}


class Cell:
    """One model and scan."""

    def __init__(self, weights, spins, scan, folder):
        self.factors, self.scan, self.folder = WEIGHTS[weights](spins), scan, Path(folder)
        self.assume = {"one-parameter": ["beta > 0"], "two-parameters": ["beta > 0", "h > 0"]}.get(
            weights, []
        )
        self.names = [f"s{i}" for i in range(spins)]
        self.up, self.down = (1,) * spins, (-1,) * spins

    @property
    def target(self):
        variables = dict.fromkeys(self.names, (1, -1))
        return eg.Target(variables, factors=self.factors, assume=self.assume)

    @property
    def kernel(self):
        return getattr(eg, self.scan)(self.target)

    @property
    def scans(self):
        target = self.target
        return {"sweep": eg.systematic_scan(target), "random": eg.random_scan(target)}

    def command(self, name, *options):
        """Runs a command on the model's file, and raises if that fails."""
        path = self.folder / "model.toml"
        lines = ["format = 1", f"assume = {self.assume!r}", "[variables]"]
        lines += [f"{name} = [1, -1]" for name in self.names]
        for names, weight in self.factors:
            lines += ["[[factors]]", f"variables = {list(names)!r}", f"weight = {weight!r}"]
        path.write_text("\n".join(lines))
        with contextlib.redirect_stdout(output := io.StringIO()):
            status = cli.main([name, str(path), *options])
        if status:
            raise eg.TooLargeError(f"exit status {status}")
        return output.getvalue()


def _form(form):
    return form, form(10), form.limit, form.rate


def _plot(axes):
    axes.figure.savefig(io.BytesIO(), format="svg")


QUESTIONS = {
    "verify": lambda c: eg.verify(c.kernel),
    "target.mean": lambda c: c.target.mean("s0"),
    "law": lambda c: eg.law(c.kernel, c.up, 10),
    "mean": lambda c: eg.mean(c.kernel, "s0", c.up, 10),
    "stationary_laws": lambda c: eg.stationary_laws(c.kernel)[0],
    "classes": lambda c: eg.classes(c.kernel),
    "time_reversal": lambda c: eg.time_reversal(c.kernel),
    "distance": lambda c: eg.distance(c.kernel, 10),
    "distance from a start": lambda c: eg.distance(c.kernel, 10, c.up),
    "separation": lambda c: eg.distance(c.kernel, 10, metric="separation"),
    "chi-square": lambda c: eg.distance(c.kernel, 10, c.up, "chi-square"),
    "mixing_time": lambda c: eg.mixing_time(c.kernel),
    "spectral_gap": lambda c: eg.spectral_gap(c.kernel),
    "relaxation_time": lambda c: eg.relaxation_time(c.kernel),
    "operator_norm": lambda c: eg.operator_norm(c.kernel),
    "maximal_correlation": lambda c: eg.maximal_correlation(c.target),
    "spectrum": lambda c: eg.spectrum(c.kernel),
    "characteristic_polynomial": lambda c: eg.characteristic_polynomial(c.kernel),
    "asymptotic_variance": lambda c: eg.asymptotic_variance(c.kernel, "s0"),
    "variance by update": lambda c: eg.asymptotic_variance(c.kernel, "s0", "update"),
    "autocorrelation_time": lambda c: eg.autocorrelation_time(c.kernel, "s0"),
    "effective_sample_size": lambda c: eg.effective_sample_size(c.kernel, "s0"),
    "autocovariance": lambda c: _form(eg.autocovariance(c.kernel, "s0")),
    "average_error": lambda c: eg.average_error(c.kernel, "s0", c.up, 1000),
    "hitting_times": lambda c: eg.hitting_times(c.kernel, c.down),
    "hitting_probabilities": lambda c: eg.hitting_probabilities(c.kernel, c.down, c.up),
    "absorption": lambda c: eg.absorption(c.kernel).times,
    "kemeny_constant": lambda c: eg.kemeny_constant(c.kernel),
    "passage_times": lambda c: eg.passage_times(c.kernel),
    "fundamental_matrix": lambda c: eg.fundamental_matrix(c.kernel),
    "conductance": lambda c: eg.conductance(c.kernel),
    "dobrushin": lambda c: eg.dobrushin(c.kernel),
    "coupon_collector": lambda c: eg.coupon_collector(c.kernel),
    "closed_form": lambda c: _form(comparison.closed_form(c.kernel, "s0", c.up)),
    "variance_form": lambda c: _form(comparison.variance_form(c.kernel, "s0", c.up)),
    "probability_form": lambda c: _form(comparison.probability_form(c.kernel, "s0 == s1", c.up)),
    "chi_square_form": lambda c: _form(comparison.chi_square_form(c.kernel, c.up)),
    "phase_forms": lambda c: comparison.phase_forms(c.kernel, "s0", c.up),
    "law_form": lambda c: comparison.law_form(c.kernel, c.up),
    "sweep_vs_average": lambda c: comparison.sweep_vs_average(c.target),
    "compare": lambda c: comparison.compare(c.scans),
    "compare by a mean": lambda c: comparison.compare(c.scans, "s0", c.up),
    "compare by variance": lambda c: comparison.compare(c.scans, "s0", by="variance"),
    "compare by mixing": lambda c: comparison.compare(c.scans, by="mixing_time"),
    "peskun_order": lambda c: comparison.peskun_order(*_gibbs_and_metropolis(c.target)),
    "efficiency_order": lambda c: comparison.efficiency_order(*_gibbs_and_metropolis(c.target)),
    "best_order": lambda c: comparison.best_order(c.target, c.names[:3] + _rest(c.names)),
    "best_weights": lambda c: comparison.best_weights(c.target),
    "simulate": lambda c: eg.simulate(c.kernel, c.up, 100, runs=100, seed=0).mean("s0")[-1],
    "plot.distances": lambda c: _plot(eg.plot.distances(c.scans, c.up)),
    "command verify": lambda c: c.command("verify"),
    "command rates": lambda c: c.command("rates"),
    "command compare": lambda c: c.command("compare"),
    "command report": lambda c: c.command("report", "-o", str(c.folder / "report.html")),
}
SEARCHES = {"best_order", "best_weights", "passage_times", "fundamental_matrix", "law_form"}
SEARCHES |= {"spectrum", "characteristic_polynomial", "command report"}
BOTH_SCANS_AT_ONCE = (
    "target",
    "maximal",
    "sweep_vs",
    "compare",
    "pes",
    "effic",
    "best",
    "plot",
    "com",
)


def _gibbs_and_metropolis(target):
    barker = [eg.metropolis(target, name, rule="barker") for name in target.variables]
    lazy = eg.mixture([eg.random_scan(target, barker), eg.random_scan(target) ** 0])
    return eg.random_scan(target), lazy


def _rest(names):
    """The other spins as one block, since the orders of nine updates are too many to try."""
    return [tuple(names[3:])] if names[3:] else []


def _run(question, weights, spins, scan, pipe):
    resource.setrlimit(resource.RLIMIT_CPU, (CAP, CAP))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        started, outcome = time.process_time(), "answered"
        try:
            answer = QUESTIONS[question](Cell(weights, spins, scan, folder))
            text = str(answer)
            parts = list(answer.values()) if isinstance(answer, dict) else [answer]
            is_number = getattr(parts[0], "is_number", False)
            if is_number and len(text) > LONGEST_NUMBER * len(parts):
                outcome = f"printed {len(text):,} characters"
            elif question == "command rates" and "past the limit" in text:
                outcome = "left a figure out"
        except eg.ExactGibbsError as error:
            outcome = f"refused: {str(error)[:100]}"
        pipe.send((time.process_time() - started, outcome))


def measure(*cell):
    """The seconds that a cell takes, and how it ends."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(*cell, theirs))
    process.start()
    process.join()
    return ours.recv() if ours.poll() else (CAP, "stopped" if process.exitcode < 0 else "crashed")


def meets_goal(question, weights, seconds, outcome):
    if "parameter" in weights:
        if outcome.startswith("refused"):
            return seconds <= REFUSAL_GOAL
        return seconds <= PARAMETER_GOAL and outcome not in ("stopped", "crashed")
    goal = SEARCH_GOAL if question in SEARCHES else GOAL
    if question == "command rates":  # it covers both scans
        goal = RATES_GOAL
    return outcome == "answered" and seconds <= goal


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spins", type=int, nargs="+", default=list(GRAPHS), choices=GRAPHS)
    parser.add_argument("--only", default=",".join(QUESTIONS), help="questions, with commas")
    parser.add_argument("--weights", default=",".join(WEIGHTS), help="kinds, with commas")
    options = parser.parse_args()
    for name in dir(eg):  # import everything before the processes are forked
        getattr(eg, name)
    for question in options.only.split(","):
        scans = ["random_scan", "systematic_scan"][
            : 1 if question.startswith(BOTH_SCANS_AT_ONCE) else 2
        ]
        slowest, misses = defaultdict(float), []
        for cell in product(options.weights.split(","), options.spins, scans):
            seconds, outcome = measure(question, *cell)
            slowest[cell[0]] = max(slowest[cell[0]], seconds)
            if not meets_goal(question, cell[0], seconds, outcome):
                misses.append(f"    MISS {' '.join(map(str, cell))}: {seconds:.1f} s, {outcome}")
        times = "  ".join(f"{weights} {seconds:.2f}" for weights, seconds in slowest.items())
        print(f"{question:26}{times}", *misses, sep="\n", flush=True)


if __name__ == "__main__":
    main()

"""The running example, computed afresh and laid out for the terminal."""

from collections.abc import Iterator

from exact_gibbs.analysis.closed_forms.closed_form import closed_form
from exact_gibbs.comparison.sweep_average import sweep_vs_average
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.scans import random_scan, systematic_scan
from exact_gibbs.prover.verification import verify
from exact_gibbs.targets.models import two_spins
from exact_gibbs.targets.target import Target
from exact_gibbs.text.typeset import matrix_text, state_labels, table, text

_START = (1, 1)
_VALUE = "1/2"
_COLUMNS = ["any r", f"r = {_VALUE}"]  # each target and kernel comes in these two versions

Scans = dict[str, list[Kernel]]


def lines() -> Iterator[str]:
    """The target, the two scans' matrices, their verdicts, and their means and rates."""
    general = two_spins(assume="-1 < r < 1")
    targets = [general, general.subs(r=_VALUE)]
    scans: Scans = {
        "sweep": [systematic_scan(target) for target in targets],
        "random scan": [random_scan(target) for target in targets],
    }
    labels = state_labels(general.states)
    yield f"Two spins x, y in {{+1, -1}} with weight 1 + r*x*y, for {general.domain}.\n"
    laws = [[column, *map(text, target.pi)] for column, target in zip(_COLUMNS, targets)]
    yield table(laws, ["π", *labels])
    yield f"\n1. Two ways to schedule the Gibbs updates Kx and Ky (at r = {_VALUE})\n"
    yield from _matrices(targets, scans, labels)
    yield f"\n2. Verdicts, for {general.domain}\n"
    yield from _verdicts(scans)
    yield f"\n3. Means after n steps from {labels[0]}\n"
    yield from _means_and_rates(scans)


def _matrices(targets: list[Target], scans: Scans, labels: list[str]) -> Iterator[str]:
    """The two matrices side by side, and an entry in which they differ."""
    titles = ["sweep: Kx Ky", "random scan: (Kx + Ky)/2"]
    blocks = [
        [title, *matrix_text(numeric.matrix, labels).splitlines()]
        for title, (_, numeric) in zip(titles, scans.values())
    ]
    yield table((left, "   ", right) for left, right in zip(*blocks))
    # No result is None, since the two matrices differ for both targets.
    entries = list(filter(None, map(sweep_vs_average, targets)))
    ends = entries[0].start, entries[0].end
    move = " → ".join(labels[targets[0].states.index(state)] for state in ends)
    yield "\nA product is not an average:\n"
    rows = [
        [f"{move} under Kx Ky", *(text(entry.sweep) for entry in entries)],
        [f"{move} under (Kx + Ky)/2", *(text(entry.average) for entry in entries)],
    ]
    yield table(rows, ["", *_COLUMNS])


def _verdicts(scans: Scans) -> Iterator[str]:
    """Each scan's verdicts for every r, and the flows that show the sweep is not reversible."""
    results = {name: verify(general) for name, (general, _) in scans.items()}
    rows = [
        [name, *(verdict.status for verdict in result.verdicts), result.outcome]
        for name, result in results.items()
    ]
    yield table(rows, ["", *(verdict.claim for verdict in results["sweep"].verdicts), "so it is"])
    yield f"\nThe sweep need not be reversible. At r = {_VALUE}:"
    yield from (f"  {line}" for line in verify(scans["sweep"][1]).detailed_balance.working())


def _means_and_rates(scans: Scans) -> Iterator[str]:
    """The closed form of each spin's mean under each scan, and then the rates of E[y]."""
    means, rates = [], {}
    for name, spin in [("random scan", "x"), ("random scan", "y"), ("sweep", "y"), ("sweep", "x")]:
        forms = [closed_form(kernel, spin, _START) for kernel in scans[name]]
        tails = [text(form.tail) for form in forms]
        means.append([f"{name}, E[{spin}]", *tails, f"n >= {forms[0].valid_from}"])
        if spin == "y":
            rates[name] = [text(form.rate) for form in forms]
    yield table(means, ["", *_COLUMNS, "holds for"])
    yield "\n4. Rates of E[y]; smaller is faster\n"
    yield table(
        ([name, kernels[0].cost, *rates[name]] for name, kernels in scans.items()),
        ["", "updates a step", *(f"per step, {column}" for column in _COLUMNS)],
    )

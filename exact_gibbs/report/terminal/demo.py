"""The running example, computed afresh and laid out for the terminal."""

from collections.abc import Iterator

from exact_gibbs.analysis.closed_forms.closed_form import closed_form
from exact_gibbs.comparison.sweep_average import sweep_vs_average
from exact_gibbs.kernels.scans import random_scan, systematic_scan
from exact_gibbs.prover.verification import verify
from exact_gibbs.targets.models import two_spins
from exact_gibbs.text import typeset
from exact_gibbs.text.typeset import table, text

_START = (1, 1)
_VALUE = "1/2"


def lines() -> Iterator[str]:
    general = two_spins(assume="-1 < r < 1")
    targets = general, general.subs(r=_VALUE)
    columns = ["any r", f"r = {_VALUE}"]
    scans = {
        "sweep": [systematic_scan(target) for target in targets],
        "random scan": [random_scan(target) for target in targets],
    }
    labels = typeset.state_labels(general.states)
    yield f"Two spins x, y in {{+1, -1}} with weight 1 + r*x*y, for {general.domain}.\n"
    yield table([[c, *map(text, t.pi)] for c, t in zip(columns, targets)], ["π", *labels])

    yield f"\n1. Two ways to schedule the Gibbs updates Kx and Ky (at r = {_VALUE})\n"
    titles = ["sweep: Kx Ky", "random scan: (Kx + Ky)/2"]
    blocks = [
        [title, *typeset.matrix_text(kernels[1].matrix, labels).splitlines()]
        for title, kernels in zip(titles, scans.values())
    ]
    yield table((left, "   ", right) for left, right in zip(*blocks))
    entries = [found for target in targets if (found := sweep_vs_average(target))]
    move = " → ".join(labels[general.states.index(s)] for s in (entries[0].start, entries[0].end))
    yield "\nA product is not an average:\n"
    yield table(
        [
            [f"{move} under Kx Ky", *(text(entry.sweep) for entry in entries)],
            [f"{move} under (Kx + Ky)/2", *(text(entry.average) for entry in entries)],
        ],
        ["", *columns],
    )

    yield f"\n2. Verdicts, for {general.domain}\n"
    results = {name: verify(kernels[0]) for name, kernels in scans.items()}
    yield table(
        ([name, *(v.status for v in own.verdicts), own.outcome] for name, own in results.items()),
        ["", *(verdict.claim for verdict in results["sweep"].verdicts), "so it is"],
    )
    yield f"\nThe sweep need not be reversible. At r = {_VALUE}:"
    yield from (f"  {line}" for line in verify(scans["sweep"][1]).detailed_balance.working())

    yield f"\n3. Means after n steps from {labels[0]}\n"
    cases = [("random scan", "x"), ("random scan", "y"), ("sweep", "y"), ("sweep", "x")]
    forms = {(name, f): [closed_form(k, f, _START) for k in scans[name]] for name, f in cases}
    yield table(
        (
            [f"{name}, E[{f}]", *(text(form.tail) for form in own), f"n >= {own[0].valid_from}"]
            for (name, f), own in forms.items()
        ),
        ["", *columns, "holds for"],
    )

    yield "\n4. Rates of E[y]; smaller is faster\n"
    yield table(
        (
            [name, own[0].cost, *(text(f.rate) for f in forms[name, "y"])]
            for name, own in scans.items()
        ),
        ["", "updates a step", *(f"per step, {column}" for column in columns)],
    )

"""`exact-gibbs demo`."""

from argparse import Namespace

from exact_gibbs.cli.options import keeping_inputs, show
from exact_gibbs.kernels.scans import random_scan, systematic_scan
from exact_gibbs.report.terminal import demo
from exact_gibbs.targets.models import two_spins


def run(arguments: Namespace) -> int:
    """Print the running example, or with `--html` write its page."""
    if arguments.html is None:
        show("\n".join(demo.lines()))
        return 0
    # The page needs Matplotlib and Jinja, which the text should not wait for.
    from exact_gibbs.cli.report import write
    from exact_gibbs.report.html.study import Study

    target = two_spins(assume="-1 < r < 1")
    scans = {"sweep": systematic_scan(target), "random scan": random_scan(target)}
    note = "The spins x and y have weight 1 + r*x*y, so they agree with probability (1 + r)/2."
    with keeping_inputs(arguments.html):
        write(Study(scans, "y"), arguments.html, "Two spins: sweep or random scan?", [note])
    return 0

"""`--certificate FILE`, for the subcommands that take it."""

import sys
from argparse import Namespace

from exact_gibbs import progress
from exact_gibbs.certificates.writer import Certificate, summary
from exact_gibbs.errors import printable
from exact_gibbs.formats.load import Model


def write_certificate(certificate: Certificate, arguments: Namespace, model: Model) -> None:
    """Write the file, and say what it holds and lacks. JSON output stays pure JSON."""
    path = arguments.certificate
    certificate.notes += model.notes
    contents = "\n".join(summary(certificate.write(path)))
    progress.clear()
    print(
        printable(f"\nWrote {path}: {contents}"), file=sys.stderr if arguments.json else sys.stdout
    )

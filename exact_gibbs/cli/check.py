"""`exact-gibbs check`. It needs no third-party package."""

import io
import sys
from argparse import Namespace
from contextlib import redirect_stderr, redirect_stdout

from exact_gibbs import progress
from exact_gibbs.certificates.checker.certificate import main


def run(arguments: Namespace) -> int:
    """Check the certificate; the checker's own status is the command's."""
    # The checker knows nothing of the line of progress, so its words wait until that is cleared.
    with redirect_stdout(io.StringIO()) as proved, redirect_stderr(io.StringIO()) as complaint:
        status = main([arguments.certificate])
    progress.clear()
    print(proved.getvalue(), end="")
    print(complaint.getvalue(), end="", file=sys.stderr)
    return status

"""`exact-gibbs check`. It imports no third-party package."""

from argparse import Namespace

from exact_gibbs.certificates.checker.certificate import main


def run(arguments: Namespace) -> int:
    """Check the certificate; the checker's own status is the command's."""
    return main([arguments.certificate])

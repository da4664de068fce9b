"""`exact-gibbs check`. It imports no third-party package."""

from argparse import Namespace

from exact_gibbs.certificates.checker.certificate import main


def run(arguments: Namespace) -> int:
    return main([arguments.certificate])

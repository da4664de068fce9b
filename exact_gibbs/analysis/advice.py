"""What to suggest when an exact answer is too large to find."""

from collections.abc import Iterator
from contextlib import contextmanager

from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.kernel import Kernel


@contextmanager
def suggesting_bounds(function: str, kernel: Kernel) -> Iterator[None]:
    """Make a refusal name the function that gives bounds, unless parameters rule those out."""
    try:
        yield
    except TooLargeError as error:
        if kernel.parameters:
            raise
        raise TooLargeError(f"{error}; or try {function}, which gives proved digits") from None

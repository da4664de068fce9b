"""Recognising a question about a kernel that has been asked before."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from uuid import UUID, uuid4, uuid5

from exact_gibbs.kernels.kernel import Kernel, require_kernel

T = TypeVar("T")


def remembered(kernel: Kernel, key: Hashable, compute: Callable[[], T]) -> T:
    """`compute()`, which is called only the first time for this kernel and key."""
    return require_kernel(kernel).memo.once(key, compute)


def is_plain(argument: Any) -> bool:
    """Whether its `repr` says all that there is to it, and it cannot change."""
    if isinstance(argument, tuple):
        return all(map(is_plain, argument))
    return isinstance(argument, str | int | None)


def question_about(kernel: Kernel, *arguments: Any) -> UUID | None:
    """The same for the same kernel and plain arguments, so that the answers are `==`."""
    if not is_plain(arguments):
        return None
    return uuid5(remembered(kernel, "identity", uuid4), repr(arguments))

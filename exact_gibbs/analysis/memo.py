"""Results about a kernel that are kept as long as it is."""

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

from exact_gibbs.kernels.kernel import Kernel, require_kernel

T = TypeVar("T")


def remembered(kernel: Kernel, key: Hashable, compute: Callable[[], T]) -> T:
    """`compute()`, which is called only the first time for this kernel and key."""
    if key not in require_kernel(kernel).memo:
        kernel.memo[key] = compute()
    return cast(T, kernel.memo[key])

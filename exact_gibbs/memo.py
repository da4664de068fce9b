"""Results that are kept with the object that they are about."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo(dict[Any, Any]):
    """A cache. It is pickled empty, since all that it holds can be computed again."""

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, which is called only the first time for this key."""
        if key not in self:
            self[key] = compute()
        result: T = self[key]
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

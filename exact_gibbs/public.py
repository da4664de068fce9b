"""Keeps the attributes that only the package itself uses out of a user's sight."""

from abc import ABCMeta
from collections.abc import Iterable
from typing import ClassVar


class _PublicClass(ABCMeta):
    """Tab completion and `help` ask the class for its names, as well as the object."""

    _documented: tuple[str, ...]

    def __dir__(cls) -> Iterable[str]:
        special = [name for name in super().__dir__() if name.startswith("__")]
        return [*special, *cls._documented]


class Public(metaclass=_PublicClass):
    """A base for classes that users handle: `dir` lists `_documented` and the special methods.

    Every other attribute works as before, so the modules of the package can share it.

    >>> class Answer(Public):
    ...     _documented = ("value",)
    ...     value, workings = 1, "long"
    >>> [name for name in dir(Answer()) if not name.startswith("__")]
    ['value']
    """

    _documented: ClassVar[tuple[str, ...]] = ()

    def __dir__(self) -> Iterable[str]:
        return dir(type(self))

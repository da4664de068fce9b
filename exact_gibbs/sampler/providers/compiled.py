"""Numba and C libraries, whose generators can be neither patched nor watched.

A rare draw in there would pass every replay. So the objection is to reaching such code at all.
"""

import ctypes
import gc
import importlib
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, Any

from exact_gibbs.sampler.frames import package_of
from exact_gibbs.sampler.instructions import names_in, nested
from exact_gibbs.sampler.providers.provider import Objection, Provider

if TYPE_CHECKING:
    from exact_gibbs.sampler.audit.object_graph import ObjectGraph

_C_FUNCTION: Any = ctypes.CFUNCTYPE(None).__base__


class CtypesProvider(Provider):
    """Any C library or function is objected to, since nothing shows what it does."""

    def objection_to_objects(self, graph: "ObjectGraph") -> Objection | None:
        for name, value, _ in graph.slots:
            if isinstance(value, (ctypes.CDLL, _C_FUNCTION)) or value is ctypes:
                return Objection(
                    f"the step calls compiled code through `{name}`, which may keep state or "
                    "have randomness that is not intercepted; tabulate its values before the step",
                    name,
                )
        return None


class NumbaProvider(Provider):
    """A compiled function is allowed if its Python source makes no draw."""

    def __init__(self, compiles: Sequence[Provider]) -> None:
        self.compiles = compiles
        """The libraries whose draws Numba replaces with its own."""

    def install(self, undo: ExitStack, graph: "ObjectGraph") -> None:
        """Numba lists the draws that it knows at its first compilation, which must be unpatched."""
        if "numba" in map(package_of, map(type, graph.objects.values())):
            _compile_once()

    def objection_to_objects(self, graph: "ObjectGraph") -> Objection | None:
        """To a compiled class, and to a compiled function whose source may draw."""
        for name, value, _ in graph.slots:
            if not (home := str(type(value).__module__)).startswith("numba."):
                continue
            if "jitclass" in home:
                return Objection(
                    f"`{name}` is a Numba class, whose state cannot be watched in compiled "
                    "code; set NUMBA_DISABLE_JIT=1",
                    name,
                )
            source = getattr(getattr(value, "_dispatcher", value), "py_func", None)
            if source is not None and self._may_draw(source):
                return Objection(
                    f"`{source.__code__.co_name}` draws in compiled code, which cannot be "
                    "intercepted; pass its `py_func`, or set NUMBA_DISABLE_JIT=1",
                    "random",
                    nested(source.__code__),
                )
        return None

    def _may_draw(self, source: Any) -> bool:
        """Whether a function mentions `random`, or a source of draws under any other name."""
        names = names_in(source.__code__)
        values = [source.__globals__[name] for name in names if name in source.__globals__]
        values += gc.get_referents(*(source.__closure__ or ()))
        return "random" in names or any(map(self._is_source, values))

    def _is_source(self, value: Any) -> bool:
        """Whether it is a module of draws or a function of one, which may be patched by now."""
        owner, home = getattr(value, "__self__", value), getattr(value, "__module__", None)
        for provider in self.compiles:
            sources = (*provider.modules, *provider.global_generators, *provider.stand_ins.values())
            if any(owner is source for source in sources):
                return True
            if any(home == module.__name__ for module in provider.modules):
                return True
        return False


@cache
def _compile_once() -> None:
    """Compile a trivial function, so that Numba loads its tables."""
    importlib.import_module("numba").njit(lambda: 0)()

"""Watches for what makes a step more than a function of its state and the intercepted draws."""

import ctypes
import dis
import gc
import os
import pickle
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np
import sympy.core.random

from exact_gibbs.sampler.audit.hidden_state import hidden_state, never_read
from exact_gibbs.sampler.audit.object_graph import (
    ObjectGraph,
    Slot,
    UserCode,
    entries,
    names_in,
    nested,
)
from exact_gibbs.sampler.frames import here, is_trusted_library, place
from exact_gibbs.sampler.providers.generators import GLOBAL_NUMPY, GLOBAL_PYTHON, SPENT
from exact_gibbs.sampler.providers.patches import generator_for
from exact_gibbs.sampler.run import ACTIVE, CannotFollow

_CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime"}
_CLOCKS |= {f"{name}_ns" for name in _CLOCKS} | {"now", "utcnow", "today", "localtime", "gmtime"}
_ENTROPY = {"urandom", "getrandom"}
_SUSPECTS = _CLOCKS | _ENTROPY | {"random", "getrandbits"}
_SYMPY = (sympy.core.random.rng, sympy.core.random._assumptions_rng)
_MEND = "draw from the step's `rng` argument, or from the global `numpy.random` or `random`"
_TORCH_DRAWS = {"rand", "randn", "randint", "randperm", "bernoulli", "multinomial", "normal"}
_TORCH_DRAWS |= {"poisson", "binomial", "uniform", "random", "exponential", "geometric", "dropout"}
_TORCH_DRAWS |= {name + end for name in _TORCH_DRAWS for end in ("_", "_like")} | {"manual_seed"}
_SUSPECTS |= _TORCH_DRAWS
_TORCH = "drew from PyTorch's generator, a source of randomness"
_JAX = "drew from JAX's `jax.random`, a source of randomness"
_JAX_RANDOM = os.path.join("jax", "_src", "random")
_C_FUNCTION: Any = ctypes.CFUNCTYPE(None).__base__
_LIBRARIES = {"torch": "PyTorch", "jax": "JAX"}
_PRIVATE = "drew from a private generator"


def _bits(value: Any) -> Any:
    """The object that holds a generator's state; None for what is no generator."""
    kind = type(value)
    if issubclass(kind, np.random.Generator | np.random.RandomState):
        return value._bit_generator
    is_bits = kind is random.Random or issubclass(kind, np.random.BitGenerator) or _is_torchs(value)
    return value if is_bits else None


def _is_torchs(value: Any) -> bool:
    return type(value).__name__ == "Generator" and type(value).__module__.startswith("torch")


def _state(bits: Any) -> bytes:
    if _is_torchs(bits):
        return bytes(bits.get_state().numpy())
    return pickle.dumps(bits.getstate() if isinstance(bits, random.Random) else bits.state)


def _differences(before: ObjectGraph, after: ObjectGraph) -> list[str]:
    """The names whose values differ. A name that is new comes before the object that holds it."""
    old, new = defaultdict[str, list[Hashable]](list), defaultdict[str, list[Hashable]](list)
    for summaries, graph in ((old, before), (new, after)):
        for name, summary in graph.contents:
            summaries[name].append(summary)
    names = [name for name in {**new, **old} if old.get(name) != new.get(name)]
    return sorted(names, key=lambda name: name in old)


def library_in_the_way(graph: ObjectGraph) -> str:
    """A sentence that names PyTorch or JAX if the step uses one; else nothing."""
    homes = {
        str(getattr(value, "__name__" if isinstance(value, ModuleType) else "__module__", ""))
        for value in graph.objects.values()
        if isinstance(value, ModuleType) or not graph.user_code.has_class(type(value))
    }
    packages = {home.partition(".")[0].removesuffix("lib") for home in homes}
    names = [name for package, name in _LIBRARIES.items() if package in packages]
    return f"the step uses {names[0]}, whose draws and arrays cannot be followed" if names else ""


class LeakDetector:
    """Remembers the real generators and all that the step reaches, to see if they change."""

    def __init__(self, user_code: UserCode, roots: Sequence[Slot]) -> None:
        self.user_code, self.roots = user_code, roots
        self.graph = ObjectGraph(user_code, roots)
        kinds = set(np.random.BitGenerator.__subclasses__())
        self.states: dict[Any, bytes] = {}
        self._remember(item for item in gc.get_objects() if type(item) in kinds)
        torchs = getattr(sys.modules.get("torch"), "default_generator", None)
        self._remember((GLOBAL_PYTHON, torchs, *self.graph.objects.values()))
        self.executed: dict[int, CodeType] = {}
        self.heard: CannotFollow | None = None
        self.changed: set[str] = set()

    def _remember(self, items: Iterable[Any]) -> None:
        for bits in filter(None, map(_bits, items)):
            if bits not in SPENT and bits not in self.states:
                self.states[bits] = _state(bits)

    def line_of(self, name: str, codes: Iterable[CodeType] = ()) -> str:
        """The first line that mentions a name, by default in the step's own code."""
        for code in codes or self._codes():
            for step in dis.get_instructions(code):
                if step.argval == name and step.opname.startswith("LOAD") and step.positions:
                    return place(code, step.positions.lineno)
        return ""

    def _codes(self) -> list[CodeType]:
        """The step's own code; what was seen to run comes first."""
        codes = [code for function in self.graph.functions for code in nested(function.__code__)]
        return sorted(codes, key=lambda code: id(code) not in self.executed)

    def check_compiled(self) -> None:
        """Numba and C libraries have generators of their own, whose state cannot be watched."""
        for slot in self.graph.slots:
            if isinstance(slot.value, (ctypes.CDLL, _C_FUNCTION)) or slot.value is ctypes:
                raise CannotFollow(
                    f"the step calls compiled code through `{slot.name}`, which may keep state or "
                    "have randomness that is not intercepted; tabulate its values before the step",
                    self.line_of(slot.name),
                )
        for slot in self.graph.slots:
            if not str(type(slot.value).__module__).startswith("numba."):
                continue
            if "jitclass" in type(slot.value).__module__:
                raise CannotFollow(
                    f"`{slot.name}` is a Numba class, whose state cannot be watched in compiled "
                    "code; set NUMBA_DISABLE_JIT=1",
                    self.line_of(slot.name),
                )
            if hasattr(item := getattr(slot.value, "_dispatcher", slot.value), "py_func"):
                code = item.py_func.__code__
                for named in entries(item.py_func.__globals__, names_in(code)):
                    if "random" in names_in(code) or generator_for(named.value):
                        raise CannotFollow(
                            f"`{code.co_name}` draws in compiled code, which cannot be "
                            "intercepted; pass its `py_func`, or set NUMBA_DISABLE_JIT=1",
                            self.line_of("random", nested(code)),
                        )

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Note which code runs, and each call to a clock, to the system's entropy, to a generator
        of Python's or to a new one of NumPy's."""
        executed = self.executed

        def listen(frame: FrameType, event: str, function: Any) -> None:
            if event == "call":
                if id(code := frame.f_code) not in executed:
                    executed[id(code)] = code
                    if _JAX_RANDOM in code.co_filename and ACTIVE.run:
                        self.heard = self.heard or _leak(_JAX)
            elif event == "c_call" and function.__name__ in _SUSPECTS and ACTIVE.run:
                self.heard = self.heard or _judge(frame, function)

        outer: Any = sys.getprofile()
        with ExitStack() as undo:
            locks = vars(np.random.bit_generator)
            for name in locks.keys() & {"Lock", "RLock"}:
                undo.callback(locks.update, {name: locks[name]})
                locks[name] = partial(_NoisyLock, locks[name], self)
            if gc.isenabled():  # the collector runs others' code, which may well read the clock
                undo.callback(gc.enable)
                gc.disable()
            undo.callback(getattr(outer, "enable", partial(sys.setprofile, outer)))  # cProfile
            sys.setprofile(listen)
            yield

    def check_randomness(self) -> None:
        """Raise if the step has used any that was not intercepted."""
        if self.heard:
            raise self.heard
        for bits, state in self.states.items():
            if _state(bits) != state:
                if bits is _bits(GLOBAL_NUMPY) or bits is GLOBAL_PYTHON:
                    raise CannotFollow(
                        "the step drew from a global generator by a way that was not intercepted, "
                        f"such as another thread, compiled code or a library's own name; {_MEND}",
                        "",
                    )
                if _is_torchs(bits):
                    raise CannotFollow(_leak(_TORCH).args[0], self.line_of("torch"))
                name = next((s.name for s in self.graph.slots if _bits(s.value) is bits), "")
                raise CannotFollow(
                    f"the step drew from a private generator{f', `{name}`,' * bool(name)} that "
                    f"was not intercepted; {_MEND}",
                    self.line_of(name),
                )

    def has_changed(self) -> bool:
        """Whether anything that the step reaches has changed since this was last asked."""
        before, self.graph = self.graph, ObjectGraph(self.user_code, self.roots)
        self._remember(self.graph.objects.values())  # a step may make its generator on first use
        if before.contents == self.graph.contents:
            return False
        self.changed.update(_differences(before, self.graph))
        return True

    def walker(self) -> Callable[[], ObjectGraph]:
        """Gives walks that leave out what the step never reads."""
        return partial(ObjectGraph, self.user_code, self.roots, self._unread())

    def named(self) -> set[str]:
        """The globals, attributes and outer variables in the user's code that was seen to run."""
        codes = [
            code for code in self.executed.values() if self.user_code.has_file(code.co_filename)
        ]
        return {name for code in codes for name in (*code.co_names, *code.co_freevars)}

    def _unread(self) -> set[str]:
        return never_read(
            c for c in self.executed.values() if self.user_code.has_file(c.co_filename)
        )

    def suspects(self) -> list[str]:
        """The names that the step reads, and whose values have changed at some time."""
        return sorted(self.changed - self._unread())

    @contextmanager
    def expecting_rest(self) -> Iterator[None]:
        """Around a repeat of the same paths, which leaves a cache or a scratch array as it was."""
        walk = self.walker()
        before = walk()
        yield
        if names := _differences(before, walk()):
            raise CannotFollow(hidden_state(names[0]), self.line_of(names[0]))


class _NoisyLock:
    """For a NumPy generator that the step seeds and drops. Only its lock shows that it drew."""

    def __init__(self, make: Callable[[], Any], detector: LeakDetector) -> None:
        lock = make()
        self.acquire, self.release, self.detector = lock.acquire, lock.release, detector

    def __enter__(self) -> None:
        if ACTIVE.run:
            self.detector.heard = self.detector.heard or _leak(_PRIVATE)
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()


def _judge(frame: FrameType, function: Any) -> CannotFollow | None:
    name, owner = function.__name__, function.__self__
    if name in _ENTROPY:
        what = "made a private generator, or took entropy from the system,"
    elif "torch" in f"{function.__module__} {type(owner).__module__}":
        what = _TORCH
    elif isinstance(owner, random.Random):
        if owner in _SYMPY:
            return None
        what = _PRIVATE
    elif name in _CLOCKS and not is_trusted_library(file := frame.f_code.co_filename):
        if "numba" in file or "llvmlite" in file:  # the compiler times itself
            return None
        what = "read the clock, a source of randomness"
    else:
        return None
    return _leak(what)


def _leak(what: str) -> CannotFollow:
    return CannotFollow(f"the step {what} that was not intercepted; {_MEND}", here())

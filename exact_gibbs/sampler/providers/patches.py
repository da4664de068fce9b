"""Puts stand-ins wherever a step finds its randomness, and takes them out again."""

import importlib
import math
import random
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from exact_gibbs.sampler.audit.object_graph import ObjectGraph, Slot, UserCode, entries, names_in
from exact_gibbs.sampler.frames import is_trusted_library
from exact_gibbs.sampler.providers.draws import by_masses
from exact_gibbs.sampler.providers.generators import (
    BY_KIND,
    GLOBAL_NUMPY,
    GLOBAL_PYTHON,
    LEGACY,
    PYTHON,
)
from exact_gibbs.sampler.proxies.standins import (
    FUNCTIONS,
    StandIn,
    StandInArray,
    as_python,
    check_types,
    has_stand_in,
)
from exact_gibbs.sampler.proxies.symbolic import Symbolic, as_written
from exact_gibbs.sampler.run import ACTIVE, GRID, current

_LOCK = threading.RLock()  # patches are global, so threads take turns
_SHADOWED: list[dict[str, Any]] = []  # the namespaces in which `float` is patched

_SCIPY_BY_MASSES = (
    "betabinom betanbinom boltzmann planck nhypergeom nchypergeom_fisher nchypergeom_wallenius "
    "yulesimon zipfian"
)
"""The discrete laws that SciPy draws through continuous ones."""


def generator_for(value: Any) -> Any:
    """The stand-in for a global generator or one of its methods; None for all else."""
    is_method = type(value).__name__ in ("method", "builtin_function_or_method")
    owner = value.__self__ if is_method else value
    stand_in = LEGACY if owner is GLOBAL_NUMPY else PYTHON if owner is GLOBAL_PYTHON else None
    return getattr(stand_in, value.__name__, None) if is_method and stand_in else stand_in


class Patch:
    """Calls `special` while a step runs. Unlike a function, it does not bind in a class."""

    def __init__(self, real: Any, special: Callable[..., Any]) -> None:
        self.real, self.special = real, special

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        caller = sys._getframe(1).f_code.co_filename
        if ACTIVE.run is None or (is_trusted_library(caller) and caller != random.__file__):
            return self.real(*arguments, **options)
        return self.special(self.real, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


def _scalar(rule: Callable[..., Any], real: Any, *arguments: Any) -> Any:
    """A function of `math`, which takes any number as a Python float, and gives one."""
    if not has_stand_in(arguments):
        return real(*arguments)
    check_types(real, *arguments)
    return as_python(
        rule(*(x.item() if isinstance(x, StandIn | StandInArray) else x for x in arguments))
    )


def _require_domain(is_inside: bool) -> None:
    """`math` raises where NumPy gives an infinity or NaN."""
    if not is_inside:
        raise ValueError("math domain error")


def _logarithm(x: Any, base: Any = None) -> Any:
    if base is not None:
        return _logarithm(x) / _logarithm(base)
    if isinstance(x, StandIn):
        _require_domain(x > 0)
        return x.log()
    is_exact = current().context.is_symbolic and 0 < x < math.inf
    return Symbolic(as_written(as_python(x))).log() if is_exact else math.log(x)


def _logarithm_of_one_plus(x: Any) -> Any:
    _require_domain(x > -1)
    return FUNCTIONS["log1p"](x)


def _square_root(x: Any) -> Any:
    _require_domain(x >= 0)
    return FUNCTIONS["sqrt"](x)


def _exponential(name: str, largest: float, x: Any) -> Any:
    """`math` overflows above `largest`. Arithmetic on parameters is exact, and never does."""
    if not current().context.is_symbolic and x > largest:
        low, high = x.interval
        if (high - low) * GRID > 1:  # or else no real uniform gets here
            raise OverflowError("math range error")
    return FUNCTIONS[name](x)


def _sum(real: Any, values: Any) -> Any:
    return _scalar(sum, real, list(values))


def _container(real: Any, *arguments: Any, **options: Any) -> Any:
    """A new array of floats, as one that can hold symbolic numbers too."""
    made = real(*arguments, **options)
    run = ACTIVE.run
    if run and run.context.is_symbolic and run.points is None and made.dtype == np.float64:
        return made.astype(object).view(StandInArray)
    return made


def _conversion(real: Any, values: Any, dtype: Any = None, **options: Any) -> Any:
    if not has_stand_in(values):
        return real(values, dtype, **options)
    made = real(values, object, **options).view(StandInArray)
    return made if dtype is None else made.astype(dtype)


def _elementwise(real: Any, values: Any, *others: Any, **options: Any) -> Any:
    if has_stand_in(values) and not isinstance(values, StandIn):
        values = np.asarray(values, dtype=object).view(StandInArray)
    return real(values, *others, **options)


def _logsumexp(real: Any, a: Any, axis: Any = None, b: Any = None, **options: Any) -> Any:
    if not has_stand_in(a):
        return real(a, axis, b, **options)
    return np.log(np.sum(_elementwise(np.exp, a) * (1 if b is None else b), axis, **options))


class _FloatType(type):
    dtype = np.dtype(float)

    def __call__(cls, value: Any = 0.0, /) -> Any:
        if isinstance(value, StandInArray) and not value.ndim:
            value = value[()]
        return value.item() if isinstance(value, StandIn) else float(value)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, float | StandIn)


class _Float(metaclass=_FloatType):
    """Takes the name `float` in the step's modules, and lets stand-ins through."""


_MATH = "sinh cosh tanh fabs isfinite isnan isinf"
_LOG_OF_LARGEST = math.log(sys.float_info.max)
_OVERFLOWS_ABOVE = {
    "exp": _LOG_OF_LARGEST,
    "expm1": _LOG_OF_LARGEST,
    "exp2": sys.float_info.max_exp,
}
_SPECIALS: list[tuple[Any, Any]] = [
    *((getattr(math, name), partial(_scalar, FUNCTIONS[name])) for name in _MATH.split()),
    *(
        (getattr(math, name), partial(_scalar, partial(_exponential, name, largest)))
        for name, largest in _OVERFLOWS_ABOVE.items()
    ),
    (math.log, partial(_scalar, _logarithm)),
    (math.log1p, partial(_scalar, _logarithm_of_one_plus)),
    (math.sqrt, partial(_scalar, _square_root)),
    (math.pow, partial(_scalar, pow)),
    (math.fsum, _sum),
    *((f, _container) for f in (np.zeros, np.ones, np.empty, np.full)),
    *((f, _container) for f in (np.zeros_like, np.ones_like, np.empty_like)),
    *((f, _conversion) for f in (np.array, np.asarray)),
    *((f, _elementwise) for f in (np.exp, np.log, np.tanh, np.cosh, np.sinh, np.sqrt)),
]


def _wide_patches() -> tuple[list[Any], dict[int, Patch]]:
    """The modules that hold the functions to patch, and the patches by the identity of those."""
    import scipy.special

    specials = [*_SPECIALS, (scipy.special.logsumexp, _logsumexp)]
    return [math, np, scipy.special], {id(real): Patch(real, rule) for real, rule in specials}


@contextmanager
def patched(user_code: UserCode, roots: Iterable[Slot], patches_floats: bool) -> Iterator[None]:
    """Intercept the global generators, under every name that the step reaches.

    Wide patches also let stand-ins through `math`, `float` and new arrays of floats. They are slow
    and confuse compilers such as Numba, so they are kept for steps that need them.
    """
    with _LOCK, ExitStack() as undo:
        modules, wide = _wide_patches() if patches_floats else ([], {})
        modules += [np.random, np.random.mtrand, random]
        graph = ObjectGraph(user_code, roots)
        if any("rvs" in names_in(function.__code__) for function in graph.functions):
            importlib.import_module("scipy.stats")  # now, or it would keep a stand-in for good
        public = (slot for module in modules for slot in entries(vars(module), list(vars(module))))
        for slot in [*graph.slots, *public]:
            stand_in = generator_for(slot.value) or wide.get(id(slot.value))
            if stand_in and slot.assign:
                undo.callback(slot.assign, slot.value)
                slot.assign(stand_in)
        for space in (function.__globals__ for function in graph.functions if patches_floats):
            if "float" not in space:
                undo.callback(_SHADOWED.pop)
                undo.callback(space.pop, "float")
                _SHADOWED.append(space)
                space["float"] = _Float
        if "scipy.stats" in sys.modules:
            _patch_scipy(undo)
        yield


def with_real_float(call: Callable[..., Any], *arguments: Any) -> Any:
    """Call with `float` as itself, for a replay must not share that patch's side effects."""
    for space in _SHADOWED:
        space["float"] = float
    try:
        return call(*arguments)
    finally:
        for space in _SHADOWED:
            space["float"] = _Float


def _patch_scipy(undo: ExitStack) -> None:
    from unittest.mock import patch

    import scipy.stats

    def read(law: Any) -> Any:
        own = vars(law)["_random_state"]
        return LEGACY if own is GLOBAL_NUMPY else own

    def write(law: Any, generator: Any) -> None:
        vars(law)["_random_state"] = GLOBAL_NUMPY if generator is LEGACY else generator

    for law in (scipy.stats.binom, scipy.stats.multinomial):  # the roots of the two class trees
        root = type(law).__mro__[-2]
        undo.enter_context(patch.object(root, "_random_state", property(read, write), create=True))
    for name in _SCIPY_BY_MASSES.split():
        kind = type(getattr(scipy.stats, name))
        undo.enter_context(patch.object(kind, "_rvs", _scipy_draw(name, kind._rvs)))


def _scipy_draw(name: str, real: Callable[..., Any]) -> Callable[..., Any]:
    def draw(law: Any, *shapes: Any, size: Any = None, random_state: Any = None) -> Any:
        is_ours = any(random_state is generator for generator in BY_KIND.values())
        if ACTIVE.run and is_ours and type(law).__module__.startswith("scipy."):
            return by_masses(name, size, *shapes)
        return real(law, *shapes, size=size, random_state=random_state)

    return draw

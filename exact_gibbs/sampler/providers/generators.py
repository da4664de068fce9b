"""Generators whose draws are the choices of the run. Outside a run they are the real ones."""

import operator
import random
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import lru_cache, partial
from typing import Any, NoReturn

import numpy as np

from exact_gibbs.sampler.frames import here
from exact_gibbs.sampler.providers import draws
from exact_gibbs.sampler.proxies.standins import StandInArray, check_types, has_stand_in, settle
from exact_gibbs.sampler.run import ACTIVE, Habit, give_up

GLOBAL_NUMPY: Any = np.random.mtrand._rand
GLOBAL_PYTHON: Any = random._inst

_SEEDING = {"seed", "get_state", "set_state", "getstate", "setstate"}
_SAME_IN_PYTHON = {"random", "uniform"}
_IN_PLACE = {"shuffle", "permuted", "random"}
_WHOLE = frozenset({int})
_MODERN_CHECKER, _LEGACY_CHECKER = np.random.default_rng(0), np.random.RandomState(0)


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        if name in _SEEDING:
            give_up(
                f"`{name}` touches the state of the generator, after which its draws may not be "
                "fresh; seed it once, outside the step"
            )
        give_up(
            f"`{name}` is a continuous draw, whose values cannot be listed; only discrete draws "
            "and uniforms that are compared with a threshold can"
        )

    return refuse


def _for_checker(name: str, argument: Any) -> Any:
    """An argument that the real method may change without the step seeing it."""
    if isinstance(argument, StandInArray):
        argument = settle(argument)
    if name in _IN_PLACE and isinstance(argument, np.ndarray):
        return copy(argument) if argument.flags.writeable else argument
    if name == "shuffle" and hasattr(argument, "__setitem__"):
        return [None] * len(argument)  # a copy of a wrapper would share the items
    return argument


def _method(name: str, draw: Callable[..., Any], real: Any, checker: Any = None) -> Any:
    """`checker` is a real generator that first gets the same arguments, to refuse bad ones."""
    check = getattr(checker, name, None)
    may_be_pythons = hasattr(random.Random, name) and name not in _SAME_IN_PYTHON
    check_once = check and lru_cache(256)(check)

    def method(self: Any, /, *arguments: Any, **options: Any) -> Any:
        if (run := ACTIVE.run) is None:
            return getattr(real, name)(*arguments, **options)
        if may_be_pythons and self is not PYTHON:
            run.context.habits.add(Habit.DRAWS_FROM_RNG)
        if run.context.jitter:  # moved probabilities need not sum to 1
            return draw(*arguments, **options)
        if check_once and not options and _WHOLE.issuperset(map(type, arguments)):
            check_once(*arguments)
        elif check:
            has_values = not has_stand_in((*arguments, *options.values()))
            (check if has_values else partial(check_types, check))(
                *(_for_checker(name, argument) for argument in arguments),
                **{key: _for_checker(name, option) for key, option in options.items()},
            )
        if run.log is None:
            return draw(*arguments, **options)
        log, run.log = run.log, None
        result = draw(*arguments, **options)
        shown = arguments[0] if name == "shuffle" and arguments else result
        run.log = [*log, (here(), name, copy(shown))]
        return result

    return method


def _methods(
    names: Iterable[str], known: Mapping[str, Any], real: Any, checker: Any = None
) -> dict[str, Any]:
    public = [name for name in names if not name.startswith("_") and callable(getattr(real, name))]
    found = {
        name: _method(name, known.get(name) or _refusal(name), real, checker) for name in public
    }
    copying = _method("__reduce_ex__", _refusal("get_state"), real)
    return found | {"__reduce_ex__": copying, "__module__": __name__}


class _Primitives(random.Random):
    """Python builds its other discrete draws, and `uniform`, on these three."""

    def __init__(self) -> None:
        pass

    def random(self) -> Any:
        return draws.random()

    def getrandbits(self, k: int, /) -> int:
        return draws.pick(1 << operator.index(k))

    def _randbelow(self, n: int) -> int:
        return draws.pick(n)

    def sample(self, population: Any, k: int, *, counts: Any = None) -> list[Any]:
        """Python's own redraws duplicates from a large population, which has no last path."""
        if counts is not None:  # Python turns this into a sample without counts
            return super().sample(population, k, counts=counts)
        super().sample(population, 0)
        if not 0 <= k <= len(population):
            raise ValueError("Sample larger than population or is negative")
        places = [None] * k  # as in Python, which thus refuses a `k` that is a float or an array
        return [population[i] for i in draws.distinct(len(population), len(places))]


def _spawn(n_children: Any) -> list[Any]:
    if n_children < 0:
        give_up("the number of generators to spawn is negative")
    return [MODERN] * int(n_children)


def _binomialvariate(n: Any = 1, p: Any = 0.5) -> Any:
    if n < 0 or not 0 <= p <= 1:
        raise ValueError("n must be non-negative, and p in the range 0.0 <= p <= 1.0")
    return draws.binomial(operator.index(n), p)


_BUILT_ON = "random getrandbits randbytes randrange randint choice choices sample shuffle uniform"
_PYTHON_DRAWS = {name: getattr(_Primitives(), name) for name in _BUILT_ON.split()} | {
    "binomialvariate": _binomialvariate,
}
_MODERN_METHODS = _methods(
    dir(np.random.Generator),
    draws.MODERN | {"spawn": _spawn},
    np.random.default_rng(),
    _MODERN_CHECKER,
)
_LEGACY_METHODS = _methods(dir(np.random.RandomState), draws.LEGACY, GLOBAL_NUMPY, _LEGACY_CHECKER)

# SciPy and `default_rng` accept a subclass, and reject an object that only looks like one.
MODERN: Any = type("Generator", (np.random.Generator,), _MODERN_METHODS)(np.random.PCG64(0))
LEGACY: Any = type("RandomState", (np.random.RandomState,), _LEGACY_METHODS)(0)
PYTHON: Any = type(
    "Random", (_Primitives,), _methods(dir(random.Random), _PYTHON_DRAWS, GLOBAL_PYTHON)
)()

BY_KIND = {"Generator": MODERN, "RandomState": LEGACY, "Random": PYTHON}

SPENT = (_MODERN_CHECKER.bit_generator, _LEGACY_CHECKER._bit_generator)
"""The real generators that move during a run without affecting it."""

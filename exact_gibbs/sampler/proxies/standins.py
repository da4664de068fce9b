"""Objects that stand in for floats, and how they pass through NumPy.

A stand-in is no subclass of `float`, for compiled code would read that one's value unnoticed. All
that could let a value out, such as `float`, `hash` and `str`, stops the run instead.
"""

import math
import numbers
import operator
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any, NoReturn

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs.sampler.proxies.deferred import Deferred
from exact_gibbs.sampler.run import ACTIVE, NeedsRealFloat, current, give_up


class StandIn:
    """A real number that is known only through arithmetic and comparisons."""

    __slots__ = ("is_numpy",)
    what: str
    is_numpy: bool
    """Whether a real run holds a NumPy float here. Its comparisons give `np.bool_`, on which `~`
    is "not" and `+` is "or"; those of a Python float give `bool`, which acts as 0 or 1."""

    def retyped(self, *, is_numpy: bool) -> Any:
        """The same number, standing for a NumPy float or for a Python one."""
        if is_numpy == self.is_numpy:
            return self
        twin = object.__new__(type(self))
        for name in self.__slots__:
            setattr(twin, name, getattr(self, name))
        twin.is_numpy = is_numpy
        return twin

    def _typed(self, result: Any, other: Any = None) -> Any:
        """The result of an operation, which is NumPy's if either operand is."""
        is_numpy = other.is_numpy if isinstance(other, StandIn) else isinstance(other, np.generic)
        return as_numpy(result) if self.is_numpy or is_numpy else result

    @abstractmethod
    def plus(self, other: Any) -> Any: ...

    @abstractmethod
    def times(self, other: Any) -> Any: ...

    @abstractmethod
    def over(self, other: Any) -> Any: ...

    @abstractmethod
    def power(self, other: Any) -> Any: ...

    @abstractmethod
    def exponent_of(self, base: Any) -> Any: ...

    @abstractmethod
    def exp(self) -> Any: ...

    @abstractmethod
    def log(self) -> Any: ...

    @abstractmethod
    def holds(self, signs: tuple[int, ...], other: Any) -> bool:
        """Whether the sign of self − other is one of `signs`. Never true against NaN."""

    def narrowed(self, dtype: Any) -> Any:
        """This number cast to a float type. Only on a grid does that change it."""
        return self

    def through(self, ufunc: Any, values: tuple[Any, ...]) -> Any:
        """A NumPy function of some values, of which this is one."""
        if ufunc.__name__ not in FUNCTIONS:
            give_up(f"{self.what} goes through {ufunc.__name__}, which cannot be followed exactly")
        return FUNCTIONS[ufunc.__name__](*map(self.operand, values))

    @staticmethod
    def operand(value: Any) -> Any:
        """Another number, in the form in which this kind of stand-in takes it."""
        return plain(value)

    def meets(self, other: Any) -> bool:
        """Whether this side computes the result of an operation with `other`."""
        return isinstance(other, _NUMBERS) or type(other) is type(self)

    def __add__(self, other: Any) -> Any:
        return self._typed(self.plus(other), other) if self.meets(other) else NotImplemented

    def __mul__(self, other: Any) -> Any:
        return self._typed(self.times(other), other) if self.meets(other) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self._typed(self.times(-1))

    def __pos__(self) -> Any:
        return self

    def minus(self, other: Any) -> Any:
        return self.plus(-plain(other))

    def __sub__(self, other: Any) -> Any:
        return self._typed(self.minus(other), other) if self.meets(other) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return self._typed((-self).plus(other), other) if self.meets(other) else NotImplemented

    def __truediv__(self, other: Any) -> Any:
        return self._typed(self.over(other), other) if self.meets(other) else NotImplemented

    def divisor_of(self, other: Any) -> Any:
        return self.power(-1) * other

    def __rtruediv__(self, other: Any) -> Any:
        return self._typed(self.divisor_of(other), other) if self.meets(other) else NotImplemented

    def __pow__(self, other: Any) -> Any:
        return self._typed(self.power(other), other) if self.meets(other) else NotImplemented

    def __rpow__(self, base: Any) -> Any:
        if not self.meets(base):
            return NotImplemented
        if not base > 0:
            give_up(f"{self.what} is the exponent of a number that is not positive")
        return self._typed(self.exp() if base == math.e else self.exponent_of(base), base)

    def _compare(self, signs: tuple[int, ...], other: Any) -> Any:
        return self._typed(self.holds(signs, other), other) if self.meets(other) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return self._compare((-1,), other)

    def __le__(self, other: Any) -> Any:
        return self._compare((-1, 0), other)

    def __gt__(self, other: Any) -> Any:
        return self._compare((1,), other)

    def __ge__(self, other: Any) -> Any:
        return self._compare((0, 1), other)

    def __eq__(self, other: Any) -> Any:
        return self._compare((0,), other)

    def __ne__(self, other: Any) -> Any:
        if not self.meets(other):
            return NotImplemented
        return self._typed(not self.holds((0,), other), other)

    def __bool__(self) -> bool:
        return not self.holds((0,), 0)

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __floor__(self) -> int:
        """By doubling, then bisection, so that the comparisons do all the work."""
        low, high = (-1, 0) if self < 0 else (0, 1)
        while low < 0 and self < low:
            low, high = 2 * low, low
        while low >= 0 and not self < high:
            low, high = high, 2 * high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self < middle else (middle, high)
        return low

    def __ceil__(self) -> int:
        return -(-self).__floor__()  # type: ignore[no-any-return]

    def __int__(self) -> int:
        return self.__ceil__() if self < 0 else self.__floor__()

    __trunc__ = __int__

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            return self._typed(round(self * 10**digits) / 10**digits)
        nearest = (2 * self + 1).__floor__() // 2
        return nearest - (nearest % 2 if 2 * self + 1 == 2 * nearest else 0)

    def __floordiv__(self, other: Any) -> Any:
        if not self.meets(other):
            return NotImplemented
        return self._typed(float(math.floor(self / other)), other)

    def __mod__(self, other: Any) -> Any:
        return self - other * math.floor(self / other) if self.meets(other) else NotImplemented

    def _escapes(self, use: str) -> NoReturn:
        give_up(
            f"{self.what} is {use}, which cannot be followed exactly; keep it in plain Python or "
            "NumPy arithmetic until it is compared",
            NeedsRealFloat,
        )

    def __float__(self) -> float:
        self._escapes("turned into a real float")

    def __hash__(self) -> int:
        self._escapes("used as a key")

    def __reduce__(self) -> NoReturn:
        self._escapes("pickled")

    def __repr__(self) -> str:
        return self._escapes("turned into text") if ACTIVE.run else f"<{self.what}>"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def _sympy_(self) -> NoReturn:
        raise sp.SympifyError(self.what)  # so that SymPy leaves the operation to this side

    def item(self) -> Any:
        """As a Python float."""
        return self.retyped(is_numpy=False)

    def copy(self, *_: Any) -> Any:
        return self

    __copy__ = __deepcopy__ = conjugate = sum = copy

    def __getattr__(self, name: str) -> Any:
        """NumPy's loops over plain object arrays call `x.tanh()` for `tanh(x)`."""
        if name not in FUNCTIONS:
            raise AttributeError(f"{self.what} has no attribute {name!r}")
        return partial(FUNCTIONS[name], self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _dispatch(ufunc, method, inputs, options)


numbers.Real.register(StandIn)  # type: ignore[type-abstract]
COMPARISONS = {(-1,): operator.lt, (-1, 0): operator.le, (1,): operator.gt, (0, 1): operator.ge}
"""By the signs of a − b for which it is true, each comparison of a with b."""
_NUMBERS = (int, float, np.integer, np.floating, np.bool_, numbers.Rational, Decimal, fmpq, sp.Expr)


def plain(value: Any) -> Any:
    """A NumPy scalar as a Python one. A narrow float leaves its mark on the kernel."""
    if not isinstance(value, np.generic):
        return value
    if isinstance(value, np.floating) and value.itemsize < 8:
        context = current().context
        context.rounded(8 * value.itemsize)
        if context.jitter and math.isfinite(value):  # while its width is still known
            return context.jitter.threshold(value)
    return value.item()


def as_numpy(value: Any) -> Any:
    """A float, a truth value or a stand-in, as NumPy would hand it out."""
    if isinstance(value, StandIn):
        return value.retyped(is_numpy=True)
    if type(value) is bool:
        return np.True_ if value else np.False_
    return np.float64(value) if type(value) is float else value


def as_python(value: Any) -> Any:
    """A number, a stand-in or nested lists of them, as `tolist` would hand them out."""
    if isinstance(value, list):
        return list(map(as_python, value))
    return value.item() if isinstance(value, StandIn | np.generic) else value


def _exp(x: Any) -> Any:
    return x.exp() if isinstance(x, StandIn) else np.exp(x)


def _log(x: Any) -> Any:
    return x.log() if isinstance(x, StandIn) else np.log(x)


def _is_nan(x: Any) -> bool:
    return not isinstance(x, StandIn) and x != x


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "float_power": operator.pow,
    "negative": operator.neg,
    "positive": operator.pos,
    "conjugate": operator.pos,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "absolute": abs,
    "fabs": abs,
    "minimum": lambda x, y: y if _is_nan(y) or y < x else x,
    "maximum": lambda x, y: y if _is_nan(y) or y > x else x,
    "clip": lambda x, low, high: min(max(x, low), high),
    "floor": lambda x: float(math.floor(x)),
    "ceil": lambda x: float(math.ceil(x)),
    "trunc": lambda x: float(int(x)),
    "rint": lambda x: float(round(x)),
    "sign": lambda x: float(x > 0) - float(x < 0),
    "square": lambda x: x**2,
    "sqrt": lambda x: x**0.5,
    "reciprocal": lambda x: 1 / x,
    "exp": _exp,
    "exp2": lambda x: 2**x,
    "expm1": lambda x: _exp(x) - 1,
    "log": _log,
    "log1p": lambda x: _log(1 + x),
    "logaddexp": lambda x, y: _log(_exp(x) + _exp(y)),
    "sinh": lambda x: (_exp(x) - _exp(-x)) / 2,
    "cosh": lambda x: (_exp(x) + _exp(-x)) / 2,
    "tanh": lambda x: 1 - 2 / (_exp(2 * x) + 1),
    "expit": lambda x: 1 / (1 + _exp(-x)),
    "log_expit": lambda x: -_log(1 + _exp(-x)),
    "logit": lambda x: -_log(1 / x - 1),
    "isfinite": lambda x: True,
    "isnan": lambda x: False,
    "isinf": lambda x: False,
}
"""What NumPy's and SciPy's functions do when an argument is a stand-in."""


def has_stand_in(values: Any) -> bool:
    """Whether a number, an array or a nested list holds a stand-in."""
    if isinstance(values, np.ndarray):
        return values.dtype == object and any(map(has_stand_in, np.ndarray.tolist(values.ravel())))
    if isinstance(values, list | tuple):
        return any(map(has_stand_in, values))
    return isinstance(values, StandIn)


def _with_placeholders(value: Any) -> Any:
    if not has_stand_in(value):
        return value
    if isinstance(value, np.ndarray):
        return np.full(value.shape, 0.5)
    return 0.5 if isinstance(value, StandIn) else list(map(_with_placeholders, value))


def check_types(real: Callable[..., Any], /, *arguments: Any, **options: Any) -> None:
    """Let a real function refuse the form of a call. Values are left for the caller to check."""
    options = {name: _with_placeholders(value) for name, value in options.items()}
    with suppress(ValueError, ArithmeticError):
        real(*map(_with_placeholders, arguments), **options)


_SEARCHES = {np.searchsorted: 1, np.digitize: 0}  # the place of the keys among the arguments


class StandInArray(np.ndarray[Any, Any]):
    """An object array that acts as an array of floats, some of which are stand-ins."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _dispatch(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in _SEARCHES and len(arguments) > (at := _SEARCHES[function]):
            # One key at a time, for NumPy compares the keys with each other to save time.
            before, keys, after = arguments[:at], np.asarray(arguments[at]), arguments[at + 1 :]
            if keys.size > 1:
                found = [function(*before, key, *after, **options) for key in keys.flat]
                return np.reshape(found, keys.shape)
        return super().__array_function__(function, types, arguments, options)

    def __getitem__(self, index: Any) -> Any:
        return as_numpy(super().__getitem__(index))

    def item(self, *index: Any) -> Any:
        return as_python(super().item(*index))

    def tolist(self) -> Any:
        return as_python(super().tolist())

    def astype(self, dtype: Any, *others: Any, **options: Any) -> Any:
        if np.dtype(dtype).kind != "f" or not has_stand_in(self):
            return self.view(np.ndarray).astype(dtype, *others, **options)
        if np.dtype(dtype).itemsize < 8:
            current().context.rounded(8 * np.dtype(dtype).itemsize)
        return settle(np.frompyfunc(partial(_cast, np.dtype(dtype)), 1, 1)(np.asarray(self)))


def _cast(dtype: Any, value: Any) -> Any:
    return value.narrowed(dtype) if isinstance(value, StandIn) else value


def _objects(value: Any) -> Any:
    """An operand as an array of objects. Floats keep their NumPy type, which says their width."""
    is_float = isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f"
    if is_float and (value.itemsize < 8 or current().context.is_on_grid):
        return np.fromiter(value.flat, object, value.size).reshape(value.shape)
    return np.asarray(plain(value), dtype=object)


def _apply(ufunc: Any, *values: Any) -> Any:
    stand_in = next((value for value in values if isinstance(value, StandIn)), None)
    if stand_in is None:
        return ufunc(*values)
    values = tuple(as_numpy(value) if isinstance(value, StandIn) else value for value in values)
    return as_numpy(stand_in.through(ufunc, values))


def _can_wait(ufunc: Any, method: str, inputs: tuple[Any, ...]) -> bool:
    is_comparison = ufunc in (np.less, np.less_equal, np.greater, np.greater_equal)
    is_many = any(isinstance(x, StandInArray) and x.size > 2 for x in inputs)
    return is_comparison and is_many and method == "__call__" and current().context.defers


def _dispatch(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not options and not any(isinstance(x, np.ndarray | list | tuple) for x in inputs):
        return _apply(ufunc, *inputs)
    (out,) = options.pop("out", (None,))
    if not has_stand_in(inputs):
        result = getattr(ufunc, method)(*map(settle, inputs), **options)
    elif method == "at" or options.pop("where", True) is not True:
        give_up(f"{ufunc.__name__} with `at` or `where` cannot be followed exactly")
    elif _can_wait(ufunc, method, inputs) and out is None and not options:
        return Deferred.of(lambda x, y: _apply(ufunc, x(), y()), bool, *map(_objects, inputs))
    else:
        options.pop("dtype", None)
        loop = ufunc
        if ufunc not in (np.add, np.multiply, np.matmul):  # whose own object loops serve
            loop = np.frompyfunc(partial(_apply, ufunc), ufunc.nin, 1, identity=None)
        result = as_numpy(settle(getattr(loop, method)(*map(_objects, inputs), **options)))
    if out is None:
        return result
    out[...] = result
    return out


def settle(result: Any) -> Any:
    """An object array as `StandInArray`, or as an ordinary array once no stand-in is left in it."""
    if not isinstance(result, np.ndarray):
        return result
    if result.dtype != object:
        return result.view(np.ndarray) if isinstance(result, StandInArray) else result
    return result.view(StandInArray) if has_stand_in(result) else np.array(result.tolist())

"""The number that code gets for a continuous variable, a draw or a parameter."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from exact_gibbs.algebra.terms.graph import ZERO, Term, constant, raised, term
from exact_gibbs.sampler.continuous.run import TracingRun
from exact_gibbs.sampler.proxies.arrays import StandInArray
from exact_gibbs.sampler.proxies.standins import StandIn, plain
from exact_gibbs.sampler.proxies.symbolic import holds_against_infinite
from exact_gibbs.sampler.run import current, give_up

_KEPT = (
    "the code uses a value that it kept from an earlier call, so it has hidden state, as when it "
    "adapts a step size; make that value a variable of the target, or fix it"
)


def tracing() -> TracingRun:
    run = current()
    if not isinstance(run, TracingRun):
        give_up(_KEPT)
    return run


def _is_infinite(number: Any) -> bool:
    """Or NaN."""
    return isinstance(number, float | np.floating) and not math.isfinite(number)


def term_of(number: Any) -> Term:
    if isinstance(number, np.ndarray) and number.size == 1:
        number = number.flat[0]
    if isinstance(number, Traced):
        if number.run not in (None, current()):
            give_up(_KEPT)
        return number.term
    if _is_infinite(number):
        raise ValueError(f"{number} is no finite number")
    return constant(number)


class Traced(StandIn):
    """It records each operation in its term."""

    __slots__ = ("depth", "run", "serial", "term")
    description = "a continuous or symbolic number"

    def __init__(self, node: Term, is_lasting: bool = False) -> None:
        """A lasting one stands for a parameter, and may be used in any run."""
        self.term, self.is_numpy = node, False
        self.run = run = None if is_lasting else tracing()
        self.depth = self.serial = 0
        if run:
            run.operations += 1
            self.depth, self.serial = len(run.forks), run.operations
            run.note(node)

    @property
    def is_of_parameters(self) -> bool:
        return tracing().shared.is_of_parameters(self.term)

    def plus(self, other: Any) -> Any:
        return float(other) if _is_infinite(other) else Traced(term_of(self) + term_of(other))

    def minus(self, other: Any) -> Any:
        return -float(other) if _is_infinite(other) else Traced(term_of(self) - term_of(other))

    def times(self, other: Any) -> Any:
        if _is_infinite(other):
            return float(other) if self > 0 else -float(other)
        return Traced(term_of(self) * term_of(other))

    def over(self, other: Any) -> Any:
        if _is_infinite(other):
            return 1 / float(other)
        if term_of(other) is ZERO:
            raise ZeroDivisionError("division by zero")
        return self.times(Traced(term_of(other) ** -1))

    def power(self, other: Any) -> Any:
        base, exponent = term_of(self), term_of(other)
        if exponent.op == "number" and exponent.value.denominator == 1:
            return Traced(raised(base, exponent))
        if tracing().signs.may_be_negative(base) and self < 0:
            if not self.is_numpy:
                give_up("a power may be complex, since its base may be negative")
            return math.nan
        tracing().need(base, "not negative", "the base of a power")
        return Traced(raised(base, exponent))

    def exponent_of(self, base: Any) -> Any:
        return Traced(raised(term_of(base), term_of(self)))

    def exp(self) -> Any:
        return applied("exp", self)

    def log(self) -> Any:
        run = tracing()
        if run.signs.of(self.term) == -1 or (run.signs.may_be_negative(self.term) and self < 0):
            return math.nan
        return -math.inf if self.term is ZERO else applied("log", self)

    def __abs__(self) -> Any:
        sign = tracing().signs.of(self.term)
        return self._typed(applied("abs", self) if sign is None else self.times(sign))

    def holds(self, signs: tuple[int, ...], other: Any) -> bool:
        if _is_infinite(other):
            return holds_against_infinite(signs, other)
        return tracing().holds(term_of(self), term_of(other), signs)

    def __floor__(self) -> int:
        if not tracing().signs.is_bounded(self.term):
            give_up("a continuous value is rounded, or is stored where only an integer fits")
        return super().__floor__()

    def narrowed(self, dtype: Any) -> Any:
        if np.dtype(dtype).itemsize < 8:
            give_up(f"a continuous value is cast to {np.dtype(dtype)}; keep it in float64")
        return self

    @staticmethod
    def operand(value: Any) -> Any:
        """A narrow float becomes a term, which keeps its width."""
        is_narrow = isinstance(value, np.float32 | np.float16) and math.isfinite(value)
        return Traced(constant(value)) if is_narrow else plain(value)

    def under_ufunc(self, ufunc: Any, values: tuple[Any, ...]) -> Any:
        rule = _FUNCTIONS.get(ufunc.__name__)
        return rule(*values) if rule else super().under_ufunc(ufunc, values)


def applied(op: str, number: Any) -> Traced:
    return Traced(term(op, term_of(number)))


def lgamma(number: Any) -> Any:
    return applied("lgamma", number) if isinstance(number, Traced) else math.lgamma(number)


def larger(first: Any, second: Any) -> Any:
    """A maximum with a constant, as in min(1, r), is a comparison. Any other stays one term.

    That is mostly the largest of some log-weights, which cancels, and has too many cases.
    """
    if not (isinstance(first, Traced) and isinstance(second, Traced)):
        return second if second != second or second > first else first
    nodes = term_of(first), term_of(second)
    parts = (part for node in nodes for part in (node.args if node.op == "max" else [node]))
    different = list(dict.fromkeys(parts))
    return first if len(different) == 1 else Traced(term("max", *different))


def as_array(cells: Any) -> Any:
    """An array of NumPy's floats, some of which are stand-ins."""
    return np.array(cells, dtype=object).view(StandInArray)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "maximum": larger,
    "gammaln": lgamma,
    "loggamma": lgamma,
    "gamma": lambda x: lgamma(x).exp(),
    "betaln": lambda a, b: lgamma(a) + lgamma(b) - lgamma(a + b),
    "ndtr": lambda x: applied("ndtr", x),
    "log_ndtr": lambda x: applied("ndtr", x).log(),
    "xlogy": lambda x, y: x * np.log(y) if isinstance(x, Traced) or x else 0.0,
    "xlog1py": lambda x, y: x * np.log1p(y) if isinstance(x, Traced) or x else 0.0,
    "log2": lambda x: x.log() / applied("log", 2),
    "log10": lambda x: x.log() / applied("log", 10),
}
"""The functions of NumPy and SciPy that other stand-ins lack, or treat otherwise."""

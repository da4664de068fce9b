"""The random choices of a path, in words."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.sampler.proxies.grid import GridUniform
from exact_gibbs.sampler.proxies.uniforms import Uniform

_MOST_DRAWS = 12


def show_probability(value: Scalar, digits: int = 6) -> str:
    """Exactly, unless it came from a float."""
    if isinstance(value, fmpq) and value.denominator > 10 ** (digits + 3):
        near_one = 0 < 1 - value < fmpq(1, 10**5)
        return (
            f"1 - {show_probability(1 - value)}"
            if near_one
            else f"{Decimal(str(to_sympy(value).evalf(digits))).normalize():g}"
        )
    return str(to_sympy(value))


def _show(result: Any) -> str:
    if isinstance(result, Uniform | GridUniform):
        low, high = map(show_probability, result.interval)
        return "any u" if result.interval == [0, 1] else f"{low} < u < {high}"
    if isinstance(result, np.ndarray | np.generic):
        return _show(result.tolist())
    return f"[{', '.join(map(_show, result))}]" if isinstance(result, list) else repr(result)


def tell(log: Sequence[tuple[str, str, Any]]) -> str:
    """Each draw with its result and its line. u is the uniform on (0, 1) behind a draw."""
    told = [
        f"{name} gives {_show(result):.200}" + f" at {line.partition(' (`')[0]}" * bool(line)
        for line, name, result in log[:_MOST_DRAWS]
    ]
    rest = [f"{len(log) - len(told)} more draws"] * (len(log) > len(told))
    return ", then ".join(told + rest) or "no draw is made"

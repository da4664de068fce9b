"""Where floats are likeliest to fail a step that is right in exact arithmetic.

Floats underflow and overflow where log-weights are largest in size. That is at the ends of a
parameter's range, and in the lightest and the heaviest states.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from math import ceil, floor, isfinite
from typing import Any

import numpy as np

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.conversion import Point, exact, substitute, symbols, to_sympy
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.scalars.vectors import Table
from exact_gibbs.errors import FormulaError, TooLargeError
from exact_gibbs.sampler.enumeration.findings import RunPlan, generic_point
from exact_gibbs.targets.space import State
from exact_gibbs.targets.target import Target

_SCALE = 10
"""An ordinary parameter is within this factor of 1. Energies of up to 70 then fit a float64."""
_ROWS = 32
"""All of a small model, and a small share of the work on a large one."""


def at_ends(plan: RunPlan, critical: Mapping[Any, Scalar]) -> Iterator[tuple[RunPlan, Point]]:
    """Plans of real runs, with their points: each free parameter in turn at each of its `_ends`.

    The others get generic values, since several extremes together are no longer ordinary. A value
    that is inadmissible or critical is left out.
    """
    domain = plan.domain
    for name, symbol in symbols(plan.values.values()).items():
        for end in _ends(domain, name):
            equation = Constraint(exact(symbol) - exact(end), SIGNS["=="])
            narrower = replace(domain, assumed=(*domain.assumed, equation))
            with suppress(TooLargeError):  # a long float in an exponent
                if (point := generic_point(narrower, critical)) is not None:
                    values = {each: substitute(v, point) for each, v in plan.values.items()}
                    yield replace(plan, values=values, domain=Domain()).in_floats(), point


def _ends(domain: Domain, name: str) -> list[float]:
    """A value just inside each bound of a parameter, or `_SCALE` out where it has none.

    With them comes 1/`_SCALE`, for a parameter that divides.
    """
    cells = domain.region.cells(name)
    low, high = float(cells[0].low), float(cells[-1].high)
    margin = min(high - low, 1) / _SCALE
    first = low + margin if isfinite(low) else min(high, 0) - _SCALE
    last = high - margin if isfinite(high) else max(low, 0) + _SCALE
    if domain.symbols[name].is_integer:
        return sorted({ceil(first), floor(last)})
    # Short decimals keep the exact formulas at these values small.
    return sorted({float(f"{end:.6g}") for end in (first, 1 / _SCALE, last)})


def states_across_weights(target: Target, point: Point) -> list[State]:
    """A few states of the support, evenly spaced in order of their weights at this point."""
    order = np.arange(len(target.support))
    if len(order) > _ROWS:
        with suppress(FormulaError, TooLargeError):  # any order will do if a weight has no value
            weights = Table.of(target.weights.scalars())
            # SymPy's floats do not overflow.
            sizes = [abs(to_sympy(substitute(w, point)).evalf()) for w in weights.values]
            order = np.argsort(np.argsort(np.argsort(sizes))[weights.which], kind="stable")
        order = order[np.linspace(0, len(order) - 1, _ROWS, dtype=int)]
    return target.support.take(order).tuples()

"""Where floats are likeliest to fail a step that is right in exact arithmetic.

Floats underflow and overflow where log-weights are largest in size. That is at the ends of a
parameter's range, and in the lightest and the heaviest states.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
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
from exact_gibbs.sampler.calling.caller import Caller, signature_of
from exact_gibbs.sampler.enumeration.findings import RunPlan, generic_point
from exact_gibbs.targets.space import State
from exact_gibbs.targets.target import Target

_SCALE = 10
"""An ordinary parameter is within this factor of 1. Energies of up to 70 then fit a float64."""
_ROWS = 32
"""All of a small model, and a small share of the work on a large one."""
_INSIDE = 1e-3
"""How far inside an excluded bound a parameter is tried, relative to the size of that bound."""
_CORNERS = 16
"""All those of four parameters. Each costs a run of `_ROWS` rows."""
_LARGEST_INT8 = 127
"""A Python int takes the type of a NumPy integer that it meets, and the result wraps around."""


def at_ends(plan: RunPlan, critical: Mapping[Any, Scalar]) -> Iterator[tuple[RunPlan, Point]]:
    """Plans of real runs, with their points. Values that are inadmissible or critical are left out.

    Each free parameter in turn gets the ends of its range, 1/`_SCALE` in case it divides, and a
    Python int unless its default is a float. An integer that may meet an int8 also gets the largest
    of those. The others then get generic values. Last come the corners, at which all parameters are
    at an end together.
    """
    domain, arguments = plan.domain, signature_of(plan.caller.step).parameters

    def point_with(numbers: Mapping[str, float]) -> Point | None:
        equations = (
            Constraint(exact(domain.symbols[name]) - exact(number), SIGNS["=="])
            for name, number in numbers.items()
        )
        with suppress(TooLargeError):  # a long float in an exponent
            return generic_point(replace(domain, assumed=(*domain.assumed, *equations)), critical)
        return None

    def first_allowed(name: str, candidates: Iterable[float]) -> list[float]:
        return list(islice((x for x in candidates if point_with({name: x}) is not None), 1))

    ends = {
        name: [x for near in _near_ends(domain, name) for x in first_allowed(name, near)]
        for name in symbols(plan.values.values())
    }
    settings: list[dict[str, float]] = []
    for name, range_ends in ends.items():
        is_integer = domain.symbols[name].is_integer
        numbers = sorted({*range_ends} if is_integer else {*range_ends, 1 / _SCALE})
        default = arguments[name].default if name in arguments else None
        if not (is_integer or isinstance(default, float | np.floating)):
            numbers += first_allowed(name, _whole_numbers(range_ends))
        if is_integer and _holds_bytes(plan.caller):
            numbers += first_allowed(name, (_LARGEST_INT8, -_LARGEST_INT8))
        settings += [{name: number} for number in numbers]
    if len(ends) > 1:
        settings += [dict(zip(ends, each)) for each in islice(product(*ends.values()), _CORNERS)]
    for setting in settings:
        with suppress(TooLargeError):
            if (point := point_with(setting)) is not None:
                values = {name: substitute(value, point) for name, value in plan.values.items()}
                real = replace(plan, values=values, domain=Domain()).in_floats()
                # The very numbers are passed, so that an int stays one.
                given = {name: x for name, x in setting.items() if name in real.floats}
                yield replace(real, floats=real.floats | given), point


def _near_ends(domain: Domain, name: str) -> list[list[float]]:
    """For each end of a parameter's range, the values that may stand for it, the nearest first.

    Those are the bound itself, and then values just inside. A range without a bound is taken to
    end `_SCALE` out, and one that stops at 0 to end at 1/`_SCALE`: every formula fails in floats
    somewhere beyond those.
    """
    cells = domain.region.cells(name)
    low, high = float(cells[0].low), float(cells[-1].high)

    def near(bound: float, other: float, inwards: int) -> list[float]:
        if not isfinite(bound):
            return [inwards * (min(inwards * other, 0.0) - _SCALE)]
        if domain.symbols[name].is_integer:
            return [round(bound), round(bound) + inwards]
        margin = min(high - low, 1) / _SCALE
        if not bound:  # 0 itself is no extreme of a float
            return [inwards * margin]
        return [bound, bound + inwards * min(abs(bound) * _INSIDE, margin)]

    # Short decimals keep the exact formulas at these values small.
    shorten = round if domain.symbols[name].is_integer else lambda x: float(f"{x:.6g}")
    return [list(map(shorten, each)) for each in (near(low, high, 1), near(high, low, -1))]


def _holds_bytes(caller: Caller) -> bool:
    """Whether the state, or a table that the step reaches, has NumPy's integers of 8 bits."""
    graphs = caller.graph(), caller.state_graph(caller.fresh(caller.space.state(0)), ())
    values = (slot.value for graph in graphs for slot in graph.slots)
    arrays = (value for value in values if isinstance(value, np.ndarray | np.generic))
    return any(array.dtype in (np.int8, np.uint8) for array in arrays)


def _whole_numbers(ends: list[float]) -> list[int]:
    """Ints that a user might pass. The first is not 1, whose powers and quotients show little."""
    return [2, *(rounded(end) for end in ends for rounded in (ceil, floor))]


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

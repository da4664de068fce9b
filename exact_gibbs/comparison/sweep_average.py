"""A sweep is the product of its updates, and a random scan their average. They differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.conversion import Point, to_sympy
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.errors import UndecidedError
from exact_gibbs.kernels.reference import critical_values, example_away
from exact_gibbs.kernels.scans import random_scan, read_updates, systematic_scan
from exact_gibbs.targets.space import State
from exact_gibbs.targets.target import Target
from exact_gibbs.text import latex, typeset


@dataclass(frozen=True, repr=False)
class Difference(latex.Typeset):
    """An entry at which the two kernels differ, and parameter values at which it does."""

    start: State
    end: State
    sweep: sp.Expr
    average: sp.Expr
    values: Point

    def _typeset(self) -> str:
        move = rf"{latex.values(self.start)} \to {latex.values(self.end)}"
        cells = [latex.brief(self.sweep), latex.brief(self.average)]
        return latex.table([[move, *cells]], "l|cc", ["", r"\text{sweep}", r"\text{average}"])

    def __repr__(self) -> str:
        return (
            f"{self.start} -> {self.end}: {typeset.text(self.sweep)} under the sweep, "
            f"{typeset.text(self.average)} under the average"
        )


def sweep_vs_average(target: Target, updates: Any = None) -> Difference | None:
    """The first entry at which P_1 ⋯ P_m and (P_1 + ⋯ + P_m)/m differ; None if there is none.

    >>> import exact_gibbs as eg
    >>> sweep_vs_average(eg.models.two_spins("1/2"))
    (1, 1) -> (1, 1): 9/16 under the sweep, 3/4 under the average
    """
    parts = read_updates(target, updates)
    sweep, average = systematic_scan(target, parts), random_scan(target, parts)
    if len(parts) == 1:
        return None
    space, unsettled = target.space, False

    def difference(start: int, end: int, left: Any, right: Any) -> Difference | None:
        critical = critical_values(sweep, graph=False)
        point = example_away(critical, sweep.domain, Constraint(left - right, SIGNS["!="]))
        if point is None:
            return None
        return Difference(
            space.state(start), space.state(end), to_sympy(left), to_sympy(right), point
        )

    first = space.pack(target.extend({}) or ())  # the first entry needs no list of states
    if found := difference(first, first, sweep.entry(first, first), average.entry(first, first)):
        return found
    support = target.support
    for start in support.codes.tolist():
        left, right = sweep.moves(space.state(start)), average.moves(space.state(start))
        ends = space.listed(sorted(left.keys() | right.keys())).codes
        for end in ends[np.argsort(support.find(ends) < 0, kind="stable")].tolist():
            if (a := left.get(end, ZERO)) != (b := right.get(end, ZERO)):
                if found := difference(start, end, a, b):
                    return found
                unsettled = True
    if unsettled:
        raise UndecidedError(
            "the entries differ in form, but no values were found at which they do"
        )
    return None

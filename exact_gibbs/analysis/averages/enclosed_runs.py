"""Balls around the mean and variance of the sum S of the records of N steps.

The moments E[Sᵏ; the chain is at x] change linearly in a step. So they are the law of one operator
on several copies of the states, which `enclosed_laws` follows. Its entries must not be negative, so
the records are first moved to lie between 0 and 1. The variance is then a small difference of large
moments, and floats would lose it. With one closed class, Poisson's equation avoids that.

Theorem. Let ν be the stationary law, and let the sum R of one step's records have mean 0 under it.
Let g − Kg = E_x[R] and q = E_x[R² + 2R·g(X₁)], and let k − Kk = q − νq. From the start μ,

    E[S] = (μ − μKᴺ)·g,        E[S²] = N·νq + (μ − μKᴺ)·k − 2·E[S·g(X_N)].

For the steps after step t add the mean g − Kᴺ⁻ᵗg to S. If the chain forgets its start, the last
term has a limit, and then no step need be taken.
"""

from collections.abc import Sequence
from functools import cached_property
from math import comb
from typing import Any

import numpy as np
from flint import arb, ctx, fmpq

from exact_gibbs.algebra.linalg.numerical import as_balls, enclosed_vector, midpoints
from exact_gibbs.algebra.linalg.operators import Operator, Product, Sparse, Sum
from exact_gibbs.algebra.scalars.balls import bounds, enclose
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, objects
from exact_gibbs.algebra.sequences.expansions import uppers
from exact_gibbs.analysis.closed_forms.long_run import mean_law
from exact_gibbs.markov.chain import Chain
from exact_gibbs.markov.doeblin import forgetting
from exact_gibbs.markov.enclosed_laws import enclosed_laws
from exact_gibbs.markov.first_exit import until_exit

_SHORT_RUN = 2000  # steps, which are taken as soon as it is proved that they need not be
_NARROW = 2.0**-30  # a start whose balls are relatively narrower is followed by its midpoints


def _copies(operator: Operator, count: int) -> Operator:
    """The operator that acts on each of several vectors, laid end to end."""

    def on_leaf(leaf: Sparse) -> Operator:
        (height, width), offsets = leaf.shape, np.arange(count)[:, None]
        rows, columns = leaf.rows + height * offsets, leaf.columns + width * offsets
        table = Table(leaf.table.values, np.tile(leaf.table.which, count))
        return Sparse((count * height, count * width), rows.ravel(), columns.ravel(), table)

    return operator.fold(on_leaf, Sum, Product)


def _recording(records: Table, count: int) -> Operator:
    """What adding a record f does to the first moments: (S + f)ᵏ = Σ C(k, j)·Sʲ·fᵏ⁻ʲ."""
    size, pairs = len(records), [(j, k) for j in range(count) for k in range(j, count)]
    values = [comb(k, j) * value ** (k - j) for j, k in pairs for value in records.values]
    rows, columns = (np.add.outer(size * np.array(side), np.arange(size)) for side in zip(*pairs))
    which = np.add.outer(len(records.values) * np.arange(len(pairs)), records.which)
    order = np.argsort(rows.ravel(), kind="stable")
    rows, columns, which = (cells.ravel()[order] for cells in (rows, columns, which))
    return Sparse((count * size,) * 2, rows, columns, Table(values, which))


class Run:
    """`operators[j]` leads to record j of a step, which has the values `tables[j]`.

    The tables share their values. Nothing has parameters.
    """

    def __init__(
        self,
        chain: Chain[Any],
        start: Vector,
        operators: Sequence[Operator],
        tables: Sequence[Table],
        steps: int,
        burn_in: int,
    ) -> None:
        self.chain, self.start, self.steps, self.burn_in = chain, start, steps, burn_in
        self.operators, self.records = operators, steps * len(operators)
        # A constant changes no error. Taking one value away exactly makes a constant function 0.
        self.tables = [table.map(lambda value: value - tables[0][0]) for table in tables]

    def errors(self) -> dict[str, arb]:
        """Of the average, at the working precision."""
        if not any(table.nonzero.any() for table in self.tables):
            return dict.fromkeys(("bias", "variance", "mse"), arb(0))
        balls = self.chain.enclosed()
        values = [objects(map(enclose, table.values))[table.which] for table in self.tables]
        law = self._after_burn_in(balls)
        if len(self.chain.classes.closed_members) == 1:
            centre, first, second = self._by_poisson(balls, law, values)
        else:
            centre, scale = self._scaling
            _, first, second = self._followed(law, 3).sum(axis=1)
            first, second = first * scale, second * scale**2
        bias = arb(first) / self.records
        if not self._is_centred:
            bias += centre - enclosed_vector(balls.law).dot(values[-1])
        variance = (arb(second - first * first) / self.records**2).nonnegative_part()
        return {"bias": bias, "variance": variance, "mse": variance + bias * bias}

    @property
    def _is_centred(self) -> bool:
        """Whether Poisson's route takes away just the target's mean, which balls cannot show."""
        is_kept = self.chain.target_law is None or self.chain.keeps_target
        return len(self.operators) == len(self.chain.classes.closed_members) == 1 and is_kept

    def _forgotten(self, steps: int) -> arb | None:
        """N·factor²·baseᴺ⁻¹ for N steps, if that is negligible at the working precision.

        It is more than the factor by which they shrink the difference of two laws.
        """
        if steps <= _SHORT_RUN:
            return None
        factor, base = forgetting(self.chain)
        shrinking = (factor * factor * base ** (steps - 1) * steps).upper()
        return shrinking if shrinking < arb(2) ** (64 - ctx.prec) else None

    def _after_burn_in(self, balls: Chain[Any]) -> Array:
        if (shrinking := self._forgotten(self.burn_in)) is not None:
            return np.asarray(_stationary(balls) + 2 * shrinking * arb(0, 1))
        return enclosed_laws(self.chain.operator, self.start, self.burn_in)[:, 0]

    @cached_property
    def _scaling(self) -> tuple[fmpq, fmpq]:
        """Rationals for which each (record − low)/scale is positive, and their sum is at most 1."""
        ends = [end for value in self.tables[0].values for end in bounds(value)]
        width = max(ends) - min(ends)
        return min(ends) - width / 16, 2 * width * self.records

    def _followed(self, law: Array, count: int) -> Array:
        """Row k is x ↦ E[Sᵏ; the run ends at x], for the sum S of the records after `_scaling`."""
        low, scale = self._scaling
        parts = []
        for operator, table in zip(self.operators, self.tables):
            scaled = table.map(lambda value: (value - low) / scale)
            parts += [_copies(operator, count), _recording(scaled, count)]
        # No entry is negative, so a relative error of the start is one of the result too.
        law, blur = as_balls(law), arb(1)
        if all(mass.is_zero() or mass.rad() < mass.mid() * _NARROW for mass in law):
            widest = max((mass.rad() / mass.mid()).upper() for mass in law if not mass.is_zero())
            law, blur = midpoints(law), 1 + widest * arb(0, 1)
        start = Vector(np.concatenate([law, np.zeros((count - 1) * len(law), dtype=object)]))
        moments = enclosed_laws(Product(parts), start, self.steps)
        return np.asarray(moments.reshape(count, -1) * blur)

    def _by_poisson(self, balls: Chain[Any], law: Array, values: list[Array]) -> tuple[Any, ...]:
        """The stationary mean of a record; and E[S] and E[S²] once that is taken from each."""
        operators, stationary = list(map(balls.own_operator, self.operators)), _stationary(balls)
        inside = np.delete(np.arange(len(balls)), balls.anchors)

        def solved(right: Array) -> Array:
            """The solution of Poisson's equation whose stationary mean is 0."""
            solution, right = np.zeros(len(balls), dtype=object), right - stationary.dot(right)
            solution[inside] = until_exit(balls.operator, inside, right[inside, None])[:, 0]
            return np.asarray(solution - stationary.dot(solution))

        nothing = np.zeros(len(balls), dtype=object)
        sums, _ = _one_step(operators, values, nothing)
        centre = stationary.dot(sums) / len(operators)
        values = [f - centre for f in values]
        g = solved(sums)
        _, q = _one_step(operators, values, g)
        if (shrinking := self._forgotten(self.steps)) is None:
            (low, scale), (final, scaled) = self._scaling, self._followed(law, 2)
            last_term = (scaled * scale + final * ((low - centre) * self.records)).dot(g)
        else:
            # E[S·g(X_N)] = Σ_t μKᵗ⁻¹·B·Kᴺ⁻ᵗg, where Bh = E_x[R·h(X₁)]. With ν for each μKᵗ⁻¹ that
            # is νB(h − Kᴺh), for h − Kh = g. The error bounds those N changes, and νBKᴺh.
            h = solved(g)
            with_h, without = (_one_step(operators, values, end)[1] for end in (h, nothing))
            largest = sum(uppers(f).max() for f in values) * (uppers(g).max() + uppers(h).max())
            last_term = stationary.dot(with_h - without) / 2 + 4 * largest * shrinking * arb(0, 1)
            final = stationary + 2 * shrinking * arb(0, 1)
        second = self.steps * stationary.dot(q) + (law - final).dot(solved(q)) - 2 * last_term
        return centre, (law - final).dot(g), second


def _stationary(balls: Chain[Any]) -> Array:
    """The law of the one closed class, on all the states."""
    anywhere = Vector(objects([1] + [0] * (len(balls) - 1)))
    return enclosed_vector(mean_law(balls, anywhere))


def _one_step(operators: list[Operator], values: list[Array], end: Array) -> tuple[Array, Array]:
    """E_x[R + end(X₁)] and E_x[R² + 2R·end(X₁)], from the last record back to the first."""
    first, second = end, np.zeros(len(end), dtype=object)
    for operator, f in zip(operators[::-1], values[::-1]):
        first, second = (operator.act(v, False) for v in (first + f, second + f * (f + 2 * first)))
    return first, second

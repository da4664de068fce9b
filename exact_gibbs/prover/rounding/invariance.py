"""Whether rounding in code explains why πK misses π."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import Array, Vector
from exact_gibbs.errors import UndecidedError
from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.code import Code
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.markov.chain import Chain
from exact_gibbs.prover import explanations
from exact_gibbs.prover.boundaries import Question
from exact_gibbs.prover.rounding.allowance import (
    MISS_BITS,
    RELATIVE,
    RESOLUTION,
    largest_bias_from_rounding,
    per_step,
    raised,
    table_rounding,
)
from exact_gibbs.prover.rounding.bias import bias_bounds
from exact_gibbs.prover.rounding.leaks import leaks_below_resolution
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

_SAMPLED_ROWS = 8  # whose rounding stands for that of all rows, where a miss is gross
_GROSS = 1000  # a miss of so many times the errors in those rows is not from the other rows' either
_IRREVERSIBLE = 1e-3  # opposite flows that differ by this share are not meant to be equal


@dataclass
class CodeRounding:
    """Called with the place of a state y and the miss there, says whether code rounded so much.

    K⁺ is the kernel with each probability raised by its measured error, so πK⁺ − πK bounds the
    effect of the arithmetic that was watched. Floats that came from elsewhere, as from a table, get
    a fixed relative allowance, if opposite flows bear that out.
    """

    kernel: Kernel
    chain: Chain[States]
    pushed: Vector
    """πK."""

    @cached_property
    def _pushed_by_raised(self) -> Vector:
        """πK⁺. This measures every row."""
        states = self.chain.states
        return raised(self.kernel).step(states).into(states).push(self.chain.law)

    @cached_property
    def _in_support(self) -> Array:
        return self.chain.law.numerators.astype(bool)

    @cached_property
    def _leaks_below_resolution(self) -> bool:
        return leaks_below_resolution(self.kernel, self.chain)

    def __call__(self, place: int, miss: fmpq) -> bool:
        if not self._in_support[place] and self._leaks_below_resolution:
            return True
        if miss <= RESOLUTION and self._has_lost_a_move_to(place):
            return True
        # This spares measuring every row of a kernel that is plainly wrong.
        is_gross = miss > RELATIVE and miss > _GROSS * self._largest_error_near(place)
        if not is_gross:
            measured = self._pushed_by_raised[place] - self.pushed[place]
            if miss <= bounds(measured, MISS_BITS)[1]:
                return True
        of_tables = table_rounding(self.kernel) * bounds(self.chain.law[place], MISS_BITS)[1]
        return miss <= of_tables and self._is_nearly_reversible

    def _has_lost_a_move_to(self, place: int) -> bool:
        """Whether the state leads to one that never leads back, as where a sum absorbs a term.

        Nothing flows back from a state of weight 0, whatever its moves, so that shows no loss.
        """
        inflow, outflow = explanations.flows_at(self.chain, place)
        return bool((self._in_support & outflow.astype(bool) & ~inflow.astype(bool)).any())

    @cached_property
    def _is_nearly_reversible(self) -> bool:
        """Whether opposite flows differ by no more than tables explain.

        One pair of flows shows an error that the sum of many flows into a state hides. If they
        differ by far more, the kernel is not meant to be reversible, and they show nothing.
        """
        rows, columns, values = entries = self.chain.operator.entries()
        mirror = entries.find(columns, rows, len(self.chain))
        flows = to_floats(self.chain.law.scalars())[rows] * to_floats(values.scalars())
        # A move out of the support has no flow back, and is judged at the state where it ends.
        flows[~self._in_support[columns]] = np.nan
        with np.errstate(all="ignore"):
            asymmetry = inf if mirror is None else np.nanmax(flows / flows[mirror]) - 1
        if asymmetry > _IRREVERSIBLE:
            raise UndecidedError(
                "πK misses π by a tiny share, which may be a small error, or the rounding of "
                "floats from a table or a library; compute them in the step, in float64"
            )
        return bool(asymmetry <= float(table_rounding(self.kernel)))

    def _largest_error_near(self, place: int) -> fmpq:
        """The largest measured error in the row of a state, and in some rows that lead to it."""
        inflow, _ = explanations.flows_at(self.chain, place)
        sources = np.flatnonzero(inflow.astype(bool))
        sample = sources[:: len(sources) // _SAMPLED_ROWS + 1]
        near = self.chain.states.take(np.append(sample, place))

        def largest(code: Code) -> fmpq:
            rows = (code.rounding_errors(state) for state in near.tuples())
            return max((error for row in rows for error in row.values()), default=ZERO)

        return per_step(self.kernel, largest)


def unexplained_bias(question: Question, target: Target) -> str:
    """A sentence if the bias is more than rounding can cause, though no single miss is.

    An error in a rare move between two likely regions hardly shows in πK, and yet decides the law.
    """
    if question.domain.symbols:  # a bias is bounded only where it is a number
        return ""
    kernel = question.kernel
    # By the tree theorem, the relative error that any rounded probability may have allows this
    # much. Up to it, the costly bound on the effect of rounding is not needed.
    least_allowed = RELATIVE * 2 * len(chain_of(kernel, target))
    bias = bias_bounds(kernel, target, least_allowed)[0]
    if bias <= least_allowed or float(bias) <= (most := largest_bias_from_rounding(kernel, target)):
        return ""
    return (
        f" The miss is small, but it biases the law by {float(bias):.3g} in total variation, "
        f"where rounding could cause {most:.2g} at the most."
    )

"""Whether rounding in code explains why πK misses π."""

from functools import cached_property
from itertools import chain as chained
from math import inf

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import Vector
from exact_gibbs.errors import UndecidedError
from exact_gibbs.kernels.code import Code
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.reference import chain_of
from exact_gibbs.markov.chain import Chain
from exact_gibbs.prover import explanations
from exact_gibbs.prover.boundaries import Question
from exact_gibbs.prover.equations import Equations
from exact_gibbs.prover.rounding.allowance import (
    RELATIVE,
    RESOLUTION,
    largest_bias_from_rounding,
    per_step,
    raised,
)
from exact_gibbs.prover.rounding.bias import bias_bounds
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

_SAMPLED_ROWS = 8
_IRREVERSIBLE = 1e-3
_GROSS = 1000  # a miss of so many times the errors in those rows is not from the other rows' either


class _CodeRounding:
    """Says whether the rounding in code explains the miss at a state y: πK⁺ − πK bounds it."""

    def __init__(
        self, kernel: Kernel, chain: Chain[States], target: Target, found: Equations
    ) -> None:
        self.kernel, self.chain, self.pi = kernel, chain, target.law_on(chain.states)
        self.pushed = Vector(found.left, found.denominator)

    @cached_property
    def _raised(self) -> Vector:
        states = self.chain.states
        return raised(self.kernel).step(states).into(states).push(self.pi)

    def __call__(self, place: int, miss: fmpq) -> bool:
        if miss <= RESOLUTION and self._has_lost_a_move_to(place):
            return True
        # This spares measuring every row of a kernel that is plainly wrong.
        is_gross = miss > RELATIVE and miss > _GROSS * self._largest_error_near(place)
        if not is_gross and miss <= bounds(self._raised[place] - self.pushed[place], 20)[1]:
            return True
        of_tables = per_step(self.kernel, lambda code: code.table_rounding)
        return miss <= of_tables * bounds(self.pi[place], 20)[1] and self._is_nearly_reversible

    def _has_lost_a_move_to(self, place: int) -> bool:
        """Whether the state leads to one that never leads back, as where a sum absorbs a term."""
        inflow, outflow = explanations.flows_at(self.chain.operator, self.pi, place)
        return bool((outflow.astype(bool) & ~inflow.astype(bool)).any())

    @cached_property
    def _is_nearly_reversible(self) -> bool:
        """Whether opposite flows differ by no more than tables explain.

        One pair of flows shows an error that the sum of many flows into a state hides. If they
        differ by far more, the kernel is not meant to be reversible, and they show nothing.
        """
        rows, columns, values = entries = self.chain.operator.entries()
        mirror = entries.find(columns, rows, len(self.pi))
        flows = to_floats(self.pi.scalars())[rows] * to_floats(values.scalars())
        with np.errstate(all="ignore"):
            asymmetry = inf if mirror is None else np.nanmax(flows / flows[mirror]) - 1
        if asymmetry > _IRREVERSIBLE:
            raise UndecidedError(
                "πK misses π by under a millionth, which may be a small error or the rounding of "
                "a table that was computed before the step ran; compute it in the step"
            )
        return bool(asymmetry <= float(per_step(self.kernel, lambda code: code.table_rounding)))

    def _largest_error_near(self, place: int) -> fmpq:
        """In the row of a state, and in some of those that lead to it."""
        chain = self.chain
        operator, states = chain.operator, chain.states
        inflow, _ = explanations.flows_at(operator, self.pi, place)
        sources = np.flatnonzero(inflow.astype(bool))
        near = states.take(np.append(sources[:: len(sources) // _SAMPLED_ROWS + 1], place))

        def largest(code: Code) -> fmpq:
            errors = (code.rounding_errors(state).values() for state in near.tuples())
            return max(chained.from_iterable(errors), default=ZERO)

        return per_step(self.kernel, largest)


def _unexplained_bias(question: Question, target: Target) -> str:
    """A sentence if the bias is more than rounding can cause, though no single miss is.

    An error in a rare move between two likely regions hardly shows in πK, and yet decides the law.
    """
    if question.domain.symbols:
        return ""
    kernel = question.kernel
    least_allowed = RELATIVE * 2 * len(chain_of(kernel, target).states)
    bias = bias_bounds(kernel, target, least_allowed)[0]
    if bias <= least_allowed or float(bias) <= (most := largest_bias_from_rounding(kernel, target)):
        return ""
    return (
        f" The miss is small, but it biases the law by {float(bias):.3g} in total variation, "
        f"where rounding could cause {most:.2g} at the most."
    )

"""Small misses in code whose rounding could not all be measured.

A table, a library or a target's float weights may have been rounded by any amount, and a trial of
the measurement may fail. An error in the code then looks just like rounding. So such a step is
refuted only by a miss that no plausible rounding causes. A smaller miss has no known cause, and is
judged by its size alone.

But rounding does not single out one move. If one factor upsets some pairs of opposite flows, while
all others balance as closely as doubles allow, that is an error, however small.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import remainder

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.numbers import ROUNDING, ZERO
from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.prover.rounding.allowance import RELATIVE, code_of
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

PLAUSIBLE = fmpq(1, 32)
"""The largest relative error in a move that is put down to unseen rounding. Log-weights give it
near 10⁶ in float32, and near 10¹⁴ in float64."""
TOLERANCE = fmpq(1, 10**6)
"""The largest bias that rounded numbers may cause in a correct kernel, unless the user says."""
_LEAST_FACTOR = 4e-7  # in its logarithm; less is the rounding of one float32, or of a decimal


@dataclass
class UnseenRounding:
    """Judges the misses that measured rounding does not explain, and remembers what it let pass."""

    kernel: Kernel
    target: Target
    source: str = ""
    """Where rounding may hide, in words; empty until a miss has been let pass."""
    share: fmpq = ZERO
    """The largest such miss, relative to the flows in its equation."""

    def may_explain(self, miss: fmpq, flows: fmpq, starts: Callable[[], States]) -> bool:
        """For an equation between flows that add up to `flows`, and leave the states `starts()`.

        If each move is within a relative error r of that of a right kernel, the equation misses by
        at most r times its flows.
        """
        if miss > PLAUSIBLE * flows:
            return False
        self.source = self.source or self._find_source(starts)
        if self.source:
            self.share = max(self.share, miss / flows)
        return bool(self.source)

    def _find_source(self, starts: Callable[[], States]) -> str:
        if not (codes := list(filter(None, map(code_of, self.kernel.nodes)))):
            return ""
        if self._has_one_wrong_factor and not any(code.holds_narrow_floats() for code in codes):
            return ""
        if self.target.rounding or self.kernel.base.rounding:
            return "the target's float weights"
        states = starts().tuples()
        return next(filter(None, (code.unseen_rounding(states) for code in codes)), "")

    @cached_property
    def _has_one_wrong_factor(self) -> bool:
        """Whether opposite flows, of which there are several pairs, are equal or in one ratio."""
        is_narrow = self.target.rounding >= ROUNDING[32]
        if self.kernel.parameters or self.target.parameters or is_narrow:
            return False
        try:
            chain = chain_of(self.kernel, self.target)
            rows, columns, values = entries = chain.operator.entries()
        except TooLargeError:
            return False
        if (mirror := entries.find(columns, rows, len(chain))) is None:
            return False
        table = values.table()
        masses, chances = chain.float_law(), to_floats(table.values)[table.which]
        # Each pair once. A move out of the support has no flow back, and is judged where it ends.
        pairs = (rows < columns) & (masses[rows] * chances * masses[columns] * chances[mirror] > 0)
        moves = np.log(chances[pairs]) - np.log(chances[mirror[pairs]])
        weights = np.log(masses[columns[pairs]]) - np.log(masses[rows[pairs]])
        misses = np.abs(moves - weights)
        if len(misses) < 2 or not misses.max() > _LEAST_FACTOR:
            return False
        worst = np.argmax(misses)
        if _is_coarse(moves[worst]) or _is_coarse(weights[worst]):
            return False
        return bool((np.minimum(misses, misses[worst] - misses) < float(RELATIVE)).all())

    @property
    def sentence(self) -> str:
        """What may have caused the misses that were let pass."""
        return f"That may be a small error, or rounding in {self.source}."


def _is_coarse(log_ratio: float) -> bool:
    """Whether it looks like a difference of doubles beyond 10⁹, which is a multiple of 2⁻²³.

    A multiple of 2⁻⁸, such as 3/8, is more likely exact. By chance, one number in 10⁷ passes.
    """
    return abs(remainder(log_ratio, 2**-23)) < 1e-14 < abs(remainder(log_ratio, 2**-8))

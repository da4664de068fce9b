"""Small misses in code whose rounding could not all be measured.

A table, a library or a target's float weights may have been rounded by any amount, and a trial of
the measurement may fail. An error in the code then looks just like rounding. So such a step is
refuted only by a miss that no plausible rounding causes. A smaller miss has no known cause, and is
judged by its size alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

from flint import fmpq

from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.prover.rounding.allowance import code_of
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

PLAUSIBLE = fmpq(1, 32)
"""The largest relative error in a move that is put down to unseen rounding. Log-weights give it
near 10⁶ in float32, and near 10¹⁴ in float64."""
TOLERANCE = fmpq(1, 10**6)
"""The default tolerance of `verify`, for a claim that is judged by itself."""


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
        if self.target.rounding or self.kernel.base.rounding:
            return "the target's float weights"
        states = starts().tuples()
        return next(filter(None, (code.unseen_rounding(states) for code in codes)), "")

    @property
    def sentence(self) -> str:
        """What may have caused the misses that were let pass."""
        return f"That may be a small error, or rounding in {self.source}."

"""Whether a wrong kernel samples its target at another temperature: π^c for some c ≠ 1.

That is the commonest bug: a factor of 2 in an energy change, a sign, T in place of 1/T. If the law
π_c ∝ π^c is kept, a step does not change the mean of log π under it. That one equation gives the
candidates for c, and each is then held against π_c K = π_c at every state, in floats.
"""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import sympy as sp
from flint import arb, ctx

from exact_gibbs.algebra.linalg.float_solvers import anchored_solver
from exact_gibbs.algebra.linalg.numerical import float_operator
from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.targets.target import Target
from exact_gibbs.text.shown import Shown

_BITS = 128  # so many that equal weights round to the same float
_POWERS = np.geomspace(1e-3, 1e3, 60)  # sizes of c, ten a decade, between which a root is sought
_ACCURACY = 1e-9  # the relative miss that a step in floats may have, with room for long sweeps
_NEAR_LAW = 1e-5  # in L¹; floats reach this on chains with hitting times of up to 10¹⁰
_NEAR_ONE = 1e-4  # a power this close to 1 is a small error, and no other temperature
_SIMPLE = 12  # the largest denominator of a power that is given as a fraction
_UNDERFLOW = 1e-280  # a smaller weight has too few digits for a relative miss

_WORDS = {
    Fraction(2): "doubled, as if at half the temperature. A factor 2 too many does that, and so "
    "does counting each bond twice, as periodic code does on a side of 2",
    Fraction(1, 2): "halved, as if at twice the temperature. A missing factor 2 does that",
    Fraction(-1): "negated. A wrong sign does that",
    Fraction(0): "ignored: every state is equally likely",
}


def tempering(kernel: Kernel, target: Target) -> str | None:
    """How the log-weights are changed in the law of a kernel with no parameters, if by a factor."""
    from scipy.optimize import brentq

    chain = chain_of(kernel, target)
    # A power of π is the one stationary law only if the chain stays in the support, and has one
    # closed class.
    if len(chain) > len(target.support) or chain.classes.closed.sum() > 1:
        return None
    with ctx.workprec(_BITS):
        log_pi = np.array([float(arb(p).log()) for p in chain.enclosed().law.numerators])
    levels = np.unique(log_pi)
    if len(levels) < 2:  # all powers of a uniform law are the same
        return None
    logs, step = log_pi - levels[-1], float_operator(chain.operator).matrix
    drift = step @ logs - logs  # the mean change of log π in a step, from each state

    def law(power: float) -> Array:
        """π^power, scaled so that its largest weight is 1."""
        return np.asarray(np.exp(power * logs - (power * logs).max()))

    def mean_drift(power: float) -> float:
        """The mean change of log π in a step from that law; 0 if the law is kept."""
        return float(law(power) @ drift)

    def miss(power: float) -> float:
        """The largest relative change that a step makes to that law."""
        before = law(power)
        in_range = before > _UNDERFLOW
        return float(np.abs((step.T @ before)[in_range] / before[in_range] - 1).max())

    def is_stationary(power: float) -> bool:
        """A slow chain hardly moves a wrong law either, so the way to its own law is solved for."""
        guess = law(power) / law(power).sum()
        solve = anchored_solver(chain.operator, int(np.argmax(guess)), True)
        return miss(power) < _ACCURACY and np.abs(solve(step.T @ guess - guess)).sum() < _NEAR_LAW

    # A root of the mean drift is a candidate, and is sought wherever that changes sign.
    for low, high in pairwise([*-_POWERS[::-1], *_POWERS]):
        if mean_drift(low) * mean_drift(high) < 0:
            power = brentq(mean_drift, low, high, xtol=1e-15)
            if is_stationary(power):
                return _in_words(power, len(levels))
    return None


def _in_words(power: float, levels: int) -> str | None:
    """What the power does to the log-weights of a target with so many distinct weights."""
    simple = Fraction(power).limit_denominator(_SIMPLE)
    if abs(power - 1) < _NEAR_ONE:
        return None
    # A power that is a simple fraction, to about the accuracy of a step in floats, is given as one.
    if abs(simple - power) < 10 * _ACCURACY:
        return _WORDS.get(simple, f"multiplied by {simple}")
    # With two weights, some power fits any error that treats equal weights alike.
    return f"multiplied by {Shown(sp.Float(power)).decimal()}" if levels > 2 else None

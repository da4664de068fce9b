"""Two questions about a recurrent sequence without parameters: a far term, and its final sign."""

from flint import acb_poly, arb, ctx

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.work import length
from exact_gibbs.algebra.roots.expressions import root_balls
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.polynomials import as_tuple, power_modulo
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.sequences.partial_fractions import delay, modes
from exact_gibbs.algebra.sequences.recurrences import Recurrent
from exact_gibbs.errors import TooLargeError

_BITS = 1000


def term(sequence: Recurrent, steps: int) -> Scalar:
    """One term of a bounded sequence. It is short, however far, if no part of it decays."""
    poly, first = sequence
    bits = max(map(length, poly.coeffs()))
    if poly[delay(sequence)] ** 2 != 1 and steps * bits > limits.NUMBER_BITS:
        raise TooLargeError(f"the exact value after {steps:,} steps is too long")
    return sum((w * a for w, a in zip(power_modulo(steps, poly).coeffs(), first)), ZERO)


def positive_from(sequence: Recurrent) -> int | None:
    """An index from which every term is positive; None unless one positive root dominates."""
    with ctx.workprec(_BITS):
        terms = []  # (λ, j, c) stands for c·m^j·λ^m
        for factor, weights in modes(sequence):
            slope, *own = (
                acb_poly([enclose(c) for c in poly.coeffs()])
                for poly in (factor.derivative(), *weights)
            )
            for root in root_balls(as_tuple(factor)):
                terms += [(root, j, q(root) / slope(root)) for j, q in enumerate(own)]
        if not terms:
            return None
        lead = max(terms, key=lambda own: (abs(own[0]).mid(), own[1]))
        top, power, size = lead
        if not (top.imag.is_zero() and top.real > 0 and size.real > 0):
            return None
        rest = [
            (arb(1) if root is top else abs(root) / top.real, j - power, abs(c), root is top)
            for root, j, c in terms
            if root is not top or j != power
        ]
        if not all(same or share < 1 for share, _, _, same in rest):
            return None
        for m in (1 << k for k in range(_BITS // 2)):
            falling = all(j <= 0 or m * share.log() < -j for share, j, _, _ in rest)
            if falling and sum(c * arb(m) ** j * share**m for share, j, c, _ in rest) < size.real:
                return delay(sequence) + m
    return None

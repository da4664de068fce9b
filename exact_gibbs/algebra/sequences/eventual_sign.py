"""The far future of a recurrent sequence without parameters: one far term, and its final sign."""

from flint import arb, ctx

from exact_gibbs import limits
from exact_gibbs.algebra.linalg.work import length
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.polynomials import power_modulo
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.sequences.partial_fractions import delay, enclose_roots, modes
from exact_gibbs.algebra.sequences.recurrences import Recurrent
from exact_gibbs.errors import TooLargeError

_BITS = 1000  # separates roots that agree to 150 digits, and leaves as many for their powers


def term(sequence: Recurrent, steps: int) -> Scalar:
    """One term of a bounded sequence: if zⁿ ≡ Σ w_k·z^k modulo its polynomial, a_n = Σ w_k·a_k.

    No root lies outside the unit circle. So if the product of the non-zero roots is ±1, no part of
    the sequence decays, and every term is short. Otherwise the terms grow longer with each step.
    """
    poly, first = sequence
    decays = poly[delay(sequence)] ** 2 != 1
    if decays and steps * max(map(length, poly.coeffs())) > limits.NUMBER_BITS:
        raise TooLargeError(f"the exact value after {steps:,} steps is too long")
    return sum((w * a for w, a in zip(power_modulo(steps, poly).coeffs(), first)), ZERO)


def positive_from(sequence: Recurrent) -> int | None:
    """An index from which every term is positive; None unless one positive root dominates.

    The sequence is a sum of parts c·m^j·λ^m. Divided by the growth of the leading part, each other
    has modulus |c|·m^k·r^m, with r < 1, or with r = 1 and k < 0. That falls once m·log r < −k. So
    at an m where all of them fall, and their sum is below the leading c, the sign is settled.
    """
    with ctx.workprec(_BITS):
        parts = [
            (root, power, amplitude)
            for mode in modes(sequence)
            for root, amplitudes in enclose_roots(mode)
            for power, amplitude in enumerate(amplitudes)
        ]
        if not parts:  # the sequence is 0 from its delay on
            return None
        # Midpoints only propose the leading part. The tests below prove that it leads.
        top_root, top_power, leading = max(parts, key=lambda part: (abs(part[0]).mid(), part[1]))
        if not (top_root.imag.is_zero() and top_root.real > 0 and leading.real > 0):
            return None
        others = []  # |c|, k and r
        for root, power, amplitude in parts:
            if root is not top_root:
                rate = abs(root) / top_root.real
                if not rate < 1:
                    return None
                others.append((abs(amplitude), power - top_power, rate))
            elif power != top_power:
                others.append((abs(amplitude), power - top_power, arb(1)))
        for m in (1 << doublings for doublings in range(_BITS // 2)):
            all_fall = all(k <= 0 or m * r.log() < -k for _, k, r in others)
            if all_fall and sum(c * arb(m) ** k * r**m for c, k, r in others) < leading.real:
                return delay(sequence) + m
    return None

"""A rigorous enclosure of the gap of any stochastic operator, from high powers in balls.

B is K on the functions modulo constants, so its radius ρ is 1 − gap. For A = Bᵐ of order n,
|tr A|/n ≤ ρᵐ ≤ ‖A‖, which closes in as m doubles, even if B is not diagonalisable. Once A is
within ε of rank one, its other eigenvalues are at most √(ε‖A‖), and ρᵐ is nearly |tr A|.
"""

import numpy as np
from flint import arb, arb_mat, ctx, fmpq

from exact_gibbs.algebra.linalg.numerical import ball_copy
from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.budget import affords, spend


def _norm(matrix: arb_mat) -> arb:
    """At least Frobenius' norm."""
    return (
        sum((size * size for size in map(arb.abs_upper, matrix.entries())), arb(0)).sqrt().upper()
    )


def _radius(power: arb_mat) -> tuple[arb, arb, bool]:
    """Bounds on the radius, and whether the entries are accurate enough to square again."""
    size, norm, trace = power.nrows(), _norm(power), abs(power.trace())
    i = max(range(size), key=lambda i: abs(power[i, i].mid()))
    low, high = (trace / size).lower(), norm
    if abs(pivot := power[i, i]) > 0:
        column = arb_mat(size, 1, [(power[k, i] / pivot).mid() for k in range(size)])
        row = arb_mat(1, size, [power[i, k].mid() for k in range(size)])
        rest = size * (_norm(power - column * row) * norm).sqrt()
        low, high = max(low, (trace - rest).lower()), min(high, (trace + rest).upper())
    return low, high, all(power[k, k].rad() * 256 * size < norm for k in range(size))


def dominant_gap(operator: Operator, bits: int) -> tuple[fmpq, fmpq] | None:
    """Bounds on a positive gap that agree to so many bits; None if they take too much work."""
    size, precision = operator.shape[0], 2 * bits + 100
    while precision < 2**15 + 8 * bits:
        # About ten squarings are needed, at a tenth of an operation for each bit of a product.
        if not affords(work := size**3 * precision * 7 // 8):
            return None
        spend(work, "bounding the gap")
        with ctx.workprec(precision):
            dense = ball_copy(operator).act(np.eye(size, dtype=object), False)
            power = arb_mat((dense[1:, 1:] - dense[0, 1:]).tolist())
            low, high = arb(0), arb(1)
            for k in range(precision):
                *ends, accurate = _radius(power)
                below, above = ((end.log() / 2**k).exp() if end > 0 else arb(0) for end in ends)
                low, high = max(low, below.lower()), min(high, above.upper())
                if (high - low) * 2**bits < 1 - high:
                    return 1 - high.fmpq(), 1 - low.fmpq()
                if not accurate:
                    break
                power = power * power
        precision *= 2
    return None

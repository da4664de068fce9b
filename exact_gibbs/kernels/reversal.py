"""The time reversal K*(x, y) = π(y) K(y, x) / π(x).

Row x of K* sums to (πK)(x) / π(x). So K* is a kernel exactly when K keeps π, and the check of its
row sums is the check of that.
"""

import numpy as np

from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.vectors import Table
from exact_gibbs.errors import KernelError
from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.explicit import explicit
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.special_values import critical_values


def time_reversal(kernel: Kernel) -> Kernel:
    """The kernel of the stationary chain run backwards. The kernel must keep its target.

    >>> import exact_gibbs as eg
    >>> target = eg.models.two_spins()
    >>> backwards = time_reversal(eg.systematic_scan(target, ["x", "y"]))
    >>> backwards.matrix == eg.systematic_scan(target, ["y", "x"]).matrix
    True
    """
    chain = chain_of(kernel)
    states, weights = chain.states, chain.law.numerators
    if not weights.all():
        raise KernelError(
            f"{kernel.name} has states of weight 0, where its time reversal is 0/0; "
            "reverse a kernel that keeps its target"
        )
    rows, columns, values = chain.operator.entries()
    order = np.lexsort((rows, columns))  # by column, since columns become rows
    flows = (weights[rows] * values.numerators)[order]
    table = Table.of(
        quotient(flow, weight * values.denominator)
        for flow, weight in zip(flows, weights[columns[order]])
    )
    try:
        return explicit(
            kernel.base,
            states,
            columns[order],
            states.codes[rows[order]],
            table,
            domain=kernel.domain,
            rounding=kernel.rounding + kernel.base.rounding,
            notes=kernel.notes,
            cost=kernel.work or None,
            name=f"time_reversal({kernel.name})",
            rebuild=lambda fixing: time_reversal(fixing.kernel(kernel)),
            critical=critical_values(kernel, graph=False),
            signed=True,
            truncated=kernel.truncated,
        )
    except KernelError:
        raise KernelError(
            f"{kernel.name} does not keep its target, so it has no time reversal; "
            "see prover.invariance for the state at which it fails"
        ) from None

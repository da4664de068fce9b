"""The time reversal K*(x, y) = π(y) K(y, x) / π(x).

Row x of K* sums to (πK)(x) / π(x). So K* is a kernel exactly when K keeps π, and the check of its
row sums is the check of that. A scan of reversible updates needs no matrix: its reversal is the
same scan backwards.
"""

from dataclasses import replace

import numpy as np

from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.vectors import Table
from exact_gibbs.errors import KernelError
from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.explicit import explicit
from exact_gibbs.kernels.kernel import Composition, Kernel, require_kernel
from exact_gibbs.kernels.local import Update
from exact_gibbs.kernels.scans import Mixture
from exact_gibbs.kernels.special_values import critical_values
from exact_gibbs.markov.reversibility import balanced_entries
from exact_gibbs.targets.target import Target


def _reversed_by_parts(kernel: Kernel, target: Target) -> Kernel | None:
    """(AB)* = B*A* and (ΣwA)* = ΣwA*. None unless each update is shown to be its own reversal."""
    if isinstance(kernel, Update):
        return kernel if kernel.base is target and kernel.holds_locally(balanced_entries) else None
    if not isinstance(kernel, Composition | Mixture):
        return None
    parts = {part: _reversed_by_parts(part, target) for part in dict.fromkeys(kernel.parts)}
    if None in parts.values():
        return None
    order = reversed(kernel.parts) if isinstance(kernel, Composition) else kernel.parts
    return replace(kernel, parts=tuple(parts[part] for part in order))  # type: ignore[misc]


def is_own_reversal(kernel: Kernel) -> bool:
    """Whether its updates show that it is reversible for its target. False claims nothing.

    Mixtures and palindromic products of reversible kernels are reversible.
    """
    if kernel.target is None or _reversed_by_parts(kernel, kernel.target) is None:
        return False
    products = (node for node in kernel.nodes if isinstance(node, Composition))
    return all(product.parts == product.parts[::-1] for product in products)


def time_reversal(kernel: Kernel) -> Kernel:
    """The kernel of the stationary chain run backwards. The kernel must keep its target.

    >>> import exact_gibbs as eg
    >>> target = eg.models.two_spins()
    >>> backwards = time_reversal(eg.systematic_scan(target, ["x", "y"]))
    >>> backwards.matrix == eg.systematic_scan(target, ["y", "x"]).matrix
    True
    """
    name = f"time_reversal({require_kernel(kernel).name})"
    if kernel.target is not None and (by_parts := _reversed_by_parts(kernel, kernel.target)):
        return replace(by_parts, name=name)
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
            name=name,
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

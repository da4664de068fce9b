"""Sets of states with little flow out of them for their mass: the bottlenecks of a chain.

The flow from x to y is π(x)K(x, y). The *ratio* of a set is the flow out of it, over the smaller of
the masses inside and outside. The least ratio is the conductance.

A set is a row of zeros and ones, or the *code* with those as its binary digits. The searches run
in floats, and their callers measure the sets exactly or in balls. Only non-negative numbers are
added, so even tiny flows keep their relative accuracy.
"""

from collections.abc import Iterator

import numpy as np

from exact_gibbs.algebra.linalg.numerical import UNIT
from exact_gibbs.algebra.scalars.vectors import Array

MARGIN = 1e-10
"""More than the relative error of a ratio in floats."""

_EIGENVECTORS = 8  # the slowest few, since on a symmetric model several are about as slow
_SEARCH_WORK = 2**24  # products that the local search may take, at size³ for each move
_LEAST_MASS = 1e-100  # over which what underflow takes from a flow is far below a rounding
_SHORTFALL = 1e-5  # of a proved eigenvalue below the estimate, so that four digits are kept


def subsets(size: int, codes: Array) -> Array:
    """The sets with these codes. Bit i of a code says whether state i is inside."""
    return np.asarray((codes[:, None] >> np.arange(size)) & 1)


def measured(sets: Array, flows: Array, masses: Array) -> tuple[Array, Array, Array]:
    """For each set the flow out, the mass inside and the mass outside, in the type of `flows`."""
    inside = sets.astype(np.int64).astype(flows.dtype)
    outside = 1 - inside
    return (inside.dot(flows) * outside).sum(axis=1), inside.dot(masses), outside.dot(masses)


def _ratios(sets: Array, flows: Array, masses: Array) -> Array:
    """The ratio of each set; infinite if there is no mass on one side."""
    flow_out, inside, outside = measured(sets, flows, masses)
    with np.errstate(all="ignore"):
        return np.nan_to_num(flow_out / np.minimum(inside, outside), nan=np.inf, posinf=np.inf)


def nearly_best(flows: Array, masses: Array) -> tuple[float, Array]:
    """The least ratio of all sets, and the codes of those within `MARGIN` of it.

    Under a stationary law a set and its complement have the same ratio, so the last state is left
    out. A set is the union of x, in the first half of the states, and y, in the second. Its flow
    out is that within each half plus that between them, which is bilinear in x and y: one product
    of matrices gives it for all pairs.
    """
    size = len(masses)
    half = size // 2
    first, second = slice(half), slice(half, size)
    x = subsets(half, np.arange(2**half)).astype(float)
    y = subsets(size - half, np.arange(2 ** (size - half - 1))).astype(float)
    flow_x, inside_x, outside_x = measured(x, flows[first, first], masses[first])
    flow_y, inside_y, outside_y = measured(y, flows[second, second], masses[second])
    from_and_to_y = np.hstack((y @ flows[second, first], (1 - y) @ flows[first, second].T))
    ratios = from_and_to_y @ np.hstack((1 - x, x)).T
    for k, row in enumerate(ratios):  # in place, since the array holds up to 2²³ floats
        lighter = np.minimum(inside_x + inside_y[k], outside_x + outside_y[k])
        with np.errstate(invalid="ignore"):
            row[:] = (row + flow_x + flow_y[k]) / lighter
    ratios[0, 0] = np.inf  # the empty set
    least = float(ratios.min())
    return least, np.flatnonzero(ratios.ravel() <= least * (1 + MARGIN))


class Symmetrised:
    """S = √π·(K + K*)/(2√π) in floats, where K* is the time reversal, and its eigenvectors."""

    def __init__(self, flows: Array, masses: Array) -> None:
        self.flows, self.masses = flows, masses
        self.roots = np.sqrt(masses.clip(min=1e-200))  # a mass may have underflowed to 0
        self.matrix = (flows + flows.T) / 2 / np.outer(self.roots, self.roots)
        self.values, self.vectors = np.linalg.eigh(self.matrix)

    def orders(self) -> Iterator[Array]:
        """The states by mass, and along the slowest eigenvectors.

        By Cheeger's argument, a level set of the slowest has a ratio of at most √(2·gap).
        """
        yield np.argsort(self.masses)
        for vector in self.vectors.T[-_EIGENVECTORS:]:
            yield np.argsort(vector / self.roots)

    def proved_gap(self, roundings: int) -> float | None:
        """A bound from below on 1 − λ₂(S), good to four digits; None if floats cannot give one.

        Each flow and mass has had at most so many roundings. Adding a matrix of rank one lifts the
        least eigenvalue no higher than the second. So if B = I − S + 2√π√πᵀ − μI is within e of
        some RRᵀ, then 1 − λ₂ ≥ μ − e. R is Cholesky's factor, of which nothing is assumed.
        """
        size, shift = len(self.masses), (1 - self.values[-2]) * (1 - _SHORTFALL)
        if not self.masses.min() > _LEAST_MASS:
            return None
        shifted = (1 - shift) * np.identity(size) - self.matrix
        shifted += 2 * np.outer(self.roots, self.roots)
        try:
            factor = np.linalg.cholesky(shifted)
        except np.linalg.LinAlgError:
            return None
        # S has norm 1 and no negative entry, so its relative error bounds the norm of its error.
        # The 32 covers the few operations above, and the 2 the roundings in this very sum.
        in_matrix, in_product = 2 * roundings + 32, size * np.square(factor).sum()
        error = 2 * (np.linalg.norm(factor @ factor.T - shifted) + (in_matrix + in_product) * UNIT)
        return float(shift - error) if error < _SHORTFALL * shift else None


def good_set(symmetrised: Symmetrised, guesses: Array) -> Array:
    """A set with a low ratio, though perhaps not the least.

    It is the best of the guesses and of some level sets, improved by moving one state at a time.
    """
    flows, masses, size = symmetrised.flows, symmetrised.masses, len(symmetrised.masses)
    level_sets = [_best_prefix(order, flows, masses) for order in symmetrised.orders()]
    sets = np.vstack([guesses, *level_sets]).astype(bool)
    sets = sets[sets.any(axis=1) & ~sets.all(axis=1)]  # neither empty nor everything
    best: Array = sets[np.argmin(_ratios(sets, flows, masses))]
    for _ in range(_SEARCH_WORK // size**3 + 2):
        neighbours = np.vstack((best, best ^ np.identity(size, dtype=bool)))
        choice = np.argmin(_ratios(neighbours, flows, masses))
        if choice == 0:  # row 0 is `best` itself, so no move improves it
            break
        best = neighbours[choice]
    return best


def _best_prefix(order: Array, flows: Array, masses: Array) -> Array:
    """Of the sets of the first k states in an order, the one with the least ratio.

    The sums are running totals from each end, so that nothing is subtracted.
    """
    # Entry (i, j) is the flow from the i-th state to the j-th and all later ones.
    to_later = np.cumsum(flows[np.ix_(order, order)][:, ::-1], axis=1)[:, ::-1]
    flow_out, ordered = np.cumsum(to_later, axis=0).diagonal(1), masses[order]
    lighter = np.minimum(np.cumsum(ordered)[:-1], np.cumsum(ordered[::-1])[-2::-1])
    last = np.argmin((flow_out + 1e-300) / lighter.clip(min=1e-300))  # never 0/0
    return np.isin(np.arange(len(order)), order[: last + 1])

"""Sets of states with little flow out of them, for their mass. Floats only propose them.

A set is a row of zeros and ones. Its ratio is the flow out of it over the smaller of the masses
inside and outside. Only non-negative numbers are added, so tiny flows keep their accuracy.
"""

from collections.abc import Iterator

import numpy as np

from exact_gibbs.algebra.scalars.vectors import Array

MARGIN = 1e-10
"""More than the relative error of a ratio in floats."""

_VECTORS = 8


def subsets(size: int, codes: Array) -> Array:
    return np.asarray(codes[:, None] >> np.arange(size) & 1)


def measured(sets: Array, flows: Array, masses: Array) -> tuple[Array, Array, Array]:
    """For each set the flow out, the mass inside and the mass outside, in the type of `flows`."""
    inside = sets.astype(np.int64).astype(flows.dtype)
    outside = 1 - inside
    return (inside.dot(flows) * outside).sum(axis=1), inside.dot(masses), outside.dot(masses)


def ratios(sets: Array, flows: Array, masses: Array) -> Array:
    cut, inside, outside = measured(sets, flows, masses)
    with np.errstate(all="ignore"):
        return np.nan_to_num(cut / np.minimum(inside, outside), nan=np.inf, posinf=np.inf)


def nearly_best(flows: Array, masses: Array) -> tuple[float, Array]:
    """The least ratio, and the codes of all sets near it that leave out the last state."""
    size = len(masses)
    half = size // 2
    a, b = slice(half), slice(half, size)
    x = subsets(half, np.arange(2**half)).astype(float)
    y = subsets(size - half, np.arange(2 ** (size - half - 1))).astype(float)
    (cut_x, in_x, out_x), (cut_y, in_y, out_y) = (
        measured(sets, flows[own, own], masses[own]) for sets, own in ((x, a), (y, b))
    )
    found = np.hstack((y @ flows[b, a], (1 - y) @ flows[a, b].T)) @ np.hstack((1 - x, x)).T
    for k, row in enumerate(found):
        with np.errstate(invalid="ignore"):
            row[:] = (row + cut_x + cut_y[k]) / np.minimum(in_x + in_y[k], out_x + out_y[k])
    found[0, 0] = np.inf  # the empty set
    best = float(found.min())
    return best, np.flatnonzero(found.ravel() <= best * (1 + MARGIN))


def _orders(flows: Array, masses: Array) -> Iterator[Array]:
    """The states by mass, and along the slowest eigenvectors."""
    yield np.argsort(masses)
    roots = np.sqrt(masses.clip(min=1e-200))
    both = (flows + flows.T) / roots / roots[:, None]
    for vector in np.linalg.eigh(both)[1].T[-_VECTORS:]:
        yield np.argsort(vector / roots)


def good_set(flows: Array, masses: Array, guesses: Array) -> Array:
    """The best of some guesses and of the eigenvectors' level sets, improved state by state."""
    size, found = len(masses), [guesses]
    for order in _orders(flows, masses):
        beyond = np.cumsum(flows[np.ix_(order, order)][:, ::-1], axis=1)[:, ::-1]
        cuts, own = np.cumsum(beyond, axis=0).diagonal(1), masses[order]
        lighter = np.minimum(np.cumsum(own)[:-1], np.cumsum(own[::-1])[-2::-1])
        last = np.argmin((cuts + 1e-300) / lighter.clip(min=1e-300))
        found.append(np.isin(np.arange(size), order[: last + 1])[None])
    sets = np.vstack(found).astype(bool)
    sets = sets[sets.any(axis=1) & ~sets.all(axis=1)]
    best: Array = sets[np.argmin(ratios(sets, flows, masses))]
    for _ in range(2**24 // size**3 + 2):
        near = np.vstack((best, best ^ np.identity(size, dtype=bool)))
        if not (choice := np.argmin(ratios(near, flows, masses))):
            break
        best = near[choice]
    return best

"""Communicating classes and periods of an operator, from its layers and without its matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.scalars.vectors import Array


@dataclass(frozen=True, eq=False)
class Components:
    """Classes are numbered in order of their first state."""

    labels: Array
    closed: Array
    periods: Array
    """0 for a state that cannot return to itself."""

    @cached_property
    def members(self) -> list[Array]:
        """The states of each class, in increasing order."""
        order = np.argsort(self.labels, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.labels))[:-1])

    @cached_property
    def closed_members(self) -> list[Array]:
        return [states for states, closed in zip(self.members, self.closed) if closed]

    @property
    def transient(self) -> Array:
        """The states outside the closed classes."""
        return np.flatnonzero(~self.closed[self.labels])


def digraph(tails: Array, heads: Array, size: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(tails), dtype=bool), (tails, heads)), shape=(size, size))


def components(operator: Operator) -> Components:
    from scipy.sparse.csgraph import connected_components

    size = operator.shape[0]
    nodes = [2 * size]  # a step runs from node i through the layers to size + j, and then to j
    states = np.arange(size)
    edges = [(states + size, states), *operator.arrows(0, size, nodes)]
    tails, heads = (np.concatenate(side, dtype=np.int32) for side in zip(*edges))
    count, label = connected_components(digraph(tails, heads, nodes[0]), connection="strong")
    found, first, place = np.unique(label[:size], return_index=True, return_inverse=True)
    order = np.argsort(first)
    inside = label[tails] == label[heads]
    leaks = np.zeros(count, dtype=bool)
    leaks[label[tails[~inside]]] = True

    tails, heads = tails[inside], heads[inside]
    ticks = np.zeros(nodes[0] + 1, dtype=np.int32)
    ticks[size : 2 * size] = 1
    depth = _depths(tails, heads, first, ticks)
    slack = depth[tails] + ticks[heads] - depth[heads]
    periods = np.zeros(count, dtype=np.int32)
    np.gcd.at(periods, label[tails[slack != 0]], slack[slack != 0])
    return Components(np.argsort(order)[place], ~leaks[found[order]], periods[found[order]])


def _depths(tails: Array, heads: Array, roots: Array, ticks: Array) -> Array:
    """The number of steps along some path from a root to each node."""
    from scipy.sparse.csgraph import breadth_first_order

    top = len(ticks) - 1
    graph = digraph(np.append(tails, np.full(len(roots), top)), np.append(heads, roots), top + 1)
    parent = breadth_first_order(graph, top)[1]
    parent[parent < 0] = top
    depth = ticks.copy()
    while (parent != top).any():  # pointer jumping
        depth, parent = depth + depth[parent], parent[parent]
    return depth

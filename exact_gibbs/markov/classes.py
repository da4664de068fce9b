"""The communicating classes of an operator and their periods, without multiplying it out.

A step of a product passes through the layers between its parts. So the graph searched here has a
node for each state of each layer, and an edge for each entry of each leaf. No entry is negative,
so nothing cancels: K(x, y) > 0 just when a path of one step leads from x to y.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exact_gibbs.algebra.linalg.dense import is_full
from exact_gibbs.algebra.linalg.numerical import float_operator
from exact_gibbs.algebra.linalg.operators import (
    Operator,
    Product,
    Sparse,
    Sum,
    is_rational,
    leaves,
    scalars_of,
)
from exact_gibbs.algebra.scalars.conversion import names_of
from exact_gibbs.algebra.scalars.vectors import Array

_MANY_STATES = 2**15  # from here on, the graph of a scan takes hundreds of megabytes
_SLOW_GRAPH_STATES = 2**11  # from here on, it takes longer than a few steps in floats
_FEW_STEPS = 40  # more than the variables of a model whose states can be listed


@dataclass(frozen=True, eq=False)
class Components:
    """The communicating classes, numbered in order of their first state."""

    labels: Array
    """For each state, the number of its class."""
    closed: Array
    """For each class, whether the chain cannot leave it."""
    periods: Array
    """For each class its period, or 0 if it is one state that cannot return to itself."""

    @cached_property
    def members(self) -> list[Array]:
        """The states of each class, in increasing order."""
        order = np.argsort(self.labels, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.labels))[:-1])

    @cached_property
    def closed_members(self) -> list[Array]:
        """The states of each closed class."""
        return [states for states, closed in zip(self.members, self.closed) if closed]

    @property
    def transient(self) -> Array:
        """The states outside the closed classes."""
        return np.flatnonzero(~self.closed[self.labels])


def digraph(tails: Array, heads: Array, size: int) -> Any:
    """The graph on `size` nodes with an edge from each tail to its head, as SciPy takes it."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(tails), dtype=bool), (tails, heads)), shape=(size, size))


def components(operator: Operator) -> Components:
    """The classes are the strong components of the layered graph that hold a state.

    For the periods, let depth(v) be the steps along some path to v from the first state of its
    class. The period is the gcd, over the edges u → v within the class, of the steps that the edge
    takes plus depth(u) − depth(v): those numbers add up along a cycle to its length, and each is
    the difference of the lengths of two cycles.
    """
    from scipy.sparse.csgraph import connected_components

    size = operator.shape[0]
    if (_is_quicker_in_floats(operator) or is_full(operator)) and _is_plainly_ergodic(operator):
        return Components(np.zeros(size, dtype=np.intp), np.array([True]), np.array([1]))
    tails, heads, nodes = _layered_graph(operator)
    count, component = connected_components(digraph(tails, heads, nodes), connection="strong")
    with_states, first_states, class_of = np.unique(
        component[:size], return_index=True, return_inverse=True
    )
    within = component[tails] == component[heads]
    closed = np.ones(count, dtype=bool)
    closed[component[tails[~within]]] = False  # an edge leaves these

    tails, heads = tails[within], heads[within]
    ends_step = np.zeros(nodes + 1, dtype=np.int32)  # with a spare node for `_depths`
    ends_step[size : 2 * size] = 1  # a path takes one step each time it enters a node n + y
    depth = _depths(tails, heads, first_states, ends_step)
    excess = depth[tails] + ends_step[heads] - depth[heads]
    periods = np.zeros(count, dtype=np.int32)
    np.gcd.at(periods, component[tails[excess != 0]], excess[excess != 0])

    order = np.argsort(first_states)  # SciPy's numbering is arbitrary
    in_order = with_states[order]
    return Components(np.argsort(order)[class_of], closed[in_order], periods[in_order])


def _is_quicker_in_floats(operator: Operator) -> bool:
    """Floats cost by the distinct entries, and the graph by the layers: one matrix has only one."""
    if (size := operator.shape[0]) >= _MANY_STATES:
        return True
    if size < _SLOW_GRAPH_STATES or isinstance(operator, Sparse):
        return False
    return sum(len(leaf.table.values) for leaf in leaves(operator)) <= size // 8


def _is_plainly_ergodic(operator: Operator) -> bool:
    """Whether a few steps in floats show that state 0 may stay put, reaches all, and is reached.

    That takes far less memory than the graph. A positive float shows a positive probability, and
    False claims nothing.
    """
    if not is_rational(operator) and names_of(scalars_of(operator, may_sample=True)):
        return False
    floats = float_operator(operator)
    for forward in (True, False):
        reached = np.arange(operator.shape[0]) == 0
        for step in range(_FEW_STEPS):
            later = floats.act(reached.astype(float), forward) > 0
            if step == 0 and not later[0]:
                return False
            if later.all() or (later == reached).all():
                break
            reached = later
        if not later.all():
            return False
    return True


def _layered_graph(operator: Operator) -> tuple[Array, Array, int]:
    """The tails and heads of the edges, and the number of nodes.

    On n states, a step from x to y runs from node x through the layers to node n + y, which has
    one edge, to node y.
    """
    size = operator.shape[0]
    edges, nodes = [(np.arange(size) + size, np.arange(size))], 2 * size
    # Each part joins the layer that starts at node `source` to the one that starts at `end`.
    pending = [(operator, 0, size)]
    while pending:
        part, source, end = pending.pop()
        if isinstance(part, Sparse):
            edges.append((part.rows + source, part.columns + end))
        elif isinstance(part, Sum):
            pending += [(term, source, end) for term in part.parts]
        else:
            assert isinstance(part, Product)
            for factor in part.parts[:-1]:
                pending.append((factor, source, nodes))
                source, nodes = nodes, nodes + factor.shape[1]
            pending.append((part.parts[-1], source, end))
    tails, heads = (np.concatenate(side, dtype=np.int32) for side in zip(*edges))
    return tails, heads, nodes


def _depths(tails: Array, heads: Array, roots: Array, ends_step: Array) -> Array:
    """For each node, the sum of `ends_step` along some path to it from a root.

    The last node is spare. It is joined to every root, so that one search reaches all classes.
    """
    from scipy.sparse.csgraph import breadth_first_order

    spare = len(ends_step) - 1
    tails, heads = np.append(tails, np.full(len(roots), spare)), np.append(heads, roots)
    ancestor = breadth_first_order(digraph(tails, heads, spare + 1), spare)[1]
    ancestor[ancestor < 0] = spare  # the spare node itself, and those that no root reaches
    depth = ends_step.copy()  # the sum from each node up to its ancestor, which is left out
    while (ancestor != spare).any():  # each pass doubles the distance to the ancestor
        depth, ancestor = depth + depth[ancestor], ancestor[ancestor]
    return depth


def reaching(operator: Operator, goal: Array, barred: Array, reverse: bool = False) -> Array:
    """The states with a path to the goal that takes no step out of a barred state, as masks.

    With `reverse`, every step is turned round. So those are the states that the goal leads to.
    """
    from scipy.sparse.csgraph import breadth_first_order

    size = operator.shape[0]
    tails, heads, nodes = _layered_graph(operator)
    if reverse:
        tails, heads = heads, tails
    is_open = np.ones(nodes, dtype=bool)
    is_open[:size] = ~barred
    kept, ends = is_open[tails], np.flatnonzero(goal).astype(np.int32)
    # The search runs against the edges, from a spare node that is joined to the whole goal.
    sources = np.append(heads[kept], np.full(len(ends), nodes, dtype=np.int32))
    graph = digraph(sources, np.append(tails[kept], ends), nodes + 1)
    reached = np.zeros(nodes + 1, dtype=bool)
    reached[breadth_first_order(graph, nodes, return_predecessors=False)] = True
    return reached[:size]

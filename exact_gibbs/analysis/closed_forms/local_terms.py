"""Means on models too large to list, by pulling the observable back as a sum of local terms.

A term is a product of indicators [variable = value], with each variable's first value left out, so
that the terms are a basis. An update maps a term to a sum of terms. If only few ever appear, the
kernel acts on their span as a small matrix.
"""

from collections.abc import Hashable, Iterable
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from exact_gibbs import budget, limits
from exact_gibbs.algebra.linalg.operators import Operator, Sparse
from exact_gibbs.algebra.scalars.conversion import Ratio, Scalar
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, objects
from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.kernel import Composition, Kernel
from exact_gibbs.kernels.local import Update
from exact_gibbs.kernels.scans import Mixture
from exact_gibbs.targets.functions import is_formula, scope, summands, tabulate
from exact_gibbs.targets.observables import read_observable
from exact_gibbs.targets.space import Space
from exact_gibbs.targets.target import Target

Term: TypeAlias = frozenset[tuple[int, int]]
"""(variable, rank) pairs, with no rank 0."""
Terms: TypeAlias = dict[Term, Scalar]

_LISTED = 64  # up to this many states, listing them is as fast; 8 times more for rationals
_WIDEST = 2**12  # configurations of one term's or one update's variables
_PRODUCT_WORK = 5000  # operations to multiply two terms, which are Python sets


class _Open(Exception):
    """The span does not close within the budget."""


def local_system(
    kernel: Kernel, observable: Any, start: Any
) -> tuple[Vector, Operator, Vector] | None:
    """(μ, M, f) on the terms; None where the states should be listed instead."""
    space = kernel.space
    weights = (value for f in kernel.base.factors for value in f.potential.table.values)
    listed = _LISTED * (1 if kernel.parameters or Ratio in map(type, weights) else 8)
    if space.size <= listed or isinstance(start, Target | None):
        return None
    ranks = space.ranks(start)
    expr = read_observable(observable, space, kernel.domain)
    if not is_formula(expr) or not _is_local(kernel, ranks):
        return None
    puller = _Puller(kernel)
    try:
        with budget.Meter():
            function: Terms = {}
            for summand in summands(space, expr):
                own = _narrow(space, variables := scope(space, summand))
                table = tabulate(summand, own.everything(), "the observable")[0]
                _add(function, _to_terms(objects(table.values)[table.which], own, variables), ONE)
            terms = list(function) or [Term()]
            places = {term: i for i, term in enumerate(terms)}
            cells = []
            for i, term in enumerate(terms):  # the list grows as new terms appear
                for new, coefficient in puller.pull(kernel, {term: ONE}).items():
                    if places.setdefault(new, len(terms)) == len(terms):
                        terms.append(new)
                    cells.append((places[new], i, coefficient))
                if len(terms) > puller.most:
                    raise _Open
    except _Open:
        if kernel.base.is_listable:
            return None
        raise TooLargeError(
            f"the model is too large to list, and the observable spreads over more than "
            f"{puller.most:,} local terms, or too wide ones; use a smaller model"
        ) from None
    if not cells:
        return None
    rows, columns, values = zip(*sorted(cells, key=lambda cell: cell[:2]))
    matrix = Sparse((len(terms),) * 2, np.array(rows), np.array(columns), Table.of(values))
    at_start = objects(int(all(ranks[i] == rank for i, rank in term)) for term in terms)
    return Vector(at_start), matrix, Vector.of(function.get(term, ZERO) for term in terms)


def _is_local(kernel: Kernel, start: tuple[int, ...]) -> bool:
    """Whether each update, on every state that can be reached, is its local table."""
    if not all(isinstance(node, Update | Mixture | Composition) for node in kernel.nodes):
        return False
    return not any(node.base.has_zeros for node in kernel.nodes) or (
        bool(kernel.base.weight_at(start))
        and all(
            isinstance(leaf, Update) and leaf.needs_weight and leaf.base is kernel.base
            for leaf in kernel.leaves
        )
    )


def _narrow(space: Space, variables: Iterable[int]) -> Space:
    own = space.sub(tuple(variables))
    if own.size > _WIDEST:
        raise _Open
    return own


def _to_terms(values: Array, space: Space, variables: Iterable[int]) -> Terms:
    """A table as a sum of terms (its Möbius transform)."""
    cube = values.reshape(space.sizes).copy()
    for axis in range(cube.ndim):
        view = np.moveaxis(cube, axis, 0)
        view[1:] -= view[:1]
    cells = product(
        *([(i, rank) for rank in range(size)] for i, size in zip(variables, space.sizes))
    )
    return {
        Term(pair for pair in cell if pair[1]): value
        for cell, value in zip(cells, cube.ravel())
        if value
    }


def _add(total: Terms, terms: Terms, multiple: Scalar) -> None:
    for term, coefficient in terms.items():
        if updated := total.pop(term, ZERO) + multiple * coefficient:
            total[term] = updated


class _Puller:
    """f ↦ Kf on sums of terms, within a budget of work."""

    def __init__(self, kernel: Kernel) -> None:
        space = kernel.space
        self.most = min(limits.LOCAL_TERMS + 4 * len(space.names), space.size // 4)
        self._target, self._products = kernel.base, 0
        self._break_even = min(2000 * self.most, 4 * space.size)
        self._means: dict[tuple[Hashable, Term], Terms] = {}
        self._writers: dict[Kernel, dict[int, list[int]]] = {}

    def pull(self, kernel: Kernel, function: Terms) -> Terms:
        if isinstance(kernel, Update):
            return self._update(kernel, function)
        assert isinstance(kernel, Mixture | Composition)
        if isinstance(kernel, Mixture):
            result = dict(function)  # K = I + Σ w (P − I), and most P leave f alone
            for k in self._touching(kernel, function):
                _add(result, self.pull(kernel.parts[k], function), kernel.weights[k])
                _add(result, function, -kernel.weights[k])
            return result
        k = len(kernel.parts)
        while (k := max((j for j in self._touching(kernel, function) if j < k), default=-1)) >= 0:
            function = self.pull(kernel.parts[k], function)
        return function

    def _touching(self, kernel: Mixture | Composition, function: Terms) -> set[int]:
        """The parts that may change a variable of the function."""
        if kernel not in self._writers:
            self._writers[kernel] = {}
            for k, part in enumerate(kernel.parts):
                if isinstance(kernel, Composition) or kernel.weights[k]:
                    for variable in part.writes:
                        self._writers[kernel].setdefault(variable, []).append(k)
        writers = self._writers[kernel]
        return {k for term in function for i, _ in term for k in writers.get(i, ())}

    def _update(self, update: Update, function: Terms) -> Terms:
        result: Terms = {}
        products = 0
        for term, coefficient in function.items():
            redrawn = Term(pair for pair in term if pair[0] in update.block)
            images = {term: ONE} if not redrawn else {}
            for local, value in self._mean(update, redrawn).items() if redrawn else ():
                joined = (term - redrawn) | {(update.scope[i], rank) for i, rank in local}
                if len({i for i, _ in joined}) == len(joined):  # no variable has two values
                    _add(images, {joined: value}, ONE)
            _add(result, images, coefficient)
            products += len(images)
            if len(result) > self.most:
                raise _Open
        self._count(products)
        return result

    def _count(self, products: int) -> None:
        """Charge for some products of terms, and give up once listing the states is cheaper."""
        budget.spend(_PRODUCT_WORK * products, "following the observable through its local terms")
        self._products += products
        if self._products > self._break_even and self._target.is_listable:
            raise _Open

    def _mean(self, update: Update, term: Term) -> Terms:
        """The mean of a term of the block after the update, in positions within its scope."""
        local = Term((update.scope.index(i), rank) for i, rank in term)
        if (key := (update.signature, local)) not in self._means:
            own = _narrow(update.space, update.scope)
            operator, reached = update.within(update.scope).step(own.everything())
            holds = np.all([reached.column(i) == rank for i, rank in local], axis=0)
            means = operator.pull(Vector(holds.astype(int).astype(object))).scalars()
            self._means[key] = _to_terms(objects(means), own, range(len(own.names)))
            self._count(own.size)
        return self._means[key]

"""The means of an observable, computed on local terms and not on states.

A term is the indicator that some variables have given values, none of them its variable's first
value. It is stored as a set of pairs (variable, value). The terms are a basis of all functions.

Theorem. Let T be a set of terms whose span holds f and is mapped into itself by K, and let M be
the matrix of K on that span. Then (Kⁿf)(x) = μMⁿf, where μ lists the values of the terms at x.

T is found by applying K to the terms of f until no new term appears. An update leaves a term as it
is unless it writes one of its variables, so T can be small where the state space is vast.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

from .arithmetic import ONE, ZERO, Number, Vector, add_to, counted, total
from .kernels import Kernel, Mixture, Update
from .limits import require, spend
from .local import updates_of
from .weights import Space, State, Table, put

Term = frozenset[tuple[int, str]]


def on_terms(
    space: Space, kernel: Kernel, start: State, summands: Sequence[Table]
) -> tuple[Vector, Kernel, Vector]:
    """μ, M and f of the theorem, for x = start and f = Σ summands. f lists every term of T."""
    require(not any(u.with_zeros for u in updates_of(kernel)), "local terms need no weight of 0")

    def expand(variables: Sequence[int], function: Callable[[Any], Number]) -> Vector:
        """A function in the basis of terms, by taking differences in each variable in turn."""
        cells = {x: function(dict(zip(variables, x))) for x in space.states(variables)}
        firsts = next(iter(cells))
        for k, first in enumerate(firsts):
            for x in (x for x in cells if x[k] != first):
                cells[x] = counted(cells[x] - cells[put(x, [k], (first,))])
        return {
            frozenset((i, v) for i, v, first in zip(variables, x, firsts) if v != first): value
            for x, value in cells.items()
        }

    def mean(update: Update, term: Term, state: dict[int, str]) -> Number:
        """The probability that a term holds after an update from this state."""
        ends = ((state | dict(zip(update.block, x)), p) for x, p in update.draws(state).items())
        return total(chance if term <= end.items() else ZERO for end, chance in ends)

    @lru_cache(maxsize=2**16)
    def image(part: Kernel, term: Term) -> Vector:
        """A kernel applied to one term."""
        if isinstance(part, Update):
            return expand(sorted(part.uses.union(dict(term))), partial(mean, part, term))
        result: Vector = {term: ONE}
        spend(len(part.parts))
        if not isinstance(part, Mixture):
            return reduce(pull, reversed(part.parts), result)
        for inner, share in part.shares:  # K = I + Σ share·(inner − I)
            if any(i in inner.writes for i, _ in term):
                for new, amount in [*image(inner, term).items(), (term, -ONE)]:
                    add_to(result, new, amount, share.at(()))
        return result

    def pull(function: Vector, part: Kernel) -> Vector:
        """A kernel applied to a combination of terms."""
        result: Vector = {}
        for term, amount in function.items():
            is_written = any(i in part.writes for i, _ in term)
            for new, coefficient in image(part, term).items() if is_written else [(term, ONE)]:
                add_to(result, new, amount, coefficient)
        return {term: amount for term, amount in result.items() if amount}

    f: Vector = {}
    for summand in summands:
        for term, amount in expand(summand.variables, summand.at).items():
            add_to(f, term, amount)
    terms, matrix = list(f), Update("terms", "", (), (), lambda _: {})  # its rows are filled in
    matrix.rows = {term: {} for term in terms}
    for term in terms:  # the list grows
        for new, amount in pull({term: ONE}, kernel).items():
            if new not in f:
                terms.append(new)
                f[new], matrix.rows[new] = ZERO, {}
            matrix.rows[new][term] = matrix.columns[term][new] = amount
    return {term: ONE for term in terms if all(start[i] == v for i, v in term)}, matrix, f

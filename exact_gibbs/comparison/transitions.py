"""Single transition probabilities, and the moves on which one kernel is behind another."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from flint import arb

from exact_gibbs import budget
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.numerical import (
    UNDERFLOW,
    UNIT,
    float_matrix,
    float_operator,
    to_floats,
)
from exact_gibbs.algebra.linalg.operators import Operator, Sum, is_rational, leaves, scalars_of
from exact_gibbs.algebra.quantity import Quantity
from exact_gibbs.algebra.scalars.conversion import to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Scalar, expected_terms
from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.comparison.same_kernels import fingerprint
from exact_gibbs.kernels.kernel import Kernel

EXACT_SHARE = 1 / 40
"""Of the budget, for exact work in exponentials and roots after floats have failed: 1.5 s."""

DENSE_STATES = 2048
"""Up to which a dozen whole matrices in floats fit in 500 MB."""

_FEW_TERMS = 1000  # of a product of one probability from each update; more are slow to multiply
_UPDATE_LEAVES = 2  # an update sends each state to its group, and then spreads each group


def transition(kernel: Kernel, start: int, end: int) -> Quantity:
    """K(start, end) for two codes. It needs no list of the states."""
    here = kernel.space.listed([start])
    values = [value for leaf in kernel.leaves for value in scalars_of(leaf.step(here).operator)]
    return Quantity(
        "a transition probability",
        lambda: to_sympy(kernel.entry(start, end)),
        lambda: arb(kernel.entry(start, end, in_balls=True)),
        is_cheap=expected_terms(values, max(len(kernel.phases), 1)) <= _FEW_TERMS,
        parameters=list(kernel.domain.symbols),
    )


class Shortfall(NamedTuple):
    """A move between two places on which the difference of two kernels may be negative."""

    start: int
    end: int
    difference: Scalar | None
    """None if it is proved negative, and there are no parameters."""


def shortfalls(
    first: Operator, second: Operator, slack: Scalar, domain: Domain, *, exact: bool
) -> Iterator[Shortfall]:
    """The moves x → y with x ≠ y on which slack·K₁ − K₂ is not shown to be at least 0.

    Each kernel is a mixture, perhaps of one part, and a part that both have is counted once with
    the difference of its weights. So the probability of staying put, a sum over all the updates, is
    never formed. A sweep has long entries, so there floats with a proved error come first.
    """
    weights: dict[Hashable, Scalar] = {}
    parts: dict[Hashable, Operator] = {}
    for weight, part in (*_mixed(first, slack), *_mixed(second, -ONE)):
        parts[name := fingerprint(part)] = part
        weights[name] = weights.get(name, ZERO) + weight
    terms = [(weights[name], part) for name, part in parts.items() if weights[name]]
    losses = [part for weight, part in terms if -1 in domain.signs(weight)]
    if not losses:
        return iter(())
    rows = np.arange(first.shape[0])
    has_sweep = any(len(leaves(part)) > _UPDATE_LEAVES for _, part in terms)
    may_be_slow = has_sweep and not domain.symbols
    if may_be_slow and len(rows) <= DENSE_STATES:
        is_negative, is_open = _signs_in_floats(terms, losses)
        if is_negative.any():
            start, end = np.argwhere(is_negative)[0].tolist()
            return iter([Shortfall(start, end, None)])
        rows = np.flatnonzero(is_open.any(axis=1))
    is_limited = may_be_slow and not (exact or (is_rational(first) and is_rational(second)))
    with budget.Meter(EXACT_SHARE * budget.limit()) if is_limited else nullcontext():
        moves = _distinct_differences(terms, rows) if len(rows) else []
    return _not_shown_positive(moves, domain)


def _not_shown_positive(moves: list[Shortfall], domain: Domain) -> Iterator[Shortfall]:
    for move in moves:
        signs = domain.signs(move.difference)
        if signs == {-1} and not domain.symbols:
            yield move._replace(difference=None)
        elif -1 in signs:
            yield move


def _mixed(operator: Operator, weight: Scalar) -> Iterator[tuple[Scalar, Operator]]:
    """A multiple of an operator, as multiples of parts that are not themselves mixtures."""
    if isinstance(operator, Sum):
        for share, part in zip(operator.weights, operator.parts):
            yield from _mixed(part, weight * share)
    else:
        yield weight, operator


def _is_not_zero(values: Iterable[Scalar]) -> Array:
    """In place of the entries, these give a matrix that cannot underflow and has the same zeros."""
    return np.fromiter(map(bool, values), float)


def _signs_in_floats(
    terms: list[tuple[Scalar, Operator]], losses: list[Operator]
) -> tuple[Array, Array]:
    """The moves on which Σ weight·part is proved negative, and those where it may be negative.

    It cannot be negative where all the `losses`, the parts with a negative weight, are 0.
    """
    size = losses[0].shape[0]
    total, error = np.zeros((size, size)), np.full((size, size), UNDERFLOW * len(terms))
    for weight, (_, part) in zip(to_floats(weight for weight, _ in terms), terms):
        scaled = weight * float_matrix(part)
        total += scaled
        # The weight, the product and the sum add their roundings; 2 covers those of this line.
        error += 2 * (float_operator(part).roundings + 5 + len(terms)) * UNIT * np.abs(scaled)
    may_lose = np.zeros((size, size), dtype=bool)
    for part in losses:
        may_lose |= float_operator(part, _is_not_zero).act(np.eye(size), False) != 0
    np.fill_diagonal(may_lose, False)
    return may_lose & (total < -error), may_lose & ~(total > error)


def _distinct_differences(terms: list[tuple[Scalar, Operator]], rows: Array) -> list[Shortfall]:
    """Σ weight·part on the moves from these rows. Of moves with the same terms, only the first."""
    size, cells, tables = terms[0][1].shape[1], [], []
    for _, part in terms:
        starts, ends, values = part.entries(rows)
        cells.append((starts * size + ends)[starts != ends])
        tables.append(values.take(starts != ends).table() if len(cells[-1]) else None)
    moves = np.unique(np.concatenate(cells))
    which = np.full((len(moves), len(terms)), -1, dtype=np.int32)  # −1 where a part has no entry
    for column, (part_cells, table) in enumerate(zip(cells, tables)):
        if table is not None:
            which[np.searchsorted(moves, part_cells), column] = table.which
    differences = []
    for i in np.sort(np.unique(which, axis=0, return_index=True)[1]).tolist():
        present = zip(terms, tables, which[i].tolist())
        total = sum((w * table.values[k] for (w, _), table, k in present if table and k >= 0), ZERO)
        differences.append(Shortfall(int(moves[i] // size), int(moves[i] % size), total))
    return differences

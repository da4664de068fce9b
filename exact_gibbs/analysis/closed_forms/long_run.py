"""Where μKⁿ goes as n grows, for a chain and for a system of local terms.

Each function runs in exact numbers and in balls alike.
"""

from math import lcm
from typing import Any

import numpy as np
from flint import arb_mat, ctx

from exact_gibbs.algebra.linalg.dominant import as_array
from exact_gibbs.algebra.linalg.numerical import float_matrix, holds_balls
from exact_gibbs.algebra.linalg.operators import Operator, Product, Sparse
from exact_gibbs.algebra.linalg.resolvent import resolvent_bound
from exact_gibbs.algebra.linalg.solve import solve
from exact_gibbs.algebra.linalg.work import CALL_WORK
from exact_gibbs.algebra.scalars.vectors import Array, Vector, boxed, objects
from exact_gibbs.budget import require, spend
from exact_gibbs.markov.chain import Chain
from exact_gibbs.markov.classes import reaching
from exact_gibbs.markov.first_exit import exit_chances

_WHAT = "the limit of a sequence"


def mean_law(chain: Chain[Any], start: Vector) -> Vector:
    """The limit of the average of μ, μK, …, μKⁿ: each closed class's law, times its share of μ."""
    shares = [start.total()]
    if len(members := chain.classes.closed_members) > 1:
        chances = exit_chances(chain.operator, chain.classes.transient, members)
        shares = [start.dot(Vector(column)) for column in chances.T]
    elif len(members[0]) == len(chain) and shares == [1]:
        return chain.closed_laws[0][1]
    masses = np.zeros(len(chain), dtype=object)
    for share, (places, law) in zip(shares, chain.closed_laws):
        masses[places] = objects(law.scalars()) * boxed(share)
    return Vector(masses)


def reached(operator: Operator, start: Vector) -> Array:
    """The mask of the states at which the chain can ever be."""
    support = ~(start.numerators == 0)  # `!=` is false for a ball that may be 0
    return reaching(operator, support, np.zeros(len(support), dtype=bool), reverse=True)


def period(chain: Chain[Any], start: Vector) -> int:
    """The least d for which the graph shows that μKⁿ converges along the multiples of d."""
    classes = chain.classes
    periodic = classes.closed & (classes.periods > 1)
    if periodic.any():
        periodic &= np.bincount(classes.labels, reached(chain.operator, start)) > 0
    return lcm(*classes.periods[periodic].tolist())


def every(steps: int, chain: Chain[Any]) -> Chain[Any]:
    """The chain that takes so many steps at once. It keeps whatever law this one keeps."""
    require(100 * steps * (CALL_WORK + len(chain)), f"following a period of {steps:,} steps")
    return Chain(Product([chain.operator] * steps), chain.states, chain.domain, chain.target_law)


def fixed_terms(matrix: Operator) -> Array:
    """The mask of the local terms that a step leaves as they are, such as the constant one."""
    assert isinstance(matrix, Sparse)
    is_one = np.array([value == 1 for value in matrix.table.values])[matrix.table.which]
    mask = np.zeros(matrix.shape[0], dtype=bool)
    mask[matrix.columns[is_one & (matrix.rows == matrix.columns)]] = True
    return np.asarray(mask & (np.bincount(matrix.columns, minlength=len(mask)) == 1))


def other_terms_decay(matrix: Operator) -> bool:
    """Whether Stein's theorem proves that the powers of the other terms' block tend to 0."""
    moving = ~fixed_terms(matrix)
    if not moving.any():
        return True
    spend(int(moving.sum()) ** 3, _WHAT, "use a smaller model")
    block = float_matrix(matrix)[np.ix_(moving, moving)]
    gap = 1 - float(np.abs(np.linalg.eigvals(block)).max())
    # The factor leaves room for the rounding of the entries.
    size = 4 * float(np.linalg.norm(block))
    return gap > 0 and resolvent_bound(block, block.T.__matmul__, size, 1, gap) is not None


def limit_of_terms(matrix: Operator, fixed: Array, start: Vector) -> Vector:
    """The limit m of μMⁿ, if `other_terms_decay`. It is μ on the fixed terms, and mM = m."""
    cells, denominator = matrix.dense()
    limit, size = objects(start.scalars()), int((~fixed).sum())
    if size:
        inflow = (limit[fixed] @ cells[np.ix_(fixed, ~fixed)])[:, None]
        system = -cells[np.ix_(~fixed, ~fixed)].T
        system[np.diag_indices(size)] += boxed(denominator)
        if holds_balls(matrix):
            spend(size**3 * (20 + ctx.prec // 8), _WHAT, "use a smaller model")
            balls = arb_mat(system.tolist()).solve(arb_mat(inflow.tolist()), nonstop=True)
            limit[~fixed] = as_array(balls)[:, 0]
        else:
            limit[~fixed] = solve(system, inflow)[:, 0]
    return Vector(limit)

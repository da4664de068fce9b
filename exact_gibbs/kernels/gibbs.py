"""The Gibbs update redraws a block B from π(x_B | the rest).

The normaliser cancels, and so does every factor that does not touch B. So the update reads only the
Markov blanket of B. A *collapsed* update draws from π(x_B | x_G) for a smaller set G instead, which
takes a sum over the whole support.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.vectors import Array, Table, distinct, row_starts, sum_by
from exact_gibbs.errors import KernelError
from exact_gibbs.kernels.kernel import Fixing, Kernel, require_target
from exact_gibbs.kernels.local import Laws, Update, read_block, show_block
from exact_gibbs.targets.factors import product
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

# Under hard constraints most of a large neighbourhood never occurs. Beyond this many cells, it is
# tabulated only where the support reaches it.
_LOCAL_TABLE = 2**12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Gibbs(Update):
    """It reads its Markov blanket; if collapsed, the variables that it is given."""

    collapsed: bool = False

    @property
    def label(self) -> str:
        variables = show_block(self.base, self.block)
        return variables if self.name == f"gibbs({variables})" else self.name

    @cached_property
    def _conditionals(self) -> tuple[States, Laws]:
        """The contexts of positive weight, and the law of the block in each."""
        variables = (*self.reads, *self.block)  # so the cells of one context are adjacent
        cells, weights = self._joint(variables)
        contexts, context_of_cell = distinct(cells.project(range(len(self.reads))))
        totals = sum_by(context_of_cell, weights, len(contexts))[context_of_cell]
        choices = cells.project(range(len(self.reads), len(variables)))
        laws = Laws(row_starts(context_of_cell, len(contexts)), choices, _ratios(weights, totals))
        return self.space.sub(self.reads).listed(contexts), laws

    def _joint(self, variables: Sequence[int]) -> tuple[States, Array]:
        """Weights on (context, block) that are proportional to the conditional in each context.

        Only the cells of positive weight are listed. A factor that does not touch the block is
        constant in each context, so it is left out.
        """
        if self.collapsed:
            marginal = self.base.summed_onto(variables)
            return marginal.cells, marginal.table.vector().numerators
        local = self.base.part(variables, self.base.touching(self.block))
        if local.space.size > _LOCAL_TABLE and self.base.has_zeros and self.base.is_listable:
            cells = local.space.listed(distinct(self.base.support.project(variables))[0])
        else:
            cells = local.support
        return cells, product(local.factors, cells).numerators

    def laws(self, contexts: States) -> tuple[Laws, Array]:
        """A context of weight 0 is found at −1, so there the state stays."""
        positive, laws = self._conditionals
        return laws, positive.find(contexts.codes)

    def within(self, variables: Sequence[int]) -> Update:
        local = super().within(variables)
        vars(local)["_conditionals"] = self._conditionals  # a collapsed one needs the whole target
        return local

    def _at(self, fixing: Fixing) -> Kernel:
        """The conditionals are not copied, and so are computed afresh from the new target."""
        return fixing.copy(self)


def _ratios(weights: Array, totals: Array) -> Table:
    """Each weight over its total. Integers are merged before they are divided, which is faster."""
    if {*map(type, weights)} != {int}:
        return Table.of(map(quotient, weights, totals))
    pairs = list(zip(weights.tolist(), totals.tolist()))
    index_of = {pair: i for i, pair in enumerate(dict.fromkeys(pairs))}
    return Table(list(starmap(fmpq, index_of)), np.fromiter(map(index_of.get, pairs), np.intp))


def gibbs(target: Target, *names: Any, given: Any = None, assume: Any = ()) -> Kernel:
    """Redraw the named variables together, from their conditional given all the others.

    With `given`, condition on those variables only: the rest are summed out of the conditional and
    keep their values (a collapsed update). Where the conditional is 0/0 the state stays.

    >>> target = Target({"x": [1, -1], "y": [1, -1]}, "1 + r*x*y")
    >>> gibbs(target, "x").probability((1, 1), (-1, 1))
    1/2 - r/2
    """
    block = read_block(require_target(target), names)
    reads, name = target.blanket(block), show_block(target, block)
    collapsed = False
    if given is not None:
        conditions = target.space.variables(given)
        if both := set(conditions).intersection(block):
            raise KernelError(
                f"{show_block(target, sorted(both))} is both updated and given; remove it from one"
            )
        collapsed = len(conditions) + len(block) < len(target.space.names)
        if collapsed:
            reads, name = set(conditions), f"{name} | {show_block(target, conditions) or 'nothing'}"
    return Gibbs(
        base=target,
        domain=target.domain.assuming(assume),
        name=f"gibbs({name})",
        work=fmpq(len(block)),
        block=block,
        reads=tuple(sorted(reads)),
        needs_weight=not collapsed,
        rule=None if collapsed else "gibbs",
        collapsed=collapsed,
    )

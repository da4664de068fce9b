"""The Gibbs update: redraw a block from its conditional, in which the normaliser cancels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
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

_LOCAL_TABLE = 2**12  # a larger neighbourhood is tabulated only where the support reaches it


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Gibbs(Update):
    """It reads its Markov blanket; if collapsed, the variables that it is given."""

    collapsed: bool = False

    @property
    def label(self) -> str:
        variables = show_block(self.base, self.block)
        return variables if self.name == f"gibbs({variables})" else self.name

    @property
    def rule(self) -> Hashable | None:
        return None if self.collapsed else "gibbs"

    @cached_property
    def _conditional(self) -> tuple[States, Laws]:
        """The contexts of positive weight, and the law of the block in each."""
        variables = (*self.reads, *self.block)
        cells, weights = self._joint(variables)
        count = len(self.reads)
        seen, context = distinct(cells.project(range(count)))
        totals = sum_by(context, weights, len(seen))[context]
        if {*map(type, weights)} == {int}:
            pairs = list(zip(weights.tolist(), totals.tolist()))
            places = {pair: place for place, pair in enumerate(dict.fromkeys(pairs))}
            shares = Table(
                list(starmap(fmpq, places)), np.fromiter(map(places.get, pairs), np.intp)
            )
        else:
            shares = Table.of(map(quotient, weights, totals))
        choices = cells.project(range(count, len(variables)))
        laws = Laws(row_starts(context, len(seen)), choices, shares)
        return self.space.sub(self.reads).listed(seen), laws

    def _joint(self, variables: Sequence[int]) -> tuple[States, Array]:
        """Weights on the context and the block that are proportional to their joint law."""
        if self.collapsed:
            marginal = self.base.summed_onto(variables)
            return marginal.cells, marginal.table.vector().numerators
        near = self.base.part(variables, self.base.touching(self.block))
        if near.space.size > _LOCAL_TABLE and self.base.has_zeros and self.base.is_listable:
            cells = near.space.listed(distinct(self.base.support.project(variables))[0])
        else:
            cells = near.support
        return cells, product(near.factors, cells).numerators

    def laws(self, contexts: States) -> tuple[Laws, Array]:
        known, laws = self._conditional
        return laws, known.find(contexts.codes)

    def within(self, variables: Sequence[int]) -> Update:
        changes: dict[str, Any] = self.moved(variables)
        small = replace(self, **changes)
        vars(small)["_conditional"] = self._conditional  # a collapsed one needs the whole target
        return small

    def _at(self, fixing: Fixing) -> Kernel:
        return fixing.copy(self)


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
        known = target.space.variables(given)
        if both := set(known).intersection(block):
            raise KernelError(
                f"{show_block(target, sorted(both))} is both updated and given; remove it from one"
            )
        if collapsed := len(known) + len(block) < len(target.space.names):
            reads, name = set(known), f"{name} | {show_block(target, known) or 'nothing'}"
    return Gibbs(
        base=target,
        domain=target.domain.assuming(assume),
        name=f"gibbs({name})",
        work=fmpq(len(block)),
        block=block,
        reads=tuple(sorted(reads)),
        needs_weight=not collapsed,
        collapsed=collapsed,
    )

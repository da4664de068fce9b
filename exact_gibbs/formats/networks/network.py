"""Bayesian networks and Markov random fields, from the tables that their files print.

Both are products of factors. In a Markov field π(x) ∝ ∏ ψ(x_C), for any tables ψ ≥ 0. In a Bayesian
network π(x) = ∏ P(xᵢ | parents of i), which sums to 1 provided that each variable has one table,
each row of a table sums to 1, and the graph has no cycle. Those three are checked here.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
from flint import fmpq

from exact_gibbs import progress
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import Array, Table
from exact_gibbs.errors import FileError, ModelError
from exact_gibbs.formats.numbers import WeightReader
from exact_gibbs.formats.row_sums import rescaling_note, row_fault
from exact_gibbs.formats.source import Contents, located
from exact_gibbs.formats.variables import check_tables, table_size
from exact_gibbs.targets.factors import Factor, Potential
from exact_gibbs.targets.space import Space
from exact_gibbs.targets.target import Target


class PrintedTable(NamedTuple):
    """A table as text, last variable fastest. In a Bayesian network that variable is the child."""

    place: str
    """Where it is in the file, for messages."""
    variables: tuple[int, ...]
    entries: Sequence[str]
    row_places: Mapping[int, str] = {}
    """The same for single rows, where the file has them on lines of their own."""


def check_count(space: Space, variables: Sequence[int], count: int) -> None:
    """Refuse a table with too few or too many numbers."""
    if count != (size := table_size(space, variables)):
        names = ", ".join(space.sub(variables).names)
        raise FileError(f"there are {count:,} numbers, but a table of {names:.200} needs {size:,}")


def bayesian_network(space: Space, tables: Sequence[PrintedTable], normalize: bool) -> Contents:
    """The product of one conditional table for each variable.

    Large tables repeat a few rows many times, so each distinct row is read and summed once.
    Relative errors add up in a product, so the target's rounding is the sum of its tables'.
    """
    _check_graph(space, tables)
    check_tables(space, (table.variables for table in tables))
    factors, rounding, rescaled_totals, reader = [], ZERO, [], WeightReader()
    for table in progress.counted(tables, "reading tables"):
        with located(table.place):
            check_count(space, table.variables, len(table.entries))
        width = space.sizes[table.variables[-1]]
        rows = zip(*[iter(table.entries)] * width)  # tuples of `width` consecutive entries
        distinct: dict[tuple[str, ...], int] = {}
        which = np.fromiter((distinct.setdefault(row, len(distinct)) for row in rows), np.intp)
        values: list[fmpq] = []
        for (texts, index), repeats in zip(distinct.items(), np.bincount(which).tolist()):
            with located(partial(_describe_row, space, table, which, index)):
                row = list(map(reader.read, texts))
                if (total := sum(row, ZERO)) != 1:
                    if fault := row_fault(total, texts, normalize):
                        raise FileError("; ".join(fault))
                    row = [value / total for value in row]
                    rescaled_totals += [total] * repeats
            values += row
        # `values` has the distinct rows end to end, so entry j of row r is at which[r]·width + j.
        cells = (which[:, None] * width + np.arange(width)).ravel()
        factors.append(_factor(space, table, Table.of(values).take(cells)))
        rounding, reader.rounding = rounding + reader.rounding, ZERO
    notes = rescaling_note(rescaled_totals, normalize)
    return Contents(Target.of(space, factors, None, rounding), notes)


def markov_network(space: Space, tables: Sequence[PrintedTable]) -> Contents:
    """The product of tables of weights. Their roundings add up, as in `bayesian_network`."""
    check_tables(space, (table.variables for table in tables))
    factors, rounding, reader = [], ZERO, WeightReader()
    for table in tables:
        with located(table.place):
            check_count(space, table.variables, len(table.entries))
            values = {text: reader.read(text) for text in dict.fromkeys(table.entries)}
        factors.append(_factor(space, table, Table.of(map(values.__getitem__, table.entries))))
        rounding, reader.rounding = rounding + reader.rounding, ZERO
    return Contents(weighted_target(space, factors, rounding))


def weighted_target(space: Space, factors: Sequence[Factor], rounding: fmpq) -> Target:
    """The target of factors whose weights are numbers ≥ 0. Some state must have positive weight.

    With one factor, any positive cell gives such a state. With several it must be searched for.
    """
    target = Target.of(space, factors, None, rounding)
    has_empty_factor = any(len(factor.potential.cells) == 0 for factor in factors)
    if has_empty_factor or (len(factors) > 1 and target.extend({}) is None):
        raise ModelError("every state has weight 0; give at least one a positive weight")
    return target


def _check_graph(space: Space, tables: Sequence[PrintedTable]) -> None:
    """Each variable must be the child of exactly one table, and not its own ancestor."""
    parents_of: dict[str, list[str]] = {}
    for table in tables:
        if not table.variables:
            raise FileError(f"{table.place}: a conditional table needs a variable")
        *parents, child = space.sub(table.variables).names
        if child in parents_of:
            raise FileError(f"{table.place}: {child} has a second table; keep one")
        parents_of[child] = parents
    if missing := [name for name in space.names if name not in parents_of]:
        raise FileError(f"{missing[0]} has no table of probabilities; add one")
    try:
        TopologicalSorter(parents_of).prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise FileError(f"the network has the cycle {cycle:.200}; remove an arc") from None


def _factor(space: Space, table: PrintedTable, values: Table) -> Factor:
    """The factor with these values, one for each state of the table's variables in order."""
    return Factor(table.variables, Potential.of(space.sub(table.variables).everything(), values))


def _describe_row(space: Space, table: PrintedTable, which: Array, index: int) -> str:
    """`line 7: P(lawn | rain=no)`, for the first row whose entry in `which` is `index`."""
    row = int(np.argmax(which == index))
    parents, child = space.sub(table.variables[:-1]), space.names[table.variables[-1]]
    condition = f" | {parents.show(parents.state(row))}" if parents.names else ""
    return f"{table.row_places.get(row, table.place)}: P({child}{condition})"

"""Bayesian networks and Markov random fields, from the tables that their files print."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import NamedTuple

import numpy as np
from flint import fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import Array, Table
from exact_gibbs.errors import FileError, ModelError
from exact_gibbs.formats.sheets.cells import Weights, check_row, read_labels, rescaling_note
from exact_gibbs.formats.source import Contents, check_limit, located
from exact_gibbs.targets.factors import Factor, Potential
from exact_gibbs.targets.space import Space
from exact_gibbs.targets.target import Target


class Printed(NamedTuple):
    """A table, last variable fastest. In a Bayesian network that variable is the child."""

    place: str
    variables: tuple[int, ...]
    entries: Sequence[str]
    row_places: Mapping[int, str] = {}


def check_variables(sizes: Sequence[int]) -> None:
    """Refuse a file that declares too many variables or values, before they are listed."""
    check_limit(len(sizes), limits.FILE_VARIABLES, "variables")
    check_limit(sum(sizes), limits.FILE_VALUES, "values of variables")


def labelled_space(variables: Sequence[tuple[str, Sequence[str]]]) -> Space:
    """The space of variables with these names and labels."""
    check_variables([len(own) for _, own in variables])
    labels: dict[str, Sequence[str]] = {}
    for name, own in variables:
        if name in labels:
            raise FileError(f"the variable {name} is declared twice; keep one")
        labels[name] = own
    if not labels:
        raise FileError("it declares no variables")
    return Space.of({name: read_labels(own) for name, own in labels.items()})


def table_size(space: Space, variables: Sequence[int]) -> int:
    """The number of cells of a table."""
    size = prod([space.sizes[i] for i in variables if space.sizes[i] > 1][:64])
    check_limit(size, limits.STATES, "cells in a table")
    return size


def check_tables(space: Space, scopes: Iterable[Sequence[int]]) -> None:
    """Refuse tables that are too large together, before they are filled in."""
    check_limit(sum(table_size(space, own) for own in scopes), limits.STATES, "cells in its tables")


def check_count(space: Space, variables: Sequence[int], count: int) -> None:
    """Refuse a table with too few or too many numbers."""
    if count != (size := table_size(space, variables)):
        names = ", ".join(space.sub(variables).names)
        raise FileError(f"there are {count:,} numbers, but a table of {names:.200} needs {size:,}")


def bayesian_network(space: Space, tables: Sequence[Printed], normalize: bool) -> Contents:
    """The product of one conditional table for each variable."""
    _check_graph(space, tables)
    check_tables(space, (table.variables for table in tables))
    factors, rounding, misses = [], ZERO, []
    weights = Weights()
    for table in tables:
        with located(table.place):
            check_count(space, table.variables, len(table.entries))
        width = space.sizes[table.variables[-1]]
        places: dict[tuple[str, ...], int] = {}
        rows = zip(*[iter(table.entries)] * width)
        which = np.fromiter((places.setdefault(row, len(places)) for row in rows), dtype=np.intp)
        values: list[fmpq] = []
        for (place, texts), count in zip(enumerate(places), np.bincount(which).tolist()):
            with located(partial(_describe_row, space, table, which, place)):
                row = list(map(weights.read, texts))
                if (total := sum(row, ZERO)) != 1:
                    check_row(total, texts, normalize)
                    row = [value / total for value in row]
                    misses += [total] * count
            values += row
        cells = (which[:, None] * width + np.arange(width)).ravel()
        factors.append(_factor(space, table, Table.of(values).take(cells)))
        rounding, weights.rounding = rounding + weights.rounding, ZERO
    return Contents(Target.of(space, factors, None, rounding), rescaling_note(misses, normalize))


def markov_network(space: Space, tables: Sequence[Printed]) -> Contents:
    """The product of tables of weights."""
    check_tables(space, (table.variables for table in tables))
    factors, rounding, weights = [], ZERO, Weights()
    for table in tables:
        with located(table.place):
            check_count(space, table.variables, len(table.entries))
            values = {text: weights.read(text) for text in dict.fromkeys(table.entries)}
        factors.append(_factor(space, table, Table.of(map(values.__getitem__, table.entries))))
        rounding, weights.rounding = rounding + weights.rounding, ZERO
    return Contents(weighted_target(space, factors, rounding))


def weighted_target(space: Space, factors: Sequence[Factor], rounding: fmpq) -> Target:
    """The target of factors whose weights are numbers, none negative."""
    target = Target.of(space, factors, None, rounding)
    cells = [len(factor.potential.cells) for factor in factors]
    if 0 in cells or (len(factors) > 1 and target.extend({}) is None):
        raise ModelError("every state has weight 0; give at least one a positive weight")
    return target


def _check_graph(space: Space, tables: Sequence[Printed]) -> None:
    parents: dict[str, list[str]] = {}
    for table in tables:
        if not table.variables:
            raise FileError(f"{table.place}: a conditional table needs a variable")
        *given, child = space.sub(table.variables).names
        if child in parents:
            raise FileError(f"{table.place}: {child} has a second table; keep one")
        parents[child] = given
    if missing := [name for name in space.names if name not in parents]:
        raise FileError(f"{missing[0]} has no table of probabilities; add one")
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise FileError(f"the network has the cycle {cycle:.200}; remove an arc") from None


def _factor(space: Space, table: Printed, values: Table) -> Factor:
    return Factor(table.variables, Potential.of(space.sub(table.variables).everything(), values))


def _describe_row(space: Space, table: Printed, kinds: Array, kind: int) -> str:
    row = int(np.argmax(kinds == kind))
    parents, child = space.sub(table.variables[:-1]), space.names[table.variables[-1]]
    given = f" | {parents.show(parents.state(row))}" if parents.names else ""
    return f"{table.row_places.get(row, table.place)}: P({child}{given})"

"""Models of pgmpy, pyAgrum and dimod, and pandas objects. None of those packages is imported."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from exact_gibbs.algebra.scalars.parser import exponential, read_expression
from exact_gibbs.errors import FileError
from exact_gibbs.formats.networks.network import (
    Printed,
    bayesian_network,
    check_tables,
    markov_network,
)
from exact_gibbs.formats.sheets.cells import read_labels
from exact_gibbs.formats.sheets.headers import WEIGHT
from exact_gibbs.formats.sheets.sheet import read_sheet
from exact_gibbs.formats.sheets.table import read_cells
from exact_gibbs.formats.source import Contents, Options, located
from exact_gibbs.targets.space import Space
from exact_gibbs.targets.target import Target


class _Table(NamedTuple):
    """An array with one axis for each variable, and the values along each."""

    axes: Mapping[str, Sequence[Any]]
    entries: Any


def read(model: Any, options: Options) -> Contents:
    if hasattr(model, "to_csv"):
        return _pandas(model, options)
    if hasattr(model, "vartype") and (hasattr(model, "quadratic") or isinstance(model, Mapping)):
        return _dimod(model)
    if hasattr(model, "get_cpds") or hasattr(model, "get_factors"):
        return _pgmpy(model, options)
    if hasattr(model, "variable") and (hasattr(model, "cpt") or hasattr(model, "factor")):
        return _agrum(model, options)
    raise FileError(
        "expected a path, a discrete model of pgmpy or pyAgrum, a binary model of dimod, or a "
        "pandas frame; for an array, use from_matrix or Target"
    )


def _pandas(frame: Any, options: Options) -> Contents:
    if frame.ndim == 1:
        frame = frame.rename(_weight_name(frame)).to_frame().reset_index()
    narrow = {name: float for name, kind in frame.dtypes.items() if kind in ("float16", "float32")}
    is_labelled = any(frame.index.names) or frame.index.dtype.kind not in "iu"
    is_labelled |= frame.shape[0] == frame.shape[1]
    text = frame.astype(narrow).to_csv(sep="\t", lineterminator="\n", index=is_labelled)
    return read_cells(read_sheet(text, "to_csv() line"), options)


def _weight_name(series: Any) -> str:
    """The name of a series, if that says what kind of weights it holds."""
    name = "count" if series.name is None and series.dtype.kind in "iu" else str(series.name)
    return name if WEIGHT.fullmatch(name) and name not in series.index.names else "weight"


def _pgmpy(model: Any, options: Options) -> Contents:
    is_bayesian = hasattr(model, "get_cpds")
    tables = []
    for own in model.get_cpds() if is_bayesian else model.get_factors():
        if not hasattr(own, "state_names"):
            raise FileError(f"it holds a {type(own).__name__}; only discrete tables are read")
        axes = {str(name): own.state_names[name] for name in own.variables}
        entries = np.asarray(own.values)
        if is_bayesian:  # pgmpy has the child first
            child = next(iter(axes))
            axes[child], entries = axes.pop(child), np.moveaxis(entries, 0, -1)
        tables.append(_Table(axes, entries))
    values = {name: own for table in reversed(tables) for name, own in table.axes.items()}
    if is_bayesian:
        values |= dict([*table.axes.items()][-1] for table in tables)
    nodes = [str(node) for node in model.nodes() if not hasattr(node, "state_names")]
    if missing := [name for name in nodes if name not in values and not name.startswith("(")]:
        raise FileError(f"{missing[0]} is in no table; add one")
    ordered = {name: values[name] for name in nodes if name in values} | values
    return _network(Space.of(ordered), tables, is_bayesian, options)


def _agrum(model: Any, options: Options) -> Contents:
    if hasattr(model, "isUtilityNode"):
        raise FileError("it has decisions or utilities; only chance variables are read")
    nodes = sorted(model.nodes())
    values = {own.name(): read_labels(own.labels()) for own in map(model.variable, nodes)}
    is_bayesian = hasattr(model, "cpt")
    tensors = [*(map(model.cpt, nodes) if is_bayesian else map(model.factor, model.factors()))]
    space = Space.of(values)
    check_tables(space, (space.variables(list(tensor.names)) for tensor in tensors))
    tables = [_agrum_table(tensor, values) for tensor in tensors]
    return _network(space, tables, is_bayesian, options)


def _agrum_table(tensor: Any, values: Mapping[str, Sequence[Any]]) -> _Table:
    """Noisy gates, logits and aggregators store no table, and compute each cell when asked.

    For those `toarray` returns memory that was never filled, so cells are read one by one.
    Either way the first of `names` changes fastest.
    """
    axes = {name: values[name] for name in reversed(tensor.names)}
    if not hasattr(tensor, "loopIn"):
        return _Table(axes, tensor.toarray())
    cells = [tensor.get(cell) for cell in tensor.loopIn()]
    return _Table(axes, np.reshape(cells, list(map(len, axes.values()))))


def _network(
    space: Space, tables: Iterable[_Table], is_bayesian: bool, options: Options
) -> Contents:
    if not space.names:
        raise FileError("it has no variables")
    printed = []
    for axes, entries in tables:
        with located(place := f"the table of {', '.join(axes)}"):
            variables = space.variables(list(axes))
            ranks = [[space.rank(i, v) for v in own] for i, own in zip(variables, axes.values())]
        ordered = np.asarray(entries, dtype=float)[np.ix_(*map(np.argsort, ranks))]
        printed.append(Printed(place, variables, list(map(repr, ordered.ravel().tolist()))))
    if is_bayesian:
        return bayesian_network(space, printed, options.normalize)
    return markov_network(space, printed)


def _dimod(model: Any) -> Contents:
    """The Boltzmann law exp(−beta·energy). Its variables are named as in `eg.models`."""
    if isinstance(model, Mapping):
        # The terms of a polynomial are sets, whose order changes from one run to the next.
        terms = {tuple(sorted(term, key=_rank)): bias for term, bias in model.items() if term}
        nodes = sorted({node for term in terms for node in term}, key=_rank)
    else:
        terms = {(own,): bias for own, bias in model.linear.items()} | dict(model.quadratic)
        nodes = [node for term in terms for node in term]
    if (kind := getattr(model.vartype, "name", "")) not in ("SPIN", "BINARY"):
        raise FileError("only models whose variables are all spins or all bits are read")
    values = [1, -1] if kind == "SPIN" else [0, 1]
    names = {node: _name(node) for node in nodes}
    if len(set(names.values())) < len(names):
        raise FileError("two variables would have the same name; relabel one")
    beta, factors, tables = sp.Symbol("beta"), [], {}
    for own, given in terms.items():
        if bias := read_expression(given)[0]:
            if (key := (bias, len(own))) not in tables:
                cells = product(values, repeat=len(own))
                tables[key] = [exponential(-beta * bias * prod(cell)) for cell in cells]
            factors.append(([names[node] for node in own], tables[key]))
    target = Target(dict.fromkeys(names.values(), values), factors=factors, assume="beta > 0")
    return Contents(target, ("The weight of a state is exp(-beta*energy).",))


def _name(node: Any) -> str:
    return node if isinstance(node, str) else "s" + _spelled(node)


def _spelled(node: Any) -> str:
    if isinstance(node, frozenset):
        return "_".join(sorted(map(_spelled, node)))
    if isinstance(node, tuple):
        return "_".join(_spelled(p) if isinstance(p, frozenset) else str(p) for p in node)
    return str(node)


def _rank(node: Any) -> tuple[list[Any], str]:
    """Orders variables by name, with `s2` before `s10`."""
    parts = re.split("([0-9]+)", name := _name(node))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name

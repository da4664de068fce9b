"""Targets and kernels as the JSON of a certificate.

An update is written as the rule that defines it wherever there is one, so that the checker must
rebuild it from the weights. Only what the user supplied entry by entry becomes a table.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import sympy as sp

from exact_gibbs.algebra.scalars.conversion import Scalar, show_point, to_sympy
from exact_gibbs.algebra.scalars.rational_functions import Ratio, key
from exact_gibbs.errors import ExactGibbsError, KernelError, TooLargeError
from exact_gibbs.kernels.explicit import Explicit, Unknown
from exact_gibbs.kernels.gibbs import Gibbs
from exact_gibbs.kernels.kernel import Composition, Fixing, Kernel
from exact_gibbs.kernels.metropolis import Recipe
from exact_gibbs.kernels.scans import Adaptive, Mixture
from exact_gibbs.kernels.supplied import Computed, Context, Row, positive_contexts
from exact_gibbs.targets.space import Space, States
from exact_gibbs.targets.target import Target
from exact_gibbs.text import typeset

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")

_MOST_ROWS = 2**18
_EVERY_CONTEXT = 2**12  # up to this many, a table has rows for states of weight 0 as well


def formula(expr: sp.Expr) -> str:
    """An expression as reports show it, but for e, since a parameter may be called E."""
    return typeset.text(expr.xreplace({sp.E: sp.Symbol("exp(1)")}))


class Encoder:
    """Gives names to the targets and kernels on one space. Equal ones share a name."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.labels = [_labels(values) for values in space.values]
        variables = [{"name": n, "values": v} for n, v in zip(space.names, self.labels)]
        self.document: Json = {"variables": variables, "targets": {}, "kernels": {}}
        self._names: dict[object, str] = {}
        self._texts: dict[object, str] = {}

    def number(self, value: Scalar) -> str:
        if not isinstance(value, Ratio):
            return str(value)
        if (mark := key(value)) not in self._texts:
            self._texts[mark] = formula(to_sympy(value))
        return self._texts[mark]

    def state(self, ranks: Sequence[int], variables: Iterable[int] | None = None) -> list[str]:
        places = range(len(ranks)) if variables is None else variables
        return [self.labels[i][rank] for i, rank in zip(places, ranks)]

    def rows(
        self, variables: Sequence[int], cells: Iterable[tuple[Sequence[int], Scalar]]
    ) -> list[list[str]]:
        rows = []
        for ranks, value in cells:
            if value:
                rows.append([*self.state(ranks, variables), self.number(value)])
                _check_rows(len(rows))
        return rows

    def table(
        self, variables: Sequence[int], cells: Iterable[tuple[Sequence[int], Scalar]]
    ) -> Json:
        return {"variables": self._variables(variables), "table": self.rows(variables, cells)}

    def target(self, target: Target) -> str:
        """The name of a target, which is added if it is new."""
        if target not in self._names:
            _check_rows(max((len(f.potential.cells) for f in target.factors), default=0))
            factors = [
                self.table(f.variables, f.potential.by_ranks.items()) for f in target.factors
            ]
            self._names[target] = self._add("targets", "w", factors)
        return self._names[target]

    def law(self, states: States, values: Iterable[Scalar]) -> str:
        """The same for a target that is given by its probabilities."""
        table = self.table(range(len(self.labels)), zip(states.ranks(), values))
        return self._add("targets", "w", [table])

    def kernel(self, kernel: Kernel, name: str | None = None, fixing: Fixing | None = None) -> str:
        """The name of a kernel, which is added if it is new.

        The checker puts values into the parameters itself. But code may take other branches at
        those values, so it gets the table that was found there.
        """
        if (
            fixing
            and fixing.point
            and any(isinstance(n, Explicit) and n.rebuild for n in kernel.nodes)
        ):
            name = f"{name or kernel.name} at {show_point(fixing.point)}"
            kernel = fixing.kernel(kernel)
        if (kernel, name) not in self._names:
            self._names[kernel, name] = self._add(
                "kernels", name or kernel.name, self._item(kernel)
            )
        return self._names[kernel, name]

    def _add(self, section: str, stem: str, item: object) -> str:
        if (mark := (section, stem, json.dumps(item))) not in self._names:
            name, copies = stem, 1
            while name in self.document[section]:
                name = f"{stem} #{(copies := copies + 1)}"
            self.document[section][name], self._names[mark] = item, name
        return self._names[mark]

    def _variables(self, variables: Iterable[int]) -> list[str]:
        return [self.space.names[i] for i in variables]

    def _item(self, kernel: Kernel) -> Json:
        if isinstance(kernel, Composition | Mixture | Adaptive):
            return self._compound(kernel)
        if not isinstance(kernel, Gibbs | Computed | Explicit):
            why = "was not found" if isinstance(kernel, Unknown) else "has no written form"
            raise KernelError(f"the kernel of {kernel.name} {why}")
        block = self._variables(kernel.block)
        if isinstance(kernel, Gibbs):
            item = {"kind": "gibbs", "target": self.target(kernel.base), "block": block}
            given = {"kind": "collapsed", "reads": self._variables(kernel.reads)}
            return item | given if kernel.collapsed else item
        if isinstance(kernel, Explicit):
            rows = self.rows(kernel.reads + kernel.block, _entries(kernel))
            return {"kind": "table", "block": block, "reads": block, "table": rows}
        if kernel.recipe == "synchronous":
            return {"kind": "synchronous", "target": self.target(kernel.base)}
        if not isinstance(recipe := kernel.recipe, Recipe):
            return {"kind": "table", "block": block, **self._law(kernel, kernel.reads, kernel.law)}
        proposal = recipe.proposal
        return {
            "kind": "metropolis",
            "target": self.target(kernel.base),
            "block": block,
            "proposal": proposal
            if isinstance(proposal, str)
            else self._law(kernel, recipe.proposal_reads, proposal),
            "rule": recipe.rule,
            "tie": self.number(recipe.tie),
        }

    def _compound(self, kernel: Composition | Mixture | Adaptive) -> Json:
        parts = [self.kernel(part) for part in kernel.parts]
        if isinstance(kernel, Composition):
            return {"kind": "sequence", "parts": parts}
        if isinstance(kernel, Mixture):
            weights = [self.number(weight) for weight in kernel.weights]
            return {"kind": "mixture", "parts": parts, "weights": weights}
        space, every = self.space, range(len(self.labels))
        known = _tabulated(
            kernel.base, every, lambda x: kernel.weights_at(space.state(space.pack(x)))
        )
        tables = [self.table(every, ((x, own[j]) for x, own in known)) for j in range(len(parts))]
        return {"kind": "choice", "parts": parts, "weights": tables}

    def _law(self, update: Computed, reads: tuple[int, ...], law: Callable[[Context], Row]) -> Json:
        own = self.space.sub(update.block)
        cells = (
            ((*context, *new), row[code])
            for context, row in _tabulated(update.base, reads, law)
            for code, new in zip(sorted(row), own.listed(sorted(row)).ranks())
        )
        return {"reads": self._variables(reads), "table": self.rows(reads + update.block, cells)}


def _check_rows(count: int) -> None:
    if count > _MOST_ROWS:
        raise TooLargeError(f"it needs a table of more than {_MOST_ROWS:,} rows")


def _labels(values: Sequence[object]) -> list[str]:
    """Different text for different values, such as 1 and "1"."""
    for spelling in (str, repr):
        if len(set(labels := [spelling(value) for value in values])) == len(values):
            return labels
    return [f"{value} #{rank + 1}" for rank, value in enumerate(values)]


def _tabulated(
    target: Target, reads: Sequence[int], function: Callable[[Context], T]
) -> list[tuple[Context, T]]:
    """A user's function at each context. It need not be defined where the weight is 0."""
    own = target.space.sub(reads)
    contexts = own.everything() if own.size <= _EVERY_CONTEXT else positive_contexts(target, reads)
    _check_rows(len(contexts))
    found = []
    for context in contexts.ranks():
        with suppress(ExactGibbsError):
            found.append((context, function(context)))
    return found


def _entries(kernel: Explicit) -> Iterator[tuple[Sequence[int], Scalar]]:
    starts, choices, table = kernel.stored
    _check_rows(len(choices))
    ends = kernel.space.listed(choices).ranks()
    for i, start in enumerate(kernel.sources.ranks()):
        for k in sorted(range(starts[i], starts[i + 1]), key=ends.__getitem__):
            yield (*start, *ends[k]), table[k]


def as_json(value: Any, indent: str = "") -> str:
    """JSON with a row of a table, or any other short item, on one line."""
    flat = json.dumps(value)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if len(indent) + len(flat) <= 88 or not any(isinstance(i, dict | list) for i in items):
        return flat
    inner = indent + " "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(k)}: {as_json(v, inner)}" for k, v in value.items()]
    else:
        lines = [inner + as_json(item, inner) for item in value]
    return f"{flat[0]}\n" + ",\n".join(lines) + f"\n{indent}{flat[-1]}"

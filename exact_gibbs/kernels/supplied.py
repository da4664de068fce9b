"""Updates whose law is computed one context at a time: by the user's function, or by a rule.

A user's probabilities must sum to exactly 1. Only rounded ones may miss by their rounding; they are
then rescaled, and every verdict says so.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from flint import fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.linalg.operators import check_entries
from exact_gibbs.algebra.scalars.balls import sign
from exact_gibbs.algebra.scalars.conversion import Scalar, parameters, read, to_sympy
from exact_gibbs.algebra.scalars.numbers import ZERO, last_printed_place
from exact_gibbs.algebra.scalars.vectors import Array, Table, distinct
from exact_gibbs.errors import FormulaError, KernelError, ModelError
from exact_gibbs.kernels.kernel import Fixing, Kernel, require_target
from exact_gibbs.kernels.local import Laws, Update, read_block, show_block
from exact_gibbs.kernels.reference import critical_values
from exact_gibbs.targets.functions import call, is_formula, read_formula, scope, tabulate
from exact_gibbs.targets.space import Space, States
from exact_gibbs.targets.target import SMALL_SPACE, Target
from exact_gibbs.text.shown import Shown

# Rows that are computed on demand.

Context: TypeAlias = tuple[int, ...]
"""The ranks of the values of the variables that an update reads."""
Row: TypeAlias = dict[int, Scalar]
"""A law of the block: its non-zero probabilities, by code."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Computed(Update):
    """An update that asks `law` for the row of a context, the first time that it meets it."""

    law: Callable[[Context], Row]
    rows: dict[Context, Row] = field(default_factory=dict)
    """Those computed so far."""
    rebuild: Callable[[Fixing], Kernel] | None = None
    """Gives the kernel at values of its parameters, where putting them in would not do."""
    recipe: object = None
    """What `law` was made from, if a rule made it: certificates state that instead of its rows."""
    critical: list[Scalar] = field(default_factory=list)
    """Scalars at whose zeros the law follows another formula. `law` adds to them as it runs."""
    proposer: Kernel | None = None
    """A kernel whose rows `law` reads."""

    def laws(self, contexts: States) -> tuple[Laws, Array]:
        rows, entries = [], 0
        for context in contexts.ranks():
            if context not in self.rows:
                self.rows[context] = self.law(context)
            rows.append(self.rows[context])
            entries += len(rows[-1])
            check_entries(entries, 2 * limits.MATRIX_ENTRIES)
        laws = Laws(
            np.cumsum([0, *map(len, rows)]),
            self.space.sub(self.block).listed([code for row in rows for code in row]).codes,
            Table.of(value for row in rows for value in row.values()),
        )
        return laws, np.array([i if row else -1 for i, row in enumerate(rows)], dtype=np.intp)

    def probabilities(self) -> Sequence[Scalar]:
        return [value for row in self.rows.values() for value in row.values()]

    def switches(self) -> Sequence[Scalar]:
        inherited = critical_values(self.proposer, graph=False) if self.proposer else []
        return self.critical + inherited

    def _at(self, fixing: Fixing) -> Kernel:
        if self.rebuild:
            return replace(self.rebuild(fixing), rounding=self.rounding, notes=self.notes)
        return fixing.copy(self, law=fixed_law(self.law, fixing), rows={})


def as_row(codes: Iterable[int], probabilities: Iterable[Scalar]) -> Row:
    """Without the probabilities that are identically zero."""
    return {code: probability for code, probability in zip(codes, probabilities) if probability}


def fixed_law(law: Callable[[Context], Row], fixing: Fixing) -> Callable[[Context], Row]:
    """A law with values put in for its parameters."""

    def fixed(context: Context) -> Row:
        row = law(context)
        return as_row(row, map(fixing.scalar, row.values()))

    return fixed


def positive_contexts(target: Target, reads: Sequence[int]) -> States:
    """The values that some variables take together on the support.

    A large model is not listed for this. Only the factors that lie within the variables are
    applied, which may give too many contexts but never too few.
    """
    context_space = target.space.sub(reads)
    if not target.has_zeros:
        return context_space.everything()
    if target.space.size <= SMALL_SPACE or len(reads) == len(target.space.names):
        return context_space.listed(distinct(target.support.project(reads))[0])
    inside = [f for f in target.touching(reads) if set(reads).issuperset(f.variables)]
    return target.part(reads, inside).support


# Probabilities that must sum to 1.

RESCALED = "Rounded probabilities that missed a sum of 1 by their rounding were rescaled."


def clamped(values: Sequence[Scalar], rounding: fmpq) -> Sequence[Scalar]:
    """With 0 for what rounding made negative, as it often does 1 minus the other probabilities."""
    if not rounding:
        return values
    return [ZERO if isinstance(v, fmpq) and v.p < 0 and -v <= rounding else v for v in values]


def printing_error(probabilities: Iterable[Any]) -> fmpq:
    """The rounding of decimals such as 0.333333333333: exact as written, but plainly cut short."""
    decimals = {p for p in probabilities if isinstance(p, float | str)}
    return max(map(last_printed_place, decimals), default=ZERO)


def distribution(values: Sequence[Scalar], rounding: fmpq, what: str) -> list[Scalar]:
    """Probabilities that sum to 1, from values that do so to within `rounding` each."""
    values = clamped(values, rounding)
    total = sum(values, ZERO)
    if total == 1:
        return list(values)
    check_total(total, rounding * len(values), what)
    return [value / total for value in values]


def check_total(
    total: Scalar, allowed: fmpq, what: str, mend: str = "divide each by their sum"
) -> None:
    """Refuse a total other than 1, unless it is a number that misses by at most `allowed`."""
    if parameters(total):
        mend = "write the last as 1 minus the others"
    elif allowed and sign((total - 1) ** 2 - allowed**2) <= 0:
        return
    shown = Shown(to_sympy(total), is_rounded=bool(allowed)).brief()
    raise KernelError(f"{what} sum to {shown}, not 1; {mend}")


# Users' laws.


class Reading(Mapping[str, Any]):
    """The read-only view of a state that a user's law gets."""

    def __init__(self, space: Space, context: Context) -> None:
        self._values = {n: v[rank] for n, v, rank in zip(space.names, space.values, context)}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise KernelError(
                f"the law reads {name!r}, but it gets only {', '.join(self) or 'nothing'}; "
                "check the name, or add it to `reads`"
            )
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._values.items()) or "any state"


class UserLaw:
    """A user's law of a block, read and checked: a function of the state, or a dict of formulas.

    It is tried on every context of positive weight when it is made, which settles its `domain`,
    `rounding` and `notes`. Other contexts are computed only if a kernel reaches them, since a
    correct law may well divide by zero there.
    """

    def __init__(
        self, target: Target, block: Sequence[int], law: Any, reads: Any, assume: Any, what: str
    ) -> None:
        space = target.space
        if not callable(law) and not isinstance(law, Mapping):
            raise KernelError(f"{what} must be a function of the state or a dict, not {law!r:.60}")
        if reads is not None:
            self.reads = tuple(sorted(space.variables(reads)))
        elif callable(law):
            self.reads = tuple(range(len(space.names)))
        else:
            formulas = [read_formula(space, value)[0] for value in law.values()]
            self.reads = tuple(sorted({i for expr in formulas for i in scope(space, expr)}))
        self._law = law if callable(law) else dict(law)
        self._what, self._variable_names = what, space.names
        self._context_space, self._block_space = space.sub(self.reads), space.sub(block)
        self.rounding = ZERO
        self.notes: tuple[str, ...] = ()
        contexts = positive_contexts(target, self.reads).ranks()
        self._rows = {context: self._read(context) for context in contexts}
        self.domain = self._non_negative(self._rows, target.domain.assuming(assume))

    def __call__(self, context: Context) -> Row:
        if context not in self._rows:
            row = self._read(context)
            if self._non_negative({context: row}, self.domain) is not self.domain:
                raise KernelError(
                    f"{self._what} needs further assumptions at "
                    f"{Reading(self._context_space, context)}, a state of weight 0; "
                    "state them in `assume`"
                )
            self._rows[context] = row
        row = self._rows[context]
        return as_row(row, map(self.domain.settled, row.values())) if self.domain.assumed else row

    def _read(self, context: Context) -> Row:
        """The user's law at one context, as exact probabilities that sum to 1."""
        reading = Reading(self._context_space, context)
        where = f"{self._what} at {reading}"
        given = call(self._law, reading, self._what, repr) if callable(self._law) else self._law
        if not isinstance(given, Mapping):
            raise KernelError(f"{where} is {given!r:.60}; return a dict from value to probability")
        here = self._context_space.listed([self._context_space.pack(context)])
        row: Row = {}
        rounding = ZERO
        for choice, entry in given.items():
            try:
                if given is self._law and is_formula(entry):  # it may use the variables
                    table, error = tabulate(entry, here, "a probability")
                    value = table[0]
                else:
                    value, error = read(entry)
                if stray := parameters(value).intersection(self._variable_names):
                    raise ModelError(f"it uses the variable {min(stray)}, but not its value")
                if value:  # a choice of probability 0 need not be a value of the block
                    code = self._block_space.code(choice)
                    row[code] = row.get(code, ZERO) + value
            except (FormulaError, ModelError) as cause:
                raise KernelError(f"{where}: {cause}") from None
            rounding = max(rounding, error)
        rounding = rounding or printing_error(given.values())
        values = distribution(list(row.values()), rounding, f"the probabilities of {where}")
        self.rounding = max(self.rounding, rounding)
        if values != list(row.values()):
            self.notes = (RESCALED,)
        return as_row(row, values)

    def _non_negative(self, rows: Mapping[Context, Row], domain: Domain) -> Domain:
        """The part of the domain on which no probability in these rows is negative."""
        cells = [(context, code) for context, row in rows.items() for code in row]
        table = Table.of(rows[context][code] for context, code in cells)

        def describe(place: int) -> str:
            context, code = cells[table.first(place)]
            choice = self._block_space.show(self._block_space.state(code))
            reading = Reading(self._context_space, context)
            return f"the probability of {choice} under {self._what} at {reading}"

        return domain.requiring(table.values, describe)


def update(target: Target, *names: Any, law: Any, reads: Any = None, assume: Any = ()) -> Kernel:
    """Redraw the named variables from a conditional that you supply, right or wrong.

    `law` gets a read-only mapping by name, limited to `reads` (by default all variables), and
    returns a dict from new value (a tuple for a block) to probability. It may also be such a dict
    itself, whose probabilities are formulas in the variables.

    >>> target = Target({"x": [1, -1], "y": [1, -1]}, "1 + r*x*y")
    >>> mine = update(target, "x", law={1: "(1 + r*y)/2", -1: "(1 - r*y)/2"})
    >>> mine.probability((1, 1), (1, 1))
    r/2 + 1/2
    """
    block = read_block(require_target(target), names)
    name = f"update({show_block(target, block)})"
    checked = UserLaw(target, block, law, reads, assume, f"the law of {name}")
    return Computed(
        base=target,
        domain=checked.domain,
        name=name,
        work=fmpq(len(block)),
        rounding=checked.rounding,
        notes=checked.notes,
        block=block,
        reads=checked.reads,
        law=checked,
    )

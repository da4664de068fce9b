"""Updates whose law is computed one context at a time: by the user's function, or by a rule."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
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
from exact_gibbs.targets.target import Target

Context: TypeAlias = tuple[int, ...]
"""The ranks of the values of the variables that an update reads."""
Row: TypeAlias = dict[int, Scalar]
"""Non-zero probabilities, by code of the block."""

RESCALED = "Rounded probabilities that missed a sum of 1 by their rounding were rescaled."
_SMALL_SPACE = 2**16


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Computed(Update):
    """`law` gives the row of a context; `rebuild` gives this kernel at values of its parameters."""

    law: Callable[[Context], Row]
    rebuild: Callable[[Fixing], Kernel]
    recipe: object = None
    """What `law` was made from, if a rule made it: certificates state that instead of its rows."""
    kind: Hashable | None = None
    rows: dict[Context, Row] = field(default_factory=dict)
    critical: list[Scalar] = field(default_factory=list)
    """Further scalars at whose zeros the law changes its form."""
    inner: Kernel | None = None
    """A kernel whose rows `law` reads."""

    @property
    def rule(self) -> Hashable | None:
        return self.kind

    def laws(self, contexts: States) -> tuple[Laws, Array]:
        rows, count = [], 0
        for context in contexts.ranks():
            if context not in self.rows:
                self.rows[context] = self.law(context)
            rows.append(self.rows[context])
            check_entries(count := count + len(rows[-1]), 2 * limits.MATRIX_ENTRIES)
        laws = Laws(
            np.cumsum([0, *map(len, rows)]),
            self.space.sub(self.block).listed([code for row in rows for code in row]).codes,
            Table.of(value for row in rows for value in row.values()),
        )
        return laws, np.array([i if row else -1 for i, row in enumerate(rows)], dtype=np.intp)

    def within(self, variables: Sequence[int]) -> Update:
        changes: dict[str, Any] = self.moved(variables)
        return replace(self, **changes)

    def probabilities(self) -> Sequence[Scalar]:
        return [value for row in self.rows.values() for value in row.values()]

    def switches(self) -> Sequence[Scalar]:
        return [*self.critical, *(critical_values(self.inner, graph=False) if self.inner else ())]

    def _at(self, fixing: Fixing) -> Kernel:
        return self.rebuild(fixing)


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


def clamped(values: Sequence[Scalar], rounding: fmpq) -> Sequence[Scalar]:
    """With 0 for what rounding made negative, as it often does 1 minus the other probabilities."""
    if not rounding:
        return values
    return [ZERO if isinstance(v, fmpq) and v.p < 0 and -v <= rounding else v for v in values]


def printing_error(probabilities: Iterable[Any]) -> fmpq:
    """The rounding of probabilities that are exact as written, but were printed from others."""
    decimals = {p for p in probabilities if isinstance(p, float | str)}
    return max(map(last_printed_place, decimals), default=ZERO)


def distribution(values: Sequence[Scalar], rounding: fmpq, what: str) -> list[Scalar]:
    """Probabilities that sum to 1. Only rounded ones that nearly do are rescaled."""
    total = sum(values := clamped(values, rounding), ZERO)
    if total == 1:
        return list(values)
    check_total(total, rounding * len(values), what)
    return [value / total for value in values]


def check_total(total: Scalar, allowed: fmpq, what: str, hint: str = "") -> None:
    if not allowed or parameters(total) or sign((total - 1) ** 2 - allowed**2) > 0:
        shown = to_sympy(total)
        shown = shown.evalf(17) if allowed and shown.is_number else shown
        mend = "write the last as 1 minus the others" if parameters(total) else hint
        raise KernelError(f"{what} sum to {shown}, not 1; {mend or 'divide each by their sum'}")


class UserLaw:
    """A user's law of a block, read and checked: a function of the state, or a dict of formulas.

    It is tried on every context of positive weight when it is made, which settles its parameters
    and its rounding. Other contexts are computed when a kernel reaches them.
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
        self._law, self._what = law if callable(law) else dict(law), what
        self._seen, self._block, self._names = space.sub(self.reads), space.sub(block), space.names
        self._rows: dict[Context, Row] = {}
        self.rounding, self.notes = ZERO, tuple[str, ...]()
        contexts = positive_contexts(target, self.reads).ranks()
        self._rows = {context: self._read(context) for context in contexts}
        self.domain = self._checked(target.domain.assuming(assume), contexts)

    def __call__(self, context: Context) -> Row:
        if context not in self._rows:
            self._rows[context] = self._read(context)
            if self._checked(self.domain, [context]) is not self.domain:
                del self._rows[context]
                raise KernelError(
                    f"{self._what} needs further assumptions at {Reading(self._seen, context)}, "
                    "a state of weight 0; state them in `assume`"
                )
        if not self.domain.assumed:
            return self._rows[context]
        settled = {code: self.domain.settled(value) for code, value in self._rows[context].items()}
        return {code: value for code, value in settled.items() if value}

    def _read(self, context: Context) -> Row:
        reading = Reading(self._seen, context)
        where = f"{self._what} at {reading}"
        given = call(self._law, reading, self._what, repr) if callable(self._law) else self._law
        if not isinstance(given, Mapping):
            raise KernelError(f"{where} is {given!r:.60}; return a dict from value to probability")
        here = self._seen.listed([self._seen.pack(context)])
        row: Row = {}
        rounding = ZERO
        for choice, entry in given.items():
            try:
                if given is self._law and is_formula(entry):
                    table, error = tabulate(entry, here, "a probability")
                    value = table[0]
                else:
                    value, error = read(entry)
                if stray := parameters(value).intersection(self._names):
                    raise ModelError(f"it uses the variable {min(stray)}, but not its value")
                if value:
                    code = self._block.code(choice)
                    row[code] = row.get(code, ZERO) + value
            except (FormulaError, ModelError) as cause:
                raise KernelError(f"{where}: {cause}") from None
            rounding = max(rounding, error)
        rounding = rounding or printing_error(given.values())
        values = distribution(list(row.values()), rounding, f"the probabilities of {where}")
        self.rounding = max(self.rounding, rounding)
        if values != list(row.values()):
            self.notes = (RESCALED,)
        return {code: value for code, value in zip(row, values) if value}

    def _checked(self, domain: Domain, contexts: Sequence[Context]) -> Domain:
        cells = [(context, code) for context in contexts for code in self._rows[context]]
        table = Table.of(self._rows[context][code] for context, code in cells)

        def describe(place: int) -> str:
            context, code = cells[table.first(place)]
            choice = self._block.show(self._block.state(code))
            return (
                f"the probability of {choice} under {self._what} at {Reading(self._seen, context)}"
            )

        return domain.requiring(table.values, describe)


def positive_contexts(target: Target, reads: Sequence[int]) -> States:
    """The configurations of some variables that the support has; a superset on a large model."""
    own = target.space.sub(reads)
    if not target.has_zeros:
        return own.everything()
    if target.space.size <= _SMALL_SPACE or len(reads) == len(target.space.names):
        return own.listed(distinct(target.support.project(reads))[0])
    inside = [f for f in target.touching(reads) if set(reads).issuperset(f.variables)]
    return target.part(reads, inside).support


def fixed_law(law: Callable[[Context], Row], fixing: Fixing) -> Callable[[Context], Row]:
    """A law with values put in for its parameters."""

    def row(context: Context) -> Row:
        values = {code: fixing.scalar(value) for code, value in law(context).items()}
        return {code: value for code, value in values.items() if value}

    return row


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
    own = UserLaw(target, block, law, reads, assume, f"the law of {name}")

    def build(base: Target, domain: Domain, rows: Callable[[Context], Row]) -> Kernel:
        return Computed(
            base=base,
            domain=domain,
            name=name,
            work=fmpq(len(block)),
            rounding=own.rounding,
            notes=own.notes,
            block=block,
            reads=own.reads,
            law=rows,
            rebuild=lambda fixing: build(
                fixing.target(base), fixing.domain(domain), fixed_law(rows, fixing)
            ),
        )

    return build(target, own.domain, own)

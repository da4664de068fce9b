"""The kernels of a TOML model file.

Loading checks every name and formula, and makes a plan. A kernel is built from its plan when it is
first asked for. Observed variables drop out of blocks and scans, and formulas get their values.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.parser import put
from exact_gibbs.errors import FileError, KernelError, suggestion
from exact_gibbs.formats.model_file import schema
from exact_gibbs.formats.model_file.scan_weights import in_order, of_state, of_the_rest
from exact_gibbs.formats.networks.declarations import Formulas, assumptions_on
from exact_gibbs.formats.sheets.cells import is_number
from exact_gibbs.formats.sheets.matrix import NO_EVIDENCE, checked_matrix
from exact_gibbs.formats.sheets.sheet import Sheet, read_sheet
from exact_gibbs.formats.sheets.table import chain_kernel
from exact_gibbs.formats.source import Recipes, Setting, check_limit, located, read_text
from exact_gibbs.formats.states import by_state
from exact_gibbs.kernels.gibbs import gibbs
from exact_gibbs.kernels.kernel import Fixing, Kernel, compose
from exact_gibbs.kernels.metropolis import PROPOSALS, RULES, metropolis
from exact_gibbs.kernels.reversal import time_reversal
from exact_gibbs.kernels.scans import mixture, random_scan, synchronous_scan, systematic_scan
from exact_gibbs.kernels.supplied import update
from exact_gibbs.targets.functions import scope
from exact_gibbs.targets.space import Space, State, as_expr
from exact_gibbs.targets.target import Target

_SCANS = ("systematic", "random", "synchronous")


_DROPPED = "Updates of observed variables were dropped, and the other scan weights rescaled."


class Plan(NamedTuple):
    """How to build a kernel, how many single updates it will hold, and how deep they lie."""

    build: Callable[[], Kernel]
    size: int = 1
    depth: int = 0


class _UnfitError(KernelError):
    """A kernel makes no sense under the evidence. The file's other kernels may."""


def _plan(
    key: str, build: Callable[..., Kernel], parts: Sequence[Plan] = (), times: int = 1
) -> Plan:
    """The plan that calls `build` with the kernels of `parts`."""
    size = max(1, times * sum(part.size for part in parts))
    depth = 1 + max((part.depth for part in parts), default=0)
    with located(key):
        check_limit(size, limits.FILE_UPDATES, "updates", "repeat less, and use a closed form")
        check_limit(depth, limits.NESTING // 2, "levels of kernels", "flatten them")

    def built() -> Kernel:
        kernels = [part.build() for part in parts]
        with located(key):
            return build(*kernels)

    return Plan(cache(built), size, depth)


def _refuse(error: KernelError) -> Kernel:
    raise error


@dataclass(frozen=True)
class Planner:
    """Plans kernels. A plan of None is a kernel whose variables are all observed."""

    file: schema.File
    whole: Target | None
    """The target before evidence and values."""
    declared: Domain
    folder: Path
    normalize: bool
    setting: Setting
    _named: dict[str, Plan | None] = field(default_factory=dict)
    _open: list[str] = field(default_factory=list)

    def recipes(self) -> Recipes:
        if twice := self.file.kernels.keys() & self.file.parts.keys():
            raise FileError(f"{min(twice)} is both a kernel and a part; rename one")
        recipes = {}
        for name in (*self.file.parts, *self.file.kernels):
            try:
                if (plan := self._by_name(name, name)) is None:
                    raise _UnfitError(f"kernels.{name}: the evidence fixes all that it updates")
                recipes[name] = plan.build
            except _UnfitError as error:
                recipes[name] = partial(_refuse, error)
        return {name: recipes[name] for name in self.file.kernels}

    @property
    def _space(self) -> Space:
        return self.whole.space if self.whole else Space((), ())

    @cached_property
    def _tables(self) -> dict[str, dict[str, Any]]:
        return self.file.kernels | self.file.parts

    def _by_name(self, name: str, key: str) -> Plan | None:
        if name not in self._named:
            own = f"{'kernels' if name in self.file.kernels else 'parts'}.{name}"
            if own in self._open:
                raise FileError(f"{key}: {name} is made of itself; break the loop")
            self._named[name] = self._table(self._tables[name], own)
        return self._named[name]

    def _reference(self, item: Any, key: str, each: schema.Scan | None = None) -> Plan | None:
        if isinstance(item, dict):
            return self._table(item, key)
        if isinstance(item, str):
            is_kernel, is_variable = item in self._tables, item in self._space.positions
            if is_kernel and is_variable:
                raise FileError(f"{key}: {item} is both a variable and a kernel; rename the kernel")
            if is_kernel:
                return self._by_name(item, key)
            if not is_variable:
                hint = suggestion(item, [*self._space.names, *self._tables])
                raise FileError(f"{key}: {item!r:.60} is no variable, kernel or part; {hint}")
        if each and each.each == "metropolis":
            return self._accepting(item, each, key)
        return self._gibbs(schema.Gibbs.model_construct(gibbs=item), key)

    def _table(self, table: dict[str, Any], key: str) -> Plan | None:
        if len(kinds := [kind for kind in _KINDS if kind in table]) != 1:
            near = [suggestion(name, _KINDS) for name in table if not kinds]
            hint = next((f"; {text}" for text in near if text.startswith("did")), "")
            hint = '; add scan = "systematic" or "random"' if "updates" in table else hint
            raise FileError(f"{key}: give exactly one of the keys {', '.join(_KINDS)}{hint}")
        keys, plan = _KINDS[kinds[0]]
        with located(self._open[0] if self._open else key):
            check_limit(len(self._open), limits.NESTING // 2, "levels of kernels", "flatten them")
        self._open.append(key)
        try:
            return plan(self, schema.checked(keys, table, key), key)
        finally:
            self._open.pop()

    def _target(self, key: str) -> Target:
        if self.whole is None:
            raise FileError(f"{key}: this needs a target; add [variables], or pass --target")
        target: Target = self.setting.target
        return target

    def _free(self, names: Any, key: str) -> list[str]:
        """The variables of a block that are not observed."""
        self._target(key)
        with located(key):
            block = self._space.sub(self._space.variables(names)).names
        return [name for name in block if name not in self.setting.observed]

    def _block(self, names: Any, key: str, can_shrink: bool = True) -> list[str]:
        if not names:
            raise FileError(f"{key}: name a variable to update")
        free = self._free(names, key)
        if not can_shrink and 0 < len(free) < len(self._space.variables(names)):
            raise _UnfitError(
                f"{key}: its law redraws an observed variable together with {free[0]}; "
                "write the law for the variables that are not observed"
            )
        return free

    @cached_property
    def _values(self) -> dict[str, sp.Expr]:
        observed = {name: as_expr(value) for name, value in self.setting.observed.items()}
        return {**observed, **self.setting.point}

    def _formulas(self, given: Any, key: str) -> tuple[Any, list[Any]]:
        """Formulas at the evidence and the values, and the assumptions that the target lacks."""
        formulas = Formulas(self._space, self.declared, set())
        with located(key):
            exprs = formulas.read(given, partial(put, values=self._values))
        own = formulas.used.difference(self.whole.domain.symbols if self.whole else ())
        return exprs, assumptions_on(self.declared.at(self.setting.point), own) if own else []

    def _law(self, law: Mapping[str, Any], block: Sequence[str], key: str) -> dict[State, Any]:
        own = self._space.sub(self._space.variables(block))
        with located(key):
            return by_state(own, law)

    def _gibbs(self, keys: schema.Gibbs, key: str) -> Plan | None:
        block = self._block(keys.gibbs, key)
        given = None if keys.given is None else self._free(keys.given, f"{key}.given")
        return _plan(key, partial(gibbs, self._target(key), *block, given=given)) if block else None

    def _update(self, keys: schema.Update, key: str) -> Plan | None:
        law, assume = self._formulas(keys.law, f"{key}.law")
        if not (block := self._block(keys.update, key, can_shrink=False)):
            return None
        law = self._law(law, block, f"{key}.law")
        return _plan(key, partial(update, self._target(key), *block, law=law, assume=assume))

    def _metropolis(self, keys: schema.Metropolis, key: str) -> Plan | None:
        return self._accepting(keys.metropolis, keys, key)

    def _accepting(self, names: Any, keys: schema.Acceptance, key: str) -> Plan | None:
        if keys.rule not in RULES:
            raise FileError(f"{key}.rule: {keys.rule!r} is no rule; {suggestion(keys.rule, RULES)}")
        given, place = keys.proposal, f"{key}.proposal"
        is_standard = given is None or given in PROPOSALS
        is_kernel = not is_standard and (
            isinstance(given, str) or (isinstance(given, dict) and bool(given.keys() & _KINDS))
        )
        if isinstance(given, str) and is_kernel and given not in self._tables:
            hint = suggestion(given, [*PROPOSALS, *self._tables])
            raise FileError(f"{place}: {given!r:.60} is no proposal or kernel; {hint}")
        (tie, law), assume = self._formulas(
            [keys.tie, None if is_standard or is_kernel else given], key
        )
        if not (block := self._block(names, key, can_shrink=is_standard or is_kernel)):
            return None
        build = partial(
            metropolis, self._target(key), *block, rule=keys.rule, tie=tie, assume=assume
        )
        if is_kernel:
            proposal = self._reference(given, place)
            return proposal and _plan(key, lambda kernel: build(proposal=kernel), [proposal])
        law = self._law(law, block, place) if isinstance(law, dict) else law
        return _plan(key, partial(build, proposal=given if is_standard else law))

    def _parts(
        self, items: Sequence[Any], key: str, each: schema.Scan | None = None
    ) -> list[Plan | None]:
        if not items:
            raise FileError(f"{key}: give at least one update")
        with located(key):
            check_limit(len(items), limits.FILE_UPDATES, "updates")
        known: dict[str, Plan | None] = {}
        for i, item in enumerate(items, 1):
            if repr(item) not in known:
                known[repr(item)] = self._reference(item, f"{key}[{i}]", each)
        return [known[repr(item)] for item in items]

    def _scan(self, keys: schema.Scan, key: str) -> Plan | None:
        if keys.scan not in _SCANS:
            raise FileError(
                f"{key}.scan: {keys.scan!r} is no scan; {suggestion(keys.scan, _SCANS)}"
            )
        allowed = {"scan"} | ({"updates", "each"} if keys.scan != "synchronous" else set())
        allowed |= {"weights"} if keys.scan == "random" else set()
        allowed |= set(schema.Acceptance.model_fields) if keys.each == "metropolis" else set()
        if stray := min(keys.model_fields_set - allowed, default=None):
            mend = 'use scan = "random"' if stray == "weights" else 'add each = "metropolis"'
            mend = "remove it" if keys.scan == "synchronous" else f"remove it, or {mend}"
            raise FileError(f"{key}.{stray}: this {keys.scan} scan takes no {stray}; {mend}")
        target = self._target(key)
        if keys.scan == "synchronous":
            return _plan(key, partial(synchronous_scan, target))
        items = self._space.names if keys.updates is None else keys.updates
        parts = self._parts(items, f"{key}.updates", keys)
        if keys.scan == "random":
            return self._choice(partial(random_scan, target), items, parts, keys.weights, key)
        kept = list(filter(None, parts))
        return _plan(key, lambda *own: systematic_scan(target, own), kept) if kept else None

    def _mixture(self, keys: schema.Mixture, key: str) -> Plan | None:
        parts = self._parts(keys.mixture, f"{key}.mixture")
        return self._choice(mixture, keys.mixture, parts, keys.weights, key)

    def _choice(
        self, mix: Any, items: Sequence[Any], parts: Sequence[Plan | None], given: Any, key: str
    ) -> Plan | None:
        place = f"{key}.weights"
        with located(place):
            listed = in_order(given, items)
        weights, assume = self._formulas(listed, place)
        if not (kept := list(filter(None, parts))):
            return None
        space = self.setting.target.space if self.whole else self._space
        is_adaptive = any(isinstance(w, sp.Expr) and scope(space, w) for w in weights or ())
        is_cut = weights is not None and len(kept) < len(parts)
        if is_adaptive and is_cut:
            raise _UnfitError(
                f"{place}: they depend on the state, so the update of an observed variable cannot "
                "be dropped; write the scan for the variables that are not observed"
            )

        def build(*kernels: Kernel) -> Kernel:
            own = of_state(space, weights) if is_adaptive else weights
            kernel: Kernel = mix(
                kernels, weights=of_the_rest(weights, parts) if is_cut else own, assume=assume
            )
            return replace(kernel, notes=(*kernel.notes, _DROPPED)) if is_cut else kernel

        return _plan(key, build, kept)

    def _compose(self, keys: schema.Compose, key: str) -> Plan | None:
        kept = list(filter(None, self._parts(keys.compose, f"{key}.compose")))
        return _plan(key, lambda *kernels: compose(kernels), kept) if kept else None

    def _power(self, keys: schema.Power, key: str) -> Plan | None:
        part = self._reference(keys.of, f"{key}.of")
        return part and _plan(key, lambda kernel: kernel**keys.power, [part], max(keys.power, 1))

    def _reversal(self, keys: schema.Reversal, key: str) -> Plan | None:
        part = self._reference(keys.time_reversal, f"{key}.time_reversal")
        return part and _plan(key, time_reversal, [part])

    def _matrix(self, keys: schema.Matrix, key: str) -> Plan:
        if self.setting.observed:
            raise _UnfitError(f"{key}: {NO_EVIDENCE}")
        formulas = Formulas(Space((), ()), self.declared, set())
        with located(f"{key}.matrix"):
            if isinstance(keys.matrix, str):
                if keys.states:
                    raise FileError("a file labels its own rows; remove `states`")
                with located(keys.matrix):
                    sheet = read_sheet(read_text(self.folder / keys.matrix, limits.FILE_BYTES))
                words = set(re.findall(r"\w+", " ".join(sheet.texts)))
                formulas.used.update(words.intersection(self.declared.symbols))
                make = partial(chain_kernel, sheet, self.whole)
            else:
                sheet, labels = _inline(keys)
                formulas.read([text for text in sheet.texts if text and not is_number(text)])
                make = partial(checked_matrix, sheet, self.whole, labels)
            cost = formulas.read(keys.cost)
        domain = self.whole.domain if self.whole else Domain()
        own = formulas.used.difference(domain.symbols)

        def build() -> Kernel:
            wider = domain.assuming(assumptions_on(self.declared, own))
            kernel, notes = make(self.normalize, wider, cost)
            formulas.read(list(map("`{}`".format, kernel.domain.symbols)))
            return Fixing(self.setting.point).kernel(replace(kernel, notes=notes))

        return _plan(key, build)


_KINDS: dict[str, tuple[type[schema.Keys], Callable[[Planner, Any, str], Plan | None]]] = {
    "scan": (schema.Scan, Planner._scan),
    "gibbs": (schema.Gibbs, Planner._gibbs),
    "update": (schema.Update, Planner._update),
    "metropolis": (schema.Metropolis, Planner._metropolis),
    "matrix": (schema.Matrix, Planner._matrix),
    "mixture": (schema.Mixture, Planner._mixture),
    "compose": (schema.Compose, Planner._compose),
    "power": (schema.Power, Planner._power),
    "time_reversal": (schema.Reversal, Planner._reversal),
}


def _inline(keys: schema.Matrix) -> tuple[Sheet, list[str] | None]:
    """The cells and the labels of a matrix that is written in the file."""
    size = len(keys.matrix)
    if not size or any(len(row) != size for row in (*keys.matrix, keys.states or keys.matrix)):
        raise FileError("give as many rows, and `states`, as there are entries in each row")
    states = ([own] if not isinstance(own, list) else own for own in keys.states or ())
    labels = [", ".join(map(str, state)) for state in states]
    return Sheet.of([list(map(str, row)) for row in keys.matrix]), labels or None

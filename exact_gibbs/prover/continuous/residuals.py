"""Whether some forms vanish: exactly, up to the rounding of floats, or not.

A form that is 0 proves its equation. Any other is evaluated in balls, at states that a real run
visited and at others of many sizes. Without floats, one ball that excludes 0 refutes.

With floats the allowance is measured. All is derived again with each float moved by its rounding,
and the change in the residual is what rounding could cause there. So large data get the room that
they need, and a float that the code shares with the target gets none.

A real error can hide behind a larger term. So a residual passes as rounding only if it does so also
at states of extreme and mixed sizes, where each power dominates in turn, and with the exponentials
tamed; and if it is small outright where the real run went.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from random import Random
from typing import Any, Literal, NamedTuple, TypeAlias

from flint import arb, ctx, fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.conversion import Point
from exact_gibbs.algebra.scalars.numbers import ROUNDING, sympy_rational
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.terms.evaluation import Evaluation
from exact_gibbs.algebra.terms.graph import Number
from exact_gibbs.algebra.terms.points import generic_values, inside
from exact_gibbs.kernels.continuous.moves import Move
from exact_gibbs.prover.rounding.unseen import TOLERANCE
from exact_gibbs.prover.verdict import Status
from exact_gibbs.targets.continuous.densities import INTERVALS, NEW, OLD, OTHER, Context, Densities
from exact_gibbs.targets.continuous.target import ContinuousTarget

BITS = 1024
"""Enough for a polynomial of degree 8 to cancel at the most extreme states."""
_ALLOWED = {64: 10 * ROUNDING[64], 32: ROUNDING[32], 16: ROUNDING[16]}
"""The relative error of a float that was computed from the data; some thousand last places."""
_BEYOND_DOUBT = 10**4
"""A miss of so many allowances refutes, as an error of 1e-6 in one float64 must."""
_NOISE = 1e-9  # in a log-density; a computed 0 such as 1e-17 has no rounding of its own to show it
_ORDINARY = (0, 0, 0, 0, -1, 1, 0, 0)  # the powers of ten that are the sizes of simple states
_EXTREME, _WIDEST = 16, 30  # further states, with sizes up to that power
_VISITED = 6  # points from the end of a real run


class Branch(NamedTuple):
    """Where all `conditions` are positive, `residual` should be 0. None is an infinite one."""

    conditions: tuple[Scalar, ...]
    residual: Scalar | None


class Equation(NamedTuple):
    """Names one of the equations of a move."""

    move: Move
    kind: Literal["density", "support", "escape"]
    """Two densities or flows agree; a draw has its range; a test accepts nothing outside that."""
    after: Context = ()
    """For a density, the finite variables after the move."""
    variable: int = 0
    side: int = 0
    """For the other kinds, which end of the variable's range."""


Equations: TypeAlias = dict[Any, list[Branch]]
"""The branches of one equation do not overlap. Outside them it is 0 = 0."""


_Twins: TypeAlias = Sequence[tuple[Densities, Sequence[Branch]]]
"""One equation in each algebra with moved floats."""


class Finding(NamedTuple):
    status: Status
    key: Any = None
    """That of the equation that fails, or is left open."""
    residual: Scalar | None = None
    point: "Probe | None" = None
    miss: float = 0.0
    """If approximate, the largest residual at a visited state."""

    @property
    def equation(self) -> Equation:
        assert isinstance(self.key, Equation)
        return self.key

    @property
    def holds(self) -> bool:
        return self.status in ("proved", "approximate")


class Probe(dict[str, Any]):
    """A value for each symbol. One that was not given is chosen when it is first asked for."""

    def __init__(self, choose: Callable[[str], Any], kind: str = "ordinary") -> None:
        """The other kinds are "extreme" and "visited"."""
        self._choose, self.kind = choose, kind
        self.parameters: Point = {}

    def __missing__(self, name: str) -> Any:
        self[name] = self._choose(name)
        return self[name]


class Judge:
    """Holds the forms of one question, as they are and with the floats moved."""

    def __init__(
        self, target: ContinuousTarget, domain: Domain, visited: Sequence[Mapping[str, Any]] = ()
    ) -> None:
        self.densities, self.domain, self.visited = Densities(target, domain), domain, visited

    @cached_property
    def _moved(self) -> list[Densities]:
        """Two, so that no residual is spared by an accident of signs."""
        target = self.densities.target
        return [Densities(target, self.domain, partial(_moved, seed)) for seed in range(2)]

    @cached_property
    def probes(self) -> list[Probe]:
        """Simple states come first, as they make the best witnesses."""
        with ctx.workprec(BITS):
            simple = [self._generic(seed, power) for seed, power in enumerate(_ORDINARY)]
            extreme = [self._generic(seed, None) for seed in range(_EXTREME)]
            return [*simple, *self._from_run(), *extreme]

    def _generic(self, seed: int, power: int | None) -> Probe:
        """Without a power of ten, each variable gets its own.

        In every other probe the new value is near the old, as for a proposal with short steps.
        """
        kind_of, names = self.densities.kind_of, self.densities.space.names
        near = {NEW.format(name): name for name in names} if seed % 2 else {}

        def choose(name: str) -> fmpq:
            label, interval = f"{seed} {name}", INTERVALS[kind_of(name) or "real"]
            own = Random(f"size {label}").randint(-_WIDEST, _WIDEST) if power is None else power
            value = inside(interval, label, fmpq(10) ** own)
            return (value + 99 * probe[near[name]]) / 100 if name in near else value

        probe = Probe(choose, "extreme" if power is None else "ordinary")
        probe.parameters = generic_values(self.domain, seed)
        for name, value in probe.parameters.items():
            probe[name] = fmpq(value.p, value.q) if value.is_Rational else enclose(value)
        return probe

    def _from_run(self) -> Iterator[Probe]:
        states = self.visited[-_VISITED - 3 :]
        for k in range(len(states) - 3):
            probe = Probe(self._generic(k, 0).__getitem__, "visited")
            probe.parameters = {
                name: sympy_rational(states[k][name]) for name in self.domain.symbols
            }
            for state, pattern in zip(states[k:], (OLD, OTHER, NEW, "{}")):
                probe.update((pattern.format(name), value) for name, value in state.items())
            yield probe

    def is_nonzero(self, value: Scalar) -> bool:
        """At almost every state. An analytic function is, if it is so at one."""
        algebra = self.densities.algebra
        if not algebra.is_analytic(value) or algebra.signs.may_vanish(value):
            return bool(algebra.signs.of(value))
        with ctx.workprec(BITS):
            return any(abs(Evaluation(algebra, probe).of(value)) > 0 for probe in self.probes)

    def are_clear_of_zero(self, derive: Callable[[Densities], Sequence[Scalar]]) -> bool:
        """Whether each form has a state at which it is finite, not 0, and no artefact of rounding.

        A projection that was computed in floats is singular but for its last digits. Moving those
        then changes its determinant by more than itself.
        """
        forms = derive(self.densities)
        twins = [(each, derive(each)) for each in self._moved if self.densities.algebra.float_width]

        def is_clear(k: int, probe: Probe) -> bool:
            size = abs(_evaluation(self.densities, probe).of(forms[k]))
            moved = (abs(_evaluation(each, probe).of(own[k])) for each, own in twins)
            return bool(size > 0) and all(abs(other - size) < size / 2 for other in moved)

        with ctx.workprec(BITS):
            return all(any(is_clear(k, at) for at in self.probes) for k in range(len(forms)))

    def occurs(self, conditions: Sequence[Scalar]) -> bool:
        """Whether these forms are shown to be all positive at some states, for any parameters."""
        algebra = self.densities.algebra
        if not algebra.inputs(*conditions).isdisjoint(self.domain.symbols):
            return False
        with ctx.workprec(BITS):
            evaluations = (Evaluation(algebra, probe) for probe in self.probes)
            return any(all(at.of(form) > 0 for form in conditions) for at in evaluations)

    def judged(self, derive: Callable[[Densities], Equations]) -> Finding:
        """The first equation that is refuted; or else the weakest status among them."""
        equations = derive(self.densities)
        open_keys = [k for k, each in equations.items() if any(b.residual != 0 for b in each)]
        if not open_keys:
            return Finding("proved")
        moved = [derive(each) for each in self._moved if self.densities.algebra.float_width]
        result = Finding("approximate")
        with ctx.workprec(BITS):
            for key in open_keys:
                twins = [(each, own.get(key, [])) for each, own in zip(self._moved, moved)]
                for branch in (each for each in equations[key] if each.residual != 0):
                    found = self._judged_branch(branch, twins)._replace(key=key)
                    if found.status == "refuted":
                        return found
                    if result.holds and (not found.holds or found.miss > result.miss):
                        result = found
        return result

    def _judged_branch(self, branch: Branch, twins: _Twins) -> Finding:
        algebra, (conditions, residual) = self.densities.algebra, branch
        is_rounding = bool(twins) and residual is not None and algebra.is_analytic(residual)
        misses, passed = [], 0
        for probe in self.probes:
            at = _evaluation(self.densities, probe)
            if not all(at.of(form) > 0 for form in (*conditions, *algebra.signs.supposed)):
                continue
            if residual is None:
                return Finding("refuted", point=probe)
            miss, allowance = self._miss(residual, twins, probe)
            is_plain = not twins or (probe.kind != "extreme" and miss > _NOISE)
            if is_plain and miss > _BEYOND_DOUBT * allowance:
                return Finding("refuted", None, residual, probe)
            is_rounding &= not miss > allowance
            passed += miss <= allowance
            if is_rounding and probe.kind == "ordinary":
                miss, allowance = self._miss(residual, twins, probe, is_tamed=True)
                is_rounding &= not miss > allowance
        # The residual has one form, so it can be tried also at visited states of other branches.
        if is_rounding and passed > 1 and residual is not None:
            visited = (probe for probe in self.probes if probe.kind == "visited")
            misses = [
                float(_evaluation(self.densities, p).of(residual).abs_upper()) for p in visited
            ]
        if not misses or not all(miss <= float(TOLERANCE) for miss in misses):
            return Finding("undecided", None, residual)
        return Finding("approximate", None, residual, miss=max(misses))

    def _miss(
        self, residual: Scalar, twins: _Twins, probe: Probe, is_tamed: bool = False
    ) -> tuple[arb, arb]:
        """The size of a residual at a probe, and how far the floats move it. Both may be NaN."""
        value, allowance = _evaluation(self.densities, probe, is_tamed).of(residual), arb(0)
        for densities, branches in twins:
            at = _evaluation(densities, probe)
            holding = (
                b.residual for b in branches if all(at.of(form) > 0 for form in b.conditions)
            )
            if (moved := next(holding, None)) is None:
                return arb.nan(), arb.nan()
            change = _evaluation(densities, probe, is_tamed).of(moved) - value
            allowance = allowance.max(change.abs_upper())
        return abs(value), allowance


def _evaluation(densities: Densities, probe: Probe, is_tamed: bool = False) -> Evaluation:
    """It is kept, since the equations of a step share most of their atoms."""
    key = "evaluation", id(probe), is_tamed
    return densities.memo.once(key, lambda: Evaluation(densities.algebra, probe, is_tamed))


def _moved(seed: int, number: Number) -> fmpq:
    """A float with an error of about its allowance. Equal floats get equal errors."""
    if not number.width:
        return number.exact
    generator = Random(f"{seed} {abs(number.numerator)}/{number.denominator}")
    share = fmpq(generator.choice((-1, 1)) * generator.randrange(64, 128), 128)
    return number.exact * (1 + share * _ALLOWED[number.width])

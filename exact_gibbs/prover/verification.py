"""`verify`: all the verdicts on a kernel, and what it does instead if it is wrong."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.scalars.conversion import exact, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.analysis.laws import CommunicatingClass, by_state, classes_under
from exact_gibbs.errors import KernelError, TooLargeError
from exact_gibbs.kernels.explicit import Unknown
from exact_gibbs.kernels.kernel import Fixing, Kernel, compose
from exact_gibbs.kernels.reference import chain_of, require_kernel
from exact_gibbs.prover.boundaries import Question
from exact_gibbs.prover.claims.balance import detailed_balance
from exact_gibbs.prover.claims.ergodicity import ergodicity
from exact_gibbs.prover.claims.invariance import invariance
from exact_gibbs.prover.diagnosis import diagnose
from exact_gibbs.prover.locality.connectivity import connecting_block
from exact_gibbs.prover.rounding.allowance import has_code
from exact_gibbs.prover.rounding.bias import bias_bounds, exact_bias
from exact_gibbs.prover.rounding.real_generator import RealRun, real_run
from exact_gibbs.prover.verdict import Verdict
from exact_gibbs.targets.space import State
from exact_gibbs.targets.target import Target
from exact_gibbs.text import latex, typeset

_EXACT_LAW = 128  # states, up to which a report solves for a wrong kernel's law exactly
_BOUNDED_LAW = 4096  # and up to which it bounds the bias
_FLOAT_SAFETY = 1.001  # covers the rounding of a margin that was computed in floats


class UpdateVerdicts(NamedTuple):
    """The verdicts on one component of a kernel."""

    invariance: Verdict
    detailed_balance: Verdict


@dataclass(frozen=True, eq=False, repr=False)
class Verification(latex.Typeset):
    """The verdicts on a kernel. It is true only when the kernel is correct."""

    kernel: Kernel
    target: Target | None
    tolerance: fmpq
    invariance: Verdict
    detailed_balance: Verdict
    ergodicity: Verdict

    @cached_property
    def correct(self) -> bool | None:
        """Ergodic, and invariant exactly or with a bias within the tolerance; None if undecided.

        For code with no free parameter, the bias is that of a run with a real generator.
        """
        if "refuted" in (self.invariance.status, self.ergodicity.status):
            return False
        if not (self.ergodicity.holds and self.invariance.holds):
            return None
        if self.real_run is None and self.invariance and self.ergodicity:
            return True
        if self.real_run is not None and self.real_run.fault:
            return False
        low, high = self.bias_bounds or (0, 1)
        tolerance = to_sympy(self.tolerance)
        return True if high <= tolerance else False if low > tolerance else None

    @cached_property
    def real_run(self) -> RealRun | None:
        """For code with no free parameter that passes as an algorithm: what it really does."""
        kernel, target = self.kernel, self.target
        if target is None or kernel.parameters or target.parameters or not has_code(kernel):
            return None
        if not (self.ergodicity.holds and self.invariance.holds):
            return None
        return real_run(kernel, target, float(self.tolerance))

    @property
    def is_ideally_correct(self) -> bool:
        """Whether the bias would be within the tolerance if uniforms were real numbers."""
        if self.invariance or self.target is None:
            return bool(self.invariance)
        return bool(bias_bounds(self.kernel, self.target, self.tolerance)[1] <= self.tolerance)

    def __bool__(self) -> bool:
        return self.correct is True

    @cached_property
    def updates(self) -> dict[str, UpdateVerdicts]:
        """The verdicts on each component update. A plain Gibbs update goes by its variables."""
        found: dict[str, UpdateVerdicts] = {}
        for leaf in self.kernel.leaves:
            plain = leaf.name.startswith("gibbs(") and "|" not in leaf.name
            name = stem = leaf.name[6:-1] if plain else leaf.name
            copies = 1
            while name in found:
                name = f"{stem} #{(copies := copies + 1)}"
            if leaf is self.kernel:
                found[name] = UpdateVerdicts(self.invariance, self.detailed_balance)
                continue
            if leaf.parameters and leaf.domain is not self.kernel.domain:  # which may assume more
                leaf = replace(compose([leaf], leaf.name), domain=self.kernel.domain)
            found[name] = UpdateVerdicts(
                invariance(leaf, self.target), detailed_balance(leaf, self.target)
            )
        return found

    @cached_property
    def _fault(self) -> tuple[Kernel, Target | None] | None:
        """The kernel and target to diagnose: at the witness's values if it is wrong only there."""
        if self.correct is not False or any(isinstance(n, Unknown) for n in self.kernel.nodes):
            return None
        if (run := self.real_run) is not None:
            return (run.kernel, self.target) if run.margin < 1 else None
        failed = self.invariance if self.invariance.witness else self.ergodicity
        if failed.witness is None or not failed.at_edge:
            return self.kernel, self.target
        fixing = Fixing(failed.witness.values)
        return fixing.kernel(self.kernel), self.target and fixing.target(self.target)

    @property
    def diagnosed_target(self) -> Target | None:
        """The target that `actual` and `bias` are about."""
        return self._fault[1] if self._fault else None

    @cached_property
    def actual(self) -> list[dict[State, sp.Expr]] | None:
        """Where the kernel is wrong, the stationary laws that it has: one for each closed class."""
        if self._fault is None:
            return None
        kernel, target = self._fault
        states = chain_of(kernel, target).states
        return [
            by_state(states.take(own), law) for own, law in chain_of(kernel, target).closed_laws
        ]

    @cached_property
    def bias(self) -> sp.Expr | None:
        """Where the kernel is wrong, the largest total variation of those laws from the target."""
        if self._fault is None or self._fault[1] is None:
            return None
        kernel, target = self._fault[0], self._fault[1]
        return exact_bias(kernel, target, Question("bias", kernel, target).domain)

    @cached_property
    def bias_bounds(self) -> tuple[sp.Rational, sp.Rational] | None:
        """Rigorous bounds on the bias of a kernel with one closed class and no parameters."""
        kernel, target = self.kernel, self.target
        if target is None or kernel.parameters or target.parameters:
            return None
        run = self.real_run or RealRun(kernel)
        if not run.margin < 1:
            return None
        low, high = ZERO, ZERO
        if run.kernel is not kernel or not (self.invariance and self.ergodicity):
            low, high = bias_bounds(run.kernel, target, self.tolerance / 2)
        margin = fmpq(*(run.margin * _FLOAT_SAFETY).as_integer_ratio())
        low, high = max(low - margin, ZERO), min(high + margin, ONE)
        return (to_sympy(low), to_sympy(high)) if high - low < 1 else None

    @cached_property
    def connecting_block(self) -> tuple[str, ...] | None:
        """For an invariant but reducible kernel, a block whose Gibbs update would connect it."""
        if self._fault is None or self._fault[1] is None or not self.invariance.holds:
            return None
        if self.ergodicity.holds:
            return None
        kernel, target = self._fault[0], self._fault[1]
        labels = chain_of(kernel, target).classes.labels
        labels = labels[chain_of(kernel, target).states.find(target.support.codes)]
        if not (labels != labels[0]).any():
            return None
        return tuple(target.space.names[i] for i in connecting_block(target, labels))

    @cached_property
    def classes(self) -> list[CommunicatingClass] | None:
        """Where ergodicity is refuted on a model that can be listed, the classes of the chain."""
        if self._fault is not None and self.ergodicity.witness:
            with suppress(TooLargeError):
                return classes_under(*self._fault)
        return None

    @property
    def verdicts(self) -> tuple[Verdict, Verdict, Verdict]:
        return self.invariance, self.detailed_balance, self.ergodicity

    @property
    def outcome(self) -> str:
        """`correct` in a word."""
        return {True: "correct", False: "wrong", None: "undecided"}[self.correct]

    @property
    def is_small(self) -> bool:
        """Whether `actual` and `bias` are cheap enough for a report to show."""
        if self._fault is None:
            return False
        kernel, target = self._fault
        if not kernel.base.is_listable:
            return False
        with suppress(TooLargeError):
            size = len(chain_of(kernel, target).states)
            is_invariant = bool(self.invariance) and self.real_run is None
            return is_invariant or size <= (16 if kernel.parameters else _EXACT_LAW)
        return False

    @property
    def has_cheap_bounds(self) -> bool:
        """Whether `bias_bounds` says something, and is known already or cheap enough to show."""
        if self.invariance.status == "approximate" or self.real_run is not None:
            return True
        small = self.kernel.base.is_listable and len(self.kernel.base.support) <= _BOUNDED_LAW
        return self.invariance.status == "refuted" and small

    def diagnosis(self) -> Iterator[str]:
        """What the verdicts mean, a line at a time."""
        return diagnose(self)

    def explain(self) -> str:
        """Every verdict with its working, and the diagnosis."""
        parts = [verdict.explain() for verdict in self.verdicts]
        return "\n".join([f"{self.kernel.name}: {self.outcome}", *parts, *self.diagnosis()])

    def rows(self) -> list[tuple[str, str, str]]:
        """Each claim, its status and its reason; a reason that repeats is given once."""
        before = ["", *(verdict.reason for verdict in self.verdicts)]
        return [
            (
                verdict.claim,
                verdict.status,
                "As above." if verdict.reason == last else verdict.reason,
            )
            for verdict, last in zip(self.verdicts, before)
        ]

    def remarks(self) -> list[str]:
        """The diagnosis, the choices behind a witness, and what the verdicts assume."""
        lines = list(self.diagnosis())
        if self.invariance.witness:
            lines += self.invariance.witness.choices
        if self.invariance.domain:
            lines.append(f"Parameters: {self.invariance.domain}.")
        notes = dict.fromkeys(note for verdict in self.verdicts for note in verdict.notes)
        return lines + [f"Note: {note}" for note in notes]

    def sentences(self) -> list[str]:
        """The remarks, without the indented listings and the lines that introduce them."""
        return [line for line in self.remarks() if line[0] != " " and line[-1] != ":"]

    def _typeset(self) -> str:
        head = rf"{latex.words(self.kernel.name + ': ')}\textbf{{{self.outcome}}}"
        said = [line for sentence in self.sentences() for line in latex.paragraph(sentence)]
        return latex.lines([head, *(own._typeset(notes=False) for own in self.verdicts), *said])

    def __repr__(self) -> str:
        rows = typeset.table(self.rows()).splitlines()
        return "\n  ".join([f"{self.kernel.name}: {self.outcome}", *rows, *self.remarks()])


def verify(
    kernel: Kernel, target: Target | None = None, *, tolerance: Any = "1e-6"
) -> Verification:
    """Check invariance, detailed balance and ergodicity, against the kernel's target or another.

    `tolerance` is the largest bias that rounded numbers may cause in a correct kernel.

    >>> import exact_gibbs as eg
    >>> target = eg.Target({"x": [0, 1], "y": [0, 1]}, [1, 2, 3, 4])
    >>> verify(eg.systematic_scan(target)).correct
    True
    >>> verify(eg.synchronous_scan(target)).bias
    1/25
    """
    allowed = exact(tolerance)
    if not isinstance(allowed, fmpq) or not 0 <= allowed < 1:
        raise KernelError(f"the tolerance must be at least 0 and below 1, not {tolerance}")
    return Verification(
        require_kernel(kernel),
        kernel.target if target is None else target,
        allowed,
        invariance(kernel, target),
        detailed_balance(kernel, target),
        ergodicity(kernel, target),
    )

"""What the verdicts on a kernel mean: the cause of a fault, its size, and what would mend it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import sympy as sp

from exact_gibbs.algebra.scalars.conversion import show_point, to_sympy
from exact_gibbs.errors import ExactGibbsError, TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Fixing, Kernel, compose
from exact_gibbs.kernels.metropolis import metropolis
from exact_gibbs.kernels.reference import chain_of
from exact_gibbs.prover.explanations import label, short
from exact_gibbs.prover.temperature import tempering
from exact_gibbs.targets.target import Target
from exact_gibbs.text import typeset

if TYPE_CHECKING:
    from exact_gibbs.prover.verification import Verification

_SHOWN = 8
_TEMPERED = 2**16  # states, up to which another temperature is looked for


def diagnose(result: "Verification") -> Iterator[str]:
    """A line at a time."""
    if result.correct and result.detailed_balance.status == "refuted":
        yield "It is not reversible, which is no fault."
    if result.ergodicity.holds and result.invariance.holds:
        yield from _effect_of_rounding(result)
    if result.correct is not False:
        return
    if result.invariance.status == "refuted" and len(result.kernel.leaves) > 1:
        yield _faulty_updates(result)
    with suppress(TooLargeError, UndecidedError):
        if result.invariance.status == "refuted":
            yield from _other_temperature(result)
        elif result.ergodicity.status == "refuted":
            yield from _accepted_ties(result)
        yield from _damage(result)


def _effect_of_rounding(result: "Verification") -> Iterator[str]:
    """For a kernel that is ergodic, and invariant at least up to rounding."""
    run, is_rounded = result.real_run, not result.invariance
    if run is not None and (run.fault or run.doubt):
        yield run.fault or f"What a real generator does is not known. {run.doubt}"
    elif result.correct is False:
        yield _blame(result)
    elif is_rounded or result.correct is None:
        if result.bias_bounds is None:
            yield "The bias that rounding causes could not be bounded; check exact numbers."
        else:
            tolerance = typeset.decimal(to_sympy(result.tolerance))
            bound = typeset.decimal(result.bias_bounds[1] * sp.Rational(21, 20), 2)  # still a bound
            cause = "Rounding, with the grid of a real generator," if run else "Rounding"
            yield (
                f"{cause} biases its law by at most {bound} in total variation "
                f"(tolerance {tolerance})."
            )


def _blame(result: "Verification") -> str:
    """Why a kernel whose miss is tiny has a bias that is not."""
    run = result.real_run
    if run is not None and run.kernel is not result.kernel and result.is_ideally_correct:
        return (
            "Rounding is to blame: the algorithm is right, but a real run computes in floats, and "
            "a real generator's uniforms are multiples of 2^-53 (2^-24 for float32)."
        )
    if result.detailed_balance.holds:
        return "Rounding is to blame: the chain magnifies the errors of its floats."
    return (
        "Its miss is no larger than rounding could cause, but the chain magnifies it. A small "
        "error in the code would look the same."
    )


def _faulty_updates(result: "Verification") -> str:
    faulty = [name for name, verdicts in result.updates.items() if verdicts.invariance.witness]
    if not faulty:
        return "No update is refuted by itself, so the fault is in how they are chosen."
    more = f" and {len(faulty) - _SHOWN} more" if len(faulty) > _SHOWN else ""
    return f"Updates that do not keep π by themselves: {'; '.join(faulty[:_SHOWN])}{more}."


def _at_witness(result: "Verification") -> tuple[Kernel, Target, str] | None:
    """The kernel and target without parameters, and the words for where that is."""
    witness, target = result.invariance.witness or result.ergodicity.witness, result.target
    if witness is None or target is None or not target.is_listable:
        return None
    if len(target.support) > _TEMPERED:
        return None
    if not witness.values:
        return result.kernel, target, ""
    fixing = Fixing(witness.values)
    return fixing.kernel(result.kernel), fixing.target(target), show_point(witness.values)


def _other_temperature(result: "Verification") -> Iterator[str]:
    with suppress(ExactGibbsError):  # code whose kernel was not found
        if (fixed := _at_witness(result)) and (change := tempering(*fixed[:2])):
            subject = f"At {fixed[2]}, it" if fixed[2] else "It"
            yield f"{subject} samples this target with its log-weights {change}."


def _accepted_ties(result: "Verification") -> Iterator[str]:
    """A Metropolis sweep in a fixed order is trapped by moves between states of equal weight.

    That is the cause if the kernel has the same classes as such a sweep, and the sweep is ergodic
    once it accepts ties with probability 1/2.
    """
    with suppress(ExactGibbsError):
        if (fixed := _at_witness(result)) is None or len(fixed[1].space.names) < 2:
            return
        kernel, target, _ = fixed
        classes = chain_of(kernel, target).classes.labels
        if not classes.any() or target.has_zeros:
            return
        for names in (target.space.names, target.space.names[::-1]):
            greedy, lazy = (
                compose([metropolis(target, name, tie=tie) for name in names]) for tie in (1, "1/2")
            )
            pairs = set(zip(classes.tolist(), chain_of(greedy).classes.labels.tolist()))
            is_same = len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
            if is_same and not chain_of(lazy).classes.labels.any():
                yield (
                    "Those are the classes of a Metropolis sweep in a fixed order, which is "
                    "reducible because ties are always accepted. Accept them with probability 1/2, "
                    "or visit the variables at random."
                )
                return


def _damage(result: "Verification") -> Iterator[str]:
    if result.is_small and result.actual and result.bias is not None and result.bias != 0:
        law, *others = result.actual
        is_rounded = bool(result.kernel.rounding) or result.real_run is not None
        if not others and (target := result.diagnosed_target) is not None:
            yield "The law that it really samples:"
            rows = [
                [
                    label(target.space, x),
                    *(short(p, is_rounded) for p in (p, target.probability(x))),
                ]
                for x, p in list(law.items())[:_SHOWN]
            ]
            lines = typeset.table(rows, ["state", "sampled", "target"]).splitlines()
            yield from (f"  {line}" for line in [*lines, *(["…"] if len(law) > _SHOWN else [])])
        worst = " from the worst start" if others else ""
        shown = typeset.decimal(result.bias) if is_rounded else typeset.figure(result.bias)
        yield f"Bias (total variation){worst}: {shown}"
    elif not result.is_small and result.has_cheap_bounds and result.bias_bounds:
        low, high = (typeset.decimal(end) for end in result.bias_bounds)
        yield f"Bias (total variation): {low if low == high else f'between {low} and {high}'}"
    if result.connecting_block:
        block = ", ".join(result.connecting_block)
        yield f"Adding a Gibbs update of the block ({block}) would connect the support."

"""Invariance: πK = π."""

from collections.abc import Iterator

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.numbers import ZERO, sympy_rational
from exact_gibbs.algebra.scalars.vectors import Vector, boxed
from exact_gibbs.errors import TooLargeError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.reference import chain_of
from exact_gibbs.markov.chain import Chain
from exact_gibbs.prover import explanations
from exact_gibbs.prover.boundaries import Question, decide
from exact_gibbs.prover.equations import Equations, Finding, allowance, judge
from exact_gibbs.prover.explanations import label, short
from exact_gibbs.prover.locality import local
from exact_gibbs.prover.locality.refutation import refuted_by_parts
from exact_gibbs.prover.rounding.allowance import (
    code_of,
)
from exact_gibbs.prover.rounding.invariance import _CodeRounding, _unexplained_bias
from exact_gibbs.prover.verdict import Verdict, Witness
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target
from exact_gibbs.text import typeset

CLAIM = "invariance"


def invariance(kernel: Kernel, target: Target | None = None) -> Verdict:
    """Whether πK = π, for the kernel's own target or another.

    >>> import exact_gibbs as eg
    >>> invariance(eg.systematic_scan(eg.models.two_spins()))
    invariance: proved for -1 < r < 1. πK = π at all 4 states.
    """
    return decide(_judge, Question(CLAIM, kernel, target))


def equations(chain: Chain[States], target: Target) -> tuple[Equations, tuple[States, ...]]:
    operator, states = chain.operator, chain.states
    pi, scale = target.law_on(states), operator.denominator
    pushed = operator.act(pi.numerators, True)
    return Equations(pushed, pi.numerators * boxed(scale), pi.denominator * scale), (states,)


def _judge(question: Question) -> Verdict:
    kernel = question.kernel
    if (target := question.target or kernel.target) is None:
        return question.undecided("The matrix has no target; give the law that it should keep.")
    if not local.applies(kernel, target):
        return _on_chain(question, target)
    try:
        results = {u: local.examine(u, target, equations, question) for u in local.updates(kernel)}
    except TooLargeError:
        return _on_chain(question, target)
    failures = [result for result in results.values() if isinstance(result, local.Failure)]
    if not failures and not any(results.values()):
        return _locally(kernel, ZERO)
    try:
        return _on_chain(question, target)
    except TooLargeError:
        if failures:
            return refuted_by_parts(question, target, failures)
        return _locally(kernel, local.accumulated(kernel, results))


def _rounded(residual: fmpq) -> str:
    shown = typeset.decimal(sympy_rational(residual), 2)
    return f"πK misses π by at most {shown}, which the rounding of the input explains."


def _locally(kernel: Kernel, residual: fmpq) -> Verdict:
    rule = "Mixtures and compositions of kernels that keep π keep π."
    return Verdict(
        CLAIM,
        "approximate" if residual else "proved",
        "local: each update on its Markov blanket, then the mixture and composition rules",
        _rounded(residual) if residual else "Each update keeps π, and so does the whole.",
        residual=sympy_rational(residual) if residual else None,
        working=lambda: local.working(kernel, "keeps", rule),
    )


def _on_chain(question: Question, target: Target) -> Verdict:
    kernel = question.kernel
    chain = chain_of(kernel, target)
    states = chain.states
    found = equations(chain, target)[0]
    found = found._replace(is_code_rounding=_CodeRounding(kernel, chain, target, found))
    allowed = allowance(question, target)
    finding, pi = judge(found, question, allowed), target.law_on(states)
    excess = _unexplained_bias(question, target) if finding.residual else ""
    if excess:
        finding = Finding(finding.nearest_failure)
    shown = (
        range(min(len(states), explanations.LINES))
        if finding.failure is None
        else [finding.failure]
    )

    def working() -> Iterator[str]:
        yield "What flows into a state y is (πK)(y) = Σ π(x)·K(x → y), over all states x."
        pushed = Vector(found.left, found.denominator)
        proved = finding.failure is None and not finding.residual
        yield from explanations.inflows(chain, pi, pushed, shown, bool(allowed), proved)
        if finding.failure is None and len(states) > len(shown):
            yield f"The other {len(states) - len(shown):,} states were computed in the same way."
        if allowed and finding.failure is not None and not excess:
            yield "The input held rounded numbers, but their errors are too small to explain that."

    if finding.failure is None:
        reason = f"πK = π at all {len(states):,} states."
        return Verdict(
            CLAIM,
            "approximate" if finding.residual else "proved",
            "enumeration",
            _rounded(finding.residual) if finding.residual else reason,
            residual=finding.shown_residual,
            working=working,
        )
    state, (left, right) = states[finding.failure], found.sides(finding.failure)
    name, rounded = label(states.space, state), bool(allowed)
    reason = (
        f"(πK)({name}) = {short(left, rounded)}, but π({name}) = {short(right, rounded)}"
        f"{explanations.at(left, right, finding.values, rounded)}.{excess}"
    )
    choices = _choices(kernel, chain, pi, finding.failure)
    witness = Witness((state,), left, right, finding.values, choices)
    return Verdict(CLAIM, "refuted", "enumeration", reason, witness, working=working)


def _choices(kernel: Kernel, chain: Chain[States], pi: Vector, end: int) -> tuple[str, ...]:
    """For code, the random choices of the first pair of flows at a state that do not balance."""
    if code_of(kernel) is None:
        return ()
    operator, states = chain.operator, chain.states
    inflow, outflow = explanations.flows_at(operator, pi, end)
    other = int(np.argmax(inflow != outflow))
    if kernel.rounding and not kernel.parameters:  # all pairs differ a little
        net_flows = Vector(inflow - outflow, pi.denominator * operator.denominator)
        other = int(np.argmax(np.abs(to_floats(net_flows.scalars()))))
    return explanations.choices(kernel, states[other], states[end])

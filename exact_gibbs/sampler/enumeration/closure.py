"""The rows of a step under one reading: from the support, and from all else that it reaches."""

from typing import NamedTuple

import numpy as np

from exact_gibbs.sampler.enumeration.findings import Failure, Findings, RunPlan
from exact_gibbs.sampler.enumeration.workers import find_rows
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target


class Enumeration(NamedTuple):
    """The rows of `sources`, or else the failure, whose reason is then a whole sentence."""

    plan: RunPlan
    findings: Findings
    sources: States

    @property
    def failure(self) -> Failure | None:
        return self.findings.failure

    @property
    def crashed(self) -> bool:
        return self.failure is not None and self.failure.kind == "crash"


def enumerate_rows(plan: RunPlan, target: Target, workers: int) -> Enumeration:
    """Run the step on every path from every state that matters."""
    findings = Findings()
    sources = new = target.support
    while len(new):
        more, plan = find_rows(plan, new.tuples(), workers)
        findings.add(more)
        if findings.failure:
            findings.failure = _in_context(findings.failure, findings, plan, target)
            break
        reached = target.space.listed([end for row in more.rows.values() for end in row]).codes
        known, sources = len(sources), sources.plus(reached)
        new = sources.take(np.arange(known, len(sources)))
    return Enumeration(plan, findings, sources)


def _in_context(failure: Failure, findings: Findings, plan: RunPlan, target: Target) -> Failure:
    """With the state that it happened at. A move to a state of weight 0 is itself a fault."""
    space = target.space
    kind, reason = failure.kind, f"From {space.show(failure.state)}, {failure.reason}."
    if target.support.index(failure.state) < 0:
        support = set(target.support.codes.tolist())
        leaks = (
            f"The step moves from {space.show(state)} to {space.show(space.state(end))}"
            for state in target.states
            for end, mass in findings.rows[state].items()
            if end not in support and findings.exceeds_rounding(mass, plan.domain)
        )
        if leak := next(leaks, None):
            kind, reason = "outside", f"{leak}, which has weight 0. {reason}"
        else:
            kind = "undecided"
            reason += " That state has weight 0, and may be reached through rounding alone."
    return Failure(kind, failure.state, reason, failure.returned, failure.error)

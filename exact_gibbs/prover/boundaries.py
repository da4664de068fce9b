"""From a verdict on the formulas to a verdict for every admissible value of the parameters.

An identity between rational functions holds wherever the kernel is its formula with values put in.
That leaves the edges, where a weight vanishes or a branch switches. There the kernel is built
afresh and judged again. So it is at the values of every witness, before that is returned.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.conversion import Point, Scalar, exact, show_point
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.errors import (
    AssumptionError,
    ExactGibbsError,
    FormulaError,
    TooLargeError,
    UndecidedError,
)
from exact_gibbs.kernels.explicit import Unknown
from exact_gibbs.kernels.kernel import Fixing, Kernel, check_same_space, require_target
from exact_gibbs.kernels.reference import (
    Unlocated,
    critical_values,
    example_away,
    followed,
    require_kernel,
    special_values,
)
from exact_gibbs.prover.verdict import Verdict, Witness
from exact_gibbs.targets.target import Target

_MOST_EDGES = 300
_WITNESS_ATTEMPTS = 6  # each judges the kernel twice, and simple values run out after about so many


@dataclass(frozen=True)
class Question:
    """A claim about a kernel, against `target` if that is not the kernel's own."""

    claim: str
    kernel: Kernel
    target: Target | None = None
    graph: bool = False
    """Whether the claim depends on which transitions are possible."""
    rejected: tuple[Point, ...] = ()
    """Values that were tried as a witness and did not refute the claim."""

    @cached_property
    def domain(self) -> Domain:
        return self.kernel.domain.join(self.target.domain) if self.target else self.kernel.domain

    def critical(self) -> list[Scalar]:
        return critical_values(self.kernel, self.target, graph=self.graph)

    def example(self, *extra: Constraint) -> Point | None:
        """Admissible values, away from the edges and not yet rejected, at which `extra` hold."""
        critical = self.critical()
        offsets = [
            [exact(self.domain.symbols[name] - value) for name, value in point.items()]
            for point in self.rejected
        ]
        # Any one parameter may be why a point was rejected, so new values for all are tried first.
        all_new = [Constraint(offset, SIGNS["!="]) for point in offsets for offset in point]
        example = example_away(critical, self.domain, *extra, *all_new)
        if example is not None or not offsets:
            return example
        distances = (sum((offset**2 for offset in point), ZERO) for point in offsets)
        one_new = [Constraint(distance, SIGNS["!="]) for distance in distances]
        return example_away(critical, self.domain, *extra, *one_new)

    def at(self, point: Point) -> "Question":
        """The question about the kernel built afresh at these values, which must be admissible."""
        fixing = Fixing(point)
        fixing.domain(self.domain)
        target = fixing.target(self.target) if self.target else None
        return replace(self, kernel=fixing.kernel(self.kernel), target=target, rejected=())

    def undecided(self, reason: str, method: str = "none") -> Verdict:
        return Verdict(self.claim, "undecided", method, reason)


Judge = Callable[[Question], Verdict]


def decide(judge: Judge, question: Question) -> Verdict:
    """The verdict on the whole domain, with all that it must say."""
    kernel = require_kernel(question.kernel)
    if question.target is not None:
        check_same_space(kernel.space, require_target(question.target).space)
    verdict = _with_edges(judge, question, question, {}, set())
    notes = (*verdict.notes, *kernel.notes, *question.domain.notes())
    return replace(verdict, domain=str(question.domain), notes=tuple(dict.fromkeys(notes)))


def _generic(judge: Judge, question: Question) -> Verdict:
    for node in question.kernel.nodes:
        if isinstance(node, Unknown):
            if not node.wrong:
                return question.undecided(node.reason, "running the code")
            values = question.example() or question.domain.example() or {}
            witness = Witness(node.witness, values=values)
            return Verdict(question.claim, "refuted", "running the code", node.reason, witness)
    try:
        verdict = judge(question)
    except (TooLargeError, UndecidedError) as error:
        return question.undecided(sentence(error))
    if question.kernel.truncated:
        if question.graph and verdict.status == "refuted":
            doubt = "But paths of negligible probability were not followed, and may change that."
            return question.undecided(f"{verdict.reason} {doubt}", verdict.method)
        if verdict and not question.graph:
            reason = f"{verdict.reason[:-1]}, but for paths of negligible probability."
            return replace(verdict, status="approximate", reason=reason)
    return verdict


def sentence(text: object) -> str:
    return str(text)[:1].upper() + str(text)[1:].removesuffix(".") + "."


def _rechecked(judge: Judge, original: Question, question: Question, fixed: Point) -> Verdict:
    """The verdict away from the edges. It is a refutation only if its witness stands a recheck.

    `question` is the `original` one after the substitution `fixed`.
    """
    first = verdict = _generic(judge, question)
    if first.witness is None or not question.domain.symbols:
        return first
    while verdict.witness is not None and verdict.witness.values not in question.rejected:
        values = verdict.witness.values
        if _is_refuted_at(judge, original, fixed, values):
            return verdict
        question = replace(question, rejected=(*question.rejected, values))
        if not values or len(question.rejected) == _WITNESS_ATTEMPTS:
            break
        verdict = _generic(judge, question)
    return question.undecided(
        "The claim could not be proved from the formulas, yet it holds at all values that were "
        "tried; give the parameters values, or write rounded numbers exactly.",
        first.method,
    )


def _is_refuted_at(judge: Judge, original: Question, fixed: Point, values: Point) -> bool:
    """Whether the values are admissible, fix every parameter, and make the claim false."""
    try:
        there = original.at(followed(fixed, values))
        return not there.domain.symbols and _generic(judge, there).status == "refuted"
    except ExactGibbsError:  # they are not admissible, or the model is not defined there
        return False


def _with_edges(
    judge: Judge, original: Question, question: Question, fixed: Point, seen: set[object]
) -> Verdict:
    verdict = _rechecked(judge, original, question, fixed)
    if verdict.status == "refuted":
        return verdict
    for point in special_values(question.critical(), question.domain):
        if isinstance(point, Unlocated):
            if verdict.holds:
                advice = "The kernel may change there; assume that it is not zero, or give values."
                verdict = question.undecided(f"{sentence(point.reason)} {advice}")
            continue
        try:
            whole = followed(fixed, point)
            original.domain.check_symbols(whole)  # a parameter fixed earlier may be an integer
        except (AssumptionError, FormulaError):
            continue
        if (mark := frozenset(whole.items())) in seen:
            continue
        seen.add(mark)
        if len(seen) > _MOST_EDGES:
            return question.undecided(
                f"The assumptions allow over {_MOST_EDGES} ways for weights to vanish; "
                "make them strict."
            )
        where = show_point(point)
        try:
            inner = question.at(point)
        except FormulaError as error:
            note = f"The model is not defined at {where}, which is left out: {error}."
            verdict = replace(verdict, notes=(*verdict.notes, note))
            continue
        except ExactGibbsError as error:
            there = question.undecided(sentence(error))
        else:
            there = _with_edges(judge, original, inner, whole, seen)
        if there.witness is not None:
            values = followed(point, there.witness.values)
            witness = replace(there.witness, values=dict(sorted(values.items())))
            reason = f"At {where}: {there.reason}"
            return replace(there, witness=witness, reason=reason, at_edge=True)
        if verdict.holds and there.status not in ("proved", verdict.status):
            verdict = replace(there, reason=f"At {where}: {there.reason}", notes=verdict.notes)
        elif there.holds:
            note = f"Checked separately at {show_point(whole)}, where a weight or branch changes."
            verdict = replace(verdict, notes=(*verdict.notes, note, *there.notes))
    return verdict

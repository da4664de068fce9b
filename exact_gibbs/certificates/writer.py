"""Writing certificates. Each claim is put to the checker first, so what is written checks."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.conversion import Point, exact, show_point, to_sympy
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm, closed_form
from exact_gibbs.certificates import checker, claims
from exact_gibbs.certificates.claims import Subject
from exact_gibbs.certificates.encoding import Encoder, Json, as_json, formula
from exact_gibbs.certificates.scopes import Checked, check_within
from exact_gibbs.comparison.sweep_average import sweep_vs_average
from exact_gibbs.errors import (
    AssumptionError,
    ExactGibbsError,
    TooLargeError,
    UndecidedError,
)
from exact_gibbs.formats.output import write_file
from exact_gibbs.formats.source import located, read_bytes
from exact_gibbs.kernels.explicit import Explicit
from exact_gibbs.kernels.kernel import Composition, Fixing, Kernel, check_same_space
from exact_gibbs.kernels.reference import edges, require_kernel
from exact_gibbs.kernels.scans import read_updates, systematic_scan
from exact_gibbs.prover.verdict import Verdict, Witness
from exact_gibbs.prover.verification import Verification, verify
from exact_gibbs.targets.target import Target

FilePath: TypeAlias = str | os.PathLike[str]

_MOST_EDGES = 24  # that get a claim of their own, for one result
_FAULTY_UPDATES = 8
_ROUNDED = "The input held rounded numbers. The claims are about their exact values, as written."
_EVIDENCE = {
    "invariance": claims.invariance,
    "detailed balance": claims.detailed_balance,
    "ergodicity": claims.ergodicity,
}


class CertificateError(ExactGibbsError):
    """A certificate is false or malformed, or would hold no claim."""


class _Result(NamedTuple):
    """Something to certify, and how."""

    what: str
    name: str
    kernel: Kernel
    target: Target | None
    evidence: Callable[[Subject], Iterable[Json]]
    domain: Domain = Domain()
    example: Sequence[Constraint] = ()


class Certificate:
    """Claims about kernels on one space, with evidence that an independent checker accepts.

    Each `add_` method returns the certificate. What cannot be certified is listed in `omitted`,
    and in the file, with the reason.

    >>> import exact_gibbs as eg
    >>> sweep = eg.systematic_scan(eg.models.two_spins())
    >>> certificate = Certificate().add_verdicts(sweep).add_closed_form(sweep, "y", (1, 1))
    >>> certificate
    <Certificate of 4 claims>
    >>> print(certificate.check())
    Variables: x in (1, -1), y in (1, -1)
    ...
       and a(n) = (r**2)**n for all n >= 0.
    <BLANKLINE>
    Checked: every claim holds (4 in all).
    """

    def __init__(self) -> None:
        self.claims: list[Json] = []
        self.omitted: list[str] = []
        self.notes: list[str] = []
        self._encoder: Encoder | None = None
        self._used: dict[str, set[str]] = {"targets": set(), "kernels": set()}

    def add_verdicts(self, result: Kernel | Verification, name: str | None = None) -> Self:
        """Invariance, detailed balance and ergodicity, of a kernel or a result of `verify`.

        A wrong kernel also gets its faulty updates and, if it is small, the laws that it has.
        """
        result = result if isinstance(result, Verification) else verify(result)
        kernel, target = result.kernel, result.target
        name = kernel.name if name is None else name
        for verdict in result.verdicts:
            self._add_verdict(verdict, name, kernel, target)
        if result.invariance.status == "refuted" and len(kernel.leaves) > 1:
            pairs = zip(kernel.leaves, result.updates.values())
            faulty = ((leaf, own.invariance) for leaf, own in pairs if own.invariance.witness)
            for leaf, verdict in islice(faulty, _FAULTY_UPDATES):
                self._add_verdict(verdict, leaf.name, leaf, target)
        if result.is_small or target is None:
            edge = next((v.witness for v in result.verdicts[::2] if v.witness and v.at_edge), None)
            laws = _Result("stationary laws", name, kernel, target, claims.stationary_laws)
            self._add(laws, edge.values if edge else {})
        return self

    def add_stationary_laws(self, kernel: Kernel, name: str | None = None) -> Self:
        """The stationary law of each closed class, and that there is no other."""
        name = require_kernel(kernel).name if name is None else name
        self._add(_Result("stationary laws", name, kernel, kernel.target, claims.stationary_laws))
        return self

    def add_closed_form(
        self,
        kernel: Kernel,
        observable: Any,
        start: Any,
        name: str | None = None,
        *,
        form: ClosedForm | None = None,
    ) -> Self:
        """The result of `comparison.closed_form`. Pass it as `form` if you have it already."""
        name = require_kernel(kernel).name if name is None else name
        try:
            form = form or closed_form(kernel, observable, start)
        except (TooLargeError, UndecidedError) as error:
            self.omitted.append(f"closed form of {name}: {error}")
            return self
        evidence = partial(claims.closed_form, form=form, observable=observable, start=start)
        self._add(_Result("closed form", name, kernel, None, evidence, form.domain))
        return self

    def add_sweep_vs_average(
        self, target: Target, updates: Any = None, name: str | None = None
    ) -> Self:
        """The entry that `comparison.sweep_vs_average` finds."""
        parts = tuple(read_updates(target, updates))
        sweep = systematic_scan(target, parts)
        assert isinstance(sweep, Composition)
        sweep = replace(sweep, parts=parts)  # an update that is itself a sweep stays one part
        name = sweep.name if name is None else name
        try:
            if (found := sweep_vs_average(target, parts)) is None:
                raise UndecidedError("no entry differs, and the format has no claim for that")
        except (TooLargeError, UndecidedError) as error:
            self.omitted.append(f"sweep against average of {name}: {error}")
            return self
        entry = Witness((found.start, found.end), found.sweep, found.average)
        evidence = partial(claims.sweep_against_average, entry=entry)
        differ = Constraint(exact(found.sweep) - exact(found.average), SIGNS["!="])
        self._add(_Result("sweep against average", name, sweep, None, evidence, example=[differ]))
        return self

    def _add_verdict(
        self, verdict: Verdict, name: str, kernel: Kernel, target: Target | None
    ) -> None:
        if verdict.status in ("proved", "refuted"):
            evidence = partial(_EVIDENCE[verdict.claim], verdict=verdict)
            at = verdict.witness.values if verdict.witness else {}
            self._add(_Result(verdict.claim, name, kernel, target, evidence), at)
        else:
            self.omitted.append(f"{verdict.claim} of {name} is {verdict.status}: {verdict.reason}")

    def _add(self, result: _Result, at: Point | None = None) -> None:
        """A claim for the inside of the domain, and one for each edge that it leaves out."""
        kernel, target = result.kernel, result.target
        self._encoder = self._encoder or Encoder(kernel.space)
        check_same_space(self._encoder.space, kernel.space)
        self.notes += [*kernel.notes, *[_ROUNDED] * bool(kernel.rounding or kernel.base.rounding)]
        whole = kernel.domain.join((target or kernel).domain).join(result.domain)
        points = [dict(at or {})]
        for count, point in enumerate(points):  # the list grows
            what = f"{result.what} of {result.name}" + f" at {show_point(point)}" * bool(point)
            if count > _MOST_EDGES:
                self.omitted.append(f"{what} and at further edges; make the assumptions strict")
                break
            try:
                domain = whole.at(point)
            except AssumptionError:  # a candidate for an edge may lie outside the domain
                continue
            except UndecidedError as error:
                self.omitted.append(f"{what}: {error}")
                continue
            for value, signs in self._add_one(result, what, domain, point):
                if not result.example and (missed := domain.signs(value) - signs):
                    for edge in self._edges(what, domain, Constraint(value, missed)):
                        edge = {name: old.subs(edge) for name, old in point.items()} | dict(edge)
                        points += [edge] * (edge not in points)

    def _edges(self, what: str, domain: Domain, missed: Constraint) -> list[Point]:
        """Points that cover what an assumption misses. Whatever they do not cover is omitted."""
        relation = "<="
        if missed.signs == {0}:
            try:
                return edges([missed.value], domain)
            except UndecidedError:
                relation = "="
        self.omitted.append(f"{what} where {formula(to_sympy(missed.value))} {relation} 0, if ever")
        return []

    def _add_one(
        self, result: _Result, what: str, domain: Domain, at: Point
    ) -> Sequence[Constraint]:
        """Add the claim at one point or edge, or say why not. Returns what it assumes."""
        try:
            found = self._checked(result, domain, at)
        except ExactGibbsError as error:
            self.omitted.append(f"{what}: {error}")
            return ()
        self.claims += [found.claim] * (found.claim not in self.claims)
        self._used["targets"] |= found.model.targets.keys()
        self._used["kernels"] |= found.model.kernels.keys()
        return found.assumed

    def _checked(self, result: _Result, domain: Domain, at: Point) -> Checked:
        assert self._encoder is not None
        subject = Subject(self._encoder, result.name, result.kernel, result.target, Fixing(at))
        code = [node for node in subject.kernel.nodes if isinstance(node, Explicit)]
        branches = [value for node in code for value in node.switches()]
        document, errors = self._encoder.document, []
        for claim in result.evidence(subject):
            try:
                return check_within(document, claim, domain, at, branches, result.example)
            except (checker.Rejected, checker.Malformed) as error:
                errors.append(error)
                if isinstance(error, checker.Malformed) and claim["claim"] == "closed form":
                    break  # any other reason would cost more
        limit = next((error for error in errors if isinstance(error, checker.Malformed)), None)
        raise CertificateError(
            f"the checker cannot follow it, since {limit}"
            if limit
            else f"the checker does not confirm it, since {errors[0]}"
        )

    def text(self) -> str:
        """The JSON of the file. The same calls always give the same text."""
        if self._encoder is None or not self.claims:
            reasons = "".join(f"\n  {reason}" for reason in self.omitted)
            raise CertificateError(f"there is no claim to certify{':' * bool(reasons)}{reasons}")
        model = self._encoder.document
        document = {
            "format": checker.FORMAT,
            "version": checker.VERSION,
            "variables": model["variables"],
            **{
                k: {n: v for n, v in model[k].items() if n in used}
                for k, used in self._used.items()
            },
            "claims": self.claims,
            "omitted": list(dict.fromkeys(self.omitted)),
            "notes": list(dict.fromkeys(self.notes)),
        }
        text = as_json(document) + "\n"
        if len(text) > checker.MOST_BYTES or len(self.claims) > checker.MOST_CLAIMS:
            raise TooLargeError(
                f"a certificate may have {checker.MOST_BYTES >> 20} MiB and "
                f"{checker.MOST_CLAIMS:,} claims; write one for each kernel"
            )
        return text

    def write(self, path: FilePath) -> Self:
        """Write the file, whole or not at all."""
        write_file(path, self.text())
        return self

    def check(self) -> str:
        """What the checker prints for this certificate."""
        return checker.check(self.text().encode())

    def summary(self) -> str:
        """How many claims there are, and a line for each thing that is not certified."""
        count = f"{len(self.claims):,} claim" + "s" * (len(self.claims) != 1)
        return "\n".join([count, *(f"Not certified: {t}" for t in dict.fromkeys(self.omitted))])

    def __repr__(self) -> str:
        count, *omitted = self.summary().split("\n")
        return "\n".join([f"<Certificate of {count}>", *omitted])


def certify(
    kernels: Kernel | Verification | Mapping[str, Kernel | Verification],
    path: FilePath | None = None,
    *,
    observable: Any = None,
    start: Any = None,
) -> Certificate:
    """Certify the verdicts on a kernel, or on several by name, and write the file if one is named.

    With an observable and a start, each kernel also gets its closed form.

    >>> import exact_gibbs as eg
    >>> certify(eg.random_scan(eg.models.two_spins()), observable="x", start=(1, 1))
    <Certificate of 4 claims>
    """
    certificate = Certificate()
    named: Any = kernels.items() if isinstance(kernels, Mapping) else [(None, kernels)]
    for name, result in named:
        name = name if name is None else str(name)
        certificate.add_verdicts(result, name)
        if observable is not None or start is not None:
            kernel = result.kernel if isinstance(result, Verification) else result
            certificate.add_closed_form(kernel, observable, start, name)
    return certificate if path is None else certificate.write(path)


def check_certificate(path: FilePath) -> str:
    """What a certificate proves, in words. Raises `CertificateError` if it is false or malformed.

    >>> check_certificate("no/such/file.json")
    Traceback (most recent call last):
    exact_gibbs.errors.FileError: no/such/file.json: cannot read it: No such file or directory
    """
    with located(os.fspath(path)):
        try:
            return checker.check(read_bytes(Path(path), checker.MOST_BYTES))
        except checker.Rejected as error:
            raise CertificateError(f"it is rejected: {error}") from None
        except checker.Malformed as error:
            raise CertificateError(f"it cannot be checked: {error}") from None

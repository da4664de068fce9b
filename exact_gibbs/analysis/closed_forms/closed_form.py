"""A sequence that satisfies a linear recurrence, as a formula in `n`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import mpmath
import sympy as sp
from flint import acb, acb_poly, ctx, fmpq

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain, assignments
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.roots.compare_moduli import radius_ball
from exact_gibbs.algebra.roots.crossings import resultant
from exact_gibbs.algebra.roots.expressions import SumOverRoots, largest_modulus, roots_of, to_mpf, z
from exact_gibbs.algebra.scalars.balls import PRECISIONS, enclose
from exact_gibbs.algebra.scalars.conversion import (
    Point,
    Scalar,
    parameters,
    substitute,
    to_sympy,
)
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.polynomials import Poly, Z, as_expr, power_modulo
from exact_gibbs.algebra.scalars.rational_functions import Ratio, ratio
from exact_gibbs.algebra.sequences import partial_fractions
from exact_gibbs.algebra.sequences.recurrences import Recurrent, orbit
from exact_gibbs.analysis.laws import domain_from, pin, read_steps, read_system
from exact_gibbs.analysis.special_cases import (
    Exceptions,
    Formulas,
    show_exceptions,
    value_by_cases,
)
from exact_gibbs.errors import FormulaError, KernelError, ModelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.reference import (
    Unlocated,
    critical_values,
    require_kernel,
    special_values,
)
from exact_gibbs.text import latex, typeset

n = sp.Symbol("n", integer=True, nonnegative=True)
"""The number of steps, in closed forms."""
_LINE = 200  # characters of LaTeX that fit across a page
# Factoring a recurrence at an algebraic number goes through its norm, whose degree is the product
# of their degrees. Past this, that takes seconds.
_NORM_DEGREE = 64


def piecewise(first: Iterable[sp.Expr], tail: sp.Expr) -> sp.Expr:
    """The given values at n = 0, 1, …, and `tail` from there on."""
    early = [(value, sp.Eq(n, k)) for k, value in enumerate(first)]
    return sp.Piecewise(*early, (tail, True), evaluate=False) if early else tail


@dataclass(frozen=True, eq=False, repr=False)
class ClosedForm(latex.Typeset):
    """a_n for every n ≥ 0, from its minimal recurrence. Call it for an exact value.

    With parameters, the formula, rate and limit hold except at `exceptions`; `subs` derives them
    afresh, and so is right everywhere. Where the leading root drops out, `rate` has a case.
    """

    sequence: Recurrent
    domain: Domain
    rederive: Callable[[Fixing], "ClosedForm"]
    critical: Sequence[Scalar] = ()
    """Scalars at whose zeros the chain itself changes."""

    def __post_init__(self) -> None:
        if "n" in self.domain.symbols:
            raise ModelError("a parameter is called n, like the number of steps; rename it")
        values = [*self.sequence.polynomial.coeffs(), *self.sequence.first]
        if any(isinstance(value, Ratio) and not value.field.independent for value in values):
            # A formal non-zero may be zero here, so each divisor and mode is seen not to be.
            needed = [*self.divisors, self.sequence.polynomial[self.valid_from]]
            needed += [qs[-1].coeffs()[-1] for p, qs in self.modes if p in self.factors]
            if self.domain.example(*(Constraint(v, SIGNS["!="]) for v in needed)) is None:
                raise UndecidedError(
                    "cannot tell whether a part of the formula is zero; write the weights "
                    "without related terms such as sin(t) and cos(t), or give values"
                )

    @cached_property
    def modes(self) -> list[partial_fractions.Mode]:
        return partial_fractions.modes(self.sequence)

    @property
    def order(self) -> int:
        """The order of the minimal recurrence."""
        return int(self.sequence.polynomial.degree())

    @property
    def valid_from(self) -> int:
        """The first n at which `tail` is right."""
        return partial_fractions.delay(self.sequence)

    @cached_property
    def tail(self) -> sp.Expr:
        """The formula for n ≥ `valid_from`."""
        return sp.Add(
            *(partial_fractions.formula(m, n - self.valid_from, self.domain) for m in self.modes)
        )

    @cached_property
    def expr(self) -> sp.Expr:
        """The formula in `eg.n` for every n ≥ 0; piecewise if the first terms are exceptions."""
        return piecewise(map(self, range(self.valid_from)), self.tail)

    @cached_property
    def factors(self) -> list[Any]:
        """The irreducible factors of the recurrence, but for those of the roots 0 and 1."""
        return [mode.factor for mode in self.modes if mode.factor != Z - 1 or len(mode.weights) > 1]

    @cached_property
    def rate(self) -> sp.Expr:
        """The largest modulus among the roots present, the constant term aside."""

        def derive(fixing: Fixing) -> Formulas:
            roots = [root for value in fixing.point.values() for root in value.atoms(sp.CRootOf)]
            if any(root.poly.degree() * self.order > _NORM_DEGREE for root in roots):
                raise TooLargeError("the recurrence is too long to factor at that value")
            return (self.rederive(fixing) if fixing.point else self)._general_rate()

        return value_by_cases(derive)

    def _general_rate(self) -> Formulas:
        """A root drops out where it is also a root of the generating function's numerator."""
        rate = {None: largest_modulus(self.factors, self.domain)}
        if not self.domain.symbols:
            return Formulas(rate, self.domain)
        top, losses, unlisted = self.sequence.top, [], []
        for factor in self.factors:
            try:
                losses.append(_numerator(resultant(factor, top)))
            except TooLargeError:
                unlisted.append(
                    Resultant(*(sp.Tuple(*map(to_sympy, p.coeffs())) for p in (factor, top)))
                )

        def is_unaffected(point: Point) -> bool:
            is_complete = point.keys() == self.domain.symbols.keys()
            return is_complete and all(self.keeps_rate(factor, point) for factor in self.factors)

        return Formulas(rate, self.domain, losses, is_unaffected=is_unaffected, nonzero=unlisted)

    def keeps_rate(self, factor: Poly, point: Point) -> bool:
        """Whether it is shown that no root of `factor` which cancels there, or is 1, is largest."""
        with ctx.workprec(256), suppress(ValueError):
            floor = max(radius_ball(other, point).lower() for other in self.factors)
            if radius_ball(factor, point) < floor:
                return True
            below, above = (
                acb_poly([enclose(c, point) for c in poly.coeffs()])
                for poly in (factor, self.sequence.top)
            )
            if all(c.is_finite() for c in below.coeffs()):
                roots = below.roots(tol=2.0**-100)
                return all(abs(r) < floor or abs(above(r) * (r - 1)) > 0 for r in roots)
        return False

    @cached_property
    def roots(self) -> dict[sp.Expr, int]:
        """The non-zero roots present, with their multiplicities."""
        return {r: len(qs) for p, qs in self.modes for r in roots_of(p, self.domain)}

    @cached_property
    def _oscillations(self) -> list[Scalar]:
        """The non-zero coefficients of the terms that neither decay nor are constant."""
        # No root exceeds 1, so where the product of the roots is ±1 all have modulus 1.
        lasting = (qs for p, qs in self.modes if p in self.factors and p[0] ** 2 == 1)
        return [c for weights in lasting for weight in weights for c in weight.coeffs() if c]

    def _may_settle(self, point: Point) -> bool:
        """False if some oscillation is shown to remain after a substitution."""
        with suppress(FormulaError):
            return all(0 in self.domain.signs(substitute(c, point)) for c in self._oscillations)
        return True

    @cached_property
    def limit(self) -> sp.Expr | None:
        """The limit as n grows; None if the sequence oscillates for ever."""
        if self._oscillations:
            return None
        return to_sympy(next((qs[0][0] for p, qs in self.modes if p == Z - 1), ZERO))

    @cached_property
    def polynomial(self) -> sp.Poly:
        """The characteristic polynomial of the minimal recurrence."""
        variable = sp.Dummy("z") if "z" in self.domain.symbols else z
        return sp.Poly(as_expr(self.sequence.polynomial, variable), variable)

    @cached_property
    def recurrence(self) -> sp.Eq:
        """The minimal recurrence, as an equation for a(n + order)."""
        a = sp.Function("a")
        lower = self.sequence.polynomial.coeffs()[:-1]
        right = sp.Add(*(to_sympy(-c) * a(n + k) for k, c in enumerate(lower)))
        return sp.Eq(a(n + self.order), right, evaluate=False)

    @property
    def divisors(self) -> list[Scalar]:
        """What the formula divides by."""
        return [value for mode in self.modes for value in partial_fractions.divisors(mode)]

    @cached_property
    def exceptions(self) -> Exceptions:
        """Where the formula or limit may fail: dicts of values, or expressions zero there."""
        specials = list(special_values([*self.divisors, *self.critical], self.domain))
        if self._may_settle({}):
            zeros = special_values(self._oscillations[:1], self.domain)
            specials += [at for at in zeros if isinstance(at, Unlocated) or self._may_settle(at)]
        places = [to_sympy(at.value) if isinstance(at, Unlocated) else at for at in specials]
        return tuple(place for k, place in enumerate(places) if place not in places[:k])

    def __call__(self, steps: int) -> sp.Expr:
        """The exact value after some steps."""
        poly, first = self.sequence
        if (steps := read_steps(steps)) < len(first):
            return to_sympy(first[steps])
        decaying = (
            [c for p in self.factors if p[0] ** 2 != 1 for c in p.coeffs()] if steps > 999 else []
        )
        bits = max((_growth(c, steps) for c in decaying), default=0)
        if steps * bits > 16 * limits.NUMBER_BITS:
            raise TooLargeError(
                f"the exact value at n = {steps:,} is too long; use .evalf({steps})"
            )
        weights = power_modulo(steps, poly).coeffs()
        return to_sympy(sum((w * term for w, term in zip(weights, first)), ZERO))

    def evalf(self, steps: int, digits: int = 15) -> mpmath.mpf:
        """The value after any number of steps, with so many correct significant digits.

        Terms that cancel to thousands of digits beyond those asked for give 0.
        """
        if not isinstance(digits, Integral) or digits < 1:
            raise KernelError(f"the number of digits must be 1, 2, 3, …, not {digits!r}")
        if any(map(parameters, [*self.sequence.polynomial.coeffs(), *self.sequence.first])):
            raise KernelError("the formula has parameters; give them values with `subs` first")
        if (steps := read_steps(steps)) < max(self.valid_from, 2 * self.order):
            return sp.N(self(steps), digits + 3, maxn=10_000)._to_mpmath(4 * digits + 10)
        wanted = 4 * int(digits) + 10
        for extra in PRECISIONS:
            with ctx.workprec(wanted + extra + 2 * steps.bit_length()):
                terms = [
                    t
                    for m in self.modes
                    for t in partial_fractions.enclose_terms(m, steps - self.valid_from)
                ]
                if not terms:
                    break
                if (total := sum(terms, acb(0)).real).rel_accuracy_bits() >= wanted:
                    return to_mpf(total)
        if terms and not total.contains(0):
            raise UndecidedError(f"cannot reach {digits} digits; ask for fewer")
        return mpmath.mpf(0)

    def subs(self, values: Mapping[Any, object] | None = None, /, **named: object) -> "ClosedForm":
        """The closed form, derived afresh at values of the parameters."""
        fixing = Fixing(self.domain.point(assignments(values, named)))
        fixing.domain(self.domain)  # refuses a point outside it
        return self.rederive(fixing)

    @property
    def is_long(self) -> bool:
        """Whether the formula is a sum over too many roots to read."""
        return any(p.degree() > 12 for p in self.factors)

    def _typeset(self) -> str:
        source, definitions = ("", []) if self.is_long else _terms(self.tail)
        if not source or max(map(len, [source, *definitions])) > latex.LONGEST:
            return latex.words(f"a sum over the roots of a recurrence of order {self.order}")
        if self.valid_from:
            rows = [[latex.brief(self(k)), f"n = {k}"] for k in range(self.valid_from)]
            rows.append([source, rf"n \geq {self.valid_from}"])
            source = rf"\left\{{{latex.table(rows, 'll')}\right."
        places = [
            latex.point(e) if isinstance(e, dict) else f"{latex.brief(e)} = 0"
            for e in self.exceptions
        ]
        unless = [r"\text{unless } " + r"\text{ or }".join(places)] if places else []
        return latex.lines([source, *definitions, *unless])

    def __repr__(self) -> str:
        if self.is_long:
            return f"a sum over the roots of a recurrence of order {self.order} (see .expr)"
        text = typeset.text(self.tail)
        if self.valid_from:
            early = ", ".join(f"{typeset.text(self(k))} at n = {k}" for k in range(self.valid_from))
            text += f" for n >= {self.valid_from}; {early}"
        return text + show_exceptions(self.exceptions)


class Resultant(sp.Function):  # type: ignore[misc]
    """Zero where two polynomials, given by rising coefficients, share a root.

    It stands for a resultant that is too long to expand, until the parameters have values.
    """

    @classmethod
    def eval(cls, first: sp.Tuple, second: sp.Tuple) -> sp.Expr | None:
        if first.free_symbols or second.free_symbols:
            return None
        return sp.resultant(*(sp.Poly(reversed(p), z) for p in (first, second)))


def _numerator(value: Scalar) -> Scalar:
    return ratio(value.field, value.numerator) if isinstance(value, Ratio) else value


def _growth(coefficient: Scalar, steps: int) -> int:
    """Roughly the bits that each step adds to a term. A polynomial also gains coefficients."""
    if isinstance(coefficient, fmpq):
        return int(coefficient.height_bits())
    return 256 if len(coefficient.numerator) == len(coefficient.denominator) == 1 else steps


def _terms(tail: sp.Expr) -> tuple[str, list[str]]:
    """A formula in LaTeX, a term a line if it is long; and the polynomials that its sums name."""
    sums = sorted(tail.atoms(SumOverRoots), key=sp.default_sort_key)
    plain, definitions = tail.xreplace(dict.fromkeys(sums, sp.S.Zero)), []
    terms = [latex.exact(plain)]
    if len(terms[0]) > _LINE:
        terms = [latex.exact(term) for term in plain.as_ordered_terms()]
    for i, own in enumerate(sums, 1):
        x, *polynomials = map(latex.exact, own.polynomials())
        p, q, weight = f"p_{{{i}}}", f"q_{{{i}}}", tail.coeff(own)
        terms.append(
            rf"\left({latex.exact(weight)}\right)" * (weight != 1)
            + rf"\sum_{{{p}({x}) = 0}} \frac{{{q}({x})}}{{{p}'({x})}}\,"
            + f"{x}^{{{latex.exact(own.args[2])}}}"
        )
        definitions += [f"{name}({x}) = {source}" for name, source in zip((p, q), polynomials)]
    first, *rest = terms[1:] if sums and plain == 0 else terms
    signed = [first, *("{}" + "+ " * (term[0] != "-") + term for term in rest)]
    return latex.lines(signed if len("".join(signed)) > _LINE else ["".join(signed)]), definitions


def closed_form(kernel: Kernel, observable: Any, start: Any) -> ClosedForm:
    """E[observable after n steps], from a state or a `Target`, as a formula in `eg.n`.

    >>> import exact_gibbs as eg
    >>> target = eg.models.two_spins()
    >>> closed_form(eg.random_scan(target), "x", start=(1, 1))
    ((1 + r)/2)**n
    >>> closed_form(eg.systematic_scan(target), "x", start=(1, 1))
    r**(2*n - 1) for n >= 1; 1 at n = 0
    """
    domain = domain_from(require_kernel(kernel), start)
    observable, start = pin(kernel, observable, start)
    law, operator, function = read_system(kernel, observable, start)
    sequence = orbit(law, operator, function)
    return ClosedForm(
        sequence,
        domain.knowing([*sequence.first, *function.numerators, function.denominator]),
        lambda fixing: closed_form(
            fixing.kernel(kernel), fixing.observable(observable), fixing.start(start)
        ),
        critical_values(kernel, graph=True),
    )

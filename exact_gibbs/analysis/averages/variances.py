"""The Monte Carlo error of an average along the chain.

The asymptotic variance is lim n·Var(average of n records) for the stationary chain. That chain has
the target's law if the kernel keeps it, and otherwise the one law that the kernel does keep.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import sympy as sp

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.linalg.operators import Operator, Product, scalars_of
from exact_gibbs.algebra.quantity import Quantity, needs_values, to_digits
from exact_gibbs.algebra.scalars.balls import bounds, enclose
from exact_gibbs.algebra.scalars.conversion import Scalar, names_of, quotient, to_sympy
from exact_gibbs.algebra.scalars.numbers import ZERO, sympy_rational
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector
from exact_gibbs.algebra.sequences.recurrences import orbit
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm
from exact_gibbs.analysis.laws import fixed_question, pin
from exact_gibbs.analysis.phases import form_of, observed_on, stages
from exact_gibbs.analysis.special_cases import (
    Formulas,
    critical_for_classes,
    value_by_cases,
)
from exact_gibbs.analysis.spectral.rates import poles
from exact_gibbs.errors import KernelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.reference import chain_of, require_kernel
from exact_gibbs.markov.absorption import enclosed_sum, summed_orbit

_SHORT_VARIANCE = 256  # states, up to which Poisson's equation is solved exactly in a moment


def shifted(table: Table, mean: Scalar) -> Vector:
    return table.map(lambda value: value - mean).vector()


def times(left: Vector, right: Vector) -> Vector:
    return Vector(left.numerators * right.numerators, left.denominator * right.denominator)


def _plus(left: Vector, right: Vector) -> Vector:
    return Vector.of(a + b for a, b in zip(left.scalars(), right.scalars()))


@dataclass(frozen=True, eq=False)
class _Records:
    """For each record of a stationary step: what leads to it, its law, and f less its mean."""

    operators: list[Operator]
    laws: list[Vector]
    values: list[Vector]
    classes: list[Array]
    domain: Domain

    @staticmethod
    def of(kernel: Kernel, observable: Any, record: Any) -> "_Records":
        if not isinstance(observable, str) or not isinstance(record, str):
            return _Records._made(kernel, observable, record)
        if (mark := ("records", observable, record)) not in require_kernel(kernel).memo:
            kernel.memo[mark] = _Records._made(kernel, observable, record)
        found: _Records = kernel.memo[mark]
        return found

    @staticmethod
    def _made(kernel: Kernel, observable: Any, record: Any) -> "_Records":
        chain = chain_of(kernel).in_equilibrium
        states, law, classes = chain.states, chain.law, chain.classes.closed_members
        steps = stages(kernel, states, record)
        laws = [law]
        for step in steps[:-1]:
            laws.append(Vector.of(step.operator.push(laws[-1]).scalars()))
        laws = [*laws[1:], law]
        tables = observed_on(observable, kernel, [step.states for step in steps])
        mean = sum((own.dot(table.vector()) for own, table in zip(laws, tables)), ZERO) / len(laws)
        values = [shifted(table, mean) for table in tables]
        return _Records([step.operator for step in steps], laws, values, classes, kernel.domain)

    def variance(self) -> Scalar:
        squares = (law.dot(times(own, own)) for law, own in zip(self.laws, self.values))
        return sum(squares, ZERO) / len(self.laws)

    @cached_property
    def _carried(self) -> tuple[Vector, Scalar]:
        """f·law carried from all the records of a step to its end; and their covariances' sum."""
        earlier, within = times(self.laws[0], self.values[0]), ZERO
        for operator, law, own in zip(self.operators[1:], self.laws[1:], self.values[1:]):
            earlier = operator.push(earlier)
            within += earlier.dot(own)
            earlier = _plus(earlier, times(law, own))
        return earlier, within

    @cached_property
    def excesses(self) -> list[Scalar]:
        """For each class whose mean is not the overall mean, a multiple of the difference."""
        earlier = self._carried[0]
        sums = (earlier.numerators[states].sum() for states in self.classes)
        return [quotient(total, earlier.denominator) for total in sums if total]

    @cached_property
    def series(self) -> tuple[Scalar, tuple[Any, ...]] | None:
        """The asymptotic variance as a constant, and the arguments of a `summed_orbit` to add.

        None if it is infinite, because the classes differ in their means.
        """
        if self.excesses:
            differs = Constraint(self.excesses[0], SIGNS["!="])
            if self.domain.knowing([differs.value]).example(differs) is None:
                raise UndecidedError("cannot tell whether the classes differ in their means")
            return None
        earlier, within = self._carried
        # `later` pulls the sum of the next step's records back to the end of this one.
        later = self.operators[-1].pull(self.values[-1])
        for operator, own in zip(self.operators[-2::-1], self.values[-2::-1]):
            later = operator.pull(_plus(later, own))
        weights = Vector(2 * earlier.numerators, earlier.denominator * len(self.laws))
        constant = self.variance() + 2 * within / len(self.laws)
        return constant, (weights, Product(self.operators), later, self.classes)

    @cached_property
    def asymptotic_variance(self) -> Scalar | None:
        if self.series is None:
            return None
        try:
            return self.series[0] + summed_orbit(*self.series[1])
        except TooLargeError as error:
            if self.domain.symbols or len(self.laws[-1]) > limits.BALL_UNKNOWNS:
                raise
            raise TooLargeError(f"{error}, or call asymptotic_variance_bounds") from None


def _by_cases(
    figure: Callable[[Kernel, _Records], Scalar | None],
    kernel: Kernel,
    observable: Any,
    record: str,
    *,
    is_relative: bool,
) -> sp.Expr:
    """A figure, None if infinite, at all values. A relative one divides by a variance."""
    base = require_kernel(kernel).base

    def derive(fixing: Fixing) -> Formulas:
        chain, observed, _ = fixed_question(fixing, kernel, observable, base)
        records = _Records.of(chain, observed, record)
        value = figure(chain, records)
        domain = chain.domain.knowing([*records.excesses, *([] if value is None else [value])])
        critical, divisors = critical_for_classes(chain), []
        if all(0 in domain.signs(excess) for excess in records.excesses):
            critical += records.excesses[:1]  # the variance is finite only where all vanish
        if is_relative and domain.symbols:
            divisors = [records.variance(), *([] if value is None else poles([value]))]
        formula = sp.oo if value is None else to_sympy(value)
        return Formulas({None: formula}, domain, critical, divisors)

    return value_by_cases(derive)


def general_variance(kernel: Kernel, observable: Any, record: str = "step") -> Scalar | None:
    """The asymptotic variance away from special values of the parameters; None if infinite."""
    return _Records.of(kernel, observable, record).asymptotic_variance


def asymptotic_variance(kernel: Kernel, observable: Any, record: str = "step") -> sp.Expr:
    """lim n·Var(average of n records) in the stationary chain.

    `record="update"` records after every phase of a sweep. The result is `oo` where closed classes
    differ in the observable's mean.

    >>> import exact_gibbs as eg
    >>> target = eg.Target({"x": [0, 1], "y": [0, 1]}, [3, 1, 1, 3])
    >>> asymptotic_variance(eg.random_scan(target), "x")
    17/12
    >>> [asymptotic_variance(eg.systematic_scan(target), "x", how) for how in ("update", "step")]
    [5/6, 5/12]
    """
    return _by_cases(
        lambda _, records: records.asymptotic_variance,
        kernel,
        observable,
        record,
        is_relative=False,
    )


def asymptotic_variance_bounds(
    kernel: Kernel, observable: Any, record: str = "step", digits: int = 10
) -> tuple[sp.Expr, sp.Expr]:
    """Rigorous rational bounds on `asymptotic_variance`, where its exact value is too long.

    They agree to so many significant digits; a variance below 1e-300 may get the lower bound 0.

    >>> import exact_gibbs as eg
    >>> scan = eg.random_scan(eg.models.ising(eg.models.ring(3), beta="1/3"))
    >>> [round(float(bound), 6) for bound in asymptotic_variance_bounds(scan, "s0")]
    [9.559856, 9.559856]
    """
    return variance_of(kernel, observable, record).bounds(digits)


def variance_of(kernel: Kernel, observable: Any, record: str = "step") -> Quantity:
    """The asymptotic variance."""
    return Quantity(
        "the variance",
        lambda: asymptotic_variance(kernel, observable, record),
        lambda digits: _enclosed_variance(kernel, observable, record, digits),
        chain_of(kernel).formula_length(_SHORT_VARIANCE),
        list(kernel.domain.symbols),
    )


def autocorrelation_of(kernel: Kernel, observable: Any, record: str = "step") -> Quantity:
    """The integrated autocorrelation time, in records."""
    variance = variance_of(kernel, observable, record)

    def enclose(digits: int) -> tuple[sp.Expr, sp.Expr]:
        low, high = variance.enclose(digits)
        spread = _spread(_Records.of(kernel, observable, record))
        least, most = map(sympy_rational, bounds(spread, 4 * digits + 24))
        return low / most, high / least

    exact = partial(autocorrelation_time, kernel, observable, record)
    return replace(variance, name="the autocorrelation time", exact=exact, enclose=enclose)


def sample_size_of(kernel: Kernel, observable: Any) -> Quantity:
    """The effective sample size per update, of a kernel with a cost that is recorded each step."""
    per_update = autocorrelation_of(kernel, observable).through(
        lambda time: 1 / (time * kernel.cost) if time else sp.oo, "the effective sample size"
    )
    return replace(per_update, exact=partial(effective_sample_size, kernel, observable))


def _enclosed_variance(
    kernel: Kernel, observable: Any, record: str, digits: int
) -> tuple[sp.Expr, sp.Expr]:
    records = _Records.of(kernel, observable, record)
    if records.series is None:
        if names := sorted(map(str, asymptotic_variance(kernel, observable, record).free_symbols)):
            raise needs_values("a numerical variance", names)
        return sp.oo, sp.oo
    constant, orbit_of = records.series
    values = [constant, *scalars_of(orbit_of[1]), *orbit_of[2].scalars()]
    if names := names_of(values):
        raise needs_values("a numerical variance", names)
    return to_digits(lambda: enclose(constant) + enclosed_sum(*orbit_of), digits)


def _spread(records: _Records) -> Scalar:
    """The variance of one record, to divide by."""
    if not (variance := records.variance()):
        raise KernelError(
            "the observable is constant, so its autocorrelation is 0/0; choose one that varies"
        )
    return variance


def _inflation(records: _Records) -> Scalar | None:
    variance = _spread(records)
    found = records.asymptotic_variance
    return None if found is None else found / variance


def autocorrelation_time(kernel: Kernel, observable: Any, record: str = "step") -> sp.Expr:
    """The integrated autocorrelation time 1 + 2 Σ ρ(k), in records; 1 for independent draws.

    >>> import exact_gibbs as eg
    >>> autocorrelation_time(eg.systematic_scan(eg.models.two_spins("1/2")), "x")
    5/3
    """
    return _by_cases(
        lambda _, records: _inflation(records), kernel, observable, record, is_relative=True
    )


def effective_sample_size(kernel: Kernel, observable: Any, record: str = "step") -> sp.Expr:
    """The number of independent draws that one update is worth, in a long run.

    >>> import exact_gibbs as eg
    >>> effective_sample_size(eg.systematic_scan(eg.models.two_spins("1/2")), "x")
    3/10
    """
    return _by_cases(_draws_per_update, kernel, observable, record, is_relative=True)


def _draws_per_update(kernel: Kernel, records: _Records) -> Scalar | None:
    if not kernel.work:
        raise KernelError(
            f"{kernel.name} states no cost in updates; give one with cost=, or use "
            "1/autocorrelation_time for the effective sample size per step"
        )
    if (inflation := _inflation(records)) is None:
        return ZERO
    return quotient(len(records.laws), inflation * kernel.work) if inflation else None


def autocovariance(kernel: Kernel, observable: Any) -> ClosedForm:
    """Cov(f(X_0), f(X_n)) in the stationary chain, as a formula in the lag `eg.n`.

    >>> import exact_gibbs as eg
    >>> autocovariance(eg.systematic_scan(eg.models.two_spins()), "x")
    r**(2*n)
    """
    observable = pin(kernel, observable, require_kernel(kernel).base)[0]
    records = _Records.of(kernel, observable, "step")
    (operator,), (law,), (values,) = records.operators, records.laws, records.values
    return form_of(
        orbit(times(law, values), operator, values),
        kernel,
        None,
        lambda fixing: autocovariance(fixing.kernel(kernel), fixing.observable(observable)),
        [*values.numerators, values.denominator],
    )

"""The Monte Carlo error of an average along the chain.

The asymptotic variance is lim n·Var(average of n records) for the stationary chain. That chain has
the target's law if the kernel keeps it, and otherwise the one law that the kernel does keep. For f
of mean 0 the limit is Var f + 2 Σ Cov(f(X₀), f(Xₙ)) over n ≥ 1, and the sum solves Poisson's
equation. With a record after each of m phases, it is the average of that over where X₀ falls.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import sympy as sp

from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.linalg.operators import Product
from exact_gibbs.algebra.quantity import Quantity, to_digits
from exact_gibbs.algebra.scalars.balls import bounds, enclose
from exact_gibbs.algebra.scalars.conversion import quotient, to_sympy
from exact_gibbs.algebra.scalars.numbers import ZERO, sympy_rational
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import Scalar, poles
from exact_gibbs.algebra.scalars.vectors import Vector
from exact_gibbs.algebra.sequences.recurrences import orbit
from exact_gibbs.analysis.advice import suggesting_bounds
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm, form_of
from exact_gibbs.analysis.memo import remembered
from exact_gibbs.analysis.phases import observed_on, stages
from exact_gibbs.analysis.questions import fixed_question, pin
from exact_gibbs.analysis.special_cases import (
    Formulas,
    critical_for_classes,
    value_by_cases,
)
from exact_gibbs.errors import KernelError, UndecidedError
from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.kernel import Fixing, Kernel, require_kernel
from exact_gibbs.markov.poisson import enclosed_sum, summed_orbit

_SHORT_VARIANCE = 256  # states, up to which Poisson's equation is solved exactly in a moment


def _times(left: Vector, right: Vector) -> Vector:
    """The product, entry by entry."""
    return Vector(left.numerators * right.numerators, left.denominator * right.denominator)


def _plus(left: Vector, right: Vector) -> Vector:
    return Vector.of(a + b for a, b in zip(left.scalars(), right.scalars()))


class _Records:
    """The records of one step of the stationary chain.

    `operators[k]` leads to record k, where the state has the law `laws[k]`. `values[k]` is the
    observable there, less its mean over all the records.
    """

    def __init__(self, kernel: Kernel, observable: Any, record: Any) -> None:
        self.kernel, self.chain = kernel, chain_of(kernel).in_equilibrium
        parts = stages(kernel, self.chain.states, record)
        self.operators = [part.operator for part in parts]
        self.laws: list[Vector] = []
        law = self.chain.law
        for operator in self.operators[:-1]:
            law = Vector.of(operator.push(law).scalars())  # in lowest terms
            self.laws.append(law)
        self.laws.append(self.chain.law)
        tables = observed_on(observable, kernel, [part.states for part in parts])
        means = [law.dot(table.vector()) for law, table in zip(self.laws, tables)]
        mean = sum(means, ZERO) / len(means)
        self.values = [table.map(lambda value: value - mean).vector() for table in tables]

    @cached_property
    def variance(self) -> Scalar:
        """Of one record, picked at random from the step."""
        squares = (law.dot(_times(f, f)) for law, f in zip(self.laws, self.values))
        return sum(squares, ZERO) / len(self.laws)

    @cached_property
    def _within_step(self) -> tuple[Vector, Scalar]:
        """x ↦ E[sum of the records; the step ends at x], and the sum of their covariances.

        Each record is paired with the sum of those before it, which is carried along with the law.
        """
        weighted, covariances = _times(self.laws[0], self.values[0]), ZERO
        for operator, law, f in zip(self.operators[1:], self.laws[1:], self.values[1:]):
            weighted = operator.push(weighted)
            covariances += weighted.dot(f)
            weighted = _plus(weighted, _times(law, f))
        return weighted, covariances

    @cached_property
    def class_biases(self) -> list[Scalar]:
        """For each class whose mean is not the overall mean, a multiple of the difference."""
        weighted, _ = self._within_step
        sums = (weighted.numerators[places].sum() for places in self.chain.classes.closed_members)
        return [quotient(total, weighted.denominator) for total in sums if total]

    @cached_property
    def series(self) -> tuple[Scalar, tuple[Any, ...]] | None:
        """The asymptotic variance in two parts; None if it is infinite.

        The first part comes from pairs of records in one step. The second, from pairs in different
        steps, is a series, and is given as the arguments of `summed_orbit`. If the classes differ
        in their means, the average tends to a random limit, and n times its variance to infinity.
        """
        if self.class_biases:
            # A formula that is not formally 0 may be 0 in disguise, so find where it is not.
            differs = Constraint(self.class_biases[0], SIGNS["!="])
            if self.chain.domain.knowing([differs.value]).example(differs) is None:
                raise UndecidedError("cannot tell whether the classes differ in their means")
            return None
        weighted, covariances = self._within_step
        # The mean sum of the next step's records, given the state at the end of this one.
        next_sum = self.operators[-1].pull(self.values[-1])
        for operator, f in zip(self.operators[-2::-1], self.values[-2::-1]):
            next_sum = operator.pull(_plus(next_sum, f))
        # Each pair counts twice in the variance of a sum, and the result is per record.
        weights = Vector(2 * weighted.numerators, weighted.denominator * len(self.laws))
        same_step = self.variance + 2 * covariances / len(self.laws)
        classes = self.chain.classes.closed_members
        return same_step, (weights, Product(self.operators), next_sum, classes)

    @cached_property
    def asymptotic_variance(self) -> Scalar | None:
        """None if it is infinite."""
        if self.series is None:
            return None
        same_step, across_steps = self.series
        with suggesting_bounds("asymptotic_variance_bounds", self.kernel):
            return same_step + summed_orbit(*across_steps)

    def variance_bounds(self, digits: int) -> tuple[sp.Expr, sp.Expr]:
        """Bounds on the asymptotic variance, by solving the same equation in balls."""
        if self.series is None:
            return sp.oo, sp.oo
        same_step, across_steps = self.series
        return to_digits(lambda: enclose(same_step) + enclosed_sum(*across_steps), digits)

    def nonzero_variance(self) -> Scalar:
        """The variance of one record, to divide by."""
        if not self.variance:
            raise KernelError(
                "the observable is constant, so its autocorrelation is 0/0; choose one that varies"
            )
        return self.variance

    def autocorrelation_time(self) -> Scalar | None:
        """None if it is infinite."""
        variance = self.nonzero_variance()
        return None if self.asymptotic_variance is None else self.asymptotic_variance / variance

    def draws_per_update(self) -> Scalar | None:
        """The records in a step, over their autocorrelation time and the step's cost.

        It is 0 if that time is infinite, and None, for infinity, if that time is 0.
        """
        if not self.kernel.work:
            raise KernelError(
                f"{self.kernel.name} states no cost in updates; give one with cost=, or use "
                "1/autocorrelation_time for the effective sample size per step"
            )
        time = self.autocorrelation_time()
        if time is None:
            return ZERO
        return quotient(len(self.laws), time * self.kernel.work) if time else None


def _records(kernel: Kernel, observable: Any, record: Any) -> _Records:
    """Remembered if the observable is text, which cannot change, since several figures share it."""
    compute = partial(_Records, kernel, observable, record)
    if isinstance(observable, str) and isinstance(record, str):
        return remembered(kernel, ("records", observable, record), compute)
    return compute()


def _by_cases(
    figure: Callable[[_Records], Scalar | None],
    kernel: Kernel,
    observable: Any,
    record: str,
    *,
    divides_by_variance: bool,
) -> sp.Expr:
    """A figure of the records, in which None means infinity, at all values of the parameters.

    With `divides_by_variance`, it is also derived afresh where the observable becomes constant, and
    at its poles. The target stands in for a start, since the chain is stationary.
    """
    base = require_kernel(kernel).base

    def derive(fixing: Fixing) -> Formulas:
        fixed, observed, _ = fixed_question(fixing, kernel, observable, base)
        records = _records(fixed, observed, record)
        value = figure(records)
        finite = [] if value is None else [value]
        domain = fixed.domain.knowing([*records.class_biases, *finite])
        critical, divisors = critical_for_classes(fixed), []
        if all(0 in domain.signs(bias) for bias in records.class_biases):
            critical += records.class_biases[:1]  # the variance is finite only where all vanish
        if divides_by_variance and domain.symbols:
            divisors = [records.variance, *poles(finite)]
        formula = sp.oo if value is None else to_sympy(value)
        return Formulas({None: formula}, domain, critical, divisors)

    return value_by_cases(derive)


def general_variance(kernel: Kernel, observable: Any, record: str = "step") -> Scalar | None:
    """The asymptotic variance away from special values of the parameters; None if infinite."""
    return _records(kernel, observable, record).asymptotic_variance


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
    figure = attrgetter("asymptotic_variance")
    return _by_cases(figure, kernel, observable, record, divides_by_variance=False)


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
        partial(asymptotic_variance, kernel, observable, record),
        lambda digits: _records(kernel, observable, record).variance_bounds(digits),
        chain_of(kernel).formula_length(_SHORT_VARIANCE),
        list(kernel.domain.symbols),
    )


def autocorrelation_of(kernel: Kernel, observable: Any, record: str = "step") -> Quantity:
    """The integrated autocorrelation time, in records."""

    def enclose(digits: int) -> tuple[sp.Expr, sp.Expr]:
        records = _records(kernel, observable, record)
        low, high = records.variance_bounds(digits)
        # The divisor gets 4 bits a digit and 24 spare, so it adds next to nothing to the width.
        least, most = map(sympy_rational, bounds(records.nonzero_variance(), 4 * digits + 24))
        return low / most, high / least

    exact = partial(autocorrelation_time, kernel, observable, record)
    variance = variance_of(kernel, observable, record)
    return replace(variance, name="the autocorrelation time", exact=exact, enclose=enclose)


def sample_size_of(kernel: Kernel, observable: Any) -> Quantity:
    """The effective sample size per update, of a kernel with a cost that is recorded each step."""
    per_update = autocorrelation_of(kernel, observable).through(
        lambda time: 1 / (time * kernel.cost) if time else sp.oo, "the effective sample size"
    )
    return replace(per_update, exact=partial(effective_sample_size, kernel, observable))


def autocorrelation_time(kernel: Kernel, observable: Any, record: str = "step") -> sp.Expr:
    """The integrated autocorrelation time 1 + 2 Σ ρ(k), in records; 1 for independent draws.

    >>> import exact_gibbs as eg
    >>> autocorrelation_time(eg.systematic_scan(eg.models.two_spins("1/2")), "x")
    5/3
    """
    figure = _Records.autocorrelation_time
    return _by_cases(figure, kernel, observable, record, divides_by_variance=True)


def effective_sample_size(kernel: Kernel, observable: Any, record: str = "step") -> sp.Expr:
    """The number of independent draws that one update is worth, in a long run.

    >>> import exact_gibbs as eg
    >>> effective_sample_size(eg.systematic_scan(eg.models.two_spins("1/2")), "x")
    3/10
    """
    figure = _Records.draws_per_update
    return _by_cases(figure, kernel, observable, record, divides_by_variance=True)


def autocovariance(kernel: Kernel, observable: Any) -> ClosedForm:
    """Cov(f(X_0), f(X_n)) in the stationary chain, as a formula in the lag `eg.n`.

    >>> import exact_gibbs as eg
    >>> autocovariance(eg.systematic_scan(eg.models.two_spins()), "x")
    r**(2*n)
    """
    # The covariance is (πf)·Kⁿ·f, for the observable f less its mean.
    observable, _ = pin(kernel, observable, require_kernel(kernel).base)
    records = _records(kernel, observable, "step")
    (operator,), (law,), (values,) = records.operators, records.laws, records.values
    return form_of(
        orbit(_times(law, values), operator, values),
        kernel,
        None,
        lambda fixing: autocovariance(fixing.kernel(kernel), fixing.observable(observable)),
        [*values.numerators, values.denominator],
    )

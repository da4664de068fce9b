"""The exact bias and mean squared error of an average over a finite run."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import Any

import sympy as sp
from flint import fmpz

from exact_gibbs import budget
from exact_gibbs.algebra.linalg.operators import Operator, is_rational
from exact_gibbs.algebra.scalars.conversion import Scalar, quotient, to_sympy
from exact_gibbs.algebra.scalars.vectors import Array, boxed
from exact_gibbs.algebra.sequences.eventual_sign import term
from exact_gibbs.algebra.sequences.recurrences import Recurrent, minimal, rank_bound
from exact_gibbs.analysis.closed_forms.closed_form import n
from exact_gibbs.analysis.laws import advance, domain_from, fixed_question, read_start, read_steps
from exact_gibbs.analysis.phases import form_of, observed_on, stages
from exact_gibbs.analysis.special_cases import (
    Formulas,
    by_cases,
    critical_for_classes,
)
from exact_gibbs.errors import KernelError, TooLargeError
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.reference import critical_values, reference
from exact_gibbs.markov.powers import ExactWalk
from exact_gibbs.text import typeset

_SMALL = 17  # rank of a chain, up to which its sums have recurrences that are quick to solve


@dataclass(frozen=True, repr=False)
class AverageError:
    """How far an average is from the target's mean: mse = bias² + variance."""

    bias: sp.Expr
    variance: sp.Expr
    mse: sp.Expr

    def __repr__(self) -> str:
        return ", ".join(f"{name} {typeset.figure(value)}" for name, value in vars(self).items())


def _sums(law: Array, operators: list[Operator], values: list[Array]) -> Iterator[tuple[Any, Any]]:
    """The numerators of E[S] and E[S²] after 0, 1, 2, … steps, for the sum S of the records."""
    carried, first, second = law * 0, 0, 0  # carried[x] is E[S; the chain is at x]
    while True:
        yield first, second
        for operator, own in zip(operators, values):
            law, carried = operator.act(law, True), operator.act(carried, True)
            new = law * own
            first = first * operator.denominator + new.sum()
            second = second * operator.denominator + (2 * carried + new).dot(own)
            carried = carried + new


def average_error(
    kernel: Kernel, observable: Any, start: Any, steps: Any, burn_in: int = 0, record: str = "step"
) -> AverageError:
    """The error of the average over the `steps` states that follow `burn_in` discarded steps.

    The start itself is never counted. With `record="update"` each step adds a record for each of
    its phases. `steps=eg.n` gives formulas for n ≥ 1, on a chain of up to 16 states.

    >>> import exact_gibbs as eg
    >>> average_error(eg.systematic_scan(eg.models.two_spins("1/2")), "y", (1, 1), 2)
    bias 5/32 ≈ 0.15625, variance 615/1024 ≈ 0.600586, mse 5/8 ≈ 0.625
    """

    def derive(fixing: Fixing) -> Formulas:
        chain, observed, origin = fixed_question(fixing, kernel, observable, start)
        error, divisors = _general_error(chain, observed, origin, steps, burn_in, record)
        bare = chain.target is None  # then the mean is that of its stationary law
        critical = critical_for_classes(chain) if bare else critical_values(chain, graph=False)
        domain = domain_from(chain, origin).knowing(divisors)
        return Formulas(vars(error), domain, critical, divisors)

    return AverageError(**by_cases(derive))


def _general_error(
    kernel: Kernel, observable: Any, start: Any, steps: Any, burn_in: int, record: str
) -> tuple[AverageError, list[Scalar]]:
    """The error away from special values, and what its formulas in `n` divide by."""
    target = reference(kernel)
    if isinstance(steps, sp.Symbol) and steps is not n:
        raise KernelError(f"for a formula give steps=eg.n, not a symbol {steps} of your own")
    if steps is not n and not (steps := read_steps(steps)):
        raise KernelError("an average needs at least one step")
    started, law = read_start(kernel, start)
    operator, states = started.operator, started.states
    law = advance(operator, law, read_steps(burn_in), forward=True)
    parts = stages(kernel, states, record)
    whole, *tables = observed_on(observable, kernel, [states, *(part.states for part in parts)])
    mean = target.law_on(states).dot(whole.vector())
    values = [table.map(lambda value: value - mean).vector() for table in tables]
    operators, rank = [part.operator for part in parts], rank_bound(operator)
    growth = prod(own.denominator for own in operators)
    scales = [law.denominator * values[0].denominator ** power for power in (1, 2)]

    def sums() -> Iterator[tuple[Any, Any]]:
        first = law.numerators * boxed(fmpz(1))
        return _sums(first, operators, [own.numerators for own in values])

    def sequence(k: int) -> Recurrent:
        return minimal((pair[k] for pair in sums()), (k + 1) * rank + 1, None, growth, scales[k])

    if steps is n:
        if rank > _SMALL:
            raise TooLargeError("the chain is too large for a formula in n; give a number of steps")
        # Only their formulas leave this function, so they are never derived afresh.
        forms = [form_of(sequence(k), kernel, start, NotImplemented) for k in (0, 1)]
        first, second = (form.tail if form.valid_from < 2 else form.expr for form in forms)
        bias, mse = first / (n * len(parts)), second / (n * len(parts)) ** 2
        divisors = [divisor for form in forms for divisor in form.divisors]
        return AverageError(bias, mse - bias**2, mse), divisors
    moments: list[Scalar]
    if rank <= _SMALL and steps > 16 * rank and is_rational(operator):
        moments = [term(sequence(k), steps) for k in (0, 1)]
    else:
        budget.spend(
            3 * steps * ExactWalk(operator, law).step_cost(steps),
            f"the exact error of {steps:,} steps",
            "use asymptotic_variance/steps, which is close to it if the chain mixes within the run",
        )
        pair = next(islice(sums(), steps, None))
        moments = [quotient(own, scale * growth**steps) for own, scale in zip(pair, scales)]
    bias, mse = (own / (steps * len(parts)) ** power for power, own in enumerate(moments, 1))
    return AverageError(to_sympy(bias), to_sympy(mse - bias**2), to_sympy(mse)), []

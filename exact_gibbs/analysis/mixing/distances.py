"""How far the chain is from its target after some steps.

For a law μ and the target π, total variation is ½ Σ |μ − π|, separation is max (1 − μ/π) over the
support, and chi-square is Σ (μ − π)²/π. A bare matrix is measured against its stationary law.
"""

from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, ctx

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.extremes import Value, as_sympy, half_norm, largest
from exact_gibbs.algebra.quantity import Quantity, to_digits
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.vectors import Table, Vector, sum_by
from exact_gibbs.analysis.laws import read_steps
from exact_gibbs.analysis.special_cases import (
    Formulas,
    critical_for_classes,
    value_by_cases,
)
from exact_gibbs.errors import KernelError, TooLargeError, suggestion
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.reference import chain_from, chain_of, critical_values, require_kernel
from exact_gibbs.markov.chain import Chain
from exact_gibbs.markov.powers import BallWalk, FloatWalk, columns
from exact_gibbs.targets.space import States
from exact_gibbs.targets.target import Target

METRICS = ("tv", "separation", "chi-square")
_SPELLINGS = {"totalvariation": "tv", "sep": "separation"}
_SPELLINGS |= dict.fromkeys(("chisquare", "chisquared", "chi2"), "chi-square")


def chain_for_distance(kernel: Kernel, start: Any) -> Chain[States]:
    """From the start, or with none from each state in turn."""
    return chain_of(kernel) if start is None else chain_from(kernel, start)


def check_starts(chain: Chain[Any]) -> None:
    if not isinstance(chain.starts, Vector) and len(chain.starts) ** 2 > limits.MATRIX_ENTRIES:
        raise TooLargeError(
            f"the worst of {len(chain.starts):,} starts needs a matrix past the limit of "
            f"{limits.MATRIX_ENTRIES:,} entries; give a start"
        )


def read_metric(metric: Any) -> str:
    plain = "".join(filter(str.isalnum, str(metric).lower()))
    if (name := _SPELLINGS.get(plain, plain)) not in METRICS:
        raise KernelError(f"{metric!r} is not a metric; {suggestion(metric, METRICS)}")
    return name


def measure(law: Vector, pi: Vector, metric: str, domain: Domain) -> Value:
    """The exact distance of one law from another."""
    if metric == "tv":
        return half_norm(law - pi, domain)
    inside = pi.numerators.astype(bool)
    own, weights = law.numerators[inside], pi.numerators[inside]
    scale = quotient(pi.denominator, law.denominator)
    if metric == "separation":
        shares = Table.of(map(quotient, own, weights)).values
        return largest((1 - share * scale for share in shares), domain)
    if law.numerators[~inside].any():
        return sp.oo
    table = Table.of(weights)
    squares = sum_by(table.which, own * own, len(table.values))
    return quotient(sum(map(quotient, squares, table.values), ZERO) * scale, law.denominator) - 1


def _contenders(approach: Chain[Any], steps: int, metric: str) -> Chain[Any]:
    """Drops the starts that floats, with their error bound, show not to be the worst."""
    walk = FloatWalk(approach.operator, approach.starts)
    if approach.parameters or walk.width == 1 or not walk.error(steps) < 1e-3:
        return approach
    pi = walk.convert(columns(approach.law, len(approach)))
    if metric != "tv" and not pi.min() > 1e-100:
        return approach
    laws, slack = walk.at(steps), 2 * walk.error(steps)
    if metric == "tv":
        values = np.abs(laws - pi).sum(axis=0) / 2
    else:
        values = -(laws / pi).min(axis=0) if metric == "separation" else (laws**2 / pi).sum(axis=0)
        slack *= 4 / pi.min()
    return approach.among(values >= values.max() - slack)


def _balls(approach: Chain[Any], steps: int, metric: str, bits: int) -> list[arb]:
    """A ball around the distance from each start; NaN where it may or may not be infinite."""
    walk, inside = BallWalk(approach.operator, approach.starts, bits), approach.law.numerators != 0
    laws, pi = walk.at(steps), walk.convert(columns(approach.law, len(approach)))
    if metric == "tv":
        return walk.apart(laws, pi, steps)
    with ctx.workprec(bits):
        if metric == "separation":
            return [reduce(arb.max, own) for own in (1 - laws[inside] / pi[inside]).T]
        gaps = (laws - pi)[inside]
        return [
            value if stray == 0 else arb.pos_inf() if stray > 0 else arb.nan()
            for value, stray in zip(
                (gaps * gaps / pi[inside]).sum(axis=0), laws[~inside].sum(axis=0)
            )
        ]


def _finalists(approach: Chain[Any], steps: int, metric: str) -> Chain[Any]:
    """The same with balls, where the distances are too small for floats and long to write out."""
    approach = _contenders(approach, steps, metric)
    for bits in (256, 4096) if 32 < steps < 10**5 and not approach.parameters else ():
        if len(approach.law) <= 128 and not isinstance(approach.starts, Vector):
            balls = _balls(approach, steps, metric, bits) if len(approach.starts) > 4 else []
            if balls and all(ball.rel_accuracy_bits() > 64 for ball in balls):
                with ctx.workprec(bits):
                    least = max(ball.lower() for ball in balls)
                return approach.among([not ball < least for ball in balls])
    return approach


def distance(kernel: Kernel, steps: int, start: Any = None, metric: str = "tv") -> sp.Expr:
    """The exact distance to the target after some steps, from a start or else the worst state.

    `metric` is "tv" (half the L¹ distance), "separation" or "chi-square". Chi-square is `oo` while
    the chain may be outside the support.

    >>> import exact_gibbs as eg
    >>> cube = eg.random_scan(eg.Target(dict.fromkeys("abcd", [0, 1])))
    >>> distance(cube, 4), distance(cube, 4, metric="separation")
    (133/512, 29/32)
    >>> distance(eg.systematic_scan(eg.models.two_spins(assume="0 < r < 1")), 2, (1, 1))
    r**3/2
    """
    return distance_of(kernel, steps, start, metric).exact()


def distance_of(kernel: Kernel, steps: int, start: Any = None, metric: str = "tv") -> Quantity:
    """The distance to the target after some steps."""
    steps, metric = read_steps(steps), read_metric(metric)
    chain = chain_for_distance(kernel, start)
    return Quantity(
        "the distance",
        lambda: _by_cases(kernel, steps, start, metric),
        lambda digits: _enclosed(chain, steps, metric, digits),
        chain.formula_length(limits.STATES),
        chain.parameters,
    )


def _by_cases(kernel: Kernel, steps: int, start: Any, metric: str) -> sp.Expr:
    def derive(fixing: Fixing) -> Formulas:
        chain, origin = fixing.kernel(require_kernel(kernel)), fixing.start(start)
        approach = chain_for_distance(chain, origin)
        value = _distance(approach, steps, metric)
        # Which states are reached, and the law that a bare matrix keeps, depend on the graph.
        strays = not approach.law.numerators.all()
        if chain.target is None and not strays:
            critical = critical_for_classes(chain)
        else:
            critical = critical_values(chain, graph=strays)
        if strays and isinstance(origin, Target):
            critical += origin.symbolic_weights
        return Formulas({None: value}, approach.domain, critical)

    return value_by_cases(derive)


def _distance(approach: Chain[Any], steps: int, metric: str) -> sp.Expr:
    check_starts(approach)
    try:
        laws = _finalists(approach, steps, metric).laws(steps)
    except TooLargeError as error:
        raise TooLargeError(f"{error}; distance_bounds gives rigorous digits instead") from None
    values = [measure(law, approach.law, metric, approach.domain) for law in laws]
    if any(value is sp.oo for value in values):
        return sp.oo
    return as_sympy(largest(values, approach.domain))


def distance_bounds(
    kernel: Kernel, steps: int, start: Any = None, metric: str = "tv", digits: int = 10
) -> tuple[sp.Expr, sp.Expr]:
    """Rigorous rational bounds on `distance`, after any number of steps.

    They agree to so many significant digits; a distance below 1e-300 may get the lower bound 0.

    >>> import exact_gibbs as eg
    >>> slow = eg.from_matrix([["1 - 1e-9", "1e-9"], ["1e-9", "1 - 1e-9"]])
    >>> [round(float(bound), 8) for bound in distance_bounds(slow, 10**9)]
    [0.06766764, 0.06766764]
    """
    return distance_of(kernel, steps, start, metric).bounds(digits)


def _enclosed(
    approach: Chain[Any], steps: int, metric: str, digits: int
) -> tuple[sp.Expr, sp.Expr]:
    check_starts(approach)
    approach = _contenders(approach, steps, metric)

    def worst() -> arb:
        balls = _balls(approach, steps, metric, ctx.prec)
        return arb.pos_inf() if arb.pos_inf() in balls else reduce(arb.max, balls)

    return to_digits(worst, digits, steps.bit_length())

"""The least number of steps after which total variation is at most ε.

If the kernel keeps the target, the distance never rises: its exact limit says whether it gets to ε,
and bisection says when.
"""

from collections.abc import Callable
from typing import Any

import sympy as sp

from exact_gibbs.algebra.assumptions.extremes import half_norm
from exact_gibbs.algebra.quantity import needs_values
from exact_gibbs.algebra.scalars.balls import sign
from exact_gibbs.algebra.scalars.conversion import Scalar, exact, parameters
from exact_gibbs.algebra.scalars.vectors import Vector, objects
from exact_gibbs.analysis.mixing.distances import chain_for_distance, check_starts
from exact_gibbs.analysis.mixing.noninvariant import first_dip
from exact_gibbs.analysis.mixing.threshold import Gauge, mass_of
from exact_gibbs.analysis.spectral.rates import afresh
from exact_gibbs.errors import KernelError, UndecidedError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.reference import critical_values, edges
from exact_gibbs.markov.absorption import common_period, settled
from exact_gibbs.markov.chain import Chain
from exact_gibbs.markov.powers import ExactWalk, columns, split
from exact_gibbs.markov.stationary import keeps

_SYMBOLIC = 4  # steps tried for an answer that is the same for all parameter values


def read_epsilon(epsilon: Any) -> Scalar:
    value = exact(epsilon)
    if parameters(value) or sign(value) < 0:
        raise KernelError(f'epsilon must be a number from 0 to 1, such as "1/4", not {epsilon!r}')
    return value


def first_true(holds: Callable[[int], bool]) -> int:
    """The least t ≥ 0 with a property that some t has, and every later t then has too."""
    if holds(0):
        return 0
    low, high = 0, 1
    while not holds(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def mixing_time(kernel: Kernel, epsilon: Any = "1/4", start: Any = None) -> sp.Expr:
    """The least t at which `distance(kernel, t, start)` is at most ε; `oo` if there is none.

    It is exact however large. A kernel that does not keep its target may drift away again after t.

    >>> import exact_gibbs as eg
    >>> mixing_time(eg.random_scan(eg.models.ising(eg.models.ring(4), 2)))
    9
    >>> mixing_time(eg.from_matrix([["1 - 1e-9", "1e-9"], ["1e-9", "1 - 1e-9"]]))
    346573590
    >>> mixing_time(eg.from_matrix([[0, 1], [1, 0]]))
    oo
    """
    approach, level = chain_for_distance(kernel, start), read_epsilon(epsilon)
    if sign(level - 1) >= 0:
        return sp.S.Zero
    found = _in_general(approach, level)
    if names := list(kernel.domain.symbols):  # where a weight vanishes, it is another chain
        try:
            special = afresh(
                edges(critical_values(kernel, graph=True), kernel.domain),
                kernel.domain,
                lambda fix, _: mixing_time(fix.kernel(kernel), epsilon, fix.start(start)),
            )
        except (KernelError, UndecidedError):
            raise needs_values("the mixing time", names) from None
        if any(own != found for _, own in special):
            raise needs_values("the mixing time", names)
    return found


def _in_general(approach: Chain[Any], level: Scalar) -> sp.Expr:
    """The mixing time wherever no weight or probability vanishes."""
    invariant = keeps(approach.operator, approach.law)
    if not isinstance(approach.starts, Vector) and _trapped(approach, level, invariant):
        return sp.oo
    check_starts(approach)
    if approach.parameters:
        return _for_all_values(approach, level)
    gauge = Gauge(approach, level)
    if invariant:
        return sp.Integer(first_true(gauge.within)) if _arrives(approach, level) else sp.oo
    found = first_dip(gauge)
    return sp.oo if found is None else sp.Integer(found)


def _trapped(approach: Chain[Any], level: Scalar, invariant: bool) -> bool:
    """Whether some closed class, or some phase of its period, holds too little of the target."""
    parts = approach.classes
    return any(
        approach.domain.signs(1 - level - mass_of(approach.law, own) / (period if invariant else 1))
        == {1}
        for own, period in zip(parts.closed_members, parts.periods[parts.closed].tolist())
    )


def _for_all_values(approach: Chain[Any], level: Scalar) -> sp.Expr:
    domain = approach.domain
    for steps in range(_SYMBOLIC if len(approach.law) <= 16 else 0):
        distances = [half_norm(law - approach.law, domain) for law in approach.laws(steps)]
        signs = [{-1, 1} if isinstance(d, sp.Basic) else domain.signs(d - level) for d in distances]
        if all(1 not in own for own in signs):
            return sp.Integer(steps)
        if {1} not in signs:
            break
    raise needs_values("the mixing time", approach.parameters)


def _arrives(approach: Chain[Any], level: Scalar) -> bool:
    """Whether a distance that never rises gets to the level from every start."""
    parts, pi = approach.classes, approach.law
    period = common_period(parts)
    if parts.closed.sum() == period == 1 and level:
        return True
    _, classes, chances = settled(approach.operator, period, columns(approach.starts, len(pi)))
    masses = objects(mass_of(pi, own) for own in classes)
    waiting = []
    for k, own in enumerate(chances.T):
        if (side := sign(half_norm(Vector(own - masses), approach.domain) - level)) > 0:
            return False
        waiting += [k] * (side == 0)

    def reaches_limit(law: Vector, k: int) -> bool:
        """Classes that stay short of mass get no more; those with their due match the target."""
        gaps = (law - pi).numerators
        return not any(
            (sign(chance - mass) < 0 and mass_of(law, states) != chance)
            or (mass and chance == mass and gaps[states].any())
            for states, chance, mass in zip(classes, chances[:, k], masses)
        )

    for k in waiting:
        walk, steps = ExactWalk(approach.operator, approach.among([k]).starts), period
        while not reaches_limit(split(walk.at(steps))[0], k):
            if steps >= len(pi):  # what ever becomes 0 does so within this many steps
                return False
            steps *= 2
    return True

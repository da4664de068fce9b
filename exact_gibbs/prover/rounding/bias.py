"""The bias of a kernel: the total variation between its stationary law μ and the target π.

A small residual does not bound it, since a slow chain magnifies residuals by its hitting times.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from itertools import starmap
from math import inf
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx, fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.extremes import as_sympy, half_norm, largest, total
from exact_gibbs.algebra.linalg.float_solvers import anchored_solver
from exact_gibbs.algebra.linalg.numerical import as_balls, ball_copy, enclosed_vector
from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.scalars.balls import refine
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.vectors import Array, Vector, boxed, objects
from exact_gibbs.errors import KernelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.chains import chain_of
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.markov.chain import Chain
from exact_gibbs.markov.stationary import restricted
from exact_gibbs.targets.target import Target

_BITS = 160  # of the balls; far more than a float's, so that their radii hide no residual
_SOLVED = 1100  # states, up to which ball arithmetic solves the whole system in seconds
_SOLVED_FINELY = 300  # and up to which it can do so again with thousands of bits
_SOLVED_RADIUS = 1e-15  # of a bias from a solution; a wider ball is tried again with more bits
_SHARP = 1e-9  # an error that is this small needs no better guess at the law


def exact_bias(chain: Chain[Any], domain: Domain) -> sp.Expr:
    """The largest total variation between π and the stationary law of a closed class.

    That law is 0 outside its class, so all the mass that π has there counts as a difference.
    """
    distances = []
    for places, law in chain.closed_laws:
        pi_inside = Vector(chain.law.numerators[places], chain.law.denominator)
        distances.append(total([half_norm(law - pi_inside, domain), (1 - pi_inside.total()) / 2]))
    return as_sympy(largest(distances, domain))


def bias_bounds(kernel: Kernel, target: Target, goal: fmpq) -> tuple[fmpq, fmpq]:
    """Rigorous bounds for a kernel without parameters; (0, 1) unless it has one closed class.

    The methods are tried from the cheapest, until the bias is shown to be at most `goal`, or is
    over twice that and known to three digits. Each gives true bounds, so they are intersected.
    """
    low, high = ZERO, ONE
    with suppress(TooLargeError, UndecidedError, KernelError):
        chain = chain_of(kernel, target)
        if len(chain.classes.closed_members) > 1:
            return low, high
        for method in (_by_hitting_times, _by_balance, _by_solving):
            if (method, target) not in kernel.memo:
                kernel.memo[method, target] = _bounds_by(method, chain)
            below, above = kernel.memo[method, target]
            low, high = max(low, below), min(high, above)
            if high <= goal or (low > 2 * goal and high - low < low / 1000):
                break
    return low, high


def longest_hitting_time(chain: Chain[Any]) -> float:
    """A bound on the mean times to hit the likeliest state; infinite if none is found.

    Times are bounded within the one closed class only, so there must be no other states.
    """
    if len(chain.classes.transient):
        return inf
    with ctx.workprec(_BITS):
        operator, pi = _closed_class(chain)
        longest = _hitting_time(operator, ball_copy(operator), _heaviest(pi))
        return inf if longest is None else float(longest.upper())


def _closed_class(chain: Chain[Any]) -> tuple[Operator, Array]:
    """The operator on the one closed class, and balls around the target's probabilities there."""
    (places,) = chain.classes.closed_members
    return restricted(chain.operator, places), as_balls(chain.enclosed().law.numerators[places])


def _bounds_by(
    method: Callable[[Operator, Array], arb | None], chain: Chain[Any]
) -> tuple[fmpq, fmpq]:
    """The ends of the ball that a method puts around the bias; 0 and 1 if it finds none."""
    with ctx.workprec(_BITS), suppress(TooLargeError):
        bias = method(*_closed_class(chain))
        if bias is not None and bias.is_finite():
            return bias.lower().fmpq(), bias.upper().fmpq()
    return ZERO, ONE


def _heaviest(pi: Array) -> int:
    """The likeliest state. Any would give a true bound, but this is often the quickest to hit."""
    return int(np.argmax([float(ball) for ball in pi]))


def _hitting_time(operator: Operator, balls: Operator, anchor: int) -> arb | None:
    """A bound on the mean times to hit one state.

    Floats propose the times t; t − Kt ≥ c > 0 off that state bounds them by max t / c.
    """
    times = anchored_solver(operator, anchor, False)(np.ones(operator.shape[0]))
    if not np.isfinite(times).all() or times.min() < 0:
        return None
    times = objects(map(arb, times))
    drops = np.delete(times - balls.act(times, False), anchor)
    if not all(drop > 0 for drop in drops):
        return None
    return max(times) / min((drop.lower() for drop in drops), default=arb(1))


def _distance(law: Array, pi: Array) -> arb:
    """Total variation, where π may have further mass elsewhere."""
    return (np.abs(law - pi).sum() + 1 - pi.sum()) / 2


def _by_hitting_times(operator: Operator, pi: Array) -> arb | None:
    """TV(μ, ν) ≤ ‖νK − ν‖₁ · T for any law ν, if T bounds the mean times to hit one state.

    ν is π at first. If that is not sharp, floats correct it towards μ.
    """
    balls, anchor = ball_copy(operator), _heaviest(pi)
    if (longest := _hitting_time(operator, balls, anchor)) is None:
        return None
    guess = objects(ball.mid() for ball in pi)
    residual = balls.act(guess, True) - guess
    if not np.abs(residual).sum() * longest < _SHARP:
        correct = anchored_solver(operator, anchor, True)
        for _ in range(2):  # iterative refinement; the bound holds whatever guess comes of it
            step = np.nan_to_num(correct(np.array([float(ball) for ball in residual])))
            guess = objects(abs(ball + change).mid() for ball, change in zip(guess, step))
            residual = balls.act(guess, True) - guess
    total = guess.sum()
    error = np.abs(residual).sum() / total * longest
    return _distance(guess / boxed(total), pi) + arb(0, error.upper())


def _by_balance(operator: Operator, pi: Array) -> arb | None:
    """If each flow is within a factor ρ of the flow back, μ/π is within ρ^N (the tree theorem).

    This needs no mixing at all, so it serves at low temperature.
    """
    rows, columns, values = entries = ball_copy(operator).entries()
    mirror = entries.find(columns, rows, len(pi))
    if mirror is None or not all(ball > 0 for ball in pi):
        return None
    flows = pi[rows] * values.numerators
    ratio = max(ball.upper() for ball in flows / flows[mirror])
    error = ratio ** len(pi) - 1 + abs(1 - pi.sum())
    return arb(0).union(error) if error < 1 else None


def _by_solving(operator: Operator, pi: Array) -> arb | None:
    """From μ itself: μ(K − I) = 0, with the first equation replaced by Σ μ = 1."""
    size = len(pi)

    def attempt() -> arb | None:
        """The bias at the working precision; None if its ball is too wide."""
        matrix = ball_copy(operator).dense()[0]
        matrix[np.diag_indices(size)] -= 1
        matrix[:, 0] = 1
        right_side = arb_mat(size, 1, [1] + [0] * (size - 1))
        law = arb_mat(matrix.T.tolist()).solve(right_side, nonstop=True)
        bias = _distance(objects(law.entries()), pi)
        return bias if bias.rad() < _SOLVED_RADIUS else None

    if size > _SOLVED:
        return None
    return refine(attempt, (256, 1024, 4096) if size <= _SOLVED_FINELY else (256,))


def enclosed_bias(chain: Chain[Any]) -> arb:
    """A ball around `exact_bias`, at the working precision."""
    balls = chain.enclosed()
    pi = enclosed_vector(balls.law)

    def distance(places: Array, law: Vector) -> arb:
        """The target's mass outside the class is 1 less its mass inside."""
        inside = np.abs(enclosed_vector(law) - pi[places]).sum()
        return arb(inside + 1 - pi[places].sum()) / 2

    return reduce(arb.max, starmap(distance, balls.closed_laws)).nonnegative_part()

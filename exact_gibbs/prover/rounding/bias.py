"""The bias of a kernel: the total variation between its stationary law μ and the target π.

A small residual does not bound it, since a slow chain magnifies residuals by its hitting times.
"""

from collections.abc import Callable
from contextlib import suppress
from math import inf

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx, fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.extremes import as_sympy, half_norm, largest, total
from exact_gibbs.algebra.linalg.numerical import anchored_solver, ball_copy
from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.conversion import quotient
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, boxed, objects
from exact_gibbs.errors import KernelError, TooLargeError, UndecidedError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.reference import chain_of
from exact_gibbs.markov.stationary import restricted
from exact_gibbs.targets.target import Target

_BITS = 160
_DENSE = 1100  # states, up to which ball arithmetic may solve the whole system


def exact_bias(kernel: Kernel, target: Target, domain: Domain) -> sp.Expr:
    """The largest over the closed classes."""
    pi = target.law_on(chain_of(kernel, target).states)
    distances = []
    for own, law in chain_of(kernel, target).closed_laws:
        inside = Vector(pi.numerators[own], pi.denominator)
        distances.append(total([half_norm(law - inside, domain), (1 - inside.total()) / 2]))
    return as_sympy(largest(distances, domain))


def bias_bounds(kernel: Kernel, target: Target, goal: fmpq) -> tuple[fmpq, fmpq]:
    """Rigorous bounds for a kernel without parameters; (0, 1) unless it has one closed class.

    The methods are tried from the cheapest, until the bias is shown to be at most `goal`, or is
    known to three digits.
    """
    low, high = ZERO, ONE
    with suppress(TooLargeError, UndecidedError, KernelError):
        if chain_of(kernel, target).classes.closed.sum() > 1:
            return low, high
        for method in (_by_hitting_times, _by_balance, _by_solving):
            if (method, target) not in kernel.memo:
                kernel.memo[method, target] = _bounds_by(method, kernel, target)
            below, above = kernel.memo[method, target]
            low, high = max(low, below), min(high, above)
            if high <= goal or (low > 2 * goal and high - low < low / 1000):
                break
    return low, high


def longest_hitting_time(kernel: Kernel, target: Target) -> float:
    """A T for the bound of `_by_hitting_times`; infinite if none is found."""
    operator, pi = _closed_class(kernel, target)
    with ctx.workprec(_BITS):
        longest = _hitting_time(operator, ball_copy(operator), _heaviest(pi))
        is_whole = len(pi) == len(chain_of(kernel, target).states)
        return float(longest.upper()) if longest is not None and is_whole else inf


def _closed_class(kernel: Kernel, target: Target) -> tuple[Operator, Array]:
    """The kernel on its one closed class, and balls around the target's probabilities there."""
    chain = chain_of(kernel, target)
    operator, states = chain.operator, chain.states
    parts = chain_of(kernel, target).classes
    places = parts.members[int(np.argmax(parts.closed))]
    table = Table.of(target.law_on(states).numerators[places])
    with ctx.workprec(_BITS):
        scale = enclose(quotient(target.law_vector.denominator, 1))
        balls = [enclose(value, None) / scale for value in table.values]
    return restricted(operator, places), objects(balls)[table.which]


def _bounds_by(
    method: Callable[[Operator, Array], arb | None], kernel: Kernel, target: Target
) -> tuple[fmpq, fmpq]:
    with ctx.workprec(_BITS), suppress(TooLargeError):
        bias = method(*_closed_class(kernel, target))
        if bias is not None and bias.is_finite():
            return bias.lower().fmpq(), bias.upper().fmpq()
    return ZERO, ONE


def _heaviest(pi: Array) -> int:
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
    """TV(μ, ν) ≤ ‖νK − ν‖₁ · T for any law ν, if T bounds the mean times to hit one state."""
    balls, anchor = ball_copy(operator), _heaviest(pi)
    if (longest := _hitting_time(operator, balls, anchor)) is None:
        return None
    guess = objects(ball.mid() for ball in pi)
    residual = balls.act(guess, True) - guess
    if not np.abs(residual).sum() * longest < 1e-9:
        correct = anchored_solver(operator, anchor, True)
        for _ in range(2):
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
    size = len(pi)
    if size > _DENSE:
        return None
    for bits in (256, 1024, 4096)[: 3 if size <= 300 else 1]:
        with ctx.workprec(bits):
            matrix = ball_copy(operator).dense()[0]
            matrix[np.diag_indices(size)] -= 1
            matrix[:, 0] = 1
            first = arb_mat(size, 1, [1] + [0] * (size - 1))
            law = arb_mat(matrix.T.tolist()).solve(first, nonstop=True)
            found = _distance(objects(law.entries()), pi)
        if found.rad() < 1e-15:
            return found
    return None

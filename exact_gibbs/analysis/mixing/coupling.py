"""Upper bounds on the mixing time that need no list of states: Dobrushin's, and coupon collecting.

The influence of j on i is the most that changing j alone moves the conditional of i, in total
variation. If two copies of a Gibbs sampler are coupled, their chances of disagreeing at each
variable are then multiplied by a matrix at each update, and d variables that shrink by 1 − s a
step agree, but for a chance ε, after ln(d/ε)/s steps.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
import sympy as sp

from exact_gibbs import budget
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.extremes import (
    Value,
    as_sympy,
    half_norm,
    largest,
    smallest,
    total,
)
from exact_gibbs.algebra.scalars.balls import ball_sign, bounds, enclose, sign
from exact_gibbs.algebra.scalars.conversion import Scalar, parameters, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import key
from exact_gibbs.algebra.scalars.vectors import Array, Table, Vector, objects, row_numbers
from exact_gibbs.analysis.closed_forms.closed_form import n
from exact_gibbs.analysis.mixing.mixing_times import first_true, read_epsilon
from exact_gibbs.analysis.special_cases import (
    Exceptions,
    Formulas,
    exceptions_to,
    show_exceptions,
)
from exact_gibbs.errors import KernelError, TooLargeError
from exact_gibbs.kernels.gibbs import Gibbs, gibbs
from exact_gibbs.kernels.kernel import Composition, Fixing, Kernel
from exact_gibbs.kernels.local import Update, show_block
from exact_gibbs.kernels.reference import critical_values, require_kernel
from exact_gibbs.kernels.scans import Mixture, random_scan
from exact_gibbs.targets.target import Target
from exact_gibbs.text import typeset

_CELLS = 2**16  # of one variable's conditional table
_TAIL_WORK = 223  # times terms²; the default budget then reaches 2¹⁴ terms


@dataclass(frozen=True, repr=False)
class Dobrushin:
    """`influence[i, j]` is that of variable j on i, and `coefficient` is the largest row sum.

    `mixing_time` is the bound, in steps. It is None where the hypothesis fails, and `reason` then
    says why. Where that depends on a parameter it is piecewise, with `oo` for no bound.
    """

    influence: sp.ImmutableSparseMatrix
    coefficient: sp.Expr
    mixing_time: sp.Expr | None
    reason: str
    exceptions: Exceptions = ()
    """The values of the parameters at which these figures are wrong."""

    def __repr__(self) -> str:
        bound = self.reason or f"mixing time <= {typeset.figure(self.mixing_time)}"
        bound += show_exceptions(self.exceptions)
        return f"Dobrushin coefficient {typeset.figure(self.coefficient)}; {bound}"


@dataclass(frozen=True, repr=False)
class CouponCollector:
    """`tail` is the chance that some update is still unused after `eg.n` steps; `mean` is the wait.

    If the updates redraw independent blocks, `tail` bounds separation and total variation, and
    `mixing_time` is the least n at which it is at most ε. Otherwise that is None, with a `reason`.
    """

    tail: sp.Expr | None
    mean: sp.Expr | None
    mixing_time: sp.Expr | None
    reason: str
    exceptions: Exceptions = ()
    """The values of the parameters at which these figures are wrong."""

    def __repr__(self) -> str:
        bound = self.reason or f"mixing time <= {self.mixing_time}"
        bound += show_exceptions(self.exceptions)
        if self.mean is None:
            return bound
        return f"all are updated after {typeset.figure(self.mean)} steps on average; {bound}"


B = TypeVar("B", Dobrushin, CouponCollector)


def _read_sampler(kernel: Kernel | Target) -> Kernel:
    kernel = random_scan(kernel) if isinstance(kernel, Target) else require_kernel(kernel)
    if kernel.target is None:
        raise KernelError(
            "this bound is about variables, and a bare matrix has none; give a target"
        )
    return kernel


def _shares(kernel: Kernel) -> list[tuple[Scalar, Kernel]]:
    """The updates of a random scan with their weights. Anything else is one update."""
    if not isinstance(kernel, Mixture):
        return [(ONE, kernel)]
    pairs = zip(kernel.weights, kernel.parts)
    return [(w * share, leaf) for w, part in pairs if w for share, leaf in _shares(part)]


def _unfit(kernel: Kernel, updates: Sequence[Kernel], single: bool) -> str:
    """Why these are not Gibbs updates of the target that cover its variables, if they are not."""
    for update in updates:
        plain = isinstance(update, Gibbs) and not update.collapsed and update.base is kernel.base
        if not plain or (single and len(update.writes) > 1):
            kind = "one variable" if single else "a block"
            return f"{update.name} is not the Gibbs update of {kind} of the target"
    space, written = kernel.space, set(kernel.writes)
    idle = [name for i, name in enumerate(space.names) if space.sizes[i] > 1 and i not in written]
    return f"{idle[0]} is never updated" if idle else ""


def _conditionals(update: Update) -> tuple[Array, Array, list[Vector]]:
    """For each context whether it has a law, and which; and the distinct laws."""
    contexts, width = update.space.sub(update.reads), update.space.sub(update.block).size
    if contexts.size * width > _CELLS:
        raise TooLargeError(
            f"the conditional of {update.name} has more than {_CELLS:,} cells; give the weight as "
            "factors of few variables each"
        )
    (starts, choices, table), rows = update.laws(contexts.everything())
    table = Table.of(table.values).take(table.which)
    places = np.full((len(starts) - 1, width), len(table.values))
    places[row_numbers(starts), choices] = table.which
    distinct, which = np.unique(places, axis=0, return_inverse=True)
    laws = [Vector(own) for own in objects([*table.values, ZERO])[distinct]]
    return rows >= 0, np.where(rows >= 0, which.ravel()[rows], -1), laws


def _influences(update: Update, domain: Domain) -> tuple[list[Value], bool]:
    """Those of the variables that the update reads, and whether every context has a law."""
    defined, which, laws = _conditionals(update)
    cube, found = which.reshape(update.space.sub(update.reads).sizes), []
    for axis in range(cube.ndim):
        lines = np.unique(np.moveaxis(cube, axis, -1).reshape(-1, cube.shape[axis]), axis=0)
        pairs = {pair for line in lines.tolist() for pair in combinations({*line} - {-1}, 2)}
        found.append(
            largest([half_norm(laws[a] - laws[b], domain) for a, b in pairs] or [ZERO], domain)
        )
    return found, bool(defined.all())


def _scaled(weight: Scalar, value: Value) -> Value:
    return to_sympy(weight) * value if isinstance(value, sp.Basic) else weight * value


def _ceiling(steps: sp.Expr) -> sp.Expr:
    """SymPy's own may never finish on a number of a hundred digits."""
    if steps.free_symbols:
        return sp.ceiling(steps)
    bits = int(bounds(steps)[1].ceil()).bit_length()
    return sp.Integer(int(bounds(steps, bits + 64)[1].ceil()))


def dobrushin(kernel: Kernel | Target, epsilon: Any = "1/4") -> Dobrushin:
    """Dobrushin's influence matrix, and the path-coupling bound on the mixing time.

    The bound is for a random or systematic scan of single-site Gibbs updates. A target stands for
    its uniform random scan, where it is ⌈d·ln(d/ε)/(1 − coefficient)⌉, or less by column sums.

    >>> import exact_gibbs as eg
    >>> dobrushin(eg.models.ising(eg.models.complete(4), "3/2"))
    Dobrushin coefficient 3/5 ≈ 0.6; mixing time <= 28
    """
    sampler, level = _read_sampler(kernel), read_epsilon(epsilon)

    def figures(bound: Dobrushin) -> dict[Any, sp.Expr]:
        steps = sp.oo if bound.mixing_time is None else bound.mixing_time
        return {**bound.influence.todok(), "steps": steps}

    return _with_exceptions(sampler, lambda chain: _dobrushin(chain, level), figures)


def _with_exceptions(
    kernel: Kernel, bound_of: Callable[[Kernel], B], figures: Callable[[B], dict[Any, sp.Expr]]
) -> B:
    """A bound, with the values of the parameters at which some of its figures are wrong."""
    general = bound_of(kernel)

    def derive(fixing: Fixing) -> Formulas:
        chain = fixing.kernel(kernel)
        bound = general if chain is kernel else bound_of(chain)
        return Formulas(figures(bound), chain.domain, critical_values(chain, graph=True))

    if not kernel.parameters:
        return general
    return replace(general, exceptions=exceptions_to(derive(Fixing({})), derive, sp.S.Zero))


def _dobrushin(kernel: Kernel, level: Scalar) -> Dobrushin:
    space, domain = kernel.space, kernel.domain
    known: dict[Hashable, tuple[list[Value], bool]] = {}
    rows: dict[int, dict[int, Value]] = {}
    undefined = ""
    for i, name in enumerate(space.names):
        update = gibbs(kernel.base, name)
        assert isinstance(update, Update)
        if space.sizes[i] > 1:
            if update.signature not in known:
                known[update.signature] = _influences(update, domain)
            values, whole = known[update.signature]
            rows[i] = {j: v for j, v in zip(update.reads, values) if space.sizes[j] > 1}
            undefined = undefined or f"some neighbours leave {name} no possible value" * (not whole)
    cells = {(i, j): as_sympy(value) for i, row in rows.items() for j, value in row.items()}
    matrix = sp.ImmutableSparseMatrix(len(space.names), len(space.names), cells)
    coefficient = largest([total(row.values()) for row in rows.values()] or [ZERO], domain)

    sweeps = isinstance(kernel, Composition)
    shares = [(ONE, part) for part in kernel.phases] if sweeps else _shares(kernel)
    if not (cause := _unfit(kernel, [part for _, part in shares], True) or undefined):
        slack = total([ONE, -coefficient]) if sweeps or not rows else _slack(rows, shares, domain)
        signs = {-1, 1} if isinstance(slack, sp.Basic) else domain.signs(slack)
        if 1 in signs:
            bound = sp.oo
            if level:
                bound = _ceiling(sp.log(sp.Max(1, len(rows) / to_sympy(level))) / as_sympy(slack))
            if signs != {1} and level:
                bound = sp.Piecewise(
                    (bound, sp.Gt(as_sympy(slack), 0, evaluate=False)), (sp.oo, True)
                )
            return Dobrushin(matrix, as_sympy(coefficient), bound, "")
        cause = "the influences on some variable sum to 1 or more"
    return Dobrushin(matrix, as_sympy(coefficient), None, f"no bound, since {cause}")


def _slack(
    rows: dict[int, dict[int, Value]], shares: list[tuple[Scalar, Kernel]], domain: Domain
) -> Value:
    """1 − the smaller of the row and column norms of I − W + W·influence."""
    weights = dict.fromkeys(rows, ZERO)
    for share, update in shares:
        weights[update.writes[0]] = weights.get(update.writes[0], ZERO) + share
    by_row, by_column = ({i: [weights[i]] for i in rows} for _ in range(2))
    for i, row in rows.items():
        for j, value in row.items():
            by_row[i].append(-_scaled(weights[i], value))
            by_column[j].append(by_row[i][-1])
    return largest((smallest(map(total, s.values()), domain) for s in (by_row, by_column)), domain)


def _missed(weights: Sequence[Scalar]) -> list[tuple[int, Scalar]]:
    """Inclusion and exclusion: the tail is Σ count·(1 − weight)ⁿ over these pairs."""
    table = Table.of(weights)
    terms = [(-1, ZERO)]
    for weight, copies in zip(table.values, np.bincount(table.which).tolist()):
        count = len(terms) * (copies + 1)
        budget.spend(
            _TAIL_WORK * count**2, f"a tail of {count:,} terms", "use fewer distinct weights"
        )
        signed = [(-1) ** k * int(sp.binomial(copies, k)) for k in range(copies + 1)]
        pairs = [(c * b, own + k * weight) for c, own in terms for k, b in enumerate(signed)]
        counts: Counter[Any] = Counter()
        for count, own in pairs:
            counts[key(own)] += count
        terms = list({key(own): (counts[key(own)], own) for _, own in pairs}.values())
    return [(count, weight) for count, weight in terms if count and weight]


def coupon_collector(kernel: Kernel | Target, epsilon: Any = "1/4") -> CouponCollector:
    """How long a random scan takes to use every update, and the bound that this gives.

    A target stands for its uniform random scan.

    >>> import exact_gibbs as eg
    >>> cube = coupon_collector(eg.Target(dict.fromkeys("abcd", [0, 1])))
    >>> cube.tail.subs(eg.n, 4), cube.mean, cube.mixing_time
    (29/32, 25/3, 10)
    """
    sampler, level = _read_sampler(kernel), read_epsilon(epsilon)

    def figures(bound: CouponCollector) -> dict[Any, sp.Expr]:
        named = {"tail": bound.tail, "mean": bound.mean, "steps": bound.mixing_time}
        return {name: figure for name, figure in named.items() if figure is not None}

    return _with_exceptions(sampler, lambda chain: _coupon_collector(chain, level), figures)


def _coupon_collector(kernel: Kernel, level: Scalar) -> CouponCollector:
    if not isinstance(kernel, Mixture):
        return CouponCollector(None, None, None, "no bound, since this is not a random scan")
    shares = _shares(kernel)
    weights: dict[tuple[int, ...], Scalar] = {}
    for share, update in shares:
        block = tuple(sorted(update.writes))
        weights[block] = weights.get(block, ZERO) + share
    terms = _missed([weight for block, weight in weights.items() if block])
    tail = sp.Add(*(count * to_sympy(1 - weight) ** n for count, weight in terms))
    mean = to_sympy(sum((count / weight for count, weight in terms), ZERO))
    cause = _unfit(kernel, [update for _, update in shares], False)
    for _, update in shares if not cause else ():
        assert isinstance(update, Update)
        if len(_conditionals(update)[2]) > 1:
            cause = f"the conditional of {show_block(kernel.base, update.block)} depends on others"
            break
    if cause:
        return CouponCollector(tail, mean, None, f"no bound, since {cause}")
    if any(map(parameters, weights.values())):
        return CouponCollector(tail, mean, None, "the number of steps needs values for the weights")

    def within(steps: int) -> bool:
        def excess(number: Any) -> Any:
            return sum(count * number(1 - w) ** steps for count, w in terms) - number(level)

        return (ball_sign(lambda: excess(enclose)) or sign(excess(lambda value: value))) <= 0

    bound = sp.Integer(first_true(within)) if level or len(weights) == 1 else sp.oo
    return CouponCollector(tail, mean, bound, "")

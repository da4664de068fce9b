"""The law of a move, in normal forms: the density of its new values, and the chance of each way.

A chance such as min(1, r) has no single form. So it is computed once for each *case*: each way to
give signs to the forms that it compares. Some cases may hold at no state, which does no harm to a
proof that covers them all.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.algebra.scalars.vectors import Array, objects
from exact_gibbs.algebra.terms.graph import Term
from exact_gibbs.algebra.terms.inversion import Ends, inverted
from exact_gibbs.algebra.terms.normal_form import Algebra, atoms_in, denominator, form_key, slope
from exact_gibbs.errors import UndecidedError
from exact_gibbs.kernels.continuous.moves import Move, Part, Steps, draws_in
from exact_gibbs.targets.continuous.densities import NEW, Densities, family_of
from exact_gibbs.targets.continuous.families import Named

T = TypeVar("T")

_MOST_CASES = 256  # eight comparisons; a Metropolis test has one to three


class Proposal(NamedTuple):
    """The law of a move's new values, before any test."""

    log_density: Scalar
    images: dict[int, Ends]
    """By variable, the interval on which that is the density."""
    positive: tuple[Scalar, ...]
    """As in `Inverse`."""
    spreads: tuple[Scalar, ...]
    """Jacobians and determinants. Where one is 0, there is no density."""


def proposal_of(densities: Densities, move: Move) -> Proposal:
    """By the change of variables: the density of the draw at z(y), times |dz/dy|."""
    return densities.memo.once(move.parts, lambda: _proposal(densities, move.parts))


def _proposal(densities: Densities, parts: Sequence[Part]) -> Proposal:
    algebra, names = densities.algebra, densities.space.names
    total: Scalar = ZERO
    images: dict[int, Ends] = {}
    positive, spreads = list[Scalar](), list[Scalar]()
    for part in parts:
        new = [NEW.format(names[i]) for i in part.variables]
        if len(part.draws) > 1 or len(new) > 1:
            offsets, covariance = linear_in_normals(algebra, part)
            try:
                precision, determinant = algebra.inverse(covariance)
            except ZeroDivisionError:
                raise UndecidedError("the new values have a singular covariance") from None
            deviations = objects(map(algebra.symbol, new)) - offsets
            total -= (deviations @ precision @ deviations + algebra.log(determinant)) / 2
            total -= len(new) * algebra.log(2 * algebra.apply("pi")) / 2
            spreads.append(determinant)
            images |= dict.fromkeys(part.variables, (None, None))
            continue
        (draw,), function = part.draws, algebra.of(part.functions[0])
        z, image, unsure = inverted(algebra, function, draw.value, algebra.symbol(new[0]))
        spreads.append(algebra.derivative(z, new[0]))
        total += _standard(algebra, draw, z) + algebra.log(spreads[-1])
        images[part.variables[0]] = image
        positive += unsure
    return Proposal(algebra.reduced(total), images, tuple(positive), tuple(spreads))


def linear_in_normals(algebra: Algebra, part: Part) -> tuple[Array, Array]:
    """The mean m and the covariance J·Jᵀ of m + J·z."""
    names = [draw.value for draw in part.draws]
    values = [algebra.of(function) for function in part.functions]
    slopes = objects(algebra.derivative(v, name) for v in values for name in names)
    if {*map(family_of, names)} - {"normal"} or not algebra.inputs(*slopes).isdisjoint(names):
        raise UndecidedError("the new values are not linear in their normal draws")
    jacobian = slopes.reshape(len(values), len(names))
    means = objects(algebra.substituted(v, dict.fromkeys(names, ZERO)) for v in values)
    return means, np.frompyfunc(lambda v: algebra.reduced(ZERO + v), 1, 1)(jacobian @ jacobian.T)


def _standard(algebra: Algebra, draw: Term, z: Scalar) -> Scalar:
    """The log-density of a draw."""
    family, given = family_of(draw.value), [algebra.of(each) for each in draw.args]
    if family == "uniform":
        return ZERO
    if family == "student":
        (n,) = given
        constant = algebra.apply("lgamma", (n + 1) / 2) - algebra.apply("lgamma", n / 2)
        constant -= algebra.log(n * algebra.apply("pi")) / 2
        return constant - (n + 1) / 2 * algebra.log(algebra.reduced(1 + z**2 / n))
    parameters = {"normal": [ZERO, ONE], "gamma": [*given, ONE], "beta": given}[family]
    return Named(family, dict(zip("ab", parameters))).log_density(algebra, z)


class Case:
    """Signs for some forms. Asked for another, it takes +, and leaves the − case for later.

    A tie is a case too where it may have positive probability, as for β·(y − x) at β = 0.
    """

    def __init__(self, algebra: Algebra, signs: dict[Any, tuple[Scalar, int]], later: list[Any]):
        self.algebra, self._signs, self._later = algebra, signs, later

    @property
    def conditions(self) -> tuple[Scalar, ...]:
        """The forms that are positive in this case. A tie gives 0, so that no probe is in it."""
        return tuple(sign * form for form, sign in self._signs.values())

    def sign(self, value: Scalar) -> int:
        signs = self.algebra.signs
        sign, rest = signs.split(self.algebra.reduced(value))
        if not sign or rest == 1:
            return sign
        if (key := form_key(rest)) not in self._signs:
            may_tie = signs.parameters_in(rest) and signs.may_vanish(rest)
            others = (0, -1) if may_tie else (-1,)
            self._later += ({**self._signs, key: (rest, other)} for other in others)
            self._signs[key] = rest, 1
        return sign * self._signs[key][1]

    def simplified(self, value: Scalar) -> Scalar:
        """The form; or 0, if it is a multiple of each factor that can cause one of the ties."""
        bottom = form_key(denominator(value))
        for tied in (form for form, sign in self._signs.values() if not sign):
            causes = self.algebra.signs.vanishing_factors(tied)
            if all(form_key(denominator(value / cause)) == bottom for cause in causes):
                return ZERO
        return value

    def order(self, left: Scalar, right: Scalar) -> int:
        """The sign of left − right. That of r − 1 is asked as that of log r, as code asks both."""
        algebra = self.algebra
        if (known := algebra.signs.of(algebra.reduced(left - right))) is not None:
            return known
        if algebra.signs.of(left) == algebra.signs.of(right) == 1:
            return self.sign(algebra.log(left) - algebra.log(right))
        return self.sign(left - right)


def in_each_case(algebra: Algebra, compute: Callable[[Case], T]) -> Iterator[tuple[Case, T]]:
    later: list[dict[Any, tuple[Scalar, int]]] = [{}]
    for _ in range(_MOST_CASES):
        case = Case(algebra, later.pop(), later)
        yield case, compute(case)
        if not later:
            return
    raise UndecidedError(f"its comparisons have over {_MOST_CASES} cases")


def threshold(algebra: Algebra, difference: Scalar, uniform: str) -> tuple[Scalar, int]:
    """The value of a uniform at which a form is 0, and the sign of the form above that.

    The form must be linear in the uniform or in its logarithm.
    """
    u = algebra.symbol(uniform)
    for inner in (u, algebra.log(u)):
        rise = slope(difference, atoms_in(inner)[0])
        if not rise or uniform in algebra.inputs(rise, rest := difference - rise * inner):
            continue
        if sign := algebra.signs.of(rise):
            root = algebra.reduced(-rest / rise)
            return root if inner is u else algebra.exp(root), sign
    raise UndecidedError("a uniform, or its logarithm, is not compared with a plain threshold")


def chance_of(steps: Steps, case: Case, form: Callable[[Term], Scalar]) -> Scalar:
    """The probability of these options. Each uniform is narrowed to an interval by its tests."""
    algebra, chance = case.algebra, ONE
    intervals: dict[str, tuple[Scalar, Scalar]] = {}
    for fork, option in steps:
        if not fork.signs:
            chance *= form(fork.terms[option])
            continue
        left, right = map(form, fork.terms)
        uniforms = draws_in(fork) & algebra.inputs(difference := algebra.reduced(left - right))
        if not uniforms:
            if (case.order(left, right) in fork.signs) != option:
                return ZERO
            continue
        (uniform,) = uniforms
        cut, sign_above = threshold(algebra, difference, uniform)
        low, high = intervals.get(uniform, (ZERO, ONE))
        if (sign_above in fork.signs) == option:
            low = cut if case.order(cut, low) > 0 else low
        else:
            high = cut if case.order(cut, high) < 0 else high
        if case.order(high, low) <= 0:
            return ZERO
        intervals[uniform] = low, high
    for low, high in intervals.values():
        chance *= high - low
    return algebra.reduced(chance)

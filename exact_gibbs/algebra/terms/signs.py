"""The sign that a normal form has at almost every state, for all values of the parameters.

An analytic function of the variables vanishes on a set of measure 0, which no density notices. One
with a corner may vanish on a whole region, as x + |x| does. A single value of a parameter matters
too. So a factor without variables must never be 0, and one such as a + b·x² must not vanish for all
x at any value of a and b.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from flint import fmpq

from exact_gibbs.algebra.assumptions.inequalities import ANY, Range, signs_on_box
from exact_gibbs.algebra.scalars.balls import ball_sign
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import Ratio, Scalar, factors
from exact_gibbs.algebra.terms.evaluation import Evaluation
from exact_gibbs.algebra.terms.normal_form import (
    Algebra,
    Atom,
    atoms_in,
    coefficients,
    denominator,
    form_key,
)
from exact_gibbs.errors import ExactGibbsError

POSITIVE, UNIT = Range(ZERO), Range(ZERO, ONE)
_AROUND_PI = Range(fmpq(3), fmpq(4))


class Signs:
    """What is known of the signs of one algebra's forms."""

    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra
        self._of_factors: dict[Any, int | None] = {}
        self._ranges: dict[int, Range] = {}
        self._never_null: set[Any] = set()
        """The factors that are shown not to be the zero function at any value of the parameters."""
        self.supposed: list[Scalar] = []
        """The forms that are positive only by `suppose`."""

    def of(self, value: Scalar) -> int | None:
        """−1, 0 or 1; None if it is not known to have one sign."""
        sign, rest = self.split(value)
        return sign if rest == 1 else None

    def split(self, value: Scalar) -> tuple[int, Scalar]:
        """A sign, and the product of the factors of unknown sign. Together they have its sign."""
        scale, parts = factors(value)
        sign, rest = int(scale > 0) - int(scale < 0), ONE
        for factor, power in parts:
            if power % 2 == 0 and self._has_negligible_zeros(factor):
                continue
            if known := self._of_factor(factor):
                sign *= known ** abs(power)
            else:
                rest *= factor ** (2 - power % 2)
        return sign, rest

    def is_never_negative(self, value: Scalar) -> bool:
        sign, rest = self.split(value)
        odd = (factor for factor, power in factors(rest)[1] if power % 2)
        return sign >= 0 and all(-1 not in self._possible(factor) for factor in odd)

    def may_vanish(self, value: Scalar) -> bool:
        """Whether it may be 0 on a region of the states, or at some values of the parameters."""
        return not value or any(True for _ in self.vanishing_factors(value))

    def vanishing_factors(self, value: Scalar) -> Iterator[Scalar]:
        """The irreducible factors for which `may_vanish` holds."""
        parts = (factor for factor, _ in factors(value)[1])
        doubtful = (f for f in parts if not (self._has_negligible_zeros(f) or self._of_factor(f)))
        return (factor for factor in doubtful if 0 in self._possible(factor))

    def is_never_zero(self, value: Scalar) -> bool:
        """At every single state, and not just at almost every one."""
        return bool(value) and all(
            (self.is_of_parameters(factor) or self._algebra.is_analytic(factor))
            and 0 not in self._possible(factor)
            for factor, _ in factors(value)[1]
        )

    def _has_negligible_zeros(self, factor: Scalar) -> bool:
        if self.is_of_parameters(factor) or not self._algebra.is_analytic(factor):
            return False
        if not self.parameters_in(factor) or (key := form_key(factor)) in self._never_null:
            return True
        if is_shown := self._has_lasting_term(factor) or 0 not in self._possible(factor):
            self._never_null.add(key)
        return is_shown

    def _has_lasting_term(self, polynomial: Scalar) -> bool:
        """Whether it has a coefficient that never vanishes, in an atom that no others can cancel.

        Atoms that share a variable may cancel: Φ(y) + Φ(−y) is 1, and √(y² + a) is y at a = 0. But
        variables and the logarithms of their irreducible polynomials are algebraically independent.
        """
        atoms = {i: self._algebra.atoms[i] for i in atoms_in(polynomial)}
        parameters = self.parameters_in(polynomial)
        holders: dict[str, list[int]] = defaultdict(list)
        for i, atom in atoms.items():
            for name in sorted(atom.inputs - parameters):
                holders[name].append(i)
        for places in holders.values():
            are_free = all(atoms[i].inputs.isdisjoint(parameters) for i in places)
            if are_free and (len(places) == 1 or all(self._is_plain(atoms[i]) for i in places)):
                parts = coefficients(polynomial, places[0])
                return any(not self.may_vanish(part) for part in reversed(parts))
        return False

    def _is_plain(self, atom: Atom) -> bool:
        """Whether it is a symbol, or the logarithm of a polynomial in symbols."""
        inside = (self._algebra.atoms[i].op for arg in atom.args for i in atoms_in(arg))
        return atom.op in ("symbol", "log") and {*inside} <= {"symbol"}

    def parameters_in(self, value: Scalar) -> frozenset[str]:
        return self._algebra.parameters_among(self._algebra.inputs(value))

    def _may_be_infinite(self, value: Scalar) -> bool:
        """Whether it divides by what may vanish, or takes its logarithm, as a power of 0 does."""
        atoms = (self._algebra.atoms[i] for i in atoms_in(value))
        arguments = [denominator(value), *(atom.args[0] for atom in atoms if atom.op == "log")]
        return any(map(self.may_vanish, arguments))

    def suppose(self, positive: Scalar) -> None:
        """Take it that a form is positive, if that settles the sign of just one of its factors."""
        sign, rest = self.split(positive)
        scale, parts = factors(rest)
        if [power for _, power in parts] == [1]:
            self._of_factors = {key: known for key, known in self._of_factors.items() if known}
            self._ranges.clear()
            self._of_factors[form_key(parts[0][0])] = sign if scale > 0 else -sign
            self.supposed.append(positive)

    def is_of_parameters(self, value: Scalar) -> bool:
        return self._algebra.are_parameters(self._algebra.inputs(value))

    def _of_factor(self, factor: Scalar) -> int | None:
        if (key := form_key(factor)) not in self._of_factors:
            self._of_factors[key] = None  # writing it out for the domain asks for its sign
            possible = self._possible(factor)
            if self._has_negligible_zeros(factor):
                possible -= {0}
            self._of_factors[key] = min(possible) if len(possible) == 1 else None
        return self._of_factors[key]

    def _possible(self, polynomial: Scalar) -> frozenset[int]:
        """The signs that a polynomial may take, 0 included."""
        algebra = self._algebra
        if not isinstance(polynomial, Ratio):
            return frozenset({int(polynomial > 0) - int(polynomial < 0)})
        if not algebra.inputs(polynomial):
            sign = ball_sign(lambda: Evaluation(algebra, {}).of(polynomial))
            return frozenset({sign}) if sign else ANY
        box = {i: self._range(i) for i in atoms_in(polynomial)}
        possible = signs_on_box(polynomial.numerator, box)
        if possible >= {-1, 1} and polynomial.numerator.total_degree() == 2:
            possible &= self.by_squares(polynomial)
        if len(possible) > 1 and self.is_of_parameters(polynomial):
            with suppress(ExactGibbsError):
                possible &= algebra.domain.signs(algebra.scalar(polynomial))
        return possible

    def by_squares(self, quadratic: Scalar, first: Sequence[int] = ()) -> frozenset[int]:
        """a·x² + b·x + c is a·(x + b/2a)² + (c − b²/4a). So it has the sign that those two share.

        The atoms in `first` may take any real values, whatever their ranges.
        """
        first = [i for i in first if i in atoms_in(quadratic)]
        for i in first or atoms_in(quadratic):
            if len(parts := coefficients(quadratic, i)) == 3 and isinstance(a := parts[2], fmpq):
                rest, side = parts[0] - parts[1] ** 2 / (4 * a), 1 if a > 0 else -1
                is_held = not set(first).isdisjoint(atoms_in(rest))
                possible = self.by_squares(rest, first) if is_held else self._possible(rest)
                return ANY if -side in possible else possible | {side}
        return ANY

    def _range(self, i: int) -> Range:
        if i not in self._ranges:
            algebra = self._algebra
            op, args, inputs = algebra.atoms[i]
            if op == "log" and (sign := self.of(args[0])):
                side = self.of(sign * args[0] - 1)
                self._ranges[i] = {1: POSITIVE, -1: Range(None, ZERO)}.get(side or 0, Range())
            elif op in ("sqrt", "abs"):
                self._ranges[i] = POSITIVE._replace(low_closed=self.may_vanish(args[0]))
            elif op in ("exp", "ndtr"):
                is_closed = self._may_be_infinite(args[0])
                self._ranges[i] = Range(ZERO, None if op == "exp" else ONE, is_closed, is_closed)
            elif op != "symbol":
                self._ranges[i] = _AROUND_PI if op == "pi" else Range()
            else:
                known = algebra.range_of(name := min(inputs))
                self._ranges[i] = known or algebra.domain.region.hull(name)
        return self._ranges[i]

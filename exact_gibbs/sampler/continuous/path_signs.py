"""What is known of the signs of terms on one path: from their ranges, and from its comparisons."""

from contextlib import suppress
from math import inf

from exact_gibbs.algebra.terms.graph import Term, subterms
from exact_gibbs.algebra.terms.intervals import intervals_in
from exact_gibbs.algebra.terms.normal_form import Algebra
from exact_gibbs.errors import ExactGibbsError
from exact_gibbs.targets.continuous.densities import family_of


class PathSigns:
    """It learns each comparison as the run makes it."""

    def __init__(self, algebra: Algebra) -> None:
        self._algebra, self._intervals = algebra, intervals_in(algebra)
        self._orders: dict[tuple[Term, Term], int] = {}
        self._untied: set[Term] = set()
        """The differences that a comparison has shown not to be 0."""

    def learn(self, left: Term, right: Term, sign: int, *, is_strict: bool) -> None:
        """From now on, left − right has this sign; or is 0, unless the comparison was strict."""
        self._orders[left, right], self._orders[right, left] = sign, -sign
        if is_strict:
            self._untied |= {left - right, right - left}
        for node, other, side in ((left, right, sign), (right, left, -sign)):
            if not other.inputs:
                low, high = self._intervals.of(other)
                self._intervals.narrow(node, *((low, inf) if side > 0 else (-inf, high)))

    def order(self, left: Term, right: Term) -> int | None:
        """As `of`, for the difference of two terms that may have been compared before."""
        return self._orders.get((left, right)) or self.of(left - right)

    def of(self, node: Term) -> int | None:
        """The sign that it has wherever it is not 0, at every value of the parameters."""
        low, high = self._intervals.of(node)
        if not self._algebra.are_parameters(node.inputs):
            return None if low == high == 0 else 1 if low >= 0 else -1 if high <= 0 else None
        if low > 0 or high < 0:
            return 1 if low > 0 else -1
        return self._algebra.signs.of(self._algebra.of(node))

    def is_untied(self, node: Term) -> bool:
        """Whether its interval, or a strict comparison on this path, keeps it off 0."""
        low, high = self._intervals.of(node)
        return low > 0 or high < 0 or node in self._untied

    def is_nonzero(self, node: Term) -> bool:
        """Whether it is seen not to be 0 at almost every state, for every value of the parameters.

        As far as can be, that goes by the way in which it was computed, which is quick.
        """
        if self.is_untied(node) or node.op in ("draw", "exp", "ndtr"):
            return True
        if node.op in ("mul", "power", "sqrt", "abs"):
            return all(map(self.is_nonzero, _operands(node)))
        if node.op in ("add", "max"):
            parts = _operands(node)
            if all(self._intervals.of(part)[0] >= 0 for part in parts):
                return any(map(self.is_nonzero, parts))
        algebra, has_corner = self._algebra, any(map(is_corner, subterms([node])))
        if not (has_corner or algebra.parameters_among(node.inputs)):
            return bool(node.inputs)
        with suppress(ExactGibbsError):
            return not algebra.signs.may_vanish(algebra.of(node))
        return False

    def is_bounded(self, node: Term) -> bool:
        is_constant = self._algebra.are_parameters(node.inputs)
        return is_constant or inf not in map(abs, self._intervals.of(node))

    def may_be_negative(self, node: Term) -> bool:
        """Whether it is linear in a draw that may give it either sign, as a proposal is."""
        if self.of(node) is not None:
            return False
        draws = (
            name for name in node.inputs if family_of(name) in ("normal", "uniform", "student")
        )
        return any(_is_linear(node, name) for name in draws)


def is_corner(node: Term) -> bool:
    return node.op in ("max", "abs")


def _operands(node: Term) -> list[Term]:
    """Those of its operation, however that is nested: the terms of a sum, for one."""
    pending, seen = [node], {node: None}
    while pending:
        new = [arg for arg in pending.pop().args if arg not in seen]
        seen |= dict.fromkeys(new)
        pending += (arg for arg in new if arg.op == node.op)
    return [each for each in seen if each.op != node.op]


def _is_linear(node: Term, name: str) -> bool:
    """Whether it is built from a draw by sums, and by products with what is free of that draw."""
    pending = [node]
    while pending:
        top = pending.pop()
        holding = [arg for arg in top.args if name in arg.inputs]
        is_step = top.op == "add" or (top.op == "mul" and len(holding) == 1)
        if not (is_step or top.value == name or (top.op == "power" and top.value == -1)):
            return False
        pending += holding
    return True

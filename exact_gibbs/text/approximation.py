"""What those who show numbers need to know of one that has digits and no short formula."""

import sympy as sp


class Approximation(sp.AtomicExpr):  # type: ignore[misc]
    """The base of `Real`, which lies in a higher layer."""

    __slots__ = ()
    is_number = is_commutative = is_real = True
    formula: sp.Expr | None
    """An expression for it that is too long to show, if one is at hand. It may hold others."""

    def decimal(self, digits: int) -> str:
        """So many significant digits; `0e-30` for a number within 10⁻³⁰ of 0 that may be 0."""
        raise NotImplementedError

    def bounds(self, digits: int) -> tuple[sp.Expr, sp.Expr]:
        """Rationals below and above, which agree to so many significant digits."""
        raise NotImplementedError

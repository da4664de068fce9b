"""A term is the record of a computation: an operation and the terms that it was applied to.

Nothing is expanded or reordered, so a term costs no more than the computation did. Equal terms are
one object. So a value that code has stored in a variable can be recognised wherever it is used
later, and replaced by that variable's symbol. SymPy would have merged it with its surroundings.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.scalars.numbers import read_number
from exact_gibbs.errors import FormulaError
from exact_gibbs.text.digits import abridged

T = TypeVar("T")

_SHORT_DENOMINATOR = 1024  # a float such as 0.5 or 0.375 is no result of rounding
_SIMPLE = 10**5  # one computed double in a million is the nearest to a fraction of that height
_FLOAT32_BITS = 24
_WHOLE_FLOATS = 2**53  # from here on, whole floats are rounded too
_FROM_SYMPY = {
    sp.exp: "exp",
    sp.log: "log",
    sp.Abs: "abs",
    sp.loggamma: "lgamma",
    sp.Max: "max",
}


class Number(NamedTuple):
    """The value of a constant term."""

    numerator: int
    denominator: int
    width: int = 0
    """The bits of the float that held it; 0 if it cannot have been rounded."""
    is_long: bool = False
    """Whether it is that float's binary value, since no short decimal fits."""

    @property
    def exact(self) -> fmpq:
        return fmpq(self.numerator, self.denominator)


class Term:
    """Make one with `term` or the functions below, and never change it.

    | `op` | `args` | `value` |
    |---|---|---|
    | number, pi, symbol | | a `Number`; None; the name |
    | draw | the parameters of its law | its name, which begins with that law's |
    | add, mul; max | two terms; any number | |
    | power | the base | a whole exponent |
    | exp, log, sqrt, abs, lgamma, ndtr | one term | |
    | inverse, det | a square matrix by rows | the place of the entry; None |
    | solved | f(z) and y | the name of z; the term is the z at which f(z) = y |
    """

    __slots__ = ("__weakref__", "args", "inputs", "op", "value")
    op: str
    args: tuple["Term", ...]
    value: Any
    inputs: frozenset[str]
    """The names of the symbols and draws in it."""

    def __add__(self, other: "Term") -> "Term":
        if self is ZERO or other is ZERO:
            return other if self is ZERO else self
        if self.op == "add" and other.op == "mul" and other.args == (MINUS_ONE, self.args[1]):
            return self.args[0]  # as when a rejected step is taken back in place
        return term("add", self, other)

    def __mul__(self, other: "Term") -> "Term":
        if self is ZERO or other is ZERO:
            return ZERO
        if self is ONE or other is ONE:
            return other if self is ONE else self
        return term("mul", self, other)

    def __neg__(self) -> "Term":
        return self.args[1] if self.op == "mul" and self.args[0] is MINUS_ONE else MINUS_ONE * self

    def __sub__(self, other: "Term") -> "Term":
        return ZERO if self is other else self + -other

    def __truediv__(self, other: "Term") -> "Term":
        return self * other**-1

    def __pow__(self, exponent: int) -> "Term":
        if exponent == 1 or self is ONE:
            return self
        return term("power", self, value=exponent) if exponent else ONE

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.op, self.args, self.value)

    def __repr__(self) -> str:
        return f"<{self.op} of {', '.join(sorted(self.inputs)) or 'numbers'}>"


_TERMS: WeakValueDictionary[Any, Term] = WeakValueDictionary()


def term(op: str, *args: Term, value: Any = None) -> Term:
    """The one term with this operation, arguments and value."""
    if (known := _TERMS.get((op, args, value))) is not None:
        return known
    new = _TERMS[op, args, value] = Term()
    new.op, new.args, new.value = op, args, value
    inputs = reduce(_union, (arg.inputs for arg in args), frozenset[str]())
    if op in ("symbol", "draw"):
        inputs |= {value}
    new.inputs = inputs - {value} if op == "solved" else inputs
    return new


def _union(first: frozenset[str], second: frozenset[str]) -> frozenset[str]:
    """One of the two if it holds the other, so that a long sum shares a single set."""
    if second <= first:
        return first
    return second if first <= second else first | second


def _unpickled(op: str, args: tuple[Term, ...], value: Any) -> Term:
    return term(op, *args, value=value)


def symbol(name: str) -> Term:
    return term("symbol", value=name)


def constant(given: Any) -> Term:
    """A number, or a SymPy formula. A float is marked, unless it is plainly exact.

    As 0.1 is 1/10, the double that is nearest to a simple fraction is that fraction: code that
    passes `1 / rate` for a whole rate has nothing else in mind.
    """
    if (read := read_number(given)) is None:
        return from_sympy(given)
    value, rounding = read
    top, bottom, width = int(value.p), int(value.q), 0
    is_plain = _SHORT_DENOMINATOR % bottom == 0 and abs(top) < _WHOLE_FLOATS
    if isinstance(given, float | np.floating | sp.Float) and not is_plain:
        width = min(8 * given.itemsize, 64) if isinstance(given, np.floating) else 64
    if width == 64 and rounding and abs(top).bit_length() <= _FLOAT32_BITS:
        width = 32  # it was widened on the way, since a computed double has 53
    if width == 64 and rounding and abs(value) < _SIMPLE:
        simple = Fraction(top, bottom).limit_denominator(_SIMPLE // max(abs(top) // bottom, 1))
        if float(simple) == given:
            top, bottom, rounding = simple.numerator, simple.denominator, fmpq(0)
    return term("number", value=Number(top, bottom, width, bool(width and rounding)))


ZERO, ONE, MINUS_ONE = map(constant, (0, 1, -1))
PI = term("pi")


def raised(base: Term, exponent: Term) -> Term:
    """base ** exponent. Unless the exponent is whole, the base must be positive."""
    if exponent.op == "number" and exponent.value.denominator <= 2:
        root = base if exponent.value.denominator == 1 else term("sqrt", base)
        return root ** int(exponent.value.numerator)
    return term("exp", exponent * term("log", base))


def from_sympy(expr: Any) -> Term:
    """The term of a formula. Symbols are matched by name."""
    if not isinstance(expr, sp.Expr):
        raise FormulaError(f"expected a number or a formula, not {abridged(expr, repr):.60}")
    if expr.is_Symbol:
        return symbol(expr.name)
    if expr.is_Rational or expr.is_Float:
        return constant(expr)
    if expr in (sp.pi, sp.E):
        return PI if expr is sp.pi else term("exp", ONE)
    if expr.func in (sp.sinh, sp.cosh, sp.tanh):
        return from_sympy(expr.rewrite(sp.exp))
    if expr.func not in (sp.Add, sp.Mul, sp.Pow, sp.Min, sp.gamma, *_FROM_SYMPY):
        raise FormulaError(
            f"{abridged(expr):.80} cannot be part of a density; use arithmetic, powers, exp, log, "
            "abs, min and max, and compare only variables that have a list of values"
        )
    args = list(map(from_sympy, expr.args))
    if expr.is_Add or expr.is_Mul:
        return reduce(Term.__add__ if expr.is_Add else Term.__mul__, args)
    if expr.is_Pow:
        return raised(*args)
    if expr.func is sp.Min:
        return -term("max", *(-arg for arg in args))
    if expr.func is sp.gamma:
        return term("exp", term("lgamma", *args))
    return term(_FROM_SYMPY[expr.func], *args)


def images_at(point: Mapping[str, sp.Expr], rounding: fmpq) -> dict[Term, Term]:
    """For `replacing`: values of parameters. If some were rounded, each may be a float."""
    return {
        symbol(name): constant(float(value))
        if rounding and value.is_Rational and float(value) == value
        else from_sympy(value)
        for name, value in point.items()
    }


def fold(root: Term, known: dict[Term, T], compute: Callable[[Term], T]) -> T:
    """Fill `known` from the leaves up. `compute` finds its term's arguments there.

    It does not recurse, since a sum over the data is as deep as the data are many.
    """
    pending = [root]
    while pending:
        if (top := pending[-1]) in known:
            pending.pop()
        elif missing := [arg for arg in top.args if arg not in known]:
            pending += missing
        else:
            known[pending.pop()] = compute(top)
    return known[root]


def replacing(images: Mapping[Term, Term]) -> Callable[[Term], Term]:
    """The function that puts these images into a term. It does not look inside what it replaces."""
    known = dict(images)

    def rebuilt(node: Term) -> Term:
        args = tuple(known[arg] for arg in node.args)
        return node if args == node.args else term(node.op, *args, value=node.value)

    return lambda root: fold(root, known, rebuilt)


def subterms(roots: Iterable[Term]) -> list[Term]:
    """Each once, and after its own arguments."""
    seen: dict[Term, None] = {}
    for root in roots:
        fold(root, seen, lambda _: None)
    return list(seen)


def condition_of(node: Term) -> tuple[Term, str] | None:
    """The term that an operation needs to be of some sign, and that sign; None if it needs none."""
    if node.op in ("log", "lgamma", "sqrt"):
        return node.args[0], "not negative" if node.op == "sqrt" else "positive"
    if node.op == "inverse":
        return term("det", *node.args), "not zero"
    return (node.args[0], "not zero") if node.op == "power" and node.value < 0 else None


def cholesky(rows: Sequence[Sequence[Term]]) -> tuple[list[list[Term]], list[Term]]:
    """L with L·Lᵀ = A, from the lower triangle of A, and the pivots, which must be positive.

    It goes by A = M·D·Mᵀ with a unit triangle M, so that no root is nested in another.
    """
    left = [list(row) for row in rows]
    factor, pivots = [[ZERO] * len(left) for _ in left], []
    for j in range(len(left)):
        pivots.append(pivot := left[j][j])
        factor[j][j] = root = term("sqrt", pivot)
        for i in range(j + 1, len(left)):
            multiple = left[i][j] / pivot
            factor[i][j] = multiple * root
            for k in range(j + 1, i + 1):
                left[i][k] -= multiple * left[k][j]
    return factor, pivots

"""A normal form for terms: a ratio of polynomials in *atoms*.

An atom is a variable, or a function that is not rational, such as exp(x·y) or log|1 + x²|. The
rules that densities need are applied as atoms are made. The logarithm of a product is a sum over
its irreducible factors; exp undoes log; the square of a root is its radicand. So a form that is 0,
or lacks a variable, proves that much of the function. The converse may fail, and so only a value at
a point can refute.

The generators of `scalars/fields.py` do not serve here. They split exp(a + b) into a power of each
part, and with data in floats those powers have exponents near 2⁵³.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from math import factorial, isqrt
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.inequalities import Range
from exact_gibbs.algebra.linalg.solve import solve
from exact_gibbs.algebra.scalars.conversion import exact
from exact_gibbs.algebra.scalars.fields import Field, evaluate
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO, small_factors, sympy_rational
from exact_gibbs.algebra.scalars.rational_functions import (
    Ratio,
    Scalar,
    coefficients_in,
    factors,
    ratio,
    unify,
    used_variables,
)
from exact_gibbs.algebra.scalars.vectors import Array, boxed, objects
from exact_gibbs.algebra.terms.graph import Number, Term, fold
from exact_gibbs.errors import TooLargeError, UndecidedError

_FIRST_ATOMS, _MOST_ATOMS = 16, 4096  # the field doubles from the one to the other
_HIGHEST_POWER = 256  # to which exp(k·log p) is written out as pᵏ
_SMALL_MULTIPLE = 8  # up to which exp(k·x) is exp(x)ᵏ
_LARGEST_FACTORIAL = 200
_TO_SYMPY: dict[str, Callable[..., sp.Expr]] = {
    "pi": lambda: sp.pi,
    "exp": sp.exp,
    "sqrt": sp.sqrt,
    "abs": sp.Abs,
    "max": lambda *args: sp.Max(*args, evaluate=False),
    "lgamma": sp.loggamma,
    "ndtr": lambda x: (1 + sp.erf(x / sp.sqrt(2))) / 2,
}


class Atom(NamedTuple):
    op: str
    """As in a `Term`; but "log" is that of the modulus, and "symbol" stands for draws too."""
    args: tuple[Scalar, ...]
    inputs: frozenset[str]


@cache
def _field(size: int) -> Field:
    """Variable i of its ring is atom i. The names sort so that larger fields extend smaller."""
    total = exact(sp.Add(*(sp.Symbol(f"atom{i:04}") for i in range(size))))
    assert isinstance(total, Ratio)
    return total.field


def form_key(value: Scalar) -> Any:
    """Equal for equal forms of one `Algebra`, though its field may have grown between them."""
    return (value.numerator.str(), value.denominator.str()) if isinstance(value, Ratio) else value


def atoms_in(value: Scalar) -> list[int]:
    return used_variables(value) if isinstance(value, Ratio) else []


def coefficients(polynomial: Scalar, atom: int) -> list[Scalar]:
    """Of the numerator, in one atom, the constant term first."""
    if not isinstance(polynomial, Ratio) or atom not in used_variables(polynomial):
        return [numerator(polynomial)]
    return coefficients_in(polynomial, atom)


def numerator(value: Scalar) -> Scalar:
    return ratio(value.field, value.numerator) if isinstance(value, Ratio) else value


def denominator(value: Scalar) -> Scalar:
    return ratio(value.field, value.denominator) if isinstance(value, Ratio) else ONE


def slope(value: Scalar, atom: int) -> Scalar:
    """The derivative in one atom, as if the others did not depend on it."""
    if not isinstance(value, Ratio) or atom not in used_variables(value):
        return ZERO
    top, bottom = (ratio(value.field, part) for part in (value.numerator, value.denominator))
    rise = ratio(value.field, value.numerator.derivative(atom))
    fall = ratio(value.field, value.denominator.derivative(atom))
    return (rise * bottom - top * fall) / bottom**2 if fall else rise / bottom


class Algebra:
    """Holds the atoms of some forms. Forms of different algebras must not be mixed.

    `range_of` gives the range of each variable and draw, and None for a parameter of `domain`.
    `read` gives the value of a constant, and may move it to show what rounding can do.
    """

    def __init__(
        self,
        domain: Domain,
        range_of: Callable[[str], Range | None],
        read: Callable[[Number], fmpq] = lambda number: number.exact,
    ) -> None:
        from exact_gibbs.algebra.terms.signs import Signs  # which builds on this module

        self.domain, self.range_of, self._read = domain, range_of, read
        self.atoms: list[Atom] = [Atom("unused", (), frozenset())]  # variable 0 is for radicals
        self.signs = Signs(self)
        self.float_width = 0
        """The bits of the narrowest float that was read; 0 if there was none."""
        self.has_long_floats = False
        self._places: dict[Any, int] = {}
        self._roots: set[int] = set()
        self._sums: dict[int, tuple[Scalar, Scalar]] = {}
        """By the atom of its logarithm, a sum of exponentials and its whole logarithm. Only the
        whole is undone by exp, since the exponents in its denominator have merged with others."""
        self._field = _field(_FIRST_ATOMS)
        self._forms: dict[Term, Scalar] = {}
        self._results: dict[Any, Any] = {}

    # Atoms

    def form_of(self, atom: int) -> Scalar:
        return ratio(self._field, self._field.ring.gen(atom))

    def _atom(self, op: str, *args: Scalar, name: str = "") -> Scalar:
        if (key := (op, name, *map(form_key, args))) not in self._places:
            if (size := len(self.atoms) - 1) == len(self._field.generators):
                if size == _MOST_ATOMS:
                    raise TooLargeError(
                        f"the formulas hold over {size:,} different variables, exponentials and "
                        "logarithms; use fewer data"
                    )
                self._field = _field(2 * size)
            self._places[key] = len(self.atoms)
            if op in ("sqrt", "abs"):
                self._roots.add(len(self.atoms))
            self.atoms.append(Atom(op, args, frozenset([name]) if name else self.inputs(*args)))
        return self.form_of(self._places[key])

    def symbol(self, name: str) -> Scalar:
        return self._atom("symbol", name=name)

    def place(self, name: str) -> int:
        """The atom of a symbol."""
        return atoms_in(self.symbol(name))[0]

    def inputs(self, *values: Scalar) -> frozenset[str]:
        """The names of the symbols that these forms hold, also inside their atoms."""
        return frozenset().union(*(self.atoms[i].inputs for v in values for i in atoms_in(v)))

    def parameters_among(self, names: Iterable[str]) -> frozenset[str]:
        """Those that are neither variables nor draws."""
        return frozenset(name for name in names if self.range_of(name) is None)

    def are_parameters(self, names: Iterable[str]) -> bool:
        return all(self.range_of(name) is None for name in names)

    def is_analytic(self, value: Scalar) -> bool:
        """Whether no atom of a form has a corner, at any depth."""
        atoms = (self.atoms[i] for i in atoms_in(value))
        return all(not self._has_corner(a) and all(map(self.is_analytic, a.args)) for a in atoms)

    def _has_corner(self, atom: Atom) -> bool:
        """Besides max and abs, exp(k·log|x|) has one where x changes sign."""
        if atom.op != "exp":
            return atom.op in ("max", "abs")
        inside = (self.atoms[i] for i in atoms_in(atom.args[0]))
        return any(each.op == "log" and not self.signs.of(each.args[0]) for each in inside)

    def _lone_atom(self, value: Scalar) -> Atom | None:
        places = atoms_in(value)
        is_lone = len(places) == 1 and value == self.form_of(places[0])
        return self.atoms[places[0]] if is_lone else None

    # From terms

    def of(self, root: Term) -> Scalar:
        """The normal form of a term."""
        try:
            return fold(root, self._forms, self._compute)
        except ZeroDivisionError:
            raise UndecidedError(
                "a formula divides by zero, or inverts a singular matrix"
            ) from None

    def _compute(self, node: Term) -> Scalar:
        args = [self._forms[arg] for arg in node.args]
        match node.op:
            case "number":
                if width := node.value.width:
                    self.float_width = min(self.float_width or width, width)
                    self.has_long_floats |= node.value.is_long
                return self._read(node.value)
            case "symbol" | "draw":
                return self.symbol(node.value)
            case "add":
                return self.reduced(args[0] + args[1])
            case "mul":
                return self.reduced(args[0] * args[1])
            case "power":
                return self.reduced(args[0] ** node.value)
            case "inverse" | "det":
                if node.args not in self._results:
                    self._results[node.args] = self.inverse(_square(args))
                inverse, determinant = self._results[node.args]
                result: Scalar = determinant if node.op == "det" else inverse.flat[node.value]
                return result
            case "solved":
                from exact_gibbs.algebra.terms.inversion import inverted  # which builds on this

                return inverted(self, args[0], node.value, args[1]).value
        return self.apply(node.op, *args)

    def inverse(self, matrix: Array) -> tuple[Array, Scalar]:
        """The inverse and the determinant. Raises `ZeroDivisionError` for a singular matrix."""
        inverse = solve(matrix, np.eye(len(matrix), dtype=object))
        determinant: Scalar = ONE
        while len(matrix):
            if row := int(matrix[:, 0].astype(bool).argmax()):
                matrix = np.vstack([matrix[0] + matrix[row], matrix[1:]])  # which keeps it
            determinant *= matrix[0, 0]
            matrix = matrix[1:, 1:] - np.outer(matrix[1:, 0] / boxed(matrix[0, 0]), matrix[0, 1:])
        return np.frompyfunc(self.reduced, 1, 1)(inverse), self.reduced(determinant)

    def reduced(self, value: Scalar) -> Scalar:
        """With the radicand in place of the square of each root."""
        while self._roots and isinstance(value, Ratio):
            degrees = list(map(max, value.numerator.degrees(), value.denominator.degrees()))
            squared = [i for i in self._roots if i < len(degrees) and degrees[i] > 1]
            if not squared:
                break
            root, atom = self.form_of(i := max(squared)), self.atoms[i]
            square = atom.args[0] ** (1 if atom.op == "sqrt" else 2)
            top, bottom = (
                sum(c * square ** (k // 2) * root ** (k % 2) for k, c in enumerate(parts) if c)
                for parts in (coefficients(value, i), coefficients(denominator(value), i))
            )
            value = (ZERO + top) / bottom
        return value

    # Functions

    def apply(self, op: str, *args: Scalar) -> Scalar:
        """One of the functions of `Term` that are not rational."""
        if (key := (op, *map(form_key, args))) not in self._results:
            rule = getattr(self, f"_{op}", None)
            self._results[key] = rule(*args) if rule else self._atom(op, *args)
        result: Scalar = self._results[key]
        return result

    def log(self, value: Scalar) -> Scalar:
        """The logarithm of the modulus."""
        return self.apply("log", value)

    def exp(self, value: Scalar) -> Scalar:
        return self.apply("exp", value)

    def _log(self, value: Scalar) -> Scalar:
        if not value:
            raise UndecidedError("a formula takes the logarithm of zero")
        scale, parts = factors(value)
        primes = small_factors(sympy_rational(abs(scale)))
        logs = [int(power) * self._atom("log", fmpq(int(p))) for p, power in primes.items()]
        for factor, power in parts:
            match self._lone_atom(factor):
                case Atom("exp", (exponent,)):
                    logs.append(power * exponent)
                case Atom("sqrt" | "abs" as op, (inside,)):
                    logs.append(self.log(inside) * fmpq(power, 2 if op == "sqrt" else 1))
                case _:
                    logs.append(power * self._atom("log", factor))
        total = self.reduced(sum(unify(logs), ZERO))
        for factor, power in parts:
            is_sum = not self._lone_atom(factor) and any(
                self.atoms[i].op == "exp" for i in atoms_in(factor)
            )
            if is_sum and power == 1:
                self._sums.setdefault(atoms_in(self._atom("log", factor))[0], (value, total))
        return total

    def _exp(self, value: Scalar) -> Scalar:
        """Logarithms come out as powers. So does a maximum, by which code shifts log-weights."""
        product: Scalar = ONE
        for i in sorted(atoms_in(value), key=lambda i: i not in self._sums):
            op, args, _ = self.atoms[i]
            if op not in ("log", "max") or not isinstance(k := slope(value, i), fmpq) or not k:
                continue
            if op == "max" and k.q == 1 and abs(k) <= _SMALL_MULTIPLE:
                product *= self._atom("exp", self.form_of(i)) ** int(k)
                value -= k * self.form_of(i)
            elif op == "log" and k.q <= 2 and abs(k) <= _HIGHEST_POWER:
                base, logarithm = self._sums.get(i, (args[0], self.form_of(i)))
                if sign := self.signs.of(base):
                    product *= (
                        sign * base if k.q == 1 else self.apply("sqrt", sign * base)
                    ) ** int(k.p)
                    value -= k * logarithm
        if value:
            lead = value.numerator.leading_coefficient() if isinstance(value, Ratio) else value
            is_small = lead.q == 1 and abs(lead) <= _SMALL_MULTIPLE
            multiple = int(lead) if is_small else 1 if lead > 0 else -1
            product *= self._atom("exp", value / multiple) ** multiple
        return self.reduced(product)

    def _sqrt(self, value: Scalar) -> Scalar:
        """Squares come out, and what is left under the root is a polynomial."""
        if not value:
            return ZERO
        scale, parts = factors(value)
        outside: Scalar = ONE
        inside: Scalar = ONE
        for factor, power in parts:
            outside *= self.apply("abs", factor) ** (power // 2) if power // 2 else 1
            inside *= factor ** (power % 2)
        whole = int(scale.p * scale.q)
        if isqrt(abs(whole)) ** 2 == abs(whole):
            outside, whole = outside * isqrt(abs(whole)), whole // abs(whole)
        radicand = whole * inside
        root = ONE if radicand == 1 else self._atom("sqrt", radicand)
        return self.reduced(outside * root / int(scale.q))

    def _abs(self, value: Scalar) -> Scalar:
        if (sign := self.signs.of(value)) is not None:
            return sign * value
        lead = value.numerator.leading_coefficient() if isinstance(value, Ratio) else value
        return abs(lead) * self._atom("abs", value / lead)

    def _max(self, *values: Any) -> Scalar:
        different = {form_key(value): value for value in values}
        if len(different) == 1 or not any(isinstance(value, Ratio) for value in values):
            return values[0] if len(different) == 1 else max(values)
        return self._atom("max", *(different[key] for key in sorted(different, key=str)))

    def _lgamma(self, value: Scalar) -> Scalar:
        if isinstance(value, fmpq) and value.q == 1 and value <= _LARGEST_FACTORIAL:
            if value <= 0:
                raise UndecidedError("a formula takes the gamma function at a pole")
            return self.log(fmpq(factorial(int(value) - 1)))
        return self._atom("lgamma", value)

    # Calculus

    def substituted(self, value: Scalar, images: Mapping[str, Scalar]) -> Scalar:
        """With forms in place of some symbols, all at once. Raises `UndecidedError` at a pole."""
        known: dict[int, Scalar] = {}

        def image(i: int) -> Scalar:
            if i not in known:
                op, args, inputs = self.atoms[i]
                if inputs.isdisjoint(images):
                    known[i] = self.form_of(i)
                elif op == "symbol":
                    known[i] = images[min(inputs)]
                else:
                    known[i] = self.apply(op, *map(put, args))
            return known[i]

        def put(form: Scalar) -> Scalar:
            if not isinstance(form, Ratio) or self.inputs(form).isdisjoint(images):
                return form
            top, bottom = through(form, image, unify)
            if not (bottom := self.reduced(bottom)):
                raise UndecidedError("a formula divides by zero")
            return self.reduced(top / bottom)

        return put(value)

    def derivative(self, value: Scalar, name: str) -> Scalar:
        """In one symbol. Raises `UndecidedError` if that lies inside max, lgamma or ndtr.

        It also does where a modulus, a root or an exponential drops out, as from x + |x|/x or
        x + exp(log|x|)/x. That may hide a jump, and callers take a constant derivative for a line.
        """
        total: Scalar = ZERO
        for i in atoms_in(value):
            op, args, inputs = self.atoms[i]
            if name not in inputs:
                continue
            if op not in ("symbol", "exp", "log", "sqrt", "abs"):
                raise UndecidedError(f"{name} occurs inside {op}, which is not differentiated")
            inner = ONE if op == "symbol" else self.derivative(args[0], name)
            if op != "symbol":
                inner *= ONE if op == "log" else self.form_of(i)
                inner /= {"exp": ONE, "sqrt": 2 * args[0]}.get(op, args[0])
            total += slope(value, i) * inner
        total = self.reduced(total)
        if (atoms := self._lasting(value, name)) and atoms - self._lasting(total, name):
            raise UndecidedError(f"a formula may jump as {name} varies, so is not differentiated")
        return total

    def _lasting(self, value: Scalar, name: str) -> set[int]:
        """The atoms that hold the symbol and are factors of their own derivatives, at any depth."""
        places = [i for i in atoms_in(value) if name in self.atoms[i].inputs]
        inner = (self._lasting(arg, name) for i in places for arg in self.atoms[i].args)
        return {i for i in places if self.atoms[i].op in ("abs", "sqrt", "exp")}.union(*inner)

    # To SymPy

    def expr(self, value: Scalar) -> sp.Expr:
        """The formula, with its symbols plain. It is factored if it holds no logarithm."""
        if not isinstance(value, Ratio):
            return sympy_rational(value)
        if any(self.atoms[i].op == "log" for i in atoms_in(value)):
            return self._polynomial(numerator(value)) / self._polynomial(denominator(value))
        scale, parts = factors(value)
        exprs = []
        for factor, power in parts:
            sign = self.signs.of(factor) or 1
            scale *= sign ** abs(power)
            exprs.append(self._polynomial(sign * factor) ** power)
        return sp.Mul(sympy_rational(scale), *exprs)

    def scalar(self, value: Scalar) -> Scalar:
        """A form in the parameters alone, as an element of their own coefficient field."""
        return exact(self.expr(value))

    def _polynomial(self, polynomial: Scalar) -> sp.Expr:
        if not isinstance(polynomial, Ratio):
            return sympy_rational(polynomial)
        exprs = {i: self._atom_expr(self.atoms[i]) for i in atoms_in(polynomial)}
        return sp.Add(
            *(
                sp.Mul(sympy_rational(c), *(exprs[i] ** int(k) for i, k in enumerate(powers) if k))
                for powers, c in polynomial.numerator.terms()
            )
        )

    def _atom_expr(self, atom: Atom) -> sp.Expr:
        if atom.op == "symbol":
            return sp.Symbol(min(atom.inputs))
        if atom.op != "log":
            return _TO_SYMPY[atom.op](*map(self.expr, atom.args))
        sign, inside = self.signs.of(atom.args[0]), self._polynomial(atom.args[0])
        return sp.log(sign * inside if sign else sp.Abs(inside))


def through(
    value: Ratio, image: Callable[[int], Any], prepare: Callable[[Iterable[Any]], list[Any]] = list
) -> tuple[Any, Any]:
    """The numerator and the denominator, with a form or a ball in place of each atom."""
    used = used_variables(value)
    images: list[Any] = [ONE] * value.field.ring.nvars()
    for i, each in zip(used, prepare(map(image, used))):
        images[i] = each
    return evaluate(value.numerator, images), evaluate(value.denominator, images)


def _square(cells: list[Scalar]) -> Array:
    return objects(cells).reshape(isqrt(len(cells)), -1)

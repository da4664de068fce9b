"""Numbers from text, and the scope of a claim: the values of the parameters that it covers.

A formula is made of whole numbers, parameters, + - * / **, brackets, exp and sqrt. It is parsed by
Python's grammar and evaluated here; no text is ever run. Whatever is not a fraction is handed to
`Scope.symbols`, and only then is symbolic/ loaded.
"""

import ast
import operator
import re
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .arithmetic import ONE, Number, counted, product
from .limits import Malformed, expect, require, spend
from .schema import SCOPE, distinct, fields
from .wording import quote

if TYPE_CHECKING:
    from .symbolic.symbols import Symbols

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


def parse(text: Any) -> ast.expr:
    """The tree of a formula. Each word is put in quotes first, to arrive just as it is spelt."""
    expect(isinstance(text, str), "a formula must be text")
    complaint = f"cannot read the formula {quote(text[:60])}"
    expect(not re.search(r"[^\w+*/() -]|  |\w \w", text), complaint)
    spend(20 + len(text))
    try:
        return ast.parse(re.sub(r"\w+", r"'\g<0>'", text), mode="eval").body
    except SyntaxError:
        raise Malformed(complaint) from None


class Scope:
    """Evaluates formulas. A sign that it gives holds for all the parameter values in the scope."""

    def __init__(self) -> None:
        self.parameters: dict[str, Number] = {}
        self._evaluated: dict[str, Number] = {}

    @cached_property
    def symbols(self) -> "Symbols":
        from .symbolic.symbols import Symbols

        return Symbols(self)

    def define(self, formulas: dict[str, Any]) -> None:
        """Add parameters, whose formulas may use those that were there before."""
        self.parameters |= {name: self.value(parse(text)) for name, text in formulas.items()}

    def number(self, text: Any) -> Number:
        if not isinstance(text, str) or text not in self._evaluated:
            self._evaluated[text] = self.value(parse(text))
        return self._evaluated[text]

    def numbers(self, texts: Any) -> list[Number]:
        return [self.number(text) for text in texts]

    def value(self, tree: ast.expr) -> Number:
        match tree:
            case ast.Constant(str(word)) if re.fullmatch("[0-9]+", word):
                spend(1, 3 * len(word))
                return Fraction(Decimal(word))  # `int` refuses more than 4,300 digits
            case ast.Constant(str(word)):
                expect(word in self.parameters, f"{quote(word)} is not a parameter of the claim")
                return self.parameters[word]
            case ast.UnaryOp(ast.USub(), a):
                return -self.value(a)
            case ast.BinOp(a, operation, b) if type(operation) in _OPERATORS:
                return counted(_OPERATORS[type(operation)](self.value(a), self.value(b)))
            case ast.BinOp(a, ast.Div(), b):
                return counted(self.value(a) * self.reciprocal(b))
            case ast.BinOp(a, ast.Pow(), b):
                return self.power(self.value(a), self.value(b))
            case ast.Call(ast.Constant("sqrt"), [a], []):
                return self.power(self.value(a), ONE / 2)
            case ast.Call(ast.Constant("exp"), [a], []):
                return self.symbols.exponential(self.value(a))
        text = quote(ast.unparse(tree).replace("'", "")[:60])
        raise Malformed(f"{text} is not supported; formulas have + - * / ** exp and sqrt")

    def reciprocal(self, tree: ast.expr) -> Number:
        """1 over a formula, factor by factor, so that the factors of a denominator stay apart."""
        match tree:
            case ast.BinOp(a, ast.Mult(), b):
                return counted(self.reciprocal(a) * self.reciprocal(b))
            case ast.BinOp(a, ast.Pow(), ast.Constant(str(word)) as b) if word[0] in "123456789":
                return self.power(self.reciprocal(a), self.value(b))
        return 1 / self.nonzero(self.value(tree))

    def power(self, base: Number, exponent: Number) -> Number:
        """A whole power is found by repeated squaring, so that its growth is counted."""
        if not isinstance(exponent, Fraction) or exponent.denominator != 1:
            return self.symbols.real_power(base, exponent)
        base, count = 1 / self.nonzero(base) if exponent < 0 else base, abs(exponent.numerator)
        spend(1 if isinstance(base, Fraction) else count ** min(len(base.top), 2))
        result: Number = ONE
        for bit in f"{count:b}":
            result = product([result, result, base if bit == "1" else ONE])
        return result

    def sign(self, value: Number) -> int:
        """-1, 0 or 1. The claim is rejected if the scope does not settle which."""
        if isinstance(value, Fraction):
            return (value > 0) - (value < 0)
        return self.symbols.sign(value)

    def nonzero(self, value: Number, complaint: str = "a formula divides by zero") -> Number:
        """The value itself, once it is shown to be 0 nowhere in the scope."""
        require(value, complaint)
        if not isinstance(value, Fraction):
            self.symbols.settle(value.top, needs_sign=False)
        return value


def read_scope(item: Any, scope: Scope) -> tuple[Scope, str]:
    """Give a new scope a claim's parameters and assumptions. Returns its example, and its words.

    Contradictory assumptions would prove anything, so the example is a point that meets them all.
    """
    example = Scope()
    if item is None:
        return example, ""
    free, fixed, positive, nonzero, point = fields(item, SCOPE)
    are_names = all(name.isidentifier() for name in distinct([*free, *fixed]))
    expect(are_names and (free or fixed) and set(free) == set(point), "the parameters are misnamed")
    scope.parameters = {name: scope.symbols.parameter(name) for name in free}
    scope.define(fixed)
    example.define(point)
    example.define(fixed)
    for texts, signs in ((positive, frozenset({1})), (nonzero, frozenset({-1, 1}))):
        for text in texts:
            require(example.sign(example.number(text)) in signs, "the example breaks an assumption")
            scope.symbols.assume(text, signs)
    clauses = {
        "for all real {}": free,
        "at {}": [f"{name} = {text}" for name, text in fixed.items()],
        "with {}": [f"{text} > 0" for text in positive] + [f"{text} != 0" for text in nonzero],
        "(example: {})": [f"{name} = {text}" for name, text in point.items()],
    }
    words = " ".join(form.format(", ".join(items)) for form, items in clauses.items() if items)
    return example, f"{words[0].upper()}{words[1:]}:\n   "

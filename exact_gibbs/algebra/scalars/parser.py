"""Formula text to SymPy, through a whitelist of syntax nodes. Nothing is ever executed.

Every name is a plain symbol, so `beta`, `gamma`, `lambda`, `E` and `I` mean what the user means.
A comparison is worth 1 or 0, and a quoted word is a label.
"""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any

import sympy as sp
from sympy.core.relational import Relational
from sympy.logic.boolalg import BooleanAtom, BooleanFunction

from exact_gibbs import limits
from exact_gibbs.algebra.scalars import parser_limits
from exact_gibbs.algebra.scalars.numbers import ZERO, decimal_value, read_number, sympy_rational
from exact_gibbs.errors import FormulaError, TooLargeError, suggestion
from exact_gibbs.text.digits import abridged, in_full

SIGNS = {
    "<": frozenset({-1}),
    "<=": frozenset({-1, 0}),
    "==": frozenset({0}),
    "!=": frozenset({-1, 1}),
    ">=": frozenset({0, 1}),
    ">": frozenset({1}),
}
"""The signs of left − right under which each relation holds."""


class Label(sp.Symbol):  # type: ignore[misc]
    """A value that is no number, such as 'rain'."""


class Holds(sp.Function):  # type: ignore[misc]
    """`Holds(relation, left, right)` is 1 or 0, once both sides are known."""

    @classmethod
    def eval(cls, relation: Label, left: sp.Expr, right: sp.Expr) -> sp.Expr | None:
        """SymPy calls this on construction. None leaves the comparison open."""
        allowed = SIGNS[relation.name]
        if isinstance(left, Label) or isinstance(right, Label):
            if not all(isinstance(side, Label) or side.is_number for side in (left, right)):
                return None  # a name may yet be given a label as its value
            if relation.name not in ("==", "!="):
                raise FormulaError(
                    f"labels have no order: {abridged(left)} {relation} {abridged(right)}"
                )
            return sp.Integer(same_label(left, right) == (0 in allowed))
        sign = sp.sign(left - right) if (left - right).is_number else None
        return sp.Integer(sign in allowed) if isinstance(sign, sp.Integer) else None

    def _sympystr(self, printer: Any) -> str:
        relation, left, right = map(printer.doprint, self.args)
        return f"({left} {relation} {right})"


class Choose(sp.Function):  # type: ignore[misc]
    """`Choose(test, a, b)` is `a if test else b`."""

    @classmethod
    def eval(cls, test: sp.Expr, yes: sp.Expr, no: sp.Expr) -> sp.Expr | None:
        """SymPy calls this on construction. None leaves the choice open."""
        if not test.is_Integer:
            return None
        return yes if test else no


def label(text: str) -> sp.Expr:
    """A label in a formula. One that spells a number, as files often have it, is that number."""
    # Only plain spellings count, so that "01" and "1.0" stay labels that differ from "1". The
    # lengths are bounded so that the number is short.
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,99})(\.[0-9]{0,99}[1-9]|/[1-9][0-9]{0,99})?", text):
        return sp.Rational(text)
    return Label(text)


def same_label(left: sp.Expr, right: sp.Expr) -> bool:
    """Whether two values match, where the labels True and False also match 1 and 0."""
    sides = {in_full(left), in_full(right)}
    has_number = left.is_number or right.is_number
    return len(sides) == 1 or (has_number and sides in ({"True", "1"}, {"False", "0"}))


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """`base ** exponent`, refused before SymPy starts on a huge one."""
    if base not in (0, 1, -1):  # their powers do not grow
        parser_limits.check_growth(max(parser_limits.bits(base), 1), exponent)
        if exponent.is_Rational:
            parser_limits.check_degree(parser_limits.degree(base) * abs(exponent.p) // exponent.q)
        if not exponent.is_Integer:
            parser_limits.check_argument(base)
    return base**exponent


def _check_exponential(exponent: sp.Expr) -> None:
    """SymPy writes exp(k·log(q)) out as q^k, so the logarithms count as the base."""
    parser_limits.check_growth(sum(map(parser_limits.bits, exponent.atoms(sp.log))), exponent)


def exponential(exponent: sp.Expr) -> sp.Expr:
    """`exp(exponent)`, refused if huge."""
    _check_exponential(exponent)
    return sp.exp(exponent)


def apply(function: Any, *arguments: sp.Expr) -> sp.Expr:
    """Build a SymPy node, unless it would be huge."""
    if function is sp.Pow:
        raised = power(*arguments)
        # Low powers are common and expand to little, so they are spared the count.
        if raised.is_Pow and raised.exp.is_Integer and abs(raised.exp) > 8:
            parser_limits.check_terms(raised)  # the exponent may have been a variable until now
        return raised
    if function is sp.Add or function is sp.Mul:
        lengths = [parser_limits.bits(argument) for argument in arguments]
        # Many short numbers are harmless; long ones may add their lengths in the result.
        parser_limits.check_bits(sum(length for length in lengths if length > 64))
    elif function not in (Holds, Choose, sp.Min, sp.Max, sp.Abs, sp.sign):
        for argument in arguments:
            if isinstance(argument, sp.Expr):
                parser_limits.check_argument(argument)
    if function in (sp.exp, sp.sinh, sp.cosh, sp.tanh):
        _check_exponential(*arguments)
    if function is sp.Mod and arguments[1] == 0:
        return sp.nan  # SymPy would raise, though this may lie in a branch that is not taken
    if function in (sp.Min, sp.Max) and len(arguments) > limits.EXTREME_ARGUMENTS:
        raise TooLargeError(
            f"min and max take at most {limits.EXTREME_ARGUMENTS} arguments; nest them"
        )
    return function(*arguments)


def put(expr: sp.Expr, values: Mapping[str, sp.Expr]) -> sp.Expr:
    """A formula with values for some of its names, and its size checked."""
    if type(expr) is sp.Symbol:
        return values.get(expr.name, expr)
    arguments = tuple(put(argument, values) for argument in expr.args)
    try:
        return expr if arguments == expr.args else apply(expr.func, *arguments)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise FormulaError(f"{abridged(expr):.80}: {error}") from None


_UNARY = ("exp", "log", "sqrt", "sinh", "cosh", "tanh", "sin", "cos", "atan", "floor", "sign")
_FUNCTIONS = {name: getattr(sp, name) for name in _UNARY} | {
    "ln": sp.log,
    "abs": sp.Abs,
    "Abs": sp.Abs,
    "min": sp.Min,
    "max": sp.Max,
    "Min": sp.Min,
    "Max": sp.Max,
}
_RELATIONS = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.GtE: ">=",
    ast.Gt: ">",
}
_SPELLINGS = str.maketrans(
    {"^": "**", "−": "-", "–": "-", "·": "*", "⋅": "*", "×": "*", "÷": "/"}
    | {"≤": "<=", "≥": ">=", "≠": "!=", "²": "**2", "³": "**3"}
)
_TOKEN = re.compile(
    r"""(?P<label>"[^"]*"|'[^']*')|(?P<quoted>`[^`]+`)|(?P<name>[^\W\d²³][^\W²³]*)"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)"
)
_KEYWORDS = {"and", "or", "not", "if", "else", "True", "False"}


def parse(text: str) -> sp.Expr:
    """Read a formula.

    >>> parse("1 + lambda*x^2 − 0.1")
    lambda*x**2 + 9/10
    """
    atoms: dict[str, sp.Expr] = {}
    long_bits = 0

    def counted(number: sp.Expr) -> sp.Expr:
        """Many long numbers together are refused as one huge number would be."""
        nonlocal long_bits
        if parser_limits.bits(number) > limits.ARGUMENT_BITS:
            long_bits += parser_limits.bits(number)
            parser_limits.check_bits(long_bits)
        return number

    def hide(token: re.Match[str]) -> str:
        """Python's parser sees placeholders, so its keywords and number limits do not apply."""
        word = token.group()
        if word in _KEYWORDS:
            return word
        key = f"_{len(atoms)}"
        if token.lastgroup == "number":
            atoms[key] = counted(sympy_rational(decimal_value(word.replace("−", "-"))))
        elif token.lastgroup == "label":
            atoms[key] = label(word[1:-1])
        else:
            atoms[key] = sp.Symbol(word.strip("`"))
        return f" {key} "

    shown = repr(text if len(text) < 80 else text[:77] + "...")
    if len(text) > limits.FORMULA_LENGTH:
        raise TooLargeError(
            f"the formula {shown} has more than {limits.FORMULA_LENGTH:,} characters; "
            "split it into factors"
        )
    source = " ".join(_TOKEN.sub(hide, text).translate(_SPELLINGS).split())
    try:
        if "#" in source:  # Python would skip the rest as a comment
            raise SyntaxError
        return _build(ast.parse(source, mode="eval").body, atoms, counted)
    except (SyntaxError, ValueError, TypeError, ArithmeticError) as error:
        if "too many nested" in str(error):
            raise _too_deep(shown) from None
        cause = str(error) if isinstance(error, FormulaError) else _hint(source)
        raise FormulaError(f"cannot read the formula {shown}: {cause}") from None
    except (RecursionError, MemoryError):
        raise _too_deep(shown) from None


def _too_deep(shown: str) -> TooLargeError:
    """The error for a formula whose nesting passes our limits, or those of Python."""
    return TooLargeError(
        f"the formula {shown} is too long or nested deeper than {limits.NESTING} levels "
        f"({limits.CALL_NESTING} of functions and powers); split it into factors"
    )


def _hint(source: str) -> str:
    """The likely cause of a syntax error, from the text with its placeholders."""
    if source.count("(") != source.count(")"):
        return "its parentheses do not match"
    if re.search(r"[\d)] _", source):
        return "write * between factors"
    if re.search(r"(?<![<>=!])=(?!=)", source):
        return "write == to compare"
    return "check its operators"


def _build(
    node: ast.expr,
    atoms: dict[str, sp.Expr],
    counted: Callable[[sp.Expr], sp.Expr],
    depth: int = 0,
    calls: int = 0,
) -> sp.Expr:
    """The expression of a syntax node. Raises `RecursionError` if it is nested too deeply.

    `atoms` has what each placeholder stands for. `depth` counts the nodes above this one, and
    `calls` the costly ones among them.
    """
    match node:  # SymPy's work can double with each of these
        case ast.Call() | ast.BinOp(op=ast.Pow() | ast.Mod()) | ast.Compare(ops=[_, _, *_]):
            calls += 1
    if depth > limits.NESTING or calls > limits.CALL_NESTING:
        raise RecursionError

    def build(child: ast.expr) -> sp.Expr:
        return _build(child, atoms, counted, depth + 1, calls)

    def truth(child: ast.expr) -> sp.Expr:
        """1 or 0, as Python's `bool` would have it."""
        built = build(child)
        is_test = isinstance(child, ast.Compare | ast.BoolOp)
        return built if is_test else Holds(Label("!="), built, 0)

    def side(child: ast.expr) -> sp.Expr:
        """One side of a comparison, where True and False are labels."""
        return Label(str(child.value)) if isinstance(child, ast.Constant) else build(child)

    match node:
        case ast.Name(id=key) if key in atoms:
            return atoms[key]
        case ast.Constant(value=bool(value)):
            return sp.Integer(value)
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            return sp.Add(*_operands(node, ast.Add, ast.Sub, build, lambda term: -term))
        case ast.BinOp(op=ast.Mult() | ast.Div()):
            return sp.Mul(*_operands(node, ast.Mult, ast.Div, build, lambda term: 1 / term))
        case ast.BinOp(op=ast.Pow()):
            return counted(power(build(node.left), build(node.right)))
        case ast.BinOp(op=ast.Mod()):
            return _modulo(build(node.left), build(node.right))
        case ast.UnaryOp(op=ast.USub()):
            return -build(node.operand)
        case ast.UnaryOp(op=ast.UAdd()):
            return build(node.operand)
        case ast.UnaryOp(op=ast.Not()):
            return 1 - truth(node.operand)
        case ast.BoolOp(op=ast.And()):
            return sp.Mul(*map(truth, node.values))
        case ast.BoolOp():  # "or" holds unless all its parts fail
            return 1 - sp.Mul(*(1 - truth(value) for value in node.values))
        case ast.IfExp():
            return Choose(truth(node.test), build(node.body), build(node.orelse))
        case ast.Compare() if all(type(op) in _RELATIONS for op in node.ops):
            sides = [side(child) for child in (node.left, *node.comparators)]
            relations = [Label(_RELATIONS[type(op)]) for op in node.ops]
            return sp.Mul(*map(Holds, relations, sides, sides[1:]))
        case ast.Call(func=ast.Name(id=key), keywords=[]) if key in atoms:
            return _call(atoms[key], [build(argument) for argument in node.args])
        case ast.Tuple():
            raise FormulaError("it has a comma; write decimals with a point, and lists as lists")
    raise FormulaError("only arithmetic, comparisons and functions such as exp are allowed")


def _modulo(left: sp.Expr, right: sp.Expr) -> sp.Expr:
    """left % right. SymPy expands both, so their terms are counted first."""
    parser_limits.check_terms(left)
    parser_limits.check_terms(right)
    return apply(sp.Mod, left, right)


def _operands(
    node: ast.expr,
    direct: type,
    inverse: type,
    build: Callable[[ast.expr], sp.Expr],
    invert: Callable[[sp.Expr], sp.Expr],
) -> list[sp.Expr]:
    """The terms of a long sum or product, without recursion along it.

    Python nests a − b + c to the left, so the chain is walked down its left side. An operand after
    the `inverse` operator (− or /) is passed through `invert`.
    """
    operands = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, (direct, inverse)):
        operand = build(node.right)
        operands.append(operand if isinstance(node.op, direct) else invert(operand))
        node = node.left
    return [*operands, build(node)]


def _call(function: sp.Expr, arguments: list[sp.Expr]) -> sp.Expr:
    """A call of one of the allowed functions."""
    name = str(function)
    if name not in _FUNCTIONS:
        raise FormulaError(
            f"{name} is not a function (write * to multiply); {suggestion(name, _FUNCTIONS)}"
        )
    if len(arguments) != 1 and name not in ("min", "max", "Min", "Max", "log"):
        raise FormulaError(f"{name} takes one argument")
    if name == "sqrt":
        return power(arguments[0], sp.S.Half)
    return apply(_FUNCTIONS[name], *arguments)


def read_expression(value: object) -> tuple[sp.Expr, Any]:
    """A number, formula text or SymPy expression as an exact expression, with its rounding."""
    if (number := read_number(value)) is not None:
        return sympy_rational(number[0]), number[1]
    if isinstance(value, str):
        return parse(value), ZERO
    if isinstance(value, Relational | BooleanFunction | BooleanAtom):
        return read_expression(sp.Piecewise((1, value), (0, True)))
    if not isinstance(value, sp.Expr):
        raise FormulaError(f"expected a number or a formula, not {abridged(value, repr):.60}")
    rationals, rounding = {}, ZERO
    for number in value.atoms(sp.Float):
        rationals[number], error = read_expression(number)
        rounding = max(rounding, error)
    return value.xreplace(rationals), rounding

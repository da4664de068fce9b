"""Wording for worked proofs and counterexamples."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import sympy as sp

from exact_gibbs.algebra.linalg.operators import Operator
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.conversion import Point, Ratio, show_point, to_sympy
from exact_gibbs.algebra.scalars.numbers import sympy_rational
from exact_gibbs.algebra.scalars.vectors import Array, Vector
from exact_gibbs.errors import UndecidedError
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.markov.chain import Chain
from exact_gibbs.targets.space import Space, State, States
from exact_gibbs.text import typeset

LINES = 4
"""Equations that a proof writes out before it says that the rest go the same way."""
_TERMS = 6
_NORMALISER = 20  # terms, up to which a sum over the states is written out
_NODES = 600  # of a formula that is still written out


def label(space: Space, state: State) -> str:
    """A state by name; only its ends if it is very long."""
    if space.bare or len(space.names) <= 16:
        return space.show(state)
    parts = [f"{name}={value}" for name, value in zip(space.names, state)]
    return ", ".join([*parts[:4], "…", *parts[-2:]])


def labels(space: Space, first: State, second: State) -> tuple[str, str]:
    """Two states; on a large space, the second by how it differs from the first."""
    if space.bare or len(space.names) <= 4:
        return label(space, first), label(space, second)
    changes = [f"{name}={b}" for name, a, b in zip(space.names, first, second) if a != b]
    shown = ", ".join(changes[:16]) + ", …" * (len(changes) > 16)
    return label(space, first), f"the same with {shown}" if changes else "the same"


def short(value: sp.Expr, rounded: bool = False) -> str:
    """A value in a line of working: a decimal if it is long or comes from rounded numbers."""
    if _is_long(value):
        if value.free_symbols:
            return "a long formula"
        value, rounded = _near(value, {}), True
    if rounded and value.is_number and not value.is_Integer:
        return str(sp.sstr(sp.N(value, 15), full_prec=False))
    text = typeset.figure(value, 60)
    return text.removeprefix("≈ ").split(" ≈ ")[0]


def _is_long(value: sp.Expr) -> bool:
    return any(True for _ in islice(sp.preorder_traversal(value), _NODES, None))


def _near(value: sp.Expr, values: Point) -> sp.Expr:
    """A rational with the first digits of a long value, on which SymPy's `N` is slow."""
    try:
        low, high = bounds(value, point=values)
    except UndecidedError:
        return _put(value, values)
    return sp.S.Zero if low <= 0 <= high else sympy_rational(low)


def _put(value: sp.Expr, values: Point) -> sp.Expr:
    return value.xreplace({symbol: values[symbol.name] for symbol in value.free_symbols})


def factor(value: sp.Expr, rounded: bool = False) -> str:
    text = short(value, rounded)
    return f"({text})" if " " in text or "/" in text else text


def at(left: sp.Expr, right: sp.Expr, values: Point, rounded: bool = False) -> str:
    """The end of a sentence on two sides that differ, with their values at the witness point."""
    if not values or not (left.free_symbols | right.free_symbols):
        return f" (at {show_point(values)})" if values else ""
    sides = (
        short(_near(side, values), True) if _is_long(side) else short(_put(side, values), rounded)
        for side in (left, right)
    )
    return f"; at {show_point(values)} they are {' and '.join(sides)}"


def total(terms: Sequence[str], count: int) -> str:
    return " + ".join([*terms, f"… ({count:,} terms)"] if count > len(terms) else terms) or "0"


def inflows(
    chain: Chain[States],
    law: Vector,
    pushed: Vector,
    ends: Iterable[int],
    rounded: bool,
    proved: bool,
) -> Iterator[str]:
    """For each end y, the sum Σ π(x) K(x, y) written out, beside π(y). `pushed` is πK."""
    operator, states = chain.operator, chain.states

    def written(end: int) -> str:
        if isinstance(law.denominator, Ratio) and len(law.denominator.numerator) > _NORMALISER:
            return "a sum of long terms"
        column = operator.pull(Vector((np.arange(len(states)) == end).astype(int).astype(object)))
        sources = np.flatnonzero(column.numerators.astype(bool) & law.numerators.astype(bool))
        terms = [
            "·".join(factor(to_sympy(side[i]), rounded) for side in (law, column))
            for i in sources[:_TERMS].tolist()
        ]
        return total(terms, len(sources))

    for end in ends:
        inflow, own = pushed[end], law[end]
        sign = "=" if proved or inflow == own else "≠"
        y = label(states.space, states[end])
        yield f"(πK)({y}) = {written(end)} = {short(to_sympy(inflow), rounded)}"
        yield f"    {sign} π({y})" + (
            ""
            if inflow == own
            else f" = {short(to_sympy(own), rounded)}" + ", case by case" * proved
        )


def flows_at(operator: Operator, law: Vector, state: int) -> tuple[Array, Array]:
    """The numerators of π(x) K(x, state) and of π(state) K(state, x), for every x."""
    point = np.zeros(len(law), dtype=object)
    point[state] = 1
    inflow = law.numerators * operator.act(point, False)
    return inflow, operator.act(point * law.numerators, True)


def choices(kernel: Kernel, first: State, second: State) -> tuple[str, ...]:
    """For code, the random choices that lead each way between two states."""
    lines = []
    for start, end in ((first, second), (second, first)):
        if ways := kernel.choices(start, end):
            lines.append(
                f"({label(kernel.space, start)}) → ({label(kernel.space, end)}) happens by:"
            )
            lines += [f"    {way}" for way in ways]
    return tuple(lines)

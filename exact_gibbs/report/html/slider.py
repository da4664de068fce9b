"""The values of the parameters at which a page is computed: the stops of its slider."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.conversion import Point, Scalar, substitute, to_sympy
from exact_gibbs.errors import AssumptionError, ExactGibbsError, UndecidedError, suggestion
from exact_gibbs.kernels.kernel import Fixing, Kernel
from exact_gibbs.kernels.reference import critical_values

_HALF = sp.Rational(1, 2)
_OFFSETS = [sp.Rational(q) for q in ("1/4", "1/2", "1", "2", "3", "4", "8")]
_RATIOS = [sp.Rational(q) for q in ("5/4", "3/2", "2", "3", "4", "6", "10")]


class Stop(NamedTuple):
    """The kernels at one value of the slider, which is None if there is no parameter."""

    value: sp.Expr | None
    kernels: dict[str, Kernel]


class Slider(NamedTuple):
    """One parameter varies, and the others are `held`. `kernels` depend on that one alone."""

    name: str | None
    held: Point
    kernels: dict[str, Kernel]
    stops: list[Stop]
    first: int


def _fixed(kernels: Mapping[str, Kernel], point: Point) -> dict[str, Kernel]:
    fixing = Fixing(point)
    return {name: fixing.kernel(kernel) for name, kernel in kernels.items()}


def _exponents(values: list[Scalar], name: str) -> list[set[str]]:
    """For each exponential that holds the parameter, the parameters in it."""
    powers = {power for value in values for power in to_sympy(value).atoms(sp.exp)}
    return [own for power in powers if name in (own := set(map(str, power.free_symbols)))]


def _ladders(domain: Domain, name: str, exponential: bool) -> Iterator[list[sp.Expr]]:
    """Lists of values to try. Logarithms make exponential weights rational, and so readable."""
    if exponential:
        yield [sp.log(q) for q in (_HALF, 1, *_RATIOS[1:-1])]
        yield [sp.log(q) for q in _RATIOS]
    cells = domain.region.cells(name)
    low, high = cells[0].low, cells[-1].high
    if low.is_Rational and high.is_Rational:
        yield [low + (high - low) * k / 8 for k in range(1, 8)]
    elif low.is_Rational or high.is_Rational:
        yield [low + q if low.is_Rational else high - q for q in _OFFSETS]
    yield [k * _HALF for k in range(-3, 4)]
    yield [k * _HALF / 4 for k in range(-3, 4)]
    yield [value for cell in cells[:7] for value in cell.samples()][:7]


def _admitted(
    critical: list[Scalar], domain: Domain, name: str, values: Iterable[sp.Expr]
) -> list[sp.Expr]:
    """Those in the domain at which no state or move vanishes, so that all stops share axes."""
    found = []
    for value in values:
        with suppress(ExactGibbsError):
            domain.at(point := domain.point({name: value}))
            found += [value] if all(substitute(own, point) for own in critical) else []
    return found


def _values(kernels: Mapping[str, Kernel], domain: Domain, name: str) -> list[sp.Expr]:
    """Admissible values, simplest first."""
    best: list[sp.Expr] = []
    critical = [v for kernel in kernels.values() for v in critical_values(kernel, graph=True)]
    exponents = _exponents(critical, name)
    for ladder in _ladders(domain, name, {name} in exponents):
        if len(found := _admitted(critical, domain, name, ladder)) > len(best):
            best = found
        if len(best) >= 5:
            break
    if not best:
        raise UndecidedError(f"found no simple value for {name}; give it one with --set")
    liked = [sp.log(2), *[1] * bool(exponents), _HALF, 2]
    best = sorted(set(best), key=lambda value: (abs(value), -value))
    middle = next((own for own in liked if own in best), best[len(best) // 2])
    return sorted(best, key=lambda value: value != middle)


def make_slider(kernels: Mapping[str, Kernel], name: str | None, most: int) -> Slider:
    """At most so many stops along the named parameter, or else the first."""
    domain = reduce(Domain.join, (kernel.domain for kernel in kernels.values()))
    if name is not None and name not in domain.symbols:
        raise AssumptionError(f"{name!r} is not a parameter; {suggestion(name, domain.symbols)}")
    if not domain.symbols:
        return Slider(None, {}, dict(kernels), [Stop(None, dict(kernels))], 0)
    name = name or next(iter(domain.symbols))
    held: dict[str, sp.Expr] = {}
    for other in [own for own in domain.symbols if own != name]:
        point = {other: _values(kernels, domain, other)[0]}
        kernels, domain, held = _fixed(kernels, point), domain.at(point), held | point
    first, *_ = values = _values(kernels, domain, name)
    values.sort()
    while len(values) > most:  # thin them out from the far end
        values.remove(max(values, key=lambda own: abs(values.index(own) - values.index(first))))
    stops = [Stop(value, _fixed(kernels, {name: value})) for value in values]
    return Slider(name, held, dict(kernels), stops, values.index(first))

"""A user's log-density, a formula or a function, as a term for each context."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import ctx, fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.conversion import Point, exact
from exact_gibbs.algebra.scalars.parser import put
from exact_gibbs.algebra.terms.evaluation import enclosed_term
from exact_gibbs.algebra.terms.graph import Term, from_sympy, subterms, symbol
from exact_gibbs.algebra.terms.points import generic_values, inside
from exact_gibbs.errors import ModelError
from exact_gibbs.kernels.continuous.traces import Need
from exact_gibbs.sampler.audit.hidden_state import preserved
from exact_gibbs.sampler.audit.object_graph import ObjectGraph, Slot, UserCode
from exact_gibbs.sampler.calling.caller import signature_of
from exact_gibbs.sampler.continuous.numbers import Traced, term_of
from exact_gibbs.sampler.continuous.patches import (
    as_float,
    continuous_patches,
    formulas_as,
    symbol_slots,
    symbols_in,
)
from exact_gibbs.sampler.continuous.replays import RealRun, in_floats, is_close
from exact_gibbs.sampler.continuous.run import Shared, TracingRun
from exact_gibbs.sampler.continuous.tracing import outcome_of, start_values, with_parameter_needs
from exact_gibbs.sampler.proxies.arrays import StandInArray, settle
from exact_gibbs.sampler.proxies.float_patches import with_real_float
from exact_gibbs.sampler.run import CannotFollow
from exact_gibbs.targets.continuous.densities import INTERVALS, Context, contexts
from exact_gibbs.targets.continuous.target import ContinuousSpace
from exact_gibbs.targets.functions import read_formula
from exact_gibbs.targets.space import as_expr

_SCALES = 1, 1, 1, 1, fmpq(1, 100), 100, fmpq(1, 10**6), 10**6
"""Those of the points at which the density is tried."""
_BITS = 128


class LogDensity(NamedTuple):
    terms: dict[Context, Term | None]
    """None where the weight is 0."""
    domain: Domain


def read_log_density(space: ContinuousSpace, given: Any, domain: Domain) -> LogDensity:
    """The domain that comes back knows the parameters, and keeps the formula defined."""
    is_function = callable(given) and not isinstance(given, sp.Basic)
    try:
        return (_from_function if is_function else _from_formula)(space, given, domain)
    except CannotFollow as cause:
        raise ModelError(f"the log-density cannot be read: {cause}") from cause.__cause__


def _from_formula(space: ContinuousSpace, given: Any, domain: Domain) -> LogDensity:
    """A SymPy expression keeps its floats, which may be rounded."""
    expr = given.doit() if isinstance(given, sp.Expr) else read_formula(space, given)[0]
    terms: dict[Context, Term | None] = {}
    for context in contexts(space):
        ranks = zip(space.finite, context)
        here = put(expr, {space.names[i]: as_expr(space.values[i][rank]) for i, rank in ranks})
        has_no_weight = not {sp.zoo, -sp.oo}.isdisjoint(sp.Add.make_args(here))  # log(0) is zoo
        terms[context] = None if has_no_weight else from_sympy(here)
    nodes = subterms(filter(None, terms.values()))
    names = {node.value for node in nodes if node.op == "symbol"} - {*space.names}
    symbols = (exact(each) for each in expr.free_symbols if each.name in names)
    run = TracingRun(Shared(space, domain.knowing(symbols), {}))
    for node in nodes:
        run.note(node)
    return LogDensity(terms, _where_defined(run.shared, run.needs.values()))


class _State(StandInArray):
    """The values in order. A name serves as an index too, and a slice of finite ones is plain."""

    positions: Mapping[str, int] = {}

    def __getitem__(self, index: Any) -> Any:
        place = self.positions[index] if isinstance(index, str) else index
        return settle(self.view(StandInArray)[place])


class _Function(NamedTuple):
    """It takes the state, or else all the variables by name; and then its parameters by name."""

    function: Callable[..., Any]
    space: ContinuousSpace

    @property
    def is_by_name(self) -> bool:
        arguments = signature_of(self.function).parameters
        return len(self.space.names) > 1 and arguments.keys() >= {*self.space.names}

    @property
    def parameters(self) -> list[str]:
        kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
        others = list(signature_of(self.function).parameters.values())[not self.is_by_name :]
        required = (p.name for p in others if p.default is p.empty and p.kind in kinds)
        return [name for name in required if name not in self.space.names]

    def at(self, values: list[Any], parameters: Mapping[str, Any]) -> Any:
        if self.is_by_name:
            result = self.function(**dict(zip(self.space.names, values)), **parameters)
        else:
            state = np.array(values, dtype=object).view(_State)
            state.positions = self.space.positions
            result = self.function(state, **parameters)
        if (cells := np.asarray(result, dtype=object)).size != 1:
            raise ModelError("it gives no single number; sum it over the data")
        return cells.item()

    def traced(self, context: Context) -> Term | None:
        parameters = {name: Traced(symbol(name)) for name in self.parameters}
        value = self.at(start_values(self.space, context), parameters)
        return None if isinstance(value, float) and value == -math.inf else term_of(value)


def _from_function(space: ContinuousSpace, given: Callable[..., Any], domain: Domain) -> LogDensity:
    function, user_code = _Function(given, space), UserCode.of(given)
    roots = [Slot("log_density", given)]
    with continuous_patches(user_code, roots), preserved(graph := ObjectGraph(user_code, roots)):
        named = (domain.symbols.get(name, sp.Symbol(name)) for name in function.parameters)
        shared = Shared(space, domain.knowing(map(exact, [*symbols_in(graph), *named])), {})
        slots, terms, needs = symbol_slots(graph), {}, list[Need]()
        with formulas_as(slots, lambda expr: Traced(from_sympy(expr), is_lasting=True)):
            for context in contexts(space):
                run = TracingRun(shared, may_fork=False)
                terms[context] = outcome_of(run, partial(function.traced, context))
                needs += run.needs.values()
        domain = _where_defined(shared, needs)
        values = generic_values(domain, 0)
        weighted = [(context, node) for context, node in terms.items() if node]
        with formulas_as(slots, lambda expr: as_float(expr, values)), np.errstate(all="ignore"):
            for context, node in weighted[:1] + weighted[1:][-1:]:
                _check_in_floats(function, shared, context, node, values)
    return LogDensity(terms, domain)


def _point(shared: Shared, names: Iterable[str], seed: int, scale: Any) -> dict[str, fmpq]:
    """Values for those of the names that are continuous variables."""
    kinds = ((name, shared.kind_of(name)) for name in names)
    return {name: inside(INTERVALS[kind], f"{seed} {name}", scale) for name, kind in kinds if kind}


def _check_in_floats(
    function: _Function, shared: Shared, context: Context, node: Term, values: Point
) -> None:
    """Refuse a function that computes something else on floats.

    An underflow there says nothing against the formula, which is what the user means.
    """
    space = function.space
    point = in_floats(values) | _point(shared, space.names, 0, 1)
    listed = {i: space.values[i][rank] for i, rank in zip(space.finite, context)}
    state = [listed[i] if i in listed else float(point[n]) for i, n in enumerate(space.names)]
    parameters = {n: as_float(shared.domain.symbols[n], values) for n in function.parameters}
    call = partial(function.at, state, parameters)
    real = float(with_real_float(outcome_of, RealRun(shared, Random(0)), call))
    with ctx.workprec(_BITS):
        traced = enclosed_term(node, point, {})
    if math.isfinite(real) and traced.is_finite() and not is_close(real, traced, 1):
        raise ModelError(
            f"the log-density gives {real:.7g} on floats and {float(traced):.7g} on symbols for "
            "the same state; it must not draw, keep state, or depend on the types of its numbers"
        )


def _where_defined(shared: Shared, given: Iterable[Need]) -> Domain:
    """Refuses a logarithm or a root of something that is negative at one of a few states."""
    needs = list(dict.fromkeys(given))
    domain = with_parameter_needs(shared.domain, shared, needs)
    names = frozenset().union(*(need.term.inputs for need in needs))
    for seed, scale in enumerate(_SCALES if needs else ()):
        point = in_floats(generic_values(domain, seed)) | _point(shared, names, seed, scale)
        value = partial(enclosed_term, point=point, known={})
        for node, relation, what, line, _ in needs:
            with ctx.workprec(_BITS):
                is_negative = value(node) < 0
            if is_negative and relation in ("positive", "not negative"):
                at = ", ".join(f"{name}={float(point[name]):.3g}" for name in sorted(node.inputs))
                raise ModelError(
                    f"the log-density is not defined at {at:.200}, where {what}"
                    f"{line and ' at '}{line} is negative; give the variable the range "
                    '"positive" or "unit", or restrict a parameter with `assume`'
                )
    return domain

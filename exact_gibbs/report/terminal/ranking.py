"""Rankings and searches for JSON. A figure has a formula or bounds, a decimal and a unit."""

from typing import Any

import sympy as sp

from exact_gibbs.algebra.real import DIGITS, Real
from exact_gibbs.comparison.rankings import Comparison
from exact_gibbs.comparison.searches.orders import OrderSearch
from exact_gibbs.comparison.searches.weights import WeightSearch
from exact_gibbs.comparison.wording import show_update
from exact_gibbs.text.digits import in_full
from exact_gibbs.text.shown import Shown

_DIGITS = 15  # as many as a program that reads the decimal into a float can keep


def _figure(value: sp.Expr | None, **unit: str) -> dict[str, Any] | None:
    """A value in SymPy's syntax and as a decimal, with its `unit` if one is given."""
    if value is None:
        return None
    digits = DIGITS if isinstance(value, Real) else _DIGITS  # further ones may be past the budget
    return Shown(value).data(digits, write=in_full) | unit


def _rate_bound(bound: sp.Expr | None) -> dict[str, Any]:
    """An entry that only a kernel whose rate is not proved has."""
    return {} if bound is None else {"rate_bound": _figure(bound, unit="step")}


def _order(order: tuple[Any, ...] | None) -> list[str] | None:
    """The names of some updates, in their order."""
    return None if order is None else list(map(show_update, order))


def comparison_data(ranking: Comparison) -> dict[str, Any]:
    """Each kernel's figures, and the winner; with a parameter, the `region` where each wins."""
    kernels = {
        name: {
            "correct": ranking.correct[name],
            "cost": _figure(ranking.costs[name], unit=ranking.unit),
            "per_step": _figure(value, unit="step"),
            "per_update": _figure(ranking.per_update[name], unit=ranking.unit),
            **_rate_bound(ranking.rate_bounds.get(name)),
            "region": ranking.regions.get(name) if ranking.parameter else None,
        }
        for name, value in ranking.per_step.items()
    }
    return {
        "by": ranking.by,
        "kernels": kernels,
        "fastest": ranking.fastest,
        "parameter": ranking.parameter,
        "ties": ranking.ties if ranking.parameter else None,
        "no_winner": ranking.no_winner if ranking.parameter else None,
        "verdict": ranking.verdict(),
    }


def orders_data(search: OrderSearch) -> dict[str, Any]:
    """One order from each class of equivalent sweeps, and those rejected as incorrect."""
    classes = [
        {
            "order": _order(order),
            "per_step": _figure(value, unit="step"),
            **_rate_bound(search.rate_bounds.get(order)),
            "region": search.regions.get(order) if search.parameter else None,
        }
        for order, value in search.per_step.items()
    ]
    return {
        "by": search.by,
        "orders": search.orders,
        "best": _order(search.best),
        "worst": _order(search.worst),
        "classes": classes,
        "rejected": [
            {"order": _order(order), "reason": fault} for order, fault in search.rejected.items()
        ],
    }


def weights_data(search: WeightSearch) -> dict[str, Any]:
    """The best weights that were found, and bounds on what any weights can achieve."""
    lower, upper = (_figure(end, unit="step") for end in search.bounds)
    return {
        "by": search.by,
        "updates": _order(search.updates),
        "weights": list(map(_figure, search.weights)),
        "exact": search.exact,
        "lower": lower,
        "upper": upper,
    }

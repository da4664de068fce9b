"""Rankings and searches for JSON. Each figure is an exact value, a decimal and a unit of time."""

from typing import Any

import sympy as sp

from exact_gibbs.comparison.rankings import Comparison
from exact_gibbs.comparison.searches.orders import OrderSearch, show_update
from exact_gibbs.comparison.searches.weights import WeightSearch


def _figure(value: sp.Expr | None, **more: str) -> dict[str, Any] | None:
    if value is None:
        return None
    finite = value.is_number and value is not sp.oo
    if value.is_Float:  # it has as many digits as its gap needs
        return {"exact": None, "decimal": str(value), **more}
    return {"exact": str(value), "decimal": str(sp.N(value, 15)) if finite else None, **more}


def _order(order: tuple[Any, ...] | None) -> list[str] | None:
    return None if order is None else list(map(show_update, order))


def comparison_data(found: Comparison) -> dict[str, Any]:
    kernels = {
        name: {
            "correct": found.correct[name],
            "cost": _figure(found.costs[name], unit=found.unit),
            "per_step": _figure(value, unit="step"),
            "per_update": _figure(found.per_update[name], unit=found.unit),
            "region": found.regions.get(name) if found.parameter else None,
        }
        for name, value in found.per_step.items()
    }
    return {
        "by": found.by,
        "kernels": kernels,
        "fastest": found.fastest,
        "parameter": found.parameter,
        "ties": found.ties if found.parameter else None,
        "no_winner": found.no_winner if found.parameter else None,
        "verdict": found.verdict(),
        "notes": list(found.notes),
    }


def orders_data(found: OrderSearch) -> dict[str, Any]:
    classes = [
        {
            "order": _order(order),
            "per_step": _figure(value, unit="step"),
            "region": found.regions.get(order) if found.parameter else None,
        }
        for order, value in found.per_step.items()
    ]
    return {
        "by": found.by,
        "orders": found.orders,
        "best": _order(found.best),
        "worst": _order(found.worst),
        "classes": classes,
        "rejected": [
            {"order": _order(order), "reason": fault} for order, fault in found.rejected.items()
        ],
        "notes": list(found.notes),
    }


def weights_data(found: WeightSearch) -> dict[str, Any]:
    lower, upper = (_figure(end, unit="step") for end in found.bounds)
    return {
        "by": found.by,
        "updates": _order(found.updates),
        "weights": list(map(_figure, found.weights)),
        "exact": found.exact,
        "lower": lower,
        "upper": upper,
        "notes": list(found.notes),
    }

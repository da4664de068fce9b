"""How fast one kernel converges, for the terminal and for JSON."""

import re
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from exact_gibbs.report.figures import COLUMN, STEPS
from exact_gibbs.report.survey import Survey
from exact_gibbs.report.terminal.verdicts import wrapped
from exact_gibbs.text import typeset

_NAMES = {
    "spectral_gap": ("spectral gap", "per step"),
    "relaxation_time": ("relaxation time", "steps"),
    "eigenvalues": ("eigenvalues", "per step"),
    "mixing_time": ("mixing time at 1/4", "steps"),
    "mixing_time_updates": ("mixing time at 1/4", "updates"),
    "closed_form": ("mean after n steps", "n in steps"),
    "rate": ("its rate", "per step"),
    "limit": ("its limit", ""),
    "mean": ("mean under the target", ""),
    "autocovariance": ("autocovariance at lag n", "n in steps"),
    "asymptotic_variance": ("asymptotic variance", "recorded each step"),
    "asymptotic_variance_updates": ("asymptotic variance", "recorded each update"),
    "autocorrelation_time": ("autocorrelation time", "steps"),
    "effective_sample_size": ("effective sample size", "per update"),
    "conductance": ("conductance", "per step"),
    "cheeger": ("Cheeger's bounds on 1 - λ₂", "per step"),
    "conductance_bound": ("mixing time is at least", "steps, by conductance"),
    "dobrushin_coefficient": ("Dobrushin coefficient", ""),
    "dobrushin_bound": ("mixing time is at most", "steps, by path coupling"),
    "coupon_bound": ("mixing time is at most", "steps, by coupon collecting"),
} | {f"distance_{t}": (f"total variation at step {t}", "") for t in STEPS}
_TOPICS = {
    "dobrushin_bound": "path-coupling bound",
    "coupon_bound": "coupon-collector bound",
    "conductance_bound": "conductance bound",
    "asymptotic_variance_updates": "asymptotic variance recorded each update",
    "rate": "rate of the mean",
    "limit": "limit of the mean",
} | {f"distance_{t}": "total variation" for t in STEPS}


def as_text(name: str, survey: Survey) -> str:
    kernel = survey.kernel
    cost = "an unknown number of" if kernel.cost is None else typeset.text(kernel.cost)
    lines = [f"{name}: one step is {cost} update{'s' * (kernel.cost != 1)}  [{kernel.name}]"]
    lines += [wrapped(f"  Warning: {warning}", 4) for warning in survey.warnings]
    rows: list[list[str]] = []
    spilled: dict[int, str] = {}  # a formula that is wider than its column follows its row
    missing: dict[str, list[str]] = {}
    for heading, figures in survey.sections.items():
        if not all(figure.left_out for figure in figures):
            spilled[len(rows)] = spilled.get(len(rows), "") + f"  {heading}\n"
        for figure in figures:
            label, unit = _NAMES[figure.key]
            if figure.left_out:
                missing.setdefault(figure.left_out, []).append(_TOPICS.get(figure.key, label))
                continue
            wide = len(figure.shown) > COLUMN
            rows.append([label, unit, "(below)" if wide else figure.shown, figure.decimal])
            if wide:
                spilled[len(rows)] = wrapped(" " * 8 + figure.shown, 8) + "\n"
    table = typeset.table(rows, ["", "time unit", "exact", "decimal"]).splitlines() if rows else []
    lines += [spilled.get(k, "") + f"    {line}" for k, line in enumerate(table, -2)]
    lines += spilled.get(len(rows), "").splitlines() + ["  Left out"] * bool(missing)
    lines += [
        wrapped(f"    {', '.join(dict.fromkeys(own))}: {reason}", 6)
        for reason, own in missing.items()
    ]
    return "\n".join(lines)


def _plain(decimal: str) -> str | None:
    """As programs read it: 0.9995 for `1 - 0.0005`."""

    def summed(found: re.Match[str]) -> str:
        return str(Context(MAX_PREC).add(1, Decimal(found[1] + found[2])))

    return re.sub(r"(?<!\S)1 ([+-]) ([\d.e-]+)(?!\S)", summed, decimal) or None


def as_data(survey: Survey) -> dict[str, Any]:
    show, cost = survey.kernel.space.show, survey.kernel.cost
    data: dict[str, Any] = {
        "cost": None if cost is None else typeset.text(cost),
        "observable": survey.title,
        "start": show(survey.first),
        "distances_from": "worst" if survey.start is None else show(survey.start),
        "correct": survey.standing.correct,
        "warnings": survey.warnings,
    }
    for key, exact, _, decimal, bounds, left_out in (
        f for s in survey.sections.values() for f in s
    ):
        value = {"exact": exact, "decimal": _plain(decimal), "unit": _NAMES[key][1] or None}
        data[key] = {"left_out": left_out} if left_out else value | {"bounds": bounds}
    return data

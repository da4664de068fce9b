"""What the subcommands share: opening the model, reading `name=value` lists, and printing."""

import json
import re
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.errors import ModelError, printable
from exact_gibbs.formats.load import Model, load
from exact_gibbs.kernels.kernel import Fixing


def assignments(items: Iterable[str], option: str) -> dict[str, str]:
    """`["x=1,y=-1", "z=>=7.5"]` as a dict. A name may not be given two values."""
    found: dict[str, str] = {}
    for item in items:
        for part in re.split(r",(?=[^,=]+=)", item):
            name, _, value = (piece.strip() for piece in part.partition("="))
            if not name or not value:
                raise ModelError(f"{option} takes name=value, not {part!r}")
            if found.setdefault(name, value) != value:
                raise ModelError(f"{option} gives {name} two values; keep one")
    return found


def read_model(arguments: Namespace, values: dict[str, str] | None = None) -> Model:
    """The model with its evidence, at these values of its parameters."""
    evidence: Any = arguments.evidence
    if len(evidence) == 1 and "=" not in evidence[0]:
        evidence = evidence[0]
    else:
        evidence = assignments(evidence, "--evidence") or None
    return load(
        arguments.model,
        evidence=evidence,
        target=arguments.target,
        values=values,
        normalize=arguments.normalize,
    )


def open_model(arguments: Namespace) -> Model:
    """The model with its evidence, only the chosen kernels, and `--set` applied."""
    model = read_model(arguments, assignments(arguments.set, "--set"))
    kernels = {name: model.kernels[name] for name in arguments.kernel or model.kernels}
    return replace(model, kernels=kernels)


def with_values(model: Model, arguments: Namespace) -> Model:
    """`--set`, where a parameter need not occur in every kernel."""
    owners: list[Any] = [*model.kernels.values(), *([model.target] if model.target else [])]
    symbols = {name: symbol for own in owners for name, symbol in own.domain.symbols.items()}
    fixing = Fixing(Domain(symbols).point(assignments(arguments.set, "--set")))
    target = model.target and fixing.target(model.target)
    kernels = {name: fixing.kernel(kernel) for name, kernel in model.kernels.items()}
    return replace(model, target=target, kernels=kernels)


def read_state(text: str | None) -> Any:
    """`--start`: `x=1,y=1` by name, or `1,1` in the order of the variables."""
    if text is None:
        return None
    return assignments([text], "--start") if "=" in text else [v.strip() for v in text.split(",")]


def show(text: str) -> None:
    print(printable(text))


def show_json(data: Any) -> None:
    """Exact values, and anything else that JSON lacks, become text."""
    print(json.dumps(data, indent=2, default=str))

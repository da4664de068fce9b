"""`exact-gibbs compare`."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from exact_gibbs.cli.options import assignments, open_model, read_state, show, show_json
from exact_gibbs.comparison import best_order, best_weights, compare
from exact_gibbs.errors import KernelError
from exact_gibbs.formats.load import Model
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.report.terminal import ranking, verdicts

_QUESTIONS = {
    "rate": "Rate: the factor by which the error shrinks in the long run (1 − gap).",
    "mean": "Rate: the factor by which the error of E[{observable}] from {start} shrinks.",
    "mixing_time": "Mixing time: until total variation is at most {epsilon}, from {start}.",
    "variance": "Asymptotic variance of the average of {observable}, recorded after each {record}.",
}


def run(arguments: Namespace) -> int:
    model = open_model(arguments)
    observable, start = arguments.observable, read_state(arguments.start, model)
    by = arguments.by or (
        "rate"
        if (observable is None) == (start is None)
        else "mixing-time"
        if start
        else "variance"
    )
    free = sorted({name for kernel in model.kernels.values() for name in kernel.domain.symbols})
    if free and (by == "mixing-time" or arguments.search == "weights"):
        raise KernelError(f"this needs a value for {', '.join(free)}; give --set {free[0]}=VALUE")
    measure = {"by": by, "observable": observable}
    rest = {"start": start, "jobs": arguments.jobs}
    rest |= {"epsilon": arguments.epsilon, "record": arguments.record}
    found: Any
    if arguments.search is None:
        costs = assignments(arguments.cost, "--cost") or None
        prices = {
            tuple(part.strip() for part in block.split("+")): price
            for block, price in assignments(arguments.update_cost, "--update-cost").items()
        }
        found = compare(model.kernels, **measure, **rest, costs=costs, update_costs=prices or None)
        as_data: Any = ranking.comparison_data
    elif model.target is None:
        raise KernelError("a search needs a model with a target; add --target")
    elif arguments.cost or arguments.update_cost:
        raise KernelError("a search counts time in steps; leave out the costs")
    elif arguments.search == "orders":
        found = best_order(model.target, _updates(model, arguments), **measure, **rest)
        as_data = ranking.orders_data
    elif start is not None:
        raise KernelError("a search of weights takes no start; leave out --start")
    else:
        found = best_weights(model.target, _updates(model, arguments), **measure)
        as_data = ranking.weights_data
    if arguments.json:
        data = as_data(found)
        show_json(data | {"notes": [*model.notes, *data.get("notes", ())]})
        return 0
    question = _QUESTIONS["mean" if found.by == "rate" and observable else found.by]
    question = question.format(**vars(arguments) | {"start": arguments.start or "the worst start"})
    show(f"{verdicts.heading(arguments.model, model)}\n{question} Less is better.\n\n{found!r}")
    return 0


def _updates(model: Model, arguments: Namespace) -> Sequence[Kernel] | None:
    """Those of the one kernel that was named; by default, each variable's Gibbs update."""
    if len(arguments.kernel) > 1:
        raise KernelError("a search takes the updates of one kernel; give --kernel once")
    if not arguments.kernel:
        return None
    (kernel,) = model.kernels.values()
    return getattr(kernel, "parts", None) or [kernel]

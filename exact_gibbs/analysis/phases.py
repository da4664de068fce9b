"""What is recorded along a run: a value after every step, or after every single update."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from exact_gibbs.algebra.scalars.conversion import Scalar
from exact_gibbs.algebra.scalars.vectors import Table
from exact_gibbs.algebra.sequences.recurrences import Recurrent
from exact_gibbs.analysis.closed_forms.closed_form import ClosedForm
from exact_gibbs.analysis.laws import domain_from
from exact_gibbs.errors import KernelError, suggestion
from exact_gibbs.kernels.kernel import Composition, Fixing, Kernel, Step
from exact_gibbs.kernels.reference import critical_values
from exact_gibbs.targets.observables import observed
from exact_gibbs.targets.space import States

RECORDS = ("step", "update")


def recorded(kernel: Kernel, record: Any) -> Sequence[Kernel]:
    """The parts of a step, after each of which a value is recorded."""
    if record not in RECORDS:
        raise KernelError(f"record cannot be {record!r}; {suggestion(record, RECORDS)}")
    return kernel.phases if record == "update" and kernel.phases else [kernel]


def stages(kernel: Kernel, states: States, record: Any) -> list[Step]:
    """Those parts as operators, from a closed list of states back to it."""
    if len(recorded(kernel, record)) > 1 and isinstance(kernel, Composition):
        *early, last = kernel.steps(states)
    else:
        is_listed = states is kernel.chain.states
        early, last = [], Step(kernel.chain.operator, states) if is_listed else kernel.step(states)
    return [*early, Step(last.into(states), states)]


def observed_on(observable: Any, kernel: Kernel, lists: Sequence[States]) -> list[Table]:
    """An observable on several lists of states. A list of values refers to `kernel.states`."""
    every = kernel.chain.states
    for states in dict.fromkeys(lists):
        every = every.plus(states.codes)
    table = observed(observable, every, kernel.domain)
    return [table.take(every.find(states.codes)) for states in lists]


def form_of(
    sequence: Recurrent,
    kernel: Kernel,
    start: Any,
    rederive: Callable[[Fixing], ClosedForm],
    values: Iterable[Scalar] = (),
) -> ClosedForm:
    """A sequence that comes from a kernel, a start and perhaps the values of an observable."""
    domain = domain_from(kernel, start).knowing([*sequence.first, *values])
    return ClosedForm(sequence, domain, rederive, critical_values(kernel, graph=True))

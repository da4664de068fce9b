"""Shares rows among workers. The states are cut into the same parts whatever their number."""

import io
import marshal
import math
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from types import CodeType, ModuleType
from typing import Any

from exact_gibbs import progress
from exact_gibbs.errors import KernelError
from exact_gibbs.sampler.enumeration.findings import Findings, RunPlan
from exact_gibbs.sampler.enumeration.rows import RowFinder
from exact_gibbs.sampler.loading import FOLDERS, importing_from
from exact_gibbs.sampler.providers import GLOBAL_GENERATORS
from exact_gibbs.sampler.providers.held import IN_PLACE
from exact_gibbs.sampler.proxies.preallocated import reductions_of_views
from exact_gibbs.targets.space import State

_MOST_PARTS = 16
"""Each part pays for its own patches and audit, so there are only enough to share out."""
_SMALLEST_PART = 4
"""Fewer states are not worth sending to a worker."""


def find_rows(plan: RunPlan, states: Sequence[State], workers: int) -> tuple[Findings, RunPlan]:
    """The rows of these states, and the plan with the patches that turned out to be needed.

    A part on which a worker failed is run again here, so the failure is the same as without
    workers. So is one whose paths are to be merged, since all states then share one graph.
    """
    size = max(math.ceil(len(states) / _MOST_PARTS), _SMALLEST_PART)
    parts = [states[i : i + size] for i in range(0, len(states), size)]
    findings = Findings()
    with progress.task("running the step from each state", len(states)) as advance:
        tick = partial(advance, 1)
        finished: dict[int, Findings] = {}
        if workers != 1 and len(parts) > 1:
            finished, plan = _shared_out(plan, parts, workers, advance)
        with RowFinder(plan) as finder:
            for i, part in enumerate(parts):
                if not (findings.failure or part[0] in findings.rows):
                    others = states[(i + 1) * size :]
                    findings.add(finished.get(i) or finder.rows(part, tick, others))
    return findings, finder.plan


def _shared_out(
    plan: RunPlan, parts: list[Sequence[State]], workers: int, advance: Callable[[int], Any]
) -> tuple[dict[int, Findings], RunPlan]:
    """By their place, the findings for those parts that need not be run together."""
    from joblib import Parallel, delayed

    with RowFinder(plan) as finder:  # most failures show at once, before any worker starts
        finished = {0: finder.rows(parts[0], partial(advance, 1), [*chain(*parts[1:])])}
        has_twins = IN_PLACE[-1].has_twins  # whose draws must all be seen in one process
    plan = finder.plan
    if finished[0].failure or parts[1][0] in finished[0].rows:
        return finished, plan
    if not (has_twins or finished[0].has_memory):
        packed = _pack(plan)
        tasks = (delayed(_work)(packed, FOLDERS, part) for part in parts[1:])
        for i, findings in enumerate(Parallel(n_jobs=workers, return_as="generator")(tasks), 1):
            if findings is not None:
                finished[i] = findings
                advance(len(findings.rows))
    # What a call from one part leaves may be read by a call from another.
    return {} if any(each.has_memory for each in finished.values()) else finished, plan


def _work(packed: bytes, folders: Sequence[str], states: Sequence[State]) -> Findings | None:
    """A worker's task. None if the caller is to find these rows itself."""
    with importing_from(folders), RowFinder(_Unpickler(io.BytesIO(packed)).load()) as finder:
        findings = finder.rows(states)
    return None if findings.failure or finder.plan.merges else findings


class _Unpickler(pickle.Unpickler):
    """Gives the step this process's own global generators."""

    def persistent_load(self, which: int) -> Any:
        return GLOBAL_GENERATORS[which]


def _pack(plan: RunPlan) -> bytes:
    """The plan as bytes.

    The user's modules go by value, since a worker may not be able to import them. The global
    generators go by name, since a copy of one would be a private generator.
    """
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        """Sends a global generator as its place in `GLOBAL_GENERATORS`, and code with its file."""

        def persistent_id(self, value: Any) -> int | None:
            return next((i for i, shared in enumerate(GLOBAL_GENERATORS) if value is shared), None)

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, CodeType):  # cloudpickle would drop the name of its file
                return marshal.loads, (marshal.dumps(value),)
            return views.get(id(value)) or super().reducer_override(value)

    graph = plan.caller.graph()
    views = reductions_of_views(graph)
    names = {function.__module__ for function in graph.functions}
    names -= {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    with ExitStack() as undo, io.BytesIO() as file:
        for module in map(sys.modules.get, names):
            if isinstance(module, ModuleType):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            Pickler(file).dump(plan)
        except (pickle.PicklingError, TypeError) as error:
            raise KernelError(f"the step cannot be sent to workers ({error}); use jobs=1") from None
        return file.getvalue()

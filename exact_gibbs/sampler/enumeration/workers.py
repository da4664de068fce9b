"""Shares rows among workers. The states are cut into the same parts whatever their number."""

import io
import marshal
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from types import CodeType, ModuleType
from typing import Any

from exact_gibbs.errors import KernelError
from exact_gibbs.sampler.audit.object_graph import ObjectGraph, UserCode
from exact_gibbs.sampler.enumeration.findings import Findings, RunPlan
from exact_gibbs.sampler.enumeration.rows import RowFinder
from exact_gibbs.sampler.providers import GLOBAL_GENERATORS
from exact_gibbs.targets.space import State

QUIET_SECONDS = 1
"""How long an enumeration runs before it shows its progress."""

_MOST_PARTS = 16
_SMALLEST_PART = 4


def find_rows(plan: RunPlan, states: Sequence[State], jobs: int) -> tuple[Findings, RunPlan]:
    """The rows of these states, and the job with the patches that turned out to be needed."""
    from tqdm import tqdm

    size = max(-(-len(states) // _MOST_PARTS), _SMALLEST_PART)
    parts = [states[i : i + size] for i in range(0, len(states), size)]
    found = Findings()
    # `disable=None` shows the bar on a terminal only.
    bar = tqdm(total=len(states), unit="state", delay=QUIET_SECONDS, leave=False, disable=None)
    with bar:
        done: dict[int, Findings] = {}
        if jobs != 1 and len(parts) > 1:
            with RowFinder(plan) as finder:  # most failures show at once, before any worker starts
                done[0] = finder.rows(parts[0], bar.update)
            plan = finder.plan
            if not done[0].failure:
                for i, more in enumerate(_in_parallel(_pack(plan), parts[1:], jobs), 1):
                    if more is not None:
                        done[i] = more
                        bar.update(len(more.rows))
        with RowFinder(plan) as finder:
            for i, part in enumerate(parts):
                if not found.failure:
                    found.add(done.get(i) or finder.rows(part, bar.update))
    return found, finder.plan


def _in_parallel(packed: bytes, parts: Sequence[Sequence[State]], jobs: int) -> Iterator[Any]:
    from joblib import Parallel, delayed

    tasks = (delayed(_work)(packed, part) for part in parts)
    yield from Parallel(n_jobs=jobs, return_as="generator")(tasks)


def _work(packed: bytes, states: Sequence[State]) -> Findings | None:
    """None for a failure, which the caller meets again itself, with the source at hand."""
    with RowFinder(_Unpickler(io.BytesIO(packed)).load()) as finder:
        found = finder.rows(states)
    return None if found.failure else found


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, which: int) -> Any:
        return GLOBAL_GENERATORS[which]


def _pack(plan: RunPlan) -> bytes:
    """The job as bytes. The user's modules go by value, for a worker may not be able to import
    them, and the global generators by name, for a copy of one would be a private generator."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> int | None:
            return next((i for i, shared in enumerate(GLOBAL_GENERATORS) if value is shared), None)

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, CodeType):  # cloudpickle would drop the name of its file
                return marshal.loads, (marshal.dumps(value),)
            return super().reducer_override(value)

    graph = ObjectGraph(UserCode.of(plan.caller.step), plan.caller.roots)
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

"""PyTorch. Its draws are not intercepted, so each one is objected to."""

import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from exact_gibbs.sampler.providers.provider import Objection, Provider, not_intercepted

_DRAWS = (
    "rand randn randint randperm bernoulli multinomial normal poisson binomial uniform random "
    "exponential geometric dropout"
)
_REASON = not_intercepted("drew from PyTorch's generator, a source of randomness")


class PyTorchProvider(Provider):
    library = "PyTorch"
    refusing_packages = ("torch",)
    suspect_calls = (
        "manual_seed",
        *(name + ending for name in _DRAWS.split() for ending in ("", "_", "_like")),
    )

    def real_generators(self) -> Iterable[Any]:
        return [getattr(sys.modules.get("torch"), "default_generator", None)]

    def generator_in(self, value: Any) -> Any:
        kind = type(value)  # known by its name, since importing PyTorch takes seconds
        return (
            value if kind.__name__ == "Generator" and kind.__module__.startswith("torch") else None
        )

    def state_of(self, generator: Any) -> object:
        return bytes(generator.get_state().numpy())

    def objection_to_draw(self, generator: Any, name: str) -> Objection:
        return Objection(_REASON, "torch")

    def objection_to_call(self, caller: FrameType, function: Any) -> str | None:
        homes = f"{function.__module__} {type(function.__self__).__module__}"
        return _REASON if "torch" in homes else None

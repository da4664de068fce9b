"""JAX. Its keys have no state to watch, so every call into `jax.random` is objected to."""

import os
from collections.abc import Collection
from types import CodeType

from exact_gibbs.sampler.providers.provider import Provider, not_intercepted

_SOURCE = os.path.join("jax", "_src", "random")


class JaxProvider(Provider):
    library = "JAX"

    def objection_to_code(self, code: CodeType) -> str | None:
        if _SOURCE in code.co_filename:
            return not_intercepted("drew from JAX's `jax.random`, a source of randomness")
        return None

    def refuses_stand_ins(self, packages: Collection[str]) -> bool:
        return "jax" in packages or "jaxlib" in packages

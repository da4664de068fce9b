"""JAX. Its keys have no state to watch, so every call into `jax.random` is objected to."""

import os
from types import CodeType

from exact_gibbs.sampler.providers.provider import Provider, not_intercepted

_SOURCE = os.path.join("jax", "_src", "random")


class JaxProvider(Provider):
    library = "JAX"
    refusing_packages = ("jax", "jaxlib")

    def objection_to_code(self, code: CodeType) -> str | None:
        if _SOURCE in code.co_filename:
            return not_intercepted("drew from JAX's `jax.random`, a source of randomness")
        return None

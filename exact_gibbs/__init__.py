"""Prove an MCMC sampler right or wrong in exact arithmetic, and derive its rate in closed form.

`__init__.pyi` lists the public names. Each is imported on first use, so that `exact-gibbs --help`
loads no SymPy.
"""

from importlib import import_module
from typing import Any

import lazy_loader

__version__ = "0.1.0"

# `lazy_loader` finds any name in a module, but not a module inside a subpackage.
_INNER_MODULES = {"models": ".targets.models", "plot": ".report.plots.plot"}

_load, _, _listed = lazy_loader.attach_stub(__name__, __file__)
__all__ = sorted([*_listed, *_INNER_MODULES])


def __getattr__(name: str) -> Any:
    if name in _INNER_MODULES:
        return import_module(_INNER_MODULES[name], __name__)
    return _load(name)


def __dir__() -> list[str]:
    return __all__

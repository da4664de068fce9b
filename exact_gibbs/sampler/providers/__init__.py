"""The sources of draws, each behind the protocol of `provider.py`."""

from exact_gibbs.sampler.providers.compiled import CtypesProvider, NumbaProvider
from exact_gibbs.sampler.providers.jax_random import JaxProvider
from exact_gibbs.sampler.providers.numpy_random import NumPyProvider
from exact_gibbs.sampler.providers.provider import Provider
from exact_gibbs.sampler.providers.python_random import PythonProvider
from exact_gibbs.sampler.providers.pytorch import PyTorchProvider
from exact_gibbs.sampler.providers.scipy_stats import SciPyProvider
from exact_gibbs.sampler.providers.system import SystemProvider

PROVIDERS: tuple[Provider, ...] = (
    SystemProvider(),
    NumPyProvider(),
    PythonProvider(),
    SciPyProvider(),
    PyTorchProvider(),
    JaxProvider(),
    CtypesProvider(),
    NumbaProvider(compiles=(NumPyProvider(), PythonProvider())),
)
"""Their order is that in which classes of generator are tried, and objections are raised."""

PROVIDER_OF = {name: provider for provider in PROVIDERS for name in provider.stand_ins}
"""By the dotted name of each class that a step's `rng` may be."""

STAND_INS = {name: provider.stand_ins[name] for name, provider in PROVIDER_OF.items()}

DEFAULT_GENERATOR = next(iter(STAND_INS))

GLOBAL_GENERATORS = [shared for provider in PROVIDERS for shared in provider.global_generators]

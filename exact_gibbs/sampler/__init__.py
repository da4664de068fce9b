"""Python code to kernels: a step is run on every path of its random choices.

`kernel.py` is the way in. `calling/` hands the step a state and reads its result. `providers/`
turns its draws into choices of a `Run`, and `proxies/` holds what it gets in place of uniforms and
parameters. `enumeration/` sums the paths into rows, with the help of `merging/` for loops and of
`sharing/` for local updates. `audit/` tests that the step depends on nothing else.
`scripts/` makes a step of one pass of a loop in a file.
"""

from exact_gibbs.sampler.calling.caller import parameters_of
from exact_gibbs.sampler.kernel import from_sampler
from exact_gibbs.sampler.loading import load_step, read_like
from exact_gibbs.sampler.merging.redraw import redraw
from exact_gibbs.sampler.scripts.kernel import from_script

__all__ = ["from_sampler", "from_script", "load_step", "parameters_of", "read_like", "redraw"]

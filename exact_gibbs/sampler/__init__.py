"""Python code to kernels: a step is run on every path of its random choices."""

from exact_gibbs.sampler.calling.caller import parameters_of
from exact_gibbs.sampler.enumeration.loops import redraw
from exact_gibbs.sampler.kernel import from_sampler
from exact_gibbs.sampler.loading import load_step, read_like

__all__ = ["from_sampler", "load_step", "parameters_of", "read_like", "redraw"]

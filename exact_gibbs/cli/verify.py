"""`exact-gibbs verify`."""

import random
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import replace

import numpy as np

from exact_gibbs.cli.options import open_model, read_model, show, show_json, with_values
from exact_gibbs.errors import KernelError
from exact_gibbs.formats.load import Model
from exact_gibbs.prover.verification import verify
from exact_gibbs.report.terminal import verdicts

_GENERATORS = {
    kind.__name__: kind for kind in (np.random.Generator, np.random.RandomState, random.Random)
}


def run(arguments: Namespace) -> int:
    if (arguments.like or arguments.generator) and not arguments.sampler:
        raise KernelError("--like and --generator describe your own step; give it with --sampler")
    with redirect_stdout(sys.stderr):  # the user's step may print
        model = _with_sampler(arguments) if arguments.sampler else open_model(arguments)
        results = {n: verify(k, tolerance=arguments.tolerance) for n, k in model.kernels.items()}
    if arguments.json:
        kernels = {name: verdicts.as_data(result) for name, result in results.items()}
        show_json({"kernels": kernels, "notes": model.notes})
    else:
        show(verdicts.heading(arguments.model, model))
        for name, result in results.items():
            show("\n" + verdicts.as_text(name, result, explain=arguments.explain))
    if arguments.certificate is not None:
        from exact_gibbs.certificates.writer import certify
        from exact_gibbs.cli.certificate import write_certificate

        write_certificate(certify(results), arguments, model)
    outcomes = [result.correct for result in results.values()]
    return 1 if False in outcomes else 3 if None in outcomes else 0


def _with_sampler(arguments: Namespace) -> Model:
    from exact_gibbs.sampler import from_sampler, load_step, parameters_of, read_like

    model = read_model(arguments)
    if model.target is None:
        raise KernelError("--sampler needs a model with a target; add --target")
    step = load_step(arguments.sampler)
    wanted = parameters_of(step, model.target)
    if not wanted:  # the step has its numbers built in, so the target gets them first
        model = with_values(replace(model, kernels={}), arguments)
    assert model.target is not None
    kernel = from_sampler(
        step,
        model.target,
        like=arguments.like and read_like(arguments.like, len(model.target.space.names)),
        generator=_GENERATORS.get(arguments.generator),
        parameters=wanted,
        jobs=arguments.jobs,
    )
    model = replace(model, kernels={arguments.sampler.rpartition(":")[2]: kernel})
    return with_values(model, arguments) if wanted else model

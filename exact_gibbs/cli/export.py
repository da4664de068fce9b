"""`exact-gibbs export`: write one kernel of a model for another program."""

from argparse import Namespace

from exact_gibbs.cli.options import keeping_inputs, open_model, show
from exact_gibbs.errors import KernelError
from exact_gibbs.formats.export import save


def run(arguments: Namespace) -> int:
    with keeping_inputs(arguments.output):
        model = open_model(arguments)
        if len(model.kernels) > 1:
            raise KernelError(f"choose one kernel with --kernel: {', '.join(model.kernels)}")
        ((name, kernel),) = model.kernels.items()
        save(kernel, arguments.output)
    show("\n".join([*model.notes, f"Wrote {name} to {arguments.output}."]))
    return 0

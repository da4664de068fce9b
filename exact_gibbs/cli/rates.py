"""`exact-gibbs rates`."""

from argparse import Namespace

from exact_gibbs.certificates.writer import Certificate
from exact_gibbs.cli.certificate import write_certificate
from exact_gibbs.cli.options import keeping_inputs, open_model, read_state, show_kernels
from exact_gibbs.errors import TooLargeError
from exact_gibbs.prover.verification import verify
from exact_gibbs.report.figures import KernelFigures
from exact_gibbs.report.overview import Overview, for_the_command
from exact_gibbs.report.terminal import rates


def run(arguments: Namespace) -> int:
    """Print each kernel's figures. A wrong kernel gets a warning, and the status stays 0."""
    with keeping_inputs(arguments.certificate):
        model = open_model(arguments)
        start = read_state(arguments.start, model)
        overview = Overview(model.kernels, arguments.observable, start, arguments.seconds)
        figures = {name: KernelFigures(overview, kernel) for name, kernel in model.kernels.items()}
        show_kernels(arguments, model, figures, rates.as_text, rates.as_data)
    if arguments.certificate is not None:
        write_certificate(_certificate(overview, figures), arguments, model)
    return 0


def _certificate(overview: Overview, figures: dict[str, KernelFigures]) -> Certificate:
    """Each kernel's verdicts and closed form, and for a sweep its difference from the average."""
    certificate = Certificate()
    for name, kernel in overview.kernels.items():
        try:
            with overview.limited():
                result = verify(kernel)
        except TooLargeError as error:
            certificate.omitted.append(f"the verdicts on {name}: {for_the_command(error)}")
        else:
            certificate.add_verdicts(result, name)
        # The figures were printed first, so `left_out` is complete.
        if reason := figures[name].left_out.get("closed_form"):
            certificate.omitted.append(f"closed form of {name}: {reason}")
        else:
            certificate.add_closed_form(kernel, overview.observable, overview.start, name)
        if kernel.target is not None and len(kernel.phases) > 1:
            certificate.add_sweep_vs_average(kernel.target, kernel.phases, name)
    certificate.omitted.append(
        "gaps, distances, variances and bounds: the format has no such claim"
    )
    return certificate

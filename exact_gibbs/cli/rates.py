"""`exact-gibbs rates`."""

import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from exact_gibbs import limits
from exact_gibbs.certificates.writer import Certificate
from exact_gibbs.cli.certificate import write_certificate
from exact_gibbs.cli.options import open_model, read_state, show, show_json
from exact_gibbs.errors import ModelError, TooLargeError
from exact_gibbs.prover.verification import verify
from exact_gibbs.report.survey import Survey
from exact_gibbs.report.terminal import rates, verdicts

_STATES_A_SECOND = 2**15


class _Expired(BaseException):
    """Not an `Exception`, so that nothing on the way takes it for a failure of its own."""


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Gives up after so much processor time, where the system has a timer for that."""
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        raise _Expired

    before = signal.signal(signal.SIGPROF, expire)
    try:
        try:
            signal.setitimer(signal.ITIMER_PROF, min(seconds, 1e8), 1)
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except _Expired:
        raise TooLargeError(
            f"it takes more than {seconds:g} s; allow more with --seconds"
        ) from None
    finally:
        signal.signal(signal.SIGPROF, before)


def run(arguments: Namespace) -> int:
    if not arguments.seconds > 0:
        raise ModelError(f"--seconds must be positive, not {arguments.seconds:g}")
    model, limit = open_model(arguments), partial(_time_limit, arguments.seconds)
    most = int(min(_STATES_A_SECOND * max(arguments.seconds, 1), limits.STATES))
    surveys = {
        name: Survey(kernel, arguments.observable, read_state(arguments.start, model), limit, most)
        for name, kernel in model.kernels.items()
    }
    if arguments.json:
        kernels = {name: rates.as_data(survey) for name, survey in surveys.items()}
        show_json({"kernels": kernels, "notes": model.notes})
    else:
        show(verdicts.heading(arguments.model, model))
        for name, survey in surveys.items():
            show("\n" + rates.as_text(name, survey))
    if arguments.certificate is not None:
        write_certificate(_certificate(surveys), arguments, model)
    return 0


def _certificate(surveys: dict[str, Survey]) -> Certificate:
    """Each kernel's verdicts and closed form, and for a sweep its difference from the average."""
    certificate = Certificate()
    for name, survey in surveys.items():
        kernel = survey.kernel
        try:
            with survey.limit():
                result = verify(kernel)
        except TooLargeError as error:
            certificate.omitted.append(f"the verdicts on {name}: {error}")
        else:
            certificate.add_verdicts(result, name)
        figures = {figure.key: figure for own in survey.sections.values() for figure in own}
        if reason := figures["closed_form"].left_out:
            certificate.omitted.append(f"closed form of {name}: {reason}")
        else:
            certificate.add_closed_form(kernel, survey.observable, survey.first, name)
        if kernel.target is not None and len(kernel.phases) > 1:
            certificate.add_sweep_vs_average(kernel.target, kernel.phases, name)
    certificate.omitted.append(
        "gaps, distances, variances and bounds: the format has no such claim"
    )
    return certificate

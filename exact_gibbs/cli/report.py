"""`exact-gibbs report`."""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from exact_gibbs.cli.options import open_model, read_state, show
from exact_gibbs.errors import FileError
from exact_gibbs.formats.output import write_file
from exact_gibbs.report.html.page import render
from exact_gibbs.report.html.study import Study


def run(arguments: Namespace) -> int:
    """Write the page, unless it would overwrite one of the files that it is made from."""
    output, inputs = arguments.output, [arguments.model, arguments.target, *arguments.evidence]
    for source in filter(os.path.isfile, filter(None, inputs)):
        if os.path.isfile(output) and os.path.samefile(source, output):
            raise FileError(f"the page would replace its input {source}; choose another -o")
    model = open_model(arguments)
    start = read_state(arguments.start, model)
    study = Study(model.kernels, arguments.observable, start, arguments.slider, arguments.seconds)
    write(study, output, arguments.title or Path(arguments.model).name, model.notes)
    return 0


def write(study: Study, path: str, title: str, notes: Sequence[str]) -> None:
    """Write the page, and print each kernel's outcome."""
    write_file(path, render(study, title, notes))
    show("\n".join(f"{name}: {result.outcome}" for name, result in study.results.items()))
    remark = " Its last section says what was left out, and why." if study.left_out else ""
    show(f"Wrote {path}.{remark}")

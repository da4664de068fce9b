"""One self-contained HTML page about some kernels."""

import os
from base64 import b64encode
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from exact_gibbs import __version__
from exact_gibbs.errors import printable
from exact_gibbs.formats.output import write_file
from exact_gibbs.prover.verdict import SIDES
from exact_gibbs.report.html import markup, sections, time_sections
from exact_gibbs.report.html.study import Study
from exact_gibbs.report.plots import drawing
from exact_gibbs.text import latex


def _content(study: Study) -> dict[str, Any]:
    found = {
        "checks": sections.checks(study),
        "faults": sections.faults(study),
        "not_samplers": sections.not_samplers(study),
        "law": sections.target(study),
        "staying": study.attempt(
            "product and average", None, partial(sections.product_and_average, study)
        ),
        "stepper": None,
        "kernels": sections.kernels(study),
        "curves": None,
    }
    what = "stepping and curves"
    if far := study.attempt(what, time_sections.FOLLOWED, partial(time_sections.reach, study)):
        found["stepper"] = study.attempt(
            "stepping", None, partial(time_sections.stepper, study, far)
        )
        found["curves"] = time_sections.curves(study, far)
    found["forms"] = forms = sections.closed_forms(study)
    found["spectrum"] = sections.spectrum(study)
    found["ranking"] = sections.ranking(study, len(forms) == len(study.kernels))
    return found


def render(study: Study, title: str, notes: Sequence[str] = ()) -> str:
    """The page. Its policy lets the browser fetch nothing, and run no script but the page's own."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda own: printable(own) if type(own) is str else own,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters |= {
        "math": markup.mathml,
        "value": markup.value,
        "number": drawing.number,
        "fraction": drawing.fraction,
        "labels": drawing.labels,
        "figure": lambda own: markup.mathml(latex.figure(own)),
        "short": markup.is_short,
        "form": markup.form,
        "setting": markup.setting,
        "count": markup.count,
        "ranked": sections.ranked,
        "prose": partial(markup.prose, literal=study.has_odd_names),
        "percent": lambda own: f"{100 * float(own):.4g}%",
    }
    environment.globals |= {"study": study, "slider": study.slider, "latex": latex, "zip": zip}
    script = (files(__package__) / "templates" / "page.js").read_text(encoding="utf-8")
    return environment.get_template("page.html").render(
        _content(study),
        title=title,
        notes=notes,
        colours=drawing.COLOURS,
        sides=SIDES,
        version=__version__,
        script=Markup(script),
        digest=b64encode(sha256(script.encode()).digest()).decode(),
    )


def save_report(
    kernels: Any,
    path: str | os.PathLike[str],
    *,
    title: str = "Samplers, checked exactly",
    observable: Any = None,
    start: Any = None,
    slider: str | None = None,
) -> None:
    """Write the page of `exact-gibbs report` for a kernel, a list, or a dict by name.

    Curves and closed forms follow `observable` from the state `start`; by default the first
    variable from the first state. `slider` names the parameter that the reader can vary.

    >>> import exact_gibbs as eg, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "sweep.html")
    ...     save_report(eg.systematic_scan(eg.models.two_spins("1/2")), path)
    ...     "9/16" in path.read_text(encoding="utf-8")
    True
    """
    write_file(path, render(Study(drawing.named(kernels), observable, start, slider), title))

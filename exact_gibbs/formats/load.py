"""`load`: a file, or another library's model, as a target and its kernels."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.errors import FileError, KernelError, ModelError, suggestion
from exact_gibbs.formats.source import Contents, Options, Recipes, Setting, located
from exact_gibbs.kernels.kernel import Kernel
from exact_gibbs.kernels.scans import random_scan, systematic_scan
from exact_gibbs.targets.target import Target

READERS = {
    ".toml": "model_file.toml",
    ".bif": "networks.bif",
    ".uai": "networks.uai",
    ".net": "networks.net",
    **dict.fromkeys((".xmlbif", ".bifxml", ".xbif", ".xml"), "networks.xmlbif"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "sheets.table"),
}
"""By extension, the module that reads a file. It is imported only when it is needed."""


class UnknownKernelError(KernelError, KeyError):
    """A model has no kernel of this name."""

    __str__ = KernelError.__str__


class Kernels(Mapping[str, Kernel]):
    """Kernels by name. Each is built when it is first asked for."""

    def __init__(self, recipes: Recipes, origin: object) -> None:
        self._recipes, self._origin = recipes, origin
        self._built: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        with located(self._origin):
            if name not in self:
                raise UnknownKernelError(f"there is no kernel {name!r}; {suggestion(name, self)}")
            if name not in self._built:
                self._built[name] = self._recipes[name]()
        return self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self._recipes

    def __iter__(self) -> Iterator[str]:
        return iter(self._recipes)

    def __len__(self) -> int:
        return len(self._recipes)

    def __repr__(self) -> str:
        return f"<kernels {', '.join(self)}>"


@dataclass(frozen=True)
class Model:
    """What `load` returns."""

    target: Target | None
    """None for a transition matrix that was given no target."""
    kernels: Mapping[str, Kernel]
    """The file's own kernels; if it has none, the scans "systematic" and "random"."""
    notes: tuple[str, ...] = ()
    """What a report on this model must say, such as that rows were rescaled."""


def load(
    path: Any,
    *,
    evidence: Any = None,
    target: Any = None,
    values: Mapping[Any, object] | None = None,
    normalize: bool = False,
) -> Model:
    """Read a file, whose extension tells its format, or a pgmpy, pyAgrum, dimod or pandas model.

    `evidence` is a dict by name, or the path of a UAI evidence file. `target`, a `Target` or the
    path of one, is the law that a matrix or a file of kernels should keep. `values` fix parameters
    before any kernel is built. `normalize` says that rows of probabilities are counts.

    >>> model = load("examples/models/two_spins.toml", values={"r": "1/2"})
    >>> model.kernels["systematic"].probability((1, 1), (1, 1))
    9/16
    >>> load("examples/models/two_spins.toml", evidence={"y": 1}).target.mean("x")
    r
    """
    notes: tuple[str, ...] = ()
    if target is not None and not isinstance(target, Target):
        stated = _load(target, Options(None, normalize, _read, is_target=True), None, None)
        if stated.target is None:
            raise FileError(f"{_origin(target)}: it holds a transition matrix, and no target")
        target, notes = stated.target, stated.notes
    model = _load(path, Options(target, normalize, _read), evidence, values)
    return replace(model, notes=(*notes, *model.notes))


def _load(path: Any, options: Options, evidence: Any, values: Mapping[Any, object] | None) -> Model:
    with located(origin := _origin(path)):
        contents = _read(path, options)
        if options.target is not None and contents.target is not options.target:
            raise FileError("it has its own target; --target is for a matrix or a file of kernels")
    whole = contents.target
    observed = _read_evidence(whole, contents.evidence, evidence, origin)
    with located(origin):
        point = (contents.domain or (whole.domain if whole else Domain())).point(values or {})
        (contents.domain or Domain()).at(point)
        given = whole and whole.at(point)
        setting = Setting(given.given(observed) if given and observed else given, observed, point)
        recipes = (contents.kernels or _scans)(setting)
    return Model(setting.target, Kernels(recipes, origin), contents.notes)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _origin(source: Any) -> str:
    return os.fspath(source) if _is_path(source) else f"the {type(source).__name__}"


def _read(source: Any, options: Options) -> Contents:
    reader = "adapters"
    if _is_path(source):
        source = Path(source)
        if (extension := Path(source.name.lower().removesuffix(".gz")).suffix) not in READERS:
            raise FileError(
                "it is a folder; name a file in it"
                if os.path.isdir(source)
                else f"the extension must tell the format; use one of {' '.join(READERS)}"
            )
        reader = READERS[extension]
    contents: Contents = import_module(f"{__package__}.{reader}").read(source, options)
    return contents


def _read_evidence(
    target: Target | None, own: Mapping[str, Any], given: Any, origin: str
) -> dict[str, Any]:
    """The file's own evidence and the caller's, which wins, in the target's own values."""
    if given is not None and not _is_path(given) and not isinstance(given, Mapping):
        raise ModelError(f'evidence is a dict such as {{"x": 1}} or a path, not {given!r:.60}')
    if not own and not given:
        return {}
    if target is None:
        raise FileError(f"{origin}: a transition matrix cannot take evidence; leave it out")
    space, observed = target.space, {}
    if _is_path(given):
        with located(_origin(given)):
            given = import_module(f"{__package__}.networks.uai").read_evidence(Path(given), space)
    with located(f"{origin}: evidence"):
        for name, value in (*own.items(), *(given or {}).items()):
            variable = space.variable(name)
            observed[str(name)] = space.values[variable][space.rank(variable, value)]
    return observed


def _scans(setting: Setting) -> Recipes:
    target = setting.target
    return {"systematic": lambda: systematic_scan(target), "random": lambda: random_scan(target)}

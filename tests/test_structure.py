"""Imports point down the layers, and every public name is documented."""

import ast
import inspect
from pathlib import Path

import pytest

import exact_gibbs as eg

PACKAGE = Path(eg.__file__).parent
LAYERS = [
    {"errors", "limits", "budget", "__version__"},
    {"text"},
    {"algebra"},
    {"markov"},
    {"targets"},
    {"kernels"},
    {"formats", "sampler"},
    {"analysis"},
    {"prover"},
    {"comparison"},
    {"certificates"},
    {"report"},
    {"cli", "testing", "__main__", "__init__"},
]
FLOOR = {name: floor for floor, names in enumerate(LAYERS) for name in names}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("exact_gibbs"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


def test_imports_point_down():
    upward = [
        (str(path), name)
        for path in PACKAGE.rglob("*.py")
        for name in imported(path)
        if FLOOR[name] > FLOOR[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
    ]
    assert upward == []


@pytest.mark.parametrize("module", [eg, eg.prover, eg.comparison, eg.models, eg.plot])
def test_public_names_have_docstrings(module):
    public = {name: getattr(module, name) for name in module.__all__ if name != "n"}
    assert [name for name, own in public.items() if not inspect.getdoc(own)] == []

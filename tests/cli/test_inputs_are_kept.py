"""No subcommand writes over a file that it reads."""

import os
import py_compile
import sys
from pathlib import Path

import pytest

from exact_gibbs.cli import main

TARGET = 'weight = "1 + x"\n[variables]\nx = [0, 1]\n'
FILES = {
    "chain.csv": "state,x=0,x=1\nx=0,1/3,2/3\nx=1,1/3,2/3\n",
    "target.toml": TARGET,
    "kernels.toml": TARGET + '[kernels.given]\nmatrix = "chain.csv"\n',
    "pair.uai": "MARKOV 2 2 2 1 2 0 1 4 1 2 3 4\n",
    "pair.evid": "1 0 1\n",
    "step.py": (
        "from kept_neighbour import SIDES\n"
        "try:\n    open('data.txt').close()\nexcept Exception:\n    pass\n"
        "def step(x, rng):\n    return int(rng.integers(SIDES) > 0)\n"
    ),
    "kept_neighbour.py": "SIDES = 3\n",
    "data.txt": "3\n",
    "like.py": "state = 0\n",
}
WRITERS = ["export -o", "report -o", "verify --certificate", "rates --certificate"]
SAMPLER = "target.toml --sampler step.py:step --like like.py:state"


@pytest.fixture(autouse=True)
def _folder_of_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("exact_gibbs.sampler.loading.FOLDERS", [])  # those of earlier tests
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield
    sys.modules.pop("kept_neighbour", None)


def assert_refused(capsys, writer, output, inputs):
    """The command stops before it has a result to print, and every file is as it was."""
    assert main([*writer.split(), output, *inputs.split()]) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert f"writing {output} would replace its input" in printed.err
    assert {name: Path(name).read_text() for name in FILES} == FILES


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("output", "inputs"),
    [
        ("chain.csv", "chain.csv"),
        ("target.toml", "chain.csv --target target.toml"),
        ("pair.evid", "pair.uai --evidence pair.evid"),
        ("chain.csv", "kernels.toml"),
    ],
)
def test_the_files_of_a_model(capsys, writer, output, inputs):
    assert_refused(capsys, writer, output, inputs)


@pytest.mark.parametrize("output", ["step.py", "like.py", "kept_neighbour.py", "data.txt"])
def test_the_files_of_a_sampler(capsys, output):
    assert_refused(capsys, "verify --certificate", output, SAMPLER)


def test_a_module_that_runs_from_its_bytecode(capsys):
    py_compile.compile("kept_neighbour.py")
    assert_refused(capsys, "verify --certificate", "kept_neighbour.py", SAMPLER)


@pytest.mark.skipif(os.name != "posix", reason="links need privileges")
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_either_way(capsys, link):
    link("chain.csv", "link.csv")
    assert_refused(capsys, "export -o", "link.csv", "chain.csv")
    assert_refused(capsys, "export -o", "chain.csv", "link.csv")


def test_another_spelling(capsys, tmp_path):
    assert_refused(capsys, "export -o", f"../{tmp_path.name}/./chain.csv", "chain.csv")


@pytest.mark.parametrize(
    ("writer", "inputs"),
    [*((writer, "kernels.toml") for writer in WRITERS), ("verify --certificate", SAMPLER)],
)
def test_an_earlier_output_is_replaced(writer, inputs):
    (output := Path("output.csv")).write_text("last week")
    assert main([*writer.split(), str(output), *inputs.split()]) == 0
    assert output.read_text() != "last week"

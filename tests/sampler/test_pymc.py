"""The example that runs PyMC's own step."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import exact_gibbs as eg

EXAMPLE = Path(__file__).parents[2] / "examples" / "pymc_step.py"


@pytest.fixture(scope="module")
def example():
    pytest.importorskip("pymc", reason="PyMC is not installed, so its example is not run")
    return runpy.run_path(str(EXAMPLE))


def test_the_default_proposal_passes(example):
    assert eg.verify(example["pymc_kernel"]("uniform")).correct is True


def test_the_proportional_proposal_is_biased(example):
    if example["pm"].__version__ != "5.28.5":
        pytest.skip("the biased kernel is that of PyMC 5.28.5")
    kernel = example["pymc_kernel"]("proportional")
    known = [[1 / 15, 3 / 5, 1 / 3], [5 / 7, 1 / 175, 7 / 25], [5 / 8, 3 / 8, 0]]
    assert np.array(kernel.matrix, float) == pytest.approx(np.array(known), abs=1e-14)
    report = eg.verify(kernel)
    assert report.invariance.status == "refuted"
    (law,) = report.actual
    assert list(map(float, law.values())) == pytest.approx([0.4207, 0.3430, 0.2363], abs=5e-5)

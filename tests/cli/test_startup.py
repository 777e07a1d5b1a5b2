"""What a command imports decides how soon it answers. benchmarks/speed.py has the times."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

SCRIPT = """
import sys
from anypca._cli.main import run
assert not run(sys.argv[1:])
print(*sys.modules)
"""


def imported_by(*words):
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, *words], text=True)
    return set(output.splitlines()[-1].split())


@pytest.mark.parametrize("words", [["--help"], ["fit", "--help"], ["stream", "--help"]], ids=str)
def test_help_needs_no_numpy(words):
    assert "numpy" not in imported_by(*words)


def test_a_tiny_fit_needs_no_compiler_and_no_other_method(counts, tmp_path):
    pd.DataFrame(counts[:24]).add_prefix("x").to_csv(tmp_path / "tiny.csv", index=False)
    modules = imported_by("fit", tmp_path / "tiny.csv", "-k", "2", "-o", tmp_path)
    assert "anypca._methods.exponential" in modules
    assert not {"numba", "anypca._methods.sparse", "anypca._selection"} & modules


def test_a_questionnaire_with_an_age_needs_no_compiler(tmp_path):
    random = np.random.default_rng(0)
    latent = random.logistic(random.normal(size=(1200, 1)) * np.ones(8))
    table = pd.DataFrame(np.digitize(latent, [-2, -0.5, 0.5, 2]) + 1).add_prefix("item")
    table.assign(age=random.integers(18, 80, 1200)).to_csv(tmp_path / "survey.csv", index=False)
    assert "numba" not in imported_by("fit", tmp_path / "survey.csv", "-o", tmp_path)

"""Each case runs a toy kernel in new processes, which share one cache."""

import os
import subprocess
import sys

import pytest

KERNELS = """
import sys
import numpy as np
from anypca._compiled.jit import kernel, part_of_kernels
import formulas

def kernel_of(formula):
    cell = part_of_kernels(formula)
    return kernel(lambda x: cell(x[0]))

for formula in (formulas.double, formulas.square):
    for dtype in (np.int8, np.float64):
        print(float(kernel_of(formula)(np.full(1, 3, dtype))))
"""
FORMULAS = """
import formulas
from anypca._compiled.jit import part_of_kernels
TWO = 2
@part_of_kernels
def twice(x): return TWO * x
def double(x): return formulas.twice(x)
def square(x): return x * x
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)

    def results(formulas):
        (tmp_path / "formulas.py").write_text(formulas)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "kernels.py"]
        return list(map(float, subprocess.check_output(command, env=environment).split()))

    return results


def test_each_variant_has_its_own_entry_which_goes_stale_with_what_it_calls(run, tmp_path):
    def entries():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/*/*.nb?")}

    assert run(FORMULAS) == [6, 6, 9, 9]
    first = entries()
    # An index with one variant has no numbering for two processes to disagree about.
    assert sorted(path.suffix for path in first) == [".nbc"] * 4 + [".nbi"] * 4
    assert run(FORMULAS.replace("= 2", "= 5")) == [15, 15, 9, 9]
    assert len(entries()) == 12  # square's are used again
    assert first.items() <= entries().items()


def test_a_kernel_that_encloses_local_functions_is_compiled_once():
    """A Bernoulli cell's expected loss is one."""
    fit = "import anypca, numpy; anypca.ExponentialPCA(1).fit(numpy.tri(50) > 0)"
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    runs = [subprocess.check_output([sys.executable, "-c", fit], env=environment) for _ in range(2)]
    assert b"data loaded" in runs[1]
    assert b"data saved" not in runs[1]

"""The CPU time of `anypca --help` and of a 24-row fit, beside that of importing scikit-learn.

Give another installation's Python as an argument to time it in the same run.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

ROUNDS = 7


def cpu_seconds(words, folder, **variables):
    # Installed packages have their bytecode cached.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def one_round(python, folder):
    fit = [python, "-m", "anypca", "fit", "small.csv", "-o", "out"]
    with tempfile.TemporaryDirectory() as cache:
        return {
            "import sklearn.decomposition": cpu_seconds(
                [python, "-c", "import sklearn.decomposition"], folder
            ),
            "anypca --help": cpu_seconds([python, "-m", "anypca", "--help"], folder),
            "24-row fit, first run": cpu_seconds(fit, folder, NUMBA_CACHE_DIR=cache),
            "24-row fit, later runs": cpu_seconds(fit, folder, NUMBA_CACHE_DIR=cache),
        }


with tempfile.TemporaryDirectory() as folder:
    random = np.random.default_rng(0)
    counts = random.poisson(np.exp(2 + random.normal(size=(24, 2)) @ random.normal(0, 0.5, (2, 8))))
    pd.DataFrame(counts).add_prefix("count_").to_csv(Path(folder, "small.csv"), index=False)
    pythons = [sys.executable, *sys.argv[1:]]
    rounds = [[one_round(python, folder) for python in pythons] for _ in range(ROUNDS)]
for python, own in zip(pythons, zip(*rounds, strict=True), strict=True):
    # Shared cores only ever add time, so the least is the steadiest figure.
    least = {name: min(one[name] for one in own) for name in own[0]}
    print(python)
    for name, seconds in least.items():
        print(
            f"  {name}: {seconds:.2f} s, {seconds / next(iter(least.values())):.2f} of the import"
        )

"""Reading a CSV file, against `pandas.read_csv`. It exits with 1 if either ratio passes 3.

Each reader runs in a process of its own. Memory is how far it raises that process's peak.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

MOST_RATIO = 3
MEASURE = """
import json, re, sys, time
import anypca, pandas

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

reader, tiny, path, options = sys.argv[1:]
read = anypca.read if reader == "anypca" else lambda p: pandas.read_csv(p, **json.loads(options))
read(tiny)  # so that no import is measured
before, times = peak(), []
for turn in range(3):
    started = time.perf_counter()
    read(path)
    times.append(time.perf_counter() - started)
    memory = memory if turn else peak() - before
print(min(times), memory)
"""


def tables() -> dict[str, tuple[pd.DataFrame, dict[str, object]]]:
    """Each with the way in which it is saved."""
    random = np.random.default_rng(0)

    def named(values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values).add_prefix("x").rename(index="r{}".format).rename_axis("id")

    mixed = named(random.normal(size=(300_000, 8)).round(3))
    mixed = mixed.mask(random.random(mixed.shape) < 0.05).assign(
        region=random.choice(["north", "south", "west"], len(mixed)),
        smokes=random.choice(["yes", "no"], len(mixed)),
        **{f"q{k}": random.choice(["Disagree", "Neutral", "Agree"], len(mixed)) for k in range(5)},
    )
    return {
        "Wide counts": (named(random.poisson(3, (30, 10_000))), {}),
        "Wide decimals": (named(random.normal(size=(200, 20_000)).round(4)), {}),
        "Wide labels": (named(random.choice(["AA", "AB", "BB"], (200, 10_000))), {}),
        "Genes in rows": (named(random.poisson(30, (50_000, 40))).rename_axis("gene_id"), {}),
        "Long and narrow": (pd.DataFrame(random.normal(size=(1_500_000, 3)).round(4)), {}),
        "Long counts": (named(random.poisson(3, (200_000, 50))), {}),
        "Long, 17 digits": (named(random.normal(size=(500_000, 10))), {}),
        "Long, decimal commas": (mixed.iloc[:, :8], {"sep": ";", "decimal": ","}),
        "Long, with labels and gaps": (mixed, {}),
        "The same, quoted as R does": (mixed, {"quoting": 2}),
    }


def measured(reader: str, tiny: Path, path: Path, options: dict[str, object]) -> np.ndarray:
    known = {key: own for key, own in options.items() if key != "quoting"}
    words = [sys.executable, "-c", MEASURE, reader, tiny, path, json.dumps(known)]
    return np.array(subprocess.check_output(words).split(), float)


def main() -> None:
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        tiny, path = Path(folder) / "tiny.csv", Path(folder) / "table.csv"
        for name, (table, options) in tables().items():
            table.iloc[:20, -20:].to_csv(tiny, **options)
            table.to_csv(path, **options)
            ours, theirs = (measured(one, tiny, path, options) for one in ("anypca", "pandas"))
            time, memory = ours / theirs
            print(
                f"{name}, {len(table):,} x {table.shape[1]:,}: {ours[0]:.2f} s, {time:.1f} times "
                f"pandas'; {ours[1]:.0f} MB, {memory:.1f} times"
            )
            worst = max(worst, time, memory)
    sys.exit(0 if worst <= MOST_RATIO else "A target was missed.")


if __name__ == "__main__":
    main()

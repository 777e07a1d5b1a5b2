"""How often the default and `select_rank` find a planted rank, and what `compare` costs."""

import subprocess
import sys
import tempfile
from pathlib import Path

from common import data_path, timed

import anypca

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planted

COMPARISONS = {
    "bbc_news": "docs.jsonl.gz --label label",
    "pbmc_facs": "counts.npz --label-file labels.txt --feature-file features.txt",
    "senate_109": "votes.csv --label-file labels.txt",
    "nhanes_2017": "table.csv",
}


def main() -> None:
    for family in ("gaussian", "poisson", "bernoulli"):
        for rank in (0, 3, 6):
            model = anypca.ExponentialPCA(3 * rank or 9, family=family, random_state=0)
            tables = (planted.low_rank(family, rank, seed) for seed in range(10))
            found = [model.fit(X).n_components_ for X in tables]
            print(f"The default, {family}, rank {rank}: right in {found.count(rank)} of 10")
        for rank in (2, 4, 6):
            model = anypca.ExponentialPCA(family=family, alpha=2.0)
            found = [
                anypca.select_rank(
                    model, planted.low_rank(family, rank, seed), range(1, 9), random_state=seed
                ).best_rank
                for seed in range(10)
            ]
            print(f"{family}, rank {rank}: right in {found.count(rank)} of 10 {found}", flush=True)
    for name, arguments in COMPARISONS.items():
        with tempfile.TemporaryDirectory() as output:
            words = [sys.executable, "-m", "anypca", "compare", *arguments.split(), "-o", output]
            seconds = timed(subprocess.run, words, cwd=data_path(name), check=True)[0]
        print(f"{name}: {seconds:.0f} s\n", flush=True)


if __name__ == "__main__":
    main()

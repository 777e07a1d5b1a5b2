"""Hide a tenth of the cells of three real tables, and impute them at the defaults."""

import numpy as np
import pandas as pd
from common import data_path

import anypca

TABLES = {"senate_109/votes.csv": 0, "hapmap_chr22/genotypes.csv": 0, "nhanes_2017/table.csv": None}


def errors(guess: pd.DataFrame, truth: pd.DataFrame, families: dict[str, str]) -> pd.Series:
    """By family: squared errors (standardised where columns have units), or wrong labels."""
    by_column = {}
    for name, family in families.items():
        wanted = truth[name].dropna()
        guessed = guess.loc[wanted.index, name]
        if family == "categorical":
            by_column[name] = (guessed != wanted).sum()
        else:
            variance = wanted.var() if family in ("gaussian", "negative_binomial") else 1
            by_column[name] = ((guessed - wanted) ** 2).sum() / variance
    return pd.Series(by_column).groupby(families).sum()


def main() -> None:
    for path, index in TABLES.items():
        table = pd.read_csv(data_path(path), index_col=index)
        hidden = np.random.default_rng(0).random(table.shape) < 0.1
        seen, truth = table.mask(hidden), table.where(hidden)
        usual = {**seen.mode().iloc[0], **seen.mean(numeric_only=True)}
        for rank in (2, 5, 10):
            model = anypca.ExponentialPCA(rank, random_state=0).fit(seen)
            chosen = model.family_
            families = {
                name: str(chosen[name] if isinstance(chosen, dict) else chosen) for name in table
            }
            ours = pd.DataFrame(model.reconstruct(seen), table.index, table.columns)
            ratios = errors(ours, truth, families) / errors(
                pd.DataFrame(usual, table.index), truth, families
            )
            print(
                f"{path}, rank {rank}, error over that of column means: {ratios.round(2).to_dict()}"
            )


if __name__ == "__main__":
    main()

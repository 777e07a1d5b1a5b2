"""What a factor analyst reads of a table's columns: loadings, contributions and their quality."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from anypca._interface.model import Model
from anypca._interface.reliability import SALIENT
from anypca._report.fit.values import Values
from anypca._types import Array


@dataclass(frozen=True)
class ColumnStatistics:
    """The first three have a row for each of the table's columns."""

    loadings: Array  # standardised
    structure: Array  # the correlations with the components, which differ if those correlate
    contributions: Array  # the shares of each component
    correlations: Array  # of the components
    eigenvalues: Array

    @classmethod
    def of_factors(cls, model: Model) -> Self:
        fit = model.estimator
        loadings, correlations = fit.standardized_loadings_.T, fit.factor_correlations_
        structure = loadings @ correlations
        eigenvalues = (structure * loadings).sum(axis=0)
        return cls(loadings, structure, _shares(loadings**2), correlations, eigenvalues)

    @classmethod
    def of_scores(cls, model: Model, values: Values, scores: Array) -> Self:
        """For a method without a scale of its own. A label column gets its correlation ratio."""
        terms, means, owners = values.terms()
        centred, gaps = scores - scores.mean(axis=0), values.gaps()
        # Each sum is over the rows that have the column. A gap's term is at its mean, and adds 0.
        n_seen = np.maximum(len(scores) - gaps.sum(axis=0), 1)[:, None]
        of_scores = (
            (centred**2).sum(axis=0) - gaps.T @ centred**2 - (gaps.T @ centred) ** 2 / n_seen
        )
        of_terms = np.where(
            np.isin(owners, list(values.levels)),
            means * n_seen[owners, 0],
            terms.power(2).sum(axis=0) - len(scores) * means**2,
        )
        of_terms[of_terms <= 1e-14 * means**2 * len(scores)] = np.inf  # a constant
        norms = np.sqrt(of_terms)[:, None] * np.sqrt(np.maximum(of_scores[owners], 1e-300))
        by_term = terms.T @ centred / norms
        structure = np.zeros((model.estimator.n_features_in_, scores.shape[1]))
        np.add.at(structure, values.columns[owners], by_term**2)
        is_signed = np.bincount(owners)[owners] == 1
        structure = np.sqrt(structure)
        structure[values.columns[owners[is_signed]]] = by_term[is_signed]
        weights = np.zeros_like(structure)
        np.add.at(weights, model.inputs(), model.comparable_loadings() ** 2)
        return cls(
            structure,
            structure,
            _shares(weights),
            np.eye(scores.shape[1]),
            scores.var(axis=0, ddof=1),
        )

    @property
    def qualities(self) -> Array:
        """Returns the squared cosines."""
        return self.structure**2

    @property
    def is_oblique(self) -> bool:
        return bool(np.abs(np.tril(self.correlations, -1)).max() > 0.05)

    def listed(self, model: Model, X: pd.DataFrame, live: Array) -> list[dict[Any, Any]]:
        """Returns them by the component on which each loads most, then by that loading."""
        largest = np.abs(loadings := self.loadings[:, live]).max(axis=1)
        blocks = np.where(largest >= SALIENT, np.abs(loadings).argmax(axis=1), len(live))
        table = pd.DataFrame({"place": range(len(loadings)), "gaps": X.isna().mean().to_numpy()})
        if families := model.families():
            table["family"] = families
        order = np.lexsort([-largest, blocks])
        return (
            table.iloc[order]
            .assign(starts_block=np.diff(blocks[order], prepend=-1) > 0)
            .to_dict("records")
        )


def _shares(squares: Array) -> Array:
    return squares / np.maximum(squares.sum(axis=0), 1e-300)

"""Whether whole numbers behave like counts or like measurements, by hidden cells.

Each cell of a sample is predicted from the rest of its row, by regressions that other rows gave.
Two models then give it a probability. Counts have effects that multiply, and a variance that
follows their mean. Measurements have effects that add, and normal noise, of each column's own size
unless the table is wider than long.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln, log_ndtr, xlogy

from anypca._data.cells import Cells
from anypca._data.sample import sample_of
from anypca._types import Array

_SAMPLED_ROWS, _SAMPLED_COLUMNS, _N_FOLDS = 400, 100, 4
_MANY_COLUMNS = 20
_DISPERSIONS = 4.0 ** np.arange(-3, 8)  # the last is as good as Poisson
_MARGIN = 0.1  # in nats a cell; a smaller difference is not worth another model
_TIE = 0.02
_LEAST_LOG_PROBABILITY = -20  # so that no one cell decides


@dataclass(frozen=True)
class CountEvidence:
    """Gains in log-probability for each cell of the sample, with NaN at its gaps."""

    is_wide: bool
    has_zero: Array  # in each column
    over_normal: Array  # of the negative binomial, with one dispersion for all columns
    over_poisson: Array

    @classmethod
    def of(cls, cells: Cells, weights: Array) -> Self | None:
        """Takes values of 0 or more. Returns None if they are too few to hide any."""
        sample, random = sample_of(cells, _SAMPLED_ROWS, weights), np.random.default_rng(0)
        places = random.permutation(np.unique(sample.indices[sample.data > 0]))
        values = sample[:, places[: 2 * _SAMPLED_COLUMNS]].toarray()
        if len(values) < _N_FOLDS or not len(places):
            return None
        # Counts that were scaled down keep their zeros apart from their other values.
        values = np.rint(values / min(1, np.median(values[values > 0])))
        varying = np.flatnonzero(np.fmin.reduce(values) < np.fmax.reduce(values))[:_SAMPLED_COLUMNS]
        if not len(varying):
            return None
        values = values[:, varying]
        # Genes' dispersions differ a lot, and a few rows could not tell that from columns' scales.
        is_wide = cells.shape[1] > cells.shape[0]
        normal, counts = _as_measurements(values, shares_noise=is_wide), _as_counts(values)
        shared = counts[np.nansum(counts, axis=(1, 2)).argmax()]
        has_zero = (values == 0).any(axis=0)
        return cls(is_wide, has_zero, shared - normal, shared - counts[-1])

    def are_counts(self, *, wins_ties: bool) -> bool:
        """Counts must predict better, but they win a tie anyway where most columns reach 0.

        Skewed measurements can pass for overdispersed counts. There no column may be much at odds,
        and a few columns must mostly reach 0. A wide table's must beat its one normal noise.
        """
        gain, error = _mean(self.over_normal)
        reaches_zero = self.has_zero.mean() > 0.5
        least = -max(2 * error, _TIE) if reaches_zero or wins_ties else max(2 * error, _MARGIN / 2)
        if gain < least or len(self.has_zero) < 2:
            return False
        typical, spread = _mean(np.nanmean(self.over_normal, axis=0))
        is_telling = len(self.has_zero) >= _MANY_COLUMNS or reaches_zero
        is_alike = typical - 2 * spread > (_TIE if self.is_wide else -_MARGIN)
        return not self.is_overdispersed or bool(is_alike and is_telling)

    @property
    def is_overdispersed(self) -> bool:
        gain, error = _mean(self.over_poisson)
        return bool(gain - 2 * error > _MARGIN)

    def described(self, *, with_poisson: bool = False) -> str:
        words = f"on hidden cells, counts gain {np.nanmean(self.over_normal):+.2f} nats each"
        more = f", and the negative binomial {np.nanmean(self.over_poisson):+.2f} over Poisson"
        return f"{words} over measurements{more * with_poisson}"


def _mean(gains: Array) -> tuple[float, float]:
    """Returns it with its standard error."""
    return float(np.nanmean(gains)), float(np.nanstd(gains) / np.isfinite(gains).sum() ** 0.5)


def _predicted(values: Array, least_variance: float) -> Array:
    """Returns each cell's ridge regression on the rest of its row, fitted without that row."""
    predicted, n_columns = np.empty_like(values), values.shape[1]
    for fold in range(_N_FOLDS):
        is_hidden = np.arange(len(values)) % _N_FOLDS == fold
        seen = np.ma.masked_invalid(values[~is_hidden])
        means, scales = seen.mean(axis=0).filled(0), (seen.var(axis=0) + least_variance) ** 0.5
        standard = np.nan_to_num((values - means) / scales.filled(1))
        correlations = standard[~is_hidden].T @ standard[~is_hidden] / (len(seen) + n_columns)
        np.fill_diagonal(correlations, 1)
        precision, hidden = np.linalg.inv(correlations), standard[is_hidden]
        fitted = hidden - hidden @ precision / precision.diagonal()
        predicted[is_hidden] = means + scales.filled(1) * fitted
    return predicted


def _as_measurements(values: Array, *, shares_noise: bool) -> Array:
    """Returns the log-probabilities of normal values that were rounded, and raised to 0."""
    errors = values - _predicted(values, 1 / 12)
    spreads = np.sqrt(np.nanmean(errors**2, axis=None if shares_noise else 0) + 1e-3)
    near, far = (log_ndtr((half - np.abs(errors)) / spreads) for half in (0.5, -0.5))
    logs = np.where(values == 0, log_ndtr((errors + 0.5) / spreads), near)
    logs += np.where(values == 0, 0, np.log(-np.expm1(far - near)))
    return np.maximum(logs, _LEAST_LOG_PROBABILITY)


def _as_counts(values: Array) -> Array:
    """Returns the negative binomial's log-probabilities, as dispersions x rows x columns."""
    means = np.expm1(_predicted(np.log1p(values), 0.01)).clip(0)
    means += 0.1 * np.nanmean(values, axis=0).clip(max=1)
    means *= np.nansum(values, axis=0) / (means * np.isfinite(values)).sum(axis=0)
    sizes = _DISPERSIONS[:, None, None]
    logs = gammaln(values + sizes) - gammaln(sizes) - gammaln(values + 1)
    logs += xlogy(values, means / (means + sizes)) - sizes * np.log1p(means / sizes)
    return np.maximum(logs, _LEAST_LOG_PROBABILITY)

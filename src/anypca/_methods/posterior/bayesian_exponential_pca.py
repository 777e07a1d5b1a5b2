"""Exponential-family PCA by Hamiltonian Monte Carlo."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from anypca._base.parameters import Seeded, with_keywords
from anypca._base.scoring import CertainScores
from anypca._base.summary import ExtraTable, Summary
from anypca._data.design import Rows
from anypca._data.numbers import refuse_beyond
from anypca._data.table import Table
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.prepared import Prepared
from anypca._methods.posterior.solvers.chains import check_installed
from anypca._methods.posterior.solvers.conditional import even_noise, resampled, weighted_draws
from anypca._methods.posterior.solvers.sampling import LEAST_SIZE, MOST_R_HAT, has_mixed, sample
from anypca._notice import notify
from anypca._numerics.loop import Trace
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data

_MOST_CELLS = 200_000
_MOST_FACTORS = 50_000
_SCORING_POINTS = 256
_PROPOSALS = 32  # for each draw of the columns
_RESAMPLES = 4
_MOST_NUMBERS = 1 << 24


def _check_limits(n_rows: int, n_columns: int, rank: int) -> None:
    name, other = "BayesianExponentialPCA", "PoissonLognormalPCA or ExponentialPCA"
    refuse_beyond(name, n_rows * n_columns, _MOST_CELLS, "cells", other)
    what = "for (rows + columns) x components"
    refuse_beyond(name, (n_rows + n_columns) * rank, _MOST_FACTORS, what, other)


@with_keywords
class BayesianExponentialPCA(CertainScores, Seeded):
    """The whole posterior of exponential-family PCA, with credible intervals for the fitted means.

    Each score is normal with an inverse gamma variance, each loading has its family's conjugate
    prior, at a strength that leaves it nearly normal, and each intercept has a wide normal one.
    Several chains of Hamiltonian Monte Carlo sample them all. It needs the extra ``anypca[bayes]``,
    and is limited to 200,000 cells and to 50,000 for (rows + columns) x components.

    The factors are fixed only up to a rotation, so their draws are never averaged. `reconstruct`
    and `credible_interval` average over draws of the columns' parameters, with each row's scores
    drawn given them; for a training row that is its posterior. `transform` is the posterior mean of
    the scores on ``components_``. All three are repeatable.

    Parameters
    ----------
    n_chains : int
        They start at random points about one rough fit, so they may all miss a distant mode.
    n_warmup : int
    n_draws : int
        These two are per chain. A draw takes 10 to 30 leapfrog steps and a Metropolis test.
        Chains that have made 1,000 draws between them and have not mixed make n_draws more each,
        up to three times.
    max_time : float, optional
        In seconds. It cuts the warm-up and the draws short.

    Attributes
    ----------
    r_hat_ : float
    effective_sample_size_ : float
        The worst rank-normalised R-hat and bulk sample size, among the log-likelihood and the links
        of 200 random cells.
    converged_ : bool
        Whether those are under 1.05 and over 100. If not, the fit warns.
    acceptance_rate_ : float
    n_iter_ : int
        The draws that each chain made.
    components_ : ndarray of shape (components, features)
        The leading axes of the link's posterior mean, per standard deviation of the score. The
        other attributes are those of `ExponentialPCA`, but there is no objective.

    Notes
    -----
    Mohamed, Heller and Ghahramani (2008), "Bayesian exponential family PCA". Intercepts take the
    place of their mean of the scores, and they embed rows at one draw of the loadings. The metric
    is ours. Weights must be whole numbers. A negative binomial dispersion is estimated beside a
    rough `ExponentialPCA` fit and a Gaussian variance by `ProbabilisticPCA`, unless the family
    gives them. Both are then held, so the intervals leave out their uncertainty.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import BayesianExponentialPCA
    >>> random = np.random.default_rng(0)
    >>> link = 1 + random.normal(size=(40, 1)) * np.linspace(-1, 1, 12)
    >>> counts = random.poisson(np.exp(link))
    >>> model = BayesianExponentialPCA(1, size_factor=None, n_chains=2, n_warmup=100, n_draws=200)
    >>> model = model.set_params(random_state=0).fit(counts)
    >>> lower, upper = model.credible_interval(counts, 0.9)
    >>> bool(0.8 < ((lower < np.exp(link)) & (np.exp(link) < upper)).mean() < 0.98)
    True
    """

    _fits_noise = True
    _takes_parts = False
    _purpose = "Credible intervals for the fitted means, by Hamiltonian Monte Carlo; small tables"
    _saved = (
        "r_hat_",
        "effective_sample_size_",
        "acceptance_rate_",
        "_loading_draws",
        "_coefficient_draws",
    )

    family: Any = "auto"
    size_factor: str | None = "auto"
    n_chains: int = 4
    n_warmup: int = 300
    n_draws: int = 500
    max_time: float | None = None
    verbose: bool = False
    n_jobs: int | None = -1

    def _check_size(self, table: Table, rank: int) -> None:
        check_installed()
        _check_limits(*table.shape, rank)

    def _prepare(self, X: Data, sample_weight: Any, offset: Any, covariates: Any) -> Prepared:
        prepared = super()._prepare(X, sample_weight, offset, covariates)
        if (prepared.weights % 1).any():
            raise ValueError(
                "BayesianExponentialPCA repeats a row by its weight, so it takes whole numbers. "
                "ExponentialPCA takes any weights."
            )
        _check_limits(int(prepared.weights.sum()), prepared.table.shape[1], self.n_components)
        return prepared

    def _solve(self, problem: FitProblem) -> Solution:
        found = sample(problem, self.n_chains, self.n_warmup, self.n_draws)
        self._loading_draws, self._coefficient_draws = found.loadings, found.coefficients
        self.r_hat_, self.effective_sample_size_ = found.r_hat, found.effective_size
        self.n_iter_, self.acceptance_rate_ = found.n_draws, found.acceptance
        return found.solution

    def _record(self, trace: Trace) -> None:
        self.converged_ = has_mixed(self.r_hat_, self.effective_sample_size_)

    def _warn_of_shortfalls(self, trace: Trace) -> None:
        if not self.converged_:
            notify(
                f"The chains have not mixed: R-hat is {self.r_hat_:.3g} (it should be under "
                f"{MOST_R_HAT}) and the effective sample size {self.effective_sample_size_:.0f} "
                f"(over {LEAST_SIZE}). Raise n_warmup and n_draws, or lower n_components.",
                ConvergenceWarning,
            )
        self._warn_of_zero_components()

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        start = rows.start(len(self.components_))
        noise = even_noise(_SCORING_POINTS, start.shape[1])
        draws, weights = weighted_draws(sweep, rows, self._fitted.fitted_columns, noise)
        return np.where(rows.informative[:, None], (weights[:, None] @ draws)[:, 0], start)

    def _mean_draws(self, sweep: Sweep, rows: Rows) -> Iterator[Array]:
        """For each run of rows, draws x rows x columns of their means."""
        (n_rows, n_columns), design = rows.table.shape, self._design
        height = max(1, _MOST_NUMBERS // (n_columns * len(self._loading_draws) * _RESAMPLES))
        n_terms = design.covariates.n_fitted_terms
        for first in range(0, n_rows, height):
            run, means = rows.take(np.arange(first, min(first + height, n_rows))), []
            random, size = np.random.default_rng(0), run.start(len(self.components_)).shape[1]
            for loadings, fitted in zip(self._loading_draws, self._coefficient_draws, strict=True):
                coefficients = design.covariates.with_new_levels(fitted[:, :n_terms])
                columns = np.hstack([loadings, coefficients]) / design.units[:, None]
                found = weighted_draws(
                    sweep, run, columns, random.standard_normal((_PROPOSALS, size))
                )
                for parameters in resampled(*found, _RESAMPLES, random.random()):
                    links = run.links(run.link.left(parameters), run.link.right(columns))
                    means.append(design.columns.means(links))
            yield np.array(means)

    def _fitted_means(self, sweep: Sweep, rows: Rows) -> Array:
        return np.vstack([draws.mean(axis=0) for draws in self._mean_draws(sweep, rows)])

    def credible_interval(
        self, X: Data, level: float = 0.9, *, offset: Any = None, covariates: Any = None
    ) -> tuple[Array | pd.DataFrame, Array | pd.DataFrame]:
        """The central interval that holds each cell's mean with this posterior probability.

        It is of the mean, not of a new observation, and missing cells get one too.

        Returns
        -------
        lower, upper
            Each in the form of ``reconstruct(X, probabilities=True)``.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.9; got {level!r}.")
        rows, tails = self._rows(X, offset, covariates), [(1 - level) / 2, (1 + level) / 2]
        with open_sweep(self.n_jobs) as sweep:
            runs = [np.quantile(draws, tails, axis=0) for draws in self._mean_draws(sweep, rows)]
        lower, upper = np.concatenate(runs, axis=1)
        return self._presented(lower, True, X), self._presented(upper, True, X)

    def _summary(self, X: Data, y: Any) -> Summary:
        summary = super()._summary(X, y)
        mixed = "mixed" if self.converged_ else "did not mix"
        summary.facts["Fit"] = f"{mixed} in {self.n_chains} chains of {self.n_iter_} draws"
        summary.findings["R-hat"] = f"{self.r_hat_:.3f}"
        summary.findings["Effective sample size"] = f"{self.effective_sample_size_:.0f}"
        for side, bound in zip(("lower", "upper"), self.credible_interval(X), strict=True):
            summary.tables[side] = ExtraTable(
                np.asarray(bound), self._loading_names(self._file_names())
            )
        return summary

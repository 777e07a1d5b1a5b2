"""Canonical correlations between the links of two tables."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from anypca._base.link_model import FittedRows
from anypca._base.parameters import with_keywords
from anypca._base.posterior import Variational
from anypca._base.summary import ExtraTable, Summary, family_notes
from anypca._data.text.documents import is_text
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import Prepared
from anypca._methods.posterior.solvers.two_views import canonical_fit
from anypca._notice import listed, notify
from anypca._progress import progress_bar
from anypca._sweep.sweep import open_sweep
from anypca._types import Array, Data


@with_keywords
class ExponentialCCA(Variational):
    """What two tables of the same rows have in common, with each table's noise taken out.

    X and the second view, y, each have latent scores and a linear link of their own. The scores are
    jointly normal, and the result is their canonical correlations, which the families' noise does
    not dilute. Noise beyond the family's does, so "auto" is negative binomial where that is due.
    The fit maximises an ELBO with a full normal posterior for each row.

    The model's methods are about X alone, and those of ``second_view_`` about y alone. `score` is
    that view's ELBO per row, so it says nothing of the correlations. ``covariates`` act on both
    views and ``offset`` on X. The limits are those of `ExponentialICA`, for each view.

    Parameters
    ----------
    n_components : int
        The number of canonical pairs.
    n_latent : int, or one for each view, optional
        The number of scores in a view, by default ``n_components``. Raise it if a view has strong
        variation of its own, which would otherwise take the place of what is shared.
    second_family : str, Family or dict, optional
        For y. By default it is ``family``.

    Attributes
    ----------
    correlations_ : ndarray of shape (components,)
        Falling.
    second_view_ : ExponentialCCA
        The same fit from the side of y: ``second_view_.transform(y)`` gives its scores.
    components_ : ndarray of shape (components, features)
        The change in each link per unit of the score. The other attributes are those of
        `ExponentialPCA`, with minus the ELBO as the objective.

    Notes
    -----
    The review lists this as an open problem, and the formulation is this project's own. Gaussian
    views with little noise and as many scores as columns give Hotelling's CCA. The prior treats one
    row's worth of the data as unpaired, which keeps the correlations below 1. A direction that does
    not stand out from its own view's noise is dropped, since its correlation could be anything.
    Dispersions and variances are estimated as in `ExponentialICA`.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import ExponentialCCA
    >>> random = np.random.default_rng(0)
    >>> shared = random.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 1000)
    >>> X, y = (random.poisson(np.exp(np.outer(u, np.linspace(-1, 1, 8)))) for u in shared.T)
    >>> model = ExponentialCCA(1, family="poisson", size_factor=None).fit(X, y)
    >>> model.correlations_.round(1).tolist()
    [0.8]
    >>> model.second_view_.transform(y).shape
    (1000, 1)
    """

    _purpose = "What two tables of the same rows have in common"
    _accepts = "two tables of counts, yes/no answers, measurements or labels; sparse input, gaps"
    _saved = ("correlations_",)
    _takes_as_y = "table"
    _least_auto_tol = 1e-8

    n_latent: int | Sequence[int] | None = None
    family: Any = "auto"
    second_family: Any = None

    def _settings(self) -> Settings:
        return replace(super()._settings(), may_disperse=True)

    def _rank(self, shape: tuple[int, int]) -> int:
        size = super()._rank(shape) if self.n_latent is None else int(np.ravel(self.n_latent)[0])
        if not self.n_components <= size <= min(shape):
            raise ValueError(
                f"n_latent must be from n_components={self.n_components} to {min(shape)}, the "
                f"smaller of the view's numbers of rows and columns; got {size}."
            )
        return size

    def _other_side(self) -> "ExponentialCCA":
        swapped = {
            "family": self.family if self.second_family is None else self.second_family,
            "second_family": self.family,
            "n_latent": self.n_latent
            if self.n_latent is None
            else np.ravel(self.n_latent)[::-1].tolist(),
        }
        return ExponentialCCA(**self.get_params(deep=False) | swapped)

    def _fit(self, X: Data, y: Any, sample_weight: Any, offset: Any, covariates: Any) -> FittedRows:
        if y is None:
            raise ValueError(
                "ExponentialCCA requires y to be passed, but the target y is None. "
                "It is the second table."
            )
        started, first = time.monotonic(), self._prepare(X, sample_weight, offset, covariates)
        other = self._other_side()
        views = [first, other._prepare_second(y, first, covariates)]
        used = np.union1d(*(view.used for view in views))
        with (
            open_sweep(self.n_jobs) as sweep,
            progress_bar("Fitting", bool(self.verbose)) as report,
        ):
            problems = [
                view.problem(model._outline(view, started), used, sweep, report)
                for model, view in zip((self, other), views, strict=True)
            ]
            solutions, correlations = canonical_fit(problems)
        for model, view, solution in zip((self, other), views, solutions, strict=True):
            model.correlations_ = correlations[: self.n_components]
            model._keep(view, replace(solution, used=used))
            model.explained_deviance_ratio_ = solution.explained_deviance[: self.n_components]
        self.second_view_ = other
        if any(view.design.columns.levels for view in views):
            notify(
                "Categorical columns are fitted through a bound that overstates the correlations."
            )
        self._warn_of_shortfalls(solutions[0].trace)
        return partial(first.fitted_rows, solutions[0])

    def _prepare_second(self, y: Any, first: Prepared, covariates: Any) -> Prepared:
        y = y if hasattr(y, "shape") or is_text(y) else np.asarray(y)
        shape = getattr(y, "shape", None) or (len(y),)
        if shape[:1] != first.weights.shape:
            raise ValueError(f"y has shape {shape}, but X has {len(first.weights)} rows.")
        table = pd.DataFrame(y) if len(shape) == 1 and not is_text(y) else y
        try:
            return self._prepare(table, first.weights, None, covariates)
        except ValueError as error:
            raise ValueError(f"In the second view: {error}") from error

    @property
    def components_(self) -> Array:
        """The link's further components are private to the view."""
        return self._fitted.components[: len(self.correlations_)]

    @components_.setter
    def components_(self, shared: Array) -> None:
        private = self._fitted.components[len(self.correlations_) :]
        self._fitted = replace(self._fitted, components=np.vstack([shared, private]))

    def _checked_scores(self, Z: Data) -> Array:
        n_private = len(self._fitted.components) - len(self.components_)
        return np.pad(super()._checked_scores(Z), ((0, 0), (0, n_private)))

    def _fitted_state(self) -> dict[str, Any]:
        second = getattr(self, "second_view_", None)
        return {**super()._fitted_state(), "second_view": second and second._state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        if state["second_view"] is not None:
            self.second_view_ = ExponentialCCA._from_state(state["second_view"])

    def _summary(self, X: Data, y: Any) -> Summary:
        summary = super()._summary(X, y)
        second = self.second_view_
        summary.findings["Canonical correlations"] = listed(self.correlations_)
        summary.notes += [f"In the second file: {note}" for note in family_notes(second)]
        summary.tables["second_scores"] = ExtraTable(second.transform(y))
        features = second._loading_names(second._file_names())
        summary.tables["second_loadings"] = ExtraTable(second.components_.T, features=features)
        return summary

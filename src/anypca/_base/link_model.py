"""What the methods with a linear link do once they are fitted."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from anypca._base.method import Form, Method
from anypca._data.cells import as_cells
from anypca._data.design import Design, Rows
from anypca._data.source import Source, any_source, check_weights, flat_name
from anypca._data.table import Link, Table
from anypca._device.choice import explaining_device_memory, torch_device
from anypca._notice import notify, some
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data


class LinkModel(Method):
    """link = offset + size factor + intercept + covariates' effect + scores @ components."""

    _meant_for: ClassVar[Form] = "counts"
    _takes_parts = _takes_gaps = True
    _saved: ClassVar[tuple[str, ...]] = (
        "components_",
        "intercept_",
        "covariate_coefficients_",
        "explained_deviance_ratio_",
        "_one_sided",
        "_word_relevance",
    )

    n_jobs: int | None
    intercept_: Array
    covariate_coefficients_: Array
    _design: Design
    # Whether each component's positive side is its theme, as after a rotation of counts.
    _one_sided: bool
    _word_relevance: Array | None = None  # of such themes in text, read off their documents

    @abstractmethod
    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        """Each row's scores, then its free intercept if it has one. ``start`` only saves time."""

    def _checked(self, X: Data, *, reset: bool, least_rows: int = 1) -> Source:
        if getattr(self, "device", "cpu") == "cpu":
            return super()._checked(X, reset=reset, least_rows=least_rows)
        torch_device()
        from anypca._data.device_cells import DeviceCells  # PyTorch is optional, and slow to import

        source = any_source(X, least_rows=least_rows, refuser="device='cuda'")
        source = super()._checked(source, reset=reset, least_rows=least_rows)
        if isinstance(source.cells, DeviceCells):
            return source
        return replace(source, cells=DeviceCells.of(source.cells.matrix))

    def _family_choice(self) -> Any:
        choice = self.get_params(deep=False)["family"]
        return "poisson" if choice == "auto" and self._has_damped_words else choice

    def _from_word_counts(self, counts: Source) -> Source:
        """A family of yes/no answers asks whether each word occurs."""
        choice = self._family_choice()
        if str(choice).lower() not in ("bernoulli", "probit"):
            return counts
        return replace(counts, cells=as_cells(counts.cells.matrix.sign()))

    def _set_design(self, design: Design) -> None:
        self._design, self.size_factor_ = design, design.size_factor.kind
        self.family_ = design.columns.reported(self._family_choice(), self._names())

    def _column_parameters(self) -> Array:
        return np.hstack([self.components_.T, self._coefficients()]) / self._design.units[:, None]

    def _coefficients(self) -> Array:
        fitted = np.column_stack([self.intercept_, self.covariate_coefficients_.T])
        return self._design.covariates.with_new_levels(fitted)

    @explaining_device_memory()
    def _rows(self, X: Data, offset: Any, covariates: Any) -> Rows:
        source = self._read_input(X)
        return self._design.prepare(source, offset, covariates)

    def transform(self, X: Data, *, offset: Any = None, covariates: Any = None) -> Array:
        """Score rows on the fitted components.

        Each row is scored on its own. One with no information scores 0, the prior mean.

        Returns
        -------
        ndarray of shape (rows, components)
        """
        rows = self._rows(X, offset, covariates)
        with open_sweep(self.n_jobs) as sweep:
            parameters = self._row_parameters(sweep, rows)
        return np.ascontiguousarray(parameters[:, : len(self.components_)])

    def reconstruct(
        self, X: Data, *, offset: Any = None, covariates: Any = None, probabilities: bool = False
    ) -> Array | pd.DataFrame:
        """The fitted mean of every cell of these rows, the missing ones included.

        Returns
        -------
        ndarray of the shape of X
            With categorical columns, a DataFrame in which they hold their likeliest level. With
            ``probabilities=True`` they are replaced by one column of probabilities per level.
        """
        rows = self._rows(X, offset, covariates)
        with open_sweep(self.n_jobs) as sweep:
            means = self._fitted_means(sweep, rows)
        return self._presented(means, probabilities, X)

    def _fitted_means(self, sweep: Sweep, rows: Rows) -> Array:
        links = self._links(rows.link, self._row_parameters(sweep, rows), rows.table.cell_offset)
        self._warn_of_wild_means(links, rows.table)
        return self._design.columns.means(links)

    def _warn_of_wild_means(self, links: Array, table: Table) -> None:
        """An exponential magnifies the error in a score that the observed cells barely fix."""
        highest = links.max(axis=0)
        for block in table.blocks:
            usual = max(block.cells.largest(), self._design.column_means[block.columns].max(), 1)
            wild = block.columns[highest[block.columns] > np.log(100 * usual)]
            if len(wild) and block.family._has_log_link() and not block.family._shift_groups():
                names = self._loading_names(self._names())
                notify(
                    f"Some fitted means of {some([names[place] for place in wild])} are over 100 "
                    "times the largest value. Do not trust them: use family='negative_binomial' "
                    "for these columns, fewer components or a larger alpha."
                )

    def inverse_transform(
        self, Z: Data, *, offset: Any = None, covariates: Any = None, probabilities: bool = False
    ) -> Array | pd.DataFrame:
        """The means for these scores, in the form that `reconstruct` gives.

        Scores hold no size. Under a size factor the means are therefore those of a row whose total
        is about 1 (multinomial: exactly 1), unless ``offset`` is the log of another total.
        """
        check_is_fitted(self)
        scores = self._checked_scores(Z)
        link, cell_offset = self._design.link(len(scores), offset, covariates)
        links = self._links(link, scores, cell_offset)
        size = self._design.size_factor
        if size.shares.any() and len(self._design.columns.groups) == 1:
            links[:, size.columns == 0] -= size.typical_log_total  # those set aside have no size
        for family, columns in self._design.columns.placed():
            if family._given_total:
                log_total = link.offset_rows @ link.offset_columns[columns].mean(axis=0)
                if cell_offset is not None:
                    log_total += cell_offset[:, columns].mean(axis=1)
                links[:, columns] += (log_total - logsumexp(links[:, columns], axis=1))[:, None]
        return self._presented(self._design.columns.means(links), probabilities, Z)

    def _factors(self, link: Link, row_parameters: Array) -> tuple[Array, Array]:
        return link.left(row_parameters), link.right(self._column_parameters())

    def _links(self, link: Link, row_parameters: Array, cell_offset: Array | None) -> Array:
        left, right = self._factors(link, row_parameters)
        links = left @ right.T
        return links if cell_offset is None else np.add(links, cell_offset, out=links)

    def _presented(self, means: Array, probabilities: bool, given: Data) -> Array | pd.DataFrame:
        columns = self._design.columns
        if not columns.labels:
            return means
        names = self._names()
        frame = (
            pd.DataFrame(means, columns=columns.names(names))
            if probabilities
            else columns.as_input(means, names)
        )
        return frame.set_axis(given.index) if isinstance(given, pd.DataFrame) else frame

    def score(
        self,
        X: Data,
        y: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        covariates: Any = None,
    ) -> float:
        """The mean log-likelihood per row, constants included, at the rows' fitted scores.

        The scores are fitted to the very cells that are then judged, so the result rises with
        the rank even on new rows: it **cannot choose a rank**. Use `anypca.select_rank`. A
        method that integrates the scores out says so in its own description, and there it can.
        """
        rows = self._rows(X, offset, covariates)
        weights = check_weights(sample_weight, rows.table.shape[0])
        return float(np.average(self._log_likelihoods(rows), weights=weights))

    def _log_likelihoods(self, rows: Rows) -> Array:
        with open_sweep(self.n_jobs) as sweep:
            return -self._row_losses(sweep, rows) - rows.table.row_constants()

    def _row_losses(self, sweep: Sweep, rows: Rows) -> Array:
        likelihood = self._factors(rows.link, self._row_parameters(sweep, rows))
        return sweep(rows.table, *likelihood).row_loss

    def _loading_names(self, input_names: list[Any]) -> list[Any]:
        return self._design.columns.names(input_names)

    def _loading_units(self) -> Array:
        return self._design.units

    def _text_levels(self) -> dict[str, list[str]]:
        names, levels = self._names(), self._design.columns.labels
        return {
            flat_name(names[j]): own
            for j, own in levels.items()
            if all(isinstance(x, str) for x in own)
        }

    def _relevance(self) -> Array:
        if self._word_relevance is not None:
            return self._word_relevance
        loadings, shares = self.components_ / self._design.units, self._design.size_factor.shares
        if not np.array_equal(shares > 0, self._design.free_columns):
            return np.abs(loadings)
        # A shift common to all words is only a change of size, and a rare word's loading is noisy.
        relevance = (loadings - (loadings @ shares)[:, None]) * shares**0.25
        return relevance if self._one_sided else np.abs(relevance)

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"design": self._design.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        design = Design.from_state(state["design"])
        # Before any work, since these two counts set how much there is.
        if design.columns.inputs[-1] + 1 != self.n_features_in_ or (
            design.covariates.n_columns > len(self.covariate_coefficients_)
        ):
            raise ValueError("The design does not match the columns.")
        self._set_design(design)
        shape = self._design.covariates.n_fitted_terms - 1, len(self._design.columns.inputs)
        if (
            self.covariate_coefficients_.shape != shape
            or not np.isfinite(self._column_parameters()).all()
        ):
            raise ValueError("The components do not match the columns.")

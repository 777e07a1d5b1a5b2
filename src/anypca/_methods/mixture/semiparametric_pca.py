"""Exponential-family PCA whose scores have a discrete distribution."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from anypca._base.link_model import LinkModel
from anypca._base.parameters import Iterative, Seeded, with_keywords
from anypca._base.summary import ExtraTable, Summary
from anypca._data.design import Rows
from anypca._data.numbers import refuse_beyond
from anypca._data.table import Table
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.prepared import Prepared
from anypca._methods.mixture.solvers.atom_fit import AtomFit
from anypca._methods.mixture.solvers.atom_losses import AtomLosses
from anypca._notice import notify
from anypca._sweep.sweep import Sweep, open_sweep
from anypca._types import Array, Data
from anypca.families import Poisson

_MOST_ATOMS = 1000


def _refuse(offset: Any, covariates: Any) -> None:
    if offset is not None or covariates is not None:
        raise TypeError("SemiparametricPCA takes no offset or covariates. ExponentialPCA does.")


@with_keywords
class SemiparametricPCA(LinkModel, Iterative, Seeded):
    """Components and clusters at once: the scores take a few values, the atoms, which are fitted.

    Each row comes from one atom, with the link ``intercept_ + atom @ components_``. The fit
    minimises the mixture's negative log-likelihood + ``alpha / 2 * (|atoms|^2 + |components_|^2)``.
    It starts with ``n_atoms`` and merges neighbours wherever BIC prefers that. Gaussian columns'
    variances are all scaled by one fitted factor.

    `transform` gives the posterior mean of the atom, so the scores stay in the atoms' convex hull,
    and `predict` gives the likeliest atom. `score` is the mixture's log-likelihood per row, which
    on held-out rows can choose a rank. It takes no offset or covariates; `ExponentialPCA` does.

    Parameters
    ----------
    n_atoms : int
        An upper bound, at most 1,000. The atoms span at most one dimension fewer than their number.
    alpha : float
        The ridge, which keeps the link finite where an atom's rows never have a column.
    size_factor : "auto", "fit", "total" or None
        As in `ExponentialPCA`, but for Poisson and multinomial columns only.

    Attributes
    ----------
    atoms_ : ndarray of shape (atoms, components)
    cluster_weights_ : ndarray of shape (atoms,)
        Their probabilities, falling.
    components_ : ndarray of shape (components, features)
        The other attributes are those of `ExponentialPCA`.

    Notes
    -----
    Sajama and Orlitsky (2004), "Semi-parametric exponential family PCA". The ridge, the rule for
    merging and the solver, L-BFGS preconditioned by EM's M-step, are ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SemiparametricPCA
    >>> random = np.random.default_rng(0)
    >>> links = 1 + np.outer(np.repeat([-1, 0, 1], [60, 40, 20]), np.linspace(-1, 1, 30))
    >>> counts = random.poisson(np.exp(links))
    >>> np.bincount(SemiparametricPCA(1, family="poisson").fit(counts).predict(counts)).tolist()
    [60, 40, 20]
    """

    _takes_parts = False
    _takes_covariates = False
    _purpose = "Components and clusters at once, with no assumption about the scores' distribution"
    _saved = ("atoms_", "cluster_weights_")
    _least_auto_tol = 1e-10
    # Threads would speed only the start, and their rounding could tip it into another minimum.
    n_jobs = 1

    family: Any = "auto"
    n_atoms: int = 30
    alpha: float = 0.5
    size_factor: str | None = "auto"
    verbose: bool = False

    def _check_size(self, table: Table, rank: int) -> None:
        refuse_beyond("SemiparametricPCA", self.n_atoms, _MOST_ATOMS, "atoms", "ExponentialPCA")

    def _prepare(self, X: Data, sample_weight: Any, offset: Any, covariates: Any) -> Prepared:
        _refuse(offset, covariates)
        prepared = super()._prepare(X, sample_weight, None, None)
        sized = [family for family in prepared.table.families if family._takes_size_factor]
        if sized and all(isinstance(family, Poisson) for family in sized):
            return prepared
        if self.size_factor in ("auto", None):
            return prepared.without_size_factor()
        raise ValueError(
            "SemiparametricPCA takes a size factor on poisson and multinomial columns only. "
            "ExponentialPCA takes one on others."
        )

    def _rows(self, X: Data, offset: Any = None, covariates: Any = None) -> Rows:
        _refuse(offset, covariates)
        return super()._rows(X, None, None)

    def _solve(self, problem: FitProblem) -> Solution:
        fit = AtomFit(problem, self.alpha)
        solution, self.atoms_, self.cluster_weights_ = fit.run(self.n_atoms)
        size = problem.null_model.design.free_columns.sum() * solution.loadings.any(axis=0).sum()
        if len(self.atoms_) > 1 and fit.gain < size + self.atoms_.size:
            notify(
                "The atoms gain less than one nat for each parameter, as they would on noise. "
                "Do not trust the clusters."
            )
        return solution

    def _memberships(self, sweep: Sweep, rows: Rows) -> tuple[Array, Array]:
        """Rows x atoms: the log joint probabilities, less the constants, and the log sizes."""
        atoms = AtomLosses(sweep, rows, self._design.size_factor, self.intercept_)
        losses = atoms(self.intercept_ + self.atoms_ @ self.components_)
        return np.log(self.cluster_weights_) + atoms.log_likelihoods(losses), losses.log_sizes

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        shares = softmax(self._memberships(sweep, rows)[0], axis=1)
        return shares @ self.atoms_ * rows.informative[:, None]

    def _row_losses(self, sweep: Sweep, rows: Rows) -> Array:
        return -logsumexp(self._memberships(sweep, rows)[0], axis=1)

    def _fitted_means(self, sweep: Sweep, rows: Rows) -> Array:
        logs, log_sizes = self._memberships(sweep, rows)
        shares, sized = softmax(logs, axis=1), self._design.size_factor.columns > 0
        means = self._design.columns.means(self.intercept_ + self.atoms_ @ self.components_)
        return shares @ (means * ~sized) + (shares * np.exp(log_sizes)) @ (means * sized)

    def cluster_probabilities(self, X: Data) -> Array:
        """Each row's posterior probability of each atom."""
        rows = self._rows(X)
        with open_sweep(self.n_jobs) as sweep:
            return softmax(self._memberships(sweep, rows)[0], axis=1)

    def predict(self, X: Data) -> Array:
        """Each row's cluster: its likeliest atom, counted from 0."""
        return self.cluster_probabilities(X).argmax(axis=1)

    def _summary(self, X: Data, y: Any) -> Summary:
        summary = super()._summary(X, y)
        summary.findings["Clusters"] = f"{len(self.atoms_)}, of at most {self.n_atoms}"
        summary.tables["clusters"] = ExtraTable(self._predictions(X)[1], ["cluster"])
        return summary

"""What the Gaussian latent models do once they are fitted."""

from typing import Any, ClassVar

import numpy as np

from anypca._base.parameters import Iterative, Seeded
from anypca._base.subspace import SubspaceFit
from anypca._numerics.gaussian.em import Block, Posterior, View, posterior
from anypca._types import Array, Data


class Latent(SubspaceFit, Iterative, Seeded):
    """x = intercept_ + z @ components_ + noise, with standard normal z.

    Parameters
    ----------
    random_state : int, RandomState or None
        Seeds the iterative SVD that gives the start on large tables.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        The change in each column per standard deviation of the score.
    intercept_ : ndarray of shape (features,)
    noise_variance_ : float
    explained_variance_ratio_ : ndarray of shape (components,)
        Of the model's covariance.
    objective_history_ : ndarray of shape (iterations,)
    n_iter_ : int
    converged_ : bool
    """

    _accepts = "numbers, dense or sparse; gaps"
    _takes_gaps = True
    _saved: ClassVar[tuple[str, ...]] = ("noise_variance_",)

    noise_variance_: float

    def _keep_block(self, view: View, block: Block, loadings: Array, reorder: bool = True) -> Array:
        """``loadings`` are the block's, as they are to be reported."""
        self.noise_variance_ = noise = float(block.noise)
        return self._keep(
            loadings,
            view.data.mean + block.shift,
            lambda thin: loadings @ (loadings.T @ thin) + noise * thin,
            (loadings**2).sum() + noise * len(loadings),
            reorder,
        )

    def _posterior(self, X: Data) -> tuple[View, Posterior]:
        rows = self._rows(X)
        view = View.of(rows, np.ones(rows.shape[0]), self.intercept_)
        block = Block(self.components_.T, np.zeros(rows.shape[1]), self.noise_variance_)
        return view, posterior([view], [block])

    def _scores(self, X: Data) -> Array:
        view, found = self._posterior(X)
        return found.means * (
            view.over_columns(np.abs(np.sign(self.components_.T))).max(axis=1)[:, None] > 0.5
        )

    def posterior_covariance(self, X: Data) -> Array:
        """The uncertainty of `transform`'s scores, which is greater in rows with gaps.

        Returns
        -------
        ndarray of shape (rows, components, components)
        """
        means, covariances, _ = self._posterior(X)[1]
        return np.broadcast_to(covariances, (len(means), *covariances.shape[1:])).copy()

    def score_samples(self, X: Data) -> Array:
        """Each row's log-likelihood, of its observed cells, with the scores integrated out."""
        view, found = self._posterior(X)
        return found.evidence + view.noise_likelihoods(0 * self.intercept_, self.noise_variance_)

    def score(self, X: Data, y: Any = None) -> float:
        """The mean of `score_samples`. On held-out rows it can choose a rank."""
        return float(self.score_samples(X).mean())


def principal_turn(loadings: Array) -> Array:
    """The rotation that makes the loadings orthogonal, which leaves the model as it is."""
    turn = np.linalg.eigh(loadings.T @ loadings)[1][:, ::-1]
    lengths = np.linalg.norm(loadings @ turn, axis=0)
    return turn * (lengths > 1e-7 * lengths.max(initial=0))

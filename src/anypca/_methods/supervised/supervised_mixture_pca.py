"""A projection in which each class is a few clusters."""

from typing import Any

import numpy as np
from scipy.special import softmax

from anypca._base.parameters import Iterative, Seeded, with_keywords
from anypca._base.subspace import SubspaceFit, Task
from anypca._base.supervised import Supervised
from anypca._data.centred import Centred
from anypca._methods.supervised.solvers.class_atoms import fit_class_atoms
from anypca._numerics.linear_head import labelled_rows
from anypca._numerics.loop import Trace
from anypca._numerics.svd import leading_singular
from anypca._types import Array, Data

_LEAST_EFFECT = 1e-3  # a standard deviation of the logits, below which the ridge has won


def _axes(data: Centred, loadings: Array, atoms: Array, task: Task) -> Array:
    """Orthonormal: first what moves the logits, and then the principal axes of the rest."""
    root = np.linalg.qr(data.times(loadings), mode="r")
    _, effects, turn = np.linalg.svd(root @ atoms.T, full_matrices=False)
    used = np.linalg.qr(loadings @ atoms.T @ turn[effects > _LEAST_EFFECT].T)[0]
    _, singular, rest = leading_singular(
        lambda thin: data.times(thin - used @ (used.T @ thin)),
        lambda thin: (back := data.transposed_times(thin)) - used @ (used.T @ back),
        data.shape,
        task.rank,
        task.random,
    )
    real = singular**2 > 1e-20 * data.variances.sum()
    return np.hstack([used, rest * real])[:, : task.rank]


@with_keywords
class SupervisedMixturePCA(Supervised, SubspaceFit, Iterative, Seeded):
    """A projection that separates classes, each of which may be several clusters.

    Each class owns a few atoms, and a row's probability of an atom is a softmax that is linear in
    the row's scores. The fit maximises the labels' likelihood given X, less a ridge. With one atom
    per class it is reduced-rank logistic regression. Rows whose label is NaN or None only help to
    place the mean.

    The components are orthonormal, and the scores are the centred rows times them. Where the labels
    need fewer than ``n_components``, the rest are the principal axes of what is left.

    Parameters
    ----------
    atoms_per_class : int
        Two separate XOR.
    alpha : float
        The ridge on the atoms and on the projection, with each column scaled so that its values
        other than 0 have a spread of about 1. At 0, separable classes leave no finite maximum.
    n_init : int or "auto"
        This many starts are tried, and the best is kept. "auto" is 2, which need no seed.

    Attributes
    ----------
    classes_ : ndarray
    components_ : ndarray of shape (components, features)
        By falling effect on the logits.
    intercept_ : ndarray of shape (features,)
    atoms_ : ndarray of shape (atoms, components)
    atom_intercepts_ : ndarray of shape (atoms,)
        The logits are ``scores @ atoms_.T + atom_intercepts_``.
    atom_classes_ : ndarray of shape (atoms,)
        Each one's place in ``classes_``.
    explained_variance_ratio_ : ndarray of shape (components,)
    objective_history_ : ndarray of shape (iterations,)
    n_iter_ : int
    converged_ : bool

    Notes
    -----
    Sajama and Orlitsky (2005), "Supervised dimensionality reduction using mixture models". They
    maximise a bound; L-BFGS on the likelihood itself and the ridge are ours. The exponential family
    of X cancels from this likelihood, so there is none to choose.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SupervisedMixturePCA
    >>> random = np.random.default_rng(0)
    >>> X = random.choice([-2, 2], (400, 5)) + random.normal(0, 0.5, (400, 5))
    >>> y = X[:, 0] * X[:, 1] > 0
    >>> model = SupervisedMixturePCA(2).fit(X[:300], y[:300])
    >>> bool((model.predict(X[300:]) == y[300:]).mean() > 0.95)
    True
    """

    _purpose = "A projection that separates classes, each of which may be several clusters"
    _accepts = "numbers or text without gaps, with classes as --label, some of which may be missing"
    _saved = ("atoms_", "atom_intercepts_", "atom_classes_")
    _least_auto_tol = 1e-10

    atoms_per_class: int = 2
    alpha: float = 1.0
    n_init: int | str = "auto"

    def _solve(self, task: Task) -> Trace:
        data = task.centred()
        # Scaling a sparse column by its whole spread would make the rarest the largest.
        filled = np.maximum(task.weights @ (data.matrix != 0) / task.weights.sum(), 1e-300)
        scales = data.varying * np.sqrt(filled / np.where(data.varying, data.variances, 1))
        rows = np.flatnonzero(labelled_rows(task.y, task.weights))
        labelled = Centred.of(data.matrix[rows], task.weights[rows])
        fit, trace = fit_class_atoms(
            labelled.scaled(scales),
            task.y[rows].argmax(axis=1),
            task.rank,
            self.atoms_per_class,
            self.alpha,
            2 if isinstance(self.n_init, str) else self.n_init,
            task.limits,
            task.random,
        )
        loadings, atoms = scales[:, None] * fit.loadings, fit.atoms - fit.atoms.mean(axis=0)
        axes = _axes(data, loadings, atoms, task)
        self._keep(axes, data.mean, data.covariance_times, data.variances.sum(), reorder=False)
        self.atoms_, self.atom_classes_ = atoms @ (self.components_ @ loadings).T, fit.owners
        self.atom_intercepts_ = fit.biases + (data.mean - labelled.mean) @ loadings @ atoms.T
        return trace

    def _expected(self, X: Data, **arguments: Any) -> Array:
        shares = softmax(
            self._scores(X, **arguments) @ self.atoms_.T + self.atom_intercepts_, axis=1
        )
        return shares @ (self.atom_classes_[:, None] == np.arange(len(self._classes or ())))

"""Exponential-family PCA whose scores also explain a label."""

from typing import Any

from anypca._base.link_model import FittedRows, LinkModel
from anypca._base.parameters import LinkParameters, with_keywords
from anypca._base.supervised import Supervised
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.prepared import Prepared
from anypca._methods.supervised.solvers.shared_scores import shared_scores_fit
from anypca._numerics.linear_head import fit_head
from anypca._sweep.sweep import open_sweep
from anypca._types import Array


@with_keywords
class SupervisedExponentialPCA(Supervised, LinkModel, LinkParameters):
    """`ExponentialPCA` whose scores explain the labels too, which keeps weak but useful directions.

    It minimises X's negative log-likelihood + ``label_weight`` times the labels' + the ridge.
    Classes follow a softmax, and numbers are standardised and Gaussian. A row whose label is NaN or
    None still teaches the model about X.

    The fitted rows' own scores can memorise their labels, so they are never given out: `transform`
    and `fit_transform` score rows from X alone, and `predict` is a regression of the labels on
    those scores. `score` is about X alone. Strong directions that get no component of their own
    blur the scores; `SupervisedMixturePCA` is free of that, and often predicts better.

    Parameters
    ----------
    label_weight : float or "auto"
        Near 0 it gives `ExponentialPCA`. "auto" gives the labels ten times as much deviance to
        explain as X has, which puts them first. Choose a number by the accuracy of `predict` on
        held-out rows.
    target : "auto", "classes" or "numbers"
        "auto" takes text, and whole numbers with at most 20 values, as classes.
    alpha : float
        As in `ExponentialPCA`.

    Attributes
    ----------
    label_weight_ : float
    classes_ : ndarray, or None for numbers
    target_components_ : ndarray of shape (components, targets)
    target_intercept_ : ndarray of shape (targets,)
        These two give the numbers, or the classes' logits, from the scores.
    components_ : ndarray of shape (components, features)
        The other attributes are those of `ExponentialPCA`.

    Notes
    -----
    Rish, Grabarnik, Cecchi, Pereira and Gordon (2008), "Closed-form supervised dimensionality
    reduction with generalized linear models". They weight X, by 1 / ``label_weight``, and minimise
    quadratic bounds. The solver and the final regression are ours, and so is spreading a tenth of
    each class label over all classes, which keeps the labels' loss from vanishing. They leave
    missing labels out, and we fill them from a first fit to the labelled rows: free rows would take
    the labels' components for X's strong directions. A negative binomial dispersion is estimated
    without the labels, and then held.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import SupervisedExponentialPCA
    >>> random = np.random.default_rng(0)
    >>> scores = random.normal(size=(600, 3))
    >>> loadings = [[0.3], [0.3], [0.15]] * np.cos(np.outer([1, 2, 3], np.arange(24) * np.pi / 12))
    >>> X, y = random.poisson(np.exp(3 + scores @ loadings)), scores[:, 2] > 0
    >>> model = SupervisedExponentialPCA(2).fit(X[:400], y[:400])
    >>> bool((model.predict(X[400:]) == y[400:]).mean() > 0.8)
    True
    """

    _purpose = "Components of any data that also predict a label, which may be partly missing"
    _accepts = "what ExponentialPCA does, with classes or numbers as --label; gaps in both"
    _saved = ("label_weight_", "target_components_", "target_intercept_")

    family: Any = "auto"
    label_weight: float | str = "auto"
    target: str = "auto"
    alpha: float = 2.0
    rotation: str | None = None

    def _solve(self, problem: FitProblem) -> Solution:
        weight = None if isinstance(self.label_weight, str) else self.label_weight
        classes, rotate = self._classes is not None, self.rotation == "varimax"
        solution, self.label_weight_ = shared_scores_fit(
            problem, self.alpha, weight, classes, rotate
        )
        return solution

    def _fit_prepared(self, prepared: Prepared, target: Array | None, started: float) -> FittedRows:
        assert target is not None
        rows, start = super()._fit_prepared(prepared, target, started)()
        with open_sweep(self.n_jobs) as sweep:
            parameters = self._row_parameters(sweep, rows, start)
        weights = rows.informative * prepared.weights
        used = weights > 0
        self.target_components_, self.target_intercept_ = fit_head(
            parameters[used, : len(self.components_)],
            target[used],
            weights[used],
            self._classes is not None,
        )
        return lambda: (rows, parameters)

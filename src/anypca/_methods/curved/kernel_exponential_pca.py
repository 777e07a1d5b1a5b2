"""Exponential-family PCA along a curved surface."""

from typing import Any, ClassVar

import numpy as np

from anypca._base.parameters import (
    AUTO_OR_COUNT,
    POSITIVE,
    LinkParameters,
    Rule,
    among,
    with_keywords,
)
from anypca._base.scoring import CertainScores
from anypca._data.design import Rows
from anypca._data.numbers import refuse_beyond
from anypca._data.table import Link, Table
from anypca._factors.null_model import FitProblem, Solution
from anypca._methods.curved.solvers.fit import Decoder, curved_fit
from anypca._methods.curved.solvers.objective import CurvedRows, Features
from anypca._sweep.sweep import Sweep
from anypca._types import Array

_MOST_LANDMARKS = 500


@with_keywords
class KernelExponentialPCA(CertainScores, LinkParameters):
    """Exponential-family PCA along a curve or surface, such as species along a gradient.

    Each column's link is a smooth function of the scores: linear, plus bumps about fixed landmarks.
    The fit minimises the negative log-likelihood + ``alpha / 2`` times the squares of the scores
    and the functions' norms in the kernel. A kernel on the rows of X instead would leave the link
    of low rank, and so could fit no better than `ExponentialPCA`.

    `transform` descends from the best of some typical scores, since a row's objective can have
    several minima. `reconstruct` and `inverse_transform` go through the curved functions. An
    iteration costs rows x columns x landmarks.

    Parameters
    ----------
    kernel : "rbf" or "linear"
        "linear" leaves the bumps out, which gives the fit of `ExponentialPCA` at this ``alpha``.
    gamma : float, optional
        A bump is ``exp(-gamma |scores - landmark|^2)``. By default it is 1 / n_components.
    n_landmarks : int or "auto"
        At most 500. "auto" is 16 for one component, 32 for two and 64 beyond.
    alpha : float
        The ridge. More gives smoother functions.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        The links' slopes on the scores, by least squares over the rows. They say what each score
        goes with, and miss a column that peaks in the middle. The other attributes are those of
        `ExponentialPCA`.

    Notes
    -----
    The review lists this as an open problem, and the formulation is this project's own. It starts
    from a linear fit, and from Isomap of a wider one, and keeps the better. A negative binomial
    dispersion is estimated beside that wider fit, and then held.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import KernelExponentialPCA
    >>> random = np.random.default_rng(0)
    >>> gradient = random.uniform(-2, 2, 150)
    >>> counts = random.poisson(20 * np.exp(-((gradient[:, None] - np.linspace(-2, 2, 15)) ** 2)))
    >>> scores = KernelExponentialPCA(1, family="poisson", size_factor=None).fit_transform(counts)
    >>> bool(abs(np.corrcoef(scores[:, 0], gradient)[0, 1]) > 0.95)
    True
    """

    _purpose = "Curved structure, such as a gradient, in any data"
    _saved = ("_alpha",)
    _least_auto_tol = 1e-10
    _own_rules: ClassVar[dict[str, Rule]] = {
        "alpha": POSITIVE,
        "kernel": among("rbf", "linear"),
        "n_landmarks": AUTO_OR_COUNT,
    }

    family: Any = "auto"
    kernel: str = "rbf"
    gamma: float | None = None
    n_landmarks: int | str = "auto"
    alpha: float = 1.0

    def _check_size(self, table: Table, rank: int) -> None:
        if not isinstance(self.n_landmarks, str):
            name = "KernelExponentialPCA"
            refuse_beyond(name, self.n_landmarks, _MOST_LANDMARKS, "landmarks", "ExponentialPCA")

    def _solve(self, problem: FitProblem) -> Solution:
        given = (
            8 * 2 ** min(problem.rank, 3) if isinstance(self.n_landmarks, str) else self.n_landmarks
        )
        n_landmarks, gamma = given * (self.kernel == "rbf"), self.gamma or 1 / problem.rank
        solution, self._decoder = curved_fit(problem, self.alpha, n_landmarks, gamma)
        self._alpha = self.alpha
        return solution

    def _link_factors(self, link: Link, row_parameters: Array) -> tuple[Array, Array]:
        features, columns = self._decoder.features, self._fitted.parameters(self._decoder.loadings)
        surplus = np.arange(features.rank, len(self.components_))
        return link.left(features(np.delete(row_parameters, surplus, axis=1))), link.right(columns)

    def _row_parameters(self, sweep: Sweep, rows: Rows, start: Array | None = None) -> Array:
        features, columns = self._decoder.features, self._fitted.parameters(self._decoder.loadings)
        problems = CurvedRows.of(sweep, rows.table, rows.link, columns, features, self._alpha)
        start = problems.best_anchors(rows.intercepts, self._decoder.anchors)
        start = np.where(rows.informative[:, None], start, rows.start(features.rank))
        parameters = problems.solve(start, rows.informative)
        return np.insert(
            parameters, [features.rank] * (len(self.components_) - features.rank), 0, 1
        )

    def _fitted_state(self) -> dict[str, Any]:
        return {**super()._fitted_state(), "decoder": self._decoder.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        decoder = state["decoder"]
        self._decoder = Decoder(**decoder | {"features": Features(**decoder["features"])})
        super()._restore(state)
        if not np.isfinite(self._fitted.parameters(self._decoder.loadings)).all():
            raise ValueError("The decoder does not match the columns.")

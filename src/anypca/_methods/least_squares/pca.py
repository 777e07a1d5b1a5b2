"""Ordinary PCA."""

from numbers import Integral
from typing import ClassVar

import numpy as np

from anypca._base.parameters import Rule, Seeded, is_count, with_parameters
from anypca._base.subspace import SubspaceFit, Task
from anypca._numerics.svd import axes_for_share, leading_axes


@with_parameters
class PCA(SubspaceFit, Seeded):
    """The subspace of least squared distance from the rows, under the interface of the other
    methods.

    It runs on scikit-learn's and SciPy's solvers. Sparse input is centred without being made dense.

    Parameters
    ----------
    n_components : int or float
        A number between 0 and 1 asks for the fewest components that hold that share of the
        variance.
    random_state : int, RandomState or None
        For the iterative solvers, which run on tables with a side above 500.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Of unit length.
    intercept_ : ndarray of shape (features,)
    explained_variance_ : ndarray of shape (components,)
    explained_variance_ratio_ : ndarray of shape (components,)
    n_components_ : int

    Notes
    -----
    Pearson (1901), "On lines and planes of closest fit to systems of points in space".

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import PCA
    >>> random = np.random.default_rng(0)
    >>> signal = random.normal(size=(200, 1)) * np.repeat([0, 2, 0], [4, 3, 13])
    >>> X = signal + random.normal(size=(200, 20))
    >>> sorted(PCA(0.3).fit(X).top_features(3)["feature"])
    [4, 5, 6]
    """

    _purpose = "Ordinary PCA, the baseline"
    _saved = ("explained_variance_",)
    _takes_parts = True
    _own_rules: ClassVar[dict[str, Rule]] = {
        "n_components": (
            "a whole number of 1 or more, or a share between 0 and 1",
            lambda x: is_count(x) or (isinstance(x, float | np.floating) and 0 < float(x) < 1),
        )
    }

    n_components: float = 2  # type: ignore[assignment]

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    def _rank(self, shape: tuple[int, int]) -> int:
        return super()._rank(shape) if isinstance(self.n_components, Integral) else 1

    def _solve(self, task: Task) -> None:
        data = task.centred()
        if isinstance(self.n_components, Integral):
            axes = leading_axes(data, task.rank, task.random)
        else:
            axes = axes_for_share(data, self.n_components, task.random)
        self._keep_in_order(axes.directions, data.mean)
        self.explained_variance_ = axes.variances * data.unbiasing
        self.explained_variance_ratio_ = axes.variances / (axes.total or 1)

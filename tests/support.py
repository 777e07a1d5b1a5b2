"""Data and helpers that several test files use."""

import re
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import norm
from scipy.special import log_ndtr, ndtr, ndtri

import anypca
from anypca import families
from anypca._data.cells import as_cells
from anypca._methods.posterior.solvers import chains, sampling
from anypca.families._lookup import as_family


class OwnProbit(families.Family):
    """A user's own family, which has only the public methods."""

    support = "0 or 1"

    def mean(self, link):
        return ndtr(link)

    def link(self, mean):
        return ndtri(mean)

    def loss(self, x, link):
        return -log_ndtr((2 * x - 1) * link)

    def derivatives(self, x, link):
        signed = (2 * x - 1) * link
        hazard = np.exp(-(signed**2) / 2 - log_ndtr(signed)) / np.sqrt(2 * np.pi)
        return (1 - 2 * x) * hazard, hazard * (hazard + signed)

    def in_support(self, x):
        return (x == 0) | (x == 1)

    def sample(self, link, random):
        return random.random(link.shape) < ndtr(link)


FAMILIES = [
    families.Gaussian(2.5),
    families.Poisson(),
    families.Bernoulli(),
    families.Binomial(4),
    families.NegativeBinomial(3.0),
    families.Gamma(2.0),
    families.Probit(),
    OwnProbit(),
]


def planted_link(shape=(60, 20), rank=2, spread=0.5, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(shape[0], rank)) @ random.normal(0, spread, (rank, shape[1]))


def draw(family, link, seed=1):
    return family.sample(link, np.random.default_rng(seed)).astype(float)


def planted_counts(shape=(60, 20), seed=0):
    return draw(families.Poisson(), 1 + planted_link(shape, seed=seed))


def planted_sparse(family, shape=(500, 200), rank=3, intercept=0, seed=0):
    """The data, and the loadings: ten features of their own for each component."""
    random, loadings = np.random.default_rng(seed), np.zeros((rank, shape[1]))
    size = {"poisson": 0.7, "bernoulli": 2}[family]
    for k in range(rank):
        loadings[k, 10 * k : 10 * k + 10] = random.choice([-size, size], 10)
    link = intercept + random.normal(size=(shape[0], rank)) @ loadings
    return as_family(family).sample(link, random).astype(float), loadings


def with_gaps(X, share=0.1, seed=2):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def same_up_to_sign(found, expected, tolerance=1e-7):
    return np.allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=tolerance)


def never_rises(history):
    return (np.diff(history) <= 0).all()


def with_known(model, **parameters):
    """Sets those of the parameters that the model has."""
    known = model.get_params()
    return model.set_params(**{name: own for name, own in parameters.items() if name in known})


def briefly(model):
    return with_known(model, max_iter=2, n_init=1, n_atoms=4)


def adapted(method):
    """Some methods must refuse the shared tests' input, so get it shrunk, cut or given a y."""
    return _ADAPTED.get(method, method)


class _ShrinksRows:
    def _feed(self, instances, observe):
        rows = sparse.csr_array(instances, dtype=float)
        super()._feed(sparse.diags_array(1 / np.maximum(1, norm(rows, axis=1))) @ rows, observe)


class ShrinkingLossMEG(_ShrinksRows, anypca.LossMEG):
    pass


class ShrinkingGainMEG(_ShrinksRows, anypca.GainMEG):
    pass


class ShrinkingOnlineGD(_ShrinksRows, anypca.OnlineGD):
    pass


class _CutsAtTwo:
    """Counts become whether they exceed 2, and fractions whether they would round up."""

    def _checked(self, X, **options):
        source = super()._checked(X, **options)
        matrix = source.cells.matrix.astype(float)
        values = matrix.data if sparse.issparse(matrix) else matrix
        other = np.isfinite(values) & (values != 1)
        fractions = values[other] % 1
        values[other] = np.where(fractions > 0, fractions > 0.5, values[other] > 2)
        return replace(source, cells=as_cells(matrix))


class CuttingBinaryPCA(_CutsAtTwo, anypca.BinaryPCA):
    pass


class CuttingSparseLogisticPCA(_CutsAtTwo, anypca.SparseLogisticPCA):
    pass


class _MakesItsOwnY:
    """Takes y from the rows, where the shared tests give none."""

    def _learn_input(self, X):
        source = super()._learn_input(X)
        self._learned = source.cells.matrix
        return source

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = False
        return tags


class _LabelsItself(_MakesItsOwnY):
    """A row's label is whether its first value exceeds its last."""

    def _target(self, y, n_rows):
        ends = sparse.csr_array(self._learned)[:, [0, -1]].toarray()
        return super()._target(ends[:, 0] > ends[:, 1] if y is None else y, n_rows)


class LabellingSupervisedProbabilisticPCA(_LabelsItself, anypca.SupervisedProbabilisticPCA):
    pass


class LabellingSupervisedExponentialPCA(_LabelsItself, anypca.SupervisedExponentialPCA):
    pass


class LabellingSupervisedMixturePCA(_LabelsItself, anypca.SupervisedMixturePCA):
    pass


class LabellingConvexSupervisedPCA(_LabelsItself, anypca.ConvexSupervisedPCA):
    pass


class _PairsWithItself(_MakesItsOwnY):
    """The second view is the first."""

    def _fit(self, X, y, *arguments):
        return super()._fit(X, X, *arguments)


class PairingExponentialCCA(_PairsWithItself, anypca.ExponentialCCA):
    pass


class _DrawsFew:
    """The shared tests are not about mixing, and could not wait for it."""

    def _solve(self, problem):
        asked = self.get_params()
        try:
            self.set_params(n_chains=2, n_warmup=3, n_draws=4)
            with (
                patch.object(chains, "_LEAPFROG_STEPS", (2, 4)),
                patch.object(sampling, "_WATCHED_CELLS", 2),
            ):
                return super()._solve(problem)
        finally:
            self.set_params(**asked)

    def _warn_of_shortfalls(self, trace):
        self._warn_of_zero_components()


class BriefBayesianExponentialPCA(_DrawsFew, anypca.BayesianExponentialPCA):
    pass


_ADAPTED = {
    child.__bases__[1]: child
    for adapter in (_ShrinksRows, _CutsAtTwo, _LabelsItself, _PairsWithItself, _DrawsFew)
    for child in adapter.__subclasses__()
}


def unit_rows(n_rows, n_columns, seed=0):
    """With variances that fall from the first column to the last."""
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns)) / np.arange(1, n_columns + 1)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def step_losses(learner, X):
    totals = [learner.partial_fit(X[row : row + 1]).cumulative_loss_ for row in range(len(X))]
    return np.diff(totals, prepend=0)


def lightest_axis_rows():
    """Five of 16 axes get tiny distinct weights, and then the lightest is always hit."""
    axes = np.eye(16)[:5]
    return np.vstack([1e-3 * np.arange(1, 6)[:, None] * axes, np.tile(axes, (400, 1))])


def check_same_fit(case, place, **parameters):
    """A fit to ``place(X)`` must reach the in-memory objective, and score rows alike."""
    X, family, arguments, weights = case
    common = {"family": family, "n_init": 1, "random_state": 0, "tol": 1e-9}
    expected, model = anypca.ExponentialPCA(**common), anypca.ExponentialPCA(**common, **parameters)
    scores = expected.fit_transform(X, sample_weight=weights, **arguments)
    model.fit(placed := place(X), sample_weight=weights, **arguments)
    assert np.isclose(model.objective_history_[-1], expected.objective_history_[-1], rtol=1e-6)
    assert np.allclose(model.transform(placed, **arguments), scores, atol=2e-3)


def python_in(page):
    """The Python examples of a page of the manual."""
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)

"""Products with the data must give what the whole matrix of all pairs of columns does."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import anypca

pytestmark = pytest.mark.filterwarnings("ignore:Over a tenth of the pairs")

RANDOM = np.random.default_rng(0)
COUNTS = (
    RANDOM.poisson(np.exp(RANDOM.normal(size=(30, 2)) @ RANDOM.normal(size=(2, 200)) - 2)) * 1.0
)
COUNTS[:, 5], COUNTS[:, 6], COUNTS[1], COUNTS[2, 7:] = 0, 3, COUNTS[0], COUNTS[3, 7:] * (1 + 1e-9)
COUNTS[2, :7] = COUNTS[3, :7]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("count", [None, 6])
@pytest.mark.parametrize(
    "method",
    [anypca.ElasticNetPCA, anypca.NonnegativeSparsePCA, anypca.CopulaPCA, anypca.EllipticalPCA],
)
def test_products_give_the_fit_of_the_whole_matrix(method, count, storage, monkeypatch):
    model, weights = method(2, n_nonzero=count), 1 + np.arange(30) % 3
    monkeypatch.setattr("anypca._methods.robust.solvers.sparse_directions._MOST_RELAXED_COLUMNS", 0)
    expected = model.fit_transform(COUNTS, sample_weight=weights)
    components, ratios = model.components_, model.explained_variance_ratio_
    for name in (
        "_numerics.scatter.MOST_HELD_COLUMNS",
        "_methods.robust.elliptical_pca.MOST_HELD_COLUMNS",
        "_methods.robust.solvers.spearman.MOST_COLUMNS",
    ):
        monkeypatch.setattr(f"anypca.{name}", 10)
    monkeypatch.setattr("anypca._numerics.scatter.WholeScatter.__init__", None)
    scores = model.fit_transform(storage(COUNTS), sample_weight=weights)
    assert_allclose(model.components_, components, atol=1e-4)
    assert_allclose(model.explained_variance_ratio_, ratios, rtol=1e-4)
    assert_allclose(scores, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize(("exponent", "radius"), [(1, 1.3), (0.5, 1.6), (0.2, 2.2), (1, 5)])
def test_a_ball_holds_the_best_direction_that_a_search_finds(exponent, radius):
    random = np.random.default_rng(1)
    X = np.exp(random.normal(size=(300, 1)) * [2, 1, 0.5] + random.normal(size=(300, 3)))
    latent = 2 * np.sin(np.pi / 6 * stats.spearmanr(X).statistic)
    sizes = np.r_[0, np.geomspace(1e-4, 1, 120)]
    grid = np.array([np.roll([1, *two], k) for two in product(sizes, sizes) for k in range(3)])
    grid /= np.linalg.norm(grid, axis=1, keepdims=True)
    grid = grid[(grid**exponent).sum(axis=1) <= radius]
    (found,) = anypca.CopulaPCA(1, ball_exponent=exponent, ball_radius=radius).fit(X).components_
    assert (np.abs(found) ** exponent).sum() <= radius + 1e-9
    assert found @ latent @ found >= (grid @ latent * grid).sum(axis=1).max() - 1e-3

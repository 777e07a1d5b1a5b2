import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import anypca
from anypca._selection.correspondence import CorrespondenceAnalysis

COUNTS = np.random.default_rng(0).poisson(1.0, (30, 12))
COUNTS[3], COUNTS[:, 5] = 0, 0


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.coo_array])
def test_new_rows_are_projected_on_the_later_axes_of_the_scaled_table(form):
    damped = np.log2(1 + COUNTS)
    rows, columns = damped.sum(axis=1), damped[:20].sum(axis=0)
    scaled = damped / np.outer(
        (rows + 0.3 * rows[:20].mean()) ** 0.7, np.sqrt(columns + 0.1 * columns.mean())
    )
    axes = np.linalg.svd(scaled[:20])[2][1:4]
    model = CorrespondenceAnalysis(3, random_state=0).fit(form(COUNTS[:20]))
    axes *= np.sign((axes * model.components_).sum(axis=1, keepdims=True))
    assert_allclose(model.components_, axes, atol=1e-9)
    assert_allclose(model.transform(form(COUNTS)), scaled @ axes.T, atol=1e-9)
    assert_allclose(model.transform(form(COUNTS[25:26])), scaled[25:26] @ axes.T, atol=1e-9)


@pytest.mark.parametrize(("n_rows", "n_axes"), [(30, 10), (6, 4), (1, 0)])
def test_components_beyond_the_rank_are_zero(n_rows, n_axes):
    """An empty row or column takes one from the rank, and so does the trivial axis."""
    components = CorrespondenceAnalysis(12, random_state=0).fit(COUNTS[:n_rows]).components_
    assert_allclose(components @ components.T, np.diag(np.arange(12) < n_axes), atol=1e-9)


@pytest.mark.parametrize(
    ("X", "reason"),
    [(-COUNTS, "Negative"), (0 * COUNTS, "every count is 0"), (COUNTS * np.nan, "NaN")],
)
def test_what_is_not_counts_is_refused(X, reason):
    with pytest.raises(ValueError, match=reason):
        CorrespondenceAnalysis().fit(X)


@pytest.mark.parametrize(
    ("is_text", "baselines"), [(True, {"tfidf-svd", "correspondence"}), (False, {"log-pca"})]
)
def test_it_is_a_baseline_for_text(is_text, baselines, monkeypatch):
    monkeypatch.setattr("anypca._selection.candidates.all_methods", dict)
    result = anypca.compare(COUNTS, "all", n_components=2, family="poisson", word_counts=is_text)
    assert set(result.scores) == set(result.top_features) == baselines

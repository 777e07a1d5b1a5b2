import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from support import FAMILIES, draw, planted_link, planted_sparse, with_gaps

import anypca

ANY_FAMILY = [
    anypca.SparseExponentialPCA,
    anypca.SparseSimpleExponentialPCA,
    anypca.SparseGeneralizedPCA,
]
each_method = pytest.mark.parametrize("method", ANY_FAMILY)


def f1(found, planted):
    shared = (found != 0) @ (planted != 0).T.astype(int)
    matched = shared[linear_sum_assignment(shared, maximize=True)].sum()
    return 2 * matched / (np.count_nonzero(found) + np.count_nonzero(planted))


@pytest.mark.parametrize(
    ("method", "family"),
    [(method, family) for method in ANY_FAMILY for family in ("poisson", "bernoulli")]
    + [(anypca.SparseLogisticPCA, "bernoulli")],
)
def test_a_planted_support_is_recovered(method, family):
    X, loadings = planted_sparse(family)
    assert f1(method(3, n_nonzero=10, random_state=0).fit(X).components_, loadings) >= 0.9


@each_method
def test_a_large_table_gets_the_same_support_from_its_candidates(method):
    X, loadings = planted_sparse("poisson", (1000, 1000), 2)
    model = method(2, n_nonzero=10, random_state=0).fit(sparse.csr_array(X))
    assert f1(model.components_, loadings) == 1
    aside = ~model.components_.any(axis=0)
    assert_allclose(model.reconstruct(X).mean(axis=0)[aside], X.mean(axis=0)[aside], rtol=1e-2)


def test_the_default_weight_finds_the_rank_and_the_support():
    X, loadings = planted_sparse("poisson")
    model = anypca.SparseSimpleExponentialPCA(random_state=0).fit(X)
    assert model.n_components_ == 3
    assert f1(model.components_, loadings) >= 0.9


@each_method
@pytest.mark.parametrize("penalty", ["l1", "scad", "l1+scad", "l0"])
def test_each_component_gets_its_own_count_even_beyond_the_datas_rank(method, penalty, counts):
    model = method(4, n_nonzero=[2, 7, 1, 20], penalty=penalty, random_state=0, tol=1e-6)
    model.fit(with_gaps(counts))
    assert np.count_nonzero(model.components_, axis=1).tolist() == [2, 7, 1, 20]
    assert np.abs(model.components_).max(axis=1).min() > 0.01
    assert model.top_features(50).groupby("component").size().tolist() == [2, 7, 1, 20]


@each_method
@pytest.mark.parametrize("family", [*FAMILIES, "multinomial", "negative_binomial"], ids=str)
def test_every_family_finds_the_features_that_vary_together(method, family):
    link = np.outer(planted_link((150, 1), 1)[:, 0], [0, 0, 1, 0, -1, 0, 1, 0, 0, -1, 0, 0])
    source = anypca.families.Poisson() if isinstance(family, str) else family
    X = draw(source, 0.5 + 1.2 * link / link[:, 2].std())
    model = method(1, family=family, n_nonzero=4, random_state=0, tol=1e-6).fit(X)
    assert np.flatnonzero(model.components_).tolist() == [2, 4, 6, 9]


@each_method
def test_a_mixed_table_names_its_features(method):
    random = np.random.default_rng(0)
    factor, noise = random.normal(size=300), random.normal(size=(6, 300))
    table = pd.DataFrame(
        {
            "height": 170 + 10 * factor + 3 * noise[0],
            "weight": 70e3 + 9e3 * factor + 3e3 * noise[1],
            "tall": factor + 0.3 * noise[2] > 0,
            "luck": noise[3],
            "town": random.choice(list("abc"), 300),
        }
    )
    found = method(1, n_nonzero=3, random_state=0).fit(table).top_features()["feature"]
    assert set(found) == {"height", "weight", "tall"}


def test_the_refit_undoes_the_shrinkage():
    X, loadings = planted_sparse("poisson", intercept=2)
    refitted = anypca.SparseExponentialPCA(3, n_nonzero=10, random_state=0).fit(X)
    shrunk = anypca.SparseExponentialPCA(3, sparsity=500, random_state=0).fit(X)
    sizes = [
        np.abs(model.components_).sum() / np.abs(loadings).sum() for model in (refitted, shrunk)
    ]
    assert sizes[0] == pytest.approx(1, abs=0.1)
    assert sizes[1] < sizes[0] - 0.1


def test_the_reported_weights_give_the_same_support():
    X = planted_sparse("bernoulli")[0]
    counted = anypca.SparseLogisticPCA(3, n_nonzero=10, random_state=0).fit(X)
    weighted = anypca.SparseLogisticPCA(3, sparsity=1.01 * counted.sparsity_.max()).fit(X)
    assert f1(weighted.components_, counted.components_) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_nonzero": 3, "sparsity": 1}, "not both"),
        ({"n_nonzero": 21}, "limit of 20"),
        ({"n_nonzero": [3, 3, 3]}, "3 values, for 2 components"),
        ({"n_nonzero": 0}, "n_nonzero must be"),
        ({"n_nonzero": 2.5}, "n_nonzero must be"),
        ({"sparsity": -1}, "sparsity must be"),
        ({"penalty": "l2"}, "penalty must be"),
    ],
)
def test_a_bad_request_is_named(counts, parameters, message):
    with pytest.raises(ValueError, match=message):
        anypca.SparseExponentialPCA(2, **parameters).fit(counts)


@each_method
def test_a_path_thins_out_and_passes_through_the_planted_support(method):
    X, loadings = planted_sparse("bernoulli", (200, 40), 2)
    model = method(2, n_nonzero=3, random_state=0, tol=1e-6)
    path = model.sparsity_path(X)
    assert not hasattr(model, "components_")
    assert path.table["n_nonzero"].is_monotonic_decreasing
    assert path.table["n_nonzero"].iloc[-1] <= 2
    assert_array_equal(np.count_nonzero(path.components, axis=(1, 2)), path.table["n_nonzero"])
    best = int(np.argmax([f1(components, loadings) for components in path.components]))
    assert f1(path.components[best], loadings) >= 0.95
    cold = method(2, sparsity=path.table["sparsity"][best], random_state=0).fit(X)
    assert path.models[best].objective_history_[-1] == pytest.approx(
        cold.objective_history_[-1], rel=1e-3
    )


def test_a_path_is_plotted_with_names_as_text():
    from matplotlib.figure import Figure

    X = planted_sparse("bernoulli", (200, 40), 1)[0]
    frame = pd.DataFrame(X, columns=[f"_${j}^$" for j in range(40)])
    path = anypca.SparseLogisticPCA(1, random_state=0).sparsity_path(frame, [40, 2, 10])
    axes = path.plot(ax=Figure().subplots())
    axes.figure.draw_without_rendering()
    assert axes.lines[0].get_xdata().tolist() == [2, 10, 40]
    assert {text.get_text() for text in axes.get_legend().get_texts()} < set(frame.columns[:10])


@each_method
def test_scad_gives_way_to_a_huge_weight(method):
    X = planted_sparse("poisson", (150, 30), 2)[0]
    path = method(2, penalty="scad", random_state=0, tol=1e-6).sparsity_path(X)
    assert path.table["n_nonzero"].iloc[-1] <= 2


@each_method
def test_l0_reports_the_weight_that_removed_the_others(method):
    X = planted_sparse("poisson", (150, 30), 2)[0]
    assert method(2, n_nonzero=10, penalty="l0", random_state=0).fit(X).sparsity_.min() > 0


def test_a_warm_start_can_add_components():
    X = planted_sparse("poisson", (150, 40))[0]
    model = anypca.SimpleExponentialPCA(1, warm_start=True, random_state=0).fit(X)
    assert model.set_params(n_components=6).fit(X).n_components_ == 3


def test_new_rows_get_scores_of_the_training_rows_size(public):
    votes = pd.read_csv(public / "reference/data/house_votes84.csv")
    model = anypca.SparseLogisticPCA(5, n_nonzero=3, random_state=0).fit(votes[::2])
    assert np.abs(model.transform(votes[1::2])).max() < 5


def test_the_uncorrected_form_takes_a_number_of_features():
    random = np.random.default_rng(0)
    X = random.poisson(np.exp(1 + random.normal(size=(300, 1)) * np.repeat([0, 1, 0], [4, 3, 13])))
    model = anypca.SparseSimpleExponentialPCA(1, n_nonzero=3, corrected=False, random_state=0)
    scores = model.fit_transform(X)
    assert np.flatnonzero(model.components_).tolist() == [4, 5, 6]
    # The likelihood is blind to the scale, so the priors alone fix it.
    assert (scores**2).sum() == pytest.approx((model.components_**2).sum() - 1, rel=0.02)

"""Themes are planted, so their words and each document's shares are known."""

import numpy as np
import pandas as pd
import planted
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import multivariate_normal
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import normalize

from anypca import ExponentialPCA, Text, ThemeModel
from anypca._methods.exponential.solvers import theme_mixture
from anypca._numerics.theme_words import word_relevance

COUNTS, SHARES = planted.themed_counts(4, 300)


def owners(model, n=8):
    """For each theme, the planted themes that own its top words; 4 and up are the shared words."""
    top = model.top_features(n)
    columns = top["feature"].map(lambda word: int(str(word).lstrip("w")))
    return (columns // 20).groupby(top["component"]).agg(lambda own: sorted(set(own))).tolist()


@pytest.fixture(scope="module")
def model():
    return ThemeModel(4, random_state=0).fit(COUNTS)


def in_planted_order(model, shares):
    return shares[:, np.argsort(np.ravel(owners(model)))]


def test_each_theme_has_one_planted_themes_words_and_shares(model):
    shares = model.transform(COUNTS)
    assert sorted(owners(model)) == [[0], [1], [2], [3]]
    assert shares.min() >= 0
    assert_allclose([*shares.sum(axis=1), *model.components_.sum(axis=1)], 1)
    assert np.abs(in_planted_order(model, shares) - SHARES).sum(axis=1).mean() / 2 < 0.08
    assert_allclose(model.sizes_, np.sort(shares.mean(axis=0))[::-1])


def test_a_document_of_two_themes_is_shared_where_a_mixture_would_pick_one(model):
    halves = np.zeros((1, COUNTS.shape[1]))
    halves[0, :20], halves[0, 40:60] = 3, 3
    assert_allclose(in_planted_order(model, model.transform(halves)), [[0.5, 0, 0.5, 0]], atol=0.1)
    assert not model.transform(0 * halves).any()


def test_a_burst_takes_no_theme():
    counts = COUNTS.copy()
    counts[:3, -5:] = 5000
    assert sorted(owners(ThemeModel(4, random_state=0).fit(counts))) == [[0], [1], [2], [3]]


def test_text_gives_what_its_counts_give():
    model = ThemeModel(4, random_state=0)
    shares = model.fit_transform(texts := planted.spelt_out(COUNTS))
    counts = CountVectorizer(vocabulary=model.feature_names_in_).transform(texts)
    assert_allclose(ThemeModel(4, random_state=0).fit_transform(counts), shares, atol=1e-6)


@pytest.fixture(scope="module")
def speeches():
    """Twelve long documents, each with a stretch of every theme, and their true shares."""
    counts, shares = planted.themed_counts(4, 240, length=200, concentration=0.01)
    parts = np.reshape(planted.spelt_out(counts), (12, 20))
    return [" ".join(own) for own in parts], shares.reshape(12, 20, 4).mean(axis=1)


def test_long_documents_are_cut_and_summed_back(speeches):
    texts, expected = speeches
    shares = (model := ThemeModel(4, random_state=0)).fit_transform(texts)
    assert_allclose(in_planted_order(model, shares), expected, atol=0.04)
    assert_allclose(model.transform(texts[3:5]), shares[3:5], atol=1e-6)
    for _, row in model.typical_rows(texts, 1).iterrows():
        assert row["passage"] in texts[row["row"]]
        words = [int(word.strip("w.")) // 20 for word in row["passage"].split()]
        assert (np.bincount(words)[:4].argmax(), len(words)) == (
            *owners(model)[row["component"]],
            200,
        )


@pytest.mark.filterwarnings("ignore:.*may be chance")
def test_whole_long_documents_would_not_show_the_themes(speeches):
    model = ThemeModel(4, text=Text(passage_words=None), random_state=0).fit(speeches[0])
    assert np.abs(np.sort(model.transform(speeches[0])) - np.sort(speeches[1])).max() > 0.2


def test_the_main_fit_lists_a_themes_words_after_varimax(speeches):
    model = ExponentialPCA(3, rotation="varimax", random_state=0)
    assert model.fit_transform(speeches[0]).shape == (12, 3)
    assert all(len(own) == 1 and own[0] < 4 for own in owners(model, 5))


def test_typical_rows_are_pure_long_and_no_copies(model):
    table = model.typical_rows(COUNTS, 3)
    assert table["component"].tolist() == np.arange(4).repeat(3).tolist()
    assert (SHARES[table["row"], np.ravel(owners(model)).repeat(3)] > 0.9).all()
    texts = ["apple"] + ["apple pear plum"] * 9 + ["apple pear"] + ["hammer nail saw"] * 10
    table = ThemeModel(2, random_state=0).fit(texts).typical_rows(texts, 2)
    assert table["passage"].tolist() == ["apple pear plum", "apple pear", "hammer nail saw"]


@pytest.mark.parametrize("n_themes", [2, 3, 7])
def test_it_finds_the_number_of_themes(n_themes):
    counts = planted.themed_counts(n_themes, 80 * n_themes)[0]
    model = ThemeModel("auto", random_state=0).fit(counts)
    assert model.n_components_ == model.transform(counts).shape[1] == n_themes


def test_many_themes_of_short_texts_are_counted_without_a_warning():
    counts = planted.themed_counts(36, 1300, length=10, concentration=0.002)[0]
    assert 32 <= ThemeModel("auto", random_state=0).fit(counts).n_components_ <= 43


def test_themes_of_a_few_short_texts_each_get_a_warning():
    counts = planted.themed_counts(8, 400, length=5, concentration=0.02)[0]
    with pytest.warns(UserWarning, match="may be chance"):
        ThemeModel(50, random_state=0).fit(counts)


def test_noise_has_one_theme_unless_more_are_asked_for():
    noise = np.random.default_rng(0).poisson(0.2, (100, 60))
    assert ThemeModel(None, random_state=0).fit(noise).n_components_ == 1
    with pytest.warns(UserWarning, match="may be chance"):
        assert ThemeModel(4, random_state=0).fit(noise).n_components_ == 4


def test_a_large_corpus_is_placed_on_the_fit_of_a_sample(model, monkeypatch):
    monkeypatch.setattr("anypca._methods.exponential.solvers.theme_fit._MOST_FITTED", 150)
    shares = (sampled := ThemeModel(4, random_state=0)).fit_transform(COUNTS)
    assert np.abs(in_planted_order(sampled, shares) - SHARES).sum(axis=1).mean() / 2 < 0.08


def test_the_mixture_is_scikit_learns_with_a_tied_covariance(monkeypatch):
    monkeypatch.setattr(theme_mixture, "_SPHERICAL_SHARE", 0)
    random = np.random.default_rng(0)
    scores = np.eye(4)[np.arange(600) % 3] + random.normal(size=(600, 4)) * [0.3, 0.3, 0.3, 0.6]
    found = theme_mixture.fit_mixture(scores, 3, np.random.RandomState(0)).memberships(scores)
    means = normalize(found.T, "l1") @ normalize(scores)
    peer = GaussianMixture(3, covariance_type="tied", reg_covar=0.005, means_init=means, tol=1e-9)
    assert_allclose(found, peer.fit(normalize(scores)).predict_proba(normalize(scores)), atol=0.01)


def test_the_mixture_is_a_fixed_point_of_em_with_a_half_spherical_covariance():
    random = np.random.default_rng(0)
    scores = np.eye(4)[np.arange(600) % 3] + random.normal(size=(600, 4)) * [0.3, 0.3, 0.3, 0.6]
    found = theme_mixture.fit_mixture(scores, 3, np.random.RandomState(0)).memberships(scores)
    points, sizes = normalize(scores), found.mean(axis=0)
    means = normalize(found.T, "l1") @ points
    within = sum(np.cov(points.T, aweights=own, ddof=0) * own.mean() for own in found.T)
    covariance = within / 2 + (np.trace(within) / 2 + 0.02) / 4 * np.eye(4)
    densities = np.transpose([multivariate_normal.pdf(points, mean, covariance) for mean in means])
    assert_allclose(found, normalize(sizes * densities, "l1"), atol=0.01)


def test_the_relevance_of_words_is_the_manuals_formula():
    present, weights = COUNTS[:, :60] > 0, SHARES
    f, p = present.mean(axis=0), present.sum(axis=0) / present.sum()
    q = normalize(weights.T @ present, "l1")
    excess = q * np.log(np.maximum(q / p, 1) + 1e-300)
    base = excess**2 / excess.max(axis=0).clip(1e-300) * f / (f + 0.03)
    leaders = np.argsort(-base[0])[:20]
    for word in (0, 7, 19):
        others = leaders[leaders != word]
        both = (present[:, others] & present[:, [word]]).mean(axis=0).clip(1e-9)
        npmi = np.log(both / (f[word] * f[others])) / -np.log(both)
        expected = base[0, word] * np.average(npmi, weights=base[0, others]) ** 3
        found = word_relevance(sparse.csr_array(COUNTS[:, :60]), weights)[0, word]
        assert found == pytest.approx(expected, rel=1e-5)


def test_on_news_the_themes_follow_the_topics_as_well_as_nmfs(public):
    articles = pd.read_json(public / "data/bbc_news/docs.jsonl.gz", lines=True)[:900]
    counts = CountVectorizer(max_features=3000, stop_words="english").fit_transform(
        articles["text"]
    )
    tfidf = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    ours, theirs = (
        normalized_mutual_info_score(articles["label"], shares.argmax(axis=1))
        for shares in (
            ThemeModel(10, random_state=0).fit_transform(counts),
            NMF(10, random_state=0).fit_transform(tfidf),
        )
    )
    assert ours > theirs


def test_what_it_cannot_take_is_refused():
    with pytest.raises(ValueError, match=r"word counts.*row 0, column 0 holds -1"):
        ThemeModel(2).fit(-np.eye(4))
    with pytest.raises(TypeError, match="takes no sample_weight"):
        ThemeModel(2).fit(COUNTS, sample_weight=np.ones(300))
    assert_array_equal(ThemeModel(1).fit_transform(COUNTS[:20]), 1)

import threading
import time
import warnings
from string import ascii_lowercase
from types import SimpleNamespace

import numpy as np
import pandas as pd
import planted
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer
from support import planted_counts

import anypca
from anypca._base.registry import all_methods
from anypca._data.source import as_source
from anypca._selection import running
from anypca._selection.candidates import Candidate
from anypca._selection.compare import _advice
from anypca._selection.folds import Folds
from anypca._selection.held_out_gain import Decoder, Gain
from anypca._selection.measures import coherence
from anypca._selection.trial import Bench, Trial
from anypca.families import Binomial


@pytest.mark.parametrize(
    ("family", "own"),
    [
        ("gaussian", {"pca", "probabilistic", "bayesian", "exponential"}),
        ("poisson", {"exponential", "poisson-lognormal"}),
        ("bernoulli", {"exponential", "simple-exponential", "generalized"}),
    ],
)
def test_the_planted_family_comes_first(family, own):
    result = anypca.compare(planted.low_rank(family, 4, 0), n_components=4, random_state=0)
    table = result.table
    assert len(table) >= 6
    assert table["error"].isna().all()
    best = table[table["method"].isin(own)].iloc[0]
    assert best["held_out_gain"] >= table["held_out_gain"][0] - best["paired_error"] - 1e-5
    assert result.best_estimator.n_components == 4


@pytest.mark.parametrize("draw", [("normal",), ("poisson", 2), ("negative_binomial", 2, 0.3)])
def test_nothing_beats_the_intercepts_on_noise(draw):
    X = getattr(np.random.default_rng(0), draw[0])(*draw[1:], size=(200, 40))
    result = anypca.compare(X, ["pca", "exponential"], n_components=2, random_state=0)
    assert result.recommendation.startswith("Nothing beats the intercepts")
    assert result.best_estimator is None


def test_the_gaussian_yardstick_is_held_out_r_squared():
    random = np.random.default_rng(0)
    scores = random.normal(size=(4000, 2))
    X = random.normal(scores @ random.normal(size=(2, 8)))
    (fold,) = Folds(X, "gaussian", np.random.RandomState(0)).take(1)
    train, test = (fold.hidden.source.cells.matrix[rows] for rows in (fold.train, fold.test))
    predicted = LinearRegression().fit(scores[fold.train], train).predict(scores[fold.test])
    expected = 1 - ((test - predicted) ** 2).sum() / ((test - train.mean(axis=0)) ** 2).sum()
    for turn in (np.eye(2), [[100, 3], [0, 0.01]]):
        assert Gain.of([Decoder(fold)], [scores @ turn]).value == pytest.approx(expected, abs=1e-3)


class Scripted(TransformerMixin, BaseEstimator):
    def __init__(self, act=None):
        self.act = act

    def fit(self, X, y=None):
        self.act(X, y)
        return self

    def transform(self, X):
        return X[:, :2]


def test_no_fit_sees_a_held_out_row_or_a_label():
    seen, X = [], np.arange(1200.0).reshape(60, 20) + 0.5
    spy = Scripted(lambda X, y: seen.append((X, y)))
    anypca.compare(X, [spy], n_components=2, labels=[0, 1] * 30, random_state=0)
    assert [(X.shape, y) for X, y in seen] == [((45, 15), None)] * 4 + [((45, 20), None)] * 2
    # Each row is held out once, and each column hidden once.
    rows = np.concatenate([X[:, 0] // 20 for X, _ in seen[:4]])
    columns = np.concatenate([X[0] % 20 for X, _ in seen[:4]])
    assert set(np.bincount(rows.astype(int))) == set(np.bincount(columns.astype(int))) == {3}


def test_a_few_wild_rows_let_the_robust_method_win():
    X = planted.low_rank("gaussian", 2, 0)
    X[:8] = np.random.default_rng(0).normal(0, 50, (8, 100))
    result = anypca.compare(X, ["pca", "elliptical"], n_components=2, random_state=0)
    assert result.recommendation.startswith("Use elliptical")


def test_a_supervised_method_is_at_chance_on_random_labels():
    X, labels = planted_counts((120, 200)), np.random.default_rng(0).integers(2, size=120)
    result = anypca.compare(
        X, ["supervised-exponential"], n_components=4, labels=labels, random_state=0
    )
    assert abs(result.table["accuracy"][0] - 0.5) < 0.14


def test_a_failure_or_an_overrun_is_a_row_and_the_rest_go_on(counts):
    methods = {
        "broken": Scripted(lambda *_: 1 / 0),
        "slow": Scripted(lambda *_: time.sleep(600)),
        "unsuited": "supervised-probabilistic",
        "fine": Scripted(lambda *_: None),
    }
    result = anypca.compare(counts, methods, n_components=2, max_time=1, random_state=0)
    errors = result.table.set_index("method")["error"]
    assert errors.isna().tolist() == [True, False, False, False]
    assert "ZeroDivisionError" in errors["broken"]
    assert "time budget of 1 s. Raise --max-time" in errors["slow"]


@pytest.mark.parametrize(
    ("order", "start", "side"), [(1, "Use a.", "behind b"), (-1, "Use b.", "ahead of a")]
)
def test_the_recommendation_gives_the_paired_gap_to_its_rival(order, start, side):
    """With equal null deviances the error is a paired t-test's: here sqrt(20 / 3 / 4) points."""
    a = np.array([40.0, 50, 60, 70])
    explained = {"a": a, "b": a + np.array([-2, 0, 2, 4]), "c": a - 20}
    ran = [
        (Candidate(name, anypca.PCA(), ""), Gain(own, np.full(4, 100.0)))
        for name, own in explained.items()
    ]
    text = _advice(ran[::order])[0]
    assert text.startswith(start)
    assert f"That is 1.00 points {side}, with a paired standard error of 1.29." in text


def test_only_the_fit_that_is_shown_warns_of_its_rank():
    X = np.random.default_rng(0).normal(size=(40, 8))
    spy = Scripted(lambda X, _: warnings.warn(f"Rank {X.shape[1]}.", stacklevel=1))
    table = anypca.compare(X, [spy], n_components=2, random_state=0).table
    assert table["warning"].tolist() == ["Rank 8."]  # the fits for the gain see 6 columns


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        (np.diag([1.0, 0, 0]), "The fit that is shown has 1 component(s): no more."),
        (np.eye(3), None),
    ],
)
def test_the_ranks_in_an_older_checkpoint_give_way_to_the_one_shown(scores, expected):
    said = [f"{n} of the 3 components are zero: no more." for n in (1, 2)]
    trial = Trial(Candidate("pca", anypca.PCA(), ""), warnings=said, scores=scores)
    assert trial.warning(60) == expected


def test_a_fit_that_stops_early_names_the_limit_that_the_user_can_raise(monkeypatch):
    monkeypatch.setattr("anypca._selection.trial._SOFT_LIMIT", 5e-5)  # a millisecond for each fit
    methods = {"ours": "elastic-net:tol=0", "theirs": "elastic-net:tol=0:max_time=0.001"}
    X = np.random.default_rng(0).normal(size=(40, 8))
    result = anypca.compare(X, methods, n_components=2, random_state=0)
    said = result.table.set_index("method")["warning"]
    assert said["ours"].endswith(
        "of 120 s. Raise --max-time, or in Python the max_time= of compare."
    )
    assert "reached max_time=0.001" in said["theirs"]
    assert f"ours: {said['ours']}" in repr(result)


def test_a_checkpoint_of_two_folds_goes_on_with_them(tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(40, 8))
    settings = {"n_components": 2, "random_state": 0, "checkpoint": tmp_path / "kept"}
    with monkeypatch.context() as earlier:
        earlier.setattr(
            "anypca._selection.folds.Folds.take", lambda self, _: [self._fold(0), self._fold(1)]
        )
        expected = anypca.compare(X, ["pca"], max_time=60, **settings).table
    monkeypatch.setattr("anypca._selection.trial.Bench.run", None)
    pd.testing.assert_frame_equal(anypca.compare(X, ["pca"], **settings).table, expected)


def test_dense_and_sparse_counts_compare_alike_and_equal_methods_agree(counts):
    methods = ["pca", anypca.ProbabilisticPCA(), anypca.ElasticNetPCA(n_nonzero=5)]
    one, other = (
        anypca.compare(X, methods, n_components=2, random_state=0)
        for X in (counts, sparse.csr_array(counts))
    )
    gains = [result.table.set_index("method")["held_out_gain"] for result in (one, other)]
    pd.testing.assert_series_equal(*gains, atol=1e-4, check_like=True)
    assert one.agreement.loc["pca", "probabilistic"] == pytest.approx(1, abs=1e-6)
    assert one.table.set_index("method")["sparsity"]["elastic-net"] == 0.75


def test_each_method_gets_its_own_form_of_word_counts(counts, monkeypatch):
    by_hand = {
        "pca": make_pipeline(TfidfTransformer(sublinear_tf=True), anypca.PCA()),
        "binary": make_pipeline(Binarizer(), anypca.BinaryPCA()),
    }
    methods = {"pca": anypca.PCA, "binary": anypca.BinaryPCA}
    monkeypatch.setattr("anypca._selection.candidates.all_methods", lambda: methods)
    ours, theirs = (
        anypca.compare(counts, own, n_components=2, word_counts=True, random_state=0)
        .table.set_index("method")
        .loc[list(by_hand)]
        for own in ("all", by_hand)
    )
    assert ours["input"].tolist() == ["tf-idf", "presence"]
    assert ours["held_out_gain"].tolist() == pytest.approx(
        theirs["held_out_gain"].tolist(), abs=1e-4
    )


def test_a_named_method_gets_the_counts_if_it_can_take_them(counts):
    result = anypca.compare(counts, "pca", n_components=2, word_counts=True, random_state=0)
    assert result.table["input"].tolist() == ["counts"]
    assert isinstance(result.best_estimator, anypca.PCA)


def test_coherence_is_the_npmi_of_one_side():
    counts = as_source(np.array([[1, 1, 0], [2, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 3]]))
    model = SimpleNamespace(components_=np.array([[3, 2, -1]]))
    assert coherence(model, counts) == pytest.approx(np.log(0.4 / (0.6 * 0.4)) / -np.log(0.4))
    model.components_ = np.array([[0, 2, 1]])
    assert coherence(model, counts) == -1


def test_all_lists_every_method_with_a_result_or_a_reason(counts, monkeypatch):
    quick = {"pca", "loss-meg", "exponential-cca", "supervised-mixture"}
    methods = {name: kind for name, kind in all_methods().items() if name in quick}
    monkeypatch.setattr("anypca._selection.candidates.all_methods", lambda: methods)
    table = anypca.compare(counts, "all", n_components=2, random_state=0).table.set_index("method")
    assert set(table.index) == quick | {"log-pca"}
    assert set(table.index[table["error"].notna()]) == {"exponential-cca", "supervised-mixture"}
    assert table.loc["loss-meg", "input"] == "unit rows"


def test_settings_and_ranks_each_get_a_row(counts):
    result = anypca.compare(counts, "elastic-net:n_nonzero=5", n_components=[2, 1], random_state=0)
    assert sorted(result.scores) == [f"elastic-net:n_nonzero=5 (k={k})" for k in (1, 2)]
    assert sorted(own.shape[1] for own in result.scores.values()) == [1, 2]
    assert result.table["sparsity"].tolist() == [0.75, 0.75]
    with pytest.raises(ValueError, match="'pca' takes name=value"):
        anypca.compare(counts, "pca:magic=1", n_components=2)


def test_a_comparison_resumes_after_an_interruption(counts, tmp_path, monkeypatch):
    def compare(methods, X=counts, **options):
        return anypca.compare(X, methods, n_components=2, random_state=0, **options)

    def interrupt(*_):
        raise KeyboardInterrupt

    expected, path = compare(["pca", "log-pca"]), tmp_path / "so_far"
    with pytest.raises(KeyboardInterrupt):
        compare(["pca", "log-pca", Scripted(interrupt)], checkpoint=path)
    monkeypatch.setattr(Bench, "run", interrupt)
    resumed = compare(["pca", "log-pca"], checkpoint=path)
    pd.testing.assert_frame_equal(
        *(own.table.drop(columns="seconds") for own in (resumed, expected))
    )
    pd.testing.assert_frame_equal(resumed.top_features["pca"], expected.top_features["pca"])
    with pytest.raises(ValueError, match="not the checkpoint of a comparison with these data"):
        compare(["pca"], counts[::-1], checkpoint=path)


def test_a_checkpoint_tells_long_arrays_apart(counts, tmp_path):
    """NumPy's repr shows only the ends of each."""
    gains = []
    for middle in (0, 1):
        columns = np.insert(np.zeros(2000, int), 1000, middle)
        chosen = ColumnTransformer([("some", anypca.PCA(), columns)])
        result = anypca.compare(
            counts, chosen, n_components=2, random_state=0, checkpoint=tmp_path / "so_far"
        )
        gains.append(result.table["held_out_gain"][0])
    assert gains[0] != gains[1]


def test_processes_give_the_table_of_one(counts, monkeypatch):
    monkeypatch.setattr(running, "_LEAST_SHARED_WORK", 0)
    one, two = (
        anypca.compare(counts, ["pca", "log-pca"], n_components=2, random_state=0, n_jobs=n_jobs)
        for n_jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(*(own.table.drop(columns="seconds") for own in (one, two)))


def test_a_transformer_that_cannot_be_pickled_runs_here(counts, monkeypatch):
    monkeypatch.setattr(running, "_LEAST_SHARED_WORK", 0)
    lock = threading.Lock()
    local = FunctionTransformer(lambda X: X[:, : 2 + lock.locked()])
    result = anypca.compare(counts, ["pca", local], n_components=2, n_jobs=2)
    assert result.table["error"].isna().all()


def test_a_checkpoint_is_not_used_for_another_family_or_input(counts, tmp_path, monkeypatch):
    monkeypatch.setattr("anypca._selection.candidates.all_methods", lambda: {"pca": anypca.PCA})

    def gain(methods, **options):
        result = anypca.compare(counts, methods, n_components=2, random_state=0, **options)
        return result.table.set_index("method")["held_out_gain"]["pca"]

    for name, first, second in [
        ("input", ("all", {"word_counts": True}), ("pca", {"word_counts": True})),
        ("family", ("pca", {"family": Binomial(200)}), ("pca", {"family": Binomial(900)})),
    ]:
        gain(first[0], **first[1], checkpoint=tmp_path / name)
        resumed = gain(second[0], **second[1], checkpoint=tmp_path / name)
        assert resumed == pytest.approx(gain(second[0], **second[1]), abs=1e-9)


@pytest.mark.parametrize("methods", ["all", "tfidf-svd", "loss-meg", "binary"])
@pytest.mark.filterwarnings("ignore:Ignored")
def test_the_best_estimator_takes_the_documents_by_their_rules(methods, monkeypatch):
    monkeypatch.setattr("anypca._selection.candidates.all_methods", lambda: {"pca": anypca.PCA})
    random, words = np.random.default_rng(0), [f"word{a}{b}" for a in "ab" for b in ascii_lowercase]
    documents = [" ".join(random.choice(words[k : k + 26], 30)) for k in [0, 26] * 40]
    result = anypca.compare(
        documents, methods, n_components=2, text=anypca.Text(max_terms=40), random_state=0
    )
    model = result.best_estimator.fit(documents)
    assert model.transform(documents[:3]).shape == (3, 2)
    assert (model[-1] if hasattr(model, "steps") else model).components_.shape == (2, 40)


def test_the_best_estimator_for_presence_takes_a_table_of_counts(counts):
    table = pd.DataFrame(counts // 3).add_prefix("gene")
    result = anypca.compare(table, "binary", n_components=2, family="poisson", random_state=0)
    assert result.best_estimator.fit(table)[-1].feature_names_in_.tolist() == list(table)


def test_a_method_cannot_set_its_own_rank(counts):
    with pytest.raises(ValueError, match="the comparison's own ranks"):
        anypca.compare(counts, "pca:n_components=1", n_components=2)


def test_an_unknown_name_is_refused_before_any_work(counts):
    with pytest.raises(ValueError, match="Unknown method 'magic'"):
        anypca.compare(counts, ["pca", "magic"], n_components=2)

import copy
import pickle
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer

import anypca
from anypca._storage import migrations
from anypca._threads import thread_count

TEXTS = ["apple pear plum apple", "hammer nail saw saw", "pear pear plum nail"] * 10
TABLE = pd.DataFrame({"text": TEXTS, "age": np.arange(30.0)}, index=np.arange(30) + 100)


@pytest.mark.parametrize("columns", ["text", ["text"]], ids=str)
@pytest.mark.parametrize("method", [anypca.ExponentialPCA, anypca.PCA, anypca.OnlinePCA])
def test_a_text_model_in_a_column_transformer(method, columns):
    model = method(1, random_state=0)
    both = ColumnTransformer([("themes", model, columns)], remainder="passthrough")
    result = both.set_output(transform="pandas").fit_transform(TABLE)
    names = [f"themes__{method.__name__.lower()}0", "remainder__age"]
    assert list(result) == list(both.get_feature_names_out()) == names
    assert result.index.equals(TABLE.index)
    assert_allclose(result.iloc[:, :1], model.fit_transform(TEXTS), atol=1e-6)
    assert_allclose(both.transform(TABLE[:2]), result[:2], atol=1e-6)
    assert_array_equal(model.transform(pd.DataFrame({"any": ["saw"]})), model.transform(["saw"]))


def test_one_column_of_short_labels_is_still_categorical():
    labels = pd.DataFrame({"answer": ["strongly agree", "agree", "no"] * 10})
    assert anypca.ExponentialPCA(1).fit(labels).family_ == "categorical"


@pytest.mark.parametrize(
    ("limit", "expected"), [("", 8), ("3", 3), ("2,1", 2), ("64", 8), ("x", 8)]
)
def test_all_cores_means_those_that_omp_num_threads_allows(monkeypatch, limit, expected):
    monkeypatch.setattr("anypca._threads.cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert [thread_count(own) for own in (-1, -2, 5, None)] == [expected, expected - 1, 5, 1]


class Noted(anypca.PCA):
    def __init__(self, n_components=2, *, note="", random_state=None):
        super().__init__(n_components, random_state=random_state)
        self.note = note

    def __getstate__(self):
        return {name: own for name, own in super().__getstate__().items() if name != "lock"}


@pytest.mark.parametrize("again", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_pickle_keeps_what_a_model_file_cannot(counts, again):
    model = Noted(note="mine", random_state=np.random.RandomState(0)).set_output(transform="pandas")
    model.fit(counts)._cache, model.lock = 7, threading.Lock()
    own = again(model)
    assert (type(own), own.note, own._cache) == (Noted, "mine", 7)
    assert own.random_state.rand() == model.random_state.rand()
    pd.testing.assert_frame_equal(own.transform(counts), model.transform(counts))
    model.components_ = model.components_[:1]  # no longer a model that a file would take
    assert_array_equal(again(model).components_, model.components_)


def test_a_pickle_goes_through_the_migrations(counts, tmp_path, monkeypatch):
    model = anypca.ExponentialPCA(alpha=3.0, n_init=1).fit(counts)
    del model.max_iter  # as in a release that had no such parameter
    joblib.dump(model, tmp_path / "model.joblib")

    def upgrade(method, state):
        state["fitted"]["batch_weight"] = method
        return state

    monkeypatch.setitem(migrations.UPGRADES, migrations.FORMAT_VERSION, upgrade)
    monkeypatch.setattr(migrations, "FORMAT_VERSION", migrations.FORMAT_VERSION + 1)
    monkeypatch.setitem(migrations.IMPLIED_PARAMETERS, "max_iter", 7)
    loaded = joblib.load(tmp_path / "model.joblib")
    assert (loaded._batch_weight, loaded.max_iter, loaded.alpha) == ("exponential", 7, 3.0)

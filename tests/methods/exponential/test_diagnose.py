"""`ExponentialPCA.diagnose`, and the same for the command. The truth is what was planted."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from release import record
from scipy import sparse
from scipy.special import xlogy
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

import anypca
from anypca import ExponentialPCA
from anypca._interface.diagnostics import diagnose_fit
from anypca._interface.model import Model
from anypca.families import NegativeBinomial

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RELEASES = Path(record.__file__).parent


def measurements(n_rows=400, n_columns=8, seed=0):
    """Two factors, around 50 with a spread of about 5, and noise of 1."""
    random = np.random.default_rng(seed)
    angles = np.linspace(0, np.pi, n_columns, endpoint=False)
    signal = random.normal(size=(n_rows, 2)) @ [np.cos(angles), np.sin(angles)]
    table = pd.DataFrame(50 + 5 * signal + random.normal(size=signal.shape))
    return table.add_prefix("x").rename(index="row{}".format)


def counts(n_rows=300, n_columns=12, level=2.0):
    random = np.random.default_rng(0)
    links = random.normal(size=(n_rows, 1)) * np.linspace(-0.6, 0.6, n_columns)
    return random.poisson(np.exp(level + links + random.normal(0, 0.3, (n_rows, 1)))).astype(float)


def flagged(table):
    return table["feature"][table["unusual"]].to_dict()


def for_command(model, X, **covariates):
    scores = model.fit_transform(X, **covariates)
    names = [f"r{n}" for n in range(len(scores))]
    found = diagnose_fit(Model(model), model._read_input(X), scores, names, covariates)
    return found.table, found.notes, found.warnings


@pytest.mark.parametrize("rank", [2, 8])
@pytest.mark.parametrize("is_new", [False, True])
def test_each_kind_of_typo_is_found_and_named(rank, is_new):
    clean = measurements()
    X, high = clean.copy(), clean["x4"].idxmax()
    X.loc["row1", "x0"] *= 10
    X.loc["row2", "x1"] /= 10
    X.loc["row3", "x2"] *= 2.54
    X.loc["row4", "x3"] = 5.1  # for 51
    X.loc[high, "x4"] = clean["x4"].median()
    found = ExponentialPCA(rank).fit(clean if is_new else X).diagnose(X)
    assert list(found) == ["misfit", "distance", "unusual", "feature"]
    assert flagged(found) == {"row1": "x0", "row2": "x1", "row3": "x2", "row4": "x3", high: "x4"}


@pytest.mark.parametrize("shape", [(3000, 3), (1000, 30), (40, 8), (120, 300)])
def test_clean_normal_rows_are_almost_never_flagged(shape):
    X = measurements(2 * shape[0], shape[1])
    assert ExponentialPCA(2).fit(X[::2]).diagnose(X)["unusual"].mean() <= 0.005


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_few_rows_of_a_real_table_are_flagged(load):
    X = load().data
    assert ExponentialPCA(3).fit(X).diagnose(X)["unusual"].mean() < 0.03


def test_few_rows_with_heavy_tails_are_flagged():
    X = np.random.default_rng(0).standard_t(2.5, (2000, 10))
    assert ExponentialPCA(3).fit(X).diagnose(X)["unusual"].mean() < 0.03


def test_a_contradiction_is_found_in_a_wide_table():
    X = measurements(150, 300)
    X.loc[row := X["x7"].idxmax(), "x7"] = X["x7"].min()
    assert flagged(ExponentialPCA(2).fit(X).diagnose(X)) == {row: "x7"}


def test_distance_is_that_of_mahalanobis():
    model = ExponentialPCA(3).fit(X := measurements(100))
    found = model.diagnose(X)
    assert not found["unusual"].any()
    centred = (scores := model.transform(X)) - scores.mean(axis=0)
    squares = centred @ np.linalg.inv(np.cov(scores.T, bias=True)) * centred
    assert_allclose(found["distance"], np.sqrt(squares.sum(axis=1)), rtol=1e-6)


def test_misfit_is_the_mean_deviance_of_the_counts():
    model = ExponentialPCA(1, family="poisson", alpha=1.0).fit(X := counts(60))
    means = np.exp(model.intercept_ + model.transform(X) @ model.components_)
    means *= (X.sum(axis=1) / means.sum(axis=1))[:, None]
    expected = 2 * xlogy(X, X / means).sum(axis=1) / (X > 0).sum(axis=1)
    assert_allclose(model.diagnose(X)["misfit"], expected, rtol=1e-4)


def test_misfit_takes_the_likeliest_size_of_overdispersed_counts():
    family, X = NegativeBinomial(2.0), counts(30)
    model = ExponentialPCA(1, family=family, alpha=1.0, n_init=1).fit(X)
    links = model.intercept_ + model.transform(X) @ model.components_
    means = np.exp(links + np.linspace(2, 7, 2000)[:, None, None])
    deviances = 2 * (xlogy(X, X / means) - (X + 2) * np.log((X + 2) / (means + 2))).sum(axis=2)
    expected = deviances.min(axis=0) / (X > 0).sum(axis=1)
    assert_allclose(model.diagnose(X)["misfit"], expected, rtol=1e-3)


def test_a_row_is_judged_alone_and_alike_after_saving(tmp_path):
    X = measurements().mask(np.random.default_rng(1).random((400, 8)) < 0.1)
    X["side"] = np.where(X["x0"] > 50, "high", "low")
    X.iloc[3, 2], X.iloc[5] = 90, np.nan
    (model := ExponentialPCA(3).fit(X)).save(tmp_path / "model.anypca")
    whole = model.diagnose(X)
    assert flagged(whole)["row3"] == "x2"
    assert not whole["unusual"]["row5"]
    assert pd.isna(whole["feature"]["row5"])
    for other in model, anypca.load(tmp_path / "model.anypca"), pickle.loads(pickle.dumps(model)):
        for rows in [3], [7, 0]:
            pd.testing.assert_frame_equal(other.diagnose(X.iloc[rows]), whole.iloc[rows])


def test_a_pickle_holds_no_row_and_a_later_change_to_x_has_no_effect():
    model = ExponentialPCA(2).fit(X := measurements().to_numpy().copy())
    before = X.copy()
    X += 100
    assert not model.diagnose(before)["unusual"].any()
    del (model := ExponentialPCA(2).fit(before)).explained_deviance_ratio_
    assert before[17, 3].tobytes() not in pickle.dumps(model)


def test_rows_without_weight_do_not_count_as_usual():
    X = measurements()
    X.iloc[:100, 0] += 40
    found = ExponentialPCA(2).fit(X, sample_weight=np.arange(400) >= 100).diagnose(X)
    assert flagged(found) == dict.fromkeys(X.index[:100], "x0")


def test_a_wild_value_is_flagged_but_a_code_or_a_rare_label_is_not():
    X = measurements().assign(kind=["rare"] * 12 + ["a", "b"] * 194)
    X.iloc[20, 1], X.iloc[30:40, 2] = 5e6, -999
    model = ExponentialPCA(2).fit(X)
    assert flagged(model.diagnose(X)) == {"row20": "x1"}
    assert flagged(model.diagnose(X[:1].assign(kind="rarr"))) == {"row0": "kind"}
    assert "row 'r20', where 'x1' is 5000000." in for_command(model, X)[1][0]


def test_an_answer_off_its_scale_is_flagged_and_not_refused():
    X = ((measurements(120, 6) - 35) / 5).round().clip(1, 5)
    model = ExponentialPCA(2, family="ordinal", alpha=1.0, n_init=1).fit(X)
    X.iloc[4, 2] = 33
    assert flagged(model.diagnose(X)) == {"row4": "x2"}


def test_a_count_is_found_in_sparse_data_wherever_they_lie():
    array = pytest.importorskip("dask.array")
    X = counts(300, 400, level=-2)
    X[5, 17] = 60
    model = ExponentialPCA(2, family="poisson", alpha=2.0, tol=1e-2, random_state=0)
    found = model.fit(sparse.csr_array(X)).diagnose(sparse.csr_array(X))
    assert flagged(found) == {5: 17}
    for other in X, array.from_array(X, chunks=(110, 400)):
        pd.testing.assert_frame_equal(model.diagnose(other), found, rtol=1e-3)


def test_a_fit_to_a_dask_array_keeps_its_own_reference():
    array = pytest.importorskip("dask.array")
    X = measurements().to_numpy().copy()
    X[9, 4] += 30
    parts = array.from_array(X, chunks=(150, 8))
    assert flagged(ExponentialPCA(2).fit(parts).diagnose(parts)) == {9: 4}


def test_a_stream_judges_by_its_last_rows_however_it_is_cut():
    X, model = counts(300), ExponentialPCA(1, family="poisson", alpha=1.0, random_state=0)
    X[290, 3] *= 20
    whole = model.partial_fit(X).diagnose(X)
    cut = clone(model).partial_fit(X[:1]).partial_fit(X[1:])
    assert flagged(whole)[290] == 3
    assert whole["unusual"].drop(290).mean() < 0.01
    pd.testing.assert_frame_equal(cut.diagnose(X), whole)


@pytest.mark.parametrize("folder", ["6543b70", "b197cec", "format-4"])
@pytest.mark.parametrize("name", ["ExponentialPCA", "mixed", "text", "counts-stream"])
def test_a_saved_model_of_any_release_diagnoses(folder, name):
    if not (path := RELEASES / folder / f"{name}.anypca").exists():
        pytest.skip("That release had no such example.")
    X, arguments = (record.COUNTS[:24], {}) if name == "counts-stream" else record.case(name)
    found = anypca.load(path).diagnose(X, **arguments)
    assert np.isfinite(found[["misfit", "distance"]]).all(axis=None)
    assert not found["unusual"].any()


def test_a_model_without_a_reference_finds_a_cell_far_beyond_its_range():
    X = record.ROWS.copy()
    X[2, 1] = 5000
    model = anypca.load(RELEASES / "b197cec" / "ExponentialPCA.anypca")
    assert flagged(model.diagnose(X)) == {2: 1}


@pytest.mark.parametrize(
    "model", [ExponentialPCA(4, gap_codes=None), anypca.PCA(4), anypca.ProbabilisticPCA(3)]
)
def test_the_command_warns_of_a_cell_that_takes_a_component(model):
    X = measurements()
    X.iloc[7, 5] = 150.25
    table, notes, warnings = for_command(model, X)
    assert flagged(table) == {7: "x5"}
    assert notes == ["1 of 400 rows is unusual. The worst is row 'r7', where 'x5' is 150.25."]
    squares = (scores := model.transform(X)) ** 2 / (scores**2).sum(axis=0)
    share, place = squares[7].max(), squares[7].argmax()
    expected = f"{share:.0%} of component {place + 1} is the unusual row 'r7', where 'x5' is 150.25"
    assert any(warning.startswith(expected) for warning in warnings)


def test_the_command_agrees_with_the_method():
    X = measurements(150)
    covariates = {"covariates": pd.DataFrame({"age": np.arange(150.0)})}
    X["x0"] += np.arange(150) / 10
    table, _, warnings = for_command(model := ExponentialPCA(2, n_init=1), X, **covariates)
    expected = model.diagnose(X, **covariates).reset_index(drop=True)
    pd.testing.assert_frame_equal(table, expected, rtol=1e-3)
    assert not table["unusual"].any()
    assert not warnings


@pytest.mark.parametrize("name", [name for name in record.ESTIMATORS if name != "ThemeModel"])
def test_the_command_diagnoses_every_method(name):
    model, (X, _) = anypca.load(RELEASES / "format-4" / f"{name}.anypca"), record.case(name)
    source, names = Model(model).as_fitted(X), list(map(str, range(24)))
    table = diagnose_fit(Model(model), source, model.transform(X), names, {})[0]
    assert np.isfinite(table["distance"]).all()
    assert not table["unusual"].any()

"""A saved model holds no training values, unless the manual says that it does."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from release.record import ESTIMATORS
from scipy import sparse

import anypca

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N_ROWS = 171  # no array has this length for another reason, and a stream's last block is not full
_RANDOM = np.random.default_rng(0)
ROWS = np.exp(_RANDOM.normal(size=(N_ROWS, 1)) / 3 + _RANDOM.normal(size=(N_ROWS, 6)) / 3) / 20
MANUAL = (Path(__file__).parents[2] / "docs/model-file.md").read_text("utf-8")
LISTED = {
    name: holds
    for names, holds in re.findall(r"^\| (`.*`) \| (Rows|Extremes):", MANUAL, re.MULTILINE)
    for name in re.findall("`(.*?)`", names)
}
of_ranks = pytest.mark.parametrize("method", [anypca.CopulaPCA, anypca.TransellipticalPCA])


def arrays_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [array for part in value for array in arrays_in(part)]
    if sparse.issparse(value):
        return [value.toarray()]
    if isinstance(value, float | np.ndarray):
        return [np.asarray(value)] if np.asarray(value).dtype.kind in "biuf" else []
    return arrays_in(getattr(value, "__dict__", ()))


def saved_arrays(model, folder):
    """Those of its file, and those of its pickle."""
    model.save(folder / "model.anypca")
    in_file = [array for key, array in np.load(folder / "model.anypca").items() if key != "anypca"]
    return arrays_in([in_file, pickle.loads(pickle.dumps(model)).__getstate__()])


def are_among(values, arrays):
    numbers = np.concatenate([array.ravel() for array in arrays])
    return np.vectorize(lambda value: np.isclose(numbers, value, 1e-10, 0).any())(values)


@pytest.mark.parametrize("name", [*ESTIMATORS, "ExponentialPCA.partial_fit"])
def test_the_manual_lists_the_models_that_hold_training_values(name, tmp_path):
    kind, _, call = name.partition(".")
    model, X, y = getattr(anypca, kind)(), ROWS, ROWS[:, 0] > np.median(ROWS[:, 0])
    quick = {"random_state": 0, "n_warmup": 6, "n_draws": 4, "max_iter": 5, "n_init": 1}
    quick |= {} if kind in ("DiscretePCA", "DebiasedPCA") else {"family": "gaussian"}
    model.set_params(**{key: quick[key] for key in quick.keys() & model.get_params().keys()})
    if is_binary := kind in ("BinaryPCA", "SparseLogisticPCA"):
        X = np.median(ROWS) < ROWS
    getattr(model, call or "fit")(X, X[:, ::-1] if kind == "ExponentialCCA" else y)
    arrays = saved_arrays(model, tmp_path)
    holds_rows = any(N_ROWS in array.shape for array in arrays)
    if is_binary:  # any file may hold a 0 or a 1
        assert not holds_rows
        return
    is_held = are_among(X, arrays) | are_among(X - X.mean(axis=0), arrays)
    is_extreme = (X.min(axis=0) == X) | (X.max(axis=0) == X)
    holds_rows |= is_held[~is_extreme].any()
    assert LISTED.get(name) == ("Rows" if holds_rows else "Extremes" if is_held.any() else None)


@of_ranks
@pytest.mark.parametrize("n_rows", [2, 4, 7, 30])
@pytest.mark.parametrize("form", ["fractions", "whole", "sparse", "weighted"])
def test_a_margin_keeps_no_value_of_a_small_table(method, n_rows, form, tmp_path):
    X = ROWS[:n_rows] * 1e5
    X = {"whole": X.round(), "sparse": X * (np.median(X) < X)}.get(form, X)
    weights = 1000 * np.arange(1, n_rows + 1) if form == "weighted" else None
    model = method(1).fit(sparse.csr_array(X) if form == "sparse" else X, sample_weight=weights)
    assert not are_among(X[X != 0], saved_arrays(model, tmp_path)).any()


@of_ranks
@pytest.mark.parametrize("others", [np.arange(1.0, 20), np.zeros(19)], ids=["spread", "tied"])
def test_one_who_knows_all_other_rows_cannot_solve_for_the_last(method, others, tmp_path):
    """Two tables that differ in one value give the same file."""
    first, second = (
        saved_arrays(method(1).fit(np.c_[np.append(others, last), ROWS[:20]]), tmp_path)
        for last in (800, 1000)
    )
    np.testing.assert_equal(first, second)


def test_the_margins_do_not_grow_with_the_rows(tmp_path):
    model = anypca.CopulaPCA(1).fit(np.random.default_rng(0).normal(size=(1_000_000, 2)))
    assert max(len(array) for array in saved_arrays(model, tmp_path) if array.ndim) < 200

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from support import draw, planted_link, with_gaps

from anypca import ExponentialPCA, families, load


@pytest.mark.parametrize(("alpha", "rise", "share"), [(2.0, 0, 0.5), ("auto", 1, 1)])
def test_warm_start_continues_where_the_fit_stopped(counts, alpha, rise, share):
    """Under the learnt prior, the posteriors' covariances have to be found again."""
    cold = ExponentialPCA(alpha=alpha, tol=1e-11, random_state=0).fit(counts)
    model = ExponentialPCA(alpha=alpha, tol=1e-11, max_iter=4, warm_start=True, random_state=0)
    with pytest.warns(ConvergenceWarning):
        stopped_at = model.fit(counts).objective_history_[-1]
    model.set_params(max_iter=1000).fit(counts)
    assert model.objective_history_[0] <= stopped_at + rise
    assert model.objective_history_[-1] == pytest.approx(cold.objective_history_[-1])
    assert model.fit(counts).n_iter_ < cold.n_iter_ * share


@pytest.mark.parametrize(("before", "after"), [(1, 2), (4, 2)])
def test_warm_start_across_ranks_and_rows(counts, before, after):
    model = ExponentialPCA(before, tol=1e-11, warm_start=True, random_state=0).fit(counts[:40])
    model.set_params(n_components=after).fit(counts)
    assert_allclose(
        model.components_, ExponentialPCA(after, tol=1e-11).fit(counts).components_, atol=1e-4
    )


def test_tol_zero_only_turns_the_test_off(counts):
    with pytest.warns(ConvergenceWarning):
        model = ExponentialPCA(tol=0, max_iter=150).fit(counts)
    assert model.n_iter_ == len(model.objective_history_) == 150
    assert_allclose(model.components_, ExponentialPCA(tol=1e-11).fit(counts).components_, atol=1e-4)


def test_max_time_stops_with_a_usable_model(counts):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = ExponentialPCA(max_time=0).fit(counts)
    assert model.n_iter_ == 1
    assert np.isfinite(model.transform(counts)).all()


def test_progress_goes_to_standard_error(counts, capsys):
    ExponentialPCA(verbose=True).fit(counts)
    output, errors = capsys.readouterr()
    assert not output
    assert "iteration" in errors


def test_top_features_are_the_planted_ones():
    loadings = np.zeros((2, 30))
    loadings[0, 3:6], loadings[1, 20:23] = 1.0, 0.7
    link = 1 + np.random.default_rng(0).normal(size=(300, 2)) @ loadings
    model = ExponentialPCA().fit(draw(families.Poisson(), link))
    top = model.top_features(3, feature_names=[f"w{j}" for j in range(30)])
    assert list(top.columns) == ["component", "feature", "loading"]
    assert top.groupby("component")["feature"].apply(sorted).tolist() == [
        ["w3", "w4", "w5"],
        ["w20", "w21", "w22"],
    ]


@pytest.mark.parametrize(("alpha", "most"), [(2.0, 1e-4), ("auto", 1e-2)])
def test_covariates_take_a_batch_effect_out_of_the_scores(alpha, most):
    batch = np.arange(200) % 2
    effect = np.outer(batch, np.random.default_rng(4).normal(0, 1.5, 20))
    X = draw(families.Poisson(), 1 + planted_link((200, 20), 1, 0.3) + effect)
    plain, adjusted = (
        ExponentialPCA(1, alpha=alpha).fit_transform(X, covariates=known)[:, 0]
        for known in (None, batch)
    )
    assert abs(np.corrcoef(plain, batch)[0, 1]) > 0.9
    assert abs(np.corrcoef(adjusted, batch)[0, 1]) < most


def test_forgetting_covariates_or_the_offset_is_not_silent(counts):
    with pytest.raises(ValueError, match="fitted with covariates"):
        ExponentialPCA().fit(counts, covariates=np.arange(60)).transform(counts)
    model = ExponentialPCA().fit(counts, offset=np.log(counts.sum(axis=1)))
    with pytest.warns(UserWarning, match="fitted with an offset"):
        model.transform(counts)


@pytest.mark.parametrize("shape", [(60, 1), (1, 20)])
def test_offsets_broadcast(counts, shape):
    offset = np.random.default_rng(0).normal(0, 0.3, shape)
    thin, full = (
        ExponentialPCA().fit_transform(counts, offset=given)
        for given in (offset, offset + 0 * counts)
    )
    assert_allclose(thin, full, atol=1e-4)


def test_exploding_imputations_get_a_warning():
    link = planted_link((200, 6), 1, 1.0)
    frame = pd.DataFrame(draw(families.Gaussian(), link)).assign(
        n=draw(families.Poisson(), link[:, 2])
    )
    model = ExponentialPCA(1, family={**dict.fromkeys(range(6), "gaussian"), "n": "poisson"})
    model.fit(frame.set_axis(list("abcdefn"), axis=1))
    far = pd.DataFrame(
        [[*(50 * model.components_[0, :6] * np.sign(model.components_[0, 6])), np.nan]],
        columns=list("abcdefn"),
    )
    with pytest.warns(UserWarning, match="fitted means of 'n'"):
        model.reconstruct(far)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"alpha": -1}, {}, "alpha must be"),
        ({"n_components": 2.0}, {}, "n_components must be"),
        ({"rotation": "promax"}, {}, "rotation must be"),
        ({"device": "tpu"}, {}, "'cpu' or 'cuda'"),
        ({"family": "gaussian", "size_factor": "total"}, {}, "needs columns of counts"),
        ({}, {"offset": np.zeros(20)}, "one value per row"),
        ({}, {"offset": np.full(60, np.nan)}, "offset contains NaN"),
        ({}, {"sample_weight": -np.ones(60)}, "negative in row 0"),
        ({}, {"covariates": np.zeros(59)}, "59 rows"),
        ({}, {"covariates": [None, *"ab" * 29, "a"]}, "row 0"),
    ],
)
def test_mistakes_name_their_cause(counts, parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        ExponentialPCA(**parameters).fit(counts, **arguments)


def test_a_failed_fit_leaves_the_previous_one(counts):
    model = ExponentialPCA(family="poisson").fit(counts)
    before = model.transform(counts)
    with pytest.raises(ValueError, match="poisson"):
        model.fit(-counts[:, :5])
    assert_allclose(model.transform(counts), before)


def test_a_dominant_component_does_not_stop_the_others_early():
    link = planted_link((1000, 100), 3) + 1000 * planted_link((1000, 100), 1, 1.0, seed=7)
    X = draw(families.Gaussian(), link)
    seen = with_gaps(X, 0.2)
    errors = ExponentialPCA(4, family="gaussian").fit(seen).reconstruct(seen) - X
    assert errors[np.isnan(seen)].std() < 1.1  # the noise's is 1


def test_a_new_batch_is_not_dragged_down_by_a_batch_of_zeros(counts):
    counts[:20, 0] = 0
    model = ExponentialPCA().fit(counts, covariates=np.repeat(list("abc"), 20))
    with pytest.warns(UserWarning, match="1 new level"):
        means = model.reconstruct(counts[20:], covariates=["z"] * 40)
    assert means[:, 0].mean() == pytest.approx(counts[20:, 0].mean(), rel=0.5)


def test_a_free_row_intercept_absorbs_a_shift_of_standardised_columns(counts):
    model = ExponentialPCA(family=families.Gaussian("per_column"), size_factor="fit").fit(counts)
    assert_allclose(model.transform(counts + 10), model.transform(counts), atol=1e-7)


def test_a_subclass_estimates_its_dispersion_too(counts):
    class Own(families.NegativeBinomial):
        pass

    own, parent = (
        ExponentialPCA(family=kind()).fit(counts).family_ for kind in (Own, Own.__base__)
    )
    assert (type(own), own.dispersion) == (Own, pytest.approx(parent.dispersion, rel=1e-3))


def test_numbers_held_as_text_are_not_taken_for_labels(counts):
    frame = (
        pd.DataFrame(counts).assign(weight=[*np.linspace(50, 90, 59), "n/a"]).rename(columns=str)
    )
    with pytest.raises(ValueError, match="numbers as text, such as 'n/a'"):
        ExponentialPCA().fit(frame)


def test_dates_and_intervals_can_be_saved(counts, tmp_path):
    frame = pd.DataFrame(counts, columns=pd.date_range("2020-01-01", periods=20))
    bands = pd.cut(np.arange(60), 3)
    model = ExponentialPCA()
    scores = model.fit_transform(frame, covariates=bands)
    model.save(tmp_path / "model")
    assert_allclose(load(tmp_path / "model").transform(frame, covariates=bands), scores, atol=1e-7)

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks
from support import adapted, planted_link

import anypca
from anypca._base.registry import all_methods
from anypca._base.scoring import YesNo
from anypca._base.supervised import Supervised

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the checks' data are pure noise


def one_start(method):
    """The checks make hundreds of fits, and none is about finding the best minimum."""
    if method is anypca.SemiparametricPCA:
        return {"n_atoms": 6}
    slow = anypca.PoissonLognormalPCA, anypca.BayesianMixturePCA
    return {"n_init": 1} if method in slow else {}


def expected_failures(estimator):
    """test_weights_are_repeated_rows checks the same, to the precision that these reach."""
    loose = anypca.SemiparametricPCA, anypca.SupervisedMixturePCA, anypca.KernelExponentialPCA
    reason = "on noise, rounding decides which of many minima a non-convex fit stops near"
    if isinstance(estimator, anypca.BayesianExponentialPCA):
        reason = "shuffled rows get other random numbers"
    elif not isinstance(estimator, loose):
        return {}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@estimator_checks.parametrize_with_checks(
    [adapted(method)(**one_start(method)) for method in all_methods().values()],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_checks_that_are_not_run_by_default(make, name):
    model = make(**one_start(type(make())))
    getattr(estimator_checks, name)(type(model).__name__, model)


def test_grid_search_over_a_pipeline_finds_a_rank_that_serves_the_label(make, counts):
    labels = np.linalg.svd(planted_link())[0][:, 1] > 0
    pipeline = Pipeline([("reduce", make()), ("classify", LogisticRegression())])
    search = GridSearchCV(pipeline, {"reduce__n_components": [1, 4]}, cv=3).fit(counts, labels)
    if not isinstance(make(), Supervised):  # those find the label's direction at rank 1
        assert search.best_params_ == {"reduce__n_components": 4}
    # Cutting the counts in two loses some of the signal.
    assert search.best_score_ > (0.7 if isinstance(make(), YesNo) else 0.8)


@pytest.mark.parametrize("method", all_methods().values())
def test_a_saved_model_is_the_same_model(make, counts, tmp_path):
    frame = pd.DataFrame(counts).add_prefix("gene")
    model, y = make(), list("abc") * 20
    if isinstance(model, anypca.BayesianExponentialPCA):
        model.set_params(n_warmup=6, n_draws=4)
    elif isinstance(model, anypca.ExponentialCCA):
        y = counts[:, :5]
    elif hasattr(model, "partial_fit"):
        frame /= 1000
    elif adapted(type(model)) is not type(model):
        frame = frame > 2
    model.fit(frame, y)
    model.save(tmp_path / "model.anypca")
    loaded = anypca.load(tmp_path / "model.anypca")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(loaded.transform(frame), model.transform(frame))
    assert loaded.top_features().equals(model.top_features())


@pytest.mark.parametrize("method", all_methods().values())
def test_it_is_exported_and_its_parameters_are_documented(method):
    assert method.__name__ in anypca.__all__
    first, *others = inspect.signature(method).parameters.values()
    assert first.name == "n_components"
    assert all(other.kind is other.KEYWORD_ONLY for other in others)
    assert all(f"{name} :" in method.__doc__ for name in method().get_params())

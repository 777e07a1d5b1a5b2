import inspect
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks
from support import adapted, briefly, planted_link, with_known

import anypca
from anypca._base.registry import all_methods
from anypca._base.scoring import YesNo
from anypca._base.supervised import Supervised

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the checks' data are pure noise


def expected_failures(estimator):
    """test_weights_are_repeated_rows checks the same, to the precision that these reach."""
    loose = anypca.SemiparametricPCA, anypca.SupervisedMixturePCA, anypca.KernelExponentialPCA
    reason = "on noise, rounding decides which of many minima a non-convex fit stops near"
    if isinstance(estimator, anypca.BayesianExponentialPCA):
        reason = "shuffled rows get other random numbers"
    elif isinstance(estimator, anypca.SupervisedExponentialPCA):
        reason = "rounding leaves its probabilities 2e-7 apart, and the check allows 1e-7"
    elif type(estimator) is anypca.ExponentialPCA:
        reason = "its bound fixes the scores to 1e-7, and on some processors they differ by 5e-8"
    elif not isinstance(estimator, loose):
        return {}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@estimator_checks.parametrize_with_checks(
    [with_known(adapted(method)(), random_state=0, n_atoms=6) for method in all_methods().values()],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    # The checks make thousands of fits, and only those of weights need one to converge.
    converges = "weight_equivalence" in check.func.__name__ and not expected_failures(estimator)
    check(clone(estimator) if converges else briefly(clone(estimator)))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_main_fit_meets_the_check_of_weights_to_a_millionth(storage):
    random = np.random.RandomState(42)  # the check's own data
    X, _, weights = random.rand(15, 30), random.randint(0, 3, 15), random.randint(0, 5, 15)
    model = anypca.ExponentialPCA(random_state=0)
    weighted = model.fit(storage(X), sample_weight=weights).transform(storage(X))
    repeated = model.fit(storage(X.repeat(weights, axis=0))).transform(storage(X))
    assert_allclose(weighted, repeated, atol=1e-6)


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
def test_checks_that_are_not_run_by_default(brief, name):
    model = brief()
    getattr(estimator_checks, name)(type(model).__name__, model)


def test_grid_search_over_a_pipeline_finds_a_rank_that_serves_the_label(make, counts):
    if isinstance(make(), anypca.ThemeModel):
        pytest.skip("its shares do not follow a linear factor")
    labels = np.linalg.svd(planted_link())[0][:, 1] > 0
    topics = isinstance(make(), anypca.DiscretePCA)  # one short start often misses the best topics
    model = make(n_init="auto") if topics else with_known(make(), max_iter=20)
    pipeline = Pipeline(
        [
            (
                "reduce",
                model,
            ),
            ("classify", LogisticRegression()),
        ]
    )
    search = GridSearchCV(pipeline, {"reduce__n_components": [1, 4]}, cv=3).fit(counts, labels)
    if not isinstance(make(), Supervised):  # those find the label's direction at rank 1
        assert search.best_params_ == {"reduce__n_components": 4}
    # Cutting the counts in two loses some of the signal.
    assert search.best_score_ > (0.7 if isinstance(make(), YesNo) else 0.8)


@pytest.mark.parametrize("method", all_methods().values())
def test_a_saved_model_is_the_same_model(brief, counts, tmp_path):
    frame = pd.DataFrame(counts).add_prefix("gene")
    model, y = brief(), list("abc") * 20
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
    pickled = pickle.dumps(model)
    assert set(re.findall(rb"anypca\.(\w+)", pickled)) <= {b"_storage", b"families"}
    assert vars(pickle.loads(pickled)).keys() == vars(model).keys()
    assert_array_equal(pickle.loads(pickled).transform(frame), model.transform(frame))


@pytest.mark.parametrize("method", all_methods().values())
def test_it_is_exported_and_its_parameters_are_documented(method):
    assert method.__name__ in anypca.__all__
    first, *others = inspect.signature(method).parameters.values()
    assert first.name == "n_components"
    assert all(other.kind is other.KEYWORD_ONLY for other in others)
    assert all(f"{name} :" in method.__doc__ for name in method().get_params())


def test_a_docstring_takes_each_entry_from_the_nearest_class_that_has_one():
    own, inherited = anypca.FollowThePerturbedLeader.__doc__, anypca.FollowTheLeader.__doc__
    assert "RandomState or None\n    Seeds the noise.\ntext : " in own
    assert "RandomState or None\n    For `sample_components` only.\ntext : " in inherited
    assert re.findall(r"(\w+)\n-{4,}", inherited) == ["Parameters", "Attributes", "Examples"]
    assert "max_iter" not in inherited

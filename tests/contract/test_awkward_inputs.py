import inspect
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import subspace_angles
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from support import never_rises, planted_counts, planted_link, planted_sparse, with_gaps, with_known

import anypca
from anypca._base.method import explained_ratios
from anypca._base.of_kernel import OfKernel
from anypca._base.parameters import OPTIONAL_RANK
from anypca._methods.latent.base import Latent

pytestmark = [
    pytest.mark.filterwarnings(f"ignore:.*{notice}")
    for notice in (
        "pairs of rows are tied",
        "stand out from the noise",
        "Do not trust the clusters",
        "overstates",
        "may be chance",
    )
]
may_have_zero_components = pytest.mark.filterwarnings("ignore:.*components are zero")


def skip_for(model, reason, *methods):
    if isinstance(model, methods):
        pytest.skip(reason)


def skip_sampler(model):
    reason = "its results are Monte Carlo estimates, which its own tests compare as such"
    skip_for(model, reason, anypca.BayesianExponentialPCA)


def skip_themes(model):
    reason = "these counts vary along factors, and have no themes; its own tests use data that do"
    skip_for(model, reason, anypca.ThemeModel)


def skip_large_and_curved(model):
    reason = "these data leave a curved surface undetermined; its own tests use data that fix it"
    skip_for(model, reason, anypca.KernelExponentialPCA)


def once_per_solver(model):
    """Each of these has the solver of a method that does take the large cases."""
    others = (
        anypca.GeneralizedPCA,
        anypca.SimpleExponentialPCA,
        anypca.SparseLogisticPCA,
        anypca.SupervisedExponentialPCA,
        anypca.ExponentialICA,
        anypca.ExponentialCCA,
        anypca.ThemeModel,
    )
    skip_for(model, "another method has its solver", *others)


def assert_sound(model, X, ordinary=slice(None), least=0.6):
    """The fit is finite and converges, and its ordinary rows' scores follow the planted ones."""
    scores = model.fit_transform(X)
    assert np.isfinite(scores).all()
    assert np.isfinite(model.components_).all()
    assert np.isfinite(model.reconstruct(X)).all()
    assert model.components_.shape[1] == X.shape[1]
    if hasattr(model, "objective_history_"):
        assert model.converged_
        assert never_rises(model.objective_history_)
    # A canonical correlation. Between two pairs of unrelated columns it is about 0.25.
    found, planted = (
        own[ordinary] - own[ordinary].mean(axis=0) for own in (scores, planted_link())
    )
    assert np.cos(subspace_angles(found, planted).min()) > least


def determined_counts(model, shape):
    """Dense loadings leave the rotation, and so a sparse method's minimum, nearly to chance."""
    if "sparsity" in model.get_params():
        return planted_sparse("poisson", shape, rank=2, intercept=1)[0]
    return planted_counts(shape)


def needs_argument(model, name):
    if name not in inspect.signature(model.fit).parameters:
        pytest.skip(f"fit takes no {name}")


def test_empty_and_constant_rows_and_columns(make, counts):
    counts[3], counts[:, 4], counts[:, 7] = 0, 0, 5
    assert_sound(make(), counts)


@pytest.mark.parametrize("size_factor", ["total", "fit"])
def test_empty_rows_and_columns_change_nothing_else(make, counts, size_factor):
    if "family" not in make().get_params() and not isinstance(make(), anypca.PoissonLognormalPCA):
        pytest.skip("takes no counts")
    skip_sampler(make())
    padded = np.insert(np.insert(counts, 3, 0, axis=0), 4, 0, axis=1)
    model, plain = make(size_factor=size_factor), make(size_factor=size_factor)
    scores = model.fit_transform(padded)
    assert_array_equal(scores[3], 0)
    assert_array_equal(model.components_[:, 4], 0)
    assert_allclose(np.delete(scores, 3, axis=0), plain.fit_transform(counts), atol=1e-4)


@may_have_zero_components
def test_one_huge_count(make, counts):
    counts[5, 5] = 1e6
    model = with_known(make(), n_init="auto", tol=1e-6)
    assert_sound(model, counts, np.arange(60) != 5, least=0.4)  # the count may take a component


def test_a_word_in_bursts(make, counts):
    skip_themes(make())
    counts[:, 0] = 0
    counts[:22, 0] = np.random.default_rng(0).multinomial(60_000, np.arange(1, 23) / 253)
    assert_sound(with_known(make(), tol=1e-6), counts, slice(22, None), least=0.5)


def test_separable_answers(make):
    assert_sound(make(), 1.0 * (planted_link() > 0))


def test_gaps_are_left_out_or_refused(make, brief, counts):
    X = with_gaps(counts)
    X[3], X[:, 4] = np.nan, np.nan
    model = make()
    if not get_tags(model).input_tags.allow_nan:
        with pytest.raises(ValueError, match="ExponentialPCA"):
            model.fit(X)
        return
    assert_sound(model, X)
    assert_array_equal(model.transform(X)[3], 0)
    scores = brief().fit_transform(X)
    assert np.abs(scores - brief().fit_transform(np.nan_to_num(X))).max() > 0.05
    for same in (pd.DataFrame(X).astype("Int64"), sparse.csr_array(X), np.ma.masked_invalid(X)):
        assert_allclose(brief().fit_transform(same), scores, atol=1e-4)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(
    ("family", "value"), [("poisson", -3), ("bernoulli", 2), ("gaussian", np.inf), ("gamma", 0)]
)
def test_a_value_outside_the_support_is_located(brief, family, value, storage):
    X = np.ones((60, 20))
    X[17, 11] = value
    if family != "poisson":
        skip_for(brief(), "takes counts only", anypca.DiscretePCA)
    with pytest.raises(ValueError, match=rf"({family}|finite).* row 17, column 11 holds {value}"):
        brief(family=family).fit(storage(X))


def test_fractions_get_one_notice(brief, counts):
    with pytest.warns(UserWarning, match="quasi-likelihood") as notices:
        scores = brief(family="poisson").fit_transform(counts + 0.5)
    n_notices = sum(one.category is not ConvergenceWarning for one in notices)
    assert n_notices == 1 + isinstance(brief(), anypca.ExponentialCCA)  # one for each view
    assert np.isfinite(scores).all()


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@may_have_zero_components
@pytest.mark.parametrize(
    ("largest", "convert"),
    [
        (127, lambda X: X.astype(np.int8)),
        (255, lambda X: X.astype(np.uint8)),
        (255, lambda X: sparse.csr_array(X.astype(np.uint8))),
        (1, lambda X: X.astype(bool)),
        (1, lambda X: sparse.csr_array(X.astype(bool))),
        (255, read_only),
        (255, np.asfortranarray),
    ],
)
def test_any_type_or_layout_gives_the_float64_result(
    make, brief, counts, largest, convert, plain_results
):
    X = np.minimum(counts, largest) if largest > 1 else 1.0 * (counts > 2)
    X[0, 0] = largest
    given = convert(X.copy())
    if isinstance(brief(), anypca.SupervisedMixturePCA):  # ties in its start wash out only later
        brief = make
    if (key := (type(brief()), largest)) not in plain_results:
        plain_results[key] = brief().fit_transform(X)
    assert_allclose(brief().fit_transform(given), plain_results[key], atol=1e-4)
    assert_array_equal(sparse.csr_array(given).toarray(), X)


def test_float32_far_from_zero(make):
    X = (1e4 + planted_link((600, 20)) + np.random.default_rng(1).normal(size=(600, 20))).astype(
        np.float32
    )
    variances = np.linalg.eigvalsh(np.cov(X.astype(float).T))[::-1]
    others = anypca.SemiparametricPCA, anypca.KernelExponentialPCA, anypca.SupervisedExponentialPCA
    if isinstance(make(), others):  # they do not reduce to PCA
        # Rounding tips a curve into another of its minima, so it is not shifted as well.
        shift = 0 if isinstance(make(), anypca.KernelExponentialPCA) else 1e4
        shares = [explained_ratios(make(1).fit(one))[1] for one in (X, X.astype(float) - shift)]
        assert_allclose(*shares, rtol=1e-4)
        assert shift or 1 < shares[0] / (variances[0] / variances.sum()) < 1.5
        return
    if isinstance(make(), anypca.PCA | anypca.ProbabilisticPCA | anypca.ElasticNetPCA):
        model = make()
    elif isinstance(make(), anypca.KernelPCA):
        model = make(kernel="linear")
    else:
        online = hasattr(make(), "partial_fit")
        model = make(center=True) if online else make(family="gaussian", alpha=0)
    if "sparsity" in model.get_params():
        model.set_params(sparsity=0)
    assert_allclose(explained_ratios(model.fit(X))[1], variances[:2] / variances.sum(), rtol=1e-6)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_untidy_sparse_input_gives_the_dense_result(brief, counts, layout, plain_results):
    stored = counts if layout != "csc" else counts.T
    # Each cell twice, zeros included, in falling order and with 64-bit indices.
    halves = np.hstack([stored // 2, stored - stored // 2])[:, ::-1].ravel()
    indices = np.tile(np.arange(stored.shape[1], dtype=np.int64)[::-1], 2 * len(stored))
    pointers = 2 * stored.shape[1] * np.arange(len(stored) + 1, dtype=np.int64)
    kind = sparse.csc_array if layout == "csc" else sparse.csr_array
    X = kind((halves.copy(), indices.copy(), pointers), counts.shape).asformat(layout)
    if (key := type(brief())) not in plain_results:
        plain_results[key] = brief().fit_transform(counts)
    assert_allclose(brief().fit_transform(X), plain_results[key], atol=1e-4)
    assert_array_equal(X.data, halves)


@may_have_zero_components
def test_the_limit_on_the_rank(make, counts):
    limit = 60 if isinstance(make(), OfKernel | anypca.ThemeModel) else 20
    with pytest.raises(ValueError, match=f"limit of {limit}"):
        make(limit + 1).fit(counts)
    with pytest.raises(ValueError, match="minimum of 2"):
        make(1).fit(counts[:1])
    assert_sound(with_known(make(19), tol=1e-4), counts)


def test_surplus_components_are_zero(make, counts):
    model = make(5)
    skip_for(model, "a sine raises the rank", anypca.CopulaPCA, anypca.TransellipticalPCA)
    skip_for(
        model, "its prior keeps all above 0", anypca.DiscretePCA, anypca.BayesianExponentialPCA
    )
    if model._own_rules is OPTIONAL_RANK:
        assert model.fit(counts[:3].repeat(20, axis=0)).n_components_ == 2
        return
    uncentred = "instances" in model.get_params() or isinstance(
        model, anypca.SphericalPCA | anypca.ThemeModel
    )
    spanned = 2 + uncentred
    with pytest.warns(UserWarning, match=f"{5 - spanned} of the 5 components are zero"):
        model.fit(counts[:3].repeat(20, axis=0))
    assert_array_equal(model.components_.any(axis=1), np.arange(5) < spanned)


@may_have_zero_components
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("shape", "megabytes"), [((100, 45_000), 100), ((5100, 6000), 60)])
def test_sparse_input_takes_memory_linear_in_its_sides(make, shape, megabytes):
    X = sparse.random_array(shape, density=0.002, rng=0, format="csr").sign()
    once_per_solver(model := make())
    known = model.get_params()
    brief = {"max_iter": 1, "n_jobs": 2, "n_init": 1}
    if isinstance(model, anypca.SemiparametricPCA | anypca.KernelExponentialPCA):
        brief |= {"n_atoms": 3, "n_landmarks": 1, "n_components": 1}  # these multiply the sides
    model.set_params(**{k: v for k, v in brief.items() if k in known})
    if shape[0] > 100:
        skip_for(model, "draws noise for every cell, which is slow", anypca.RegressionSparsePCA)
        skip_for(model, "takes a hundred sweeps to score rows", anypca.KernelExponentialPCA)
    if "instances" in model.get_params():
        pytest.skip(
            "exact online learners store a rank that grows; their limits have their own tests"
        )
    if type(model) is anypca.ExponentialPCA and shape[1] > 6000:
        clone(model).fit(X)  # compiles the sampled solver, which takes five times as long if traced
    tracemalloc.start()
    try:
        model.fit_transform(X)
    except ValueError as error:
        if "scales further" not in str(error):  # a refusal must not have taken the memory either
            raise
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < megabytes * 2**20


def test_a_row_scores_the_same_alone(brief, counts):
    model = brief()
    scores = model.fit_transform(counts)
    assert_allclose(model.transform(counts), scores, atol=1e-7)
    assert_allclose(model.transform(counts[7:8]), model.transform(counts)[7:8], atol=1e-12)


@pytest.mark.parametrize(
    "change", [lambda X: X.iloc[:, ::-1], lambda X: X.iloc[:, 1:], lambda X: X.assign(extra=1)]
)
def test_other_columns_at_transform(brief, counts, change):
    frame = pd.DataFrame(counts).add_prefix("gene")
    with pytest.raises(ValueError, match="feature names should match"):
        brief().fit(frame).transform(change(frame))


@may_have_zero_components
def test_new_levels_are_ignored_and_counted(brief, counts):
    frame = pd.DataFrame(counts).add_prefix("x").assign(kind=list("abc") * 20)
    skip_for(brief(), "takes no labels", anypca.DebiasedPCA, anypca.DiscretePCA)
    model = brief(family="auto").fit(frame)
    with pytest.warns(UserWarning, match=r"ignored 2 cell\(s\) with 1 new level"):
        scores = model.transform(frame[:2].assign(kind="z"))
    assert_allclose(scores, model.transform(frame[:2].assign(kind=None)))


@may_have_zero_components
def test_new_words_are_ignored_and_counted(brief):
    texts = ["apple pear plum apple", "hammer nail saw saw", "pear pear plum nail"] * 10
    if hasattr(brief(), "partial_fit"):
        pytest.skip("hashes words, so none is new")
    model = brief()
    model.fit_transform([*texts, "apple unicorn"])  # a word too rare to keep gets no notice
    with pytest.warns(UserWarning, match="2 new word"):
        scores = model.transform(["apple zebra the quagga zebra saw"])
    assert_allclose(scores, model.transform(["Apple, saw!"]))


def test_weights_are_repeated_rows(make, counts):
    needs_argument(make(), "sample_weight")
    weights = np.arange(60) % 3
    weighted, repeated = (
        make().fit(counts, sample_weight=weights),
        make().fit(counts.repeat(weights, axis=0)),
    )
    assert_allclose(weighted.components_, repeated.components_, atol=1e-4)
    assert_allclose(weighted.transform(counts), repeated.transform(counts), atol=1e-4)


def test_labelled_and_redundant_covariates(make, brief, counts):
    needs_argument(make(), "covariates")
    skip_for(make(), "refuses them", anypca.SemiparametricPCA)
    skip_sampler(make())
    if isinstance(make(), anypca.KernelExponentialPCA):  # it has nearly flat directions
        make = partial(make, tol=1e-13)
    batch = pd.Series(list("abc") * 20)
    dummies = pd.get_dummies(batch)
    expected = make().fit_transform(counts, covariates=dummies.iloc[:, 1:].to_numpy(float))
    for covariates in (batch, dummies.assign(one=1)):
        assert_allclose(make().fit_transform(counts, covariates=covariates), expected, atol=1e-4)
    forms = batch, batch.to_numpy(str), batch.astype("category")
    first, *others = (brief().fit_transform(counts, covariates=own) for own in forms)
    assert_allclose(others, [first, first], atol=1e-10)


def test_threads_do_not_change_the_result(brief):
    skip_sampler(brief())
    skip_large_and_curved(brief())
    once_per_solver(brief())
    X = determined_counts(brief(), (540, 500))
    assert_allclose(brief(n_jobs=1).fit_transform(X), brief(n_jobs=2).fit_transform(X), atol=1e-8)


@pytest.mark.parametrize("shape", [(60, 20), (1200, 900)])
def test_seeds_agree_on_the_subspace(make, shape):
    if "instances" in make().get_params() and shape[0] > 100:
        pytest.skip("too slow at this size")
    skip_for(make(), "adds noise by design", anypca.RegressionSparsePCA)
    skip_sampler(make())
    if shape[0] > 100:
        skip_themes(make())
        skip_large_and_curved(make())
        once_per_solver(make())
    X = determined_counts(make(), shape)
    models = (with_known(make(random_state=seed), n_init="auto") for seed in range(2))
    if isinstance(make(), anypca.SupervisedMixturePCA):  # it stops while its axes still creep
        models = (one.set_params(tol=1e-12) for one in models)
    assert np.degrees(subspace_angles(*(one.fit(X).components_.T for one in models)).max()) < 0.1


def test_stopping_short_warns(make, counts):
    model = make(max_iter=3)
    if isinstance(
        model, Latent | anypca.BayesianMixturePCA
    ):  # without gaps, its start may be its end
        model, counts = model.set_params(tol=0), with_gaps(counts)
    with pytest.warns(ConvergenceWarning):
        model.fit(counts)
    assert (model.converged_, model.n_iter_) == (False, 3)


def test_score_is_a_mean_over_rows_that_prefers_real_rows_to_shuffled_ones(make, counts):
    model = with_known(make(), tol=1e-4).fit(counts[20:])
    few, more = model.score(counts[:5]), model.score(counts[5:20])
    assert few != pytest.approx(more)
    assert model.score(counts[:20].repeat(3, axis=0)) == pytest.approx((few + 3 * more) / 4)
    shuffled = np.random.default_rng(0).permuted(counts[20:], axis=0)  # the same margins
    assert model.score(counts[20:]) > model.score(shuffled)

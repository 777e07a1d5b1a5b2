import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn.metrics import mean_poisson_deviance
from support import draw, planted_counts, planted_link

import anypca
from anypca import families


def streamed(X, size, model=None):
    model = model or anypca.ExponentialPCA(2, family="poisson", random_state=0)
    for start in range(0, X.shape[0], size):
        model.partial_fit(X[start : start + size])
    return model


def test_one_pass_gets_nearly_the_batch_fits_gain_and_more_than_its_last_block():
    link = planted_link((4500, 60), spread=0.4) - 1.5
    X, again = (draw(families.Poisson(), link, seed) for seed in (1, 2))
    train, truth = X[500:], again[:500].ravel()

    def gain(model):
        means = model.reconstruct(X[:500]).ravel(), np.tile(train.mean(axis=0), 500)
        return np.diff([mean_poisson_deviance(truth, own) for own in means])[0]

    batch, last, stream = (
        anypca.ExponentialPCA(2, family="poisson", size_factor=None) for _ in "abc"
    )
    assert gain(streamed(train, 500, stream)) > 0.9 * gain(batch.fit(train))
    last.fit(train[-256:])
    angles = [
        linalg.subspace_angles(m.components_.T, batch.components_.T)[0] for m in (stream, last)
    ]
    assert angles[0] < angles[1] / 3
    assert_allclose(stream.explained_deviance_ratio_, batch.explained_deviance_ratio_, atol=0.04)


def test_chunks_and_a_save_change_nothing(tmp_path):
    X = planted_counts((600, 12))
    whole, cut = streamed(X, 1000), streamed(X[:2], 1)
    streamed(sparse.csr_array(X[2:300]), 77, cut).save(tmp_path / "model")
    cut = streamed(X[300:], 130, anypca.load(tmp_path / "model"))
    assert cut.n_samples_seen_ == 600
    assert_allclose(cut.components_, whole.components_, atol=1e-8)


@pytest.mark.parametrize("first_spread", [0.5, 2])
def test_a_gaussian_noise_is_learnt_beyond_the_first_block(first_spread, tmp_path):
    random = np.random.default_rng(0)
    spreads = np.where(np.arange(15_000) < 256, first_spread, 1)[:, None]
    X = random.normal(random.normal(size=(15_000, 2)) @ random.normal(0, 0.7, (2, 12)), spreads)
    whole, cut = (anypca.ExponentialPCA(6, family="gaussian", random_state=0) for _ in "ab")
    assert whole.partial_fit(X).n_components_ == 2
    assert np.mean(whole.family_.variance) == pytest.approx(1, rel=0.05)
    cut.partial_fit(X[:600]).save(tmp_path / "model")
    cut = anypca.load(tmp_path / "model").partial_fit(X[600:])
    assert_allclose(cut.components_, whole.components_, atol=1e-8)


@pytest.mark.filterwarnings("ignore:.*taken as gaps")
def test_the_first_block_gives_the_codes_for_gaps_however_it_is_cut(tmp_path):
    random = np.random.default_rng(0)
    link = random.normal(size=(900, 2)) @ random.normal(size=(2, 12))
    X = np.digitize(random.logistic(link), [-2, -0.7, 0.7, 2]) + 1.0
    X[is_gap := random.random(X.shape) < 0.02] = X[1, 0] = 99
    is_gap[1, 0] = True
    whole, cut, planted = (anypca.ExponentialPCA(4, random_state=0) for _ in "abc")
    with pytest.warns(UserWarning, match=rf"{is_gap.sum()} value\(s\) \(99\)"):
        whole.partial_fit(X)
    assert (whole.family_, whole.n_components_) == ("ordinal", 2)
    cut.partial_fit(X[:3]).partial_fit(X[3:100]).save(tmp_path / "model")
    cut = streamed(X[100:], 300, anypca.load(tmp_path / "model"))
    planted.partial_fit(np.where(is_gap, np.nan, X))
    for model in whole, cut:
        assert_allclose(model.transform(X), planted.transform(X), atol=1e-8)
        assert_array_equal(model._ranges.highest, 5)


@pytest.mark.parametrize(
    ("family", "first", "later"), [("auto", 1e9, 2), ("negative_binomial", 20, 2), ("auto", 2, 5)]
)
def test_a_dispersion_is_learnt_beyond_the_first_block(family, first, later, tmp_path):
    random = np.random.default_rng(0)
    means = np.exp(2 + random.normal(size=(3000, 2)) @ random.normal(0, 0.5, (2, 40)))
    sizes = np.where(np.arange(3000) < 256, first, later)[:, None]
    X = random.negative_binomial(sizes, sizes / (sizes + means))
    whole, cut = (anypca.ExponentialPCA(8, family=family, random_state=0) for _ in "ab")
    assert whole.partial_fit(X).n_components_ == 2
    assert whole.family_.dispersion == pytest.approx(later, rel=0.1)
    cut.partial_fit(X[:300]).save(tmp_path / "model")
    cut = anypca.load(tmp_path / "model").partial_fit(X[300:])
    assert_allclose(cut.components_, whole.components_, atol=1e-8)


@pytest.mark.parametrize("family", [families.Poisson(), families.NegativeBinomial(20.0)], ids=str)
def test_a_stream_keeps_a_given_family(family):
    X = draw(families.NegativeBinomial(2.0), 2 + planted_link((600, 20)))
    assert anypca.ExponentialPCA(family=family, random_state=0).partial_fit(X).family_ == family


def test_a_block_without_noise_does_not_freeze_the_components():
    random = np.random.default_rng(0)
    loadings = random.normal(0, 0.7, (2, 12))
    X = np.r_[np.zeros((256, 12)), random.normal(random.normal(size=(4864, 2)) @ loadings)]
    model = anypca.ExponentialPCA(2, family="gaussian", random_state=0).partial_fit(X)
    assert linalg.subspace_angles(model.components_.T, loadings.T)[0] < 0.1


def test_a_column_that_begins_constant_gets_the_others_noise():
    random = np.random.default_rng(0)
    X = random.normal(random.normal(size=(5120, 2)) @ random.normal(size=(2, 12)))
    X[:256, 3] = 0
    model = anypca.ExponentialPCA(4, family="gaussian", random_state=0).partial_fit(X)
    assert model.n_components_ == 2
    assert model.family_.variance == pytest.approx(1, rel=0.2)


def test_a_stream_keeps_the_scale_of_its_fits_weights(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(random.normal(size=(1280, 2)) @ random.normal(size=(2, 12)))
    for first, later in ((1000.5, 1000), (1, 0.001)):
        weights = np.repeat([first, later], [1024, 256])
        model = anypca.ExponentialPCA(3, family="gaussian", random_state=0)
        model.fit(X[:1024], sample_weight=weights[:1024]).save(tmp_path / "model")
        model = anypca.load(tmp_path / "model").partial_fit(X[1024:], sample_weight=weights[1024:])
        assert model._stream_state.learned.sums[1] == pytest.approx(weights.sum() / first)


def test_memory_is_bounded():
    X = planted_counts((512, 12))
    model = streamed(X, 256)
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(streamed(np.tile(X, (4, 1)), 256, model))) < 1.02 * size


def test_a_column_or_a_component_that_starts_at_zero_comes_to_life():
    X = planted_counts((2000, 20))
    X[:256] = np.random.default_rng(0).poisson(0.3, (256, 20))
    X[:256, 3] = 0
    model = streamed(X, 500, anypca.ExponentialPCA(2, family="poisson", alpha=10, random_state=0))
    assert model.components_.all()
    assert model.reconstruct(X[-500:])[:, 3].mean() == pytest.approx(X[-500:, 3].mean(), rel=0.15)


def test_a_quiet_start_and_an_empty_chunk_change_nothing():
    X = planted_counts((300, 12))
    model = streamed(np.zeros((256, 12)), 100).partial_fit(X[:0])
    assert not model.transform(X).any()
    assert_allclose(streamed(X, 300, model).components_, streamed(X, 300).components_, atol=1e-8)


def test_it_goes_on_from_a_batch_fit():
    X = planted_counts((1020, 20))
    model = anypca.ExponentialPCA(2, random_state=0).fit(X[:1000], sample_weight=50)
    before = model.components_
    assert_allclose(
        model.partial_fit(X[1000:], sample_weight=50).components_,
        before,
        atol=0.1 * np.abs(before).max(),
    )
    assert model.n_samples_seen_ == 1020


def test_a_bad_row_or_a_changed_setting_leaves_the_model_as_it_was():
    X = planted_counts((400, 12))
    model = streamed(X[:100], 100)
    before, X[350, 2] = model.components_, -1
    with pytest.raises(ValueError, match="row 250, column 2"):
        model.partial_fit(X[100:])
    with pytest.raises(ValueError, match="n_components cannot change"):
        model.set_params(n_components=3).partial_fit(X[:5])
    assert_array_equal(model.components_, before)
    assert model.n_samples_seen_ == 100


def test_documents_are_hashed_as_counts():
    documents = ["rain sun cloud rain", "goal match team goal"] * 20
    model = anypca.ExponentialPCA(1, family="poisson", random_state=0).partial_fit(documents)
    weather, sport, mixed = model.transform(["sun rain", "team goal", "sun goal rain team"])[:, 0]
    assert weather * sport < 0
    assert abs(mixed) < 0.1 * abs(weather)


def test_the_command_learns_counts_skips_a_bad_line_and_resumes(command, tmp_path):
    X, path = planted_counts((600, 12)), tmp_path / "x.csv"
    frame = pd.DataFrame(np.insert(X, 400, -1, axis=0)).add_prefix("gene")
    words = "stream", path, "--checkpoint", tmp_path / "model"
    frame[:300].to_csv(path, index=False)
    assert "no regret bound" in command(*words, "-k", 2, "--family", "poisson")[2]
    frame.to_csv(path, index=False)
    status, output, errors = command(*words)
    assert (status, "Skipped line 402" in errors) == (1, True)
    assert_allclose(
        anypca.load(tmp_path / "model").components_, streamed(X, 600).components_, atol=1e-8
    )
    written, before = pd.read_csv(io.StringIO(output)), streamed(X[:300], 300)
    assert len(written) == 300
    deviance = 12 * mean_poisson_deviance(X[300], before.reconstruct(X[[300]])[0])
    assert written["loss"][0] == pytest.approx(deviance, rel=1e-5)

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from support import OwnProbit, draw, planted_link

import anypca
from anypca._storage import migrations

SAVED = Path(__file__).with_name("saved")


@pytest.fixture
def path(tmp_path, counts):
    anypca.ExponentialPCA().fit(counts).save(tmp_path / "model.anypca")
    return tmp_path / "model.anypca"


def rewrite(path, change):
    arrays = dict(np.load(path))
    document = json.loads(arrays["anypca"].tobytes())
    change(document, arrays)
    arrays["anypca"] = np.frombuffer(json.dumps(document).encode(), np.uint8)
    with path.open("wb") as stream:
        np.savez(stream, **arrays)


def test_a_version_1_text_model_opens():
    model = anypca.load(SAVED / "text_v1.anypca")
    assert model.feature_names_in_.tolist() == ["apple", "hammer", "nail", "pear", "plum", "saw"]

    def objective(z):
        log_shares = special.log_softmax(model.intercept_ + z @ model.components_)
        return -np.array([2, 0, 0, 0, 0, 1]) @ log_shares + z @ z

    expected = optimize.minimize(objective, np.zeros(2)).x
    assert_allclose(model.transform(["The apple, the saw, the apple"])[0], expected, atol=1e-5)


def test_a_version_1_mixed_model_opens():
    model = anypca.load(SAVED / "mixed_v1.anypca")
    assert list(model.family_.values()) == [
        "gaussian",
        "bernoulli",
        "negative_binomial",
        "categorical",
    ]
    nothing = pd.DataFrame(np.nan, [0], ["height", "smokes", "visits", "region"])
    means = model.reconstruct(nothing, covariates=["b"], probabilities=True).iloc[0]
    link = model.intercept_ + model.covariate_coefficients_[1]
    assert_allclose(
        means, [link[0], special.expit(link[1]), np.exp(link[2]), *special.softmax(link[3:])]
    )


def test_a_users_family_is_found_by_name(tmp_path):
    X, path = draw(OwnProbit(), planted_link()), tmp_path / "own.anypca"
    model = anypca.ExponentialPCA(family=OwnProbit()).fit(X)
    model.save(path)
    assert_array_equal(anypca.load(path).transform(X), model.transform(X))
    rewrite(
        path,
        lambda document, _: document["state"]["fields"]["parameters"]["fields"]["family"].update(
            family="Gone"
        ),
    )
    with pytest.raises(ValueError, match="family called 'Gone'"):
        anypca.load(path)


@pytest.mark.parametrize("change", [{"format_version": 99}, {"method": "unheard-of"}])
def test_a_newer_file_says_so(path, change):
    rewrite(path, lambda document, _: document.update(change))
    with pytest.raises(ValueError, match="newer anypca"):
        anypca.load(path)


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps({"a": 1})])
def test_other_files_are_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not an anypca model"):
        anypca.load(path)


def test_damage_is_refused_or_harmless(path, counts):
    whole, expected = path.read_bytes(), anypca.load(path).transform(counts[:2])
    random, refusals = np.random.default_rng(0), []
    for place in random.integers(len(whole), size=300):
        flipped = (
            whole[:place] + bytes([whole[place] ^ 1 << random.integers(8)]) + whole[place + 1 :]
        )
        path.write_bytes(whole[:place] if place % 5 == 0 else flipped)
        try:
            assert_array_equal(anypca.load(path).transform(counts[:2]), expected)
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > 150
    assert all("damaged" in message for message in refusals)


def test_arrays_that_do_not_fit_together_are_refused(path):
    names = [name for name, array in np.load(path).items() if array.shape[-1] == 20]
    whole = path.read_bytes()
    for name in names:
        path.write_bytes(whole)
        rewrite(path, lambda _, arrays, name=name: arrays.update({name: arrays[name][..., :-1]}))
        with pytest.raises(ValueError, match="damaged"):
            anypca.load(path)


def test_a_version_1_checkpoint_resumes(command, tmp_path):
    """It holds the first 45 rows, the last of them in a block that is not yet full."""
    rows = pd.DataFrame(np.sin(np.arange(240).reshape(60, 4) ** 2).round(3), columns=list("abcd"))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    checkpoint = shutil.copy(SAVED / "stream_v1.anypca", tmp_path)
    assert (
        len(command("stream", tmp_path / "rows.csv", "--checkpoint", checkpoint)[1].splitlines())
        == 16
    )
    expected = anypca.OnlinePCA(2, drift=True).fit(rows)
    assert anypca.load(checkpoint).cumulative_loss_ == pytest.approx(expected.cumulative_loss_)


def test_a_version_1_paper_learner_opens():
    """It has learned (1, 0) twice at rate 1, which leaves the odds of that axis at e^2."""
    model = anypca.load(SAVED / "loss_meg_v1.anypca")
    assert_allclose(model.mean_projection(), np.diag(special.expit([2, -2])))


def parameters_in(document):
    return document["state"]["fields"]["parameters"]["fields"]


def test_an_unknown_parameter_says_upgrade(path):
    rewrite(path, lambda document, _: parameters_in(document).update(flavour="mint"))
    with pytest.raises(ValueError, match="'flavour', from a newer anypca: upgrade"):
        anypca.load(path)


def test_a_lacking_parameter_gets_its_implied_value_and_never_the_default(path, monkeypatch):
    rewrite(path, lambda document, _: parameters_in(document).pop("max_iter"))
    with pytest.raises(ValueError, match="damaged"):
        anypca.load(path)
    monkeypatch.setitem(migrations.IMPLIED_PARAMETERS, "max_iter", 7)
    assert anypca.load(path).max_iter == 7


def test_upgrades_run_in_order_from_the_files_version(path, monkeypatch):
    def scaling(factor, shift):
        def upgrade(method, state):
            state["fitted"]["n_iter"] = factor * state["fitted"]["n_iter"] + shift
            return state

        return upgrade

    version, n_iter = migrations.FORMAT_VERSION, anypca.load(path).n_iter_
    upgrades = {version - 1: None, version: scaling(2, 0), version + 1: scaling(1, 3)}
    monkeypatch.setattr(migrations, "UPGRADES", upgrades)
    monkeypatch.setattr(migrations, "FORMAT_VERSION", version + 2)
    assert anypca.load(path).n_iter_ == 2 * n_iter + 3

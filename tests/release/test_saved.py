"""What a release saved opens, and does what it did. The expected values are that release's."""

import json
import os
import pickle
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from release import record

import anypca

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/results.json"))
MODELS = [path for folder in FOLDERS for path in sorted(folder.glob("*.anypca"))]
each_model = pytest.mark.parametrize("path", MODELS, ids=lambda p: f"{p.parent.name}-{p.stem}")
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)
RELEASE = Path(__file__).parent / "b197cec"
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@cache
def recorded(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def promised(name):
    """The attributes that the release's manual showed. It may not have had this example."""
    return set(recorded(RELEASE, "attributes").get(name, ()))


def unpickled(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def each(pattern):
    """Runs a test on each recorded file or folder of this pattern."""
    paths = sorted((here := Path(__file__).parent).glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(here)))


def opened(path, form):
    return anypca.load(path) if form == "file" else unpickled(path.parent, "models")[path.stem]


def assert_as_recorded(model, path):
    found, expected = record.results(model, path.stem), recorded(path.parent, "results")[path.stem]
    assert found.pop("top_features") == expected["top_features"]
    for name, values in found.items():
        assert_allclose(values, expected[name], rtol=1e-5, atol=1e-6, err_msg=name)
    had = recorded(path.parent, "attributes")[path.stem]
    assert set(had) & promised(path.stem) <= set(record.fitted_attributes(model))


@each_model
@pytest.mark.parametrize("form", ["file", "pickle"])
def test_it_gives_the_same_scores_means_and_top_features(path, form, tmp_path):
    assert_as_recorded(model := opened(path, form), path)
    model.save(tmp_path / "again.anypca")
    assert_as_recorded(pickle.loads(pickle.dumps(anypca.load(tmp_path / "again.anypca"))), path)


def document(path):
    return json.loads(np.load(path)["anypca"].tobytes())


def keys(value, place=""):
    """Where in a saved document there are values."""
    if isinstance(value, dict) and "fields" in value:
        inner = (keys(own, f"{place}/{key}") for key, own in value["fields"].items())
    else:
        parts = value.values() if isinstance(value, dict) else value
        inner = (keys(own, place) for own in (parts if isinstance(value, dict | list) else ()))
    return {place}.union(*inner)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", record.EXAMPLES)
def test_a_new_fit_has_the_released_attributes_and_saves_its_versions_keys(name, tmp_path):
    """If the keys differ, the format needs a new version: see docs/model-file.md."""
    (model := record.fitted(name)).save(tmp_path / "new.anypca")
    new, kept = document(tmp_path / "new.anypca"), [path for path in MODELS if path.stem == name]
    alike = [old for old in map(document, kept) if old["format_version"] == new["format_version"]]
    assert keys(new) == keys(alike[0])
    assert promised(name) <= set(record.fitted_attributes(model))


@each_folder
def test_a_pipeline_and_the_other_pickles_open(folder):
    pipeline = unpickled(folder, "pipeline")
    expected = recorded(folder, "results")["pipeline"]
    assert_allclose(pipeline.predict_proba(record.ROWS[:3]), expected, atol=1e-6)
    assert list(pipeline[:2].transform(record.ROWS)) == ["exponentialpca0", "exponentialpca1"]
    unfitted = anypca.SparseExponentialPCA(3, family=anypca.families.Binomial(4))
    assert unpickled(folder, "unfitted").get_params() == unfitted.get_params()
    assert "log-pca" in repr(unpickled(folder, "comparison"))
    assert unpickled(folder, "rank-selection").table["rank"].tolist() == [1, 2]
    assert unpickled(folder, "tuning").best_value in (1, 2)
    path = unpickled(folder, "sparsity-path")
    assert_allclose(path.models[0].components_, path.components[0])


@each("*-stream.anypca")
@pytest.mark.parametrize("form", ["file", "pickle"])
def test_a_stream_of_counts_goes_on(path, form):
    model = opened(path, form).partial_fit(record.COUNTS[260:])
    whole = anypca.ExponentialPCA(**model.get_params()).partial_fit(record.COUNTS)
    assert model.n_samples_seen_ == 300
    assert_allclose(model.reconstruct(record.COUNTS), whole.reconstruct(record.COUNTS), rtol=0.02)


@each_folder
@pytest.mark.parametrize("name", record.STREAM_FLAGS)
def test_the_checkpoint_of_a_stream_resumes(folder, name, command, tmp_path):
    record.STREAM_FILE.to_csv(tmp_path / "rows.csv", index=False)
    checkpoint = shutil.copy(folder / f"{name}.checkpoint", tmp_path)
    status, output, _ = command("stream", tmp_path / "rows.csv", "--checkpoint", checkpoint)
    numbers = [line.partition(",")[0] for line in output.splitlines()[1:]]
    assert (status, numbers) == (0, [str(number) for number in range(271, 301)])
    resumed = anypca.load(checkpoint)
    whole = type(resumed)(**resumed.get_params()).partial_fit(record.STREAM_FILE)
    assert_allclose(resumed.components_, whole.components_, atol=0.02)


@each_folder
def test_a_checkpoint_under_a_ridge_is_refused_under_another_prior(folder, tmp_path):
    path = shutil.copy(folder / "fit.checkpoint", tmp_path)
    with pytest.raises(ValueError, match="not a checkpoint of these data, family, rank and alpha"):
        anypca.ExponentialPCA(family="negative_binomial", checkpoint=path).fit(record.ROWS)
    assert Path(path).read_bytes() == (folder / "fit.checkpoint").read_bytes()


@each_folder
def test_the_checkpoint_of_a_fit_resumes(folder, tmp_path):
    path = shutil.copy(folder / "fit.checkpoint", tmp_path)
    resumed, whole = (
        anypca.ExponentialPCA(family="negative_binomial", alpha=2.0, checkpoint=own).fit(
            record.ROWS
        )
        for own in (path, None)
    )
    assert resumed.objective_history_[-1] == pytest.approx(whole.objective_history_[-1])
    gains = np.load(folder / "fit.checkpoint")[
        document(folder / "fit.checkpoint")["state"]["fields"]["gains"]["array"]
    ]
    assert_allclose(-np.diff(resumed.objective_history_)[:2], gains[1:3])


@each("learnt.checkpoint")
def test_the_checkpoint_of_a_learnt_fit_resumes(path, tmp_path):
    resumed, whole = record.checkpointed(shutil.copy(path, tmp_path)), record.checkpointed(None)
    means = [model.reconstruct(record.ROWS) for model in (resumed, whole)]
    assert_allclose(*means, rtol=0.01)
    gains = np.load(path)[document(path)["state"]["fields"]["gains"]["array"]]
    assert_allclose(-np.diff(resumed.objective_history_)[:2], gains[1:3])


@each("comparison.checkpoint")
def test_the_checkpoint_of_a_comparison_is_taken_whole(path, tmp_path, monkeypatch):
    monkeypatch.setattr("anypca._selection.trial.Bench.run", None)
    result = record.compared(shutil.copy(path, tmp_path))
    gains = result.table.set_index("method")["held_out_gain"].to_dict()
    assert gains == pytest.approx(recorded(path.parent, "results")["comparison"])
    assert (result.scores["pca"].shape, len(result.top_features["pca"])) == ((24, 1), 6)


@each("runs")
@pytest.mark.parametrize("name", record.RUNS)
def test_a_command_runs_again_into_its_folder(path, name, command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(path, tmp_path / "runs"))
    status, _, errors = command(*record.RUNS[name].split(), "-o", name)
    assert status == 0, errors
    assert set(os.listdir(path / name)) <= set(os.listdir(name))
    assert "</html>" in Path(name, "report.html").read_text()


@each("export")
def test_a_model_reads_its_export_as_it_did(path, command):
    found = command("transform", path, path.with_suffix(".csv"))[1].splitlines()
    expected = (path / "scores.csv").read_text().splitlines()
    assert_allclose(*(np.loadtxt(own[1:], delimiter=",") for own in (found, expected)), atol=1e-4)


@each("edited.pickle")
def test_the_pickle_of_an_edited_model_gives_the_same_results(path):
    models = unpickled(path.parent, "edited")
    for name, model in models.items():
        found, expected = record.results(model, name), recorded(path.parent, "results")[name]
        for key in ("scores", "means"):
            assert_allclose(found[key], expected[key], rtol=1e-5, atol=1e-6, err_msg=name)
    assert models["counts-stream"].partial_fit(record.COUNTS[260:]).n_samples_seen_ == 300

"""Files that earlier releases saved must open, and do what they did."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from storage.save_examples import COUNTS, SAVED, rows_for

import anypca
from anypca._methods.registry import METHODS
from anypca._storage.model_file import FORMAT_VERSION


def test_every_method_has_an_example():
    assert METHODS.keys() <= {path.stem for path in SAVED.glob(f"v{FORMAT_VERSION}/*.anypca")}


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("v*/*.anypca")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_it_scores_as_it_did(path):
    scores = anypca.load(path).transform(rows_for(path.stem)[:3])
    assert_allclose(scores.squeeze(), np.loadtxt(path.with_suffix(".txt")), rtol=1e-4, atol=1e-5)


def test_a_stream_of_counts_goes_on():
    model = anypca.load(SAVED / "v1" / "counts-stream.anypca").partial_fit(COUNTS[260:])
    assert model.n_samples_seen_ == 300
    assert_allclose(model.reconstruct(COUNTS).mean(axis=0), COUNTS.mean(axis=0), rtol=0.05)


def test_a_checkpoint_of_a_fit_goes_on(tmp_path):
    path, X = shutil.copy(SAVED / "fit_v1.checkpoint", tmp_path), rows_for("pca")
    models = [anypca.ExponentialPCA(family="poisson", checkpoint=own) for own in (path, None)]
    resumed, whole = (model.fit(X).objective_history_[-1] for model in models)
    assert resumed == pytest.approx(whole)

import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from support import python_in

DOCS = Path(__file__).parents[1] / "docs"
GUIDES = [
    *sorted((DOCS / "guides").glob("*.md")),
    *(DOCS / f"{page}.md" for page in ("python", "default", "method", "sampled", "other-methods")),
]


def check_text(model, revised, effects, sparse, **_):
    """The help's paragraphs on exceptions and on classes lie on different themes."""
    themes = model.transform(["raise exception handler finally", "class attribute instance"])
    assert len(set(themes.argmax(axis=1))) == 2
    assert revised.names_[revised.predict(["raise exception handler finally"])[0]] == "Errors"
    assert effects["term"].tolist() == ["words"] * 5
    assert (np.count_nonzero(sparse.components_, axis=1) == 10).all()


def check_single_cell(adata, new, kinds, batches, scores, labeller, **_):
    for own in (adata.obsm["X_pca"], scores):
        assert cross_val_score(KNeighborsClassifier(), own, kinds[batches < 2]).mean() > 0.95
    assert labeller.score(new.obsm["X_pca"], kinds[batches == 2]) > 0.95


def check_streams(steady, drifting, stream, **_):
    lower, upper = steady.regret_bounds_
    assert lower - 1e-6 <= steady.regret(stream) <= upper + 1e-6
    assert drifting.regret(stream) < 0


def check_python(model, scores, new_scores, **_):
    assert (model.family_, model.n_components_) == ("poisson", 2)
    np.testing.assert_allclose(new_scores, scores[:10], atol=1e-5)


def check_other_methods(model, latent, **_):
    assert np.flatnonzero(model.components_).tolist() == [2, 7, 11]
    assert set(np.abs(latent.components_[0]).argsort()[-3:]) == {2, 7, 11}


def check_method(model, **_):
    assert model.n_components_ == 3


def check_default(model, filled, tables, **_):
    assert model.choice_.startswith("PCA of the standardised columns")
    assert np.isfinite([filled, *tables]).all()


def check_sampled(model, **_):
    assert (model.solver_, model.n_components_) == ("sampled", 2)


def check_surveys(loadings, filled, **_):
    strongest = loadings.abs().idxmax(axis="columns").to_numpy().reshape(5, 5)
    assert (strongest == strongest[:, :1]).all()
    assert len(set(strongest[:, 0])) == 5
    assert filled.isin(range(1, 7)).all(axis=None)


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guide_shows_what_it_says(guide, tmp_path, monkeypatch, request):
    matplotlib.use("agg")
    if guide.stem == "surveys":
        shutil.copy(
            request.getfixturevalue("public") / "data/bfi/answers.csv", tmp_path / "bfi.csv"
        )
    monkeypatch.chdir(tmp_path)
    exec("\n".join(python_in(guide)), names := {})
    globals()[f"check_{guide.stem.replace('-', '_')}"](**names)

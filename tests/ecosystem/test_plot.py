import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support import planted_counts, unit_rows

import anypca
from anypca import plot

NAMES = [f"$\\oops{{{n}$" for n in range(20)]  # not valid as a formula


@pytest.fixture(scope="module")
def fitted():
    model = anypca.ExponentialPCA(3, random_state=0)
    return model, model.fit_transform(pd.DataFrame(planted_counts(), columns=NAMES))


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())


def test_scree(fitted, ax):
    bars = plot.scree(fitted[0], ax=ax).patches
    assert_allclose([bar.get_height() for bar in bars], fitted[0].explained_deviance_ratio_)


def test_scores_with_labels(fitted, ax):
    plot.scores(fitted[1], ["_a", NAMES[0]] * 30, components=(2, 0), ax=ax)
    assert set(map(tuple, ax.collections[0].get_offsets())) == set(map(tuple, fitted[1][:, [2, 0]]))
    assert {text.get_text() for text in ax.get_legend().get_texts()} == {"_a", NAMES[0]}


def test_a_biplots_arrows_point_along_the_loadings(fitted, ax):
    plot.biplot(*fitted, n_features=1, ax=ax)
    arrow, name = ax.texts
    loadings = fitted[0].components_[:2, NAMES.index(name.get_text())]
    assert np.arctan2(*arrow.xy) == pytest.approx(np.arctan2(*loadings))


def test_loadings(fitted, ax):
    plot.loadings(fitted[0], 1, n_features=4, ax=ax)
    places = [NAMES.index(text.get_text()) for text in ax.get_yticklabels()]
    assert_allclose([bar.get_width() for bar in ax.patches], fitted[0].components_[1, places])
    with pytest.raises(ValueError, match="from 0 to 2"):
        plot.loadings(fitted[0], 3)


def test_convergence(fitted, ax):
    history = fitted[0].objective_history_
    assert plot.convergence(fitted[0], ax=ax).lines[0].get_ydata()[0] == history[0] - history[-1]


def test_regret(ax):
    X, learner = unit_rows(100, 5), anypca.OnlinePCA(2, random_state=0)
    last = plot.regret(learner, X, ax=ax).lines[0].get_xydata()[-1]
    assert_allclose(last, [100, learner.fit(X).regret(X)])

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import draw, planted_link, with_gaps

from anypca import ExponentialPCA, families


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("family", "size_factor"),
    [
        (families.Gaussian(), None),
        (families.Poisson(), "fit"),
        (families.Bernoulli(), None),
        (families.Binomial(2), None),
    ],
    ids=str,
)
def test_auto_finds_the_family_of_a_matrix(family, size_factor, storage):
    model = ExponentialPCA(alpha=2.0).fit(storage(with_gaps(draw(family, planted_link()))))
    assert (model.family_, model.size_factor_) == (family, size_factor)


def test_rare_counts_that_happen_to_stop_at_two_are_not_genotypes():
    X = np.minimum(draw(families.Poisson(), np.full((80, 30), -2.0)), 2)
    assert ExponentialPCA(1, alpha=0.5).fit(X).family_ == "poisson"


def test_auto_gives_a_survey_one_family_per_column():
    random = np.random.default_rng(0)
    survey = pd.DataFrame(
        {
            "age": random.integers(20, 80, 200),
            "smokes": random.random(200) < 0.4,
            "visits": random.poisson(1.5, 200),
            "region": random.choice(["north", "south", "east"], 200),
        }
    )
    expected = ["gaussian", "bernoulli", "negative_binomial", "categorical"]
    model = ExponentialPCA(rotation="oblimin")
    assert list(model.fit(survey).family_.values()) == expected
    assert list(model.fit(survey.iloc[:, :3]).family_.values()) == expected[:3]


def test_auto_standardises_measurements_that_the_ridge_would_erase():
    X = 1e-4 * draw(families.Gaussian(), planted_link())
    model = ExponentialPCA(alpha=2.0).fit(X)
    np.testing.assert_allclose(model.family_.variance, X.var(axis=0))


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("poison", "Unknown family 'poison'"),
        ({"age": "poisson"}, "does not have: 'age'"),
        (families.Gamma([1.0, 2.0]), "2 values, for 20"),
    ],
)
def test_bad_choices_name_their_cause(counts, family, message):
    with pytest.raises(ValueError, match=message):
        ExponentialPCA(family=family).fit(counts)


def test_a_mixed_table_has_counts_without_zeros_told_from_ages_and_ratings():
    random = np.random.default_rng(0)
    table = {
        "height": random.normal(170, 9, 400),
        "age": random.integers(18, 90, 400),
        "rating": random.choice(5, 400, p=[0.5, 0.2, 0.1, 0.1, 0.1]) + 1,
        "calls": random.negative_binomial(3, 0.07, 400),
    }
    learnt, ridge = (
        ExponentialPCA(alpha=own, rotation="oblimin").fit(pd.DataFrame(table))
        for own in ("auto", 2.0)
    )
    assert list(learnt.family_.values()) == ["gaussian", "gaussian", "ordinal", "negative_binomial"]
    assert learnt.family_["calls"].dispersion == pytest.approx(3, rel=0.25)
    assert ridge.family_ == "gaussian"


def sized(n_rows, n_columns, level):
    random = np.random.default_rng(0)
    link = planted_link((n_rows, n_columns), 2, 0.3) + random.normal(0, 0.4, (n_rows, 1))
    return link + random.normal(level, 1, n_columns)


@pytest.mark.parametrize(
    ("X", "family"),
    [
        (draw(families.Poisson(), sized(200, 30, 0)), "poisson"),
        (draw(families.Poisson(), sized(100, 1000, -3)), "poisson"),
        (draw(families.NegativeBinomial(0.7), sized(70, 30, 1)), "negative_binomial"),
        (draw(families.NegativeBinomial(20.0), sized(6, 1000, 6)), "negative_binomial"),
        (draw(families.Gaussian(9.0), 100 + 10 * sized(200, 30, 0)).round(), "gaussian"),
        (draw(families.Gaussian(400.0), 150 + 10 * sized(50, 500, 0)).round(), "gaussian"),
        (np.exp(draw(families.Gaussian(0.2), sized(200, 6, 5))).round(), "gaussian"),
    ],
    ids=["counts", "words", "species", "reads", "sizes", "pixels", "prices"],
)
def test_hidden_cells_tell_what_whole_numbers_are(X, family):
    model = ExponentialPCA(random_state=0).fit(X)
    assert (model.family_, model.size_factor_) == (family, None if family == "gaussian" else "fit")
    assert "on hidden cells, counts gain" in model.choice_

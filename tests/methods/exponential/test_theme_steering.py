"""Seeds, revisions, embeddings, misfits and evidence, on themes that are planted."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.preprocessing import normalize

import anypca
from anypca import Text, ThemeModel
from anypca._data.text import encoder
from anypca._numerics.theme_words import coherence

COUNTS, SHARES = planted.themed_counts(4, 300)
TEXTS, TRUTH = planted.spelt_out(COUNTS), SHARES.argmax(axis=1)
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

pytestmark = pytest.mark.filterwarnings("ignore:Ignored .* new word")


@pytest.fixture(scope="module")
def model():
    return ThemeModel(4, random_state=0).fit(TEXTS)


@pytest.fixture(scope="module")
def shares(model):
    return model.transform(TEXTS)


def owner(model, theme):
    return int(model.top_features(1)["feature"][theme][1:]) // 20


def reloaded(model, folder):
    model.save(folder / "model.anypca")
    return anypca.load(folder / "model.anypca")


def test_seeded_themes_come_first_and_the_rest_are_found(tmp_path):
    seeds = {"Last": ["W60", "w61"], "Second": ("w20",)}
    model = reloaded(ThemeModel(4, seeds=seeds, random_state=0).fit(TEXTS), tmp_path)
    assert [owner(model, theme) for theme in range(2)] == [3, 1]
    assert model.names_[:2] == list(model.get_feature_names_out()[:2]) == ["Last", "Second"]
    assert adjusted_rand_score(TRUTH, model.predict(TEXTS)) > 0.9


def test_a_seed_holds_its_theme_where_a_free_fit_would_merge_it():
    counts, truth = planted.themed_counts(6, 420)
    table = pd.DataFrame(counts).add_prefix("w")
    found = ThemeModel(2, seeds={"One": ["w20"]}, random_state=0).fit(table).predict(table)
    assert (found[truth[:, 1] > 0.7] == 0).all()
    assert (found[truth[:, 1] < 0.1] == 1).all()


def test_seeds_without_support_are_reported_and_get_no_theme():
    texts = [f"{text} anyway" if row % 12 == 0 else text for row, text in enumerate(TEXTS)]
    seeds = {"Absent": ["cake"], "Scattered": ["anyway"], "Partly": ["w0", "oven"]}
    with pytest.warns(UserWarning, match="seed") as caught:
        model = ThemeModel(4, seeds=seeds, text=Text(stop_words=None), random_state=0).fit(texts)
    for warning, part in zip(caught, ["are absent", "little else", "without 'oven'"], strict=True):
        assert part in str(warning.message)
    assert (model.names_[0], {*seeds} & {*model.names_[1:]}) == ("Partly", set())
    assert sorted(owner(model, theme) for theme in range(4)) == [0, 1, 2, 3]


def test_a_seed_matches_other_forms_and_phrases():
    texts = ["apples pears plums"] * 20 + ["hammers nails interest rates"] * 10
    seeds = {"Money": ["Interest rate"], "Fruit": ["apple", "Plu*"]}
    assert ThemeModel(2, seeds=seeds).fit(texts).predict(texts).tolist() == [1] * 20 + [0] * 10


@pytest.mark.parametrize("seeds", [["w0"], {"A": "w0"}, {"A": []}, dict.fromkeys("ABC", ("w0",))])
def test_seeds_of_another_shape_are_refused(seeds):
    with pytest.raises(ValueError, match="seeds"):
        ThemeModel(2, seeds=seeds).fit(TEXTS)


def test_a_merge_adds_shares_and_leaves_the_others_and_the_old_model(model, shares, tmp_path):
    revised = model.revise(TEXTS, merge=[[3, 1]], names={3: "Both", 0: "First"})
    for same in (revised, reloaded(revised, tmp_path), pickle.loads(pickle.dumps(revised))):
        assert_allclose(same.transform(TEXTS), shares @ np.eye(3)[[0, 1, 2, 1]], atol=1e-12)
        assert same.names_ == ["First", "Both", model.names_[2]]
    assert_array_equal(revised.components_[[0, 2]], model.components_[[0, 2]])
    words = revised.top_features(8).query("component == 1")["feature"]
    assert {int(word[1:]) // 20 for word in words} == {owner(model, 1), owner(model, 3)}
    assert_array_equal(model.transform(TEXTS), shares)


def test_a_split_finds_the_planted_parts_again(model, shares):
    merged = model.revise(TEXTS, merge=[[1, 2]], names={1: "Pair"})
    again = merged.revise(TEXTS, split={1: 2})
    found = again.transform(TEXTS)
    assert_allclose(found[:, [0, 3]], shares[:, [0, 3]], atol=1e-12)
    assert adjusted_rand_score(TRUTH, found.argmax(axis=1)) > 0.9
    assert again.names_[1:3] == ["Pair 1", "Pair 2"]
    assert {owner(again, 1), owner(again, 2)} == {owner(model, 1), owner(model, 2)}
    assert again.describe(TEXTS)["stability"].tolist() == [1] * 4


def test_a_dropped_themes_documents_join_no_other_theme(model, shares):
    revised = model.revise(TEXTS, drop=[0])
    found, is_gone, stays = revised.transform(TEXTS), shares[:, 0] > 0.9999, shares[:, 0] < 0.3
    assert is_gone.sum() > 20
    assert_allclose(found[stays], normalize(shares[stays, 1:], "l1"), atol=0.01)
    assert_allclose(found[is_gone], 1 / 3, atol=0.01)
    assert set(revised.predict(TEXTS)[is_gone]) == {-1}
    assert revised.diagnose(TEXTS)["unusual"][is_gone].all()
    # Counted at a third each, they would make every other theme look larger among them.
    with pytest.raises(ValueError, match="constant"):
        revised.effects(TEXTS, {"gone": is_gone})


def test_a_revision_on_other_documents_gets_a_warning(model):
    with pytest.warns(UserWarning, match="not the fitted documents"):
        model.revise(TEXTS[:20], names={0: "A"})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"drop": [4]}, "Theme 4 is not among"),
        ({"names": {-1: "Last"}}, "Theme -1 is not among"),
        ({"merge": [0, 1]}, "Give the changes as"),
        ({"merge": [[0]]}, "needs another"),
        ({"merge": [[0, 1]], "drop": [1]}, "twice"),
        ({"split": {0: 1}}, "2 or more parts"),
        ({"split": {0: 200}}, "too few distinct"),
        ({"drop": range(4)}, "Every theme"),
        ({"names": {0: "A", 1: "A"}}, "Two themes"),
    ],
)
def test_a_change_that_cannot_be_made_is_named(model, changes, cause):
    with pytest.raises(ValueError, match=cause):
        model.revise(TEXTS, **changes)


def test_parts_of_one_planted_theme_are_near_enough_to_merge(model):
    table = model.describe(TEXTS)
    assert table["stability"].tolist() == [1] * 4
    assert table["merge_with"].isna().all()
    split = model.revise(TEXTS, split={0: 3}).describe(TEXTS)
    assert len(pairs := split["merge_with"].dropna()) == 2
    assert {*pairs} == {*pairs.index} < {0, 1, 2}


@pytest.mark.filterwarnings("ignore:.*may be chance")
def test_themes_of_noise_return_as_seldom_as_in_whole_fits_with_another_seed():
    noise = np.random.default_rng(0).poisson(0.1, (300, 150))
    models = [ThemeModel(5, random_state=seed).fit(noise) for seed in range(2)]
    assert adjusted_rand_score(*(model.predict(noise) for model in models)) < 0.5
    assert models[0].describe(noise)["stability"].mean() < 0.3


def test_coherence_is_the_mean_npmi_of_ten_words(model):
    table, pairs = model.describe(TEXTS), []
    present = COUNTS[:, [int(word[1:]) for word in table["words"][2].split(", ")[:10]]] > 0
    for first, second in zip(*np.triu_indices(10, 1), strict=True):
        both = np.mean(present[:, first] & present[:, second])
        pairs.append(np.log(both / present[:, [first, second]].mean(axis=0).prod()) / -np.log(both))
    assert table["coherence"][2] == pytest.approx(np.mean(pairs))


def test_coherence_counts_a_pair_that_never_meets_as_minus_one():
    counts = sparse.csr_array([[1, 2, 0, 1], [1, 1, 0, 1], [0, 0, 1, 1]])
    assert coherence(counts, [0, 1, 2]) == pytest.approx((1 - 1 - 1) / 3)
    assert coherence(counts, [0, 3]) == 0


def test_a_foreign_text_is_flagged_and_spread_although_its_known_words_agree(model):
    recipe = "w17 w18 flour flour flour sugar eggs butter oven vanilla whisk bowl"
    new = planted.spelt_out(planted.themed_counts(4, 200, seed=1)[0])
    table = model.diagnose(pd.Series([recipe, "", *new]).rename(index="d{}".format))
    assert table["unusual"][:2].all()
    assert (table.loc["d0", "feature"], table["misfit"][2:].max() < table["misfit"]["d0"]) == (
        "flour",
        True,
    )
    assert table["unusual"][2:].mean() < 0.03
    assert_allclose(model.transform([recipe]), 0.25, atol=0.05)
    assert model.predict([recipe]) == -1
    pd.testing.assert_frame_equal(model.diagnose(new[:1]), table[2:3].reset_index(drop=True))


def test_a_word_of_all_themes_gives_spread_shares_and_a_themes_own_words_do_not(model):
    vague, telling = model.transform(["w150", "w0 w1 w2"])
    assert (vague.max() < 0.6, telling.max() > 0.95) == (True, True)


def test_unseen_news_is_told_from_titles_of_questions(public):
    news, titles = (
        pd.read_json(public / f"field/texts/{name}.jsonl.gz", lines=True)["text"]
        for name in ("bbc_news", "stackoverflow")
    )
    model = ThemeModel(5, random_state=0).fit(news[:300])
    misfits = model.diagnose([*news[300:500], *titles[:400]])["misfit"]
    assert roc_auc_score(np.arange(600) >= 200, misfits) > 0.9


def test_effects_are_the_regression_of_the_shares(model, shares):
    covariates = pd.DataFrame(
        {"year": 2000 + np.arange(300) % 7, "side": np.where(TRUTH, "a", "b")}
    )
    found = model.effects(TEXTS, covariates, cluster=np.arange(300) // 10)
    design = sm.add_constant(np.c_[covariates["year"], TRUTH == 0])
    assert found["term"].tolist() == ["year", "side=b"] * 4
    assert_allclose(found["estimate"], sm.OLS(shares, design).fit().params[1:].T.ravel())


def test_effects_read_spelt_dates_and_refuse_a_shuffled_index(model):
    days = pd.Series(pd.date_range("2020-01-01", periods=300), name="day")
    pd.testing.assert_frame_equal(*(model.effects(TEXTS, own) for own in (days, days.astype(str))))
    with pytest.raises(ValueError, match="different orders"):
        model.effects(pd.Series(TEXTS), days[::-1])


@pytest.mark.filterwarnings("ignore:These are not the fitted")
def test_a_released_model_is_diagnosed_row_by_row_and_can_be_revised():
    model = anypca.load(Path(__file__).parents[2] / "release/b197cec/runs/themes/model.anypca")
    texts = ["zzz qqq", *(words.replace(",", "") for words in model.names_)]
    assert not model.transform(texts[:1]).any()
    table = model.diagnose(texts)
    assert table["unusual"].tolist() == [True] + [False] * model.n_components_
    assert model.diagnose(texts[1:2])["misfit"][0] == pytest.approx(table["misfit"][1])
    merged = model.revise(texts, merge=[[0, 1]]).transform(texts)
    assert_allclose(merged[:, 0], model.transform(texts)[:, :2].sum(axis=1))


def test_words_and_embeddings_together_find_what_neither_does_alone(tmp_path):
    random, side = np.random.default_rng(0), np.arange(240) % 2
    counts, truth = planted.themed_counts(2, 240, concentration=0.01)
    vectors, groups = random.normal(np.eye(2, 12)[side], 0.1), 2 * truth.argmax(axis=1) + side
    counts[0] = 0
    model = ThemeModel(4, random_state=0)
    found = model.fit_transform(counts, embeddings=vectors)
    assert adjusted_rand_score(groups, found.argmax(axis=1)) > 0.9
    assert found[0].sum() == pytest.approx(1)
    model = reloaded(model, tmp_path)
    assert_allclose(model.transform(counts[:9], embeddings=7 * vectors[:9]), found[:9], atol=1e-5)
    for wrong, cause in [(None, "needs these"), (vectors[1:], "239 rows"), (vectors[:, 1:], "11")]:
        with pytest.raises(ValueError, match=cause):
            model.transform(counts, embeddings=wrong)


def test_a_model_of_words_takes_no_embeddings(model):
    with pytest.raises(ValueError, match="fitted without embeddings"):
        model.transform(TEXTS, embeddings=SHARES)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match=r"\[embed\]"):
        ThemeModel(2, encoder="any/name").fit(TEXTS[:30])


def test_a_real_encoder_reads_synonyms_and_whole_passages(tmp_path, command, monkeypatch):
    transformers = pytest.importorskip("sentence_transformers")
    try:
        peer = transformers.SentenceTransformer(ENCODER)
    except OSError:
        pytest.skip("the model cannot be downloaded")
    pets = [f"My {one} {verb}" for one in ("dog", "cat", "puppy", "rabbit") for verb in VERBS[:5]]
    money = [f"The {one} {verb}" for one in ("bank", "loan", "tax", "rent") for verb in VERBS[5:]]
    pd.DataFrame({"text": pets + money}).to_csv(data := tmp_path / "texts.csv", index=False)
    assert command("themes", data, "-k", 2, "--encoder", ENCODER, "-o", tmp_path / "a")[0] == 0
    model = anypca.load(tmp_path / "a/model.anypca")
    new = ["A kitten purrs", "Mortgage payments rise", "My dog barks", "The loan doubled", "?"]
    found = model.predict(new).tolist()
    assert (found[:2], {*found[:2]}, found[4]) == (found[2:4], {0, 1}, -1)
    vectors = peer.encode(new[:4])
    assert_allclose(
        model.transform(new[:4], embeddings=vectors), model.transform(new[:4]), atol=1e-4
    )
    # The encoder alone would stop reading before the second half.
    halves = ["The bank raised the loan. " * 55, "My dog barks at the cat. " * 45]
    whole = encoder.Encoder(ENCODER).vectors(encoder.Documents(["".join(halves)]), remembers=False)
    assert (peer.encode(halves, normalize_embeddings=True) @ whole.T).min() > 0.5
    assert b"vectors" not in pickle.dumps(model)
    monkeypatch.setattr(encoder, "_loaded", None)  # a revision encodes nothing again
    assert command("revise", tmp_path / "a", data, "--name", "1=One", "-o", tmp_path / "b")[0] == 0


VERBS = "barks sleeps eats plays bites doubled fell costs matured defaulted".split()  # noqa: SIM905

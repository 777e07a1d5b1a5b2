"""How documents become counts."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer

import anypca
from anypca import Text
from anypca._data.text.documents import Documents
from anypca._data.text.passages import in_passages
from anypca._data.text.vocabulary import Vocabulary


def counted(*texts, **rules):
    """The first text's counts by term."""
    vocabulary, source = Vocabulary.learn(Documents(texts, Text(**{"min_documents": 1} | rules)))
    first = source.cells.matrix[[0]].toarray()[0]
    return {term: count for term, count in zip(vocabulary.terms, first, strict=True) if count}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The interest bill: we've said we'll fix the system", "bill fix interest said system"),
        ("MP3s, an mp3 and 3D in the 1990s, for £5bn or 12.5%", "3d mp3 mp3s"),
        ("Blair\u2019s U.S. trip.Next l'état, snake_case", "blair next snake_case trip u.s état"),
        ("cafe\u0301 CAFÉ \ufb01sh hy\u00adphen", "café fish hyphen"),
        ('Good<br />film &amp; <a href="x">cast</a> https://t.co/abc', "cast film good"),
        ("caf&eacute; it&#x27;s<BR>jusqu'ici bad \ud83d שלום\u200f", "bad café ici שלום"),
        ("भारतीय क्रिकेट टीम", "क्रिकेट टीम भारतीय"),
        ("தமிழ் மொழி اللُّغَة", "اللُّغَة தமிழ் மொழி"),
        ("银行降低利率。猫", "利率 猫 银行 降低"),
        ("東京の株式市場", "市場 東京 株式"),
        ("ธนาคารลดดอกเบี้ย", "ดอกเบี้ย ธนาคาร ลด"),
    ],
)
def test_words_stay_whole_in_every_script(text, words):
    assert list(counted(text)) == words.split()


def test_plain_words_are_counted_as_scikit_learn_counts_them():
    texts = planted.spelt_out(planted.themed_counts(3, 40)[0])
    vocabulary, source = Vocabulary.learn(Documents(texts[:30], Text(min_documents=4)))
    peer = CountVectorizer(min_df=4).fit(texts[:30])
    assert vocabulary.terms == peer.get_feature_names_out().tolist()
    assert_array_equal(source.cells.matrix.toarray(), peer.transform(texts[:30]).toarray())
    with pytest.warns(UserWarning, match="new word"):
        new = vocabulary.count(Documents([*texts[30:], ""])).cells.matrix
    assert_array_equal(new.toarray(), peer.transform([*texts[30:], ""]).toarray())


def test_own_stop_words_come_beside_the_list_or_in_its_place():
    text = "The Speaker said the e-mail came from the United States, united"
    own = ["SAID", "Speaker's", "e-mail", "united states"]
    assert list(counted(text, extra_stop_words=own)) == ["came", "united"]
    assert list(counted(text, stop_words=own)) == ["came", "from", "the", "united"]
    assert counted(text, stop_words=None)["the"] == 3


@pytest.mark.parametrize(
    ("language", "text", "kept"),
    [
        (
            "German",
            "Der Hund ist nicht mit dem Ball auf die Wiese, und er hat sich",
            "ball hund wiese",
        ),
        ("ru", "Россия и война не на что он как это по но она так для", "война россия"),
        (
            "es",
            "El trabajo y el poder no son de la casa, pero siempre se van con un",
            "casa poder trabajo",
        ),
        ("hi", "यह क्रिकेट का मैच है और वह भी इस में से नहीं था", "क्रिकेट मैच"),
    ],
)
def test_a_language_is_named_or_found(language, text, kept):
    assert list(counted(text, stop_words=language)) == list(counted(text)) == kept.split()
    assert len(counted(text, stop_words="english")) > 8


@pytest.mark.parametrize(
    ("language", "text", "kept"),
    [
        ("ro", "Câinele și pisica şi noștri", "câinele pisica"),
        ("el", "Είναι ότι δεν επειδή οικονομία", "οικονομία"),
        ("uk", "Люди на війні не дуже", "війні люди"),
        ("de", "Zudem wurden etwa mehrere Häuser", "häuser"),
        ("german, en", "Der Hund and the cat", "cat hund"),
    ],
)
def test_stop_words_are_known_as_people_spell_them(language, text, kept):
    assert list(counted(text, stop_words=language)) == kept.split()


ENGLISH = [
    "The man and his son did not die in the war, and they were at the sea",
    "Die cast man war son hat",
    "It was one of the best that we have had",
]
GERMAN = "Der Hund ist nicht mit dem Ball auf die Wiese, und er war froh"
SPANISH = "El perro y los gatos no son de la casa, pero siempre se van con una pelota"


@pytest.mark.parametrize(
    ("others", "languages"),
    [([], "en"), ([GERMAN] * 10, "de en"), ([GERMAN] * 10 + [SPANISH] * 30, "de en es")],
)
def test_each_language_of_a_corpus_loses_its_stop_words(others, languages):
    vocabulary = Vocabulary.learn(Documents(ENGLISH * 30 + others))[0]
    assert sorted(vocabulary.languages) == languages.split()
    assert not {"the", "der", "nicht", "los", "pero"} & set(vocabulary.terms)
    assert others or {"die", "war", "man", "son", "hat"} <= set(vocabulary.terms)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Port C# or c#, F# and C/C++11 to R.", "C R c# c++ f# port"),
        ("Use .NET, not example.net or http://x.org/C#", ".net example net use"),
        ("The WHO's view of US-led IT after 9/11", "9/11 IT US WHO led view"),
        ("The US GDP grew", "US gdp grew"),
        ("Who told us it? I am NOT happy. A pity", "happy pity told"),
        (
            "WHO IS IT? HELP US PLEASE. IT'S BAD. just FIX IT. IT BROKE!",
            "bad broke fix help please",
        ),
        ("Due 3/4, 12/25, 19/11 or 9/11/2020, 24/7", "24/7 due"),
        ("John F. Kennedy, J Smith, R&D, X-ray, C'est", "est john kennedy ray smith"),
    ],
)
def test_names_are_terms(text, terms):
    assert list(counted(text, stop_words="english")) == terms.split()


def test_own_stop_words_and_phrases_reach_the_names():
    text = "The US and WHO on vitamin C in R and C++"
    own = {"extra_stop_words": ["us", "R", "C++"], "phrases": ["vitamin c"]}
    assert counted(text, **own) == {"WHO": 1, "vitamin c": 1}


def test_a_list_of_top_words_has_one_form_of_each():
    words = ["posts", "post", "university", "universe", "news", "new", "posted"]
    text = " ".join(f"{word} " * (9 - place) for place, word in enumerate(words))
    model = anypca.PCA(1).fit([text, "", text, ""])
    assert model.top_features(5)["feature"].tolist() == [words[0], *words[2:6]]
    assert sorted(words) == model.feature_names_in_.tolist()
    table = pd.DataFrame([range(9, 2, -1), [0] * 7], columns=words)
    assert anypca.PCA(1).fit(table).top_features(7)["feature"].tolist() == words
    opposed = anypca.PCA(1).fit(["window", "windows windows"])
    assert opposed.top_features(2)["feature"].tolist() == ["windows", "window"]


def test_given_phrases_are_one_term_but_do_not_run_across_punctuation():
    text = "Interest rates, interest-rates. Of interest, rates. The Bank of England's bank"
    phrases = ["Interest Rates", "bank of england", "bank of"]
    expected = {"bank": 1, "bank of england": 1, "interest": 1, "interest rates": 2, "rates": 1}
    assert counted(text, phrases=phrases) == expected


def test_only_words_that_go_together_are_found_as_phrases():
    texts = planted.spelt_out(planted.themed_counts(3, 200)[0])
    texts = [
        text + [". interest rates", ". new york times", ". rates", "", ""][row % 5]
        for row, text in enumerate(texts)
    ]
    terms = Vocabulary.learn(Documents(texts, Text(phrases=True)))[0].terms
    assert [term for term in terms if " " in term] == ["interest rates", "new york times"]


def test_damping():
    assert counted("bell " * 7 + "book " * 3 + "candle", damped=True) == {
        "bell": 3,
        "book": 2,
        "candle": 1,
    }


def test_a_few_short_texts_keep_words_that_only_two_of_them_have():
    texts = [f"w{row // 2} x{row // 3}" for row in range(300)]
    assert len(Vocabulary.learn(Documents(texts))[0].terms) == 150 + 100


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.sampled_from(["word ", "end. ", "\n", "银行", "。", "😀", "a.b", "!"]), max_size=300
    )
)
def test_passages_give_their_document_back(pieces):
    passages = in_passages(Documents(["short", text := "".join(pieces), ""]), 10)
    assert "".join(passages.texts[1:-1]) == text
    assert passages.owners.tolist() == [0, *[1] * (len(passages) - 2), 2]


@pytest.mark.parametrize(("sentence", "end"), [("ab cd ef gh ij kl mn. ", ". "), ("ab ", " ")])
def test_passages_are_even_and_end_with_a_sentence_where_there_is_one(sentence, end):
    text = sentence * (1050 // len(sentence.split()))
    passages = in_passages(Documents([text, " ".join(text.split()[:600])]), "auto").texts
    assert [round(len(one.split()), -1) for one in passages] == [210] * 5 + [600]
    assert all(one.endswith(end) for one in passages[:-1])


TEXTS = ["A+ b+ #tag the", "c+ d+ , #tag", "a+ b+ b+", "c+ d+ d+"] * 5


def test_an_own_tokenizer_is_needed_again_after_loading(tmp_path):
    model = anypca.PCA(1, text=Text(tokenizer=str.split)).fit(TEXTS)
    assert model.feature_names_in_.tolist() == ["#tag", "a+", "b+", "c+", "d+"]
    scores = model.transform(TEXTS)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(TEXTS), scores)
    with pytest.warns(UserWarning, match="will not hold your tokenizer"):
        model.save(tmp_path / "own.anypca")
    with pytest.raises(ValueError, match="Give it again"):
        (loaded := anypca.load(tmp_path / "own.anypca")).transform(TEXTS)
    assert_array_equal(loaded.set_params(text=model.text).transform(TEXTS), scores)


@pytest.mark.parametrize("method", [anypca.PCA, anypca.OnlinePCA, anypca.ExponentialPCA])
def test_a_model_saves_its_rules_and_counts_new_text_by_them(method, tmp_path):
    rules = Text(stop_words={"w1"}, phrases=["the w0"], damped=True)
    texts = [f"{text} the w0" for text in planted.spelt_out(planted.themed_counts(2, 60)[0])]
    model = clone(method(1, text=rules)).fit(texts)
    model.save(tmp_path / "model.anypca")
    loaded = anypca.load(tmp_path / "model.anypca")
    assert loaded.text == rules
    assert_array_equal(loaded.transform(texts), model.transform(texts))
    with_w0, without, stopped = loaded.transform(["w0 w20", "the w0 w20", "w0 w1 w20"])
    assert with_w0 == pytest.approx(stopped)
    assert with_w0 != pytest.approx(without)


def test_a_released_model_keeps_its_own_rules():
    model = anypca.load(Path(__file__).parents[1] / "release" / "6543b70" / "text.anypca")
    assert_allclose(model.transform(["d'apple saw'x"]), model.transform(["apple saw"]))
    assert_allclose(model.transform(["pear interest bill mp3"]), model.transform(["pear"]))


def test_a_model_of_version_3_knows_no_names():
    model = anypca.load(Path(__file__).parents[1] / "release" / "b197cec" / "text.anypca")
    assert_array_equal(model.transform(["pear US C++ 9/11"]), model.transform(["pear"]))


def test_counting_shows_progress_and_takes_memory_by_the_non_zeros(capsys, monkeypatch):
    monkeypatch.setattr("anypca._progress._BETWEEN_LINES", 1500)
    peaks = []
    for repeats in (1, 1, 30):  # the first run imports
        tracemalloc.start()
        Vocabulary.learn(Documents(["bell book candle " * repeats] * 3000, shows_progress=True))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
    assert "Counting words: 1,500 of 3,000" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"stop_words": "klingon"}, "no stop words for the language 'klingon'"),
        ({"extra_stop_words": "said"}, "a list of words"),
        ({"phrases": "new york"}, "a list of phrases"),
        ({"keep_boilerplate": "no"}, "True or False"),
        ({"passage_words": 0}, "10 or more"),
        ({"max_terms": None}, "whole number"),
        ({"tokenizer": "jieba"}, "a function"),
        ({"tokenizer": str.upper}, "must give a list of strings"),
    ],
)
def test_a_mistake_is_named(rules, message):
    with pytest.raises(ValueError, match=message):
        anypca.PCA(text=Text(**rules)).fit(TEXTS)


def test_a_method_that_fits_no_passages_says_so():
    with pytest.warns(UserWarning, match="passage_words is not used"):
        anypca.PCA(1, text=Text(passage_words=50)).fit(["ab cd", "ab ef", "cd ef"])
    assert np.isfinite(anypca.PCA(1, text=Text()).fit_transform(np.eye(3))).all()


def test_a_comparison_counts_by_its_methods_rules():
    texts, rules = planted.spelt_out(planted.themed_counts(2, 60)[0]), Text(max_terms=6)
    result = anypca.compare(texts, {"own": anypca.PCA(text=rules)}, n_components=1)
    assert result.top_features["own"]["feature"].nunique() == 6
    with pytest.raises(ValueError, match="the same text"):
        anypca.compare(texts, [anypca.PCA(text=rules)], n_components=1, text=Text())

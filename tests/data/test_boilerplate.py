"""Text that recurs word for word."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anypca
from anypca import Text
from anypca._data.text.documents import Documents
from anypca._data.text.passages import in_passages
from anypca._data.text.vocabulary import Vocabulary

NOTICE = "This message is confidential and meant solely for the named recipient, so delete copies."


def bodies(n_words, n_texts=40):
    choices = np.random.default_rng(0).integers(60, size=(n_texts, n_words))
    return [" ".join(f"w{word}" for word in row) for row in choices]


def learnt(texts, size=None, **rules):
    vocabulary, source = Vocabulary.learn(in_passages(Documents(texts, Text(**rules)), size))
    return vocabulary, source.cells.matrix.toarray()


@pytest.mark.parametrize(
    ("form", "n_words"),
    [
        ("{body}. © {year} Fernleaf B.V. All rights reserved.", 40),
        ("{body}\nSent from my telephone", 25),
        (NOTICE + " {body}", 8),
        ("{body} This letter was sent to {name} because you subscribed to our list {body}", 12),
    ],
)
def test_a_notice_counts_for_nothing(form, n_words):
    def texts(own):
        return [
            (own if row % 3 == 0 else "{body} " * form.count("{body}")).format(
                body=body, year=1990 + row, name=f"reader{row}"
            )
            for row, body in enumerate(bodies(n_words))
        ]

    assert_array_equal(learnt(texts(form))[1], learnt(texts("{body} " * form.count("{body}")))[1])
    assert not all(term[0] == "w" for term in learnt(texts(form), keep_boilerplate=True)[0].terms)


@pytest.mark.parametrize(
    "texts",
    [
        ["apple pear plum"] * 20,
        [NOTICE] * 20 + bodies(30),
        [f"RT @user{row}: {NOTICE}" for row in range(20)] + bodies(30),
        [f"{lead}. {bodies(200, 1)[0]}" for lead in bodies(10, 20)[::-1]],
        [f"How do I top up my card? {body}" for body in bodies(10)],
        [f"I want to close my account because {body}" for body in bodies(40)],
        [f"{body}, in the third quarter." for body in bodies(40)],
    ],
    ids=["all alike", "copies", "retweets", "near copies", "queries", "an opening", "a clause"],
)
def test_copies_and_formulas_are_content(texts):
    assert_array_equal(learnt(texts)[1], learnt(texts, keep_boilerplate=True)[1])


def test_a_notice_is_found_across_passages_and_may_fill_one():
    texts = [f"{body} {NOTICE}" for body in bodies(33)]
    vocabulary, counts = learnt(texts, 10)
    assert all(term[0] == "w" for term in vocabulary.terms)
    assert counts.sum() == 33 * 40


@pytest.mark.filterwarnings("ignore:Ignored")
def test_a_saved_model_strips_each_new_document_but_empties_none(tmp_path):
    texts = [f"{body} delete. {NOTICE}" for body in bodies(30)]
    anypca.PCA(3, text=Text(damped=False)).fit([*texts, "w1"]).save(tmp_path / "model.anypca")
    model = anypca.load(tmp_path / "model.anypca")
    assert_array_equal(model.transform([f"w1 w2 {NOTICE}"]), model.transform(["w1 w2"]))
    assert_array_equal(model.transform([NOTICE]), model.transform(["delete"]))


def test_passages_that_repeat_their_document_count_once():
    texts = ["Buy cheap pills from our shop today. " * 1000, *bodies(30)]
    vocabulary, counts = learnt(texts, "auto", min_documents=1)
    assert np.count_nonzero(counts[:, vocabulary.terms.index("pills")]) == 1
    vocabulary, counts = learnt(texts, "auto", keep_boilerplate=True)
    assert counts[:, vocabulary.terms.index("pills")].sum() == 1000


def test_the_command_names_what_it_leaves_out(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mail.txt").write_text("\n".join(f"{body}. {NOTICE}" for body in bodies(30)))
    arguments = "fit", "mail.txt", "--method", "pca", "-k", "1"
    assert "left out: 'this message is confidential" in command(*arguments, "-o", "one")[2]
    assert command(*arguments, "-o", "other", "--keep-boilerplate")[0] == 0
    assert "confidential" in Path("other/loadings.csv").read_text()


def test_a_few_words_of_a_long_notice_are_an_ordinary_phrase():
    texts = [f"{body}. {NOTICE}" if row % 3 == 0 else body for row, body in enumerate(bodies(12))]
    vocabulary, counts = learnt([*texts, "w1 is meant solely for the named host"], min_documents=1)
    assert {"meant", "solely", "named"} <= set(np.array(vocabulary.terms)[counts[-1] > 0])
    assert "confidential" not in vocabulary.terms

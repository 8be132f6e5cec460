"""spaCy finds the factory through the installed package's entry point, so nothing here imports it."""

import shutil

import pytest
import spacy
from spacy.tokens import Doc

from taggers import HARD_TEXTS, LABELS, MODEL, random_tagger

TEXT = "小王明天去杭州。 他们在  New York\n工作。"
TEXTS = [TEXT, " ", "  a b  ", *(text for text in HARD_TEXTS if "\ud83d" not in text)]  # a Doc holds no surrogate


def pipeline(model=MODEL, language="xx", **config):
    nlp = spacy.blank(language)
    return nlp, nlp.add_pipe("slgan", config={"model": str(model), "precision": "fp32"} | config)


def placed(spans):
    return [(span.start_char, span.end_char, span.label_) for span in spans]


def expected(spans):
    return [(span["start"], span["end"], span["label"]) for span in spans]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its entities start and end inside words, and one of its parts of speech is not universal."""
    kinds, folder = {"ws": "ws", "pos": "pos", "ner": "ner", "second": "ner"}, tmp_path_factory.mktemp("model")
    random_tagger(kinds, labels=LABELS | {"pos": ["NN", "VERB"]}).save_pretrained(folder)
    return folder


def test_a_doc_gets_the_taggers_words_sentences_and_entities(model):
    nlp, component = pipeline(model)
    docs = nlp.pipe(((text, number) for number, text in enumerate(TEXTS)), as_tuples=True)
    for (doc, number), result in zip(docs, component.tagger.stream(TEXTS), strict=True):
        assert doc.text == TEXTS[number] == result["text"]
        assert placed(doc.ents) == expected(result["entities"])
        assert placed(doc.spans["second"]) == expected(result["layers"]["second"])
        assert doc.spans["ner"].attrs["scores"] == [each["score"] for each in result["entities"]]
        assert [each.start_char for each in doc.sents][1:] == [each["start"] for each in result["sentences"]][1:]
        for word in result["words"]:
            tags = {(token.tag_, token.pos_) for token in doc.char_span(word["start"], word["end"])}
            assert tags == {(word["pos"], "VERB" if word["pos"] == "VERB" else "")}


def test_whitespace_is_cut_as_spacy_cuts_it():
    nlp, component = pipeline()
    doc = nlp(Doc(nlp.vocab, [" 我 来  了\n"], [False], user_data={"id": 7}))
    assert [token.text_with_ws for token in doc] == [" ", "我 ", "来 ", " ", "了", "\n"]
    assert doc[3].pos_ == "SPACE" and doc.user_data == {"id": 7}
    assert [token.text for token in nlp("他们明天来。")] == component.tagger.cut("他们明天来。")


@pytest.mark.parametrize("language", ["xx", "zh"])
def test_any_docs_own_tokens_can_be_kept(model, language):
    nlp = pipeline(model, language, keep_tokens=True)[0]
    odd = Doc(nlp.vocab, ["\n", "New York", " 去 ", "e", "\u0301", "\u3000", "杭州"], [False] * 7)
    parsed = Doc(nlp.vocab, ["好", "。", "好"], heads=[0, 0, 0], deps=["ROOT", "punct", "dep"])
    for doc in (odd, parsed, *map(nlp.make_doc, TEXTS)):
        before = [token.text_with_ws for token in doc]
        assert nlp(doc) is doc and [token.text_with_ws for token in doc] == before
        assert all(token.tag_ and token.ent_iob_ for token in doc), doc.text
    assert len(list(parsed.sents)) == 1 and len(list(nlp("好。\n\n好。").sents)) == 2


def test_a_model_of_entities_alone_cuts_the_docs_tokens_at_them(tmp_path):
    random_tagger({"ner": "ner"}).save_pretrained(tmp_path)
    nlp, component = pipeline(tmp_path)
    doc = nlp(TEXT)
    assert doc.text == TEXT and placed(doc.ents) == expected(component.tagger(TEXT)["entities"]) != []
    assert {token.idx for token in nlp.make_doc(TEXT)} <= {token.idx for token in doc}
    assert not doc.has_annotation("TAG")


def test_a_saved_pipeline_holds_its_model_and_its_choices(model, tmp_path):
    nlp = pipeline(shutil.copytree(model, tmp_path / "model"), tasks=["second"])[0]
    before = nlp(TEXT)
    nlp.to_disk(tmp_path / "pipeline")
    shutil.rmtree(tmp_path / "model")
    after = spacy.load(tmp_path / "pipeline")(TEXT)
    assert after.to_json() == before.to_json() and placed(after.ents) == placed(after.spans["second"])
    assert Doc(nlp.vocab).from_bytes(after.to_bytes()).to_json() == before.to_json()

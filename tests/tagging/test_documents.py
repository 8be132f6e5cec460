"""Real documents: sentences, learned word splitting, widths, layers, nested entities and CoNLL-U."""

import json
import sys
import unicodedata
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slgan_mt import Tagger
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Sentence, Source
from slgan_mt.data.splitting import split_text
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.sentence_splitter import sentence_starts
from slgan_mt.encoding.word_splitter import WordSplitter, learn_rules

from launch import finish, start
from taggers import HARD_TEXTS, LABELS, MODEL, assert_same_spans, assert_sound, random_tagger, spans
from tiny import SAMPLE

ALL = {"ws": "ws", "pos": "pos", "ner": "ner"}
WRAPPED = "The minister said on Monday that he would travel to New\nYork with Ann Smith before the end of the week. "


def with_spec(tagger, **changes):
    return Tagger(replace(tagger.spec, **changes), tagger.weights, "cpu", "fp32")


def as_new(tagger):
    """As a model that is trained today, on single sentences."""
    old = tagger.spec.tokenizer
    return with_spec(
        tagger, context=0, tokenizer=PieceTokenizer(old.backend, old.unknown_id, old.window, tagger.spec.unit)
    )


@pytest.mark.parametrize(
    "marked",
    [
        "Mr. Smith paid $3.5 million. |J. K. Lee did not. |Why? |no idea",
        "She works at Acme Inc. in the U.S. and likes it. |He left the U.S. |The end.",
        '"Why?" she asked. |"It is late." |He left (see p. 3. It is short.) at once.',
        "1. Buy milk. |Wait... then go.",
        f"{WRAPPED}|He did.",
        f"Travel news\n|{WRAPPED}",
        "北京大学\n\n|清华大学\r\n \r\n|好",
        "他说：“下雨了。走吧！”|我们走了。|３．５元是《谁？》的价钱。",
        "下雨了.|价格是3.5元!|真的?",
        "「はい。」と言った。|帰った。",
    ],
)
def test_sentences(marked):
    text, parts = marked.replace("|", ""), marked.split("|")
    assert sentence_starts(text) == [len("".join(parts[:count])) for count in range(1, len(parts))]


def test_a_document_is_tagged_as_its_sentences_are():
    tagger = as_new(Tagger.from_pretrained(MODEL))
    texts = [each.text for each in read(Source(SAMPLE / "test.conll", "ws")).sentences]
    document = tagger("".join(texts))
    assert [document["text"][each["start"] : each["end"]] for each in document["sentences"]] == texts
    for layer in ("words", "entities"):
        assert spans(document, layer) == [span for result in tagger(texts) for span in spans(result, layer)]


def test_a_model_trained_on_documents_keeps_their_context_but_no_span_crosses_a_blank_line():
    single, whole = (with_spec(random_tagger(ALL), context=context) for context in (0, 100))
    assert single("下雨。小王去杭州。")["words"][-1]["score"] == single("小王去杭州。")["words"][-1]["score"]
    assert whole("下雨。小王去杭州。")["words"][-1]["score"] != whole("小王去杭州。")["words"][-1]["score"]
    for result in whole([f"{word}\n\n{word}" for word in ("北京大学", "杭州", "山川", "小王", "西湖", "abc")]):
        assert_sound(result, result["text"])
        assert len(result["sentences"]) == 2


@pytest.mark.parametrize("unit", ["char", "syllable", "word"])
def test_width_and_composition_do_not_matter(unit):
    tagger, text = as_new(random_tagger({"pos": "pos", "ner": "ner"}, unit)), "Mr. Lee买了12个café。서울 AT&T 3.5kg"
    wide = "".join(chr(ord(each) + 0xFEE0) if each.isascii() and each.isalnum() else each for each in text)
    for other in (wide, unicodedata.normalize("NFD", text)):
        for layer in ("words", "entities"):
            found = [(unicodedata.normalize("NFKC", each), label) for each, label in spans(tagger(other), layer)]
            assert found == spans(tagger(text), layer)


def learned(*lines):
    """From sentences of tokens, with no raw text."""
    sentences = [Sentence(line, tuple(split_text_at_spaces(line)), ()) for line in lines]
    splitter = WordSplitter(learn_rules(3 * sentences))
    return lambda text: " ".join(text[start:end] for start, end in splitter(text))


def split_text_at_spaces(line):
    start = 0
    for word in line.split(" "):
        yield start, start + len(word)
        start += len(word) + 1


def test_raw_words_are_split_as_the_training_data_was():
    news = learned("Mr. Hall of AT&T met Ann .", "We ca n't see Rome .", "Mail ann@mail.com or Bob .")
    tweets = learned("@anna I can't go #sad ...", "@bob don't !")
    assert news("Mr. Stone doesn't like S&P or Oslo.") == "Mr. Stone does n't like S&P or Oslo ."
    assert news("Ask (joe@site.org).") == "Ask ( joe@site.org ) ."
    assert tweets("@carl I won't #happy, no...") == "@carl I won't #happy , no ..."


def test_the_rules_name_no_long_word():
    rules = learn_rules(3 * [Sentence(line := "Johnson. and Meyer .", tuple(split_text_at_spaces(line)), ())])
    assert rules and "johnson" not in str(rules).lower()


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("aA1.@'nt \n\u0301"), max_size=20))
def test_learned_words_and_syllables_cover_all_but_whitespace(text):
    splitter = WordSplitter({"1 a . 1": False, "1 a 0 0": True})
    for words in (splitter(text), split_text(text, "syllable")):
        assert "".join("".join(text[start:end] for start, end in words).split()) == "".join(text.split())


def test_every_task_comes_out_of_one_pass():
    tagger = random_tagger({"pku": "ws", "upos": "pos", "ner": "ner", "xpos": "pos", "msr": "ws", "chunks": "ner"})
    result = tagger(text := HARD_TEXTS[4] * 3)
    assert list(result["layers"]) == ["xpos", "msr", "chunks"] and "layers" not in random_tagger(ALL)(text)
    for task, layer in (("xpos", "words"), ("msr", "words"), ("chunks", "entities")):
        alone = tagger.using(task, only=True)(text)
        assert [(each["text"], each["label"]) for each in result["layers"][task]] == spans(alone, layer)
        assert "layers" not in alone and alone["entities" if layer == "words" else "words"] == []
    assert tagger.labels == {
        name: LABELS[kind] for name, kind in (("upos", "pos"), ("ner", "ner"), ("xpos", "pos"), ("chunks", "ner"))
    }


TREEBANK = """# sent_id = a
# text = I don't know. Go
1\tI\tI\tPRON\tPRP\tCase=Nom\t4\tnsubj\t_\tGloss=me
2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\t_
2\tdo\tdo\tAUX\tVBP\t_\t4\taux\t_\t_
3\tn't\tnot\tPART\tRB\t_\t4\tadvmod\t_\t_
4\tknow\tknow\tVERB\tVB\t_\t0\troot\t_\tNER=B-OLD|SpaceAfter=No
4.1\tit\t_\t_\t_\t_\t_\t_\t_\t_
5\t.\t.\tPUNCT\t.\t_\t4\tpunct\t_\t_
6\tGo\tgo\tVERB\tVB\t_\t4\tdep\t_\t_

"""


def test_given_words_are_filled_in_place(slgan, tmp_path):
    tagger = random_tagger({"xpos": "pos", "ner": "ner"}, "word", labels=LABELS | {"pos": ["A+B"]})
    with_spec(tagger, conllu_columns={"xpos": "xpos"}).save_pretrained(tmp_path / "model")
    (tmp_path / "in.conllu").write_text(2 * TREEBANK)
    output = slgan("predict", tmp_path / "model", tmp_path / "in.conllu", "--words", "--to", "conllu")
    before, after = ([line.split("\t") for line in text.splitlines()] for text in (2 * TREEBANK, output))
    assert [row[:4] + row[5:9] for row in after] == [row[:4] + row[5:9] for row in before]
    assert [row[4] for row in after[2:10]] == ["A+B", "_", "A", "B", "A+B", "_", "A+B", "A+B"]
    assert after[2][9].endswith("|Gloss=me") and after[6][9].endswith("|SpaceAfter=No") and "OLD" not in output
    assert output.count("NER=") == 10


def test_no_features_is_a_label_and_is_written_back_as_it_was_read(slgan, tmp_path):
    (tmp_path / "in.conllu").write_text(TREEBANK)
    (sentence,) = read(Source(tmp_path / "in.conllu", "pos", "word", column="feats")).sentences
    assert [span.label for span in sentence.spans[:3]] == ["Case=Nom", "(none)+(none)", "(none)"]
    tagger = random_tagger({"feats": "pos"}, "word", labels={"pos": ["(none)"]})
    with_spec(tagger, conllu_columns={"feats": "feats"}).save_pretrained(tmp_path / "model")
    output = slgan("predict", tmp_path / "model", tmp_path / "in.conllu", "--words", "--to", "conllu")
    assert output == TREEBANK.replace("Case=Nom", "_")


@pytest.mark.parametrize("tags", [["NOUN", "AUX+PART"], ["NN", "VV"]])
def test_output_from_raw_text_passes_uds_validator(slgan, tmp_path, tags):
    random_tagger(ALL, labels=LABELS | {"pos": tags}).save_pretrained(tmp_path / "model")
    texts = ["小王去杭州。 Don't  go,\nNew\tYork!\n\n再见", "好"]
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    slgan("predict", tmp_path / "model", tmp_path / "in.jsonl", "--output", tmp_path / "out.conllu")
    program = "import sys; from udtools.cli import main; sys.exit(main())"
    assert "PASSED" in finish(
        start(sys.executable, "-c", program, "--lang", "ud", "--level", "2", tmp_path / "out.conllu")
    )
    assert {span.label for each in read(Source(tmp_path / "out.conllu", "pos")).sentences for span in each.spans} == {
        *tags
    }


def test_uds_scorer_agrees_with_ours(slgan, tmp_path):
    from udtools import udeval

    gold, raw, predicted = (tmp_path / name for name in ("gold.conllu", "raw.txt", "predicted.conllu"))
    slgan("convert", SAMPLE / "test.conll", "--kind", "ws,pos", "--output", gold)
    raw.write_text("".join(each.text for each in read(Source(gold, "ws")).sentences).replace("。", "。\n", 3), "utf-8")
    slgan("predict", MODEL, raw, "--output", predicted)
    theirs = udeval.evaluate(*(udeval.load_conllu_file(str(path)) for path in (gold, predicted)))
    for kind, name in (("ws", "Words"), ("pos", "UPOS")):
        ours = json.loads(slgan("score", gold, predicted, "--kind", kind, "--json"))["f1"]
        assert 0.1 < ours == pytest.approx(theirs[name].f1)


def test_a_released_model_keeps_the_spelling_that_it_was_trained_with():
    old = Tagger.from_pretrained(MODEL, precision="fp32")
    assert not old.spec.tokenizer.canonical
    assert_same_spans(as_new(old)("小王去北京"), old("小王去北京"))

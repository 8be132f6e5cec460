import json
import shutil
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
import regex

from slgan_mt import Tagger
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import WORD, Source, Span
from slgan_mt.errors import InputError
from slgan_mt.model.hardware import runs_kernels
from slgan_mt.scoring import score

from tiny import SAMPLE

HARD = [json.loads(line) for line in Path(__file__).with_name("hard_text.jsonl").read_bytes().splitlines()]


def assert_same_spans(actual, expected):
    for layer in ("words", "entities"):
        assert actual[layer] == [span | {"score": pytest.approx(span["score"], abs=1e-4)} for span in expected[layer]]


@pytest.fixture(scope="module")
def tagger(trained):
    return Tagger.from_pretrained(trained.folder / "model", precision="fp32")


@pytest.fixture(scope="module")
def together(tagger):
    return tagger([case["text"] for case in HARD])


@pytest.mark.parametrize("index", range(len(HARD)), ids=[case["kind"] for case in HARD])
def test_hard_text_keeps_its_characters_and_offsets(tagger, together, index):
    text, result = HARD[index]["text"], together[index]
    cluster_edges = set(accumulate(map(len, regex.findall(r"\X", text)), initial=0))
    for span in result["words"] + result["entities"]:
        assert span["text"] == text[span["start"] : span["end"]] and {span["start"], span["end"]} <= cluster_edges
        assert 0 < span["score"] <= 1 + 1e-6
    edges = [0, *(word[edge] for word in result["words"] for edge in ("start", "end")), len(text)]
    assert all(left <= right for left, right in pairwise(edges))
    assert not "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)).strip()
    assert all(word["pos"] and len(word["text"].split()) == 1 for word in result["words"])

    assert_same_spans(tagger(text), result)


def test_tagging_gives_the_words_that_the_run_scored(trained):
    gold = read(Source(SAMPLE / "test.conll", "ws")).sentences
    results = Tagger.from_pretrained(trained.folder)([sentence.text for sentence in gold])
    predicted = [[Span(word["start"], word["end"], WORD) for word in result["words"]] for result in results]
    expected = json.loads((trained.folder / "metrics.json").read_bytes())["test"]["ws"]["f1"]
    assert score(gold, predicted, "ws")["f1"] == expected


@pytest.mark.parametrize("broken", [False, True])
def test_a_tagger_leaves_kernels_that_disagree(trained, use_kernels, monkeypatch, broken):
    use_kernels(True)
    if broken:
        monkeypatch.setattr("slgan_mt.model.kernels.crf.best_path", lambda emissions, *_: emissions.argmin(1))
    assert runs_kernels(Tagger.from_pretrained(trained.folder, precision="fp32").device) != broken


def test_a_model_holds_no_training_word_and_no_path(trained):
    contents = b"".join(path.read_bytes() for path in (trained.folder / "model").iterdir())
    assert "北京".encode() not in contents and str(trained.folder.parents[1]).encode() not in contents


def test_a_damaged_or_newer_model_is_refused(trained, tmp_path):
    folder = shutil.copytree(trained.folder / "model", tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="Cannot load the model"):
        Tagger.from_pretrained(folder)
    (folder / "model.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="format version is 2"):
        Tagger.from_pretrained(folder)


def test_a_model_saved_in_format_1_still_tags_as_it_did():
    saved = Path(__file__).with_name("saved")
    expected = json.loads((saved / "format1.json").read_bytes())
    assert_same_spans(Tagger.from_pretrained(saved / "format1", precision="fp32")(expected["text"]), expected)

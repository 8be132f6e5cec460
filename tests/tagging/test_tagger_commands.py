import gzip
import json
import shutil
import sys
from html.parser import HTMLParser
from importlib.metadata import version

import conllu
import pytest

from slgan_mt import Tagger
from slgan_mt.config import as_yaml, load_config
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import WORD, Sentence, Source, Span
from slgan_mt.evaluation.mistakes import confusions

from launch import finish, start
from taggers import HARD_TEXTS, MODEL, assert_same_spans, random_tagger, spans
from tiny import SAMPLE

MARKUP = '</p><script>alert(1)</script><img src=x onerror="y">{{ 7 * 7 }}&amp;'
TEXTS = [*HARD_TEXTS, MARKUP, "# text = a\u2028b\x85c\td"]
PRINTABLE = [text for text in TEXTS if "\ud83d" not in text]


@pytest.fixture(scope="module")
def tagger():
    return Tagger.from_pretrained(MODEL)


def jsonl(folder, texts):
    (path := folder / "texts.jsonl").write_text("".join(json.dumps({"id": 1, "text": text}) + "\n" for text in texts))
    return path


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.lines, self.marks, self._inside = set(), [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if ("dir", "auto") in attributes:
            self._inside = True
            self.lines.append("")
        if tag in ("span", "mark"):
            self.marks.append(dict(attributes) | {"tag": tag})

    def handle_endtag(self, tag):
        self._inside &= tag != "p"

    def handle_data(self, data):
        if self._inside:
            self.lines[-1] += data


def test_json_lines_hold_any_text_in_order(slgan, tagger, tmp_path):
    slgan("predict", MODEL, jsonl(tmp_path, TEXTS), "--output", tmp_path / "out.jsonl")
    results = list(map(json.loads, (tmp_path / "out.jsonl").read_bytes().decode().splitlines()))
    assert [result["text"] for result in results] == TEXTS
    for result, expected in zip(results, tagger(TEXTS), strict=True):
        assert_same_spans(result, expected)


@pytest.mark.parametrize(
    ("name", "contents", "options"),
    [
        ("bom.txt", "\ufeff杭州\r\n\r\n a\0\u2028b ".encode(), []),
        ("wide.txt", "杭州\n\n a\0\u2028b \n".encode("utf-16"), ["--encoding", "utf-16"]),
        ("small.txt.gz", gzip.compress("杭州\n\n a\0\u2028b \n".encode()), []),
        ("-", "杭州\n\n a\0\u2028b \n".encode(), []),
    ],
    ids=range(4),
)
def test_each_line_of_a_file_as_people_save_it_gets_a_result(slgan, tmp_path, monkeypatch, name, contents, options):
    (path := tmp_path / name).write_bytes(contents)
    with path.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        lines = slgan("predict", MODEL, name if name == "-" else path, *options).splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["杭州", "", " a\0\u2028b "]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.txt", "杭州".encode("gbk"), "a.txt, line 1: not utf-8 text; set `encoding`"),
        ("a.jsonl", b'{"text": null}', 'a.jsonl, line 1: no string under "text"'),
        ("a.jsonl", b"plain", "a.jsonl, line 1: not JSON"),
        ("a.gz", b"plain", "cannot be read"),
        ("out", b"mine", "is also an input"),
    ],
)
def test_bad_input_is_named_and_the_output_kept(slgan, tmp_path, name, contents, cause):
    (tmp_path / "out").write_text("mine")
    (tmp_path / name).write_bytes(contents)
    assert cause in slgan("predict", MODEL, tmp_path / name, "--output", tmp_path / "out", status=2)
    assert (tmp_path / "out").read_text() == "mine" and {path.name for path in tmp_path.iterdir()} == {"out", name}


def test_a_bad_line_gets_an_error_in_its_place_and_the_rest_is_tagged(slgan, tmp_path):
    (tmp_path / "in.txt").write_bytes("杭州\n".encode() + b"a\xff\n" + "西湖\r下雨\n".encode())
    errors = slgan("predict", MODEL, tmp_path / "in.txt", "--output", tmp_path / "out", status=2)
    first, bad, last = map(json.loads, (tmp_path / "out").read_bytes().splitlines())
    assert (first["text"], bad["line"], last["text"]) == ("杭州", 2, "西湖\r下雨") and "not utf-8" in bad["error"]
    assert "in.txt, line 2" in errors and "1 line(s) could not be read" in errors


def test_several_files_are_tagged_in_order(slgan, tmp_path):
    (tmp_path / "a.txt").write_text("西湖\n", encoding="utf-8")
    lines = slgan("predict", MODEL, jsonl(tmp_path, ["杭州"]), tmp_path / "a.txt").splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["杭州", "西湖"]


def test_a_row_keeps_its_other_fields(slgan, tmp_path):
    row = {"id": 2**70, "text": "杭州", "meta": {"a": [None, 1.5, "\u2028\ud83d"]}}
    (tmp_path / "in.jsonl").write_text(json.dumps(row))
    (line,) = slgan("predict", MODEL, tmp_path / "in.jsonl").splitlines()
    assert json.loads(line).items() >= row.items() and json.loads(line)["words"]


@pytest.mark.parametrize(
    "contents", ["杭\tB-LOC\n州\tI-LOC\n好\tO\n\n走\tO\n", "杭州 PROPN B-LOC\n好 ADJ O\n\n走 VERB O\n"]
)
def test_a_labelled_file_is_tagged_as_its_sentences_whatever_its_name(slgan, tmp_path, contents):
    (tmp_path / "test.txt").write_text(contents, encoding="utf-8")
    assert [json.loads(line)["text"] for line in slgan("predict", MODEL, tmp_path / "test.txt").splitlines()] == [
        "杭州好",
        "走",
    ]


@pytest.mark.parametrize("to", ["conll", "conllu"])
def test_a_text_with_nul_is_written_so_that_it_reads_back(slgan, tmp_path, to):
    slgan("predict", MODEL, jsonl(tmp_path, ["杭州\0下雨"]), "--output", tmp_path / f"out.{to}")
    assert [each.text for each in read(Source(tmp_path / f"out.{to}", "ws")).sentences] == ["杭州\ufffd下雨"]


def test_a_full_standard_output_gets_a_message():
    output = finish(start("sh", "-c", f"slgan check {SAMPLE}/dev.conll --kind ner --json >/dev/full; echo $?"))
    assert output.endswith("No space left on device\n2\n") and "Traceback" not in output


def test_evaluate_needs_no_task_if_there_is_one_and_takes_a_dictionary(slgan, tmp_path):
    random_tagger({"words": "ws"}).save_pretrained(tmp_path / "model")
    (tmp_path / "gold.txt").write_text("小王明天 去杭州\n西湖 很美\n", encoding="utf-8")
    (tmp_path / "words.txt").write_text("小王明天\n去杭州\n西湖\n很美\n", encoding="utf-8")
    arguments = "evaluate", tmp_path / "model", tmp_path / "gold.txt", "--json", "--format", "segmented"
    assert (
        json.loads(slgan(*arguments))["f1"]
        < 1
        == json.loads(slgan(*arguments, "--dictionary", tmp_path / "words.txt"))["f1"]
    )
    assert "Set --task" in slgan("evaluate", MODEL, tmp_path / "gold.txt", status=2)


def test_the_version_is_shown(slgan):
    assert slgan("--version") == f"slgan-mt {version('slgan-mt')}\n"


def test_conllu_loads_in_the_conllu_package(slgan, tagger, tmp_path):
    slgan("predict", MODEL, jsonl(tmp_path, PRINTABLE), "--output", tmp_path / "out.conllu")
    with (tmp_path / "out.conllu").open(encoding="utf-8") as file:
        parsed = [[(word["form"], word["upos"]) for word in sentence] for sentence in conllu.parse_incr(file)]
    results = tagger(PRINTABLE)
    words = [(form.replace("\0", "\ufffd"), pos) for result in results for form, pos in spans(result, "words")]
    assert [word for sentence in parsed for word in sentence] == words
    assert len(parsed) == sum(len(result["sentences"]) for result in results)


@pytest.mark.parametrize(("to", "kinds"), [("conllu", "ws pos ner"), ("conll", "ws pos ner"), ("text", "ws")])
def test_what_is_written_is_read_back(slgan, tagger, tmp_path, to, kinds):
    texts = [each.text for each in read(Source(SAMPLE / "test.conll", "ws")).sentences]
    (path := tmp_path / "out").write_text(slgan("predict", MODEL, jsonl(tmp_path, texts), "--to", to), encoding="utf-8")
    for kind in kinds.split():
        found = [[(t[a:b], label) for a, b, label in each] for t, _, each in read(Source(path, kind)).sentences]
        expected = [spans(result, "entities" if kind == "ner" else "words") for result in tagger(texts)]
        assert found == [[(text, WORD if kind == "ws" else label) for text, label in each] for each in expected]


def test_given_words_and_a_dictionary_reach_the_decoder(slgan, tmp_path):
    (tmp_path / "spaced.txt").write_text("小王明  天去\u3000北京\n", encoding="utf-8")
    (tmp_path / "bare.conll").write_text("小王明\t_\n天去\t_\n北京\t_\n", encoding="utf-8")
    (tmp_path / "words.tsv").write_text("天去\tSYM\tORG\n", encoding="utf-8")
    for name in ("spaced.txt", "bare.conll"):
        result = json.loads(slgan("predict", MODEL, tmp_path / name, "--words", "--dictionary", tmp_path / "words.tsv"))
        assert [word["text"] for word in result["words"]] == ["小王明", "天去", "北京"]
        assert result["words"][1]["pos"] == "SYM" and ("天去", "ORG") in spans(result, "entities")


def test_a_model_of_entities_alone_writes_a_row_for_each_unit(slgan, tmp_path):
    random_tagger({"a": "ner", "b": "ner"}, "word").save_pretrained(model := tmp_path / "model")
    path = jsonl(tmp_path, ["Ann won't go to New York, or will she?"])
    first, second = (slgan("predict", model, path, "--to", "conll", "--task", task) for task in "ab")
    assert first != second and first.split()[:8:2] == ["Ann", "wo", "n't", "go"]
    assert slgan("predict", model, path, "--to", "text") == "Ann wo n't go to New York , or will she ?\n"
    random_tagger({"a": "ner"}).save_pretrained(model)
    assert "finds no words" in slgan("predict", model, path, "--to", "text", status=2)


def test_the_page_keeps_text_and_labels_as_text(slgan, tmp_path):
    labels = {"ws": ["WORD"], "pos": [MARKUP], "ner": ['"><b>']}
    tagger = random_tagger({"ws": "ws", "pos": "pos", "<i>": "ner"}, labels=labels)
    tagger.save_pretrained(tmp_path / "model")
    html = slgan("predict", tmp_path / "model", jsonl(tmp_path, PRINTABLE), "--to", "html", "--precision", "fp32")
    page = Page(html)
    assert page.lines == PRINTABLE and not page.tags & {"script", "img", "b", "i", "link"} and "://" not in html
    assert {mark["data-label"] for mark in page.marks} == {MARKUP, '"><b>'}
    doubts = [entity["score"] < 0.8 for result in tagger(PRINTABLE) for entity in result["entities"]]
    assert ["doubtful" in mark["class"] for mark in page.marks if mark["tag"] == "mark"] == doubts


@pytest.mark.parametrize("task", ["ws", "pos", "ner"])
def test_evaluate_draws_every_mistake(slgan, tmp_path, task):
    arguments = "evaluate", MODEL, SAMPLE / "dev.conll", "--task", task
    result = json.loads(slgan(*arguments, "--json", "--html", tmp_path / "mistakes.html"))
    page = Page((tmp_path / "mistakes.html").read_text(encoding="utf-8"))
    wrong = sum("wrong" in mark["class"] for mark in page.marks)
    assert wrong == result["gold"] + result["predicted"] - 2 * result["correct"] and page.lines[::2] == page.lines[1::2]
    shown = slgan(*arguments)
    assert f"Calibration error: {100 * result['calibration_error']:.2f}" in shown and shown.count(" × ") == 10


def test_confusions_pair_the_spans_that_overlap():
    gold = Sentence("abcdefgh", (), (Span(0, 2, "PER"), Span(2, 3, "LOC"), Span(4, 5, "ORG"), Span(7, 8, "ORG")))
    guesses = [Span(0, 3, "PER"), Span(3, 4, "LOC"), Span(7, 8, "ORG")]
    assert confusions([gold, gold], [guesses, guesses[:1]], "ner") == [
        {"gold": "ORG", "predicted": "", "count": 3, "example": "e"},
        {"gold": "PER LOC", "predicted": "PER", "count": 2, "example": "ab c → abc"},
        {"gold": "", "predicted": "LOC", "count": 1, "example": "d"},
    ]
    gold = Sentence("人人人", (), (Span(0, 1, WORD), Span(1, 3, WORD)))
    guesses = [Span(0, 2, WORD), Span(2, 3, WORD)]
    assert confusions([gold], [guesses], "ws") == [{"gold": "人 人人", "predicted": "人人 人", "count": 1}]


def test_export_reports_the_change_on_dev(slgan, tmp_path):
    def f1(model):
        arguments = "evaluate", model, SAMPLE / "dev.conll", "--task", "pos", "--json"
        return json.loads(slgan(*arguments, *["--precision", "fp32"] * (model == MODEL)))["f1"]

    shutil.copytree(MODEL, tmp_path / "run" / "model")
    assert slgan("export", tmp_path / "run", tmp_path / "fp32", "--json") == "{}\n"
    assert "(+0.00)" in slgan("export", tmp_path / "run", tmp_path / "fp32", "--dev", f"ws={SAMPLE / 'dev.conll'}")
    (tmp_path / "run" / "config.yaml").write_text(as_yaml(load_config(None)), encoding="utf-8")
    changes = json.loads(slgan("export", tmp_path / "run" / "model", tmp_path / "int8", "--int8", "--json"))
    before, after = f1(MODEL), f1(tmp_path / "int8")
    assert list(changes) == ["ws", "pos", "ner"] and abs(after - before) < 0.01
    assert changes["pos"] == {"trained_f1": before, "f1": after, "change": after - before}
    assert f"| pos | {100 * before:.2f} | {100 * after:.2f} |" in (tmp_path / "int8" / "README.md").read_text()

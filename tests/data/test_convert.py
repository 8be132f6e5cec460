"""The writers, and `slgan convert`."""

import gzip
import json
from itertools import accumulate, pairwise
from pathlib import Path

import conllu
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slgan_mt
from slgan_mt.cli import main
from slgan_mt.data.readers import read
from slgan_mt.data.readers.offsets import squeeze
from slgan_mt.data.sentence import MAX_LEVELS, UNKNOWN, WORD, Source, Span, levels
from slgan_mt.data.writers import Labelled, write, writer
from slgan_mt.errors import InputError

from taggers import HARD_TEXTS

SAMPLE = Path(slgan_mt.__file__).parent / "sample" / "dev.conll"

NESTED = "ab\tB-X\tO\ncd\tI-X\tB-Y\nef\tO\tO\n"
ALL = ("ws", "pos", "ner")
HOLDS = [
    *((to, kinds) for to in ("conllu", "conll", "jsonl", "tokens") for kinds in (ALL, ALL[:2], *zip(ALL))),
    *((to, (kind,)) for to in ("word/tag", "word_tag") for kind in ALL),
    ("segmented", ("ws",)),
]


@pytest.fixture(autouse=True, scope="module")
def scratch_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("convert"))
        yield


def slgan(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def squeezed(text, spans):
    """Most formats keep no whitespace, so offsets are compared without it."""
    return squeeze(text), [(len(squeeze(text[:start])), len(squeeze(text[:end])), label) for start, end, label in spans]


@st.composite
def records(draw):
    forms = draw(st.lists(st.text('山川😀\u0301aO1/_#"[],=|\u200b', min_size=1, max_size=3), min_size=1, max_size=6))
    spaces = [draw(st.sampled_from(["", "", " ", "\t", "\n\n", "\u2028", "\u3000"])) for _ in forms]
    edges = list(accumulate(len(part) for pair in zip(spaces, forms, strict=True) for part in pair))
    text = "".join(map("".join, zip(spaces, forms, strict=True)))
    words = [
        Span(*bounds, draw(st.sampled_from(["NN", "ADP+DET"]))) for bounds in zip(edges[::2], edges[1::2], strict=True)
    ]
    visible = [offset for offset, character in enumerate(text) if not character.isspace()]
    cuts = sorted({0, len(visible), *draw(st.sets(st.integers(0, len(visible))))})
    labels = st.sampled_from([None, None, "PER", "creative-work", UNKNOWN])
    entities, before = [], None
    for first, after in pairwise(cuts):
        if (label := draw(labels)) and not label == before == UNKNOWN:
            entities.append(Span(visible[first], visible[after - 1] + 1, label))
        before = label if label != before else None if label != UNKNOWN else label
    return Labelled(text, words, entities)


# Long enough to show which column is which.
FIRST = Labelled("我们去杭州", [Span(0, 2, "PN"), Span(2, 3, "VV"), Span(3, 5, "NR")], [Span(3, 5, "LOC")])


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(records(), min_size=1, max_size=3), st.sampled_from([None, "iob1", "iob2", "bioes", "bilou", "bmes"]))
def test_every_format_gives_back_the_spans_that_were_written(written, scheme):
    written = [FIRST] * 5 + written
    for to, kinds in HOLDS:
        text = "".join(map(writer(to, kinds, scheme), written, range(len(written))))
        Path("out").write_text(text, encoding="utf-8", newline="")
        for kind in kinds:
            layers = {
                "ws": lambda r: [(*word[:2], WORD) for word in r.words],
                "pos": lambda r: r.words,
                "ner": lambda r: r.entities,
            }
            expected = [squeezed(record.text, layers[kind](record)) for record in written]
            options = {"format": to} if to in ("segmented", "word/tag", "word_tag") else {}
            options |= (
                {"scheme": "plain"} if to == "segmented" else {"scheme": scheme} if kinds == (kind,) != ("pos",) else {}
            )
            sentences = read(Source(Path("out"), kind, **options)).sentences
            whole = [[(0, len(each.text), UNKNOWN)] if each.spans is None else each.spans for each in sentences]
            assert [squeezed(each.text, spans) for each, spans in zip(sentences, whole, strict=True)] == expected, text


@pytest.mark.parametrize("cut", [str.split, lambda text: list(squeeze(text))])
def test_any_text_stays_text(cut):
    texts = [*HARD_TEXTS, "", " \n", "# text = a\n\n1\t_\r_ # \x85\x1c\u2029b"]
    written = []
    for text in texts:
        end = 0
        words = [Span(start := text.index(form, end), end := start + len(form), "X") for form in cut(text)]
        written.append(Labelled(text, words, [Span(word.start, word.start + 1, "E") for word in words[::2]]))
    assert [json.loads(line)["text"] for line in "".join(write(written, "jsonl", ALL)).splitlines()] == texts
    texts = [text.replace("\0", "\ufffd").replace("\ud83d", "\ufffd") for text in texts]
    loaded = conllu.parse("".join(write(written, "conllu", ALL)))
    assert [[word["form"] for word in sentence] for sentence in loaded] == list(map(cut, texts))
    for sentence, text in zip(loaded, texts, strict=True):
        spelt = "".join(word["form"] + " " * ("SpaceAfter" not in word["misc"]) for word in sentence)
        assert spelt.split() == sentence.metadata.get("text", "").split() == text.split()
    texts = [text.replace("\ufeff", "\ufffd", text.startswith("\ufeff")) for text in texts]
    assert [line.split() for line in "".join(write(written, "segmented", ALL)).splitlines()] == list(map(cut, texts))
    rows = [line.split("\t") for line in "".join(write(written, "conll", ALL)).splitlines() if line]
    assert {len(row) for row in rows} == {4} and not any(row[0].startswith("\ufeff") for row in rows)
    assert "".join(row[0] for row in rows).replace("\ufeff", "\ufffd") == squeeze("".join(texts)).replace(
        "\ufeff", "\ufffd"
    )


def written_and_read(records, to, kinds, kind):
    Path("out").write_text("".join(write(records, to, kinds)), encoding="utf-8", newline="")
    return read(Source(Path("out"), kind)).sentences


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(records(), min_size=1, max_size=3), st.sampled_from(["label_studio", "doccano"]))
def test_what_is_written_for_an_annotation_tool_reads_back(written, to):
    written = [FIRST, *written]
    for kind in ALL:
        sentences = written_and_read(written, to, [kind], kind)
        assert [sentence.text for sentence in sentences] == [record.text for record in written]
        for sentence, (_, words, entities) in zip(sentences, written, strict=True):
            spans = {"ws": [word._replace(label=WORD) for word in words], "pos": words, "ner": entities}[kind]
            assert sentence.known == [span for span in spans if span.label != UNKNOWN]


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    st.text("山川😀", min_size=9, max_size=9),
    st.sets(st.tuples(st.integers(0, 5), st.integers(1, 4), st.sampled_from("XY")), max_size=7),
    st.sampled_from(["jsonl", "label_studio", "doccano"]),
)
def test_overlapping_entities_read_back_if_the_levels_hold_them(text, places, to):
    entities = sorted(Span(start, start + length, label) for start, length, label in places)
    if len(levels(entities)) <= MAX_LEVELS:
        assert list(written_and_read([Labelled(text, [], entities)], to, ["ner"], "ner")[0].spans) == entities
    else:
        with pytest.raises(InputError, match=r"line \d: over 4 entities overlap"):
            written_and_read([Labelled(text, [], entities)], to, ["ner"], "ner")


def test_each_tool_gets_the_offsets_that_it_counts():
    record = Labelled("😀杭州", [Span(0, 1, "SYM"), Span(1, 3, "NR")], [Span(1, 3, "LOC")])
    [task] = json.loads("".join(write([record, Labelled(" ", [], [])], "label_studio", ALL)))
    [region] = task["predictions"][0]["result"]
    assert task["data"] == {"text": "😀杭州"}
    assert (region["from_name"], region["to_name"], region["type"]) == ("label", "text", "labels")
    assert region["value"] == {"start": 1, "end": 3, "text": "杭州", "labels": ["LOC"]}
    assert json.loads(next(write([record], "doccano", ALL)))["label"] == [[2, 4, "LOC"]]
    assert json.loads("".join(write([], "label_studio", ALL))) == []


@pytest.mark.parametrize("to", ["conll", "conllu", "segmented", "word/tag", "word_tag", "label_studio", "doccano"])
@pytest.mark.parametrize("character", ["\0", "\ud83d", "\ufeff"])
def test_what_cannot_be_read_back_is_replaced_in_its_place(to, character):
    record = Labelled(f"{character}杭州好", [Span(0, 1, "X"), Span(1, 3, "NR"), Span(3, 4, "VA")], [])
    [(text, _, spans)] = written_and_read([record], to, ["ws"], "ws")
    assert text in ("\ufffd杭州好", "\ufeff杭州好") and [span[:2] for span in spans] == [(0, 1), (1, 3), (3, 4)]


def test_several_files_become_one(capsys):
    Path("a.txt").write_text("我们 来 了\n", encoding="utf-8")
    Path("b.txt").write_text("你/r 好/a\n", encoding="utf-8")
    assert slgan("convert", "b.txt", "a.txt", "--kind", "ws", "--to", "segmented") == 0
    assert capsys.readouterr().out == "你 好\n我们 来 了\n"
    assert slgan("convert", "b.txt", "a.txt", "--kind", "ws", "--to", "jsonl", "--output", "a.txt") == 2


def test_entities_inside_a_word_leave_it_whole():
    record = Labelled("中美 ok", [Span(0, 2, "NR"), Span(3, 5, "X")], [Span(0, 1, "GPE"), Span(1, 2, "GPE")])
    assert list(write([record], "conll", ALL)) == ["中\tB\tNR\tB-GPE\n美\tI\tNR\tB-GPE\nok\tB\tX\tO\n\n"]
    assert "1\t中美\t_\tNR\t_\t_\t0\troot\t_\tNER=B-GPE|NER@1=B-GPE\n" in next(write([record], "conllu", ALL))


@pytest.mark.parametrize(
    ("output", "options"),
    [("a.conllu.gz", []), ("a.jsonl", []), ("a.conll", []), ("a", ["--to", "tokens"]), ("b:dev", ["--to", "dataset"])],
)
def test_the_sample_there_and_back(output, options, capsys):
    assert slgan("convert", SAMPLE, "--kind", "ws,pos,ner", "--output", output, *options) == 0
    assert "dev.conll: ner read with format conll, column 3, scheme iob2" in capsys.readouterr().err
    assert slgan("convert", output, "--kind", "pos,ner", "--to", "conll") == 0
    assert capsys.readouterr().out.strip() == SAMPLE.read_text(encoding="utf-8").strip()


def test_a_dash_is_standard_output(capsys):
    assert not slgan("convert", SAMPLE, "--kind", "ner", "--to", "jsonl", "--output", "-")
    assert capsys.readouterr().out.startswith('{"text"') and not Path("-").exists()


def test_words_get_spaces_in_scripts_that_have_them(capsys):
    for content, text in [("EU\tB-ORG\nsays\tO\n", "EU says"), ("欧盟\tB-ORG\n说\tO\n", "欧盟说")]:
        Path("in.gz").write_bytes(gzip.compress(content.encode()))
        assert slgan("convert", "in.gz", "--kind", "ner", "--to", "jsonl", "--column", "2") == 0
        assert json.loads(capsys.readouterr().out)["text"] == text


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("ab\tNN\n\n10 000\tCD\n", "--kind ws --to segmented", "in, line 3: the format cannot hold the space in"),
        ("ab\tNN\n\ncd\tA/B\n", "--kind pos --to word/tag", "in, line 3: the format cannot hold the word 'cd'"),
        ("我\tB\n们\tE\n来\t_\n", "--kind ws --to conllu", "in, line 1: the format cannot hold the unlabelled"),
        ("ab\tO\n\ncd\tO\n\nef\tPER\n", "--kind ner --to jsonl", "in, line 5: column 2 has 'PER'"),
        ("ab\tO\n", "--kind ner --to segmented", "segmented has no place for ner"),
        (
            NESTED,
            "--kind ner --to conllu",
            "line 1: the format cannot hold entities that overlap",
        ),
        (NESTED, "--kind ner --to conll", "line 1: the format cannot hold entities that overlap"),
        ("ab\tNN\tO\n", "--kind pos,ner --to doccano", "doccano has no place for pos and ner"),
        ("ab\tO\n", "--kind ner", "Name the format"),
        ("ab\tO\n", "--kind ner --to jsonl --output ./in", "is also the input"),
        ("ab\tO\n", "--kind ner --to jsonl --output in/out", "cannot be written"),
        ("ab\tO\n", "--kind ner --to conll --output out.xlsx", "cannot be written as .xlsx"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(content, options, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in", "out"):
        Path(name).write_text(content, encoding="utf-8")
    assert slgan("convert", "in", "--output", "out", *options.split()) == 2
    assert message in capsys.readouterr().err
    assert {path.name: path.read_text(encoding="utf-8") for path in tmp_path.iterdir()} == {
        "in": content,
        "out": content,
    }

"""JSON Lines and Hugging Face datasets."""

import json
import re
from pathlib import Path

import datasets
import pytest

from slgan_mt.data.readers import Layout, Reader, checksum, lines, offsets, read
from slgan_mt.data.sentence import Source, Span
from slgan_mt.data.splitting import split_text
from slgan_mt.errors import InputError

TEXT = "Ann loves New York"
ENTITIES = (Span(0, 3, "PER"), Span(10, 18, "LOC"))
WORDS = ((0, 3), (4, 9), (10, 13), (14, 18))
OBJECTS = [span._asdict() for span in ENTITIES]
TOKENS = {
    "tokens": TEXT.split(),
    "pos_tags": ["NNP", "VBZ", "NNP", "NNP"],
    "ner_tags": ["B-PER", "O", "B-LOC", "I-LOC"],
}
NAMES = ["O", "B-PER", "B-LOC", "I-LOC"]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(*rows, kind="ner", **options):
    Path("in").write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows), "utf-8")
    return read(Source(Path("in"), kind, **{"unit": "word", **options}))


EXPORTS = {
    "doccano": {"id": 1, "text": TEXT, "label": ENTITIES[::-1], "Comments": []},
    "old doccano": {"data": TEXT, "labels": ENTITIES},
    "doccano with relations": {
        "text": TEXT,
        "entities": [{"id": 7, "label": label, "start_offset": a, "end_offset": b} for a, b, label in ENTITIES],
        "relations": [{"id": 1, "from_id": 7, "to_id": 7, "type": "loves"}],
    },
    "prodigy": {
        "text": TEXT,
        "tokens": [{"text": TEXT[a:b], "start": a, "end": b} for a, b in WORDS],
        "spans": OBJECTS,
        "answer": "accept",
    },
    "spacy": {"text": TEXT, "ents": OBJECTS, "tokens": [{"start": a, "end": b} for a, b in WORDS], "sents": []},
    "spacy example": [TEXT, {"entities": ENTITIES}],
    "sloppy selection": {"text": TEXT, "label": [[0, 4, "PER"], [9, 18, "LOC"], [10, 18, "LOC"]]},
    "data frame": {"text": TEXT, "label": [[0.0, 3.0, "PER"], ["10", "18", "LOC"]]},
    "tokens": TOKENS,
    "words and labels": {"words": TOKENS["tokens"], "labels": TOKENS["ner_tags"], "spans": ["PER: Ann"]},
}


@pytest.mark.parametrize("row", EXPORTS.values(), ids=EXPORTS)
def test_exports_give_the_same_sentence(row):
    assert rows(row) == ([(TEXT, WORDS, ENTITIES)], [])


def test_each_kind_finds_its_field():
    words = [{"text": TEXT[a:b], "start": a, "end": b, "pos": "X", "score": 0.5} for a, b in WORDS]
    for row, tags in [(TOKENS, TOKENS["pos_tags"]), ({"text": TEXT, "words": words, "entities": OBJECTS}, ["X"] * 4)]:
        for kind, labels in [("ws", ["WORD"] * 4), ("pos", tags)]:
            [sentence] = rows(row, kind=kind).sentences
            assert sentence.spans == tuple(Span(*bounds, label) for bounds, label in zip(WORDS, labels, strict=True))


def test_column_names_a_field():
    assert rows({**TOKENS, "fine": ["B-X", "O", "O", "O"]}, column="fine").sentences[0].spans == (Span(0, 3, "X"),)
    assert rows({"text": TEXT, "label": ENTITIES}, kind="pos", column="label").sentences[0].spans == ENTITIES


def test_spans_do_not_shape_the_tokens():
    assert rows({"text": "Anne", "label": [[0, 3, "PER"]]}).sentences[0].tokens == ((0, 4),)


def test_the_quick_way_to_split_characters_agrees_with_grapheme_clusters():
    text = "".join(filter(offsets.ONE_UNIT_EACH.fullmatch, map(chr, range(0x10000))))
    assert len(split_text(text, "char")) == len(text)


def test_no_spans_differs_from_no_answer():
    answers = [{"answer": "accept"}, {"spans": []}, {}, {"spans": None}, {"spans": OBJECTS, "answer": "reject"}]
    sentences, notes = rows(*({"text": TEXT, **answer} for answer in answers))
    assert [sentence.spans for sentence in sentences] == [(), (), None, None, None]
    assert notes == ["in: unlabelled sentences, neither trained on nor scored: 3 (lines 3, 4, 5)"]


def test_a_line_separator_inside_a_record_is_text():
    assert rows('{"text": "a\u2028b\\n", "label": [[2, 3, "X"]]}').sentences[0].spans == (Span(2, 3, "X"),)


@pytest.mark.parametrize(("start", "end"), [(1, 3), (1, 2), (2, 4)])
@pytest.mark.parametrize("key", ["text", "entity", "name"])
def test_a_spans_own_text_settles_how_offsets_count(start, end, key):
    row = {"text": "😀杭州好", "spans": [{"start": start, "end": end, "label": "LOC", key: "杭州"}]}
    sentences, notes = rows(row, {"text": "😀西湖好", "spans": [[start, end, "LOC"]]})
    assert ([sentence.spans for sentence in sentences], notes) == ([(Span(1, 3, "LOC"),)] * 2, [])


@pytest.mark.parametrize(
    ("text", "span", "offsets"),
    [("😀杭州，好", [1, 3], "code_points"), ("😀杭州，好", [2, 4], "utf16"), ("去杭州。", [1, 2], "inclusive")],
)
def test_where_nothing_settles_it_the_setting_is_asked_for(text, span, offsets):
    row = {"text": text, "label": [[*span, "LOC"]], **({"Comments": []} if offsets == "utf16" else {})}
    with pytest.raises(InputError, match=f"line 1: .*'杭州'.*set `offsets` to .*{offsets}"):
        rows(row)
    assert rows(row, offsets=offsets).sentences[0].spans == (Span(1, 3, "LOC"),)


def test_too_few_spans_to_doubt_are_read_with_a_warning():
    row = {"text": "杭州下雨了", "label": [[0, 2, "LOC"]]}
    assert "exclusive ends" in rows(row).notes[0]
    with pytest.raises(InputError, match="set `offsets` to code_points or inclusive"):
        rows(*[row] * 5)
    assert not rows(*[row] * 5, {"text": "去杭州。", "label": [[1, 3, "LOC"]]}).notes


def test_integer_tags_take_their_names_from_a_setting():
    for row in ({**TOKENS, "ner_tags": [1, 0, 2, 3]}, TOKENS):
        assert rows(row, tag_names=tuple(NAMES)).sentences[0].spans == ENTITIES
    assert (
        rows({"text": TEXT, "label": [[0, 3, 0], [10, 18, 1]]}, tag_names=("PER", "LOC")).sentences[0].spans == ENTITIES
    )
    with pytest.raises(InputError, match="line 1: the tag '3' has no name"):
        rows({**TOKENS, "ner_tags": [1, 0, 2, 3]}, tag_names=tuple(NAMES[:3]))


@pytest.mark.parametrize("part", [1, 7, 1000])
@pytest.mark.parametrize("indent", [None, 2])
def test_rows_and_their_lines_do_not_depend_on_where_a_part_ends(part, indent, monkeypatch):
    monkeypatch.setattr(lines, "PART", part)
    written = [{"text": f"{TEXT} [{{😀", "label": ENTITIES}, [TEXT, {"label": ENTITIES}], EXPORTS["doccano"]]
    for content in (json.dumps(written, indent=indent), "\r\n".join(json.dumps(row, indent=indent) for row in written)):
        Path("in").write_text(content, newline="")
        located = list(Reader(Source(Path("in"), "ner", format="jsonl")))
        assert [sentence.spans for sentence, _, _ in located] == [ENTITIES] * 3
        starts = [content.splitlines()[line - 1].lstrip()[0] for _, _, line in located]
        assert starts == list("{[{") or content.count("\n") == 0


def test_an_array_on_one_line_may_be_of_any_length_but_must_end():
    content = json.dumps([{**EXPORTS["doccano"], "note": "a" * 10_000}] * 250)
    assert len(rows(content).sentences) == 250
    with pytest.raises(InputError, match="never closed"):
        rows(content[:-1])
    with pytest.raises(InputError, match="a JSON value of over 1,000,000 characters"):
        rows(f'{{"rows": {content}}}')


def annotation(*spans, **fields):
    values = [{"start": a, "end": b, "text": TEXT[a:b], "labels": [label]} for a, b, label in spans]
    others = [{"type": "relation", "labels": ["loves"]}, {"type": "choices", "value": {"choices": ["good"]}}]
    return {"result": [{"type": "labels", "to_name": "body", "value": value} for value in values] + others, **fields}


def test_label_studio_tasks_are_read_by_the_annotation_that_counts():
    right, wrong = annotation(*ENTITIES), annotation((0, 3, "X"))
    annotations = [
        [right],
        [annotation()],
        [],
        [wrong | {"was_cancelled": True}],
        [right | {"ground_truth": True}, wrong],
        [right | {"updated_at": "2025-02-01"}, wrong | {"updated_at": "2025-01-01"}],
    ]
    tasks = [{"data": {"body": TEXT}, "annotations": each, "predictions": [wrong]} for each in annotations]
    sentences, notes = rows(tasks)
    assert [sentence.spans for sentence in sentences] == [ENTITIES, (), None, None, ENTITIES, ENTITIES]
    assert "annotations differ" in notes[0] + notes[1]
    assert {sentence.spans for sentence in rows(tasks, column="predictions").sentences} == {(Span(0, 3, "X"),)}


def test_label_studios_short_export_leaves_out_the_field_where_there_is_no_span():
    spans = [{"start": 0, "end": 3, "text": "a\\nb", "labels": ["X", "Y"]}]
    tasks = [{"ner": spans, "annotation_id": 1}, {"annotation_id": 2}, {"annotation_id": ""}]
    sentences, _ = rows([{"text": "a\nb", **task} for task in tasks])
    assert [sentence.spans for sentence in sentences] == [((0, 3, "X"), (0, 3, "Y")), (), None]


def test_offsets_that_cut_words_are_reported_and_refused_if_most_do():
    inclusive, right = ({"text": TEXT, "label": [[0, end, "PER"]]} for end in (2, 3))
    assert "inside a word" in rows(*[right] * 10, *[inclusive] * 10).notes[0]
    with pytest.raises(InputError, match="line 10: 'An' is one of many"):
        rows(*[inclusive] * 10)
    assert not rows(*[{"text": TEXT, "spans": [{"start": 0, "end": 2, "label": "X", "text": "An"}]}] * 10).notes


def test_a_link_is_not_a_spans_text():
    linked = {"text": "杭州。", "entities": [{"start": 0, "end": 2, "type": "LOC", "entity": "Q4970"}]}
    assert rows(linked).sentences[0].spans == (Span(0, 2, "LOC"),)


def test_a_folder_of_column_files_is_not_taken_for_a_dataset():
    Path("parts").mkdir()
    Path("parts/a.txt").write_text("Ann B-PER\n")
    with pytest.raises(InputError, match="is a folder; name a file in it"):
        read(Source(Path("parts"), "ner"))


def hangzhou(start, end):
    return {"text": "😀杭州好", "spans": [{"start": start, "end": end, "label": "LOC", "text": "杭州"}]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": TEXT, "spans": [[0, 9, "A"], [4, 13, "_"]]}, "[4, 13, '_'] and [0, 9, 'A'] overlap"),
        ({"text": TEXT, "spans": [[0, 9, label] for label in "ABCDE"]}, "over 4 entities overlap"),
        ({"text": "去杭州", "spans": [{"span": [0, 1], "type": "LOC", "name": "杭州"}]}, "fix the offsets"),
        (hangzhou(0, 1), "fix the offsets"),
        ({"text": "😀杭州", "spans": [[2, 4, "LOC"]]}, "outside a text of 3 characters"),
        ({"text": TEXT, "spans": [[-2, 3, "A"]]}, "outside a text"),
        ({"text": TEXT, "spans": [[0.5, 3, "A"]]}, "expected [start, end, label]"),
        ({"text": TEXT, "spans": [[0, 3, 7]]}, "has 7 for a label"),
        ({"text": TEXT, "spans": "PER"}, "expected a list"),
        ({"text": "", "spans": [[0, 3, "A"]]}, "outside a text"),
        ({"spans": []}, "no `text`"),
        ('{"text": "a", "spans": [}', "not valid JSON"),
        ('{"text": "\\ud83d", "spans": []}', "not valid JSON"),
        ('{"text": ' + "[" * 5000, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_spans_are_refused_with_their_line(row, message):
    with pytest.raises(InputError, match=rf"^in, line 2: .*{re.escape(message)}"):
        rows(hangzhou(1, 3), row)


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        ([TOKENS, {**TOKENS, "ner_tags": ["O"]}], "ner", "line 2: `ner_tags` must be a list with a tag for each of"),
        ([TOKENS, {"tokens": TEXT}], "ner", "line 2: `tokens` must be a list of strings"),
        ([{**TOKENS, "ner_tags": [1, 0, 2, 3]}], "ner", "the tags are numbers; set `tag_names`"),
        ([{"tokens": list("去杭州"), "ner_tags": ["O", "B-LOC", "I-LOC"]}], "ws", "every token is one character"),
        ([{"text": TEXT, "label": ENTITIES}], "ws", "set `column` to the field that holds them, out of: text, label"),
        ([{"text": TEXT, "label": ENTITIES, "spans": OBJECTS}], "ner", "label and spans could each hold"),
        ([[TOKENS, 7]], "ner", "line 1: expected a JSON object"),
        ([{"data": {"text": TEXT}, "annotations": [7]}], "ner", "line 1: expected a Label Studio task"),
    ],
)
def test_unclear_rows_are_refused(content, kind, message):
    with pytest.raises(InputError, match=re.escape(message)):
        rows(*content, kind=kind)


def dataset(*tags, names=NAMES):
    features = {
        "tokens": datasets.List(datasets.Value("string")),
        "ner_tags": datasets.List(datasets.ClassLabel(names=names)),
    }
    table = {"tokens": [TEXT.split()] * len(tags), "ner_tags": tags}
    return datasets.Dataset.from_dict(table, datasets.Features(features))


def entities(path):
    return [sentence.spans for sentence in read(Source(Path(path), "ner", "word")).sentences]


def test_a_saved_dataset_is_read_by_split_with_the_names_of_its_labels():
    splits = datasets.DatasetDict(train=dataset([1, 0, 2, 3], [0, -1, -1, 0]), test=dataset([0, 0, 0, 0]))
    splits.save_to_disk("saved")
    assert entities("saved:train") == entities("saved/train") == [ENTITIES, (Span(4, 13, "_"),)]
    reader = Reader(Source(Path("saved:test"), "ner"))
    assert [(sentence.spans, file, row) for sentence, file, row in reader] == [((), "saved:test", 1)]
    assert reader.layouts == {"saved:test": Layout("dataset", "ner_tags", "iob2")}
    for path in ("saved", "saved:dev", "saved/train:test"):
        with pytest.raises(InputError, match=r"name one of its splits \(train"):
            entities(path)


def test_a_folder_of_data_files_and_a_parquet_file_are_datasets():
    dataset([1, 0, 2, 3]).to_parquet("repository/train.parquet")
    dataset([0, 0, 0, 0]).to_parquet("repository/validation.parquet")
    assert entities("repository:train") == entities("repository/train.parquet") == [ENTITIES]
    assert entities("repository/*.parquet") == [ENTITIES, ()]
    Path("export").mkdir()
    Path("export/train.jsonl").write_text(json.dumps(EXPORTS["doccano"]))
    assert entities("export") == [ENTITIES]


@pytest.mark.parametrize(("name", "asked"), [("hf:a/b:train", ("a/b",)), ("hf:a/b:zh:train", ("a/b", "zh"))])
def test_a_hub_name_gives_the_dataset_its_config_and_its_split(name, asked, monkeypatch):
    hub = {asked: {"train": dataset([1, 0, 2, 3]), "test": dataset([0, 0, 0, 0])}}
    monkeypatch.setattr(datasets, "load_dataset", lambda *names, **_: hub[names])
    assert entities(name) == [ENTITIES]
    with pytest.raises(InputError, match="hf:a/c:train: cannot be read as a dataset"):
        entities("hf:a/c:train")


def test_the_checksum_of_a_dataset_follows_its_rows_and_the_names_of_its_labels():
    variants = [
        dataset([1, 0, 2, 3]),
        dataset([1, 0, 2, 3]),
        dataset([0] * 4),
        dataset([1, 0, 2, 3], names=NAMES[::-1]),
    ]
    for number, variant in enumerate(variants):
        variant.save_to_disk(str(number))
    sums = [checksum(Source(Path(str(number)), "ner")) for number in range(4)]
    assert sums[0] == sums[1] and len(set(sums)) == 3

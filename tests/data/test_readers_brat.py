"""brat's annotations beside their text."""

from pathlib import Path

import pytest

from slgan_mt.data.readers import checksum, read
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError

TEXT = "Ann sails.\n\n  Port\nAlder Bank opens.\nNorth and South Kiel\n"
ANNOTATIONS = (
    "T2\tORG 14 18;19 29\tPort Alder Bank\nT1\tPER 0 3\tAnn\nT3\tLOC 19 24\tAlder\nR1\tOwns Arg1:T1 Arg2:T2\n"
    "#1\tAnnotatorNotes T1\ta sailor\nT4\tLOC 37 42;53 57\tNorth Kiel\nT5\tLOC 47 57\tSouth Kiel\n"
)


@pytest.fixture(autouse=True)
def document(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text(TEXT)
    Path("a.ann").write_text(ANNOTATIONS)


def entities(path="a.ann"):
    sentences = read(Source(Path(path), "ner", "word")).sentences
    return [[(" ".join(text[start:end].split()), label) for start, end, label in spans] for text, _, spans in sentences]


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n")])
@pytest.mark.parametrize("path", ["a.ann", "a.txt", "*"])
def test_each_line_is_a_sentence_unless_an_entity_runs_on(path, text):
    Path("a.txt").write_text(text, encoding="utf-8", newline="")
    assert entities(path) == [
        [("Ann", "PER")],
        [("Port Alder Bank", "ORG"), ("Alder", "LOC")],
        [("North", "_"), ("South Kiel", "LOC")],
    ]


def test_offsets_may_count_carriage_returns():
    Path("a.txt").write_bytes(b"a\r\n\r\nAnn sails")
    Path("a.ann").write_text("T1\tPER 5 8\tAnn\n")
    assert entities() == [[], [("Ann", "PER")]]


def test_the_checksum_covers_the_text():
    before = checksum(Source(Path("a.ann"), "ner"))
    Path("a.txt").write_text(TEXT + "More.")
    assert checksum(Source(Path("a.ann"), "ner")) != before


@pytest.mark.parametrize(
    ("line", "message"),
    [("T6\tPER 4 7\tAnn", "line 8: the span 'Ann' .* covers 'sai'"), ("T6\tPER\tAnn", "line 8: expected an entity")],
)
def test_a_bad_line_is_named(line, message):
    Path("a.ann").write_text(ANNOTATIONS + line)
    with pytest.raises(InputError, match=message):
        entities()


def test_a_missing_text_is_named():
    Path("a.txt").unlink()
    with pytest.raises(InputError, match=r"put a\.txt beside it"):
        entities()

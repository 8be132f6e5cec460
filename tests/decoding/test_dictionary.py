"""Dictionaries in jieba's form."""

import json
from pathlib import Path

import numpy as np
import pytest

from slgan_mt.decoding.dictionary import ANY_LABEL, Dictionary
from slgan_mt.encoding.tags import TagSet
from slgan_mt.errors import InputError

FILES = Path(__file__).parents[1] / "data" / "files"
ROWS = [json.loads(line) for line in (FILES / "expected.jsonl").read_text(encoding="utf-8").splitlines()]
POS = ("PROPN", "nz")


def found(path, text):
    """Each match, and its part of speech."""
    dictionary, starts = Dictionary(path, {"pos": TagSet("pos", "char", POS)}), np.arange(len(text))
    matches = dictionary.matches(text, starts, starts + 1)
    return {text[start:end]: None if pos == ANY_LABEL else POS[pos] for start, end, (pos, _) in matches}


@pytest.mark.parametrize("row", [row for row in ROWS if row["kind"] == "dictionary"], ids=lambda row: row["file"])
def test_the_words_are_found(row):
    assert list(found(FILES / row["file"], "和".join(row["words"]))) == row["words"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("云帆港 12 nz\n青梅酒 3 ns\n", {"云帆港": "nz", "青梅酒": None}),
        ("云帆港\t12\tnz\n青梅酒\tPROPN\n", {"云帆港": "nz", "青梅酒": "PROPN"}),
        ("云帆港 nz\n青梅酒 n\nhot dog\n", {"云帆港": "nz", "青梅酒": None, "hot dog": None}),
        ("云帆港 0\nhot dog 5\nWindows 10\t\n", {"hot dog": None, "Windows 10": None}),
    ],
)
def test_a_frequency_is_dropped_and_a_tag_counts_if_the_model_has_it(tmp_path, content, expected):
    (path := tmp_path / "words.txt").write_text(content, encoding="utf-8")
    assert found(path, "云帆港的青梅酒，hot dog，Windows 10") == expected


def test_a_number_that_may_belong_to_a_name_is_refused(tmp_path):
    (path := tmp_path / "words.txt").write_text("打卡\nWindows 10\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"line 2: .* end it with a tab"):
        found(path, "")

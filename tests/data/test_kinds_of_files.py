"""A small file of each kind that tools and public corpora produce. files/expected.jsonl has the right results."""

import json
from pathlib import Path

import pytest

FILES = Path(__file__).parent / "files"
ROWS = [json.loads(line) for line in (FILES / "expected.jsonl").read_text(encoding="utf-8").splitlines()]
# The files that are refused: what the message names, and the options that it leads to, if any.
REFUSED = {
    "underscore_words.txt": ("set `underscores` to space", "--underscores space"),
    "underscore_line.txt": ("set `underscores` to space", "--underscores space"),
    "underscore_mostly.txt": ("set `underscores` to space", "--underscores space"),
    "outside_named_other.tsv": ("(OTHER, PERSON, LOCATION) would be an entity", "--entity-labels PERSON,LOCATION"),
    "groups_as_entities.txt": ("list them in `entity_labels`", "--entity-labels nr,ns,nt"),
    "zero_for_o.tsv": ("digit 0", None),
    "inline_braces.txt": ("marked inline, as in '{{PER:阿梅}}'", None),
    "wordpieces.txt": ("word pieces", None),
    "empty_token.tsv": ("line 3: the token is empty", None),
}


@pytest.mark.parametrize("row", [row for row in ROWS if row["kind"] != "dictionary"], ids=lambda row: row["file"])
def test_the_file_is_read_right_or_refused_by_its_cause(slgan, row):
    command = ["convert", FILES / row["file"], "--kind", row["kind"], "--to", "jsonl", *row["options"].split()]
    if row["file"] in REFUSED:
        cause, remedy = REFUSED[row["file"]]
        assert row["must"] != "read" and cause in slgan(*command, status=2)
        if not remedy:
            slgan(*command, "--scheme", "plain", status=2)
            return
        command += remedy.split()
    shown = {
        "ws": lambda result: [word["text"] for word in result["words"]],
        "pos": lambda result: [[word["text"], word["pos"]] for word in result["words"]],
        "ner": lambda result: [[entity["text"], entity["label"]] for entity in result["entities"]],
    }
    results = map(json.loads, slgan(*command).splitlines())
    assert [[result["text"], shown[row["kind"]](result)] for result in results] == row["sentences"]

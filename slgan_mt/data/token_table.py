"""From spans to a table: a row for each token, and a column of tags for each kind."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from slgan_mt.data.readers.schemes import HEADS, OUTSIDE
from slgan_mt.data.sentence import UNKNOWN, Bounds, Kind, Scheme, Span, gaps
from slgan_mt.data.splitting import split_text
from slgan_mt.errors import InputError

VISIBLE = re.compile(r"\S+")


class Labelled(NamedTuple):
    """Spans are in order, and neither start nor end with whitespace. Entities may overlap, and cut words."""

    text: str
    words: Sequence[Span]  # labelled with their parts of speech; only tokens, if neither ws nor pos is written
    entities: Sequence[Span]


class Piece(NamedTuple):
    start: int
    end: int
    word: Span  # that it is all or part of


def table(record: Labelled, kinds: Collection[Kind], scheme: Scheme | None) -> dict[str, list[str]]:
    """Words alone are written as tags on characters. Beside entities, which may cut them, they get a column too."""
    text, words = record.text, [Span(start, end, "") for start, end, _ in record.words]
    if {*kinds} == {"ws"}:
        pieces = [Piece(*bounds, word) for word in _all_words(record) for bounds in _characters(text, *word[:2])]
    else:
        pieces = cut_words(record)
    columns = {"tokens": [text[start:end] for start, end, _ in pieces]}
    if "ws" in kinds and "ner" in kinds:
        columns["ws_tags"] = _tags(pieces, words, UNKNOWN, "iob2")
    elif "ws" in kinds and "pos" not in kinds:
        columns["ws_tags"] = _tags(pieces, words, UNKNOWN, scheme or "bmes")
    elif "ws" in kinds:
        check_all_words(record)
    if "pos" in kinds:
        columns["pos_tags"] = [word.label for _, _, word in pieces]
    if "ner" in kinds:
        columns["ner_tags"] = entity_tags(pieces, record.entities, scheme)
    return columns


def cut_words(record: Labelled) -> list[Piece]:
    """The words, cut wherever an entity starts or ends inside one."""
    edges = sorted({edge for span in record.entities for edge in span[:2]})
    pieces = []
    for word in _all_words(record):
        start = word.start
        for edge in edges[bisect_right(edges, start) : bisect_left(edges, word.end)] if edges else ():
            if kept := record.text[start:edge].rstrip():
                pieces.append(Piece(start, start + len(kept), word))
            start = word.end - len(record.text[edge : word.end].lstrip())
        pieces.append(Piece(start, word.end, word))
    return pieces


def entity_tags(pieces: Sequence[Piece], entities: Sequence[Span], scheme: Scheme | None) -> list[str]:
    for span, following in pairwise(sorted(entities)):
        if following.start < span.end:
            raise cannot_hold(f"entities that overlap, as {list(span)} and {list(following)} do")
    return _tags(pieces, entities, OUTSIDE, scheme or "iob2")


def check_all_words(record: Labelled) -> None:
    for start, end in gaps(record.text, record.words):
        raise cannot_hold(f"the unlabelled stretch {record.text[start:end]!r:.60}")


def cannot_hold(what: str) -> InputError:
    return InputError(f"the format cannot hold {what}; jsonl can")


def _tags(pieces: Sequence[Piece], spans: Sequence[Span], outside: str, scheme: Scheme) -> list[str]:
    begin, middle, last, only = list(HEADS[scheme])
    starts, tags = [piece.start for piece in pieces], [outside] * len(pieces)
    for start, end, label in spans:
        first, after = bisect_left(starts, start), bisect_left(starts, end)
        heads = only if after - first == 1 else begin + middle * (after - first - 2) + last
        if scheme == "iob1" and first and (tags[first - 1] == UNKNOWN or tags[first - 1][2:] == label):
            heads = "B" + heads[1:]
        tags[first:after] = [label if label == UNKNOWN else f"{head}-{label}" if label else head for head in heads]
    return tags


def _all_words(record: Labelled) -> list[Span]:
    """With each character that no word covers as one more."""
    rest = [
        Span(*bounds, UNKNOWN) for gap in gaps(record.text, record.words) for bounds in _characters(record.text, *gap)
    ]
    return sorted([*record.words, *rest])


def _characters(text: str, start: int, end: int) -> list[Bounds]:
    return [bounds for run in VISIBLE.finditer(text, start, end) for bounds in split_text(text, "char", *run.span())]

"""The one shape that every reader yields: words, parts of speech and entities are all spans of a text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["ws", "pos", "ner"]
Unit = Literal["char", "word"]
Format = Literal["conllu", "conll", "segmented"]
Bounds = tuple[int, int]

WORD = "WORD"  # the label of every span of a segmentation task


class Span(NamedTuple):
    """Offsets count code points, end exclusive."""

    start: int
    end: int
    label: str


class Sentence(NamedTuple):
    text: str
    tokens: tuple[Bounds, ...]  # as the file cuts the text, without those that are only whitespace
    spans: tuple[Span, ...] | None  # in order and disjoint; None where the file leaves the sentence unlabelled


@dataclass(frozen=True)
class Source:
    """A file, and how to read one kind of span from it."""

    path: Path
    kind: Kind
    unit: Unit = "char"
    format: Format | None = None  # None: told from the file
    column: int | None = None  # of the tag, counted from 1; None: told from the file
    encoding: str = "utf-8"
    join: str | None = (
        None  # between tokens where the file has no raw text; None: "" for char units, " " for word units
    )

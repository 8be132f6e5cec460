"""The one shape that every reader yields: words, parts of speech and entities are all spans of a text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

Kind = Literal["ws", "pos", "ner"]
Unit = Literal["char", "syllable", "word"]
Format = Literal[
    "conllu", "conll", "csv", "segmented", "word/tag", "word_tag", "word|tag", "piped", "jsonl", "brat", "dataset"
]
# What can be written. `tokens` is JSON Lines with tags in place of spans.
Target = Literal[
    "conllu", "conll", "segmented", "word/tag", "word_tag", "jsonl", "tokens", "dataset", "label_studio", "doccano"
]
Scheme = Literal["iob1", "iob2", "bioes", "bilou", "bmes", "plain"]
# How a file's offsets count: as ours do, with the last character for an end, or as JavaScript does.
Offsets = Literal["code_points", "inclusive", "utf16"]
Underscores = Literal["space", "keep"]
Paths = Path | tuple[Path, ...]
Bounds = tuple[int, int]

WORD = "WORD"  # the label of every span of a segmentation task
UNKNOWN = "_"  # the tag of a token, and the label of a stretch, that was left unlabelled
MAX_LEVELS = 4  # of entities that nest or cross
HUB = "hf:"  # before the name of a Hugging Face dataset


class Span(NamedTuple):
    """Offsets count code points, end exclusive."""

    start: int
    end: int
    label: str


class Sentence(NamedTuple):
    """Between words, text without a span is unlabelled. Between entities it is no entity, so there UNKNOWN marks it."""

    text: str
    tokens: tuple[Bounds, ...]  # as the file cuts the text, without those that are only whitespace
    spans: tuple[Span, ...] | None  # in order, and disjoint but for entities; None if the sentence is unlabelled

    @property
    def known(self) -> list[Span]:
        return [span for span in self.spans or () if span[2] != UNKNOWN]


def levels(spans: Iterable[Span]) -> list[list[Span]]:
    """The spans in as few lists as can hold them without overlap, the outermost in the first."""
    result: list[list[Span]] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.label)):
        level = next((level for level in result if level[-1].end <= span.start), None)
        result.append([span]) if level is None else level.append(span)
    return result


def gaps(text: str, spans: Sequence[Span]) -> list[Bounds]:
    """The stretches between the spans that hold more than whitespace."""
    between = zip([0, *(span[1] for span in spans)], [*(span[0] for span in spans), len(text)], strict=True)
    return [(start, end) for start, end in between if start < end and not text[start:end].isspace()]


@dataclass(frozen=True)
class Source:
    """Files, globs or datasets, and how to read one kind of span from them. What is None is told from the data."""

    path: Paths
    kind: Kind
    unit: Unit = "char"
    format: Format | None = None
    column: int | str | None = None  # of the tags: a number from 1, a name, or nested levels as in "3+4"
    encoding: str = "utf-8"
    join: str | None = None  # between tokens where there is no raw text; None: "" for char units, and else " "
    scheme: Scheme | None = None
    offsets: Offsets | None = None  # of spans that lack their own text
    tag_names: tuple[str, ...] | None = None  # of integer tags, from 0
    entity_labels: tuple[str, ...] | None = None  # the only labels that are entities
    underscores: Underscores | None = None  # inside a token, as in the Vietnamese `Hà_Nội`
    documents: bool = False  # the sentences of each document that the file marks are one text

    @staticmethod
    def of(path: Paths, **options: Any) -> "Source":
        """From options as YAML and JSON hold them, with lists for tuples."""
        options.update({key: tuple(value) for key, value in options.items() if isinstance(value, list)})
        return Source(path, **options)

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.path if isinstance(self.path, tuple) else (self.path,)

    @property
    def name(self) -> str:
        """For messages."""
        return ", ".join(map(str, self.paths))

    @property
    def file(self) -> Path:
        """The path of a source that has only one, as each that a `Reader` hands to a format does."""
        [path] = self.paths
        return path

    @property
    def separator(self) -> str:
        """What `join` comes to."""
        if self.join is not None:
            return self.join
        return "" if self.unit == "char" and self.underscores != "space" else " "

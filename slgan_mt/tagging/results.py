"""What a tagger returns. Offsets count code points of the text, and the end is exclusive."""

from typing import NotRequired, TypedDict


class Extent(TypedDict):
    start: int
    end: int


class Word(Extent):
    text: str
    pos: str | None
    score: float


class LabelledSpan(Extent):
    text: str
    label: str | None  # None for the words of a segmentation task
    score: float


class Result(TypedDict):
    text: str
    sentences: list[Extent]
    words: list[Word]
    entities: list[LabelledSpan]
    layers: NotRequired[dict[str, list[LabelledSpan]]]  # by task, for those beyond the first of each kind

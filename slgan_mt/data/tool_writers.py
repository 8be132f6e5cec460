"""Texts with spans for people to correct, as Label Studio and doccano import them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from slgan_mt.data.readers.counting import utf16_offsets
from slgan_mt.data.sentence import UNKNOWN, WORD, Kind, Span
from slgan_mt.data.token_table import Labelled


def spans_of(record: Labelled, kind: Kind) -> Sequence[Span]:
    """Both tools show one layer of spans."""
    if kind == "ner":
        return record.entities
    if kind == "ws":
        return [word._replace(label=WORD) for word in record.words]
    return [word for word in record.words if word.label != UNKNOWN]


def label_studio_task(text: str, spans: Sequence[Span]) -> dict[str, Any]:
    """The names `label` and `text` are those of Label Studio's template for named entities. It counts code points."""
    if [(text[start:end], label) for start, end, label in spans] == [(text.strip(), UNKNOWN)]:
        return {"data": {"text": text}, "predictions": []}
    result = [
        {
            "id": f"span{number}",
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": {"start": start, "end": end, "text": text[start:end], "labels": [label]},
        }
        for number, (start, end, label) in enumerate(spans, 1)
    ]
    return {"data": {"text": text}, "predictions": [{"model_version": "slgan-mt", "result": result}]}


def doccano_row(text: str, spans: Sequence[Span]) -> dict[str, Any]:
    """doccano counts UTF-16 units. It keeps other fields as metadata, so `offsets` tells the reader of its export."""
    units = utf16_offsets(text)
    return {
        "text": text,
        "label": [[units[start], units[end], label] for start, end, label in spans],
        "offsets": "utf16",
    }


def as_array(json_lines: Iterable[str]) -> Iterator[str]:
    """Label Studio imports an array, and not JSON Lines."""
    before = "[\n"
    for line in filter(None, json_lines):
        yield before + line.removesuffix("\n")
        before = ",\n"
    yield "[]\n" if before == "[\n" else "\n]\n"

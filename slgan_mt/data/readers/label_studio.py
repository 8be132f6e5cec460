"""Label Studio's tasks, as rows of a text and its spans: https://labelstud.io/guide/task_format."""

from collections.abc import Iterable, Iterator
from typing import Any

from slgan_mt.data.readers.corpus import LineCounter, error_at
from slgan_mt.data.readers.rows import Row
from slgan_mt.data.readers.shapes import text_of
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError

FIELDS = ("annotations", "completions", "predictions")  # `completions` is the early name of `annotations`
DISAGREEING = "tasks whose annotations differ, read by the ground truth or else the latest"
PREDICTED = "tasks read by their predictions, since the file has no annotations"


def task_field(sample: list[Row], source: Source) -> str | None:
    """None unless the rows are tasks. Predictions are labels only in a file that is no export, or if asked for."""
    present = [name for name in FIELDS if any(name in row and isinstance(row.get("data"), dict) for row in sample)]
    if present and source.column not in (None, *present):
        raise InputError(f"{source.file}: `column` is {source.column}, but its tasks have {' and '.join(present)}")
    return str(source.column or present[0]) if present else None


def flattened(
    rows: Iterable[tuple[int, Row]], field: str, source: Source, counters: dict[str, LineCounter]
) -> Iterator[tuple[int, Row]]:
    """Rows as the JSON-MIN export has them."""
    for line, task in rows:
        try:
            kept = [each for each in task.get(field) or () if not (each.get("was_cancelled") or each.get("skipped"))]
            kept.sort(key=lambda each: (bool(each.get("ground_truth")), each.get("updated_at") or ""))
            answers = [_spans(each) for each in kept]
            text = _text(task["data"], [region.get("to_name") for each in kept for region in each.get("result") or ()])
        except (AttributeError, KeyError, TypeError):
            shape = f"`data`, and `{field}` that each have a `result`"
            raise error_at(source.file, line, f"expected a Label Studio task with {shape}") from None
        if len({frozenset(map(_identity, spans)) for spans in answers}) > 1:
            counters[DISAGREEING].add(line)
        if answers and field == "predictions" and source.column is None:
            counters[PREDICTED].add(line)
        yield line, {"text": text, field: answers[-1] if answers else None, "annotation_id": None}


def _spans(annotation: Row) -> list[Row]:
    """Relations, choices and notes on a span have no `labels`."""
    values = (region.get("value") or {} for region in annotation.get("result") or ())
    return [value for value in values if value.get("labels") or value.get("hypertextlabels")]


def _identity(span: Row) -> str:
    return repr([span.get(key) for key in ("start", "end", "labels")])


def _text(data: Row, tag_names: list[Any]) -> str | None:
    """The field is named in the project's settings, which an export lacks. It is usually named as its tag is."""
    strings = {name: value for name, value in data.items() if isinstance(value, str)}
    named = next((strings[name] for name in tag_names if name in strings), text_of(data))
    return next(iter(strings.values())) if named is None and len(strings) == 1 else named

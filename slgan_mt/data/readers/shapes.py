"""The shapes in which tools and corpora write a span in JSON."""

from typing import Any, NamedTuple

from slgan_mt.data.readers.corpus import whole_number
from slgan_mt.data.readers.rows import TOKEN_FIELDS, Row, lists_of, tag_field
from slgan_mt.data.sentence import Kind, Source
from slgan_mt.errors import InputError

TEXT_FIELDS = ("text", "data", "content", "sentence")
ENTITY_FIELDS = ("entities", "ents", "spans", "label", "labels")
OFFSET_KEYS = (
    ("start", "end"),  # Label Studio, Prodigy, spaCy and `slgan predict`
    ("start_offset", "end_offset"),  # doccano
    ("start_idx", "end_idx"),  # CMeEE
    ("start_pos", "end_pos"),
    ("start_char", "end_char"),
    ("begin", "end"),
)
PAIR_KEYS = ("span", "offset", "offsets")  # Stockmark: both offsets in one list
LABEL_KEYS: dict[Kind, tuple[str, ...]] = {
    "ws": (),
    "pos": ("pos", "upos", "tag", "label", "labels"),
    "ner": ("label", "type", "labels", "entity_type", "entity_group"),
}
MENTION_KEYS = ("entity", "word", "mention", "name", "value", "surface")  # what others call a span's text


class Written(NamedTuple):
    """A span as its file has it, before it is known how its offsets count."""

    start: int
    end: int
    label: Any
    text: str | None = None


def text_of(row: Row) -> str | None:
    return next((row[name] for name in TEXT_FIELDS if isinstance(row.get(name), str)), None)


def span_field(sample: list[Row], source: Source) -> str | None:
    """The field that holds the spans, or None where the rows have tokens and tags instead."""
    if tag_field(sample, source):
        return None
    wanted = [source.column] if source.column else ENTITY_FIELDS if source.kind == "ner" else TOKEN_FIELDS
    maps = [name for row in sample for name in row if isinstance(row[name], dict) and _is_label_map(row[name])]
    filled = dict.fromkeys([*lists_of(sample, list | dict), *maps])
    found = [name for name in filled if name in wanted]
    if len(found) > 1:
        raise InputError(f"{source.file}: {' and '.join(found)} could each hold the {source.kind} spans; set `column`")
    if not found and not source.column and not any(name in row for row in sample for name in TOKEN_FIELDS):
        found = [name for name in filled if _stands_in(name, sample, source.kind)]
    if len(found) == 1:
        return found[0]
    empty = (name for row in sample for name in row if name in wanted and row[name] in ([], {}, None))
    return next((name for name in empty if name not in lists_of(sample, str)), None)


def written_spans(items: Any, text: str, kind: Kind) -> list[Written]:
    if isinstance(items, dict) and (not items or _is_label_map(items)):  # CLUENER: {label: {text: [[start, end]]}}
        places = (
            (label, own, pair) for label in items for own in items[label] or () for pair in items[label][own] or ()
        )
        return [_written(*_pair(pair), label, own, pair) for label, own, pair in places]
    if not isinstance(items, list):
        raise InputError(f"expected a list of spans, found {items!r:.60}")
    spans = [_span(item, text, kind) for item in items]
    if any(type(span.label) is list for span in spans):  # Label Studio allows several
        return [span._replace(label=label) for span in spans for label in _listed(span.label)]
    return spans


def _span(item: Any, text: str, kind: Kind) -> Written:
    if not isinstance(item, dict):  # [start, end, label], perhaps with the text after them
        start, end, label, own, *_ = (*item, None) if isinstance(item, list) and len(item) in (3, 4) else [None] * 4
        return _written(start, end, label, own if isinstance(own, str) and own in text else None, item)
    for start_key, end_key in OFFSET_KEYS:
        if start_key in item:
            start, end = item[start_key], item.get(end_key)
            break
    else:
        start, end = _pair(next(filter(None, map(item.get, PAIR_KEYS)), None))
    label = None
    for key in LABEL_KEYS[kind]:
        if item.get(key) not in (None, "", []):
            label = item[key]
            break
    own = item.get("text")
    return _written(start, end, label, own if isinstance(own, str) else _mention(item, start, end, text), item)


def _listed(label: Any) -> list[Any]:
    return label if isinstance(label, list) and label else [label]


def _mention(item: Row, start: Any, end: Any, text: str) -> str | None:
    """These keys may also hold a link or a full name. The span's own text is in the text, and about as long."""
    for own in filter(None, map(item.get, MENTION_KEYS)):
        if isinstance(own, str) and own in text:
            length = (whole_number(end) or 0) - (whole_number(start) or 0)
            if length in (len(own), len(own) - 1, len(own.encode("utf-16-le")) // 2):
                return own
    return None


def _written(start: Any, end: Any, label: Any, own: str | None, item: Any) -> Written:
    if not (type(start) is type(end) is int) and None in (start := whole_number(start), end := whole_number(end)):
        raise InputError(f"expected [start, end, label], or an object with those, found {item!r:.80}")
    return Written(start, end, label, own)


def _pair(value: Any) -> tuple[Any, Any]:
    return (value[0], value[1]) if isinstance(value, list) and len(value) == 2 else (None, None)


def _is_label_map(value: dict[str, Any]) -> bool:
    """A dataset's table fills in the labels and texts of other rows with None."""
    maps = [each for each in value.values() if each is not None]
    return bool(value) and all(
        isinstance(each, dict) and all(isinstance(pairs, list | None) for pairs in each.values()) for each in maps
    )


def _stands_in(field: str, sample: list[Row], kind: Kind) -> bool:
    """Annotation tools name no field for its kind: Label Studio takes the user's name, and doccano always `label`."""
    rows = [(row[field], text_of(row) or "") for row in sample if row.get(field) and isinstance(row[field], list)]
    if kind == "ner":
        return any(isinstance(items[0], dict) and items[0].keys() >= {"start", "labels"} for items, _ in rows)
    try:
        covered = sum(span.end - span.start for items, text in rows for span in written_spans(items, text, kind))
    except InputError:
        return False
    return field == "label" and covered > 0.9 * sum(len("".join(text.split())) for _, text in rows)

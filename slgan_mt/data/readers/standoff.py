"""Rows that hold a text and spans of it, as doccano, Prodigy, spaCy and `slgan predict` write them."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from slgan_mt.data.readers.corpus import LineCounter, error_at, whole_number
from slgan_mt.data.readers.offsets import as_spans, place_tokens, trimmed
from slgan_mt.data.readers.rows import TOKEN_FIELDS, Row, lists_of, tag_field
from slgan_mt.data.sentence import UNKNOWN, WORD, Bounds, Kind, Sentence, Source, Span, Unit
from slgan_mt.data.splitting import split_text
from slgan_mt.errors import InputError

ENTITY_FIELDS = ("entities", "ents", "spans", "label", "labels")
LABEL_KEYS: dict[Kind, tuple[str, ...]] = {"ws": (), "pos": ("pos", "upos", "tag", "label"), "ner": ("label", "type")}
MENTION_KEYS = ("entity", "word", "mention", "name", "value", "surface")  # what others call a span's text
ASTRAL = re.compile("[\U00010000-\U0010ffff]")
UNCHECKED = "texts with an emoji or the like before a span, whose offsets must count it as one character, not two"
CUT_WORD = re.compile("(?<=[A-Za-z])[A-Za-z]")
CUTTING = "entities that start or end inside a word, as when offsets include the end or count tokens"
MANY_CUTS = 10


def span_field(sample: list[Row], source: Source) -> str | None:
    """The field that holds the spans, or None where the rows have tokens and tags instead."""
    if tag_field(sample, source):
        return None
    wanted = [source.column] if source.column else ENTITY_FIELDS if source.kind == "ner" else TOKEN_FIELDS
    found = [name for name in lists_of(sample, list | dict) if name in wanted]
    if len(found) > 1:
        raise InputError(f"{source.path}: {' and '.join(found)} could each hold the {source.kind} spans; set `column`")
    lists = (name for row in sample for name in row if name in wanted and row[name] in ([], None))
    return next(iter(found or (name for name in lists if name not in lists_of(sample, str))), None)


def read_spans(
    rows: Iterable[tuple[int, Row]], field: str, source: Source, counters: dict[str, LineCounter]
) -> Iterator[tuple[Sentence, int]]:
    unchecked = 0  # spans without a text of their own
    for line, row in rows:
        text, answer = row.get("text", row.get("data")), row.get("answer")  # Prodigy's accept, reject or ignore
        if not isinstance(text, str):
            raise error_at(source.path, line, f"no `text` for the offsets of `{field}` to count in")
        items = row.get(field, [] if answer == "accept" else None) if answer not in ("reject", "ignore") else None
        try:
            spans = None if items is None else _spans(items, text, source.kind)
            tokens = _tokens(row, text, source.unit)
        except InputError as error:
            raise error_at(source.path, line, str(error)) from None
        if items and spans and "text" not in items[0]:
            if ASTRAL.search(text, 0, spans[-1].end):
                counters[UNCHECKED].add(line)
            for start, end, _ in spans if source.kind == "ner" else ():
                unchecked += 1
                if CUT_WORD.match(text, start) or CUT_WORD.match(text, end):
                    counters[CUTTING].add(line)
                    if counters[CUTTING].count >= max(MANY_CUTS, 0.7 * unchecked):
                        advice = "fix the offsets, or give each span its `text` if they are right"
                        raise error_at(source.path, line, f"{text[start:end]!r:.60} is one of many {CUTTING}; {advice}")
        if source.kind != "ner":
            spans = tuple(span for span in spans or () if span.label != UNKNOWN) or None
        if tokens:
            yield Sentence(text, tokens, spans), line


def _spans(items: Any, text: str, kind: Kind) -> tuple[Span, ...]:
    if not isinstance(items, list):
        raise InputError(f"expected a list of spans, found {items!r:.60}")
    spans = as_spans(sorted(set(trimmed([_span(item, text, kind) for item in items], text))))
    for span, following in pairwise(spans):
        if following.start < span.end:
            raise InputError(f"the spans {list(span)} and {list(following)} overlap; keep one, or make a task of each")
    return spans


def _span(item: Any, text: str, kind: Kind) -> tuple[int, int, str]:
    if isinstance(item, dict):
        start, end = item.get("start", item.get("start_offset")), item.get("end", item.get("end_offset"))
        label, own = next(filter(None, map(item.get, LABEL_KEYS[kind])), None), item.get("text")
    else:
        start, end, label, own = (*item, None) if isinstance(item, list) and len(item) == 3 else (None,) * 4
    if (start := whole_number(start)) is None or (end := whole_number(end)) is None:
        raise InputError(f"expected [start, end, label], or an object with those, found {item!r:.80}")
    if own is None and isinstance(item, dict) and text[start:end] not in item.values():
        # Other fields may hold anything, so they count only if they are the text at offsets that are miscounted.
        own = next((item[key] for key in MENTION_KEYS if _miscounted(item.get(key), text, start, end)), None)
    if isinstance(own, str) and text[start:end] != own:
        cause = _miscounted(own, text, start, end) or "fix the offsets"
        raise InputError(f"the span {own!r:.60} at [{start}, {end}) covers {text[start:end]!r:.60}: {cause}")
    if not 0 <= start < end <= len(text):
        raise InputError(
            f"the span [{start}, {end}) is empty or outside a text of {len(text)} characters; "
            "offsets count code points, and the end is exclusive"
        )
    if kind == "ws" or (kind == "pos" and not label):
        return start, end, WORD if kind == "ws" else UNKNOWN
    if not isinstance(label, str) or not label.strip():
        raise InputError(f"the span [{start}, {end}) has {label!r:.60} for a label; give it a name")
    return start, end, " ".join(label.split())


def _miscounted(own: Any, text: str, start: int, end: int) -> str | None:
    if isinstance(own, str) and text.encode("utf-16-le")[2 * start : 2 * end] == own.encode("utf-16-le"):
        return "the offsets count UTF-16 units; count code points"
    return "the end is inclusive; add 1" if text[start : end + 1] == own else None


def _tokens(row: Row, text: str, unit: Unit) -> tuple[Bounds, ...]:
    """Those of the row if they spell the text, or else what raw text is split into. The spans have no say."""
    given = next((row[name] for name in TOKEN_FIELDS if row.get(name) and isinstance(row[name], list)), None)
    words: list[Any] = [token.get("text") if isinstance(token, dict) else token for token in given or ()]
    if set(map(type, words)) - {str}:
        words = [text[start:end] for start, end, _ in _spans(given, text, "ws")]
    spelt, bounds = place_tokens(list(filter(str.strip, words)), [text], "")
    return bounds if spelt == text else tuple(split_text(text, unit))

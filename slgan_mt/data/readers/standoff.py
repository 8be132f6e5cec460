"""Rows that hold a text and spans of it, as annotation tools, many corpora and `slgan predict` write them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from slgan_mt.data.readers.corpus import LineCounter, error_at
from slgan_mt.data.readers.counting import COUNTINGS, Counting, may_include_ends
from slgan_mt.data.readers.markup import tag_name
from slgan_mt.data.readers.offsets import as_spans, overlap_fault, place_tokens, raw_tokens, trimmed
from slgan_mt.data.readers.rows import TOKEN_FIELDS, Row
from slgan_mt.data.readers.shapes import Written, text_of, written_spans
from slgan_mt.data.sentence import UNKNOWN, WORD, Bounds, Offsets, Sentence, Source, Span, Unit
from slgan_mt.errors import InputError

# By a field that only one tool writes: how that tool's offsets can count.
TOOL_FIELDS: dict[str, list[Offsets]] = {
    "ents": ["code_points"],  # spaCy
    "_task_hash": ["code_points"],  # Prodigy
    "Comments": ["code_points", "utf16"],  # doccano
    "annotation_id": ["code_points", "utf16"],  # Label Studio, whose early versions counted UTF-16 units
}
UNSETTLED = "texts whose spans were read with exclusive ends, which neither they nor `offsets` confirm"
CUT_WORD = re.compile("(?<=[A-Za-z])[A-Za-z]")
CUTTING = "entities that start or end inside a word, as when offsets include the end or count tokens"
MANY_CUTS = 10


def read_spans(
    sample: list[Row], rows: Iterable[tuple[int, Row]], field: str, source: Source, counters: dict[str, LineCounter]
) -> Iterator[tuple[Sentence, int]]:
    possible, is_unsettled = _countings(sample, field, source)
    counting, unchecked = Counting(possible), 0  # entities without a text of their own
    for line, row in rows:
        if (text := text_of(row)) is None:
            raise error_at(source.file, line, f"no `text` for the offsets of `{field}` to count in")
        items = _answer(row, field)
        try:
            written = [] if items is None else written_spans(items, text, source.kind)
            spans = (
                None if items is None else _checked(written, counting.place(written, text, _stated(row)), text, source)
            )
            tokens = _tokens(row, text, source.unit)
        except InputError as error:
            raise error_at(source.file, line, str(error)) from None
        if spans and written[0].text is None and not _stated(row):
            if is_unsettled:
                counters[UNSETTLED].add(line)
            for start, end, _ in spans if source.kind == "ner" else ():
                unchecked += 1
                if CUT_WORD.match(text, start) or CUT_WORD.match(text, end):
                    counters[CUTTING].add(line)
                    if counters[CUTTING].count >= max(MANY_CUTS, 0.7 * unchecked):
                        advice = "set `offsets` to inclusive if they include it, or else fix them"
                        raise error_at(source.file, line, f"{text[start:end]!r:.60} is one of many {CUTTING}; {advice}")
        if source.kind != "ner":
            spans = tuple(span for span in spans or () if span.label != UNKNOWN) or None
        if tokens:
            yield Sentence(text, tokens, spans), line


def _checked(written: Sequence[Written], places: Sequence[Bounds], text: str, source: Source) -> tuple[Span, ...]:
    """The spans at their places: labelled, sorted, and without whitespace at their edges."""
    runs = []
    for span, (start, end) in zip(written, places, strict=True):
        if not 0 <= start < end <= len(text):
            raise InputError(
                f"the span [{span.start}, {span.end}] is empty or outside a text of {len(text)} characters; "
                "fix it, or check `offsets`"
            )
        runs.append((start, end, WORD if source.kind == "ws" else _label(span, source)))
    spans = as_spans(sorted(set(trimmed(runs, text))))
    if fault := overlap_fault(spans, source.kind):
        raise InputError(fault)
    return spans


def _label(span: Written, source: Source) -> str:
    if isinstance(span.label, str) and (label := " ".join(span.label.split())):
        return tag_name(label, source.tag_names) if source.tag_names and label.isdecimal() else label
    if type(span.label) is int and source.tag_names:
        return tag_name(str(span.label), source.tag_names)
    if source.kind == "pos" and span.label is None:
        return UNKNOWN
    advice = "set `tag_names` to the names of the numbers" if type(span.label) is int else "give it a name"
    raise InputError(f"the span [{span.start}, {span.end}] has {span.label!r:.60} for a label; {advice}")


def _answer(row: Row, field: str) -> Any:
    """The row's spans, or None if it is unlabelled. Prodigy and JSON-MIN leave the field out where there are none."""
    answer = row.get("answer")
    if answer in ("reject", "ignore") or row.get("was_cancelled"):
        return None
    return row.get(field, [] if answer == "accept" or row.get("annotation_id") else None)


def _stated(row: Row) -> Offsets | None:
    return row["offsets"] if row.get("offsets") in COUNTINGS else None


def _countings(sample: list[Row], field: str, source: Source) -> tuple[list[Offsets], bool]:
    """How spans without a text may count, and whether inclusive ends were ruled out for want of any sign."""
    if source.offsets:
        return [source.offsets], False
    for name, possible in TOOL_FIELDS.items():
        if name in sample[0]:
            return possible, False
    rows = []
    for row in sample:
        with suppress(InputError):  # it is raised again where the line is known
            if not _stated(row) and (text := text_of(row)):
                rows.append((written_spans(row.get(field) or [], text, source.kind), text))
    inclusive = may_include_ends(rows)
    return list(COUNTINGS) if inclusive else ["code_points", "utf16"], inclusive is None


def _tokens(row: Row, text: str, unit: Unit) -> tuple[Bounds, ...]:
    """Those of the row if they spell the text, or else what raw text is split into. The spans have no say."""
    given = next((row[name] for name in TOKEN_FIELDS if row.get(name) and isinstance(row[name], list)), None)
    if given:
        words: list[Any] = [token.get("text") if isinstance(token, dict) else token for token in given]
        if set(map(type, words)) - {str}:
            words = [text[span.start : span.end] for span in sorted(written_spans(given, text, "ws"), key=_bounds)]
        spelt, bounds = place_tokens(list(filter(str.strip, words)), [text], "")
        if spelt == text:
            return bounds
    return raw_tokens(text, unit)


def _bounds(span: Written) -> Bounds:
    return span.start, span.end

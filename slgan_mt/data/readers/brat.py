"""brat: a text in NAME.txt, and its entities in NAME.ann. https://brat.nlplab.org/standoff.html."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from slgan_mt.data.readers.corpus import LineCounter, error_at
from slgan_mt.data.readers.counting import COUNTINGS, Counting
from slgan_mt.data.readers.lines import read_lines, read_verbatim
from slgan_mt.data.readers.offsets import as_spans, overlap_fault, raw_tokens, trimmed
from slgan_mt.data.readers.shapes import Written
from slgan_mt.data.sentence import UNKNOWN, WORD, Sentence, Source, Span
from slgan_mt.errors import InputError

ENTITY = re.compile(r"T\S*\s+(?P<label>\S+)\s+(?P<offsets>\d{1,9}\s+\d{1,9}(?:;\d{1,9} \d{1,9})*)(?:\s+(?P<text>.+))?")
OTHER = re.compile(r"([REAMN#]\d+|\*)\s.*|")  # relations, events, attributes, links and notes
LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
DISCONTINUOUS = "entities in several parts, left unlabelled"
UNTOUCHED = "documents without any entity, read as having none"

Entity = tuple[int, list[Written]]  # its line, and its parts


def read_brat(
    annotations: Path, document: Path, source: Source, counters: dict[str, LineCounter]
) -> Iterator[tuple[Sentence, int]]:
    """Each line of the text is a sentence, unless an entity runs on into the next. Lines are those of the .ann."""
    if not document.is_file():
        raise InputError(f"{annotations}: its text is missing; put {document.name} beside it")
    entities = list(_entities(annotations, source))
    if not entities:
        counters[UNTOUCHED].add(1)
    text, placed = _placed(entities, "".join(read_verbatim(document, source.encoding)), annotations, source)
    lines: dict[Span, int] = {}
    broken: dict[Span, int] = {}
    for line, parts in placed:
        if any(text[a.end : b.start].strip() for a, b in pairwise(parts)):
            counters[DISCONTINUOUS].add(line)
            broken |= {part._replace(label=UNKNOWN): line for part in parts}
        else:
            lines[Span(parts[0].start, parts[-1].end, parts[0].label)] = line
    for part, line in broken.items():
        if not any(part.start < span.end and span.start < part.end for span in lines):
            lines[part] = line
    yield from _sentences(text, lines, annotations, source)


def _entities(path: Path, source: Source) -> Iterator[Entity]:
    for number, line in enumerate(map(str.strip, read_lines(path, source.encoding)), 1):
        if match := ENTITY.fullmatch(line):
            pairs = sorted(tuple(map(int, pair.split())) for pair in match["offsets"].split(";"))
            own = match["text"] if len(pairs) == 1 else None
            yield number, [Written(start, end, match["label"], own) for start, end in pairs]
        elif not OTHER.fullmatch(line):
            raise error_at(path, number, f"expected an entity such as 'T1\\tPER 0 3\\tAnn', found {line[:60]!r}")


def _placed(entities: list[Entity], text: str, path: Path, source: Source) -> tuple[str, list[tuple[int, list[Span]]]]:
    """The text as the offsets count it: an editor may since have added a byte order mark or carriage returns."""
    failures = []
    unmarked = text.removeprefix("\ufeff")
    for version in dict.fromkeys([unmarked, text, re.sub("\r+\n", "\n", unmarked)]):
        counting, placed = Counting([source.offsets or COUNTINGS[0]]), []
        try:
            for line, parts in entities:
                places = counting.place(parts, version)
                if not all(0 <= start < end <= len(version) for start, end in places):
                    raise InputError(f"the entity is empty or outside a text of {len(version)} characters")
                if spans := as_spans(trimmed([(*place, parts[0].label) for place in places], version)):
                    placed.append((line, list(spans)))
            return version.replace("\ufeff", " ", version.startswith("\ufeff")), placed
        except InputError as error:
            failures.append((line, str(error)))
    raise error_at(path, *max(failures))


def _sentences(text: str, lines: dict[Span, int], path: Path, source: Source) -> Iterator[tuple[Sentence, int]]:
    waiting, own, start = sorted(lines, reverse=True), list[Span](), None
    for match in LINE.finditer(text):
        start = match.start() if start is None else start
        while waiting and waiting[-1].start < match.end():
            own.append(waiting.pop())
        if any(span.end > match.end() for span in own):
            continue
        line = lines[own[0]] if own else 1
        if fault := overlap_fault(own, source.kind):
            raise error_at(path, line, fault)
        sentence = text[start : match.end()]
        spans = [Span(a - start, b - start, WORD if source.kind == "ws" else label) for a, b, label in own]
        known = tuple(span for span, each in zip(spans, own, strict=True) if each.label != UNKNOWN) or None
        yield (
            Sentence(sentence, raw_tokens(sentence, source.unit), (*spans,) if source.kind == "ner" else known),
            line,
        )
        own, start = [], None

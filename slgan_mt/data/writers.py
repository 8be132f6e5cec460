"""Labelled texts out, a record at a time, in the formats that the readers take."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from slgan_mt.data.conllu_writer import Annotation, new_sentence
from slgan_mt.data.readers.conll import DOCUMENT_START, METADATA, TABBED_COMMENT
from slgan_mt.data.readers.segmented import MARKS, TAGGED_WORDS
from slgan_mt.data.readers.spreadsheet import needed_quotes
from slgan_mt.data.sentence import Format, Kind, Scheme, Span, Target
from slgan_mt.data.token_table import Labelled, cannot_hold, check_all_words, table
from slgan_mt.data.tool_writers import as_array, doccano_row, label_studio_task, spans_of
from slgan_mt.errors import InputError

__all__ = ["Labelled", "json_line", "whole_file", "write", "writer"]

BREAKS = re.compile("[\t-\r\x1c-\x1f\x85\u2028\u2029]")  # whitespace that some program ends a cell or a line at
LEFT_RAW_IN_JSON = re.compile("[\x85\u2028\u2029]")
# NUL and half of a surrogate pair are not text, and a byte order mark that starts a line is dropped.
UNREADABLE = re.compile("[\0\ud800-\udfff]")
LEADING_MARK = re.compile("^\ufeff", re.MULTILINE)
TOOLS = {"label_studio": label_studio_task, "doccano": doccano_row}


def write(records: Iterable[Labelled], to: Target, kinds: Collection[Kind]) -> Iterator[str]:
    """The lines of each record, with the spans of `kinds`.

    Segmented text has only the words. An annotation tool gets the entities, or else the parts of speech, or the words.
    """
    if to in TOOLS:
        kinds = [min(kinds, key=["ner", "pos", "ws"].index)]
    return whole_file(map(writer(to, {"ws"} if to == "segmented" else kinds), records, count(1)), to)


def whole_file(records: Iterator[str], to: Target) -> Iterator[str]:
    """What a `writer` gave, with all that the format needs around it."""
    return as_array(records) if to == "label_studio" else records


def writer(to: Target, kinds: Collection[Kind], scheme: Scheme | None = None) -> Callable[[Labelled, int], str]:
    """Takes a record and its number. Raises InputError rather than write what would be read back otherwise."""
    holds_one = to in TOOLS or (to in MARKS and "ner" in kinds)
    if (to == "segmented" and {*kinds} != {"ws"}) or (holds_one and len(kinds) > 1):
        raise InputError(f"{to} has no place for {' and '.join(kinds)}. Choose conll, conllu or jsonl.")

    def lines(record: Labelled, number: int) -> str:
        record = record if "ner" in kinds else record._replace(entities=())
        if to == "jsonl":
            return json_line(_with_spans(record, kinds))
        if to == "tokens" or to == "dataset":
            return json_line({"text": record.text, **table(record, kinds, scheme)})
        text = UNREADABLE.sub("\ufffd", record.text)
        if to in TOOLS:
            return json_line(TOOLS[to](text, spans_of(record, *kinds))) if text.strip() else ""
        written = plain_lines(record._replace(text=BREAKS.sub(" ", text)), number)
        return LEADING_MARK.sub("\ufffd", written) if "\ufeff" in text else written

    def plain_lines(record: Labelled, number: int) -> str:
        if to == "conllu":
            return _conllu(record, number, kinds, scheme)
        if to == "conll":
            return _columns(record, kinds, scheme)
        words = " ".join(_tagged_words(record, to, kinds, scheme) if to in ("word/tag", "word_tag") else _words(record))
        return " " * needed_quotes(words) + words + "\n"  # or its own quotes would be read as a spreadsheet's

    return lines


def json_line(row: dict[str, Any]) -> str:
    return LEFT_RAW_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(row, ensure_ascii=False)) + "\n"


def _with_spans(record: Labelled, kinds: Collection[Kind]) -> dict[str, Any]:
    def objects(spans: Sequence[Span], key: str | None) -> list[dict[str, Any]]:
        return [
            {"text": record.text[start:end], "start": start, "end": end} | ({key: label} if key else {})
            for start, end, label in spans
        ]

    row: dict[str, Any] = {"text": record.text}
    if "ws" in kinds or "pos" in kinds:
        row["words"] = objects(record.words, "pos" if "pos" in kinds else None)
    elif any(end - start > 1 for start, end, _ in record.words):
        row["tokens"] = objects(record.words, None)
    return row | {"entities": objects(record.entities, "label")} if "ner" in kinds else row


def _conllu(record: Labelled, number: int, kinds: Collection[Kind], scheme: Scheme | None) -> str:
    if "ws" in kinds:
        check_all_words(record)
    annotations = [Annotation("POS", "pos", record.words if "pos" in kinds else (), "upos")]
    annotations += [Annotation("NER", "ner", record.entities)] * ("ner" in kinds)
    return new_sentence(number, record.text, record.words, annotations, scheme)


def _columns(record: Labelled, kinds: Collection[Kind], scheme: Scheme | None) -> str:
    columns = table(record, kinds, scheme)
    if any(token.split()[0] == DOCUMENT_START for token in columns["tokens"] if DOCUMENT_START in token):
        raise cannot_hold(f"{DOCUMENT_START} as a token")
    for token in columns["tokens"] if "#" in record.text else ():
        if " " in token and (TABBED_COMMENT.match(f"{token}\t_") or METADATA.match(token)):
            raise cannot_hold(f"the token {token!r:.60}, which looks like a comment")
    columns["tokens"] = [_quoted(token) if needed_quotes(token) else token for token in columns["tokens"]]
    return "".join(["\t".join(row) + "\n" for row in zip(*columns.values(), strict=True)]) + "\n"


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _words(record: Labelled) -> list[str]:
    check_all_words(record)
    words = [record.text[start:end] for start, end, _ in record.words]
    if spaced := [word for word in words if len(word.split()) > 1]:
        raise cannot_hold(f"the space in the word {spaced[0]!r}")
    return words


def _tagged_words(record: Labelled, to: Format, kinds: Collection[Kind], scheme: Scheme | None) -> Iterator[str]:
    for token, tag in zip(*table(record, kinds, scheme).values(), strict=True):
        word = token + MARKS[to] + tag
        match = TAGGED_WORDS[to].fullmatch(word)
        if not match or match["tag"] != tag or len(word.split()) > 1:
            raise cannot_hold(f"the word {token!r} with the tag {tag!r}")
        yield word

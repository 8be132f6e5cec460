"""The files of `slgan predict`: texts in a line at a time, and results out a record at a time."""

import json
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic_core import to_json

from slgan_mt.data.readers import Reader
from slgan_mt.data.readers.corpus import error_at
from slgan_mt.data.readers.lines import COMPRESSIONS, ENCODING_HINT, plain_suffix
from slgan_mt.data.sentence import UNKNOWN, Kind, Sentence, Source, Span, Unit, gaps
from slgan_mt.data.token_table import VISIBLE
from slgan_mt.data.writers import LEFT_RAW_IN_JSON, Labelled, json_line, write
from slgan_mt.encoding.units import split_units
from slgan_mt.errors import InputError
from slgan_mt.tagging.decoder import Result
from slgan_mt.tagging.tagger import Tagger, Text

_UNDECODED = re.compile("[\udc80-\udcff]")
_NEEDS_ESCAPES = re.compile(f"{LEFT_RAW_IN_JSON.pattern}|[\ud800-\udfff]")
_UNREADABLE = OSError, EOFError, lzma.LZMAError, zlib.error


def read_texts(path: Path | None, encoding: str, given: bool, unit: Unit) -> Iterator[Text]:
    """Raw texts or, with `given`, texts with their words. A CoNLL file gives its sentences."""
    if path and plain_suffix(path) in (".conll", ".conllu"):
        for (text, tokens, words), _, _ in Reader(Source(path, "ws", unit, encoding=encoding)):
            tokens = tuple(word[:2] for word in words) if words and not gaps(text, words) else tokens
            yield Sentence(text, tokens, None) if given else text
    else:
        for text in _lines(path, encoding):
            yield Sentence(text, tuple(word.span() for word in VISIBLE.finditer(text)), None) if given else text


def format_of(output: Path | None) -> str:
    name = plain_suffix(output or Path()).lstrip(".")
    return name if name in ("conllu", "conll", "html") else "jsonl"


def written(results: Iterable[Result], to: str, tagger: Tagger, given: bool) -> Iterator[str]:
    if to == "jsonl":
        return map(_json_line, results)
    if to == "html":
        from slgan_mt.tagging.page import Line, Mark, page

        def marks(spans: list[Result], key: str) -> list[Mark]:
            return [Mark(span["start"], span["end"], span[key], span["score"]) for span in spans]

        lines = (
            Line("", each["text"], marks(each["words"], "pos"), marks(each["entities"], "label")) for each in results
        )
        return page("Tagged text", ([line] for line in lines), [f"Tasks: {', '.join(tagger.tasks.values())}"])
    kinds: set[Kind] = {*tagger.tasks}
    if to == "text" and kinds == {"ner"} and not given:
        raise InputError("The model finds no words, only entities. Choose jsonl, conllu, conll or html.")
    records = (_labelled(result, tagger.spec.unit == "word") for result in results)
    if to == "text":
        return write(records, "segmented", kinds)
    # Both formats end a sentence with a blank line, so a text with no word has no place in them.
    return write((each for each in records if each.text.strip()), "conllu" if to == "conllu" else "conll", kinds)


def _lines(path: Path | None, encoding: str) -> Iterator[str]:
    """From a file or standard input. Unlike a labelled file's, a line may be of any length and hold any character."""
    name, source = (path, path) if path else (Path("<stdin>"), os.dup(sys.stdin.fileno()))
    is_json, opener = plain_suffix(name) == ".jsonl", COMPRESSIONS.get(name.suffix.lower(), open)
    try:
        with opener(source, "rt", encoding=encoding, errors="surrogateescape") as file:
            for number, line in enumerate(file, 1):
                if _UNDECODED.search(line):
                    raise error_at(name, number, f"not {encoding} text; {ENCODING_HINT}")
                line = line.removesuffix("\n").removeprefix("\ufeff" * (number == 1))
                if not is_json:
                    yield line
                elif line.strip():
                    yield _text_field(line, name, number)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{name}: not read as {encoding} ({error}); {ENCODING_HINT}") from None
    except _UNREADABLE as error:
        raise InputError(f"{name}: cannot be read ({error}); check the path and the file") from None


def _json_line(result: Result) -> str:
    """Beside a GPU, the standard library's writer would be most of the host's work."""
    return json_line(result) if _NEEDS_ESCAPES.search(result["text"]) else to_json(result).decode() + "\n"


def _text_field(line: str, path: Path, number: int) -> str:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise error_at(path, number, f"not JSON ({error})") from None
    if not isinstance(row, dict) or not isinstance(row.get("text"), str):
        raise error_at(path, number, 'no string under "text"')
    return row["text"]


def _labelled(result: Result, word_units: bool) -> Labelled:
    words = [Span(word["start"], word["end"], word["pos"] or UNKNOWN) for word in result["words"]]
    if word_units and not words:
        _, starts, ends = split_units(result["text"], "word")
        words = [Span(start, end, UNKNOWN) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    return Labelled(
        result["text"], words, [Span(each["start"], each["end"], each["label"]) for each in result["entities"]]
    )

"""What `slgan predict` reads: a text a line, JSON Lines, or the sentences of a labelled file."""

import json
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, get_args

from slgan_mt.data.readers import Reader
from slgan_mt.data.readers.conllu import is_conllu
from slgan_mt.data.readers.corpus import error_at
from slgan_mt.data.readers.lines import COMPRESSIONS, ENCODING_HINT, blocks, plain_suffix, read_lines
from slgan_mt.data.sentence import Kind, Sentence, Source, Unit, gaps
from slgan_mt.data.token_table import VISIBLE
from slgan_mt.errors import InputError

_UNDECODED = re.compile("[\udc80-\udcff]")
_UNREADABLE = OSError, EOFError, lzma.LZMAError, zlib.error
_TAGGED_TOKEN = re.compile(r"\S+(?:[\t ]+\S+){0,4}?[\t ]+(?:[BIMESLU][-_]\S+|[OBIMES_])(?:\t\S+)*|\S+\t[A-Z]{1,6}\$?")
_HEAD = 50  # lines that tell whether a file is labelled


class Input(NamedTuple):
    text: str | Sentence  # a `Sentence` where its words are given
    fields: dict[str, Any] = {}  # noqa: RUF012  # the other fields of its row, or what is wrong with its line
    failed: bool = False
    is_sentence: bool = False  # its file says so, and it stays one
    conllu: tuple[list[str], list[int]] | None = None  # its lines, and each word's index among them


def read_inputs(path: Path | None, encoding: str, given: bool, unit: Unit) -> Iterator[Input]:
    """Raw texts or, with `given`, texts with their words. A line that cannot be read takes its place as a failure."""
    if path and (plain_suffix(path) in (".conll", ".conllu") or _is_labelled(path, encoding)):
        yield from _sentences(path, encoding, given, unit)
        return
    name = path or Path("<stdin>")
    for number, line in enumerate(_lines(path, encoding), 1):
        try:
            if _UNDECODED.search(line):
                raise InputError(f"not {encoding} text; {ENCODING_HINT}")
            if plain_suffix(name) == ".jsonl" and not line.strip():
                continue
            fields = _row(line) if plain_suffix(name) == ".jsonl" else {"text": line}
        except InputError as error:
            yield Input("", {"error": str(error_at(name, number, str(error))), "line": number}, failed=True)
            continue
        text = fields["text"]
        yield Input(
            Sentence(text, tuple(word.span() for word in VISIBLE.finditer(text)), None) if given else text, fields
        )


def _row(line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON ({error})") from None
    if not isinstance(row, dict) or not isinstance(row.get("text"), str):
        raise InputError('no string under "text"')
    return row


def _lines(path: Path | None, encoding: str) -> Iterator[str]:
    """From a file or standard input. Only LF ends a line, which may be of any length and hold any character."""
    name, source = (path, path) if path else (Path("<stdin>"), os.dup(sys.stdin.fileno()))
    opener = COMPRESSIONS.get(name.suffix.lower(), open)
    try:
        with opener(source, "rt", encoding=encoding, errors="surrogateescape", newline="\n") as file:
            for number, line in enumerate(file, 1):
                yield line.removesuffix("\n").removesuffix("\r").removeprefix("\ufeff" * (number == 1))
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{name}: not read as {encoding} ({error}); {ENCODING_HINT}") from None
    except _UNREADABLE as error:
        raise InputError(f"{name}: cannot be read ({error}); check the path and the file") from None


def _is_labelled(path: Path, encoding: str) -> bool:
    """Whether nearly every line is a token with its tags."""
    if not path.is_file() or plain_suffix(path) == ".jsonl":
        return False
    head = [line.strip()[:1000] for line in islice(_lines(path, encoding), _HEAD)]
    rows = [line for line in head if line and not line.startswith("#")]
    return len(rows) > 1 and (
        is_conllu(rows) or sum(bool(_TAGGED_TOKEN.fullmatch(row)) for row in rows) > 0.8 * len(rows)
    )


def _sentences(path: Path, encoding: str, given: bool, unit: Unit) -> Iterator[Input]:
    reader, located = _reader(path, encoding, unit)
    in_place = given and is_conllu(list(islice(read_lines(path, encoding), _HEAD)))
    original = blocks((line if line.strip() else "" for line in read_lines(path, encoding)), path)
    for sentence, _, line in located:
        text, tokens, words = sentence
        if reader.source.kind != "ner" and words and not gaps(text, words):  # the tokens may be characters
            tokens = tuple(word[:2] for word in words)
        conllu = None
        if in_place:
            numbers, lines = next(block for block in original if line in block[0])
            conllu = lines, [numbers.index(reader.line_at(sentence, start)) for start, _ in tokens]
        yield Input(Sentence(text, tokens, None) if given else text, is_sentence=True, conllu=conllu)


def _reader(path: Path, encoding: str, unit: Unit) -> tuple[Reader, Iterator[tuple[Sentence, str, int]]]:
    """For whichever kind of label the file has. If it has none, the error is that of reading its words."""
    for kind in get_args(Kind):
        with suppress(InputError):
            located = iter(reader := Reader(Source(path, kind, unit, encoding=encoding)))
            return reader, chain([next(located)], located)
    reader = Reader(Source(path, "ws", unit, encoding=encoding))
    return reader, iter(reader)

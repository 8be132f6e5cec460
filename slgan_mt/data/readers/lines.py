"""From a path to lines of text, a part of the file at a time."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO

from slgan_mt.data.readers.corpus import error_at
from slgan_mt.errors import InputError

MAX_LENGTH = 1_000_000  # of a line in characters, and of a sentence in lines
PART = MAX_LENGTH  # characters read at once; the first part is the head, which the layout is told from
FEW_LINES = 100
COMPRESSIONS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
ARCHIVE = f"an archive; unpack it, or compress each file as {', '.join(COMPRESSIONS)}"
BINARY = {  # by suffix: what the file is, and what to do about it
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar", ".zst"), ARCHIVE),
    **dict.fromkeys((".xlsx", ".ods"), "a workbook; save the sheet as CSV in UTF-8"),
    ".spacy": "a spaCy DocBin; write `doc.to_json()` of each document on a line",
}
ENCODING_HINT = "set `encoding` to that of the file, such as gb18030, cp950, cp932, cp949, cp1252 or utf-16"
NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # bytes that cannot be decoded arrive as these surrogates
# Files joined with `cat` keep a mark each. One that fills a whole cell is a token.
LATER_BYTE_ORDER_MARK = re.compile("\n\ufeff(?![\t ])")
BLANK_LINE = re.compile(r"\n[^\S\n]+(?=\n)")


def plain_suffix(path: Path) -> str:
    """That of the file before it was compressed."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Only CR and LF end a line: `str.splitlines` would also cut a record at U+2028 or U+0085."""
    return chain.from_iterable(text.split("\n")[1:-1] for text in _whole_lines(read_parts(path, encoding), path))


def head_and_lines(text_parts: Iterable[str], path: Path) -> tuple[list[str], Iterator[str]]:
    """The first lines, and all of them. A line of nothing but whitespace comes empty."""
    parts = (BLANK_LINE.sub("\n", text).split("\n")[1:-1] for text in _whole_lines(text_parts, path))
    head: list[str] = []
    while not any(head) and (part := next(parts, None)) is not None:
        head += part
    if len(head) < FEW_LINES:  # a last line without a line break comes as a part of its own
        head += next(parts, [])
    return head, chain(head, chain.from_iterable(parts))


def blocks(lines: Iterable[str], path: Path) -> Iterator[tuple[range, list[str]]]:
    """Each run of lines that are not empty, after their numbers, counted from 1."""
    number = 1
    for filled, group in groupby(lines, bool):
        block = list(islice(group, MAX_LENGTH + 1 if filled else None))
        if filled and len(block) > MAX_LENGTH:
            raise error_at(path, number, f"a sentence of over {MAX_LENGTH:,} lines; end each with a blank line")
        if filled:
            yield range(number, number + len(block)), block
        number += len(block)


def read_parts(path: Path, encoding: str) -> Iterator[str]:
    """The text in parts that end anywhere, with LF for every line break and no byte order mark at its start."""
    held = ""
    for index, part in enumerate(chain(read_verbatim(path, encoding), [""])):
        text = held + (part if index else part.removeprefix("\ufeff"))
        cut = len(text.rstrip("\r")) if part else len(text)  # a CR at the very end may be half of a line break
        text, held = text[:cut], text[cut:]
        if "\r" in text:
            text = re.sub("\r+\n?", "\n", text) if "\r\r\n" in text else text.replace("\r\n", "\n").replace("\r", "\n")
        if text:
            yield text


def read_verbatim(path: Path, encoding: str) -> Iterator[str]:
    """The text in parts, with every character that offsets may count."""
    number = 1
    for part in _decoded(path, encoding):
        line_break = "\n" if "\n" in part else "\r"
        if not _is_text(part) and (bad := NOT_TEXT.search(part)):
            line, cause = part.count(line_break, 0, bad.start()), "a NUL character, so " * (bad[0] == "\0")
            raise error_at(path, number + line, f"{cause}not {encoding} text; {ENCODING_HINT}")
        yield part
        number += part.count(line_break)


def _is_text(part: str) -> bool:
    """Several times as fast as a search for NOT_TEXT."""
    try:
        part.encode("utf-16")
    except UnicodeEncodeError:
        return False
    return "\0" not in part


def _whole_lines(parts: Iterable[str], path: Path) -> Iterator[str]:
    """Parts that hold whole lines, each between two line feeds."""
    number, rest = 1, ""
    for part in chain(parts, [""]):
        text = rest + (part or "\n" * bool(rest))
        cut = text.rfind("\n") + 1
        text, rest = text[:cut], text[cut:]
        if (text.find("\n") if text else len(rest)) > MAX_LENGTH:  # later lines are shorter than a part
            raise error_at(path, number, f"a line of over {MAX_LENGTH:,} characters; split it into sentences")
        yield LATER_BYTE_ORDER_MARK.sub("\n", "\n" + text) if "\ufeff" in text else "\n" + text
        number += text.count("\n")


def _decoded(path: Path, encoding: str) -> Iterator[str]:
    if binary := BINARY.get(plain_suffix(path)):
        raise InputError(f"{path}: is {binary}")
    opener = COMPRESSIONS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline="") as file:
            while part := file.read(PART):
                yield part
    except LookupError as error:
        raise InputError(f"{path}: no encoding is called {encoding!r}; {ENCODING_HINT}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: not {encoding} text ({error}); {ENCODING_HINT}") from error
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({cause}); check the path and the file") from error

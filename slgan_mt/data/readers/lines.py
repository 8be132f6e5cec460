"""From a path to lines of text."""

import re
from itertools import pairwise

from slgan_mt.data.readers.corpus import error_at
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError

ENCODING_HINT = "set `encoding` to that of the file, such as gb18030, cp950, cp932, cp949, cp1252 or utf-16"
# Files joined with `cat` keep a mark each. One that fills a whole cell is a token.
LATER_BYTE_ORDER_MARK = re.compile("\n\ufeff(?![\t ])")


def load(source: Source) -> bytes:
    try:
        return source.path.read_bytes()
    except OSError as error:
        raise InputError(f"{source.path}: cannot be read ({error.strerror}); check the path") from error


def decode(data: bytes, source: Source) -> list[str]:
    """Only CR and LF end a line: `str.splitlines` would also cut a record at U+2028 or U+0085."""
    try:
        text = data.decode(source.encoding)
    except LookupError as error:
        raise InputError(f"{source.path}: no encoding is called {source.encoding!r}; {ENCODING_HINT}") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise error_at(source, line, f"not {source.encoding} text; {ENCODING_HINT}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise error_at(source, line, f"a NUL character, so not {source.encoding} text; {ENCODING_HINT}")
    text = re.sub("\r+\n?" if "\r\r\n" in text else "\r\n?", "\n", text.removeprefix("\ufeff"))
    return LATER_BYTE_ORDER_MARK.sub("\n", text).removesuffix("\n").split("\n")


def blocks(lines: list[str]) -> list[range]:
    """The numbers, counted from 1, of each run of lines that hold more than whitespace."""
    breaks = [0, *(number for number, line in enumerate(lines, 1) if not line or line.isspace()), len(lines) + 1]
    return [range(before + 1, after) for before, after in pairwise(breaks) if after > before + 1]

"""The rows of a JSON file, be they one a line, indented, or in an array.

The standard library parses each. It is fed a part of the file at a time, so that memory stays flat and every row
has a line to be named by, which streaming parsers do not give.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from slgan_mt.data.readers.corpus import error_at
from slgan_mt.data.readers.lines import MAX_LENGTH
from slgan_mt.data.readers.rows import Row

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
JSON_START = re.compile(rf"\s*(\[\s*)?(\{{\s*{_STRING}\s*:|\[\s*{_STRING}\s*,\s*\{{)|\s*\[\s*\]\s*$")
ARRAY_OF_ROWS = re.compile(r"\[(?=\s*[\[\]{])")  # unlike spaCy's pair, which starts with its text
BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")
ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def json_rows(parts: Iterator[str], path: Path) -> Iterator[tuple[int, Row]]:
    for line, value in _values(parts, path):
        match value:
            case dict():
                yield line, value
            case [str(text), dict(annotations)]:  # as spaCy's training examples are written
                yield line, {**annotations, "text": text}
            case _:
                raise error_at(path, line, f"expected a JSON object for each sentence, found {value!r:.60}")


def _values(parts: Iterator[str], path: Path) -> Iterator[tuple[int, Any]]:
    decode = json.JSONDecoder().raw_decode
    text, start, end, line, in_array = "", 0, 0, 1, False
    while True:
        following = BETWEEN_ROWS.match(text, end).end()  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, following), following
        if text.startswith("]", start) if in_array else ARRAY_OF_ROWS.match(text, start):
            in_array, end = not in_array, start + 1
            continue
        try:
            value, end = decode(text, start)
            if ESCAPED_SURROGATE.search(text, start, end):
                json.dumps(value, ensure_ascii=False).encode()  # fails on half of a pair, which is no text
        except json.JSONDecodeError as error:
            is_long = len(text) - start > MAX_LENGTH
            if not is_long and (part := next(parts, None)):  # the row may go on in the next part
                text, start, end = text[start:] + part, 0, 0
                continue
            if start == len(text) and not in_array:
                return
            raise error_at(path, line, _fault(error, start, line, is_long)) from None
        except (ValueError, RecursionError) as error:
            raise error_at(path, line, f"not valid JSON ({error})") from None
        yield line, value


def _fault(error: json.JSONDecodeError, start: int, line: int, is_long: bool) -> str:
    if is_long and (error.pos - start > MAX_LENGTH - 10 or error.msg.startswith("Unterminated")):
        return f"a JSON value of over {MAX_LENGTH:,} characters; write an array with an object for each sentence"
    if start == len(error.doc):
        return "not valid JSON (the array is never closed); is the file cut short?"
    line += error.doc.count("\n", start, error.pos)
    return f"not valid JSON ({error.msg.removesuffix(' at')} on line {line}, at {error.doc[error.pos :][:20]!r})"

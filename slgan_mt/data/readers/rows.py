"""Rows of named fields, from JSON or a dataset, that hold a list of tokens and lists of tags."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from slgan_mt.data.readers.corpus import Record, error_at, named_columns
from slgan_mt.data.sentence import UNKNOWN, Kind, Source
from slgan_mt.errors import InputError

Row = dict[str, Any]

SAMPLE_ROWS = 200
TOKEN_FIELDS = ("tokens", "words")
TAG_FIELDS: dict[Kind, tuple[str, ...]] = {
    "ws": ("ws_tags",),
    "pos": ("pos_tags", "upos", "pos", "xpos", "tags", "labels", "label"),
    "ner": ("ner_tags", "ner", "ner_labels", "tags", "labels", "label"),
}


def sample_rows(rows: Iterator[tuple[int, Row]]) -> tuple[list[Row], Iterator[tuple[int, Row]]]:
    """The first rows, and all of them."""
    first = list(islice(rows, SAMPLE_ROWS))
    return [row for _, row in first], chain(first, rows)


def lists_of(sample: list[Row], kinds: Any) -> list[str]:
    """The fields that hold a list of such items in some row."""
    lists = ((name, value) for row in sample for name, value in row.items() if isinstance(value, list))
    return list(dict.fromkeys(name for name, value in lists if value and isinstance(value[0], kinds)))


def tag_field(sample: list[Row], source: Source) -> str | None:
    found = lists_of(sample, str | int | None)
    wanted = named_columns(source.column)[:1] or TAG_FIELDS[source.kind]
    return next((str(name) for name in wanted if name in found), None)


def read_tokens(sample: list[Row], rows: Iterable[tuple[int, Row]], source: Source) -> Iterator[Record]:
    words = next((name for name in TOKEN_FIELDS if name in lists_of(sample, str)), None)
    field = tag_field(sample, source)
    if words is None or (field is None and (source.kind != "ws" or source.column is not None)):
        names = ", ".join(dict.fromkeys(name for row in sample for name in row))
        if names == "text" and source.file.is_dir():  # `load_dataset` has taken the files for raw text
            raise InputError(f"{source.file}: is a folder; name a file in it, or several as {source.file / '*.txt'}")
        if len(sample) == 1 and "text" not in sample[0] and (lists := lists_of(sample, list | dict)):
            raise InputError(
                f"{source.file}: is one object without a `text`; if `{lists[0]}` holds the rows, save it alone"
            )
        raise InputError(
            f"{source.file}: found neither `tokens` with {source.kind} tags nor `text` with {source.kind} spans; "
            f"set `column` to the field that holds them, out of: {names}"
        )
    # Word tags are told by what they look like. Parts of speech may stand on the words that they make.
    others = [name for name in lists_of(sample, str | int) if name in chain(*TAG_FIELDS.values())]
    fields = dict.fromkeys([field, *map(str, named_columns(source.column)[1:])] if field else others)
    if missing := [name for name in fields if name not in lists_of(sample, str | int | None)]:
        raise InputError(f"{source.file}: no row has tags in `{missing[0]}`; check `column`")
    if source.kind == "pos" and "ws_tags" in others:
        fields["ws_tags"] = None
    for line, row in rows:
        tokens, text = row.get(words), row.get("text")
        if not isinstance(tokens, list) or not set(map(type, tokens)) <= {str}:
            raise error_at(source.file, line, f"`{words}` must be a list of strings, as in the other rows")
        yield Record(
            [line] * len(tokens),
            [token.strip() or token or " " for token in tokens],
            {name: _tags(row, name, len(tokens), source, line) for name in fields},
            [text] if isinstance(text, str) else [],
        )


def _tags(row: Row, name: str, count: int, source: Source, line: int) -> list[str]:
    tags = row.get(name)
    if tags is None:
        return [UNKNOWN] * count
    if not isinstance(tags, list) or len(tags) != count or not set(map(type, tags)) <= {str, int, type(None)}:
        raise error_at(source.file, line, f"`{name}` must be a list with a tag for each of the {count} tokens")
    return [UNKNOWN if tag in (None, "", -1, -100) else " ".join(str(tag).split()) for tag in tags]

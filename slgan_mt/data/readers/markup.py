"""What a corpus has written into its tokens and tags: it is undone, or refused by name."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from slgan_mt.data.readers.corpus import Column, Record, error_at, first_tokens, named_columns, share, take_sample
from slgan_mt.data.sentence import UNKNOWN, Source
from slgan_mt.errors import InputError

SAMPLE_LINES = 100
LANGUAGE_PREFIX = re.compile(r"^(?:[a-z]{2,3}(?:-[a-z]+)*|simple):")  # WikiANN: `en:Paris`
WORD_PIECE = re.compile(r"(##|▁|Ġ)[^\W_]+|[^\W_]+@@")
INNER_UNDERSCORE = re.compile(r"(?<=[^\s_])_(?=[^\s_])")
JOINED_SYLLABLES = re.compile(r"[^\W\d_][\u0300-\u036f]*_[^\W\d_]")
VIETNAMESE = re.compile("[ơưƠƯẠ-ỹ\u0309\u031b\u0323]")
ACCENTED = re.compile("[À-ɏ]")
INLINE_ENTITY = re.compile(
    r"""\{\{\w+:[^{}]+\}\}                       # {{PER:Ann}}
      | <(\w+)(\ [^<>]*)?>[^<>]+</\1>            # <PER>Ann</PER>
      | <[^<>:]+:[A-Z]+> | <START:\w+>           # <Ann:PER>, and OpenNLP
      | \[[@$][^][]+\#\w+\*\] | \[[^][]+\]\(\w+\)  # [@Ann#PER*], [Ann](PER)
      | \[[A-Z]{3,}\ [^][]+\]                    # [PER Ann]
    """,
    re.VERBOSE,
)


def refuse_inline_entities(lines: list[str], source: Source) -> None:
    lines = lines[:SAMPLE_LINES]
    found = [match[0] for match in map(INLINE_ENTITY.search, lines) if match]
    if len(found) > 0.25 * len(lines):
        raise InputError(
            f"{source.file}: entities are marked inline, as in {found[0]!r:.60}, and that markup is not read; "
            "write JSON with a `text` and its `entities`"
        )


def without_markup(records: Iterator[Record], source: Source) -> Iterator[Record]:
    sample = take_sample(records)
    tokens, records = first_tokens(sample), chain(sample, records)
    if not sample:
        return records
    _refuse_word_pieces(sample, tokens, source)
    if len(tokens) > 1 and all(map(LANGUAGE_PREFIX.match, tokens)):
        records = map(_without_prefix, records)
    if source.underscores == "space":
        records = map(_with_spaces, records)
    elif source.underscores is None:
        _refuse_joined_syllables(tokens, source)
    if source.tag_names and (columns := _numbered_columns(sample, source)):
        records = (_with_names(record, columns, source) for record in records)
    return records


def tag_name(number: str, names: Sequence[str]) -> str:
    if number == UNKNOWN or number in ("-1", "-100"):
        return UNKNOWN
    if not number.isdecimal() or int(number[:9]) >= len(names):
        raise InputError(f"the tag {number!r:.60} has no name; `tag_names` names the numbers 0 to {len(names) - 1}")
    return names[int(number)]


def _refuse_word_pieces(sample: list[Record], tokens: list[str], source: Source) -> None:
    pieces = list(filter(WORD_PIECE.fullmatch, tokens))
    is_framed = share(record.tokens[0] == "[CLS]" for record in sample) > 0.5
    if is_framed or (len(set(pieces)) > 1 and len(pieces) > 0.02 * len(tokens) and not source.format):
        examples = " and ".join(["[CLS]"] * is_framed + pieces[:1])
        raise InputError(
            f"{source.file}: tokens such as {examples} are a tokenizer's word pieces; join them into words"
        )


def _refuse_joined_syllables(tokens: list[str], source: Source) -> None:
    joined = [token for token in tokens if "_" in token and JOINED_SYLLABLES.search(token)]
    if len(joined) > 0.02 * len(tokens) and (VIETNAMESE.search("".join(tokens)) or ACCENTED.search("".join(joined))):
        raise InputError(
            f"{source.file}: underscores seem to join the syllables of words such as {joined[0]!r:.60}; "
            "set `underscores` to space, or to keep if the text to be tagged has them too"
        )


def _without_prefix(record: Record) -> Record:
    return record._replace(tokens=[LANGUAGE_PREFIX.sub("", token) or " " for token in record.tokens])


def _with_spaces(record: Record) -> Record:
    spaced = partial(INNER_UNDERSCORE.sub, " ")
    return record._replace(tokens=list(map(spaced, record.tokens)), texts=list(map(spaced, record.texts)))


def _numbered_columns(sample: list[Record], source: Source) -> list[Column]:
    """Those that `tag_names` is for. The other files of a task may have the names already."""
    named = named_columns(source.column)
    found = [
        column
        for column in sample[0].columns
        if column in (named or [column])
        and share(tag.isdecimal() for record in sample for tag in record.columns[column] if tag != UNKNOWN) > 0.5
    ]
    if len(found) > 1 and not named:
        raise InputError(f"{source.file}: columns {' and '.join(map(str, found))} hold numbers; set `column`")
    return found


def _with_names(record: Record, columns: list[Column], source: Source) -> Record:
    try:
        named = {key: [tag_name(tag, source.tag_names or ()) for tag in record.columns[key]] for key in columns}
    except InputError as error:
        raise error_at(source.file, record.lines[0], str(error)) from None
    return record._replace(columns=record.columns | named)

"""Choose the tags that answer a task, by what each column holds."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import chain, islice
from typing import NamedTuple

from slgan_mt.data.readers.corpus import SAMPLE_TOKENS, Column, Record, first_tokens, share
from slgan_mt.data.readers.schemes import OUTSIDE, TAG, split_tag
from slgan_mt.data.sentence import UNKNOWN, WORD, Kind, Source
from slgan_mt.data.splitting import UNSPACED_SCRIPT
from slgan_mt.errors import InputError

MANY_TOKENS = 100  # so many are not all one character long, or all inside entities, by chance
PHRASES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT"}


class Holds(Enum):
    NOTHING = auto()  # _ _ _
    PLAIN_TAGS = auto()  # NN VV
    WORD_TAGS = auto()  # B E S
    JOINT_TAGS = auto()  # B-NN E-NN S-VV
    ENTITIES = auto()  # B-PER I-PER O
    CHUNKS = auto()  # B-NP I-NP O


PREFERENCES: dict[Kind, list[Holds]] = {
    "ws": [Holds.WORD_TAGS, Holds.JOINT_TAGS],
    "pos": [Holds.PLAIN_TAGS, Holds.JOINT_TAGS, Holds.NOTHING],
    "ner": [Holds.ENTITIES, Holds.JOINT_TAGS, Holds.CHUNKS, Holds.NOTHING],
}
EXAMPLES: dict[Kind, str] = {"pos": "parts of speech, such as NN or B-NN", "ner": "entity tags, such as B-PER and O"}


class Tagging(NamedTuple):
    """Where a file's answers stand."""

    column: Column | None  # None: each token is a word
    whole: bool  # each token is a span and its tag the label, with no scheme
    blank: Sequence[Column] = ()  # the columns that have held nothing so far
    words: Column | None = None  # the word tags that plain tags stand on

    def tags(self, record: Record) -> Sequence[str]:
        if self.column is None:
            return [WORD] * len(record.tokens)
        if self.words is None:
            return record.columns[self.column]
        pairs = zip(record.columns[self.words], record.columns[self.column], strict=True)
        return [UNKNOWN if UNKNOWN in pair else "-".join(pair) for pair in pairs]

    def revised(self, records: list[Record], source: Source) -> "Tagging":
        """A column that was blank at the head of the file may turn out to be the one."""
        if all(set(record.columns[column]) == {UNKNOWN} for column in self.blank for record in records):
            return self
        revised = choose_tags(records, source)
        if revised.column != self.column and self.column not in self.blank:
            raise InputError(f"{source.path}: column {revised.column} is blank at first, with tags later; set `column`")
        return revised


def choose_tags(records: list[Record], source: Source) -> Tagging:
    holds = {column: _holds(records, column) for column in records[0].columns}
    blank = [column for column in holds if holds[column] is Holds.NOTHING and source.column in (None, column)]
    if source.kind == "ws":
        column = None if source.scheme == "plain" else _word_column(records, holds, source)
        return Tagging(column, column is None, blank)
    column = _choose(holds, source)
    if column is None:
        found = "".join(f"; column {number} starts with {tags[0]!r}" for number, tags in records[0].columns.items())
        advice = "set `column` if one does, or check `kind` and `format`"
        if source.kind == "ner" and any(OUTSIDE in tags for record in records for tags in record.columns.values()):
            advice += "; for entity tags without a prefix, set `scheme` to plain"
        raise InputError(f"{source.path}: no column holds {EXAMPLES[source.kind]}{found}; {advice}")
    if source.kind == "pos" and source.scheme != "plain":
        _refuse_entities(records, column, holds, source)
    if source.kind == "ner" or source.scheme == "plain" or holds[column] not in (Holds.PLAIN_TAGS, Holds.WORD_TAGS):
        return Tagging(column, source.kind == "pos" and source.scheme == "plain", blank)
    words = next((other for other in holds if holds[other] is Holds.WORD_TAGS and other != column), None)
    return Tagging(column, words is None, blank, words)


def doubts(records: list[Record], tagging: Tagging, source: Source) -> Iterator[str]:
    """What can be meant, but is more often a wrong setting."""
    if source.kind == "ws" or len(first_tokens(records)) < MANY_TOKENS:
        return
    joined = first_tokens([record for record in records if not record.texts])
    if (source.unit, source.join) == ("char", None) and joined and are_spaced_words(joined):
        yield "its words are joined without spaces; set `unit` to word, or `join` to a space"
    if source.kind == "ner" and source.column is None and _holds(records, tagging.column or 0) is Holds.JOINT_TAGS:
        yield "no token has the tag O, as with parts of speech; check `kind`, or set `column` if these are entities"


def are_spaced_words(tokens: Sequence[str]) -> bool:
    """Whether they are words, of a script that has spaces between them."""
    return share(map(UNSPACED_SCRIPT.search, tokens)) < 0.3 and share(len(token) == 1 for token in tokens) < 0.9


def _word_column(records: list[Record], holds: dict[Column, Holds], source: Source) -> Column | None:
    is_long = len(first_tokens(records)) >= MANY_TOKENS
    if holds and (column := _choose(holds, source)):
        _refuse_entities(records, column, holds, source)
        may_be_entities = holds[column] is Holds.JOINT_TAGS and not is_long and not _mostly_characters(records)
        if source.column or not may_be_entities:
            return column
    if holds and all(len(token) == 1 for token in first_tokens(records)):
        if set(holds.values()) == {Holds.NOTHING}:
            return next(iter(holds))
        if is_long or set(holds.values()) == {Holds.ENTITIES}:
            raise InputError(
                f"{source.path}: every token is one character and no column holds word tags (B, M, E, S); "
                "set `column` if one does, or check `kind`"
            )
    return None


def _refuse_entities(records: list[Record], column: Column, holds: dict[Column, Holds], source: Source) -> None:
    tags = chain.from_iterable(record.columns[column] for record in records)
    if holds[column] is Holds.ENTITIES and any(len(tag) > 1 for tag in tags):
        wanted = "word tags" if source.kind == "ws" else "parts of speech"
        raise InputError(f"{source.path}: column {column} holds entity tags, not {wanted}; leave `column` unset")


def _choose(holds: dict[Column, Holds], source: Source) -> Column | None:
    if source.column is not None:
        if source.column not in holds:
            columns = ", ".join(map(str, holds)) or "none"
            raise InputError(f"{source.path}: `column` is {source.column}, but the columns with tags are: {columns}")
        return source.column
    bare_entities = (source.kind, source.scheme) == ("ner", "plain")
    for wanted in [Holds.ENTITIES, Holds.PLAIN_TAGS, Holds.NOTHING] if bare_entities else PREFERENCES[source.kind]:
        found = [column for column in holds if holds[column] is wanted]
        if len(found) > 1 and wanted is not Holds.NOTHING:
            columns = " and ".join(map(str, found))
            raise InputError(f"{source.path}: columns {columns} could each hold the {source.kind} tags; set `column`")
        if found:
            return found[0]
    return None


def _holds(records: list[Record], column: Column) -> Holds:
    pairs = (pair for record in records for pair in zip(record.tokens, record.columns[column], strict=True))
    tags = list(islice((tag for token, tag in pairs if tag != UNKNOWN and not token.isspace()), SAMPLE_TOKENS))
    if not tags:
        return Holds.NOTHING
    if share(map(TAG.fullmatch, tags)) <= 0.5:
        return Holds.PLAIN_TAGS
    heads, labels = zip(*filter(None, map(split_tag, tags)), strict=True)
    if share(label in PHRASES for label in labels if label) > 0.5 and not _mostly_characters(records):
        return Holds.CHUNKS
    if OUTSIDE in heads:
        return Holds.ENTITIES
    if share(labels) > 0.5:
        return Holds.JOINT_TAGS
    # `m`, `e` and `s` are parts of speech too.
    starts_words = "B" in tags or ({"B", "S"} & set(heads) and _mostly_characters(records))
    return Holds.WORD_TAGS if starts_words and len(heads) > 0.8 * len(tags) else Holds.PLAIN_TAGS


def _mostly_characters(records: list[Record]) -> bool:
    """Character files often keep a number or a Latin word in one piece."""
    return share(len(token) == 1 for token in first_tokens(records)) > 0.7

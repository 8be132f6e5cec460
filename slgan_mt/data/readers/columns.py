"""Choose the tags that answer a task, by what each column holds."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import chain, islice, pairwise
from typing import NamedTuple, NoReturn

from slgan_mt.data.readers.corpus import SAMPLE_TOKENS, Column, Record, error_at, first_tokens, named_columns, share
from slgan_mt.data.readers.schemes import ENTITY_TAG, OUTSIDE, TAG, split_tag, why_not_plain
from slgan_mt.data.sentence import MAX_LEVELS, UNKNOWN, WORD, Kind, Source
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
    inner: Sequence[Column] = ()  # further levels of entities

    @property
    def setting(self) -> Column | None:
        """The value of `column` that chooses the same."""
        return "+".join(map(str, [self.column, *self.inner])) if self.inner else self.column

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
            raise InputError(f"{source.file}: column {revised.column} is blank at first, with tags later; set `column`")
        return revised


def choose_tags(records: list[Record], source: Source) -> Tagging:
    holds = {column: _holds(records, column) for column in records[0].columns}
    named = named_columns(source.column)[:1]
    blank = [column for column in holds if holds[column] is Holds.NOTHING and column in (named or holds)]
    if source.kind == "ws":
        column = None if source.scheme == "plain" else _word_column(records, holds, source)
        return Tagging(column, column is None, blank)
    column, *inner = _choose(records, holds, source) or _refuse_all(records, source)
    if source.kind == "ner":
        _check_prefixes(records, column, source)
        return Tagging(column, False, blank, inner=inner)
    if source.scheme != "plain":
        _refuse_entities(records, column, holds, source)
    if source.scheme == "plain" or holds[column] not in (Holds.PLAIN_TAGS, Holds.WORD_TAGS):
        return Tagging(column, source.scheme == "plain", blank)
    words = next((other for other in holds if holds[other] is Holds.WORD_TAGS and other != column), None)
    return Tagging(column, words is None, blank, words)


def doubts(records: list[Record], tagging: Tagging, source: Source) -> Iterator[str]:
    """What can be meant, but is more often a wrong setting."""
    if source.kind == "ws" or len(first_tokens(records)) < MANY_TOKENS:
        return
    joined = first_tokens([record for record in records if not record.texts])
    if source.join is None and not source.separator and joined and are_spaced_words(joined):
        yield "its words are joined without spaces; set `unit` to word, or `join` to a space"
    if source.kind == "ner" and source.column is None and _holds(records, tagging.column or 0) is Holds.JOINT_TAGS:
        yield "no token has the tag O, as with parts of speech; check `kind`, or set `column` if these are entities"


def are_spaced_words(tokens: Sequence[str]) -> bool:
    """Whether they are words, of a script that has spaces between them."""
    return share(map(UNSPACED_SCRIPT.search, tokens)) < 0.3 and share(len(token) == 1 for token in tokens) < 0.9


def _word_column(records: list[Record], holds: dict[Column, Holds], source: Source) -> Column | None:
    is_long = len(first_tokens(records)) >= MANY_TOKENS
    for column in _choose(records, holds, source) if holds else ():
        _refuse_entities(records, column, holds, source)
        may_be_entities = holds[column] is Holds.JOINT_TAGS and not is_long and not _mostly_characters(records)
        if source.column or not may_be_entities:
            return column
    if holds and all(len(token) == 1 for token in first_tokens(records)):
        if set(holds.values()) == {Holds.NOTHING}:
            return next(iter(holds))
        if is_long or set(holds.values()) == {Holds.ENTITIES}:
            raise InputError(
                f"{source.file}: every token is one character and no column holds word tags (B, M, E, S); "
                "set `column` if one does, or check `kind`"
            )
    return None


def _refuse_entities(records: list[Record], column: Column, holds: dict[Column, Holds], source: Source) -> None:
    if holds[column] is Holds.ENTITIES and any(len(tag) > 1 for tag in _tags(records, column)):
        wanted = "word tags" if source.kind == "ws" else "parts of speech"
        raise InputError(f"{source.file}: column {column} holds entity tags, not {wanted}; leave `column` unset")


def _refuse_all(records: list[Record], source: Source) -> NoReturn:
    columns = records[0].columns
    found = "".join(f"; column {number} starts with {tags[0]!r}" for number, tags in columns.items())
    advice = "set `column` if one does, or check `kind` and `format`"
    if source.kind == "ner" and columns:
        advice = f"{_entity_advice(_tags(records, [*columns][-1]), source)}; otherwise {advice}"
    raise InputError(f"{source.file}: no column holds {EXAMPLES[source.kind]}{found}; {advice}")


def _check_prefixes(records: list[Record], column: Column, source: Source) -> None:
    """A file that mixes tags with and without prefixes is left to the decoder, which names the line."""
    tags = _tags(records, column)
    if source.scheme == "plain":
        fault = why_not_plain(tags, source)
    else:
        labelled = {tag for tag in set(tags) if tag.upper() not in (OUTSIDE, UNKNOWN)}
        has_prefixes = any(ENTITY_TAG.fullmatch(tag) or tag in ("B", "I") for tag in labelled)
        fault = None if has_prefixes or all(map(TAG.fullmatch, labelled)) else _entity_advice(tags, source)
    if fault:
        cells = (cell for record in records for cell in zip(record.lines, record.columns[column], strict=True))
        line, tag = next((line, tag) for line, tag in cells if tag.upper() not in (OUTSIDE, UNKNOWN))
        raise error_at(source.file, line, f"column {column} has {tag!r:.60}: {fault}")


def _entity_advice(tags: Sequence[str], source: Source) -> str:
    return why_not_plain(tags, source) or "the tags have no prefix; if they name entities, set `scheme` to plain"


def _choose(records: list[Record], holds: dict[Column, Holds], source: Source) -> list[Column]:
    """One column, or none, or one for each level of nested entities."""
    if named := named_columns(source.column):
        if not holds.keys() >= set(named):
            columns = ", ".join(map(str, holds)) or "none"
            raise InputError(f"{source.file}: `column` is {source.column}, but the columns with tags are: {columns}")
        if len(named) > (MAX_LEVELS if source.kind == "ner" else 1):
            raise InputError(
                f"{source.file}: `column` is {source.column}; only entities nest, {MAX_LEVELS} deep at most"
            )
        return named
    bare_entities = (source.kind, source.scheme) == ("ner", "plain")
    for wanted in [Holds.ENTITIES, Holds.PLAIN_TAGS, Holds.NOTHING] if bare_entities else PREFERENCES[source.kind]:
        found = [column for column in holds if holds[column] is wanted]
        if len(found) > 1 and wanted is not Holds.NOTHING:
            may_nest = wanted is Holds.ENTITIES and len(found) <= MAX_LEVELS
            if may_nest and all(_nests(_tags(records, a), _tags(records, b)) for a, b in pairwise(found)):
                return found
            columns = " and ".join(map(str, found))
            nested = f", to {found[0]}+{found[1]} if they are levels of nested entities" * may_nest
            raise InputError(
                f"{source.file}: columns {columns} could each hold the {source.kind} tags; set `column`{nested}"
            )
        if found:
            return found[:1]
    return []


def _nests(outer: Sequence[str], inner: Sequence[str]) -> bool:
    """As in GermEval. A column of predictions would repeat the outer tags, and one of finer labels their prefixes."""
    pairs = [pair for pair in zip(outer, inner, strict=True) if pair[1] not in (OUTSIDE, UNKNOWN)]
    has_own_bounds = share(a[0] != b[0] for a, b in zip(outer, inner, strict=True) if a != OUTSIDE) > 0.3
    return has_own_bounds and share(a == OUTSIDE for a, _ in pairs) < 0.05 and share(a == b for a, b in pairs) < 0.5


def _tags(records: list[Record], column: Column) -> list[str]:
    return list(chain.from_iterable(record.columns[column] for record in records))


def _holds(records: list[Record], column: Column) -> Holds:
    pairs = (pair for record in records for pair in zip(record.tokens, record.columns[column], strict=True))
    tags = list(islice((tag for token, tag in pairs if tag != UNKNOWN and not token.isspace()), SAMPLE_TOKENS))
    if not tags:
        return Holds.NOTHING
    if share(map(split_tag, tags)) <= 0.5:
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

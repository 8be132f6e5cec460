"""What the formats yield, what `read` returns, and how both point at a line."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

from slgan_mt.data.sentence import Sentence, Source
from slgan_mt.errors import InputError

NO_TAG = "_"
LINES_NAMED = 5
SAMPLE_TOKENS = 5000  # enough to tell a layout


class Record(NamedTuple):
    """A sentence as its file has it, before its tags are given a meaning."""

    lines: Sequence[int]  # of each token, counted from 1
    tokens: Sequence[str]
    columns: dict[int, Sequence[str]]  # a tag for each token, by the number of the column
    texts: Sequence[str] = ()  # what the file says of the raw text, the best evidence first


class Corpus(NamedTuple):
    sentences: list[Sentence]
    notes: list[str]  # warnings, ready to print


def error_at(source: Source, line: int, message: str) -> InputError:
    return InputError(f"{source.path}, line {line}: {message}")


def count_note(source: Source, what: str, lines: Sequence[int]) -> list[str]:
    """One warning that counts `lines` and names the first few, or none."""
    if not lines:
        return []
    distinct = sorted(set(lines))
    named = ", ".join(map(str, distinct[:LINES_NAMED])) + (", …" if len(distinct) > LINES_NAMED else "")
    return [f"{source.path}: {what}: {len(lines)} ({'line' if len(distinct) == 1 else 'lines'} {named})"]


def first_tokens(records: list[Record]) -> list[str]:
    return list(islice(chain.from_iterable(record.tokens for record in records), SAMPLE_TOKENS))


def share(votes: Iterable[object]) -> float:
    """The fraction that is true. Layouts are told by majority, so that a typo is reported and changes nothing else."""
    counted = [bool(vote) for vote in votes]
    return sum(counted) / max(len(counted), 1)

"""What the formats yield, what reading returns, and how both point at a line."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from slgan_mt.data.sentence import Format, Scheme, Sentence
from slgan_mt.errors import InputError

LINES_NAMED = 5
SAMPLE_TOKENS = 5000  # enough to tell a layout

Column = int | str
Run = tuple[int, int, str]  # first token, token after the last, label


class Record(NamedTuple):
    """A sentence as its file has it, before its tags are given a meaning."""

    lines: Sequence[int]  # of each token, counted from 1
    tokens: Sequence[str]
    columns: dict[Column, Sequence[str]]  # a tag for each token, by the number or name of the column
    texts: Sequence[str] = ()  # what the file says of the raw text, the best evidence first
    groups: Sequence[Run] = ()  # of words in brackets, with a tag of their own


class Corpus(NamedTuple):
    sentences: list[Sentence]
    notes: list[str]  # warnings, ready to print


class Layout(NamedTuple):
    """How a file was read, as the settings that would read it so."""

    format: Format
    column: Column | None = None
    scheme: Scheme | None = None

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self._asdict().items() if value is not None)


class LineCounter:
    """Counts something in a file, and keeps the first lines that have it."""

    def __init__(self, count: int = 0, lines: Iterable[int] = ()) -> None:
        self.count, self.lines = count, set(lines)

    def add(self, line: int) -> None:
        self.count += 1
        if len(self.lines) <= LINES_NAMED:
            self.lines.add(line)

    def __add__(self, other: "LineCounter") -> "LineCounter":
        return LineCounter(self.count + other.count, self.lines | other.lines)

    def __str__(self) -> str:
        named = ", ".join(map(str, sorted(self.lines)[:LINES_NAMED])) + ", …" * (len(self.lines) > LINES_NAMED)
        return f"{self.count} ({'line' if len(self.lines) == 1 else 'lines'} {named})"


def named_columns(column: Column | None) -> list[Column]:
    """The setting `column` joins the levels of nested entities with +."""
    parts = [] if column is None else column.split("+") if isinstance(column, str) else [column]
    return [int(part) if isinstance(part, str) and part.isdecimal() else part for part in parts]


def error_at(path: Path, line: int, message: str) -> InputError:
    return InputError(f"{path}, line {line}: {message}")


def take_sample(records: Iterator[Record]) -> list[Record]:
    """The next records, as many as a layout can be told from."""
    sample, tokens = [], 0
    for record in records:
        sample.append(record)
        if (tokens := tokens + len(record.tokens)) >= SAMPLE_TOKENS:
            break
    return sample


def first_tokens(records: list[Record]) -> list[str]:
    return list(islice(chain.from_iterable(record.tokens for record in records), SAMPLE_TOKENS))


def whole_number(value: Any) -> int | None:
    """Also as a table or a data frame leaves it: `"12"`, `12.0`, `1.2E+01`."""
    try:
        return int(number) if (number := float(value)).is_integer() else None
    except (OverflowError, TypeError, ValueError):
        return None


def share(votes: Iterable[object]) -> float:
    """The fraction that is true. Layouts are told by majority, so that a typo is reported and changes nothing else."""
    counted = list(map(bool, votes))
    return sum(counted) / max(len(counted), 1)

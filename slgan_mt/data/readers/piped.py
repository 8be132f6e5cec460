"""A sentence a line, with | between its words, as in Thai corpora, or between a word and its tags, as in WikiNER."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from slgan_mt.data.readers.corpus import SAMPLE_TOKENS, Record, error_at, share
from slgan_mt.data.readers.segmented import detect_tag_mark
from slgan_mt.data.readers.spreadsheet import CSV_ROW, QUOTED, unquoted
from slgan_mt.data.sentence import Format, Source
from slgan_mt.errors import InputError

PIPE = "|"
TAGGED_ITEM = re.compile(r"[^|]+(\|[!-{]+){1,3}")
NO_SENTENCE = re.compile(r"```\w*|sep=\||[^|]+\|{2,}")  # a Markdown fence, or a spreadsheet's separator or title
BEST_MARKUP = re.compile(r"</?(NE|AB|POEM)>")  # around the names, abbreviations and poems of the Thai BEST corpus


def detect_pipes(sample: list[str]) -> Format | None:
    if share(PIPE in line and "\t" not in line.strip() for line in sample) < 0.5:
        return None
    items = _first_items(sample)
    if share(map(TAGGED_ITEM.fullmatch, items)) > 0.9 and len(items) > len(sample):
        return "word|tag"
    is_table = share(map(CSV_ROW.fullmatch, sample)) > 0.5 and _has_one_width(sample)
    pipes = sum(item.count(PIPE) for item in items)
    return "piped" if pipes >= 0.5 * sum(item != PIPE for item in items) > 0 and pipes > 1 and not is_table else None


def read_piped(head: list[str], lines: Iterable[str], source: Source) -> Iterator[Record]:
    """A space between two pipes belongs to the text, and one beside a word does not."""
    if detect_tag_mark(line.replace(PIPE, " ") for line in head):
        raise InputError(f"{source.file}: words that have tags are parted by |; put spaces between them")
    for number, line in enumerate(lines, 1):
        if (PIPE not in line and len(line.split()) > 1) or NO_SENTENCE.fullmatch(line.strip()):
            raise error_at(source.file, number, f"no | parts the words of {line[:60]!r}, as in the other lines")
        cells = BEST_MARKUP.sub("", line).strip().split(PIPE)
        if all(map(QUOTED.fullmatch, cells)):  # by a spreadsheet
            cells = list(map(unquoted, cells))
        if words := [cell.strip() or " " for cell in cells if (cell.strip() if source.separator else cell)]:
            yield Record([number] * len(words), words, {})


def read_piped_tags(head: list[str], lines: Iterable[str], source: Source) -> Iterator[Record]:
    [(count, _)] = Counter(item.count(PIPE) for item in _first_items(head)).most_common(1)
    for number, line in enumerate(lines, 1):
        rows = [item.rsplit(PIPE, count) for item in line.split()]
        for row in rows:
            if len(row) <= count or not all(row):
                found = f"{PIPE.join(row)!r:.60} lacks a word or one of the {count} tags that the others have"
                raise error_at(source.file, number, found)
        if rows:
            tokens, *tags = zip(*rows, strict=True)
            yield Record([number] * len(rows), tokens, dict(enumerate(tags, 2)))


def _first_items(lines: Iterable[str]) -> list[str]:
    return list(islice((item for line in lines for item in line.split()), SAMPLE_TOKENS))


def _has_one_width(lines: list[str]) -> bool:
    return Counter(line.count(PIPE) for line in lines).most_common(1)[0][1] > 0.7 * len(lines)

"""Column files: a token a line, its tags beside it, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from slgan_mt.data.readers.corpus import (
    SAMPLE_TOKENS,
    Column,
    Record,
    error_at,
    first_tokens,
    share,
    take_sample,
    whole_number,
)
from slgan_mt.data.readers.lines import blocks
from slgan_mt.data.readers.schemes import TAG
from slgan_mt.data.readers.spreadsheet import QUOTED, misarranged, needed_quotes, unquoted
from slgan_mt.data.sentence import UNKNOWN, Source
from slgan_mt.errors import InputError

Cells = tuple[str, ...]

RAW_TEXT = re.compile(r"\s*#\s*text\s*=(.*)")
METADATA = re.compile(r"\s*#\s*(new(doc|par)\b|[\w.]+ = |(text|sent_id)\s*=)")
HEADING = re.compile(
    r"(sent|sentence)?[ _]?(id|#)|index|words?|tokens?|form|lemma|char|text|tags?|labels?"
    r"|([ux]?pos|ner?|chunk|entity|bio|iob)([ _-]?(tag|label)s?)?|序号|字符?|单?词|词语|词性|标签|标注|实体"
)
CHARACTER_AND_POSITION = re.compile(r"(\D+|\d)([0-9]+)")
UNIVERSAL_NER_WIDTH = 5
DOCUMENT_START = "-DOCSTART-"
COUNTING = list(map(str, range(1, 1000)))


def split_cells(line: str) -> Cells:
    """Tabs part the cells where a line has any, so a token may hold spaces or be one."""
    line = line.rstrip()
    separator = "\t" if "\t" in line else " " if " " in line else "\u3000"
    cells = tuple(cell.strip() or cell for cell in line.split(separator) if cell)
    if separator == "\t" and len(cells) > 1 and QUOTED.fullmatch(cells[-1]):
        # Quotes are ordinary characters, but no tag has them: a spreadsheet has quoted this row.
        return tuple(map(unquoted, cells))
    return cells


def tidy_columns(lines: list[str], width: int) -> list[Sequence[str]] | None:
    """All columns in one split, where the lines need no closer look: each has `width` cells, without whitespace."""
    cells = " \0 ".join([*lines, ""]).split()  # no text has a NUL
    *columns, ends = (cells[index :: width + 1] for index in range(width + 1))
    if len(cells) != (width + 1) * len(lines) or ends.count("\0") != len(lines):
        return None
    return None if "#" in "".join(columns[0]) or '"' in "".join(columns[-1]) else [*columns]


def counts_from_one(cells: Sequence[str]) -> bool:
    """A quick yes for all but the longest sentences."""
    return cells == COUNTING[: len(cells)]


def raw_texts(lines: Iterable[str]) -> list[str]:
    return [match[1].strip() for match in map(RAW_TEXT.fullmatch, lines) if match]


def read_conll(head: list[str], lines: Iterable[str], source: Source) -> Iterator[Record]:
    distinct = Counter(islice(filter(None, head), SAMPLE_TOKENS))
    rows = [line for line in distinct if not _may_be_comment(line)]
    widths: Counter[int] = Counter()
    for line in rows or distinct:
        widths[len(split_cells(line))] += distinct[line]
    if source.kind == "ner" and any("\t" in line.strip() for line in rows):
        del widths[1]  # a spreadsheet in which only the entities were filled in
    width = max(widths, key=lambda width: (widths[width], width))
    tabbed = share("\t" in line for line in rows) > 0.5

    heading: list[str] = []
    records = _records(lines, width, tabbed, heading, source)
    if not (sample := take_sample(records)):
        return records
    dropped: set[Column] = set()
    if width > 1 and _is_indexed(sample):
        sample = [_without_index(record, source) for record in sample]
        records = (_without_index(record, source) for record in records)
        if width == UNIVERSAL_NER_WIDTH and source.column is None and _holds_tags(sample, 3):
            dropped = {4, 5}  # an older tag and the annotator's name would pass for entities and parts of speech
    if fault := misarranged(sample, width, source):
        raise InputError(f"{source.path}: {fault}")
    records = chain(sample, records)
    if _has_positions(sample):
        records = (_without_positions(record, source) for record in records)
    names = {number: name for number, name in enumerate(heading, 1) if name == source.column}
    return (_renamed(record, names, dropped) for record in records) if names or dropped else records


def _records(lines: Iterable[str], width: int, tabbed: bool, heading: list[str], source: Source) -> Iterator[Record]:
    """Fills `heading` if the first row is one."""
    is_first = True
    for block, own in _sentence_blocks(lines, source):
        start = 0
        while start < len(own) and _is_comment(own[start], width, tabbed):
            start += 1
        texts = raw_texts(own[:start])
        if is_first and start < len(own):
            is_first, row = False, _row(own[start], block[start], width, source)
            if width > 1 and _is_heading(row, source):
                heading += row
                start += 1
        if start < len(own):
            rows = (_row(own[index], block[index], width, source) for index in range(start, len(own)))
            tokens, *tags = tidy_columns(own[start:], width) or zip(*rows, strict=True)
            yield Record(block[start:], tokens, dict(enumerate(tags, 2)), texts)


def _sentence_blocks(lines: Iterable[str], source: Source) -> Iterator[tuple[range, list[str]]]:
    for block, own in blocks(lines, source.path):
        if '"' in (text := "".join(own)) and "\t" in text:
            own = ["\t".join(unquoted(c) if needed_quotes(c) else c for c in line.split("\t")) for line in own]
        suspects = enumerate(own) if DOCUMENT_START in text else ()
        breaks = [index for index, line in suspects if line.split()[0] == DOCUMENT_START]
        for before, after in pairwise([-1, *breaks, len(own)]):
            yield block[before + 1 : after], own[before + 1 : after]


def _is_heading(row: Cells, source: Source) -> bool:
    return source.column in row[1:] or all(HEADING.fullmatch(cell.lower()) for cell in row)


def _renamed(record: Record, names: dict[int, str], dropped: set[Column]) -> Record:
    columns = {names.get(int(key), key): tags for key, tags in record.columns.items() if key not in dropped}
    return record._replace(columns=columns)


def _may_be_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _is_comment(line: str, width: int, tabbed: bool) -> bool:
    """`#` and `#hashtag` are tokens wherever the line is shaped like the other rows."""
    if not _may_be_comment(line):
        return False
    row = split_cells(line)
    spaced_among_tabbed = tabbed and "\t" not in line.rstrip() and not TAG.fullmatch(row[-1])
    return len(row) != width or spaced_among_tabbed or _is_metadata(line)


def _is_metadata(line: str) -> bool:
    """`#text=1` and `#newdoc` are tokens before a tab."""
    return METADATA.match(line) is not None and not re.match(r"\S+\t\S", line)


def _row(line: str, number: int, width: int, source: Source) -> Cells:
    if _is_metadata(line):
        raise error_at(source.path, number, "a comment inside a sentence; is a blank line missing before it?")
    row = split_cells(line)
    if len(row) == width:
        return row
    if len(row) == width - 1 and line[0].isspace():
        return (" ", *row)  # the token is a space
    if len(words := line.split()) == width:
        return tuple(words)  # tabs and spaces on one line
    found = f"expected {width} columns like the other lines, found {len(row)} in {line[:60]!r}"
    advice = "fill each empty cell, with O or _" if len(row) < width and "\t" in line else "fix the line"
    raise error_at(source.path, number, f"{found}; {advice}, or set `format` if this is not a column file")


def _is_indexed(records: list[Record]) -> bool:
    if share(whole_number(token) is not None for token in first_tokens(records)) <= 0.9 or _holds_tags(records, 2):
        return False
    pairs = (pair for record in records for pair in pairwise(map(whole_number, record.tokens)))
    steps = [following - index for index, following in pairs if index is not None and following is not None]
    return share(step == 1 for step in steps) > 0.5 if steps else not records[0].columns[2][0].isupper()


def _holds_tags(records: list[Record], column: int) -> bool:
    return share(cell == UNKNOWN or TAG.fullmatch(cell) for record in records for cell in record.columns[column]) > 0.5


def _without_index(record: Record, source: Source) -> Record:
    first = whole_number(record.tokens[0])
    indices = () if counts_from_one(record.tokens) else zip(record.lines, record.tokens, strict=True)
    for expected, (line, index) in enumerate(indices, 1 if first is None else first):
        if whole_number(index) != expected:
            found = f"expected token {expected}, found {index}"
            raise error_at(source.path, line, f"{found}; is a line or a break missing?")
    columns = dict(record.columns)
    return record._replace(tokens=columns.pop(2), columns=columns)


def _has_positions(records: list[Record]) -> bool:
    """Whether each character is followed by its place in its word, as in Weibo NER's `科0`, `技1`."""
    tokens = first_tokens(records)
    starts_a_word = any(len(token) == 2 and not token[0].isdigit() and token[1] == "0" for token in tokens)
    return starts_a_word and share(map(CHARACTER_AND_POSITION.fullmatch, tokens)) > 0.9


def _without_positions(record: Record, source: Source) -> Record:
    """The positions become word tags, under the number of the column that they were in."""
    characters, word_tags = [], []
    for line, token in zip(record.lines, record.tokens, strict=True):
        if not (match := CHARACTER_AND_POSITION.fullmatch(token)):
            raise error_at(source.path, line, f"{token!r} lacks the position number that the other characters have")
        characters.append(match[1])
        word_tags.append("I" if match[2].strip("0") else "B")
    return record._replace(tokens=characters, columns={1: word_tags, **record.columns})

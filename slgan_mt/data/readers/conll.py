"""Column files: a token a line, its tags beside it, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from slgan_mt.data.readers.corpus import NO_TAG, Record, error_at, first_tokens, share
from slgan_mt.data.readers.lines import blocks
from slgan_mt.data.readers.schemes import ENTITY_TAG, TAG
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError

Row = tuple[str, ...]

RAW_TEXT = re.compile(r"\s*#\s*text\s*=(.*)")
METADATA = re.compile(r"\s*#\s*(new(doc|par)\b|[\w.]+ = |(text|sent_id)\s*=)")
HEADING = re.compile(r"id|index|words?|tokens?|form|char|text|([ux]?pos|ner?|chunk)([ _]tags?)?|tags?|labels?")
QUOTED = re.compile(r'"([^"]|"")+"')
CHARACTER_AND_POSITION = re.compile(r"(\D+|\d)([0-9]+)")
UNIVERSAL_NER_WIDTH = 5


def split_cells(line: str) -> Row:
    """Tabs part the cells where a line has any, so a token may hold spaces or be one."""
    line = line.rstrip()
    separator = "\t" if "\t" in line else " " if " " in line else "\u3000"
    cells = tuple(cell.strip() or cell for cell in line.split(separator) if cell)
    if separator == "\t" and len(cells) > 1 and QUOTED.fullmatch(cells[-1]):
        # Quotes are ordinary characters, but no tag has them: a spreadsheet has quoted this row.
        return tuple(cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell for cell in cells)
    return cells


def raw_texts(lines: Iterable[str]) -> list[str]:
    return [match[1].strip() for match in map(RAW_TEXT.fullmatch, lines) if match]


def read_conll(lines: list[str], source: Source) -> list[Record]:
    cells = {line: split_cells(line) for line in dict.fromkeys(lines)}  # lines repeat, a hundredfold in character files
    widths = Counter(len(cells[line]) for line in lines if cells[line] and not _may_be_comment(line))
    width = max(widths or Counter(map(len, cells.values())), key=lambda width: (widths[width], width))
    plain_rows = {line: row for line, row in cells.items() if len(row) == width and not _may_be_comment(line)}
    tabbed = share("\t" in line for line in plain_rows) > 0.5

    records: list[Record] = []
    for block in _without_document_starts(lines):
        own_lines = lines[block.start - 1 : block.stop - 1]
        comments = 0
        while comments < len(block) and _is_comment(own_lines[comments], width, tabbed):
            comments += 1
        numbers = block[comments:]
        rows = [plain_rows.get(lines[number - 1]) or _odd_row(lines, number, width, source) for number in numbers]
        if not records and rows and width > 1 and all(HEADING.fullmatch(cell.lower()) for cell in rows[0]):
            numbers, rows = numbers[1:], rows[1:]
        if rows:
            tokens, *tags = zip(*rows, strict=True)
            records.append(Record(numbers, tokens, dict(enumerate(tags, 2)), raw_texts(own_lines[:comments])))

    if width > 1 and _is_indexed(records):
        records = [_without_index(record, source) for record in records]
        if width == UNIVERSAL_NER_WIDTH and source.column is None and _holds_tags(records, 3):
            # Its last two columns, an older tag and the annotator's name, would pass for entities and parts of speech.
            records = [record._replace(columns={3: record.columns[3]}) for record in records]
    if width > 1 and share(map(ENTITY_TAG.fullmatch, first_tokens(records))) > 0.9:
        raise InputError(f"{source.path}: the tags come before the tokens; put the tokens in the first column")
    if _has_positions(records):
        records = [_without_positions(record, source) for record in records]
    return records


def _without_document_starts(lines: list[str]) -> list[range]:
    return blocks(["" if "-DOCSTART-" in line and line.split()[0] == "-DOCSTART-" else line for line in lines])


def _may_be_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _is_comment(line: str, width: int, tabbed: bool) -> bool:
    """`#` and `#hashtag` are tokens wherever the line is shaped like the other rows."""
    if not _may_be_comment(line):
        return False
    row = split_cells(line)
    spaced_among_tabbed = tabbed and "\t" not in line.rstrip() and not TAG.fullmatch(row[-1])
    return len(row) != width or spaced_among_tabbed or METADATA.match(line) is not None


def _odd_row(lines: list[str], number: int, width: int, source: Source) -> Row:
    line = lines[number - 1]
    if METADATA.match(line):
        raise error_at(source, number, "a comment inside a sentence; is a blank line missing before it?")
    row = split_cells(line)
    if len(row) == width:
        return row
    if len(row) == width - 1 and line[0].isspace():
        return (" ", *row)  # the token is a space
    if len(words := line.split()) == width:
        return tuple(words)  # tabs and spaces on one line
    found = f"expected {width} columns like the other lines, found {len(row)} in {line[:60]!r}"
    raise error_at(source, number, f"{found}; fix the line, or set `format` if this is not a column file")


def _is_indexed(records: list[Record]) -> bool:
    if share(map(str.isdecimal, first_tokens(records))) <= 0.9 or _holds_tags(records, 2):
        return False
    pairs = (pair for record in records for pair in pairwise(record.tokens) if all(map(str.isdecimal, pair)))
    steps = [int(following) - int(index) for index, following in pairs]
    return share(step == 1 for step in steps) > 0.5 if steps else not records[0].columns[2][0].isupper()


def _holds_tags(records: list[Record], column: int) -> bool:
    return share(cell == NO_TAG or TAG.fullmatch(cell) for record in records for cell in record.columns[column]) > 0.5


def _without_index(record: Record, source: Source) -> Record:
    first = int(record.tokens[0]) if record.tokens[0].isdecimal() else 1
    for expected, (line, index) in enumerate(zip(record.lines, record.tokens, strict=True), first):
        if not index.isdecimal() or int(index) != expected:
            raise error_at(source, line, f"expected token {expected}, found {index}; is a line or a break missing?")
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
            raise error_at(source, line, f"{token!r} lacks the position number that the other characters have")
        characters.append(match[1])
        word_tags.append("I" if int(match[2]) else "B")
    return record._replace(tokens=characters, columns={1: word_tags, **record.columns})

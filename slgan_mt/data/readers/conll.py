"""Column files: a token a line, its tags beside it, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, islice, pairwise

from slgan_mt.data.readers.corpus import (
    SAMPLE_TOKENS,
    Column,
    Record,
    error_at,
    first_tokens,
    named_columns,
    share,
    take_sample,
    whole_number,
)
from slgan_mt.data.readers.lines import blocks
from slgan_mt.data.readers.schemes import ENTITY_TAG, TAG
from slgan_mt.data.readers.spreadsheet import (
    QUOTED,
    SENTENCE_HEADING,
    misarranged,
    needed_quotes,
    numbered_blocks,
    sentence_column,
    unquoted,
)
from slgan_mt.data.sentence import UNKNOWN, Source
from slgan_mt.errors import InputError

Cells = tuple[str, ...]
Block = tuple[Sequence[int], list[str]]  # the numbers of a sentence's lines, and the lines

RAW_TEXT = re.compile(r"\s*#\s*text\s*=(.*)")
METADATA = re.compile(r"\s*#\s*(new(doc|par)\b|[\w.:-]+ = |(text|sent_id)\s*=)")
SENTENCE_METADATA = re.compile(r"\s*#\s*(new(doc|par)|text|sent_id|\S*doc(ument)?(_id)?)\b")
TABBED_COMMENT = re.compile(r"\s*#+ +\S[^\t]*\t\s*\S")  # KLUE: `## id<TAB>sentence`
HEADING = re.compile(
    r"(sent|sentence)?[ _]?(id|idx|#)|index|misc|nel?-[a-z-]+|words?|tokens?|form|lemma|char|text|tags?|labels?"
    r"|([ux]?pos|ner?|chunk|entity|bio|iob)([ _-]?(tag|label)s?)?|序号|字符?|单?词|词语|词性|标签|标注|实体"
)
TOKEN_HEADING = re.compile("words?|tokens?|form|字符?|单?词|词语")
CHARACTER_AND_POSITION = re.compile(r"(\D+|\d)([0-9]+)")
UNIVERSAL_NER_WIDTH = 5
DOCUMENT_START = "-DOCSTART-"
COUNTING = list(map(str, range(1, 1000)))


@dataclass
class Table:
    """What the head of a file shows of its rows."""

    width: int
    tabbed: bool  # most rows have a tab
    single_tabs: bool  # and just one between two cells
    numbered: bool  # most rows start with a number
    heading: list[str] = field(default_factory=list)  # filled when the first row is read, if that is one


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


def has_single_tabs(rows: Iterable[str], width: int) -> bool:
    """Whether one tab parts two cells, so that two tabs hold an empty cell and are not there to line up the columns."""
    return width > 1 and share(row.strip().count("\t") == width - 1 and row[0] != "\t" for row in rows) > 0.5


def check_no_empty_cell(numbers: Sequence[int], lines: list[str], width: int, source: Source) -> None:
    """Beside an extra cell, or a space in a token, an empty cell would shift the tags and keep their number."""
    if "\t\t" not in "\t".join(["", *lines, ""]):
        return
    for number, line in zip(numbers, lines, strict=True):
        token, *tags = cells = line.split("\t")[:width]
        filled = split_cells(line)
        if "" in tags and not _may_be_comment(line) and not (len(filled) == width == 2 and TAG.fullmatch(filled[1])):
            advice = "fill each empty cell, with O or _, and keep one tab between two cells"
            raise error_at(source.file, number, f"column {cells.index('', 1) + 1} is empty in {line[:60]!r}; {advice}")
        # An editor may have trimmed a token that was a space, but no entity starts with a space.
        if not token and (len(filled) >= width or any(tag.startswith(("B-", "S-", "U-")) for tag in tags)):
            raise error_at(source.file, number, f"the token is empty in {line[:60]!r}; fill it in, or delete the line")


def counts_from_one(cells: Sequence[str]) -> bool:
    """A quick yes for all but the longest sentences."""
    return cells == COUNTING[: len(cells)]


def raw_texts(lines: Iterable[str]) -> list[str]:
    return [match[1].strip() for match in map(RAW_TEXT.fullmatch, lines) if match]


def read_conll(head: list[str], lines: Iterable[str], source: Source) -> Iterator[Record]:
    rows = list(islice((line for line in head if line and not _may_be_comment(line)), SAMPLE_TOKENS))
    sentences: Iterable[Block]
    if (numbering := sentence_column(head, source)) is None:
        sentences = blocks(lines, source.file)
    else:
        rows = [line for _, block in numbered_blocks(rows, numbering, source.file) for line in block]
        sentences = numbered_blocks(lines, numbering, source.file)
    table = _table(rows or list(islice(filter(None, head), SAMPLE_TOKENS)), source)
    width, records = table.width, _records(sentences, table, source)
    if numbering == 0:
        records = map(_without_first_column, records)
    if not (sample := take_sample(records)):
        return records
    dropped: set[Column] = {numbering + 1} if numbering else set()
    if sample[0].columns and _is_indexed(sample):
        sample = [_without_index(record, source) for record in sample]
        records = (_without_index(record, source) for record in records)
        if width == UNIVERSAL_NER_WIDTH and numbering is None and source.column is None and _holds_tags(sample, 3):
            dropped = {4, 5}  # an older tag and the annotator's name would pass for entities and parts of speech
    if fault := misarranged(sample, width, source):
        raise InputError(f"{source.file}: {fault}")
    _check_token_heading(table.heading, sample[0], source)
    records = chain(sample, records)
    if _has_positions(sample):
        records = (_without_positions(record, source) for record in records)
    names = {number: name for number, name in enumerate(table.heading, 1) if name in named_columns(source.column)}
    return (_renamed(record, names, dropped) for record in records) if names or dropped else records


def _table(rows: list[str], source: Source) -> Table:
    distinct, widths = Counter(rows), Counter[int]()
    for line, count in distinct.items():
        widths[len(split_cells(line))] += count
    if source.kind == "ner" and any("\t" in line.strip() for line in distinct):
        del widths[1]  # a spreadsheet in which only the entities were filled in
    width = max(widths, key=lambda width: (widths[width], width))
    numbered = width > 2 and len(rows) > 1 and share(line[0].isdecimal() for line in rows[:100]) > 0.9
    return Table(width, share("\t" in line for line in distinct) > 0.5, has_single_tabs(rows[:1000], width), numbered)


def _records(sentences: Iterable[Block], table: Table, source: Source) -> Iterator[Record]:
    width, is_first = table.width, True
    for block, own in _cleaned(sentences):
        start = 0
        while start < len(own):
            if not _is_comment(own[start], table):
                if is_first and width > 1 and _is_heading(own[start:], table, source):
                    table.heading += split_cells(own[start])
                is_first = False
                if not table.heading or list(split_cells(own[start])) != table.heading:  # joined files repeat it
                    break
            start += 1
        numbers: Sequence[int] = block[start:]
        texts, own = raw_texts(own[:start]), own[start:]
        if table.heading and "#" in "".join(own):  # HIPE notes inside a sentence where each printed line starts
            kept = [not _is_metadata(line) or SENTENCE_METADATA.match(line) for line in own]
            numbers, own = list(compress(numbers, kept)), list(compress(own, kept))
        if own:
            if table.single_tabs:
                check_no_empty_cell(numbers, own, width, source)
            rows = (_row(line, number, width, source) for number, line in zip(numbers, own, strict=True))
            tokens, *tags = tidy_columns(own, width) or zip(*rows, strict=True)
            yield Record(numbers, tokens, dict(enumerate(tags, 2)), texts)


def _cleaned(sentences: Iterable[Block]) -> Iterator[Block]:
    """Without a spreadsheet's quotes, and cut where a document starts."""
    for block, own in sentences:
        if '"' in (text := "".join(own)) and "\t" in text:
            own = ["\t".join(unquoted(c) if needed_quotes(c) else c for c in line.split("\t")) for line in own]
        suspects = enumerate(own) if DOCUMENT_START in text else ()
        breaks = [index for index, line in suspects if line.split()[0] == DOCUMENT_START]
        for before, after in pairwise([-1, *breaks, len(own)]):
            yield block[before + 1 : after], own[before + 1 : after]


def _is_heading(lines: list[str], table: Table, source: Source) -> bool:
    """Whether the first line is one: by a name in `column`, by well-known names, or by one above a comment."""
    row = split_cells(lines[0])
    known = [HEADING.fullmatch(cell.lower()) for cell in row]
    above_comment = len(lines) > 1 and _is_comment(lines[1], table)
    is_named = not {*row[1:]}.isdisjoint(named_columns(source.column))
    is_marked = above_comment or SENTENCE_HEADING.fullmatch(row[0])
    return len(row) == table.width and bool(is_named or all(known) or (known[0] and is_marked))


def _check_token_heading(heading: list[str], record: Record, source: Source) -> None:
    named = [number for number, name in enumerate(heading, 1) if TOKEN_HEADING.fullmatch(name.lower())]
    if named and named[0] in record.columns:
        found = f"the tokens are in column {named[0]}, under {heading[named[0] - 1]!r}"
        raise InputError(f"{source.file}: {found}; put them in the first column")


def _renamed(record: Record, names: dict[int, str], dropped: set[Column]) -> Record:
    columns = {names.get(int(key), key): tags for key, tags in record.columns.items() if key not in dropped}
    return record._replace(columns=columns)


def _may_be_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _is_comment(line: str, table: Table) -> bool:
    """`#` and `#hashtag` are tokens wherever the line is shaped like the other rows."""
    if not _may_be_comment(line):
        return False
    row = split_cells(line)
    spaced_among_tabbed = table.tabbed and "\t" not in line.rstrip() and not TAG.fullmatch(row[-1])
    has_tab = TABBED_COMMENT.match(line) is not None and not ENTITY_TAG.fullmatch(row[-1])
    lacks_number = table.numbered and not ENTITY_TAG.fullmatch(row[-1])  # GermEval: `#<TAB>source<TAB>date`
    return len(row) != table.width or spaced_among_tabbed or has_tab or lacks_number or _is_metadata(line)


def _is_metadata(line: str) -> bool:
    """`#text=1` and `#newdoc` are tokens before a tab."""
    return METADATA.match(line) is not None and not re.match(r"\S+\t\S", line)


def _row(line: str, number: int, width: int, source: Source) -> Cells:
    if _is_metadata(line):
        raise error_at(source.file, number, "a comment inside a sentence; is a blank line missing before it?")
    row = split_cells(line)
    if len(row) == width:
        return row
    if len(row) == width - 1 and line[0].isspace():
        return (" ", *row)  # the token is a space
    if len(words := line.split()) == width:
        return tuple(words)  # tabs and spaces on one line
    found = f"expected {width} columns like the other lines, found {len(row)} in {line[:60]!r}"
    advice = "fill each empty cell, with O or _" if len(row) < width and "\t" in line else "fix the line"
    raise error_at(source.file, number, f"{found}; {advice}, or set `format` if this is not a column file")


def _is_indexed(records: list[Record]) -> bool:
    second, needed = min(records[0].columns), 0.9 if len(records[0].columns) == 1 else 0.7
    if share(whole_number(token) is not None for token in first_tokens(records)[:1000]) <= needed or _holds_tags(
        records, second
    ):
        return False
    pairs = (pair for record in records for pair in pairwise(map(whole_number, record.tokens)))
    steps = [following - index for index, following in pairs if index is not None and following is not None]
    return share(step == 1 for step in steps) > 0.5 if steps else not records[0].columns[second][0].isupper()


def _holds_tags(records: list[Record], column: Column) -> bool:
    return share(cell == UNKNOWN or TAG.fullmatch(cell) for record in records for cell in record.columns[column]) > 0.5


def _without_index(record: Record, source: Source) -> Record:
    first = whole_number(record.tokens[0])
    indices = () if counts_from_one(record.tokens) else zip(record.lines, record.tokens, strict=True)
    for expected, (line, index) in enumerate(indices, 1 if first is None else first):
        if whole_number(index) != expected:
            found = f"expected token {expected}, found {index}"
            raise error_at(source.file, line, f"{found}; is a line or a break missing?")
    return _without_first_column(record)


def _without_first_column(record: Record) -> Record:
    columns = dict(record.columns)
    return record._replace(tokens=columns.pop(min(columns)), columns=columns)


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
            raise error_at(source.file, line, f"{token!r} lacks the position number that the other characters have")
        characters.append(match[1])
        word_tags.append("I" if match[2].strip("0") else "B")
    return record._replace(tokens=characters, columns={1: word_tags, **record.columns})

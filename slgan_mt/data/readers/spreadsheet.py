"""Column files as a spreadsheet saves them: with commas or semicolons, with quotes, or in another arrangement."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path

from slgan_mt.data.readers.corpus import SAMPLE_TOKENS, Record, error_at, first_tokens, share, whole_number
from slgan_mt.data.readers.lines import MAX_LENGTH
from slgan_mt.data.readers.schemes import ENTITY_TAG, TAG
from slgan_mt.data.sentence import Source

CSV_ROW = re.compile(r'(?:[^\t ]*|"[^"]*"|Sentence:? [#\d]+)([,;|])"?(?:[A-Za-z]+|[BIMESLU]-[\w.-]+)"?(?:\1[^\t ]*)?')
SENTENCE_HEADING = re.compile(r"sent(ence)?[ _]?(#|id|idx|no|number)", re.IGNORECASE)
SAMPLE_ROWS = 1000
QUOTED = re.compile(r'"([^"]|"")+"')


def with_tabs(head: list[str], lines: Iterable[str], source: Source) -> Iterator[str]:
    """The lines of a CSV file, as those of a column file."""
    marks = Counter(match[1] for match in map(CSV_ROW.fullmatch, head[:SAMPLE_TOKENS]) if match)
    rows = csv.reader(lines, delimiter=max(marks, key=marks.__getitem__, default=","), strict=True)
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            if rows.line_num > number:
                raise error_at(source.file, number, 'a quote is left open; in CSV, the token " is written """"')
            yield "\t".join(row).rstrip()
    except csv.Error as error:
        raise error_at(source.file, number + 1, f'not valid CSV ({error}); the token " is written """"') from error


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell


def needed_quotes(cell: str) -> bool:
    """Between tabs, a spreadsheet quotes only the cells that hold a quote or a comma."""
    return QUOTED.fullmatch(cell) is not None and ("," in cell or '"' in cell[1:-1])


def sentence_column(head: list[str], source: Source) -> int | None:
    """The index of a column that numbers the sentences, as where a data frame was saved with a row for each token."""
    table = [_cells(line) for line in head[:SAMPLE_ROWS] if line and not line.lstrip().startswith("#")]
    breaks = sum(filled for filled, _ in groupby(head[:SAMPLE_ROWS], bool)) - 1
    width = max(map(len, table[:2]), default=0)
    for index in range(width):
        first, *cells = [row[index] if index < len(row) else "" for row in table]
        if SENTENCE_HEADING.fullmatch(first) and width > 1 and first != source.column:
            return index
        if width < 3 or (index and (breaks or index + 1 == source.column)):
            continue
        # A number may stand only in its sentence's first row.
        filled = [first]
        for cell in cells:
            filled.append(cell or filled[-1])
        runs = [cell for cell, _ in groupby(filled)]
        is_numbered = max(1, breaks) < len(runs) <= len(filled) / 2 + 1 and len(runs) < len(filled) - 1
        if (
            is_numbered
            and all(cell[-1:].isdecimal() for cell in filled[1:])
            and (not index or _rise(runs[1:], runs[0]))
        ):
            return index
    return None


def numbered_blocks(lines: Iterable[str], index: int, path: Path) -> Iterator[tuple[Sequence[int], list[str]]]:
    """As `blocks`, for sentences that end where their number changes. Every row gets its number, and comments go."""
    block: dict[int, str] = {}
    current = ""
    for number, line in enumerate(lines, 1):
        cells = _cells(line)
        if len(cells) == index > 0:  # an empty last cell is trimmed
            cells.append("")
        if index < len(cells) and not (index == 0 and line.lstrip().startswith("#")):
            own = "".join(cells[index].split()) or current
            if block and own != current:
                yield list(block), list(block.values())
                block = {}
            cells[index] = current = own
            block[number] = "\t".join(cells)
        elif line and not line.lstrip().startswith("#"):
            block[number] = line  # too short, and refused later
        if len(block) > MAX_LENGTH:
            raise error_at(path, number, f"a sentence of over {MAX_LENGTH:,} lines; give each its own number")
    yield list(block), list(block.values())


def misarranged(sample: list[Record], width: int, source: Source) -> str | None:
    """How a table is not one of a token a row."""
    tokens, first = first_tokens(sample), sample[0]
    if width > 1 and share(map(ENTITY_TAG.fullmatch, tokens)) > 0.9:
        return "the tags come before the tokens; put the tokens in the first column"
    has_sentences = share(len(token.split()) > 2 for token in tokens) > 0.5 and not source.format
    tags = ((cell for record in sample for cell in record.columns[key]) for key in first.columns)
    if len(tokens) > 1 and (has_sentences or any(share(map(_is_several_tags, cells)) > 0.5 for cells in tags)):
        return "a row holds a whole sentence; write a token a row, or JSON Lines with a list of tokens and one of tags"
    repeats = len(tokens) > 3 and len(list(groupby(tokens))) <= len(tokens) / 2
    if width > 2 and repeats and all(token[-1].isdecimal() for token in tokens):
        return f"{tokens[0]!r:.60} seems to number a document, where the token should be; drop that column"
    return None


def _cells(line: str) -> list[str]:
    return line.split("\t") if "\t" in line else line.split()


def _is_several_tags(cell: str) -> bool:
    return len(tags := cell.split()) > 1 and all(map(TAG.fullmatch, tags))


def _rise(cells: Sequence[str], first: str) -> bool:
    """The first may be a heading."""
    numbers = [whole_number(first) or -1, *map(whole_number, cells)]
    return all(a is not None and b is not None and a < b for a, b in pairwise(numbers))

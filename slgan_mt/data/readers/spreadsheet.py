"""Column files as a spreadsheet saves them: with commas or semicolons, with quotes, or in another arrangement."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from slgan_mt.data.readers.corpus import SAMPLE_TOKENS, Record, error_at, first_tokens, share, whole_number
from slgan_mt.data.readers.schemes import ENTITY_TAG, TAG
from slgan_mt.data.sentence import Source

CSV_ROW = re.compile(r'(?:[^\t ]*|"[^"]*")([,;|])"?(?:[A-Za-z]+|[BIMESLU]-[\w.-]+)"?(?:\1[^\t ]*)?')
QUOTED = re.compile(r'"([^"]|"")+"')


def with_tabs(head: list[str], lines: Iterable[str], source: Source) -> Iterator[str]:
    """The lines of a CSV file, as those of a column file."""
    marks = Counter(match[1] for match in map(CSV_ROW.fullmatch, head[:SAMPLE_TOKENS]) if match)
    rows = csv.reader(lines, delimiter=max(marks, key=marks.__getitem__, default=","), strict=True)
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            if rows.line_num > number:
                raise error_at(source.path, number, 'a quote is left open; in CSV, the token " is written """"')
            yield "\t".join(row).rstrip()
    except csv.Error as error:
        raise error_at(source.path, number + 1, f'not valid CSV ({error}); the token " is written """"') from error


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell


def needed_quotes(cell: str) -> bool:
    """Between tabs, a spreadsheet quotes only the cells that hold a quote or a comma."""
    return QUOTED.fullmatch(cell) is not None and ("," in cell or '"' in cell[1:-1])


def misarranged(sample: list[Record], width: int, source: Source) -> str | None:
    """How a table is not one of a token a row, with a blank line after each sentence."""
    tokens, first = first_tokens(sample), sample[0]
    if width > 1 and share(map(ENTITY_TAG.fullmatch, tokens)) > 0.9:
        return "the tags come before the tokens; put the tokens in the first column"
    has_sentences = share(len(token.split()) > 2 for token in tokens) > 0.5 and not source.format
    tags = ((cell for record in sample for cell in record.columns[key]) for key in first.columns)
    if len(tokens) > 1 and (has_sentences or any(share(map(_is_several_tags, cells)) > 0.5 for cells in tags)):
        return "a row holds a whole sentence; write a token a row, or JSON Lines with a list of tokens and one of tags"
    columns = {"the first column": tokens} if width > 2 else {}
    if width > 2 and len(sample) == 1:
        columns |= {f"column {key}": [*cells] for key, cells in first.columns.items() if _only_rise(cells)}
    for name in columns:
        if _names_sentences(columns[name]):
            return f"{name} numbers the sentences; drop it, and end each sentence with a blank line"
    return None


def _is_several_tags(cell: str) -> bool:
    return len(tags := cell.split()) > 1 and all(map(TAG.fullmatch, tags))


def _only_rise(cells: Sequence[str]) -> bool:
    return all(number <= following for number, following in pairwise(whole_number(cell) or 0 for cell in cells))


def _names_sentences(cells: list[str]) -> bool:
    """Such as 1 1 1 2 2, where a data frame was saved with a row for each token."""
    runs = [cell for cell, _ in groupby(cells)]
    return 1 < len(runs) <= len(cells) / 2 and share(cell[-1].isdecimal() for cell in cells) > 0.9

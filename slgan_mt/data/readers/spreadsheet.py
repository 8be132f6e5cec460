"""Column files as a spreadsheet saves them: with commas or semicolons between the cells, or quotes around some."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from slgan_mt.data.readers.corpus import SAMPLE_TOKENS, error_at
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

"""CoNLL-U: https://universaldependencies.org/format.html."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

from slgan_mt.data.readers.conll import (
    Cells,
    check_no_empty_cell,
    counts_from_one,
    has_single_tabs,
    raw_texts,
    split_cells,
    tidy_columns,
)
from slgan_mt.data.readers.corpus import Record, error_at, share
from slgan_mt.data.readers.lines import blocks
from slgan_mt.data.sentence import UNKNOWN, Source
from slgan_mt.errors import InputError

NAMES = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
FORM, UPOS, XPOS, FEATS, MISC = 1, 3, 4, 5, 9
ID = re.compile(r"(?P<first>\d{1,9})(-(?P<last>\d{1,9})|(?P<empty_node>\.\d+))?")
ENTITY_IN_MISC = re.compile(r"(?:^|\|)(?:NER|NE|name)=([^|]+)", re.IGNORECASE)
ENTITY_PART = re.compile(r"(?:^|\|)NER@(\d{1,9})=([^|]+)")  # the tag from this character of the word on
NO_SPACE_AFTER = "SpaceAfter=No"
NO_FEATURES = "(none)"  # the label of a word whose FEATS is _, which there is an answer


def is_conllu(lines: list[str]) -> bool:
    rows = (split_cells(line) for line in lines if line and not line.lstrip().startswith("#"))
    return share(len(row) == len(NAMES) and ID.fullmatch(row[0]) and UNKNOWN in row for row in rows) > 0.5


def read_conllu(head: list[str], lines: Iterable[str], source: Source) -> Iterator[Record]:
    column, name = _column(head, source)
    marks_spaces, lacks_entities = any(NO_SPACE_AFTER in line for line in head), column == MISC
    single_tabs = has_single_tabs((line for line in head[:1000] if line[:1].isdecimal()), len(NAMES))
    for block, own_lines in blocks(lines, source.file):
        if single_tabs:
            check_no_empty_cell(block, own_lines, len(NAMES), source)
        comments = list(takewhile(lambda line: line[0] == "#", own_lines))
        numbers: Sequence[int] = block[len(comments) :]
        cells = tidy_columns(own_lines[len(comments) :], len(NAMES))
        if not cells or not counts_from_one(cells[0]):
            numbers, rows = _tokens(block, own_lines, column, source)
            cells, comments = list(zip(*rows, strict=True)), own_lines
        if not numbers:
            continue
        forms, miscs, texts = cells[FORM], cells[MISC], raw_texts(comments)
        if marks_spaces := marks_spaces or NO_SPACE_AFTER in "".join(miscs):
            spaced = [form if NO_SPACE_AFTER in misc else f"{form} " for form, misc in zip(forms, miscs, strict=True)]
            texts.append("".join(spaced).strip())
        if column == FEATS:
            cells[column] = [NO_FEATURES if cell == UNKNOWN else cell for cell in cells[column]]
        if column == MISC:
            lacks_entities = lacks_entities and not any(map(ENTITY_IN_MISC.search, miscs))
            parts = (part for token in zip(numbers, forms, miscs, strict=True) for part in _entity_parts(*token))
            numbers, forms, cells[column] = zip(*parts, strict=True)
        yield Record(numbers, forms, {} if source.kind == "ws" else {name: cells[column]}, texts)
    if lacks_entities and source.kind == "ner":
        raise InputError(f"{source.file}: no entity tags such as NER=B-PER in MISC; set `column` if another has them")


def _column(head: list[str], source: Source) -> tuple[int, int | str]:
    """Where the tags stand in a row, and what the user calls that."""
    name = source.column or NAMES[MISC if source.kind == "ner" else UPOS]
    if source.kind == "pos" and not source.column:  # tags that are not universal stand in XPOS, beside a UPOS of X
        rows = [row for row in map(split_cells, head[:1000]) if len(row) == len(NAMES) and row[0].isdecimal()]
        if {row[UPOS] for row in rows} == {"X"} and any(row[XPOS] != UNKNOWN for row in rows):
            name = NAMES[XPOS]
    for index in range(FORM + 1, len(NAMES)):
        if str(name).lower() in (NAMES[index], str(index + 1)):
            return index, name
    raise InputError(f"{source.file}: `column` is {name}; in CoNLL-U, 4 is UPOS and 5 is XPOS, also by those names")


def _tokens(block: range, lines: list[str], column: int, source: Source) -> tuple[list[int], list[Cells]]:
    """A row for each stretch of the text: a word, or a range such as `du` with the tags of `de` and `le`."""
    tokens: dict[int, list[Cells]] = {}  # by line: the token's row, then those of its words
    next_word, range_end, token_line = 1, 0, 0
    for number, line in zip(block, lines, strict=True):
        if line.lstrip().startswith("#"):
            continue
        row = split_cells(line)
        if len(row) != len(NAMES) or not (ids := ID.fullmatch(row[0])):
            found = f"found {len(row)} that start with {row[0][:60]!r}; fix it, or set `format`"
            raise error_at(source.file, number, f"CoNLL-U has an ID and 9 more fields, {found}")
        if ids["empty_node"]:
            continue
        if int(ids["first"]) != next_word:
            found = f"expected word {next_word}, found {row[0]}"
            raise error_at(source.file, number, f"{found}; is a line or a break missing?")
        if next_word > range_end:
            tokens[token_line := number] = [row]
        if ids["last"]:
            range_end = int(ids["last"])
        else:
            tokens[token_line].append(row)
            next_word += 1
    if range_end >= next_word:
        raise error_at(source.file, token_line, f"the sentence ends inside the range {tokens[token_line][0][0]}")
    return list(tokens), [row if [row] == words else _merged(row, words, column) for row, *words in tokens.values()]


def _merged(row: Cells, words: list[Cells], column: int) -> Cells:
    tags = [word[column] for word in words]
    if column == MISC:
        tag = "|".join([row[MISC], *(match[0] for misc in tags if (match := ENTITY_IN_MISC.search(misc)))])
    elif column == FEATS:
        tag = "+".join(NO_FEATURES if each == UNKNOWN else each for each in tags)
    else:
        tag = UNKNOWN if UNKNOWN in tags else "+".join(tags)
    return (*row[:column], tag, *row[column + 1 :])


def _entity_parts(line: int, form: str, misc: str) -> list[tuple[int, str, str]]:
    """The word and its tag, or several parts where an entity starts or ends inside it."""
    tags = {0: next((tag for tag in ENTITY_IN_MISC.findall(misc) if tag != "O"), "O")}
    tags |= {int(start): tag for start, tag in ENTITY_PART.findall(misc) if int(start) < len(form)}
    return [(line, form[start:end].strip() or " ", tags[start]) for start, end in pairwise([*sorted(tags), len(form)])]

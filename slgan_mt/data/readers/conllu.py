"""CoNLL-U: https://universaldependencies.org/format.html."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from slgan_mt.data.readers.conll import raw_texts, split_cells
from slgan_mt.data.readers.corpus import NO_TAG, Record, error_at
from slgan_mt.data.readers.lines import blocks
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError

FORM, UPOS, MISC = 2, 4, 10  # columns, counted from 1
ID = re.compile(r"(?P<first>\d+)(-(?P<last>\d+)|(?P<empty_node>\.\d+))?")
ENTITY_IN_MISC = re.compile(r"(?:^|\|)(?:NER|NE|name)=([^|]+)", re.IGNORECASE)
NO_SPACE_AFTER = "SpaceAfter=No"


class Token(NamedTuple):
    """A stretch of the text: one word, or a range such as `du` with its words `de` and `le`."""

    line: int
    row: tuple[str, ...]
    words: list[tuple[str, ...]]


def is_row(cells: Sequence[str]) -> bool:
    return len(cells) == MISC and ID.fullmatch(cells[0]) is not None and NO_TAG in cells


def read_conllu(lines: list[str], source: Source) -> list[Record]:
    column = source.column or (MISC if source.kind == "ner" else UPOS)
    if not FORM < column <= MISC:
        raise InputError(f"{source.path}: `column` is {column}; in CoNLL-U, 4 is UPOS and 5 is XPOS")
    marks_spaces = any(NO_SPACE_AFTER in line for line in lines)
    records = []
    for block in blocks(lines):
        if tokens := _tokens(lines, block, source):
            texts = raw_texts(lines[number - 1] for number in block)
            records.append(
                Record(
                    lines=[token.line for token in tokens],
                    tokens=[token.row[FORM - 1] for token in tokens],
                    columns={} if source.kind == "ws" else {column: [_tag(token, column) for token in tokens]},
                    texts=[*texts, _spaced_text(tokens)] if marks_spaces else texts,
                )
            )
    if source.kind == "ner" and column == MISC and not any(map(_has_entity_key, lines)):
        raise InputError(f"{source.path}: no entity tags such as NER=B-PER in MISC; set `column` if another has them")
    return records


def _tokens(lines: list[str], block: range, source: Source) -> list[Token]:
    tokens: list[Token] = []
    next_word, range_end = 1, 0
    for number in block:
        line = lines[number - 1]
        if line.lstrip().startswith("#"):
            continue
        row = split_cells(line)
        if len(row) != MISC or not (ids := ID.fullmatch(row[0])):
            found = f"found {len(row)} that start with {row[0]!r}"
            raise error_at(source, number, f"CoNLL-U has an ID and 9 more fields, {found}; fix it, or set `format`")
        if ids["empty_node"]:
            continue
        if int(ids["first"]) != next_word:
            raise error_at(source, number, f"expected word {next_word}, found {row[0]}; is a line or a break missing?")
        if next_word > range_end:
            tokens.append(Token(number, row, []))
        if ids["last"]:
            range_end = int(ids["last"])
        else:
            tokens[-1].words.append(row)
            next_word += 1
    if range_end >= next_word:
        raise error_at(source, tokens[-1].line, f"the sentence ends inside the range {tokens[-1].row[0]}")
    return tokens


def _tag(token: Token, column: int) -> str:
    if column == MISC:
        found = (match[1] for row in (token.row, *token.words) if (match := ENTITY_IN_MISC.search(row[MISC - 1])))
        return next((tag for tag in found if tag != "O"), "O")
    tags = [word[column - 1] for word in token.words]
    return NO_TAG if NO_TAG in tags else "+".join(tags)


def _has_entity_key(line: str) -> bool:
    return len(row := split_cells(line)) == MISC and ENTITY_IN_MISC.search(row[MISC - 1]) is not None


def _spaced_text(tokens: list[Token]) -> str:
    return "".join(row[FORM - 1] + ("" if NO_SPACE_AFTER in row[MISC - 1] else " ") for _, row, _ in tokens).strip()

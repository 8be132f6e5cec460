"""Tell the format of a file from its lines."""

import re
from collections import Counter
from itertools import islice

from slgan_mt.data.readers import conllu, piped, segmented
from slgan_mt.data.readers.conll import Cells, split_cells
from slgan_mt.data.readers.corpus import share
from slgan_mt.data.readers.json_values import JSON_START
from slgan_mt.data.readers.lines import blocks, plain_suffix
from slgan_mt.data.readers.markup import refuse_inline_entities
from slgan_mt.data.readers.schemes import ENTITY_TAG
from slgan_mt.data.readers.spreadsheet import CSV_ROW
from slgan_mt.data.sentence import Format, Source
from slgan_mt.errors import InputError

SAMPLE_LINES = 2000
MANY_LINES = 20  # so many sentences are not all of one length by chance
LONG_WORD = 15
CAPITAL_TAG = re.compile(r"[A-Z][A-Z$+-]*|_")


def detect_format(lines: list[str], source: Source) -> Format:
    if source.format:
        if source.format in ("segmented", "conll") and source.scheme != "plain":
            refuse_inline_entities([line for line in lines[:SAMPLE_LINES] if line[:1] not in ("", "#")], source)
        return segmented.line_format(lines, source) if source.format == "segmented" else source.format
    sample = list(islice(filter(None, lines), SAMPLE_LINES))
    sample = [line for line in sample if not line.lstrip().startswith("#")] or sample
    suffix = plain_suffix(source.file)
    starts_json = (JSON_START.match("".join(sample[skipped:9])) for skipped in range(3 if "json" in suffix else 1))
    if any(starts_json) or share(map(JSON_START.match, sample)) > 0.5:
        return "jsonl"
    rows = [split_cells(line) for line in sample]
    if suffix == ".conllu" or conllu.is_conllu(sample):
        return "conllu"
    if piped_format := piped.detect_pipes(sample):
        return piped_format
    refuse_inline_entities(sample, source)
    if segmented.detect_tag_mark(sample) and segmented.detect_tag_mark(row[0] for row in rows):
        return segmented.line_format(lines, source)
    if share(map(CSV_ROW.fullmatch, (line for line in sample if line.strip(",;")))) > (
        0.2 if suffix == ".csv" else 0.5
    ):
        return "csv"
    return "conll" if _is_table(lines, sample, rows, source) else segmented.line_format(lines, source)


def _is_table(lines: list[str], sample: list[str], rows: list[Cells], source: Source) -> bool:
    if share(ENTITY_TAG.fullmatch(row[-1]) for row in rows if len(row) > 1) > 0.5:
        return True
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if width > 1 and (source.kind != "ws" or len(rows) > 1) and share(map(_looks_tagged, rows)) > 0.5:
        return True
    if len(rows) == 1 or count < 0.9 * len(rows):
        return False

    has_sentence_breaks = any(len(block) > 1 and block.stop <= len(lines) for block, _ in blocks(lines, source.file))
    if width > 1:
        return has_sentence_breaks or count >= MANY_LINES or "\t" in sample[0] or source.kind != "ws"
    if has_sentence_breaks and share(len(line) < LONG_WORD for line in sample) > 0.8:
        return True
    raise InputError(
        f"{source.file}: has no spaces or tags, like raw text or a word list; if it is labelled, "
        "set `format` to conll (a word a line) or segmented (a sentence a line)"
    )


def _looks_tagged(row: Cells) -> bool:
    """Such as `cup NN` or `杯 q`."""
    token, *tags = row
    if len(tags) == 1 and not token.isascii():
        return tags[0].isascii() and tags[0].isalpha()
    return bool(tags) and all(map(CAPITAL_TAG.fullmatch, tags))

"""Tell the format of a file from its lines."""

import re
from collections import Counter
from itertools import islice

from slgan_mt.data.readers import conllu, segmented
from slgan_mt.data.readers.conll import split_cells
from slgan_mt.data.readers.corpus import share
from slgan_mt.data.readers.lines import blocks
from slgan_mt.data.readers.schemes import ENTITY_TAG
from slgan_mt.data.sentence import Format, Source
from slgan_mt.errors import InputError

SAMPLE_LINES = 2000
MANY_LINES = 20  # so many sentences are not all of one length by chance
LONG_WORD = 15
CAPITAL_TAG = re.compile(r"[A-Z][A-Z$+-]*|_")
OTHER_FORMATS = {
    "JSON": re.compile(r'\s*(\[\s*)?(\{\s*"|"[^"]*"\s*:|[\]}],?$).*'),
    "CSV": re.compile(r'[^\t ]*[,;|]"?([A-Z]+|[BIMESLU]-[\w.-]+)"?[,;]*'),
}


def tell_format(lines: list[str], source: Source) -> Format:
    sample = list(islice((line for line in lines if line.strip()), SAMPLE_LINES))
    sample = [line for line in sample if not line.lstrip().startswith("#")] or sample
    rows = [split_cells(line) for line in sample]
    if source.path.suffix.lower() == ".conllu" or share(map(conllu.is_row, rows)) > 0.5:
        return "conllu"
    if segmented.tag_pattern(sample) and segmented.tag_pattern(row[0] for row in rows):
        return "segmented"
    for name, pattern in OTHER_FORMATS.items():
        if share(map(pattern.fullmatch, sample)) > 0.5:
            raise InputError(
                f"{source.path}: looks like {name}, not columns or words parted by tabs or spaces; "
                "convert it, or set `format` to conll or segmented to read it as it is"
            )
    return "conll" if _is_table(lines, sample, source) else "segmented"


def _is_table(lines: list[str], sample: list[str], source: Source) -> bool:
    rows = [split_cells(line) for line in sample]
    if share(len(row) > 1 and ENTITY_TAG.fullmatch(row[-1]) for row in rows) > 0.5:
        return True
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if width > 1 and (source.kind != "ws" or len(rows) > 1) and share(map(_looks_tagged, rows)) > 0.5:
        return True
    if len(rows) == 1 or count < 0.9 * len(rows):
        return False

    has_sentence_breaks = any(len(block) > 1 and block.stop <= len(lines) for block in blocks(lines))
    if width > 1:
        return has_sentence_breaks or count >= MANY_LINES or "\t" in sample[0] or source.kind != "ws"
    if has_sentence_breaks and share(len(line) < LONG_WORD for line in sample) > 0.8:
        return True
    raise InputError(
        f"{source.path}: has no spaces or tags, like raw text or a word list; if it is labelled, "
        "set `format` to conll (a word a line) or segmented (a sentence a line)"
    )


def _looks_tagged(row: tuple[str, ...]) -> bool:
    """Such as `cup NN` or `杯 q`."""
    token, *tags = row
    if len(tags) == 1 and not token.isascii():
        return tags[0].isascii() and tags[0].isalpha()
    return bool(tags) and all(map(CAPITAL_TAG.fullmatch, tags))

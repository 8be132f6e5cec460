"""Tell the format of a file from its lines."""

import re
from collections import Counter
from itertools import islice

from slgan_mt.data.readers import conllu, segmented
from slgan_mt.data.readers.conll import split_cells
from slgan_mt.data.readers.corpus import share
from slgan_mt.data.readers.lines import blocks
from slgan_mt.data.readers.schemes import TAG
from slgan_mt.data.sentence import Format, Source
from slgan_mt.errors import InputError

SAMPLE_LINES = 2000
MANY_LINES = 20  # so many sentences are not all of one length by chance
LONG_WORD = 15
CAPITAL_TAG = re.compile(r"[A-Z][A-Z$+-]*|_")
OTHER_FORMATS = {
    "JSON": re.compile(r'\s*(\[\s*)?(\{\s*"|"[^"]*"\s*:|[\]}],?$).*'),
    "comma- or semicolon-separated": re.compile(r'[^\t ]*[,;|]"?([A-Z]+|[BIMESLU]-[\w.-]+)"?[,;]*'),
}


def tell_format(lines: list[str], source: Source) -> Format:
    sample = list(islice((line for line in lines if line.strip()), SAMPLE_LINES))
    sample = [line for line in sample if not line.startswith("#")] or sample
    rows = [split_cells(line) for line in sample]
    if source.path.suffix.lower() == ".conllu" or share(map(conllu.is_row, rows)) > 0.5:
        return "conllu"
    if segmented.tag_pattern(sample):
        return "segmented"
    for name, pattern in OTHER_FORMATS.items():
        if share(map(pattern.fullmatch, sample)) > 0.5:
            raise InputError(
                f"{source.path}: looks {name}, not like columns or words parted by tabs or spaces; "
                "convert it, or set `format` to conll or segmented to read it as it is"
            )

    width, count = Counter(map(len, rows)).most_common(1)[0]
    if width > 1 and share(map(_ends_in_tag, rows)) > 0.5:
        return "conll"
    if len(rows) == 1 or count < 0.9 * len(rows):
        return "segmented"
    has_sentence_breaks = any(len(block) > 1 and block.stop <= len(lines) for block in blocks(lines))
    if width > 1:
        is_table = has_sentence_breaks or count >= MANY_LINES or "\t" in sample[0] or source.kind != "ws"
        return "conll" if is_table else "segmented"
    if has_sentence_breaks and share(len(line) < LONG_WORD for line in sample) > 0.8:
        return "conll"
    raise InputError(
        f"{source.path}: has no spaces or tags, like raw text or a word list; if it is labelled, "
        "set `format` to conll (a word a line) or segmented (a sentence a line)"
    )


def _ends_in_tag(row: tuple[str, ...]) -> bool:
    if len(row) == 2 and not row[0].isascii() and row[1].isascii() and row[1].isalpha() and len(row[1]) <= 2:
        return True  # lower-case tags, as in `杯 q`
    return len(row) > 1 and bool(TAG.fullmatch(row[-1]) or CAPITAL_TAG.fullmatch(row[-1]))

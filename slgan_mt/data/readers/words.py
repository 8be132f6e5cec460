"""Word lists: a word a line, and nothing else."""

from slgan_mt.data.readers.corpus import share
from slgan_mt.data.readers.lines import decode, load
from slgan_mt.data.readers.segmented import tag_pattern
from slgan_mt.data.sentence import Source


def read_word_list(source: Source) -> set[str] | None:
    """None where the file is something else, such as a corpus."""
    entries = [line.strip() for line in decode(load(source), source) if line.strip()]
    is_list = share(len(entry.split()) == 1 for entry in entries) > 0.9 and not tag_pattern(entries)
    return set(entries) if is_list else None

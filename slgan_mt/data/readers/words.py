"""Word lists: a word a line, and nothing else."""

from slgan_mt.data.readers.lines import decode, load
from slgan_mt.data.sentence import Source


def read_word_list(source: Source) -> set[str] | None:
    """None where the file is something else, such as a corpus."""
    entries = [line.split() for line in decode(load(source), source) if line.strip()]
    if entries and all(len(entry) == 1 for entry in entries):
        return {word for (word,) in entries}
    return None

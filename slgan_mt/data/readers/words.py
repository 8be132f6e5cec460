"""Word lists: a word a line, and nothing else."""

from slgan_mt.data.readers.corpus import share
from slgan_mt.data.readers.lines import read_lines
from slgan_mt.data.readers.paths import expand, is_dataset
from slgan_mt.data.readers.segmented import detect_tag_mark
from slgan_mt.data.sentence import Source


def read_word_list(source: Source) -> set[str] | None:
    """None where the file is something else, such as a corpus."""
    paths = expand(source.path)
    if any(map(is_dataset, paths)):
        return None
    entries = [entry for path in paths for line in read_lines(path, source.encoding) if (entry := line.strip())]
    single_words = share(len(entry.split()) == 1 and entry[0] != "{" for entry in entries)
    return set(entries) if single_words > 0.9 and not detect_tag_mark(entries) else None

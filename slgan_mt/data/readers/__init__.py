"""Files in, sentences out. docs/data.md describes the formats.

lines → formats → conllu, conll or segmented → columns → schemes and offsets, wired by `parse` and kept by `cache`.
"""

from slgan_mt.data.readers.corpus import Corpus
from slgan_mt.data.readers.lines import load
from slgan_mt.data.readers.parse import parse
from slgan_mt.data.sentence import Source

__all__ = ["Corpus", "read"]


def read(source: Source, *, cache: bool = True) -> Corpus:
    """Raises InputError where the file cannot be read without guessing."""
    data = load(source)
    if not cache:
        return parse(data, source)
    from slgan_mt.data.readers.cache import cached_parse  # importing `datasets` takes a second

    return cached_parse(data, source)

"""Files in, sentences out. docs/data.md describes the formats.

lines → formats → conllu, conll or segmented → columns → schemes and offsets, wired by `parse` and kept by `cache`.
"""

import gc
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from slgan_mt.data.readers.corpus import Corpus
from slgan_mt.data.readers.lines import load
from slgan_mt.data.readers.parse import parse
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError

__all__ = ["Corpus", "checksum", "read"]


def checksum(source: Source) -> str:
    """The SHA-256 of the data itself, wherever it lies."""
    try:
        with source.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}") from None


def read(source: Source, *, cache: bool = True) -> Corpus:
    """Raises InputError where the file cannot be read without guessing."""
    data = load(source)
    if cache:
        from slgan_mt.data.readers.cache import cached_parse  # importing `datasets` takes a second
    with _collector_paused():
        return cached_parse(data, source) if cache else parse(data, source)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A corpus is millions of tuples and no cycles; searching it for them again and again would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()

"""Files in, sentences out. docs/data.md describes the formats.

paths → lines → formats → conllu, conll, segmented, rows or standoff → columns → schemes and offsets, wired by `parse`.
"""

from collections.abc import Iterator
from dataclasses import replace

from slgan_mt.data.readers.corpus import Corpus, Layout
from slgan_mt.data.readers.parse import Parser
from slgan_mt.data.readers.paths import checksum, expand
from slgan_mt.data.sentence import Sentence, Source

__all__ = ["Corpus", "Layout", "Reader", "checksum", "read"]


class Reader:
    """Yields each sentence with its file and line, in flat memory. Raises InputError rather than guess."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.notes: list[str] = []  # warnings, and
        self.layouts: dict[str, Layout] = {}  # how each file was read: both are complete once the sentences end

    def __iter__(self) -> Iterator[tuple[Sentence, str, int]]:
        self.notes, self.layouts = [], {}
        for path in expand(self.source.path):
            parser, file = Parser(replace(self.source, path=path)), str(path)
            for sentence, line in parser:
                yield sentence, file, line
            self.notes += parser.notes
            self.layouts[file] = parser.layout


def read(source: Source) -> Corpus:
    reader = Reader(source)
    return Corpus([sentence for sentence, _, _ in reader], reader.notes)

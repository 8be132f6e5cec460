"""Files in, sentences out. docs/reference/data.md describes the formats.

`parse` wires the modules together. Tokens with tags go through lines → formats → conllu, conll, segmented, piped or
rows → markup → columns → schemes. Texts with offsets go through json_values → shapes, or brat, → counting → standoff.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

from slgan_mt.data.readers.checksums import checksum
from slgan_mt.data.readers.corpus import Corpus, Layout
from slgan_mt.data.readers.documents import Placed, join_documents
from slgan_mt.data.readers.parse import Parser
from slgan_mt.data.readers.paths import expand
from slgan_mt.data.sentence import Sentence, Source

__all__ = ["Corpus", "Layout", "Reader", "checksum", "read"]


class Reader:
    """Yields each sentence with its file and line, in flat memory. Raises InputError rather than guess."""

    def __init__(self, source: Source) -> None:
        self.source = source
        # Both are complete once the sentences end.
        self.notes: list[str] = []  # warnings
        self.layouts: dict[str, Layout] = {}  # how each file was read
        self._lines: Sequence[int] = ()

    def __iter__(self) -> Iterator[tuple[Sentence, str, int]]:
        self.notes, self.layouts = [], {}
        for path in expand(self.source.path):
            source, file = replace(self.source, path=path), str(path)
            parser = Parser(source)
            placed = _with_token_lines(parser)
            for sentence, line, self._lines in join_documents(placed, source) if source.documents else placed:
                yield sentence, file, line
            self.notes += parser.notes
            self.layouts[file] = parser.layout

    def line_at(self, latest: Sentence, offset: int) -> int:
        """The line that holds this character of the sentence last yielded."""
        token = bisect_right(latest.tokens, offset, key=itemgetter(1))
        return self._lines[min(token, len(self._lines) - 1)]


def _with_token_lines(parser: Parser) -> Iterator[Placed]:
    return ((sentence, line, parser.token_lines or (line,)) for sentence, line in parser)


def read(source: Source) -> Corpus:
    reader = Reader(source)
    return Corpus([sentence for sentence, _, _ in reader], reader.notes)

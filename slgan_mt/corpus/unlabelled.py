"""Unlabelled text as training sentences, without any that the run is scored on."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from slgan_mt.corpus.sentences import Sentences
from slgan_mt.data.readers import checksum
from slgan_mt.data.readers.lines import read_lines
from slgan_mt.data.readers.paths import expand
from slgan_mt.data.sentence import Sentence, Source
from slgan_mt.encoding.blocks import wording_hashes
from slgan_mt.encoding.sentence_splitter import sentence_starts


def text_checksum(files: str | Sequence[str]) -> str:
    return " ".join(checksum(Source(Path(file), "ws")) for file in ([files] if isinstance(files, str) else files))


def scored_wordings(sets: Iterable[Sentences]) -> set[int]:
    """Of the texts and, since a text may be a document, of their sentences."""
    return {int(each) for texts in sets for text in texts.texts() for each in wording_hashes([text, *_sentences(text)])}


def read_unlabelled(files: Sequence[str], scored: set[int], whole_lines: bool) -> Iterator[Sentence]:
    """A text a line, in UTF-8. Unless the model keeps the context of `whole_lines`, each sentence stands alone."""
    for path in (path for file in files for path in expand(Path(file))):
        for line in filter(None, map(str.strip, read_lines(path))):
            for text in [line] if whole_lines else _sentences(line):
                if scored.isdisjoint(wording_hashes([text, *_sentences(text)]).tolist()):
                    yield Sentence(text, (), None)


def _sentences(text: str) -> list[str]:
    parts = (text[start:end].strip() for start, end in pairwise([0, *sentence_starts(text), len(text)]))
    return list(filter(None, parts))

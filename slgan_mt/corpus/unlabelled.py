"""Unlabelled text as training sentences, without any that the run is scored on."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from slgan_mt.corpus.sentences import Sentences
from slgan_mt.data.readers import checksum
from slgan_mt.data.readers.lines import read_lines
from slgan_mt.data.readers.paths import expand
from slgan_mt.data.sentence import Sentence, Source
from slgan_mt.encoding.blocks import inner_wording_hashes
from slgan_mt.encoding.sentence_splitter import split_sentences


def text_checksum(files: str | Sequence[str]) -> str:
    return " ".join(checksum(Source(Path(file), "ws")) for file in ([files] if isinstance(files, str) else files))


def scored_wordings(sets: Iterable[Sentences]) -> set[int]:
    return {wording for sentences in sets for wording in sentences.inner_wordings.tolist()}


def read_unlabelled(files: Sequence[str], scored: set[int], whole_lines: bool) -> Iterator[Sentence]:
    """A text a line, in UTF-8. Unless the model keeps the context of `whole_lines`, each sentence stands alone."""
    for path in (path for file in files for path in expand(Path(file))):
        for line in filter(None, map(str.strip, read_lines(path))):
            for text in [line] if whole_lines else split_sentences(line):
                if scored.isdisjoint(inner_wording_hashes(text).tolist()):
                    yield Sentence(text, (), None)

"""Join the sentences of each document that a file marks, so that they are each other's context."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

from slgan_mt.data.readers.lines import read_lines
from slgan_mt.data.sentence import UNKNOWN, Bounds, Sentence, Source, Span
from slgan_mt.errors import InputError

Placed = tuple[Sentence, int, Sequence[int]]  # with its own line, and the lines of its tokens

_DOCUMENT_START = re.compile(r"\s*-DOCSTART-|#\s*newdoc\b")


def join_documents(sentences: Iterable[Placed], source: Source) -> Iterator[Placed]:
    lines = enumerate(read_lines(source.file, source.encoding), 1)
    if not (starts := [number for number, line in lines if _DOCUMENT_START.match(line)]):
        raise InputError(f"{source.name} marks no document with -DOCSTART- or # newdoc. Set `documents` to false.")
    for _, group in groupby(sentences, lambda placed: bisect_right(starts, placed[2][0])):
        own, first_lines, token_lines = zip(*group, strict=True)
        yield _joined(own), first_lines[0], list(chain.from_iterable(token_lines))


def _joined(sentences: Sequence[Sentence]) -> Sentence:
    """With a sentence on each line."""
    tokens: list[Bounds] = []
    spans: list[Span] = []
    shift = 0
    for sentence in sentences:
        own = (Span(0, len(sentence.text), UNKNOWN),) if sentence.spans is None else sentence.spans
        tokens += [(start + shift, end + shift) for start, end in sentence.tokens]
        spans += [Span(start + shift, end + shift, label) for start, end, label in own]
        shift += len(sentence.text) + 1
    labelled = any(sentence.spans is not None for sentence in sentences)
    return Sentence("\n".join(each.text for each in sentences), tuple(tokens), tuple(spans) if labelled else None)

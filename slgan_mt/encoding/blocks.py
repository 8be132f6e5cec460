"""Many sentences as the lines of one text, which is how they become units, pieces and tags without a Python loop."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from xxhash import xxh3_64_intdigest

from slgan_mt.data.sentence import Sentence, Unit
from slgan_mt.encoding.ragged import Hashes, Ints, Ragged, offsets_of
from slgan_mt.encoding.sentence_splitter import split_sentences
from slgan_mt.encoding.tags import Spans
from slgan_mt.encoding.units import Units, split_units

_NARROW_PUNCTUATION = str.maketrans("，。．（）：；？！", ",..():;?!")


def wording_hashes(texts: Iterable[str]) -> Hashes:
    """Of the texts' letters and digits, since two files may space or punctuate one sentence differently."""
    bare = (re.sub(r"\W+", "", normalize("NFKC", text)) or text for text in texts)
    return np.fromiter((xxh3_64_intdigest(text.encode(errors="surrogatepass")) for text in bare), np.uint64)


def inner_wording_hashes(text: str) -> Hashes:
    """Of a text and, since it may be a document, of its lines and their sentences."""
    wholes = {text, *filter(str.strip, text.split("\n"))}
    return np.unique(wording_hashes(wholes.union(*map(split_sentences, wholes))))


class Block(NamedTuple):
    """Each Ragged has a row a sentence, and its offsets count from the start of that sentence."""

    texts: list[str]
    tokens: Ragged  # start, end
    spans: Ragged  # start, end, number of the label
    labels: Sequence[str]

    @staticmethod
    def of(sentences: Sequence[Sentence], labels: Sequence[str] = ()) -> "Block":
        """`labels` are those of the blocks before, which keep their numbers."""
        tokens, spans = [each.tokens for each in sentences], [each.spans or () for each in sentences]
        bounds = np.fromiter(chain.from_iterable(chain.from_iterable(tokens)), np.int32).reshape(-1, 2)
        *columns, labels = Spans.of(chain.from_iterable(spans), labels)
        table = np.stack(columns, axis=1, dtype=np.int32)
        return Block([each.text for each in sentences], Ragged.of(bounds, tokens), Ragged.of(table, spans), labels)

    def utf8(self) -> Ragged:
        texts = [text.encode(errors="surrogatepass") for text in self.texts]
        return Ragged.of(np.frombuffer(b"".join(texts), np.uint8), texts)

    def input_hashes(self, by_tokens: bool) -> Hashes:
        """Equal for sentences that give the encoder the same input."""
        return self.utf8().hashes() ^ self.tokens.hashes() if by_tokens else self.utf8().hashes()

    def twin_hashes(self) -> Hashes:
        """Equal for texts that differ at most in the width of their punctuation."""
        return self._replace(texts=[text.translate(_NARROW_PUNCTUATION) for text in self.texts]).utf8().hashes()

    def split(self, unit: Unit, by_tokens: bool) -> Ragged:
        """The start and end of each sentence's units."""
        given = self._joined(self.tokens) if by_tokens and unit == "word" else None
        _, starts, ends = split_units("\n".join(self.texts), unit, given)
        shifts = self._shifts()
        cuts = starts.searchsorted(shifts)
        return Ragged(np.stack([starts, ends], axis=1) - np.repeat(shifts[:-1], np.diff(cuts))[:, None], cuts)

    def joined_units(self, bounds: Ragged) -> Units:
        return Units("\n".join(self.texts), *self._joined(bounds).T.copy())

    def joined_spans(self) -> Spans:
        starts, ends = self._joined(self.spans).T.copy()
        return Spans(starts, ends, self.spans.values[:, 2], self.labels)

    def _joined(self, bounds: Ragged) -> Ints:
        return bounds.values[:, :2] + bounds.spread(self._shifts()[:-1])[:, None]

    def _shifts(self) -> Ints:
        return offsets_of(np.fromiter(map(len, self.texts), np.int64) + 1)

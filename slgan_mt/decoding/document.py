"""Many texts as the lines of one: its units, what is known of them, and the chunks that are decoded as sequences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from slgan_mt.data.sentence import Sentence, Unit
from slgan_mt.decoding.dictionary import ANY_LABEL, LABELLED, Dictionary
from slgan_mt.encoding.blocks import Block
from slgan_mt.encoding.ragged import Ints, offsets_of, ranges
from slgan_mt.encoding.tags import TagSet
from slgan_mt.encoding.units import Units, slices
from slgan_mt.errors import InputError

LONG = 2048  # units, past which a text is cut at the ends of sentences
_SENTENCE_END = regex.compile(r"[。！？]+[”’」』）]*|(?<=\b\p{Ll}{3}\p{Ll}?|\p{Ll}{5}|\p{Hangul})[.!?][\"”’]?(?=\s)")


class Document(NamedTuple):
    units: Units
    text_starts: Ints  # where each text starts in `units.text`, and one more
    chunks: Ints  # offsets in units; none is empty
    opens: NDArray[np.bool_]  # by unit: a word is known to open here,
    continues: NDArray[np.bool_]  # or known not to
    entries: Ints  # by unit: the number from 1 of the dictionary's match that it is in, or 0
    labels: Ints  # [matches + 1, LABELLED]

    @staticmethod
    def of(sentences: Sequence[Sentence], given: bool, unit: Unit, dictionary: Dictionary, room: int) -> "Document":
        """With `given`, the sentences' tokens are their words. A long text's chunks aim at `room` units."""
        block = Block.of(sentences)
        text_starts = offsets_of([len(text) + 1 for text in block.texts])
        units = block.joined_units(block.split(unit, given))
        opens, continues = units.after_space, np.zeros(len(units.starts), dtype=bool)
        if given:
            opens = _given_openings(units, block.tokens.values + block.tokens.spread(text_starts[:-1])[:, None])
            continues = ~opens

        matches = list(dictionary.matches(units.text, units.starts[~continues], units.ends[~np.roll(continues, -1)]))
        firsts, afters = units.starts.searchsorted(np.array([each[:2] for each in matches]).reshape(-1, 2).T)
        entries = np.zeros_like(units.starts)
        entries[ranges(firsts, afters - firsts)] = np.repeat(np.arange(len(matches)) + 1, afters - firsts)
        opens |= entries != np.roll(entries, 1)
        continues |= (entries > 0) & ~opens
        if unit == "word":  # a forced word is one unit, as it would be in training
            units = Units(units.text, units.starts[~continues], units.ends[~np.roll(continues, -1)])
            opens, entries, continues = opens[~continues], entries[~continues], continues[~continues]

        labels = np.array([[ANY_LABEL] * len(LABELLED), *(match.labels for match in matches)])
        chunks = np.unique(units.starts.searchsorted(text_starts))
        return Document(units, text_starts, chunks, opens, continues, entries, labels)._cut_long_texts(room)

    def mask_ids(self, tags: TagSet, part: slice) -> Ints:
        """What is known of the edges of a task's spans."""
        if tags.kind != "ner":
            opens, continues = self.opens[part], self.continues[part]
        else:
            entities = self.entries[part] * (self.labels[self.entries[part], -1] != ANY_LABEL)
            opens = np.diff(entities, prepend=0) != 0
            continues = (entities > 0) & ~opens
        return np.select([opens, continues], [tags.opening, tags.continuing], tags.anything)

    def forbidden(self, tags: TagSet, part: slice) -> NDArray[np.bool_] | None:
        """[units, tags], beyond `mask_ids`: other labels than the dictionary's, and entities that cut a known word."""
        inside = self.continues[part]
        if tags.kind == "ws" or not (inside.any() or self.entries[part].any()):
            return None
        wanted = self.labels[self.entries[part], list(LABELLED).index(tags.kind), None]
        own = [tags.labels.index(label) if prefix != "O" else ANY_LABEL for prefix, label in tags.tags]
        forbidden = (wanted != ANY_LABEL) & (wanted != own)
        if tags.kind == "ner":
            for units, prefixes in ((inside, "BS"), (np.roll(inside, -1), "ES")):
                forbidden |= np.outer(units, [prefix in prefixes for prefix, _ in tags.tags])
        return forbidden

    def _cut_long_texts(self, room: int) -> "Document":
        """The chunks of a novel then need no overlapping windows, and its CRFs walk them side by side."""
        (text, starts, ends), cuts = self.units, []
        for long in np.flatnonzero(np.diff(self.chunks) > LONG):
            first, after = self.chunks[long : long + 2]
            found = _SENTENCE_END.finditer(text, starts[first], ends[after - 1] - 1)
            places = starts.searchsorted([match.end() for match in found])
            places = places[places < after]
            within_entry = (self.entries[places] > 0) & (self.entries[places] == self.entries[places - 1])
            places = places[~self.continues[places] & ~within_entry].tolist()
            for place, following in zip(places, [*places[1:], after], strict=False):
                if following - first > room:
                    cuts.append(first := place)
        return self._replace(chunks=np.union1d(self.chunks, np.array(cuts, dtype=np.int64)))


def _given_openings(units: Units, words: Ints) -> NDArray[np.bool_]:
    starts, ends = words.T
    if not (whole := np.isin(starts, units.starts) & np.isin(ends, units.ends)).all():
        word = slices(units.text, starts[~whole], ends[~whole])[0]
        raise InputError(f"The given word {word!r} starts or ends inside a character. Join it to its neighbour.")
    return np.isin(units.starts, starts)

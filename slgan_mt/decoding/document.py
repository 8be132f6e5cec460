"""Many texts as the lines of one: its units and sentences, what is known of them, and the chunks that are decoded."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slgan_mt.data.sentence import Sentence
from slgan_mt.decoding.dictionary import ANY_LABEL, LABELLED, Dictionary
from slgan_mt.encoding.blocks import Block
from slgan_mt.encoding.ragged import Bools, Ints, offsets_of, ranges, rolled, sizes_of
from slgan_mt.encoding.sentence_splitter import BLANK_LINE, sentence_starts
from slgan_mt.encoding.tags import TagSet
from slgan_mt.encoding.units import Units, split_units
from slgan_mt.storage.spec import ModelSpec


class Document(NamedTuple):
    units: Units
    given: bool  # whether its words are known
    text_starts: Ints  # where each text starts in `units.text`, and one more
    sentences: Ints  # offsets in units
    chunks: Ints  # offsets in units; each is decoded as one sequence, and none is empty
    opens: Bools  # by unit: a word is known to open here,
    continues: Bools  # or known not to
    after_blank: Bools  # by unit: it follows a blank line, which no span crosses
    entries: Ints  # by unit: the number from 1 of the dictionary's match that it is in, or 0
    labels: Ints  # [matches + 1, LABELLED]

    @staticmethod
    def of(texts: Sequence[Sentence], given: bool, spec: ModelSpec, dictionary: Dictionary) -> "Document":
        """With `given`, the tokens of each text are its words."""
        block = Block.of(texts)
        text, text_starts = "\n".join(block.texts), offsets_of([len(each) + 1 for each in block.texts])
        words = block.tokens.values + block.tokens.spread(text_starts[:-1])[:, None]
        units = split_units(text, spec.unit, spec.word_splitter(text) if spec.unit == "word" and not given else words)
        opens = np.isin(units.starts, words[:, 0]) if given else units.after_space & (not spec.spaces_in_words)
        opens[_among(units.starts.searchsorted(text_starts), units)] = True
        continues = ~opens & given

        matches = list(dictionary.matches(text, units.starts[~continues], units.ends[~rolled(continues, -1)]))
        firsts, afters = units.starts.searchsorted(np.array([each[:2] for each in matches]).reshape(-1, 2).T)
        entries = np.zeros_like(units.starts)
        entries[ranges(firsts, afters - firsts)] = np.repeat(np.arange(len(matches)) + 1, afters - firsts)
        labels = np.array([[ANY_LABEL] * len(LABELLED), *(match.labels for match in matches)])
        same_entry = entries == rolled(entries, 1)
        inside_entry = (entries > 0) & same_entry
        inside_entry[firsts] = False
        opens |= ~same_entry
        opens[firsts] = True
        continues |= inside_entry & ~opens
        if spec.unit == "word":  # a forced word is one unit, as it would be in training
            kept = ~continues
            units = Units(text, units.starts[kept], units.ends[rolled(kept, -1)])
            entries, inside_entry, continues = entries[kept], inside_entry[kept], continues[kept]
            opens = ~continues

        def found(find: Callable[[str], Iterable[int]]) -> Ints:
            """The units at the places that `find` names in each text, unless they lie inside a known span."""
            places = np.array(
                [
                    shift + place
                    for shift, each in zip(text_starts.tolist(), block.texts, strict=False)
                    for place in find(each)
                ],
                np.int64,
            )
            if not len(places):
                return places
            indices = _among(units.ends.searchsorted(places, side="right"), units)
            return indices[(units.starts[indices] >= places[: len(indices)]) & ~(continues | inside_entry)[indices]]

        after_blank = np.zeros_like(opens)
        after_blank[found(lambda each: (blank.start() for blank in BLANK_LINE.finditer(each)))] = True
        whole = np.unique(units.starts.searchsorted(text_starts))
        sentences = np.union1d(whole, inner) if len(inner := found(sentence_starts)) else whole
        chunks = _chunks(whole, sentences, spec.context)
        return Document(
            units, given, text_starts, sentences, chunks, opens | after_blank, continues, after_blank, entries, labels
        )

    def mask_ids(self, tags: TagSet, part: slice, labelled: bool) -> Ints:
        """What is known of the edges of a task's spans. Only if it is `labelled` do the dictionary's labels count."""
        if tags.kind != "ner":
            opens, continues = self.opens[part], self.continues[part]
        else:
            entities = self.entries[part] * (self.labels[self.entries[part], -1] != ANY_LABEL) * labelled
            opens = (entities != np.concatenate([[0], entities[:-1]])) | self.after_blank[part]
            continues = (entities > 0) & ~opens
        return np.where(opens, tags.opening, np.where(continues, tags.continuing, tags.anything))

    def forbidden(self, tags: TagSet, part: slice, labelled: bool) -> Bools | None:
        """[units, tags], beyond `mask_ids`: other labels than the dictionary's, and entities that cut a known word."""
        inside, entries = self.continues[part], self.entries[part] * labelled
        if tags.kind == "ws" or not (inside.any() or entries.any()):
            return None
        wanted = self.labels[entries, list(LABELLED).index(tags.kind), None]
        own = [tags.labels.index(label) if prefix != "O" else ANY_LABEL for prefix, label in tags.tags]
        forbidden = (wanted != ANY_LABEL) & (wanted != own)
        if tags.kind == "ner":
            for units, prefixes in ((inside, "BS"), (rolled(inside, -1), "ES")):
                forbidden |= np.outer(units, [prefix in prefixes for prefix, _ in tags.tags])
        return forbidden


def _among(indices: Ints, units: Units) -> Ints:
    """Without those past the last unit."""
    return indices[indices < len(units.starts)]


def _chunks(texts: Ints, sentences: Ints, context: int) -> Ints:
    """As many whole sentences of a text as `context` units hold, and at least one."""
    if not context:
        return sentences
    cuts = []
    for long in np.flatnonzero(sizes_of(texts) > context):
        low, high = sentences.searchsorted(texts[long : long + 2])
        first, *places = sentences[low : high + 1].tolist()
        for place, following in pairwise(places):
            if following - first > context:
                cuts.append(first := place)
    return np.union1d(texts, np.array(cuts, dtype=np.int64))

"""BMES tags, which exist only between the encoder and the decoder.

What is known about a unit is a set of allowed tags, named by a *code*: a tag's own number where that tag is known,
else `anything`, `opening` or `continuing`. Gold labels, whitespace and given words are all such codes.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from slgan_mt.data.sentence import Kind, Span, Unit
from slgan_mt.data.units import Ints, Units

MAX_TAGS = 1024


class TagSet:
    def __init__(self, kind: Kind, unit: Unit, labels: Iterable[str]) -> None:
        self.kind, self.labels = kind, sorted(labels)
        # A part of speech covers exactly one word unit.
        self._prefixes = "S" if (kind, unit) == ("pos", "word") else "BMES"
        tags = [(prefix, label) for label in self.labels for prefix in self._prefixes]
        self.tags = [*tags, ("O", "")] if kind == "ner" else tags
        self.anything, self.opening, self.continuing = range(len(self), len(self) + 3)
        self._first_tag = {label: index * len(self._prefixes) for index, label in enumerate(self.labels)}
        self._label_of = np.array([label for _, label in self.tags], dtype=object)
        self._opens, self._closes, self._outside = (
            np.array([prefix in prefixes for prefix, _ in self.tags]) for prefixes in ("BSO", "ESO", "O")
        )

    def __len__(self) -> int:
        return len(self.tags)

    def allowed(self) -> NDArray[np.bool_]:
        """[codes, tags]: the tags that each code allows."""
        return np.vstack([np.eye(len(self), dtype=bool), np.ones(len(self), dtype=bool), self._opens, ~self._opens])

    def legal(self) -> NDArray[np.bool_]:
        """[tags + 2, tags]: which tag may follow which, then which may start and which may end a sentence."""
        same_span = np.outer(~self._closes, ~self._opens) & (self._label_of[:, None] == self._label_of)
        return np.vstack([np.outer(self._closes, self._opens) | same_span, self._opens, self._closes])

    def from_text(self, units: Units) -> Ints:
        """What raw text tells: whitespace ends a word, but never an entity."""
        return np.where(units.after_space & (self.kind != "ner"), self.opening, self.anything)

    def from_words(self, units: Units, words: Sequence[Span]) -> Ints:
        """What given words tell: where each opens and how far it runs."""
        codes = np.append(self.from_text(units), 0)
        firsts, lasts, aligned = _locate(units, words)
        firsts, lasts = firsts[aligned], lasts[aligned]
        codes[firsts] = codes[lasts + 1] = self.opening
        if len(self._prefixes) > 1:
            for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
                codes[first + 1 : last + 1] = self.continuing
        return codes[:-1]

    def from_spans(self, units: Units, spans: Sequence[Span]) -> Ints:
        """Gold tags. A span that cuts a unit, or that the text forbids, leaves its units unlabelled."""
        given = self.from_text(units).tolist()
        codes = [len(self) - 1] * len(given) if self.kind == "ner" else given.copy()
        single = len(self._prefixes) - 1
        for span, first, last, aligned in zip(spans, *(part.tolist() for part in _locate(units, spans)), strict=True):
            tag = self._first_tag[span.label]
            if aligned and first == last:
                codes[first] = tag + single
            elif aligned and single and self.opening not in given[first + 1 : last + 1]:
                codes[first : last + 1] = [tag, *[tag + 1] * (last - first - 1), tag + 2]
            else:
                codes[first : last + 1] = given[first : last + 1]
        return np.array(codes, dtype=np.int64)

    def extents(self, tags: Ints) -> tuple[Ints, Ints]:
        """The first and last unit of each span of a legal path."""
        inside = ~self._outside[tags]
        return np.flatnonzero(self._opens[tags] & inside), np.flatnonzero(self._closes[tags] & inside)

    def to_spans(self, units: Units, tags: Ints) -> list[Span]:
        firsts, lasts = self.extents(tags)
        return list(map(Span, units.starts[firsts].tolist(), units.ends[lasts].tolist(), self._label_of[tags[firsts]]))


def _locate(units: Units, spans: Sequence[Span]) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """The first and last unit that each span touches, and whether it covers them exactly."""
    starts = np.array([span.start for span in spans], dtype=np.int64)
    ends = np.array([span.end for span in spans], dtype=np.int64)
    firsts = units.ends.searchsorted(starts, side="right")
    lasts = units.starts.searchsorted(ends) - 1
    return firsts, lasts, (units.starts.take(firsts, mode="clip") == starts) & (units.ends[lasts] == ends)

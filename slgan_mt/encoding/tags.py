"""BMES tags, which exist only between the encoder and the decoder.

What is known about a unit is a set of allowed tags, named by a *mask id*: a tag's own number where that tag is
known, else `anything`, `opening` or `continuing`. Gold labels, whitespace and given words all become mask ids.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slgan_mt.data.sentence import UNKNOWN, Kind, Span, Unit
from slgan_mt.encoding.ragged import Ints, offsets_of, ranges
from slgan_mt.encoding.units import Units

MAX_TAGS = 1024


class Spans(NamedTuple):
    """Spans in order, as columns."""

    starts: Ints
    ends: Ints
    numbers: Ints  # of their labels
    labels: Sequence[str]

    @staticmethod
    def of(spans: Iterable[Span], labels: Sequence[str] = ()) -> "Spans":
        """Labels are numbered as in `labels`, and new ones after those."""
        numbers = defaultdict(count(len(labels)).__next__, zip(labels, count()))
        flat: list[Any] = list(chain.from_iterable(spans))
        flat[2::3] = map(numbers.__getitem__, flat[2::3])
        starts, ends, numbered = np.fromiter(flat, np.int64, len(flat)).reshape(-1, 3).T
        return Spans(starts, ends, numbered, list(numbers))

    @property
    def known(self) -> NDArray[np.bool_]:
        return np.array([label != UNKNOWN for label in self.labels], dtype=bool)[self.numbers]


class TagSet:
    def __init__(self, kind: Kind, unit: Unit, labels: Iterable[str], spaces_in_words: bool = False) -> None:
        self.kind, self.unit, self.labels, self.spaces_in_words = kind, unit, sorted(labels), spaces_in_words
        # A part of speech covers exactly one word unit.
        self._prefixes = "S" if (kind, unit) == ("pos", "word") else "BMES"
        tags = [(prefix, label) for label in self.labels for prefix in self._prefixes]
        self.tags = [*tags, ("O", "")] if kind == "ner" else tags
        self.anything, self.opening, self.continuing = range(len(self), len(self) + 3)
        self._first_tag = {label: index * len(self._prefixes) for index, label in enumerate(self.labels)}
        self.label_of = np.array([label for _, label in self.tags], dtype=object)
        self.opens, self._closes, self._outside = (
            np.array([prefix in prefixes for prefix, _ in self.tags]) for prefixes in ("BSO", "ESO", "O")
        )

    def __len__(self) -> int:
        return len(self.tags)

    def with_labels(self, labels: Iterable[str]) -> "TagSet":
        return TagSet(self.kind, self.unit, labels, self.spaces_in_words)

    def allowed(self) -> NDArray[np.bool_]:
        """[mask ids, tags]: the tags that each mask id allows."""
        return np.vstack([np.eye(len(self), dtype=bool), np.ones(len(self), dtype=bool), self.opens, ~self.opens])

    def legal(self) -> NDArray[np.bool_]:
        """[tags + 2, tags]: which tag may follow which, then which may start and which may end a sentence."""
        same_span = np.outer(~self._closes, ~self.opens) & (self.label_of[:, None] == self.label_of)
        return np.vstack([np.outer(self._closes, self.opens) | same_span, self.opens, self._closes])

    def from_text(self, units: Units) -> Ints:
        """What raw text tells: whitespace ends a word, unless words may hold it, and never ends an entity."""
        return np.where(
            units.after_space & (self.kind != "ner" and not self.spaces_in_words), self.opening, self.anything
        )

    def from_words(self, units: Units, words: Spans) -> Ints:
        """What given words tell: where each opens and how far it runs."""
        mask_ids = np.append(self.from_text(units), 0)
        firsts, lasts, aligned = _locate(units, words)
        aligned &= words.known
        firsts, lasts = firsts[aligned], lasts[aligned]
        mask_ids[firsts] = mask_ids[lasts + 1] = self.opening
        if len(self._prefixes) > 1:
            mask_ids[ranges(firsts + 1, lasts - firsts)] = self.continuing
        return mask_ids[:-1]

    def from_spans(self, units: Units, spans: Spans) -> Ints:
        """Gold tags. A span that is forbidden, or whose label is not known, leaves its units unlabelled."""
        given = self.from_text(units)
        mask_ids = np.full_like(given, len(self) - 1) if self.kind == "ner" else given.copy()
        firsts, lasts, fits = self._place(units, spans)
        touched = ranges(firsts, np.maximum(lasts + 1 - firsts, 0))
        mask_ids[touched] = given[touched]
        begins = np.array([self._first_tag.get(label, -1) for label in spans.labels], dtype=np.int64)[spans.numbers]
        begins, firsts, lasts = (each[fits & (begins >= 0)] for each in (begins, firsts, lasts))
        mask_ids[ranges(firsts, lasts - firsts)] = np.repeat(begins + 1, lasts - firsts)
        mask_ids[firsts] = begins
        mask_ids[lasts] = begins + np.where(firsts == lasts, len(self._prefixes) - 1, 2)
        return mask_ids

    def forbidden(self, units: Units, spans: Spans) -> NDArray[np.bool_]:
        """The spans that no path can hold: they cut a unit, or are words with whitespace inside."""
        return spans.known & ~self._place(units, spans)[2]

    def extents(self, tags: Ints) -> tuple[Ints, Ints]:
        """The first and last unit of each span of a legal path."""
        inside = ~self._outside[tags]
        return np.flatnonzero(self.opens[tags] & inside), np.flatnonzero(self._closes[tags] & inside)

    def ends(self, mask_ids: Ints) -> NDArray[np.bool_]:
        """[2, units]: whether each unit's tag is known and opens a span, and whether it is known and closes one."""
        return np.pad([self.opens, self._closes], ((0, 0), (0, 3)))[:, mask_ids]

    def to_spans(self, units: Units, tags: Ints) -> list[Span]:
        firsts, lasts = self.extents(tags)
        return list(map(Span, units.starts[firsts].tolist(), units.ends[lasts].tolist(), self.label_of[tags[firsts]]))

    def _place(self, units: Units, spans: Spans) -> tuple[Ints, Ints, NDArray[np.bool_]]:
        firsts, lasts, aligned = _locate(units, spans)
        openings = offsets_of(self.from_text(units) == self.opening)
        unbroken = openings.take(firsts + 1, mode="clip") == openings[lasts + 1]
        return firsts, lasts, aligned & (unbroken if len(self._prefixes) > 1 else firsts == lasts)


def _locate(units: Units, spans: Spans) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """The first and last unit that each span touches, and whether it covers them exactly."""
    firsts = units.ends.searchsorted(spans.starts, side="right")
    lasts = units.starts.searchsorted(spans.ends) - 1
    starts, ends = np.append(units.starts, -1), np.append(units.ends, -1)  # for spans beyond the units
    return firsts, lasts, (firsts <= lasts) & (starts[firsts] == spans.starts) & (ends[lasts] == spans.ends)

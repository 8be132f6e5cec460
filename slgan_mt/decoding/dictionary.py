"""A user's words, which the decoder must find wherever they stand."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex

from slgan_mt.data.readers.jieba import has_frequencies, jieba_entry
from slgan_mt.data.readers.lines import read_lines
from slgan_mt.data.sentence import UNKNOWN, Kind
from slgan_mt.encoding.ragged import Ints
from slgan_mt.encoding.tags import TagSet
from slgan_mt.errors import InputError

Entries = str | Path | Iterable[str | Sequence[str | None]]
ANY_LABEL = -1
LABELLED: dict[Kind, str] = {"pos": "part of speech", "ner": "entity label"}  # an entry's fields after its word
_INSIDE_A_RUN = regex.compile(r"(?<=[\p{Lu}\p{Ll}]\p{M}?)[\p{Lu}\p{Ll}]|(?<=\d)\d")  # as AI in MAIL, or 12 in 2012


class Match(NamedTuple):
    start: int
    end: int
    labels: tuple[int, ...]  # for each of LABELLED, an index in the task's labels, or ANY_LABEL


class Dictionary:
    def __init__(self, entries: Entries, tags: Mapping[Kind, TagSet]) -> None:
        """From a file, or from words and (word, part of speech, entity label) rows."""
        self._known = {kind: tags[kind].labels if kind in tags else [] for kind in LABELLED}
        self._labels: dict[str, tuple[int, ...]] = {}
        is_file = isinstance(entries, str | Path)
        lines = list(read_lines(Path(entries))) if isinstance(entries, str | Path) else []
        rows = lines if isinstance(entries, str | Path) else entries
        self._has_frequencies = has_frequencies(lines)
        for number, row in enumerate(rows.items() if isinstance(rows, Mapping) else rows, 1):
            try:
                self._add(*(row if not isinstance(row, str) else self._fields(row) if is_file else [row]))
            except InputError as error:
                place = f"{entries}, line {number}" if is_file else f"Dictionary entry {number}"
                raise InputError(f"{place}: {error}") from None
        sizes = defaultdict(set)
        for word in self._labels:
            sizes[word[0]].add(len(word))
        self._sizes = {first: sorted(each, reverse=True) for first, each in sizes.items()}

    def matches(self, text: str, starts: Ints, ends: Ints) -> Iterator[Match]:
        """The longest entry at each place, from left to right, that runs from one of `starts` to one of `ends`."""
        if not self._labels:
            return
        may_end, taken = np.bincount(ends, minlength=len(text) + 1).tolist(), 0
        for start in starts.tolist():
            for size in self._sizes.get(text[start], ()) if start >= taken else ():
                end = start + size
                labels = self._labels.get(text[start:end]) if end <= len(text) and may_end[end] else None
                if labels and not (_INSIDE_A_RUN.match(text, start) or _INSIDE_A_RUN.match(text, end)):
                    yield Match(start, taken := end, labels)
                    break

    def _fields(self, line: str) -> list[str]:
        if entry := jieba_entry(line, self._known["pos"], self._has_frequencies):
            return entry
        _, *others = line.split() or [""]
        labels = [label for known in self._known.values() for label in known]
        if "\t" not in line and any(field in labels or field.isdecimal() for field in others):
            raise InputError("put tabs between the word and its labels; if all of this is the word, end it with a tab")
        return line.rstrip().split("\t")

    def _add(self, word: str, *fields: str | None) -> None:
        word, names = word.strip(), [(field or "").strip() for field in fields]
        if not word and not any(names):
            return
        if not word or "\n" in word or len(names) > len(LABELLED):
            raise InputError("an entry is a word on one line, then at most a part of speech and an entity label")
        labels = tuple(map(self._index, LABELLED, [*names, "", ""]))
        for form in (word, *(unicodedata.normalize(form, word) for form in ("NFC", "NFD"))):
            if self._labels.setdefault(form, labels) != labels:
                raise InputError(f"{word!r} is there already, with other labels")

    def _index(self, kind: Kind, label: str) -> int:
        if label in ("", UNKNOWN):
            return ANY_LABEL
        if label not in (known := self._known[kind]):
            raise InputError(f"the model has no {LABELLED[kind]} {label!r}; it has {', '.join(known) or 'none'}")
        return known.index(label)

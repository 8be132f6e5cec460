"""From tags to spans that count tokens, in IOB1, IOB2, BIOES, BILOU and BMES alike.

One rule reads them all, and repairs what is ill-formed as conlleval does: a tag that cannot continue the open span
starts one, and a span ends before the first tag that does not continue it.
"""

import re
from collections.abc import Sequence

from slgan_mt.data.readers.corpus import NO_TAG, Record, error_at
from slgan_mt.data.sentence import WORD, Source

Run = tuple[int, int, str]  # first token, token after the last, label

TAG = re.compile(r"O|([BIMESLU])(?:[-_](.+))?", re.IGNORECASE)
ENTITY_TAG = re.compile(r"O|[BIMESLU][-_].+")  # those of the tags that no word is mistaken for
OUTSIDE = "O"
SYNONYMS = {"L": "E", "U": "S"}
UNTYPED_ENTITY = "ENTITY"  # the label of bare B and I tags


def split_tag(tag: str) -> tuple[str, str] | None:
    """The head (B, I, M, E, S or O) and the label, which may be empty. None for anything else."""
    if not (match := TAG.fullmatch(tag)):
        return None
    head = (match[1] or OUTSIDE).upper()
    return SYNONYMS.get(head, head), match[2] or ""


class Decoder:
    """Reads the sentences of one file, and remembers the lines that its scheme turns out to forbid."""

    def __init__(self, tags: set[str], source: Source) -> None:
        parts = {tag: split for tag in tags if (split := split_tag(tag))}
        if source.kind == "ws":
            parts = {tag: ("S" if head == OUTSIDE else head, WORD) for tag, (head, _) in parts.items()}
        elif source.kind == "ner" and not any(label for _, label in parts.values()):
            parts = {tag: (head, "" if head == OUTSIDE else UNTYPED_ENTITY) for tag, (head, _) in parts.items()}
        if source.kind == "pos":
            parts[NO_TAG] = (OUTSIDE, "")  # a word whose part of speech is not known
        self.parts = {tag: (head, label) for tag, (head, label) in parts.items() if label or head == OUTSIDE}
        self.source = source
        self.marks_ends = any(head in "ME" for head, _ in self.parts.values())
        self.free_begins = 0  # B tags that IOB1 would have written as I
        self.illegal_lines: list[int] = []

    def decode(self, record: Record, tags: Sequence[str]) -> list[Run]:
        runs = []
        parts = [self.parts.get(tag) or self._unknown(record, index, tag) for index, tag in enumerate(tags)]
        start, open_label = 0, None
        for index, (head, label) in enumerate([*parts, (OUTSIDE, "")]):
            if open_label is None and head == OUTSIDE:
                continue
            if label != open_label or head in "BS":
                if open_label is not None:
                    runs.append((start, index, open_label))
                if head in "IME" or (open_label is not None and self.marks_ends):
                    self.illegal_lines.append(record.lines[min(index, len(tags) - 1)])
                self.free_begins += head == "B" and label != open_label
                start, open_label = index, label or None
            if head in "ES":
                runs.append((start, index + 1, label))
                open_label = None
        return runs

    def repaired_lines(self) -> list[int]:
        is_iob1 = not self.marks_ends and len(self.illegal_lines) > self.free_begins
        return [] if is_iob1 else self.illegal_lines

    def _unknown(self, record: Record, index: int, tag: str) -> tuple[str, str]:
        if record.tokens[index].isspace():
            return OUTSIDE, ""
        expected = "B, M, E or S" if self.source.kind == "ws" else "O or a tag such as B-X, I-X, M-X, E-X or S-X"
        message = f"expected {expected}, found {tag!r}; fix the tag, or set `column`"
        raise error_at(self.source, record.lines[index], message)

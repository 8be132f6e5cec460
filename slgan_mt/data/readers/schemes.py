"""From tags to runs of tokens, in IOB1, IOB2, BIOES, BILOU and BMES alike.

One rule reads them all, and repairs what is ill-formed as conlleval does: a tag that cannot continue the open span
starts one, and a span ends before the first tag that does not continue it.
"""

import re
from collections.abc import Sequence
from functools import cache

from slgan_mt.data.sentence import Span

TAG = re.compile(r"O|([BIMESLU])(?:[-_](.+))?", re.IGNORECASE)
OUTSIDE = "O"
SYNONYMS = {"L": "E", "U": "S"}


@cache
def split_tag(tag: str) -> tuple[str, str] | None:
    """The head (B, I, M, E, S or O) and the label, which may be empty. None for anything else."""
    if not (match := TAG.fullmatch(tag)):
        return None
    head = (match[1] or OUTSIDE).upper()
    return SYNONYMS.get(head, head), match[2] or ""


class Decoder:
    """Reads the sentences of one file, and remembers the lines that its scheme turns out to forbid."""

    def __init__(self, tags: set[str]) -> None:
        self.parts = {tag: parts for tag in tags if (parts := split_tag(tag))}
        self.marks_ends = any(head in "ME" for head, _ in self.parts.values())
        self.free_begins = 0  # B tags that IOB1 would have written as I
        self.illegal_lines: list[int] = []

    def decode(self, tags: Sequence[str], lines: Sequence[int]) -> list[Span]:
        """Spans that count tokens."""
        spans = []
        start, open_label = 0, None
        for index, (head, label) in enumerate([*map(self.parts.__getitem__, tags), (OUTSIDE, "")]):
            if open_label is None and head == OUTSIDE:
                continue
            if label != open_label or head in "BSO":
                if open_label is not None:
                    spans.append(Span(start, index, open_label))
                if head in "IME" or (open_label is not None and self.marks_ends):
                    self.illegal_lines.append(lines[min(index, len(lines) - 1)])
                self.free_begins += head == "B" and label != open_label
                start, open_label = index, None if head == OUTSIDE else label
            if head in "ES":
                spans.append(Span(start, index + 1, label))
                open_label = None
        return spans

    def repaired_lines(self) -> list[int]:
        is_iob1 = not self.marks_ends and len(self.illegal_lines) > self.free_begins
        return [] if is_iob1 else self.illegal_lines

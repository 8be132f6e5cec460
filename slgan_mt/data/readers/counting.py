"""How a file's offsets count. Spans that carry their text settle it, and otherwise the setting `offsets` does."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import get_args

from slgan_mt.data.readers.offsets import squeeze
from slgan_mt.data.readers.shapes import Written
from slgan_mt.data.sentence import Bounds, Offsets
from slgan_mt.errors import InputError

COUNTINGS: tuple[Offsets, ...] = get_args(Offsets)
ASTRAL = re.compile("[\U00010000-\U0010ffff]")  # two units each in UTF-16
AFTER_A_SPAN = re.compile(r"[\s，。、；：！？,;:!?]|\.?$")  # and hardly ever its last character
MIN_FOR_DOUBT = 5  # of so many spans, one is likely to end before a space or a punctuation mark


def utf16_offsets(text: str) -> list[int]:
    """For each offset in code points."""
    return list(accumulate((1 + (character > "\uffff") for character in text), initial=0))


class Counting:
    """The ways of counting that the file's spans have left possible so far."""

    def __init__(self, possible: Iterable[Offsets]) -> None:
        self._possible = list(possible)

    def place(self, spans: Sequence[Written], text: str, stated: Offsets | None = None) -> list[Bounds]:
        """In code points, with the end exclusive. `stated` is what the row itself says."""
        possible = [stated] if stated else self._possible
        if all(span.text is None for span in spans):
            return _agreed(spans, text, possible)
        is_plain = possible[0] == "code_points" and "inclusive" not in possible and not ASTRAL.search(text)
        if is_plain and all(
            text[start:end] == own for start, end, _, own in spans
        ):  # nothing to learn, as in most rows
            return [span[:2] for span in spans]
        readings = {counting: _placed(spans, text, counting) for counting in COUNTINGS}
        misses = {counting: _misses(spans, text, places) for counting, places in readings.items()}
        if not (fitting := [counting for counting in COUNTINGS if not misses[counting]]):
            span, (start, end) = min(misses.values(), key=len)[0]
            found = f"the span {span.text!r:.60} at [{span.start}, {span.end}] covers {text[start:end]!r:.60}"
            raise InputError(f"{found}; fix the offsets")
        self._possible = [counting for counting in possible if counting in fitting] or fitting
        return readings[self._possible[0]]


def may_include_ends(rows: Iterable[tuple[Sequence[Written], str]]) -> bool | None:
    """Whether these spans, which lack their text, may well be inclusive. None if they are too few to say.

    An exclusive end often points at a space, a punctuation mark, the next span or past the text. An inclusive one
    does not. Offsets that cut words of ASCII letters are caught later, and at any place in the file.
    """
    count = exclusive = inclusive = 0
    for spans, text in rows:
        starts = {span.start for span in spans if span.start < span.end}
        for start, end, _, own in spans:
            if own is None and (start == end or not text[start:end].isascii()):
                count += 1
                exclusive += end in starts or bool(AFTER_A_SPAN.match(text, end))
                inclusive += end - start <= 1 or bool(AFTER_A_SPAN.match(text, end + 1))
    if not count or exclusive > 0.03 * count:
        return False
    return True if inclusive or count >= MIN_FOR_DOUBT else None


def _agreed(spans: Sequence[Written], text: str, possible: Sequence[Offsets]) -> list[Bounds]:
    places = _placed(spans, text, possible[0])
    for counting in possible[1:] if spans else ():
        if (others := _placed(spans, text, counting)) == places:
            continue
        first, second = next(pair for pair in zip(places, others, strict=True) if pair[0] != pair[1])
        cause = "its end is inclusive" if counting == "inclusive" else "offsets count UTF-16 units, as doccano's do"
        raise InputError(
            f"a span is {text[slice(*first)]!r:.60} if offsets count code points and the end is exclusive, but "
            f"{text[slice(*second)]!r:.60} if {cause}; set `offsets` to {possible[0]} or {counting}, whichever is right"
        )
    return places


def _placed(spans: Sequence[Written], text: str, counting: Offsets) -> list[Bounds]:
    if counting == "inclusive":
        return [(span.start, span.end + 1) for span in spans]
    if counting == "utf16" and ASTRAL.search(text):
        offsets = {units: offset for offset, units in enumerate(utf16_offsets(text))}
        return [(offsets.get(span.start, -1), offsets.get(span.end, -1)) for span in spans]
    return [span[:2] for span in spans]


def _misses(spans: Sequence[Written], text: str, places: Sequence[Bounds]) -> list[tuple[Written, Bounds]]:
    """Tools trim a span's text, and Label Studio writes a line break in it as a backslash and an n."""
    return [
        (span, (start, end))
        for span, (start, end) in zip(spans, places, strict=True)
        if span.text is not None
        and (end > len(text) or squeeze(text[start:end].replace("\\n", "")) != squeeze(span.text.replace("\\n", "")))
    ]

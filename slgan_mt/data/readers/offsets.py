"""Place tokens, and spans of tokens, in a text."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from slgan_mt.data.readers.schemes import Run
from slgan_mt.data.sentence import Bounds, Span


def squeeze(text: str) -> str:
    return "".join(text.split())


def place_tokens(tokens: Sequence[str], texts: Sequence[str], join: str) -> tuple[str, list[Bounds]]:
    """In the first of `texts` that the tokens spell, whitespace aside, or else in the tokens joined."""
    for text in texts:
        squeezed, bounds = _joined([squeeze(token) for token in tokens], "")
        if squeezed == squeeze(text):
            offsets = [offset for offset, character in enumerate(text) if not character.isspace()]
            return text, [(offsets[start], offsets[end - 1] + 1) if end > start else (0, 0) for start, end in bounds]
    return _joined(tokens, join)


def place_spans(runs: Iterable[Run], tokens: Sequence[str], bounds: Sequence[Bounds]) -> tuple[Span, ...]:
    """From counting tokens to counting characters, without the whitespace at either end."""
    spans = []
    for start, end, label in runs:
        while start < end and tokens[start].isspace():
            start += 1
        while start < end and tokens[end - 1].isspace():
            end -= 1
        if start < end:
            spans.append(Span(bounds[start][0], bounds[end - 1][1], label))
    return tuple(spans)


def _joined(tokens: Sequence[str], join: str) -> tuple[str, list[Bounds]]:
    starts = accumulate((len(token) + len(join) for token in tokens), initial=0)
    return join.join(tokens), [(start, following - len(join)) for start, following in pairwise(starts)]

"""Place tokens, and spans of tokens, in a text."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise, repeat

from slgan_mt.data.readers.corpus import Run
from slgan_mt.data.sentence import MAX_LEVELS, UNKNOWN, Bounds, Kind, Span, Unit, levels
from slgan_mt.data.splitting import split_text

CHARACTERS = tuple(pairwise(range(1000)))  # the bounds of tokens that are one character each
# Visible ASCII, Han characters and their punctuation, none of which joins its neighbour in a grapheme cluster.
ONE_UNIT_EACH = re.compile("[!-~\u2010-\u2027\u3001-\u3029\u4e00-\u9fff\uff01-\uff5e]*")


def as_spans(triples: Iterable[tuple[int, int, str]]) -> tuple[Span, ...]:
    """At a third of the cost of calling `Span`, which is Python code."""
    return tuple(map(tuple.__new__, repeat(Span), triples))


def squeeze(text: str) -> str:
    return "".join(text.split())


def place_tokens(tokens: Sequence[str], texts: Sequence[str], join: str) -> tuple[str, tuple[Bounds, ...]]:
    """In the first of `texts` that the tokens spell, whitespace aside, or else in the tokens joined."""
    for text in texts:
        spelt, bounds = _joined(tokens, "")
        if squeeze(spelt) != spelt:
            spelt, bounds = _joined(list(map(squeeze, tokens)), "")
        if spelt == text:
            return text, bounds
        if spelt == squeeze(text):
            offsets = [offset for offset, character in enumerate(text) if not character.isspace()]
            return text, tuple([(offsets[at], offsets[end - 1] + 1) if end > at else (0, 0) for at, end in bounds])
    return _joined(tokens, join)


def raw_tokens(text: str, unit: Unit) -> tuple[Bounds, ...]:
    """What a text without tokens is split into."""
    if unit == "char" and len(text) <= len(CHARACTERS) and ONE_UNIT_EACH.fullmatch(text):
        return CHARACTERS[: len(text)]
    return tuple(split_text(text, unit))


def place_spans(runs: Iterable[Run], bounds: Sequence[Bounds]) -> tuple[Span, ...]:
    """From counting tokens to counting characters."""
    return as_spans([(bounds[start][0], bounds[end - 1][1], label) for start, end, label in runs])


def trimmed(runs: Iterable[Run], tokens: Sequence[str]) -> list[Run]:
    """Without the whitespace at either end. The tokens may be the characters of a text."""
    kept = []
    for start, end, label in runs:
        while start < end and tokens[start].isspace():
            start += 1
        while start < end and tokens[end - 1].isspace():
            end -= 1
        if start < end:
            kept.append((start, end, label))
    return kept


def overlap_fault(spans: Sequence[Span], kind: Kind) -> str | None:
    """Why these sorted spans cannot be learnt together. Only entities may overlap, in a few levels."""
    if not (pairs := [(span, following) for span, following in pairwise(spans) if following[0] < span[1]]):
        return None
    if kind == "ner":
        unknown = [span for span in spans if span.label == UNKNOWN]
        pairs = [(a, b) for a in unknown for b in spans if a != b and a.start < b.end and b.start < a.end]
    for span, other in pairs:
        return f"the spans {list(span)} and {list(other)} overlap; keep one"
    if deeper := levels(spans)[MAX_LEVELS:]:
        return f"over {MAX_LEVELS} entities overlap at {list(deeper[0][0])}; drop one, or split the labels into tasks"
    return None


def _joined(tokens: Sequence[str], join: str) -> tuple[str, tuple[Bounds, ...]]:
    text, gap = join.join(tokens), len(join)
    if gap:
        end = -gap
        return text, tuple([(end + gap, end := end + gap + len(token)) for token in tokens])
    if len(text) == len(tokens) <= len(CHARACTERS) and all(tokens):
        return text, CHARACTERS[: len(tokens)]
    return text, tuple(pairwise(accumulate(map(len, tokens), initial=0)))

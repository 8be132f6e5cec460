"""Where the sentences of raw text start. The rules read a text alike in any width and composition."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from unicodedata import normalize

import regex

from slgan_mt.data.splitting import UNSPACED_SCRIPT

BLANK_LINE = re.compile(r"\n[^\S\n]*+\n|\r\r|\u2029")
_CLOSERS = "\"'”’»」』）)\\]》】〉"
_CANDIDATE = re.compile(rf"(?P<stop>[.!?．。！？｡…।؟]+)(?P<closers>[{_CLOSERS}]*)(?P<space>\s*)|\n\s*")
_WIDE_STOPS, _CONTINUING = set("。！？｡"), set(",，、;；:：)）]")
_BRACKETS = re.compile(r"\([^()]{1,200}\)|（[^（）]{1,200}）|\[[^\[\]]{1,200}\]|《[^《》]{1,100}》")
_QUOTES = re.compile(r"“[^“”]{1,200}”|「[^「」]{1,200}」|『[^『』]{1,200}』")
_LAST_WORD, _FIRST_WORD = regex.compile(r"(?r)[\w.]*$"), regex.compile(r"\W{0,2}(\w*)")
# Abbreviations that something must follow, and those that may also end a sentence.
_LEADING = re.compile(
    r"(?i:mrs?|ms|messrs|mme|dr|prof|rev|hon|pres|gov|gen|col|lt|sgt|capt|cmdr|adm|mt|vs?|cf|e\.g|i\.e|approx|fig|pp)"
    r"|S[et]n?|Rep|[A-HJ-Z]"
)
_TRAILING = re.compile(
    r"(?i:inc|co|corp|ltd|bros|plc|jr|sr|etc|al|dept|ave|blvd|rd|ft|oz|lbs?|vol|ext|tel|ph\.d|(?:[a-z]\.)+[a-z])"
    r"|Nos?|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec|Calif|Mass|Fla"
)
_OPENING_WORDS = re.compile(
    r"The|Th(?:is|at|ese|ose|ere|ey|en)|A|An|I|It|He|She|We|You|His|Her|My|Our|In|On|At|If|But|And|So|Wh(?:at|en|y)"
    r"|How(?:ever)?|Please"
)
_UNFINISHED = re.compile(r"(?:[,，、-]|\b(?:an?|the|of|in|on|at|to|by|for|from|with|and|or))$")
_NARROWEST_WRAP = 40  # characters


def sentence_starts(text: str) -> list[int]:
    """Of all sentences but the first. A start may fall on whitespace, before the sentence's first character."""
    starts, offset = [], 0
    for end, after in (*(blank.span() for blank in BLANK_LINE.finditer(text)), (len(text), None)):
        starts += [offset + start for start in _within(text[offset:end].rstrip())]
        if after is not None:
            starts.append(offset := after)
    return starts


def split_sentences(text: str) -> list[str]:
    parts = (text[start:end].strip() for start, end in pairwise([0, *sentence_starts(text), len(text)]))
    return list(filter(None, parts))


def _within(paragraph: str) -> Iterator[int]:
    candidates = [match for match in _CANDIDATE.finditer(paragraph) if match.end() < len(paragraph)]
    if not candidates:
        return
    width, start = max(map(len, paragraph.split("\n"))), 0
    brackets, quotes = (
        [edge for match in each.finditer(paragraph) for edge in match.span()] for each in (_BRACKETS, _QUOTES)
    )
    for match in candidates:
        before = normalize("NFKC", paragraph[max(start, match.start() - 24) : match.start()])
        after = normalize("NFKC", paragraph[match.end() : match.end() + 24])
        edge = match.end("closers") if match["stop"] else match.start()
        if paragraph[match.end()] in _CONTINUING or _is_inside(edge, brackets):
            continue
        if not match["stop"]:
            line = match.start() - paragraph.rfind("\n", 0, match.start())
            ends = _line_ends_sentence(before.rstrip(), after, line, width)
        elif _is_unspaced_stop(match["stop"], before, after):
            ends = not _is_inside(edge, quotes) and not _quotes_a_phrase(match["closers"], after)
        else:
            ends = bool(match["space"]) and _stop_ends_sentence(match["stop"], match["closers"], before, after)
        if ends:
            yield (start := match.end())


def _is_inside(place: int, edges: list[int]) -> bool:
    """`edges` holds the start and the end of each pair of marks."""
    index = bisect_left(edges, place)
    return index % 2 == 1 and edges[index] != place


def _is_unspaced_stop(stop: str, before: str, after: str) -> bool:
    """As in Chinese and Japanese, whose sentences need no space between them, even with ASCII marks."""
    if not _WIDE_STOPS.isdisjoint(stop):
        return True
    return (
        len(stop) == 1
        and stop != "…"
        and bool(UNSPACED_SCRIPT.match(before.rstrip(_CLOSERS)[-1:]) and not after[0].islower())
    )


def _quotes_a_phrase(closers: str, after: str) -> bool:
    """As in 「はい。」と言った, or in a title."""
    return bool(closers) and (after[0] in "とっ的之等" or closers[-1] in "》〉")


def _stop_ends_sentence(stop: str, closers: str, before: str, after: str) -> bool:
    if closers and after[0].islower():  # "Why?" she asked.
        return False
    if stop not in ".．":
        return bool(stop.strip(".…")) or not (after[0].islower() or after[0].isdigit())
    word = _LAST_WORD.search(before)[0]  # type: ignore[index]
    if _LEADING.fullmatch(word) or (word.isdecimal() and before.strip() == word):  # the latter numbers a list's item
        return False
    return not _TRAILING.fullmatch(word) or bool(_OPENING_WORDS.fullmatch(_FIRST_WORD.match(after)[1]))  # type: ignore[index]


def _line_ends_sentence(before: str, after: str, line: int, width: int) -> bool:
    """A wrapped line is about as long as its neighbours. A much shorter one, like a heading, was ended on purpose."""
    next_word = 1 if UNSPACED_SCRIPT.match(after) else len(after.partition(" ")[0])
    is_short = width >= _NARROWEST_WRAP and line + next_word < 0.6 * width
    return is_short and bool(before) and not after[0].islower() and not _UNFINISHED.search(before)

"""The rules that split raw text into characters or words."""

import regex

from slgan_mt.data.sentence import Bounds, Unit

# Flags are taken apart first: for each one, \X would count all those before it.
CLUSTER = regex.compile(r"\p{RI}{2}(?=\p{RI})|\X")
WORD_PATTERN = regex.compile(
    rf"""
      https?://\S*[\w/]
    | (?:\p{{L}}\.){{2,}}                                # U.S.
    | (?i: \w+(?=n['’]t\b) | n['’]t\b )                  # do n't
    | (?i: ['’](?:s|d|m|ll|re|ve)\b )                    # we 're
    | \w+ (?: (?: - | (?<=\d)[.,:/](?=\d) | ['’](?=\w{{3}}) ) \w+ )*    # well-known, 1,000.5, O'Brien
    | (?!\s)(?:{CLUSTER.pattern})
    """,
    regex.VERBOSE,
)


def split_text(text: str, unit: Unit, start: int = 0, end: int | None = None) -> list[Bounds]:
    """Grapheme clusters or words, without whitespace."""
    matches = (WORD_PATTERN if unit == "word" else CLUSTER).finditer(text, start, end)
    return [match.span() for match in matches if not match[0].isspace()]

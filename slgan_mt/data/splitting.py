"""The rules that split raw text into characters, syllables or words."""

import regex

from slgan_mt.data.sentence import Bounds, Unit

UNSPACED_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]")  # Thai and kin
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
# A run of letters and digits, as Vietnamese writes its syllables, or any other character.
_SYLLABLE = regex.compile(rf"(?:(?=[\p{{L}}\d])(?!{UNSPACED_SCRIPT.pattern})\X)+|{CLUSTER.pattern}")
_PATTERNS = {"char": CLUSTER, "syllable": _SYLLABLE, "word": WORD_PATTERN}


def split_text(text: str, unit: Unit, start: int = 0, end: int | None = None) -> list[Bounds]:
    """Grapheme clusters, syllables or words, without whitespace."""
    matches = _PATTERNS[unit].finditer(text, start, end)
    return [match.span() for match in matches if not match[0].isspace()]

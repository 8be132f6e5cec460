"""A sentence a line, with whitespace between its words: `word`, `word/tag` or `word_TAG`."""

import re
from collections.abc import Iterable
from itertools import islice

from slgan_mt.data.readers.corpus import NO_TAG, Record, error_at, first_tokens, share
from slgan_mt.data.sentence import Source
from slgan_mt.errors import InputError

TAG_COLUMN = 2
SAMPLE_WORDS = 5000
MANY_WORDS = 50
LONG_LINE = 5  # so many words do not all look tagged by chance
# The last mark counts, so that `1/2/m` and `//w` keep theirs. People's Daily closes a group after a tag: `b/n]nt`.
TAGGED_WORDS = [
    re.compile(rf"(?P<word>.+){mark}(?P<tag>[^\d\]/_][^\]/{mark}]*|_)(?P<group_end>\]/?[A-Za-z]*)?") for mark in "_/"
]
LINE_ID = re.compile(r"\s*\d{8}-\d\d-\d{3}-\d{3}(/m)?(?!\S)")  # People's Daily: date, page, article, paragraph


def tag_pattern(lines: Iterable[str]) -> re.Pattern[str] | None:
    """How most words carry a tag, if they do."""
    words = list(islice((word for line in lines for word in line.split()), SAMPLE_WORDS))
    shares = {pattern: share(map(pattern.fullmatch, words)) for pattern in TAGGED_WORDS}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > 0.5 else None


def read_segmented(lines: list[str], source: Source) -> list[Record]:
    pattern = tag_pattern(lines)
    records = []
    for number, line in enumerate(lines, 1):
        line_id = LINE_ID.match(line)
        words = line[line_id.end() if line_id else 0 :].split()
        if words and pattern:
            records.append(_tagged_record(words, pattern, number, source))
        elif len(words) >= LONG_LINE and any(all(map(tagged.fullmatch, words)) for tagged in TAGGED_WORDS):
            raise error_at(source, number, "these words have tags and most others have none; split the file")
        elif words:
            records.append(Record([number] * len(words), words, {}))
    tokens = first_tokens(records)
    if pattern and len(tokens) >= MANY_WORDS and share(map(pattern.fullmatch, tokens)) > 0.3:
        raise InputError(f"{source.path}: words have several tags each, as in `a/NP+b/JX` or `a/NN/O`; keep only one")
    return records


def _tagged_record(words: list[str], pattern: re.Pattern[str], line: int, source: Source) -> Record:
    lines = [line] * len(words)
    matches = [match for match in map(pattern.fullmatch, words) if match]
    if not matches:
        return Record(lines, words, {TAG_COLUMN: [NO_TAG] * len(words)})
    if len(matches) < len(words):
        bare = next(word for word in words if not pattern.fullmatch(word))
        raise error_at(source, line, f"{bare!r} lacks the tag that the other words have, as in {matches[0][0]!r}")

    tokens = [match["word"] for match in matches]
    group_start = None
    for index, match in enumerate(matches):
        if tokens[index].startswith("[") and len(tokens[index]) > 1:
            group_start = index
        if match["group_end"] and group_start is not None:  # a bracket that no group closes belongs to its word
            tokens[group_start] = tokens[group_start][1:]
            group_start = None
    return Record(lines, tokens, {TAG_COLUMN: [match["tag"] for match in matches]})

"""A sentence a line, with whitespace between its words: `word`, `word/tag` or `word_TAG`."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, compress, islice

from slgan_mt.data.readers.corpus import Record, Run, error_at, first_tokens, share, take_sample
from slgan_mt.data.readers.markup import VIETNAMESE
from slgan_mt.data.readers.spreadsheet import needed_quotes, unquoted
from slgan_mt.data.sentence import UNKNOWN, Format, Source
from slgan_mt.errors import InputError

TAG_COLUMN = 2
SAMPLE_WORDS = 5000
MANY_WORDS = 50
REMEMBERED_WORDS = 2**16
LONG_LINE = 5  # so many words do not all look tagged by chance
# The last mark counts, so that `1/2/m` and `//w` keep theirs. People's Daily closes groups after a tag: `b/n]ns]/nt`.
# No tag has an accent, as most syllables of a Vietnamese word do.
TAGGED_WORD = (
    r"(?P<word>.+?){0}(?P<tag>[^\d\]］/_À-ɏḀ-ỿ][^\]］/{0}À-ɏḀ-ỿ\u0300-\u036f]*|_)(?P<group_ends>(?:[\]］]/?[A-Za-z]*)*)"
)
SHORT_OR_CAPITAL_TAG = re.compile(r"_([A-Z][a-z]?|[^a-z_]+)$")
UNTAGGED_GROUP = re.compile(r"(?<!\S)\[[^\s/\]]+(?: +[^\s/\]]+){1,9}\]/?[a-z]{1,3}(?!\S)")
GROUP_END = re.compile(r"[\]］]/?([A-Za-z]*)")
MARKS: dict[Format, str] = {"word_tag": "_", "word/tag": "/"}
TAGGED_WORDS = {name: re.compile(TAGGED_WORD.format(mark)) for name, mark in MARKS.items()}
SIMPLY_TAGGED = {
    name: re.compile(rf"\s*+(?:[^\s{mark}]++{mark}[A-Za-z]++(?:\s++|$))++") for name, mark in MARKS.items()
}
LINE_ID = re.compile(r"\s*\d{8}-\d\d-\d{3}-\d{3}(/m)?(?!\S)")  # People's Daily: date, page, article, paragraph
READING = re.compile(r"(?<=[\u4e00-\u9fff])\{[a-z]+[1-5]\}(?=/)")  # People's Daily: `为{wei4}/p`
MARKUP = re.compile(r"\s*</\w+>\s*")  # the Penn Chinese Treebank's </S>
# What would pass for words, and what it is.
NOT_WORDS = {
    r".+[#|／][A-Za-z]+": "have a tag after another mark than / or _; replace the mark",
    r".*[/|／]|[^/]+(/[^\0-\x7f][^/]*){2,}": "are parted by a mark; put only spaces between them",
    r".*\w\w[，。、].*": "run into their punctuation, as in raw text; segment it",
}


def detect_tag_mark(lines: Iterable[str]) -> Format | None:
    """How most words carry a tag, if they do."""
    words = _first_words(lines)
    shares = {name: share(map(pattern.fullmatch, words)) for name, pattern in TAGGED_WORDS.items()}
    if VIETNAMESE.search("".join(words)):  # whose last syllables are not tags such as N or Np
        shares["word_tag"] = min(shares["word_tag"], share(map(SHORT_OR_CAPITAL_TAG.search, words)))
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > 0.5 else None


def line_format(head: list[str], source: Source) -> Format:
    if source.format in MARKS:
        return source.format
    found = None if (source.kind, source.scheme) == ("ws", "plain") else detect_tag_mark(head)
    return "segmented" if found is None or (found, source.underscores) == ("word_tag", "space") else found


def read_segmented(head: list[str], lines: Iterable[str], source: Source) -> Iterator[Record]:
    name = line_format(head, source)
    if (source.kind, source.scheme) != ("ws", "plain"):
        _check_words(head, source)
    records = _records(lines, name, source)
    tokens = first_tokens(sample := take_sample(records))
    may_have_several = name in MARKS and name != source.format and len(tokens) >= MANY_WORDS
    if may_have_several and share(map(TAGGED_WORDS[name].fullmatch, tokens)) > 0.3:
        raise InputError(f"{source.file}: words have several tags each, as in `a/NP+b/JX` or `a/NN/O`; keep only one")
    return chain(sample, records)


def _first_words(lines: Iterable[str]) -> list[str]:
    return list(islice((word for line in lines for word in _as_typed(line).split()), SAMPLE_WORDS))


def _check_words(head: list[str], source: Source) -> None:
    for number, line in enumerate(head, 1):
        if MARKUP.fullmatch(line):
            raise error_at(source.file, number, f"{line.strip()} is markup; delete the lines of markup")
        if "]" in line and (group := UNTAGGED_GROUP.search(line)):
            raise error_at(
                source.file, number, f"the brackets of {group[0]!r:.60} are markup; delete them and their tag"
            )
    words = _first_words(head)
    for pattern, fault in NOT_WORDS.items() if len(words) >= MANY_WORDS else ():
        if len(found := list(filter(re.compile(pattern).fullmatch, words))) > 0.3 * len(words):
            raise InputError(f"{source.file}: words such as {found[0][:60]!r} {fault}")


def _records(lines: Iterable[str], name: Format, source: Source) -> Iterator[Record]:
    split = lru_cache(REMEMBERED_WORDS)(partial(_split, TAGGED_WORDS[name])) if name in MARKS else None
    for number, line in enumerate(lines, 1):
        line = _as_typed(line)
        if line_id := LINE_ID.match(line):
            line = line[line_id.end() :]
        if split and SIMPLY_TAGGED[name].fullmatch(line):  # most lines, which need no look at each word
            cells = line.replace(MARKS[name], " ").split()
            yield Record([number] * (len(cells) // 2), cells[::2], {TAG_COLUMN: cells[1::2]})
        elif (words := line.split()) and split:
            yield _tagged_record(words, list(map(split, words)), number, source)
        elif source.scheme != "plain" and source.underscores is None and _looks_tagged(words):
            raise error_at(source.file, number, "these words have tags and most others have none; split the file")
        elif words:
            yield Record([number] * len(words), words, {})


def _as_typed(line: str) -> str:
    """Without readings, and without a spreadsheet's quotes, which unlike the text's own touch the words inside."""
    if line.startswith('"') and needed_quotes(line) and not (line[1].isspace() or line[-2].isspace()):
        line = unquoted(line)
    return READING.sub("", line) if "{" in line else line


def _looks_tagged(words: list[str]) -> bool:
    return len(words) >= LONG_LINE and any(all(map(tagged.fullmatch, words)) for tagged in TAGGED_WORDS.values())


def _split(pattern: re.Pattern[str], word: str) -> tuple[str, ...]:
    """The word, its tag and what ends a group; nothing if it has no tag."""
    return match.groups("") if (match := pattern.fullmatch(word)) else ()


def _tagged_record(words: list[str], parts: list[tuple[str, ...]], line: int, source: Source) -> Record:
    lines = [line] * len(words)
    if not any(parts):
        return Record(lines, words, {TAG_COLUMN: [UNKNOWN] * len(words)})
    if not all(parts):
        bare, tagged = words[parts.index(())], next(compress(words, parts))
        raise error_at(source.file, line, f"{bare!r} lacks the tag that the other words have, as in {tagged!r}")

    cells = list(chain.from_iterable(parts))
    tokens, tags, group_ends = cells[::3], cells[1::3], cells[2::3]
    groups = _take_groups(tokens, group_ends) if any(group_ends) else ()
    return Record(lines, tokens, {TAG_COLUMN: tags}, groups=groups)


def _take_groups(tokens: list[str], group_ends: list[str]) -> list[Run]:
    """Removes their brackets from the tokens. A bracket that no group closes belongs to its word."""
    groups, opened = [], []
    for index, token in enumerate(tokens):
        if token[0] in "[［":
            opened += [index] * (len(token[:-1]) - len(token[:-1].lstrip("[［")))
        for label in GROUP_END.findall(group_ends[index]) if group_ends[index] else ():
            if opened:
                start = opened.pop()
                tokens[start] = tokens[start][1:]
                groups.append((start, index + 1, label))
    return groups

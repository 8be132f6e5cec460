"""The lines of a jieba dictionary: `word frequency tag`, in which either of the last two may be missing."""

from collections.abc import Collection, Iterable

import regex

from slgan_mt.data.splitting import UNSPACED_SCRIPT

WITH_TABS = regex.compile(r"\s*(?P<word>[^\t]+?) *\t\s*(?P<frequency>[0-9]+)(?:\s+(?P<tag>\S+))?\s*")
WITH_SPACES = regex.compile(r" *(?P<word>[^\t]+?)[^\S\t]+(?P<frequency>[0-9]+)(?:[^\S\t]+(?P<tag>[A-Za-z]+))?[^\S\t]*")
WITH_TAG_ONLY = regex.compile(rf" *(?P<word>[^\t]*{UNSPACED_SCRIPT.pattern}) +(?P<tag>[a-z]{{1,2}}|nr[a-z]+|eng) *")


def has_frequencies(lines: Iterable[str]) -> bool:
    """Whether a number after a space is surely a frequency in some line, as that of `Windows 10` is not."""
    matches = filter(None, map(WITH_SPACES.fullmatch, lines))
    return any((match["tag"] or "").islower() or UNSPACED_SCRIPT.match(match["word"][-1]) for match in matches)


def jieba_entry(line: str, tags: Collection[str], spaced_frequencies: bool) -> list[str] | None:
    """The word, and its tag if that is among `tags`: few models have jieba's. None for a line in another form."""
    match = WITH_TABS.fullmatch(line) or (spaced_frequencies and WITH_SPACES.fullmatch(line))
    if match and match["frequency"] in tags and "\t" in line:  # a model whose tags are numbers
        return None
    if match and not match["frequency"].strip("0"):  # jieba's way to say that this is no word
        return [""]
    if not (match := match or WITH_TAG_ONLY.fullmatch(line)):
        return None
    return [match["word"], match["tag"]] if match["tag"] in tags else [match["word"]]

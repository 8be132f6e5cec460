"""Split raw text into words as a model's training data was split.

The text is cut into atoms: runs of letters, runs of digits, and single marks. Between two atoms the default rules
decide, unless a learned rule does. Rules name the shapes of atoms, and no word longer than an abbreviation.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import regex

from slgan_mt.data.sentence import Bounds, Sentence
from slgan_mt.data.splitting import split_text

Contexts = tuple[str, str, str]  # of a boundary, from the most general to the most specific

_ATOM = regex.compile(
    r"(?P<url>https?://\S*[\w/])|(?P<mail>\w[\w.+-]*@[\w-]+(?:\.[\w-]+)+)|(?i:n['’]t\b)"
    r"|(?:(?!(?i:n['’]t\b))(?=\p{L})\X)+|(?:(?=\d)\X)+|\X"
)
_RUN = re.compile(r"\S+")
_CLOSING = re.compile(r"[.,;:!?%)\]}”…]+|(?i:['’](?:s|d|m|ll|re|ve)?|n['’]t)")
_OPENING = re.compile(r"[(\[{“$£€]")
_LONGEST_RUN = 200  # characters; a longer one is left to the default rules
_LONGEST_LITERAL = 4
_LEAST_GAIN = 2  # boundaries that a rule must put right


class WordSplitter:
    def __init__(self, rules: Mapping[str, bool]) -> None:
        self.rules = dict(rules)  # whether to cut, by context
        self._cached_words = lru_cache(maxsize=2**16)(self._words)

    def __reduce__(self) -> tuple[Any, ...]:
        return WordSplitter, (self.rules,)

    def __call__(self, text: str) -> list[Bounds]:
        if not self.rules:
            return split_text(text, "word")
        words = []
        for run in _RUN.finditer(text):
            if run[0].isalpha():
                words.append(run.span())
            else:
                words += [(run.start() + start, run.start() + end) for start, end in self._cached_words(run[0])]
        return words

    def _words(self, run: str) -> Sequence[Bounds]:
        if len(run) > _LONGEST_RUN:
            return split_text(run, "word")
        cuts = [place for place, default, contexts in _boundaries(run) if _decide(self.rules, default, contexts)]
        return list(pairwise([0, *cuts, len(run)]))


def learn_rules(sentences: Sequence[Sentence]) -> dict[str, bool]:
    """Each level of context in turn corrects what the levels before it get wrong."""
    has_raw_text = any(left[1] == right[0] for each in sentences for left, right in pairwise(each.tokens))
    runs: Counter[tuple[str, ...]] = Counter()
    for text, tokens, _ in sentences:
        words = [text[start:end] for start, end in tokens]
        attached = [left[1] == right[0] for left, right in pairwise(tokens)]
        runs.update(_runs(words, attached))
        if not has_raw_text:
            runs.update(_runs(words, list(attached_in_print(words))))
    examples: Counter[tuple[bool, Contexts, bool]] = Counter()
    for parts, count in runs.items():
        run, cuts = "".join(parts), {len("".join(parts[:index])) for index in range(len(parts[:_LONGEST_RUN]))}
        if len(run) <= _LONGEST_RUN and not run.isalpha() and _RUN.fullmatch(run):
            for place, default, contexts in _boundaries(run):
                examples[default, contexts, place in cuts] += count
    rules: dict[str, bool] = {}
    for level in range(3):
        gains: Counter[tuple[str, bool]] = Counter()
        for (default, contexts, cut), count in examples.items():
            decided = _decide(rules, default, contexts)
            gains[contexts[level], not decided] += count if decided != cut else -count
        rules |= {context: cut for (context, cut), gain in gains.most_common()[::-1] if gain >= _LEAST_GAIN}
    return rules


def _decide(rules: Mapping[str, bool], default: bool, contexts: Contexts) -> bool:
    return next((rules[context] for context in reversed(contexts) if context in rules), default)


def _boundaries(run: str) -> Iterator[tuple[int, bool, Contexts]]:
    """Each place between two atoms, whether the default rules cut there, and its contexts."""
    atoms, default_cuts = list(_ATOM.finditer(run)), {start for start, _ in split_text(run, "word")}
    texts = ["", *(normalize("NFKC", atom[0]).replace("’", "'") for atom in atoms), ""]
    shapes = ["^", *(atom.lastgroup or _shape(text) for atom, text in zip(atoms, texts[1:], strict=False)), "$"]
    for index, atom in enumerate(atoms[1:], 2):
        default, (before, left, right, after) = atom.start() in default_cuts, shapes[index - 2 : index + 2]
        pair = texts[index - 1].lower(), texts[index].lower()
        is_abbreviated = not {".", "'"}.isdisjoint(pair) and max(map(len, pair)) <= _LONGEST_LITERAL
        literal = " ".join(re.sub(r"\d+", "0", text) for text in pair) if is_abbreviated else f"{left} {right}"
        wide = f"{before} {left} {right} {after}"
        yield (
            atom.start(),
            default,
            (
                f"1 {left.removesuffix('+') or left} {right.removesuffix('+') or right} {default:d}",
                f"2 {wide}",
                f"3 {before} {literal} {after}",
            ),
        )


def _shape(atom: str) -> str:
    if atom.lower() == "n't" or not atom[0].isalnum():
        return atom.lower()
    if atom[0].isdigit():
        return "0"
    case = "A" if atom.isupper() else "Aa" if atom[0].isupper() else "a"
    return case + "+" * (len(atom) > 1)


def _runs(words: list[str], attached: list[bool]) -> Iterator[tuple[str, ...]]:
    """The words that have no space between them, together."""
    spaces = [0, *(index for index, joined in enumerate(attached, 1) if not joined), len(words)]
    return (tuple(words[start:end]) for start, end in pairwise(spaces))


def attached_in_print(words: list[str]) -> Iterator[bool]:
    """A file of tokens does not show which stood together. Punctuation would have, as it is usually set."""
    quoting = words[0] == '"'
    for left, right in pairwise(words):
        closes, opens = right == '"' and quoting, left == '"' and quoting
        yield bool(closes or opens or _CLOSING.fullmatch(right) or _OPENING.fullmatch(left))
        quoting ^= right == '"'

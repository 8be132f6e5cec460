"""The unit and the encoder that suit a run's training text."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import regex

from slgan_mt.data.readers import Reader
from slgan_mt.data.readers.columns import are_spaced_words
from slgan_mt.data.sentence import Source, Unit
from slgan_mt.errors import InputError

CHINESE, ENGLISH = "google-bert/bert-base-chinese", "google-bert/bert-base-cased"
MULTILINGUAL = "google-bert/bert-base-multilingual-cased"

_SENTENCES = 200  # of each file
_HAN, _KANA, _HANGUL = map(regex.compile, (r"\p{Han}", r"[\p{Hiragana}\p{Katakana}]", r"\p{Hangul}"))
_ENGLISH_WORDS = frozenset("the of and to is are was were with for that it he she they you at on from".split())  # noqa: SIM905


class Sample(NamedTuple):
    """The head of a training file."""

    source: Source
    tokens: list[str]

    @staticmethod
    def of(source: Source) -> "Sample":
        """Empty if the file cannot be read, which the run then reports."""
        tokens: list[str] = []
        with suppress(InputError):
            for (text, bounds, _), _, _ in islice(Reader(replace(source, unit="word", join=None)), _SENTENCES):
                tokens += [text[start:end] for start, end in bounds]
        return Sample(source, tokens)

    @property
    def has_spaced_words(self) -> bool:
        """Korean has spaces too, but its particles and entities end inside them."""
        return bool(self.tokens) and are_spaced_words(self.tokens) and _share(_HANGUL, self.tokens) < 0.3


def choose_unit(samples: Sequence[Sample]) -> Unit:
    if not all(sample.has_spaced_words for sample in samples):
        return "char"
    if any(sum(" " in token for token in sample.tokens) > 0.05 * len(sample.tokens) for sample in samples):
        return "syllable"
    return "char" if any(sample.source.kind == "ws" for sample in samples) else "word"


def choose_encoder(samples: Sequence[Sample]) -> str:
    encoders = {_encoder(sample.tokens) for sample in samples if sample.tokens} or {CHINESE}
    return encoders.pop() if len(encoders) == 1 else MULTILINGUAL


def _encoder(tokens: list[str]) -> str:
    words = [token for token in tokens if any(map(str.isalpha, token))] or tokens
    if _share(_HAN, words) > 0.3 and _share(_KANA, words) < 0.05 and _share(_HANGUL, words) < 0.05:
        return CHINESE
    is_ascii = sum(map(str.isascii, words)) > 0.97 * len(words)
    return (
        ENGLISH
        if is_ascii and sum(word.lower() in _ENGLISH_WORDS for word in words) > 0.07 * len(words)
        else MULTILINGUAL
    )


def _share(script: regex.Pattern[str], tokens: list[str]) -> float:
    return sum(script.search(token) is not None for token in tokens) / len(tokens)

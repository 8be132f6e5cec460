"""Precision, recall and F1 of spans, which match by position and label. See docs/reference/scores.md."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import accumulate, zip_longest
from typing import Any

from slgan_mt.data.readers import Reader, read
from slgan_mt.data.readers.offsets import squeeze
from slgan_mt.data.readers.words import read_word_list
from slgan_mt.data.sentence import UNKNOWN, Kind, Sentence, Source, Span, gaps
from slgan_mt.errors import InputError

EXCERPT = 15  # characters shown of two texts that differ


def score(
    gold: Sequence[Sentence], predicted: Sequence[Sequence[Span]], kind: Kind, known_words: Container[str] | None = None
) -> dict[str, Any]:
    gold_labels: list[str] = []
    predicted_labels: list[str] = []
    correct_labels: list[str] = []
    unknown_found: list[bool] = []
    for sentence, guesses in zip(gold, predicted, strict=True):
        if sentence.spans is None:
            continue
        guesses, answers = scorable(guesses, sentence, kind), sentence.known
        correct = set(guesses).intersection(answers)
        gold_labels += [label for _, _, label in answers]
        predicted_labels += [label for _, _, label in guesses]
        correct_labels += [label for _, _, label in correct]
        if kind == "ws" and known_words is not None:
            text = sentence.text
            unknown_found += [span in correct for span in answers if text[span[0] : span[1]] not in known_words]

    result = _measures(len(gold_labels), len(predicted_labels), len(correct_labels))
    if kind != "ws":
        counts = [Counter(labels) for labels in (gold_labels, predicted_labels, correct_labels)]
        labels = sorted(counts[0] | counts[1])
        result["labels"] = {label: _measures(*(count[label] for count in counts)) for label in labels}
    if unknown_found:
        result["r_oov"] = sum(unknown_found) / len(unknown_found)
    return result


def scorable(guesses: Sequence[Span], gold: Sentence, kind: Kind) -> Sequence[Span]:
    """Without those inside a stretch that the gold leaves unlabelled, which are neither right nor wrong."""
    spans = gold.spans or ()
    unknown = [span[:2] for span in spans if span[2] == UNKNOWN] if kind == "ner" else gaps(gold.text, spans)
    if not unknown:
        return guesses
    starts, ends = zip((-1, -1), *unknown, strict=True)
    return [guess for guess in guesses if guess.end > ends[bisect_right(starts, guess.start) - 1]]


def vocabulary(sentences: Iterable[Sentence]) -> set[str]:
    return {text[start:end] for text, _, spans in sentences for start, end, _ in spans or ()}


def score_files(
    gold: Source, predicted: Source, train: Source | None = None, on_read: Callable[[Reader], None] = lambda _: None
) -> dict[str, Any]:
    """Score two files that hold the same text, whatever their formats, whitespace and sentence breaks."""
    readers = Reader(gold), Reader(predicted)
    answers, guesses = ([_squeezed(sentence) for sentence, _, _ in reader] for reader in readers)
    for reader in readers:
        on_read(reader)
    guesses = _recut(answers, guesses, gold, predicted)
    if all(sentence.spans is None for sentence in answers):
        raise InputError(f"{gold.name}: no sentence is labelled for {gold.kind}; check `kind` and `column`")
    known_words = None
    if train is not None and gold.kind == "ws":
        known_words = set(map(squeeze, read_word_list(train) or vocabulary(read(train).sentences)))

    result = score(answers, [sentence.known for sentence in guesses], gold.kind, known_words)
    if gold.kind == "pos" and all(map(_same_words, answers, guesses)):
        result["gold_words_f1"] = result["f1"]
    return result


def _measures(gold: int, predicted: int, correct: int) -> dict[str, Any]:
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(gold + predicted, 1),
        "gold": gold,
        "predicted": predicted,
        "correct": correct,
    }


def _squeezed(sentence: Sentence) -> Sentence:
    """The sentence without its whitespace."""
    if squeeze(sentence.text) == sentence.text:
        return sentence
    moved = list(accumulate((not character.isspace() for character in sentence.text), initial=0))
    tokens = tuple((moved[start], moved[end]) for start, end in sentence.tokens)
    spans = sentence.spans and tuple(Span(moved[start], moved[end], label) for start, end, label in sentence.spans)
    return Sentence(squeeze(sentence.text), tokens, spans)


def _same_words(answer: Sentence, guess: Sentence) -> bool:
    if answer.spans is None:
        return True
    guesses = scorable(guess.known, answer, "pos")
    return [span[:2] for span in answer.spans] == [span[:2] for span in guesses]


def _recut(answers: list[Sentence], guesses: list[Sentence], gold: Source, predicted: Source) -> list[Sentence]:
    """The guesses, cut into the sentences of the answers. A span that crosses such a cut is wrong."""
    if [each.text for each in answers] == [each.text for each in guesses]:
        return guesses
    starts = list(accumulate((len(each.text) for each in answers), initial=0))
    ours, theirs = ("".join(each.text for each in sentences) for sentences in (answers, guesses))
    if ours != theirs:
        same = [left == right for left, right in zip_longest(ours, theirs)].index(False)
        number = bisect_right(starts, same)
        shown = slice(max(same - EXCERPT, starts[number - 1]), same + EXCERPT)
        raise InputError(
            f"{gold.name} and {predicted.name} differ in sentence {number}, "
            f"at character {same - starts[number - 1] + 1} without whitespace: "
            f"{ours[shown]!r} against {theirs[shown]!r}; "
            f"they have {len(answers)} and {len(guesses)} sentences"
        )
    spans: list[list[Span]] = [[] for _ in answers]
    for guess, shift in zip(guesses, accumulate((len(each.text) for each in guesses), initial=0), strict=False):
        for start, end, label in guess.known:
            number = bisect_right(starts, start + shift) - 1
            spans[number].append(Span(start + shift - starts[number], end + shift - starts[number], label))
    return [Sentence(answer.text, (), tuple(own)) for answer, own in zip(answers, spans, strict=True)]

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
    """Score two files that hold the same sentences, whatever their formats and their whitespace."""
    readers = Reader(gold), Reader(predicted)
    answers, guesses = ([_squeezed(sentence) for sentence, _, _ in reader] for reader in readers)
    for reader in readers:
        on_read(reader)
    _check_same_texts(answers, guesses, gold, predicted)
    if all(sentence.spans is None for sentence in answers):
        raise InputError(f"{gold.path}: no sentence is labelled for {gold.kind}; check `kind` and `column`")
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


def _check_same_texts(answers: list[Sentence], guesses: list[Sentence], gold: Source, predicted: Source) -> None:
    counts = ""
    if len(answers) != len(guesses):
        counts = f"; they have {len(answers)} and {len(guesses)} sentences"
    for number, (answer, guess) in enumerate(zip(answers, guesses, strict=False), 1):
        if answer.text != guess.text:
            same = [ours == theirs for ours, theirs in zip_longest(answer.text, guess.text)].index(False)
            shown = slice(max(same - EXCERPT, 0), same + EXCERPT)
            raise InputError(
                f"{gold.path} and {predicted.path} differ in sentence {number}, at character {same + 1} without "
                f"whitespace: {answer.text[shown]!r} against {guess.text[shown]!r}{counts}"
            )
    if counts:
        number = min(len(answers), len(guesses)) + 1
        extra = max(answers, guesses, key=len)[number - 1].text[:EXCERPT]
        raise InputError(f"{gold.path} and {predicted.path} differ from sentence {number}, {extra!r}{counts}")

"""Where predictions and gold part: the commonest confusions, and the page that draws them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from slgan_mt.data.sentence import Kind, Sentence, Span
from slgan_mt.encoding.ragged import Floats
from slgan_mt.evaluation.scoring import scorable
from slgan_mt.tagging.page import Line, Mark, lines_of

COMMONEST = 10


def confusions(sentences: Sequence[Sentence], predicted: Sequence[list[Span]], kind: Kind) -> list[dict[str, Any]]:
    """Missed and wrong spans that overlap make one confusion, named by its labels, or for segmentation by its words."""
    counts: Counter[tuple[str, ...]] = Counter()
    examples: dict[tuple[str, ...], str] = {}
    for sentence, guesses in zip(sentences, predicted, strict=True):
        for sides in _overlapping(*_differences(sentence, guesses, kind)):
            words = [" ".join(sentence.text[start:end] for start, end, _ in side) for side in sides]
            key = tuple(words if kind == "ws" else (" ".join(span.label for span in side) for side in sides))
            counts[key] += 1
            examples.setdefault(key, " → ".join(dict.fromkeys(filter(None, words))))
    return [
        {"gold": key[0], "predicted": key[1], "count": count} | ({} if kind == "ws" else {"example": examples[key]})
        for key, count in counts.most_common(COMMONEST)
    ]


def describe(confusion: dict[str, Any]) -> str:
    gold, predicted = (confusion[side] or "nothing" for side in ("gold", "predicted"))
    example = f", as in {confusion['example']}" if "example" in confusion else ""
    return f"{confusion['count']} × {gold} → {predicted}{' with other edges' * (gold == predicted)}{example}"


def drawn(
    sentences: Sequence[Sentence], predicted: Sequence[list[Span]], probabilities: Sequence[Floats], kind: Kind
) -> Iterator[list[Line]]:
    """The gold and the predicted line of each sentence with a mistake."""

    def line(name: str, text: str, spans: list[Span], scores: list[Any], wrong: set[Span]) -> list[Line]:
        marks = [
            Mark(span.start, span.end, None if kind == "ws" else span.label, score, span in wrong)
            for span, score in zip(spans, scores, strict=True)
        ]
        return lines_of(name, text, *(([], marks) if kind == "ner" else (marks, [])))

    for sentence, guesses, scores in zip(sentences, predicted, probabilities, strict=True):
        missed, wrong = _differences(sentence, guesses, kind)
        if missed or wrong:
            yield [
                *line("gold", sentence.text, sentence.known, [None] * len(sentence.known), missed),
                *line("predicted", sentence.text, guesses, scores.ravel().tolist(), wrong),
            ]


def _differences(sentence: Sentence, guesses: Sequence[Span], kind: Kind) -> tuple[set[Span], set[Span]]:
    gold, counted = set(sentence.known), set(scorable(guesses, sentence, kind))
    return gold - counted, counted - gold


def _overlapping(missed: set[Span], wrong: set[Span]) -> list[tuple[list[Span], list[Span]]]:
    groups: list[tuple[list[Span], list[Span]]] = []
    reach = 0
    for span in sorted(missed | wrong):
        if span.start >= reach:
            groups.append(([], []))
        groups[-1][span in wrong].append(span)
        reach = max(reach, span.end)
    return groups

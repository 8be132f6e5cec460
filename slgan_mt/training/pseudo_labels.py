"""A model fills in what the files leave unknown: its confident spans become labels, and the rest stays masked.

That keeps what a starting model knew, adapts it to unlabelled text, and teaches a student.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched

import numpy as np

from slgan_mt.data.sentence import UNKNOWN, Sentence, Span
from slgan_mt.decoding.document import Document
from slgan_mt.tagging.decoder import FITTED, Decoder, Layer, Path, spans_by_text
from slgan_mt.tagging.tagger import Tagger

_BATCH = 200  # sentences


def predictions(tagger: Tagger, sentences: Iterable[Sentence], confidence: float) -> Iterator[Sentence]:
    """Each sentence with the spans of every task, from one pass, for `labelled` and `completed` to choose from.

    A span's label is its task, whether the model is sure of it, and its own label, with tabs between.
    """
    by_words = tagger.spec.unit == "word"
    for batch in batched(sentences, _BATCH):
        if by_words:
            batch = tuple(
                each._replace(tokens=each.tokens or tuple(tagger.spec.word_splitter(each.text))) for each in batch
            )
        document = tagger.decoder.document(batch, given=by_words)
        paths, spans = tagger.decoder.paths(document, FITTED), [list[Span]() for _ in batch]
        for task in tagger.spec.tasks:
            for is_sure, found in _spans(tagger.decoder, document, paths, task, confidence):
                for own, more in zip(spans, found, strict=True):
                    own += [Span(start, end, f"{task}\t{is_sure:d}\t{label}") for start, end, label in more]
        for (text, tokens, _), own in zip(batch, spans, strict=True):
            yield Sentence(text, tokens or ((0, len(text)),), tuple(sorted(own)))


def labelled(predicted: Iterable[Sentence], task: str, masks_doubts: bool) -> Iterator[Sentence]:
    """With the model's spans of one task. Between words no span means unknown, and between entities it needs a mask."""
    for sentence in predicted:
        sure, doubts = _of_task(sentence, task)
        yield sentence._replace(spans=tuple(sorted(sure + _masks(doubts) * masks_doubts)))


def completed(
    sentences: Iterable[Sentence], predicted: Iterable[Sentence], task: str, labels: Collection[str]
) -> Iterator[Sentence]:
    """With the model's entities of these `labels` added, wherever the sentences have none of their own."""
    for sentence, prediction in zip(sentences, predicted, strict=True):
        own, (sure, doubts) = list(sentence.spans or ()), _of_task(prediction, task)
        own += _apart([span for span in sure if span.label in labels], own)
        doubts = [span for span in doubts if span.label in labels or span.label == ""]
        yield sentence._replace(spans=tuple(sorted(own + _masks(doubts))))


def _spans(
    decoder: Decoder, document: Document, paths: dict[str, Path], task: str, confidence: float
) -> Iterator[tuple[bool, list[list[Span]]]]:
    """Those that the model is sure of, those that it doubts, and the units where it doubts that there is no entity."""
    layer, (path, probabilities) = decoder.layer(task, paths), paths[task]
    labels, is_sure = decoder.spec.tasks[task].label_of[path], layer.scores[:, 0] >= confidence
    outside = np.flatnonzero((labels == "") & (probabilities[:, 0] < confidence))
    yield True, spans_by_text(document, layer.where(is_sure))[0]
    yield False, spans_by_text(document, layer.where(~is_sure))[0]
    yield False, spans_by_text(document, Layer(outside, outside, labels[outside], probabilities[outside]))[0]


def _of_task(prediction: Sentence, task: str) -> tuple[list[Span], list[Span]]:
    by_certainty: dict[str, list[Span]] = {"1": [], "0": []}
    for start, end, full_label in prediction.spans or ():
        owner, is_sure, label = full_label.split("\t", 2)
        if owner == task:
            by_certainty[is_sure].append(Span(start, end, label))
    return by_certainty["1"], by_certainty["0"]


def _apart(spans: Sequence[Span], others: Sequence[Span]) -> list[Span]:
    return [span for span in spans if not any(span.start < end and start < span.end for start, end, _ in others)]


def _masks(doubts: Sequence[Span]) -> list[Span]:
    """The doubts as unlabelled spans that do not overlap each other. Where one meets a label, the label holds."""
    result: list[Span] = []
    for start, end, _ in doubts:
        if result and start < result[-1].end:
            start, end = result[-1].start, max(end, result.pop().end)
        result.append(Span(start, end, UNKNOWN))
    return result

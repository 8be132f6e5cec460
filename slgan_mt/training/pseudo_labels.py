"""A model fills in what the files leave unknown: its confident spans become labels, and the rest stays masked."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched

import numpy as np

from slgan_mt.data.sentence import UNKNOWN, Sentence, Span
from slgan_mt.tagging.decoder import FITTED, Layer, spans_by_text
from slgan_mt.tagging.tagger import Tagger

CONFIDENT = 0.9
_BATCH = 200  # sentences


def labelled_by(tagger: Tagger, task: str, sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    """The sentences with the model's spans of `task` in place of their own."""
    for sentence, spans, doubts in _predictions(tagger, task, sentences):
        yield sentence._replace(spans=tuple(sorted(spans + _merged(doubts, spans))))


def completed_by(
    tagger: Tagger, task: str, labels: Collection[str], sentences: Iterable[Sentence]
) -> Iterator[Sentence]:
    """The sentences with the model's entities of these `labels` added, wherever they have none of their own."""
    for sentence, spans, doubts in _predictions(tagger, task, sentences):
        own = list(sentence.spans or ())
        own += _apart([span for span in spans if span.label in labels], own)
        doubts = [span for span in doubts if span.label in labels or span.label == ""]
        yield sentence._replace(spans=tuple(sorted(own + _merged(doubts, own))))


def _predictions(
    tagger: Tagger, task: str, sentences: Iterable[Sentence]
) -> Iterator[tuple[Sentence, list[Span], list[Span]]]:
    """Each sentence, the spans that the model is sure of, and where it doubts an entity or the lack of one."""
    decoder, tags = tagger.decoder.of_task(task), tagger.spec.tasks[task]
    for batch in batched(sentences, _BATCH):
        document = decoder.document(batch, given=tagger.spec.unit == "word")
        paths = decoder.paths(document, FITTED)
        layer, path = decoder.layer(task, paths), paths[task]
        is_sure = layer.scores[:, 0] >= CONFIDENT
        outside = np.flatnonzero((tags.label_of[path.tags] == "") & (path.probabilities[:, 0] < CONFIDENT))
        unsure_outside = Layer(outside, outside, tags.label_of[path.tags[outside]], path.probabilities[outside])
        columns = (
            spans_by_text(document, each)[0] for each in (layer.where(is_sure), layer.where(~is_sure), unsure_outside)
        )
        for sentence, sure, unsure, gaps in zip(batch, *columns, strict=True):
            yield sentence, sure, sorted(unsure + gaps) if tags.kind == "ner" else []


def _apart(spans: Sequence[Span], others: Sequence[Span]) -> list[Span]:
    return [span for span in spans if not any(span.start < end and start < span.end for start, end, _ in others)]


def _merged(doubts: Sequence[Span], labelled: Sequence[Span]) -> list[Span]:
    """The doubts that overlap no label, as unlabelled spans that do not overlap each other."""
    result: list[Span] = []
    for start, end, _ in _apart(doubts, labelled):
        if result and start < result[-1].end:
            start, end = result[-1].start, max(end, result.pop().end)
        result.append(Span(start, end, UNKNOWN))
    return result

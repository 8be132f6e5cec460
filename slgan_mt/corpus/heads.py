"""What each CRF head is trained on. A task has one head, or one for each level where its entities nest."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from slgan_mt.corpus.sentences import Sentences, store_derived
from slgan_mt.data.sentence import UNKNOWN, Sentence, levels
from slgan_mt.encoding.tags import TagSet
from slgan_mt.storage.spec import LEVEL


class Head(NamedTuple):
    tags: TagSet
    sentences: Sentences
    weight: float = 1.0


def by_level(tasks: Mapping[str, Head], earlier: Mapping[str, TagSet]) -> dict[str, Head]:
    """`earlier` are the heads of a model that the run goes on from, whose levels and labels stay."""
    heads = {}
    for name, (tags, sentences, weight) in tasks.items():
        nested = sentences.where(sentences.column("overlaps") > 0)
        depth = max([1, *(len(levels(sentence.known)) for sentence in nested)])
        names = [name, *(f"{name}{LEVEL}{level}" for level in range(2, depth + 1))]
        names += [head for head in earlier if head.partition(LEVEL)[0] == name and head not in names]
        for level, head in enumerate(names):
            own, labels = sentences, set(tags.labels)
            if len(names) > 1:
                own = store_derived([sentences], ["level", level], tags, partial(_level, sentences, level))
                labels = labels if level == 0 else {*own.labels, *(earlier[head].labels if head in earlier else ())}
            heads[head] = Head(tags.with_labels(labels), own, weight)
    return heads


def _level(sentences: Sentences, level: int) -> Iterator[Sentence]:
    for sentence in sentences:
        known = [span for spans in levels(sentence.known)[level : level + 1] for span in spans]
        unknown = [span for span in sentence.spans or () if span.label == UNKNOWN]
        yield sentence._replace(spans=tuple(sorted(known + unknown)))

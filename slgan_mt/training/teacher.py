"""What a starting model adds to a run's data: the tasks and labels that it lacks, and labels for unlabelled text."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from xxhash import xxh3_128

from slgan_mt import report
from slgan_mt.config import RunConfig
from slgan_mt.corpus.heads import Head
from slgan_mt.corpus.sentences import Sentences, store_derived
from slgan_mt.corpus.tasks import Task, checked_tags
from slgan_mt.corpus.unlabelled import read_unlabelled, scored_wordings, text_checksum
from slgan_mt.data.sentence import Sentence
from slgan_mt.encoding.tags import TagSet
from slgan_mt.errors import InputError
from slgan_mt.storage.spec import as_array
from slgan_mt.tagging.tagger import Tagger
from slgan_mt.training.pseudo_labels import completed, labelled, predictions
from slgan_mt.training.warm_start import StartingModel


class Teacher:
    """The model's passes over the text are cached, so a run that goes on does not repeat them."""

    def __init__(self, model: StartingModel, config: RunConfig, tasks: Mapping[str, Task]) -> None:
        self._model, self._spec, self._config, self._tasks = model, model.spec, config, tasks

    def fill_in(self, own: Mapping[str, Head]) -> dict[str, Head]:
        """The run's tasks with the model's labels, and then the model's other tasks."""
        spec, heads = self._spec, {}
        spaces = spec.spaces_in_words or any(head.tags.spaces_in_words for head in own.values())
        for name in dict(own) | spec.tasks:
            tags = own[name].tags if name in own else spec.tasks[name]
            if name in spec.tasks and spec.tasks[name].kind != tags.kind:
                raise InputError(
                    f"The task {name} of {self._model.name} is of the kind {spec.tasks[name].kind}. Give yours "
                    "another name, or set keep_learned=false."
                )
            tags = checked_tags(name, TagSet(tags.kind, tags.unit, {*tags.labels, *spec.labels(name)}, spaces))
            parts = [self._own_data(name, own[name])] if name in own else []
            # A student that is given no text learns each task on the other tasks' text too.
            if name in spec.tasks and (name not in own or (self._config.student and not self._config.unlabelled)):
                parts += self._from_others(name, tags, own)
            if self._config.unlabelled and name in spec.tasks:
                parts.append(self._labelled(name, tags, self._unlabelled))
            whole = store_derived(parts, ["joined"], tags, partial(chain, *parts)) if parts[1:] else parts[0]
            heads[name] = Head(tags, whole, own[name].weight if name in own else 1.0)
        return heads

    def _own_data(self, name: str, head: Head) -> Sentences:
        tags, sentences, _ = head
        if tags.kind != "ner" or not (missing := sorted({*self._spec.labels(name)} - {*tags.labels})):
            return sentences
        predicted = self._predicted([sentences], [], lambda: sentences)
        derive = partial(completed, sentences, predicted, name, missing)
        return store_derived([predicted], ["completed", name, missing], tags, derive)

    def _from_others(self, name: str, tags: TagSet, own: Mapping[str, Head]) -> list[Sentences]:
        """Each distinct text of the run's data that this task lacks, once."""
        parts, seen = [], own[name].sentences.wordings if name in own else np.empty(0, np.uint64)
        for head in own.values():
            if new := head.sentences.where(~head.sentences.among(seen)):
                parts.append(self._labelled(name, tags, self._predicted([new], [], partial(iter, new))))
            seen = np.concatenate([seen, head.sentences.wordings])
        return parts

    def _labelled(self, name: str, tags: TagSet, predicted: Sentences) -> Sentences:
        return store_derived(
            [predicted], ["labelled", name], tags, lambda: labelled(predicted, name, tags.kind == "ner")
        )

    @cached_property
    def _unlabelled(self) -> Sentences:
        files, sets = self._config.unlabelled, [each for task in self._tasks.values() for each in task.scored]
        read = partial(read_unlabelled, files, whole_lines=any(task.context for task in self._tasks.values()))
        dictionary = self._config.dictionary
        inputs = [text_checksum(files), read.keywords, text_checksum(dictionary or ())]
        if not (predicted := self._predicted(sets, inputs, lambda: read(scored=scored_wordings(sets)), dictionary)):
            raise InputError(f"{', '.join(files)} holds no text, other than sentences of the dev and test sets.")
        return predicted

    def _predicted(
        self, origins: Sequence[Sentences], inputs: list[Any], read: Callable[[], Iterable[Sentence]],
        dictionary: str | None = None,
    ) -> Sentences:  # fmt: skip
        confidence = self._config.train.confidence

        def derive() -> Iterator[Sentence]:
            total = sum(1 for _ in read())
            with report.ProgressBar(total, 0, os.environ.get("RANK", "0") == "0", "sentence") as bar:
                for sentence in predictions(self._tagger.using(dictionary=dictionary or ()), read(), confidence):
                    bar.advance("labelling")
                    yield sentence

        return store_derived(origins, [self._identity, confidence, inputs], TagSet("ner", self._spec.unit, ()), derive)

    @cached_property
    def _tagger(self) -> Tagger:
        return Tagger(self._spec, self._model.weights, "cuda" if torch.cuda.is_initialized() else "cpu", check=True)

    @cached_property
    def _identity(self) -> str:
        spec = self._spec
        digest = xxh3_128(
            repr((spec.tokenizer.identity, spec.temperatures, spec.context, spec.word_splitter.rules)).encode()
        )
        digest.update(repr({name: tags.tags for name, tags in spec.heads.items()}).encode())
        for name in sorted(self._model.weights):
            digest.update(as_array(self._model.weights[name]))
        return digest.hexdigest()

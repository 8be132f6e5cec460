"""Start a run from a trained model: its encoder, its heads, and the tasks and labels that the run's data lacks."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial

import numpy as np
import torch
from xxhash import xxh3_128

from slgan_mt import report
from slgan_mt.corpus.heads import Head
from slgan_mt.corpus.sentences import store_derived
from slgan_mt.corpus.tasks import checked_tags
from slgan_mt.data.sentence import Sentence, Unit
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.tags import TagSet
from slgan_mt.errors import InputError
from slgan_mt.model.encoder import Encoder, described_encoder
from slgan_mt.model.generator import TagHead
from slgan_mt.storage.model_folder import load_model, locate_model
from slgan_mt.storage.spec import as_array
from slgan_mt.storage.training_text import TrainingText
from slgan_mt.tagging.tagger import Tagger
from slgan_mt.training.pseudo_labels import completed_by, labelled_by


class StartingModel:
    """Stands where a `Pretrained` would."""

    def __init__(self, name: str) -> None:
        self.name, folder = name, locate_model(name)
        self.spec, self._weights = load_model(folder)
        if self.spec.graph:
            raise InputError(
                f"start_from={name} is an export, which cannot be trained. Name the model it was made from."
            )
        self.training_text = TrainingText.of_model(folder)
        sizes = self.spec.encoder.get("packed")
        self.depth: int = sizes["layers"] if sizes else described_encoder(self.spec.encoder).depth

    def tokenizer(self, window: int | None, unit: Unit) -> PieceTokenizer:
        old = self.spec.tokenizer
        if window and window > old.window:
            raise InputError(
                f"window={window} is out of range for {self.name}. The nearest valid value is {old.window}."
            )
        return PieceTokenizer(old.backend, old.unknown_id, window or old.window, unit, old.canonical)

    def encoder(self, dropout: float, layers: int | None = None) -> Encoder:
        encoder = described_encoder(self.spec.encoder, dropout, layers)
        encoder.load_state_dict(
            {name: self._weights[f"encoder.{name}"].clone() for name in encoder.state_dict()}, assign=True
        )
        return encoder

    def keep_learned(self, tasks: Mapping[str, Head]) -> dict[str, Head]:
        """The run's tasks with the model's labels, and then the model's other tasks, which it labels the data for."""
        kept, spaces = {}, self.spec.spaces_in_words or any(head.tags.spaces_in_words for head in tasks.values())
        for name, (tags, sentences, weight) in tasks.items():
            if name in self.spec.tasks and self.spec.tasks[name].kind != tags.kind:
                raise InputError(
                    f"The task {name} of {self.name} is of the kind {self.spec.tasks[name].kind}. Give yours another "
                    "name, or set keep_learned=false."
                )
            missing = sorted(set(self.spec.labels(name)) - set(tags.labels))
            if missing and tags.kind == "ner":
                complete = partial(lambda *arguments: completed_by(self._tagger, *arguments), name, missing, sentences)
                sentences = store_derived([sentences], [self._identity, name, missing], tags, complete)
            tags = checked_tags(name, TagSet(tags.kind, tags.unit, [*tags.labels, *missing], spaces))
            kept[name] = Head(tags, sentences, weight)
        data = [head.sentences for head in tasks.values()]
        for name, tags in self.spec.tasks.items():
            if name not in tasks:
                sentences = store_derived(data, [self._identity, name], tags, partial(self._labelled, name, tasks))
                kept[name] = Head(TagSet(tags.kind, tags.unit, self.spec.labels(name), spaces), sentences)
        return kept

    def describe(self, tasks: Mapping[str, Head], kept: Mapping[str, Head]) -> None:
        """Say what is kept, what is new and what is dropped."""
        for name in self.spec.tasks | dict(kept):
            old, now = set(self.spec.labels(name)), set(kept[name].tags.labels if name in kept else ())
            in_data = set(tasks[name].tags.labels if name in tasks else ())
            groups = {
                "kept": old & in_data,
                "kept from the model alone": now - in_data,
                "new": now - old,
                "dropped": old - now,
            }
            listed = "; ".join(f"{what}: {' '.join(sorted(labels))}" for what, labels in groups.items() if labels)
            report.say(f"Task {name}, from {self.name}: {listed}")

    @torch.no_grad()
    def warm_start(self, name: str, tags: TagSet, head: TagHead) -> None:
        """A head hands on its hidden layer, and its scores for the tags that both have.

        It is the one of the same name, or else the one of the same kind with the most labels in common.
        """
        shared = {
            each: len({*old.labels} & {*tags.labels}) for each, old in self.spec.heads.items() if old.kind == tags.kind
        }
        if not shared:
            return
        source = name if name in shared else max(shared, key=shared.__getitem__)
        old, number = self.spec.heads[source], list(self.spec.heads).index(source)
        ours = [index for index, tag in enumerate(tags.tags) if tag in old.tags]
        theirs = [old.tags.index(tags.tags[index]) for index in ours]
        for part, weight in head.named_parameters():
            learned = self._weights[f"heads.{number}.{part}"]
            if part.startswith("hidden."):
                weight.copy_(learned)
            elif part == "crf.transitions":
                weight.detach().numpy()[np.ix_(ours, ours)] = learned.numpy()[np.ix_(theirs, theirs)]
            else:
                weight[ours] = learned[theirs]

    @cached_property
    def _tagger(self) -> Tagger:
        """Only where the cache lacks its labels."""
        return Tagger(self.spec, self._weights, check=True)

    @cached_property
    def _identity(self) -> str:
        digest = xxh3_128(repr((self.spec.tokenizer.identity, self.spec.temperatures, self.spec.context)).encode())
        for name in sorted(self._weights):
            digest.update(as_array(self._weights[name]))
        return digest.hexdigest()

    def _labelled(self, task: str, tasks: Mapping[str, Head]) -> Iterator[Sentence]:
        """Each distinct text of the run's data, once."""
        sentences, seen = [], np.empty(0, np.uint64)
        for head in tasks.values():
            sentences.append(head.sentences.where(~head.sentences.among(seen)))
            seen = np.concatenate([seen, head.sentences.wordings])
        return labelled_by(self._tagger, task, (sentence for each in sentences for sentence in each))

"""Start a run from a trained model: its encoder, its tokenizer and its heads."""

from collections.abc import Mapping

import numpy as np
import torch

from slgan_mt import report
from slgan_mt.corpus.heads import Head
from slgan_mt.data.sentence import Unit
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.tags import TagSet
from slgan_mt.errors import InputError
from slgan_mt.model.encoder import Encoder, described_encoder
from slgan_mt.model.generator import TagHead
from slgan_mt.storage.model_folder import load_model, locate_model
from slgan_mt.storage.training_text import TrainingText


class StartingModel:
    """Stands where a `Pretrained` would."""

    def __init__(self, name: str) -> None:
        self.name, folder = name, locate_model(name)
        self.spec, self.weights = load_model(folder)
        if self.spec.graph:
            raise InputError(
                f"start_from={name} is an export, which cannot be trained. Name the model it was made from."
            )
        self.training_text = TrainingText.of_model(folder)
        self.depth = described_encoder(self.spec.encoder).depth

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
            {name: self.weights[f"encoder.{name}"].clone() for name in encoder.state_dict()}, assign=True
        )
        return encoder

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
            learned = self.weights[f"heads.{number}.{part}"]
            if part.startswith("hidden."):
                weight.copy_(learned)
            elif part == "crf.transitions":
                weight.detach().numpy()[np.ix_(ours, ours)] = learned.numpy()[np.ix_(theirs, theirs)]
            else:
                weight[ours] = learned[theirs]

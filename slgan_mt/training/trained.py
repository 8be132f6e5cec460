"""Start a run from a trained model: its encoder, and what its heads know of the run's tasks and labels."""

import numpy as np
import torch

from slgan_mt.data.pieces import Speller
from slgan_mt.data.tags import TagSet
from slgan_mt.errors import InputError
from slgan_mt.model.encoder import Encoder, described_encoder
from slgan_mt.model.generator import TagHead
from slgan_mt.tagging.store import load_model


class Trained:
    """Stands where a `Pretrained` would."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._blueprint, self._weights = load_model(name)
        if self._blueprint.graph:
            raise InputError(
                f"start_from={name} is an export, which cannot be trained. Name the model it was made from."
            )

    def speller(self, window: int | None) -> Speller:
        old = self._blueprint.speller
        if window and window > old.window:
            raise InputError(
                f"window={window} is out of range for {self.name}. The nearest valid value is {old.window}."
            )
        return Speller(old.tokenizer, old.unknown_id, window or old.window)

    def encoder(self, dropout: float, layers: int | None = None) -> Encoder:
        encoder = described_encoder(self._blueprint.encoder, dropout, layers)
        try:
            weights = {name: self._weights[f"encoder.{name}"].clone() for name in encoder.state_dict()}
        except KeyError:
            raise InputError(f"gan.layers={layers} is more than the encoder of {self.name} has. Lower it.") from None
        encoder.load_state_dict(weights, assign=True)
        return encoder

    @torch.no_grad()
    def teach(self, task: str, tags: TagSet, head: TagHead) -> None:
        """A task of the same name and kind hands on its hidden layer, and its scores for the tags that both have."""
        old = self._blueprint.tasks.get(task)
        if old is None or old.kind != tags.kind:
            return
        number = list(self._blueprint.tasks).index(task)
        ours = [index for index, tag in enumerate(tags.tags) if tag in old.tags]
        theirs = [old.tags.index(tags.tags[index]) for index in ours]
        for name, weight in head.named_parameters():
            source = self._weights[f"heads.{number}.{name}"]
            if name.startswith("hidden."):
                weight.copy_(source)
            elif name == "crf.transitions":
                weight.detach().numpy()[np.ix_(ours, ours)] = source.numpy()[np.ix_(theirs, theirs)]
            else:
                weight[ours] = source[theirs]

"""Start a run from a trained model: its encoder, and what its heads know of the run's tasks and labels."""

import numpy as np
import torch

from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.encoding.tags import TagSet
from slgan_mt.errors import InputError
from slgan_mt.model.encoder import Encoder, described_encoder
from slgan_mt.model.generator import TagHead
from slgan_mt.storage.model_folder import load_model


class StartingModel:
    """Stands where a `Pretrained` would."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._spec, self._weights = load_model(name)
        if self._spec.graph:
            raise InputError(
                f"start_from={name} is an export, which cannot be trained. Name the model it was made from."
            )

    def tokenizer(self, window: int | None) -> PieceTokenizer:
        old = self._spec.tokenizer
        if window and window > old.window:
            raise InputError(
                f"window={window} is out of range for {self.name}. The nearest valid value is {old.window}."
            )
        return PieceTokenizer(old.backend, old.unknown_id, window or old.window)

    def encoder(self, dropout: float, layers: int | None = None) -> Encoder:
        encoder = described_encoder(self._spec.encoder, dropout, layers)
        try:
            weights = {name: self._weights[f"encoder.{name}"].clone() for name in encoder.state_dict()}
        except KeyError:
            raise InputError(f"gan.layers={layers} is more than the encoder of {self.name} has. Lower it.") from None
        encoder.load_state_dict(weights, assign=True)
        return encoder

    @torch.no_grad()
    def warm_start(self, task: str, tags: TagSet, head: TagHead) -> None:
        """A task of the same name and kind hands on its hidden layer, and its scores for the tags that both have."""
        old = self._spec.tasks.get(task)
        if old is None or old.kind != tags.kind:
            return
        number = list(self._spec.tasks).index(task)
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

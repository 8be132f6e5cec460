"""The batches of an epoch, and this rank's micro-batches of each."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import torch

from slgan_mt.config import TrainConfig
from slgan_mt.corpus.training_set import TrainingSet
from slgan_mt.encoding.batch import Batch, Shape, pack
from slgan_mt.encoding.budgets import balance, cut_to_fit
from slgan_mt.encoding.examples import Example, count_labelled, count_tokens
from slgan_mt.encoding.ragged import Ints
from slgan_mt.encoding.tags import TagSet
from slgan_mt.model.slgan import Slgan
from slgan_mt.training.augmentation import masked, swapped
from slgan_mt.training.distributed.process_group import ProcessGroup

_BYTES_PER_ACTIVATION = 160  # for each token, layer and unit of width: what the plain path keeps in fp32, at most
_BYTES_PER_WEIGHT = 36  # with its gradients, its master copy, AdamW's moments and the copies that dev is scored with
_CPU_TOKENS = 4096  # a larger micro-batch is no faster
_CPU_BYTES = 8e9
_FEWEST_TOKENS = 256


class Share(NamedTuple):
    micro_batches: list[Batch[Ints]]  # this rank's; every rank has as many
    tokens: int  # in the global batch
    labelled: list[int]  # each task's labelled units in the global batch


class Batcher:
    def __init__(
        self, examples: TrainingSet, tag_sets: Sequence[TagSet], settings: TrainConfig, group: ProcessGroup, budget: int
    ) -> None:
        self._examples, self._tag_sets, self._settings, self._group = examples, tag_sets, settings, group
        self._budget = budget  # tokens in a micro-batch
        self.per_epoch = math.ceil(len(examples) / settings.batch_size)

    def epoch(self, number: int) -> list[Ints]:
        order = self._examples.draw(self._settings.temperature, self._settings.seed, number)
        return np.split(order, range(self._settings.batch_size, len(order), self._settings.batch_size))

    def share(self, batch: Ints, step: int, fixed_shapes: bool) -> Share:
        own, tokens, labelled = self._divide(self._augmented(self._examples.take(batch), step))
        packed = [pack(part, self._tag_sets, labelled, Shape.fitting(part) if fixed_shapes else None) for part in own]
        return Share(packed, tokens, labelled)

    def of_one_shape(self, batch: Ints) -> list[Batch[Ints]]:
        """Two unlike micro-batches that one CUDA graph serves: this rank's first, and the same less a sentence."""
        (first, *_), _, labelled = self._divide(self._examples.take(batch))
        return [pack(part, self._tag_sets, labelled, Shape.fitting(first)) for part in (first, first[1:])]

    def _augmented(self, batch: list[Example], step: int) -> list[Example]:
        """The same however many ranks there are."""
        settings, tokenizer = self._settings, self._examples.tokenizer
        random = np.random.default_rng([settings.seed, step, 1])
        if settings.swapping:
            batch = swapped(batch, settings.swapping, self._tag_sets, tokenizer, random)
        if settings.masking:
            batch = [masked(example, settings.masking, tokenizer.mask_id, random) for example in batch]
        return batch

    def _divide(self, batch: list[Example]) -> tuple[list[list[Example]], int, list[int]]:
        group, tag_sets = self._group, self._tag_sets
        examples = [part for each in batch for part in cut_to_fit(each, tag_sets, self._budget)]
        tokens, labelled = count_tokens(examples), count_labelled(examples, len(tag_sets))
        for micro_batches in count(
            max(self._settings.accumulation, math.ceil(tokens / self._budget / group.world_size))
        ):
            shares = balance(examples, group.world_size * micro_batches)
            if all(len(share) == 1 or count_tokens(share) <= self._budget for share in shares):
                break
        return shares[group.rank :: group.world_size], tokens, labelled


def default_token_budget(model: Slgan, device: torch.device) -> int:
    """The tokens whose activations fit beside the model, in this process's share of the device."""
    encoders = [player.encoder for player in (model.generator, model.discriminator) if player and player.encoder]
    token_bytes = _BYTES_PER_ACTIVATION * sum(encoder.depth * encoder.width for encoder in encoders)
    if device.type == "cuda":
        share = torch.cuda.get_per_process_memory_fraction(device)
        memory = share * torch.cuda.get_device_properties(device).total_memory
        tokens = (memory - _BYTES_PER_WEIGHT * sum(weight.numel() for weight in model.parameters())) / token_bytes
    else:
        tokens = min(_CPU_TOKENS, _CPU_BYTES / token_bytes)
    return max(_FEWEST_TOKENS, int(tokens))

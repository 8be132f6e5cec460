"""The batches of an epoch, and this rank's micro-batches of each."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import torch

from slgan_mt.config import TrainConfig
from slgan_mt.data.batch import Batch, Shape, pack
from slgan_mt.data.cutting import cut_to_fit
from slgan_mt.data.examples import count_labelled, count_tokens
from slgan_mt.data.sampling import balance
from slgan_mt.data.tags import TagSet
from slgan_mt.data.training_set import TrainingSet
from slgan_mt.data.units import Ints
from slgan_mt.training.ranks import Ranks


class Share(NamedTuple):
    micro_batches: list[Batch[Ints]]  # this rank's; every rank has as many
    tokens: int  # in the global batch
    labelled: list[int]  # each task's labelled units in the global batch


class Batcher:
    def __init__(self, examples: TrainingSet, tag_sets: Sequence[TagSet], settings: TrainConfig, ranks: Ranks) -> None:
        self._examples, self._tag_sets, self._settings, self._ranks = examples, tag_sets, settings, ranks
        self._budget = settings.micro_batch_tokens or min(ranks.gather(_usual_budget(ranks.device)))
        self.per_epoch = math.ceil(len(examples) / settings.batch_size)

    def epoch(self, number: int) -> list[Ints]:
        order = self._examples.draw(self._settings.temperature, self._settings.seed, number)
        return np.split(order, range(self._settings.batch_size, len(order), self._settings.batch_size))

    def share(self, batch: Ints, fixed_shapes: bool) -> Share:
        ranks, tag_sets = self._ranks, self._tag_sets
        examples = [part for each in self._examples.take(batch) for part in cut_to_fit(each, tag_sets, self._budget)]
        tokens, labelled = count_tokens(examples), count_labelled(examples, len(tag_sets))
        for micro_batches in count(max(self._settings.accumulation, math.ceil(tokens / self._budget / ranks.count))):
            shares = balance(examples, ranks.count * micro_batches)
            if all(len(share) == 1 or count_tokens(share) <= self._budget for share in shares):
                break
        packed = [
            pack(share, tag_sets, labelled, Shape.fitting(share, self._examples.longest) if fixed_shapes else None)
            for share in shares[ranks.rank :: ranks.count]
        ]
        return Share(packed, tokens, labelled)


def _usual_budget(device: torch.device) -> int:
    """A token of a base-sized model takes 1 to 2 MB in fp32, and a GPU's kernels keep less than half of that."""
    return torch.cuda.get_device_properties(device).total_memory // 2**21 if device.type == "cuda" else 4096

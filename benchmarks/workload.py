"""A case as padded batches: the very pieces, tags and batches that the trainer sees."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers.trainer_pt_utils import get_length_grouped_indices

from slgan_mt.config import load_config
from slgan_mt.corpus.sampling import draw_order
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.encoding.examples import Example, View, build_examples
from slgan_mt.model.pretrained import Pretrained

IGNORED = -100


class Padded(NamedTuple):
    pieces: Tensor  # [sentences, length]
    real: Tensor
    gold: Tensor  # [tasks, sentences, length], IGNORED where there is none
    members: list[Tensor]  # per task, the sentences that it labels

    def to(self, device: torch.device) -> "Padded":
        pieces, real, gold, *members = (each.to(device, non_blocking=True) for each in (*self[:3], *self.members))
        return Padded(pieces, real, gold, members)


class Workload:
    def __init__(self, settings: Path) -> None:
        self.config = load_config(settings)
        self.tasks = load_tasks(self.config)[0]
        self.tag_counts = [len(task.tags) for task in self.tasks.values()]
        tokenizer = Pretrained(self.config.encoder).tokenizer(None)
        views = {
            "train": [View(task.train, task.tags, "labels") for task in self.tasks.values()],
            "dev": [View(task.dev, task.tags, "text") for task in self.tasks.values()],
            "test": [View(task.tests[name], task.tags, "text") for name, task in self.tasks.items()],
        }
        self.examples = {split: build_examples(each, "char", tokenizer) for split, each in views.items()}

    def epoch(self, number: int, grouped: bool = False) -> list[Example]:
        train = self.examples["train"]
        examples = [train[i] for i in draw_order(np.ones((len(train), 1), bool), 1.0, self.config.train.seed, number)]
        if not grouped:
            return examples
        lengths = [len(example.pieces.ids) for example in examples]
        # 50 batches are sorted together, as they would be in a corpus of full size.
        return [examples[index] for index in get_length_grouped_indices(lengths, self.config.train.batch_size, 50)]

    def batches(self, examples: Sequence[Example]) -> Iterator[Padded]:
        size, gpu = self.config.train.batch_size, torch.cuda.is_available()
        for start in range(0, len(examples), size):
            group = examples[start : start + size]
            length = max(len(example.pieces.ids) for example in group)
            length += -length % 8 * gpu  # tensor cores want multiples of 8
            pieces = torch.zeros(len(group), length, dtype=torch.long)
            gold = torch.full((len(self.tasks), len(group), length), IGNORED)
            for row, example in enumerate(group):
                pieces.numpy()[row, : len(example.pieces.ids)] = example.pieces.ids
                for task, target in example.targets.items():
                    gold.numpy()[task, row, example.pieces.rows] = target.gold % self.tag_counts[task]
            members = [(each != IGNORED).any(1).nonzero()[:, 0] for each in gold]
            tensors = [each.pin_memory() if gpu else each for each in (pieces, pieces != 0, gold, *members)]
            yield Padded(*tensors[:3], tensors[3:])

"""The generator: a shared encoder, then per task two fully connected layers and a CRF. It alone is the saved model."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
import torchcrf
from torch import Tensor, nn

from slgan_mt.decoding.crf import IMPOSSIBLE
from slgan_mt.encoding.batch import TaskBatch
from slgan_mt.encoding.tags import TagSet
from slgan_mt.model import crf
from slgan_mt.model.encoder import Encoder
from slgan_mt.model.ops import dropout
from slgan_mt.model.student import StudentEncoder

HEAD_WIDTH = 256


class HeadOutput(NamedTuple):
    logits: Tensor  # [units, tags]
    transitions: Tensor  # [tags + 2, tags], which under ZeRO-3 only the head's own forward can read
    losses: Tensor  # [sequences]
    path: Tensor  # [units]


class TagHead(nn.Module):
    forbidden: Tensor
    illegal: Tensor

    def __init__(self, encoder: Encoder, tags: TagSet, dropout_rate: float, reference_crf: bool) -> None:
        super().__init__()
        self.dropout_rate = dropout_rate
        self.loss_and_path = crf.reference_loss_and_path if reference_crf else crf.loss_and_path
        width = encoder.head_width if isinstance(encoder, StudentEncoder) else HEAD_WIDTH
        self.hidden = nn.Linear(encoder.width, width)
        self.output = nn.Linear(width, len(tags))
        self.crf = torchcrf.CRF(len(tags))
        self.register_buffer("forbidden", torch.from_numpy(~tags.allowed()), persistent=False)
        self.register_buffer("illegal", torch.from_numpy(~tags.legal()), persistent=False)

    def forward(self, features: Tensor, task: TaskBatch[Tensor]) -> HeadOutput:
        logits, transitions = self.logits(features.index_select(0, task.rows)), self.transitions()
        emissions = self.emissions(logits, task.mask_ids)  # [2, units, tags]: as given, and as gold
        return HeadOutput(logits, transitions, *self.loss_and_path(emissions, transitions, task.sentences))

    def logits(self, features: Tensor) -> Tensor:
        """[rows, width] to [rows, tags]."""
        features = dropout(features, self.dropout_rate if self.training else 0.0)
        return self.output(self.hidden(features).relu()).float()

    def emissions(self, logits: Tensor, mask_ids: Tensor) -> Tensor:
        return logits.add(self.forbidden[mask_ids], alpha=IMPOSSIBLE)

    def transitions(self) -> Tensor:
        learned = torch.vstack([self.crf.transitions, self.crf.start_transitions, self.crf.end_transitions])
        return learned.float().masked_fill(self.illegal, IMPOSSIBLE)


class Generator(nn.Module):
    def __init__(
        self, encoder: Encoder, tasks: Mapping[str, TagSet], dropout_rate: float = 0.0, reference_crf: bool = False
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.by_task = {name: TagHead(encoder, tags, dropout_rate, reference_crf) for name, tags in tasks.items()}
        self.heads = nn.ModuleList(self.by_task.values())  # by number, since a task's name need not be an identifier

    def logits(self, features: Tensor) -> Tensor:
        """[rows, width] to [rows, the tags of every head]."""
        return torch.cat([head.logits(features) for head in self.by_task.values()], dim=1)

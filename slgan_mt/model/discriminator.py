"""The discriminator's head: it reads a text and a stream of tags, and calls each tag right or wrong."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from slgan_mt.config import GanConfig
from slgan_mt.data.batch import TaskBatch
from slgan_mt.model.ops import attend


class JudgeHead(nn.Module):
    def __init__(self, width: int, tags: int, gan: GanConfig) -> None:
        super().__init__()
        self.gan, middle = gan, gan.middle_size
        self.text = nn.Linear(width, middle)
        self.labels = nn.Linear(tags, middle)
        # Whether a tag is right depends on text and tag together, which one linear layer cannot express.
        aligned = [nn.Linear(3 * middle, middle), nn.ReLU()] if gan.fusion == "aligned" else []
        self.classifier = nn.Sequential(*aligned, nn.Linear(middle, 2))

    def forward(self, features: Tensor, streams: Tensor, task: TaskBatch[Tensor]) -> Tensor:
        """For each tag of the streams [units, streams, tags], logits [units, streams, 2] of right and of wrong."""
        labels = self.labels(streams.to(features.dtype))
        text = self.text(features.index_select(0, task.rows))[:, None].expand_as(labels)
        fused = attend(torch.stack([text, labels, labels], dim=1), task.sentences)  # each stream is one head
        if self.gan.fusion == "aligned":
            fused = torch.cat([fused, text, labels], dim=-1)
        return self.classifier(fused).float()

    def streams(self, logits: Tensor, path: Tensor) -> Tensor:
        """[units, 2, tags]: the generator's labels, and those of a path."""
        tags = logits.shape[1]
        one_hot = (path[:, None] == torch.arange(tags, device=path.device)).float()
        if self.gan.fusion == "paper":
            return torch.stack([logits, self._smoothed(one_hot)], dim=1)
        smoothed = self._smoothed(torch.stack([logits.softmax(-1), one_hot], dim=1))
        # The softmax flattens as tags grow. Standardising undoes that; the large epsilon leaves a flat row flat.
        return F.layer_norm(smoothed, (tags,), eps=0.01 / tags**2)

    def _smoothed(self, distribution: Tensor) -> Tensor:
        """Equation 2."""
        return (distribution.add(gumbel_like(distribution), alpha=self.gan.alpha) / self.gan.tau).softmax(-1)


def gumbel_like(values: Tensor) -> Tensor:
    return torch.empty_like(values).exponential_().clamp_(min=1e-20).log_().neg_()

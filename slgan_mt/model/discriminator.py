"""The discriminator: it reads a text and a stream of tags, and calls each tag right or wrong."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from slgan_mt.config import GanConfig
from slgan_mt.encoding.batch import Sequences
from slgan_mt.model.encoder import Encoder
from slgan_mt.model.ops import attend

RIGHT, WRONG = 0, 1  # the two classes


class DiscriminatorHead(nn.Module):
    def __init__(self, width: int, tags: int, gan: GanConfig) -> None:
        super().__init__()
        self.gan, middle = gan, gan.middle_size
        self.text = nn.Linear(width, middle)
        self.labels = nn.Linear(tags, middle)
        # Whether a tag is right depends on text and tag together, which one linear layer cannot express.
        aligned = [nn.Linear(3 * middle, middle), nn.ReLU()] if gan.fusion == "aligned" else []
        self.classifier = nn.Sequential(*aligned, nn.Linear(middle, 2))

    def forward(self, features: Tensor, streams: Tensor, sentences: Sequences[Tensor]) -> Tensor:
        """From features [units, width] and streams [units, streams, tags], logits [units, streams, 2]."""
        labels = self.labels(streams.to(features.dtype))  # Y: [units, streams, middle]
        text = self.text(features)[:, None].expand_as(labels)  # X, of the same shape
        # Equation 3: softmax(Q·Kᵀ / √d)·V, with Q from X, and K and V from Y. Each stream is one attention head.
        fused = attend(torch.stack([text, labels, labels], dim=1), sentences)
        if self.gan.fusion == "aligned":
            fused = torch.cat([fused, text, labels], dim=-1)
        return self.classifier(fused).float()

    def streams(self, logits: Tensor, path: Tensor) -> Tensor:
        """[units, 2, tags]: the generator's labels from its logits [units, tags], and those of a path [units]."""
        tags = logits.shape[1]
        one_hot = (path[:, None] == torch.arange(tags, device=path.device)).float()
        if self.gan.fusion == "paper":
            return torch.stack([logits, self._gumbel_softmax(one_hot)], dim=1)
        smoothed = self._gumbel_softmax(torch.stack([logits.softmax(-1), one_hot], dim=1))
        # The softmax flattens as tags grow. Standardising undoes that; the large epsilon leaves a flat row flat.
        return F.layer_norm(smoothed, (tags,), eps=0.01 / tags**2)

    def _gumbel_softmax(self, h: Tensor) -> Tensor:
        # Equation 2: softmax((h + α·g) / τ), where g is Gumbel noise.
        return (h.add(gumbel_like(h), alpha=self.gan.alpha) / self.gan.tau).softmax(-1)


class Discriminator(nn.Module):
    """A head for each task, on an encoder of its own or, without one, on the generator's features of this `width`."""

    def __init__(self, encoder: Encoder | None, width: int, tag_counts: Iterable[int], gan: GanConfig) -> None:
        super().__init__()
        self.encoder, self.by_number = encoder, [DiscriminatorHead(width, tags, gan) for tags in tag_counts]
        self.heads = nn.ModuleList(self.by_number)  # the same heads, for torch; the list keeps their type


def gumbel_like(values: Tensor) -> Tensor:
    return torch.empty_like(values).exponential_().clamp_(min=1e-20).log_().neg_()

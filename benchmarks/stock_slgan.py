"""Baseline B's model: SLGAN from padded Hugging Face encoders and pytorch-crf."""

import torch
import torchcrf
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from benchmarks.workload import IGNORED, Padded
from slgan_mt.config import GanConfig
from slgan_mt.model.generator import HEAD_WIDTH

D_LAYERS = 3  # of the discriminator's own encoder


class StockHead(nn.Module):
    def __init__(self, width: int, tags: int, gan: GanConfig) -> None:
        super().__init__()
        self.gan, middle = gan, gan.middle_size
        self.logits = nn.Sequential(nn.Linear(width, HEAD_WIDTH), nn.ReLU(), nn.Linear(HEAD_WIDTH, tags))
        self.crf = torchcrf.CRF(tags, batch_first=True)
        self.text, self.labels = nn.Linear(width, middle), nn.Linear(tags, middle)
        self.classifier = nn.Sequential(nn.Linear(3 * middle, middle), nn.ReLU(), nn.Linear(middle, 2))

    def forward(self, features: Tensor, d_features: Tensor, real: Tensor, gold: Tensor) -> Tensor:
        logits, labelled, gold = self.logits(features).float(), gold != IGNORED, gold.clamp(min=0)
        loss = -self.crf(logits, gold, real, reduction="token_mean")
        path = pad_sequence([torch.tensor(tags) for tags in self.crf.decode(logits.detach(), real)], batch_first=True)
        wrong = F.pad(path, (0, gold.shape[1] - path.shape[1])).to(gold.device) != gold

        streams = torch.stack([logits.softmax(-1), F.one_hot(gold, logits.shape[-1])], dim=1)
        smoothed = ((streams - self.gan.alpha * torch.empty_like(streams).exponential_().log()) / self.gan.tau).softmax(
            -1
        )
        labels = self.labels(F.layer_norm(smoothed, smoothed.shape[-1:]).to(features.dtype))
        text = self.text(d_features)[:, None].expand_as(labels).contiguous()
        fused = F.scaled_dot_product_attention(text, labels, labels, real[:, None, None])
        d_logits = self.classifier(torch.cat([fused, text, labels], dim=-1)).float()
        truth = torch.stack([wrong, torch.zeros_like(wrong)], dim=1).long().masked_fill(~labelled[:, None], IGNORED)
        return loss + 2 * F.cross_entropy(d_logits.flatten(0, 2), truth.flatten())


class StockSlgan(nn.Module):
    def __init__(self, encoder: str, tag_counts: list[int], gan: GanConfig) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(encoder, add_pooling_layer=False)
        self.d_encoder = AutoModel.from_pretrained(encoder, add_pooling_layer=False, num_hidden_layers=D_LAYERS)
        self.heads = nn.ModuleList(StockHead(self.encoder.config.hidden_size, count, gan) for count in tag_counts)

    def forward(self, batch: Padded) -> Tensor:
        both = [encoder(batch.pieces, batch.real).last_hidden_state for encoder in (self.encoder, self.d_encoder)]
        return sum(
            head(*(each[members] for each in (*both, batch.real, gold)))
            for head, gold, members in zip(self.heads, batch.gold, batch.members, strict=True)
            if len(members)
        )

    def decode(self, batch: Padded) -> list[list[list[int]]]:
        features = self.encoder(batch.pieces, batch.real).last_hidden_state
        return [
            head.crf.decode(head.logits(features[members]).float(), batch.real[members])
            for head, members in zip(self.heads, batch.members, strict=True)
            if len(members)
        ]

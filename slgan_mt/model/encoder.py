"""Encoders over a flat batch: pieces [tokens] to features [tokens, width].

BERT, RoBERTa, XLM-R and ELECTRA weights move into `PackedEncoder`, which computes nothing for padding. Any other
Hugging Face encoder runs as it is inside `PaddedEncoder`.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from slgan_mt.encoding.batch import Batch, Sequences
from slgan_mt.model import hardware
from slgan_mt.model.ops import attend, dropout
from slgan_mt.model.student import StudentEncoder, StudentSizes


@dataclass(frozen=True)
class EncoderSizes:
    vocabulary: int
    positions: int
    embedding: int
    width: int
    inner: int
    heads: int
    layers: int
    epsilon: float


class Layer(nn.Module):
    def __init__(self, sizes: EncoderSizes) -> None:
        super().__init__()
        self.heads = sizes.heads
        self.qkv = nn.Linear(sizes.width, 3 * sizes.width)
        self.mix = nn.Linear(sizes.width, sizes.width)
        self.mix_norm = nn.LayerNorm(sizes.width, sizes.epsilon)
        self.up = nn.Linear(sizes.width, sizes.inner)
        self.activation: nn.Module = nn.GELU()
        self.down = nn.Linear(sizes.inner, sizes.width)
        self.down_norm = nn.LayerNorm(sizes.width, sizes.epsilon)

    def forward(self, hidden: Tensor, windows: Sequences[Tensor], rate: float) -> Tensor:
        if hardware.runs_kernels(hidden.device):
            from slgan_mt.model.kernels.layer import FusedLayer

            return FusedLayer.apply(hidden, windows, self.heads, rate, self.mix_norm.eps, *self.parameters())
        context = attend(self.qkv(hidden).unflatten(1, (3, self.heads, -1)), windows, rate).flatten(1)
        hidden = self.mix_norm(hidden + dropout(self.mix(context), rate))
        return self.down_norm(hidden + dropout(self.down(self.activation(self.up(hidden))), rate))


class PackedEncoder(nn.Module):
    def __init__(self, sizes: EncoderSizes, dropout_rate: float = 0.0) -> None:
        super().__init__()
        self.sizes, self.dropout_rate = sizes, dropout_rate
        self.width, self.depth = sizes.width, sizes.layers
        self.pieces = nn.Embedding.from_pretrained(torch.empty(sizes.vocabulary, sizes.embedding), freeze=False)
        self.positions = nn.Embedding.from_pretrained(torch.empty(sizes.positions, sizes.embedding), freeze=False)
        self.norm = nn.LayerNorm(sizes.embedding, sizes.epsilon)
        self.widen = nn.Linear(sizes.embedding, sizes.width) if sizes.embedding != sizes.width else nn.Identity()
        self.layers = nn.ModuleList(Layer(sizes) for _ in range(sizes.layers))

    def forward(self, batch: Batch[Tensor]) -> Tensor:
        rate = self.dropout_rate if self.training else 0.0
        hidden = self.widen(dropout(self.norm(self.pieces(batch.pieces) + self.positions(batch.positions)), rate))
        for layer in self.layers:
            hidden = layer(hidden, batch.windows, rate)
        return hidden

    def describe(self) -> dict[str, Any]:
        return {"packed": asdict(self.sizes)}


class PaddedEncoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.width, self.depth = model, model.config.hidden_size, model.config.num_hidden_layers

    def forward(self, batch: Batch[Tensor]) -> Tensor:
        windows = list(batch.pieces.split(batch.windows.lengths))
        pieces = pad_sequence(windows, batch_first=True, padding_value=self.model.config.pad_token_id or 0)
        real = torch.arange(pieces.shape[1], device=pieces.device) < batch.windows.offsets.diff()[:, None]
        return self.model(input_ids=pieces, attention_mask=real.long()).last_hidden_state[real]

    def describe(self) -> dict[str, Any]:
        return {"padded": {key: value for key, value in self.model.config.to_dict().items() if key[0] != "_"}}


Encoder = PackedEncoder | PaddedEncoder | StudentEncoder


def described_encoder(description: dict[str, Any], dropout_rate: float = 0.0, layers: int | None = None) -> Encoder:
    """The encoder that `describe` described, or its first `layers` layers, waiting for its weights."""
    if "student" in description:
        with torch.device("meta"):
            return StudentEncoder(StudentSizes(**description["student"]), dropout_rate)
    if "packed" in description:
        sizes = EncoderSizes(**description["packed"])
        with torch.device("meta"):
            return PackedEncoder(replace(sizes, layers=layers or sizes.layers), dropout_rate)
    from transformers import AutoConfig, AutoModel  # slow to import, and packed models never need it

    config = AutoConfig.for_model(**description["padded"])
    config.update(padded_settings(config, dropout_rate, layers))
    return PaddedEncoder(AutoModel.from_config(config, trust_remote_code=False))


def padded_settings(config: Any, dropout_rate: float, layers: int | None) -> dict[str, Any]:
    """What to change in a Hugging Face config, whose dropout rates go by many names."""
    rates = {key: dropout_rate for key, value in vars(config).items() if "dropout" in key and isinstance(value, float)}
    return rates | {"num_hidden_layers": layers or config.num_hidden_layers}

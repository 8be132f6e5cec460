"""Attention within each sequence of a flat batch, and dropout."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from slgan_mt.data.batch import Sequences
from slgan_mt.model import hardware


def attend(qkv: Tensor, sequences: Sequences[Tensor], dropout_rate: float = 0.0) -> Tensor:
    """Scaled dot-product attention: [rows, 3, heads, width] to [rows, heads, width]."""
    if hardware.runs_kernels(qkv.device):
        from slgan_mt.model.kernels.attention import Attention

        return Attention.apply(qkv, sequences, dropout_rate)
    lengths = [length for length in sequences.lengths if length]
    by_sequence = zip(
        *(part.split(lengths, dim=1) for part in qkv.permute(1, 2, 0, 3)), strict=True
    )  # [heads, length, width]
    if not dropout_rate:
        outputs = [
            F.scaled_dot_product_attention(query[None], key[None], value[None])[0] for query, key, value in by_sequence
        ]
    else:
        # With dropout torch's attention falls back to a dozen operations a sequence. These are four.
        sizes, zero, scale = [qkv.shape[2] * length**2 for length in lengths], qkv.new_zeros(()), qkv.shape[3] ** -0.5
        outputs = []
        for (query, key, value), factor in zip(
            by_sequence, _dropout_factors(qkv, sum(sizes), dropout_rate).split(sizes), strict=True
        ):
            weights = torch.baddbmm(zero, query, key.mT, beta=0, alpha=scale).softmax(-1)
            outputs.append(torch.bmm(weights * factor.view_as(weights), value))
    return torch.cat([output.transpose(0, 1) for output in outputs])


def dropout(values: Tensor, rate: float) -> Tensor:
    if not rate or values.device.type != "cpu":
        return F.dropout(values, rate, training=rate > 0)
    return values * _dropout_factors(values, values.numel(), rate).view(values.shape)


def _dropout_factors(like: Tensor, count: int, rate: float) -> Tensor:
    """Each 0 or 1 / (1 - rate). On a CPU torch draws 64 bits for each, at more cost than the rest; 16 are enough."""
    if like.device.type != "cpu":
        return F.dropout(like.new_ones(count), rate)
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(count // 4 + 1)
    keep = words.view(np.uint16)[:count] >= round(rate * 2**16)
    return torch.from_numpy(keep.view(np.uint8)).to(like.dtype).mul_(1 / (1 - rate))

"""Attention within each sequence of a flat batch, and dropout."""

import math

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
    outputs = []
    for sequence in qkv.split([length for length in sequences.lengths if length]):
        query, key, value = (part.transpose(0, 1) for part in sequence.unbind(1))  # [heads, length, width]
        if dropout_rate:
            weights = (query @ key.mT).mul_(1 / math.sqrt(query.shape[-1])).softmax(-1)
            output = dropout(weights, dropout_rate) @ value
        else:
            output = F.scaled_dot_product_attention(query[None], key[None], value[None])[0]
        outputs.append(output.transpose(0, 1))
    return torch.cat(outputs)


def dropout(values: Tensor, rate: float) -> Tensor:
    """On a CPU torch draws 64 random bits for each element, which takes longer than the rest; 16 are enough."""
    if not rate or values.device.type != "cpu":
        return F.dropout(values, rate, training=rate > 0)
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(values.numel() // 4 + 1)
    keep = words.view(np.uint16)[: values.numel()] >= round(rate * 2**16)
    mask = torch.from_numpy(keep.view(np.uint8)).view(values.shape)
    return values * mask.to(values.dtype).mul_(1 / (1 - rate))

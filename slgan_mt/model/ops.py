"""Attention within each sequence of a flat batch, and dropout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from slgan_mt.encoding.batch import Sequences
from slgan_mt.model import hardware


def attend(qkv: Tensor, sequences: Sequences[Tensor], dropout_rate: float = 0.0) -> Tensor:
    """Scaled dot-product attention: [rows, 3, heads, width] to [rows, heads, width]."""
    if hardware.runs_kernels(qkv.device):
        from slgan_mt.model.kernels.attention import Attention

        return Attention.apply(qkv, sequences, dropout_rate)
    lengths = [length for length in sequences.lengths if length]
    if qkv.requires_grad and qkv.is_cpu:  # in half precision, oneDNN would compile each length's products afresh
        precise = qkv.to(torch.promote_types(qkv.dtype, torch.float32))
        return _attend_each(precise, lengths, dropout_rate).to(qkv.dtype)
    return _attend_each(qkv, lengths, dropout_rate)


def _attend_each(qkv: Tensor, lengths: list[int], dropout_rate: float) -> Tensor:
    if dropout_rate:
        return _DroppedAttention.apply(qkv, lengths, dropout_rate)
    each = zip(*(_by_sequence(part, lengths) for part in qkv.unbind(1)), strict=True)
    outputs = [F.scaled_dot_product_attention(query[None], key[None], value[None])[0] for query, key, value in each]
    return torch.cat([output.transpose(0, 1) for output in outputs])


class _DroppedAttention(torch.autograd.Function):
    """With dropout, torch's attention falls back to dozens of small operations a sequence, and takes twice as long."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, lengths: list[int], rate: float) -> Tensor:
        rows, _, heads, width = qkv.shape
        output, sizes = qkv.new_empty(rows, heads, width), [heads * length**2 for length in lengths]
        factors = _dropout_factors(qkv, sum(sizes), rate).split(sizes)
        parts = (_by_sequence(part, lengths) for part in (*qkv.unbind(1), output))
        ctx.lengths, ctx.weights = lengths, []
        for factor, query, key, value, mixed in zip(factors, *parts, strict=True):
            weights = torch.bmm(query, key.mT).mul_(width**-0.5).softmax(-1)
            kept = factor.view_as(weights).mul_(weights)
            mixed.copy_(torch.bmm(kept, value))
            ctx.weights.append((weights, kept))
        ctx.save_for_backward(qkv)
        return output

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, None, None]:
        (qkv,) = ctx.saved_tensors
        d_qkv = torch.empty_like(qkv)
        parts = (_by_sequence(part, ctx.lengths) for part in (*qkv.unbind(1), d_output, *d_qkv.unbind(1)))
        for (weights, kept), query, key, value, d_mixed, d_query, d_key, d_value in zip(
            ctx.weights, *parts, strict=True
        ):
            d_scores = torch.bmm(d_mixed, value.mT).mul_(kept)
            d_scores.addcmul_(weights, d_scores.sum(-1, keepdim=True), value=-1).mul_(qkv.shape[-1] ** -0.5)
            d_query.copy_(torch.bmm(d_scores, key))
            d_key.copy_(torch.bmm(d_scores.mT, query))
            d_value.copy_(torch.bmm(kept.mT, d_mixed))
        return d_qkv, None, None


def _by_sequence(values: Tensor, lengths: list[int]) -> Sequence[Tensor]:
    """Views [heads, length, width] of [rows, heads, width]."""
    return values.transpose(0, 1).split(lengths, dim=1)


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

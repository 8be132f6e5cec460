"""Flash attention over a flat batch, with tiles sized for sentences and the gradient written straight into one qkv."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from slgan_mt.data.batch import Sequences
from slgan_mt.model.kernels.random import draw_seeds, dropout_factor
from slgan_mt.model.kernels.sequences import bounds


def attention_forward(
    qkv: Tensor, sequences: Sequences[Tensor], rate: float, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The output [rows, heads, width], and each row's log-sum-exp for the backward pass."""
    rows, _, heads, width = qkv.shape
    output, totals = qkv.new_empty(rows, heads, width), qkv.new_empty(rows, heads, dtype=torch.float32)
    _launch(_forward, qkv, sequences, rate, seed, output, totals)
    return output, totals


def attention_backward(
    d_output: Tensor,
    qkv: Tensor,
    output: Tensor,
    totals: Tensor,
    sequences: Sequences[Tensor],
    rate: float,
    seed: Tensor | None,
) -> Tensor:
    d_qkv = torch.empty_like(qkv)
    _launch(_backward, qkv, sequences, rate, seed, output, totals, d_output.contiguous(), d_qkv)
    return d_qkv


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, sequences: Sequences[Tensor], rate: float) -> Tensor:
        qkv = qkv.contiguous()
        ctx.settings = (sequences, rate, *draw_seeds(1, rate, qkv.device))
        output, totals = attention_forward(qkv, *ctx.settings)
        ctx.save_for_backward(qkv, output, totals)
        return output

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, None, None]:
        return attention_backward(d_output, *ctx.saved_tensors, *ctx.settings), None, None


def _launch(
    kernel: Any, qkv: Tensor, sequences: Sequences[Tensor], rate: float, seed: Tensor | None, *tensors: Tensor
) -> None:
    _, _, heads, width = qkv.shape
    padded = max(16, triton.next_power_of_2(width))
    tile = 32 if padded * qkv.element_size() <= 512 else 16
    grid = (len(sequences.lengths) * heads, triton.cdiv(sequences.longest, tile))
    warps = 2 if padded <= 64 else 4
    kernel[grid](
        qkv, sequences.offsets, seed, *tensors, heads, width, padded, tile, rate, num_warps=warps, num_stages=1
    )


@triton.jit
def _load(base, rows, length, STRIDE: tl.constexpr, WIDTH: tl.constexpr, PADDED: tl.constexpr):
    columns = tl.arange(0, PADDED)[None, :]
    return tl.load(base + rows[:, None] * STRIDE + columns, (rows[:, None] < length) & (columns < WIDTH), other=0.0)


@triton.jit
def _store(base, values, rows, length, STRIDE: tl.constexpr, WIDTH: tl.constexpr, PADDED: tl.constexpr):
    columns = tl.arange(0, PADDED)[None, :]
    tl.store(base + rows[:, None] * STRIDE + columns, values, (rows[:, None] < length) & (columns < WIDTH))


@triton.jit
def _dot(left, right):
    return tl.dot(left.to(right.dtype), right, input_precision="ieee")


@triton.jit
def _forward(
    qkv, offsets, seed, output, totals,
    HEADS: tl.constexpr, WIDTH: tl.constexpr, PADDED: tl.constexpr, TILE: tl.constexpr, RATE: tl.constexpr,
):  # fmt: skip
    ROW: tl.constexpr = HEADS * WIDTH
    start, length = bounds(offsets, tl.program_id(0) // HEADS)
    head = tl.program_id(0) % HEADS
    if tl.program_id(1) * TILE >= length:
        return
    qkv += start * 3 * ROW + head * WIDTH
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)
    slots = (start + rows) * HEADS + head
    query = _load(qkv, rows, length, 3 * ROW, WIDTH, PADDED)

    peak = tl.full([TILE], float("-inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    mixed = tl.zeros([TILE, PADDED], tl.float32)
    for first in range(0, length, TILE):
        columns = first + tl.arange(0, TILE)
        key = _load(qkv + ROW, columns, length, 3 * ROW, WIDTH, PADDED)
        value = _load(qkv + 2 * ROW, columns, length, 3 * ROW, WIDTH, PADDED)
        scores = tl.where(columns[None, :] < length, _dot(query, tl.trans(key)) * WIDTH**-0.5, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        peak, total = new_peak, total * shrink + tl.sum(weights, 1)
        if RATE > 0:
            weights *= dropout_factor(seed, slots, columns, RATE)
        mixed = mixed * shrink[:, None] + _dot(weights, value)
    _store(output + start * ROW + head * WIDTH, mixed / total[:, None], rows, length, ROW, WIDTH, PADDED)
    tl.store(totals + slots, peak + tl.log(total), rows < length)


@triton.jit
def _tile_gradients(
    query,
    key,
    value,
    output,
    d_output,
    totals,
    seed,
    slots,
    rows,
    columns,
    length,
    WIDTH: tl.constexpr,
    RATE: tl.constexpr,
):
    """A tile's attention weights after dropout, and the gradient of its query-key products."""
    total = tl.load(totals + slots, rows < length, other=0.0)
    scores = _dot(query, tl.trans(key)) * WIDTH**-0.5
    weights = tl.exp(tl.where(columns[None, :] < length, scores - total[:, None], float("-inf")))
    kept = weights
    if RATE > 0:
        kept = weights * dropout_factor(seed, slots, columns, RATE)
    expected = tl.sum(output.to(tl.float32) * d_output.to(tl.float32), 1)
    return kept, (kept * _dot(d_output, tl.trans(value)) - weights * expected[:, None]) * WIDTH**-0.5


@triton.jit
def _backward(
    qkv, offsets, seed, outputs, totals, d_outputs, d_qkv,
    HEADS: tl.constexpr, WIDTH: tl.constexpr, PADDED: tl.constexpr, TILE: tl.constexpr, RATE: tl.constexpr,
):  # fmt: skip
    """Each program owns one tile of rows, first as keys and then as queries, so no two write the same place."""
    ROW: tl.constexpr = HEADS * WIDTH
    start, length = bounds(offsets, tl.program_id(0) // HEADS)
    head = tl.program_id(0) % HEADS
    if tl.program_id(1) * TILE >= length:
        return
    qkv += start * 3 * ROW + head * WIDTH
    d_qkv += start * 3 * ROW + head * WIDTH
    outputs += start * ROW + head * WIDTH
    d_outputs += start * ROW + head * WIDTH
    own = tl.program_id(1) * TILE + tl.arange(0, TILE)

    key = _load(qkv + ROW, own, length, 3 * ROW, WIDTH, PADDED)
    value = _load(qkv + 2 * ROW, own, length, 3 * ROW, WIDTH, PADDED)
    d_key = tl.zeros([TILE, PADDED], tl.float32)
    d_value = tl.zeros([TILE, PADDED], tl.float32)
    for first in range(0, length, TILE):
        rows = first + tl.arange(0, TILE)
        queries = _load(qkv, rows, length, 3 * ROW, WIDTH, PADDED)
        mixed = _load(outputs, rows, length, ROW, WIDTH, PADDED)
        d_mixed = _load(d_outputs, rows, length, ROW, WIDTH, PADDED)
        slots = (start + rows) * HEADS + head
        kept, d_scores = _tile_gradients(
            queries, key, value, mixed, d_mixed, totals, seed, slots, rows, own, length, WIDTH, RATE
        )
        d_value += _dot(tl.trans(kept.to(d_mixed.dtype)), d_mixed)
        d_key += _dot(tl.trans(d_scores.to(queries.dtype)), queries)
    _store(d_qkv + ROW, d_key, own, length, 3 * ROW, WIDTH, PADDED)
    _store(d_qkv + 2 * ROW, d_value, own, length, 3 * ROW, WIDTH, PADDED)

    query = _load(qkv, own, length, 3 * ROW, WIDTH, PADDED)
    output = _load(outputs, own, length, ROW, WIDTH, PADDED)
    d_output = _load(d_outputs, own, length, ROW, WIDTH, PADDED)
    own_slots = (start + own) * HEADS + head
    d_query = tl.zeros([TILE, PADDED], tl.float32)
    for first in range(0, length, TILE):
        columns = first + tl.arange(0, TILE)
        keys = _load(qkv + ROW, columns, length, 3 * ROW, WIDTH, PADDED)
        values = _load(qkv + 2 * ROW, columns, length, 3 * ROW, WIDTH, PADDED)
        _, d_products = _tile_gradients(
            query, keys, values, output, d_output, totals, seed, own_slots, own, columns, length, WIDTH, RATE
        )
        d_query += _dot(d_products, keys)
    _store(d_qkv, d_query, own, length, 3 * ROW, WIDTH, PADDED)

"""Flash attention over a flat batch, with tiles sized for sentences and the gradient written straight into one qkv."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from slgan_mt.encoding.batch import Sequences
from slgan_mt.model.kernels.launch import launch
from slgan_mt.model.kernels.random import draw_seeds, dropout_factor
from slgan_mt.model.kernels.sequences import bounds

_TILE = 32  # rows
_CHUNK_BYTES = 512  # of a row; wider heads go in chunks, so that the tiles fit the 99 kB of sm_86 and sm_89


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


def tiling(width: int, element_size: int) -> dict[str, int]:
    chunk = min(max(16, triton.next_power_of_2(width)), _CHUNK_BYTES // element_size)
    return {"WIDTH": width, "CHUNK": chunk, "TILE": _TILE, "num_warps": 2 if chunk <= 64 else 4, "num_stages": 1}


def _launch(
    kernel: Any, qkv: Tensor, sequences: Sequences[Tensor], rate: float, seed: Tensor | None, *tensors: Tensor
) -> None:
    """A program for each head of each sequence, each tile of its rows, and each chunk of the head's width."""
    _, _, heads, width = qkv.shape
    sizes = tiling(width, qkv.element_size())
    grid = len(sequences.lengths) * heads, triton.cdiv(sequences.longest, _TILE), triton.cdiv(width, sizes["CHUNK"])
    launch(kernel, grid, qkv, sequences.offsets, seed, *tensors, HEADS=heads, RATE=rate, **sizes)


@triton.jit
def _load(base, rows, length, chunk, STRIDE: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr):
    columns = chunk * CHUNK + tl.arange(0, CHUNK)[None, :]
    return tl.load(base + rows[:, None] * STRIDE + columns, (rows[:, None] < length) & (columns < WIDTH), other=0.0)


@triton.jit
def _store(base, values, rows, length, chunk, STRIDE: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr):
    columns = chunk * CHUNK + tl.arange(0, CHUNK)[None, :]
    tl.store(base + rows[:, None] * STRIDE + columns, values, (rows[:, None] < length) & (columns < WIDTH))


@triton.jit
def _dot(left, right):
    return tl.dot(left.to(right.dtype), right, input_precision="ieee")


@triton.jit
def _products(
    left, rows, right, columns, length,
    LEFT_STRIDE: tl.constexpr, RIGHT_STRIDE: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr,
):  # fmt: skip
    """[rows, columns]: the dot products of those rows of `left` and of `right`, over the whole width."""
    products = tl.zeros([rows.shape[0], columns.shape[0]], tl.float32)
    for chunk in range((WIDTH + CHUNK - 1) // CHUNK):
        lefts = _load(left, rows, length, chunk, LEFT_STRIDE, WIDTH, CHUNK)
        products += _dot(lefts, tl.trans(_load(right, columns, length, chunk, RIGHT_STRIDE, WIDTH, CHUNK)))
    return products


@triton.jit
def _scores(qkv, rows, columns, length, ROW: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr):
    products = _products(qkv, rows, qkv + ROW, columns, length, 3 * ROW, 3 * ROW, WIDTH, CHUNK)
    return tl.where(columns[None, :] < length, products * WIDTH**-0.5, float("-inf"))


@triton.jit
def _forward(
    qkv, offsets, seed, output, totals,
    HEADS: tl.constexpr, RATE: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    ROW: tl.constexpr = HEADS * WIDTH
    start, length = bounds(offsets, tl.program_id(0) // HEADS)
    head, chunk = tl.program_id(0) % HEADS, 0 if WIDTH <= CHUNK else tl.program_id(2)
    if tl.program_id(1) * TILE >= length:
        return
    qkv += start * 3 * ROW + head * WIDTH
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)
    slots = (start + rows) * HEADS + head

    peak = tl.full([TILE], float("-inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    mixed = tl.zeros([TILE, CHUNK], tl.float32)
    for first in range(0, length, TILE):
        columns = first + tl.arange(0, TILE)
        scores = _scores(qkv, rows, columns, length, ROW, WIDTH, CHUNK)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        peak, total = new_peak, total * shrink + tl.sum(weights, 1)
        if RATE > 0:
            weights *= dropout_factor(seed, slots, columns, RATE)
        values = _load(qkv + 2 * ROW, columns, length, chunk, 3 * ROW, WIDTH, CHUNK)
        mixed = mixed * shrink[:, None] + _dot(weights, values)
    _store(output + start * ROW + head * WIDTH, mixed / total[:, None], rows, length, chunk, ROW, WIDTH, CHUNK)
    tl.store(totals + slots, peak + tl.log(total), rows < length)  # the same from every chunk


@triton.jit
def _tile_gradients(
    qkv, output, d_output, totals, seed, slots, rows, columns, length,
    ROW: tl.constexpr, RATE: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr,
):  # fmt: skip
    """A tile's attention weights after dropout, and the gradient of its query-key products."""
    total = tl.load(totals + slots, rows < length, other=0.0)
    weights = tl.exp(_scores(qkv, rows, columns, length, ROW, WIDTH, CHUNK) - total[:, None])
    kept = weights
    if RATE > 0:
        kept = weights * dropout_factor(seed, slots, columns, RATE)
    expected = tl.zeros_like(total)
    for chunk in range((WIDTH + CHUNK - 1) // CHUNK):
        mixed = _load(output, rows, length, chunk, ROW, WIDTH, CHUNK).to(tl.float32)
        expected += tl.sum(mixed * _load(d_output, rows, length, chunk, ROW, WIDTH, CHUNK).to(tl.float32), 1)
    d_kept = _products(d_output, rows, qkv + 2 * ROW, columns, length, ROW, 3 * ROW, WIDTH, CHUNK)
    return kept, (kept * d_kept - weights * expected[:, None]) * WIDTH**-0.5


@triton.jit
def _backward(
    qkv, offsets, seed, output, totals, d_output, d_qkv,
    HEADS: tl.constexpr, RATE: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """Each program owns one tile of rows, first as keys and then as queries, so no two write the same place."""
    ROW: tl.constexpr = HEADS * WIDTH
    start, length = bounds(offsets, tl.program_id(0) // HEADS)
    head, chunk = tl.program_id(0) % HEADS, 0 if WIDTH <= CHUNK else tl.program_id(2)
    if tl.program_id(1) * TILE >= length:
        return
    qkv += start * 3 * ROW + head * WIDTH
    d_qkv += start * 3 * ROW + head * WIDTH
    output += start * ROW + head * WIDTH
    d_output += start * ROW + head * WIDTH
    own = tl.program_id(1) * TILE + tl.arange(0, TILE)

    d_key = tl.zeros([TILE, CHUNK], tl.float32)
    d_value = tl.zeros([TILE, CHUNK], tl.float32)
    for first in range(0, length, TILE):
        rows = first + tl.arange(0, TILE)
        slots = (start + rows) * HEADS + head
        kept, d_products = _tile_gradients(
            qkv, output, d_output, totals, seed, slots, rows, own, length, ROW, RATE, WIDTH, CHUNK
        )
        d_mixed = _load(d_output, rows, length, chunk, ROW, WIDTH, CHUNK)
        d_value += _dot(tl.trans(kept.to(d_mixed.dtype)), d_mixed)
        queries = _load(qkv, rows, length, chunk, 3 * ROW, WIDTH, CHUNK)
        d_key += _dot(tl.trans(d_products.to(queries.dtype)), queries)
    _store(d_qkv + ROW, d_key, own, length, chunk, 3 * ROW, WIDTH, CHUNK)
    _store(d_qkv + 2 * ROW, d_value, own, length, chunk, 3 * ROW, WIDTH, CHUNK)

    own_slots = (start + own) * HEADS + head
    d_query = tl.zeros([TILE, CHUNK], tl.float32)
    for first in range(0, length, TILE):
        columns = first + tl.arange(0, TILE)
        _, d_scores = _tile_gradients(
            qkv, output, d_output, totals, seed, own_slots, own, columns, length, ROW, RATE, WIDTH, CHUNK
        )
        d_query += _dot(d_scores, _load(qkv + ROW, columns, length, chunk, 3 * ROW, WIDTH, CHUNK))
    _store(d_qkv, d_query, own, length, chunk, 3 * ROW, WIDTH, CHUNK)

"""Dropout, the residual sum and layer normalisation in one pass over memory."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from slgan_mt.model.kernels.launch import launch
from slgan_mt.model.kernels.random import dropout_factor

_BACKWARD_ROWS = 8


class Normalised(NamedTuple):
    output: Tensor
    standardised: Tensor
    inverse_deviation: Tensor


def add_norm_forward(
    branch: Tensor, residual: Tensor, gain: Tensor, bias: Tensor, epsilon: float, rate: float, seed: Tensor | None
) -> Normalised:
    """layer_norm(residual + dropout(branch)). It overwrites `branch`."""
    rows, width = branch.shape
    result = Normalised(torch.empty_like(branch), branch, branch.new_empty(rows, dtype=torch.float32))
    launch(_forward, (rows,), *result, residual, gain, bias, seed, epsilon, width, triton.next_power_of_2(width), rate)
    return result


def add_norm_backward(
    d_output: Tensor, standardised: Tensor, inverse_deviation: Tensor, gain: Tensor, rate: float, seed: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of branch and residual, and partial sums [parts, 3, width] for the branch's bias, gain and bias."""
    rows, width = d_output.shape
    parts = triton.cdiv(rows, _BACKWARD_ROWS)
    results = torch.empty_like(d_output), torch.empty_like(d_output), inverse_deviation.new_empty(parts, 3, width)
    launch(
        _backward, (parts,), *results, d_output, standardised, inverse_deviation, gain, seed, rows,
        width, triton.next_power_of_2(width), _BACKWARD_ROWS, rate, num_warps=4,
    )  # fmt: skip
    return results


@triton.jit
def _forward(
    output, branch, inverse_deviation, residual, gain, bias, seed, epsilon,
    WIDTH: tl.constexpr, PADDED: tl.constexpr, RATE: tl.constexpr,
):  # fmt: skip
    row, columns = tl.program_id(0) + tl.arange(0, 1), tl.arange(0, PADDED)
    places, inside = row.to(tl.int64)[:, None] * WIDTH + columns[None, :], columns[None, :] < WIDTH
    values = tl.load(branch + places, inside, other=0.0).to(tl.float32)
    if RATE > 0:
        values *= dropout_factor(seed, row, columns, RATE)
    values += tl.load(residual + places, inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values, 1)[:, None] / WIDTH, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, 1) / WIDTH + epsilon)
    standardised = centred * scale[:, None]
    gains, biases = tl.load(gain + columns[None, :], inside), tl.load(bias + columns[None, :], inside)
    tl.store(output + places, standardised * gains.to(tl.float32) + biases.to(tl.float32), inside)
    tl.store(branch + places, standardised, inside)
    tl.store(inverse_deviation + row, scale)


@triton.jit(do_not_specialize=["count"])
def _backward(
    d_branches, d_residuals, sums, d_outputs, standardised, inverse_deviation, gain, seed, count,
    WIDTH: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr, RATE: tl.constexpr,
):  # fmt: skip
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, PADDED)
    places = rows.to(tl.int64)[:, None] * WIDTH + columns[None, :]
    inside = (rows[:, None] < count) & (columns[None, :] < WIDTH)
    d_output = tl.load(d_outputs + places, inside, other=0.0).to(tl.float32)
    values = tl.load(standardised + places, inside, other=0.0).to(tl.float32)
    d_values = d_output * tl.load(gain + columns, columns < WIDTH, other=0.0).to(tl.float32)[None, :]
    d_residual = d_values - (tl.sum(d_values, 1)[:, None] + values * tl.sum(d_values * values, 1)[:, None]) / WIDTH
    d_residual *= tl.load(inverse_deviation + rows, rows < count, other=0.0)[:, None]
    d_branch = d_residual
    if RATE > 0:
        d_branch = d_residual * dropout_factor(seed, rows, columns, RATE)
    tl.store(d_residuals + places, d_residual, inside)
    tl.store(d_branches + places, d_branch, inside)
    sums += tl.program_id(0).to(tl.int64) * 3 * WIDTH + columns
    tl.store(sums, tl.sum(d_branch, 0), columns < WIDTH)
    tl.store(sums + WIDTH, tl.sum(d_output * values, 0), columns < WIDTH)
    tl.store(sums + 2 * WIDTH, tl.sum(d_output, 0), columns < WIDTH)

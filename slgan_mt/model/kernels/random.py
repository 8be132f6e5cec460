"""Dropout decisions that a backward kernel can repeat from the seed, so that no mask is stored."""

import torch
import triton
import triton.language as tl
from torch import Tensor


def draw_seeds(count: int, rate: float, device: torch.device) -> list[Tensor | None]:
    """Seeds stay on the device, so that each replay of a CUDA graph draws new ones."""
    return list(torch.randint(2**31, (count, 2), device=device)) if rate else [None] * count  # 16 bytes apart


@triton.jit
def _scramble(bits):
    # MurmurHash3's finaliser: a few operations an element, where Triton's Philox runs ten rounds.
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@triton.jit
def dropout_factor(seed, rows, columns, RATE: tl.constexpr):
    """[rows, columns] of 0 or 1 / (1 - RATE)."""
    streams = _scramble(_scramble(rows.to(tl.uint32)) + tl.load(seed).to(tl.uint32))
    bits = _scramble(streams[:, None] + columns.to(tl.uint32)[None, :] * 0x9E3779B9)
    return tl.where((bits >> 8).to(tl.float32) >= RATE * 16777216.0, 1.0 / (1.0 - RATE), 0.0)


def dropout_factors(seed: Tensor | None, rows: int, columns: int, rate: float, device: torch.device) -> Tensor:
    """The plain twin of `dropout_factor`, for the first rows and columns."""

    def scramble(bits: Tensor) -> Tensor:
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            bits = bits % 2**32
            bits = (bits ^ (bits >> shift)) * factor
        return bits

    streams = scramble(scramble(torch.arange(rows, device=device)) + (0 if seed is None else seed[0]))
    bits = scramble(streams[:, None] + torch.arange(columns, device=device) * 0x9E3779B9)
    return ((bits >> 8) >= rate * 2**24) / (1 - rate)

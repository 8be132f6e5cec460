"""Two measurements that need no trainer: the hardware's matrix rate, and the CRF against pytorch-crf."""

import time
from collections.abc import Callable

import numpy as np
import torch
import torchcrf
from torch.nn.utils.rnn import pad_sequence

from slgan_mt.decoding.crf import IMPOSSIBLE
from slgan_mt.encoding.batch import Sequences
from slgan_mt.model import crf
from slgan_mt.model.hardware import choose_dtype


def seconds(action: Callable[[], object], device: torch.device, repeats: int) -> float:
    """The best wall time, since other work on the machine can only add to it."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - began)
    return min(times)


def matrix_rate(device: torch.device) -> float:
    """Operations a second in a large product of random matrices, in the precision that training uses."""
    size = 8192 if device.type == "cuda" else 2048
    left, right = torch.randn(2, size, size, device=device, dtype=choose_dtype("auto", device))
    return 2 * size**3 / seconds(lambda: left @ right, device, 40)


def crf_seconds(lengths: list[int], tags: int, device: torch.device) -> tuple[float, float]:
    """Loss, gradients and best path: ours as an eager call, then pytorch-crf's."""
    oracle = torchcrf.CRF(tags).to(device)
    emissions = torch.randn(sum(lengths), tags, device=device, requires_grad=True)
    gold = torch.randint(tags, (sum(lengths),), device=device)
    scores = torch.randn(tags + 2, tags, device=device, requires_grad=True)
    not_gold = gold[:, None] != torch.arange(tags, device=device)
    penalty = torch.stack([torch.zeros_like(not_gold), not_gold]) * IMPOSSIBLE
    sequences = Sequences(torch.tensor(np.cumsum([0, *lengths]), device=device), lengths, max(lengths))
    padded, padded_gold, real = (pad_sequence(each.split(lengths)) for each in (emissions.detach(), gold, gold >= 0))

    def ours() -> None:
        crf.loss_and_path(emissions + penalty, scores, sequences)[0].sum().backward()

    def theirs() -> None:
        oracle(padded.requires_grad_(), padded_gold, real).backward()
        with torch.no_grad():
            oracle.decode(padded, real)

    return seconds(ours, device, 7), seconds(theirs, device, 7)

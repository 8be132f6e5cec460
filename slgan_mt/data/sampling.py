"""Which examples each step sees, and how they are shared out. Every rank works this out alone, and all agree."""

import heapq
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slgan_mt.data.examples import Example
from slgan_mt.data.ragged import Ints


def draw_order(belongs: NDArray[np.bool_], temperature: float, seed: int, epoch: int) -> Ints:
    """As many examples as there are, shuffled, with each task's share going as its size to the power 1/temperature.

    `belongs` is [examples, tasks]. The draw is systematic: an example due 2.3 times comes 2 or 3 times, and at
    temperature 1 each comes once.
    """
    random = np.random.default_rng([seed, epoch])
    order = random.permutation(len(belongs))
    if temperature != 1:
        sizes = belongs.sum(0)
        patterns, which = np.unique(belongs, axis=0, return_inverse=True)
        # In Python's arithmetic, whose last bit differs from NumPy's: a checkpoint resumes only on the same draw.
        boosts = [[size ** (1 / temperature - 1) for size in sizes[pattern].tolist()] for pattern in patterns]
        due = np.array([sum(each) / len(each) for each in boosts])[which[order]].cumsum()
        marks = (np.arange(len(order)) + random.random()) / len(order) * due[-1]
        order = random.permutation(order[due.searchsorted(marks)])
    return order


def balance(examples: Sequence[Example], parts: int) -> list[list[Example]]:
    """Split a batch into parts of nearly equal token counts: longest first, each to the lightest part."""
    shares: list[list[Example]] = [[] for _ in range(parts)]
    loads = [(0, part) for part in range(parts)]
    for example in sorted(examples, key=lambda example: -len(example.pieces.ids)):
        load, part = loads[0]
        shares[part].append(example)
        heapq.heapreplace(loads, (load + len(example.pieces.ids), part))
    return shares


def by_token_budget(examples: Sequence[Example], budget: int) -> list[list[Example]]:
    """Batches for decoding: like lengths together, each of at most `budget` tokens or one example."""
    batches: list[list[Example]] = []
    room = 0
    for example in sorted(examples, key=lambda example: -len(example.pieces.ids)):
        if len(example.pieces.ids) > room:
            batches.append([])
            room = budget
        batches[-1].append(example)
        room -= len(example.pieces.ids)
    return batches

"""From windows of pieces to each task's CRF, through torch or ONNX Runtime, in batches of bounded size."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from slgan_mt.data.batch import Batch, Sequences
from slgan_mt.data.units import Ints
from slgan_mt.model import crf
from slgan_mt.model.encoder import described_encoder
from slgan_mt.model.generator import Generator
from slgan_mt.model.hardware import to_device
from slgan_mt.tagging.store import Blueprint


def token_budget(device: torch.device) -> int:
    """Tokens in a batch of the encoder: enough to fill a GPU, or few enough to stay in a CPU's cache."""
    return 16384 if device.type == "cuda" else 1024


def runs(sizes: Ints, budget: int) -> Iterator[slice]:
    """Consecutive items, each run of them within the budget or of one item."""
    totals, start = np.cumsum(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(totals.searchsorted(totals[start] - sizes[start] + budget, side="right")))
        yield slice(start, stop)
        start = stop


class Lattice(NamedTuple):
    """One task's CRF over a flat batch."""

    emissions: Tensor
    scores: Tensor
    sentences: Sequences[Tensor]

    def best_path(self) -> Tensor:
        return crf.best_path(*self)

    def probabilities(self, path: Tensor, opens: Tensor, temperature: float) -> Tensor:
        """For each unit, the probability of `path` from the opening of its span up to it. The host waits for nothing.

        The temperature divides the score of every path, so the best one stays the best.
        """
        units = torch.arange(len(path), device=path.device)
        firsts = (units * opens).cummax(0).values
        cooled = self.emissions / temperature, self.scores / temperature, self.sentences
        return crf.span_probability(*cooled, path, firsts, units)


class Network:
    def __init__(
        self, blueprint: Blueprint, weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype
    ) -> None:
        self.device, self._sizes = device, [len(tags) for tags in blueprint.tasks.values()]
        self._generator = Generator(described_encoder(blueprint.encoder), blueprint.tasks).eval()
        self.heads = self._generator.by_task
        self._forward: Callable[[Batch[Ints]], Tensor] = self._torch_forward
        dtypes = {name: torch.float32 if ".crf." in name else dtype for name in weights}
        placed = {name: weight.to(device, dtypes[name]) for name, weight in weights.items()}
        self._generator.load_state_dict(placed, assign=True)
        self._generator.to(device)

    def place(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def logits(self, pieces: Ints, lengths: Ints) -> dict[str, Tensor]:
        """Each task's [tokens, tags], for windows of these lengths. Those of like length go together."""
        logits = torch.empty(len(pieces), sum(self._sizes), device=self.device)
        starts, order = np.cumsum(lengths) - lengths, np.argsort(-lengths, kind="stable")
        for run in runs(lengths[order], token_budget(self.device)):
            sizes = lengths[order[run]]
            offsets = np.append(0, sizes.cumsum())
            positions = np.arange(offsets[-1]) - offsets[:-1].repeat(sizes)
            rows = positions + starts[order[run]].repeat(sizes)
            batch = Batch(pieces[rows], positions, Sequences(offsets, sizes.tolist(), int(sizes[0])), [])
            logits.index_copy_(0, self.place(rows), self._forward(batch))
        return dict(zip(self.heads, logits.split(self._sizes, dim=1), strict=True))

    def lattice(self, task: str, logits: Tensor, codes: Tensor, sentences: Sequences[Tensor]) -> Lattice:
        head = self.heads[task]
        return Lattice(head.emissions(logits, codes), head.scores(), sentences)

    def opens(self, task: str, path: Tensor) -> Tensor:
        """Whether each tag of the path opens a span or stands outside all."""
        head = self.heads[task]
        return ~head.illegal[-2][path]

    def _torch_forward(self, batch: Batch[Ints]) -> Tensor:
        features = self._generator.encoder(to_device(batch, self.device))
        return torch.cat([head.output(head.hidden(features).relu()) for head in self.heads.values()], dim=1).float()

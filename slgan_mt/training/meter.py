"""Keep the steps' measurements on the device, and read them without making the host wait for it."""

import time
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slgan_mt.training.distributed.process_group import ProcessGroup


class Measurements(NamedTuple):
    """The steps since the last reading, summed over all ranks."""

    step: int  # the last of them
    seconds: float
    lr_factor: float
    tokens: int
    labelled: NDArray[np.int64]  # [steps, tasks]: labelled units
    measures: NDArray[np.float32]  # [steps, tasks, MEASURES]
    squared_norms: NDArray[np.float32]  # [steps, parts]

    @property
    def taken(self) -> NDArray[np.bool_]:
        """[steps]: whether the optimizer made its update."""
        with np.errstate(over="ignore"):
            return np.isfinite(self.squared_norms.sum(1))

    def at_fault(self, tasks: Sequence[str], owners: Sequence[str]) -> list[list[str]]:
        """For each skipped step, the tasks whose loss was not finite, or else whose gradient, or else all."""
        losses, norms = ~np.isfinite(np.abs(self.measures).max(2)), ~np.isfinite(self.squared_norms)
        faults: list[list[str]] = [[] for _ in losses]
        for step in np.flatnonzero(~self.taken):
            by_gradient = set(compress(owners, norms[step])).intersection(tasks)
            faults[step] = list(compress(tasks, losses[step])) or list(by_gradient or tasks)
        return faults


class Meter:
    def __init__(self, group: ProcessGroup) -> None:
        self._group = group
        self._in_flight: list[tuple[Measurements, torch.cuda.Event | None]] = []
        self.restart()

    def restart(self) -> None:
        self._since = time.perf_counter()
        self._steps: list[tuple[Tensor, Tensor, int, Sequence[int]]] = []

    def add(self, measures: Tensor, squared_norms: Tensor, tokens: int, labelled: Sequence[int]) -> None:
        self._steps.append((measures, squared_norms, tokens, labelled))

    def read(self, step: int, lr_factor: float, wait: bool) -> list[Measurements]:
        """Send for the steps so far. Unless told to wait, return only the reading that the last call sent for."""
        measures, squared_norms, tokens, labelled = zip(*self._steps, strict=True)
        stacked = self._group.sum(torch.stack(measures)), torch.stack(squared_norms)
        copies = [tensor.to("cpu", non_blocking=True).numpy() for tensor in stacked]
        arrival = torch.cuda.current_stream().record_event() if stacked[0].is_cuda else None
        seconds = time.perf_counter() - self._since
        self.restart()
        self._in_flight.append(
            (Measurements(step, seconds, lr_factor, sum(tokens), np.array(labelled), *copies), arrival)
        )
        ready = []
        while len(self._in_flight) > (0 if wait or arrival is None else 1):
            reading, arrival_then = self._in_flight.pop(0)
            if arrival_then is not None:
                arrival_then.synchronize()
            ready.append(reading)
        return ready

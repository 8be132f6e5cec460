"""Add up the steps' measurements on the device, and read them without making the host wait for it."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slgan_mt.training.ranks import Ranks


class Reading(NamedTuple):
    """Sums over the steps since the last reading, and over all ranks."""

    step: int  # the last of them
    seconds: float
    lr_factor: float
    tokens: int
    labelled: NDArray[np.int64]  # [steps, tasks]: labelled units
    measures: Tensor  # [tasks, MEASURES]
    squared_norms: Tensor  # [parts], of the last step


class Meter:
    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._in_flight: list[tuple[Reading, torch.cuda.Event | None]] = []
        self.restart()

    def restart(self) -> None:
        self._since, self._tokens = time.perf_counter(), 0
        self._measures: list[Tensor] = []
        self._labelled: list[Sequence[int]] = []

    def add(self, measures: Tensor, tokens: int, labelled: Sequence[int]) -> None:
        self._measures.append(measures)
        self._labelled.append(labelled)
        self._tokens += tokens

    def read(self, step: int, lr_factor: float, squared_norms: Tensor, wait: bool) -> list[Reading]:
        """Send for the sums so far. Unless told to wait, return only the reading that the last call sent for."""
        measures = self._ranks.sum(torch.stack(self._measures).sum(0))
        copies = [tensor.to("cpu", non_blocking=True) for tensor in (measures, squared_norms)]
        arrival = torch.cuda.current_stream().record_event() if measures.is_cuda else None
        seconds = time.perf_counter() - self._since
        reading = Reading(step, seconds, lr_factor, self._tokens, np.array(self._labelled), *copies)
        self.restart()
        self._in_flight.append((reading, arrival))
        ready = []
        while len(self._in_flight) > (0 if wait or arrival is None else 1):
            reading, arrival_then = self._in_flight.pop(0)
            if arrival_then is not None:
                arrival_then.synchronize()
            ready.append(reading)
        return ready

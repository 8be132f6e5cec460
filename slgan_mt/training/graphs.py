"""Replay a function of a batch as a CUDA graph, recording one for each shape of batch."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from slgan_mt.config import TrainConfig
from slgan_mt.data.batch import Batch
from slgan_mt.data.units import Ints
from slgan_mt.model.encoder import PackedEncoder
from slgan_mt.model.hardware import from_buffer, runs_kernels, to_buffer
from slgan_mt.model.slgan import Slgan

Outputs = TypeVar("Outputs")


def replayable(model: Slgan, settings: TrainConfig, device: torch.device) -> bool:
    """Only the kernels take their lengths from the device; all other paths read them on the host."""
    packed = isinstance(model.generator.encoder, PackedEncoder) and settings.crf == "packed"
    return settings.cuda_graphs and packed and device.type == "cuda" and runs_kernels(device)


class _Recording(NamedTuple, Generic[Outputs]):
    graph: torch.cuda.CUDAGraph
    buffer: Tensor
    outputs: Outputs


class Replayed(Generic[Outputs]):
    """The graphs share their memory, so the outputs of one call last only until the next."""

    def __init__(self, function: Callable[[Batch[Tensor]], Outputs], device: torch.device) -> None:
        self._function, self._device = function, device
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self._recordings: dict[tuple[int, int], _Recording[Outputs]] = {}

    def __call__(self, batch: Batch[Ints]) -> Outputs:
        shape, buffer = (len(batch.pieces), len(batch.windows.lengths)), to_buffer(batch, self._device)
        if shape not in self._recordings:
            self._recordings[shape] = self._record(batch, buffer.to(self._device))
        recording = self._recordings[shape]
        recording.buffer.copy_(buffer, non_blocking=True)
        recording.graph.replay()
        return recording.outputs

    def _record(self, batch: Batch[Ints], buffer: Tensor) -> _Recording[Outputs]:
        placed, graph = from_buffer(batch, buffer), torch.cuda.CUDAGraph()
        if not self._recordings:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.random.fork_rng([self._device]), torch.cuda.stream(self._stream):
                self._function(placed)  # compiles kernels and opens libraries, which a recording may not do
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            outputs = self._function(placed)
        return _Recording(graph, buffer, outputs)

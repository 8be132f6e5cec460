"""Replay a function of a batch as a CUDA graph, recording one for each shape of batch."""

from collections import Counter
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from slgan_mt import report
from slgan_mt.config import TrainConfig
from slgan_mt.encoding.batch import Batch
from slgan_mt.encoding.ragged import Ints
from slgan_mt.model.encoder import PackedEncoder
from slgan_mt.model.hardware import forked_rng, from_buffer, runs_kernels, to_buffer, to_device
from slgan_mt.model.slgan import Slgan
from slgan_mt.model.verification import HALF_TOLERANCE, Outputs, first_difference

Replay = Callable[[Batch[Ints]], Outputs]

_CHECKED_REPLAYS = 2  # of each graph: with the batch that it was recorded on, and with a new one


def replayable(model: Slgan, settings: TrainConfig, device: torch.device) -> bool:
    """Only the kernels take their lengths from the device; all other paths read them on the host."""
    packed = isinstance(model.generator.encoder, PackedEncoder) and settings.crf == "packed"
    return settings.cuda_graphs and packed and device.type == "cuda" and runs_kernels(device)


class CudaGraphStep:
    """Compares the first replays of each graph with the function itself, which it calls from then on if they differ.

    The graphs share their memory, so the outputs of one call last only until the next.
    """

    def __init__(self, function: Callable[[Batch[Tensor]], Outputs], device: torch.device, enabled: bool) -> None:
        self._function, self._device, self.enabled = function, device, enabled
        self._replays: dict[tuple[int, ...], Replay] = {}
        self._passed: Counter[tuple[int, ...]] = Counter()

    def __call__(self, batch: Batch[Ints]) -> Outputs:
        if not self.enabled:
            return self._function(to_device(batch, self._device))
        shape = len(batch.pieces), len(batch.windows.lengths), batch.windows.longest
        return self._replays[shape](batch) if self._passed[shape] >= _CHECKED_REPLAYS else self._checked(batch, shape)

    def warm_up(self, batches: Iterable[Batch[Ints]]) -> None:
        """Record and check these batches' graphs without training on them."""
        for batch in batches:
            self(batch)

    def disable(self) -> None:
        self.enabled = False
        self._replays.clear()

    def _checked(self, batch: Batch[Ints], shape: tuple[int, ...]) -> Outputs:
        try:
            with forked_rng(self._device):  # so that the function then draws the same dropout and noise
                if shape not in self._replays:
                    self._replays[shape] = self._record(batch)
                replayed = {name: output.clone() for name, output in self._replays[shape](batch).items()}
        except RuntimeError as error:
            self._give_up(f"recording failed with {error!r}")
            return self(batch)
        outputs = self._function(to_device(batch, self._device))
        if all(output.isfinite().all() for output in outputs.values()):  # a step that overflowed proves nothing
            self._passed[shape] += 1
            if fault := first_difference(replayed, outputs, HALF_TOLERANCE):
                self._give_up(f"in a replay {fault}")
        return outputs

    def _give_up(self, cause: str) -> None:
        self.disable()
        report.warn([f"Training without CUDA graphs, which is slower, because {cause}."])

    def _record(self, batch: Batch[Ints]) -> Replay:
        buffer, graph = to_buffer(batch, self._device).to(self._device), torch.cuda.CUDAGraph()
        placed, generator = from_buffer(batch, buffer), torch.cuda.default_generators[self._device.index]
        if not self._replays:
            self._stream, self._pool = torch.cuda.Stream(self._device), torch.cuda.graph_pool_handle()
            self._stream.wait_stream(torch.cuda.current_stream())
            with forked_rng(self._device), torch.cuda.stream(self._stream):
                self._function(placed)  # compiles kernels and opens libraries, which a recording may not do
        main_stream, random_state = torch.cuda.current_stream(), generator.clone_state()
        try:
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                outputs = self._function(placed)
        except RuntimeError:  # torch would leave both as they are during a recording
            torch.cuda.set_stream(main_stream)
            generator.graphsafe_set_state(random_state)
            raise

        def replay(new: Batch[Ints]) -> Outputs:
            buffer.copy_(to_buffer(new, self._device), non_blocking=True)
            graph.replay()
            return outputs

        return replay

"""From windows of pieces to each task's CRF, through torch or ONNX Runtime, in batches of bounded size."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from slgan_mt.encoding.batch import Batch, Sequences
from slgan_mt.encoding.ragged import Ints, offsets_of, ranges
from slgan_mt.errors import InputError, require
from slgan_mt.model import crf
from slgan_mt.model.encoder import PackedEncoder, described_encoder
from slgan_mt.model.generator import Generator
from slgan_mt.model.hardware import to_device
from slgan_mt.model.torch_internals import prepack
from slgan_mt.storage.spec import ModelSpec, OnnxGraph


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
    transitions: Tensor
    sentences: Sequences[Tensor]

    def best_path(self) -> Tensor:
        return crf.best_path(*self)

    def probabilities(self, path: Tensor, opens: Tensor, temperature: float) -> Tensor:
        """For each unit, the probability of `path` from the opening of its span up to it. The host waits for nothing.

        The temperature divides the score of every path, so the best one stays the best.
        """
        units = torch.arange(len(path), device=path.device)
        firsts = (units * opens).cummax(0).values
        cooled = self.emissions / temperature, self.transitions / temperature, self.sentences
        return crf.span_probability(*cooled, path, firsts, units)


class Network:
    def __init__(
        self, spec: ModelSpec, weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype
    ) -> None:
        self.device = device
        self._sizes = [len(tags) for tags in spec.tasks.values()]
        self.generator = Generator(described_encoder(spec.encoder), spec.tasks).eval()
        self._heads = self.generator.by_task
        self._forward = _onnx_forward(spec.graph) if spec.graph else self._torch_forward
        if spec.graph:
            del self.generator.encoder
            for head in self._heads.values():
                del head.hidden, head.output
        dtypes = {name: torch.float32 if ".crf." in name else dtype for name in weights}
        placed = {name: weight.to(device, dtypes[name]) for name, weight in weights.items()}
        try:
            self.generator.load_state_dict(placed, assign=True)
        except RuntimeError as error:
            raise InputError(f"The model's weights do not fit its description. {str(error)[:300]}") from None
        self.generator.to(device)
        if device.type == "cpu" and dtype == torch.bfloat16 and isinstance(self.generator.encoder, PackedEncoder):
            prepack(self.generator.encoder, token_budget(device))

    def place(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def logits(self, pieces: Ints, lengths: Ints, rows: Ints | None = None) -> dict[str, Tensor]:
        """Each task's [tokens or `rows`, tags], for windows of these lengths. Those of like length go together."""
        logits = torch.empty(len(pieces), sum(self._sizes), device=self.device)
        starts, order = offsets_of(lengths), np.argsort(-lengths, kind="stable")
        for run in runs(lengths[order], token_budget(self.device)):
            sizes = lengths[order[run]]
            tokens = ranges(starts[order[run]], sizes)
            windows = Sequences(offsets_of(sizes), sizes.tolist(), int(sizes[0]))
            batch = Batch(pieces[tokens], ranges(np.zeros_like(sizes), sizes), windows, [])
            logits.index_copy_(0, self.place(tokens), self._forward(batch))
        logits = logits if rows is None else logits[self.place(rows)]
        return dict(zip(self._heads, logits.split(self._sizes, dim=1), strict=True))

    def lattice(self, task: str, logits: Tensor, mask_ids: Tensor, sentences: Sequences[Tensor]) -> Lattice:
        head = self._heads[task]
        return Lattice(head.emissions(logits, mask_ids), head.transitions(), sentences)

    def opens(self, task: str, path: Tensor) -> Tensor:
        """Whether each tag of the path opens a span or stands outside all, as those do that may start a sentence."""
        return ~self._heads[task].illegal[-2][path]

    def _torch_forward(self, batch: Batch[Ints]) -> Tensor:
        features = self.generator.encoder(to_device(batch, self.device))
        return torch.cat([head.logits(features) for head in self._heads.values()], dim=1)


def _onnx_forward(graph: OnnxGraph) -> Callable[[Batch[Ints]], Tensor]:
    require("onnxruntime", "An exported model")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or its official builds report to Microsoft
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # the CRFs need the cores next
    try:
        session = onnxruntime.InferenceSession(graph.file or graph.onnx, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors have no narrower base
        raise InputError(f"Cannot load the model's ONNX graph: {error}") from None

    def forward(batch: Batch[Ints]) -> Tensor:
        inputs = {"pieces": batch.pieces, "positions": batch.positions, "lengths": np.diff(batch.windows.offsets)}
        return torch.from_numpy(session.run(None, inputs)[0])

    return forward

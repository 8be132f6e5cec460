"""A trained model, through torch. Where the Triton kernels run, the CRFs stay on the GPU too."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from slgan_mt import report
from slgan_mt.decoding.crf import IMPOSSIBLE
from slgan_mt.encoding.batch import Batch, Sequences
from slgan_mt.encoding.ragged import Bools, Floats, Ints
from slgan_mt.errors import InputError
from slgan_mt.model import crf
from slgan_mt.model.encoder import PackedEncoder, described_encoder
from slgan_mt.model.generator import Generator
from slgan_mt.model.hardware import choose_dtype, gpu_fault, limit_primitive_cache, runs_kernels, to_device
from slgan_mt.model.torch_internals import prepack
from slgan_mt.model.verification import first_fault, generator_checks, leave_kernels
from slgan_mt.storage.spec import ModelSpec, Weights
from slgan_mt.tagging.network import Lattice, Network


class _KernelLattice(NamedTuple):
    emissions: Tensor
    transitions: Tensor
    sequences: Sequences[Tensor]

    def best_path(self) -> Ints:
        return crf.best_path(*self).numpy(force=True)

    def probabilities(self, path: Ints, opens: Bools, temperature: float) -> Floats:
        units = np.arange(len(path))
        places = torch.from_numpy(np.stack([path, np.maximum.accumulate(units * opens), units]))
        cooled = self.emissions / temperature, self.transitions / temperature, self.sequences
        return crf.span_probability(*cooled, *places.to(self.emissions.device)).numpy(force=True)


class TorchNetwork(Network):
    def __init__(self, spec: ModelSpec, weights: Weights, device: str | None, precision: str) -> None:
        super().__init__(spec, weights)
        self.device = _device(device or _default_device())
        self.dtype = choose_dtype(precision, self.device)
        if self.device.type == "cuda":  # enough to fill it
            self.token_budget, self.unit_budget = 16384, 4 * self.unit_budget
        self.generator = Generator(described_encoder(spec.encoder), spec.heads).eval()
        placed = {
            name: torch.as_tensor(weight).to(self.device, torch.float32 if ".crf." in name else self.dtype)
            for name, weight in weights.items()
        }
        try:
            self.generator.load_state_dict(placed, assign=True)
        except RuntimeError as error:
            raise InputError(f"The model's weights do not fit its description. {str(error)[:300]}") from None
        self.generator.to(self.device)
        if self.device.type == "cpu" and self.dtype == torch.bfloat16:
            limit_primitive_cache()
            if isinstance(self.generator.encoder, PackedEncoder):
                prepack(self.generator.encoder, self.token_budget)

    @torch.no_grad()  # tagging needs no backward kernel, so none is compiled
    def check_kernels(self) -> None:
        if runs_kernels(self.device) and (
            fault := first_fault(generator_checks(self.generator, self.device, self.dtype))
        ):
            leave_kernels(self.device, fault)

    @torch.inference_mode()
    def lattice(self, head: str, logits: Any, mask_ids: Ints, offsets: Ints, forbidden: Bools | None = None) -> Lattice:
        if not torch.is_tensor(logits):
            return super().lattice(head, logits, mask_ids, offsets, forbidden)
        if forbidden is not None:
            logits = logits.add(self._place(forbidden), alpha=IMPOSSIBLE)
        module, lengths = self.generator.by_task[head], np.diff(offsets).tolist()
        sequences = Sequences(self._place(offsets), lengths, max(lengths))
        return _KernelLattice(module.emissions(logits, self._place(mask_ids)), module.transitions(), sequences)

    @torch.inference_mode()
    def _forward(self, batch: Batch[Ints]) -> Any:
        return self.generator.logits(self.generator.encoder(to_device(batch, self.device)))

    def _gather(self, parts: list[Any], rows: Ints) -> Any:
        logits = torch.cat(parts)[self._place(rows)]
        return logits if runs_kernels(self.device) else logits.numpy(force=True)

    def _place(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)


def _default_device() -> str:
    if fault := gpu_fault():
        report.warn([f"Tagging on the CPU. {fault}"])
    return "cuda" if torch.cuda.is_available() and not fault else "cpu"


def _device(name: str) -> torch.device:
    try:
        if (device := torch.device(name)).type == "cuda" and (fault := gpu_fault(device.index or 0)):
            raise InputError(fault)
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"Cannot use the device {name}: {str(error).splitlines()[0]}") from None

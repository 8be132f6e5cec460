"""Check the CUDA path against the plain one on a run's first batch, and leave it if they disagree.

Kernels are compiled on the user's machine, for a card and by a Triton that no test here may have met.
"""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from slgan_mt import report
from slgan_mt.config import TrainConfig
from slgan_mt.data.batch import Batch
from slgan_mt.data.units import Ints
from slgan_mt.model import hardware
from slgan_mt.model.slgan import Slgan
from slgan_mt.training.graphs import Replayed, replayable
from slgan_mt.training.optimizer import BETAS, EPSILON, choose_update

# Of each gradient's norm. bf16 rounding alone moves some of BERT's by 15%; a broken kernel moves them by about 100%.
TOLERANCE = {torch.float32: 0.02, torch.float16: 0.4, torch.bfloat16: 0.4}
_NEGLIGIBLE = 0.1  # a gradient that should be zero is all rounding


def check_fast_path(model: Slgan, batch: Batch[Ints], settings: TrainConfig, device: torch.device) -> None:
    dtype = hardware.choose_dtype(settings.precision, device)
    twin = copy.deepcopy(model).to(device, dtype).eval()  # the two paths draw dropout differently
    for judge in twin.judges:
        judge.gan.alpha = 0.0  # type: ignore[union-attr]
    parameters, adam_state = dict(twin.named_parameters()), torch.rand(4, 4096, device=device)

    def outcomes(placed: Batch[Tensor]) -> list[Tensor]:
        loss, _ = twin(placed)
        scale = torch.full_like(loss, 1024)  # or fp16 gradients would vanish
        gradients = torch.autograd.grad(loss, list(parameters.values()), scale, materialize_grads=True)
        state, update = adam_state.clone(), choose_update(device)
        update(*state, state.new_full((), 2), step=2, lr=1.0, weight_decay=0.5, betas=BETAS, eps=EPSILON)
        return [scale * loss.detach(), state[0] - adam_state[0], *gradients]

    def eagerly(batch: Batch[Ints]) -> Sequence[Tensor]:
        return outcomes(hardware.to_device(batch, device))

    hardware.plain_devices.add(device)
    expected = eagerly(batch)
    hardware.plain_devices.remove(device)
    fast: Callable[[Batch[Ints]], Sequence[Tensor]]
    fast = Replayed(outcomes, device) if replayable(model, settings, device) else eagerly
    names = ["loss", "update", *(f"gradient of {name}" for name in parameters)]
    try:
        fault = _first_difference(names, fast(batch), expected, TOLERANCE[dtype])
    except Exception as error:  # a compiler can fail in any way, and the plain path needs none
        fault = f"it failed with {error!r}"
    if fault:
        hardware.plain_devices.add(device)
        report.warn([f"Training on the plain torch path, which is slower. The CUDA path is left out because {fault}."])


def _first_difference(names: list[str], actual: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> str:
    for name, got, wanted in zip(names, actual, expected, strict=True):
        error, size = (each.norm(dtype=torch.float32) for each in (got - wanted, wanted))
        if size.isfinite() and not error <= tolerance * size + _NEGLIGIBLE:
            return f"its {name} is off by {error / size:.1%}"
    return ""

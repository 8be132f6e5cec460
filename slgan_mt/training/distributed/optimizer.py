"""AdamW over the one flat shard of the weights that ZeRO gives this rank.

DeepSpeed's own clipping copies the gradient to float64 and waits for the device. Here the norm is one pass, the
clipping happens inside the update, and the host never waits.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from slgan_mt.config import TrainConfig
from slgan_mt.model import hardware
from slgan_mt.model.slgan import Slgan
from slgan_mt.training.distributed.process_group import ProcessGroup

BETAS, EPSILON = (0.9, 0.999), 1e-6  # BERT's


class Part(NamedTuple):
    """Parameters with one learning rate and decay, which lie side by side in the flat weights."""

    owner: str  # under which their gradient norm is reported
    lr: float
    weight_decay: float
    parameters: list[nn.Parameter]


def divide_model(model: Slgan, settings: TrainConfig) -> list[Part]:
    def parts(owner: str, lr: float, parameters: Iterable[nn.Parameter]) -> list[Part]:
        listed = list(parameters)
        matrices = Part(owner, lr, settings.weight_decay, [each for each in listed if each.ndim > 1])
        return [matrices, Part(owner, lr, 0.0, [each for each in listed if each.ndim <= 1])]

    result = parts("shared/encoder", settings.lr, model.generator.encoder.parameters())
    if model.discriminator and model.discriminator.encoder:
        result += parts("shared/discriminator_encoder", settings.lr, model.discriminator.encoder.parameters())
    for index, (task, head) in enumerate(model.generator.by_task.items()):
        heads = nn.ModuleList([head, *([model.discriminator.heads[index]] if model.discriminator else [])])
        layers = [parameter for name, parameter in heads.named_parameters() if ".crf." not in name]
        result += parts(task, settings.head_lr, layers)
        result.append(Part(task, settings.crf_lr, 0.0, list(head.crf.parameters())))
    return result


def lr_factor(step: int, total: int, warmup: float) -> float:
    """A linear rise and a linear fall, over steps counted from 0. No step has a rate of zero."""
    rising = max(1, round(warmup * total))
    return min((step + 1) / rising, (total - step) / (total - rising + 1))


class ShardAdamW(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], parts: Sequence[Part], clip: float, group: ProcessGroup) -> None:
        super().__init__(parameters, {"lr": 0.0})  # DeepSpeed wants one, but each part has its own
        self.parts, self.clip, self.group = parts, clip, group
        self.owners = [part.owner for part in parts]

    def place(self, sizes: Sequence[int], skipped: int, device: torch.device) -> None:
        """The parts are `sizes` long, end to end, and this rank's shard begins `skipped` elements in."""
        ends = [max(0, end - skipped) for end in accumulate(sizes)]
        self._slices = list(map(slice, [0, *ends], ends))
        self._unknown_norms = torch.full((len(sizes),), torch.nan, device=device)

    def prepare(self, step: int, lr_factor: float) -> None:
        self._step, self._lr_factor = step + 1, lr_factor
        # Of the gradient, by part, before clipping. DeepSpeed may itself skip a step that is not finite.
        self.squared_norms = self._unknown_norms

    def moments(self, weights: Tensor) -> dict[str, Tensor]:
        state = self.state[weights]
        if not state:
            state.update(exp_avg=torch.zeros_like(weights), exp_avg_sq=torch.zeros_like(weights))
        return {key: state[key] for key in ("exp_avg", "exp_avg_sq")}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (weights,) = self.param_groups[0]["params"]
        mean, square = self.moments(weights).values()
        gradients = [weights.grad[part] for part in self._slices]
        self.squared_norms = self.group.sum(torch.stack([gradient @ gradient for gradient in gradients]))
        norm = self.squared_norms.sum().sqrt()
        divisor = (norm / (self.clip or torch.inf)).clamp(min=1)  # not finite if the gradient is not: no update then
        update = choose_update(weights.device)
        for part, place, gradient in zip(self.parts, self._slices, gradients, strict=True):
            if len(gradient):
                update(
                    weights[place], gradient, mean[place], square[place], divisor,
                    step=self._step, lr=self._lr_factor * part.lr, weight_decay=part.weight_decay,
                    betas=BETAS, eps=EPSILON,
                )  # fmt: skip


def choose_update(device: torch.device) -> Callable[..., None]:
    if hardware.runs_kernels(device):
        from slgan_mt.model.kernels.adamw import adamw_update

        return adamw_update
    return plain_update


def plain_update(
    weights: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, divisor: Tensor,
    *, step: int, lr: float, weight_decay: float, betas: tuple[float, float], eps: float,
) -> None:  # fmt: skip
    adamw(
        [weights], [gradient], [mean], [square], [], [divisor.new_full((), step - 1)],
        fused=True, grad_scale=divisor, found_inf=(~divisor.isfinite()).float(),
        amsgrad=False, beta1=betas[0], beta2=betas[1], lr=lr, weight_decay=weight_decay, eps=eps, maximize=False,
    )  # fmt: skip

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
from slgan_mt.training.ranks import Ranks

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
    if model.judge_encoder is not None:
        result += parts("shared/discriminator_encoder", settings.lr, model.judge_encoder.parameters())
    for index, (task, head) in enumerate(model.generator.by_task.items()):
        heads = nn.ModuleList([head, *model.judges[index : index + 1]])
        result += parts(
            task, settings.head_lr, (each for name, each in heads.named_parameters() if ".crf." not in name)
        )
        result.append(Part(task, settings.crf_lr, 0.0, list(head.crf.parameters())))
    return result


class ShardAdamW(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], parts: Sequence[Part], clip: float, ranks: Ranks) -> None:
        super().__init__(parameters, {"lr": 1.0})  # the schedule's factor on each part's rate
        self.parts, self.clip, self.ranks = parts, clip, ranks
        self.squared_norms = torch.zeros(len(parts))  # of the last gradient, by part, before clipping
        self._slices: list[slice] = []

    def place(self, sizes: Sequence[int], skipped: int = 0) -> None:
        """The parts are `sizes` long, end to end, and this rank's shard begins `skipped` elements in."""
        ends = [max(0, end - skipped) for end in accumulate(sizes)]
        self._slices = list(map(slice, [0, *ends], ends))

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        (weights,) = group["params"]
        state = self.state[weights]
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(weights), exp_avg_sq=torch.zeros_like(weights))
        state["step"] += 1

        gradients = [weights.grad[part] for part in self._slices]
        self.squared_norms = self.ranks.sum(torch.stack([gradient @ gradient for gradient in gradients]))
        norm = self.squared_norms.sum().sqrt()
        divisor = (norm / (self.clip or torch.inf)).clamp(min=1)  # not finite if the gradient is not: no update then
        update = choose_update(weights.device)
        for part, place, gradient in zip(self.parts, self._slices, gradients, strict=True):
            if len(gradient):
                update(
                    weights[place], gradient, state["exp_avg"][place], state["exp_avg_sq"][place], divisor,
                    step=state["step"], lr=group["lr"] * part.lr, weight_decay=part.weight_decay,
                    betas=BETAS, eps=EPSILON,
                )  # fmt: skip


def choose_update(device: torch.device) -> Callable[..., None]:
    if hardware.runs_kernels(device):
        from slgan_mt.model.kernels.adamw import adamw_update

        return adamw_update
    return _plain_update


def _plain_update(
    weights: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, divisor: Tensor,
    *, step: int, lr: float, weight_decay: float, betas: tuple[float, float], eps: float,
) -> None:  # fmt: skip
    adamw(
        [weights], [gradient], [mean], [square], [], [divisor.new_full((), step - 1)],
        fused=True, grad_scale=divisor, found_inf=(~divisor.isfinite()).float(),
        amsgrad=False, beta1=betas[0], beta2=betas[1], lr=lr, weight_decay=weight_decay, eps=eps, maximize=False,
    )  # fmt: skip

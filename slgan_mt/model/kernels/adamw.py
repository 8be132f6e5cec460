"""AdamW with gradient clipping in one pass over memory."""

import triton
import triton.language as tl
from torch import Tensor

from slgan_mt.model.kernels.launch import launch

_BLOCK = 2048


def adamw_update(
    weights: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, divisor: Tensor,
    *, step: int, lr: float, weight_decay: float, betas: tuple[float, float], eps: float,
) -> None:  # fmt: skip
    """Update in place from `gradient / divisor`, or change nothing if the divisor is not finite."""
    step_size, root_correction = lr / (1 - betas[0] ** step), (1 - betas[1] ** step) ** 0.5
    launch(
        _update, (triton.cdiv(len(weights), _BLOCK),),
        weights, gradient, mean, square, divisor, len(weights), lr * weight_decay, step_size, root_correction,
        *betas, eps, _BLOCK, num_warps=8,
    )  # fmt: skip


@triton.jit
def _update(
    weights, gradients, means, squares, divisors, count, decay, step_size, root_correction,
    BETA1: tl.constexpr, BETA2: tl.constexpr, EPS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    divisor = tl.load(divisors)
    if divisor < float("inf"):
        gradient = tl.load(gradients + places, inside).to(tl.float32) / divisor
        mean = BETA1 * tl.load(means + places, inside) + (1 - BETA1) * gradient
        square = BETA2 * tl.load(squares + places, inside) + (1 - BETA2) * gradient * gradient
        weight = tl.load(weights + places, inside)
        weight -= decay * weight + step_size * mean / (tl.sqrt(square) / root_correction + EPS)
        tl.store(weights + places, weight, inside)
        tl.store(means + places, mean, inside)
        tl.store(squares + places, square, inside)

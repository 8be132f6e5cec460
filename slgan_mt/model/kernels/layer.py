"""One encoder layer with its backward pass written out.

The weights' gradients are too small to fill a large GPU and nothing waits for them, so they run on a side stream.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from slgan_mt.encoding.batch import Sequences
from slgan_mt.model.hardware import SideStream
from slgan_mt.model.kernels.attention import attention_backward, attention_forward
from slgan_mt.model.kernels.norm import add_norm_backward, add_norm_forward
from slgan_mt.model.kernels.random import draw_seeds


class FusedLayer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        windows: Sequences[Tensor],
        heads: int,
        rate: float,
        epsilon: float,
        *parameters: Tensor,
    ) -> Tensor:
        """`parameters` are the weight and bias of each of `Layer`'s parts, in its order."""
        qkv_part, mix, mix_norm, up, down, down_norm = zip(parameters[::2], parameters[1::2], strict=True)
        seeds = draw_seeds(3, rate, hidden.device)
        qkv = F.linear(hidden, *qkv_part).unflatten(1, (3, heads, -1))
        context, totals = attention_forward(qkv, windows, rate, seeds[0])
        middle = add_norm_forward(F.linear(context.flatten(1), *mix), hidden, *mix_norm, epsilon, rate, seeds[1])
        inner = F.linear(middle.output, *up)
        active = F.gelu(inner)
        final = add_norm_forward(F.linear(active, *down), middle.output, *down_norm, epsilon, rate, seeds[2])
        ctx.save_for_backward(*parameters[::2], hidden, qkv, context, totals, *middle, inner, active, *final[1:])
        ctx.settings = windows, rate, seeds
        return final.output

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        qkv_weight, mix_weight, mix_gain, up_weight, down_weight, down_gain = saved[:6]
        hidden, qkv, context, totals, middle, mixed, mix_scale = saved[6:13]
        inner, active, final, final_scale = saved[13:]
        windows, rate, seeds = ctx.settings
        side = SideStream("weights", hidden.device)

        d_down, d_middle, down_sums = add_norm_backward(
            d_output.contiguous(), final, final_scale, down_gain, rate, seeds[2]
        )
        with side.branch():
            down_gradients = d_down.T @ active, *down_sums.sum(0).to(hidden.dtype)
        d_inner = torch.ops.aten.gelu_backward(d_down @ down_weight, inner)
        with side.branch():
            up_gradients = d_inner.T @ middle, d_inner.sum(0)
        d_middle.addmm_(d_inner, up_weight)

        d_mix, d_hidden, mix_sums = add_norm_backward(d_middle, mixed, mix_scale, mix_gain, rate, seeds[1])
        with side.branch():
            mix_gradients = d_mix.T @ context.flatten(1), *mix_sums.sum(0).to(hidden.dtype)
        d_qkv = attention_backward(d_mix @ mix_weight, qkv, context, totals, windows, rate, seeds[0]).flatten(1)
        with side.branch():
            qkv_gradients = d_qkv.T @ hidden, d_qkv.sum(0)
        d_hidden.addmm_(d_qkv, qkv_weight)
        side.join()  # before the tensors that the side stream reads are freed
        return d_hidden, None, None, None, None, *qkv_gradients, *mix_gradients, *up_gradients, *down_gradients

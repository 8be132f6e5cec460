"""The model as ZeRO stage 1 sees it, and stage 2 on one rank: a single parameter.

ZeRO runs Python and several copies for each parameter, and a GPU step is too short to hide them. With the
weights as views of one tensor it has one gradient to reduce, and forward and backward together fit in a CUDA graph.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from slgan_mt.encoding.batch import Batch
from slgan_mt.encoding.ragged import Ints
from slgan_mt.model.slgan import Slgan
from slgan_mt.model.torch_internals import copy_all
from slgan_mt.model.verification import Outputs
from slgan_mt.training.distributed.cuda_graphs import CudaGraphStep


def aligned_size(parameter: Tensor) -> int:
    """Matrix kernels are fastest on operands that start at a 128-byte boundary."""
    return -(-parameter.numel() // 64) * 64


class FlatModel(nn.Module):
    def __init__(self, model: Slgan, parameters: Sequence[nn.Parameter]) -> None:
        super().__init__()
        self._members = list(parameters)
        self.__dict__["_model"] = model  # not a submodule, or DeepSpeed would find its parameters
        self.weights = nn.Parameter(parameters[0].new_zeros(sum(map(aligned_size, parameters))))
        for parameter, view in zip(parameters, self.views(self.weights.data), strict=True):
            parameter.data = view.copy_(parameter.data)

    def views(self, flat: Tensor) -> list[Tensor]:
        blocks = flat.split([aligned_size(member) for member in self._members])
        return [block[: member.numel()].view(member.shape) for block, member in zip(blocks, self._members, strict=True)]

    def bind(self, graphs: bool) -> None:
        """Point the model at the weights, once DeepSpeed has given them their device, type and storage."""
        for member, view in zip(self._members, self.views(self.weights.data), strict=True):
            member.data = view
        device = self.weights.device
        self.get_model().to(device)
        self._gradient = torch.zeros_like(self.weights)
        self._gradient_views = self.views(self._gradient)
        if device.type == "cpu":  # moving each gradient as it comes saves memory; a GPU moves them all in one launch
            for member, view in zip(self._members, self._gradient_views, strict=True):
                member.register_hook(view.copy_)
        self._loss_scale = torch.ones((), device=device)
        self.step = CudaGraphStep(self._backpropagate, device, enabled=graphs)

    def get_model(self) -> Slgan:
        return self.__dict__["_model"]

    def forward(self, micro_batches: Sequence[Batch[Ints]], loss_scale: float) -> tuple[Tensor, Tensor]:
        """A stand-in for the loss, and the summed measurements. Adding the gradients here leaves ZeRO one to reduce."""
        self._loss_scale.fill_(loss_scale)
        measures, gradient = self.step(micro_batches[0])["measures"].clone(), self._gradient
        if len(micro_batches) > 1:
            gradient = gradient.to(torch.float32, copy=True)
            for batch in micro_batches[1:]:
                measures += self.step(batch)["measures"]
                gradient += self._gradient
        return _Differentiated.apply(self.weights, gradient.to(self.weights.dtype)), measures

    def _backpropagate(self, batch: Batch[Tensor]) -> Outputs:
        loss, measures = self.get_model()(batch)
        gradients = torch.autograd.grad(loss, self._members, self._loss_scale, materialize_grads=True)
        copy_all(self._gradient_views, gradients)
        return {"measures": measures, "gradient": self._gradient}


class _Differentiated(torch.autograd.Function):
    """A loss whose gradient is already known, loss scale included."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, gradient: Tensor) -> Tensor:
        ctx.gradient = gradient
        return gradient.new_zeros((), dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None]:
        return ctx.gradient.detach(), None  # autograd copies a gradient that anything else refers to

"""The encoder's bf16 weights, laid out once as oneDNN multiplies them, for tagging on a CPU."""

import torch
from torch import Tensor, nn

from slgan_mt.model.encoder import PackedEncoder


def prepack(encoder: PackedEncoder, usual_rows: int) -> None:
    """Only where oneDNN computes in bf16."""
    if torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported():
        for layer in encoder.layers:
            for name in ("qkv", "mix", "up", "down"):
                setattr(layer, name, _PrepackedLinear(getattr(layer, name), usual_rows, gelu=name == "up"))
            layer.activation = nn.Identity()


class _PrepackedLinear(nn.Module):
    """`nn.Linear` rearranges its weights at every call. These are the operators that `torch.compile` would choose."""

    def __init__(self, linear: nn.Linear, usual_rows: int, gelu: bool) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), usual_rows)
        self._bias, self._activation = linear.bias.detach(), "gelu" if gelu else "none"

    def forward(self, values: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(values, self._weight, self._bias, self._activation, [], "none")

"""Every use of a private part of torch. tests/model/test_torch_internals.py fails if one changes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from slgan_mt.model.encoder import PackedEncoder


def copy_all(targets: list[Tensor], sources: Sequence[Tensor]) -> None:
    """In one launch."""
    torch._foreach_copy_(targets, list(sources))


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for this on a GPU, but on a CPU only words."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)


def prepack(encoder: PackedEncoder, usual_rows: int) -> None:
    """Lay the encoder's bf16 weights out once as oneDNN multiplies them, where it computes in bf16."""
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

"""The one place where a kernel is launched."""

from typing import Any

import torch
from torch import Tensor


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any, **options: Any) -> None:
    """On the device of the `first` argument. Triton itself would take the current one."""
    with torch.cuda.device_of(first):
        kernel[grid](first, *arguments, **options)

"""Compare the kernels with the plain path on this very machine, and leave them if they disagree.

They are compiled where they run, for a card and by a Triton that no test may have met.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from slgan_mt import report
from slgan_mt.model import hardware

Outcomes = Mapping[str, Tensor]

# Of each tensor's norm. bf16 rounding alone moves some of BERT's gradients by 15%; a broken kernel, by about 100%.
TOLERANCE = {torch.float32: 0.02, torch.float16: 0.4, torch.bfloat16: 0.4}
_NEGLIGIBLE = 0.1  # a gradient that should be zero is all rounding


def verify_kernels(compute: Callable[[], Outcomes], device: torch.device, dtype: torch.dtype) -> Outcomes:
    """Run `compute` on both paths, and return what the plain one gave."""
    hardware.plain_devices.add(device)
    expected = compute()
    hardware.plain_devices.remove(device)
    try:
        fault = first_difference(compute(), expected, dtype)
    except Exception as error:  # a compiler can fail in any way, and the plain path needs none
        fault = f"it failed with {error!r}"
    if fault:
        hardware.plain_devices.add(device)
        report.warn([f"Using the plain torch path, which is slower. The CUDA path is left out because {fault}."])
    return expected


def first_difference(actual: Outcomes, expected: Outcomes, dtype: torch.dtype) -> str:
    for name, wanted in expected.items():
        error, size = (each.norm(dtype=torch.float32) for each in (actual[name] - wanted, wanted))
        if size.isfinite() and not error <= TOLERANCE[dtype] * size + _NEGLIGIBLE:
            return f"its {name} is off by {error / size:.1%}"
    return ""

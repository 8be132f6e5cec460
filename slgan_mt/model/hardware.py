"""What the device can do, and how batches and work reach it."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from slgan_mt.encoding.batch import Batch
from slgan_mt.encoding.ragged import Ints

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def gpu_fault(index: int = 0) -> str:
    """Why this build of torch cannot use that NVIDIA GPU, and what to install. Empty if it can, or there is none."""
    cuda, release = torch.version.cuda, torch.__version__.partition("+")[0]
    if not cuda or index >= torch.cuda.device_count():  # which asks NVML, and so counts under any driver
        return ""
    install = f"pip install --force-reinstall torch=={release} --index-url https://download.pytorch.org/whl/cu126"
    if not torch.cuda.is_available():
        driver = 525 if cuda.startswith("12.") else 580
        return (
            f"This machine has a GPU, but CUDA {cuda}, which torch {release} is built for, does not start. It needs "
            f"NVIDIA's driver {driver} or later. Upgrade the driver, or for one from 525 on: {install}"
        )
    oldest = min(int(re.sub(r"\D", "", architecture)) for architecture in torch.cuda.get_arch_list())
    major, minor = torch.cuda.get_device_capability(index)
    if 10 * major + minor < oldest:
        return (
            f"The {torch.cuda.get_device_name(index)} has compute capability {major}.{minor}, and this build of torch "
            f"needs {oldest / 10} or later. Use a newer card, or a build for older ones: {install}"
        )
    return ""


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is native. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    return _DTYPES[precision if precision != "auto" else "bf16" if has_bf16(device) else "fp32"]


def limit_primitive_cache() -> None:
    """oneDNN keeps a compiled primitive for each shape of matrix, a thousand by default, and every batch is another."""
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "16")


def precision_name(dtype: torch.dtype) -> str:
    return next(name for name in _DTYPES if _DTYPES[name] == dtype)


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


plain_devices: set[torch.device] = set()  # kept off the kernels, though they could run them


def runs_kernels(device: torch.device) -> bool:
    return device not in plain_devices and _supports_triton(device)


@cache
def _supports_triton(device: torch.device) -> bool:
    """NVIDIA cards from Ampere on. Everything else takes the plain torch path."""
    return device.type == "cuda" and not torch.version.hip and has_bf16(device) and find_spec("triton") is not None


def forked_rng(device: torch.device) -> AbstractContextManager[None]:
    """What is drawn inside the block is drawn again after it."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


def to_buffer(batch: Batch[Ints], device: torch.device) -> Tensor:
    """All of a batch's arrays in one host tensor, so that one copy moves them."""
    arrays: list[Ints] = []
    batch.map(lambda array: arrays.extend([array.ravel(), np.zeros(array.size % 2, np.int64)]))
    buffer = torch.from_numpy(np.concatenate(arrays))
    return buffer.pin_memory() if device.type == "cuda" else buffer


def from_buffer(batch: Batch[Ints], buffer: Tensor) -> Batch[Tensor]:
    offset = 0

    def view(array: Ints) -> Tensor:
        nonlocal offset
        start = offset
        offset += array.size + array.size % 2  # 16-byte alignment, or Triton compiles each kernel twice
        return buffer[start : start + array.size].view(array.shape)

    return batch.map(view)


def to_device(batch: Batch[Ints], device: torch.device) -> Batch[Tensor]:
    return from_buffer(batch, to_buffer(batch, device).to(device, non_blocking=True))


class SideStream:
    """A branch of the CUDA graph being recorded, for work beside the main stream. With no recording it is no branch."""

    def __init__(self, name: str, device: torch.device) -> None:
        recording = device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        self._stream = _stream(name, device) if recording else None

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Run the block on this stream, after all that the main stream has been given so far."""
        if self._stream is None:
            yield
            return
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield

    def join(self) -> None:
        if self._stream is not None:
            torch.cuda.current_stream().wait_stream(self._stream)


@cache
def _stream(name: str, device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)

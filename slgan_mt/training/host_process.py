"""Training sets up its process as if it had it to itself. This gives a notebook or a script its own back."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from slgan_mt.training.process import free_last_run, starting_up

# With these left set, Accelerate and Lightning would take the process for a rank of a distributed job.
_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "DS_ACCELERATOR", "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


@contextmanager
def restoring_process() -> Iterator[None]:
    with ExitStack() as stack:
        if not gc.isenabled():
            stack.callback(gc.disable)
        stack.callback(free_last_run)
        with starting_up():
            import datasets
            import torch
            from transformers.utils import logging

        stack.callback(_return_freed_memory)
        for name in _VARIABLES:
            if name not in os.environ:
                stack.callback(os.environ.pop, name, None)
        # A launcher's ranks keep their group: its port is not free again at once, and a failed peer would hang this.
        if not torch.distributed.is_initialized() and os.environ.get("WORLD_SIZE", "1") == "1":
            stack.callback(_leave_group)
        stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized())))
        stack.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
        if not datasets.are_progress_bars_disabled():
            stack.callback(datasets.enable_progress_bars)
        yield


def _leave_group() -> None:
    from torch import distributed

    if distributed.is_initialized():
        # DeepSpeed keeps a copy of the group, which only its own function lets go of.
        comm = sys.modules.get("deepspeed.comm")
        (comm if comm and comm.is_initialized() else distributed).destroy_process_group()


def _return_freed_memory() -> None:
    """Undoes `keep_freed_memory`. glibc no longer adapts its thresholds, so they get the most that it would choose."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mmap_max = -1, -3, -4  # from malloc.h
        for option, value in ((trim_threshold, 2**26), (mmap_threshold, 2**25), (mmap_max, 2**16)):
            ctypes.CDLL(None).mallopt(option, value)

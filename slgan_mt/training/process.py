"""Settings of the process itself that training is faster with."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def starting_up() -> Iterator[None]:
    """Enter before torch is imported."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then puts large tensors on huge pages
    # Start-up makes millions of objects that last the whole run, and each collection would walk them all.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        _return_freed_memory()  # loading the encoder leaves holes that later tensors do not fit
        gc.enable()
        atexit.register(gc.unfreeze)  # extension modules report what is left uncollected as leaks


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, so every step on a CPU would fault its gigabytes in afresh."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, -1)


def free_last_run() -> None:
    """Its tensors lie in cycles, and the allocators would keep their pages, more with each run of the process."""
    gc.unfreeze()
    gc.collect()
    _return_freed_memory()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def _return_freed_memory() -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

"""This process among the others of its run."""

import os
import socket
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from slgan_mt.errors import InputError
from slgan_mt.model.hardware import gpu_fault, limit_primitive_cache
from slgan_mt.training.process import keep_freed_memory

_threads_at_start = cache(torch.get_num_threads)  # a process may train several runs


class ProcessGroup:
    """Joins the ranks that a launcher started, or stands alone. On one node nothing listens beyond loopback."""

    def __init__(self) -> None:
        self.rank, self.world_size = (
            int(os.environ.setdefault("RANK", "0")),
            int(os.environ.setdefault("WORLD_SIZE", "1")),
        )
        self.first = self.rank == 0
        local_rank = int(os.environ.setdefault("LOCAL_RANK", "0"))
        local_count = int(os.environ.get("LOCAL_SIZE") or os.environ.get("LOCAL_WORLD_SIZE") or 1)
        wants_gpu = os.environ.get("DS_ACCELERATOR") != "cpu"
        if wants_gpu and (fault := gpu_fault(local_rank)):
            raise InputError(f"{fault}\nTo train on the CPU instead, set CUDA_VISIBLE_DEVICES to nothing.")
        if wants_gpu and torch.cuda.is_available():
            if local_rank >= (gpus := torch.cuda.device_count()):
                raise InputError(
                    f"There are more ranks on this machine than its {gpus} GPU(s). Lower --num_accelerators."
                )
            self.device = torch.device("cuda", local_rank)
            torch.backends.cuda.enable_cudnn_sdp(False)  # it would plan afresh for every length of sentence
            torch.cuda.set_device(self.device)
        else:
            self.device = torch.device("cpu")
            os.environ.setdefault("DS_ACCELERATOR", "cpu")
            keep_freed_memory()
            limit_primitive_cache()
        if local_count > 1 and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, _threads_at_start() // local_count))
        self.one_node = local_count == self.world_size
        if not distributed.is_initialized():
            self._join()

    def seed(self, seed: int, step: int) -> None:
        """Random numbers depend on the step and the rank alone, so a resumed run draws what it would have drawn."""
        on_gpu = self.device.type == "cuda"
        generator = torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator
        generator.manual_seed(int(np.random.SeedSequence([seed, step, self.rank]).generate_state(1)[0]))

    def sum(self, values: Tensor) -> Tensor:
        if self.world_size == 1:
            return values
        total = values.to(self.device, copy=True)
        distributed.all_reduce(total)
        return total.to(values.device)

    def largest(self, *numbers: int) -> list[int]:
        if self.world_size == 1:
            return list(numbers)
        result = torch.tensor(numbers, dtype=torch.int64, device=self.device)
        distributed.all_reduce(result, distributed.ReduceOp.MAX)
        return result.tolist()

    def stack(self, shard: Tensor) -> Tensor:
        if self.world_size == 1:
            return shard[None]
        whole = torch.empty(self.world_size, len(shard), dtype=shard.dtype, device=self.device)
        distributed.all_gather(list(whole), shard.to(self.device))
        return whole

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def on_first(self, action: Callable[[], Any]) -> Any:
        """Run `action` on the first rank. Every rank waits, and gets its result or its InputError."""
        try:
            outcome = action() if self.first else None
        except InputError as error:
            outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def spread(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`function` of every item, each worked out by one rank."""
        shares = self.gather([function(item) for item in items[self.rank :: self.world_size]])
        return [shares[index % self.world_size][index // self.world_size] for index in range(len(items))]

    def _join(self) -> None:
        store: distributed.Store | None = None
        if self.one_node:
            for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
                os.environ.setdefault(variable, socket.if_indextoname(1))
        if self.world_size == 1:
            store = distributed.HashStore()
        elif self.one_node and "TORCHELASTIC_RUN_ID" not in os.environ:
            # Left to itself the store listens on every interface, whatever address it is given.
            host, port = "127.0.0.1", int(os.environ["MASTER_PORT"])
            try:
                listener = socket.create_server((host, port)).detach() if self.first else None
            except OSError:
                raise InputError(f"The port {port} is taken, perhaps by another run. Set --master_port.") from None
            store = distributed.TCPStore(host, port, self.world_size, self.first, master_listen_fd=listener)
        backend = "nccl" if self.device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, store=store, rank=self.rank, world_size=self.world_size)

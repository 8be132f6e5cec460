"""Every use of a private part of DeepSpeed. tests/training/test_deepspeed_internals.py fails if one changes."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import deepspeed
import torch
from torch import Tensor

_SCALER_STATE = ("cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis")


def forgo_compiled_ops() -> None:
    """Or a CPU run compiles C++ for half a minute, and needs a compiler."""
    deepspeed.ops.__compatible_ops__.clear()


class ZeroState:
    """This rank's fp32 share of the weights, and the loss scale, inside one of ZeRO's optimizers."""

    def __init__(self, zero: Any, stage: int, rank: int) -> None:
        self._zero, self._stage = zero, stage
        zero.loss_scaler.raise_error_at_min_scale = False  # the trainer tells of divergence, and keeps the model
        self.master: Tensor = (
            zero.single_partition_of_fp32_groups if stage < 3 else zero.fp32_partitioned_groups_flat
        )[0]
        if not (zero.cpu_offload if stage < 3 else zero.offload_optimizer or zero.offload_param):
            working = (
                zero.parallel_partitioned_bit16_groups[0][rank] if stage < 3 else zero.fp16_partitioned_groups_flat[0]
            )
            if working.dtype == torch.float32:  # ZeRO keeps a second fp32 copy, and copies it back at every step
                self.master.data = working.data

    def loss_scaler(self) -> dict[str, float]:
        return {key: value for key, value in vars(self._zero.loss_scaler).items() if key in _SCALER_STATE}

    def adopt(self, loss_scaler: dict[str, float]) -> None:
        """After `master` has been overwritten, bring the working weights and the loss scale into line."""
        if self._stage < 3:
            self._zero.update_lp_params()
        else:
            self._zero.fp16_partitioned_groups_flat[0].copy_(self.master)
        if loss_scaler.keys() == self.loss_scaler().keys():  # only fp16 scales its loss
            vars(self._zero.loss_scaler).update(loss_scaler)


def reduce_beside_backward(zero: Any) -> None:
    """On a GPU, ZeRO-2 reduces gradients on a stream of their own. A CPU has no streams, so it gets a thread."""
    thread, pending = ThreadPoolExecutor(1), list[Future[None]]()
    process, finish = zero.process_gradients, zero.independent_gradient_partition_epilogue

    def process_later(*arguments: Any) -> None:
        pending.append(thread.submit(torch.no_grad()(process), *arguments))

    def wait_and_finish() -> None:
        while pending:
            pending.pop(0).result()
        finish()

    zero.process_gradients, zero.independent_gradient_partition_epilogue = process_later, wait_and_finish


def partition_size(parameter: Any) -> int:
    """Of this rank's share of a parameter under ZeRO-3, padding included."""
    return int(parameter.partition_numel())

"""What all ranks settle before the first step: their precision, and whether the kernels can be trusted."""

from collections.abc import Iterator

import torch

from slgan_mt.config import RunConfig, TrainConfig
from slgan_mt.model.hardware import choose_dtype, plain_devices, runs_kernels
from slgan_mt.model.slgan import Slgan
from slgan_mt.model.verification import Comparison, attention_check, first_fault, generator_checks, leave_kernels
from slgan_mt.training.distributed.optimizer import BETAS, EPSILON, choose_update, plain_update
from slgan_mt.training.distributed.process_group import ProcessGroup


def agree_on_dtype(settings: TrainConfig, group: ProcessGroup) -> torch.dtype:
    dtype, *others = set(group.gather(choose_dtype(settings.precision, group.device)))
    return torch.float32 if others else dtype


def agree_on_kernels(model: Slgan, config: RunConfig, group: ProcessGroup, dtype: torch.dtype) -> None:
    """If any rank cannot run the kernels, or finds one wrong, all take the plain path."""
    device = group.device
    able = group.gather(runs_kernels(device))
    if not any(able):
        return
    fault = first_fault(_checks(model, config, device, dtype)) if all(able) else "not every rank can run them"
    if fault := next(filter(None, group.gather(fault)), ""):
        leave_kernels(device, fault) if group.first else plain_devices.add(device)


def _checks(model: Slgan, config: RunConfig, device: torch.device, dtype: torch.dtype) -> Iterator[Comparison]:
    yield from generator_checks(model.generator, device, dtype, config.train.dropout)
    if config.gan.enabled:
        yield attention_check(2, config.gan.middle_size, device, dtype)  # a head for each stream of labels
    yield _adamw_check(device)


def _adamw_check(device: torch.device) -> Comparison:
    before = torch.rand(4, 3000, generator=torch.Generator().manual_seed(0)).to(device)
    changes = []
    for update in (choose_update(device), plain_update):
        weights, gradient, mean, square = before.clone()
        divisor = weights.new_full((), 2)
        update(weights, gradient, mean, square, divisor, step=2, lr=1.0, weight_decay=0.5, betas=BETAS, eps=EPSILON)
        changes.append(
            {"update": weights - before[0], "first moment": mean - before[2], "second moment": square - before[3]}
        )
    return Comparison("AdamW", changes[0], changes[1], torch.float32)

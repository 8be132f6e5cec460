"""Every use of a private part of Ray. tests/search/test_ray_internals.py fails if one changes."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import ray
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.tune.schedulers import ASHAScheduler


def start_local(folder: str, **options: Any) -> None:
    """With its sockets and logs in `folder`."""
    ray.init("local", _temp_dir=folder, **options)


def asha_stops_last(curves: Sequence[Sequence[float]], grace: int, reduction_factor: int) -> bool:
    """Whether Ray's ASHA, told of these trials' scores in order, stops the last trial at its last epoch."""
    asha = ASHAScheduler("epoch", "score", "max", max_t=10**6, grace_period=grace, reduction_factor=reduction_factor)
    controller: Any = None
    for number, scores in enumerate(curves):
        trial: Any = SimpleNamespace(trial_id=number)
        asha.on_trial_add(controller, trial)
        for epoch in range(1, len(scores) + 1):
            decision = asha.on_trial_result(controller, trial, {"epoch": epoch, "score": max(scores[:epoch])})
    return decision == asha.STOP


class LoopbackTrainer(DataParallelTrainer):
    """Not TorchTrainer, whose store listens on every interface."""

    def _create_default_callbacks(self) -> list[Any]:
        # That cleaner outlives its job, and shows Ray's token to whoever has the absent dashboard's port.
        return [each for each in super()._create_default_callbacks() if "GroupCleaner" not in type(each).__name__]

"""A trial as Ray's workers run it: `slgan train` in the trial's folder, on one rank or several."""

import gc
import os
import socket
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune

from slgan_mt.config import RunConfig
from slgan_mt.search.cluster import Resources
from slgan_mt.training.run import train


@dataclass
class Job:
    run: RunConfig
    ds_config: dict[str, Any]
    resources: Resources
    afterwards: Callable[[RunConfig], None] | None  # on the first rank, while the model is still there


def run_trial(config: dict[str, Any]) -> dict[str, Any]:
    job: Job = config["job"]
    if job.resources.ranks == 1:
        return _train(job, tune.report)
    from ray.train import RunConfig as TrainRun
    from ray.train import ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
    from ray.tune.integration.ray_train import TuneReportCallback

    share = {"CPU": job.resources.cpus, "GPU": job.resources.gpus}
    ranks = ScalingConfig(num_workers=job.resources.ranks, use_gpu=bool(share["GPU"]), resources_per_worker=share)
    run = TrainRun(name=config["name"], storage_path=config["storage"], callbacks=[TuneReportCallback()])
    # Not TorchTrainer, whose store listens on every interface. The trainer's own ranks keep to loopback on one node.
    return dict(DataParallelTrainer(lambda: _rank(job), scaling_config=ranks, run_config=run).fit().return_value)


def _rank(job: Job) -> dict[str, Any]:
    from ray.train import get_context, report
    from ray.train.collective import broadcast_from_rank_zero

    with socket.create_server(("127.0.0.1", 0)) as unused:
        place = ray.util.get_node_ip_address(), unused.getsockname()[1]
    (host, port), context = broadcast_from_rank_zero(place), get_context()
    os.environ.update(
        MASTER_ADDR=host, MASTER_PORT=str(port), RANK=str(context.get_world_rank()),
        WORLD_SIZE=str(context.get_world_size()), LOCAL_RANK=str(context.get_local_rank()),
        LOCAL_WORLD_SIZE=str(context.get_local_world_size()),
    )  # fmt: skip
    return _train(job, report)


def _train(job: Job, report: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    def result(epochs: list[dict[str, Any]]) -> dict[str, Any]:
        return {"scores": [epoch["dev_mean"] for epoch in epochs]}

    def on_epoch(epochs: list[dict[str, Any]]) -> bool:
        if len(epochs) < job.run.train.epochs:  # after the last, a stop would save nothing
            report(result(epochs))  # does not return if Tune stops the trial
        return False

    gc.unfreeze()  # the last trial of this process lies in cycles, and holds its memory until they are collected
    gc.collect()
    if not job.resources.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with Path(job.run.output, "train.log").open("a", 1, "utf-8") as log, redirect_stdout(log), redirect_stderr(log):
        metrics = train(job.run, job.ds_config, on_epoch)
        if job.afterwards and os.environ.get("RANK", "0") == "0":
            job.afterwards(job.run)
    return result(metrics["epochs"]) | {"finished": True}

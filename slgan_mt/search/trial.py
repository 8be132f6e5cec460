"""A trial as Ray's workers run it: `slgan train` in the trial's folder, on one rank."""

import os
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune

from slgan_mt.config import RunConfig
from slgan_mt.errors import InputError
from slgan_mt.search.cluster import Resources
from slgan_mt.training.process import free_last_run
from slgan_mt.training.run import train

CAUSE = ".cause"  # a file in which a failing trial says why, since Ray wraps errors in its own text


@dataclass
class Job:
    run: RunConfig
    ds_config: dict[str, Any]
    resources: Resources
    afterwards: Callable[[RunConfig], None] | None  # on the first rank, while the model is still there


def run_trial(config: dict[str, Any]) -> dict[str, Any]:
    return train_job(config["job"], tune.report)


def train_job(job: Job, report: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    def result(epochs: list[dict[str, Any]]) -> dict[str, Any]:
        return {"scores": [epoch["dev_mean"] for epoch in epochs]}

    def on_epoch(epochs: list[dict[str, Any]]) -> bool:
        report(result(epochs))  # exits if the trial is stopped
        return False

    free_last_run()
    if not job.resources.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif job.resources.gpus < 1:  # Ray only counts shares. This limits the memory, and with it the micro-batches.
        import torch

        torch.cuda.set_per_process_memory_fraction(job.resources.gpus)
    with Path(job.run.output, "train.log").open("a", 1, "utf-8") as log, redirect_stdout(log), redirect_stderr(log):
        try:
            metrics = train(job.run, job.ds_config, on_epoch)
            if job.afterwards and os.environ.get("RANK", "0") == "0":
                job.afterwards(job.run)
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            Path(job.run.output, CAUSE).write_text(cause.partition("\n")[0], "utf-8", "replace")
            raise
    return result(metrics["epochs"]) | {"finished": True}

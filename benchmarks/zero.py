"""One rank of benchmarks/zero.sh. Each batch is timed on the free link and on the limited one, in turn."""

import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import psutil
import typer

from slgan_mt.config import load_config, load_ds_config
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.process import starting_up

STEPS = 6


def main(stage: int, rate: str, settings: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    with TemporaryDirectory() as output, starting_up():
        from slgan_mt.training.distributed.process_group import ProcessGroup
        from slgan_mt.training.trainer import Trainer

        config = load_config(Path("data_prep/gsd.yaml"), [f"output={output}", "train.batch_size=32", *(settings or [])])
        group, ds_config = ProcessGroup(), load_ds_config(Path(f"zero{stage}.json"))
        trainer = Trainer(config, ds_config, load_tasks(config)[0], RunFolder(config), group)
    updates: list[float] = []  # when the gradient was whole and reduced
    trainer.engine.optimizer.register_step_pre_hook(lambda *_: updates.append(time.perf_counter()))

    seconds: dict[str, list[tuple[float, float]]] = {"1000gbit": [], rate: []}  # to the update, and to the end
    for batch in trainer.batcher.epoch(0)[: STEPS + 1]:
        for limit, timings in seconds.items():
            subprocess.run(f"tc qdisc replace dev wire root tbf rate {limit} burst 1mb limit 8mb".split(), check=True)
            group.largest(0)
            began = time.perf_counter()
            trainer.step(batch)
            timings.append((updates[-1] - began, time.perf_counter() - began))
    free, limited = (timings[1:] for timings in seconds.values())
    waiting = median(slow[0] - quick[0] for slow, quick in zip(limited, free, strict=True))
    memory = max(group.gather(psutil.Process().memory_info().rss))  # training keeps what it frees, so this is its peak
    if group.first:
        steps = [median(whole for _, whole in timings) for timings in (free, limited)]
        print(
            f"Stage {stage}: a step takes {steps[0]:.2f} s on the free link and {steps[1]:.2f} s at {rate}, "
            f"which delays the update by {waiting:.2f} s. A rank has {memory / 1e9:.2f} GB."
        )


if __name__ == "__main__":
    typer.run(main)

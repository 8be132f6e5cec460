"""`python -m benchmarks.breakdown CASE`: where the time of the trainer's step goes."""

import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import typer
from torch.autograd import DeviceType

from benchmarks.cases import CASES, write_case
from slgan_mt.config import load_config, load_ds_config
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.training.distributed.process_group import ProcessGroup
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.trainer import Trainer


def main(
    name: str, corpora: Path = Path("corpora"), encoder: str = "google-bert/bert-base-chinese", rows: int = 30
) -> None:
    group = ProcessGroup()
    on_gpu = group.device.type == "cuda"
    case = {case.name: case for case in CASES[group.device.type]}[name]
    with TemporaryDirectory() as scratch:
        config = load_config(write_case(case, corpora, encoder, Path(scratch)))
        trainer = Trainer(config, load_ds_config(None), load_tasks(config)[0], RunFolder(config), group)
    batches = trainer.batcher.epoch(0)[: 24 if on_gpu else 4]

    def run(label: str) -> None:
        began = time.perf_counter()
        for batch in batches:
            trainer.step(batch)
        queued = time.perf_counter()
        torch.get_device_module(group.device).synchronize()
        each = [1000 * (end - began) / len(batches) for end in (time.perf_counter(), queued)]
        print(f"{label}: {each[0]:.2f} ms a step, of which the host takes {each[1]:.2f}")

    run("first pass")
    run("steady")
    with torch.profiler.profile() as profile:
        run("profiled")
    spent: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    for event in profile.key_averages():
        if (event.device_type == DeviceType.CUDA) == on_gpu:
            spent[event.key[:110]] += (event.self_device_time_total if on_gpu else event.self_cpu_time_total) / 1000
            calls[event.key[:110]] += event.count
    print(f"{spent.total() / len(batches):9.3f} ms in all; kernels that overlap count twice")
    for key, total in spent.most_common(rows):
        print(f"{total / len(batches):9.3f} ms {calls[key] / len(batches):6.0f} calls  {key}")


if __name__ == "__main__":
    typer.run(main)

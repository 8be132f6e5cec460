"""One rank of benchmarks/zero.sh. Each batch is timed on the free link and on the limited one, in turn."""

import ctypes
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Annotated

import psutil
import typer

from slgan_mt.config import load_config, load_ds_config
from slgan_mt.corpus.tasks import load_tasks
from slgan_mt.training.folder import RunFolder
from slgan_mt.training.process import starting_up

STEPS = 4


class _MallocInfo(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _names = ("arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost")
    _fields_ = [(name, ctypes.c_size_t) for name in _names]


def _watch_allocations(sizes: list[int]) -> None:
    """The bytes in use, as a GPU's allocator would count them. The resident size also has what was freed."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _MallocInfo
    while True:
        info = mallinfo()
        sizes.append(info.uordblks + info.hblkhd)
        time.sleep(0.02)


def main(stage: int, rate: str, settings: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    with TemporaryDirectory() as output, starting_up():
        from slgan_mt.training.distributed.process_group import ProcessGroup
        from slgan_mt.training.trainer import Trainer

        config = load_config(Path("data_prep/gsd.yaml"), [f"output={output}", "train.batch_size=32", *(settings or [])])
        group, ds_config = ProcessGroup(), load_ds_config(Path(f"zero{stage}.json"))
        trainer = Trainer(config, ds_config, load_tasks(config)[0], RunFolder(config), group)
    updates: list[float] = []  # when the gradient was whole and reduced
    trainer.engine.optimizer.register_step_pre_hook(lambda *_: updates.append(time.perf_counter()))
    allocated: list[int] = []
    Thread(target=_watch_allocations, args=(allocated,), daemon=True).start()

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
    time.sleep(0.1)
    sizes = allocated[-1], max(allocated), psutil.Process().memory_info().rss
    between, peak, resident = (max(group.gather(size)) / 1e9 for size in sizes)
    if group.first:
        steps = [median(whole for _, whole in timings) for timings in (free, limited)]
        print(
            f"Stage {stage}: a step takes {steps[0]:.2f} s on the free link and {steps[1]:.2f} s at {rate}, "
            f"which delays the update by {waiting:.2f} s. "
            f"A rank uses {between:.2f} GB between steps and {peak:.2f} GB at most, with {resident:.2f} GB resident."
        )


if __name__ == "__main__":
    typer.run(main)

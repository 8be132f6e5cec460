"""Real ranks that start at once: each is forked from a process that has made the slow imports already."""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
from contextlib import nullcontext
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

import torch

from slgan_mt.cli import console
from slgan_mt.training.trainer import Trainer

from launch import free_port

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["slgan_mt.cli", "slgan_mt.training.run", "slgan_mt.training.trainer", "datasets", "torch._inductor.compile_fx",
     "transformers.models.bert.modeling_bert", "transformers.models.bert.tokenization_bert"]
)  # fmt: skip


class Launch:
    """`slgan train` on `count` CPU ranks. `prepare(rank)` runs first in each."""

    def __init__(self, count, *arguments, prepare=None, port=None):
        with patch.dict(os.environ, DS_ACCELERATOR="cpu", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1"):
            forkserver.ensure_running()
        self._logs = tempfile.TemporaryDirectory()
        shared = {
            "WORLD_SIZE": count,
            "LOCAL_SIZE": count,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": port or free_port(),
        }
        self.ranks = [
            _CONTEXT.Process(target=_rank, args=(rank, shared, arguments, self._logs.name, prepare), daemon=True)
            for rank in range(count)
        ]
        for rank in self.ranks:
            rank.start()

    def running(self):
        return any(rank.is_alive() for rank in self.ranks)

    def send(self, number):
        for rank in self.ranks:
            if rank.is_alive():
                os.kill(rank.pid, number)

    def end(self):
        """Each rank's exit status, and each one's output."""
        for rank in self.ranks:
            rank.join(200)
            rank.kill()
        logs = [Path(self._logs.name, str(rank)).read_text() for rank in range(len(self.ranks))]
        return [rank.exitcode for rank in self.ranks], logs

    def finish(self):
        statuses, logs = self.end()
        assert not any(statuses), "".join(logs)
        return logs[0]


def wait_for(condition, running):
    """Whether `condition` came true while the processes were still `running`."""
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        if not running():
            return False
        time.sleep(0.001)
    return True


def stop_at(step, rank=0, number=signal.SIGTERM, victim=0):
    """Have the rank `victim` get a signal during a step."""
    take = Trainer.step

    def signalled(trainer, batch):
        if trainer.progress.step + 1 == step and rank == victim:
            os.kill(os.getpid(), number)
        take(trainer, batch)

    Trainer.step = signalled


def poison(task, steps, rank=0, victim=0, gradient_only=False):
    """Make a task's loss, or only its gradient, not finite in these steps on the rank `victim`."""
    step = Trainer.step

    def spoil(module, inputs, output):
        if gradient_only:
            output.register_hook(lambda gradient: gradient * torch.inf)
        return output if gradient_only else output * torch.nan

    def poisoned(trainer, batch):
        layer = trainer.engine.model.generator.by_task[task].output
        with layer.register_forward_hook(spoil) if trainer.progress.step in steps and rank == victim else nullcontext():
            step(trainer, batch)

    Trainer.step = poisoned


def limit_files(size, rank):
    """Writes past `size` then fail, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _rank(rank, shared, arguments, logs, prepare):
    os.environ.update({key: str(value) for key, value in (shared | {"RANK": rank, "LOCAL_RANK": rank}).items()})
    with Path(logs, str(rank)).open("w") as log:
        os.dup2(log.fileno(), 1), os.dup2(log.fileno(), 2)
    if prepare:
        prepare(rank)
    sys.argv = ["slgan", *map(str, arguments)]
    console("train")

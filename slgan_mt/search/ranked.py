"""A trial on several ranks, through Ray Train."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

import ray
from ray import tune
from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.collective import broadcast_from_rank_zero
from ray.util.queue import Queue

from slgan_mt.search.ray_internals import LoopbackTrainer
from slgan_mt.search.trial import Job, train_job


class RankedTrial(tune.Trainable):
    """The ranks wait for each epoch's decision and leave by themselves, since killed they would keep their share."""

    def setup(self, config: dict[str, Any]) -> None:
        self._results, self._stops = (Queue(actor_options={"num_cpus": 0}) for _ in range(2))
        self._fitting = Thread(target=self._fit, args=[config["job"], Path(config["storage"], config["name"])])
        self._fitting.start()

    def step(self) -> dict[str, Any]:
        if self.iteration:
            self._stops.put(False)
        if isinstance(result := self._results.get(), Exception):
            raise result
        return dict(result)

    def cleanup(self) -> None:
        self._stops.put(True)
        self._fitting.join()

    def _fit(self, job: Job, storage: Path) -> None:
        results, stops, given = self._results, self._stops, job.resources
        try:
            share: Any = {"CPU": given.cpus, "GPU": given.gpus}
            ranks = ScalingConfig(num_workers=given.ranks, use_gpu=bool(given.gpus), resources_per_worker=share)
            run = RunConfig(name=storage.name, storage_path=str(storage.parent))
            trainer = LoopbackTrainer(lambda: _rank(job, storage, results, stops), scaling_config=ranks, run_config=run)
            results.put(trainer.fit().return_value)  # type: ignore[attr-defined]
        except Exception as error:
            results.put(ChildProcessError(f"a rank has failed.\n{error}"))


def _rank(job: Job, storage: Path, results: Queue, stops: Queue) -> dict[str, Any] | None:
    def report(result: dict[str, Any]) -> None:
        if first := get_context().get_world_rank() == 0:
            results.put(result)
        if broadcast_from_rank_zero(first and stops.get()):
            sys.exit()

    _join(storage, bool(job.resources.gpus))
    with suppress(SystemExit):
        return train_job(job, report)
    return None


def _join(storage: Path, on_gpus: bool) -> None:
    """Set what a launcher would. On one node the ranks meet in a file, as torch's TCP store asks a name server."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        host, port = broadcast_from_rank_zero((ray.util.get_node_ip_address(), unused.getsockname()[1]))
    context = get_context()
    rank, count, local_count = context.get_world_rank(), context.get_world_size(), context.get_local_world_size()
    os.environ.update(
        MASTER_ADDR=host, MASTER_PORT=str(port), RANK=str(rank), WORLD_SIZE=str(count),
        LOCAL_RANK=str(context.get_local_rank()), LOCAL_WORLD_SIZE=str(local_count),
    )  # fmt: skip
    if local_count == count:
        from torch import distributed

        os.environ.update(dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), socket.if_indextoname(1)))
        store = distributed.FileStore(str(storage / f"store-{port}"), count)
        distributed.init_process_group("nccl" if on_gpus else "gloo", store=store, rank=rank, world_size=count)

"""Ray itself, started on this machine or joined, and each trial's share of it."""

import logging
import os
import secrets
import site
import socket
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import mkdtemp
from typing import Any

from slgan_mt.config import PACKAGE
from slgan_mt.errors import InputError

# Ray reads most of these as it is imported, so no module that imports it may be imported before `connected`.
_DRIVER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` it uploads the working directory
    "RAY_AIR_NEW_OUTPUT": "0",  # which has no silent level
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # or SIGTERM prints a native stack trace
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback is its address, on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # Tune survives a kill by the kernel, but not one by Ray's monitor
    "RAY_enable_worker_prestart": "0",  # they would have the wrong environment, and sit idle
    "RAY_prestart_worker_first_driver": "0",
}
_WORKERS = {
    "MALLOC_ARENA_MAX": "1",  # a trial is not the main thread, whose arena alone keeps large freed blocks
    "TUNE_FUNCTION_THREAD_TIMEOUT_S": "60",  # for a stopped trial to unwind, so that the next can have its process
    "TRAIN_ENABLE_SHARE_CUDA_VISIBLE_DEVICES": "1",  # ranks index their node's GPUs by LOCAL_RANK
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a process more for each trial, whose news nothing reads
}
_QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}


@dataclass(frozen=True)
class Resources:
    """CPUs and GPUs are per rank. What is None is worked out from the machines."""

    address: str | None = None
    ranks: int = 1
    gpus: float | None = None
    cpus: int | None = None
    parallel: int | None = None

    def __post_init__(self) -> None:
        if self.ranks > 1 and self.gpus not in (None, 0, 1):
            raise InputError("Each of several ranks needs a whole GPU, or none. Set --gpus to 1 or 0.")

    def fitted(self, nodes: list[dict[str, float]]) -> "Resources":
        """By default a rank takes a GPU and its share of the cores, and a trial without a GPU takes a whole node."""
        gpus = float(any(node.get("GPU") for node in nodes)) if self.gpus is None else self.gpus
        nodes = [node for node in nodes if node.get("CPU") and node.get("GPU", 0) >= gpus]
        wanted = -(-self.ranks * (self.parallel or 1) // max(1, len(nodes)))  # ranks on each node
        room = [int(node["GPU"]) * int(1 / gpus + 1e-6) if gpus else int(node["CPU"]) for node in nodes]
        sharing = [most if gpus and not self.parallel else min(most, wanted) for most in room]
        shares = [max(1, int(node["CPU"] // count)) for node, count in zip(nodes, sharing, strict=True)]
        cpus = self.cpus or min(shares, default=1)
        fit = sum(min(most, int(node["CPU"] // cpus)) for node, most in zip(nodes, room, strict=True)) // self.ranks
        if not fit:
            raise InputError(
                f"There is no room for a trial of {self.ranks} rank(s) with {cpus} CPU(s) and {gpus:g} GPU(s) each. "
                "Lower --ranks, --cpus or --gpus."
            )
        return replace(self, gpus=gpus, cpus=cpus, parallel=min(fit, self.parallel or fit))


@contextmanager
def connected(resources: Resources) -> Iterator[Resources]:
    os.environ.update(_DRIVER if resources.address else _DRIVER | _LOCAL)
    import ray

    with ExitStack() as stack:
        with chdir(PACKAGE.parent):  # workers import from the driver's directory first
            _join(resources.address) if resources.address else stack.enter_context(_own_ray())
        stack.callback(ray.shutdown)
        try:
            yield resources.fitted([node["Resources"] for node in ray.nodes() if node["Alive"]])
        except RuntimeError as error:
            if not isinstance(error.__cause__, ray.exceptions.OutOfMemoryError):
                raise
            raise InputError(
                "The cluster killed a trial, since a node ran low on memory. Lower --parallel or "
                "train.micro_batch_tokens and run this again, to go on from the checkpoints."
            ) from None


def _join(address: str) -> None:
    import ray

    try:
        if address != "auto":  # Ray would try a wrong address for many minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, runtime_env={"env_vars": _WORKERS}, **_QUIET)
    except (OSError, OverflowError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}, which is HOST:PORT or auto: {error}") from None


@contextmanager
def _own_ray() -> Iterator[None]:
    import psutil

    from slgan_mt.search.ray_internals import start_local

    # Ray asks cloud metadata services where it runs, unless its home holds a cluster file.
    private, home = mkdtemp(prefix="slgan-", dir="/tmp"), str(Path.home())  # short, since sockets lie in it
    Path(private, "ray_bootstrap_config.yaml").write_text("{}")
    # Ray's agents would outlive a killed driver by a minute, and its files for good. The pipe closes however we end.
    script = ["sh", "-c", 'pids=$(cat); kill -KILL $pids 2>/dev/null; rm -rf "$0"', private]
    with Popen(script, stdin=PIPE, text=True, start_new_session=True) as janitor:
        os.environ.update(HOME=private, PYTHONUSERBASE=site.getuserbase(), RAY_AUTH_TOKEN=secrets.token_hex(32))
        try:
            start_local(
                private, resources={"TPU": 0}, include_dashboard=False, object_store_memory=2**27,
                runtime_env={"env_vars": _WORKERS | {"HOME": home}}, **_QUIET,
            )  # fmt: skip
        finally:
            os.environ["HOME"] = home
        raylets = [child for child in psutil.Process().children() if child.name() == "raylet"]
        print(*(agent.pid for raylet in raylets for agent in raylet.children()), file=janitor.stdin, flush=True)
        yield

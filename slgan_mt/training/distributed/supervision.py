"""How a run's ranks end together: on a signal, when their launcher dies, or when one of them fails.

As a program, `python -m …supervision deepspeed …` runs DeepSpeed's launcher so that signals reach the ranks.
"""

import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import psutil

from slgan_mt import report
from slgan_mt.errors import InputError, RankLostError

if TYPE_CHECKING:
    from slgan_mt.training.distributed.process_group import ProcessGroup

_SIGNALS = signal.SIGTERM, signal.SIGINT
_LAUNCHERS = {"deepspeed.launcher.launch", "deepspeed", "slgan_mt.training.distributed.supervision"}
_KILLED = 247  # the launcher's status after a rank's SIGKILL
_NEWS_SECONDS = 2  # for the news of a death to follow the collective that it broke
_GRACE_SECONDS = 10  # for a rank to leave by itself after the news


def supervise(command: list[str]) -> int:
    """DeepSpeed's top process would die of a signal and orphan the ranks. It ignores them, and its child is told."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    top = subprocess.Popen(command)
    with StopRequest(deferred=True) as stop, suppress(psutil.Error):
        # Until it has started the ranks, the child ignores signals too.
        while top.poll() is None and not (stop.signal and any(map(psutil.Process.children, _children(top)))):
            time.sleep(0.1)
        if top.poll() is None:
            time.sleep(1)  # for the ranks to install their handlers
            for process in (top, *_children(top)):  # the top heeds it only where it has other nodes to tell
                process.terminate()
    if top.wait() == _KILLED:
        report.say(
            "Error: a rank was killed. If for lack of memory, lower train.micro_batch_tokens and run this again."
        )
    return 128 + stop.signal if stop.signal else top.returncode


def _children(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    return psutil.Process(process.pid).children()


def yield_to_first_rank(error: InputError) -> None:
    """Ranks mostly fail alike. Once the first has said why and left, the launcher ends the others."""
    if os.environ.get("LOCAL_RANK", "0") != "0" and not isinstance(error, RankLostError):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        time.sleep(3)


class StopRequest:
    """Exits at once while there is nothing to save. Once `deferred`, it only notes the first signal."""

    def __init__(self, deferred: bool = False) -> None:
        self.signal, self.deferred = 0, deferred
        self._previous: dict[int, Any] = {}
        self._over = threading.Event()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # elsewhere the signals are the host program's
            self._previous = {number: signal.signal(number, self._handle) for number in _SIGNALS}
            threading.Thread(target=self._watch, args=[_launchers()], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _: object) -> None:
        self.signal = self.signal or number
        if not self.deferred:
            raise SystemExit(128 + number)

    def _watch(self, launchers: list[psutil.Process]) -> None:
        while launchers and not self._over.wait(1):
            if not all(map(_alive, launchers)):
                return os.kill(os.getpid(), signal.SIGTERM)


def _launchers() -> list[psutil.Process]:
    found = []
    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            if _LAUNCHERS.isdisjoint(Path(word).name for word in parent.cmdline()[:4]):
                break
            found.append(parent)
    return found


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def watching_peers(group: "ProcessGroup") -> Iterator[None]:
    """Tell every rank which one has failed. A collective only breaks or hangs, and names no rank.

    Each rank keeps an idle connection to the first. The kernel closes it however a process dies, and never because one
    is slow. A rank that leaves by itself first says why, or nothing after a success.
    """
    if group.world_size == 1:
        yield
        return
    watch, farewell = _PeerWatch(group), ""
    try:
        yield
    except BaseException as error:
        unexplained = isinstance(error, Exception) and not isinstance(error, InputError)
        if unexplained and watch.heard.wait(_NEWS_SECONDS):
            raise RankLostError(watch.news) from None
        cause = "it was told to stop" if isinstance(error, SystemExit) else str(error) or repr(error)
        farewell = f"{watch.name} has failed: {cause}"
        raise
    finally:
        watch.left.set()
        watch.tell(farewell)


class _PeerWatch:
    def __init__(self, group: "ProcessGroup") -> None:
        self.name, self.news = f"Rank {group.rank} on {socket.gethostname()}", ""
        self.heard, self.left = threading.Event(), threading.Event()
        self._links = _connect(group)
        self.tell(self.name)
        names = {link: link.recv_bytes().decode() for link in self._links}
        threading.Thread(target=self._listen, args=[names], daemon=True).start()

    def tell(self, message: str) -> None:
        for link in self._links:
            with suppress(OSError):
                link.send_bytes(message.encode(errors="replace"))

    def _listen(self, names: dict[Connection, str]) -> None:
        while names and not self.news:
            link = wait(list(names))[0]
            assert isinstance(link, Connection)
            name = names.pop(link)
            try:
                self.news = link.recv_bytes().decode()
            except (EOFError, OSError):
                self.news = (
                    f"{name} has died. If the system killed it for memory, lower train.micro_batch_tokens. "
                    "The same command goes on from the last checkpoint."
                )
        if self.news:
            self.tell(self.news)
            self.heard.set()
            if not self.left.wait(_GRACE_SECONDS):  # NCCL waits for ever, where no exception can reach
                report.say(f"Error: {self.news}", "red")
                os._exit(2)


def _connect(group: "ProcessGroup") -> list[Connection]:
    """The first rank's links to the others, or another's to the first. Only those who know the run's key are let in."""
    # The first node may know its own name as loopback, so the address is the one that the last rank finds.
    found = socket.getaddrinfo("127.0.0.1" if group.one_node else os.environ["MASTER_ADDR"], None)[0]
    family, _, _, _, (host, *_) = group.gather(found)[-1]
    if not group.first:
        port, key = group.gather(None)[0]
        with socket.create_connection((host, port)) as link:
            link.sendall(key)
            return [Connection(link.detach())]
    with socket.create_server((host, 0), family=family, backlog=group.world_size) as server:
        group.gather((server.getsockname()[1], key := secrets.token_bytes(32)))
        return [_accept(server, key) for _ in range(group.world_size - 1)]


def _accept(server: socket.socket, key: bytes) -> Connection:
    while True:
        with server.accept()[0] as link, suppress(OSError):
            link.settimeout(_NEWS_SECONDS)
            if secrets.compare_digest(link.recv(len(key)), key):
                link.settimeout(None)
                return Connection(link.detach())


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))

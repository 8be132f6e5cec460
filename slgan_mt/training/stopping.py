"""Being asked to stop: by SIGTERM, by Ctrl-C, or by the end of the launcher, which would leave this rank an orphan."""

import os
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

_LAUNCHERS = {"deepspeed.launcher.launch", "deepspeed", "launcher.sh"}


class StopRequest:
    """Exits at once while there is nothing to save. Once `deferred`, it only notes the first signal."""

    def __init__(self) -> None:
        self.signal, self.deferred = 0, False
        self._previous: dict[int, Any] = {}
        self._over = threading.Event()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # elsewhere the signals are the host program's
            self._previous = {number: signal.signal(number, self._handle) for number in (signal.SIGTERM, signal.SIGINT)}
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

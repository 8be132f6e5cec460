"""Put idle cores to work on a run's other training files. What they read reaches the run only through the cache."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Timer

from slgan_mt.data.sentence import Source

PATIENCE = 1.5  # seconds; small or cached files are done by then
_PROGRAM = """
import pickle, signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # which removes a half-written table
sys.path[:] = pickle.load(sys.stdin.buffer)
from slgan_mt.data.stored import store
store(pickle.load(sys.stdin.buffer))
"""


@contextmanager
def reading_ahead(sources: Sequence[Source]) -> Iterator[None]:
    """Around code that stores `sources` in order. If a process fails, that code meets the fault itself."""
    processes = []

    def start() -> None:
        for source in list(dict.fromkeys(sources))[1 : os.cpu_count() or 1]:
            with suppress(OSError):
                quiet = subprocess.DEVNULL
                command = [sys.executable, "-P", "-c", _PROGRAM]
                processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet))
                with processes[-1].stdin as pipe:  # type: ignore[union-attr]
                    pipe.write(pickle.dumps(sys.path) + pickle.dumps(source))

    timer = Timer(PATIENCE, start)
    if os.environ.get("LOCAL_RANK", "0") == "0":
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        for process in processes:
            process.terminate()
            process.wait()

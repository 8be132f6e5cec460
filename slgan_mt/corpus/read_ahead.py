"""Put idle cores to work on a run's other training files. What they read reaches the run only through the cache.

Each reader is this module, run as a program. One from `multiprocessing` would first run the user's script again.
"""

import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen
from threading import Timer

from slgan_mt.corpus.sentences import store
from slgan_mt.data.sentence import Source

PATIENCE = 1.5  # seconds; small or cached files are done by then


@contextmanager
def reading_ahead(sources: Sequence[Source]) -> Iterator[None]:
    """Around code that stores `sources` in order. If a process fails, that code meets the fault itself."""
    later = list(dict.fromkeys(sources))[1 : os.cpu_count() or 1]
    processes: list[Popen[bytes]] = []

    def start() -> None:
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        with suppress(OSError):
            for source in later:
                command = [sys.executable, "-P", "-m", __name__]
                processes.append(process := Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env=variables))
                assert process.stdin
                with process.stdin:
                    pickle.dump(source, process.stdin)

    timer = Timer(PATIENCE, start)
    if os.environ.get("LOCAL_RANK", "0") == "0" and not multiprocessing.current_process().daemon:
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


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # which removes a half-written table
    store(pickle.load(sys.stdin.buffer))

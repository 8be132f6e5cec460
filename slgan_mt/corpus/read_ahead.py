"""Put idle cores to work on a run's other training files. What they read reaches the run only through the cache."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Timer

from slgan_mt.corpus.sentences import store
from slgan_mt.data.sentence import Source

PATIENCE = 1.5  # seconds; small or cached files are done by then


@contextmanager
def reading_ahead(sources: Sequence[Source]) -> Iterator[None]:
    """Around code that stores `sources` in order. If a process fails, that code meets the fault itself."""
    later = list(dict.fromkeys(sources))[1 : os.cpu_count() or 1]
    processes = [multiprocessing.get_context("spawn").Process(target=_store, args=[source]) for source in later]
    timer = Timer(PATIENCE, lambda: [process.start() for process in processes])
    if os.environ.get("LOCAL_RANK", "0") == "0" and not multiprocessing.current_process().daemon:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        for process in filter(lambda process: process.is_alive(), processes):
            process.terminate()
            process.join()


def _store(source: Source) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # which removes a half-written table
    with suppress(Exception, KeyboardInterrupt):
        store(source)

"""Gathers the texts of concurrent requests into batches. All but the tagging itself runs in the event loop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from slgan_mt.tagging.results import Result

Text = str | list[str]  # raw, or its words
Tag = Callable[[Sequence[Text]], list[Result]]

LONG_TEXT = 1000  # characters; a longer one would hold up the batch that it is in
SHORTEST = 16  # characters that a text counts as, since even an empty one has a result to hold
_PATIENCE = 0.1  # the share of a batch's time for which the next one waits for the same clients


class TooLargeError(Exception):
    """The request would not fit an empty queue."""


class BusyError(Exception):
    """The queue has no room for the request now."""


def size_of(text: Text) -> int:
    return max(SHORTEST, len(text) if isinstance(text, str) else sum(map(len, text)))


class Batcher:
    """Long texts have a queue and a thread of their own, so that short ones never wait for them."""

    def __init__(self, tag: Tag, batch_characters: int, queue_characters: int) -> None:
        self._limit = queue_characters
        self._short, self._long = _Queue(tag, batch_characters), _Queue(tag, batch_characters)

    @property
    def queued(self) -> int:
        """The characters of the requests that have yet to be answered."""
        return self._short.size + self._long.size

    async def tag(self, texts: Sequence[Text]) -> list[Result]:
        """Cancelling it drops the texts that are not being tagged yet."""
        queues = [self._long if size_of(text) > LONG_TEXT else self._short for text in texts]
        jobs = {queue: _Job() for queue in set(queues)}
        for queue, text in zip(queues, texts, strict=True):
            jobs[queue].waiting.append(text)
            jobs[queue].size += size_of(text)
        if (size := max((job.size for job in jobs.values()), default=0)) > self._limit:
            raise TooLargeError(
                f"The texts count as {size} characters, and the queue holds {self._limit}. "
                "Send fewer at a time, or raise --max-queue."
            )
        if any(queue.size + job.size > self._limit for queue, job in jobs.items()):
            raise BusyError(f"The queue of {self._limit} characters is full. Try again shortly.")
        for queue, job in jobs.items():
            queue.add(job)
        try:
            await asyncio.gather(*(job.done for job in jobs.values()))
        finally:
            for queue, job in jobs.items():
                queue.remove(job)
        return [jobs[queue].results.popleft() for queue in queues]


@dataclass(eq=False)
class _Job:
    """A request's texts in one queue."""

    size: int = 0
    waiting: deque[Text] = field(default_factory=deque)
    results: deque[Result] = field(default_factory=deque)
    done: asyncio.Future[None] = field(default_factory=asyncio.Future)


class _Queue:
    def __init__(self, tag: Tag, batch_characters: int) -> None:
        self.size = 0
        self._tag, self._budget = tag, batch_characters
        self._jobs: deque[_Job] = deque()  # those with texts still waiting
        self._arrival, self._thread = asyncio.Event(), ThreadPoolExecutor(1)
        self._worker: asyncio.Task[None] | None = None

    def add(self, job: _Job) -> None:
        self.size += job.size
        self._jobs.append(job)
        self._arrival.set()
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())

    def remove(self, job: _Job) -> None:
        self.size -= job.size
        job.done.cancel()
        if job.waiting:
            self._jobs.remove(job)

    async def _work(self) -> None:
        while self._jobs:
            began, batch = time.monotonic(), self._take()
            await self._run(batch)
            # Clients that have been answered mostly ask again at once. The first of them would get a batch to itself.
            expected = len(self._jobs) + sum(not job.waiting for job in batch)
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE * (time.monotonic() - began)):
                    while len(self._jobs) < expected and sum(job.size for job in self._jobs) < self._budget:
                        self._arrival.clear()
                        await self._arrival.wait()

    def _take(self) -> dict[_Job, list[Text]]:
        """A text from each request in turn, so that one with thousands does not hold up the others."""
        batch: dict[_Job, list[Text]] = {}
        room = self._budget
        while self._jobs and ((room := room - size_of(self._jobs[0].waiting[0])) >= 0 or not batch):
            job = self._jobs.popleft()
            batch.setdefault(job, []).append(job.waiting.popleft())
            if job.waiting:
                self._jobs.append(job)
        return batch

    async def _run(self, batch: dict[_Job, list[Text]]) -> None:
        texts = [text for own in batch.values() for text in own]
        try:
            results = iter(await asyncio.get_running_loop().run_in_executor(self._thread, self._tag, texts))
        except Exception as error:
            for job, own in batch.items():
                if len(batch) > 1:  # only the request at fault may fail
                    await self._run({job: own})
                elif not job.done.done():
                    job.done.set_exception(error)
            return
        for job, own in batch.items():
            job.results.extend(next(results) for _ in own)
            if not job.waiting and not job.done.done():
                job.done.set_result(None)

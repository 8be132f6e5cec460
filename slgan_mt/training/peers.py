"""Tell every rank which one has failed. A collective only breaks or hangs, and names no rank.

Each rank keeps an idle connection to the first. The kernel closes it however a process dies, and never because one is
slow. A rank that leaves by itself first says why, or nothing after a success.
"""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait

from slgan_mt import report
from slgan_mt.errors import InputError, RankLostError
from slgan_mt.training.ranks import Ranks

_NEWS_SECONDS = 2  # for the news of a death to follow the collective that it broke
_GRACE_SECONDS = 10  # for a rank to leave by itself after the news


@contextmanager
def watching_peers(ranks: Ranks) -> Iterator[None]:
    if ranks.count == 1:
        yield
        return
    watch, farewell = _Watch(ranks), ""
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


class _Watch:
    def __init__(self, ranks: Ranks) -> None:
        self.name, self.news = f"Rank {ranks.rank} on {socket.gethostname()}", ""
        self.heard, self.left = threading.Event(), threading.Event()
        self._links = _connect(ranks)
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


def _connect(ranks: Ranks) -> list[Connection]:
    """The first rank's links to the others, or another's to the first."""
    host = "127.0.0.1" if ranks.one_node else os.environ["MASTER_ADDR"]
    if not ranks.first:
        return [Connection(socket.create_connection((host, ranks.gather(None)[0])).detach())]
    family = socket.getaddrinfo(host, None)[0][0]
    with socket.create_server((host if ranks.one_node else "", 0), family=family, backlog=ranks.count) as server:
        ranks.gather(server.getsockname()[1])
        return [Connection(server.accept()[0].detach()) for _ in range(ranks.count - 1)]

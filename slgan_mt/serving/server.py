"""The listening socket, and uvicorn's life on it."""

import os
import signal
import socket
from ipaddress import ip_address
from types import FrameType

import uvicorn
from fastapi import FastAPI

from slgan_mt import report
from slgan_mt.errors import InputError

SHORTEST_TOKEN = 16
UNREAD_SECONDS = 30.0  # for which a client may leave its answer unread, and so keep the server from stopping


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit and sig == signal.SIGINT:  # uvicorn's forced exit still waits for every connection
            os._exit(128 + sig)
        self.should_exit = True  # and the signal is not raised again once the server has stopped


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Clients that connect while the model loads are kept waiting, and not refused."""
    advice = f"Set SLGAN_TOKEN to a secret of at least {SHORTEST_TOKEN} printable ASCII characters, without spaces."
    if token is not None and (len(token) < SHORTEST_TOKEN or not all("!" <= each <= "~" for each in token)):
        raise InputError(advice)
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        if not token and not ip_address(address[0]).is_loopback:
            raise InputError(f"Other machines could reach {host}, so the server needs a token. {advice}")
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Set --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer's body waits 40 ms behind its head
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * UNREAD_SECONDS))
    return listener


def server_of(app: FastAPI) -> uvicorn.Server:
    """Without an access log, since a URL may hold a text."""
    config = uvicorn.Config(
        app, ws="none", lifespan="off", log_level="error", access_log=False, proxy_headers=False, server_header=False
    )
    return _Server(config)


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Until SIGTERM or SIGINT, and then until the requests under way are answered."""
    server = server_of(app)
    for number in (signal.SIGTERM, signal.SIGINT):  # for one that comes before uvicorn has started
        signal.signal(number, server.handle_exit)
    host, port = listener.getsockname()[:2]
    report.say(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}")
    server.run([listener])

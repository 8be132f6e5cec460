"""Real servers on loopback, and a client for them."""

import json
import time
from collections import namedtuple
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Event, Thread

from slgan_mt.serving.app import ServerSettings, create_app
from slgan_mt.serving.server import listen, server_of

Reply = namedtuple("Reply", "status body headers")


class Client:
    def __init__(self, port):
        self.port = port

    def send(self, path, body=None, **headers):
        """Returns the open connection. A dict goes as JSON, bytes as they are, and an iterator in chunks."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        headers = {"Content-Type": "application/json"} | {key.replace("_", "-"): each for key, each in headers.items()}
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection

    def __call__(self, path, body=None, **headers):
        return reply_to(self.send(path, body, **headers))

    def tag(self, *texts):
        reply = self("/tag", {"texts": texts})
        assert reply.status == 200, reply.body
        return reply.body["results"]

    def wait_until_queued(self, characters):
        until(lambda: self("/health").body["queued"] == characters)


def reply_to(connection):
    with closing(connection):
        response = connection.getresponse()
        body = response.read().decode()
    is_json = response.headers["content-type"] == "application/json"
    return Reply(response.status, json.loads(body) if is_json else body, response.headers)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def serving(tagger, tag_batch=None, max_body=10**6, max_queue=10**6, token=None):
    """uvicorn in a thread, which spares a process its imports."""
    server = server_of(create_app(tagger, ServerSettings(max_body, max_queue, token), tag_batch))
    with listen("127.0.0.1", 0, token) as listener:
        client = Client(listener.getsockname()[1])
        (thread := Thread(target=server.run, args=[[listener]], daemon=True)).start()
        try:
            until(lambda: server.started)
            yield client
        finally:
            server.should_exit = True
            thread.join(30)
    assert not thread.is_alive()


class Gate:
    """The tagger itself, but a batch with the text `held` waits until the gate opens. It records each batch."""

    def __init__(self, tagger, held):
        self.tagger, self.held, self.batches = tagger, held, []
        self.reached, self.opened = Event(), Event()

    def __call__(self, texts):
        self.batches.append(list(texts))
        if self.held in texts:
            self.reached.set()
            assert self.opened.wait(60)
        return self.tagger(texts)

    def block(self, client):
        connection = client.send("/tag", {"texts": [self.held]})
        assert self.reached.wait(60)
        return connection

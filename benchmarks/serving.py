"""`python -m benchmarks.serving rates|endurance MODEL FILE`: clients send `slgan serve` a sentence at a time."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Annotated, Any, NamedTuple

import numpy as np
import psutil
from typer import Option, Typer

from slgan_mt import Tagger
from slgan_mt.data.readers import read
from slgan_mt.data.sentence import Source

app = Typer()
SERVE = "-c", "from slgan_mt.cli import console; console('serve')"


class Answer(NamedTuple):
    sound: bool  # with the status 200, and the result of its own text
    seconds: float


@app.command()
def rates(
    model: str,
    file: Path,
    encoder: Annotated[str, Option(help="The pipeline's: the model's own, or none.")] = "google-bert/bert-base-chinese",
    sentences: Annotated[int, Option(help="In a round. The file is repeated if need be.")] = 96,
    batches: Annotated[list[int] | None, Option("--batch", help="The pipeline's. 1 and 4, its best on a CPU.")] = None,
    clients: int = 16,
    rounds: int = 3,
) -> None:
    """Each round runs every contender on the same sentences, since a machine's speed drifts."""
    texts = np.resize(np.array(_texts(file), dtype=object), sentences).tolist()
    commands = {"slgan serve": [*SERVE, model, "--port=0"]}
    if encoder != "none":
        commands |= {
            f"pipeline, batch {size}": ["-m", __spec__.name, "pipeline", model, encoder, str(size)]
            for size in batches or (1, 4)
        }
    tagger, took = Tagger.from_pretrained(model), {name: [] for name in ("one call", *commands)}
    with ExitStack() as stack:
        servers = {name: stack.enter_context(_started(command)) for name, command in commands.items()}
        ports = {name: _port(server) for name, server in servers.items()}
        for own in (texts[: 2 * clients], *[texts] * rounds):  # the first warms them up
            for name, seconds in took.items():
                began = time.perf_counter()
                if name in ports:
                    answers = asyncio.run(_load(ports[name], iter(own), clients))
                    assert len(answers) == len(own) and all(answer.sound for answer in answers), name
                else:
                    tagger(own)
                seconds.append(time.perf_counter() - began)
    print(f"{clients} clients, {len(texts)} sentences of {np.mean(list(map(len, texts))):.0f} characters")
    print(f"{'':20}{'sentences/s':>12}  slgan serve over this: median of {rounds} rounds (least to most)")
    for name, (_, *seconds) in took.items():
        ratios = np.divide(seconds, took["slgan serve"][1:])
        spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:20}{len(texts) / median(seconds):12.1f}  {spread}")


@app.command()
def endurance(
    model: str,
    file: Path,
    minutes: float = 10,
    rate: Annotated[float, Option(help="Requests a second, from all clients together. 0 is no limit.")] = 0,
    clients: int = 16,
) -> None:
    """Count the lost requests and watch the server's memory, in ten stages. No text is sent twice."""
    texts = (f"{text}{number}" for number, text in enumerate(cycle(_texts(file))))
    totals: Counter[str] = Counter()

    def until(end: float) -> Iterator[str]:
        while time.monotonic() < end:
            yield next(texts)

    with _started([*SERVE, model, "--port=0"]) as server:
        port = _port(server)
        print("minute  requests  lost  median ms  99% ms  resident MB")
        for stage in range(1, 11):
            pause = clients / rate if rate else 0
            answers = asyncio.run(_load(port, until(time.monotonic() + 6 * minutes), clients, pause))
            totals.update(requests=len(answers), lost=(lost := sum(not answer.sound for answer in answers)))
            usual, slow = np.percentile([1000 * answer.seconds for answer in answers], [50, 99])
            memory = psutil.Process(server.pid).memory_info().rss / 1e6
            row = f"{stage * minutes / 10:6.1f}{len(answers):10}{lost:6}{usual:11.1f}{slow:8.1f}{memory:13.1f}"
            print(row, flush=True)
    print(f"{totals['requests']} requests, {totals['lost']} lost; the server's exit status was {server.returncode}")


@app.command(hidden=True)
def pipeline(model: str, encoder: str, batch_size: int) -> None:
    """The same server, with Hugging Face's pipeline in the tagger's place. It has one head, which finds no entity."""
    import transformers

    from slgan_mt.serving.app import ServerSettings, create_app
    from slgan_mt.serving.server import listen, serve

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    classifier = transformers.AutoModelForTokenClassification.from_pretrained(encoder, id2label={0: "O", 1: "B-PER"})
    classifier.classifier.bias.data[0] = 10
    classify = transformers.pipeline("token-classification", classifier, tokenizer=encoder)

    def tag(texts: Sequence[Any]) -> list[Any]:
        found = classify(list(texts), batch_size=batch_size)
        return [{"text": text, "entities": own} for text, own in zip(texts, found, strict=True)]

    served = create_app(Tagger.from_pretrained(model), ServerSettings(10**6, 10**6), tag)
    serve(served, listen("127.0.0.1", 0, None))


def _texts(file: Path) -> list[str]:
    return [sentence.text for sentence in read(Source(file, "ws")).sentences]


@contextmanager
def _started(arguments: Sequence[str]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server
        finally:
            server.terminate()
            print(server.communicate()[1], end="", file=sys.stderr)


def _port(server: subprocess.Popen[str]) -> int:
    for line in server.stderr:
        if address := re.match(r"Serving on .*:(\d+)", line):
            return int(address[1])
        print(line, end="", file=sys.stderr)
    raise SystemExit("The server did not start.")


async def _load(port: int, texts: Iterator[str], clients: int, pause: float = 0) -> list[Answer]:
    """A client starts a request at most once in `pause` seconds. An HTTP library would take the server's cores."""
    answers = []

    async def client(delay: float) -> None:
        await asyncio.sleep(delay)
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for text in texts:
            began, body = time.perf_counter(), json.dumps({"texts": [text]})
            head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
            try:
                writer.write(f"POST /tag HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
                async with asyncio.timeout(120):
                    reply = await reader.readuntil(b"\r\n\r\n")
                    content = await reader.readexactly(int(re.search(rb"content-length: (\d+)", reply)[1]))
                sound = reply.startswith(b"HTTP/1.1 200") and json.loads(content)["results"][0]["text"] == text
            except (EOFError, OSError):
                sound = False
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
            answers.append(Answer(sound, time.perf_counter() - began))
            await asyncio.sleep(pause - answers[-1].seconds)
        writer.close()

    await asyncio.gather(*(client(pause * number / clients) for number in range(clients)))
    return answers


if __name__ == "__main__":
    app()
